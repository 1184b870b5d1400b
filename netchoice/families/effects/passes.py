"""The passes over one part of the choices that a fit with node effects makes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.logit import (
    Contribution,
    Point,
    by_member,
    counts,
    log_probability,
    probabilities,
    quadratic,
    weighted_sum,
)
from netchoice.likelihood.parts import Part
from netchoice.likelihood.softmax import Softmax


def sums_by_node(
    part: Part, point: Point, frequency: Array | None, most_ill_conditioned: float
) -> Iterator[tuple[Any, ...]]:
    """The likelihood and, for each node, what a `EffectsState` is made of."""
    n = len(point.fitness)
    for softmax in probabilities(part, point):
        if len(softmax.ill_conditioned) > most_ill_conditioned:
            yield -np.inf, *np.zeros((4, n)), np.zeros(2), np.inf
            return
        own = log_probability(softmax, counts(softmax, frequency))
        count = own.weight
        used = count > 0
        target, count_used = softmax.target[used], count[used]
        now, at_zero = (x[used] for x in softmax.node_slopes)
        with np.errstate(all="ignore"):
            sums = [np.bincount(target, count_used * x, n) for x in (now, now**2, at_zero)]
            rate = softmax.per_set(count) / softmax.total
        exposure = softmax.weights[-1].by_node(rate[None], n)[0]
        unscaled = np.zeros(2)
        if len(softmax.components) > 1:
            unscaled[0] = weighted_sum(softmax.shares[0], count)
            unscaled[1] = weighted_sum(softmax.totals[0][0], rate)
        yield (
            own.value,
            *sums,
            exposure,
            unscaled,
            len(softmax.ill_conditioned),
        )


def _shifts_of_sets(softmax: Softmax, changes: Array) -> Array:
    """``N (w change) / Z``: how each log Z moves with each row of small `changes` in fitness."""
    return softmax.weights[-1].by_set(changes) / softmax.total


def competition(
    part: Part, point: Point, frequency: Array | None, changes: Array
) -> Iterator[tuple[Array]]:
    """P'P times each row of `changes` in the fitnesses, less what lists add to K."""
    for softmax in probabilities(part, point):
        own = log_probability(softmax, counts(softmax, frequency))
        shifts = _shifts_of_sets(softmax, changes)
        moves = own.coupling and _own_moves(softmax, changes) - shifts[:, softmax.set]
        yield (_through_sets(softmax, own, shifts, moves, changes.shape[1]),)


def _own_moves(softmax: Softmax, changes: Array) -> Array:
    """How each chosen log-weight moves with each row of small `changes` in fitness."""
    with np.errstate(invalid="ignore"):
        return softmax.node_slopes[0] * changes[:, softmax.target]


def _through_sets(softmax: Softmax, own: Contribution, shifts: Array, moves: Any, n: int) -> Array:
    """How the slopes in `n` fitnesses rise, for each row of `shifts` in the log Z.

    In lists they also feel the `moves` of the members' log p.
    """
    by_set, by_node = shifts * softmax.per_set(own.weight), np.zeros((len(shifts), n))
    if own.coupling is not None:
        slopes = np.where(own.weight > 0, softmax.node_slopes[0], 0.0)
        for a, fall in enumerate(own.coupling(np.where(own.weight > 0, moves, 0.0))):
            by_set[a] += softmax.per_set(fall)
            by_node[a] = -np.bincount(softmax.target, fall * slopes, n)
    return by_node + softmax.weights[-1].by_node(by_set / softmax.total, n)


def derivatives(
    part: Part, point: Point, frequency: Array | None, observed_information: bool
) -> Iterator[tuple[Any, ...]]:
    """The quadratic in the parameters, and minus their cross derivatives with each fitness."""
    n = len(point.fitness)
    for softmax in probabilities(part, point):
        own = log_probability(softmax, counts(softmax, frequency))
        count, gradient = own.weight, softmax.components[-1].gradient
        with np.errstate(all="ignore"):
            cross = softmax.weights[-1].gradient_by_node(softmax.per_set(count) / softmax.total, n)
            cross -= _through_sets(softmax, own, softmax.mean, softmax.scores, n)
            for a, term in enumerate(gradient if len(softmax.components) > 1 else ()):
                pull = softmax.node_slopes[0] * (term[softmax.chosen] - softmax.observed[a])
                cross[a] -= np.bincount(softmax.target, np.where(count > 0, count * pull, 0), n)
        yield *quadratic(softmax, own, observed_information), cross


def projected_scores(
    part: Part, point: Point, frequency: Array | None, changes: Array
) -> list[tuple[Any, ...]]:
    """Each choice's score, less that of the `changes` in fitness that go with each parameter."""
    pieces = []
    for softmax in probabilities(part, point):
        scores = np.zeros((len(changes), len(softmax.choices)))
        scores[: len(point.params)] = softmax.scores
        scores += _shifts_of_sets(softmax, changes)[:, softmax.set] - _own_moves(softmax, changes)
        with np.errstate(invalid="ignore"):
            pieces.append(by_member(softmax, scores, counts(softmax, frequency) > 0))
    return pieces
