"""From files to a network."""

import lzma
import os
import re
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.io.common import get_handle

from netchoice.network.clock import MISSING
from netchoice.network.columns import find_column, fold, match_column
from netchoice.network.io.delimited import Delimited, parse_table
from netchoice.network.io.fields import as_ids, as_values
from netchoice.network.temporal import TemporalNetwork

ROLES = ("source", "target", "time")
KONECT = re.compile(r"\s*% *(sym|asym|bip)\b[ \t]*(\w*)")
DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)


def read_network(
    path: str | os.PathLike[str],
    *,
    nodes: str | os.PathLike[str] | pd.DataFrame | None = None,
    source_nodes: str | os.PathLike[str] | pd.DataFrame | None = None,
    pairs: str | os.PathLike[str] | pd.DataFrame | None = None,
    changes: str | os.PathLike[str] | pd.DataFrame | None = None,
    source_changes: str | os.PathLike[str] | pd.DataFrame | None = None,
    sep: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    **options: Any,
) -> TemporalNetwork:
    """Read a network from a SNAP, KONECT, CSV, TSV or Parquet file, compressed or not.

    Parameters
    ----------
    path : path
        The edges. Without a header the columns are named 0, 1, 2, ...: three of them are the
        source, target and time, and with more you name ``time=``. A KONECT file declares its own
        columns, direction and sides.
    nodes, source_nodes : path or DataFrame, optional
        A file's first column is the id. With two columns and no header, the second is the arrival.
    pairs, changes, source_changes : path or DataFrame, optional
        A file needs a header, with the columns that `TemporalNetwork` asks for.
    sep : str, optional
        The edge file's separator, with ``" "`` for any run of spaces and tabs. Found by default.
    header : bool, optional
        Whether the edge file has a header. Found by default.
    decimal : {".", ","}, optional
        The decimal mark. Needed only if a column such as ``1,234`` does not settle it.
    encoding : str
        Of all the text files.
    **options
        The keywords of `TemporalNetwork`.

    Returns
    -------
    TemporalNetwork
        Its edges, and any error, number the rows of a text file by line, from 1.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal= must be '.' or ',', not {decimal!r}.")
    sep = {r"\t": "\t", r"\s+": " "}.get(sep or "", sep)
    if sep is not None and len(sep) != 1:
        raise ValueError(f"sep= must be one character, not {sep!r}.")
    reader = _Reader(options, encoding, decimal, notes=[])
    edges = reader.edges(_existing(path), sep, header)
    tables: dict[str, Any] = {
        name: reader.nodes(_existing(table)) if isinstance(table, str | os.PathLike) else table
        for name, table in {"nodes": nodes, "source_nodes": source_nodes}.items()
    }
    ends = ["source", "target", *(reader.options.get(role) for role in ROLES[:2])]
    node = ["node", "id", *(t.index.name for t in tables.values() if isinstance(t, pd.DataFrame))]
    for name, table in {
        "pairs": pairs,
        "changes": changes,
        "source_changes": source_changes,
    }.items():
        is_path = isinstance(table, str | os.PathLike)
        ids = ends if name == "pairs" else node
        tables[name] = reader.covariates(_existing(table), ids) if is_path else table  # type: ignore[arg-type]
    network = TemporalNetwork(edges, **tables, **reader.options)
    network.notes[:0] = reader.notes
    return network


def _existing(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(
            f"read_network takes a path, not a {type(path).__name__}. For a frame or a graph, use "
            "TemporalNetwork."
        )
    path = Path(path).expanduser()
    if not path.stat().st_size and path.is_file():
        raise ValueError(f"{path.name} is empty.")
    return path


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq", ".parq")


def _check_header(table: pd.DataFrame, ends: list[Hashable], path: Path) -> None:
    """A first line of text ids looks like a header, so say so when it names no end."""
    if all(end is None or match_column(table, end) is None for end in ends):
        role, name = ("target", ends[1]) if ends[0] is None else ("source", ends[0])
        try:
            find_column(table, name, role, path.name)
        except ValueError as error:
            raise ValueError(f"{error} If that line is an edge, set header=False.") from None


@dataclass
class _Reader:
    """Reads the files of one network, and fills in the options that they settle."""

    options: dict[str, Any]
    encoding: str
    decimal: str | None
    notes: list[str]

    def edges(self, path: Path, sep: str | None, header: bool | None) -> pd.DataFrame:
        if _is_parquet(path):
            return pd.read_parquet(path)
        text = self._text(path)
        if text.startswith("%%MatrixMarket"):
            raise ValueError(f"{path.name} is a Matrix Market file, not a list of dated edges.")
        konect = KONECT.match(text)
        named = [self.options.get(role, role) for role in ROLES]
        if konect:
            sep, header = sep or " ", False
        parsed = self._parse(text, path, named, sep, header)
        table = parsed.table
        if konect:
            table = self._konect(table, path, konect[1], konect[2])
        elif not parsed.has_header:
            self._by_position(table.shape[1], path)
        elif table.columns[0] == "Unnamed: 0" and "Unnamed: 0" not in named:
            table = table.iloc[:, 1:]  # the row numbers that pandas and R write
        ends = [self.options.get(role, role) for role in ROLES[:2]]
        if parsed.has_header and header is None:
            _check_header(table, ends, path)
        typed = self._typed(table, parsed.separator, ids=ends, text=[])
        # Where the ids of either end are text, all are: 007 and 7 are then two nodes.
        labels = [match_column(table, end) for end in ends if end is not None]
        if not self.options.get("bipartite") and any(
            label is not None and isinstance(typed[label].iloc[0], str) for label in labels
        ):
            typed = typed.astype({label: str for label in labels if label is not None})
        for label, column in typed.items():
            if label in labels and column.dtype.kind != "i":
                blanks = [i for i in column.unique() if i and fold(i) in MISSING]
                if blanks:
                    self.notes.append(f"{blanks} in column {label!r} are ids, not missing values.")
        return typed

    def nodes(self, path: Path) -> pd.DataFrame:
        if _is_parquet(path):
            table = pd.read_parquet(path)
            indexed = table.index.name is not None or not isinstance(table.index, pd.RangeIndex)
            return table if indexed else table.set_index(table.columns[0])
        lists = list(self.options.get("split") or ())
        named = ["id", "node", self.options.get("arrival", "arrival"), *lists]
        parsed = self._parse(self._text(path), path, named, None, None)
        table = parsed.table
        if (table.iloc[:, 0] == "").any():
            line = table.index[(table.iloc[:, 0] == "").argmax()]
            raise ValueError(f"An id is missing in the first column of {path.name}, row {line}.")
        if not parsed.has_header and table.shape[1] == 2 and self.options.get("departure") is None:
            arrival = self.options.setdefault("arrival", "arrival")
            if arrival is not None and fold(arrival) != "1":
                table = table.set_axis([0, arrival], axis=1)
        first = table.columns[0]
        table = self._typed(table, parsed.separator, ids=[first], text=lists).set_index(first)
        name = None if first == "Unnamed: 0" else first if parsed.has_header else "node"
        return table.rename_axis(name)

    def covariates(self, path: Path, ids: list[Any]) -> pd.DataFrame:
        if _is_parquet(path):
            return pd.read_parquet(path)
        parsed = self._parse(self._text(path), path, ids, None, None)
        if not parsed.has_header:
            raise ValueError(f"{path.name} needs a header that names its columns.")
        table = parsed.table.drop(columns="Unnamed: 0", errors="ignore")
        return self._typed(table, parsed.separator, ids=ids, text=[])

    def _text(self, path: Path) -> str:
        try:
            with get_handle(path, "r", encoding=self.encoding, compression="infer") as file:
                text = file.handle.read()
        except (UnicodeError, LookupError):
            raise ValueError(
                f"{path.name} is not text in the encoding {self.encoding}. Save it as a UTF-8 CSV "
                "file, or set encoding=, for example to 'cp1252' or 'utf-16'."
            ) from None
        except DAMAGED as error:
            raise ValueError(f"Cannot read {path.name}: {error}") from None
        return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")

    def _parse(
        self, text: str, path: Path, named: list[Hashable], sep: str | None, header: bool | None
    ) -> Delimited:
        wanted = {fold(name) for name in named if name is not None and not fold(name).isdigit()}
        parsed = parse_table(text, path.name, wanted, sep, header)
        if parsed.n_titles:
            self.notes.append(f"Title lines skipped in {path.name}: {parsed.n_titles}")
        return parsed

    def _typed(
        self, table: pd.DataFrame, separator: str, ids: list[Hashable], text: list[Hashable]
    ) -> pd.DataFrame:
        ids, text = ([match_column(table, n) for n in ns if n is not None] for ns in (ids, text))
        columns = [
            as_ids(column)
            if label in ids
            else column.astype(str)
            if label in text
            else as_values(column, separator, self.decimal)
            for label, column in table.items()
        ]
        return pd.concat(columns, axis=1, ignore_index=True).set_axis(table.columns, axis=1)

    def _by_position(self, width: int, path: Path) -> None:
        """Give the columns that the user did not name their usual roles."""
        options = self.options
        for role in ROLES:
            if options.get(role) == role:
                del options[role]
        taken = {fold(options[role]) for role in (*ROLES, "end") if role in options}
        free = [i for i in range(width) if str(i) not in taken]
        for role in ROLES[:2]:
            if role not in options:
                if not free:
                    raise ValueError(f"{path.name} has no column for the {role}. Is sep= needed?")
                options[role] = free.pop(0)
        if "time" not in options:
            if len(free) > 1:
                raise ValueError(
                    f"{path.name} has {width} columns and no header, so say which is the time: "
                    f"set time= to one of {free}, counting from 0."
                )
            options["time"] = free[0] if free else None
        roles = [f"{role} is column {options[role]}" for role in ROLES if options[role] is not None]
        self.notes.append(f"{path.name} has no header: {', '.join(roles)}.")

    def _konect(self, table: pd.DataFrame, path: Path, kind: str, weights: str) -> pd.DataFrame:
        names = ["source", "target", "weight", "time"]
        if not 2 <= table.shape[1] <= 4:
            raise ValueError(f"{path.name} has a KONECT header but not two to four columns.")
        table = table.set_axis(names[: table.shape[1]], axis=1)
        by_position = {str(i): name for i, name in enumerate(names)}
        for role in ROLES:
            if role in self.options:
                given = self.options[role]
                self.options[role] = by_position.get(fold(given), given)
        if fold(self.options.setdefault("time", "time" if "time" in table else None)) == "weight":
            raise ValueError("The third column of a KONECT file is a weight, not a time.")
        if weights == "dynamic" and "weight" in table and (table["weight"].astype(float) < 0).any():
            raise ValueError(f"{path.name} also lists removals of edges, which are not choices.")
        # The file outranks a default that was merely passed along.
        if kind == "sym":
            self.options["directed"] = False
        if kind == "bip":
            self.options["bipartite"] = True
        self.notes.append(f"{path.name} is a KONECT file: {', '.join(table.columns)}.")
        return table
