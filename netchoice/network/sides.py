"""One side of a network: its ids, arrivals and attributes."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from netchoice.network.clock import open_ended
from netchoice.network.columns import first_row, match_column
from netchoice.network.ids import check_table, number_ids


class Side:
    """Nodes that share one set of ids, numbered in the order of those ids.

    Attributes
    ----------
    ids : Index
    ends : list of ndarray
        The given columns of the edges, as numbers.
    table : DataFrame
        The user's attributes, indexed by number.
    arrivals, departures : dict
        The known times by number, under their description. Empty if there are none.
    time_columns : list
        The columns of `table` that hold them.
    """

    def __init__(
        self,
        ends: dict[str, pd.Series],
        table: pd.DataFrame | None,
        name: str,
        arrival: Hashable,
        departure: Hashable,
        split: Mapping[Any, str],
        parse: Callable[[pd.Series, str], pd.Series],
    ) -> None:
        self.arrivals: dict[str, pd.Series] = {}
        self.departures: dict[str, pd.Series] = {}
        self.time_columns: list[Hashable] = []
        if table is None:
            self.ends, self.ids = number_ids(ends)
            self.table = pd.DataFrame()
            return
        if not len(table):
            raise ValueError(f"{name}= is empty.")
        if not table.columns.is_unique:
            twice = table.columns[table.columns.duplicated()][0]
            raise ValueError(f"More than one column of {name}= is called {twice!r}.")
        index = pd.Series(table.index.to_flat_index())
        (*self.ends, listed), self.ids = number_ids({**ends, f"the index of {name}=": index})
        self.ids.name = table.index.name
        linked = np.zeros(len(self.ids), dtype=bool)
        for end in self.ends:
            linked[end] = True
        arrival = None if arrival is None else match_column(table, arrival)
        check_table(table, name, arrival, self.ids, listed, linked)

        self.table = table.set_axis(listed).copy()
        separators = {match_column(table, column): sep for column, sep in split.items()}
        for label, column in table.items():
            if label in separators:
                _check_separator(column, separators[label])
                self.table[label] = _objects([_split(v, separators[label]) for v in column])
            elif column.dtype.kind == "O" and any(isinstance(v, COLLECTIONS) for v in column):
                self.table[label] = _objects([_as_list(v) for v in column])
        departure = None if departure is None else match_column(table, departure)
        for label, found in ((arrival, self.arrivals), (departure, self.departures)):
            if label is None:
                continue
            where = f"column {label!r} of {name}="
            column = table[label] if found is self.arrivals else open_ended(table[label])
            times = parse(column, where).set_axis(listed)
            known = times.dropna()
            if times.dtype.kind in "iuf" and not isinstance(times.dtype, np.dtype):
                # Formulas need plain numpy numbers.
                times = times.astype(float if times.hasnans else times.dtype.numpy_dtype)
            self.table[label] = times
            self.time_columns.append(label)
            if len(known):
                found[where] = known

    def find(self, column: pd.Series, where: str) -> NDArray[np.int32]:
        """Return the numbers of the nodes that another table names."""
        (own, named), ids = number_ids({"the network": pd.Series(self.ids), where: column})
        number = np.full(len(ids), -1, dtype=np.int32)
        number[own] = np.arange(len(own))
        unknown = number[named] < 0
        if unknown.any():
            raise ValueError(
                f"The id {column[unknown].tolist()[0]!r} in {where}, "
                f"{first_row(column.index, unknown)}, is unknown: it is in neither the edges nor "
                "the node table. Correct it or remove the row."
            )
        return number[named]

    def attributes(self, numbers: NDArray[np.intp]) -> pd.DataFrame:
        """Return the attributes of these nodes, indexed by id."""
        return self.table.reindex(numbers).set_axis(self.ids[numbers])


COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


def _objects(values: list[Any]) -> NDArray[np.object_]:
    """Keep lists of equal length from becoming a matrix."""
    return np.fromiter(values, dtype=object, count=len(values))


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, COLLECTIONS):
        return list(value)
    return [] if pd.isna(value) else [value]


def _check_separator(column: pd.Series, separator: str) -> None:
    """The wrong separator would leave each list as one item, and hardly any would match."""
    texts = [value for value in column if isinstance(value, str)]
    if not any(separator in text for text in texts):
        for text in texts:
            if other := next((mark for mark in ";|" if mark in text), None):
                raise ValueError(
                    f"No cell of {column.name!r} holds the separator {separator!r}, but {text!r} "
                    f"holds {other!r}. Correct split=."
                )


def _split(value: Any, separator: str) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(separator) if item.strip()]
    return _as_list(value)
