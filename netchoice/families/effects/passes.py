"""The passes over one part of the choices that a fit with node effects makes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.logit import (
    Point,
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
        count = counts(softmax, frequency)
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
            weighted_sum(softmax.log_p, count),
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
    """P'P times each row of `changes` in the fitnesses."""
    out = np.empty(changes.shape)
    for softmax in probabilities(part, point):
        rate = softmax.per_set(counts(softmax, frequency)) / softmax.total
        for row, change in zip(out, changes, strict=True):
            shift = rate * _shift_of_sets(softmax, change)
            row[:] = softmax.operator.by_node(shift, softmax.weights[-1], len(change))
        yield (out.copy(),)


def derivatives(
    part: Part, point: Point, frequency: Array | None, observed_information: bool
) -> Iterator[tuple[Any, ...]]:
    """The quadratic in the parameters, and minus their cross derivatives with each fitness."""
    n = len(point.fitness)
    for softmax in probabilities(part, point):
        count, by_node = counts(softmax, frequency), softmax.operator.by_node
        rate, weight = softmax.per_set(count) / softmax.total, softmax.weights[-1]
        gradient = softmax.components[-1].gradient
        cross = np.empty((len(gradient), n))
        with np.errstate(all="ignore"):
            for a, term in enumerate(gradient):
                cross[a] = by_node(rate, weight * term, n) if term.any() else 0.0
                cross[a] -= by_node(rate * softmax.mean[a], weight, n)
                if len(softmax.components) > 1:
                    own = softmax.node_slopes[0] * (term[softmax.chosen] - softmax.observed[a])
                    cross[a] -= np.bincount(softmax.target, np.where(count > 0, count * own, 0), n)
        yield *quadratic(softmax, log_probability(softmax, count), observed_information), cross


def projected_scores(part: Part, point: Point, changes: Array) -> list[tuple[Any, ...]]:
    """Each choice's score, less that of the `changes` in fitness that go with each parameter."""
    pieces = []
    for softmax in probabilities(part, point):
        scores = np.zeros((len(changes), len(softmax.choices)))
        scores[: len(point.params)] = softmax.scores
        for row, change in zip(scores, changes, strict=True):
            with np.errstate(invalid="ignore"):
                row -= softmax.node_slopes[0] * change[softmax.target]
            row += _shift_of_sets(softmax, change)[softmax.set]
        pieces.append((softmax.choices, softmax.log_p, scores))
    return pieces
