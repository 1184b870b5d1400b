"""Compiled sums over strata, at many values of each group's slopes.

Say that a set has two strata, with z = 0 and z = 1 and the weights 90 and 10. Where its group's
slope is b = log 3, they weigh 90 and 30, so Z is 120 and the mean of z is 1/4.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._kernel import loop_kernel, vector_kernel
from netchoice._types import Array
from netchoice.formula.compiled.elementary import exp

#: A larger exponent is cut to this. Its candidate is then certain, and the sums stay finite.
LARGEST_EXPONENT = 600.0
#: The kinds whose factors are kept at a time. A group's sets mostly share a few hundred.
KEPT_KINDS = 512


class GroupedSets(NamedTuple):
    """Some sets in order of `group`. Set s has the strata `first[s]` to `stop[s]`.

    Each stratum has a `kind`, and `z` has a row for each kind.
    """

    group: Array
    first: Array
    stop: Array
    kind: Array
    z: Array


@loop_kernel
def _fill_factors(z: Array, kind: int, slopes: Array, group: int, out: Array, slot: int) -> None:
    """Put exp(z'b) in ``out[slot]``, for each point b of a group's `slopes`."""
    n_points = out.shape[1]
    for p in range(n_points):
        out[slot, p] = 0.0
    for j in range(z.shape[1]):
        value = z[kind, j]
        for p in range(n_points):
            out[slot, p] += value * slopes[group, j, p]
    for p in range(n_points):
        out[slot, p] = exp(min(out[slot, p], LARGEST_EXPONENT))


@vector_kernel
def sums_at_points(sets: GroupedSets, sums: Array, slopes: Array) -> Array:
    """Add up ``sums * exp(z'b)`` for each set, into shape (n_sets, len(sums), n_points).

    `slopes` has the shape (n_groups, n_slopes, n_points).
    """
    n_points = slopes.shape[2]
    out = np.zeros((len(sets.group), len(sums), n_points))
    factors, held = np.empty((KEPT_KINDS, n_points)), np.full(KEPT_KINDS, -1)
    for s, group in enumerate(sets.group):
        for e in range(np.uint64(sets.first[s]), np.uint64(sets.stop[s])):
            kind = sets.kind[e]
            slot, key = np.uint64(kind) % np.uint64(KEPT_KINDS), group * len(sets.z) + kind
            if held[slot] != key:
                held[slot] = key
                _fill_factors(sets.z, kind, slopes, group, factors, slot)
            for m in range(len(sums)):
                value = sums[m, e]
                for p in range(n_points):
                    out[s, m, p] += value * factors[slot, p]
    return out


@vector_kernel
def moments_at_one_point(
    sets: GroupedSets, weight: Array, slopes: Array, is_wanted: Array, out: Array
) -> None:
    """For the sets of the wanted groups, sum ``weight * exp(z'b) * v v'``, where v = (1, z).

    `slopes` has the shape (n_groups, n_slopes). Only the lower triangle of each set's `out` is
    made.
    """
    q = sets.z.shape[1]
    longest = 0
    for s in range(len(sets.group)):
        longest = max(longest, sets.stop[s] - sets.first[s])
    v, scaled = np.ones((1 + q, longest)), np.empty(longest)
    for s, group in enumerate(sets.group):
        if not is_wanted[group]:
            continue
        first, n = np.uint64(sets.first[s]), np.uint64(sets.stop[s] - sets.first[s])
        for e in range(n):
            scaled[e] = 0.0
        for j in range(q):
            for e in range(n):
                v[1 + j, e] = sets.z[np.uint32(sets.kind[first + e]), j]
                scaled[e] += v[1 + j, e] * slopes[group, j]
        for e in range(n):
            scaled[e] = weight[first + e] * exp(min(scaled[e], LARGEST_EXPONENT))
        for a in range(1 + q):
            for b in range(a + 1):
                total = 0.0
                for e in range(n):
                    total += scaled[e] * v[a, e] * v[b, e]
                out[s, a, b] = total


@vector_kernel
def second_moments(
    sets: GroupedSets, sums: Array, slopes: Array, u: Array, rate: Array
) -> tuple[Array, Array, Array]:
    """Sum the second moments that involve z, with a `rate` for each set and point.

    `u` has the shape of `slopes`. With r = rate * exp(z'b), the results are the sums of
    r u[l] z[j] (w x[a]) at [l, j, a], and of r u[l] u[m] z[j] z[i] w at [l, m, j, i] for m <= l.
    Third comes the sum of r for each stratum of each set in turn, from which those of x x' follow.
    """
    (_, q, n_points), k = slopes.shape, len(sums) - 1
    n_products = 1 + q + q * (q + 1) // 2
    cross, within = np.zeros((q, q, k)), np.zeros((q, q, q, q))
    factors, held = np.empty((KEPT_KINDS, n_points)), np.full(KEPT_KINDS, -1)
    longest = 0
    for s in range(len(sets.group)):
        longest = max(longest, sets.stop[s] - sets.first[s])
    rates, r = np.empty((n_products, n_points)), np.empty((n_products, longest))
    z, by_stratum, done = np.empty((q, longest)), np.empty((sets.stop - sets.first).sum()), 0
    for s, group in enumerate(sets.group):
        product = 1 + q
        for p in range(n_points):
            rates[0, p] = rate[s, p]
        for l in range(q):  # noqa: E741
            for p in range(n_points):
                rates[1 + l, p] = rate[s, p] * u[group, l, p]
            for m in range(l + 1):
                for p in range(n_points):
                    rates[product, p] = rates[1 + l, p] * u[group, m, p]
                product += 1

        first, n = np.uint64(sets.first[s]), np.uint64(sets.stop[s] - sets.first[s])
        for e in range(n):
            kind = sets.kind[first + e]
            slot, key = np.uint64(kind) % np.uint64(KEPT_KINDS), group * len(sets.z) + kind
            if held[slot] != key:
                held[slot] = key
                _fill_factors(sets.z, kind, slopes, group, factors, slot)
            for product in range(n_products):
                total = 0.0
                for p in range(n_points):
                    total += rates[product, p] * factors[slot, p]
                r[product, e] = total
            by_stratum[done] = r[0, e]
            done += 1
            for j in range(q):
                z[j, e] = sets.z[kind, j]

        product = 1 + q
        for l in range(q):  # noqa: E741
            for j in range(q):
                for a in range(k):
                    total = 0.0
                    for e in range(n):
                        total += r[1 + l, e] * z[j, e] * sums[1 + a, first + e]
                    cross[l, j, a] += total
            for m in range(l + 1):
                # L is a lower triangle, so z[j] never goes with a later u.
                for j in range(l, q):
                    for i in range(m, q):
                        total = 0.0
                        for e in range(n):
                            total += r[product, e] * z[j, e] * z[i, e] * sums[0, first + e]
                        within[l, m, j, i] += total
                product += 1
    return cross, within, by_stratum


@vector_kernel
def add_by_stratum(sets: GroupedSets, values: Array, out: Array) -> None:
    """Add `values`, which come for each stratum of each set in turn, at those strata of `out`."""
    done = np.uint64(0)
    for s in range(len(sets.group)):
        first, n = np.uint64(sets.first[s]), np.uint64(sets.stop[s] - sets.first[s])
        for e in range(n):
            out[first + e] += values[done + e]
        done += n


@vector_kernel
def extended_gram(
    x: Array, weight: Array, group: Array, u: Array, term: Array, axis: Array
) -> Array:
    """Sum ``weight * f f'`` over items and points, where f is x and then ``x[term] * u[axis]``.

    `x` has the shape (n_items, k, n_points), and each item has the `u` of its `group`.
    """
    n_items, k, n_points = x.shape
    n = k + len(term)
    out, f, weighted = np.zeros((n, n)), np.empty((n, n_points)), np.empty(n_points)
    for s in range(n_items):
        for a in range(k):
            for p in range(n_points):
                f[a, p] = x[s, a, p]
        for a in range(len(term)):
            for p in range(n_points):
                f[k + a, p] = x[s, term[a], p] * u[group[s], axis[a], p]
        for a in range(n):
            for p in range(n_points):
                weighted[p] = f[a, p] * weight[s, p]
            for b in range(a + 1):
                total = 0.0
                for p in range(n_points):
                    total += weighted[p] * f[b, p]
                out[a, b] += total
    for a in range(n):
        for b in range(a):
            out[b, a] = out[a, b]
    return out


@vector_kernel
def mean_factors(
    sets: GroupedSets,
    total: Array,
    mean: Array,
    root: Array,
    points: Array,
    weights: Array,
    out: Array,
) -> None:
    """For each stratum, put in `out` the mean of exp(z'b) / Z over b = mean + root @ point.

    `total` is the weight of each stratum at b = 0, and `mean` and `root` are by group.
    """
    q, n_points = points.shape
    slopes, factors = np.empty((1, q, n_points)), np.empty((KEPT_KINDS, n_points))
    held, share, last = np.full(KEPT_KINDS, -1), np.empty(n_points), -1
    for s, group in enumerate(sets.group):
        for j in range(q if group != last else 0):
            for p in range(n_points):
                slopes[0, j, p] = mean[group, j]
            for a in range(q):
                for p in range(n_points):
                    slopes[0, j, p] += root[group, j, a] * points[a, p]
        last = group
        for p in range(n_points):
            share[p] = 0.0
        # The first turn makes each Z, and the second divides by it.
        for turn in range(2):
            for e in range(sets.first[s], sets.stop[s]):
                kind = sets.kind[e]
                slot, key = kind % KEPT_KINDS, group * len(sets.z) + kind
                if held[slot] != key:
                    held[slot] = key
                    _fill_factors(sets.z, kind, slopes, 0, factors, slot)
                if turn:
                    averaged = 0.0
                    for p in range(n_points):
                        averaged += share[p] * factors[slot, p]
                    out[e] = averaged
                else:
                    for p in range(n_points):
                        share[p] += total[e] * factors[slot, p]
            for p in range(0 if turn else n_points):
                share[p] = weights[p] / share[p] if share[p] > 0 else 0.0
