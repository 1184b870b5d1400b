"""Node effects drawn from a `GammaPrior`, whose parameters come last.

The likelihood is the gamma-frailty likelihood of survival analysis. It is the maximum over the
log-fitnesses of sum(log P) plus the log of the prior.
"""

import numpy as np
from scipy import special

from netchoice._types import Array
from netchoice.effects.block import EffectBlock
from netchoice.effects.gamma_prior import GammaPrior
from netchoice.effects.given import GivenEffects
from netchoice.effects.joint import EffectsState
from netchoice.effects.profile import Profile
from netchoice.optimize.covariance import uncorrelated_axes
from netchoice.optimize.estimate import Estimate

#: Spreads are weighed down to this log-likelihood below the best, at this many points.
DEPTH, N_SPREADS = 6.0, 12

#: The search for those ends starts with this step in the spread, and takes up to so many doublings.
FIRST_STEP, MAX_DOUBLINGS = 0.01, 9


class GammaEffects(Profile):
    """The likelihood with gamma effects."""

    def __init__(self, given: GivenEffects, prior: GammaPrior) -> None:
        super().__init__(given, EffectBlock(prior, len(prior.n_chosen)))
        self.prior, self.n_chosen = prior, prior.n_chosen

    def _with_prior_scores(self, params: Array, scores: Array) -> Array:
        """Predict the prior's scores linearly from the others."""
        return scores[:, : -self.n_prior_params] @ self._regression(params)[0]

    def unscored(self, params: Array) -> Array:
        """The prior's share of the information: the fitnesses vary from sample to sample too.

        The prior is a matter of nodes rather than choices. So what its scores do not share with
        the others has the variance that the model gives it.
        """
        (extend, remainder), k = self._regression(params), len(params) - self.n_prior_params
        _, state, response = self.for_scores(params)
        result = extend.T @ self._variance_of_nodes(params, state, response[:k]) @ extend
        result[k:, k:] += remainder
        return result

    def intervals(self, found: Estimate) -> tuple[Array, Array]:
        """The ends of a 95% interval for each fitness.

        A node's posterior is averaged over the variance of fitness, with a flat prior on that, and
        gains the variance that the other estimates give it. The interval is that of the gamma
        distribution with the same mean and variance.
        """
        state, response = self.best_effects(found.params), self.response(found.params)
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
        return np.minimum(lower, state.factor), np.maximum(upper, state.factor)

    def posterior(self, shape: float, state: EffectsState, params: Array) -> Array:
        """Rows for each node's log-likelihood, and the mean and variance of its fitness.

        They are for any `shape`, with all else as in the `state` at `params`.
        """
        count = self.n_chosen
        # A member of a list counts for less than one link, and the remainder acts as exposure.
        counted = state.observed - self.prior.shapes(params)
        exposure = state.offered + np.maximum(count - counted, 0) / state.factor
        return self.prior.posterior(np.append(params[:-1], shape), exposure)

    def _variance_of_nodes(self, params: Array, state: EffectsState, response: Array) -> Array:
        """The prior's information, where the log-fitnesses fall by `response` with the others."""
        return (response * state.factor * self.prior.rates(params)) @ response.T

    def _regression(self, params: Array) -> tuple[Array, Array]:
        """The matrix that predicts all scores from the utility's, and the variance it leaves."""
        information, k = self.for_scores(params)[0].information, len(params) - self.n_prior_params
        inner, cross = information[:k, :k], information[:k, k:]
        scale = np.sqrt(np.maximum(abs(inner.diagonal()), 1e-300))[:, None]
        slope = np.linalg.pinv(inner / scale / scale.T, 1e-10) @ (cross / scale) / scale
        variances, axes = uncorrelated_axes(information[k:, k:] - cross.T @ slope)
        return np.column_stack([np.eye(k), slope]), axes.T * np.maximum(variances, 0) @ axes
