"""The inputs of a simulation's programs: raw statistics, tables of them, and what Python gives."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from enum import Flag, auto
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.statistics import (
    Degree,
    EventColumn,
    NodeStatistic,
    Statistic,
    Time,
    TotalEdges,
    Walk,
)
from netchoice.formula.compiled.interpreter import BY_WALK
from netchoice.formula.compiled.traced import Traced
from netchoice.formula.compiled.tracer import OfRows, OfStatistics, Table, Tracer
from netchoice.formula.expression import Expression
from netchoice.simulate import time_tables, weighing
from netchoice.sums.pairs.relations import walk_motion

#: The made-up rows on which a trace must agree with numpy, and the largest count in them.
N_SAMPLE, LARGEST_COUNT = 64, 999


class Reads(Flag):
    """What a value changes with. MOVING is the time between two events."""

    NOTHING = 0
    SOURCE = auto()
    TARGET = auto()
    WALKS = auto()
    STEP = auto()
    MOVING = auto()


class Input(NamedTuple):
    """A row of `Weigher.inputs`. `number` is the rate at which a walk fades, or a count's cap."""

    where: int
    column: int
    reads: Reads
    table: int = -1
    is_clock: bool = False
    is_rank: bool = False
    number: float = 0.0


class Untraced(NamedTuple):
    """The inputs from `first` on, which numpy works out from the features that one end sees."""

    first: int
    width: int
    expression: Expression
    of_rows: OfRows
    is_swapped: bool


class SimulationInputs:
    """All the inputs of a simulation with `n_events` on the network of an `evaluator`.

    The first describe a row to Python: they are the evaluator's raw statistics, in their order.
    A simulation `has_chooser` if the source of an event is known before its target is drawn.

    Attributes
    ----------
    rows : list of Input
    numbers : list of ndarray
        The tables of the inputs, one after the other.
    time_edges : ndarray
        Where the polynomials in continuous time begin. Without any, Python reads such a time.
    """

    def __init__(
        self, evaluator: FeatureEvaluator, n_events: int, time_edges: Array, has_chooser: bool
    ) -> None:
        self.has_chooser = has_chooser
        self.evaluator, self.n_events, self.time_edges = evaluator, n_events, time_edges
        self.statistics = evaluator.statistics
        self.raw_sample = made_up_statistics(evaluator, N_SAMPLE)
        if len(time_edges) and Time() in self.statistics:
            self.raw_sample[self.statistics.index(Time())] = np.linspace(
                time_edges[0], time_edges[-1], N_SAMPLE
            )
        with np.errstate(all="ignore"):
            self.sample = evaluator.of_stacked(self.raw_sample)[0]
        self.rows = [self.of_statistic(statistic, False) for statistic in self.statistics]
        self.on_sample: list[Array] = list(self.raw_sample)
        self.numbers: list[Array] = [np.empty(0)]
        self.untraced: list[Untraced] = []
        self.of_time: list[tuple[int, time_tables.OfTime]] = []

    def of_statistic(self, statistic: Statistic, is_swapped: bool) -> Input:
        """Return the input that a raw statistic is, with the ends as they are or swapped."""
        evaluator, column = self.evaluator, self.statistics.index(statistic)
        if isinstance(statistic, Walk):
            w = 1 + evaluator.of_pair.index(statistic)
            is_clock, rate = (x[w] for x in walk_motion(evaluator))
            reads = Reads.WALKS | (Reads.MOVING if is_clock or rate else Reads.NOTHING)
            return Input(weighing.OF_WALK, w, reads, -1, is_clock, statistic.is_rank, rate)
        if isinstance(statistic, NodeStatistic):
            is_source = (statistic in evaluator.of_chooser) != is_swapped
            reads = Reads.SOURCE if is_source else Reads.TARGET
            reads |= Reads.MOVING if (is_clock := statistic.is_clock) else Reads.NOTHING
            return Input(
                weighing.OF_SOURCE if is_source else weighing.OF_TARGET, column, reads, -1, is_clock
            )
        if statistic == Time() and evaluator.continuous:
            return Input(weighing.TICKS, 0, Reads.STEP | Reads.MOVING)
        # Two choosers of one step can be in different groups, and make different edges.
        varies = isinstance(statistic, TotalEdges | EventColumn) and self.has_chooser
        reads = Reads.STEP | (Reads.SOURCE if varies else Reads.NOTHING)
        if isinstance(statistic, TotalEdges):
            return Input(weighing.OF_GROUP, 0, reads, number=statistic.cap)
        return Input(weighing.OF_STEP, evaluator.of_step.index(statistic), reads)

    def add(self, row: Input, like: ArrayLike, on_sample: ArrayLike = 0.0) -> Traced:
        """Return a new input, with the type and the sign of `like`."""
        self.rows.append(row)
        self.on_sample.append(np.broadcast_to(np.asarray(on_sample, np.float64), N_SAMPLE))
        return Traced.input(BY_WALK, len(self.rows) - 1, like)

    def keep(self, table: Array) -> int:
        """Add a `table` to the `numbers`, and return where it begins."""
        self.numbers.append(np.asarray(table, np.float64).ravel())
        return sum(map(len, self.numbers[:-1]))

    def keep_polynomials(self) -> None:
        """Make the tables of the terms in time, once all of them have refined the edges."""
        for first, terms in self.of_time:
            for q, table in enumerate(time_tables.polynomials(self.time_edges, terms), first):
                self.rows[q] = self.rows[q]._replace(table=self.keep(table))


@dataclass
class ValueTable:
    """Functions of a statistic whose raw values are the whole numbers below some size."""

    all_inputs: SimulationInputs
    statistic: Statistic
    size: int
    is_swapped: bool

    @property
    def statistics(self) -> list[Statistic]:
        return [self.statistic]

    @property
    def values(self) -> dict[Statistic, Array]:
        """What each of those numbers stands for."""
        return self.all_inputs.evaluator.as_seen(self.statistics, [np.arange(self.size) * 1.0])

    def inputs(self, function: OfStatistics) -> list[Traced]:
        inputs = self.all_inputs
        row = inputs.of_statistic(self.statistic, self.is_swapped)
        sample = inputs.raw_sample[inputs.statistics.index(self.statistic)].astype(np.intp)
        return [
            inputs.add(row._replace(table=inputs.keep(x)), x, x.take(sample, mode="clip"))
            for x in function(self.values, self.size)
        ]


@dataclass
class TimeTable:
    """Functions of continuous time."""

    all_inputs: SimulationInputs
    statistics = (Time(),)

    def inputs(self, function: OfStatistics) -> list[Traced]:
        inputs = self.all_inputs

        def terms(ticks: Array) -> Array:
            return function(inputs.evaluator.as_seen([Time()], [ticks]), len(ticks))

        inputs.time_edges = time_tables.refined_edges(inputs.time_edges, terms)
        inputs.of_time.append((len(inputs.rows), terms))
        row = Input(weighing.OF_TIME, time_tables.SIZE, Reads.STEP | Reads.MOVING)
        sample = terms(inputs.raw_sample[inputs.statistics.index(Time())])
        # Only the type of the values is known: a polynomial can dip below 0 where they do not.
        found = [inputs.add(row, x, x) for x in sample]
        for value in found:
            value.sign = 0
        return found


class EndTracer(Tracer):
    """Traces one class of a model, with the two ends as they are or swapped."""

    def __init__(self, inputs: SimulationInputs, is_swapped: bool) -> None:
        evaluator, raw = inputs.evaluator, inputs.raw_sample
        super().__init__(evaluator, inputs.sample, N_SAMPLE)
        self.inputs, self.is_swapped, self.on_sample = (
            inputs,
            is_swapped,
            {BY_WALK: inputs.on_sample},
        )
        tables: list[Table] = [TimeTable(inputs)] * bool(len(inputs.time_edges))
        self.listed: dict[Statistic, ValueTable] = {}
        numbers: dict[Statistic, Traced] = {}
        for statistic, sample in zip(inputs.statistics, raw, strict=True):
            row = inputs.of_statistic(statistic, is_swapped)
            if row.where == weighing.TICKS:
                continue
            if (labels := evaluator.labels.get(statistic)) is not None:
                self.listed[statistic] = ValueTable(inputs, statistic, len(labels), is_swapped)
                continue
            numbers[statistic] = inputs.add(row, _like(statistic, row), sample)
            if row.where == weighing.OF_WALK:
                numbers[statistic] = self.walk(row.column, len(inputs.rows) - 1)
        self.tables = [*self.listed.values(), *tables]
        self.start_from(numbers)

    def agrees(self, values: list[Traced], of_rows: OfRows) -> bool:
        try:
            return super().agrees(values, of_rows)
        except ValueError:
            # Made-up counts can lie outside the knots of a spline, or be no level of a factor.
            return True

    def may_lack(self, name: str) -> bool:
        tables = (self.listed[s] for s in self.statistics_of([name]) - {Time()} if s in self.listed)
        return any(pd.isna(table.values[table.statistic]).any() for table in tables)

    def untraced(self, expression: Expression, of_rows: OfRows, width: int) -> list[Traced]:
        inputs, statistics = self.inputs, self.statistics_of(expression.columns)
        statistics = {self.evaluator.walk_for[s] if isinstance(s, Walk) else s for s in statistics}
        rows = [inputs.of_statistic(statistic, self.is_swapped) for statistic in statistics]
        if len(rows) == 1 and _is_count(degree := next(iter(statistics))):
            # No node can have more links than there are.
            size = (
                2 * (inputs.n_events + len(self.evaluator.history.step))
                + len(self.evaluator.chooser_history.step)
                + 1
            )
            function = partial(self.of_features, expression.columns, of_rows)
            with suppress(Exception), np.errstate(all="ignore"):
                return ValueTable(inputs, degree, size, self.is_swapped).inputs(function)
        reads = reduce(or_, (row.reads for row in rows), Reads.NOTHING)
        inputs.untraced.append(
            Untraced(len(inputs.rows), width, expression, of_rows, self.is_swapped)
        )
        return [inputs.add(Input(weighing.BY_PYTHON, 0, reads), [-1.5, 1.5]) for _ in range(width)]


def _is_count(statistic: Statistic) -> bool:
    memory = statistic.memory if isinstance(statistic, Degree) else None
    return memory is not None and memory.weight is None and memory.half_life == np.inf


def _like(statistic: Statistic, row: Input) -> list[float]:
    """Return numbers of the type and the sign of a raw statistic."""
    if _is_count(statistic) or row.where == weighing.OF_GROUP:
        return [1]
    return [1.5] if row.is_clock else [-1.5, 1.5]


def made_up_statistics(
    evaluator: FeatureEvaluator, n_rows: int, largest: int = LARGEST_COUNT
) -> Array:
    """Return a row for each raw statistic, with the values that it can take in a random order."""
    rng, line, network = np.random.default_rng(0), evaluator.timeline, evaluator.network

    def column(statistic: Statistic) -> Array:
        if isinstance(statistic, Degree | Walk) or getattr(statistic, "is_clock", False):
            values = np.arange(min(largest, getattr(statistic, "cap", np.inf)) + 1.0)
            if getattr(statistic, "is_clock", False):
                values = values * (line.time[-1] - line.birth[0]) // max(largest, 1)
        elif isinstance(statistic, NodeStatistic):
            begin, _, values = statistic.history(network)
            choosers = statistic.chooser and network.bipartite
            first, stop = (line.n_targets, line.n_nodes) if choosers else (0, line.n_targets)
            values = np.unique(values[begin[0, first] : begin[0, stop]])
        else:
            values = np.unique(statistic.by_step(network)[0].value)
        return rng.permutation(np.resize(values, n_rows))

    statistics = evaluator.statistics
    return np.array([column(statistic) for statistic in statistics], np.float64).reshape(-1, n_rows)
