"""Find the columns that a user names, and point to a bad row."""

import difflib
import re
import reprlib
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)

_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlist = 60, 20


class Default(str):
    """A column name that the user did not type: it may be absent, and checks may question it."""


def is_given(name: Hashable) -> bool:
    """Whether the user named a column, or said with None that there is none."""
    return not isinstance(name, Default)


def fold(name: Hashable) -> str:
    """Spell a name without regard to letter case or stray spaces."""
    return str(name).strip().casefold()


def is_among(names: Iterable[Hashable], *labels: Hashable) -> bool:
    """Whether a user's list of `names` has one of the `labels` of a column."""
    return not set(map(fold, names)).isdisjoint(map(fold, labels))


def quoted(value: object) -> str:
    """The repr of a user's cell or list, cut short so that a message fits on a screen."""
    return _SHORT.repr(value)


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
        f"There is no column {name!r} in {table}.{hint} Set {option}= to one of {quoted(columns)}."
    )


def first_row(index: pd.Index, bad: ArrayLike) -> str:
    """Name the first bad row, as in ``row 7 (and 2 more)``."""
    rows = np.flatnonzero(bad)
    more = f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
    return f"row {index[rows[:1]].tolist()[0]!r}{more}"


def as_list(cell: Any, separator: str | None = None) -> list[Any]:
    """The items of a cell: a collection, text with a `separator`, one item, or a blank."""
    if isinstance(cell, COLLECTIONS):
        return list(cell)
    if separator is None or not isinstance(cell, str):
        return [] if pd.isna(cell) else [cell]
    # A list as Python or JSON wrote it.
    is_code = cell.startswith("[") and cell.find("]") == len(cell) - 1
    text = cell[1:-1] if is_code else cell
    parts = text.split(separator)
    if '"' in text:
        # Quotes at the start of an item keep it whole, as in '"Lee, Ann" <ann@x.org>'.
        parts = re.findall(rf'(?s)((?:\s*"[^"]*")?.*?)(?:{re.escape(separator)}|\Z)', text)
    return [item for part in parts if (item := part.strip(" '\"" if is_code else None))]
