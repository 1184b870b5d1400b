"""Points and weights that integrate a function against the standard normal distribution."""

from __future__ import annotations

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from netchoice._types import Array

#: The Gauss-Hermite points along each axis, from the roughest rule to the finest, by dimension.
ALONG_EACH_AXIS = {
    1: (7, 15, 31, 63, 127, 255),
    2: (3, 5, 7, 11, 17, 27, 41),
    3: (3, 5, 7, 10, 14, 20),
}
#: In more dimensions a grid has too many points, and so many quasi-random points take its place.
SCATTERED = (256, 1024, 4096, 16384)
#: Those are spread this much wider than the normal, since a posterior has the prior's long tails.
WIDER = 1.3


class NormalRule(NamedTuple):
    """`points` of shape (n_dimensions, n_points), with `weights` that add up to 1.

    A rule that `is_scattered` has errors of chance, which average out if each use turns it anew.
    """

    points: Array
    weights: Array
    is_scattered: bool = False

    @property
    def log_volumes(self) -> Array:
        """The logs of the weights for a function that has the normal's exp(-u'u / 2) in it."""
        return np.log(self.weights) + (self.points**2).sum(axis=0) / 2


def n_points(n_dimensions: int) -> list[int]:
    """Return the size of each of the rules that `normal_rule` has, from the roughest on."""
    return [n**n_dimensions for n in ALONG_EACH_AXIS.get(n_dimensions, ())] or list(SCATTERED)


@cache
def normal_rule(n_dimensions: int, level: int) -> NormalRule:
    """Return rule number `level`."""
    if n_dimensions in ALONG_EACH_AXIS:
        return gauss_hermite(n_dimensions, ALONG_EACH_AXIS[n_dimensions][level])
    n = SCATTERED[level] // 2
    points = special.ndtri(stats.qmc.Sobol(n_dimensions, seed=level).random(n).T)
    points = np.linalg.solve(np.linalg.cholesky(points @ points.T), points)
    # Turning the points does not average out their lengths, so those are spread evenly.
    lengths = np.linalg.norm(points, axis=0)
    points *= WIDER * stats.chi.ppf((stats.rankdata(lengths) - 0.5) / n, n_dimensions) / lengths
    points = np.hstack([points, -points])
    weights = special.softmax((points**2).sum(axis=0) * (WIDER**-2 - 1) / 2)
    return NormalRule(points, weights, True)


@cache
def gauss_hermite(n_dimensions: int, n: int) -> NormalRule:
    """Return the grid that has `n` points along each axis."""
    points, weights = special.roots_hermitenorm(n)
    index = np.transpose(list(product(range(n), repeat=n_dimensions)))
    return NormalRule(points[index], (weights / weights.sum())[index].prod(axis=0))
