"""Risk sets of pairs whose weight is a product: of the source, of the target and of their cell.

No sum visits every pair. `sums.pairs.sweep` has the method for factors that hold between events,
and `sums.curves` the method for factors that move with time.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Component
from netchoice.sums.risk_sets import (
    CANCELLED,
    NO_FACTORS,
    TARGET,
    UNDERFLOW,
    ChoiceRiskSets,
    Moments,
    NodeFactors,
    Totals,
    Weighed,
    Weights,
)
from netchoice.sums.time.quadrature import Mesh

#: After the two ends, what else a term can belong to.
CELL, MOMENT = 2, 3

#: Ill-conditioned sets are listed as cells, up to so many rows for each part. Beyond that the
#: likelihood has no value, which a search takes as a step too far.
MAX_EXACT_ROWS = 20_000_000


class PairSums(NamedTuple):
    """By moment or node, relative to the peak: of w, of w x and, as `products`, of w x x'.

    `size` is that of all that was added and subtracted for the `total`.
    """

    total: Array
    gradient: Array
    products: Array
    size: Array


class PairShape(NamedTuple):
    """The pairs of `n_moments` moments among `n_nodes` nodes have `k` terms.

    Attributes
    ----------
    columns : list of ndarray
        The terms of the sources, those of the targets, and those of the cells.
    share : float
        What an ordered pair counts as.
    exact_rows : float
        About how many rows it takes to list the cells of one moment.
    """

    columns: list[Array]
    k: int
    n_moments: int
    n_nodes: int
    share: float
    exact_rows: float


@dataclass(frozen=True, eq=False)
class ProductPairs(ChoiceRiskSets):
    """Pairs of some `shape`, with a set for each moment."""

    shape: PairShape

    @abstractmethod
    def at(self, params: Array) -> PairWeights:
        """Return the weights at some parameters."""

    @property
    def n_sets(self) -> int:
        return self.shape.n_moments

    def weigh(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        derivatives: bool,
    ) -> Weighed:
        weights = self.at(params)
        weights.by_moment(factors[0], 2 * derivatives)
        total, least = weights.total(factors[0])
        fails = np.count_nonzero(~(total > least)) * self.shape.exact_rows > MAX_EXACT_ROWS
        return Weighed(np.full(self.n_sets, np.nan if fails else weights.peak), [weights])

    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        weights = self.at(np.zeros(self.shape.k))
        sums = weights.sums(0, NodeFactors(target=nodes))
        return (np.exp(weights.peak) * sums.total).round().astype(np.int64)

    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        weights = self.at(np.zeros(self.shape.k))
        return np.exp(weights.peak) * weights.sums(0, NO_FACTORS, TARGET, weight).total[:n_nodes]

    def entries(self, order: int) -> Array:
        """For each product of up to `order` terms, its entry in the vector of each factor.

        The last sum is that of the sizes, which follow the products in the vector of a cell.
        """
        sizes = [len(columns) for columns in self.shape.columns]
        entries: list[list[int]] = []
        products = monomials(sum(sizes), order)
        for first, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True):
            place = {monomial: q for q, monomial in enumerate(monomials(size, order))}
            positions = (
                tuple(a - first for a in terms if first <= a < first + size) for terms in products
            )
            entries.append(
                [*(place[terms] for terms in positions), len(place) * (len(entries) == CELL)]
            )
        return np.array(entries, np.uint32)

    def as_sums(self, by_entry: Array, order: int) -> PairSums:
        """Name the columns of some sums, which are in the order of `entries`."""
        n = len(self._to_params) * bool(order)
        gradient = self._to_params[:n].T @ by_entry[:, 1 : 1 + n].T if order else by_entry[:, :0].T
        return PairSums(by_entry[:, 0], gradient, by_entry[:, 1 + n : -1], by_entry[:, -1])

    def second_moments(self, sums: PairSums, rate: Array) -> Array:
        """The sum of ``rate * w * x x'`` over the moments."""
        n = len(self._to_params)
        moments = np.zeros((n, n))
        moments[np.triu_indices(n)] = moments.T[np.triu_indices(n)] = rate @ sums.products
        return self._to_params.T @ moments @ self._to_params

    @cached_property
    def _to_params(self) -> Array:
        """A row for each term of the three factors in turn, with 1 at its coefficient."""
        return np.eye(self.shape.k)[np.concatenate(self.shape.columns)]


def monomials(n_terms: int, order: int) -> list[tuple[int, ...]]:
    """The products of no term, of one and of two, up to this `order`."""
    terms = range(n_terms)
    return [
        monomial
        for size in range(order + 1)
        for monomial in combinations_with_replacement(terms, size)
    ]


class PairWeights(Weights):
    """The weights of some `pairs` at some parameters, relative to exp(`peak`)."""

    def __init__(self, pairs: ProductPairs, peak: float) -> None:
        self.pairs, self.peak, self.n_moments = pairs, peak, pairs.n_sets
        self._last: tuple[NodeFactors, int, PairSums] | None = None

    @abstractmethod
    def sums(
        self, order: int, factors: NodeFactors, end: int | None = None, length: Array | None = None
    ) -> PairSums:
        """Sum by moment, with derivatives up to an `order` of 0, 1 or 2.

        Given an `end`, sum by the node there instead, over all moments, each times its `length`.
        """

    @abstractmethod
    def on(self, mesh: Mesh) -> tuple[PairWeights, Array]:
        """Return the weights for integrals over a `mesh` of time, and the moment of each row."""

    def totals_by_node(
        self, factors: Sequence[NodeFactors], end: int, length: Array
    ) -> tuple[Array, Array]:
        """Return the ``total`` of `sums` by node for each of some `factors`, and the first size."""
        sums = [self.sums(0, given, end, length) for given in factors]
        return np.array([found.total for found in sums]), sums[0].size

    def by_moment(self, factors: NodeFactors, order: int) -> PairSums:
        """Return the `sums` by moment, which are made once for all that is asked of them."""
        if self._last is None or order > self._last[1] or not factors.are(self._last[0]):
            self._last = factors, order, self.sums(order, factors)
        return self._last[2]

    def total(self, factors: NodeFactors) -> Totals:
        sums = self.by_moment(factors, 0)
        return Totals(sums.total, CANCELLED * abs(sums.size) + UNDERFLOW)

    def gradient_by_set(self, factors: NodeFactors) -> Array:
        return self.by_moment(factors, 2).gradient

    def moments(self, rate: Array, factors: NodeFactors, observed: Array | None) -> Moments:
        return Moments(self.pairs.second_moments(self.by_moment(factors, 2), rate))

    def by_set(self, changes: Array, factors: NodeFactors, end: int) -> Array:
        sums = [self.sums(0, factors.with_end(end, x)).total for x in changes]
        return np.reshape(sums, (len(changes), self.pairs.n_sets))

    def by_node(self, rates: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        sums = [self.sums(0, factors, end, x).total[:n_nodes] for x in rates]
        return np.reshape(sums, (len(rates), n_nodes))

    def gradient_by_node(self, rate: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        return self.sums(1, factors, end, rate).gradient[:, :n_nodes]
