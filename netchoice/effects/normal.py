"""Normal effects b = L u, with u standard normal: their covariance L L' in three sets of terms.

- A likelihood takes the *entries* of the lower triangle L, in which utilities are linear.
- Users see *standard deviations and correlations*.
- A search takes standard deviations of either sign, and *angles* whose sines are the partial
  correlations. Every value is then allowed. A standard deviation of 0, or a correlation of 1, is an
  ordinary maximum that Newton's method reaches quickly, and not a limit toward which it creeps.

Each set has a number for every effect, and then a number for every correlated pair.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.objective import Objective, Quadratic
from netchoice.optimize.estimate import Estimate

#: A standard deviation is 0 if its square is below this share of its variance, and likewise the
#: cosine of an angle. The likelihood is then within 0.001 of that at 0.
AT_ZERO = 1e-3
#: A correlation matrix is singular if it has an eigenvalue below this.
SINGULAR = 1e-4
#: The least cosine of an angle at the estimates, so that the correlations have a root with slopes.
LEAST_COSINE = 1e-3
#: The steps of a complex-step derivative, and of a difference between two of those.
IMAGINARY_STEP, REAL_STEP = 1e-30, 1e-7


@dataclass(frozen=True)
class NormalPrior:
    """Effects in consecutive blocks of these `sizes`. Only those of one block are correlated."""

    sizes: Sequence[int]

    @property
    def n_effects(self) -> int:
        """The number of effects."""
        return sum(self.sizes)

    @cached_property
    def pairs(self) -> list[tuple[int, int]]:
        """The correlated pairs, each with its earlier effect first."""
        return [pair for block in self.blocks for pair in combinations(block, 2)]

    @property
    def blocks(self) -> list[range]:
        """The effects of each block."""
        return [
            range(end - n, end) for n, end in zip(self.sizes, np.cumsum(self.sizes), strict=True)
        ]

    @property
    def n_params(self) -> int:
        """The length of each of the three sets."""
        return self.n_effects + len(self.pairs)

    def names(self, effects: Sequence[str], group: str) -> list[str]:
        """Return what users call the standard deviations and correlations of some `effects`."""
        correlations = [f"cor({effects[a]}, {effects[b]} | {group})" for a, b in self.pairs]
        return [f"sd({effect} | {group})" for effect in effects] + correlations

    def covariance(self, values: Array) -> Array:
        """Return that of the effects, given the terms that users see."""
        root = self.root(self.entries_of_correlations(values))
        return root @ root.T

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """The row and the column of each entry of L."""
        columns, rows = np.transpose([(j, j) for j in range(self.n_effects)] + self.pairs)
        return rows, columns

    def root(self, entries: Array) -> Array:
        """Return the matrix L that has these `entries`."""
        root = np.zeros((self.n_effects,) * 2, entries.dtype)
        root[self.places] = entries
        return root

    def entries_of_angles(self, values: Array) -> Array:
        """Return the entries of L, given the terms of a search."""
        q = self.n_effects
        return (values[:q, None] * self._unit_root(values[q:]))[self.places]

    def entries_of_correlations(self, values: Array) -> Array:
        """Return the entries of L, given the terms that users see; NaN if there are none."""
        q = self.n_effects
        if np.linalg.eigvalsh(self._matrix(values[q:].real))[0] < -SINGULAR:
            return values * np.nan
        return (values[:q, None] * self._cholesky(values[q:]))[self.places]

    def correlations_of_angles(self, values: Array) -> Array:
        """Turn the terms of a search into those that users see."""
        q = self.n_effects
        sign = np.where(values[:q].real < 0, -1.0, 1.0)
        unit = sign[:, None] * self._unit_root(values[q:])
        return np.append(sign * values[:q], (unit @ unit.T)[self.places][q:])

    def angles_of_correlations(self, values: Array) -> Array:
        """Turn the terms that users see into those of a search."""
        q = self.n_effects
        unit = self._cholesky(values[q:])
        rest = np.sqrt((unit**2)[:, ::-1].cumsum(axis=1)[:, ::-1] - unit**2)
        return np.append(values[:q], np.arctan2(unit, rest)[self.places][q:])

    def nearest_allowed(self, values: Array) -> Array:
        """Return terms that users see, with the correlations shrunk until they fit together."""
        q = self.n_effects
        least = np.linalg.eigvalsh(self._matrix(values[q:]))[0]
        return np.append(abs(values[:q]), values[q:] / (1 - min(least, 0.0)))

    def checked(self, values: Array) -> Array:
        """Return terms that users see, if some normal distribution has them."""
        if not np.allclose(self.nearest_allowed(values), values):
            raise ValueError(
                "No normal distribution has these values. An sd must be 0 or more, and "
                "correlations must lie between -1 and 1 and fit together."
            )
        return values

    def _unit_root(self, angles: Array) -> Array:
        """Return the root of the correlation matrix, whose rows have a length of 1."""
        unit = np.eye(self.n_effects, dtype=angles.dtype)
        for (column, row), angle in zip(self.pairs, angles, strict=True):
            unit[row, column] = unit[row, row] * np.sin(angle)
            unit[row, row] *= np.cos(angle)
        return unit

    def _matrix(self, correlations: Array) -> Array:
        lower = self.root(np.append(np.full(self.n_effects, 0.5), correlations))
        return lower + lower.T

    def _cholesky(self, correlations: Array) -> Array:
        """Unlike numpy's, this root takes a singular matrix, and no complex conjugates."""
        rest = self._matrix(correlations)
        unit = np.zeros_like(rest)
        for j in range(len(rest)):
            if rest[j, j].real > 1e-14:
                unit[j:, j] = rest[j:, j] / np.sqrt(rest[j, j])
                rest = rest - np.outer(unit[:, j], unit[:, j])
        return unit

    def without_angles(self, found: Estimate) -> Estimate:
        """Rewrite the estimate of a search in the terms that users see."""
        q, k = self.n_effects, len(found.params) - self.n_params
        values = found.params[k:].copy()
        variance = found.covariance.diagonal()[k + q :]
        near_right = np.cos(values[q:]) ** 2 < np.fmax(LEAST_COSINE**2, AT_ZERO * variance)
        values[q:][near_right] = np.sign(np.sin(values[q:][near_right])) * np.arccos(LEAST_COSINE)

        slopes = np.eye(len(found.params))
        slopes[k:, k:] = jacobian(self.correlations_of_angles, values)
        params = self.correlations_of_angles(values)
        return replace(
            found,
            params=np.append(found.params[:k], params),
            limit=np.append(found.limit[:k], params),
            covariance=slopes @ found.covariance @ slopes.T,
            flat=slopes @ found.flat,
        )

    def with_limits(self, found: Estimate) -> Estimate:
        """Mark what lies on the edge of its range, in an estimate of the terms that users see."""
        q, k = self.n_effects, len(found.params) - self.n_params
        limit, status = found.params[k:].copy(), np.array(found.status[k:], object)
        variance, matrix = found.covariance.diagonal()[k : k + q], self._matrix(limit[q:])
        is_zero = (status[:q] == "boundary") | (limit[:q] ** 2 <= AT_ZERO * variance)
        is_free = status != "fixed"
        status[:q][is_zero & is_free[:q]], limit[:q][is_zero] = "boundary", 0.0
        for a, (first, second) in enumerate(self.pairs, q):
            block = next(block for block in self.blocks if first in block)
            varying = [j for j in block if not is_zero[j]]
            if not is_free[a]:
                continue
            if is_zero[[first, second]].any():
                status[a], limit[a] = "not identified", np.nan
            elif np.linalg.eigvalsh(matrix[np.ix_(varying, varying)])[0] < SINGULAR:
                status[a] = "boundary"
                limit[a] = np.sign(limit[a]) if abs(limit[a]) > 1 - SINGULAR else limit[a]

        # What has no standard error is taken as known, as at any other limit.
        is_open = np.append(np.zeros(k, bool), is_free & (status != "estimated"))
        return replace(
            found,
            limit=np.append(found.limit[:k], limit),
            status=found.status[:k] + status.tolist(),
            covariance=found.covariance * np.outer(~is_open, ~is_open),
            flat=np.hstack([found.flat * ~is_open[:, None], np.eye(len(is_open))[:, is_open]]),
        )


def jacobian(function: Callable[[Array], Array], values: Array) -> Array:
    """Return the derivatives of an analytic function, with a column for each of the `values`."""
    steps = values + 1j * IMAGINARY_STEP * np.eye(len(values))
    return np.transpose([function(step).imag for step in steps]) / IMAGINARY_STEP


class Rewritten(Objective):
    """An objective whose last `n` parameters, the entries of L, are the `entries` of others.

    `damping` is added to the information on each of those others. It keeps a search from running
    along a parameter that has no effect, and does not move the maximum.
    """

    def __init__(
        self,
        inner: Objective,
        entries: Callable[[Array], Array],
        n: int,
        damping: Array | float = 0.0,
    ) -> None:
        self.inner, self.entries, self.n, self.damping = inner, entries, n, damping
        self.score_error = inner.score_error

    def inside(self, params: Array) -> Array:
        """Return the parameters of the inner objective."""
        return np.append(params[: -self.n], self.entries(params[-self.n :]))

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        inside = self.inside(params)
        if not np.isfinite(inside).all():
            return Quadratic(np.nan, inside, np.outer(inside, inside), inside)
        value, score, information, moments = self.inner(inside, observed_information)
        slopes, n = self._slopes(params), self.n
        information = slopes.T @ information @ slopes
        information[-n:, -n:] += np.eye(n) * self.damping
        if observed_information:
            for a, step in enumerate(REAL_STEP * np.eye(n), -n):
                up, down = (jacobian(self.entries, params[-n:] + x) for x in (step, -step))
                information[a, -n:] -= score[-n:] @ (up - down) / (2 * REAL_STEP)
        return Quadratic(value, score @ slopes, information, moments @ slopes**2)

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        log_p, scores = self.inner.by_choice(self.inside(params))
        return log_p, scores @ self._slopes(params)

    def _slopes(self, params: Array) -> Array:
        slopes = np.eye(len(params))
        slopes[-self.n :, -self.n :] = jacobian(self.entries, params[-self.n :])
        return slopes
