"""From a user's tables and options to the attributes of a network."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netchoice._checks import check_flags
from netchoice._sorting import stable_order
from netchoice._types import Array
from netchoice.network import checks
from netchoice.network.arrange import arrange
from netchoice.network.clock import UNIX_UNITS, Clock, parse_times
from netchoice.network.columns import find_column, first_row, fold, is_given, match_column
from netchoice.network.covariates import (
    Changes,
    extremes,
    group_numbers,
    pair_table,
    ranges_over_time,
)
from netchoice.network.edges import EdgeTable, check_complete
from netchoice.network.layers import LayerTable, OwnEdges
from netchoice.network.sides import Side
from netchoice.network.ties import Rules, refuse_sorted
from netchoice.network.timeline import Timeline


def checked_dates(dayfirst: bool | None, date_format: str | None) -> dict[str, Any]:
    """The options that say how to read dates."""
    check_flags(dayfirst=dayfirst)
    if date_format not in (None, "number", "partial", *UNIX_UNITS) and "%" not in str(date_format):
        raise ValueError(
            f"date_format= must be like '%d/%m/%Y', or 'unix', 'unix_ms', 'partial' or "
            f"'number', not {date_format!r}."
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
    roster: bool
    verbatim: Sequence[Hashable]
    layers: Mapping[str, Any]
    within: Hashable

    def is_verbatim(self, *labels: Hashable) -> bool:
        """Whether the user has said that one of these columns means what it says."""
        return any(fold(label) == fold(name) for label in labels for name in self.verbatim)

    def check(self, ends: list[Hashable], time: Hashable, rules: Rules) -> None:
        """Refuse tables that do not suit the rules, or lack a column that was named."""
        check_flags(roster=self.roster)
        for name, table in (("nodes", self.source_nodes), ("changes", self.source_changes)):
            if table is not None and not rules.bipartite:
                raise ValueError(
                    f"source_{name}= needs bipartite=True. Otherwise use {name}= alone."
                )
        if self.pairs is not None and rules.outside:
            raise ValueError("pairs= needs edges with a source, so not source=None.")
        tables, split = [t for t in (self.nodes, self.source_nodes) if t is not None], self.split
        for table in tables:
            check_frame(table)
        if not (
            isinstance(split, Mapping) and all(s and isinstance(s, str) for s in split.values())
        ):
            raise ValueError("split= must map columns to separators, as in {'authors': ';'}.")
        named = [("split", column) for column in split if match_column(ends, column) is None]
        changes = [t for t in (self.changes, self.source_changes) if isinstance(t, pd.DataFrame)]
        known = dict.fromkeys([*ends, *(label for table in tables + changes for label in table)])
        for label in (name for name in self.verbatim if fold(name) not in ("time", fold(time))):
            find_column(known, label, "verbatim", "the ends of the edges, or the node table")
        if self.arrival is not None and is_given(self.arrival):
            named.append(("arrival", self.arrival))
        if self.departure is not None:
            named.append(("departure", self.departure))
        if self.within is not None:
            if rules.outside:
                raise ValueError("within= needs edges with a source, so not source=None.")
            named.append(("within", self.within))
        for option, name in named:
            if not tables:
                raise ValueError(
                    f"{option}= names a node column, {name!r}, but there is no nodes=."
                )
            if all(match_column(table, name) is None for table in tables):
                find_column([c for table in tables for c in table], name, option, "the node table")


def check_frame(table: Any) -> None:
    """Refuse what is no table."""
    if not isinstance(table, pd.DataFrame):
        raise ValueError(
            f"Edges and nodes must be DataFrames, not {type(table).__name__}. For files, use "
            "read_network."
        )


class Builder:
    """Numbers the nodes and parses every time; `attributes` then puts the edges in order.

    A one-mode network has one of `sides`. A bipartite one has the targets and then the choosers.
    `roles` has, for each side, the ends of the edges that lie on it.
    """

    def __init__(
        self, table: EdgeTable, tables: Tables, rules: Rules, dates: dict[str, Any]
    ) -> None:
        columns = self.columns = table.columns
        self.edges, self.tables, self.n_removals = table.frame, tables, table.n_removals
        self.rules, self.dates = rules, dates
        self.parse: Callable[..., pd.Series] = partial(parse_times, **dates)
        self.where = {role: f"column {name!r} of the edges" for role, name in columns.items()}
        self.notes = list(table.notes)
        self.roles = [["target"], ["source"]] if rules.bipartite else [list(table.ends)]
        self.sides = sides = [self._side(k) for k in range(len(self.roles))]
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
            k: Changes(own, option, sides[k], columns.get("time"), self.parse)
            for k, (option, own) in enumerate(options)
            if own is not None
        }
        self.layers = [
            LayerTable(name, given, sides, columns, rules, self.parse)
            for name, given in tables.layers.items()
            if not isinstance(given, str)
        ]

    def attributes(self, time_unit: str | timedelta | None) -> dict[str, Any]:
        """The fields of `Network`."""
        rules, sides = self.rules, self.sides
        times = {} if self.times is None else {self.where.get("time", "the rows"): self.times}
        changes = {c.where: c.times for c in self.changed.values()}
        changes |= {where: own for layer in self.layers for where, own in layer.times.items()}
        clock = Clock.fit(
            times | self.arrivals | self.endings | self.departures | changes, time_unit
        )
        born, gone = self._lives(clock)
        ends = clock.spread(self.endings, len(self.edges)) if self.endings else None
        values = (
            self._choosers_arrivals(born, clock) if self.times is None else clock.values(self.times)
        )
        from_start = np.zeros(len(born), bool)
        if self.tables.roster:
            from_start = self._on_roster() & (born == clock.never)
            born = np.where(from_start, values.min(), born)
        ids = [side.ids for side in sides]
        if rules.ties == "ordered" and not self.tables.is_verbatim(
            "time", self.columns.get("time")
        ):
            rows = stable_order(values)
            refuse_sorted(self.sources[rows], self.targets[rows], values[rows], ids)
        done = arrange(
            self.sources,
            self.targets,
            values,
            born,
            end=ends,
            departure=gone if self.departures else None,
            n_targets=self.n_targets,
            clock=clock,
            labels=self.edges.index,
            rules=rules,
            ids=ids,
            others=self.others,
            from_start=from_start,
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
        within, group = self._groups([nodes, source_nodes][: len(sides)])
        line, others = replace(line, group=group), self.others.take(done.rows)
        layers = self._layers(number, clock, others)
        removals = {"rows that end a tie": self.n_removals} if self.n_removals else {}
        first = done.time[0]
        listed = [side.table for side in sides] + [c.values for c in self.changed.values()]
        return {
            **rules._replace(ties=done.ties)._asdict(),
            **self._pairs(numbers),
            **self._changes(numbers, clock),
            "layers": layers,
            "within": within,
            "timeline": line,
            "clock": clock,
            "nodes": nodes,
            "source_nodes": None if rules.outside else source_nodes,
            "n_nodes": line.n_nodes - rules.outside,
            "n_nodes_left_out": len(born) - line.n_nodes,
            "n_edges": len(done.rows),
            "n_choices": int(line.is_choice.sum()),
            "dropped": removals | done.dropped,
            "notes": self.notes + done.notes + self._remarks(line, len(born) - line.n_nodes),
            "extremes": extremes(listed),
            "ranges": ranges_over_time(self._dated_tables(born, clock, first), first),
            "_date_options": self.dates,
            "_step_values": done.time,
            "_birth_values": done.birth,
            "_has_arrival": born[done.nodes] != clock.never,
            "_departure_values": gone[done.nodes],
            "_end_values": None if ends is None else ends[done.rows],
            "_other_columns": others,
            "_from_start": from_start[done.nodes] if self.tables.roster else None,
        }

    def check(self, ask_if_bipartite: bool) -> None:
        """Refuse ids and levels that are probably not what they say."""
        tables = self.tables
        for side, own in zip(self.sides, self.roles, strict=True):
            labels = [self.columns[role] for role in own]
            if not tables.is_verbatim(*own, *labels):
                self.notes += checks.check_ids(side, [self.edges[label] for label in labels])
        for k, side in enumerate(self.sides):
            if not (is_given(tables.arrival) or side.arrivals):
                checks.check_no_arrivals(side.table)
            later = [self.changed[k].values] if k in self.changed else []
            for label, column in (pd.concat([side.table, *later]) if later else side.table).items():
                if not tables.is_verbatim(label):
                    checks.check_levels(column, "the node table")
        if ask_if_bipartite and not (self.rules.outside or tables.roster):
            checks.check_sides_mix(self.sources, self.targets, self.n_targets)

    def _dated_tables(self, born: Array, clock: Clock, first: Any) -> list[tuple[Any, Array]]:
        """The node tables and their changes, each with the times from which its rows are known.

        A node without an arrival is known from the `first` time, whenever its edges come.
        """
        since = np.split(np.where(born == clock.never, first, born), [self.n_targets])
        tables = [(s.table, t[s.table.index]) for s, t in zip(self.sides, since, strict=False)]
        return tables + [(c.values, clock.values(c.times)) for c in self.changed.values()]

    def _on_roster(self) -> Array:
        """The nodes that their side's table lists; all of a side that has none."""
        listed = [
            np.isin(np.arange(len(s.ids)), s.table.index) | (not len(s.table)) for s in self.sides
        ]
        self.notes.append("Nodes on the roster are candidates from the start.")
        if n_unlisted := sum(int((~own).sum()) for own in listed):
            self.notes.append(
                f"Nodes not on the roster, candidates after their first edge: {n_unlisted:,}."
            )
        return np.concatenate([*listed, np.zeros(int(self.rules.outside), bool)])

    def _remarks(self, line: Timeline, n_left_out: int) -> list[str]:
        """What the reader of a fit should know about the network as a whole."""
        notes = [] if self.rules.outside or line.group is not None else checks.separate_groups(line)
        if n_left_out:
            advice = " If every listed node could be chosen from the start, set roster=True."
            notes.append(
                f"Nodes left out, with no arrival and no edge: {n_left_out:,}."
                + advice * (self.tables.nodes is not None and not self.tables.roster)
            )
        return notes

    def _side(self, k: int) -> Side:
        tables, name = self.tables, ("nodes", "source_nodes")[k]
        ends = {self.where[role]: self.edges[self.columns[role]] for role in self.roles[k]}
        named = (tables.arrival, tables.departure, tables.split)
        return Side(ends, getattr(tables, name), name, *named, self.parse)

    def _times(self) -> pd.Series | None:
        """The time of each edge; None if that is its chooser's arrival."""
        if "time" in self.columns:
            times = self.parse(self.edges[self.columns["time"]], self.where["time"])
            check_complete(times, self.where["time"])
            return times
        if (
            self.edges.index.dtype.kind == "M"
            and not self.arrivals
            and self.rules.ties != "ordered"
        ):
            raise ValueError("The edges' times are in the index. Name it: rename_axis('time').")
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
        others[name] = self.parse(self.edges[name], where, open_ended=True)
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

    def _layers(self, number: Array, clock: Clock, others: pd.DataFrame) -> dict[str, Any]:
        # A node that is left out can still be somebody's friend.
        number = np.where(number < 0, number.max() + np.cumsum(number < 0, dtype=np.int32), number)
        numbers = np.split(number, [self.n_targets])[: len(self.sides)]
        layers: dict[str, Any] = {}
        for table in self.layers:
            layers[table.name], notes = table.settled(numbers, clock)
            self.notes += notes
        for name, given in self.tables.layers.items():
            if name not in layers:
                layers[name] = OwnEdges(given)
                if not layers[name].members(others).any():
                    self.notes.append(f"The layer {name!r} is empty: no edge meets its condition.")
        return layers

    def _groups(self, tables: list[pd.DataFrame]) -> tuple[Hashable, Array | None]:
        if (name := self.tables.within) is None:
            return None, None
        return group_numbers(name, tables, [own.values for own in self.changed.values()])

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
