"""Event rates: each node or pair has events at the rate exp(utility), times any fitness."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

from netchoice._types import Array
from netchoice.choices.pairs.cells import SOURCE, TARGET
from netchoice.data.rates import NO_TABLE
from netchoice.families.base import Family, Fit, Nesting
from netchoice.families.effects.family import check_no_penalty, node_table
from netchoice.families.effects.gamma_family import WithGammaEffects
from netchoice.families.effects.prior import GammaPrior, first_values, with_prior
from netchoice.features.catalogue import Catalogue
from netchoice.features.ends import is_undirected_pair
from netchoice.formula.specification import Specification
from netchoice.likelihood.objective import Objective, Quadratic
from netchoice.optimize.estimate import Control, estimate
from netchoice.optimize.parameters import Constraints, Parameterization
from netchoice.optimize.search import Search
from netchoice.simulate.rule import Rule

#: The standard deviations of fitness over which its intervals average, in those of its estimate.
SPREADS = np.linspace(-4, 4, 33)

NO_EVENT_SCORES = (
    "With gamma effects, a node's events are one observation, so single events have no "
    "scores. For robust errors, cluster by the nodes that have the effects."
)


@dataclass(frozen=True, eq=False)
class RateFamily(Family):
    """The plain rate. Its data are `RateData`."""

    kind = "rate"

    @property
    def unavailable(self) -> Mapping[str, str]:
        return {
            "bootstrap": "Events cannot be resampled without their time at risk. Use "
            "fit.parametric_bootstrap.",
            "periods": "For a rate, fit each period with start= and stop=, or use terms in time.",
            "prediction intervals": NO_TABLE,
            "predict": NO_TABLE,
            "marginal effects": "A rate's coefficient is already the effect on its log, at any "
            "values of the other terms. odds_ratios gives the factors.",
        }

    def names(self, spec: Specification) -> list[str]:
        return spec.utility.names

    def parameterization(self, data: Any) -> Parameterization:
        return data.parameterization()

    def first_start(self, data: Any) -> Array:
        return data.first_start()

    def starts(self, data: Any, constraints: Constraints) -> list[Array]:
        return data.starts()

    def objective(self, data: Any) -> Objective:
        return data.rate()

    def search(
        self, data: Any, constraints: Constraints, start: Array | None, control: Control
    ) -> Fit:
        fit = super().search(data, constraints, start, control)
        if data.risk.moves and data.rate().given(fit.params, None, False)[1].n_rough:
            raise ValueError(
                "At the estimates, the rate changes too abruptly between events to be integrated. "
                "Use smoother terms in time and age, or fewer steps in them."
            )
        return fit

    def check(self, data: Any) -> None:
        check_no_penalty(data.spec.utility)

    def rule(self, fit: Fit, spec: Specification, catalogue: Catalogue) -> Rule:
        return Rule.of(
            spec, [fit.params], registered=fit.data.registered, fitness=self.fitness_of(catalogue)
        )

    def fitness_of(self, catalogue: Catalogue) -> Array | None:
        """That of each target of a network, if they have any."""
        return None

    def without_effects(self) -> Family:
        return RateFamily()

    def given_effects(self, data: Any) -> Objective:
        rate = data.rate()
        rate.fitness = self.fitness_of(data.catalogue)
        return rate

    def expected_by_node(self, fit: Fit) -> pd.DataFrame:
        data: Any = fit.data
        ids, fitness = data.network.nodes.index, self.fitness_of(data.catalogue)
        # An undirected pair's events count for both its ends.
        ends = [SOURCE, TARGET] if is_undirected_pair(data.network) else [TARGET]
        sums = sum(np.array(_by_node(data, fit.params, end)) for end in ends)
        observed, expected = sums[:, 0, : len(ids)]  # type: ignore[index]
        expected = expected if fitness is None else expected * fitness
        return pd.DataFrame({"observed": observed, "expected": expected}, ids)

    def units(self, data: Any) -> Array | None:
        return data.rate().gap

    def cluster_scores(
        self, fit: Fit, clusters: Mapping[str, Array]
    ) -> tuple[Array, Array, Array] | None:
        # The time at risk must go to its cluster too, whether or not an event came of it.
        data: Any = fit.data
        (name, codes), *others = clusters.items()
        if not others and (by_node := data.node_clusters(name)) is not None:
            end, labels = by_node
            observed, expected = _by_node(data, fit.params, end)
            at_risk = (expected[0] > 0) | (observed[0] > 0)
            scores = self.node_scores(fit, observed, expected)
            return scores[at_risk], pd.factorize(labels[at_risk])[0], observed[0, at_risk]
        if others or np.count_nonzero(np.diff(codes)) > codes.max():
            raise ValueError(
                "The errors of a rate are clustered one way: by 'source' or 'target', by a column "
                "of theirs that never changes, or by periods such as days."
            )
        return None

    def node_scores(self, fit: Fit, observed: Array, expected: Array) -> Array:
        """The score of each node as a row, from the two results of `_by_node`."""
        return (observed - expected)[1:].T

    def null_nesting(self, spec: Specification) -> Nesting | None:
        return Nesting(kept=[0]) if spec.utility.nests_null else None


def _by_node(data: Any, params: Array, end: int) -> tuple[Array, Array]:
    """By node: the number of events and the sums of their terms, and what is expected of those."""
    n, rate = data.network.timeline.n_nodes, data.rate()
    node = data.sets.chooser if end == SOURCE else data.sets.target
    observed = [np.bincount(node, x, n) for x in (None, *rate.events(params)[-1].gradient)]
    return np.array(observed), rate.by_node(params, end, n)


class GammaRate(Objective):
    """A rate times a fitness for each target, from a `GammaPrior` whose parameters come last.

    With n events where L are expected, a prior Gamma(a, b) gives the posterior Gamma(a + n, b + L).
    The likelihood, with each fitness integrated out, is that at the posterior means plus the
    prior's `value`.
    """

    def __init__(self, data: Any, prior: GammaPrior) -> None:
        self.rate, self.prior = data.rate(), prior
        self.n_nodes = data.network.timeline.n_nodes

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        prior, n = self.prior, self.prior.n_chosen
        with np.errstate(all="ignore"):
            expected, fitness = self.given_rates(params)
            given = self.rate.given(params[: -prior.n_params], fitness, observed_information)[0]
            value = given.value + n @ np.log(fitness) + prior.value(params, fitness)
            joint, cross = prior.added_to(given, expected[1:] * fitness, params, fitness)
            absorbed = cross / (prior.shapes(params) + n) @ cross.T
        return joint._replace(value=value, information=joint.information - absorbed)

    def given_rates(self, params: Array) -> tuple[Array, Array]:
        """For each target: L and its derivatives, as rows; and its posterior mean fitness."""
        prior = self.prior
        expected = self.rate.by_node(params[: -prior.n_params], TARGET, self.n_nodes)
        expected = expected[:, : len(prior.n_chosen)]
        fitness = (prior.shapes(params) + prior.n_chosen) / (prior.rates(params) + expected[0])
        return expected, fitness

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        raise NotImplementedError(NO_EVENT_SCORES)

    def intervals(self, params: Array, covariance: Array) -> tuple[Array, Array, Array]:
        """Each fitness, and the ends of a 95% interval.

        The posterior is averaged over the variance of fitness, with a flat prior on that, and gains
        the variance that the coefficients give it.
        """
        prior, (sums, fitness), best = self.prior, self.given_rates(params), 1 / params[-1]
        expected = sums[0] * prior.means(params)
        error = np.sqrt(2 / max(((expected / (1 + best * expected)) ** 2).sum(), 1e-300))
        error = max(error, best**2 * np.sqrt(max(covariance[-1, -1], 0)))
        shapes = 1 / (variances := best + error * SPREADS)[variances > 1e-12]
        posteriors = [prior.posterior(np.append(params[:-1], shape), sums[0]) for shape in shapes]
        log, means, variances = np.stack(posteriors, 1)
        weight = special.softmax(log.sum(axis=1))
        mean = weight @ means
        variance = weight @ (variances + (means - mean) ** 2)
        cross = np.vstack([sums[1:] * fitness, prior.cross(params, fitness)[:-1]])
        slopes = cross / (prior.shapes(params) + prior.n_chosen)
        variance += mean**2 * np.einsum("aj,ab,bj->j", slopes, covariance[:-1, :-1], slopes)
        ends = stats.gamma.ppf([[0.025], [0.975]], mean**2 / variance, scale=variance / mean)
        return fitness, *ends  # type: ignore[return-value]


@dataclass(frozen=True, eq=False)
class GammaRateFamily(WithGammaEffects, RateFamily):
    """A rate with gamma effects, for the node that acts or else for the one that receives."""

    node_effects: Any = None
    fitness_shape: Any = None
    laws: pd.DataFrame | None = None
    by_entry: bool | None = None

    kind = "gamma rate"
    by_node = True
    effects_name = "gamma"

    @property
    def unavailable(self) -> Mapping[str, str]:
        return {**super().unavailable, "covjac": "covjac is not available with node effects."}

    def check(self, data: Any) -> None:
        if not (data.network.directed or data.network.outside):
            raise ValueError("Gamma effects belong to the target, and an undirected pair has none.")
        super().check(data)

    def objective(self, data: Any) -> GammaRate:
        return GammaRate(data, GammaPrior.of(data, self.by_entry))

    def search(
        self, data: Any, constraints: Constraints, start: Array | None, control: Control
    ) -> Fit:
        plain = RateFamily().search(data, constraints, start, Control())
        decided = self.decided(data, lambda: plain.params)
        likelihood = decided.objective(data)
        search = Search(data.parameterization(), constraints, [plain.warm_start], control)
        at = search.directions(data.rate(), search.starts[0])
        prior = likelihood.prior
        space = with_prior(search.space, prior.n_params)
        directions = linalg.block_diag(at.identified, np.eye(prior.n_params))
        first = np.append(search.starts[0], first_values(prior.n_params))
        others = np.pad(at.unidentified, ((0, prior.n_params), (0, 0)))
        found = estimate(likelihood, space, first, directions, others, control)
        shape, posterior_shapes = (
            float(found.limit[-1]),
            prior.shapes(found.params) + prior.n_chosen,
        )
        laws = prior.table(found.params, shape == np.inf, posterior_shapes)
        # An estimate at its limit can have any variance, and leaves the intervals missing.
        with np.errstate(all="ignore"):
            fitness, lower, upper = likelihood.intervals(found.params, found.covariance)
        fitness = fitness if shape < np.inf else np.array(laws["prior_mean"])
        family = GammaRateFamily(
            node_table(data, fitness, lower, upper), shape, laws, decided.by_entry
        )
        return Fit.of(family, data, constraints, found, notes=family.notes_on_entries(data))

    def rule(self, fit: Fit, spec: Specification, catalogue: Catalogue) -> Rule:
        return self.with_laws(super().rule(fit, spec, catalogue), catalogue.network.nodes.index)

    def fitness_of(self, catalogue: Catalogue) -> Array:
        return (
            self.node_effects["fitness"]
            .reindex(catalogue.network.nodes.index, fill_value=1.0)
            .to_numpy()
        )

    def choosers(self, data: Any) -> tuple[str, Array] | None:
        """The nodes that have the effects."""
        return ("target", data.sets.target) if data.info.choice == "pair" else data.choosers()

    def cluster_scores(
        self, fit: Fit, clusters: Mapping[str, Array]
    ) -> tuple[Array, Array, Array] | None:
        by_node = fit.data.node_clusters(next(iter(clusters)))  # type: ignore[attr-defined]
        if by_node is None or by_node[0] != TARGET:
            raise NotImplementedError(NO_EVENT_SCORES)
        return super().cluster_scores(fit, clusters)

    def node_scores(self, fit: Fit, observed: Array, expected: Array) -> Array:
        params, prior = fit.estimate.params, GammaPrior.of(fit.data, self.by_entry)
        n = len(prior.n_chosen)
        fitness = prior.posterior(params, expected[0, :n])[1]
        of_rate = observed[1:, :n] - expected[1:, :n] * fitness
        scores = np.vstack([of_rate, prior.node_scores(params, fitness)])
        return np.pad(scores.T, ((0, observed.shape[1] - n), (0, 0)))

    def null_nesting(self, spec: Specification) -> Nesting | None:
        return super().null_nesting(spec) and Nesting(True, kept=[0])
