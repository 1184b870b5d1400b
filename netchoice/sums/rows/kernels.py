"""Compiled sums over rows. Matrices have a row for each term and a column for each candidate."""

import numpy as np

from netchoice._kernel import TILE, kernel, vector_kernel
from netchoice._types import Array


@vector_kernel
def gram(x: Array, weight: Array) -> Array:
    """``(x * weight) @ x.T``."""
    out, weighted = np.zeros((len(x), len(x))), np.empty(TILE)
    for first in range(0, len(weight), TILE):
        part = weight[first : first + TILE]
        for a in range(len(x)):
            term, nonzero = x[a, first : first + TILE], 0
            for row in range(len(part)):
                weighted[row] = term[row] * part[row]
                nonzero += weighted[row] != 0.0
            # A dummy is mostly zero.
            for b in range(a + 1 if nonzero else 0):
                other, total = x[b, first : first + TILE], 0.0
                for row in range(len(part)):
                    total += weighted[row] * other[row]
                out[a, b] += total
                out[b, a] = out[a, b]
    return out


@kernel
def largest_by_set(begin: Array, value: Array) -> Array:
    """The largest value in each set."""
    out = np.empty(len(begin) - 1)
    for s in range(len(out)):
        largest = -np.inf
        for item in value[begin[s] : begin[s + 1]]:
            largest = item if item > largest else largest
        out[s] = largest
    return out


@vector_kernel
def sum_by_set(begin: Array, weight: Array, x: Array) -> Array:
    """The sum of ``weight * x`` over each set."""
    out = np.empty((len(x), len(begin) - 1))
    for a, term in enumerate(x):
        for s in range(len(begin) - 1):
            total = 0.0
            for row in range(np.uint64(begin[s]), np.uint64(begin[s + 1])):
                total += weight[row] * term[row]
            out[a, s] = total
    return out


@kernel
def subtract_by_set(begin: Array, x: Array, centre: Array) -> Array:
    """`x` less, in each set, that set's column of `centre`."""
    out = np.empty(x.shape)
    for a in range(len(x)):
        for s in range(len(begin) - 1):
            level = centre[a, s]
            for row in range(np.uint64(begin[s]), np.uint64(begin[s + 1])):
                out[a, row] = x[a, row] - level
    return out
