"""The programs that give a utility and its derivatives for the candidates in a pool."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.formula.compiled.assembly import assemble, unsteady_arguments
from netchoice.formula.compiled.interpreter import Program
from netchoice.formula.compiled.traced import Traced, constant
from netchoice.formula.factors import Factor
from netchoice.formula.jets import Jet

#: Programs that are kept. All the batches of a pass use the same few.
MAX_PROGRAMS = 64


class Addend(NamedTuple):
    """One addend of the weight. Its programs' first output is the part that is not linear.

    `light` then gives the linear terms. `full` gives the derivatives of that part in its
    `n_nonlinear` parameters, the linear terms, and the second derivatives in the `pairs` of
    parameters. `arguments` give values that may hide a peak in time, each with whether it is
    relative.
    """

    light: Program
    full: Program
    n_nonlinear: int
    pairs: list[tuple[int, int]]
    arguments: list[tuple[Program, bool]]


class CompiledUtility:
    """A utility, given the `rows` of its matrix as traced values. `jets` is its method.

    Only the candidates in the `pool` have a weight. `checks` are NaN where a feature is missing.
    """

    def __init__(
        self,
        rows: list[Traced],
        n_inputs: int,
        jets: Callable[..., list[Jet]],
        pool: Traced,
        checks: list[Traced],
        n_walks: int,
    ) -> None:
        self.rows, self.n_inputs, self.jets = rows, n_inputs, jets
        self.pool, self.checks, self.n_walks = pool, checks, n_walks
        self._addends: dict[bytes, list[Addend]] = {}

    @cached_property
    def matrix(self) -> Program:
        """The rows of the matrix, and then the checks."""
        return self._program(0.0, *self.rows, *self.checks)

    @cached_property
    def uniform(self) -> Program:
        """A utility of 0, and a column of ones."""
        return self._program(0.0, 1.0)

    @cached_property
    def where_finite(self) -> CompiledUtility:
        """The same, for only those of the pool whose terms are all finite."""
        pool = self.pool & (sum(0.0 * row for row in [*self.rows, *self.checks]) == 0)
        return CompiledUtility(self.rows, self.n_inputs, self.jets, pool, [], self.n_walks)

    def largest(self, params: Array) -> Program:
        """The larger of the addends' logs, as a column."""
        jets = self.jets(self.rows[: self.n_inputs], params, False)
        return self._program(0.0, reduce(np.maximum, (jet.value for jet in jets)))

    def addends(self, params: Array) -> list[Addend]:
        """Those of the weight, at the values `params` of the parameters that are not linear."""
        if (found := self._addends.get(key := params.tobytes())) is None:
            jets = self.jets(self.rows[: self.n_inputs], params, True)
            found = [self._addend(jet, len(params)) for jet in jets]
            self._addends = dict(list(self._addends.items())[-MAX_PROGRAMS:]) | {key: found}
        return found

    def _addend(self, jet: Jet, n_nonlinear: int) -> Addend:
        linear, second = self.rows[self.n_inputs :], jet.second or {}
        gradient = [jet.first.get(a, 0.0) for a in range(n_nonlinear)]
        unsteady = unsteady_arguments([jet.value, *linear])
        return Addend(
            self._program(jet.value, *linear),
            self._program(jet.value, *gradient, *linear, *second.values()),
            n_nonlinear,
            list(second),
            [(self._program(argument), relative) for argument, relative in unsteady],
        )

    def _program(self, utility: Any, *columns: Any) -> Program:
        return assemble([np.where(self.pool, utility, -np.inf), *columns], self.n_walks)


def traced_matrix(utility: Any, values: Mapping[str, list[Traced]]) -> list[Traced]:
    """The rows of a utility's matrix, given the `values` that `Tracer.factor` gives by code."""

    def columns_of(factor: Factor, coding: Array | None) -> list[Any]:
        if coding is None:
            return [column.astype(np.float64) for column in values[factor.code]]
        (position,) = values[factor.code]
        is_level = [position == level for level in range(len(coding))]
        lacking: Any = 0.0 if position.sign == 1 else np.where(position >= 0, 0.0, np.nan)
        return [
            sum((is_level[level] * contrast[level] for level in np.flatnonzero(contrast)), lacking)
            for contrast in coding.T
        ]

    products = zip(utility.products(columns_of), utility.divisors, strict=True)
    terms = [
        reduce(operator.mul, map(constant, columns), constant(1)) / unit
        for columns, unit in products
    ]
    return [*(values[name][0].astype(np.float64) for name in utility.inputs), *terms]
