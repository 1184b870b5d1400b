"""Compiled sums over spells and corrections.

A value is a polynomial for each cell, in the place x in [-1, 1] of an age within the cell's
panel; without age it is a constant. `terms` is a tuple with an item for each coefficient, so
that their number is known to the compiler. An empty `fitness` means 1 for every node.

A running total over time would have to subtract each spell as it ends, and would lose every
digit after one huge weight. Instead each spell is cut at the *pivot*, the roundest binary number
among its moments. The left part runs from its start up to the pivot and the right part from its
end back to it, so totals that run toward a pivot only ever add. A spell's *level* is the
roundness of its pivot, and one sweep handles all pivots of a level.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._arrays import group_order
from netchoice._kernel import kernel, vector_kernel
from netchoice._types import Array
from netchoice.choices.layout import Corrections, Spells


class LeveledSpells(NamedTuple):
    """Spells from moment `first` to `last`, sorted by level; `place` is x at the pivot."""

    begin: Array
    node: Array
    first: Array
    last: Array
    cell: Array
    place: Array


class CellCorrections(NamedTuple):
    """Corrections sorted by cell: each adds `change` candidates, at `place`, to its `set`."""

    begin: Array
    set: Array
    change: Array
    node: Array
    place: Array


@kernel
def sort_spells(spells: Spells, time: Array, middle: Array, stretch: Array) -> LeveledSpells:
    """Sort by level. In cell c, x is ``(age - middle[c]) * stretch[c]``."""
    n = len(spells.cell)
    level = np.zeros(n, np.int32)
    for i in range(n):
        differing = spells.start[i] ^ (spells.stop[i] - 1)
        for shift in (16, 8, 4, 2, 1):
            move = shift * (differing >> shift > 0)
            level[i] += move
            differing >>= move
        level[i] += differing
    begin, order = group_order(level, 32)
    first, last, cell = np.empty((3, n), np.uint32)
    node, place = np.empty(len(spells.node), np.uint32), np.empty(len(spells.origin))
    for new, i in enumerate(order):
        cell[new] = spells.cell[i]
        if len(node):
            node[new] = spells.node[i]
        first[new], last[new] = spells.start[i], spells.stop[i] - 1
        if len(place):
            bits = max(level[i] - 1, 0)
            age = time[(spells.stop[i] - 1) >> bits << bits] - spells.origin[i]
            place[new] = (age - middle[cell[new]]) * stretch[cell[new]]
    return LeveledSpells(begin, node, first, last, cell, place)


@kernel
def sort_corrections(corrections: Corrections, middle: Array, stretch: Array) -> CellCorrections:
    """Sort by cell, so that one polynomial serves a run of them."""
    begin = np.zeros(len(middle) + 1, np.int64)
    for c in corrections.cell:
        begin[c + 1] += 1
    for c in range(len(middle)):
        begin[c + 1] += begin[c]
    free, n = begin.copy(), len(corrections.cell)
    set_of, change = np.empty(n, np.uint32), np.empty(n, np.int32)
    node, place = np.empty(len(corrections.node), np.uint32), np.empty(len(corrections.age))
    for s in range(len(corrections.begin) - 1):
        for e in range(corrections.begin[s], corrections.begin[s + 1]):
            c = corrections.cell[e]
            new = free[c]
            free[c] += 1
            set_of[new], change[new] = s, corrections.count[e]
            if len(node):
                node[new] = corrections.node[e]
            if len(place):
                place[new] = (corrections.age[e] - middle[c]) * stretch[c]
    return CellCorrections(begin, set_of, change, node, place)


@vector_kernel
def spells_by_moment(
    spells: LeveledSpells,
    time: Array,
    unit: float,
    stretch: Array,
    value: Array,
    fitness: Array,
    terms: tuple[int, ...],
) -> Array:
    """For each moment, the sum of ``fitness * value`` over the spells that cover it.

    Polynomials are added in powers of ``(time - time[pivot]) / unit``.
    """
    begin, node, first, last, cell, place = spells
    p, n_moments = len(terms), len(time)
    out, added, poly = np.zeros(n_moments), np.zeros((n_moments, p)), np.empty(p)
    for level in range(len(begin) - 1):
        if begin[level] == begin[level + 1]:
            continue
        for i in range(begin[level], begin[level + 1]):
            c, a, b = cell[i], first[i], last[i]
            x, factor = (place[i], stretch[c] * unit) if p > 1 else (0.0, 0.0)
            scale = fitness[node[i]] if len(fitness) else 1.0
            for q in range(p):
                poly[q] = value[c, q]
            # Taylor's expansion about the pivot, by repeated synthetic division. The divisions
            # are interleaved, so that no step has to wait for the one before it.
            for low in range(p - 2, -1, -1):
                for r in range(p - 1):
                    if r >= low:
                        poly[r] += x * poly[r + 1]
            for q in range(p):
                poly[q] *= scale
                scale *= factor
            for q in range(p):
                added[a, q] += poly[q]
            for q in range(p if level else 0):
                added[b, q] += poly[q]
        half = 1 << level >> 1
        for pivot in range(half, n_moments, max(2 * half, 1)):
            end = min(pivot + max(half, 1), n_moments) - 1
            for start, stop, step in ((pivot - half, pivot, 1), (end, pivot - 1, -1)):
                for q in range(p):
                    poly[q] = 0.0
                for m in range(start, stop, step):
                    elapsed, total = (time[m] - time[pivot]) / unit if p > 1 else 0.0, 0.0
                    for q in range(p - 1, -1, -1):
                        poly[q] += added[m, q]
                        added[m, q] = 0.0
                        total = poly[q] if q == p - 1 else total * elapsed + poly[q]
                    out[m] += total
    return out


@vector_kernel
def spells_transposed(
    spells: LeveledSpells,
    time: Array,
    unit: float,
    stretch: Array,
    weight: Array,
    value: Array,
    fitness: Array,
    by_node: bool,
    terms: tuple[int, ...],
) -> None:
    """The transpose of `spells_by_moment`, for a `weight` on each moment.

    With `by_node` it adds the weighted sum of `value` to each node's item of `fitness`.
    Otherwise it adds the sums of ``weight * fitness`` times the powers of x to `value`.
    """
    begin, node, first, last, cell, place = spells
    p, n_moments = len(terms), len(time)
    onward, sums = np.empty((n_moments, p)), np.empty(p)
    for level in range(len(begin) - 1):
        if begin[level] == begin[level + 1]:
            continue
        half = 1 << level >> 1
        for pivot in range(half, n_moments, max(2 * half, 1)):
            end = min(pivot + max(half, 1), n_moments)
            for start, stop, step in ((pivot - 1, pivot - half - 1, -1), (pivot, end, 1)):
                for q in range(p):
                    sums[q] = 0.0
                for m in range(start, stop, step):
                    elapsed, power = (time[m] - time[pivot]) / unit if p > 1 else 0.0, weight[m]
                    for q in range(p):
                        sums[q] += power
                        onward[m, q] = sums[q]
                        power *= elapsed
        for i in range(begin[level], begin[level + 1]):
            scale = fitness[node[i]] if len(fitness) and not by_node else 1.0
            for q in range(p):
                sums[q] = scale * (onward[first[i], q] + onward[last[i], q] * (level > 0))
                if p > 1:
                    scale *= stretch[cell[i]] * unit
            for q in range(p - 2, -1, -1):
                for r in range(q, p - 1):
                    sums[r + 1] += place[i] * sums[r]
            for q in range(p):
                if by_node:
                    fitness[node[i]] += value[cell[i], q] * sums[q]
                else:
                    value[cell[i], q] += sums[q]


@kernel
def less_parents(value: Array, parent: Array) -> Array:
    """What a correction in each cell adds: for the last cells, their value less their parent's."""
    out, first = value.copy(), len(value) - len(parent)
    for c, stranger in enumerate(parent):
        for q in range(value.shape[1]):
            out[first + c, q] -= value[stranger, q]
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
    for e in range(len(place)):
        total = value[c, len(terms) - 1]
        for q in range(len(terms) - 2, -1, -1):
            total = total * place[e] + value[c, q]
        out[e] = total


@vector_kernel
def corrections_by_set(
    corrections: CellCorrections, n_sets: int, value: Array, fitness: Array, terms: tuple[int, ...]
) -> Array:
    """For each set, the sum of ``change * fitness * value`` over its corrections."""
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
            amount = change[e] * (exact[e - low] if len(terms) > 1 else constant)
            out[set_of[e]] += amount * fitness[node[e]] if len(fitness) else amount
    return out


@vector_kernel
def corrections_transposed(
    corrections: CellCorrections,
    weight: Array,
    value: Array,
    fitness: Array,
    by_node: bool,
    terms: tuple[int, ...],
) -> None:
    """The transpose of `corrections_by_set`; see `spells_transposed`."""
    begin, set_of, change, node, place = corrections
    work = np.empty(len(set_of))
    for c in range(len(value)):
        low, high = np.uint64(begin[c]), np.uint64(begin[c + 1])
        if by_node:
            if len(terms) > 1:
                _polynomial(value, c, place[low:high], work, terms)
            constant = value[c, 0]
            for e in range(low, high):
                amount = work[e - low] if len(terms) > 1 else constant
                fitness[node[e]] += change[e] * weight[set_of[e]] * amount
            continue
        total = 0.0
        for e in range(low, high):
            amount = change[e] * weight[set_of[e]] * (fitness[node[e]] if len(fitness) else 1.0)
            work[e - low] = amount
            total += amount
        value[c, 0] += total
        for q in range(1, len(terms)):
            total = 0.0
            for e in range(high - low):
                work[e] *= place[low + e]
                total += work[e]
            value[c, q] += total


@vector_kernel
def times_matrix(rows: Array, matrix: Array, terms: tuple[int, ...]) -> Array:
    """``rows @ matrix`` for rows as long as `terms`, without waking the threads of BLAS."""
    out = np.empty((len(rows), matrix.shape[1]))
    columns = matrix.T.copy()
    for c in range(len(rows)):
        for r in range(len(columns)):
            total = 0.0
            for q in range(len(terms)):
                total += rows[c, q] * columns[r, q]
            out[c, r] = total
    return out
