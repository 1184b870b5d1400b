"""The conditional logit likelihood."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.objective import Quadratic
from netchoice.likelihood.parts import Part, Parts, add_up, summed
from netchoice.likelihood.softmax import Block, Softmax, softmaxes

#: The most rows of sums in doubt that a block keeps between passes.
KEPT_ROWS = 250_000

#: A pilot fit takes one part in so many, and at least two.
PILOT_STRIDE = 8


class Point(NamedTuple):
    """Where a pass over one `process` is made. Passes with one `key` share their probabilities."""

    params: Array
    fitness: Any = None
    process: int = 0
    key: Any = None


class Logit:
    """The likelihood of `n_choices` choices, of which each counts `frequency` times.

    For one `process` of a mixture, it is that of the choices that the process can make.

    Attributes
    ----------
    n_profiled : int
        Parameters that were maximised out, and count toward AIC.
    n_prior_params : int
        The last parameters, which describe the distribution of those.
    """

    n_profiled = n_prior_params = 0

    def __init__(
        self, parts: Parts, n_choices: int, frequency: Array | None, process: int = 0
    ) -> None:
        self.process = process
        self.parts, self.n_choices, self.frequency = parts, n_choices, frequency
        self._frequency = parts.share(frequency)

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        """The log-likelihood and its derivatives; see `Softmax.information`."""
        return self.at(Point(params, process=self.process), self._frequency, observed_information)

    def value(self, params: Array) -> float:
        """The log-likelihood alone."""
        return float(
            self.parts.sum(_value, Point(params, process=self.process), self._frequency)[0]
        )

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        """Each choice's log-probability, and its score as a row."""
        return self.choices_at(Point(params, process=self.process))

    def unscored(self, params: Array) -> Array:
        """The part of the variance of the score that belongs to no single choice."""
        return np.zeros((len(params), len(params)))

    def at(self, point: Point, frequency: Array | None, observed_information: bool) -> Quadratic:
        """The quadratic of one process."""
        return Quadratic(*self.parts.sum(_quadratic, point, frequency, observed_information))

    def choices_at(self, point: Point) -> tuple[Array, Array]:
        """`by_choice` for one process. A choice that it cannot make has probability 0."""
        return self._collect(self.parts.map(_by_choice, point), len(point.params))

    def _collect(self, results: Iterator[Any], k: int) -> tuple[Array, Array]:
        log_p, scores = np.full(self.n_choices, -np.inf), np.zeros((self.n_choices, k))
        for pieces in results:
            for choices, piece_log_p, piece_scores in pieces:
                log_p[choices], scores[choices] = piece_log_p, piece_scores.T
        return log_p, scores


class Pilot(Logit):
    """The quadratic of some evenly spread parts, whose maximum is a cheap start for all."""

    def at(self, point: Point, frequency: Array | None, observed_information: bool) -> Quadratic:
        n_parts = self.parts.n_parts
        n = max(2, n_parts // PILOT_STRIDE)
        only = [(2 * i + 1) * n_parts // (2 * n) for i in range(n)]
        sums = self.parts.map(summed, _quadratic, point, frequency, observed_information, only=only)
        return Quadratic(*add_up(sums))


def probabilities(part: Part, point: Point) -> Iterator[Softmax]:
    """The softmaxes of a part. With a key, they are kept for the next pass if they are few."""
    for position, block in enumerate(part.blocks):
        if block.process != point.process:
            continue
        key, kept = part.memo.get(position, (None, None))
        if key is not None and key == point.key:
            yield from kept
            continue
        # A search for the fitnesses makes many passes with the same parameters.
        same = key is not None and np.array_equal(kept[0].params, point.params)
        earlier = kept[0] if same else None
        components = earlier.components if earlier else block.terms(point.params)
        part.memo.pop(position, None)
        kept, room = [], block.operator.n_rows + KEPT_ROWS
        for softmax in softmaxes(block, point.params, components, point.fitness, earlier):
            room -= softmax.operator.n_rows
            kept = [*kept, softmax] if room >= 0 else []
            yield softmax
        if kept and point.key is not None:
            part.memo[position] = (point.key, kept)


def row_log_p(part: Part, point: Point) -> Array:
    """The log-probability of each row of a part that lists its candidates."""
    return np.fmax.reduce([softmax.row_log_p() for softmax in probabilities(part, point)])


def counts(of: Softmax | Block, frequency: Array | None) -> Array:
    """How many times each choice counts."""
    return np.ones(len(of.choices)) if frequency is None else frequency[of.choices]


def weighted_sum(values: Array, count: Array) -> Any:
    """Sum over the last axis. A choice that does not count may have any value."""
    if not count.all():
        values = np.where(count > 0, values, 0.0)
    return np.einsum("...i,i->...", values, count)


def quadratic(softmax: Softmax, count: Array, observed_information: bool) -> Quadratic:
    """The share of one softmax in the likelihood."""
    with np.errstate(all="ignore"):
        value, score = weighted_sum(softmax.log_p, count), weighted_sum(softmax.scores, count)
        return Quadratic(value, score, *softmax.information(count, observed_information))


def _quadratic(
    part: Part, point: Point, frequency: Array | None, observed_information: bool
) -> Iterator[Quadratic]:
    for softmax in probabilities(part, point):
        yield quadratic(softmax, counts(softmax, frequency), observed_information)


def _value(part: Part, point: Point, frequency: Array | None) -> Iterator[tuple[float]]:
    for softmax in probabilities(part, point):
        yield (weighted_sum(softmax.log_p, counts(softmax, frequency)),)


def _by_choice(part: Part, point: Point) -> list[tuple[Array, Array, Array]]:
    with np.errstate(all="ignore"):
        return [(s.choices, s.log_p, s.scores) for s in probabilities(part, point)]
