"""A node's posterior where its gamma fitness f scales only a part of its weight.

With a the shape, E the node's exposure and p the share of that part in each of its links at some
fitness f0, the integral is over u = log f, of

    exp(a (u - f + 1) - E f) prod(1 - p + p f / f0).

That is a mixture of gamma densities with one rate. The trapezoid rule in w suits them all, where
u = u0 + w - c (exp(-w) - 1) draws in the long tail toward f = 0 (Takahasi and Mori, "Double
exponential formulas for numerical integration").
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, kernel, vector_kernel
from netchoice._types import Array

#: The grid ends where the integrand has fallen to exp(-DEPTH) of its peak.
DEPTH = 34.0
#: For a shape of k, its step is this over sqrt(k + 4), which leaves an error of about 1e-12.
STEP = 0.55
#: The most points on either side of the centre. A shape of 1e-6 needs 70.
SIDE = 120


class NodeLinks(NamedTuple):
    """Node j has the links ``begin[j]`` to ``begin[j + 1]``, each of which occurred `count` times.

    `share` is p and `rest` is 1 - p, each to full precision.
    """

    begin: Array
    share: Array
    rest: Array
    count: Array  # type: ignore[assignment]


@inline_kernel
def _deviation(u: float) -> float:
    """u - exp(u) + 1, which for a small u would cancel."""
    if abs(u) > 1e-3:
        return u - np.expm1(u)
    return -u * u * (1 / 2 + u * (1 / 6 + u * (1 / 24 + u * (1 / 120 + u / 720))))


@inline_kernel
def _grid(
    links: NodeLinks, j: int, shape: float, exposure: float, fitness: float, u: Array, weight: Array
) -> tuple[int, float]:
    """Fill in node j's points and their shares: how many they are, and the log of the integral."""
    (begin, share, rest, count), rate = links, shape + exposure
    # The links that fitness accounts for at the peak, which these steps approach from above.
    n_due = 0.0
    for i in range(begin[j], begin[j + 1]):
        n_due += count[i]
    for _ in range(100):
        ratio, total, slope = (shape + n_due + 1) / rate / fitness, 0.0, 0.0
        for i in range(begin[j], begin[j + 1]):
            due = share[i] * ratio / (rest[i] + share[i] * ratio)
            total, slope = total + count[i] * due, slope + count[i] * due * (1 - due)
        move = (n_due - total) / (1 - slope / (shape + n_due + 1))
        n_due -= move
        if not move > 1e-6:
            break
    centre, stretch = np.log1p((n_due + 1 - exposure) / rate), 1 / (shape + n_due + 1)
    step, n, peak = STEP / np.sqrt(shape + n_due + 4), 0, -np.inf
    for side in (1, -1):
        for place in range(side < 0, SIDE):
            w = side * place * step
            drawn = np.expm1(-w)
            u[n] = centre + w - stretch * drawn
            f = np.exp(u[n])
            ratio, product = f / fitness, 1 + stretch * (drawn + 1)
            log = shape * _deviation(u[n]) - exposure * f
            for i in range(begin[j], begin[j + 1]):
                factor = rest[i] + share[i] * ratio
                if count[i] != 1 or not 1e-100 < factor < 1e100:
                    log += count[i] * np.log(factor)
                elif 1e-200 < product < 1e200:
                    product *= factor
                else:
                    log, product = log + np.log(product), factor
            weight[n] = log = log + np.log(product)
            n, peak = n + (log > -np.inf), max(peak, log)
            if not log > peak - DEPTH:
                break
    total = 0.0
    for q in range(n):
        weight[q] = np.exp(weight[q] - peak)
        total += weight[q]
    for q in range(n):
        weight[q] /= total
    return n, peak + np.log(total * step)


@kernel
def posteriors(links: NodeLinks, shape: Array, exposure: Array, fitness: Array) -> Array:
    """Rows for each node's log-integral, and the mean and variance of its fitness."""
    out, u, weight = np.empty((3, len(fitness))), np.empty(2 * SIDE), np.empty(2 * SIDE)
    for j in range(len(fitness)):
        n, out[0, j] = _grid(links, j, shape[j], exposure[j], fitness[j], u, weight)
        # About the centre, since a fitness may hardly vary.
        mean = square = 0.0
        for q in range(n):
            gap = np.expm1(u[q] - u[0])
            mean, square = mean + weight[q] * gap, square + weight[q] * gap**2
        out[1, j], out[2, j] = np.exp(u[0]) * (1 + mean), np.exp(2 * u[0]) * (square - mean**2)
    return out


@vector_kernel
def posterior_scores(
    links: NodeLinks, shape: Array, exposure: Array, fitness: Array, gradient: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """The moments that give the derivatives of the log-integrals.

    `gradient` has a row for each link: that of its logit of p. A node's scores at some fitness are
    the sum of those times p, and then the slope in the shape. Returns each link's posterior means
    of p and of p (1 - p); the sum of the nodes' covariances of their scores; each node's mean slope
    in the shape; and each node's covariances of its scores with its fitness.
    """
    (begin, share, rest, count), k = links, gradient.shape[1]
    mean_p, mean_variance, in_shape = (
        np.zeros(len(share)),
        np.zeros(len(share)),
        np.zeros(len(fitness)),
    )
    covariance, with_fitness = np.zeros((k + 1, k + 1)), np.zeros((k + 1, len(fitness)))
    u, weight, scores = np.empty(2 * SIDE), np.empty(2 * SIDE), np.empty((k + 2, 2 * SIDE))
    ratio, p = np.empty(2 * SIDE), np.empty(2 * SIDE)
    for j in range(len(fitness)):
        n, _ = _grid(links, j, shape[j], exposure[j], fitness[j], u, weight)
        scores[:, :n] = 0.0
        for q in range(n):
            ratio[q] = max(np.exp(u[q]) / fitness[j], 1e-300)
            scores[k, q], scores[k + 1, q] = _deviation(u[q]), np.expm1(u[q] - u[0])
        for i in range(begin[j], begin[j + 1]):
            first = second = 0.0
            for q in range(n):
                p[q] = share[i] * ratio[q] / (rest[i] + share[i] * ratio[q])
                first, second = first + weight[q] * p[q], second + weight[q] * p[q] * (1 - p[q])
            mean_p[i], mean_variance[i] = first, second
            for a in range(k):
                slope = count[i] * gradient[i, a]
                for q in range(n):
                    scores[a, q] += slope * p[q]
        for a in range(k + 2):
            mean = 0.0
            for q in range(n):
                mean += weight[q] * scores[a, q]
            for q in range(n):
                scores[a, q] -= mean
            in_shape[j] += mean * (a == k)
        for a in range(k + 1):
            for b in range(k + 2):
                total = 0.0
                for q in range(n):
                    total += weight[q] * scores[a, q] * scores[b, q]
                if b <= k:
                    covariance[a, b] += total
                else:
                    with_fitness[a, j] = total * np.exp(u[0])
    return mean_p, mean_variance, covariance, in_shape, with_fitness
