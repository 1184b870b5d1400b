"""Pairs whose weight is a product of factors that hold between events, summed by a `sweep`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netchoice._types import Array
from netchoice.sums.pairs.products import PairSums, PairWeights, ProductPairs, monomials
from netchoice.sums.pairs.sweep import BLOCK, Factors, PairLinks, new_state, sweep
from netchoice.sums.risk_sets import NodeFactors
from netchoice.sums.time.quadrature import Mesh

#: So many sets of factors share a sweep. More would leave the processor's cache.
FACTORS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class SeparablePairs(ProductPairs):
    """Pairs that are joined by `links`.

    Attributes
    ----------
    tables : list of ndarray
        The terms of the rows of the sources, of those of the targets, and of the cells.
    parent, counts : ndarray
        For each cell, that of its strangers and whether it holds candidates.
    """

    links: PairLinks
    tables: list[Array]
    parent: Array
    counts: Array

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in (*self.links, *self.tables))

    def at(self, params: Array) -> PairWeights:
        return SeparableWeights(self, params)


class SeparableWeights(PairWeights):
    """The weights of `SeparablePairs`."""

    pairs: SeparablePairs

    def __init__(self, pairs: SeparablePairs, params: Array) -> None:
        peak, self._weights = np.log(pairs.shape.share), []
        offsets = 0.0, 0.0, np.where(pairs.counts, 0, -np.inf)
        for columns, x, offset in zip(pairs.shape.columns, pairs.tables, offsets, strict=True):
            top = (utility := params[columns] @ x + offset).max(initial=-1e300)
            peak += top
            self._weights.append(np.exp(utility - top))
        super().__init__(pairs, float(peak))

    def sums(
        self, order: int, factors: NodeFactors, end: int | None = None, length: Array | None = None
    ) -> PairSums:
        given = self._factors(*self._vectors(order), self.pairs.entries(order), [factors], end)
        return self.pairs.as_sums(self._swept(given, end, length), order)

    def on(self, mesh: Mesh) -> tuple[PairWeights, Array]:
        return self, mesh.cell

    def totals_by_node(
        self, factors: Sequence[NodeFactors], end: int, length: Array
    ) -> tuple[Array, Array]:
        # The factors share a sweep, each in an entry of the vectors.
        (of_ends, cells), totals, sizes = self._vectors(0), [], []
        for first in range(0, len(factors), FACTORS_AT_ONCE):
            m = len(some := factors[first : first + FACTORS_AT_ONCE])
            entries = np.array([[*range(m), 0], [*range(m), 0], [0] * m + [1]], np.uint32)
            vectors = [np.repeat(weight, m, axis=1) for weight in of_ends]
            out = self._swept(self._factors(vectors, cells, entries, some, end), end, length)
            totals.append(out[:, :-1].T)
            sizes.append(out[:, -1])
        return np.vstack(totals), sizes[0]

    def _vectors(self, order: int) -> tuple[list[Array], Array]:
        """Return the vectors of the rows at each end, and those of the cells."""
        vectors = []
        for x, weight in zip(self.pairs.tables, self._weights, strict=True):
            products = [weight * x[list(terms)].prod(axis=0) for terms in monomials(len(x), order)]
            vectors.append(np.column_stack(products))
        *of_ends, of_cells = vectors
        # A related pair takes the place of strangers. Cell 0 is that of no link.
        parent = (
            of_cells[self.pairs.parent] * (self.pairs.parent != np.arange(len(of_cells)))[:, None]
        )
        cells = np.zeros((1 + len(of_cells), 1 + of_cells.shape[1]))
        cells[1:, :-1], cells[1:, -1] = of_cells - parent, of_cells[:, 0] + parent[:, 0]
        return of_ends, cells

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
        scale = np.ones((2, self.pairs.shape.n_nodes, width))
        for q, at_ends in enumerate(factors):
            for at, by_node in enumerate(at_ends):
                if by_node is not None and at != end:
                    scale[at, : len(by_node), q:] = by_node[:, None]
        return Factors(ends, cells, entries, scale)

    def _swept(self, given: Factors, end: int | None, length: Array | None) -> Array:
        out = np.zeros(
            (self.pairs.n_sets if end is None else self.pairs.shape.n_nodes, given.entry.shape[1])
        )
        state, lengths = (
            new_state(self.pairs.links, given),
            np.array(() if length is None else length, float),
        )
        sweep(
            self.pairs.links, given, state, -1 if end is None else end, lengths, out[0].copy(), out
        )
        return out
