"""The network that a user holds."""

from __future__ import annotations

import copy
from bisect import bisect_left
from collections.abc import Hashable, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.network import events
from netchoice.network.arrange import arrange
from netchoice.network.clock import Clock, open_ended, parse_times
from netchoice.network.columns import Default, find_column, first_row, fold, match_column
from netchoice.network.covariates import Changes, extremes, pair_table
from netchoice.network.graphs import graph_tables
from netchoice.network.sides import Side

ARRIVAL = Default("arrival")


class TemporalNetwork:
    """Dated edges, each of them a choice by its source among the nodes present at the time.

    Parameters
    ----------
    edges : DataFrame or networkx graph
        One row for each edge. A graph also supplies its direction and its node attributes.
    source, target, time : column name
        Letter case does not matter. With ``source=None`` links come from outside the network.
        With ``time=None``, or with no column but the source and the target, an edge takes its
        source's arrival or else, if ``ties="ordered"``, its row number.
    nodes : DataFrame, optional
        Attributes, indexed by node id. In a bipartite network, those of the targets.
    source_nodes : DataFrame, optional
        The same for the choosers of a bipartite network.
    arrival : column name, optional
        The node column that says from when a node is a candidate; by default ``"arrival"``, if
        there is one. A node without an arrival is a candidate after its first edge.
    departure : column name, optional
        The node column that says from when a node is no longer a candidate. Blank if it stays.
    end : column name, optional
        The edge column that says from when an edge counts in no feature, and its pair is free
        again. Blank if it lasts.
    pairs : DataFrame, optional
        Covariates of pairs: ``source``, ``target`` and columns of numbers. Other pairs have 0.
    changes, source_changes : DataFrame, optional
        New values of the attributes in `nodes` and `source_nodes`: ``node``, ``time`` and the
        attributes' columns. A value holds from its time on, and a blank changes nothing.
    directed : bool, optional
        True by default, except for an undirected graph.
    chooser : {"source", "newer"}, optional
        Which end of an undirected edge chose the other. Without it, only ``choice="pair"`` can
        be modelled.
    bipartite : bool
        Sources and targets have separate ids, and only targets are candidates.
    repeats : bool
        Whether every edge of a pair counts, rather than only the earliest.
    ties : {"simultaneous", "ordered"}
        Whether edges with equal times happen at once, or in the order of their rows.
    split : dict, optional
        Node columns that hold lists as text, with their separators: ``{"authors": ";"}``.
    time_unit : str or timedelta, optional
        The unit of ages where times are dates, such as ``"hours"`` or ``"years"``. Default days.
    dayfirst : bool, optional
        How to read 03/04/2020. Needed only if no date in the column settles it.
    date_format : str, optional
        A ``strptime`` format, ``"unix"`` for seconds since 1970, or ``"number"`` for numbers
        that only look like dates.

    Attributes
    ----------
    nodes, source_nodes : DataFrame
        The attributes of the nodes that can be chosen and of the choosers, indexed by id, in the
        timeline's order. One frame in a one-mode network; no choosers for outside links.
    pairs, changes : DataFrame or None
        The covariates of pairs, and the new values of attributes in order of time.
    pair_nodes, change_nodes, change_ticks : ndarray
        Whom and when their rows concern, as the timeline numbers nodes and counts time.
        `pair_nodes` is two arrays, and lists an undirected pair both ways.
    extremes : dict
        The least and greatest values of each numeric attribute, over every node that was listed.
    n_nodes, n_edges, n_choices : int
        Nodes of both sides, the edges that were kept, and those of them that are choices.
    dropped : dict
        How many edges were dropped or are not choices, by reason.
    n_nodes_left_out : int
        Nodes that have neither an arrival nor an edge that was kept.
    notes : list of str
        What was assumed about the input. The repr shows it.
    timeline : Timeline
        The network as arrays.

    Examples
    --------
    >>> edges = pd.DataFrame({"source": [1, 2, 3], "target": [2, 3, 1], "time": [1, 2, 3]})
    >>> TemporalNetwork(edges).n_choices
    1
    """

    #: What its edges are choices of; see `for_choice`.
    choice = "target"
    extremes: Mapping[Hashable, list[float]] = {}

    def __init__(
        self,
        edges: Any,
        source: Hashable = "source",
        target: Hashable = "target",
        time: Hashable = "time",
        *,
        nodes: pd.DataFrame | None = None,
        source_nodes: pd.DataFrame | None = None,
        arrival: Hashable = ARRIVAL,
        departure: Hashable = None,
        end: Hashable = None,
        pairs: pd.DataFrame | None = None,
        changes: pd.DataFrame | None = None,
        source_changes: pd.DataFrame | None = None,
        directed: bool | None = None,
        chooser: str | None = None,
        bipartite: bool = False,
        repeats: bool = False,
        ties: str = "simultaneous",
        split: Mapping[Any, str] | None = None,
        time_unit: str | timedelta | None = None,
        dayfirst: bool | None = None,
        date_format: str | None = None,
    ) -> None:
        if not isinstance(edges, pd.DataFrame) and hasattr(edges, "is_multigraph"):
            if not (edges.is_directed() or bipartite) and (directed or chooser == "source"):
                raise ValueError(
                    "An undirected graph does not record which end of an edge is its source. Set "
                    "chooser='newer', or pass a DiGraph with directed=False and chooser='source'."
                )
            if ties == "ordered":
                raise ValueError(
                    "A graph does not keep its edges in order, as ties='ordered' needs."
                )
            directed = edges.is_directed() if directed is None else directed
            edges, graph_nodes, graph_choosers = graph_tables(edges, bipartite)
            nodes = graph_nodes if nodes is None else nodes
            source_nodes = graph_choosers if source_nodes is None else source_nodes
        self.outside, self.bipartite, self.ties = source is None, bipartite, ties
        self.directed = directed is None or bool(directed) or bipartite or self.outside
        self.repeats = bool(repeats) or self.outside
        self.chooser = None if self.directed else chooser
        self.notes: list[str] = []
        self._date_options: dict[str, Any] = {"dayfirst": dayfirst, "date_format": date_format}
        flags = {"directed": directed, "bipartite": bipartite, "repeats": repeats}
        tables = {"source_nodes": source_nodes, "source_changes": source_changes, "pairs": pairs}
        self._check_options({**flags, "dayfirst": dayfirst}, chooser, tables)
        _check_tables(edges, nodes, source_nodes, arrival, departure, split or {})
        columns = _edge_columns(edges, source, target, time, end)
        described = {role: f"column {name!r} of the edges" for role, name in columns.items()}

        parse = partial(parse_times, dayfirst=dayfirst, date_format=date_format)
        side = partial(Side, arrival=arrival, departure=departure, split=split or {}, parse=parse)
        ends = [{described[r]: edges[columns[r]]} for r in ("source", "target") if r in columns]
        if bipartite:
            sides = [side(ends[1], nodes, "nodes"), side(ends[0], source_nodes, "source_nodes")]
        else:
            sides = [side(ends[0] | ends[-1], nodes, "nodes")]
        n_targets, targets = len(sides[0].ids), sides[0].ends[-1]
        if self.outside:
            sources = np.full_like(targets, n_targets)
        else:
            sources = sides[-1].ends[0] + np.int32(n_targets if bipartite else 0)

        arrivals = sides[0].arrivals | sides[-1].arrivals
        times = None
        if "time" in columns:
            times = parse(edges[columns["time"]], described["time"])
            if times.hasnans:
                raise ValueError(
                    f"A time is missing in {described['time']}, "
                    f"{first_row(edges.index, times.isna())}. Fill it in or remove the row."
                )
        elif not arrivals and ties == "ordered":
            times = pd.Series(np.arange(len(edges)))
            self.notes.append("An edge's time is its row number, from 0.")
        elif self.outside or not sides[-1].arrivals:
            raise ValueError(
                "The edges have no times. Name their column with time=, or give the sources' "
                "arrivals with nodes= and arrival=, or, if there are no arrivals and the rows are "
                "in order of time, set ties='ordered'."
            )
        own = {} if times is None else {described.get("time", "the rows"): times}
        others, endings = edges.drop(columns=[columns[r] for r in columns if r != "end"]), {}
        if end is not None:
            others[columns["end"]] = parse(open_ended(edges[columns["end"]]), described["end"])
            if others[columns["end"]].notna().any():
                endings[described["end"]] = others[columns["end"]].reset_index(drop=True).dropna()
        options = [("changes", changes), ("source_changes", source_changes)]
        changed = {
            k: Changes(table, option, sides[k], columns.get("time"), parse)
            for k, (option, table) in enumerate(options)
            if table is not None
        }
        departures = sides[0].departures | sides[-1].departures
        later = endings | departures | {c.where: c.times for c in changed.values()}
        self.clock = clock = Clock.fit(own | arrivals | later, time_unit)
        outsider = [np.full(int(self.outside), clock.never)]
        born = np.concatenate([clock.spread(s.arrivals, len(s.ids)) for s in sides] + outsider)
        gone = np.concatenate([clock.spread(s.departures, len(s.ids)) for s in sides] + outsider)
        known = born != clock.never
        if (early := known & (gone < born)).any():
            node = [i for s in sides for i in s.ids.tolist()][early.argmax()]
            raise ValueError(f"Node {node!r} departs before it arrives. Correct one of the times.")
        if times is not None:
            values = self.clock.values(times)
        else:
            # Either end may turn out to be the newer one.
            other = targets if not self.directed and self.chooser != "source" else sources
            undated = ~(known[sources] & known[other]) & (sources != targets)
            if undated.any():
                raise ValueError(
                    f"The time of the edge in {first_row(edges.index, undated)} is missing: its "
                    "chooser has no arrival. Add it to the node table, or remove the edge."
                )
            values = np.maximum(born[sources], born[other])
            self.notes.append("An edge's time is its chooser's arrival.")

        done = arrange(
            sources,
            targets,
            values,
            born,
            end=clock.spread(endings, len(edges)) if endings else None,
            departure=gone if departures else None,
            n_targets=n_targets,
            clock=self.clock,
            labels=edges.index,
            directed=self.directed,
            chooser=self.chooser,
            repeats=self.repeats,
            ordered=ties == "ordered",
            own_times="time" in columns,
        )
        self.timeline, self.dropped = done.timeline, done.dropped
        chosen, choosers = np.split(done.nodes, [self.timeline.n_targets])
        self.nodes = sides[0].attributes(chosen)
        self.source_nodes: Any = None if self.outside else self.nodes
        if bipartite:
            self.source_nodes = sides[1].attributes(choosers - n_targets)
        self.n_nodes = self.timeline.n_nodes - self.outside
        self.n_nodes_left_out = len(born) - self.timeline.n_nodes
        self.n_edges = len(done.rows)
        self.n_choices = int(self.timeline.is_choice.sum())
        self.notes += done.notes
        self._step_values, self._birth_values = done.time, done.birth
        self._has_arrival, self._departure_values = known[done.nodes], gone[done.nodes]
        self._end_values = clock.spread(endings, len(edges))[done.rows] if endings else None
        self._other_columns = others.take(done.rows)

        # A node that is left out is never seen, so its covariates are not needed.
        number = np.full(len(born), -1, dtype=np.int32)
        number[done.nodes] = np.arange(len(done.nodes))
        numbers = [number[:n_targets], number[n_targets:]][: len(sides)]
        self._set_pairs(pairs, sides, columns, numbers)
        self._set_changes(changed, numbers)
        self.extremes = extremes([s.table for s in sides] + [c.values for c in changed.values()])

    def _set_pairs(
        self, table: Any, sides: list[Side], columns: dict[str, Hashable], numbers: list[Array]
    ) -> None:
        self.pairs: pd.DataFrame | None = None
        self.pair_nodes: tuple[Array, ...] = (np.empty(0, np.int32), np.empty(0, np.int32))
        if table is not None:
            values, source, target = pair_table(table, sides, columns, self.directed)
            source, target = numbers[-1][source], numbers[0][target]
            rows = np.lexsort((target, source))
            rows = rows[((source >= 0) & (target >= 0) & (source != target))[rows]]
            self.pairs = values.take(rows).reset_index(drop=True)
            self.pair_nodes = source[rows], target[rows]

    def _set_changes(self, changed: dict[int, Changes], numbers: list[Array]) -> None:
        self.changes: pd.DataFrame | None = None
        self.change_nodes, self.change_ticks = np.empty(0, np.int32), np.empty(0)
        if changed:
            nodes = np.concatenate([numbers[k][c.nodes] for k, c in changed.items()])
            times = np.concatenate([self.clock.values(c.times) for c in changed.values()])
            rows = np.lexsort((nodes, times))
            rows = rows[nodes[rows] >= 0]
            values = pd.concat([c.values for c in changed.values()])
            self.changes = values.take(rows).reset_index(drop=True)
            self.change_nodes, self.change_ticks = nodes[rows], self.clock.ticks(times[rows])

    def _check_options(
        self, flags: dict[str, Any], chooser: str | None, tables: dict[str, Any]
    ) -> None:
        for name, flag in flags.items():
            if flag not in (True, False, None):
                raise ValueError(f"{name}= must be True or False, not {flag!r}.")
        if self.ties not in ("simultaneous", "ordered"):
            raise ValueError(f"ties= must be 'simultaneous' or 'ordered', not {self.ties!r}.")
        if not self.directed and chooser not in (None, "source", "newer"):
            raise ValueError(f"chooser= must be 'source' or 'newer', not {chooser!r}.")
        if self.directed and chooser not in (None, "source"):
            raise ValueError(f"chooser={chooser!r} needs a one-mode network with directed=False.")
        if self.bipartite and self.outside:
            raise ValueError("A bipartite network needs a source column, so not source=None.")
        for name in ("nodes", "changes"):
            if tables[f"source_{name}"] is not None and not self.bipartite:
                raise ValueError(
                    f"source_{name}= needs bipartite=True. Otherwise use {name}= alone."
                )
        if tables["pairs"] is not None and self.outside:
            raise ValueError("pairs= needs edges with a source, so not source=None.")
        date_format = self._date_options["date_format"]
        if date_format not in (None, "unix", "number") and "%" not in date_format:
            raise ValueError(
                f"date_format= must be like '%d/%m/%Y', or 'unix' or 'number', not {date_format!r}."
            )

    @cached_property
    def edges(self) -> pd.DataFrame:
        """The edges that were kept, in the timeline's order, under their own row labels.

        The columns are ``source`` (the chooser), ``target``, ``time`` and then the user's others.
        One of those that has the name of the first three gets the prefix ``edge_``.
        """
        line = self.timeline
        columns = {}
        if self.source_nodes is not None:
            offset = line.n_targets if self.bipartite else 0
            columns["source"] = self.source_nodes.index[line.source - offset]
        columns["target"] = self.nodes.index[line.target]
        columns["time"] = self.clock.times(self._step_values[line.step])
        edges = self._other_columns.rename(
            columns={name: f"edge_{name}" for name in ("source", "target", "time")}
        )
        for position, (name, column) in enumerate(columns.items()):
            edges.insert(position, name, column)
        return edges

    def locate(self, time: object) -> tuple[int, float, int]:
        """Place a time in the timeline.

        Parameters
        ----------
        time : number, str or datetime
            Of the same kind as the network's times.

        Returns
        -------
        step : int
            The number of steps strictly before that time.
        ticks : float
            The time on the scale of ``timeline.time``.
        n_present : int
            How many nodes have become candidates by that time, whether or not they have left.
        """
        value = self.clock.value_of(time, **self._date_options)
        # Python numbers compare exactly, where numpy would round an int64 to a float.
        step = bisect_left(self._step_values, value, key=lambda v: v.item())
        n_present = bisect_left(
            range(self.timeline.n_targets),
            (value, True),
            key=lambda j: (self._birth_values[j].item(), not self._has_arrival[j]),
        )
        return step, (value - self.clock.origin) / self.clock.tick, n_present

    def for_choice(self, choice: str) -> TemporalNetwork:
        """The network whose `edges` are the events that a ``choice=`` models.

        What was chosen is always their ``target``: for ``"source"``, the node that acted.
        `n_choices` and `dropped` count those events. It goes wherever a network goes.
        """
        return events.for_choice(self, choice)

    @property
    def origin(self) -> TemporalNetwork:
        """The network as it was given: this one, unless it came from `for_choice`."""
        return self.__dict__.get("_origin", self)

    @property
    def past(self) -> TemporalNetwork:
        """The network whose edges make the features: this one, unless it came from `for_choice`."""
        return self.__dict__.get("_past", self)

    @property
    def step_times(self) -> pd.Index:
        """The time of each step of the timeline."""
        return self.clock.times(self._step_values)

    def with_step(self, time: object) -> tuple[TemporalNetwork, int]:
        """A copy with a step at `time` that has no edges, to look around from; and that step."""
        step, ticks, n_present = self.locate(time)
        line, twin = self.timeline, copy.copy(self)
        present = np.arange(line.n_targets) < n_present
        twin.timeline = replace(
            line,
            step=line.step + (line.step >= step),
            time=np.insert(line.time, step, ticks),
            entry=line.entry + (~present & (line.entry >= step)),
        )
        value = self.clock.value_of(time, **self._date_options)
        twin._step_values = np.insert(self._step_values, step, value)
        if self.past is not self:
            vars(twin)["_past"] = self.past.with_step(time)[0]
        return twin, step

    def __repr__(self) -> str:
        kind = "directed" if self.directed else f"undirected, chooser={self.chooser!r}"
        kind = "bipartite" if self.bipartite else "outside links" if self.outside else kind
        start, stop = self.clock.times(self._step_values[[0, -1]]).astype(str)
        lines = [
            f"TemporalNetwork ({kind}{', with repeats' * self.repeats}, {self.ties} ties)",
            f"{self.n_nodes:,} nodes, {self.n_edges:,} edges, {self.n_choices:,} choices",
            f"Times from {start} to {stop}",
        ]
        if self.choice != "target":
            lines[0] = f"TemporalNetwork (choices of {events.CHOICES[self.choice]})"
        if self.dropped:
            lines.append("Edges dropped or not modelled:")
            lines += [f"  {reason}: {count:,}" for reason, count in self.dropped.items()]
        if self.n_nodes_left_out:
            lines.append(f"Nodes left out, with no arrival and no edge: {self.n_nodes_left_out:,}")
        return "\n  ".join(lines + self.notes)


def _check_tables(
    edges: Any,
    nodes: Any,
    source_nodes: Any,
    arrival: Hashable,
    departure: Hashable,
    split: Mapping[Any, str],
) -> None:
    tables = [table for table in (nodes, source_nodes) if table is not None]
    for table in [edges, *tables]:
        if not isinstance(table, pd.DataFrame):
            raise ValueError(
                f"Edges and nodes must be DataFrames, not {type(table).__name__}. "
                "For files, use read_network."
            )
    if not len(edges):
        raise ValueError("The table of edges is empty.")
    if not isinstance(split, Mapping) or not all(s and isinstance(s, str) for s in split.values()):
        raise ValueError("split= must map columns to separators, as in {'authors': ';'}.")
    named = [("split", column) for column in split]
    if arrival is not None and not isinstance(arrival, Default):
        named.append(("arrival", arrival))
    if departure is not None:
        named.append(("departure", departure))
    for option, name in named:
        if not tables:
            raise ValueError(f"{option}= names a node column, {name!r}, but there is no nodes=.")
        if all(match_column(table, name) is None for table in tables):
            find_column([c for table in tables for c in table], name, option, "the node table")


def _edge_columns(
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


def checked_network(network: Any) -> TemporalNetwork:
    """`network`, if it is one."""
    if not isinstance(network, TemporalNetwork):
        raise TypeError(
            f"Expected a TemporalNetwork, not {type(network).__name__}. Make one with "
            "TemporalNetwork(edges) or read_network(path)."
        )
    return network
