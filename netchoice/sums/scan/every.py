"""Sets in which every candidate is visited, in its state of the moment."""

from __future__ import annotations

import numpy as np

from netchoice._arrays import cut, group_order
from netchoice._types import Array, Columns
from netchoice.features.running import RunningWalks
from netchoice.sums.cells.layout import Spells
from netchoice.sums.cells.spells import find_spells
from netchoice.sums.rows.builder import ChoiceSets
from netchoice.sums.scan.layout import Groups, Replay, Scan, Share

#: The most rows that are not divided, as a multiple of those of a batch that is listed.
ROWS_IN_BATCH = 4

#: The most sums that a batch may keep for its sets, and weights for its rows.
MOST_SUMS, MOST_WEIGHTS = 4_000_000, 8_000_000


class EveryCandidate:
    """The choices of `sets`, as scans. `visits` are those of each walk, as in `mean_visits`.

    Attributes
    ----------
    cells : ndarray
        A column for each state that a candidate is ever in, with clocks as their origins.
    """

    #: Whether its instants also lie between the times of the choices.
    interpolates = False

    def __init__(self, sets: ChoiceSets, visits: Array) -> None:
        self.sets, self.evaluator = sets, sets.evaluator
        evaluator, line = sets.evaluator, sets.evaluator.timeline
        self.steps = sets.step[np.diff(sets.step, prepend=-1) > 0]
        moments = self.steps, line.time[self.steps]
        self.spells, cells = find_spells(
            evaluator.history, line.entry, line.exit, *moments, -1, np.empty(0)
        )
        self.cells = cells.T
        self.running = RunningWalks(evaluator.graph, evaluator.walks, visits, sets.n_alive.mean())

    @property
    def n_rows(self) -> float:
        """About how many rows the scans of all the choices have."""
        return float(self.sets.n_alive[self.sets.opens_set].sum())

    def batches(self, n_sums: int, listed: bool) -> list[Array]:
        """Spans with `n_sums` sums for each set. If `listed`, numpy has to visit their rows."""
        return self.exact_batches(np.arange(len(self.sets.edges)), n_sums, listed)

    def exact_batches(self, choices: Array, n_sums: int, listed: bool) -> list[Array]:
        """The same for `exact_scan`, of any of the choices."""
        sets = self.sets
        opens_set = np.zeros(len(choices), bool)
        opens_set[sets.sets_of(choices)[0]] = True
        rows = sets.n_alive[choices] * opens_set.astype(np.float64)
        # Batches grow in size as in number, since each starts by looking at every node.
        limit = np.sqrt(ROWS_IN_BATCH * sets.batch_rows * max(rows.sum(), 1))
        limit = sets.batch_rows if listed else min(limit, MOST_WEIGHTS if sets.by_node else np.inf)
        work = np.maximum(rows / limit, opens_set * (n_sums / MOST_SUMS))
        return sets.whole_lists(cut(choices, work.cumsum(), 1.0))

    def exact_scan(self, choices: Array) -> Scan:
        """Any of the choices, with an instant for each set."""
        sets, (first, set_of) = self.sets, self.sets.sets_of(choices)
        chooser, step = sets.chooser[choices[first]], sets.step[choices[first]]
        (node, start, stop, cell, _), first_set = self.spells_at(step)
        begins = np.diff(node, prepend=-1) > 0
        row, nodes = np.cumsum(begins, dtype=np.int32) - 1, node[begins]
        row_of = np.full(self.evaluator.graph.begin.shape[1], -1, np.int32)
        row_of[nodes] = np.arange(len(nodes))
        changes, leaves = start > 0, np.roll(begins, -1) & (stop < len(first_set) - 1)
        when = first_set[np.append(start[changes], stop[leaves])]
        begin, order = group_order(when, len(first))
        replay = (
            begin,
            np.append(row[changes], row[leaves])[order],
            np.append(cell[changes], np.full(leaves.sum(), -1))[order],
            np.searchsorted(nodes, sets.n_present[choices[first]]),
            np.append(first, len(choices)),
            row_of[sets.target[choices]],
            row_of,
            chooser,
            step,
        )
        each = np.arange(len(first), dtype=np.int32)
        groups = Groups(
            np.array([0, len(nodes)]),
            np.where(start[begins] > 0, np.int32(-1), cell[begins]),
            nodes,
            np.empty((0, 0)),
            len(first),
            each,
            np.zeros(len(first)),
            Replay(*(x.astype(np.int32) for x in replay)),
        )
        return Scan(
            [Share(groups, 1, each, each + 1)],
            choices,
            set_of,
            choices[first],
            self.evaluator.timeline.time[step],
            self.evaluator.graph,
            self.running.others,
            self.running.of(chooser, step),
            None,
            np.zeros((len(self.evaluator.of_pair), len(choices))),
            slice(None),
        )

    def scan(self, choices: Array) -> Scan:
        """The scan of one of the `batches`, or of some of its choices."""
        return self.exact_scan(choices)

    def spells_at(self, step: Array) -> tuple[Spells, Array]:
        """The spells at the steps of some sets, and the first set of each of those moments.

        Moments are numbered afresh, and the number of sets follows the last.
        """
        first_set = np.flatnonzero(np.diff(step, prepend=-1, append=-1)).astype(np.int32)
        moments, spells = np.searchsorted(self.steps, step[first_set[:-1]]), self.spells
        near = np.flatnonzero((spells.start <= moments[-1]) & (spells.stop > moments[0]))
        # For each moment from the first to after the last, the first of these that is no earlier.
        place = np.repeat(
            np.arange(len(moments) + 1, dtype=np.int32),
            np.diff(moments, prepend=moments[0] - 1, append=moments[-1] + 1),
        )
        start, stop = (place.take(x[near] - moments[0], mode="clip") for x in spells[1:3])
        kept = start < stop
        columns = spells.node[near[kept]], start[kept], stop[kept], spells.cell[near[kept]]
        return Spells(*columns, np.empty(0)), first_set

    def listed(self, scan: Scan, groups: Groups) -> tuple[Columns, Array]:
        """The features of the candidates of some groups, and their places by instant and row."""
        replay = groups.replay
        rows = self.sets.candidates(self.evaluator, replay.chooser, replay.step)
        place = np.repeat(groups.set * np.int64(len(groups.cell)), np.diff(rows.begin))
        features = self.evaluator.rows(replay.chooser, replay.step, *rows)
        return features, place + replay.row_of[rows.node]
