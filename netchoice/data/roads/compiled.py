"""A process as programs, with the inputs that numpy gives them."""

from __future__ import annotations

from functools import reduce
from operator import and_
from typing import Any

import numpy as np

from netchoice._frames import take
from netchoice._types import Array, Columns
from netchoice.choices.layout import N_KNOTS, may_hide
from netchoice.choices.scanned.every import EveryCandidate
from netchoice.choices.scanned.layout import Groups, Scan
from netchoice.data.blocks import NotSmooth
from netchoice.formula.compiled.inputs import Inputs
from netchoice.formula.compiled.interpreter import BY_CELL, BY_SET
from netchoice.formula.compiled.traced import constant
from netchoice.formula.compiled.utility import CompiledUtility, traced_matrix
from netchoice.formula.expression import Expression
from netchoice.formula.linear import Formula
from netchoice.formula.smoothness import nonlinear_arguments
from netchoice.formula.steepness import Argument
from netchoice.likelihood.kernels.scan import Tables
from netchoice.likelihood.scanned import ScanOperator


class CompiledProcess:
    """A utility for the scans of `road`, among the candidates that meet some `conditions`."""

    def __init__(
        self, road: EveryCandidate, utility: Formula, conditions: list[Expression], sample: Any
    ) -> None:
        sets, evaluator = road.sets, road.evaluator
        self.road, self.utility, self.conditions = road, utility, conditions
        choosers = (
            evaluator.chooser_values(sets.chooser, sets.step),
            evaluator.timeline.time[sets.step],
        )
        inputs = Inputs(evaluator, road.cells, *choosers, sample, road.interpolates)
        pool = reduce(and_, map(inputs.condition, conditions), constant(True))
        rows = traced_matrix(
            utility, {code: inputs.factor(own) for code, own in utility.factors.items()}
        )
        own = len(utility.inputs), utility.jets, pool, inputs.missing(utility.columns)
        self.compiled = CompiledUtility(rows, *own, len(evaluator.walks.hops))
        self.by_row = inputs.by_row
        self.by_cell = np.reshape(
            inputs.tables[BY_CELL], (-1, road.cells.shape[1] + inputs.n_sample)
        )
        self.by_cell = np.ascontiguousarray(self.by_cell.T)
        self.by_set = np.array(inputs.tables[BY_SET])

    def operator(self, scan: Scan) -> ScanOperator:
        """N for a scan, not yet centred."""
        by_set = np.ascontiguousarray(self.by_set[:, scan.first])
        listed = (self._listed(scan, share.groups) for share in scan.every_share)
        return ScanOperator(scan, self.compiled, [Tables(self.by_cell, by_set, x) for x in listed])

    def meet(self, features: Columns, n_rows: int) -> Array:
        """Which of some rows meet the conditions."""
        pool = np.ones(n_rows, bool)
        for among in self.conditions:
            pool[pool] = among.holds(take(features, pool), int(pool.sum()))
        return pool

    def _listed(self, scan: Scan, groups: Groups) -> Array:
        """The inputs that only numpy can compute. They are 0 outside the pool."""
        out = np.zeros(
            (
                sum(n for _, n in self.by_row),
                groups.n_instants * len(groups.cell) * bool(self.by_row),
            )
        )
        if not out.size:
            return out
        try:
            features, place = self.road.listed(scan, groups)
            pool = self.meet(features, len(place))
            features, place, row = take(features, pool), place[pool], 0
            self.road.evaluator.refuse_missing(features, self.utility.columns)
            for of_rows, n in self.by_row if len(place) else ():
                out[row : row + n, place], row = of_rows(features, len(place)), row + n
        except ValueError:
            if scan.is_exact:
                raise
            # The row may be no candidate, which only a scan of every set can tell.
            raise NotSmooth from None
        if groups.n_instants > 1 and not scan.is_exact:
            self._refuse_peaks(features, place, groups)
        return out

    def _refuse_peaks(self, features: Columns, place: Array, groups: Groups) -> None:
        terms = self.utility.expressions, self.road.evaluator.shapes, features
        # A condition holds at all the knots of an interval or at none.
        for values, relative in nonlinear_arguments(*terms):
            if (
                np.ndim(values)
                and may_hide(
                    [Argument(values.reshape(N_KNOTS, -1).T.ravel(), relative)],
                    len(place) // N_KNOTS,
                ).any()
            ):
                raise NotSmooth
