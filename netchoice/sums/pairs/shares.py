"""Each node's part of a sum over pairs, when the pairs are known only by their cells.

Say that nodes 1 and 2 are sources of one kind, with ten targets of another, and that a pair of
those kinds expects 0.3 events. Then each of the two sources expects 10 × 0.3 events. If the pair
(1, 7) is related and expects 0.5, node 1 gains 0.5 - 0.3. So no stranger is ever listed.
"""

from __future__ import annotations

import numpy as np

from netchoice._types import Array
from netchoice.sums.pairs.cells import PairStates, Spans, products
from netchoice.sums.risk_sets import SOURCE


class NodeShares:
    """Divides the cells of some `states` among the nodes at one `end` of their pairs.

    Attributes
    ----------
    spans : Spans
        The stretches of moments for which `by_node` needs the sum of one pair of a cell.
    """

    def __init__(self, states: PairStates, end: int) -> None:
        cells, side, other = states.cells()[0], states.sides[end], states.sides[1 - end]
        # A segment is a stretch in which a kind keeps the very same nodes.
        length = states.n_moments + 1
        first, last = (side.kind.astype(np.int64) * length + x for x in (side.start, side.stop))
        keys = np.union1d(first, last)
        self._first, self._last = np.searchsorted(keys, first), np.searchsorted(keys, last)
        comes, goes = (np.bincount(x, minlength=len(keys)) for x in (self._first, self._last))
        held = np.flatnonzero(np.cumsum(comes - goes))
        segments = Spans(held, keys[held] % length, keys[held + 1] % length, np.ones(len(held)))
        self._segment, partner, start, stop, count = products(
            segments, other.counts(states.n_moments)
        )
        self._n_segments, self._node = len(keys), side.node

        kinds = np.array([keys[self._segment] // length, partner])
        kinds = np.sort(kinds, axis=0) if states.is_folded else kinds[:: 1 if end == SOURCE else -1]
        n_kinds = states.sides[1].values.shape[1]
        strangers = np.flatnonzero(cells.parent == np.arange(len(cells.parent)))
        codes = cells.kinds[0, strangers] * n_kinds + cells.kinds[1, strangers]
        order = np.argsort(codes)
        cell = order[np.searchsorted(codes, kinds[0] * n_kinds + kinds[1], sorter=order)]

        # A related pair leaves the cell of its strangers and, if it is a candidate, joins its own.
        related = cells.related
        leaves = related._replace(cell=cells.parent[related.cell], count=-related.count)
        joins = related._replace(count=related.count * (cells.rows.value[0, related.cell] == 0))
        all_pairs = Spans(strangers[cell], start, stop, count)
        self.spans = Spans(*map(np.concatenate, zip(all_pairs, leaves, joins, strict=True)))
        self._related_node, self._share = np.tile(cells.pair[end], 2), 1 / (1 + states.is_folded)

    def by_node(self, sums: Array, n_nodes: int) -> Array:
        """The total of each node, given the `sums` of one pair over each of the `spans`."""
        of_strangers, of_related = np.split(sums * self.spans.count, [len(self._segment)])
        running = np.append(0, np.bincount(self._segment, of_strangers, self._n_segments).cumsum())
        total = np.bincount(self._node, running[self._last] - running[self._first], n_nodes)
        return self._share * (total + np.bincount(self._related_node, of_related, n_nodes))
