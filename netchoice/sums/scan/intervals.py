"""Sets in which a node that has long been quiet is visited only at a few knots in time.

Within a spell, a stranger's weight is a smooth function of time, whatever the number of clocks.
The moments are halved again and again into *intervals*. A spell is cut into the longest intervals
that are short beside its youngest clock, so their number grows with the log of its length. All the
spells of an interval are summed at its knots, and that sum is interpolated to its moments.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from netchoice._arrays import cut
from netchoice._kernel import kernel
from netchoice._types import Array, Columns
from netchoice.sums.cells.corrections import find_corrections
from netchoice.sums.cells.layout import Spells
from netchoice.sums.knots import N_KNOTS, knot_ages
from netchoice.sums.rows.builder import ChoiceSets
from netchoice.sums.rows.layout import Rows
from netchoice.sums.scan.every import MOST_SUMS, EveryCandidate
from netchoice.sums.scan.layout import Groups, Scan, Share

#: A clock is at least this many times as old as an interval is long. Then the polynomial through
#: the knots matches its log, or a low power of it, to about 1e-11.
DISTANCE = 2.0

#: An interval of fewer moments costs less at each of them than at the knots.
FEWEST_MOMENTS = 8

#: The fewest rows in a batch, for each node present: the start of a batch visits each at its knots.
ROWS_PER_NODE = 10 * N_KNOTS

#: For the same reason, batches grow rather than be more than this.
MOST_BATCHES = 32


@kernel
def _cut_spells(
    spells: Spells, time: Array, origin: Array, breaks: Array, free: Array, cell: Array, node: Array
) -> None:
    """Put each spell's `cell` and `node` at the `free` places of its intervals, and move those on.

    Intervals are numbered as in a heap, and then come those again that span no time. `origin` has
    a column for each clock, and `breaks` a row with the last age before each of its kinks. With an
    empty `cell`, this counts.
    """
    n_leaves = len(free) // 4
    for i in range(len(spells.cell)):
        m, stop, c, latest = int(spells.start[i]), spells.stop[i], spells.cell[i], -np.inf
        for q in range(origin.shape[1]):
            latest = max(latest, origin[c, q])
        while m < stop:
            size, interval = 1, n_leaves + m
            # The first half of an interval is no worse than the whole.
            doubled, number = 2, interval
            while number % 2 == 0 and min(m + doubled, len(time)) <= stop:
                last = time[min(m + doubled, len(time)) - 1]
                smooth = DISTANCE * (last - time[m]) <= time[m] - latest
                for q in range(len(breaks)):
                    for age in breaks[q]:
                        smooth &= not time[m] - origin[c, q] <= age < last - origin[c, q]
                if not smooth:
                    break
                number //= 2
                if doubled >= FEWEST_MOMENTS or last == time[m]:
                    size, interval = doubled, number
                doubled *= 2
            interval += 2 * n_leaves * (time[min(m + size, len(time)) - 1] == time[m])
            if len(cell):
                cell[free[interval]] = c
            if len(node):
                node[free[interval]] = spells.node[i]
            free[interval] += 1
            m += size


class QuietAtKnots(EveryCandidate):
    """The same choices, for clocks with these `breaks`."""

    interpolates = True

    def __init__(self, sets: ChoiceSets, visits: Array, breaks: Array) -> None:
        super().__init__(sets, visits)
        self.breaks = breaks
        self.origin = np.ascontiguousarray(self.cells[self.evaluator.clocks].T)

    @property
    def n_rows(self) -> float:
        return float(rows_for_each_choice(self.sets).sum())

    def batches(self, n_sums: int, listed: bool) -> list[Array]:
        sets, spans = self.sets, []
        rows = rows_for_each_choice(sets)
        limit = max(ROWS_PER_NODE * sets.n_alive.mean(), sets.batch_rows)
        limit = limit if listed else max(limit, 8 * sets.batch_rows, rows.sum() / MOST_BATCHES)
        for group in sets.chooser_groups:
            # A set has about six instants of its own.
            work = np.maximum(rows[group] / limit, 6 * n_sums / MOST_SUMS)
            spans += sets.whole_lists(cut(group, work.cumsum(), 1.0))
        return spans

    def scan(self, choices: Array) -> Scan:
        """Choices in which a stranger looks the same to every chooser."""
        sets, evaluator, (first, set_of) = self.sets, self.evaluator, self.sets.sets_of(choices)
        chooser = sets.chooser[choices[first]]
        step = sets.step[choices[first]]
        target = sets.target[choices]
        (spells, first_set), time = self.spells_at(step), evaluator.timeline.time[step]
        moment = np.repeat(np.arange(len(first_set) - 1, dtype=np.int32), np.diff(first_set))
        moments, picks = first_set[:-1], Rows(np.append(first, len(choices)), target)
        cells, number = np.unique(spells.cell, return_inverse=True)
        spells = spells._replace(cell=number.astype(np.int32))
        corrections, altered, chosen, _ = find_corrections(
            evaluator.graph,
            evaluator.walks,
            spells,
            len(cells),
            (chooser, moment, step[moments], time[moments]),
            picks,
            False,
            int(1.1 * sets.n_related[choices].sum()),
        )
        parent = np.append(np.arange(len(cells)), altered[:, 0]).astype(np.int32)
        pair = np.hstack([np.zeros((len(evaluator.of_pair), len(cells))), altered[:, 1:].T])
        each = np.arange(len(first), dtype=np.int32)

        def share(begin: Array, cell: Array, node: Array, pairs: Array, sign: float) -> Share:
            rows = parent[cell], node[: len(node) * sets.by_node], np.ascontiguousarray(pairs)
            groups = Groups(begin.astype(np.int64), *rows, 1, each, np.zeros(len(each)))
            return Share(groups, 1, each, each + 1, sign)

        begin, cell, count, node, _ = corrections
        moved = np.flatnonzero(count > 0)
        shares = [
            *self._strangers(spells, self.origin[cells], first_set, time),
            share(begin, cell, node, np.empty((0, 0)), -1.0),
            share(
                np.searchsorted(moved, begin), cell[moved], node[moved], pair[:, cell[moved]], 1.0
            ),
        ]
        members = share(picks.begin, chosen, target, pair[:, chosen], -1.0)
        paths = evaluator.graph, self.running.others, self.running.of(chooser[:0], step[:0])
        return Scan(
            shares,
            choices,
            set_of,
            choices[first],
            time,
            *paths,
            members,
            members.groups.pair,
            cells,
        )

    def listed(self, scan: Scan, groups: Groups) -> tuple[Columns, Array]:
        if scan.is_exact:
            return super().listed(scan, groups)
        evaluator, n, size = self.evaluator, groups.n_instants, np.diff(groups.begin)
        time, later = (
            np.repeat(x.reshape(-1, n), size, axis=0).T.ravel()
            for x in (scan.time[groups.set], groups.later)
        )
        candidate = np.tile(self.cells[:, scan.cells][:, groups.cell], n)
        candidate[evaluator.clocks] = time - candidate[evaluator.clocks] + later
        first = scan.first[:1]
        chooser = evaluator.chooser_values(self.sets.chooser[first], self.sets.step[first])
        pair = groups.pair if len(groups.pair) else np.zeros((len(evaluator.of_pair), len(time)))
        features = evaluator.evaluate(candidate, np.repeat(chooser, len(time), axis=1), pair)
        return features, np.arange(len(time))

    def _strangers(
        self, spells: Spells, origin: Array, first_set: Array, time: Array
    ) -> Iterator[Share]:
        n_moments = len(first_set) - 1
        n_leaves, none = 1 << (n_moments - 1).bit_length(), np.empty(0, np.int32)
        given = spells, time[first_set[:-1]], origin, self.breaks
        _cut_spells(*given, size := np.zeros(4 * n_leaves, np.int64), none, none)
        begin = np.append(0, size.cumsum())
        cell = np.empty(begin[-1], np.int32)
        node = np.empty(begin[-1] * self.sets.by_node, np.int32)
        _cut_spells(*given, begin[:-1].copy(), cell, node)
        for offset, n_knots in ((0, N_KNOTS), (2 * n_leaves, 1)):
            number = np.flatnonzero(size[offset : offset + 2 * n_leaves])
            length = n_leaves >> (np.frexp(number)[1] - 1)
            start = number * length - n_leaves
            first, stop = first_set[start], first_set[np.minimum(start + length, n_moments)]
            later = knot_ages(np.zeros(len(first)), time[stop - 1] - time[first], n_knots)
            rows = slice(begin[offset], begin[offset + 2 * n_leaves])
            groups = Groups(
                np.append(begin[offset + number], rows.stop) - rows.start,
                cell[rows],
                node[rows],
                np.empty((0, 0)),
                n_knots,
                np.repeat(first, n_knots),
                later.ravel(),
            )
            yield Share(groups, n_knots, first, stop)


def rows_for_each_choice(sets: ChoiceSets) -> Array:
    """About how many rows each choice adds to a scan with knots."""
    # An edge begins a spell at each end, and each group of choosers goes through all the spells.
    order, n_spells = np.concatenate(sets.chooser_groups), np.empty(len(sets.edges))
    n_spells[order] = 2 * np.maximum(np.diff(sets.edges[order], prepend=sets.edges[-1]), 1)
    np.minimum(n_spells, sets.n_alive, out=n_spells)
    moments_per_choice = (np.count_nonzero(np.diff(sets.step[order])) + 1) / len(order)
    length = np.minimum(sets.n_alive, len(order)) * (moments_per_choice / n_spells.mean())
    doublings = np.log2(np.maximum(length / (2 * FEWEST_MOMENTS), 1))
    at_knots = 3 * FEWEST_MOMENTS + (DISTANCE + 0.5) * N_KNOTS * doublings
    return 2 * sets.n_related + n_spells * np.minimum(1 + length, at_knots)
