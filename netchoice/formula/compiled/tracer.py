"""Features, factors and conditions as traced values.

A function of what some table lists, such as a node's attribute, is computed by numpy once for each
entry. The rest is traced or, where that fails, left to numpy for every candidate. So any function
works, and plain arithmetic is fast.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd

from netchoice._frames import big_integers, plain_column
from netchoice._patsy import unboxed
from netchoice._types import Array, Columns
from netchoice.features.definitions import Feature, itself
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import LATEST, RANK
from netchoice.features.statistics import Statistic
from netchoice.formula.compiled import interpreter as ops
from netchoice.formula.compiled.assembly import assemble
from netchoice.formula.compiled.traced import Traced, constant
from netchoice.formula.expression import Expression, column_in, columns_in
from netchoice.formula.factors import Factor

#: Takes features and their length, and gives a row of numbers for each of some inputs.
OfRows = Callable[[Columns, int], Array]
#: The same for statistics, as `FeatureEvaluator.as_seen` gives them.
OfStatistics = Callable[[dict[Statistic, Array], int], Array]
#: Makes the last step from a traced expression to the numbers that stand for it.
Finish = Callable[[Traced], Traced]


class Table(Protocol):
    """A list of the values that some statistics take together."""

    @property
    def statistics(self) -> Collection[Statistic]:
        """Those that it lists."""

    def inputs(self, function: OfStatistics) -> list[Traced]:
        """Work out a function for every entry, and return an input for each of its rows."""


class Tracer:
    """Traces the features of an `evaluator`, and the terms and conditions that read them.

    A subclass supplies the `tables`, and gives each other statistic to `start_from`.

    Attributes
    ----------
    sample : dict
        Up to `WIDTH` rows of features, on which a trace must agree with numpy.
    on_sample : dict
        For each kind of input, the values that the inputs have in those rows.
    """

    tables: Sequence[Table]
    traced: dict[Statistic | Feature, Traced]
    on_sample: dict[int, list[Array]]

    def __init__(self, evaluator: FeatureEvaluator, sample: Columns, n_sample: int) -> None:
        self.evaluator, self.sample, self.n_sample = evaluator, sample, n_sample

    def untraced(self, expression: Expression, of_rows: OfRows, width: int) -> list[Traced]:
        """Return `width` inputs that numpy will have to work out."""
        raise NotImplementedError

    def may_lack(self, name: str) -> bool:
        """Say whether a feature is missing for some nodes."""
        raise NotImplementedError

    def factor(self, factor: Factor) -> list[Traced]:
        """The columns of a numeric factor, or the position of a label's level (-1 if missing)."""

        def finish(value: Traced) -> Traced:
            if factor.levels is None or (value.is_bool and factor.levels == [False, True]):
                return value
            position = constant(-1)
            for place, level in enumerate(factor.levels):
                position = constant(np.where(value == level, place, position))
            return position

        width = factor.n_columns if factor.levels is None else 1
        return self.columns(factor.expression, factor.numbers, finish, width)

    def condition(self, among: Expression) -> Traced:
        """A value that is 0 unless a candidate meets the condition."""

        def finish(value: Traced) -> Traced:
            # numpy refuses a missing value, where arithmetic would take it as false.
            if not value.is_whole or any(map(self.may_lack, among.columns)):
                raise TypeError("The condition may be neither true nor false.")
            return value

        return self.columns(among, among.holds, finish, 1)[0]

    def missing(self, names: list[str]) -> list[Traced]:
        """For those of the features that may be missing, NaN where they are."""
        found = []
        for name in filter(self.may_lack, names):
            expression = Expression(f"Q({name!r})", [name], {})
            (lacks,) = self.columns(expression, partial(_is_missing, name), np.isnan, 1)
            found.append(constant(np.where(lacks, np.nan, 0.0)))
        return found

    def columns(
        self, expression: Expression, of_rows: OfRows, finish: Finish, width: int
    ) -> list[Traced]:
        """Return what `of_rows` gives, which is also what `finish` makes of the `expression`."""
        names, source = expression.columns, expression.source
        for with_parts in (False, True):
            # A user's code can raise anything, on traced values or on nodes that are no candidates.
            with suppress(Exception), np.errstate(all="ignore"):
                if not with_parts and (table := self.table_of(names)) is not None:
                    return table.inputs(partial(self.of_features, names, of_rows))
                parts: dict[str, Traced] = {}
                tree = ast.parse(source, mode="eval").body
                tree = self._with_parts(tree, expression, parts) if with_parts else tree
                for name in columns_in(tree) - set(parts):
                    parts[name] = self._value(self.evaluator.features[name])
                result = unboxed(expression.traced(parts, ast.unparse(tree)))
                values = [finish(x) for x in (result if isinstance(result, list) else [result])]
                if not any(x.fragile for x in values) and self.agrees(values, of_rows):
                    return values
        return self.untraced(expression, of_rows, width)

    def of_features(
        self, names: list[str], of_rows: OfRows, values: dict[Statistic, Array], n_rows: int
    ) -> Array:
        """Apply `of_rows` to the features `names`, given the `values` of their statistics."""
        frame = {name: self.evaluator.features[name].evaluate(values) for name in names}
        return np.atleast_2d(of_rows(frame, n_rows))

    def start_from(self, raw: dict[Statistic, Traced]) -> None:
        """Take the traced `raw` statistics that no table lists."""
        seen = self.evaluator.as_seen(list(raw), raw.values())
        walks = ((walk, seen[full]) for walk, full in self.evaluator.walk_for.items())
        self.traced = dict([*seen.items(), *walks])

    def statistics_of(self, names: Collection[str]) -> set[Statistic]:
        """Return the statistics behind some features."""
        return {s for name in names for s in self.evaluator.features[name].statistics}

    def table_of(self, names: Collection[str]) -> Table | None:
        """Return the table that can hold a function of some features, if there is one."""
        return self._table(self.statistics_of(names))

    def walk(self, w: int, key: int) -> Traced:
        """Return the count of walk `w`, as the row `key` of the state."""
        graph, hops = self.evaluator.graph, self.evaluator.walks.hops[w]
        layers = hops[hops >= 0]
        weights = [graph.weight[graph.begin[k, 0] : graph.end[k, -1]] for k in layers]
        weight = np.concatenate([*weights, [1.0]])
        timed = graph.rate[layers].any() or np.isin(graph.kind[layers], [LATEST, RANK]).any()
        walked = Traced.input(ops.BY_WALK, key, weight)
        return walked.retyped(False, not (timed or (weight % 1).any()))

    def agrees(self, values: list[Traced], of_rows: OfRows) -> bool:
        """Say whether some traced `values` are what numpy gives on the sample."""
        n, by_walk = self.n_sample, self.on_sample[ops.BY_WALK]
        expected = np.reshape(of_rows(self.sample, n), (-1, n)).astype(np.float64)
        program = assemble(values, len(by_walk))
        state = np.array([*by_walk, *(self.on_sample[ops.BY_CELL][q] for q in program.by_cell)])
        by_set = (self.on_sample[ops.BY_SET][q] for q in program.by_set)
        registers = np.empty((program.n_registers, n))
        for register, fixed in zip(registers, [0.0, *by_set, *program.constants], strict=False):
            register[:] = fixed
        ops.run(program.code, program.numbers, registers, state, 0, n)
        results = np.array([registers[r] if r >= 0 else state[-1 - r] for r in program.outputs])
        size = abs(expected[np.isfinite(expected)]).max(initial=0)
        # Rounding alone is a thousand times smaller.
        return results.shape == expected.shape and np.allclose(
            results, expected, rtol=1e-12, atol=1e-12 * size, equal_nan=True
        )

    def _table(self, statistics: set[Statistic]) -> Table | None:
        return next((table for table in self.tables if statistics <= set(table.statistics)), None)

    def _with_parts(
        self, node: ast.expr, expression: Expression, parts: dict[str, Traced]
    ) -> ast.expr:
        """Take the largest pieces that tables can hold, like ``time.dt.year``, out into `parts`."""
        names = sorted(columns_in(node))
        if not names or column_in(node) is not None:
            return node
        if (table := self.table_of(names)) is not None:
            code, key = ast.unparse(node), f"part {len(parts)}"

            def of_rows(frame: Columns, n_rows: int) -> Array:
                whole = dict.fromkeys(expression.columns, np.zeros(n_rows)) | frame
                return _as_numbers(expression.run(code, whole), n_rows)

            with suppress(Exception):
                (parts[key],) = table.inputs(partial(self.of_features, names, of_rows))
                return ast.parse(f"_data[{key!r}]", mode="eval").body
        for field, child in ast.iter_fields(node):
            pieces = child if isinstance(child, list) else [child]
            new = [
                self._with_parts(piece, expression, parts) if isinstance(piece, ast.expr) else piece
                for piece in pieces
            ]
            setattr(node, field, new if isinstance(child, list) else new[0])
        return node

    def _value(self, need: Statistic | Feature) -> Traced:
        if need not in self.traced:
            feature = need if isinstance(need, Feature) else Feature(itself, (need,))
            if (table := self._table(set(feature.statistics))) is None:
                assert feature is need
                compute = feature.arithmetic or feature.compute
                self.traced[need] = compute(*map(self._value, feature.needs))
            else:
                (self.traced[need],) = table.inputs(
                    lambda values, n_rows: _as_numbers(feature.evaluate(values), n_rows)[None]
                )
        return self.traced[need]


def _as_numbers(values: Array, n_rows: int) -> Array:
    if np.shape(values) != (n_rows,):
        raise TypeError("Only a column can be traced.")
    if (column := plain_column(values, integers=True)).dtype.kind not in "biuf":
        raise TypeError("Labels cannot be traced.")
    if big_integers(column) is not None:
        raise TypeError("A program's floats would round these integers.")
    return column.to_numpy()


def _is_missing(name: str, features: Columns, n_rows: int) -> Array:
    return np.asarray(pd.isna(features[name]))
