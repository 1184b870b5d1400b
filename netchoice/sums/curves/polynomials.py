"""Functions of time as polynomials on pieces, and the sums of many such functions.

A polynomial has eight coefficients, of the powers of a *place* that runs from -1 to 1 over its
piece. It is evaluated at the eight Gauss points of some stretch at once.

To add functions that are cut at different times, all their cuts make the *leaves* of a tree. An
*interval* is a run of 1, 2, 4 ... leaves, so any piece is a few intervals. Each polynomial is added
at the points of those, and each interval then passes its sum down to its two halves. Nothing is
subtracted, so a huge weight does not spoil the sums after it.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from netchoice._kernel import VECTOR, load, loop_kernel, repeated, store, total
from netchoice._types import Array
from netchoice.sums.polynomials import times_matrix

_PLACES, _WEIGHTS = legendre.leggauss(VECTOR)

#: The Gauss points and their weights, as shares of a stretch.
POINTS, POINT_WEIGHTS = (_PLACES + 1) / 2, _WEIGHTS / 2

#: Row q has the powers of the place of point q.
POWERS = np.vander(_PLACES, increasing=True)

#: Row q has the coefficients of the polynomial that is 1 at point q, and 0 at the others.
FROM_POINTS = np.ascontiguousarray(np.linalg.inv(POWERS).T)


class Stretches(NamedTuple):
    """Stretches from `start` to `stop` on an axis, whose times run from `first` to `last`."""

    start: Array
    stop: Array
    first: Array
    last: Array


class CurveSet(NamedTuple):
    """Functions of time with several entries. Function f has the `pieces` from ``begin[f]`` on.

    `coefficients` has the shape (n_pieces, n_entries, 8). Between its pieces, a function is 0.
    """

    begin: Array
    pieces: Stretches
    coefficients: Array


@loop_kernel
def places(origin: float, end: float, first: float, last: float) -> Array:
    """Return the places of the points from `first` to `last`, in a piece from `origin` to `end`."""
    scale = 2 / (end - origin) if end > origin else 0.0
    return repeated((first - origin) * scale - 1) + repeated((last - first) * scale) * load(POINTS)


@loop_kernel
def value_at(coefficients: Array, place: Array) -> Array:
    """Evaluate a polynomial."""
    value = repeated(coefficients[VECTOR - 1])
    for power in range(VECTOR - 2, -1, -1):
        value = value * place + repeated(coefficients[power])
    return value


@loop_kernel
def add_power_sums(values: Array, place: Array, n_powers: int, out: Array) -> None:
    """Add to `out` the sum of some `values` times each power. This is `value_at` transposed."""
    for power in range(n_powers):
        out[power] += total(values)
        values = values * place


@loop_kernel
def interval(leaf: int, size: int) -> int:
    """Return the number of the interval of `size` leaves from a `leaf` on."""
    return 2 * leaf + size - 1


@loop_kernel
def longest_interval(leaves: Stretches, leaf: int, end: int, stop: float) -> int:
    """Return the size of the longest interval from a `leaf` on that ends by `end` and `stop`."""
    size = 1
    while leaf & size == 0 and leaf + 2 * size <= end and leaves.stop[leaf + 2 * size - 1] <= stop:
        size *= 2
    return size


@loop_kernel
def add_to_intervals(
    curves: CurveSet,
    first_leaf: Array,
    end_leaf: Array,
    leaves: Stretches,
    tree: Array,
    back: bool,
) -> None:
    """Add the values of each piece to the `tree`, at the intervals that make it up.

    Going `back`, add the power sums of the tree's values to the piece's coefficients instead.
    """
    pieces, coefficients = curves.pieces, curves.coefficients
    for p in range(len(first_leaf)):
        leaf = first_leaf[p]
        while leaf < end_leaf[p]:
            size = longest_interval(leaves, leaf, end_leaf[p], np.inf)
            times = leaves.first[leaf], leaves.last[leaf + size - 1]
            place = places(pieces.first[p], pieces.last[p], times[0], times[1])
            values = tree[interval(leaf, size)]
            for e in range(len(values)):
                if back:
                    add_power_sums(load(values[e]), place, VECTOR, coefficients[p, e])
                else:
                    store(values[e], load(values[e]) + value_at(coefficients[p, e], place))
            leaf += size


@loop_kernel
def pass_on(leaves: Stretches, size: int, tree: Array, basis: Array, back: bool) -> None:
    """Add the polynomial of each interval of a `size` to its halves, or going `back` transpose."""
    for leaf in range(0, len(leaves.first) - size + 1, size):
        whole = tree[interval(leaf, size)]
        for start in (leaf, leaf + size // 2):
            half = tree[interval(start, size // 2)]
            place = places(
                leaves.first[leaf],
                leaves.last[leaf + size - 1],
                leaves.first[start],
                leaves.last[start + size // 2 - 1],
            )
            for q in range(VECTOR):
                store(basis[q], value_at(FROM_POINTS[q], place))
            for e in range(len(whole)):
                values = load(half[e])
                for q in range(VECTOR):
                    if back:
                        whole[e, q] += total(values * load(basis[q]))
                    else:
                        values = values + repeated(whole[e, q]) * load(basis[q])
                store(half[e], values)


def transformed(values: Array, matrix: Array) -> Array:
    """Return ``values @ matrix``, for eight values in each row."""
    product = times_matrix(values.reshape(-1, VECTOR), matrix, (0,) * VECTOR)
    return product.reshape(*values.shape[:-1], matrix.shape[1])


class Tree:
    """For each interval of some `leaves`, the `values` of some entries at its points."""

    def __init__(self, leaves: Stretches, n_entries: int) -> None:
        self.leaves = leaves
        self.values = np.zeros((2 * len(leaves.start), n_entries, VECTOR))
        self._sizes = [2**level for level in range(1, len(leaves.start).bit_length())]

    @classmethod
    def of_weights(cls, leaves: Stretches, weights: Array) -> "Tree":
        """Return the quadrature rule of every interval, given the `weights` of the leaves' points.

        It is exact for any function that is one polynomial in the whole interval.
        """
        tree = cls(leaves, weights.shape[1])
        tree.values[::2] = weights
        for size in tree._sizes:
            pass_on(leaves, size, tree.values, np.empty((VECTOR, VECTOR)), True)
        return tree

    def at_leaves(self) -> Array:
        """Pass all values down, and return their sums at the points of each leaf."""
        for size in reversed(self._sizes):
            pass_on(self.leaves, size, self.values, np.empty((VECTOR, VECTOR)), False)
        return self.values[::2]
