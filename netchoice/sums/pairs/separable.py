"""Risk sets of pairs whose weight is a product: of the source, of the target and of their cell.

No sum visits every pair; `sweep` has the method.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Component
from netchoice.sums.pairs.sweep import BLOCK, Factors, PairLinks, new_state, sweep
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

#: Ill-conditioned sets are listed as cells, up to so many rows for each part. Beyond that the
#: likelihood has no value, which a search takes as a step too far.
MAX_EXACT_ROWS = 20_000_000
#: So many sets of factors share a sweep. More would leave the processor's cache.
FACTORS_AT_ONCE = 16


class EndTerms(NamedTuple):
    """The values `x` of the terms with the coefficients `columns`, for some rows."""

    columns: Array
    x: Array


class PairSums(NamedTuple):
    """By moment or node, relative to exp(`peak`): of w, of w x and, as `products`, of w x x'.

    `size` is that of all that was added and subtracted for the `total`.
    """

    peak: float
    total: Array
    gradient: Array
    products: Array
    size: Array


@dataclass(frozen=True, eq=False)
class SeparablePairs(ChoiceRiskSets):
    """The pairs of some moments, with a set for each moment and `k` terms.

    Attributes
    ----------
    tables : list of EndTerms
        For the rows of the sources, those of the targets, and the cells.
    parent, counts : ndarray
        For each cell, that of its strangers and whether it holds candidates.
    share : float
        What an ordered pair counts as.
    exact_rows : float
        About how many rows it takes to list the cells of one moment.
    """

    links: PairLinks
    tables: list[EndTerms]
    parent: Array
    counts: Array
    n_nodes: int
    k: int
    share: float
    exact_rows: float

    @property
    def n_sets(self) -> int:
        return len(self.links.node_begin) - 2

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in (*self.links, *(table.x for table in self.tables)))

    def weigh(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        derivatives: bool,
    ) -> Weighed:
        weights = SeparableWeights(self, params, factors[0], derivatives)
        total, least = weights.total(factors[0])
        fails = np.count_nonzero(~(total > least)) * self.exact_rows > MAX_EXACT_ROWS
        return Weighed(np.full(self.n_sets, np.nan if fails else weights.sums.peak), [weights])

    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        sums = self.sums(np.zeros(self.k), 0, NodeFactors(target=nodes))
        return (np.exp(sums.peak) * sums.total).round().astype(np.int64)

    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        sums = self.sums(np.zeros(self.k), 0, NO_FACTORS, TARGET, weight)
        return np.exp(sums.peak) * sums.total[:n_nodes]

    def sums(
        self,
        params: Array,
        order: int,
        factors: NodeFactors = NO_FACTORS,
        end: int | None = None,
        length: Array | None = None,
    ) -> PairSums:
        """Sum by moment, with derivatives up to an `order` of 0, 1 or 2.

        Given an `end`, sum by the node there instead, over all moments, each times its `length`.
        """
        peak, of_ends, cells = self._vectors(params, order)
        given = self._factors(of_ends, cells, self._entries(order), [factors], end)
        out, n = self._swept(given, end, length), len(self._to_params) * bool(order)
        gradient = self._to_params[:n].T @ out[:, 1 : 1 + n].T if order else out[:, :0].T
        return PairSums(peak, out[:, 0], gradient, out[:, 1 + n : -1], out[:, -1])

    def totals_by_node(
        self, params: Array, factors: Sequence[NodeFactors], end: int, length: Array
    ) -> tuple[Array, Array]:
        """Return the ``total`` of `sums` by node as a row for each of some `factors`, and a size.

        The factors share a sweep, each in an entry of the vectors. The size is that of the first.
        """
        (_, of_ends, cells), totals, sizes = self._vectors(params, 0), [], []
        for first in range(0, len(factors), FACTORS_AT_ONCE):
            m = len(some := factors[first : first + FACTORS_AT_ONCE])
            entries = np.array([[*range(m), 0], [*range(m), 0], [0] * m + [1]], np.uint32)
            vectors = [np.repeat(weight, m, axis=1) for weight in of_ends]
            out = self._swept(self._factors(vectors, cells, entries, some, end), end, length)
            totals.append(out[:, :-1].T)
            sizes.append(out[:, -1])
        return np.vstack(totals), sizes[0]

    def _vectors(self, params: Array, order: int) -> tuple[float, list[Array], Array]:
        """Return the peak, the vectors of the rows at each end, and those of the cells."""
        peak, vectors = np.log(self.share), []
        for x, utility in self._utilities(params):
            top = utility.max(initial=-1e300)
            peak, weight = peak + top, np.exp(utility - top)
            products = [weight * x[list(terms)].prod(axis=0) for terms in _monomials(len(x), order)]
            vectors.append(np.column_stack(products))
        *of_ends, of_cells = vectors
        # A related pair takes the place of strangers. Cell 0 is that of no link.
        parent = of_cells[self.parent] * (self.parent != np.arange(len(of_cells)))[:, None]
        cells = np.zeros((1 + len(of_cells), 1 + of_cells.shape[1]))
        cells[1:, :-1], cells[1:, -1] = of_cells - parent, of_cells[:, 0] + parent[:, 0]
        return peak, of_ends, cells

    def _factors(
        self,
        of_ends: list[Array],
        cells: Array,
        entries: Array,
        factors: Sequence[NodeFactors],
        end: int | None,
    ) -> Factors:
        """Lay out a sweep. Each entry has `factors` of its own, or else the last."""
        width = BLOCK * -(-max(vector.shape[1] for vector in of_ends) // BLOCK)
        ends = np.zeros((2, max(map(len, of_ends)) + 1, width))
        for padded, vector in zip(ends, of_ends, strict=True):
            padded[: len(vector), : vector.shape[1]] = vector
        scale = np.ones((2, self.n_nodes, width))
        for q, at_ends in enumerate(factors):
            for at, by_node in enumerate(at_ends):
                if by_node is not None and at != end:
                    scale[at, : len(by_node), q:] = by_node[:, None]
        return Factors(ends, cells, entries, scale)

    def _swept(self, given: Factors, end: int | None, length: Array | None) -> Array:
        out = np.zeros((self.n_sets if end is None else self.n_nodes, given.entry.shape[1]))
        state, lengths = (
            new_state(self.links, given),
            np.array(() if length is None else length, float),
        )
        sweep(self.links, given, state, -1 if end is None else end, lengths, out[0].copy(), out)
        return out

    def peak(self, params: Array) -> float:
        """Return the utility that `sums` are relative to."""
        tops = (utility.max(initial=-1e300) for _, utility in self._utilities(params))
        return float(sum(tops, np.log(self.share)))

    def _utilities(self, params: Array) -> Iterator[tuple[Array, Array]]:
        are_live = np.True_, np.True_, self.counts != 0
        for (columns, x), live in zip(self.tables, map(np.asarray, are_live), strict=True):
            yield x, params[columns] @ x + np.where(live, 0, -np.inf)

    def second_moments(self, sums: PairSums, rate: Array) -> Array:
        """The sum of ``rate * w * x x'`` over the moments."""
        n = len(self._to_params)
        moments = np.zeros((n, n))
        moments[np.triu_indices(n)] = moments.T[np.triu_indices(n)] = rate @ sums.products
        return self._to_params.T @ moments @ self._to_params

    @cached_property
    def _to_params(self) -> Array:
        """A row for each term of the three tables in turn, with 1 at its coefficient."""
        return np.eye(self.k)[np.concatenate([table.columns for table in self.tables])]

    def _entries(self, order: int) -> Array:
        sizes = [len(table.x) for table in self.tables]
        entries: list[list[int]] = []
        products = _monomials(sum(sizes), order)
        for first, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True):
            place = {monomial: q for q, monomial in enumerate(_monomials(size, order))}
            positions = (
                tuple(a - first for a in terms if first <= a < first + size) for terms in products
            )
            entries.append(
                [*(place[terms] for terms in positions), len(place) * (len(entries) == 2)]
            )
        return np.array(entries, np.uint32)


def _monomials(n_terms: int, order: int) -> list[tuple[int, ...]]:
    """The products of no term, of one and of two, up to this `order`."""
    terms = range(n_terms)
    return [
        monomial
        for size in range(order + 1)
        for monomial in combinations_with_replacement(terms, size)
    ]


class SeparableWeights(Weights):
    """The weights of `pairs` at some parameters. `sums` are those of the latest sweep by moment."""

    def __init__(
        self, pairs: SeparablePairs, params: Array, factors: NodeFactors, derivatives: bool
    ) -> None:
        self.pairs, self.params = pairs, params
        self._factors, self._order = factors, 2 * derivatives
        self.sums = pairs.sums(params, self._order, factors)

    def total(self, factors: NodeFactors) -> Totals:
        sums = self._swept(factors, 0)
        return Totals(sums.total, CANCELLED * abs(sums.size) + UNDERFLOW)

    def gradient_by_set(self, factors: NodeFactors) -> Array:
        return self._swept(factors, 2).gradient

    def moments(self, rate: Array, factors: NodeFactors, observed: Array | None) -> Moments:
        return Moments(self.pairs.second_moments(self._swept(factors, 2), rate))

    def by_set(self, changes: Array, factors: NodeFactors, end: int) -> Array:
        sums = [self.pairs.sums(self.params, 0, factors.with_end(end, x)).total for x in changes]
        return np.reshape(sums, (len(changes), self.pairs.n_sets))

    def by_node(self, rates: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        sums = [self.pairs.sums(self.params, 0, factors, end, x).total[:n_nodes] for x in rates]
        return np.reshape(sums, (len(rates), n_nodes))

    def gradient_by_node(self, rate: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        return self.pairs.sums(self.params, 1, factors, end, rate).gradient[:, :n_nodes]

    def _swept(self, factors: NodeFactors, order: int) -> PairSums:
        if order > self._order or not factors.are(self._factors):
            self.sums = self.pairs.sums(self.params, order, factors)
            self._factors, self._order = factors, order
        return self.sums
