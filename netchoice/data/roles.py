"""Which columns of a table say what was chosen, from which set and how often."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from netchoice._checks import unknown_name
from netchoice._frames import by_row
from netchoice._types import Array
from netchoice.data.pieces import checked_table
from netchoice.formula.expression import Expression

SAMPLING_OFFSET = "sampling_offset"


@dataclass(frozen=True)
class Roles:
    """The columns of a table that are not features. `chosen` is None if it is not needed."""

    chosen: Any
    groups: Any
    offset: Any = None
    frequency: Any = None
    node: Any = None
    missing: str = "raise"


def with_roles(data: Any, **given: Any) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A frame that holds everything `given` as a name or as values, and the name of each."""
    data = pd.DataFrame(data) if isinstance(data, Mapping) else checked_table(data)
    if data.columns.has_duplicates:
        twice = data.columns[data.columns.duplicated()][0]
        raise ValueError(f"The table has two columns called {twice!r}: rename one.")
    # A shallow copy: it is safe from later sorting, and our own columns stay out of the user's.
    frame, names = data.copy(deep=False), {}
    for role, value in given.items():
        names[role] = value
        if value is None or (pd.api.types.is_scalar(value) and value in frame):
            continue
        if role == "groups" and _are_columns(value, frame):
            # Several columns identify a choice together, such as the person and the occasion.
            value = frame.groupby(value, observed=True).ngroup().where(lambda code: code >= 0)
        if pd.api.types.is_scalar(value):
            if value not in frame.index.names:
                raise unknown_name(value, frame.columns, f"column, for {role}=")
            value = frame.index.get_level_values(value)
        names[role] = f"<{role}>"
        frame[f"<{role}>"] = by_row(value, frame.index, role).array
    return frame, names


def _are_columns(value: Any, frame: pd.DataFrame) -> bool:
    is_short_list = isinstance(value, list) and 0 < len(value) < len(frame)
    return is_short_list and all(isinstance(name, str) and name in frame for name in value)


def with_response(frame: pd.DataFrame, response: str, scope: Mapping[str, Any]) -> pd.DataFrame:
    """`frame` with a column for the left side of a formula, which may be an expression."""
    if response in frame:
        return frame
    left = Expression(response, frame.columns, scope, "column")
    values = left({name: frame[name].array for name in left.columns})
    chosen = by_row(np.asarray(values), frame.index, response)
    known = frame[left.columns].notna().all(axis=1).to_numpy()
    return frame.assign(**{response: chosen.where(known).array})


def checked_frequency(values: Any) -> Array:
    """Frequency weights as floats."""
    frequency = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(np.float64, na_value=-1)
    if not (np.isfinite(frequency) & (frequency >= 0)).all() or (frequency % 1).any():
        raise ValueError(
            "freq_weights must be whole numbers of 0 or more: how often each occurred."
        )
    return frequency
