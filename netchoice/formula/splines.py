"""patsy's ``bs``, with a basis that is quick to compute and that a program can hold."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from netchoice._patsy import PatsysSpline, knots_of, transform_class
from netchoice._types import Array
from netchoice.formula.compiled.piecewise import Piecewise, SplineValue
from netchoice.formula.compiled.traced import Traced


class BSplines(PatsysSpline):
    """It learns its knots as patsy does, and holds nothing else."""

    def transform(
        self,
        x: ArrayLike | Traced,
        df: object = None,
        knots: object = None,
        degree: object = 3,
        include_intercept: bool = False,
        lower_bound: object = None,
        upper_bound: object = None,
    ) -> Array | list[SplineValue]:
        """Return a column for each B-spline. The arguments are those of ``bs``."""
        (all_knots, order), first = knots_of(self), int(not include_intercept)
        repeats = np.unique(all_knots, return_counts=True)[1]
        # With as many equal knots as its order, a spline jumps, and the side of the jump matters.
        if len(repeats) < 2 or (repeats[1:-1] >= order).any() or (repeats > order).any():
            return super().transform(x, include_intercept=include_intercept)
        splines = b_splines(tuple(all_knots), order - 1, False)
        if isinstance(x, Traced):
            return splines.traced(x)[first:]
        values = np.asarray(x, np.float64).ravel()
        if ((values < all_knots[0]) | (values > all_knots[-1])).any():
            raise ValueError("some values lie outside the outermost knots")
        return splines.at(values)[first:].T


@lru_cache
def b_splines(all_knots: tuple[float, ...], degree: int, goes_on: bool) -> Piecewise:
    """`Piecewise.of_b_splines`, which each batch of a fit asks for."""
    return Piecewise.of_b_splines(np.array(all_knots, np.float64), degree, goes_on)


def transform_for(function: object) -> type | None:
    """Return the class of stateful transform that does the work of a function, if any does."""
    return BSplines if (kind := transform_class(function)) is PatsysSpline else kind
