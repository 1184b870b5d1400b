"""From a user's tables and options to the attributes of a network."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netchoice._checks import check_flags
from netchoice._types import Array
from netchoice.network.arrange import arrange
from netchoice.network.clock import Clock, open_ended, parse_times
from netchoice.network.columns import Default, find_column, first_row, fold, match_column
from netchoice.network.covariates import Changes, extremes, pair_table
from netchoice.network.sides import Side


class Rules(NamedTuple):
    """What kind of network it is; see `TemporalNetwork`."""

    outside: bool
    bipartite: bool
    directed: bool
    repeats: bool
    chooser: str | None
    ties: str

    @classmethod
    def checked(
        cls, outside: bool, bipartite: Any, directed: Any, repeats: Any, chooser: Any, ties: Any
    ) -> Rules:
        """The rules that the user's options stand for."""
        check_flags(directed=directed, bipartite=bipartite, repeats=repeats)
        directed = directed is None or bool(directed) or bipartite or outside
        if ties not in ("simultaneous", "ordered"):
            raise ValueError(f"ties= must be 'simultaneous' or 'ordered', not {ties!r}.")
        if not directed and chooser not in (None, "source", "newer"):
            raise ValueError(f"chooser= must be 'source' or 'newer', not {chooser!r}.")
        if directed and chooser not in (None, "source"):
            raise ValueError(f"chooser={chooser!r} needs a one-mode network with directed=False.")
        if bipartite and outside:
            raise ValueError("A bipartite network needs a source column, so not source=None.")
        chooser = None if directed else chooser
        return cls(outside, bipartite, directed, bool(repeats) or outside, chooser, ties)


def checked_dates(dayfirst: bool | None, date_format: str | None) -> dict[str, Any]:
    """The options that say how to read dates."""
    check_flags(dayfirst=dayfirst)
    if date_format not in (None, "unix", "number") and "%" not in date_format:
        raise ValueError(
            f"date_format= must be like '%d/%m/%Y', or 'unix' or 'number', not {date_format!r}."
        )
    return {"dayfirst": dayfirst, "date_format": date_format}


class Tables(NamedTuple):
    """The tables beside the edges, and the options that name their columns."""

    nodes: Any
    source_nodes: Any
    changes: Any
    source_changes: Any
    pairs: Any
    arrival: Hashable
    departure: Hashable
    split: Mapping[Any, str]

    def check(self, edges: Any, rules: Rules) -> None:
        """Refuse tables that do not suit the rules, or lack a column that was named."""
        for name, table in (("nodes", self.source_nodes), ("changes", self.source_changes)):
            if table is not None and not rules.bipartite:
                raise ValueError(
                    f"source_{name}= needs bipartite=True. Otherwise use {name}= alone."
                )
        if self.pairs is not None and rules.outside:
            raise ValueError("pairs= needs edges with a source, so not source=None.")
        tables, split = [t for t in (self.nodes, self.source_nodes) if t is not None], self.split
        for table in [edges, *tables]:
            if not isinstance(table, pd.DataFrame):
                raise ValueError(
                    f"Edges and nodes must be DataFrames, not {type(table).__name__}. "
                    "For files, use read_network."
                )
        if not len(edges):
            raise ValueError("The table of edges is empty.")
        if not (
            isinstance(split, Mapping) and all(s and isinstance(s, str) for s in split.values())
        ):
            raise ValueError("split= must map columns to separators, as in {'authors': ';'}.")
        named = [("split", column) for column in split]
        if self.arrival is not None and not isinstance(self.arrival, Default):
            named.append(("arrival", self.arrival))
        if self.departure is not None:
            named.append(("departure", self.departure))
        for option, name in named:
            if not tables:
                raise ValueError(
                    f"{option}= names a node column, {name!r}, but there is no nodes=."
                )
            if all(match_column(table, name) is None for table in tables):
                find_column([c for table in tables for c in table], name, option, "the node table")


def edge_columns(
    edges: pd.DataFrame, source: Hashable, target: Hashable, time: Hashable, end: Hashable
) -> dict[str, Hashable]:
    """Return the column that plays each role, leaving out the roles that none plays."""
    columns = {} if source is None else {"source": source}
    columns["target"] = target
    if end is not None:
        columns["end"] = end
    if time is not None and not (fold(time) == "time" and edges.shape[1] <= len(columns)):
        columns["time"] = time
    columns = {role: find_column(edges, name, role, "the edges") for role, name in columns.items()}
    if len(set(columns.values())) < len(columns):
        roles = ", ".join(f"{role}=" for role in columns)
        raise ValueError(f"{roles} must name different columns, not {columns}.")
    return columns


class Builder:
    """Numbers the nodes and parses every time; `attributes` then puts the edges in order.

    A one-mode network has one of `sides`. A bipartite one has the targets and then the choosers.
    """

    def __init__(
        self,
        edges: pd.DataFrame,
        columns: dict[str, Hashable],
        tables: Tables,
        rules: Rules,
        dates: dict[str, Any],
    ) -> None:
        self.edges, self.columns, self.tables = edges, columns, tables
        self.rules, self.dates = rules, dates
        self.parse: Callable[..., pd.Series] = partial(parse_times, **dates)
        self.where = {role: f"column {name!r} of the edges" for role, name in columns.items()}
        self.notes: list[str] = []
        self.sides = sides = self._sides()
        self.n_targets, self.targets = len(sides[0].ids), sides[0].ends[-1]
        self.sources = np.full_like(self.targets, self.n_targets)
        if not rules.outside:
            self.sources = sides[-1].ends[0] + np.int32(self.n_targets if rules.bipartite else 0)
        self.arrivals = sides[0].arrivals | sides[-1].arrivals
        self.departures = sides[0].departures | sides[-1].departures
        self.times = self._times()
        self.others, self.endings = self._other_columns()
        options = [("changes", tables.changes), ("source_changes", tables.source_changes)]
        self.changed = {
            k: Changes(table, option, sides[k], columns.get("time"), self.parse)
            for k, (option, table) in enumerate(options)
            if table is not None
        }

    def attributes(self, time_unit: str | timedelta | None) -> dict[str, Any]:
        """The fields of `Network`."""
        rules, sides = self.rules, self.sides
        times = {} if self.times is None else {self.where.get("time", "the rows"): self.times}
        changes = {c.where: c.times for c in self.changed.values()}
        clock = Clock.fit(
            times | self.arrivals | self.endings | self.departures | changes, time_unit
        )
        born, gone = self._lives(clock)
        ends = clock.spread(self.endings, len(self.edges)) if self.endings else None
        done = arrange(
            self.sources,
            self.targets,
            self._choosers_arrivals(born, clock)
            if self.times is None
            else clock.values(self.times),
            born,
            end=ends,
            departure=gone if self.departures else None,
            n_targets=self.n_targets,
            clock=clock,
            labels=self.edges.index,
            directed=rules.directed,
            chooser=rules.chooser,
            repeats=rules.repeats,
            ordered=rules.ties == "ordered",
            own_times="time" in self.columns,
        )
        line = done.timeline
        chosen, choosers = np.split(done.nodes, [line.n_targets])
        nodes = sides[0].attributes(chosen)
        source_nodes = sides[1].attributes(choosers - self.n_targets) if rules.bipartite else nodes
        # A node that is left out is never seen, so its covariates are not needed.
        number = np.full(len(born), -1, dtype=np.int32)
        number[done.nodes] = np.arange(len(done.nodes))
        numbers = np.split(number, [self.n_targets])[: len(sides)]
        listed = [side.table for side in sides] + [c.values for c in self.changed.values()]
        return {
            **rules._asdict(),
            **self._pairs(numbers),
            **self._changes(numbers, clock),
            "timeline": line,
            "clock": clock,
            "nodes": nodes,
            "source_nodes": None if rules.outside else source_nodes,
            "n_nodes": line.n_nodes - rules.outside,
            "n_nodes_left_out": len(born) - line.n_nodes,
            "n_edges": len(done.rows),
            "n_choices": int(line.is_choice.sum()),
            "dropped": done.dropped,
            "notes": self.notes + done.notes,
            "extremes": extremes(listed),
            "_date_options": self.dates,
            "_step_values": done.time,
            "_birth_values": done.birth,
            "_has_arrival": born[done.nodes] != clock.never,
            "_departure_values": gone[done.nodes],
            "_end_values": None if ends is None else ends[done.rows],
            "_other_columns": self.others.take(done.rows),
        }

    def _sides(self) -> list[Side]:
        tables, roles = self.tables, [r for r in ("source", "target") if r in self.columns]
        named: dict[str, Any] = {
            "arrival": tables.arrival,
            "departure": tables.departure,
            "split": tables.split,
        }
        side: Callable[..., Side] = partial(Side, **named, parse=self.parse)
        ends = [{self.where[role]: self.edges[self.columns[role]]} for role in roles]
        if not self.rules.bipartite:
            return [side(ends[0] | ends[-1], tables.nodes, "nodes")]
        return [
            side(ends[1], tables.nodes, "nodes"),
            side(ends[0], tables.source_nodes, "source_nodes"),
        ]

    def _times(self) -> pd.Series | None:
        """The time of each edge; None if that is its chooser's arrival."""
        if "time" in self.columns:
            times = self.parse(self.edges[self.columns["time"]], self.where["time"])
            if times.hasnans:
                raise ValueError(
                    f"A time is missing in {self.where['time']}, "
                    f"{first_row(self.edges.index, times.isna())}. Fill it in or remove the row."
                )
            return times
        if not self.arrivals and self.rules.ties == "ordered":
            self.notes.append("An edge's time is its row number, from 0.")
            return pd.Series(np.arange(len(self.edges)))
        if self.rules.outside or not self.sides[-1].arrivals:
            raise ValueError(
                "The edges have no times. Name their column with time=, or give the sources' "
                "arrivals with nodes= and arrival=, or, if there are no arrivals and the rows are "
                "in order of time, set ties='ordered'."
            )
        return None

    def _other_columns(self) -> tuple[pd.DataFrame, dict[str, pd.Series]]:
        """The user's other columns of the edges, and the ends of those edges that have one."""
        others = self.edges.drop(columns=[c for role, c in self.columns.items() if role != "end"])
        if "end" not in self.columns:
            return others, {}
        name, where = self.columns["end"], self.where["end"]
        others[name] = self.parse(open_ended(self.edges[name]), where)
        ends = others[name].reset_index(drop=True).dropna()
        return others, {where: ends} if len(ends) else {}

    def _lives(self, clock: Clock) -> tuple[Array, Array]:
        """Each node's arrival and departure; `never` where it has none."""
        sides, outsider = self.sides, [np.full(int(self.rules.outside), clock.never)]
        born = np.concatenate([clock.spread(s.arrivals, len(s.ids)) for s in sides] + outsider)
        gone = np.concatenate([clock.spread(s.departures, len(s.ids)) for s in sides] + outsider)
        if (early := (born != clock.never) & (gone < born)).any():
            node = [i for side in sides for i in side.ids.tolist()][early.argmax()]
            raise ValueError(f"Node {node!r} departs before it arrives. Correct one of the times.")
        return born, gone

    def _choosers_arrivals(self, born: Array, clock: Clock) -> Array:
        # In an undirected edge, either end may turn out to be the newer one.
        either = not self.rules.directed and self.rules.chooser != "source"
        values = np.maximum(born[self.sources], born[self.targets if either else self.sources])
        if (undated := (values == clock.never) & (self.sources != self.targets)).any():
            raise ValueError(
                f"The time of the edge in {first_row(self.edges.index, undated)} is missing: its "
                "chooser has no arrival. Add it to the node table, or remove the edge."
            )
        self.notes.append("An edge's time is its chooser's arrival.")
        return values

    def _pairs(self, numbers: list[Array]) -> dict[str, Any]:
        if (table := self.tables.pairs) is None:
            return {"pairs": None, "pair_nodes": (np.empty(0, np.int32), np.empty(0, np.int32))}
        values, source, target = pair_table(table, self.sides, self.columns, self.rules.directed)
        source, target = numbers[-1][source], numbers[0][target]
        rows = np.lexsort((target, source))
        rows = rows[((source >= 0) & (target >= 0) & (source != target))[rows]]
        pairs = values.take(rows).reset_index(drop=True)
        return {"pairs": pairs, "pair_nodes": (source[rows], target[rows])}

    def _changes(self, numbers: list[Array], clock: Clock) -> dict[str, Any]:
        values, nodes, ticks = None, np.empty(0, np.int32), np.empty(0)
        if changed := self.changed:
            nodes = np.concatenate([numbers[k][c.nodes] for k, c in changed.items()])
            times = np.concatenate([clock.values(c.times) for c in changed.values()])
            rows = np.lexsort((nodes, times))
            rows = rows[nodes[rows] >= 0]
            values = pd.concat([c.values for c in changed.values()]).take(rows)
            values = values.reset_index(drop=True)
            nodes = nodes[rows]
            ticks = clock.ticks(times[rows])
        return {"changes": values, "change_nodes": nodes, "change_ticks": ticks}
