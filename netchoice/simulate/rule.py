"""A model with all its numbers: what a simulation needs to know about one kind of choice."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from netchoice._frames import take
from netchoice._types import Array, Columns, Registered
from netchoice.formula.compiled.interpreter import BY_ROW
from netchoice.formula.compiled.traced import Traced, constant
from netchoice.formula.expression import Expression
from netchoice.formula.linear import Formula
from netchoice.formula.specification import Specification


@dataclass(frozen=True)
class FittedUtility:
    """A utility that has settled its columns, its `params`, and `conditions` on the candidates.

    Where no candidate meets them all, a simulation drops the last. If there are random slopes,
    `deviations` gives what they add to each row's utility, from its design and its `grouping`.
    """

    utility: Formula
    params: Array
    conditions: tuple[Expression, ...] = ()
    has_fitness: bool = True
    grouping: str | None = None
    deviations: Callable[[Array, Array], Array] | None = None

    @property
    def columns(self) -> list[str]:
        """The features that it reads."""
        of_conditions = [name for condition in self.conditions for name in condition.columns]
        return self.utility.columns + of_conditions + ([self.grouping] if self.grouping else [])

    def __call__(self, features: Columns, n_rows: int) -> Array:
        """The logs of the addends of each row's weight. Fitness multiplies the last."""
        logs = self._in_pool(features, n_rows)
        return logs if self.has_fitness else np.vstack([logs, np.full(n_rows, -np.inf)])

    def _in_pool(self, features: Columns, n_rows: int) -> Array:
        if not self.conditions:
            return self._log_weights(features, n_rows)
        pool = np.ones(n_rows, bool)
        for condition in self.conditions:
            pool[pool] = condition.holds(take(features, pool), int(pool.sum()))
        logs = np.full((self.utility.n_components, n_rows), -np.inf)
        if n_pool := int(pool.sum()):
            logs[:, pool] = self._log_weights(take(features, pool), n_pool)
        return logs

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the design is one number for each factor, so that features can skip pandas."""
        numbers = [code for code, factor in self.utility.factors.items() if factor.levels is None]
        return all(name in numbers for name in self.utility.input_names)

    @cached_property
    def _arithmetic(self) -> set[str]:
        """The factors that do the same with arrays as with pandas' columns, and far sooner."""
        found, value = set(), Traced.input(BY_ROW, 0, [-1.5, 1.5])
        for code, factor in self.utility.factors.items():
            # A user's code can raise anything on traced values.
            with suppress(Exception):
                constant(factor.expression.traced(dict.fromkeys(factor.expression.columns, value)))
                found.add(code)
        return found

    def _term(self, name: str, features: Columns, n_rows: int) -> Array:
        if name in features:
            return features[name]
        factor = self.utility.factors[name]
        columns = (features[column] for column in factor.expression.columns)
        if name in self._arithmetic and all(column.dtype == np.float64 for column in columns):
            with np.errstate(all="ignore"):
                return factor.expression.traced(features)
        return factor.numbers(features, n_rows)[0]

    def _log_weights(self, features: Columns, n_rows: int) -> Array:
        utility = self.utility
        if self._is_plain:
            x = np.empty((len(names := utility.input_names), n_rows))
            for row, name in zip(x, names, strict=True):
                row[:] = self._term(name, features, n_rows)
        else:
            x = utility.matrix(features, n_rows)
        return self.of_design(x, features)

    def of_design(self, x: Array, features: Columns) -> Array:
        """Return the logs of the addends of each row's weight, given its design `x` too."""
        with np.errstate(all="ignore"):
            logs = self.utility.log_weights(x, self.params)
            if self.deviations is None or self.grouping is None:
                return logs
            return logs + self.deviations(x, features[self.grouping])


class Law(Protocol):
    """The distribution of some effects, of which each simulation draws its own."""

    def settled(self, rule: Rule, rng: np.random.Generator) -> Rule:
        """Return a `rule` with a draw of the effects."""


class FitnessLaw(NamedTuple):
    """A gamma distribution for each node's fitness. With an infinite shape, that is its mean."""

    mean: Array
    shape: Array

    def draw(self, rng: np.random.Generator) -> Array:
        """A fitness for each node."""
        varies = np.isfinite(self.shape)
        shape = np.where(varies, self.shape, 1.0)
        # A small shape can give a number too small for a float, and no node's fitness is quite 0.
        return self.mean * np.where(varies, np.maximum(rng.gamma(shape) / shape, 1e-100), 1.0)

    def settled(self, rule: Rule, rng: np.random.Generator) -> Rule:
        """See `Law`."""
        return replace(rule, fitness=self.draw(rng))


@dataclass(frozen=True)
class Rule:
    """How one kind of choice is made.

    Attributes
    ----------
    classes : list of FittedUtility
    shares : ndarray
    by : "source", ndarray or None
        What keeps its class: each chooser, or each unit in a list that has one for each edge.
    fitness, source_fitness : ndarray or None
        For each node that can be chosen, and for each source of a pair.
    law, prior : Law or None
        What each simulation draws the effects from, and what those of another such network would
        be drawn from.
    registered : dict
        The user's own features.
    """

    classes: list[FittedUtility]
    shares: Array
    by: str | Array | None = None
    fitness: Array | None = None
    registered: Registered = field(default_factory=dict)
    law: Law | None = None
    prior: Law | None = None
    source_fitness: Array | None = None

    def drawn(self, rng: np.random.Generator) -> Rule:
        """The rule of one simulation, with its effects settled."""
        return self if self.law is None else self.law.settled(replace(self, law=None), rng)

    def from_prior(self) -> Rule:
        """The rule that draws effects as if no choice had been seen, where it knows how."""
        return replace(self, law=self.prior or self.law)

    def factors(self, pairs: Array) -> Array:
        """Return the product of the fitnesses of each pair, whose two ends are the rows."""
        ends = zip((self.source_fitness, self.fitness), pairs, strict=True)
        return math.prod(
            (f[node] for f, node in ends if f is not None), start=np.ones(len(pairs[0]))
        )

    @classmethod
    def of(
        cls, spec: Specification, params: list[Array], shares: ArrayLike = (1.0,), **others: Any
    ) -> Rule:
        """The rule of a specification, with `params` for each of its processes."""
        classes = [
            FittedUtility(process.utility, values, tuple(filter(None, [spec.among, process.among])))
            for process, values in zip(spec.processes, params, strict=True)
        ]
        return cls(classes, np.array(shares), **others)
