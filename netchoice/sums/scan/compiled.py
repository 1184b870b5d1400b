"""A process as programs, with the inputs that numpy gives them."""

from __future__ import annotations

from functools import reduce
from operator import and_

import numpy as np

from netchoice._frames import take
from netchoice._types import Array, Columns, RawRows
from netchoice.formula.compiled.traced import constant
from netchoice.formula.compiled.utility import CompiledUtility, traced_matrix
from netchoice.formula.expression import Expression, all_hold
from netchoice.formula.linear import Formula
from netchoice.formula.smoothness import nonlinear_arguments
from netchoice.formula.steepness import Argument
from netchoice.sums.design import NotSmooth
from netchoice.sums.knots import N_KNOTS, may_hide
from netchoice.sums.scan.every import EveryCandidate
from netchoice.sums.scan.inputs import Inputs
from netchoice.sums.scan.kernels import ScanInputs
from netchoice.sums.scan.layout import Groups, Scan
from netchoice.sums.scan.risk_sets import ScanRiskSets


class CompiledProcess:
    """A utility for the scans of `method`, among the candidates that meet some `conditions`."""

    def __init__(
        self,
        method: EveryCandidate,
        utility: Formula,
        conditions: list[Expression],
        sample: RawRows,
    ) -> None:
        sets, evaluator = method.sets, method.evaluator
        self.method, self.utility, self.conditions = method, utility, conditions
        choosers = (
            evaluator.chooser_values(sets.chooser, sets.step),
            evaluator.timeline.time[sets.step],
        )
        inputs = Inputs(evaluator, method.cells, *choosers, sample, method.interpolates)
        pool = reduce(and_, (inputs.condition(x).astype(bool) for x in conditions), constant(True))
        rows = traced_matrix(
            utility, {code: inputs.factor(factor) for code, factor in utility.factors.items()}
        )
        arguments = len(utility.inputs), utility.jets, pool, inputs.missing(utility.columns)
        self.compiled = CompiledUtility(rows, *arguments, len(evaluator.walks.hops))
        self.by_row = inputs.by_row
        self.by_cell = np.reshape(inputs.by_cell.rows, (-1, inputs.by_cell.length))
        self.by_cell = np.ascontiguousarray(self.by_cell.T)
        self.by_set = np.array(inputs.by_set.rows)

    def risk_sets(self, scan: Scan) -> ScanRiskSets:
        """N for a scan, not yet centred."""
        by_set = np.ascontiguousarray(self.by_set[:, scan.first])
        listed = (self._listed(scan, share.groups) for share in scan.every_share)
        return ScanRiskSets(
            scan, self.compiled, [ScanInputs(self.by_cell, by_set, x) for x in listed]
        )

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
            features, place = self.method.listed(scan, groups)
            pool = all_hold(self.conditions, features, len(place))
            features, place, row = take(features, pool), place[pool], 0
            self.method.evaluator.refuse_missing(features, self.utility.columns)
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
        terms = self.utility.expressions, self.method.evaluator.shapes, features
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
