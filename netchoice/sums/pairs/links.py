"""The links of `sums.pairs.sweep`: between two kinds of node, and between two related nodes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._arrays import group_order
from netchoice._types import Array
from netchoice.sums.pairs.cells import EndSpells, PairCells, PairStates, Spans
from netchoice.sums.pairs.sweep import PairLinks


class LinkSpans(NamedTuple):
    """From `start` to `stop`, a `cell` links the vertices `source` and `target`.

    The spans of one link lie together, in order of time.
    """

    source: Array
    target: Array
    cell: Array
    start: Array
    stop: Array


class LinkedPairs(NamedTuple):
    """Some pairs with the `cells` of their `joint` states, and the spells of both `sides` in full.

    `counts` says of each cell whether it holds candidates.
    """

    joint: PairStates
    sides: list[EndSpells]
    cells: PairCells
    counts: Array

    def kinds(self, end: int) -> Array:
        """Return the joint kind of each spell at an `end`."""
        side = self.sides[end]
        return self.joint.sides[end].cut(side.node, side.start, side.start + 1)[1]

    def spans(self) -> LinkSpans:
        """Return the links. Two kinds are linked throughout, and two nodes while related."""
        cells, n_nodes = self.cells, len(self.joint.members)
        related, pair = cells.related, cells.pair
        strangers = np.flatnonzero(cells.parent == np.arange(len(cells.parent)))
        kinds = cells.kinds[:, strangers]
        if self.joint.is_folded:
            other = kinds[0] != kinds[1]
            kinds = np.hstack([kinds, kinds[::-1, other]])
            strangers = np.append(strangers, strangers[other])
            twice = np.append(np.arange(len(related.cell)), np.flatnonzero(related.count > 1))
            pair = np.hstack([pair, pair[::-1, related.count > 1]])
            related = Spans(*(column[twice] for column in related))
        n = len(strangers)
        throughout = *(kinds + n_nodes), strangers, np.zeros(n), np.full(n, self.joint.n_moments)
        columns = zip(throughout, (*pair, *related[:3]), strict=True)
        return LinkSpans(*(np.concatenate(x, dtype=np.int32, casting="unsafe") for x in columns))

    def for_sweep(self) -> PairLinks:
        """Return the links, and what happens to them and to the nodes at each moment."""
        n_moments, (source, target, cell, start, stop) = self.joint.n_moments, self.spans()
        opens = (np.diff(source, prepend=-1) != 0) | (np.diff(target, prepend=-1) != 0)
        link, ends = np.cumsum(opens, dtype=np.int32) - 1, np.array([source[opens], target[opens]])
        lapses = (np.roll(opens, -1) | (np.roll(start, -1) > stop)) & (stop < n_moments)
        changes = np.column_stack(
            [np.append(link, link[lapses]), np.append(cell + 1, 0 * cell[lapses])]
        )
        change_begin, change_order = group_order(np.append(start, stop[lapses]), n_moments + 1)

        n_kinds = max(side.values.shape[1] for side in self.joint.sides)
        n_vertices = len(self.joint.members) + n_kinds
        begin = np.empty((2, n_vertices + 1), np.int64)
        other, place = np.empty((2, *ends.shape), np.uint32)
        nodes, moments = [], []
        for end, side in enumerate(self.sides):
            begin[end], order = group_order(ends[end], n_vertices)
            other[end], place[end, order] = ends[1 - end, order], np.arange(len(order))
            kind, last = self.kinds(end), np.diff(side.node, append=-1) != 0
            nodes.append(np.column_stack([np.full_like(kind, end), side.node, side.kind, kind]))
            nodes.append(nodes[-1][last] * [1, 1, 1, 0] - [0, 0, 0, 1])
            moments += [side.start, side.stop[last]]
        node_begin, order = group_order(np.concatenate(moments), n_moments + 1)
        of_nodes = np.vstack(nodes)[order].astype(np.int32)
        return PairLinks(
            begin, other, place, node_begin, of_nodes, change_begin, changes[change_order]
        )
