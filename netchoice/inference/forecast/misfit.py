"""What a forecast of an earlier period got wrong, to correct and widen the next one.

With m a node's mean over the simulations and r its links in the period before, scaled to the same
total, its count is negative binomial with

    mean = (1 - w) m + w r,     variance = that of the simulations + a mean + b mean^2.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

from netchoice._types import Array

#: The logs of a and b are searched in this range: from no visible effect to a useless forecast.
LOG_RANGE = (-9.0, 5.0)


class Simulated(NamedTuple):
    """By node: the `mean` and `variance` of its links over `n` futures; its `recent` links; and
    those that are `repeatable`, since it does not leave before their time comes again."""

    mean: Array
    variance: Array
    recent: Array
    repeatable: Array
    n: int

    @property
    def repeated(self) -> Array:
        """The repeatable links of those that can get any, scaled to the same total."""
        links = self.repeatable * (self.mean > 0)
        return links * self.mean.sum() / links.sum() if links.any() else self.mean


class Misfit(NamedTuple):
    """w, a and b. All are 0 for a model that is true."""

    weight: float = 0.0
    linear: float = 0.0
    quadratic: float = 0.0

    @classmethod
    def of(cls, simulated: Simulated, observed: Array, guess: float) -> Misfit:
        """w by least squares, and then a and b by maximum likelihood.

        `guess` is the volume that a forecast would have assumed, over that of the simulations. Its
        error widens the intervals, and has no bearing on w.
        """
        gap = simulated.repeated - simulated.mean
        weight = gap @ (observed - simulated.mean) / (gap @ gap) if gap.any() else 0.0
        weight = float(np.clip(weight, 0, 1))
        simulated = simulated._replace(
            mean=guess * simulated.mean, variance=guess * simulated.variance
        )

        def surprise(logs: Array) -> float:
            return -cls(weight, *np.exp(logs)).distribution(simulated).logpmf(observed).sum()

        best = optimize.minimize(surprise, [-1.0, -2.0], method="L-BFGS-B", bounds=[LOG_RANGE] * 2)
        return cls(weight, *np.exp(best.x).tolist())

    def expected(self, simulated: Simulated) -> Array:
        """Each node's mean."""
        return (1 - self.weight) * simulated.mean + self.weight * simulated.repeated

    def distribution(self, simulated: Simulated) -> stats.rv_discrete:
        """That of each node's count."""
        # A node that no future has picked may still be, about once in twice as many.
        least = 0.5 / simulated.n
        mean = np.maximum(self.expected(simulated), least)
        # The distribution needs a variance above its mean.
        ratio = np.maximum(simulated.variance / np.maximum(simulated.mean, least), 1 + 1e-6)
        ratio = ratio + self.linear + self.quadratic * mean
        return stats.nbinom(mean / (ratio - 1), 1 / ratio)
