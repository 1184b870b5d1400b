"""Splines as polynomials between knots, for arrays and for traced values alike."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.interpolate import BSpline, PPoly
from scipy.special import factorial

from netchoice._kernel import kernel
from netchoice._types import Array
from netchoice.formula.compiled import interpreter as ops
from netchoice.formula.compiled.interpreter import polynomial
from netchoice.formula.compiled.traced import Interval, Traced, constant, spanning


@dataclass(frozen=True, eq=False)
class Piecewise:
    """Some functions of x, each of which is a polynomial from one of the `knots` to the next.

    Piece 0 lies below the first knot, and the last piece from the last knot on. `table` has a row
    for each function and piece: an origin, and then the coefficients of x less that origin, from
    the highest power down. So the row (2, 3, 1) stands for 3 (x - 2) + 1.
    """

    knots: Array
    table: Array

    @classmethod
    def of_b_splines(cls, all_knots: Array, degree: int, goes_on: bool) -> Piecewise:
        """Return the B-splines. Outside their range a straight line `goes_on`, or they are NaN."""
        n = len(all_knots) - degree - 1
        splines, knots = BSpline(all_knots, np.eye(n), degree), np.unique(all_knots[degree : n + 1])
        # The last knot gets a piece of its own, in which the values are exactly 0 and 1.
        knots = knots if goes_on else np.append(knots, knots[-1])
        origin = np.append(knots[0], knots)
        powers = [splines(origin, k) / factorial(k) for k in range(degree, -1, -1)]
        table = np.stack([np.tile(origin, (n, 1)), *(power.T for power in powers)], axis=2)
        if goes_on:
            table[:, [0, -1], 1:-2] = 0.0
            return cls(knots, table)
        table[:, [0, -1], 1:] = np.nan
        # A program's log of the largest value can be a hair above numpy's, from which the knot is.
        knots[[0, -1]] += 1e-13 * abs(knots).max() * np.array([-1, 1])
        return cls(knots, table)

    def combined(self, weights: Array) -> Piecewise:
        """Return the one function that is the sum of all, each times its weight."""
        table = np.tensordot(weights, self.table, 1)
        table[:, 0] = self.table[0, :, 0]
        return Piecewise(self.knots, table[None])

    def at(self, x: Array) -> Array:
        """Return a row for each function, and a column for each value."""
        out, is_used = np.zeros((len(self.table), len(x))), self.table[..., 1:].any(axis=2)
        _fill(self.knots, self.table.ravel(), is_used.T.copy(), np.ascontiguousarray(x), out)
        return out

    def traced(self, x: Traced) -> list[SplineValue]:
        """Return each function of a traced value."""
        piece = Traced(ops.PIECE, x, key=np.append(len(self.knots), self.knots).tobytes())
        return [SplineValue(self, number, x, piece) for number in range(len(self.table))]


class SplineValue(Traced):
    """Function `number` of some `splines`, at an `argument` that lies in this `piece`."""

    def __init__(self, splines: Piecewise, number: int, argument: Traced, piece: Traced) -> None:
        table = splines.table[number]
        key = np.append(table.shape[1], table).tobytes()
        super().__init__(ops.POLYNOMIAL, argument, piece, key=key)
        self.splines, self.number, self.argument = splines, number, argument
        self.monotone, self.sign = not self.moves, None if self.moves else 0
        self.ends = partial(_extremes, Piecewise(splines.knots, table[None]), argument)


def _extremes(curve: Piecewise, x: Traced, ends_of: Callable[[Traced], Interval]) -> Interval:
    """A curve is least and largest at an end of an interval, or where it turns."""
    (low, high), knots, inner = ends_of(x), curve.knots, curve.table[0, 1:-1]
    if np.isnan(curve.table).any():
        # A value outside the range is refused when a candidate has it, and not before.
        inside = knots[0], np.nextafter(knots[-1], -np.inf)
        low, high = (constant(np.clip(end, *inside)) for end in (low, high))
    slopes = PPoly(inner[:, 1:].T, np.append(inner[:, 0], knots[-1])).derivative()
    turns = slopes.roots(extrapolate=False)
    turns = turns[np.isfinite(turns)]
    at_ends = [curve.traced(end)[0] for end in (low, high)]
    between = [
        constant(np.where((low < turn) & (turn < high), value, at_ends[0]))
        for turn, value in zip(turns, curve.at(turns)[0], strict=True)
    ]
    return spanning(*between, *at_ends)


@kernel
def _fill(knots: Array, table: Array, is_used: Array, x: Array, out: Array) -> None:
    n_pieces, n_functions = is_used.shape
    size = len(table) // is_used.size
    for row, value in enumerate(x):
        piece = 0
        for knot in knots:
            piece += value >= knot
        for f in range(n_functions):
            if is_used[piece, f]:
                first = np.uint64((f * n_pieces + piece) * size)
                out[f, row] = polynomial(table, first, np.uint64(size), value)
