"""What a family with normal effects asks of its likelihood."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.objective import Objective, Quadratic


class Posterior(NamedTuple):
    """The `value` of a likelihood, and by group the `mean` and `covariance` of its effects.

    `mean_factor` is the mean of their exponentials, where predictions need that.
    """

    value: float
    mean: Array
    covariance: Array
    mean_factor: Array | None = None


class Integrated(Objective):
    """An approximate integral over effects b = L u. The parameters are beta, then the entries of L.

    There are `n_groups` groups. It `is_rough` if its search only gives the start for a finer one.
    """

    n_groups: int
    is_rough = False

    @property
    def method(self) -> str:
        """How the integral is made, in a few words for the summary."""
        raise NotImplementedError

    def accuracy(self, move: float) -> str:
        """Say what it shows that the estimates `move` so many errors from a rougher integral's."""
        return ""

    def posterior(self, params: Array) -> Posterior:
        """Return what the data say of each group's effects."""
        raise NotImplementedError

    def settle(self) -> None:
        """From now on give results that do not depend on the point before, as a search's may."""


def inverse_root(matrix: Array) -> Array:
    """Return rows W with W'W the inverse of a symmetric matrix, whose signs are dropped."""
    scale = np.sqrt(np.where(abs(matrix.diagonal()) > 1e-250, abs(matrix.diagonal()), 1.0))
    values, axes = np.linalg.eigh((matrix + matrix.T) / 2 / scale / scale[:, None])
    # A smooth without its penalty has directions with no information at all.
    return (axes / np.sqrt(np.maximum(abs(values), 1e-9))).T / scale


def inverse(matrix: Array) -> Array:
    """Invert a symmetric matrix of any scale, as if it were positive definite."""
    root = inverse_root(matrix)
    return root.T @ root


def decrement(point: Quadratic) -> float:
    """Return the squared length of Newton's step from a point, in standard errors."""
    return float(point.score @ inverse(point.information) @ point.score)
