"""The integral that gives the probability of a list, by the trapezoid rule in log t.

With r the odds of each member against all the candidates outside the list, and x = t r,

    P = integral of exp(-t) prod(1 - exp(-x)) dt.

The slope of log(1 - exp(-x)) in log r is h(x) = x / (exp(x) - 1). Averages are over the integrand.
"""

from __future__ import annotations

import numpy as np

from netchoice._kernel import inline_kernel, kernel, vector_kernel
from netchoice._types import Array

#: The grid ends where the integrand has fallen to exp(-DEPTH) of its peak.
DEPTH = 30.0
#: For k members its step is this over sqrt(k + 4), which leaves an error of about 1e-12.
STEP = 0.65
#: Below this x, six terms of the series for h are as exact, and need no exponential.
SMALL = 1.0
#: Beyond this x, a member is in the list for certain.
CERTAIN = 700.0
#: The Bernoulli numbers B(2n) / (2n)!, with which h = 1 - x / 2 + B2 x**2 + B4 x**4 + ...
B2, B4, B6, B8, B10, B12 = 1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -5.28419e-10


@inline_kernel
def _series(x: float) -> tuple[float, float]:
    """log((1 - exp(-x)) / x) and h(x), for a small x."""
    y = x * x
    log = B2 / 2 + y * (B4 / 4 + y * (B6 / 6 + y * (B8 / 8 + y * (B10 / 10 + y * B12 / 12))))
    h = B2 + y * (B4 + y * (B6 + y * (B8 + y * (B10 + y * B12))))
    return y * log - x / 2, 1 - x / 2 + y * h


@kernel
def grids(begin: Array, odds: Array) -> tuple[Array, Array, Array]:
    """For each list, the first log t, the step and the number of points."""
    first, step = np.zeros(len(begin) - 1), np.ones(len(begin) - 1)
    n_points = np.ones(len(first), np.int64)
    for s in range(len(first)):
        members = odds[begin[s] : begin[s + 1]]
        if len(members) == 1:
            continue
        # The peak solves t = 1 + sum(h), which Newton's steps approach from below.
        t = 1.0
        for _ in range(50):
            total = curvature = 0.0
            for r in members:
                x = min(t * r, CERTAIN)
                h = _series(x)[1] if x < SMALL else x / np.expm1(x)
                total, curvature = total + h, curvature + h * (h + x - 1)
            move = (1 + total - t) / (1 + curvature / t)
            t += move if move > 0 else 0.0
            if not move > 1e-3 * np.sqrt(t):
                break
        # On both sides the integrand falls faster than a gamma density of that shape.
        depth = DEPTH / t
        root = np.sqrt(2 * depth)
        left, right = min(depth + 1, root + depth / 2), np.log1p(depth + root)
        first[s], step[s] = np.log(t) - left, STEP / np.sqrt(len(members) + 4)
        n_points[s] = 2 + int((left + right) / step[s])
    return first, step, n_points


@vector_kernel
def integrate(
    begin: Array, log_odds: Array, odds: Array, grid: tuple[Array, Array, Array], spread: Array
) -> tuple[Array, Array, Array]:
    """Each list's log P, and each member's mean of h and of minus the slope of h in log x.

    `spread` gets, for each member and point, the deviation of h times the root of the point's
    share. Its products add up to the covariances of h.
    """
    (first, step, n_points), at = grid, 0
    log_p, mean, curvature = np.zeros(len(first)), np.empty(len(odds)), np.empty(len(odds))
    times, shares = np.empty(n_points.max()), np.empty(n_points.max())
    work = np.empty((n_points * np.diff(begin)).max())
    for s in range(len(first)):
        low, k, n = begin[s], begin[s + 1] - begin[s], n_points[s]
        if k == 1:
            # One member has its ordinary probability.
            log_p[s], mean[low] = -np.logaddexp(0.0, -log_odds[low]), 1 / (1 + odds[low])
            curvature[low], spread[at], at = mean[low] * np.exp(log_p[s]), 0.0, at + 1
            continue
        t, share, factor, n_small = times[:n], shares[:n], np.exp(step[s]), 0
        t[0], share[:] = np.exp(first[s]), 0.0
        for q in range(1, n):
            t[q] = t[q - 1] * factor
        for i in range(k):
            r, h = odds[low + i], work[i * n : (i + 1) * n]
            if r * t[-1] < SMALL:
                log_p[s], n_small = log_p[s] + log_odds[low + i], n_small + 1
                for q in range(n):
                    log, h[q] = _series(r * t[q])
                    share[q] += log
            else:
                for q in range(n):
                    x = min(r * t[q], CERTAIN)
                    inside = -np.expm1(-x)
                    share[q], h[q] = share[q] + np.log(inside), x * (1 - inside) / inside
        for q in range(n):
            share[q] += (n_small + 1) * (first[s] + q * step[s]) - t[q]
        peak, total = share.max(), 0.0
        for q in range(n):
            share[q] = np.exp(share[q] - peak)
            total += share[q]
        log_p[s] += peak + np.log(total * step[s])
        for q in range(n):
            share[q] /= total
        for i in range(k):
            r, h, average, falls = odds[low + i], work[i * n : (i + 1) * n], 0.0, 0.0
            for q in range(n):
                average += share[q] * h[q]
                falls += share[q] * h[q] * (h[q] + min(r * t[q], CERTAIN) - 1)
            mean[low + i], curvature[low + i] = average, falls
        for q in range(n):
            share[q] = np.sqrt(share[q])
        for i in range(k):
            h, of_list = work[i * n : (i + 1) * n], spread[at : at + n]
            for q in range(n):
                of_list[q] = share[q] * (h[q] - mean[low + i])
            at += n
    return log_p, mean, curvature


@vector_kernel
def times_covariance(begin: Array, n_points: Array, spread: Array, x: Array) -> Array:
    """Each row of `x`, with an entry for each member, times the covariance of h in each list."""
    out, work, at = np.zeros(x.shape), np.empty(n_points.max()), 0
    for s, n in enumerate(n_points):
        low, k, total = begin[s], begin[s + 1] - begin[s], work[:n]
        for a in range(len(x) if k > 1 else 0):
            total[:] = 0.0
            for i in range(k):
                of_member, value = spread[at + i * n : at + (i + 1) * n], x[a, low + i]
                for q in range(n):
                    total[q] += of_member[q] * value
            for i in range(k):
                of_member, product = spread[at + i * n : at + (i + 1) * n], 0.0
                for q in range(n):
                    product += of_member[q] * total[q]
                out[a, low + i] = product
        at += k * n
    return out
