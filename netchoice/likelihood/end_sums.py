"""The likelihood of pairs or of a rate, as a function of a factor for each node at each end.

With d events of a node and the factor f, that likelihood is

    sum of the events' utilities + sum of d log f - A(beta, f),

where A is the integral of the rate, or the sum of log Z over the choices. A node's *exposure* is
the derivative of A in its factor: the events that it expects at a factor of 1.

An *effect* acts at one end or, in an undirected pair, at both. Factors, events and exposures have
the shape (n_nodes, n_effects).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.logit import (
    Logit,
    Point,
    counts,
    log_probability,
    probabilities,
    quadratic,
    weighted_sum,
)
from netchoice.likelihood.objective import Quadratic
from netchoice.likelihood.rate import RateLikelihood, of_part
from netchoice.sums.blocks import ChoicePart
from netchoice.sums.risk_sets import SOURCE, TARGET, Cancelled, Ends, NodeFactors, RateRiskSets

#: The relative change in a factor from which a derivative is made. Sums have 13 digits.
STEP = 1e-5


class AtFactors(NamedTuple):
    """For each of several sets of factors: the `value` without d log f, and the `exposure`.

    The `score` of the coefficients is 0 unless it was asked for.
    """

    value: Array
    exposure: Array
    score: Array


class EndSums:
    """The sums for effects at some `ends`, given each event's node at the two ends in `events`."""

    def __init__(self, ends: Sequence[Ends], events: Array, count: Array, n_nodes: int) -> None:
        self.ends, self.events, self.count, self.n_nodes = ends, events, count, n_nodes
        by_end = [np.bincount(nodes, count, n_nodes) for nodes in events]
        self.observed = np.column_stack([sum(by_end[end] for end in at) for at in ends])

    def at(self, params: Array, factors: Array, with_score: bool = False) -> AtFactors:
        """Return the sums for `factors` of shape (m, n_nodes, n_effects)."""
        raise NotImplementedError

    def derivatives(self, params: Array, factors: Array) -> tuple[Quadratic, Array]:
        """Return the quadratic in the coefficients, and each one's slope of the exposures."""
        raise NotImplementedError

    def coupling(self, params: Array, factors: Array, exposure: Array, changes: Array) -> Array:
        """Return the slope of the `exposure` along each of some `changes` in the `factors`."""
        steps = STEP / np.maximum(abs(changes / factors).max(axis=(1, 2), keepdims=True), 1e-300)
        return (self.at(params, factors + steps * changes).exposure - exposure) / steps


def node_factors(ends: Sequence[Ends], factors: Array) -> NodeFactors:
    """Put the factors of each effect at its `ends`."""
    at = {end: np.ascontiguousarray(f) for of, f in zip(ends, factors.T, strict=True) for end in of}
    return NodeFactors(at.get(SOURCE), at.get(TARGET))


class RateEndSums(EndSums):
    """Those of a `rate`."""

    def __init__(self, ends: Sequence[Ends], rate: RateLikelihood) -> None:
        events = np.array([rate.events.source, rate.events.target])
        super().__init__(ends, events, np.ones(events.shape[1]), rate.n_nodes)
        self.rate = rate

    def at(self, params: Array, factors: Array, with_score: bool = False) -> AtFactors:
        chosen = self.rate.events.terms(params)[-1]
        sums = self._by_node(params, factors, int(with_score))
        # Each event is expected once at each end of the first effect.
        totals = np.einsum("man,mn->ma", sums[..., 0], factors[..., 0]) / len(self.ends[0])
        score = chosen.gradient.sum(axis=1) - totals[:, 1:] if with_score else np.zeros(1)
        return AtFactors(chosen.utility.sum() - totals[:, 0], sums[:, 0], score)

    def derivatives(self, params: Array, factors: Array) -> tuple[Quadratic, Array]:
        point = self.rate.given(params, node_factors(self.ends, factors), True)[0]
        return point, self._by_node(params, factors[None], len(self.ends))[0, 1:]

    def _by_node(self, params: Array, factors: Array, n_gradients: int) -> Array:
        first = node_factors(self.ends, factors[0])
        try:
            given = _rate_sums, params, first, self.ends, factors, n_gradients
            return self.rate.parts.sum(of_part, *given)[0]
        except Cancelled:
            return np.full((len(factors), 1 + len(params), *factors.shape[1:]), np.nan)


def _rate_sums(
    risk_sets: RateRiskSets,
    params: Array,
    first: NodeFactors,
    ends: Sequence[Ends],
    factors: Array,
    n_gradients: int,
) -> tuple[Array]:
    """Return the exposures, followed by their gradients for the first `n_gradients` effects."""
    peak, (weights,), _ = risk_sets.weigh(params, [], [first], True)
    scale, (m, n, q) = np.exp(peak), factors.shape
    out = np.zeros((m, 1 + len(params) * bool(n_gradients), n, q))
    given = [node_factors(ends, values) for values in factors]
    for effect, end in _each_end(ends):
        if effect < n_gradients:
            out[:, 1:, :, effect] += [weights.gradient_by_node(scale, f, end, n) for f in given]
        out[:, 0, :, effect] += weights.by_node_at(scale, given, end, n)
    return (out,)


class ChoiceEndSums(EndSums):
    """Those of the choices of pairs in a `logit`."""

    def __init__(self, ends: Sequence[Ends], logit: Logit, events: Array, n_nodes: int) -> None:
        count = np.ones(logit.n_choices) if logit.frequency is None else logit.frequency
        super().__init__(ends, events, count, n_nodes)
        self.logit = logit

    def at(self, params: Array, factors: Array, with_score: bool = False) -> AtFactors:
        logit = self.logit
        given = params, self.ends, factors, logit.shared_frequency, with_score
        value, exposure, score = logit.parts.sum(_choice_sums, *given)
        return AtFactors(
            value - (self.observed * np.log(factors)).sum(axis=(1, 2)), exposure, score
        )

    def derivatives(self, params: Array, factors: Array) -> tuple[Quadratic, Array]:
        logit, point = self.logit, Point(params, node_factors(self.ends, factors))
        given = point, self.ends, logit.shared_frequency, self.n_nodes
        value, score, information, moments, slopes = logit.parts.sum(_choice_derivatives, *given)
        return Quadratic(value, score, information, moments), slopes


def _choice_sums(
    part: ChoicePart,
    params: Array,
    ends: Sequence[Ends],
    factors: Array,
    frequency: Array | None,
    with_score: bool,
) -> Iterator[AtFactors]:
    m, n, _ = factors.shape
    out = AtFactors(np.zeros(m), np.zeros(factors.shape), np.zeros((m, len(params))))
    for a, values in enumerate(factors):
        # With a key, the next factors reuse the utilities.
        point = Point(params, node_factors(ends, values), key=uuid4().int)
        for softmax in probabilities(part, point):
            count, (weights,) = counts(softmax, frequency), softmax.weights
            out.value[a] += weighted_sum(softmax.log_p, count)
            rate = softmax.per_set(count) / softmax.total
            for effect, end in _each_end(ends):
                out.exposure[a, :, effect] += weights.by_node(rate[None], point.factors, end, n)[0]
            if with_score:
                by_node = weights.gradient_by_node(rate, point.factors, ends[0][0], n)
                out.score[a] += weighted_sum(softmax.observed, count) - by_node @ values[:, 0]
    yield out


def _choice_derivatives(
    part: ChoicePart, point: Point, ends: Sequence[Ends], frequency: Array | None, n_nodes: int
) -> Iterator[tuple[float, Array, Array, Array, Array]]:
    for softmax in probabilities(part, point, derivatives=True):
        count, (weights,) = counts(softmax, frequency), softmax.weights
        sums = quadratic(softmax, log_probability(softmax, count), True)
        rate, slopes = (
            softmax.per_set(count) / softmax.total,
            np.zeros((len(sums.score), n_nodes, len(ends))),
        )
        for effect, end in _each_end(ends):
            slopes[..., effect] += weights.gradient_by_node(rate, point.factors, end, n_nodes)
            slopes[..., effect] -= weights.by_node(rate * softmax.mean, point.factors, end, n_nodes)
        yield *sums, slopes


def _each_end(ends: Sequence[Ends]) -> Iterator[tuple[int, int]]:
    """Yield the number of each effect with each end at which it acts."""
    return ((effect, end) for effect, at in enumerate(ends) for end in at)
