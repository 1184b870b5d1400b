"""A block of effects, and the prior that it has.

    utility = x'beta + b[node],    b ~ prior.

The solver works with each node's *factor* exp(b), by which its weight is multiplied.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.logit import Point
from netchoice.likelihood.objective import Quadratic
from netchoice.optimize.parameters import Parameterization
from netchoice.sums.risk_sets import NO_FACTORS, TARGET


class LocalPrior(NamedTuple):
    """A log-density at some factors f: its `value`, and a gamma density that has the same slopes.

    That slope in each f is ``shape / f - rate``. For a gamma prior it is so at every f, which lets
    a node reach its best factor in one step. Both have the shape (n_nodes,), or are one number.
    """

    value: float = 0.0
    shape: Array | float = 0.0
    rate: Array | float = 0.0


class Prior:
    """The flat prior, which leaves the effects free. Other priors override these methods.

    A prior may have `n_params` parameters. They come last in the `params` of every method.
    """

    @property
    def n_params(self) -> int:
        """The number of its parameters."""
        return len(self.first_values())

    def first_values(self) -> Array:
        """Return the values of its parameters from which a search starts."""
        return np.empty(0)

    def extended(self, space: Parameterization) -> Parameterization:
        """Return `space`, and then its own parameters."""
        return space

    def at(self, params: Array, factor: Array) -> LocalPrior:
        """Return the log-density of the effects, and its slopes."""
        return LocalPrior()

    def coupling(self, factor: Array, changes: Array) -> Array | float:
        """Multiply each row of `changes` in the factors by the curvature that `at` leaves out.

        That is minus the Hessian in the factors, less the ``shape / f**2`` on its diagonal.
        """
        return 0.0

    def added_to(
        self, joint: Quadratic, cross: Array, params: Array, factor: Array
    ) -> tuple[Quadratic, Array]:
        """Extend the derivatives in the utility's parameters by those in its own.

        `cross` has minus the derivatives across to each effect, in shape (n_params, n_nodes).
        """
        return joint, cross

    def node_scores(self, params: Array, factor: Array) -> Array:
        """Return each node's part of the gradient in its parameters, as (n_params, n_nodes)."""
        return np.empty((0, len(factor)))


@dataclass(frozen=True)
class EffectBlock:
    """An effect for each of `n_nodes` nodes, wherever the node is at one `end` of a candidate."""

    prior: Prior
    n_nodes: int
    end: int = TARGET

    def point(self, params: Array, factor: Array) -> Point:
        """Return where to make a pass, given `params` that end with those of the prior."""
        of_utility = params[: len(params) - self.prior.n_params].copy()
        return Point(of_utility, NO_FACTORS.with_end(self.end, factor), key=uuid4())
