"""Compiled sums of `polynomials` over corrections. An empty `factor` means 1 for every node."""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, kernel, vector_kernel
from netchoice._types import Array
from netchoice.sums.cells.layout import Corrections
from netchoice.sums.polynomials import horner


class CellCorrections(NamedTuple):
    """Corrections sorted by cell: each adds `change` candidates, at `place`, to its `set`."""

    begin: Array
    set: Array
    change: Array
    node: Array
    place: Array


def sort_corrections(corrections: Corrections, middle: Array, unit: float) -> CellCorrections:
    """Sort by cell, so that one polynomial serves a run of them."""
    n, begin = len(corrections.cell), np.zeros(len(middle) + 2, np.int64)
    node, place = np.empty(len(corrections.node), np.uint32), np.empty(len(corrections.age))
    out = CellCorrections(begin[:-1], np.empty(n, np.uint32), np.empty(n, np.int32), node, place)
    _sort(corrections, middle, unit, begin[1:], out)
    return out


@inline_kernel
def _sort(
    corrections: Corrections, middle: Array, unit: float, free: Array, out: CellCorrections
) -> None:
    """The next `free` place of each cell ends up as the next cell's first."""
    _, set_of, change, node, place = out
    for c in corrections.cell:
        free[c + 1] += 1
    for c in range(len(middle)):
        free[c + 1] += free[c]
    for s in range(len(corrections.begin) - 1):
        for e in range(corrections.begin[s], corrections.begin[s + 1]):
            c = corrections.cell[e]
            new = free[c]
            free[c] += 1
            set_of[new], change[new] = s, corrections.count[e]
            if len(node):
                node[new] = corrections.node[e]
            if len(place):
                place[new] = (corrections.age[e] - middle[c]) / unit


def less_parents(value: Array, parent: Array) -> Array:
    """``value[c] - value[parent of c]`` for the last cells: what a correction in one adds."""
    out = value.copy()
    out[len(value) - len(parent) :] -= value.take(parent, axis=0)
    return out


@kernel
def take_from_parents(sums: Array, parent: Array) -> None:
    """The transpose of `less_parents`, in place."""
    first = len(sums) - len(parent)
    for c, stranger in enumerate(parent):
        for q in range(sums.shape[1]):
            sums[stranger, q] -= sums[first + c, q]


@vector_kernel
def _polynomial(value: Array, c: int, place: Array, out: Array, terms: tuple[int, ...]) -> None:
    """``out[e] = horner(value, c, place[e])``."""
    for e in range(len(place)):
        out[e] = horner(value, c, place[e], len(terms))


@vector_kernel
def corrections_by_set(
    corrections: CellCorrections, n_sets: int, value: Array, factor: Array, terms: tuple[int, ...]
) -> Array:
    """For each set, the sum of ``change * factor * value`` over its corrections."""
    begin, set_of, change, node, place = corrections
    out, exact = np.zeros(n_sets), np.empty(len(place))
    for c in range(len(value)):
        low, high = np.uint64(begin[c]), np.uint64(begin[c + 1])
        if len(terms) > 1:
            _polynomial(value, c, place[low:high], exact, terms)
        elif value[c, 0] == 0.0:
            continue
        constant = value[c, 0]
        for e in range(low, high):
            amount = change[e] * (exact[np.uint64(e) - low] if len(terms) > 1 else constant)
            out[set_of[e]] += amount * factor[node[e]] if len(factor) else amount
    return out


@vector_kernel
def corrections_transposed(
    corrections: CellCorrections,
    weight: Array,
    value: Array,
    factor: Array,
    by_node: bool,
    terms: tuple[int, ...],
) -> None:
    """`spells_transposed` for corrections: each counts ``change * weight[set]``."""
    begin, set_of, change, node, place = corrections
    work = np.empty(len(set_of))
    for c in range(len(value)):
        low, high = np.uint64(begin[c]), np.uint64(begin[c + 1])
        if by_node:
            if len(terms) > 1:
                _polynomial(value, c, place[low:high], work, terms)
            constant = value[c, 0]
            for e in range(low, high):
                amount = work[np.uint64(e) - low] if len(terms) > 1 else constant
                factor[node[e]] += change[e] * weight[set_of[e]] * amount
            continue
        total = 0.0
        for e in range(low, high):
            amount = change[e] * weight[set_of[e]] * (factor[node[e]] if len(factor) else 1.0)
            work[np.uint64(e) - low] = amount
            total += amount
        value[c, 0] += total
        for q in range(1, len(terms)):
            total = 0.0
            for e in range(high - low):
                work[e] *= place[low + e]
                total += work[e]
            value[c, q] += total
