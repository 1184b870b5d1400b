"""The probability of unordered lists, each of which holds the candidates of highest random utility.

The formula is that of DeLong, Guirguis and So, "Efficient computation of subset selection
probabilities with application to Cox regression". See `list_kernels`.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from netchoice._types import Array, narrowed
from netchoice.likelihood.list_kernels import grids, integrate, times_covariance
from netchoice.sums.blocks import Block
from netchoice.sums.rows.risk_sets import RowRiskSets

#: Less probability than this outside a list is the rounding of 1 - sum(p).
LEAST_REST = 1e-10


class Lists:
    """Lists as a function of each member's `log_odds` against all candidates outside its list.

    The members of a list are neighbours with one `number`. Those that are not `counted` are absent.

    Attributes
    ----------
    log_p, slope : ndarray
        For each member: an equal share of its list's log-probability, and the derivative of that
        log-probability in the member's log-odds.
    """

    def __init__(self, log_odds: Array, number: Array, counted: Array | None = None) -> None:
        self._counted: Array | slice = slice(None) if counted is None or counted.all() else counted
        self.log_p, self.slope, self._curvature = np.zeros((3, len(number)))
        log_odds, number = log_odds[self._counted], number[self._counted]
        self._begin = np.append(np.flatnonzero(np.diff(number, prepend=-1)), len(number))
        if not len(number):
            return
        with np.errstate(over="ignore"):
            odds, size = np.exp(log_odds), np.diff(self._begin)
        grid = grids(self._begin, odds)
        # Single precision is enough for what is only a small part of a Hessian.
        self._n_points, self._spread = grid[2], np.empty(grid[2] @ size, np.float32)
        log_p, slope, curvature = integrate(self._begin, log_odds, odds, grid, self._spread)
        self.log_p[self._counted] = np.repeat(log_p / size, size)
        self.slope[self._counted], self._curvature[self._counted] = slope, curvature
        self.log_p[self._counted] += np.where(np.isnan(log_odds), np.nan, 0.0)

    def information_times(self, x: Array) -> Array:
        """Each row of `x` times minus the second derivatives of the log-probabilities."""
        out, x = np.zeros(x.shape), np.ascontiguousarray(x[:, self._counted])
        if x.size:
            shared = times_covariance(self._begin, self._n_points, self._spread, x)
            out[:, self._counted] = self._curvature[self._counted] * x - shared
        return out


class ListsOfProbabilities(Lists):
    """The same as a function of each member's log-probability among all candidates.

    That suits any model, but loses digits where a list holds nearly all the probability.
    """

    def __init__(self, log_p: Array, number: Array) -> None:
        self._number = number
        rest = 1 - self._total(np.exp(log_p))
        log_odds = log_p - np.log(np.maximum(rest, LEAST_REST))
        super().__init__(log_odds, number)
        # A member's log-odds rise with its own log p, and by these odds with each member's.
        self._odds = np.where(rest > LEAST_REST, np.exp(log_odds), 0.0)
        self._total_slope = self._total(self.slope)
        self.slope = self.slope + self._odds * self._total_slope

    def information_times(self, x: Array) -> Array:
        x = x + self._total(self._odds * x)
        inner = super().information_times(x)
        return inner + self._odds * (self._total(inner) - self._total_slope * x)

    def _total(self, x: Array) -> Array:
        """For each member, the sum of the last axis of `x` over its list."""
        begin = np.flatnonzero(np.diff(self._number, prepend=-1))
        size = np.diff(begin, append=len(self._number))
        return np.repeat(np.add.reduceat(x, begin, axis=-1), size, axis=-1)


class SampledLists(Lists):
    """The same, where each member has its own sample of the candidates outside its list.

    A member's row has a sampling `offset`, log c, like any other row: it stands for c candidates.
    So c - 1 candidates like the member join the estimate of the weight outside the list. For a
    list of one that is McFadden's exact correction, and for a whole set it changes nothing.
    Without those c - 1, a sample that misses the few heavy candidates would inflate the estimates.
    """

    def __init__(
        self, log_odds: Array, number: Array, counted: Array | None, offset: Array
    ) -> None:
        with np.errstate(divide="ignore", invalid="ignore"):
            against, stand_ins = offset - log_odds, np.log(np.expm1(offset))
            super().__init__(-np.logaddexp(against, stand_ins), number, counted)
            # The derivative of the estimated log-odds in those of the sample.
            self._gain = np.where(offset > 0, special.expit(against - stand_ins), 1.0)
        self.log_p[self._counted] += offset[self._counted]
        self.slope = self.slope * self._gain

    def information_times(self, x: Array) -> Array:
        inner = super().information_times(self._gain * x)
        return self._gain * inner + self.slope * (1 - self._gain) * x


def lists_of(log_odds: Array, number: Array, counted: Array | None, offset: Array | None) -> Lists:
    """`Lists` among whole sets or, given the members' sampling `offset`, among samples."""
    if offset is None:
        return Lists(log_odds, number, counted)
    return SampledLists(log_odds, number, counted, offset)


def lists_in(block: Block, log_weight: Array) -> Lists:
    """Make the lists of a block that has a row for each candidate, from each row's log-weight."""
    rivals = narrowed(block.rivals, RowRiskSets)
    peak = np.maximum(rivals.peak(log_weight), -1e300)
    with np.errstate(divide="ignore"):
        log_total = peak + np.log(rivals.plain_sum(rivals.weights(log_weight, peak), None))
    log_odds = log_weight[block.chosen] - log_total[block.set]
    return lists_of(log_odds, narrowed(block.lists, np.ndarray), None, block.sampling_offset)
