"""The gamma distribution of each node's fitness, before its choices are seen.

A node with an arrival time has Gamma(a, a), with mean 1 and the shape a. A node without one was on
offer for some time before it was seen. Given that, its exact prior is Gamma(a + c, a + E), where c
counts the links by which it entered and E is its exposure while unseen. Nobody knows E, so the
rate a + E is taken as a exp(-z g), with z the rank of the node's entry.

The parameters of the prior are the coefficients g and then a. They come last in every estimate.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg, special

from netchoice._types import Array
from netchoice.effects.block import LocalPrior, Prior
from netchoice.formula.terms import LOG_SCALE
from netchoice.likelihood.objective import Quadratic
from netchoice.optimize.parameters import Parameterization

#: The shape from which a search starts.
FIRST_SHAPE = 2.0


@dataclass(frozen=True)
class GammaPrior(Prior):
    """That prior, for nodes that were each chosen d = `n_chosen` times.

    `entry_links` is c for each node, and `covariates` has a row for each z.
    """

    n_chosen: Array
    entry_links: Array
    covariates: Array

    @classmethod
    def of(cls, n_chosen: Array, entries: pd.DataFrame | None, place: Array) -> GammaPrior:
        """Make the prior of nodes that have their `entries` at some `place`, or -1 for none.

        Without any entries it is Gamma(a, a) for all.
        """
        if entries is None:
            return cls(n_chosen, np.zeros(len(n_chosen)), np.zeros((0, len(n_chosen))))
        z = np.array([np.ones(len(entries)), 2 * entries["rank"] - 1])
        # Unless some nodes have arrivals, a common factor of all fitnesses is no part of the prior.
        varies = [
            entries["beside_arrivals"].any(),
            entries["rank"][entries["in_time"]].nunique() > 1,
        ]
        links = np.append(entries["links"].to_numpy(np.float64), 0.0)
        return cls(n_chosen, links[place], np.pad(z[varies], ((0, 0), (0, 1)))[:, place])

    def first_values(self) -> Array:
        return np.append(np.zeros(len(self.covariates)), FIRST_SHAPE)

    def extended(self, space: Parameterization) -> Parameterization:
        space = space.plus(["effect of entry on fitness"] * len(self.covariates), False, LOG_SCALE)
        return space.plus(["shape of the node effects"], True, LOG_SCALE)

    def at(self, params: Array, factor: Array) -> LocalPrior:
        return LocalPrior(self.value(params, factor), self.shapes(params), self.rates(params))

    def shapes(self, params: Array) -> Array:
        """Return each node's shape, at `params` that end with those of the prior."""
        return params[-1] + self.entry_links

    def means(self, params: Array) -> Array:
        """Return each node's mean."""
        with np.errstate(over="ignore"):
            factor = np.exp(params[-self.n_params : -1] @ self.covariates)
        return (1 + self.entry_links / params[-1]) * factor

    def rates(self, params: Array) -> Array:
        """Return each node's rate: its shape over its mean."""
        with np.errstate(over="ignore"):
            return params[-1] * np.exp(-params[-self.n_params : -1] @ self.covariates)

    def value(self, params: Array, fitness: Array) -> float:
        """The log-density of the log-fitnesses, plus what integrating over them adds to its peak.

        Let r be a fitness over its mean, A the shape of its prior and d its links. The value is
        the sum over the nodes of A (log r - r + 1) + G(A + d) - G(A), where G is `stirling`.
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
        """Return the coefficient of r - 1 in each parameter's score, by node."""
        return np.vstack([self.shapes(params) * self.covariates, -self.entry_links / params[-1]])

    def curvature(self, params: Array, ratio: Array) -> Array:
        """The second derivatives of the sum of A (log r - r + 1), which are linear in each r."""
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
        """For each node, G(A + d) - G(A) and its first two derivatives."""
        counts, of_node = self._distinct_counts[0]
        return stirling(params[-1] + counts)[:, of_node] - self.stirling_of_shapes(params)

    @cached_property
    def _distinct_counts(self) -> list[tuple[Array, ...]]:
        """The values of c + d and of c, and which each node has. Few differ, and G is dear."""
        counts = self.entry_links + self.n_chosen, self.entry_links
        return [np.unique(count, return_inverse=True) for count in counts]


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
