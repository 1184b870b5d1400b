"""Refuse values from outside a table that would be matched to the wrong rows in silence."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from netchoice._patsy import unboxed
from netchoice._scope import frames_within
from netchoice._types import Array, Columns
from netchoice.formula.expression import Expression
from netchoice.formula.outside import AS_COLUMN, ROW_LABELS


def refuse_series_by_position(expression: Expression, columns: Columns) -> None:
    """Raise if a term reads a Series by position, although its index has another order.

    A formula matches a Series to the rows by its index. A function of the user's may not, as
    ``np.where(w > 0, x, 0)`` does not. Turning the rows around shows whether it does.
    """
    index = columns[ROW_LABELS]
    suspects = [
        name
        for name, value in expression.variables.items()
        # The user who takes the values out of a Series has asked for their positions.
        if not re.search(rf"\b{name}(\.to_numpy|\.values|\.array)\b", expression.code)
        for series in frames_within(value)
        if len(series) == len(index) and not series.index.equals(index)
    ]
    if not (suspects and expression.aligns):
        return
    forward = values_of(expression, columns)
    backward = values_of(expression, {name: column[::-1] for name, column in columns.items()})
    if not pd.DataFrame(forward).equals(pd.DataFrame(backward[::-1])):
        raise ValueError(
            f"In {expression.code!r}, {suspects[0]} brings in a Series whose index is not in the "
            f"order of the table's, and the term reads it by position. {AS_COLUMN}"
        )


def values_of(expression: Expression, columns: Columns) -> Array:
    """Evaluate a term on some `columns`, as an array."""
    return np.asarray(unboxed(expression(columns)))
