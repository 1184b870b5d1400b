"""What the optimiser asks of a likelihood."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._types import Array


class Quadratic(NamedTuple):
    """A log-likelihood with its score and information at one point.

    The diagonal of the information is a remainder of `moments`, and only as exact as they are.
    """

    value: float
    score: Array
    information: Array
    moments: Array


def is_finite(point: Quadratic) -> bool:
    """Whether the value and all derivatives are."""
    return all(np.isfinite(part).all() for part in point)
