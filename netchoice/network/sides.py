"""One side of a network: its ids, arrivals and attributes."""

from collections.abc import Callable, Hashable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from netchoice._frames import keeping_digits
from netchoice.network.columns import COLLECTIONS, as_list, first_row, match_column, quoted
from netchoice.network.ids import check_table, number_ids
from netchoice.network.io.rows import check_separator
from netchoice.network.lives import through_the_day


class NodeSide:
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
        split: Mapping[Hashable, str],
        parse: Callable[..., pd.Series],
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
                check_separator(column, separators[label])
                self.table[label] = _objects(
                    [as_list(v, separators[label]) for v in column.tolist()]
                )
            elif column.dtype.kind == "O" and any(
                isinstance(v, COLLECTIONS) for v in column.tolist()
            ):
                self.table[label] = _objects([as_list(v) for v in column])
        departure = None if departure is None else match_column(table, departure)
        for label, found in ((arrival, self.arrivals), (departure, self.departures)):
            if label is None:
                continue
            where = f"column {label!r} of {name}="
            times = parse(table[label], where, open_ended=found is self.departures).set_axis(listed)
            known = times.dropna()
            if times.dtype.kind in "iuf" and not isinstance(times.dtype, np.dtype):
                # Formulas need plain numpy numbers.
                times = times.astype(float if times.hasnans else times.dtype.numpy_dtype)
            self.table[label] = times
            self.time_columns.append(label)
            if len(known):
                found[where] = known

    def stay_through_the_day(self, times: pd.Series) -> list[str]:
        """Let choosers stay on the day of their departure, if some act on it. Returns a note."""
        notes: list[str] = []
        for where, known in self.departures.items():
            last = times.groupby(self.ends[0]).max().reindex(known.index)
            self.departures[where], notes = through_the_day(known, last, where)
            if notes:
                self.table[self.time_columns[-1]] = self.departures[where]
        return notes

    def find(self, column: pd.Series, where: str) -> NDArray[np.int32]:
        """Return the numbers of the nodes that another table names."""
        (known, named), ids = number_ids({"the network": pd.Series(self.ids), where: column})
        number = np.full(len(ids), -1, dtype=np.int32)
        number[known] = np.arange(len(known))
        unknown = number[named] < 0
        if unknown.any():
            raise ValueError(
                f"The id {quoted(column[unknown].tolist()[0])} in {where}, "
                f"{first_row(column.index, unknown)}, is unknown: it is in neither the edges nor "
                "the node table. Correct it or remove the row."
            )
        return number[named]

    def attributes(self, numbers: NDArray[np.intp]) -> pd.DataFrame:
        """Return the attributes of these nodes, indexed by id."""
        table = self.table.reindex(numbers)
        table = keeping_digits(
            table, lambda label: self.table[label].astype(object).reindex(numbers)
        )
        return table.set_axis(self.ids[numbers])


def _objects(values: list[list[Hashable]]) -> NDArray[np.object_]:
    """Keep lists of equal length from becoming a matrix."""
    return np.fromiter(values, dtype=object, count=len(values))
