"""The sums over pairs whose terms each belong to the source, to the target or to their cell."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Component
from netchoice.likelihood.kernels.pairs import BLOCK, Factors, Links, new_state, sweep
from netchoice.likelihood.operators import CANCELLED, UNDERFLOW
from netchoice.likelihood.weights import Weighed, Weights

#: Ill-conditioned sets are listed as cells, up to so many rows for each part. Beyond that the
#: likelihood has no value, which a search takes as a step too far.
MAX_EXACT_ROWS = 20_000_000


class Table(NamedTuple):
    """The values `x` of the terms with the coefficients `columns`, for some rows."""

    columns: Array
    x: Array


class Sums(NamedTuple):
    """By moment or node, relative to exp(`peak`): of w, of w x and, as `products`, of w x x'.

    `size` is that of all that was added and subtracted for the `total`.
    """

    peak: float
    total: Array
    gradient: Array
    products: Array
    size: Array


@dataclass(frozen=True, eq=False)
class FactoredPairs:
    """The pairs of some moments, with `k` terms; see `RowOperator` for what an operator does.

    Attributes
    ----------
    tables : list of Table
        For the rows of the sources, those of the targets, and the cells.
    parent, counts : ndarray
        For each cell, that of its strangers and whether it holds candidates.
    share : float
        What an ordered pair counts as.
    exact_rows : float
        About how many rows it takes to list the cells of one moment.
    """

    links: Links
    tables: list[Table]
    parent: Array
    counts: Array
    n_nodes: int
    k: int
    share: float
    exact_rows: float

    @property
    def n_sets(self) -> int:
        return len(self.links.node_begin) - 2

    n_rows = n_sets

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in (*self.links, *(table.x for table in self.tables)))

    def weigh(
        self, params: Array, components: list[Component], factors: list[Any], derivatives: bool
    ) -> Weighed:
        weights = FactoredWeights(self, params, derivatives)
        total, least = weights.total(None)
        fails = np.count_nonzero(~(total > least)) * self.exact_rows > MAX_EXACT_ROWS
        return Weighed(
            np.full(self.n_sets, np.nan if fails else weights.sums.peak), [weights], False
        )

    def sums(
        self,
        params: Array,
        order: int,
        fitness: Array | None = None,
        by: int = -1,
        length: Any = (),
    ) -> Sums:
        """With derivatives up to an `order`. `fitness` is the targets'; the rest is `sweep`'s."""
        peak, vectors = np.log(self.share), []
        for number, (columns, x) in enumerate(self.tables):
            utility = params[columns] @ x + (
                np.where(self.counts, 0, -np.inf) if number == 2 else 0
            )
            top = utility.max(initial=-1e300)
            peak, weight = peak + top, np.exp(utility - top)
            products = (weight * x[list(own)].prod(axis=0) for own in _monomials(len(x), order))
            vectors.append(np.column_stack(list(products)))
        width = BLOCK * -(-max(own.shape[1] for own in vectors[:2]) // BLOCK)
        ends = np.zeros((2, max(map(len, vectors[:2])) + 1, width))
        for own, vector in zip(ends, vectors, strict=False):
            own[: len(vector), : vector.shape[1]] = vector
        # A related pair takes the place of strangers. Cell 0 is that of no link.
        own = vectors[2]
        parent = own[self.parent] * (self.parent != np.arange(len(own)))[:, None]
        cells = np.pad(np.column_stack([own - parent, own[:, 0] + parent[:, 0]]), ((1, 0), (0, 0)))
        scale = np.ones((2, self.n_nodes))
        if fitness is not None:
            scale[1, : len(fitness)] = fitness
        factors = Factors(ends, cells, self._entries(order), scale)
        out = np.zeros((self.n_sets if by < 0 else self.n_nodes, factors.entry.shape[1]))
        work = new_state(self.links, factors), by, np.array(length, np.float64), out[0].copy()
        sweep(self.links, factors, *work, out)
        n = len(self._to_params) * bool(order)
        gradient = self._to_params[:n].T @ out[:, 1 : 1 + n].T if order else out[:, :0].T
        return Sums(peak, out[:, 0], gradient, out[:, 1 + n : -1], out[:, -1])

    def second_moments(self, sums: Sums, rate: Array) -> Array:
        """The sum of ``rate * w * x x'`` over the moments."""
        n = len(self._to_params)
        moments = np.zeros((n, n))
        moments[np.triu_indices(n)] = moments.T[np.triu_indices(n)] = rate @ sums.products
        return self._to_params.T @ moments @ self._to_params

    @property
    def _to_params(self) -> Array:
        """A row for each term of the three tables in turn, with 1 at its coefficient."""
        return np.eye(self.k)[np.concatenate([table.columns for table in self.tables])]

    def _entries(self, order: int) -> Array:
        sizes = [len(table.x) for table in self.tables]
        entries: list[list[int]] = []
        products = _monomials(sum(sizes), order)
        for first, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True):
            place = {own: q for q, own in enumerate(_monomials(size, order))}
            own = (
                tuple(a - first for a in terms if first <= a < first + size) for terms in products
            )
            entries.append([*(place[terms] for terms in own), len(place) * (len(entries) == 2)])
        return np.array(entries, np.uint32)


def _monomials(n_terms: int, order: int) -> list[tuple[int, ...]]:
    """The products of no term, of one and of two, up to this `order`."""
    terms = range(n_terms)
    return [own for size in range(order + 1) for own in combinations_with_replacement(terms, size)]


class FactoredWeights(Weights):
    """The weights of `pairs` at some parameters. One sweep gives all that is asked of them."""

    def __init__(self, pairs: FactoredPairs, params: Array, derivatives: bool) -> None:
        self.pairs, self.params, self.has_derivatives = pairs, params, derivatives
        self.sums = pairs.sums(params, 2 * derivatives)

    def total(self, fitness: Array | None) -> tuple[Array, Any]:
        return self.sums.total, CANCELLED * abs(self.sums.size) + UNDERFLOW

    def gradient_by_set(self, fitness: Array | None) -> Array:
        return self._in_full().gradient

    def moments(
        self, rate: Array, fitness: Array | None, observed: Array | None
    ) -> tuple[Array, Any]:
        return self.pairs.second_moments(self._in_full(), rate), 0.0

    def _in_full(self) -> Sums:
        if not self.has_derivatives:
            self.sums, self.has_derivatives = self.pairs.sums(self.params, 2), True
        return self.sums
