"""What the optimiser and the covariance ask of a likelihood."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._types import Array


class Quadratic(NamedTuple):
    """A log-likelihood with its score and information at one point.

    The diagonal of the information is a remainder of `moments`, and only as exact as they are.
    """

    value: float
    score: Array
    information: Array
    moments: Array


def is_finite(point: Quadratic) -> bool:
    """Whether the value and all derivatives are."""
    return all(np.isfinite(part).all() for part in point)


class Objective:
    """A log-likelihood l(params) of some choices, with `n_profiled` others maximised out.

    It `is_dear` if an evaluation takes so long, beside its `pilot`'s, that each one saved counts.
    Where l is an approximate integral, its score may differ from the slope of its value by
    `score_error`, in standard errors.
    """

    n_profiled, is_dear, score_error = 0, False, 0.0

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        """l, its gradient, and minus its Hessian or else any stand-in for Fisher's information."""
        raise NotImplementedError

    def value(self, params: Array) -> float:
        """l alone."""
        return self(params).value

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        """Each choice's term of l, and its gradient as a row; neither counts frequency weights."""
        raise NotImplementedError

    def scores(self, params: Array) -> Array:
        """The gradients of `by_choice`, at `params` or at a point within a search's rounding."""
        return self.by_choice(params)[1]

    def keep_scores(self) -> None:
        """Prepare for `scores` to be asked for where a search ends, if that saves a pass."""

    def unscored(self, params: Array) -> Array:
        """The part of the variance of the score that belongs to no single choice."""
        return np.zeros((len(params), len(params)))

    def pilot(self) -> Objective | None:
        """That of a few of the choices, if its maximum is a start worth having."""
        return None
