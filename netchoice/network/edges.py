"""From a user's table to one with a row for each edge, whose columns have known roles."""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import pandas as pd

from netchoice._types import Array
from netchoice.network import checks
from netchoice.network.clock import parse_times
from netchoice.network.columns import find_column, first_row, fold, is_given, match_column
from netchoice.network.io.rows import ends_of_ties, incoming_rows, split_ends, values_in, with_flips


def edge_columns(
    edges: pd.DataFrame, source: Hashable, target: Hashable, time: Hashable, end: Hashable
) -> dict[str, Hashable]:
    """Return the column that plays each role, leaving out the roles that none plays."""
    columns = {} if source is None else {"source": source}
    columns["target"] = target
    if end is not None and is_given(end):
        columns["end"] = end
    if time is not None and not (fold(time) == "time" and edges.shape[1] <= len(columns)):
        columns["time"] = time
    columns = {role: find_column(edges, name, role, "the edges") for role, name in columns.items()}
    if len(set(columns.values())) < len(columns):
        roles = ", ".join(f"{role}=" for role in columns)
        raise ValueError(f"{roles} must name different columns, not {columns}.")
    return columns


class EdgeTable:
    """The `frame` of edges, its `columns` by role, and `notes` on what was done to it.

    `named` has the options that name a column: source, target, time, end, removed and flipped.
    """

    def __init__(self, frame: pd.DataFrame, named: dict[str, Hashable]) -> None:
        if not len(frame):
            raise ValueError("The table of edges is empty.")
        wanted = {fold(name) for name in named.values()} - set(map(fold, frame))
        if levels := [name for name in frame.index.names if name and fold(name) in wanted]:
            frame = frame.reset_index(levels)
        self.frame, self.named = frame, named
        self.columns = columns = edge_columns(
            frame, *(named[r] for r in ("source", "target", "time", "end"))
        )
        self.notes: list[str] = []
        self.n_removals = 0
        if "time" in columns and (day := match_column(self._others, "date")) is not None:
            self._add_dates(columns["time"], day)
        for role in ("source", "target") if "source" in columns else ():
            if not is_given(named[role]):
                checks.check_ids_are_no_times(self.frame, columns, role)
        if "time" in columns and not is_given(named["time"]):
            checks.check_times_are_no_ratings(frame[columns["time"]], fold(named["time"]) != "time")

    @property
    def ends(self) -> dict[str, Hashable]:
        """The columns of the source, if there is one, and of the target."""
        return {role: self.columns[role] for role in ("source", "target") if role in self.columns}

    def direction(self, directed: bool | None) -> bool | None:
        """`directed` or, if that was left out, what a column says of it."""
        if directed is None and (label := checks.marks_undirected(self._others)) is not None:
            self.notes.append(f"The network is undirected, as column {label!r} says.")
            return False
        return directed

    def settle(self, split: Mapping[Any, str], directed: bool, dates: dict[str, Any]) -> None:
        """Make each row one edge from its source to its target."""
        n_rows = len(self.frame)
        separators = {
            label: next(
                (mark for key, mark in split.items() if fold(key) in (role, fold(label))), None
            )
            for role, label in self.ends.items()
        }
        self.frame = split_ends(self.frame, separators)
        if len(self.frame) > n_rows:
            self.notes.append(f"Lists of ids made {len(self.frame):,} edges of {n_rows:,} rows.")
        if (label := self._marks("flipped", checks.check_no_flips)) is not None:
            flip = incoming_rows(self.frame[label])
            self.frame = with_flips(self.frame, self.columns, flip)
            self._note_marks(label, flip, "go from the target to the source")
        if (label := self._marks("removed", checks.check_no_removals)) is not None:
            self._end_ties(label, directed, dates)
        elif not is_given(self.named["end"]):
            checks.check_no_ends(self._others)

    @property
    def _others(self) -> pd.DataFrame:
        return self.frame.drop(columns=list(self.columns.values()))

    def _marks(self, option: str, check: Callable[[pd.DataFrame], None]) -> Hashable:
        """The column that an option names. If it was left out, no column may seem to be that."""
        name = self.named[option]
        if not is_given(name):
            check(self._others)
        elif name is not None and "source" not in self.columns:
            raise ValueError(f"{option}= needs edges with a source, so not source=None.")
        elif name is not None:
            return find_column(self._others, name, option, "the edges")
        return None

    def _note_marks(self, label: Hashable, rows: Array, meaning: str) -> None:
        marks, others = (values_in(self.frame[label], own) or "none" for own in (rows, ~rows))
        self.notes.append(f"By column {label!r}, rows with {marks} {meaning}; with {others}, not.")

    def _add_dates(self, time: Hashable, day: Hashable) -> None:
        """Join times of day to the column of their dates."""
        frame, clock = self.frame, self.frame[time]
        if clock.dtype.kind in "iu" and not is_given(self.named["time"]):
            if (clock.between(0, 2359) & (clock % 100 < 60)).all():
                raise ValueError(
                    f"Column {time!r} may be the time of day, beside the column {day!r}. If it is, "
                    f"spell it as 15:00. If it orders all the edges, set time={time!r}."
                )
        elif clock.dtype.kind == "O" and re.match(r"\d\d?:\d\d", str(clock.iloc[0])):
            days = frame[day].astype(str).str.removesuffix(" 00:00:00")
            self.frame = frame.copy()
            self.frame[time] = days + " " + clock.astype(str)
            self.notes.append(f"An edge's time is its {day!r} and its {time!r} together.")

    def _end_ties(self, label: Hashable, directed: bool, dates: dict[str, Any]) -> None:
        columns, frame = self.columns, self.frame.copy()
        if "end" in columns or "time" not in columns:
            raise ValueError("removed= needs a column of times, and takes the place of end=.")
        time = columns["time"]
        frame[time] = parse_times(frame[time], f"column {time!r} of the edges", **dates)
        check_complete(frame[time], f"column {time!r} of the edges")
        removal, ends = ends_of_ties(frame, columns, label, frame[time], directed)
        self._note_marks(label, removal, "end a tie")
        columns["end"] = "removed_at" if "end" in frame else "end"
        frame[columns["end"]] = ends
        self.frame, self.n_removals = frame[~removal], int(removal.sum())


def check_complete(times: pd.Series, where: str) -> None:
    """Refuse edges without a time."""
    if times.hasnans:
        row = first_row(times.index, times.isna())
        raise ValueError(f"A time is missing in {where}, {row}. Fill it in or remove the row.")
