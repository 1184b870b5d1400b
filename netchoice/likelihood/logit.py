"""The conditional logit likelihood."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.newton import Quadratic
from netchoice.likelihood.parts import Part, Parts
from netchoice.likelihood.softmax import Block, Softmax, softmaxes


class Logit:
    """The likelihood of `n_choices` choices, of which each counts `frequency` times.

    Attributes
    ----------
    n_profiled : int
        Parameters that were maximised out, and count toward AIC.
    """

    n_profiled = 0

    def __init__(self, parts: Parts, n_choices: int, frequency: Array | None) -> None:
        self.parts, self.n_choices, self.frequency = parts, n_choices, frequency
        self._frequency = parts.share(frequency)

    def __call__(self, params: Array, curved: bool = True) -> Quadratic:
        """The log-likelihood and its derivatives; see `Softmax.information` for `curved`."""
        return Quadratic(*self.parts.sum(_quadratic, params, self._frequency, curved))

    def value(self, params: Array) -> float:
        """The log-likelihood alone."""
        return float(self.parts.sum(_value, params, self._frequency)[0])

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        """Each choice's log-probability, and its score as a row."""
        return self._collect(self.parts.map(_by_choice, params), len(params))

    def unscored(self, params: Array) -> Array:
        """The part of the variance of the score that belongs to no single choice."""
        return np.zeros((len(params), len(params)))

    def _collect(self, results: Iterator[Any], k: int) -> tuple[Array, Array]:
        log_p, scores = np.empty(self.n_choices), np.empty((self.n_choices, k))
        for pieces in results:
            for choices, piece_log_p, piece_scores in pieces:
                log_p[choices], scores[choices] = piece_log_p, piece_scores.T
        return log_p, scores


def counts(of: Softmax | Block, frequency: Array | None) -> Array:
    """How many times each choice counts."""
    return np.ones(len(of.choices)) if frequency is None else frequency[of.choices]


def weighted_sum(values: Array, count: Array) -> Any:
    """Sum over the last axis. A choice that does not count may have any value."""
    with np.errstate(invalid="ignore"):
        return np.where(count > 0, values * count, 0.0).sum(axis=-1)


def quadratic(softmax: Softmax, count: Array, curved: bool) -> Quadratic:
    """The share of one softmax in the likelihood."""
    with np.errstate(all="ignore"):
        value, score = weighted_sum(softmax.log_p, count), weighted_sum(softmax.scores, count)
        return Quadratic(value, score, *softmax.information(count, curved))


def _quadratic(
    part: Part, params: Array, frequency: Array | None, curved: bool
) -> Iterator[Quadratic]:
    for softmax in softmaxes(part.blocks[0], params):
        yield quadratic(softmax, counts(softmax, frequency), curved)


def _value(part: Part, params: Array, frequency: Array | None) -> Iterator[tuple[float]]:
    for softmax in softmaxes(part.blocks[0], params):
        yield (weighted_sum(softmax.log_p, counts(softmax, frequency)),)


def _by_choice(part: Part, params: Array) -> list[tuple[Array, Array, Array]]:
    return [(s.choices, s.log_p, s.scores) for s in softmaxes(part.blocks[0], params)]
