"""Utilities and conditions on rows that come once or, for undirected pairs, once from each end."""

from collections.abc import Collection

import numpy as np

from netchoice._frames import take
from netchoice._types import Array, Columns
from netchoice.choices.layout import Batch
from netchoice.formula.expression import Expression
from netchoice.formula.linear import Formula


def holds(among: Expression, ends: list[Columns], n_rows: int) -> Array:
    """Whether a condition holds at every end."""
    return np.logical_and.reduce([among.holds(frame, n_rows) for frame in ends])


def matrix_of(utility: Formula, ends: list[Columns], n_rows: int, summed: Collection[str]) -> Array:
    """The design. A term that reads one of the features `summed` is added up over the ends."""
    x = utility.matrix(ends[0], n_rows)
    for frame in ends[1:]:
        other = utility.matrix(frame, n_rows)
        for rows, columns in utility.term_columns():
            if any(name in summed for name in columns):
                x[rows] += other[rows]
    return x


def ends_of(batch: Batch, rows: Array) -> list[Columns]:
    """Some rows of a batch, from each end."""
    return [take(frame, rows) for frame in (batch.features, *batch.other_ends)]
