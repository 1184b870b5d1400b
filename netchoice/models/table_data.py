"""The choices of a long table in memory."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from netchoice._checks import unknown_name
from netchoice._frames import by_row, plain_column
from netchoice._types import Array
from netchoice.choices.layout import Rows
from netchoice.choices.record import record_of
from netchoice.choices.sets import Batch
from netchoice.features.ends import OTHER_END
from netchoice.formula.expression import Expression
from netchoice.formula.process import BoundProcess
from netchoice.likelihood.operators import RowOperator
from netchoice.likelihood.parts import Part, Parts
from netchoice.models.blocks import prepare
from netchoice.models.choice_data import ChoiceData, checked_frequency

#: Rows in a part, so that its sums stay in the processor's cache.
PART_ROWS = 100_000

#: The most numbers that the design of a table may hold: 8 GB.
MAX_DESIGN = 10**9

SAMPLING_OFFSET = "sampling_offset"

#: The columns that say which edge a row stands for.
EDGE = ("source", "time", "target")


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
    if isinstance(data, Mapping):
        data = pd.DataFrame(data)
    if not isinstance(data, pd.DataFrame):
        raise TypeError(
            f"The data must be a DataFrame, not {type(data).__name__}. For a network, use "
            "from_network."
        )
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


class NothingLeft(ValueError):
    """Every choice of a table was left out, for the reasons in `dropped`."""

    dropped: dict[str, int]


def sampling_of(record: Mapping[str, Any]) -> str:
    """How the candidates of a table with sampling offsets were drawn."""
    return record.get("sampling") or "as sampling_offset records"


class TableChoices(ChoiceData):
    """The choices of `frame` that are modelled, checked.

    Attributes
    ----------
    columns : dict
        Those that the processes read.
    order : ndarray or slice
        The rows, with those of each choice together.
    """

    def __init__(self, frame: pd.DataFrame, roles: Roles, processes: list[BoundProcess]) -> None:
        self.roles, self.processes, self.given = roles, processes, frame
        self._names = list(dict.fromkeys(name for p in processes for name in p.columns))
        self._names += [other for n in self._names if (other := f"{OTHER_END}{n}") in frame]
        if absent := [name for name in self._names if name not in frame]:
            raise unknown_name(absent[0], frame.columns, "column")
        self._offsets = [c for c in dict.fromkeys([roles.offset, SAMPLING_OFFSET]) if c in frame]
        # Given as values, the sampling offset still counts once.
        if len(self._offsets) == 2 and pd.Series.equals(
            *(plain_column(frame[c].array) for c in self._offsets)
        ):
            self._offsets = [SAMPLING_OFFSET]
        if len(processes) > 1 and SAMPLING_OFFSET in frame and frame[SAMPLING_OFFSET].any():
            raise ValueError(
                "This table is sampled, and a mixture is biased on a sample of the candidates, "
                "whatever the weights. Use MixtureLogit.from_network, or a table of whole sets."
            )
        record = self.record = record_of(frame)
        dropped = record["dropped"]
        if record["stratified"] and not self._offsets:
            raise ValueError(
                "This table is a stratified sample, and without its column 'sampling_offset' the "
                "estimates would be wrong. Keep that column."
            )
        if roles.chosen is not None and roles.chosen == roles.groups:
            raise ValueError(
                f"{roles.chosen!r} is the outcome, so it cannot also say which rows make up a "
                "choice. Name that column with groups=."
            )
        self._group(frame)
        if (removed := record.get("n_choices", 0) - len(self.size)) > 0:
            dropped["left out of the table"] = removed
        self._drop_incomplete()
        among = processes[0].among
        if among is not None and len(processes) == 1 and roles.chosen is not None:
            record["among"] = among.code
            self._keep_among(among)

        frame = self.frame
        self.chosen = self.begin[:-1] if roles.chosen is None else self._chosen_rows()
        self.frequency = None
        if roles.frequency is not None:
            self.frequency = checked_frequency(self.labels(roles.frequency, "freq_weights"))
        self.offset = np.zeros(len(frame))
        for name in self._offsets:
            column = plain_column(frame[name])
            if column.dtype != np.float64 or not np.isfinite(column).all():
                raise ValueError(f"The offset {name!r} must hold finite numbers.")
            self.offset += column.to_numpy()
        self.offset = self.offset[self.order]
        self.node, self.node_ids = np.empty(0, np.int32), pd.Index([])
        if roles.node is not None:
            node, self.node_ids = pd.factorize(frame[roles.node], sort=True)
            self.node = node[self.order].astype(np.int32)

        self.columns = {name: frame[name].array for name in self._names}

    @property
    def is_sampled(self) -> bool:
        """Whether some choice has only a sample of its candidates."""
        if SAMPLING_OFFSET not in self.frame:
            return bool(self.record.get("sampling"))
        return bool(self.frame[SAMPLING_OFFSET].any())

    @property
    def row_index(self) -> pd.Index:
        """The labels of the rows that are modelled."""
        return self.frame.index

    def chosen_rows(self, columns: list[str]) -> pd.DataFrame:
        """The chosen row of each choice, in those of the `columns` that the table has."""
        columns = [name for name in dict.fromkeys(columns) if name in self.frame]
        return self.frame[columns].iloc[self.rows(self.chosen)]

    @property
    def index(self) -> pd.Index:
        return self._ids

    def rows(self, positions: Array) -> Array:
        """The rows of the frame at these `positions` of `order`."""
        return positions if isinstance(self.order, slice) else self.order[positions]

    def nodes(self) -> tuple[Array, pd.Index]:
        return self.node[self.chosen], self.node_ids

    def labels(self, given: Any, what: str) -> pd.Series:
        if pd.api.types.is_scalar(given):
            frame, names = with_roles(self.frame, **{what: given})
            given = frame[names[what]]
        elif len(given) == len(self.size):
            if not isinstance(given, pd.Series) or given.index.equals(pd.RangeIndex(len(given))):
                given = pd.Series(given)
                # A plain list of choices could follow the table or the sorted ids.
                if not self._ids.is_monotonic_increasing:
                    raise ValueError(
                        f"The table's choices are not in the order of their ids, so give {what} "
                        "as a column name or with a value for each row."
                    )
                return given
            if given.index.isin(self.frame.index[self.rows(self.chosen)]).all() and not (
                given.index.isin(self._ids).all()
            ):
                return given.reindex(self.frame.index[self.rows(self.chosen)])
            return by_row(given, self._ids, what)
        values = by_row(given, self.frame.index, what)
        differs = self._differs(values)
        if differs.any():
            raise ValueError(
                f"{what} must be constant within a choice, but differs within choice "
                f"{_shown(self._ids[self.group[differs.argmax()]])}."
            )
        return values.iloc[self.rows(self.begin[:-1])]

    def fingerprint(self) -> dict[str, int]:
        frame, count = self.frame, self.frequency
        of_rows = None if count is None else count[self.group]
        rows = {f"column {c}": [frame[c], frame[self.roles.chosen]] for c in self._names}
        edge = [self._ids]
        if "target" in frame and "time" in frame:
            edge = [column for _, column in self.chosen_rows(list(EDGE)).items()]
            rows["candidates"] = [frame[name] for name in EDGE if name in frame]
        return {
            "choices": self._digest(*edge, count=count),
            "sizes": self._digest(*edge, self.size, count=count),
            **{name: self._digest(*columns, count=of_rows) for name, columns in rows.items()},
        }

    def _group(self, frame: pd.DataFrame) -> None:
        if not len(frame):
            raise ValueError("No choice is left to model: the table has no rows.")
        self.frame = frame
        self.group, self._ids = _numbered(frame[self.roles.groups])
        if self.group.min() < 0:
            row = frame.index[self.group.argmin()]
            raise ValueError(f"The choice id in {self.roles.groups!r} is missing in row {row}.")
        self._ids = self._ids.rename(self.roles.groups) if self._ids.nlevels == 1 else self._ids
        self.size = np.bincount(self.group)
        self.begin = np.append(0, np.cumsum(self.size))
        self.order: Any = slice(None)
        if (self.group[1:] < self.group[:-1]).any():
            self.order = np.argsort(self.group, kind="stable")

    def _drop_incomplete(self) -> None:
        roles, incomplete = self.roles, np.zeros(len(self.size), bool)
        others = [c for c in (roles.chosen, roles.frequency, roles.node) if c is not None]
        for name in dict.fromkeys([*self._names, *others, *self._offsets]):
            missing = self.frame[name].isna().to_numpy()
            if missing.any() and roles.missing != "drop":
                raise ValueError(
                    f"The column {name!r} is missing in {missing.sum():,} rows, first in row "
                    f"{self.frame.index[missing.argmax()]}. Fill it in, or use missing='drop' "
                    "to leave out every choice with a missing value."
                )
            incomplete[self.group[missing]] = True
        if incomplete.any():
            self._count_out(incomplete, "choices with a missing value", "has a missing value")
            self._group(self.frame[~incomplete[self.group]])

    def _keep_among(self, among: Expression) -> None:
        inside = among.holds({c: self.frame[c].array for c in among.columns}, len(self.frame))
        kept = inside[self.rows(self._chosen_rows())]
        if not kept.all():
            self._count_out(~kept, f"not among {among.code}", f"is not among {among.code}")
        self._group(self.frame[inside & kept[self.group]])

    def _count_out(self, gone: Array, reason: str, fault: str) -> None:
        dropped = self.record["dropped"]
        dropped[reason] = dropped.get(reason, 0) + int(gone.sum())
        if gone.all():
            error = NothingLeft(f"No choice is left to model: each {fault}.")
            error.dropped = dropped
            raise error

    def _chosen_rows(self) -> Array:
        name = self.roles.chosen
        column = self.frame[name]
        if column.dtype.kind not in "biuf":
            column = plain_column(column)
        values = column.to_numpy()[self.order] if column.dtype.kind in "biuf" else np.array([2])
        chosen = np.flatnonzero(values != 0)
        if (values[chosen] != 1).any():
            raise ValueError(f"{name!r} must be 1 or True for the chosen row, and 0 or False else.")
        times = np.bincount(self.group[self.rows(chosen)], minlength=len(self.size))
        if (times != 1).any():
            bad = int(np.argmax(times != 1))
            found = f"{times[bad]} chosen rows" if times[bad] else "no chosen row"
            raise ValueError(
                f"Choice {_shown(self._ids[bad])} has {found}, and each needs exactly one "
                f"({(times != 1).sum():,} choices do not). Check {name!r} and groups=."
            )
        return chosen

    def _differs(self, values: pd.Series) -> Array:
        """Whether each row's value is another than in the first row of its choice."""
        codes = pd.factorize(values)[0]
        return codes != codes[self.rows(self.begin[:-1])][self.group]

    def is_constant(self, expression: Expression) -> bool:
        """Whether `expression` reads only what is the same for all rows of a choice."""
        columns = expression.columns
        return bool(columns) and not any(self._differs(self.frame[c]).any() for c in columns)

    def null_log_p(self) -> Array:
        """The log-probability of each choice if only the offsets count."""
        if not self._offsets:
            return -np.log(self.size)
        rows = RowOperator(Rows(self.begin, self.node))
        peak = rows.peak(self.offset)
        total = rows.plain_sum(rows.weights(self.offset, peak), None)
        return self.offset[self.chosen] - peak - np.log(total)


class TableData(TableChoices):
    """Those choices in parts. With `learn`, the utilities first take levels and means from them.

    Attributes
    ----------
    designs : list of callable
        For each process, what makes its design for some rows of `frame`.
    """

    def __init__(
        self, frame: pd.DataFrame, roles: Roles, processes: list[BoundProcess], learn: bool
    ) -> None:
        super().__init__(frame, roles, processes)
        frame = self.frame
        self.designs = []
        for utility in (process.utility for process in processes):
            if learn:
                utility.learn_from(lambda: [(self.columns, len(frame))], self.is_constant)
            if len(utility.input_names) * len(frame) > MAX_DESIGN:
                raise ValueError(
                    f"{len(frame):,} rows by {len(utility.input_names):,} terms are more than "
                    f"the limit of {MAX_DESIGN:,} numbers. Use from_network, or a table on disk."
                )
            self.designs.append(utility.design(self.columns, len(frame)))
        ends = np.searchsorted(self.begin, np.arange(0, len(frame), PART_ROWS))
        self._spans = list(pairwise(np.unique(np.append(ends, len(self.size)))))

    @cached_property
    def parts(self) -> Parts:  # type: ignore[override]
        # On demand: they refer back to the table, and so keep its memory from being freed at once.
        return Parts(self._part, len(self._spans))

    @property
    def x(self) -> Array:
        """The whole design of the first process, with a row for each term."""
        return self.designs[0](slice(0, len(self.frame)))

    def survey(self) -> None:
        self._measure(len(self.size))
        sampling = sampling_of(self.record) if self.is_sampled else ""
        self._count(self.null_log_p(), sampling, self.record.get("among"), self.record["dropped"])

    def _part(self, index: int) -> Part:
        return self.part(*self._spans[index])

    def part(self, first: int, last: int, n_before: int = 0) -> Part:
        """The choices from `first` up to `last`, in a whole that has `n_before` ahead of ours."""
        low, high = self.begin[first], self.begin[last]
        layout = Rows(self.begin[first : last + 1] - low, self.node[low:high])
        rows = slice(low, high) if isinstance(self.order, slice) else self.order[low:high]
        chosen, sets = self.chosen[first:last] - low, np.arange(last - first)
        features = {name: values[rows] for name, values in self.columns.items()}
        target = layout.node[chosen] if len(self.node) else sets
        batch = Batch(layout, features, high - low, n_before + first + sets, sets, chosen, target)
        operator, prepared = RowOperator(layout), []
        for which, process in enumerate(self.processes):
            matrix = partial(_columns_where, self.designs[which](rows))
            prepared.append(prepare(batch, operator, process, which, matrix, self.offset[low:high]))
        return self._part_of(prepared)


def _numbered(ids: pd.Series) -> tuple[Array, pd.Index]:
    """``pd.factorize``, with one look-up for each run of equal integers."""
    if not (isinstance(ids.dtype, np.dtype) and ids.dtype.kind in "iu"):
        return pd.factorize(ids)
    values = ids.to_numpy()
    first = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    codes, labels = pd.factorize(ids.iloc[first])
    return np.repeat(codes, np.diff(first, append=len(values))), labels


def _columns_where(x: Array, keep: Array) -> Array:
    return x if keep.all() else x[:, keep]


def _shown(label: Hashable) -> str:
    return repr(label.item() if isinstance(label, np.generic) else label)
