"""The passes over one part of the choices that a fit with node effects makes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.logit import (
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
        exposure = softmax.operator.by_node(rate, softmax.weights[-1], n)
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


def _shift_of_sets(softmax: Softmax, change: Array) -> Array:
    """``N (w change) / Z``: how each log Z moves with a small `change` of the fitnesses."""
    return softmax.operator.plain_sum(softmax.weights[-1], change) / softmax.total


def competition(
    part: Part, point: Point, frequency: Array | None, changes: Array
) -> Iterator[tuple[Array]]:
    """P'P times each row of `changes` in the fitnesses, less what lists add to K."""
    out = np.empty(changes.shape)
    for softmax in probabilities(part, point):
        own = log_probability(softmax, counts(softmax, frequency))
        n = softmax.per_set(own.weight)
        for row, change in zip(out, changes, strict=True):
            shift = _shift_of_sets(softmax, change)
            of_sets, of_nodes = 0.0, 0.0
            if own.coupling is not None:
                moves = _own_moves(softmax, change) - shift[softmax.set]
                of_sets, of_nodes = _through_lists(softmax, own, moves, len(change))
            rate = (n * shift + of_sets) / softmax.total
            row[:] = softmax.operator.by_node(rate, softmax.weights[-1], len(change)) - of_nodes
        yield (out.copy(),)


def _own_moves(softmax: Softmax, change: Array) -> Array:
    """How each chosen log-weight moves with a small `change` of the fitnesses."""
    with np.errstate(invalid="ignore"):
        return softmax.node_slopes[0] * change[softmax.target]


def _through_lists(softmax: Softmax, own: Any, moves: Array, n_nodes: int) -> tuple[Any, Any]:
    """How far the members' weights in F fall as their log p make `moves`: by set, and by node."""
    used = own.weight > 0
    fall = own.coupling(np.where(used, moves, 0.0)[None])[0]
    slopes = np.where(used, softmax.node_slopes[0], 0.0)
    return softmax.per_set(fall), np.bincount(softmax.target, fall * slopes, n_nodes)


def derivatives(
    part: Part, point: Point, frequency: Array | None, observed_information: bool
) -> Iterator[tuple[Any, ...]]:
    """The quadratic in the parameters, and minus their cross derivatives with each fitness."""
    n = len(point.fitness)
    for softmax in probabilities(part, point):
        own = log_probability(softmax, counts(softmax, frequency))
        count, by_node = own.weight, softmax.operator.by_node
        rate, weight = softmax.per_set(count) / softmax.total, softmax.weights[-1]
        gradient = softmax.components[-1].gradient
        cross = np.empty((len(gradient), n))
        with np.errstate(all="ignore"):
            for a, term in enumerate(gradient):
                of_sets, cross[a] = 0.0, 0.0
                if own.coupling is not None:
                    of_sets, cross[a] = _through_lists(softmax, own, softmax.scores[a], n)
                cross[a] += by_node(rate, weight * term, n) if term.any() else 0.0
                cross[a] -= by_node(rate * softmax.mean[a] + of_sets / softmax.total, weight, n)
                if len(softmax.components) > 1:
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
        for row, change in zip(scores, changes, strict=True):
            row += _shift_of_sets(softmax, change)[softmax.set] - _own_moves(softmax, change)
        with np.errstate(invalid="ignore"):
            pieces.append(by_member(softmax, scores, counts(softmax, frequency) > 0))
    return pieces
