"""The likelihood of a mixture: each choice, or each chooser, follows one of several processes.

With shares s and the probability f[k] that class k gives to a unit, that unit's likelihood is
L = s @ f / sum(s), and the posterior of class k is s[k] * f[k] / (s @ f).

A unit's f may be that of its lists. Where each member of a list draws its own class, the list is a
function of its members' L instead.
"""

from typing import NamedTuple
from uuid import uuid4

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.lists import ListsOfProbabilities
from netchoice.likelihood.logit import (
    Contribution,
    Logit,
    Point,
    coupled,
    links_by_node,
    of_lists,
    weighted_sum,
)
from netchoice.likelihood.objective import Quadratic
from netchoice.sums.blocks import ChoicePart
from netchoice.sums.parts import Parts
from netchoice.sums.risk_sets import NO_FACTORS
from netchoice.sums.rows.kernels import gram


class ClassOdds(NamedTuple):
    """What each class, at its point, makes of each unit: ``f = odds * exp(peak)``, and scores."""

    points: list[Point]
    peak: Array
    odds: Array
    scores: list[Array]


class MixtureLikelihood(Logit):
    """Classes, each with one of the `slices` of the parameters, and then their shares.

    The shares need not add up to 1: only their ratios matter. `unit` gives, for each choice, the
    chooser whose class it follows; without it every choice draws a class of its own. The
    `frequency` of a chooser is that of its first choice. `lists` has the list of each choice.
    """

    def __init__(
        self,
        parts: Parts[ChoicePart],
        n_choices: int,
        frequency: Array | None,
        slices: list[slice],
        unit: Array | None = None,
        lists: Array | None = None,
    ) -> None:
        super().__init__(parts, n_choices, frequency)
        self.lists = lists if unit is None else None
        self.slices, self.unit, self.shares = slices, unit, slice(slices[-1].stop, None)
        self._first = slice(None) if unit is None else np.unique(unit, return_index=True)[1]
        self._count = (np.ones(n_choices) if frequency is None else frequency)[self._first]
        self._last: ClassOdds | None = None

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        classes, log_p, slopes = self._units(params)
        whole = self._function(log_p)
        count, tail, shares = whole.weight, self.shares, params[self.shares]
        with np.errstate(all="ignore"):
            scores = self._scores(classes, slopes, shares)
            value, score = float(whole.value), weighted_sum(scores, count)
            information = gram(scores, count)
            moments = information.diagonal().copy()
            moments[tail] += count.sum() / shares.sum() ** 2
            if observed_information:
                # The outer product of the scores, less the second derivatives of L over L.
                cross = np.outer(score, np.ones(len(shares))) / shares.sum()
                for k, positions in enumerate(self.slices):
                    if positions.stop > positions.start:
                        weight = count * slopes[k]
                        by_choice = weight if self.unit is None else weight[self.unit]
                        within = self.at(classes.points[k], by_choice, observed_information)
                        curvature = gram(classes.scores[k], weight) - within.information
                        information[positions, positions] -= shares[k] * curvature
                        cross[positions, k] -= within.score
                information[:, tail] += cross
                information[tail] += cross.T
                information += coupled(whole, scores)
        return Quadratic(value, score, information, moments)

    def value(self, params: Array) -> float:
        return float(self._function(self._units(params)[1]).value)

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        """As for a logit. A chooser's values all stand at its first choice."""
        classes, of_unit, slopes = self._units(params)
        log_p, scores = np.zeros(self.n_choices), np.zeros((self.n_choices, len(params)))
        log_p[self._first] = of_unit
        scores[self._first] = self._scores(classes, slopes, params[self.shares]).T
        if self.lists is None:
            return log_p, scores
        lists = ListsOfProbabilities(log_p, self.lists)
        return lists.log_p, scores * lists.slope[:, None]

    def posterior(self, params: Array) -> Array:
        """The probability of each class, as a row, for each unit."""
        return params[self.shares, None] * self._units(params)[2]

    def links_by_node(self, params: Array, target: Array, n_nodes: int) -> Array:
        """The links expected of each node, with each class weighed by its posterior."""
        classes, log_p, slopes = self._units(params)
        weight = self._function(log_p).weight
        # A member of a list counts for less than one link, and the remainder is expected.
        links = np.bincount(target[self._first], self._count - weight, n_nodes)
        for point, posterior in zip(
            classes.points, params[self.shares, None] * slopes, strict=True
        ):
            count = weight * posterior if self.unit is None else posterior[self.unit]
            links = links + self.parts.sum(links_by_node, point, count, n_nodes)[0]
        return links

    def toward_classes(self, params: Array) -> tuple[Array, Array, Array]:
        """For each class, its expected units, and the score and information of a move to it."""
        shares, (_, log_p, slopes) = params[self.shares], self._units(params)
        scores, count = slopes * shares.sum() - 1, self._function(log_p).weight
        expected, score, information = (weighted_sum(x, count) for x in (slopes, scores, scores**2))
        return shares * expected, score, information

    def _function(self, log_p: Array) -> Contribution:
        """The log-likelihood as a function of each unit's log L."""
        if self.lists is None:
            return Contribution(float(weighted_sum(log_p, self._count)), self._count)
        with np.errstate(all="ignore"):
            return of_lists(ListsOfProbabilities(log_p, self.lists), self._count)

    def _units(self, params: Array) -> tuple[ClassOdds, Array, Array]:
        """The classes, and for each unit log L and ``f / (s @ f)``."""
        classes, shares = self._classes(params), params[self.shares]
        with np.errstate(all="ignore"):
            total = np.einsum("k,ki->i", shares, classes.odds)
            log_p = np.log(total / shares.sum()) + classes.peak
            return classes, log_p, classes.odds * (1 / np.maximum(total, 1e-300))

    def _classes(self, params: Array) -> ClassOdds:
        last = self._last
        # While only the shares move, no pass over the choices is needed.
        if last is not None and all(
            np.array_equal(point.params, params[positions])
            for point, positions in zip(last.points, self.slices, strict=True)
        ):
            return last
        singly = self.unit is None
        points = [
            Point(
                params[positions].copy(),
                NO_FACTORS,
                k,
                uuid4() if positions.stop > positions.start else None,
                singly,
            )
            for k, positions in enumerate(self.slices)
        ]
        log_ps, scores = zip(*map(self._of_class, points), strict=True)
        odds = np.array(log_ps)
        peak = odds.max(axis=0, initial=-1e300)
        with np.errstate(invalid="ignore"):
            np.exp(np.subtract(odds, peak, out=odds), out=odds)
        self._last = ClassOdds(points, peak, odds, list(scores))
        return self._last

    def _of_class(self, point: Point) -> tuple[Array, Array]:
        log_p, scores = self.choices_at(point)
        rows = np.vstack([log_p, scores.T])
        if self.unit is not None:
            rows = np.array([np.bincount(self.unit, row) for row in rows])
        return rows[0], rows[1:]

    def _scores(self, classes: ClassOdds, slopes: Array, shares: Array) -> Array:
        scores = np.empty((self.shares.start + len(shares), len(self._count)))
        for k, positions in enumerate(self.slices):
            np.multiply(shares[k] * classes.scores[k], slopes[k], out=scores[positions])
        np.subtract(slopes, 1 / shares.sum(), out=scores[self.shares])
        return scores
