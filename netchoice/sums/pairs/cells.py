"""Pairs as cells: a kind of source, a kind of target and a kind of relation.

The strangers of two kinds are as many as the product of their numbers, less the pairs that are
related. So only those are ever visited.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from netchoice._arrays import ranges
from netchoice._sorting import running_totals
from netchoice._types import Array, RawRows
from netchoice.features.ends import is_undirected_pair
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import History
from netchoice.features.statistics import Statistic, Time
from netchoice.network.derived.events import source_lives
from netchoice.sums.cells.spells import find_spells
from netchoice.sums.pairs.relations import Relations, walks_at
from netchoice.sums.risk_sets import SOURCE, TARGET


class Spans(NamedTuple):
    """From `start` to `stop`, a `cell` has `count` more members."""

    cell: Array
    start: Array
    stop: Array
    count: Array  # type: ignore[assignment]

    def netted(self, n_moments: int) -> Spans:
        """The same numbers, without overlaps and without empty spans."""
        key = self.cell.astype(np.int64) * (n_moments + 1)
        keys = np.append(key + self.start, key + self.stop)
        amounts = np.append(self.count, -self.count)
        key, total = running_totals(keys, amounts)
        held = np.flatnonzero(total)
        cell, start = np.divmod(key[held], n_moments + 1)
        return Spans(cell, start, key[held + 1] % (n_moments + 1), total[held])

    def by_moment(self, n_moments: int) -> Array:
        """The members of all cells at each moment."""
        comes, goes = (np.bincount(x, self.count, n_moments + 1) for x in (self.start, self.stop))
        return np.cumsum(comes - goes)[:-1]


class EndSpells(NamedTuple):
    """Spells in which a `node` is of one `kind`, in order of node and time; and the `values`.

    Those have a row for each statistic, with clocks as their origins.
    """

    node: Array
    start: Array
    stop: Array
    kind: Array
    values: Array

    def counts(self, n_moments: int) -> Spans:
        """The nodes of each kind."""
        return Spans(self.kind, self.start, self.stop, np.ones_like(self.kind)).netted(n_moments)

    def cut(self, node: Array, start: Array, stop: Array) -> tuple[Array, Array, Array, Array]:
        """Cut spans of these nodes at their spells: each piece's span, kind, start and stop."""
        known, given = (x.astype(np.int64) << 32 for x in (self.node, node))
        first = np.searchsorted(known | self.stop, given | start, side="right")
        span, spell = ranges(first, np.searchsorted(known | self.start, given | stop) - first)
        start = np.maximum(start[span], self.start[spell])
        stop = np.minimum(stop[span], self.stop[spell])
        return span, self.kind[spell], start, stop


class PairRows(NamedTuple):
    """The statistics of some cells, as in `EndSpells` and `Relations`."""

    source: Array
    target: Array
    value: Array
    as_of: Array

    def raw(
        self, evaluator: FeatureEvaluator, cell: Array, time: Array, of_step: Sequence[Array]
    ) -> RawRows:
        """As `raw_rows` gives them at a `time`, with these values of the statistics `of_step`."""
        source, target = self.source[:, cell], self.target[:, cell]
        for rows, statistics in ((source, evaluator.of_chooser), (target, evaluator.of_candidate)):
            for row, statistic in zip(rows, statistics, strict=False):
                if getattr(statistic, "is_clock", False):
                    # The nodes of a roster are there before their clocks begin.
                    row[:] = np.maximum(time - row, 0)
        of_step = [
            time if evaluator.continuous and statistic == Time() else values
            for statistic, values in zip(evaluator.of_step, of_step, strict=True)
        ]
        return (
            target,
            np.vstack([source, *of_step]),
            walks_at(evaluator, self.value, self.as_of, cell, time),
        )


class PairCells(NamedTuple):
    """The cells of some moments.

    Attributes
    ----------
    rows : PairRows
    kinds : ndarray
        Each cell's kind of source, and of target.
    parent : ndarray
        The cell of each one's strangers. Those come first, and are their own.
    all_pairs : Spans
        Every pair, in the cell that it would have as strangers.
    related : Spans
        Each other pair in its own cell, in order of `pair` and time. Undirected, it counts twice.
    pair : ndarray
        The source and the target of each of those.
    """

    rows: PairRows
    kinds: Array
    parent: Array
    all_pairs: Spans
    related: Spans
    pair: Array

    @property
    def spans(self) -> Spans:
        """The ordered pairs that are candidates. The counts have signs."""
        related = self.related
        leave = related._replace(cell=self.parent[related.cell], count=-related.count)
        join = (x[self.rows.value[0, related.cell] == 0] for x in related)
        return Spans(*map(np.concatenate, zip(self.all_pairs, leave, join, strict=True)))


class PairStates:
    """The nodes and relations of an evaluator's network at some `steps`, which are its *moments*.

    Parameters
    ----------
    group : int or None
        Whose nodes; None for all.
    seen : collection, optional
        The statistics of nodes that tell kinds apart. The others have the value NaN.
    apart : collection of int
        At these ends, no two nodes are of one kind.
    """

    def __init__(
        self,
        evaluator: FeatureEvaluator,
        relations: Relations,
        steps: Array,
        group: int | None,
        seen: Collection[Statistic] | None = None,
        apart: Collection[int] = (),
    ) -> None:
        self.evaluator, self.steps, self.n_moments = evaluator, steps, len(steps)
        self.is_folded, self._relations = is_undirected_pair(evaluator.network), relations
        line = evaluator.timeline
        self.members = np.ones(line.n_nodes, bool) if group is None else line.groups == group
        lives = source_lives(evaluator.network), (0, line.entry, line.exit)
        histories = evaluator.chooser_history, evaluator.history
        self.sides = []
        by_end: list[Sequence[Statistic]] = [evaluator.of_chooser, evaluator.of_candidate]
        for end, statistics in enumerate(by_end):
            by_node = end in apart or (bool(apart) and self.is_folded)
            self.sides.append(self._side(histories[end], statistics, lives[end], seen, by_node))

    def _side(
        self,
        history: History,
        statistics: Sequence[Statistic],
        lives: tuple[int, Array, Array],
        seen: Collection[Statistic] | None,
        by_node: bool,
    ) -> EndSpells:
        first, entry, exit = lives
        rows = [q for q in range(len(history.begin)) if seen is None or statistics[q] in seen]
        recent = history._replace(begin=np.ascontiguousarray(history.begin[rows, first:]))
        moments = self.steps, self.evaluator.timeline.time[self.steps]
        spells, cells = find_spells(recent, entry, exit, *moments, -1, np.empty(0))
        node, start, stop, cell = (x[self.members[spells.node + first]] for x in spells[:4])
        kind, codes = pd.factorize(cell + len(cells) * node.astype(np.int64) * by_node)
        values = np.full((len(history.begin), len(codes)), np.nan)
        values[rows] = cells[codes % max(len(cells), 1)].T
        return EndSpells(node + np.int32(first), start, stop, kind.astype(np.int32), values)

    @property
    def relations(self) -> Relations:
        """Those within the group, by moment."""
        current = self._relations.at(self.steps)
        inside = self.members[current.source] & self.members[current.target]
        return (
            current
            if inside.all()
            else Relations._make([*(x[inside] for x in current[:5]), *current[5:]])
        )

    def work(self) -> tuple[Array, Array, Array]:
        """For each moment, about how many spans begin there and how many pass it; and its cells."""
        relations, n = self.relations, self.n_moments
        n_related = Spans(
            relations.kind, relations.start, relations.stop, np.ones(len(relations.kind))
        ).by_moment(n)
        counts = [side.counts(n) for side in self.sides]
        n_kinds = [spans._replace(count=np.ones(len(spans.cell))).by_moment(n) for spans in counts]
        new = np.bincount(relations.start, minlength=n) * 1.0
        for end, side in enumerate(self.sides):
            mean_related = np.bincount(
                relations[end], (relations.stop - relations.start) / n, len(self.members)
            )
            new += np.bincount(side.start, mean_related[side.node], n) * (np.arange(n) > 0)
            new += np.bincount(counts[end].start, minlength=n) * n_kinds[1 - end]
        strangers = n_kinds[SOURCE] * n_kinds[TARGET]
        standing = strangers + n_related
        return new, standing, np.minimum(standing, strangers * relations.value.shape[1])

    def cells(self, asked: tuple[Array, Array, Array] | None = None) -> tuple[PairCells, Array]:
        """The cells, and that of each source, target and moment that is `asked` for."""
        relations, (sources, targets) = self.relations, self.sides
        spans, n_asked = list(relations[:5]), 0 if asked is None else len(asked[0])
        if asked is not None:
            added = (*asked, asked[2] + 1, relations.kind_of(*asked))
            spans = [np.append(x, more) for x, more in zip(spans, added, strict=True)]
        span, a, start, stop = sources.cut(spans[0], *spans[2:4])
        piece, b, start, stop = targets.cut(spans[1][span], start, stop)
        span, a = span[piece], a[piece]

        all_a, all_b, *all_pairs = products(*(side.counts(self.n_moments) for side in self.sides))
        a, b, n_b = np.append(all_a, a), np.append(all_b, b), targets.values.shape[1]
        if self.is_folded:
            a, b = np.minimum(a, b), np.maximum(a, b)
        stranger, ends = pd.factorize(a * n_b + b)
        n_kinds, relation = relations.value.shape[1], spans[4][span]
        codes = np.append(np.arange(len(ends)), stranger[len(all_a) :]) * n_kinds
        codes[len(ends) :] += relation
        cell, codes = pd.factorize(codes)
        (parent, relation), cell = np.divmod(codes, n_kinds), cell[len(ends) :]
        kinds, n = np.array(np.divmod(ends[parent], max(n_b, 1))), len(span) - n_asked
        values = (side.values[:, of_side] for side, of_side in zip(self.sides, kinds, strict=True))
        pair = np.array([spans[0][span[:n]], spans[1][span[:n]]])
        cells = PairCells(
            PairRows._make([*values, relations.value[:, relation], relations.as_of[:, relation]]),
            kinds,
            parent,
            Spans(stranger[: len(all_a)], *all_pairs),
            Spans(cell[:n], start[:n], stop[:n], 1 + self.is_folded * (pair[0] != pair[1])),
            pair,
        )
        return cells, cell[n:]

    def nodes(self, cells: PairCells, end: int) -> Array:
        """Return the node of each cell at the `end` where no two nodes are of one kind."""
        side = self.sides[end]
        node = np.zeros(side.values.shape[1], np.intp)
        node[side.kind] = side.node
        return node[cells.kinds[end]]


def products(a: Spans, b: Spans) -> tuple[Array, ...]:
    """For every two spans that overlap: their cells, the overlap, and their counts' product."""
    found = []
    # Of two spans that overlap, one begins within the other.
    for outer, inner, side in ((a, b, "left"), (b, a, "right")):
        order = np.argsort(inner.start, kind="stable")
        first = np.searchsorted(inner.start[order], outer.start, side=side)  # type: ignore[call-overload]
        which, place = ranges(first, np.searchsorted(inner.start[order], outer.stop) - first)
        found.append((which, order[place]))
    i, j = np.append(found[0][0], found[1][1]), np.append(found[0][1], found[1][0])
    start, stop = np.maximum(a.start[i], b.start[j]), np.minimum(a.stop[i], b.stop[j])
    return a.cell[i], b.cell[j], start, stop, a.count[i] * b.count[j]
