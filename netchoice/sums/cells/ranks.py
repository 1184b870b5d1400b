"""The ranks of the chosen among spells, without a visit to each candidate of each choice.

The moments are taken in *blocks* of 1, 2, 4 ..., and the choices of each block are sorted by the
log-weight of what they picked. A spell that covers a block outranks a run of those choices, which
two bisections find from the least and the largest value that it takes there. The choices between
those bounds are looked at singly if they are few, and otherwise in the two halves of the block.
"""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import loop_kernel
from netchoice._types import Array
from netchoice.sums.polynomials import horner
from netchoice.sums.ranks import TIE, Picks

#: A look at so many choices costs about as much as the bisections of two more blocks.
FEW_CHOICES = 16

#: Stands for the log of a weight of 0, with which no polynomial could be evaluated.
LOG_OF_ZERO = -1e300


class LogWeights(NamedTuple):
    """For each cell: the `coefficients` of a polynomial in a place from -1 to 1.

    It moves by at most `slope` for a unit of that place, and may be wrong by `error`.
    """

    coefficients: Array
    slope: Array
    error: Array


class Rivals(NamedTuple):
    """From moment `first` to `last`, `n_nodes` candidates are in a `cell`, with a `log_factor`.

    Their place is `place` at the first moment, and grows by `speed` for each unit of time.
    """

    first: Array
    last: Array
    cell: Array
    n_nodes: Array
    log_factor: Array
    place: Array
    speed: Array


class SortedPicks(NamedTuple):
    """Moment m, at its `time`, has the choices from ``begin[m]`` on.

    For blocks of 2**h moments, row h of `level`, `moment` and `choice` has them in sorted order.
    """

    begin: Array
    time: Array
    level: Array
    moment: Array
    choice: Array


def count_among(rivals: Rivals, weights: LogWeights, picks: Picks, time: Array) -> Array:
    """Count as `count_rivals` does. The set of a pick is its moment, which has this `time`."""
    if not len(rivals.first):
        return np.zeros((2, len(picks.set)))
    n_levels, n = int((rivals.last - rivals.first + 1).max()).bit_length(), len(picks.set)
    begin = np.append(0, np.bincount(picks.set, minlength=len(time)).cumsum())
    by_block = SortedPicks(begin, time, np.empty((n_levels, n)), *np.empty((2, n_levels, n), "i4"))
    level, moment = np.maximum(picks.log_weight, LOG_OF_ZERO), picks.set.astype(np.int64)
    _sort(np.argsort(level), level, moment, begin.copy(), by_block)
    changes, out = np.zeros((n_levels, 2, n + 1)), np.zeros((2, n))
    _count(rivals, weights, by_block, changes)
    for choice, change in zip(by_block.choice, changes, strict=True):
        out[:, choice] += change.cumsum(axis=1)[:, :-1]
    return out


@loop_kernel
def _sort(order: Array, level: Array, moment: Array, free: Array, out: SortedPicks) -> None:
    for h in range(len(out.level)):
        for m in range(len(free)):
            free[m] = out.begin[m]
        for c in order:
            first = moment[c] >> h << h
            at = free[first]
            out.level[h, at], out.moment[h, at], out.choice[h, at] = level[c], moment[c], c
            free[first] += 1


@loop_kernel
def _first_from(level: Array, low: int, high: int, value: float) -> int:
    """Return the first position from `low` to `high` whose `level` is at least a `value`."""
    n = high - low
    while n > 1:
        half = n >> 1
        low += half * (level[np.uint64(low + half - 1)] < value)
        n -= half
    return low + (n == 1 and level[low] < value)


@loop_kernel
def _add(changes: Array, start: int, stop: int, count: float) -> None:
    changes[start] += count
    changes[stop] -= count


@loop_kernel
def _count(rivals: Rivals, weights: LogWeights, picks: SortedPicks, changes: Array) -> None:
    """Note how the counts above and tied change from each choice of each block to the next."""
    time, powers, n_powers = picks.time, weights.coefficients, weights.coefficients.shape[1]
    for r in range(len(rivals.first)):
        cell, count, first, last = (
            rivals.cell[r],
            rivals.n_nodes[r],
            rivals.first[r],
            rivals.last[r],
        )
        tie = TIE + weights.error[cell]
        place, speed, log_factor = rivals.place[r], rivals.speed[r], rivals.log_factor[r]
        m, h = first, len(picks.level)
        while m <= last:
            h = min(h + 1, len(picks.level) - 1)
            while m & ((1 << h) - 1) or m + (1 << h) > last + 1:
                h -= 1
            level, low, high = picks.level[h], picks.begin[m], picks.begin[m + (1 << h)]
            half = (time[m + (1 << h) - 1] - time[m]) / 2
            value = horner(powers, cell, place + speed * (time[m] - time[first] + half), n_powers)
            value, reach = max(value + log_factor, LOG_OF_ZERO), weights.slope[cell] * speed * half
            below = _first_from(level, low, high, value - reach - tie)
            beyond = below + FEW_CHOICES
            if reach > 0 and beyond < high and level[beyond] <= value + reach + tie:
                # The next round tries the first half of this block.
                h -= 2
                continue
            _add(changes[h, 0], low, below, count)
            if reach == 0 and below < high and level[below] <= value + tie:
                above = _first_from(level, below, high, np.nextafter(value + tie, np.inf))
                _add(changes[h, 1], below, above, count)
            for at in range(below, high if reach > 0 else 0):
                if level[at] > value + reach + tie:
                    break
                later = time[picks.moment[h, at]] - time[first]
                exact = horner(powers, cell, place + speed * later, n_powers)
                exact = max(exact + log_factor, LOG_OF_ZERO)
                if exact >= level[at] - tie:
                    _add(changes[h, int(exact <= level[at] + tie)], at, at + 1, count)
            m += 1 << h
