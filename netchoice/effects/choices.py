"""Choices with a block of effects of their targets: the passes that the solver needs.

A product with P'P is two sums. A change in the factors moves each set's log Z, by `Weights.by_set`,
and that moves the links expected of each node, by `Weights.by_node`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from netchoice._types import Array
from netchoice.effects.block import EffectBlock
from netchoice.effects.given import GivenEffects, Identification, NodeSums
from netchoice.effects.identification import ChoiceIdentification
from netchoice.effects.preconditioner import sketch
from netchoice.likelihood.logit import (
    Contribution,
    Logit,
    MemberTerms,
    Point,
    by_member,
    counts,
    log_probability,
    probabilities,
    quadratic,
    weighted_sum,
)
from netchoice.likelihood.objective import Quadratic
from netchoice.likelihood.softmax import Softmax
from netchoice.sums.blocks import ChoicePart
from netchoice.sums.parts import S
from netchoice.sums.risk_sets import TARGET, require_target


@dataclass
class ChoicesGivenEffects(GivenEffects):
    """A `logit`, as the solver of effects sees it.

    Attributes
    ----------
    target : ndarray of shape (n_choices,)
        The node that each choice picked.
    certain : ndarray of bool
        The choices that passed nobody over.
    sees_scale : bool
        Whether a common factor of all effects changes the probabilities.
    can_sketch : bool
        Whether a few of the choice sets are small enough to list for a preconditioner.
    """

    logit: Logit
    target: Array
    certain: Array
    sees_scale: bool
    can_sketch: bool = True

    has_competition = True

    def __post_init__(self) -> None:
        self.n_observations = len(self.target)

    def sum(self, function: Callable[..., Iterator[S]], point: Point, *args: object) -> S:
        """Add up ``function(part, point, frequency, *args)`` over the parts."""
        return self.logit.parts.sum(function, point, self.logit.shared_frequency, *args)

    def node_sums(self, point: Point, block: EffectBlock, most_ill_conditioned: float) -> NodeSums:
        require_target(block.end)
        return self.sum(_node_sums, point, block.n_nodes, most_ill_conditioned)

    def derivatives(
        self, point: Point, block: EffectBlock, observed_information: bool
    ) -> tuple[Quadratic, Array]:
        *sums, cross = self.sum(_derivatives, point, block.n_nodes, observed_information)
        return Quadratic(*sums), cross

    def competition(self, point: Point, changes: Array) -> Array:
        return self.sum(_competition, point, changes)[0]

    def preconditioner(self, point: Point, level: Array, exposure: Array, diagonal: Array) -> Array:
        if not self.can_sketch:
            return super().preconditioner(point, level, exposure, diagonal)
        return sketch(self.logit.parts, self.n_observations, point, level, exposure, diagonal)

    def by_observation(self, point: Point, changes: Array) -> tuple[Array, Array]:
        logit = self.logit
        pieces = logit.parts.map(_projected_scores, point, logit.shared_frequency, changes)
        log_p, scores = logit.collected(pieces, len(changes))
        if logit.frequency is not None:
            set_aside = self.certain & (logit.frequency == 0)
            log_p[set_aside], scores[set_aside] = 0.0, 0.0
        return log_p, scores

    def for_free_effects(self, n_nodes: int) -> tuple[ChoicesGivenEffects, Identification]:
        found = ChoiceIdentification.of(
            self.logit, self.target, self.certain, n_nodes, self.sees_scale
        )
        logit = Logit(self.logit.parts, self.n_observations, found.frequency)
        return replace(self, logit=logit, certain=found.certain), found


def _node_sums(
    part: ChoicePart, point: Point, frequency: Array | None, n: int, most_ill_conditioned: float
) -> Iterator[NodeSums]:
    for softmax in probabilities(part, point):
        if len(softmax.ill_conditioned) > most_ill_conditioned:
            zero = np.zeros(n)
            yield NodeSums(-np.inf, zero, zero, zero, zero, np.zeros(2), np.inf)
            return
        value, count = log_probability(softmax, counts(softmax, frequency))[:2]
        used = count > 0
        target, count_used = softmax.target[used], count[used]
        now, at_zero = (slope[used] for slope in softmax.node_slopes)
        with np.errstate(all="ignore"):
            gradient, curvature, at_zero = (
                np.bincount(target, count_used * x, n) for x in (now, now**2, at_zero)
            )
            rate = softmax.per_set(count) / softmax.total
        exposure = softmax.weights[-1].by_node(rate[None], point.factors, TARGET, n)[0]
        unscaled = np.zeros(2)
        if len(softmax.components) > 1:
            unscaled[0] = weighted_sum(softmax.shares[0], count)
            unscaled[1] = weighted_sum(softmax.totals[0].value, rate)
        n_redone = len(softmax.ill_conditioned)
        yield NodeSums(value, gradient, curvature, at_zero, exposure, unscaled, n_redone)


def _shifts_of_sets(softmax: Softmax, changes: Array) -> Array:
    """``N (w change) / Z``: how each log Z moves with each row of `changes` in the factors."""
    return softmax.weights[-1].by_set(changes, softmax.factors[-1], TARGET) / softmax.total


def _competition(
    part: ChoicePart, point: Point, frequency: Array | None, changes: Array
) -> Iterator[tuple[Array]]:
    """P'P times each row of `changes` in the factors, less what lists add to K."""
    for softmax in probabilities(part, point):
        contribution = log_probability(softmax, counts(softmax, frequency))
        shifts = _shifts_of_sets(softmax, changes)
        moves = np.empty(0)
        if contribution.coupling is not None:
            moves = _chosen_moves(softmax, changes) - shifts[:, softmax.set]
        yield (_through_sets(softmax, contribution, shifts, moves, changes.shape[1]),)


def _chosen_moves(softmax: Softmax, changes: Array) -> Array:
    """How each chosen log-weight moves with each row of `changes` in the factors."""
    with np.errstate(invalid="ignore"):
        return softmax.node_slopes[0] * changes[:, softmax.target]


def _through_sets(
    softmax: Softmax, contribution: Contribution, shifts: Array, moves: Array, n: int
) -> Array:
    """How the slopes in `n` factors rise, for each row of `shifts` in the log Z.

    In lists they also feel the `moves` of the members' log p.
    """
    by_set, by_node = shifts * softmax.per_set(contribution.weight), np.zeros((len(shifts), n))
    if contribution.coupling is not None:
        slopes = np.where(contribution.weight > 0, softmax.node_slopes[0], 0.0)
        for a, fall in enumerate(
            contribution.coupling(np.where(contribution.weight > 0, moves, 0.0))
        ):
            by_set[a] += softmax.per_set(fall)
            by_node[a] = -np.bincount(softmax.target, fall * slopes, n)
    return by_node + softmax.weights[-1].by_node(
        by_set / softmax.total, softmax.factors[-1], TARGET, n
    )


def _derivatives(
    part: ChoicePart, point: Point, frequency: Array | None, n: int, observed_information: bool
) -> Iterator[tuple]:
    """The quadratic in the parameters, and minus their cross derivatives with each factor."""
    for softmax in probabilities(part, point):
        contribution = log_probability(softmax, counts(softmax, frequency))
        count, gradient = contribution.weight, softmax.components[-1].gradient
        with np.errstate(all="ignore"):
            rate = softmax.per_set(count) / softmax.total
            cross = softmax.weights[-1].gradient_by_node(rate, point.factors, TARGET, n)
            cross -= _through_sets(softmax, contribution, softmax.mean, softmax.scores, n)
            for a, term in enumerate(gradient if len(softmax.components) > 1 else ()):
                slope = softmax.node_slopes[0] * (term[softmax.chosen] - softmax.observed[a])
                cross[a] -= np.bincount(softmax.target, np.where(count > 0, count * slope, 0), n)
        yield *quadratic(softmax, contribution, observed_information), cross


def _projected_scores(
    part: ChoicePart, point: Point, frequency: Array | None, changes: Array
) -> list[MemberTerms]:
    """Each choice's score, less that of the `changes` in the factors that a parameter makes."""
    pieces = []
    for softmax in probabilities(part, point):
        scores = np.zeros((len(changes), len(softmax.choices)))
        scores[: len(point.params)] = softmax.scores
        scores += _shifts_of_sets(softmax, changes)[:, softmax.set] - _chosen_moves(
            softmax, changes
        )
        with np.errstate(invalid="ignore"):
            pieces.append(by_member(softmax, scores, counts(softmax, frequency) > 0))
    return pieces
