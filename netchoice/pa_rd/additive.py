"""Gamma effects that scale only a part of the weight, as in ``degree + mean * fitness``.

The likelihood is again that of gamma frailty: each fitness is integrated out, given the total
weight of each choice, and those totals are at their best. So it can be compared with that of
`GammaEffects`, which is the case in which the other part is 0. With E a node's exposure, f its
posterior mean and m the log of its integral in `additive_kernels`, it is

    sum(log P) + sum(m + E f).

As a function of the f that stand in log P, a node's term is the least of m + E f over all E. Its
derivatives are those of that Legendre transform.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from netchoice._arrays import cut
from netchoice._parallel import MAX_THREADS, run_in_order
from netchoice._types import Array, T, narrowed
from netchoice.effects.block import LocalPrior
from netchoice.effects.choices import ChoicesGivenEffects
from netchoice.effects.gamma import GammaEffects
from netchoice.effects.gamma_prior import GammaPrior
from netchoice.effects.joint import EffectsState
from netchoice.formula.jets import Jet, difference
from netchoice.formula.linear import Formula
from netchoice.formula.terms import NO_WEIGHT
from netchoice.likelihood.objective import Quadratic
from netchoice.pa_rd.additive_kernels import NodeLinks, posterior_scores, posteriors
from netchoice.sums.blocks import ChoicePart
from netchoice.sums.rows.kernels import gram

#: A node's own integral takes as long as so many links add, and a thread pays from this many.
LINKS_PER_NODE, LEAST_RUN = 15, 50_000


@dataclass(frozen=True, kw_only=True)
class AdditiveState(EffectsState):
    """`offered` is each node's E, `links` has its links' shares, and `spared` is the curvature in
    its log-fitness that they lack for being members of lists."""

    links: NodeLinks
    spared: Array


class AdditiveGamma(GammaEffects):
    """That likelihood, for the `utility` of some choices."""

    def __init__(self, given: ChoicesGivenEffects, prior: GammaPrior, utility: Formula) -> None:
        super().__init__(given, prior)
        target, frequency = given.target, given.logit.frequency
        self.utility, self._at = utility, (np.empty(0), np.empty(0))
        choices, inputs = (np.hstack(x) for x in zip(*given.logit.parts.map(_chosen), strict=True))
        count = np.ones(len(choices)) if frequency is None else frequency[choices]
        order = np.flatnonzero(count > 0)
        order = order[np.argsort(target[choices[order]], kind="stable")]
        self._node = target[choices[order]]
        self._count = count[order]
        self._inputs = inputs[:, order]
        self._begin = np.searchsorted(self._node, np.arange(self.n_nodes + 1))
        work = self._begin[1:] + LINKS_PER_NODE * np.arange(1.0, self.n_nodes + 1)
        self._runs = cut(np.arange(self.n_nodes), work, max(work[-1] / MAX_THREADS, LEAST_RUN))

    def state(
        self, params: Array, fitness: Array, most_ill_conditioned: float = np.inf
    ) -> EffectsState:
        joint = super().state(params, fitness, most_ill_conditioned)
        if not np.isfinite(joint.value):
            return joint
        if not np.array_equal(self._at[0], params):
            self._at = params.copy(), self._log_odds(params, False).value
        log_odds = self._at[1] + np.log(fitness)[self._node]
        links = NodeLinks(
            self._begin, special.expit(log_odds), special.expit(-log_odds), self._count
        )
        # A member of a list counts for less than one link, and the remainder acts as exposure.
        gradient = joint.observed / joint.level
        exposure = np.maximum(joint.offered + self._by_node(links.share) / fitness - gradient, 0)
        spared = self._by_node(links.share**2) - gradient / joint.level * fitness**2
        log, mean, variance = self._posteriors(links, params, exposure, fitness)
        value = joint.value + (log + exposure * fitness).sum()
        # The gamma density with these moments has the slope and curvature that a search needs.
        by_node = fitness, fitness, mean**2 / variance, mean / variance
        none = np.zeros(self.n_nodes, bool)
        return AdditiveState(
            joint.point,
            value,
            *by_node,
            none,
            ~none,
            exposure,
            ill_conditioned=joint.ill_conditioned,
            links=links,
            spared=spared,
        )

    def posterior(self, shape: float, state: EffectsState, params: Array) -> Array:
        moved = np.append(params[:-1], shape)
        return self._posteriors(
            narrowed(state, AdditiveState).links, moved, state.offered, state.factor
        )

    def _local_prior(self, params: Array, factor: Array) -> LocalPrior:
        """Return none: `state` integrates over the prior instead."""
        return LocalPrior()

    def _coupling(self, state: EffectsState, x: Array) -> Array:
        return -narrowed(state, AdditiveState).spared * x

    def _with_prior(
        self, joint: Quadratic, cross: Array, params: Array, state: EffectsState
    ) -> tuple[Quadratic, Array]:
        score, information, with_fitness = self._of_nodes(params, state)
        more = 0, self.n_prior_params
        total = np.pad(joint.information, more) + information
        moments = np.pad(joint.moments, more) + abs(information.diagonal())
        quadratic = Quadratic(joint.value, np.pad(joint.score, more) + score, total, moments)
        return quadratic, np.pad(cross, (more, (0, 0))) + with_fitness

    def _variance_of_nodes(self, params: Array, state: EffectsState, response: Array) -> Array:
        state = narrowed(state, AdditiveState)
        (_, information, cross), k = self._of_nodes(params, state), len(response)
        diagonal, shared = (
            state.expected - self._by_node(state.links.share**2),
            cross[:k] @ response.T,
        )
        variance = information[:k, :k] - shared - shared.T + (response * diagonal) @ response.T
        scale = np.sqrt(np.maximum(abs(variance.diagonal()), 1e-300))
        values, axes = np.linalg.eigh(variance / scale / scale[:, None])
        return (axes * np.maximum(values, 0)) @ axes.T * np.outer(scale, scale)

    def _of_nodes(self, params: Array, state: EffectsState) -> tuple[Array, Array, Array]:
        """What the nodes' terms add to the score, the information and the cross derivatives."""
        state = narrowed(state, AdditiveState)
        (_, share, rest, count), fitness = state.links, state.factor
        jet, k = self._log_odds(params, True), len(self.utility.parameters)
        # A link that is all due to one part has no say, and may have no derivative.
        used, gradient = abs(jet.value) < -NO_WEIGHT, np.zeros((k, len(share)))
        for a, derivative in jet.first.items():
            np.copyto(gradient[a], derivative, where=used)
        prior, n_prior = self.prior, self.n_prior_params
        shapes, means = prior.shapes(params), prior.means(params)
        given = (state.links, shapes, state.offered * means, fitness / means, gradient.T.copy())
        *sums, slopes, covariances = zip(*self._in_runs(posterior_scores, *given), strict=True)
        mean_p, mean_variance, covariance = (np.sum(by_run, axis=0) for by_run in sums)
        gained, mean = count * (mean_p - share), state.observed / state.exposure
        _, slope, curvature = prior.stirling_of_shapes(params)

        # The kernel knows the scores of the utility and the shape at a fixed mean. Through the
        # mean, each parameter of the prior adds a multiple of r, the fitness over that mean.
        known = [*range(k), k + n_prior - 1]
        hessian, with_ratio = np.zeros((k + n_prior,) * 2), np.zeros((k + n_prior, self.n_nodes))
        hessian[np.ix_(known, known)], with_ratio[known] = covariance, np.hstack(covariances)
        loadings, ratio = np.pad(prior.loadings(params), ((k, 0), (0, 0))), mean / means
        node_score = loadings @ (ratio - 1)
        node_score[known] += np.append(gradient @ gained, (np.hstack(slopes) - slope).sum())
        hessian += loadings @ with_ratio.T
        with_ratio += loadings * ratio**2 / state.observed
        hessian += with_ratio @ loadings.T
        hessian[k:, k:] += prior.curvature(params, ratio)

        with_fitness = with_ratio * means
        per_fitness = with_fitness * state.exposure / mean
        hessian -= per_fitness @ with_fitness.T
        hessian[:k, :k] += gram(gradient, count * (mean_variance - share * rest))
        hessian[-1, -1] -= curvature.sum()
        for (a, b), derivative in (jet.second or {}).items():
            hessian[a, b] += gained @ np.where(used, derivative, 0.0)
            hessian[b, a] = hessian[a, b]
        direct = [self._by_node(share * rest * row) for row in gradient]
        # A formula's terms multiply both parts, so they have no share in any of this.
        involved, n = [*range(k), *range(len(params) - n_prior, len(params))], len(params)
        score, information, cross = np.zeros(n), np.zeros((n, n)), np.zeros((n, self.n_nodes))
        score[involved] = node_score + per_fitness @ (fitness - mean)
        information[np.ix_(involved, involved)] = -hessian
        cross[involved] = (
            np.vstack([*direct, np.zeros((n_prior, self.n_nodes))]) - per_fitness * fitness
        )
        return score, information, cross

    def _posteriors(
        self, links: NodeLinks, params: Array, exposure: Array, fitness: Array
    ) -> Array:
        """`posterior`. The kernel takes each fitness over its prior mean, so that the mean is 1."""
        shapes, means = self.prior.shapes(params), self.prior.means(params)
        found = self._in_runs(posteriors, links, shapes, exposure * means, fitness / means)
        log, mean, variance = np.hstack(found)
        log -= self.prior.stirling_of_shapes(params)[0]
        return np.array([log, mean * means, variance * means**2])

    def _in_runs(
        self,
        job: Callable[..., T],
        links: NodeLinks,
        shapes: Array,
        exposure: Array,
        fitness: Array,
        *more: Array,
    ) -> list[T]:
        """A kernel's results for each run of nodes, on all cores."""

        def of_run(index: int) -> T:
            first, stop = self._runs[index][[0, -1]] + [0, 1]
            run = links._replace(begin=links.begin[first : stop + 1])
            return job(run, shapes[first:stop], exposure[first:stop], fitness[first:stop], *more)

        return list(run_in_order(of_run, len(self._runs), "Integrating over fitness"))

    def _log_odds(self, params: Array, with_second: bool) -> Jet:
        """For each link, the log of the part that fitness scales over the other part."""
        rest, scaled = self.utility.jets(self._inputs, params, with_second)
        with np.errstate(invalid="ignore"):
            jet = difference(scaled, rest)
        return jet._replace(value=np.broadcast_to(jet.value, self._node.shape))

    def _by_node(self, values: Array) -> Array:
        return np.bincount(self._node, self._count * values, self.n_nodes)


def _chosen(part: ChoicePart) -> tuple[Array, Array]:
    block = part.blocks[0]
    return block.choices, block.terms.inputs[:, block.chosen]
