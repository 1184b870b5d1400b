"""The length of a gap between two positions, made smooth at 0."""

import numpy as np

from netchoice._types import Array

#: Distances are rounded off below this. A plain one has a kink at 0, where close pairs end up.
BLUR = 0.05


def lengths(gaps: Array) -> Array:
    """The blurred length of vectors whose coordinates run down the first axis."""
    return np.sqrt((gaps**2).sum(axis=0) + BLUR**2)
