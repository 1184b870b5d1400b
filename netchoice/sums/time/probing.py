"""Where some functions of one variable turn or jump, found from their values on a grid."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from netchoice._types import Array

#: The points that are looked at in one go, which bounds the memory of a user's function.
AT_ONCE = 2**18

#: A change below this share of a term's range is rounding.
FLAT = 1e-9


class Points(NamedTuple):
    """Points `at` which to look at, or to cut, the function that each `curve` numbers."""

    curve: Array
    at: Array

    def take(self, rows: Array | slice) -> Points:
        """Some of the points."""
        return Points(self.curve[rows], self.at[rows])

    @classmethod
    def joined(cls, parts: list[Points]) -> Points:
        """All the points of some `parts`, which may be none."""
        none = cls(np.empty(0, np.intp), np.empty(0))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))


def turns_and_jumps(
    values: Callable[[Points], Array], grid: Points, with_jumps: bool
) -> tuple[Points, Points]:
    """The points of a `grid` at which a curve turns, and the exact places at which one jumps.

    The grid is in order of curve and place. `values` gives a row for each of a curve's quantities,
    and a column for each point.
    """
    pieces = (grid.take(slice(a, a + AT_ONCE)) for a in range(0, len(grid.at), AT_ONCE))
    at = np.hstack([values(piece) for piece in pieces])
    scale = np.maximum(np.ptp(at, axis=1), 1e-3 * abs(at).max(axis=1) + 1e-300)[:, None]
    change = np.diff(at) / scale
    change[(abs(change) < FLAT) | (np.diff(grid.curve) != 0)] = 0
    turns = grid.take(1 + np.flatnonzero((change[:, 1:] * change[:, :-1] < 0).any(axis=0)))
    gap, jumps = np.flatnonzero(change.any(axis=0) & with_jumps), []
    (curve, low), high, left, right = grid.take(gap), grid.at[gap + 1], at[:, gap], at[:, gap + 1]
    # Halving a step halves a smooth change, and leaves a jump whole on one side.
    while len(low):
        middle = low + (high - low) / 2
        there = values(Points(curve, middle))
        whole, first, second = (
            abs((b - a) / scale).max(axis=0)
            for a, b in ((left, right), (left, there), (there, right))
        )
        narrow, early = (middle <= low) | (middle >= high), first > second
        jumps.append(Points(curve, high).take(narrow))
        keep = ~narrow & (np.maximum(first, second) > 0.75 * whole)
        low, high = np.where(early, low, middle)[keep], np.where(early, middle, high)[keep]
        left, right = np.where(early, left, there)[:, keep], np.where(early, there, right)[:, keep]
        curve = curve[keep]
    return turns, Points.joined(jumps)
