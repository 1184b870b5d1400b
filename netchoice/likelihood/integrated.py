"""What a family with normal effects asks of its likelihood."""

from __future__ import annotations

from typing import NamedTuple

from netchoice._types import Array
from netchoice.likelihood.objective import Objective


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

    `method` says in a few words how the integral over `n_groups` groups is made. It `is_final` if
    it is of another kind than the approximation before, whose error then says nothing of its own.
    It `is_rough` if its search only gives the start for a finer one.
    """

    method: str
    n_groups: int
    is_final = is_rough = False

    def posterior(self, params: Array) -> Posterior:
        """Return what the data say of each group's effects."""
        raise NotImplementedError

    def settle(self) -> None:
        """From now on give results that do not depend on the point before, as a search's may."""
