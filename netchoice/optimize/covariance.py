"""The covariance of some estimates, and that of anything which is computed from them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from netchoice._types import Array

#: The step of a finite difference, in standard errors: short enough for a straight line, and long
#: enough for the rounding.
STEP = 1e-4

#: An eigenvalue of a correlation matrix below this is the rounding of 0.
NO_VARIANCE = 1e-14


@dataclass(frozen=True)
class CovarianceEstimate:
    """A covariance matrix, and how it was made.

    Attributes
    ----------
    matrix : ndarray of shape (parameters, parameters)
        The covariance before `floor` is applied. Read it through `reported`, `of` or `jointly`.
    floor : ndarray or None
        A second covariance. No estimate, and no combination of estimates, gets a variance below
        the variance that this matrix gives it.
    n_groups : list of int
        The number of clusters, for each way of clustering.
    df : float or None
        The degrees of freedom of t and F tests, if the clusters set them.
    use_t : bool
        Whether intervals and tests use those degrees of freedom without being asked to.
    clusters, cluster_names : list
        For each way of clustering, the cluster of every choice, and the name of that way.
    options : dict
        The other options in ``cov_kwds``, which a refit keeps.
    corrects_ratios : bool
        Whether likelihood ratios follow this covariance. In older saved fits they do not.
    """

    matrix: Array
    cov_type: str = "nonrobust"
    description: str = "Standard errors assume the model is true."
    n_groups: list[int] = field(default_factory=list)
    df: float | None = None
    clusters: list[Array] = field(default_factory=list)
    cluster_names: list[str] = field(default_factory=list)
    options: dict[str, bool] = field(default_factory=dict)
    floor: Array | None = None
    use_t: bool = False
    corrects_ratios: bool = True

    @property
    def reported(self) -> Array:
        """The covariance of the estimates themselves."""
        return self.matrix if self.floor is None else raised(self.matrix, self.floor)

    @property
    def reference(self) -> stats.rv_continuous:
        """The distribution of an estimate over its standard error."""
        return stats.t(self.df) if self.use_t else stats.norm()

    @property
    def clustered_by(self) -> str:
        """Each way of clustering with its number of clusters, such as ``day (30) and team (4)``."""
        ways = zip(self.cluster_names, self.n_groups, strict=False)
        return " and ".join(f"{name} ({n:,})" for name, n in ways)

    def among(self, positions: Array) -> CovarianceEstimate:
        """The covariance of the parameters at some `positions`."""
        block = np.ix_(positions, positions)
        floor = None if self.floor is None else self.floor[block]
        return replace(self, matrix=self.matrix[block], floor=floor)

    def of(self, combinations: Array) -> Array:
        """The covariance of some `combinations`, each a row over the first parameters."""
        sandwich, floor = self._transformed(combinations)
        return sandwich if floor is None else raised(sandwich, floor)

    def jointly(self, combinations: Array) -> Array:
        """Like `of`, but no combination of the `combinations` is below its floor either.

        A joint test looks at all of those, so it needs this matrix.
        """
        sandwich, floor = self._transformed(combinations)
        return sandwich if floor is None else raised_jointly(sandwich, floor)

    def axes(self, kept: Array) -> Axes:
        """Directions for the delta method, which move the first parameters where `kept` is true."""

        def part(matrix: Array) -> Array:
            return np.where(np.outer(kept, kept), matrix[: len(kept), : len(kept)], 0.0)

        matrix = part(self.matrix)
        if not np.isfinite(matrix).all():
            return Axes(np.zeros((1, len(kept))), np.full(1, np.nan), None)
        if self.floor is None:
            variances, directions = uncorrelated_axes(matrix)
            return Axes(directions, variances, None)
        ratios, directions = variance_ratios(matrix, part(self.floor))
        return Axes(directions, ratios, np.ones(len(ratios)))

    def _transformed(self, combinations: Array) -> tuple[Array, Array | None]:
        k = combinations.shape[-1]
        sandwich = combinations @ self.matrix[:k, :k] @ combinations.T
        if self.floor is None:
            return sandwich, None
        return sandwich, combinations @ self.floor[:k, :k] @ combinations.T


class Axes(NamedTuple):
    """Uncorrelated `directions`, as rows, with the `variances` along them and any `floors`."""

    directions: Array
    variances: Array
    floors: Array | None

    def covariance(self, slopes: Array) -> Array:
        """The covariance of some quantities, each a row of `slopes` along the directions."""
        found = slopes * self.variances @ slopes.T
        return found if self.floors is None else raised(found, slopes * self.floors @ slopes.T)

    def variance(self, slopes: Iterable[Array]) -> Array:
        """The variances of many quantities, whose `slopes` come one direction at a time."""
        floors = np.zeros(len(self.variances)) if self.floors is None else self.floors
        total = least = np.zeros(1)
        for variance, floor, slope in zip(self.variances, floors, slopes, strict=True):
            total, least = total + variance * slope**2, least + floor * slope**2
        return total if self.floors is None else np.maximum(total, least)


def raised(covariance: Array, floor: Array) -> Array:
    """`covariance`, with each variance that is below that of `floor` raised to it."""
    if not covariance.ndim:
        return np.maximum(covariance, floor)
    result = covariance.copy()
    np.fill_diagonal(result, np.maximum(covariance.diagonal(), floor.diagonal()))
    return result


def raised_jointly(covariance: Array, floor: Array) -> Array:
    """`covariance`, raised to `floor` in every direction in which it is below that."""
    if not (np.isfinite(covariance).all() and np.isfinite(floor).all()):
        return raised(covariance, floor)
    ratios, directions = variance_ratios(covariance, floor)
    return covariance + directions.T * np.maximum(1 - ratios, 0) @ directions


def uncorrelated_axes(covariance: Array) -> tuple[Array, Array]:
    """The variance along each of some uncorrelated directions, and those directions as rows.

    A direction moves no parameter by more than its standard error.
    """
    sd = _standard_errors(covariance)
    variances, axes = np.linalg.eigh(covariance / sd / sd[:, None])
    varies = abs(variances) > NO_VARIANCE
    return variances[varies], (sd * axes.T)[varies]


def variance_ratios(covariance: Array, base: Array) -> tuple[Array, Array]:
    """The variances of `covariance` over those of `base`, in rising order, and their directions.

    These are the generalised eigenvalues. With the directions D as rows, `base` is D'D and
    `covariance` is D' diag(ratios) D. A direction in which `base` has no variance is left out.
    """
    sd = _standard_errors(base)
    variances, axes = np.linalg.eigh(base / sd / sd[:, None])
    # Rounding leaves a hundred times NO_VARIANCE along a constraint, and a ratio of it is noise.
    varies = variances > 1e-12
    axes, roots = axes[:, varies], np.sqrt(variances[varies])
    whitening = axes / roots / sd[:, None]
    ratios, rotation = np.linalg.eigh(whitening.T @ covariance @ whitening)
    return ratios, (sd[:, None] * axes * roots @ rotation).T


def _standard_errors(covariance: Array) -> Array:
    """The roots of the diagonal, with 1 in the place of 0 so that they can divide."""
    sd = np.sqrt(abs(covariance.diagonal()))
    return np.where(sd == 0, 1.0, sd)
