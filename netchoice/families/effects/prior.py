"""The gamma distribution of each node's fitness, before its choices are seen.

A node with an arrival time has Gamma(a, a), with mean 1 and the shape a. A node without one was on
offer for some time before it was seen. Given that, its exact prior is Gamma(a + c, a + E), where c
counts the links by which it entered and E is its exposure while unseen. Nobody knows E, so the
rate a + E is taken as a exp(-z g), with z the rank of the node's entry.

The parameters of the prior are the coefficients g and then a. They come last in every estimate.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, special

from netchoice._arrays import thin
from netchoice._types import Array
from netchoice.data.base import ChoiceData
from netchoice.formula.terms import LOG_SCALE
from netchoice.likelihood.objective import Quadratic
from netchoice.optimize.parameters import Parameterization

#: The shape from which a search starts.
FIRST_SHAPE = 2.0

#: Nodes fade fast if their weight falls by this factor between these quantiles of the chosen ages.
#: In simulations, the entries then did more harm than good. So many choices show it well enough.
FAST_FADING, YOUNG_AGES, N_EXAMPLES = 2.0, (0.02, 0.25), 2000


@dataclass(frozen=True)
class GammaPrior:
    """That prior, for nodes that were each chosen d = `n_chosen` times.

    `entry_links` is c for each node, and `covariates` has a row for each z.
    """

    n_chosen: Array
    entry_links: Array
    covariates: Array

    @classmethod
    def of(cls, data: ChoiceData, by_entry: bool | None) -> GammaPrior:
        """The prior of the nodes of some data. It is Gamma(a, a) for all if `by_entry` is False."""
        target, ids = data.nodes()
        n_chosen = np.bincount(target, data.frequency, len(ids))
        if by_entry is False or (found := data.entries()) is None:
            return cls(n_chosen, np.zeros(len(ids)), np.zeros((0, len(ids))))
        entries, place = found
        z = np.array([np.ones(len(entries)), 2 * entries["rank"] - 1])
        # Unless some nodes have arrivals, a common factor of all fitnesses is no part of the prior.
        varies = [
            entries["beside_arrivals"].any(),
            entries["rank"][entries["in_time"]].nunique() > 1,
        ]
        links = np.append(entries["links"].to_numpy(np.float64), 0.0)
        return cls(n_chosen, links[place], np.pad(z[varies], ((0, 0), (0, 1)))[:, place])

    @property
    def n_params(self) -> int:
        """The coefficients and the shape."""
        return len(self.covariates) + 1

    def shapes(self, params: Array) -> Array:
        """That of each node, at `params` that end with those of the prior."""
        return params[-1] + self.entry_links

    def means(self, params: Array) -> Array:
        """That of each node."""
        with np.errstate(over="ignore"):
            factor = np.exp(params[-self.n_params : -1] @ self.covariates)
        return (1 + self.entry_links / params[-1]) * factor

    def rates(self, params: Array) -> Array:
        """That of each node: its shape over its mean."""
        with np.errstate(over="ignore"):
            return params[-1] * np.exp(-params[-self.n_params : -1] @ self.covariates)

    def value(self, params: Array, fitness: Array) -> float:
        """The log-density of the log-fitnesses, plus what integrating over them adds to its peak.

        With r a fitness over its mean, that is the sum of a (log r - r + 1) + G(a + d) - G(a).
        """
        shapes = self.shapes(params)
        deviations = _deviation(fitness / self.means(params))
        return float(shapes @ deviations + self._normaliser(params)[0].sum())

    def node_scores(self, params: Array, fitness: Array) -> Array:
        """Each node's part of the gradient of `value`, with a row for each parameter."""
        ratio = fitness / self.means(params)
        scores = self.loadings(params) * (ratio - 1)
        scores[-1] += _deviation(ratio) + self._normaliser(params)[1]
        return scores

    def added_to(
        self, joint: Quadratic, cross: Array, params: Array, fitness: Array
    ) -> tuple[Quadratic, Array]:
        """The derivatives of a likelihood that holds `value`, from those in its other parameters.

        `cross` has minus the derivatives across to each log-fitness, as a row for each parameter.
        """
        information = -self.curvature(params, fitness / self.means(params))
        information[-1, -1] -= self._normaliser(params)[2].sum()
        quadratic = Quadratic(
            joint.value,
            np.append(joint.score, self.node_scores(params, fitness).sum(axis=1)),
            linalg.block_diag(joint.information, information),
            np.append(joint.moments, abs(information.diagonal())),
        )
        return quadratic, np.vstack([cross, self.cross(params, fitness)])

    def cross(self, params: Array, fitness: Array) -> Array:
        """Minus the derivatives of `value` in each parameter, as a row, and each log-fitness."""
        ratio = fitness / self.means(params)
        cross = -self.loadings(params) * ratio
        cross[-1] += ratio - 1
        return cross

    def posterior(self, params: Array, exposure: Array) -> Array:
        """Rows for each node's log-likelihood, and the mean and variance of its fitness."""
        shapes, rates, count = self.shapes(params), self.rates(params), self.n_chosen
        log = special.gammaln(shapes + count) - special.gammaln(shapes)
        log -= shapes * np.log1p(exposure / rates) + count * np.log(rates + exposure)
        mean = (shapes + count) / (rates + exposure)
        return np.array([log, mean, mean / (rates + exposure)])

    def loadings(self, params: Array) -> Array:
        """The slope of a (log r - r + 1) in each parameter, through the mean, over r - 1."""
        return np.vstack([self.shapes(params) * self.covariates, -self.entry_links / params[-1]])

    def curvature(self, params: Array, ratio: Array) -> Array:
        """The second derivatives of the sum of a (log r - r + 1), which are linear in each r."""
        a, shapes, z = params[-1], self.shapes(params), self.covariates
        result = np.empty((self.n_params,) * 2)
        result[:-1, :-1] = -(shapes * ratio * z) @ z.T
        result[-1, :-1] = result[:-1, -1] = z @ (ratio * shapes / a - 1)
        result[-1, -1] = -(self.entry_links**2 / shapes).sum() / a**2
        return result

    def stirling_of_shapes(self, params: Array) -> Array:
        """`stirling` of each node's shape."""
        counts, of_node = self._distinct_counts[1]
        return stirling(params[-1] + counts)[:, of_node]

    def table(self, params: Array, is_certain: bool, posterior_shapes: Array) -> pd.DataFrame:
        """What a simulation draws from. If fitness `is_certain`, the shape is infinite."""
        if is_certain:
            params, posterior_shapes = np.append(params[:-1], np.inf), posterior_shapes + np.inf
        columns = {"prior_mean": self.means(params), "prior_shape": self.shapes(params)}
        return pd.DataFrame(columns | {"shape": posterior_shapes})

    def _normaliser(self, params: Array) -> Array:
        """For each node, G(a + d) - G(a) and its first two derivatives."""
        counts, of_node = self._distinct_counts[0]
        return stirling(params[-1] + counts)[:, of_node] - self.stirling_of_shapes(params)

    @cached_property
    def _distinct_counts(self) -> list[tuple[Array, ...]]:
        """The values of c + d and of c, and which each node has. Few differ, and G is dear."""
        counts = self.entry_links + self.n_chosen, self.entry_links
        return [np.unique(count, return_inverse=True) for count in counts]


def entries_help(data: ChoiceData, plain_params: Callable[[], Array]) -> bool:
    """Whether the prior should follow the entries, given the estimates without node effects.

    A node without an arrival is older than its ``age`` says. Where young nodes fade fast, that
    pulls the effect of degree down by about as much as the entries push it up, and to allow for
    the entries alone would leave the larger error.
    """
    utility = data.spec.utility
    if data.entries() is None or "age" not in utility.columns:
        return data.entries() is not None
    chosen = data.chosen_features(utility.columns)[0]
    rows = thin(len(data), N_EXAMPLES)
    examples, params = {name: chosen[name][rows] for name in utility.columns}, plain_params()
    young, older = (
        utility.log_weights(
            utility.matrix(examples | {"age": np.full(len(rows), age)}, len(rows)), params
        )[-1]
        for age in np.quantile(np.asarray(chosen["age"], np.float64), YOUNG_AGES)
    )
    with np.errstate(invalid="ignore"):
        return not np.median(young - older) > np.log(FAST_FADING)


def first_values(n_params: int) -> Array:
    """Where a search starts with that many parameters of a prior, which may be none."""
    return np.append(np.zeros(n_params), FIRST_SHAPE)[1:]


def with_prior(space: Parameterization, n_params: int) -> Parameterization:
    """`space`, and then that many parameters of a prior."""
    n_coefficients = max(n_params - 1, 0)
    space = space.plus(["effect of entry on fitness"] * n_coefficients, False, LOG_SCALE)
    return space.plus(["shape of the node effects"] * (n_params > 0), True, LOG_SCALE)


def _deviation(ratio: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.log(ratio) - (ratio - 1)


def stirling(x: Array) -> Array:
    """G(x) = log Gamma(x) - x log x + x and its first two derivatives, as rows.

    They come from Stirling's series where the terms would cancel.
    """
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
