"""The likelihood of a mixture: each choice, or each chooser, follows one of several processes."""

from __future__ import annotations

from typing import NamedTuple
from uuid import uuid4

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.logit import Logit, Point
from netchoice.likelihood.newton import Quadratic
from netchoice.likelihood.parts import Parts
from netchoice.likelihood.row_kernels import gram


class Membership(NamedTuple):
    """For each unit its log-likelihood, and for each class its `posterior` and its scores."""

    log_p: Array
    posterior: Array
    scores: list[Array]
    points: list[Point]


class Mixture(Logit):
    """Classes, each with one of the `slices` of the parameters, and then their shares.

    The shares need not add up to 1: only their ratios matter. `unit` gives, for each choice, the
    chooser whose class it follows; without it every choice draws a class of its own. The
    `frequency` of a chooser is that of its first choice.
    """

    def __init__(
        self,
        parts: Parts,
        n_choices: int,
        frequency: Array | None,
        slices: list[slice],
        unit: Array | None = None,
    ) -> None:
        super().__init__(parts, n_choices, frequency)
        self.slices, self.unit, self.first_share = slices, unit, slices[-1].stop
        self._unit_count = np.ones(n_choices) if frequency is None else frequency
        if unit is not None:
            self._first = np.unique(unit, return_index=True)[1]
            self._unit_count = self._unit_count[self._first]
        self._without_parameters: dict[int, tuple[Array, Array]] = {}

    def __call__(self, params: Array, curved: bool = True) -> Quadratic:
        found, shares = self.membership(params), params[self.first_share :]
        scores, count = self._scores(found, shares), self._unit_count
        outer = gram(scores, count)
        value, score = self._total(found.log_p), np.einsum("ij,j->i", scores, count)
        if not curved:
            moments = outer.diagonal().copy()
            moments[self.first_share :] += count.sum() / shares.sum() ** 2
            return Quadratic(value, score, outer, moments)

        # Louis's identity: the information given the classes, less the variance of that score.
        information, tail = outer, slice(self.first_share, None)
        for k, (own, posterior) in enumerate(zip(self.slices, found.posterior, strict=True)):
            weight = count * posterior
            of_shares = np.eye(len(shares))[k] / shares - 1 / shares.sum()
            bend = np.diag(np.eye(len(shares))[k] / shares**2) - 1 / shares.sum() ** 2
            information[tail, tail] += weight.sum() * (bend - np.outer(of_shares, of_shares))
            if own.stop > own.start:
                by_choice = weight if self.unit is None else weight[self.unit]
                within = self.at(found.points[k], by_choice, curved)
                information[own, own] += within.information - gram(found.scores[k], weight)
                information[own, tail] -= np.outer(within.score, of_shares)
                information[tail, own] -= np.outer(of_shares, within.score)
        return Quadratic(value, score, information, abs(information.diagonal()))

    def value(self, params: Array) -> float:
        return self._total(self.membership(params).log_p)

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        """As for a logit. A chooser's values all stand at its first choice."""
        found = self.membership(params)
        scores = self._scores(found, params[self.first_share :]).T
        if self.unit is None:
            return found.log_p, scores
        log_p, spread = np.zeros(self.n_choices), np.zeros((self.n_choices, len(params)))
        log_p[self._first], spread[self._first] = found.log_p, scores
        return log_p, spread

    def membership(self, params: Array) -> Membership:
        """What each class makes of each unit."""
        shares = params[self.first_share :]
        points = [Point(params[own].copy(), None, k, uuid4()) for k, own in enumerate(self.slices)]
        log_ps, scores = zip(*map(self._of_class, points), strict=True)
        with np.errstate(all="ignore"):
            joint = np.log(shares / shares.sum())[:, None] + log_ps
            peak = joint.max(axis=0)
            posterior = np.exp(joint - np.maximum(peak, -1e300))
            total = posterior.sum(axis=0)
            posterior /= np.maximum(total, 1e-300)
            return Membership(peak + np.log(total), posterior, list(scores), points)

    def _of_class(self, point: Point) -> tuple[Array, Array]:
        if point.process in self._without_parameters:
            return self._without_parameters[point.process]
        log_p, scores = self.choices_at(point)
        rows = np.vstack([log_p, scores.T])
        if self.unit is not None:
            rows = np.array([np.bincount(self.unit, row) for row in rows])
        if not len(point.params):
            self._without_parameters[point.process] = rows[0], rows[1:]
        return rows[0], rows[1:]

    def _scores(self, found: Membership, shares: Array) -> Array:
        own = [p * scores for p, scores in zip(found.posterior, found.scores, strict=True)]
        return np.vstack([*own, found.posterior / shares[:, None] - 1 / shares.sum()])

    def _total(self, log_p: Array) -> float:
        return float((np.where(self._unit_count > 0, log_p, 0.0) * self._unit_count).sum())
