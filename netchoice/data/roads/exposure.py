"""The time at risk of a rate, in parts: as a product over the two ends, or else by cell."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netchoice._arrays import cut, thin
from netchoice._frames import take
from netchoice._parallel import n_threads
from netchoice._types import Array, Columns
from netchoice.choices.ends import holds
from netchoice.choices.pairs.cells import TARGET, PairRows, PairStates
from netchoice.choices.pairs.relations import (
    PAIR_BYTES,
    SMALLER_MODEL,
    TooManyPairs,
    find_relations,
    require_memory,
)
from netchoice.choices.pairs.shares import NodeShares
from netchoice.data.blocks import design_of, refuse_not_finite
from netchoice.data.roads.factored import MOMENT, Factoring, Split
from netchoice.data.roads.landmarks import Landmarks, memories_of, origins
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.layers import Memory
from netchoice.features.statistics import Time
from netchoice.formula.expression import Expression
from netchoice.formula.specification import Specification
from netchoice.likelihood.quadrature import N_KNOTS, Mesh, Pieces
from netchoice.likelihood.rate import Exposure, FactoredExposure
from netchoice.network.derived.events import source_lives
from netchoice.network.derived.intervals import breakpoints, with_intervals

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

    That is its statistics, in `rows` and `of_step`; its `node`, at an end whose nodes are told
    apart; and its `pair_cell` among the cells of `PairStates`, which know nothing of the step.
    """

    pieces: Pieces
    rows: PairRows
    of_step: list[Array]
    node: Array | None
    pair_cell: Array


class AtRisk:
    """The features `names` of the network of `catalogue`, over a `period` in ticks.

    Attributes
    ----------
    breaks, steps : ndarray
        The ticks at which the *moments* begin and end, and the step that shows each.
    """

    def __init__(self, catalogue: Catalogue, names: list[str], period: Any, edges: Array) -> None:
        network = catalogue.network
        memories = memories_of(FeatureEvaluator(catalogue, names))
        self.breaks = breakpoints(
            network, [(own.layer, own.window) for own in (*memories, Memory())], *period
        )
        network, self.steps = with_intervals(network, self.breaks)
        self.evaluator = own = FeatureEvaluator(
            Catalogue(network, catalogue.registered), names, True
        )
        self.relations = find_relations(own)
        self.examples = self.relations.of_edges(own, edges[thin(len(edges), N_EXAMPLES)])
        first, entry, _ = source_lives(network)
        groups, place = np.unique(
            own.timeline.groups[first : first + len(entry)], return_index=True
        )
        self.chooser_of = dict(zip(groups.tolist(), first + place, strict=True))

    def landmarks(self, expressions: list[Expression]) -> Landmarks:
        """Those of some code that reads its features."""
        own, limits = self.evaluator, {}
        states = PairStates(own, self.relations, self.steps, None)
        relations = states.relations
        rows = PairRows(*(side.values for side in states.sides), relations.value, relations.as_of)  # type: ignore[call-arg]
        for clock, origin in origins(own, rows).items():
            spans = relations if clock in own.of_pair else states.sides[clock not in own.of_chooser]
            born = 0.0 if clock == Time() else origin[spans.kind]
            first, last = (
                np.maximum(self.breaks[x] - born, 0) if clock != Time() else self.breaks[x]
                for x in (spans.start, spans.stop)
            )
            limits[clock] = first.min(initial=np.inf), last.max(initial=-np.inf)
        landmarks = Landmarks(own, expressions, limits, self.examples, self.breaks)
        if own.network.grid is not None:
            landmarks.refuse_finer_than(own.network.grid, expressions)
        return landmarks

    def spans(
        self, within: list[Span], by: int | None, times: Any, most: float, n_terms: int
    ) -> list[Span]:
        """The same moments in batches of cells, which will also be cut at some `times`."""
        found, total, n_knots = [], 0.0, N_KNOTS if self.moves else 1
        batch_rows = BATCH_ROWS * min(1, USUAL_TERMS / max(n_terms, 1))
        for group, moments in within:
            new, standing, n_cells = self.states(Span(group, moments), by).work()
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
        own = self.evaluator
        sizes = (
            len(own.of_chooser) - len(own.of_step),
            len(own.of_candidate),
            *[len(own.walks.hops)] * 2,
        )
        return bool(origins(own, PairRows(*(np.zeros((n, 1)) for n in sizes))))

    def states(self, span: Span, by: int | None) -> PairStates:
        """The nodes and relations of a span. At the end `by`, no two nodes are of one kind."""
        steps = self.steps[span.moments]
        return PairStates(self.evaluator, self.relations, steps, span.group, None, by)

    def pieces(self, span: Span, by: int | None) -> TimeAtRisk:
        """The time at risk of a span, by cell."""
        states = self.states(span, by)
        cells, n = states.cells()[0], len(span.moments)
        spans, (era, of_step) = cells.spans.netted(n), self._eras(span)
        pieces = Pieces(*spans[:3], spans.count / (1 + states.is_folded))  # type: ignore[call-arg]
        pieces = pieces.cut([(np.zeros(len(cells.parent)), np.flatnonzero(np.diff(era)) + 1)])
        start, stop = pieces.start.astype(np.intp), pieces.stop.astype(np.intp)
        cell, codes = pd.factorize(pieces.cell * n + np.searchsorted(era, era[start]))
        (own, moment), node = np.divmod(codes, n), None
        if by is not None:
            side = states.sides[by]
            node = np.zeros(side.values.shape[1], np.intp)
            node[side.kind] = side.node
            node = node[cells.kinds[by, own]]
        time = self.breaks[span.moments[0] :]
        rows = PairRows(*(x[:, own] for x in cells.rows))
        pieces = Pieces(cell, time[start], time[stop], pieces.count)
        return TimeAtRisk(pieces, rows, [x[moment] for x in of_step], node, own)

    def frames(self, expressions: list[Expression]) -> Iterator[tuple[list[Columns], Array]]:
        """Features at the ends and the middle of each piece, and each one's time at risk.

        The pieces end wherever one of the `expressions` jumps.
        """
        own, marks = self.evaluator, self.landmarks(expressions)
        if Time() in own.of_step:
            even = np.linspace(self.breaks[0], self.breaks[-1], LEARNING_TIMES)
            marks.points[Time()] = np.union1d(marks.points[Time()], even)
        for span in self.spans(self.whole, None, marks.points.get(Time(), []), MAX_ROWS, 0):
            pieces, rows, of_step, *_ = self.pieces(span, None)
            cell, start, stop, _ = pieces = marks.cut(pieces, own, rows, of_step)
            time = np.concatenate([start, (start + stop) / 2, np.nextafter(stop, start)])
            cell = np.tile(cell, 3)
            raw = rows.raw(own, cell, time, [x[cell] for x in of_step])
            yield own.at_ends(*raw), np.outer([1, 4, 1], pieces.exposure / 6).ravel()

    def step_values(self, span: Span) -> list[Array]:
        """The statistics of the step at each moment."""
        steps = self.steps[span.moments]
        return self.evaluator.step_values(np.full(len(steps), self.chooser_of[span.group]), steps)

    def _eras(self, span: Span) -> tuple[Array, list[Array]]:
        """For each moment, how often the `step_values` but time itself have changed; and those."""
        values, changed = self.step_values(span), np.zeros(len(span.moments), bool)
        for statistic, own in zip(self.evaluator.of_step, values, strict=True):
            changed[1:] |= (np.diff(own) != 0) & (statistic != Time())
        return changed.cumsum(), values


class ExposureParts:
    """The parts of a rate with a specification. They tell apart the nodes at the end `by`."""

    def __init__(self, risk: AtRisk, spec: Specification, by: int | None, factored: bool) -> None:
        self.risk, self.spec, self.by, self.evaluator = risk, spec, by, risk.evaluator
        self.landmarks = risk.landmarks(spec.expressions)
        self.times = self.landmarks.points.get(Time(), np.empty(0))
        self.split = Split.of(self.evaluator, spec) if factored else None
        if self.split is None:
            self.spans = risk.spans(risk.whole, by, self.times, MAX_ROWS, len(spec.utility.names))
        else:
            self.factoring = Factoring(self.evaluator, risk.relations, spec, self.split)
            self.spans = [
                Span(g, run)
                for g in risk.chooser_of
                for run in self.factoring.batches(risk.steps, g)
            ]

    def part(self, index: int) -> Exposure:
        """That of batch number `index`. Its facts are its time at risk and each term's extremes."""
        span = self.spans[index]
        return self._by_cell(span, self.by) if self.split is None else self._factored(span)

    def _by_cell(self, span: Span, by: int | None) -> Exposure:
        pieces, rows, of_step, node, pair_cell = self.risk.pieces(span, by)
        utility = self.spec.utility
        design = partial(design_at, self.evaluator, self.spec, rows, of_step)
        pieces = self.landmarks.cut(pieces, self.evaluator, rows, of_step)
        mesh = Mesh.of(pieces, design, utility, self.risk.moves)
        live, peaks = mesh.offset == 0, partial(self.landmarks.peaks, utility, rows)
        facts = mesh.exposure @ live, *_extremes(mesh.x[:, live])
        by_node = partial(self._node_integrals, span, by, node, pair_cell)
        return Exposure(
            [], facts, {}, mesh, self._unit, node, peaks if utility.inputs else None, by_node
        )

    def _node_integrals(
        self,
        span: Span,
        by: int | None,
        node: Array | None,
        pair_cell: Array,
        mesh: Mesh,
        values: Array,
        end: int,
        n_nodes: int,
    ) -> Array:
        """See `Exposure`. The first four arguments describe the part, as in `TimeAtRisk`."""
        if node is not None and end == by:
            nodes = node[mesh.cell]
            return np.array([np.bincount(nodes, x * mesh.exposure, n_nodes) for x in values])
        shares, time = (
            NodeShares(self.risk.states(span, by), end),
            self.risk.breaks[span.moments[0] :],
        )
        cell, start, stop, count = shares.spans
        integrals = mesh.within(values, pair_cell, Pieces(cell, time[start], time[stop], count))
        return np.array([shares.by_node(row, n_nodes) for row in integrals])

    def _factored(self, span: Span) -> Exposure:
        risk, own, columns = self.risk, self.evaluator, self.factoring.split.columns[MOMENT]
        reference = [x[:, x.shape[1] // 2, None] for x in risk.examples]
        pairs, size, spread = self.factoring.pairs(risk.steps[span.moments], span.group, reference)
        centre = design_of(self.spec.utility, own, own.at_ends(*reference), 1)
        of_step = risk.step_values(span)

        def design(moment: Array, time: Array) -> tuple[Array, Array]:
            raw, x = self.factoring.unknown(len(moment)), np.repeat(centre, len(moment), axis=1)
            for row, statistic, values in zip(
                raw[1][::-1], own.of_step[::-1], of_step[::-1], strict=False
            ):
                row[:] = time if statistic == Time() else values[moment]
            x[columns] += self.factoring.design(raw, MOMENT, reference)
            return x, np.zeros(len(moment))

        moment, time = np.flatnonzero(size > 0), risk.breaks[span.moments[0] :]
        pieces = Pieces(moment, time[moment], time[moment + 1], np.ones(len(moment)))
        mesh = Mesh.of(
            pieces.cut([(np.zeros(len(size)), self.times)]), design, self.spec.utility, risk.moves
        )
        low, high = _extremes(mesh.x)
        facts = (size[moment] @ pieces.exposure, low, high + spread)
        exactly = partial(self._exactly, span)
        return FactoredExposure([], facts, {}, mesh, self._unit, pairs=pairs, exactly=exactly)

    def _exactly(self, span: Span, by_target: bool) -> Iterator[Exposure] | None:
        by = TARGET if by_target else None
        try:
            spans = self.risk.spans(
                [span], by, self.times, MAX_EXACT_ROWS, len(self.spec.utility.names)
            )
        except TooManyPairs:
            return None
        return (self._by_cell(own, by) for own in spans)

    @property
    def _unit(self) -> float:
        return self.evaluator.timeline.ticks_per_unit


def design_at(
    evaluator: FeatureEvaluator,
    spec: Specification,
    rows: PairRows,
    of_step: Any,
    cell: Array,
    time: Array,
) -> tuple[Array, Array]:
    """The `Design` of some cells. A row that fails a condition has no rate."""
    utility, inside = spec.utility, np.ones(len(cell), bool)
    x = np.zeros((len(utility.input_names), len(cell)))
    ends = evaluator.at_ends(*rows.raw(evaluator, cell, time, [own[cell] for own in of_step]))
    for among in spec.conditions if len(cell) else ():
        inside &= holds(among, ends, len(cell))
    if inside.any():
        ends = [take(frame, inside) for frame in ends]
        x[:, inside] = own = design_of(utility, evaluator, ends, int(inside.sum()))
        if not np.isfinite(own).all():
            refuse_not_finite(own, utility, ends[0])
    return x, np.where(inside, 0.0, -np.inf)


def _extremes(x: Array) -> tuple[Array, Array]:
    return x.min(axis=1, initial=np.inf), x.max(axis=1, initial=-np.inf)
