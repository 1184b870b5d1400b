"""Find the columns that a user names, and point to a bad row."""

import difflib
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


class Default(str):
    """A column name that the user did not type: it may be absent, and checks may question it."""


def is_given(name: Hashable) -> bool:
    """Whether the user named a column, or said with None that there is none."""
    return not isinstance(name, Default)


def fold(name: Hashable) -> str:
    """Spell a name without regard to letter case or stray spaces."""
    return str(name).strip().casefold()


def match_column(columns: Iterable[Hashable], name: Hashable) -> Hashable | None:
    """Return the column with this name, exactly or else in another letter case, or None."""
    columns = list(columns)
    found = [c for c in columns if c == name] or [c for c in columns if fold(c) == fold(name)]
    if len(found) > 1:
        raise ValueError(f"More than one column is called {name!r}: {found}. Rename all but one.")
    return found[0] if found else None


def find_column(columns: Iterable[Hashable], name: Hashable, option: str, table: str) -> Hashable:
    """Return the column that `option` names, or raise an error that suggests the nearest."""
    columns = list(columns)
    found = match_column(columns, name)
    if found is not None:
        return found
    folded = {fold(c): c for c in columns}
    near = difflib.get_close_matches(fold(name), folded, n=1)
    near += [c for c in folded if fold(name) in c]
    hint = f" Did you mean {folded[near[0]]!r}?" if near else ""
    raise ValueError(
        f"There is no column {name!r} in {table}.{hint} Set {option}= to one of {columns}."
    )


def first_row(index: pd.Index, bad: ArrayLike) -> str:
    """Name the first bad row, as in ``row 7 (and 2 more)``."""
    rows = np.flatnonzero(bad)
    more = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
    return f"row {index[rows[:1]].tolist()[0]!r}{more}"
