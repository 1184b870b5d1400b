"""A model with all its numbers: what a simulation needs to know about one kind of choice."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from netchoice._types import Array, Columns, Registered
from netchoice.formula.expression import Expression
from netchoice.formula.linear import Formula
from netchoice.formula.specification import Specification


class DrawnSlopes(Protocol):
    """The coefficients at some `columns` vary with the feature `grouping`."""

    grouping: str
    columns: Array

    def __call__(self, features: Columns, n_rows: int) -> Array:
        """Return how far each coefficient is from its mean, in each row."""


@dataclass(frozen=True)
class FittedUtility:
    """A utility that has settled its columns, its `params`, and `conditions` on the candidates.

    Where no candidate meets them all, a simulation drops the last.
    """

    utility: Formula
    params: Array
    conditions: tuple[Expression, ...] = ()
    has_fitness: bool = True
    slopes: DrawnSlopes | None = None

    @property
    def columns(self) -> list[str]:
        """The features that it reads."""
        of_conditions = [name for condition in self.conditions for name in condition.columns]
        return (
            self.utility.columns + of_conditions + ([self.slopes.grouping] if self.slopes else [])
        )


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

    def draw_classes(self, n: int, rng: np.random.Generator) -> Array:
        """Draw `n` classes by their shares."""
        return rng.choice(len(self.shares), n, p=self.shares / self.shares.sum())

    def from_prior(self) -> Rule:
        """The rule that draws effects as if no choice had been seen, where it knows how."""
        return replace(self, law=self.prior or self.law)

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
