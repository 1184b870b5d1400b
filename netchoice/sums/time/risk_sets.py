"""The risk sets of a rate. Each part of the time at risk is one set, whose sum is an integral."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Component
from netchoice.sums.pairs.products import PairSums, PairWeights, ProductPairs
from netchoice.sums.risk_sets import (
    Cancelled,
    Moments,
    NodeFactors,
    RateRiskSets,
    Totals,
    Weighed,
    Weights,
)
from netchoice.sums.rows.kernels import gram
from netchoice.sums.time.pieces import Cuts
from netchoice.sums.time.quadrature import Mesh

#: An integral is ill-conditioned below this share of what was added and subtracted for it.
CANCELLED_INTEGRAL = 1e-6

#: Given a mesh, values of shape (m, n_rows) on it, an end and a number of nodes, this integrates
#: the values for each node at that end.
NodeIntegrals = Callable[[Mesh, Array, int, int], Array]


class MeshRates(NamedTuple):
    """A `mesh` that suits some parameters, with each row's `utility` and its `rate` in a tick."""

    mesh: Mesh
    utility: Component
    rate: Array
    is_rough: bool


@dataclass
class OnMesh(RateRiskSets):
    """Some time at risk as a `mesh`, with `unit` ticks to the unit of time.

    `peaks` gives the cuts that a nonlinear utility needs at some parameters.
    """

    mesh: Mesh
    unit: float
    peaks: Callable[[Array], Cuts] | None

    @property
    def n_sets(self) -> int:
        return 1

    @property
    def nbytes(self) -> int:
        return self.mesh.nbytes

    def where_not_finite(self, params: Array) -> Array | None:
        bad = ~np.isfinite(self.mesh.rates(params).utility) & (self.mesh.offset > -np.inf)
        return self.mesh.x[: len(self.mesh.utility.inputs), bad.argmax()] if bad.any() else None

    def rates(self, params: Array, level: float = 0.0) -> MeshRates:
        """Refine the mesh for `params`, and give its rates times exp(`level`)."""
        first = self.mesh if self.peaks is None else self.mesh.cut(self.peaks(params))
        mesh, utility, is_exact = first.refined(params)
        # The next parameters will need much the same, unless a peak moves with them.
        if is_exact and first is self.mesh:
            self.mesh = mesh
        return MeshRates(mesh, utility, np.exp(utility.utility + level) / self.unit, not is_exact)


@dataclass
class CellExposure(OnMesh):
    """Time at risk by cell of pairs. `nodes` has the cells' nodes, at the ends kept apart."""

    nodes: dict[int, Array]
    node_integrals: NodeIntegrals

    def weigh(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        derivatives: bool,
    ) -> Weighed:
        rates = self.rates(params)
        return Weighed(np.zeros(1), [CellIntegrals(self, rates)], rates.is_rough)

    def by_gap(self, params: Array, factors: NodeFactors, times: Array) -> Array:
        rates = self.rates(params)
        rate = self.scaled(rates, factors)
        return rates.mesh.by_gap(np.vstack([rate, rates.utility.gradient * rate]), times)

    def scaled(self, rates: MeshRates, factors: NodeFactors) -> Array:
        """Return the rate of each row, times the factors of its nodes."""
        rate = rates.rate
        for end, by_node in enumerate(factors):
            if by_node is not None:
                rate = rate * by_node[self.nodes[end][rates.mesh.cell]]
        return rate


class CellIntegrals(Weights):
    """The weights of a `CellExposure` at some parameters."""

    def __init__(self, exposure: CellExposure, rates: MeshRates) -> None:
        self.exposure, self.rates, self.x = exposure, rates, rates.utility.gradient
        self._last: tuple[NodeFactors, Array] | None = None

    def total(self, factors: NodeFactors) -> Totals:
        return Totals(self._mass(factors).sum(keepdims=True))

    def gradient_by_set(self, factors: NodeFactors) -> Array:
        return (self.x @ self._mass(factors))[:, None]

    def moments(self, rate: Array, factors: NodeFactors, observed: Array | None) -> Moments:
        mass, curvature = self._mass(factors), self.rates.utility.curvature
        of_utility = 0.0 if observed is None or curvature is None else curvature(mass)
        return Moments(rate[0] * gram(self.x, mass), rate[0] * of_utility)

    def by_node(self, rates: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        return rates * self._by_node(np.ones((1, 1)), factors, end, n_nodes)

    def gradient_by_node(self, rate: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        return rate[0] * self._by_node(self.x, factors, end, n_nodes)

    def _by_node(self, x: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        rate = self.exposure.scaled(self.rates, factors.with_end(end, None))
        return self.exposure.node_integrals(self.rates.mesh, x * rate, end, n_nodes)

    def _mass(self, factors: NodeFactors) -> Array:
        """Return the events that each row expects."""
        if self._last is None or not factors.are(self._last[0]):
            self._last = (
                factors,
                self.exposure.scaled(self.rates, factors) * self.rates.mesh.exposure,
            )
        return self._last[1]


@dataclass
class SeparableExposure(OnMesh):
    """Time at risk by moment. The terms of the mesh multiply the sums over the moment's `pairs`."""

    pairs: ProductPairs

    @property
    def nbytes(self) -> int:
        return self.mesh.nbytes + self.pairs.nbytes

    def weigh(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        derivatives: bool,
    ) -> Weighed:
        rates = self.rates(params, (weights := self.pairs.at(params)).peak)
        return Weighed(np.zeros(1), [SeparableIntegrals(weights, rates)], rates.is_rough)

    def by_gap(self, params: Array, factors: NodeFactors, times: Array) -> Array:
        # The sums over pairs hold for whole pieces, so none may straddle a time.
        weights, fine = self.pairs.at(params), self.rates(params).mesh
        pieces = fine.pieces.cut([(np.zeros(self.pairs.n_sets), times)])
        mesh = Mesh.of(pieces, fine.design, fine.utility, True)
        weights, moment = weights.on(mesh)
        sums, utility = weights.sums(1, factors), mesh.rates(params)
        rate = np.exp(utility.utility + weights.peak) / self.unit
        total = rate * sums.total[moment]
        gradient = utility.gradient * total + rate * sums.gradient[:, moment]
        return mesh.by_gap(np.vstack([total, gradient]), times)


class SeparableIntegrals(Weights):
    """The weights of a `SeparableExposure` at some parameters.

    A term x is that of the mesh plus that of the pair. `length` is each moment's integral over the
    mesh, by which its sums over pairs are multiplied.
    """

    def __init__(self, weights: PairWeights, rates: MeshRates) -> None:
        self.weights, self.moment = weights.on(rates.mesh)
        self.x, self.mass = rates.utility.gradient, rates.rate * rates.mesh.exposure
        self.length = self._by_moment(1.0)
        self._last: tuple[NodeFactors, int | None, int, PairSums] | None = None

    def total(self, factors: NodeFactors) -> Totals:
        return Totals(np.array([self.length @ self._sums(factors).total]))

    def gradient_by_set(self, factors: NodeFactors) -> Array:
        sums = self._sums(factors)
        return (self.x @ (self.mass * sums.total[self.moment]) + sums.gradient @ self.length)[
            :, None
        ]

    def moments(self, rate: Array, factors: NodeFactors, observed: Array | None) -> Moments:
        sums = self._sums(factors)
        cross = (sums.gradient[:, self.moment] * self.mass) @ self.x.T
        of_mesh = gram(self.x, self.mass * sums.total[self.moment])
        of_pairs = self.weights.pairs.second_moments(sums, self.length)
        return Moments(rate[0] * (of_mesh + of_pairs + cross + cross.T))

    def by_node(self, rates: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        return rates * self._sums(factors, end, 0).total[:n_nodes]

    def gradient_by_node(self, rate: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        sums = self._sums(factors, end, 1)
        gradient = sums.gradient.copy()
        for row, x in zip(gradient, self.x, strict=True):
            if (x == x[:1]).all():
                row += x[:1].sum() * sums.total
            else:
                row += self.weights.sums(0, factors, end, self._by_moment(x)).total
        return rate[0] * gradient[:, :n_nodes]

    def by_node_at(
        self, rate: Array, factors: Sequence[NodeFactors], end: int, n_nodes: int
    ) -> Array:
        if len(factors) == 1:
            return self.by_node(rate[None], factors[0], end, n_nodes)
        totals, size = self.weights.totals_by_node(factors, end, self.length)
        if totals[0].sum() < CANCELLED_INTEGRAL * size.sum():
            raise Cancelled
        return rate * totals[:, :n_nodes]

    def _by_moment(self, values: Array | float) -> Array:
        return np.bincount(self.moment, values * self.mass, self.weights.n_moments)

    def _sums(self, factors: NodeFactors, end: int | None = None, order: int = 2) -> PairSums:
        """Sweep once for all that is asked: by moment, or by the node at an `end`."""
        last = self._last
        if last is None or end != last[1] or order > last[2] or not factors.are(last[0]):
            sums = self.weights.sums(order, factors, end, self.length)
            count = self.length if end is None else np.ones(len(sums.total))
            if count @ sums.total < CANCELLED_INTEGRAL * (count @ sums.size):
                raise Cancelled
            self._last = last = factors, end, order, sums
        return last[3]
