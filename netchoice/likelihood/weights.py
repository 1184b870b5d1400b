"""One addend of the weights of a block's candidates, and the sums that a likelihood takes of it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Component
from netchoice.likelihood.kernels.rows import gram


class Weights:
    """The weights w = exp(utility - peak), with the utility's gradient x.

    `fitness`, where given, is a further factor for each node.
    """

    def total(self, fitness: Array | None) -> tuple[Array, Any]:
        """``N @ w``, and the least sum that would be well-conditioned."""
        raise NotImplementedError

    def gradient_by_set(self, fitness: Array | None) -> Array:
        """``N @ (w * x)``, with a row for each parameter."""
        raise NotImplementedError

    def moments(
        self, rate: Array, fitness: Array | None, observed: Array | None
    ) -> tuple[Array, Any]:
        """The sum of ``rate * w * x x'``, with a `rate` for each set; and that of the utility's
        second derivatives, less their sum by the links `observed` in each row (0 if None)."""
        raise NotImplementedError

    def by_set(self, factors: Array) -> Array:
        """``N @ w`` with each row of `factors` as the fitness."""
        raise NotImplementedError

    def by_node(self, rates: Array, n_nodes: int) -> Array:
        """For each row of `rates` by set, and each node, the sum of ``rate * w``."""
        raise NotImplementedError

    def gradient_by_node(self, rate: Array, n_nodes: int) -> Array:
        """For each parameter and node, the sum of ``rate * w * x``."""
        raise NotImplementedError


class Weighed(NamedTuple):
    """The `weights` of each component, the `peak` of each set, and whether one may be `hidden`."""

    peak: Array
    weights: list[Weights]
    hidden: Any


class StoredWeights(Weights):
    """Weights that have a row each, as `values`."""

    def __init__(self, operator: Any, component: Component, peak: Array) -> None:
        self.operator, self.component = operator, component
        self.values = operator.weights(component.utility, peak)

    def total(self, fitness: Array | None) -> tuple[Array, Any]:
        return self.operator.total(self.values, fitness)

    def gradient_by_set(self, fitness: Array | None) -> Array:
        return self.operator.by_set(self.values, self.component.gradient, fitness)

    def moments(
        self, rate: Array, fitness: Array | None, observed: Array | None
    ) -> tuple[Array, Any]:
        expected, own = self.values * self.operator.by_row(rate, fitness), self.component
        flat = observed is None or own.curvature is None
        return gram(own.gradient, expected), 0.0 if flat else own.curvature(expected - observed)  # type: ignore[misc]

    def by_set(self, factors: Array) -> Array:
        sums = [self.operator.plain_sum(self.values, factor) for factor in factors]
        return np.reshape(sums, (len(factors), self.operator.n_sets))

    def by_node(self, rates: Array, n_nodes: int) -> Array:
        sums = [self.operator.by_node(rate, self.values, n_nodes) for rate in rates]
        return np.reshape(sums, (len(rates), n_nodes))

    def gradient_by_node(self, rate: Array, n_nodes: int) -> Array:
        out = np.zeros((len(self.component.gradient), n_nodes))
        for row, term in zip(out, self.component.gradient, strict=True):
            if term.any():
                row[:] = self.operator.by_node(rate, self.values * term, n_nodes)
        return out


class OfStoredRows:
    """What all operators do alike whose rows have their utilities in arrays."""

    def weigh(
        self: Any, params: Array, components: list[Component], factors: list[Any], derivatives: bool
    ) -> Weighed:
        """The weights at `params`. The rest says what will be asked of them, as a hint."""
        peak = np.maximum.reduce([self.peak(c.utility) for c in components], initial=-1e300)
        weights: list[Weights] = [StoredWeights(self, own, peak) for own in components]
        return Weighed(peak, weights, self.may_hide(components[-1].arguments))

    def not_finite(self: Any, params: Array) -> Array:
        """For each set, whether a candidate without a row has a utility that is not finite."""
        return np.zeros(self.n_sets, bool)


def linked_rivals(operator: Any, chosen: Array, rows: Array, n_nodes: int) -> tuple[Array, Array]:
    """`RowOperator.rivals` for an operator that does not list its candidates."""
    # Spread out from one chosen node at a time. Nearly always the first reaches all.
    group, left = np.arange(n_nodes), chosen >= 0
    while left.any():
        first = chosen[left.argmax()]
        members = np.arange(n_nodes) == first
        while (new := left & (operator.count(rows, members) > 0)).any():
            members |= operator.offers(new * 1.0, rows, n_nodes) > 0
            left &= ~new
        group[members] = first
    return np.arange(n_nodes), group
