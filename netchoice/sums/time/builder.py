"""The time at risk of a rate, in parts: as a product over the two ends, or else by cell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from netchoice._arrays import cut, thin
from netchoice._frames import take
from netchoice._parallel import n_threads
from netchoice._types import Array, Columns
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.layers import Memory
from netchoice.features.statistics import Time
from netchoice.formula.expression import Expression
from netchoice.formula.specification import Specification
from netchoice.network.derived.events import source_lives
from netchoice.network.derived.intervals import breakpoints, with_intervals
from netchoice.sums.blocks import RatePart
from netchoice.sums.design import design_of, holds, refuse_not_finite
from netchoice.sums.pairs.builder import MOMENT, Separation, Split
from netchoice.sums.pairs.cells import PairRows, PairStates
from netchoice.sums.pairs.relations import (
    PAIR_BYTES,
    SMALLER_MODEL,
    TooManyPairs,
    find_relations,
    require_memory,
)
from netchoice.sums.pairs.shares import NodeShares
from netchoice.sums.risk_sets import Cancelled, Ends, RateRiskSets
from netchoice.sums.time.breakpoints import Breakpoints, memories_of, origins
from netchoice.sums.time.quadrature import N_KNOTS, Mesh, Pieces
from netchoice.sums.time.risk_sets import CellExposure, SeparableExposure

#: The rows of a part, the most that may stand at one time, and the most in all.
BATCH_ROWS, MAX_ROWS_AT_ONCE, MAX_ROWS = 1_000_000, 20_000_000, 1_000_000_000

#: A part with more terms than this has fewer rows.
USUAL_TERMS = 16

#: The bytes of a row while a part is built, and those that each term adds: four copies of a float.
ROW_BYTES, TERM_BYTES = 100, 32

#: The most rows that a part may take to be integrated without subtraction, where that is needed.
MAX_EXACT_ROWS = 20_000_000

#: Events beside whose features the terms are probed; and times that a transform learns from.
N_EXAMPLES, LEARNING_TIMES = 2000, 4096


class Span(NamedTuple):
    """Some moments of one group."""

    group: int
    moments: Array


class TimeAtRisk(NamedTuple):
    """Some `pieces` of time at risk, and what is known of each of their cells.

    That is its statistics, in `rows` and `of_step`; its `nodes`, by each end whose nodes are told
    apart; and its `pair_cell` among the cells of `PairStates`, which know nothing of the step.
    """

    pieces: Pieces
    rows: PairRows
    of_step: list[Array]
    nodes: dict[int, Array]
    pair_cell: Array


class AtRisk:
    """The features `names` of the network of `catalogue`, over a `period` in ticks.

    Attributes
    ----------
    breaks, steps : ndarray
        The ticks at which the *moments* begin and end, and the step that shows each.
    """

    def __init__(
        self, catalogue: Catalogue, names: list[str], period: tuple[float, float], edges: Array
    ) -> None:
        network = catalogue.network
        memories = memories_of(FeatureEvaluator(catalogue, names))
        self.breaks = breakpoints(
            network, [(memory.layer, memory.window) for memory in (*memories, Memory())], *period
        )
        network, self.steps = with_intervals(network, self.breaks)
        self.evaluator = evaluator = FeatureEvaluator(
            Catalogue(network, catalogue.registered), names, True
        )
        self.relations = find_relations(evaluator)
        self.examples = self.relations.of_edges(evaluator, edges[thin(len(edges), N_EXAMPLES)])
        first, entry, _ = source_lives(network)
        groups, place = np.unique(
            evaluator.timeline.groups[first : first + len(entry)], return_index=True
        )
        self.chooser_of = dict(zip(groups.tolist(), first + place, strict=True))

    def breakpoints(self, expressions: list[Expression]) -> Breakpoints:
        """Those of some code that reads its features."""
        evaluator, limits = self.evaluator, {}
        states = PairStates(evaluator, self.relations, self.steps, None)
        relations = states.relations
        rows = PairRows._make([*(s.values for s in states.sides), relations.value, relations.as_of])
        for clock, origin in origins(evaluator, rows).items():
            spans = (
                relations
                if clock in evaluator.of_pair
                else states.sides[clock not in evaluator.of_chooser]
            )
            born = 0.0 if clock == Time() else origin[spans.kind]
            first, last = (
                np.maximum(self.breaks[x] - born, 0) if clock != Time() else self.breaks[x]
                for x in (spans.start, spans.stop)
            )
            limits[clock] = first.min(initial=np.inf), last.max(initial=-np.inf)
        breakpoints = Breakpoints(evaluator, expressions, limits, self.examples, self.breaks)
        if evaluator.network.grid is not None:
            breakpoints.refuse_finer_than(evaluator.network.grid, expressions)
        return breakpoints

    def spans(
        self, within: list[Span], apart: Ends, times: Array, most: float, n_terms: int
    ) -> list[Span]:
        """The same moments in batches of cells, which will also be cut at some `times`."""
        found, total, n_knots = [], 0.0, N_KNOTS if self.moves else 1
        batch_rows = BATCH_ROWS * min(1, USUAL_TERMS / max(n_terms, 1))
        for group, moments in within:
            new, standing, n_cells = self.states(Span(group, moments), apart).work()
            edges = np.searchsorted(times, self.breaks[moments[0] : moments[-1] + 2])
            n_cuts = np.diff(edges) + np.diff(self._eras(Span(group, moments))[0], prepend=0)
            work = (new + standing * n_cuts) * n_knots
            total += work.sum()
            if standing.max() * n_knots > MAX_ROWS_AT_ONCE or total > most:
                raise TooManyPairs(
                    f"{most:,} rows, or {MAX_ROWS_AT_ONCE:,} at one time",
                    "A formula without clocks and decay needs no rows: window() is a memory that "
                    "has none. With start= and stop=, less time is modelled.",
                )
            # Each batch begins with all that stands.
            runs = cut(moments, work.cumsum() + 1, max(batch_rows, 4 * standing.max()))
            n_rows = max(min(batch_rows, work.sum()), (n_cells * (1 + n_cuts)).max() * n_knots)
            n_bytes = PAIR_BYTES * standing.max() + n_rows * (ROW_BYTES + TERM_BYTES * n_terms)
            require_memory(min(n_threads(), len(runs)) * n_bytes, SMALLER_MODEL)
            found += [Span(group, run) for run in runs]
        return found

    @property
    def whole(self) -> list[Span]:
        """All the moments of each group."""
        return [Span(group, np.arange(len(self.steps))) for group in self.chooser_of]

    @cached_property
    def moves(self) -> bool:
        """Whether any feature changes between breaks."""
        evaluator = self.evaluator
        sizes = (
            len(evaluator.of_chooser) - len(evaluator.of_step),
            len(evaluator.of_candidate),
            *[len(evaluator.walks.hops)] * 2,
        )
        return bool(origins(evaluator, PairRows(*(np.zeros((n, 1)) for n in sizes))))

    def states(self, span: Span, apart: Ends) -> PairStates:
        """The nodes and relations of a span. At the ends `apart`, no two nodes are of one kind."""
        steps = self.steps[span.moments]
        return PairStates(self.evaluator, self.relations, steps, span.group, None, apart)

    def pieces(self, span: Span, apart: Ends) -> TimeAtRisk:
        """The time at risk of a span, by cell."""
        states = self.states(span, apart)
        cells, n = states.cells()[0], len(span.moments)
        spans, (era, of_step) = cells.spans.netted(n), self._eras(span)
        pieces = Pieces(*spans[:3], spans.count / (1 + states.is_folded))
        pieces = pieces.cut([(np.zeros(len(cells.parent)), np.flatnonzero(np.diff(era)) + 1)])
        start, stop = pieces.start.astype(np.intp), pieces.stop.astype(np.intp)
        cell, codes = pd.factorize(pieces.cell * n + np.searchsorted(era, era[start]))
        kind, moment = np.divmod(codes, n)
        nodes = {end: states.nodes(cells, end)[kind] for end in apart}
        time = self.breaks[span.moments[0] :]
        rows = PairRows(*(x[:, kind] for x in cells.rows))
        pieces = Pieces(cell, time[start], time[stop], pieces.count)
        return TimeAtRisk(pieces, rows, [x[moment] for x in of_step], nodes, kind)

    def frames(self, expressions: list[Expression]) -> Iterator[tuple[list[Columns], Array]]:
        """Features at the ends and the middle of each piece, and each one's time at risk.

        The pieces end wherever one of the `expressions` jumps.
        """
        evaluator, found = self.evaluator, self.breakpoints(expressions)
        if Time() in evaluator.of_step:
            even = np.linspace(self.breaks[0], self.breaks[-1], LEARNING_TIMES)
            found.points[Time()] = np.union1d(found.points[Time()], even)
        for span in self.spans(self.whole, (), found.points.get(Time(), np.empty(0)), MAX_ROWS, 0):
            pieces, rows, of_step, *_ = self.pieces(span, ())
            cell, start, stop, _ = pieces = found.cut(pieces, evaluator, rows, of_step)
            time = np.concatenate([start, (start + stop) / 2, np.nextafter(stop, start)])
            cell = np.tile(cell, 3)
            raw = rows.raw(evaluator, cell, time, [x[cell] for x in of_step])
            yield evaluator.at_ends(*raw), np.outer([1, 4, 1], pieces.exposure / 6).ravel()

    def step_values(self, span: Span) -> list[Array]:
        """The statistics of the step at each moment."""
        steps = self.steps[span.moments]
        return self.evaluator.step_values(np.full(len(steps), self.chooser_of[span.group]), steps)

    def _eras(self, span: Span) -> tuple[Array, list[Array]]:
        """For each moment, how often the `step_values` but time itself have changed; and those."""
        values, changed = self.step_values(span), np.zeros(len(span.moments), bool)
        for statistic, of_statistic in zip(self.evaluator.of_step, values, strict=True):
            changed[1:] |= (np.diff(of_statistic) != 0) & (statistic != Time())
        return changed.cumsum(), values


class ExposureParts:
    """The parts of a rate with a specification. No two nodes at the ends `apart` share a cell."""

    def __init__(self, risk: AtRisk, spec: Specification, apart: Ends, separable: bool) -> None:
        self.risk, self.spec, self.apart, self.evaluator = risk, spec, apart, risk.evaluator
        self.breakpoints = risk.breakpoints(spec.expressions)
        self.times = self.breakpoints.points.get(Time(), np.empty(0))
        self.split = Split.of(self.evaluator, spec) if separable else None
        if self.split is None:
            self.spans = risk.spans(
                risk.whole, apart, self.times, MAX_ROWS, len(spec.utility.names)
            )
        else:
            self.separation = Separation(self.evaluator, risk.relations, spec, self.split)
            self.spans = [
                Span(g, run)
                for g in risk.chooser_of
                for run in self.separation.batches(risk.steps, g)
            ]

    def part(self, index: int) -> RatePart:
        """Build the part of span number `index`."""
        span = self.spans[index]
        return self._by_cell(span, self.apart) if self.split is None else self._separable(span)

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

    def _separable(self, span: Span) -> RatePart:
        risk, evaluator, columns = self.risk, self.evaluator, self.separation.split.columns[MOMENT]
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

        moment, time = np.flatnonzero(size > 0), risk.breaks[span.moments[0] :]
        pieces = Pieces(moment, time[moment], time[moment + 1], np.ones(len(moment)))
        mesh = Mesh.of(
            pieces.cut([(np.zeros(len(size)), self.times)]), design, self.spec.utility, risk.moves
        )
        low, high = _extremes(mesh.x)
        risk_sets, exposure = (
            SeparableExposure(mesh, self._unit, None, pairs),
            size[moment] @ pieces.exposure,
        )
        return RatePart(
            risk_sets, float(exposure), low, high + spread, partial(self._exactly, span)
        )

    def _exactly(self, span: Span, apart: Ends) -> Iterator[RateRiskSets]:
        try:
            spans = self.risk.spans(
                [span], apart, self.times, MAX_EXACT_ROWS, len(self.spec.utility.names)
            )
        except TooManyPairs:
            raise Cancelled from None
        return (self._by_cell(shorter, apart).risk_sets for shorter in spans)

    @property
    def _unit(self) -> float:
        return self.evaluator.timeline.ticks_per_unit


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
