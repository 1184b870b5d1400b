"""Intervals for gamma effects, which allow for the uncertainty of their spread."""

from __future__ import annotations

import numpy as np
from scipy import special

from netchoice._types import Array
from netchoice.families.effects.gamma import GammaEffects
from netchoice.families.effects.profile import FOR_STEPS
from netchoice.optimize.estimate import Estimate

#: Spreads are weighed down to this log-likelihood below the best, at this many points.
DEPTH, N_SPREADS = 6.0, 12

#: The search for those ends starts with this step in the spread, and takes up to so many doublings.
FIRST_STEP, MAX_DOUBLINGS = 0.01, 9


def gamma_intervals(effects: GammaEffects, found: Estimate) -> tuple[Array, Array]:
    """The ends of a 95% interval for each fitness.

    A node's posterior is averaged over the standard deviation of fitness, with a flat prior on
    that, and gains the variance that the other estimates give it. The interval is that of the gamma
    distribution with the same mean and variance.
    """
    _, state, response = effects.profile(found.params, True, FOR_STEPS)
    best = max(found.params[-1] ** -0.5, FIRST_STEP / 10)

    def at(spread: float) -> Array:
        return effects.posterior(spread**-2, state, found.params)

    def end(side: int) -> float:
        for step in FIRST_STEP * max(best, 1) * 2.0 ** np.arange(MAX_DOUBLINGS):
            if (spread := best + side * step) <= 0 or at(spread)[0].sum() < lowest:
                break
        return max(spread, 0.0)

    lowest = at(best)[0].sum() - DEPTH
    edges = np.linspace(end(-1), end(1), N_SPREADS + 1)
    log, means, variances = np.stack([at(spread) for spread in (edges[1:] + edges[:-1]) / 2], 1)
    weight = special.softmax(log.sum(axis=1))
    mean = weight @ means
    variance = weight @ (variances + (means - mean) ** 2)
    others = np.flatnonzero(np.isin(found.status[:-1], ["estimated"]))
    moved = found.covariance[np.ix_(others, others)] @ response[others] * response[others]
    variance += mean**2 * np.maximum(np.nan_to_num(moved.sum(axis=0), posinf=0), 0)
    lower, upper = special.gammaincinv(mean**2 / variance, [[0.025], [0.975]]) * variance / mean
    return np.minimum(lower, state.point.fitness), np.maximum(upper, state.point.fitness)
