"""The integral over each node's own effects b = L u, given its events d and its exposure T.

    psi = log of the mean over u of exp(d'b - T'exp(b))

Say that a node has 3 events where 1 was expected, and that its effect has an sd of 1. The mode of b
is then 0.79, where 3 - exp(b) = b, and the points of the rule are put around that.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.normal_rules import gauss_hermite

#: The points along each axis, for one effect and for two. A node without events has a skewed
#: posterior, for which these leave an error below 0.001 at an sd of 2.
N_POINTS = {1: 41, 2: 13}
#: A Newton step changes no effect by more than this, since exp is far from a quadratic.
LONGEST_STEP = 2.0
#: A mode is found when a step has this squared length, or after so many steps.
AT_MODE, MAX_STEPS = 1e-10, 100
#: The nodes that are integrated at a time, so that the arrays stay in the processor's cache.
NODES_AT_ONCE = 256


class NodeIntegrals(NamedTuple):
    """By node, for q effects and m entries of L. Means are over the node's posterior.

    Attributes
    ----------
    value, mode : ndarray
        psi, and the mode of u.
    factor, factor_covariance : ndarray of shapes (n, q) and (n, q, q)
        The mean and the covariance of exp(b).
    mean, covariance : ndarray
        The same for b.
    score, information : ndarray of shapes (n, m) and (n, m, m)
        The gradient of psi in the entries, and minus its Hessian.
    factor_slopes : ndarray of shape (n, q, m)
        The gradient of `factor` in the entries.
    """

    value: Array
    mode: Array
    factor: Array
    factor_covariance: Array
    mean: Array
    covariance: Array
    score: Array
    information: Array
    factor_slopes: Array


def node_integrals(
    observed: Array, exposure: Array, root: Array, places: tuple[Array, Array], start: Array
) -> NodeIntegrals:
    """Integrate each node. L is `root`, with entries at `places`. `start` is near the modes."""
    mode, curvature = _modes(observed, exposure, root, start)
    by_node = observed, exposure, mode, np.linalg.cholesky(np.linalg.inv(curvature))
    runs = (slice(first, first + NODES_AT_ONCE) for first in range(0, len(mode), NODES_AT_ONCE))
    pieces = [_integrated(root, places, *(x[run] for x in by_node)) for run in runs]
    return NodeIntegrals(*map(np.concatenate, zip(*pieces, strict=True)))


def _modes(observed: Array, exposure: Array, root: Array, start: Array) -> tuple[Array, Array]:
    """Return the mode of u for each node, and the curvature there."""
    u, squares = start, root[:, :, None] * root[:, None]
    for _ in range(MAX_STEPS):
        expected = exposure * np.exp(u @ root.T)
        slope = (observed - expected) @ root - u
        curvature = np.eye(len(root)) + np.tensordot(expected, squares, 1)
        step = np.linalg.solve(curvature, slope[..., None])[..., 0]
        u = u + step / np.maximum(abs(step @ root.T).max(axis=1) / LONGEST_STEP, 1)[:, None]
        if not (slope * step).sum(axis=1).max() > AT_MODE:
            break
    return u, curvature


def _integrated(
    root: Array,
    places: tuple[Array, Array],
    observed: Array,
    exposure: Array,
    mode: Array,
    spread: Array,
) -> NodeIntegrals:
    (rows, axes), q = places, len(root)
    rule = gauss_hermite(q, N_POINTS[q])
    u = mode[..., None] + spread @ rule.points
    b = root @ u
    factor = np.exp(b)
    expected = exposure[..., None] * factor
    joint = (observed[..., None] * b - expected - u**2 / 2).sum(axis=1) + rule.log_volumes
    top = joint.max(axis=1, keepdims=True)
    weight = np.exp(joint - top)
    total = weight.sum(axis=1, keepdims=True)
    value = (top + np.log(total))[:, 0] + np.log(spread.diagonal(axis1=1, axis2=2)).sum(axis=1)
    weight = (weight / total)[:, None]

    along = u[:, axes]
    v = np.concatenate([factor, b, (observed[..., None] - expected)[:, rows] * along], axis=1)
    mean = v @ weight.transpose(0, 2, 1)
    v -= mean
    covariance = v * weight @ v.transpose(0, 2, 1)
    of_factor, of_b, of_score = slice(q), slice(q, 2 * q), slice(2 * q, None)
    # An entry moves only the effect in its own row.
    moved = factor[:, rows] * along * weight
    curvature = (
        exposure[:, rows, None] * (moved @ along.transpose(0, 2, 1)) * (rows[:, None] == rows)
    )
    direct = moved.sum(axis=2)[:, None] * (np.arange(q)[:, None] == rows)
    return NodeIntegrals(
        value,
        mode,
        mean[:, of_factor, 0],
        covariance[:, of_factor, of_factor],
        mean[:, of_b, 0],
        covariance[:, of_b, of_b],
        mean[:, of_score, 0],
        curvature - covariance[:, of_score, of_score],
        direct + covariance[:, of_factor, of_score],
    )
