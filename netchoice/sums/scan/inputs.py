"""The inputs of a scan's programs.

What depends on the candidate alone is computed by numpy once for each cell, and what depends on
the chooser alone once for each choice.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.statistics import Statistic
from netchoice.formula.compiled import interpreter as ops
from netchoice.formula.compiled.traced import Traced
from netchoice.formula.compiled.tracer import OfRows, OfStatistics, Tracer
from netchoice.formula.expression import Expression


@dataclass
class ScanTable:
    """The inputs of one `kind`, as `rows` of this `length`. The last entries are the sample's."""

    kind: int
    statistics: dict[Statistic, Array]
    length: int
    n_sample: int
    rows: list[Array] = field(default_factory=list)
    on_sample: list[Array] = field(default_factory=list)

    def inputs(self, function: OfStatistics) -> list[Traced]:
        """See `Table`."""
        return [self.input(row) for row in function(self.statistics, self.length)]

    def input(self, values: Array) -> Traced:
        """Add a row."""
        self.rows.append(np.asarray(values, np.float64))
        self.on_sample.append(self.rows[-1][-self.n_sample :])
        return Traced.input(self.kind, len(self.rows) - 1, values)


class Inputs(Tracer):
    """The inputs of the programs of one process.

    Parameters
    ----------
    evaluator : FeatureEvaluator
    cells : ndarray
        The raw statistics of the candidates in each cell, with clocks as their origins.
    choosers, time : ndarray
        The raw statistics of the chooser of each choice, and its time.
    sample : tuple of ndarray
        The rows of the `Tracer`'s sample, as `raw_rows` gives them.
    between : bool
        Whether programs will also run at times between those of the choices.

    Attributes
    ----------
    by_cell, by_set : ScanTable
    by_row : list
        The functions that give the inputs `BY_ROW` in turn, each with the number that it gives.
    """

    def __init__(
        self,
        evaluator: FeatureEvaluator,
        cells: Array,
        choosers: Array,
        time: Array,
        sample: tuple[Array, Array, Array],
        between: bool,
    ) -> None:
        super().__init__(evaluator, evaluator.evaluate(*sample), n := sample[0].shape[1])
        self.by_row: list[tuple[OfRows, int]] = []
        raw = dict(zip(evaluator.of_candidate, np.hstack([cells, sample[0]]), strict=True))
        origins = {s: raw.pop(s) for s in evaluator.of_candidate if s.is_clock}
        of_cells = evaluator.as_seen(list(raw), raw.values())
        of_sets = evaluator.as_seen(evaluator.of_chooser, np.hstack([choosers, sample[1]]))
        self.by_cell = ScanTable(ops.BY_CELL, of_cells, cells.shape[1] + n, n)
        self.by_set = ScanTable(ops.BY_SET, of_sets, len(time) + n, n)
        self.tables = self.by_cell, self.by_set
        self.on_sample = {
            ops.BY_WALK: [np.zeros(n), *sample[2]],
            ops.BY_CELL: self.by_cell.on_sample,
            ops.BY_SET: self.by_set.on_sample,
        }
        now = self.by_set.input(np.append(time, np.zeros(n)))
        ticks: dict[Statistic, Traced] = {
            walk: self.walk(w, w) for w, walk in enumerate(evaluator.of_pair, 1)
        }
        for clock, origin in origins.items():
            # The sample's clocks are ages, at a time of 0.
            origin[cells.shape[1] :] *= -1
            age = now - self.by_cell.input(origin)
            age = ticks[clock] = age + Traced(ops.LATER) if between else age
            age.moves, age.monotone, age.sign = True, True, 1
        self.start_from(ticks)

    def untraced(self, expression: Expression, of_rows: OfRows, width: int) -> list[Traced]:
        first = sum(n for _, n in self.by_row)
        self.by_row.append((of_rows, width))
        return [Traced.input(ops.BY_ROW, first + a, [-1.0, 1.0]) for a in range(width)]

    def may_lack(self, name: str) -> bool:
        values = self.by_cell.statistics | self.by_set.statistics
        return any(pd.isna(values[s]).any() for s in self.statistics_of([name]) if s in values)
