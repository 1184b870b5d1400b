"""The arguments of a utility's nonlinear functions, which show what its values at knots can hide.

Between two knots a function can have a peak that none of them sees. That takes an argument which
is *steep* there, and which turns round or changes its sign. Arguments are smooth enough to tell.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from netchoice._types import Array

#: An argument is steep if it spans more than this: in itself, or in multiples of its least size.
STEEP = 4.0

#: Up to this whole power, a polynomial stays one that the knots resolve.
LOW_POWER = 4


class Argument(NamedTuple):
    """The `values` on some rows. `relative` ones matter by their ratios, as those of a log do."""

    values: Any
    relative: bool

    def is_steep(self, at_knots: Array) -> Array:
        """Whether each row of some of the values is."""
        return np.ptp(at_knots, axis=1) > STEEP * (
            abs(at_knots).min(axis=1) if self.relative else 1
        )


def of_function(name: str, values: Any) -> list[Argument]:
    """The argument of a function, by its name in numpy."""
    return [Argument(values + (name == "log1p"), not name.startswith(("exp", "tanh")))]


def of_power(base: Any, exponent: Any) -> list[Argument]:
    """The arguments of a power, which is the exponential of a log."""
    if np.ndim(exponent) == 0 and exponent in range(LOW_POWER + 1):
        return []
    return [Argument(base, True), Argument(exponent * np.log(abs(base)), False)]
