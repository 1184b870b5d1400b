"""Pairs whose weight is a product of factors that move with time, as with a clock or a decay.

Each spell of a node, and each cell, has a mesh of its own on which its factor is a few polynomials.
The strangers of two kinds are one link between the sums of those kinds. A related pair is a link
with its excess over strangers. So the work follows the related pairs, and not all pairs.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netchoice._kernel import VECTOR
from netchoice._types import Array
from netchoice.sums.curves.ends import EndCurves
from netchoice.sums.curves.links import Product, integrate
from netchoice.sums.curves.meshes import MeshPieces
from netchoice.sums.curves.polynomials import POINT_WEIGHTS, POWERS, CurveSet, Tree, transformed
from netchoice.sums.pairs.links import LinkSpans
from netchoice.sums.pairs.products import CELL, MOMENT, PairSums, PairWeights, ProductPairs
from netchoice.sums.risk_sets import CANCELLED, NodeFactors
from netchoice.sums.time.pieces import Pieces
from netchoice.sums.time.quadrature import Mesh

#: A mesh does not follow weights below this share of its average. Up to 1e10 pairs may have such a
#: weight, so a sum has its digits only above the second share.
NEGLIGIBLE, SMALLEST_SUM = 1e-30, 1e-20

#: The size that is given to sums on a mesh that is too coarse, so that they count as cancelled.
UNRESOLVED = 1e200


class Members(NamedTuple):
    """The `node` and the `kind` of each spell at an end."""

    node: Array
    kind: Array


@dataclass(frozen=True, eq=False)
class MovingPairs(ProductPairs):
    """Pairs that are joined by `links`, whose spans lie on the axis of the `meshes`.

    Attributes
    ----------
    meshes : list of Mesh
        Those of the sources' spells, of the targets' and of the cells. Each pass may refine them.
    members : list of Members
    parent : ndarray
        For each cell, that of its strangers.
    edges : ndarray
        Where each moment begins on the axis, and where the last ends.
    """

    links: LinkSpans
    meshes: list[Mesh]
    members: list[Members]
    parent: Array
    edges: Array

    @property
    def nbytes(self) -> int:
        arrays = sum(x.nbytes for x in (*self.links, self.parent))
        return arrays + sum(mesh.nbytes for mesh in self.meshes)

    def at(self, params: Array) -> PairWeights:
        return MovingWeights(self, params)


class MovingWeights(PairWeights):
    """The weights of `MovingPairs`. The *moments* of its sums are the rows of its measure."""

    pairs: MovingPairs

    def __init__(self, pairs: MovingPairs, params: Array) -> None:
        shape, peak, self._is_exact = pairs.shape, np.log(pairs.shape.share), True
        self._factors: list[tuple[MeshPieces, Array, Array]] = []
        for owner, columns in enumerate(shape.columns):
            mesh, rates, is_exact = pairs.meshes[owner].refined(params[columns])
            if is_exact:
                # The next parameters will need much the same.
                pairs.meshes[owner] = mesh
            self._is_exact &= is_exact
            peak += (top := rates.utility.max(initial=-1e300))
            self._factors.append((MeshPieces.of(mesh), np.exp(rates.utility - top), mesh.x))
        super().__init__(pairs, float(peak))
        n_kinds = 1 + max(int(members.kind.max(initial=0)) for members in pairs.members)
        self._ends = [
            EndCurves(pieces, mesh.axis, *members, shape.n_nodes, n_kinds)
            for (pieces, _, _), members in zip(self._factors, pairs.members, strict=False)
        ]
        each = np.arange(n := shape.n_moments)
        moments = Pieces(each, pairs.edges[:-1], pairs.edges[1:], np.ones(n))
        self._moments = MeshPieces(moments, n, mesh.axis)

    def on(self, mesh: Mesh) -> tuple[PairWeights, Array]:
        twin = copy.copy(self)
        twin._moments = MeshPieces.of(mesh)
        twin.n_moments = twin._moments.n_rows
        return twin, np.arange(twin.n_moments)

    def sums(
        self, order: int, factors: NodeFactors, end: int | None = None, length: Array | None = None
    ) -> PairSums:
        polynomials = [pieces.polynomials(weight, x, order) for pieces, weight, x in self._factors]
        curves = [
            of_end.curves(polynomials[at], None if at == end else factors[at])
            for at, of_end in enumerate(self._ends)
        ]
        curves.append(self._excess(polynomials[CELL]))
        entry = self.pairs.entries(order)
        if end is None or length is None:
            found = self._by_moment(curves, entry)
            found[:, -1] += SMALLEST_SUM / CANCELLED
        else:
            found = self._by_node(curves, entry, end, length)
        found[:, -1] += 0.0 if self._is_exact else UNRESOLVED
        return self.pairs.as_sums(found, order)

    def _excess(self, polynomials: Array) -> CurveSet:
        """Return the cells' curves less their strangers', with the sizes as a last entry."""
        pieces, parent = self._factors[CELL][0], self.pairs.parent
        begin = np.searchsorted(pieces.cell, np.arange(len(parent) + 1))
        is_related = (parent[pieces.cell] != pieces.cell)[:, None]
        strangers = polynomials[begin[parent[pieces.cell]], :, 0] * is_related
        excess = np.concatenate([polynomials, polynomials[:, :1]], axis=1)
        excess[..., 0] += np.hstack([-strangers, strangers[:, :1]])
        return CurveSet(begin, pieces.stretches, excess)

    def _by_moment(self, curves: list[CurveSet], entry: Array) -> Array:
        moments = self._moments
        measure = moments.measure(np.zeros(moments.n_rows))
        tree = Tree(measure.pieces, entry.shape[1])
        n_powers = VECTOR if moments.is_curved.any() else 1
        power_sums = self._integrals([*curves, measure], entry, MOMENT, n_powers, tree)
        power_sums += transformed(tree.at_leaves() * _point_weights(measure), POWERS)
        return moments.by_row(power_sums)

    def _by_node(self, curves: list[CurveSet], entry: Array, end: int, length: Array) -> Array:
        measure = self._moments.measure(length)
        weights = transformed(measure.coefficients, POWERS.T) * _point_weights(measure)
        tree = Tree.of_weights(measure.pieces, weights)
        power_sums = self._integrals([*curves, measure], entry, end, VECTOR, tree)
        return self._ends[end].by_node(curves[end], entry[end], power_sums)

    def _integrals(
        self, curves: list[CurveSet], entry: Array, by: int, n_powers: int, tree: Tree
    ) -> Array:
        width = np.array([curve.coefficients.shape[1] for curve in curves[:MOMENT]])
        # The curve that is left out need not be evaluated.
        width[by:][:1] = 0
        out = np.zeros((len(curves[by].coefficients), entry.shape[1], VECTOR))
        product = Product(entry, width, by, n_powers, tree.values)
        integrate(self.pairs.links, *curves, product, np.empty((3, width.max(), VECTOR)), out)
        return out


def _point_weights(measure: CurveSet) -> Array:
    return (measure.pieces.stop - measure.pieces.start)[:, None, None] * POINT_WEIGHTS
