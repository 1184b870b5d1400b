"""The likelihood of a rate: the events' utilities, less the integral of the total rate.

    l = sum over events of u  -  sum over stretches of time of Z.

Each part of the time at risk has `RateRiskSets`, whose Z is already an integral.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Terms
from netchoice.likelihood.logit import PILOT_ERROR, pilot_parts
from netchoice.likelihood.objective import Objective, Quadratic
from netchoice.sums.blocks import RatePart
from netchoice.sums.parts import Parts, S, add_up, summed
from netchoice.sums.risk_sets import NO_FACTORS, SOURCE, Cancelled, NodeFactors, RateRiskSets


class Integral(NamedTuple):
    """The integrals of the rate w, of w x, of w x x' and of w times the utility's Hessian.

    `n_rough` counts the parts in which they could not be made exact.
    """

    total: float
    gradient: Array
    second: Array
    curvature: Array | float
    n_rough: int


class RateEvents(NamedTuple):
    """Some events: their utility, and the `time` in ticks and the two nodes of each."""

    terms: Terms
    time: Array
    source: Array
    target: Array

    def nodes(self, end: int) -> Array:
        """Return each event's node at one `end`."""
        return self.source if end == SOURCE else self.target


class RateLikelihood(Objective):
    """The likelihood of some `events` among `n_nodes` nodes, with the time at risk in `parts`.

    `events_in` gives the events of some of the parts. The `factors` of any effects are held.

    Attributes
    ----------
    times, gap : ndarray
        The distinct times of the events, and each event's position among them.
    """

    def __init__(
        self,
        events: RateEvents,
        parts: Parts[RatePart],
        n_nodes: int,
        events_in: Callable[[list[int]], RateEvents],
        factors: NodeFactors = NO_FACTORS,
    ) -> None:
        self.events, self.parts, self.n_nodes = events, parts, n_nodes
        self.events_in, self.factors = events_in, factors
        self.times, self.gap = np.unique(events.time, return_inverse=True)

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        return self.given(params, self.factors, observed_information)[0]

    def given(
        self, params: Array, factors: NodeFactors, observed: bool
    ) -> tuple[Quadratic, Integral]:
        """Return the quadratic and the integral at some `factors` of effects."""
        integral = _integral(self.parts, None, params, factors, observed)
        return _quadratic(self.events, integral, params, factors, observed), integral

    def with_factors(self, factors: NodeFactors) -> RateLikelihood:
        """Return the same likelihood, with the effects held at other `factors`."""
        twin = copy.copy(self)
        twin.factors = factors
        return twin

    def pilot(self) -> Objective | None:
        only = pilot_parts(self.parts.n_parts)
        return RatePilot(self.events_in(only), self.parts, only) if only else None

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        """An event shares the wait before it with those tied to it. The last also get the rest."""
        events, waits = self.events.terms(params)[-1], self.waits(params)
        waits[:, -2] += waits[:, -1]
        shares = (waits[:, :-1] / np.bincount(self.gap))[:, self.gap]
        return events.utility - shares[0], (events.gradient - shares[1:]).T

    def waits(self, params: Array) -> Array:
        """Integrate w and w x over the wait before each of `times`, and after the last."""
        times = np.append(self.times, np.finfo(float).max / 4)
        return self.parts.sum(of_part, _by_gap, params, self.factors, times)[0]

    def observed_by_node(self, params: Array, end: int) -> Array:
        """Count the events of each node at an `end` and add up their x, in shape (1 + k, n)."""
        node, gradient = self.events.nodes(end), self.events.terms(params)[-1].gradient
        return np.array([np.bincount(node, x, self.n_nodes) for x in (None, *gradient)], float)

    def expected_by_node(self, params: Array, end: int) -> Array:
        """Return what is expected of `observed_by_node` if that end has no effects."""
        factors = self.factors.with_end(end, None)
        try:
            return self.parts.sum(of_part, _by_node, params, factors, end, self.n_nodes)[0]
        except Cancelled:
            return np.full((1 + len(params), self.n_nodes), np.nan)


class RatePilot(Objective):
    """The likelihood of `only` some of the `parts`, which have these `events`."""

    score_error = PILOT_ERROR

    def __init__(self, events: RateEvents, parts: Parts[RatePart], only: list[int]) -> None:
        self.events, self.parts, self.only = events, parts, only

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        integral = _integral(self.parts, self.only, params, NO_FACTORS, observed_information)
        return _quadratic(self.events, integral, params, NO_FACTORS, observed_information)


class AtBestIntercept:
    """A `rate` as a `StartProbe`, with the parameter number `intercept` always at its best."""

    def __init__(self, rate: RateLikelihood, intercept: int) -> None:
        self.rate, self.intercept = rate, intercept

    def best(self, params: Array) -> tuple[Array, float]:
        """Return the parameters with the best intercept, and the log-likelihood there."""
        (point, integral), n_events = self.rate.given(params, NO_FACTORS, False), len(self.rate.gap)
        with np.errstate(all="ignore"):
            shift, moved = np.log(n_events / integral.total), params.copy()
            moved[self.intercept] += np.nan_to_num(shift, posinf=0, neginf=0)
            return moved, point.value + integral.total + n_events * (shift - 1)

    def value(self, params: Array) -> float:
        return self.best(params)[1]

    def slopes(self, params: Array) -> Array:
        return np.ptp(self.rate.events.terms(params)[-1].gradient, axis=1)

    def where_not_finite(self, params: Array) -> Array | None:
        terms = self.rate.events.terms
        if (bad := ~np.isfinite(terms(params)[-1].utility)).any():
            return terms.inputs[:, bad.argmax()]
        found = self.rate.parts.map(_not_finite, params)
        return next((inputs for inputs in found if inputs is not None), None)


def _quadratic(
    events: RateEvents, integral: Integral, params: Array, factors: NodeFactors, observed: bool
) -> Quadratic:
    with np.errstate(all="ignore"):
        chosen, information = events.terms(params)[-1], integral.second + integral.curvature
        if observed and chosen.curvature is not None:
            information -= chosen.curvature(np.ones(len(chosen.utility)))
        log_rates = chosen.utility + factors.log_of(events.source, events.target)
        value = log_rates.sum() - integral.total
        score = chosen.gradient.sum(axis=1) - integral.gradient
    return Quadratic(value, score, information, integral.second.diagonal().copy())


def _integral(
    parts: Parts[RatePart],
    only: list[int] | None,
    params: Array,
    factors: NodeFactors,
    observed: bool,
) -> Integral:
    given = of_part, _moments, params, factors, observed
    try:
        with np.errstate(all="ignore"):
            return add_up(parts.map(summed, *given, only=only)) if only else parts.sum(*given)
    except Cancelled:
        # A search takes an integral without a value as a step too far.
        return Integral(np.nan, params * np.nan, np.outer(params, params) * np.nan, 0.0, 0)


def of_part(
    part: RatePart, sums: Callable[..., S], params: Array, factors: NodeFactors, *args: object
) -> Iterator[S]:
    """Make some `sums` of a part, and make them again without subtraction if they cancel."""
    with np.errstate(all="ignore"):
        try:
            found = [sums(part.risk_sets, params, factors, *args)]
        except Cancelled:
            if part.exactly is None:
                raise
            pieces = part.exactly(factors.ends)
            found = [sums(risk_sets, params, factors, *args) for risk_sets in pieces]
    yield from found


def _moments(
    risk_sets: RateRiskSets, params: Array, factors: NodeFactors, observed: bool
) -> Integral:
    peak, (weights,), is_rough = risk_sets.weigh(params, [], [factors], True)
    scale = np.exp(peak)
    total, gradient = weights.total(factors).value, weights.gradient_by_set(factors)
    second, curvature = weights.moments(scale, factors, np.empty(0) if observed else None)
    return Integral(
        float(total @ scale), gradient @ scale, second, curvature, int(np.any(is_rough))
    )


def _by_node(
    risk_sets: RateRiskSets, params: Array, factors: NodeFactors, end: int, n_nodes: int
) -> tuple[Array]:
    peak, (weights,), _ = risk_sets.weigh(params, [], [factors], True)
    # A method that sweeps for the gradient has the total too.
    gradient = weights.gradient_by_node(np.exp(peak), factors, end, n_nodes)
    return (np.vstack([weights.by_node(np.exp(peak)[None], factors, end, n_nodes), gradient]),)


def _by_gap(
    risk_sets: RateRiskSets, params: Array, factors: NodeFactors, times: Array
) -> tuple[Array]:
    return (risk_sets.by_gap(params, factors, times),)


def _not_finite(part: RatePart, params: Array) -> Array | None:
    with np.errstate(all="ignore"):
        return part.risk_sets.where_not_finite(params)
