"""From values at the knots of a mesh to polynomials, and back."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import legendre

from netchoice._kernel import VECTOR, load, loop_kernel, repeated, store
from netchoice._types import Array
from netchoice.sums.curves.polynomials import CurveSet, Stretches
from netchoice.sums.pairs.products import monomials
from netchoice.sums.time.pieces import KNOTS, N_KNOTS, Pieces, TimeAxis
from netchoice.sums.time.quadrature import WEIGHTS, Mesh

_POWERS = [np.pad(legendre.leg2poly(unit), (0, VECTOR))[:VECTOR] for unit in np.eye(VECTOR)]

#: From values at the knots to coefficients. The last Legendre term is left out, which is nearly 0
#: on a fine mesh and has no integral.
TO_COEFFICIENTS = np.linalg.inv(legendre.legvander(KNOTS, N_KNOTS - 1)).T[:, :VECTOR] @ _POWERS


def stretches(axis: TimeAxis, start: Array, stop: Array) -> Stretches:
    """Return some stretches of an `axis`, with their times."""
    return Stretches(*(np.array(x, np.float64) for x in (start, stop, *axis.times(start, stop))))


class MeshPieces:
    """Some `pieces` in order of cell and time. The first `n_steady` of them were given a row each.

    Attributes
    ----------
    cell, row, is_curved : ndarray
        For each piece: its cell, its first row, and whether it has a row for each knot.
    stretches : Stretches
    """

    def __init__(self, pieces: Pieces, n_steady: int, axis: TimeAxis) -> None:
        # Complex numbers sort by two keys, and far faster than `lexsort` does if mostly in order.
        order = np.argsort(pieces.cell + 1j * pieces.start, kind="stable")
        self.cell, self.is_curved = pieces.cell[order], order >= n_steady
        self.row = np.where(self.is_curved, n_steady + (order - n_steady) * N_KNOTS, order)
        self.stretches = stretches(axis, pieces.start[order], pieces.stop[order])
        self.n_rows = n_steady + (len(order) - n_steady) * N_KNOTS

    @classmethod
    def of(cls, mesh: Mesh) -> MeshPieces:
        """Return those of a `mesh` in which no two pieces share a row."""
        return cls(mesh.pieces, mesh.n_steady, mesh.axis)

    def polynomials(self, weight: Array, x: Array, order: int) -> Array:
        """Return the coefficients of a `weight` times each product of up to `order` rows of `x`."""
        terms = np.array([(*each, -1, -1)[:2] for each in monomials(len(x), order)])
        out = np.empty((len(self.row), len(terms), VECTOR))
        _interpolate(self.row, self.is_curved, weight, np.ascontiguousarray(x), terms, out)
        return out

    def measure(self, mass: Array) -> CurveSet:
        """Return the one curve whose integral gives each row its `mass`."""
        density = self.polynomials(mass / self._exposure(), np.empty((0, len(mass))), 0)
        return CurveSet(np.array([0, len(density)]), self.stretches, density)

    def by_row(self, power_sums: Array) -> Array:
        """Return the value of some functions at each row, from their integrals times powers.

        Those values give the right integral beside any polynomial: this is `measure` transposed.
        """
        out = np.empty((self.n_rows, power_sums.shape[1]))
        out[self.row] = power_sums[..., 0]
        out[self._knot_rows()] = np.swapaxes(power_sums[self.is_curved] @ TO_COEFFICIENTS.T, 1, 2)
        return out / self._exposure()[:, None]

    def _knot_rows(self) -> Array:
        return self.row[self.is_curved, None] + np.arange(N_KNOTS)

    def _exposure(self) -> Array:
        length, exposure = self.stretches.stop - self.stretches.start, np.empty(self.n_rows)
        exposure[self.row] = length
        exposure[self._knot_rows()] = np.outer(length[self.is_curved], WEIGHTS)
        return exposure


@loop_kernel
def _interpolate(
    row: Array, is_curved: Array, weight: Array, x: Array, terms: Array, out: Array
) -> None:
    for p in range(len(row)):
        for e in range(len(terms)):
            a, b, coefficients, value = terms[e, 0], terms[e, 1], repeated(0.0), 0.0
            for q in range(N_KNOTS if is_curved[p] else 1):
                r = row[p] + q
                value = weight[r] * (x[a, r] if a >= 0 else 1.0) * (x[b, r] if b >= 0 else 1.0)
                if is_curved[p]:
                    coefficients = coefficients + repeated(value) * load(TO_COEFFICIENTS[q])
            store(out[p, e], coefficients)
            if not is_curved[p]:
                out[p, e, 0] = value
