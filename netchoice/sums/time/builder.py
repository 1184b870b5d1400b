"""The time at risk of a rate, in parts: as a product over the two ends, or else by cell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from netchoice._frames import take
from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.statistics import Time
from netchoice.formula.specification import Specification
from netchoice.sums.blocks import RatePart
from netchoice.sums.curves.builder import OF_A_RATE, OF_TIME_ALONE, MovingSeparation
from netchoice.sums.design import design_of, holds, refuse_not_finite
from netchoice.sums.pairs.builder import Separation
from netchoice.sums.pairs.cells import PairRows
from netchoice.sums.pairs.products import MOMENT
from netchoice.sums.pairs.relations import (
    TooManyPairs,
)
from netchoice.sums.pairs.shares import NodeShares
from netchoice.sums.pairs.split import WHY_ROWS, Split
from netchoice.sums.risk_sets import Cancelled, Ends, RateRiskSets
from netchoice.sums.time.at_risk import MAX_ROWS, AtRisk, Span
from netchoice.sums.time.pieces import IN_TIME, Pieces, TimeAxis
from netchoice.sums.time.quadrature import Mesh
from netchoice.sums.time.risk_sets import CellExposure, SeparableExposure

#: The most rows that a part may take to be integrated without subtraction, where that is needed.
MAX_EXACT_ROWS = 20_000_000

#: Seconds for a part of a million rows, over all the passes of a fit on two cores.
PART_SECONDS = 3.0


def exposure_parts(risk: AtRisk, spec: Specification, apart: Ends, separable: bool) -> CellParts:
    """The parts of a rate: as a product if it is one and may be `separable`, or else by cell."""
    split = Split.of(risk.evaluator, spec) if separable else None
    # Nodes that move each have a cell anyway, so a product gains them only its terms in time alone.
    if split is None or (
        any(split.moves) and not risk.evaluator.timeline.pairs and not len(split.columns[MOMENT])
    ):
        return CellParts(risk, spec, apart)
    return (MovingParts if any(split.moves) else ProductParts)(risk, spec, apart, split)


class CellParts:
    """The parts of a rate, by cell. No two nodes at the ends `apart` share a cell."""

    #: What a user is told of a long fit.
    why_long = f" It needs a row for each kind of pair. {WHY_ROWS}"

    def __init__(self, risk: AtRisk, spec: Specification, apart: Ends) -> None:
        self.risk, self.spec, self.apart, self.evaluator = risk, spec, apart, risk.evaluator
        self.breakpoints = risk.breakpoints(spec.expressions)
        self.times = self.breakpoints.points.get(Time(), np.empty(0))

    @cached_property
    def spans(self) -> list[Span]:
        """The moments of each part."""
        n_terms = len(self.spec.utility.names)
        return self.risk.spans(self.risk.whole, self.apart, self.times, MAX_ROWS, n_terms)

    @property
    def seconds(self) -> float:
        """About how long its rows will make a fit take."""
        return PART_SECONDS * len(self.spans) / len(self.risk.whole)

    def part(self, index: int) -> RatePart:
        """Build the part of span number `index`."""
        return self._by_cell(self.spans[index], self.apart)

    def _by_cell(self, span: Span, apart: Ends) -> RatePart:
        pieces, rows, of_step, nodes, pair_cell = self.risk.pieces(span, apart)
        utility = self.spec.utility
        design = partial(design_at, self.evaluator, self.spec, rows, of_step)
        pieces = self.breakpoints.cut(pieces, self.evaluator, rows, of_step)
        mesh = Mesh.of(pieces, design, utility, self.risk.moves)
        live, peaks = mesh.offset == 0, partial(self.breakpoints.peaks, utility, rows)
        by_node = partial(self._node_integrals, span, apart, nodes, pair_cell)
        risk_sets = CellExposure(
            mesh, self._unit, peaks if utility.inputs else None, nodes, by_node
        )
        return RatePart(risk_sets, float(mesh.exposure @ live), *_extremes(mesh.x[:, live]))

    def _node_integrals(
        self,
        span: Span,
        apart: Ends,
        nodes: dict[int, Array],
        pair_cell: Array,
        mesh: Mesh,
        values: Array,
        end: int,
        n_nodes: int,
    ) -> Array:
        """See `NodeIntegrals`. The first four arguments describe the part, as in `TimeAtRisk`."""
        if end in nodes:
            node = nodes[end][mesh.cell]
            return np.array([np.bincount(node, x * mesh.exposure, n_nodes) for x in values])
        shares, time = (
            NodeShares(self.risk.states(span, apart), end),
            self.risk.breaks[span.moments[0] :],
        )
        cell, start, stop, count = shares.spans
        integrals = mesh.within(values, pair_cell, Pieces(cell, time[start], time[stop], count))
        return np.array([shares.by_node(row, n_nodes) for row in integrals])

    @property
    def _unit(self) -> float:
        return self.evaluator.timeline.ticks_per_unit


class ProductParts(CellParts):
    """The parts of a rate that has this `split`. Only a sum that has cancelled is made by cell."""

    time_axis, why_long = IN_TIME, ""

    def __init__(self, risk: AtRisk, spec: Specification, apart: Ends, split: Split) -> None:
        super().__init__(risk, spec, apart)
        self.separation = self._separation(split)

    @cached_property
    def spans(self) -> list[Span]:
        risk, batches = self.risk, self.separation.batches
        return [Span(g, run) for g in risk.chooser_of for run in batches(risk.steps, g)]

    @property
    def seconds(self) -> float:
        return self.separation.seconds_for_a_moment * len(self.risk.steps)

    def part(self, index: int) -> RatePart:
        span, risk, evaluator = self.spans[index], self.risk, self.evaluator
        columns = self.separation.split.columns[MOMENT]
        reference = [x[:, x.shape[1] // 2, None] for x in risk.examples]
        pairs, size, spread = self.separation.pairs(risk.steps[span.moments], span.group, reference)
        centre = design_of(self.spec.utility, evaluator, evaluator.at_ends(*reference), 1)
        of_step = risk.step_values(span)

        def design(moment: Array, time: Array) -> tuple[Array, Array]:
            raw, x = self.separation.unknown(len(moment)), np.repeat(centre, len(moment), axis=1)
            for row, statistic, values in zip(
                raw[1][::-1], evaluator.of_step[::-1], of_step[::-1], strict=False
            ):
                row[:] = time if statistic == Time() else values[moment]
            x[columns] += self.separation.design(raw, MOMENT, reference)
            return x, np.zeros(len(moment))

        (first, stop), time = self._stretches(span, size > 0), risk.breaks[span.moments[0] :]
        pieces = Pieces(first, time[first], time[stop], np.ones(len(first)))
        pieces = pieces.cut([(np.zeros(len(size)), self.times)])
        mesh = Mesh.of(pieces, design, self.spec.utility, risk.moves, self.time_axis)
        (low, high), exposure = _extremes(mesh.x), size @ np.diff(time[: len(size) + 1])
        risk_sets = SeparableExposure(mesh, self._unit, None, pairs)
        return RatePart(
            risk_sets, float(exposure), low, high + spread, partial(self._exactly, span)
        )

    def _separation(self, split: Split) -> Separation:
        return Separation(self.evaluator, self.risk.relations, self.spec, split)

    def _stretches(self, span: Span, at_risk: Array) -> tuple[Array, Array]:
        """The moments at which the first pieces of the mesh of time start, and stop."""
        return np.flatnonzero(at_risk), np.flatnonzero(at_risk) + 1

    def _exactly(self, span: Span, apart: Ends) -> Iterator[RateRiskSets]:
        try:
            spans = self.risk.spans(
                [span], apart, self.times, MAX_EXACT_ROWS, len(self.spec.utility.names)
            )
        except TooManyPairs:
            raise Cancelled from None
        return (self._by_cell(shorter, apart).risk_sets for shorter in spans)


class MovingParts(ProductParts):
    """The same, where the factors move. Their sums need no cut of time at each event."""

    time_axis = OF_TIME_ALONE

    def _separation(self, split: Split) -> Separation:
        given = self.evaluator, self.risk.relations, self.spec, split
        return MovingSeparation(*given, self.breakpoints, self._axis)

    def _axis(self, steps: Array) -> tuple[TimeAxis, Array]:
        first = np.searchsorted(self.risk.steps, steps[0])
        return OF_A_RATE, self.risk.breaks[first : first + len(steps) + 1]

    def _stretches(self, span: Span, at_risk: Array) -> tuple[Array, Array]:
        era = np.where(at_risk, self.risk.eras(span)[0], -1)
        edges = np.flatnonzero(np.diff(era, prepend=-2, append=-2))
        return edges[:-1][at_risk[edges[:-1]]], edges[1:][at_risk[edges[:-1]]]


def design_at(
    evaluator: FeatureEvaluator,
    spec: Specification,
    rows: PairRows,
    of_step: Sequence[Array],
    cell: Array,
    time: Array,
) -> tuple[Array, Array]:
    """The `Design` of some cells. A row that fails a condition has no rate."""
    utility, inside = spec.utility, np.ones(len(cell), bool)
    x = np.zeros((len(utility.input_names), len(cell)))
    ends = evaluator.at_ends(*rows.raw(evaluator, cell, time, [values[cell] for values in of_step]))
    for among in spec.conditions if len(cell) else ():
        inside &= holds(among, ends, len(cell))
    if inside.any():
        ends = [take(frame, inside) for frame in ends]
        x[:, inside] = designed = design_of(utility, evaluator, ends, int(inside.sum()))
        if not np.isfinite(designed).all():
            refuse_not_finite(designed, utility, ends[0])
    return x, np.where(inside, 0.0, -np.inf)


def _extremes(x: Array) -> tuple[Array, Array]:
    return x.min(axis=1, initial=np.inf), x.max(axis=1, initial=-np.inf)
