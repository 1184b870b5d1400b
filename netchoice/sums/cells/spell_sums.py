"""Compiled sums of `polynomials` over spells. An empty `factor` means 1 for every node.

A running total over time would have to subtract each spell as it ends, and would lose every
digit after one huge weight. Instead each spell is cut at the *pivot*, the roundest binary number
among its moments. The left part runs from its start up to the pivot and the right part from its
end back to it, so totals that run toward a pivot only ever add. A moment lies in the runs of
at most one pivot of each roundness, so all runs together cost a logarithm for each moment.
"""

from typing import NamedTuple

import numpy as np

from netchoice._arrays import group_order
from netchoice._kernel import inline_kernel, kernel, vector_kernel
from netchoice._types import Array
from netchoice.sums.cells.layout import Spells
from netchoice.sums.polynomials import horner


class PivotSpells(NamedTuple):
    """Spells from moment `first` to `last`, sorted by pivot, with their `place` at the pivot.

    The first `n_single` last one moment. Of the others, a row of `pivots` describes each group:
    its pivot, its first and last moment, and where it ends. `time` is that of each moment, and
    empty without age. Where neither node nor age tells them apart, the spells that cover every
    moment are only counted by cell, as `standing`.
    """

    node: Array
    first: Array
    last: Array
    cell: Array
    place: Array
    n_single: int
    pivots: Array
    time: Array
    standing: Array


@kernel
def _find_pivots(spells: Spells, n_moments: int, out: Array, standing: Array) -> None:
    """The pivot of each spell: 0 for one of a single moment, and `n_moments` if it is standing."""
    for i in range(len(out)):
        first, last = spells.start[i], spells.stop[i] - 1
        differing = first ^ last
        for shift in (1, 2, 4, 8, 16):
            differing |= differing >> shift
        out[i] = last & ~(differing >> 1) if differing else 0
        if len(standing) and last - first + 1 == n_moments:
            out[i] = n_moments
            standing[spells.cell[i]] += 1


def sort_spells(spells: Spells, time: Array, middle: Array, unit: float) -> PivotSpells:
    """Sort by pivot. Places and times are given in the `unit`."""
    alike = not len(spells.node) and not len(spells.origin)
    pivot, standing = np.empty(len(spells.cell), np.int32), np.zeros(len(middle) if alike else 0)
    _find_pivots(spells, len(time), pivot, standing)
    begin, order = group_order(pivot, len(time) + 1)
    begin = begin[:-1]
    first, last, cell = np.empty((3, begin[-1]), np.uint32)
    node, place = np.empty(len(spells.node), np.uint32), np.empty(len(spells.origin))
    pivots = np.empty((np.count_nonzero(np.diff(begin[1:])), 4), np.uint32)
    scaled = time[: len(time) if len(place) else 0] / unit
    out = PivotSpells(node, first, last, cell, place, int(begin[1]), pivots, scaled, standing)
    _arrange(spells, begin, order, middle, unit, out)
    return out


def as_plain_spells(spells: PivotSpells, n_moments: int) -> tuple[Array, ...]:
    """Return each spell's first and last moment, its cell, its count and its first place."""
    standing, place = np.flatnonzero(spells.standing), spells.place
    if len(place):
        lengths = np.diff(np.append(spells.n_single, spells.pivots[:, 3])).astype(np.intp)
        pivot = np.append(spells.first[: spells.n_single], np.repeat(spells.pivots[:, 0], lengths))
        place = place - (spells.time[pivot] - spells.time[spells.first])
    return (
        np.append(spells.first, 0 * standing),
        np.append(spells.last, 0 * standing + n_moments - 1),
        np.append(spells.cell, standing),
        np.append(np.ones(len(spells.cell)), spells.standing[standing]),
        place,
    )


@kernel
def _arrange(
    spells: Spells, begin: Array, order: Array, middle: Array, unit: float, out: PivotSpells
) -> None:
    node, first, last, cell, place, _, pivots, time, _ = out
    k = 0
    for pivot in range(len(begin) - 1):
        low = high = pivot
        for new in range(begin[pivot], begin[pivot + 1]):
            i = order[new]
            first[new], last[new], cell[new] = spells.start[i], spells.stop[i] - 1, spells.cell[i]
            low, high = min(low, first[new]), max(high, last[new])
            if len(node):
                node[new] = spells.node[i]
            if len(place):
                age = time[pivot or first[new]] * unit - spells.origin[i]
                place[new] = (age - middle[cell[new]]) / unit
        if low < pivot:
            pivots[k, 0], pivots[k, 1], pivots[k, 2] = pivot, low, high
            pivots[k, 3], k = begin[pivot + 1], k + 1


@inline_kernel
def _toward(pivots: Array, k: int) -> tuple[tuple[np.int64, np.int64, int], ...]:
    """The two runs toward pivot number `k`: where each starts, its length and its direction."""
    pivot, low, high = np.int64(pivots[k, 0]), np.int64(pivots[k, 1]), np.int64(pivots[k, 2])
    return (low, pivot - low, 1), (high, high + 1 - pivot, -1)


@vector_kernel
def spells_by_moment(
    spells: PivotSpells, n_moments: int, value: Array, factor: Array, terms: tuple[int, ...]
) -> Array:
    """For each moment, the sum of ``factor * value`` over the spells that cover it.

    Polynomials are added in powers of the time since the pivot.
    """
    node, first, last, cell, place, n_single, pivots, time, standing = spells
    p, done = len(terms), np.uint64(n_single)
    out, added, poly = np.empty(n_moments), np.zeros((n_moments, p)), np.empty(p)
    always = 0.0
    for c, count in enumerate(standing):
        always += count * value[c, 0] if count else 0.0
    for moment in range(n_moments):
        out[moment] = always
    for i in range(done):
        x, scale = place[i] if p > 1 else 0.0, factor[node[i]] if len(factor) else 1.0
        out[first[i]] += scale * horner(value, cell[i], x, p)
    for k in range(len(pivots)):
        for i in range(done, np.uint64(pivots[k, 3])):
            c, a, b = cell[i], first[i], last[i]
            x, scale = place[i] if p > 1 else 0.0, factor[node[i]] if len(factor) else 1.0
            for q in range(p):
                poly[q] = scale * value[c, q]
            # Taylor's expansion about the pivot, by repeated synthetic division. The divisions
            # are interleaved, so that no step has to wait for the one before it.
            for low in range(p - 2, -1, -1):
                for r in range(p - 1):
                    if r >= low:
                        poly[r] += x * poly[r + 1]
            for q in range(p):
                added[a, q] += poly[q]
            for q in range(p):
                added[b, q] += poly[q]
        done, at_pivot = np.uint64(pivots[k, 3]), time[pivots[k, 0]] if p > 1 else 0.0
        for start, length, direction in _toward(pivots, k):
            # The constant is kept apart, in a register: without age it is all there is.
            constant = 0.0
            for q in range(1, p):
                poly[q] = 0.0
            for distance in range(length):
                m = np.uint64(start + distance * direction)
                elapsed, rest = time[m] - at_pivot if p > 1 else 0.0, 0.0
                constant += added[m, 0]
                for q in range(p - 1, 0, -1):
                    poly[q] += added[m, q]
                    rest = rest * elapsed + poly[q]
                for q in range(p):
                    added[m, q] = 0.0
                out[m] += constant + rest * elapsed
    return out


@vector_kernel
def spells_transposed(
    spells: PivotSpells,
    weight: Array,
    value: Array,
    factor: Array,
    by_node: bool,
    terms: tuple[int, ...],
) -> None:
    """The transpose of `spells_by_moment`, for a `weight` on each moment.

    With `by_node` it adds the weighted sum of `value` to each node's item of `factor`.
    Otherwise it adds the sums of ``weight * factor`` times the powers of the place to `value`.
    """
    node, first, last, cell, place, n_single, pivots, time, standing = spells
    p, done = len(terms), np.uint64(0)
    onward, sums = np.empty((len(weight), p)), np.empty(p)
    always = 0.0
    for moment in range(len(weight)):
        always += weight[moment]
    for c, count in enumerate(standing):
        value[c, 0] += count * always if count else 0.0
    # Group -1 is the spells of a single moment.
    for k in range(-1, len(pivots)):
        if k >= 0:
            at_pivot = time[pivots[k, 0]] if p > 1 else 0.0
            for start, length, direction in _toward(pivots, k):
                constant = 0.0
                for q in range(1, p):
                    sums[q] = 0.0
                for distance in range(length - 1, -1, -1):
                    m = np.uint64(start + distance * direction)
                    elapsed, power = time[m] - at_pivot if p > 1 else 0.0, weight[m]
                    constant += power
                    onward[m, 0] = constant
                    for q in range(1, p):
                        power *= elapsed
                        sums[q] += power
                        onward[m, q] = sums[q]
        end = np.uint64(pivots[k, 3] if k >= 0 else n_single)
        for i in range(done, end):
            c, a, b = cell[i], first[i], last[i]
            x = place[i] if p > 1 else 0.0
            if k < 0:
                for q in range(p):
                    sums[q] = 0.0 if q else weight[a]
            else:
                for q in range(p):
                    sums[q] = onward[a, q] + onward[b, q]
            for low in range(p - 1):
                for r in range(p - 2, -1, -1):
                    if r >= low:
                        sums[r + 1] += x * sums[r]
            if by_node:
                total = 0.0
                for q in range(p):
                    total += value[c, q] * sums[q]
                factor[node[i]] += total
            else:
                scale = factor[node[i]] if len(factor) else 1.0
                for q in range(p):
                    value[c, q] += scale * sums[q]
        done = end
