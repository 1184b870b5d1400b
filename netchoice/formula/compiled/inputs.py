"""Features, factors and conditions as traced values, and the tables that those read.

What depends on the candidate alone is computed by numpy once for each cell, and what depends on
the chooser alone once for each choice. The rest is traced or, where that fails, left to numpy for
every candidate. So any function works, and one of plain arithmetic is fast.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from netchoice._frames import big_integers, plain_column
from netchoice._patsy import unboxed
from netchoice._types import Array, Columns
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import LATEST, RANK
from netchoice.formula.compiled import interpreter as ops
from netchoice.formula.compiled.assembly import assemble
from netchoice.formula.compiled.traced import Traced, constant
from netchoice.formula.expression import Expression
from netchoice.formula.factors import Factor

#: Takes features and their length, and gives a row of numbers for each of some inputs.
OfRows = Callable[[Columns, int], Any]


class Inputs:
    """The inputs of the programs of one process.

    Parameters
    ----------
    evaluator : FeatureEvaluator
    cells : ndarray
        The raw statistics of the candidates in each cell, with clocks as their origins.
    choosers, time : ndarray
        The raw statistics of the chooser of each choice, and its time.
    sample : tuple of ndarray
        Up to `WIDTH` rows as `raw_rows` gives them, on which a trace must agree with numpy.
    between : bool
        Whether programs will also run at times between those of the choices.

    Attributes
    ----------
    tables : dict
        The rows `BY_CELL` and `BY_SET`. They end with the sample's values.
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
        self.evaluator, self.sample, self.n_sample = evaluator, sample, sample[0].shape[1]
        self.tables: dict[int, list[Array]] = {ops.BY_CELL: [], ops.BY_SET: []}
        self.by_row: list[tuple[OfRows, int]] = []
        self._features = evaluator.evaluate(*sample)
        of_candidates = dict(
            zip(evaluator.of_candidate, np.hstack([cells, sample[0]]), strict=True)
        )
        origins = {s: of_candidates.pop(s) for s in evaluator.of_candidate if s.is_clock}
        self._values = {
            ops.BY_CELL: evaluator.as_seen(list(of_candidates), of_candidates.values()),
            ops.BY_SET: evaluator.as_seen(evaluator.of_chooser, np.hstack([choosers, sample[1]])),
        }
        self._length = {ops.BY_CELL: cells.shape[1], ops.BY_SET: len(time)}
        now = self._input(ops.BY_SET, np.append(time, np.zeros(self.n_sample)))
        ticks = {walk: self._walk(w) for w, walk in enumerate(evaluator.of_pair, 1)}
        for clock, origin in origins.items():
            # The sample's clocks are ages, at a time of 0.
            origin[cells.shape[1] :] *= -1
            age = now - self._input(ops.BY_CELL, origin)
            age = ticks[clock] = age + Traced(ops.LATER) if between else age  # type: ignore[index]
            age.moves, age.monotone, age.sign = True, True, 1
        self._traced: dict[Any, Traced] = evaluator.as_seen(list(ticks), ticks.values())
        self._traced |= {walk: self._traced[full] for walk, full in evaluator.walk_for.items()}

    def factor(self, factor: Factor) -> list[Traced]:
        """The columns of a numeric factor, or the position of a label's level (-1 if missing)."""

        def finish(value: Traced) -> Traced:
            if factor.levels is None or (value.is_bool and factor.levels == [False, True]):
                return value
            position = constant(-1)
            for place, level in enumerate(factor.levels):
                position = np.where(value == level, place, position)  # type: ignore[assignment]
            return position

        width = factor.n_columns if factor.levels is None else 1
        return self._columns(factor.expression, factor.numbers, finish, width)

    def condition(self, among: Expression) -> Traced:
        """Whether a candidate meets it."""

        def finish(value: Traced) -> Traced:
            # numpy refuses a missing value, where arithmetic would take it as false.
            if not value.is_whole or any(map(self._may_lack, among.columns)):
                raise TypeError("The condition may be neither true nor false.")
            return value

        return self._columns(among, among.holds, finish, 1)[0].astype(bool)

    def missing(self, names: list[str]) -> list[Traced]:
        """For those of the features that may be missing, NaN where they are."""
        found = []
        for name in filter(self._may_lack, names):
            expression = Expression(f"Q({name!r})", [name], {})
            (lacks,) = self._columns(expression, partial(_is_missing, name), np.isnan, 1)
            found.append(np.where(lacks, np.nan, 0.0))
        return found  # type: ignore[return-value]

    def _columns(
        self, expression: Expression, of_rows: OfRows, finish: Callable[[Traced], Any], width: int
    ) -> list[Traced]:
        features = {name: self.evaluator.features[name] for name in expression.columns}
        # A user's code can raise anything, on traced values or on nodes that are no candidates.
        with suppress(Exception), np.errstate(all="ignore"):
            if (kind := self._kind(*features.values())) is not None:
                frame = {
                    name: feature.evaluate(self._values[kind]) for name, feature in features.items()
                }
                values = of_rows(frame, self._length[kind] + self.n_sample)
                return [self._input(kind, row) for row in np.atleast_2d(values)]
            columns = {name: self._value(feature) for name, feature in features.items()}
            value = finish(unboxed(expression.traced(columns)))
            expected = np.ravel(of_rows(self._features, self.n_sample))
            if not value.fragile and self._agrees(value, expected.astype(np.float64)):
                return [value]
        first = sum(n for _, n in self.by_row)
        self.by_row.append((of_rows, width))
        return [Traced.input(ops.BY_ROW, first + a, [-1.0, 1.0]) for a in range(width)]

    def _kind(self, *needs: Any) -> int | None:
        """The table that can hold a function of some features or statistics, if one can."""
        statistics = {s for need in needs for s in getattr(need, "statistics", [need])}
        return next(
            (kind for kind, table in self._values.items() if statistics <= table.keys()), None
        )

    def _value(self, need: Any) -> Traced:
        if need not in self._traced:
            if (kind := self._kind(need)) is None:
                compute = need.arithmetic or need.compute
                self._traced[need] = compute(*map(self._value, need.needs))
            else:
                table = self._values[kind]
                values = table[need] if need in table else need.evaluate(table)
                if (column := plain_column(values, integers=True)).dtype.kind not in "biuf":
                    raise TypeError("Labels cannot be traced.")
                if big_integers(column) is not None:
                    raise TypeError("A program's floats would round these integers.")
                self._traced[need] = self._input(kind, column.to_numpy())
        return self._traced[need]

    def _input(self, kind: int, values: Array) -> Traced:
        self.tables[kind].append(np.asarray(values, np.float64))
        return Traced.input(kind, len(self.tables[kind]) - 1, values)

    def _walk(self, w: int) -> Traced:
        graph, hops = self.evaluator.graph, self.evaluator.walks.hops[w]
        layers = hops[hops >= 0]
        weights = np.concatenate(
            [graph.weight[graph.begin[k, 0] : graph.end[k, -1]] for k in layers]
        )
        walked = Traced.input(ops.BY_WALK, w, np.append(weights, 1.0))
        timed = graph.rate[layers].any() or np.isin(graph.kind[layers], [LATEST, RANK]).any()
        return walked.retyped(False, not (timed or (weights % 1).any()))

    def _may_lack(self, name: str) -> bool:
        statistics = self.evaluator.features[name].statistics
        tables = self._values.values()
        return any(pd.isna(table[s]).any() for table in tables for s in statistics if s in table)

    def _agrees(self, value: Traced, expected: Array) -> bool:
        n, program = self.n_sample, assemble([value], len(self.evaluator.walks.hops))
        by_cell, by_set = ([row[-n:] for row in table] for table in self.tables.values())
        state = np.vstack([np.zeros(n), self.sample[2], *(by_cell[q] for q in program.by_cell)])
        fixed = [np.zeros(n), *(by_set[q] for q in program.by_set), *program.constants]
        registers = np.empty((program.n_registers, n))
        for register, values in zip(registers, fixed, strict=False):
            register[:] = values
        state = np.ascontiguousarray(state)
        ops.run(program.code, registers, state, 0, n)
        (result,) = (registers[r] if r >= 0 else state[-1 - r] for r in program.outputs)
        size = abs(expected[np.isfinite(expected)]).max(initial=0)
        # Rounding alone is a thousand times smaller.
        return np.allclose(result, expected, rtol=1e-12, atol=1e-12 * size, equal_nan=True)


def _is_missing(name: str, features: Columns, n_rows: int) -> Array:
    return np.asarray(pd.isna(features[name]))
