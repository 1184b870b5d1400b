"""Node effects drawn from a gamma distribution with mean 1, whose shape is the last parameter.

The likelihood is the gamma-frailty likelihood of survival analysis. With d the number of times
that each node was chosen, a the shape and G(x) = log Gamma(x) - x log x + x, it is the maximum
over the log-fitnesses u of

    sum(log P) + a sum(u - exp(u) + 1) + sum(G(a + d) - G(a)).
"""

from typing import Any

import numpy as np
from scipy import special

from netchoice._types import Array
from netchoice.families.effects.joint import EffectsState
from netchoice.families.effects.profile import FOR_SCORES, Profile
from netchoice.likelihood.objective import Quadratic
from netchoice.likelihood.parts import Parts
from netchoice.optimize.estimate import Estimate

#: Spreads are weighed down to this log-likelihood below the best, at this many points.
DEPTH, N_SPREADS = 6.0, 12

#: The search for those ends starts with this step in the spread, and takes up to so many doublings.
FIRST_STEP, MAX_DOUBLINGS = 0.01, 9


class GammaEffects(Profile):
    """The likelihood with gamma effects, for nodes that were chosen `n_chosen` times."""

    n_prior_params = 1

    def __init__(
        self, parts: Parts, n_choices: int, frequency: Array | None, n_chosen: Array
    ) -> None:
        super().__init__(parts, n_choices, frequency, len(n_chosen))
        self.n_chosen = n_chosen
        self._degrees, self._nodes_with = np.unique(n_chosen, return_counts=True)

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        """As for any effects. The shape's score is the part that goes with the other scores."""
        log_p, scores = super().by_choice(params)
        return log_p, scores[:, :-1] @ self._regression(params)[0]

    def unscored(self, params: Array) -> Array:
        """The prior's share of the information: the fitnesses vary from sample to sample too.

        The shape is a matter of nodes rather than choices. So what its score does not share with
        the others has the variance that the model gives it.
        """
        extend, remainder = self._regression(params)
        _, state, response = self.profile(params, True, FOR_SCORES)
        result = extend.T @ self._variance_of_nodes(params, state, response[:-1]) @ extend
        result[-1, -1] += remainder
        return result

    def intervals(self, found: Estimate) -> tuple[Array, Array]:
        """The ends of a 95% interval for each fitness.

        A node's posterior is averaged over the variance of fitness, with a flat prior on that, and
        gains the variance that the other estimates give it. The interval is that of the gamma
        distribution with the same mean and variance.
        """
        state, response = self.solve(found.params), self.response(found.params)
        if not np.isfinite(state.value):
            return np.full(self.n_nodes, np.nan), np.full(self.n_nodes, np.nan)
        best = max(found.params[-1] ** -0.5, FIRST_STEP / 10)

        def at(spread: float) -> Array:
            return self.posterior(spread**-2, state, found.params)

        def end(side: int) -> float:
            for step in FIRST_STEP * max(best, 1) * 2.0 ** np.arange(MAX_DOUBLINGS):
                if (spread := best + side * step) <= 0 or at(spread)[0].sum() < lowest:
                    break
            return max(spread, 0.0)

        lowest = at(best)[0].sum() - DEPTH
        edges = np.linspace(end(-1), end(1), N_SPREADS + 1)
        spreads = (edges[1:] + edges[:-1]) / 2
        log, means, variances = np.stack([at(spread) for spread in spreads], 1)
        weight = special.softmax(log.sum(axis=1) + np.log(spreads))
        mean = weight @ means
        variance = weight @ (variances + (means - mean) ** 2)
        others = np.flatnonzero(np.isin(found.status[:-1], ["estimated"]))
        moved = found.covariance[np.ix_(others, others)] @ response[others] * response[others]
        variance += mean**2 * np.maximum(np.nan_to_num(moved.sum(axis=0), posinf=0), 0)
        lower, upper = special.gammaincinv(mean**2 / variance, [[0.025], [0.975]]) * variance / mean
        return np.minimum(lower, state.point.fitness), np.maximum(upper, state.point.fitness)

    def posterior(self, shape: float, state: EffectsState, params: Array) -> Array:
        """Rows for each node's log-likelihood, and the mean and variance of its fitness.

        They are for any `shape`, with all else as in the `state` at `params`.
        """
        count = self.n_chosen
        # A member of a list counts for less than one link, and the remainder acts as exposure.
        short = np.maximum(count - (state.observed - params[-1]), 0) / state.point.fitness
        exposure = state.offered + short
        log = special.gammaln(shape + count) - special.gammaln(shape)
        log -= shape * np.log1p(exposure / shape) + count * np.log(shape + exposure)
        mean = (shape + count) / (shape + exposure)
        return np.array([log, mean, mean / (shape + exposure)])

    def _variance_of_nodes(self, params: Array, state: EffectsState, response: Array) -> Array:
        """The prior's information, where the log-fitnesses fall by `response` with the others."""
        return params[-1] * (response * state.point.fitness) @ response.T

    def _regression(self, params: Array) -> tuple[Array, float]:
        """The matrix that predicts all scores from all but the last, and the variance it leaves."""
        information = self.profile(params, True, FOR_SCORES)[0].information
        inner, cross = information[:-1, :-1], information[:-1, -1]
        scale = np.sqrt(np.maximum(abs(inner.diagonal()), 1e-300))
        slope = np.linalg.pinv(inner / scale / scale[:, None], 1e-10) @ (cross / scale) / scale
        remainder = max(information[-1, -1] - cross @ slope, 0.0)
        return np.column_stack([np.eye(len(slope)), slope]), remainder

    def _prior(self, params: Array, fitness: Array, exposure: Array) -> tuple[float, Any, Any]:
        shape = params[-1]
        return shape * _deviation(fitness) + self._normaliser(shape)[0], shape, shape

    def _with_prior(
        self, joint: Quadratic, cross: Array, params: Array, state: EffectsState
    ) -> tuple[Quadratic, Array]:
        fitness = state.point.fitness
        _, slope, bend = self._normaliser(params[-1])
        information = np.pad(joint.information, (0, 1))
        information[-1, -1] = -bend
        score = np.append(joint.score, _deviation(fitness) + slope)
        joint = Quadratic(joint.value, score, information, np.append(joint.moments, abs(bend)))
        return joint, np.vstack([cross, fitness - 1])

    def _normaliser(self, shape: float) -> Array:
        """The sum of G(a + d) - G(a), and its first two derivatives."""
        return (stirling(shape + self._degrees) - stirling(np.array([shape]))) @ self._nodes_with


def _deviation(fitness: Array) -> float:
    with np.errstate(all="ignore"):
        return float((np.log(fitness) - (fitness - 1)).sum())


def stirling(x: Array) -> Array:
    """G(x) and its first two derivatives, by Stirling's series where the terms would cancel."""
    with np.errstate(all="ignore"):
        direct = [
            special.gammaln(x) - x * np.log(x) + x,
            special.digamma(x) - np.log(x),
            special.polygamma(1, x) - 1 / x,
        ]
        r = 1 / x
        series = [
            np.log(2 * np.pi * r) / 2 + r / 12 - r**3 / 360 + r**5 / 1260,
            -r / 2 - r**2 / 12 + r**4 / 120 - r**6 / 252,
            r**2 / 2 + r**3 / 6 - r**5 / 30 + r**7 / 42,
        ]
    return np.where(x > 60, series, direct)
