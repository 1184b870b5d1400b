"""Penalties on some coefficients, and the choice of their weights during a search.

A penalty is a normal prior with the precision S = weight * R'R. The weights maximise the restricted
likelihood of the search's latest quadratic, which takes no pass over the data. The update is that
of Wood and Fasiolo, "A generalized Fellner-Schall method for smoothing parameter optimization with
application to Tweedie location, scale and shape models".
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.objective import Quadratic

#: Weights as multiples of the one at which a penalty and the data are equally informative on the
#: whole: the least, and the one that a choice of weights starts from.
LEAST_WEIGHT, FIRST_WEIGHT = 1e-8, 1e-2
#: At most, a penalty's weakest direction outweighs all the data by this. A curve is then straight.
MOST_WEIGHT = 1e5
#: The weights are settled when twice the slope of the restricted likelihood in their logs is less.
FLAT = 1e-5
#: The weights stay as they are once the step that follows them is this short, as a squared number
#: of standard errors. They also stay after so many steps, in case the two take turns for ever.
SHORT_STEP, MAX_REVISIONS = 1e-4, 30
#: The updates for one quadratic, of which some thirty are usual, and the longest in a log.
MAX_UPDATES, LONGEST_UPDATE = 300, 2.0
#: The least information that the log of a weight is taken to have. An infinite one has none.
LEAST_INFORMATION = 0.1


class Penalty(NamedTuple):
    """The sum of squares of ``root @ params[positions]``, times a weight that is estimated.

    If there is a `centre`, those parameters are held to ``centre @ params[positions] == 0``.
    """

    positions: slice
    root: Array
    centre: Array | None = None

    def widened(self, rows: Array, n_params: int) -> Array:
        """Return some `rows` over its own parameters as rows over all."""
        wide = np.zeros((len(rows), n_params))
        wide[:, self.positions] = rows
        return wide

    def even_weight(self, information: Array) -> float:
        """Return the weight at which it has as much information, in all, as the data have."""
        return float(abs(information.diagonal()[self.positions]).sum() / (self.root**2).sum())


def with_weak_penalties(point: Quadratic, penalties: Sequence[Penalty]) -> Quadratic:
    """Add enough of each penalty to the information to show what is identified."""
    information = point.information.copy()
    for penalty in penalties:
        weight, place = FIRST_WEIGHT**2 * penalty.even_weight(information), penalty.positions
        information[place, place] += weight * penalty.root.T @ penalty.root
    return point._replace(information=information)


class Smoothing(NamedTuple):
    """What the penalties add to an `Estimate`, which describes these fields."""

    penalty: Array | float = 0.0
    weights_variance: Array | float = 0.0
    integration: float = 0.0
    n_integrated: int = 0
    llf_error: float = 0.0


class Smoother:
    """Those `penalties` whose parameters can move along `directions`, with their `weights`."""

    def __init__(self, penalties: Sequence[Penalty], directions: Array) -> None:
        self.directions, self.n_revisions = directions, 0
        self.penalties = [penalty for penalty in penalties if directions[penalty.positions].any()]
        self.roots = [penalty.widened(penalty.root, len(directions)) for penalty in self.penalties]
        self.weights = np.zeros(len(self.penalties))

    def penalised(self, point: Quadratic, params: Array, sign: float = 1.0) -> Quadratic:
        """Return a `point` less the penalties or, with a `sign` of -1, without them again."""
        value, score, information, moments = point
        for weight, root in zip(sign * self.weights, self.roots, strict=True):
            bends = root @ params
            value, score = value - weight * bends @ bends / 2, score - weight * bends @ root
            information = information + weight * root.T @ root
        return Quadratic(value, score, information, moments)

    def revised(self, point: Quadratic, params: Array) -> Quadratic:
        """Choose the weights anew at a penalised `point`, and return that point under them."""
        if not self.penalties or self.n_revisions >= MAX_REVISIONS:
            return point
        point = self.penalised(point, params, -1.0)
        self.weights, decrement = self._best_weights(point, params)
        self.n_revisions = MAX_REVISIONS if decrement < SHORT_STEP else self.n_revisions + 1
        return self.penalised(point, params)

    def _best_weights(self, point: Quadratic, params: Array) -> tuple[Array, float]:
        """Return the weights for a quadratic, and the decrement of the step that they lead to."""
        curvature, axes = np.linalg.eigh(self.directions.T @ point.information @ self.directions)
        # Where the likelihood is not concave, the search goes uphill all the same.
        axes, curvature = self.directions @ axes, np.diag(abs(curvature))
        root = np.vstack(self.roots)
        owner = np.repeat(np.arange(len(self.roots)), [len(rows) for rows in self.roots])
        along, bends, score = root @ axes, root @ params, point.score @ axes

        even = np.array([penalty.even_weight(point.information) for penalty in self.penalties])
        spans = [(p.root**2).sum() / np.linalg.norm(p.root, -2) ** 2 for p in self.penalties]
        least, most = LEAST_WEIGHT * even, MOST_WEIGHT * even * spans
        weights, last, stride = FIRST_WEIGHT * even, np.zeros(len(even)), np.ones(len(even))
        for _ in range(MAX_UPDATES):
            weight = weights[owner]
            covariance = np.linalg.inv(curvature + along.T * weight @ along)
            slope = score - (weight * bends) @ along
            step = covariance @ slope
            # At the best weight, a curve is as rough as its degrees of freedom lead one to expect.
            freedom = np.bincount(owner, 1 - weight * (along @ covariance * along).sum(axis=1))
            roughness = np.bincount(owner, weight * (bends + along @ step) ** 2)
            is_stuck = np.where(freedom > roughness, weights >= most, weights <= least)
            if (is_stuck | (abs(freedom - roughness) < FLAT)).all():
                break
            update = np.log(np.maximum(freedom, 1e-300) / np.maximum(roughness, 1e-300))
            # The plain update creeps, so it is lengthened for as long as it keeps its direction.
            stride, last = np.where(update * last > 0, 1.5 * stride, 1.0), update
            weights = weights * np.exp(np.clip(stride * update, -LONGEST_UPDATE, LONGEST_UPDATE))
            weights = np.clip(weights, least, most)
        return weights, float(slope @ step)

    def at_estimates(self, params: Array, covariance: Array, information: Array) -> Smoothing:
        """Describe the penalties where a search ended, with its penalised `information`."""
        if not self.penalties:
            return Smoothing()
        matrices = [w * root.T @ root for w, root in zip(self.weights, self.roots, strict=True)]
        pulls, shares = (
            np.array([matrix @ x for matrix in matrices]) for x in (params, covariance)
        )
        # The information on the logs of the weights, and how the estimates move with those.
        of_weights = np.diag(np.einsum("jaa->j", shares) + pulls @ params) / 2
        of_weights -= np.einsum("jab,kba->jk", shares, shares) / 2 + pulls @ covariance @ pulls.T
        values, axes = np.linalg.eigh(of_weights)
        moves = covariance @ pulls.T @ axes / np.sqrt(np.maximum(values, LEAST_INFORMATION))

        # Laplace's approximation, over the directions that the penalties give a variance of 1.
        standard = np.vstack(list(map(self._standard_directions, self.penalties, self.weights)))
        log_determinant = np.linalg.slogdet(standard @ information @ standard.T)[1]
        # The weights are best for the restricted likelihood, and so lose a little of this one.
        return Smoothing(
            np.sum(matrices, axis=0),
            moves @ moves.T,
            float(-(pulls @ params).sum() - log_determinant) / 2,
            len(standard) - len(self.penalties),
            float(len(self.penalties)),
        )

    def _standard_directions(self, penalty: Penalty, weight: float) -> Array:
        rows = np.linalg.pinv(penalty.root).T / np.sqrt(weight)
        if penalty.centre is not None:
            rows = rows - (rows @ penalty.centre / penalty.centre.sum())[:, None]
        return penalty.widened(rows, len(self.directions))
