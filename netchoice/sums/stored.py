"""What the methods share that keep a utility for each row: rows of candidates, and cells."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from netchoice._types import Array
from netchoice.formula.steepness import Argument
from netchoice.formula.terms import Component
from netchoice.sums.risk_sets import (
    NO_SOURCES,
    SOURCE,
    ChoiceRiskSets,
    Moments,
    NodeFactors,
    Totals,
    Weighed,
    Weights,
)
from netchoice.sums.rows.kernels import gram


class StoredRows(ChoiceRiskSets):
    """Risk sets as a matrix N of candidates by set and row, which can be multiplied by.

    Values come by row, in shape (n_rows,). `target`, if given, is a further factor for each node.
    """

    n_rows: int

    @abstractmethod
    def peak(self, utility: Array) -> Array:
        """Return a bound on the utilities of each set."""

    @abstractmethod
    def weights(self, utility: Array, peak: Array) -> Array:
        """Return the exponential of each row's utility less its set's peak."""

    @abstractmethod
    def plain_sum(self, weight: Array, target: Array | None) -> Array:
        """Return ``N @ weight``."""

    @abstractmethod
    def by_set(self, weight: Array, x: Array, target: Array | None = None) -> Array:
        """Return ``N @ (weight * x)``, with a row for each row of `x`."""

    @abstractmethod
    def by_row(self, weight: Array, target: Array | None = None) -> Array:
        """Return ``N.T @ weight``, for a `weight` of each set."""

    @abstractmethod
    def by_node(self, weight: Array, value: Array, n_nodes: int) -> Array:
        """For each node, sum over the sets that hold it their `weight` times its row's `value`."""

    @abstractmethod
    def centred(self, x: Array, chosen: Array, set_of: Array) -> Array:
        """Subtract from `x` a value near that of the chosen, so variances keep their digits."""

    @abstractmethod
    def in_use(self, sets: Array) -> Array:
        """Mark the rows that describe a candidate of the `sets` that are true."""

    @property
    def sources(self) -> Array:
        """The source of each row, if the candidates are pairs that have a row each."""
        raise NotImplementedError(NO_SOURCES)

    def total(self, weight: Array, target: Array | None = None) -> Totals:
        """Return `plain_sum`, with the least values that would be well-conditioned."""
        return Totals(self.plain_sum(weight, target))

    def interpolates(self, x: Array, tolerance: float) -> bool:
        """Say whether `x` is smooth within every cell."""
        return True

    def may_hide(self, arguments: Sequence[Argument]) -> Array | bool:
        """Mark the sets in which a function of the `arguments` may peak between its knots."""
        return False

    def weigh(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        derivatives: bool,
    ) -> Weighed:
        peak = np.maximum.reduce([self.peak(c.utility) for c in components], initial=-1e300)
        weights = [StoredWeights(self, component, peak) for component in components]
        return Weighed(peak, weights, self.may_hide(components[-1].arguments))


class StoredWeights(Weights):
    """Weights that have a row each, as `values`."""

    def __init__(self, rows: StoredRows, component: Component, peak: Array) -> None:
        self.rows, self.component = rows, component
        self.values = rows.weights(component.utility, peak)

    def total(self, factors: NodeFactors) -> Totals:
        return self.rows.total(self._with_sources(factors), factors.target)

    def gradient_by_set(self, factors: NodeFactors) -> Array:
        values = self._with_sources(factors)
        return self.rows.by_set(values, self.component.gradient, factors.target)

    def moments(self, rate: Array, factors: NodeFactors, observed: Array | None) -> Moments:
        expected = self._with_sources(factors) * self.rows.by_row(rate, factors.target)
        second, curvature = gram(self.component.gradient, expected), self.component.curvature
        if observed is None or curvature is None:
            return Moments(second)
        return Moments(second, curvature(expected - observed))

    def by_set(self, changes: Array, factors: NodeFactors, end: int) -> Array:
        moved = (factors.with_end(end, change) for change in changes)
        sums = [self.rows.plain_sum(self._with_sources(f), f.target) for f in moved]
        return np.reshape(sums, (len(changes), self.rows.n_sets))

    def by_node(self, rates: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        sums = [self._by_node(rate, self.values, factors, end, n_nodes) for rate in rates]
        return np.reshape(sums, (len(rates), n_nodes))

    def gradient_by_node(self, rate: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        out = np.zeros((len(self.component.gradient), n_nodes))
        for row, term in zip(out, self.component.gradient, strict=True):
            if term.any():
                row[:] = self._by_node(rate, self.values * term, factors, end, n_nodes)
        return out

    def _by_node(
        self, rate: Array, values: Array, factors: NodeFactors, end: int, n_nodes: int
    ) -> Array:
        rows = self.rows
        if end == SOURCE:
            return np.bincount(rows.sources, values * rows.by_row(rate, factors.target), n_nodes)
        if factors.source is not None:
            values = values * factors.source[rows.sources]
        return rows.by_node(rate, values, n_nodes)

    def _with_sources(self, factors: NodeFactors) -> Array:
        """Return `values`, each times the factor of its source."""
        if factors.source is None:
            return self.values
        return self.values * factors.source[self.rows.sources]
