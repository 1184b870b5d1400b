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

from netchoice.network.arrange import arrange
from netchoice.network.clock import Clock, parse_times
from netchoice.network.columns import Default, find_column, first_row, fold, match_column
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
    directed : bool, optional
        True by default, except for an undirected graph.
    chooser : {"source", "newer"}, optional
        Which end of an undirected edge chose the other. Required if ``directed=False``.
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
            if not (edges.is_directed() or bipartite) and (directed or chooser != "newer"):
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
        self._check_options({**flags, "dayfirst": dayfirst}, chooser, source_nodes is not None)
        _check_tables(edges, nodes, source_nodes, arrival, split or {})
        columns = _edge_columns(edges, source, target, time)
        described = {role: f"column {name!r} of the edges" for role, name in columns.items()}

        parse = partial(parse_times, dayfirst=dayfirst, date_format=date_format)
        side = partial(Side, arrival=arrival, split=split or {}, parse=parse)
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
        self.clock = Clock.fit(own | arrivals, time_unit)
        parts = [s.arrival_values(self.clock) for s in sides]
        born, known = (np.concatenate(part) for part in zip(*parts, strict=True))
        if self.outside:
            born, known = np.append(born, 0), np.append(known, False)
        if times is not None:
            values = self.clock.values(times)
        else:
            # Either end may turn out to be the newer one.
            other = targets if self.chooser == "newer" else sources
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
            known,
            n_targets=n_targets,
            clock=self.clock,
            labels=edges.index,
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
        if done.n_tied:
            self.notes.append(
                f"In {done.n_tied:,} choices the ends arrived together, so the source chose."
            )
        self._step_values, self._birth_values = done.time, done.birth[: len(chosen)]
        self._has_arrival = known[chosen]
        self._other_columns = edges.drop(columns=list(columns.values())).take(done.rows)

    def _check_options(self, flags: dict[str, Any], chooser: str | None, two_tables: bool) -> None:
        for name, flag in flags.items():
            if flag not in (True, False, None):
                raise ValueError(f"{name}= must be True or False, not {flag!r}.")
        if self.ties not in ("simultaneous", "ordered"):
            raise ValueError(f"ties= must be 'simultaneous' or 'ordered', not {self.ties!r}.")
        if not self.directed and chooser not in ("source", "newer"):
            raise ValueError(
                "In an undirected network you must say who chose: chooser='source', or "
                "chooser='newer' for the end that arrived later."
            )
        if self.directed and chooser not in (None, "source"):
            raise ValueError(f"chooser={chooser!r} needs a one-mode network with directed=False.")
        if self.bipartite and self.outside:
            raise ValueError("A bipartite network needs a source column, so not source=None.")
        if two_tables and not self.bipartite:
            raise ValueError("source_nodes= needs bipartite=True. Otherwise use nodes= alone.")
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
            How many nodes are candidates for an edge at that time.
        """
        value = self.clock.value_of(time, **self._date_options)
        # Python numbers compare exactly, where numpy would round an int64 to a float.
        step = bisect_left(self._step_values, value, key=lambda v: v.item())
        n_present = bisect_left(
            range(len(self._birth_values)),
            (value, True),
            key=lambda j: (self._birth_values[j].item(), not self._has_arrival[j]),
        )
        return step, (value - self.clock.origin) / self.clock.tick, n_present

    @property
    def past(self) -> TemporalNetwork:
        """The network whose edges make the features: this one, unless it stands for other choices."""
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
        if self.dropped:
            lines.append("Edges dropped or not modelled:")
            lines += [f"  {reason}: {count:,}" for reason, count in self.dropped.items()]
        if self.n_nodes_left_out:
            lines.append(f"Nodes left out, with no arrival and no edge: {self.n_nodes_left_out:,}")
        return "\n  ".join(lines + self.notes)


def _check_tables(
    edges: Any, nodes: Any, source_nodes: Any, arrival: Hashable, split: Mapping[Any, str]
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
    for option, name in named:
        if not tables:
            raise ValueError(f"{option}= names a node column, {name!r}, but there is no nodes=.")
        if all(match_column(table, name) is None for table in tables):
            find_column([c for table in tables for c in table], name, option, "the node table")


def _edge_columns(
    edges: pd.DataFrame, source: Hashable, target: Hashable, time: Hashable
) -> dict[str, Hashable]:
    """Return the column that plays each role, leaving out the roles that none plays."""
    columns = {} if source is None else {"source": source}
    columns["target"] = target
    if time is not None and not (fold(time) == "time" and edges.shape[1] <= len(columns)):
        columns["time"] = time
    columns = {role: find_column(edges, name, role, "the edges") for role, name in columns.items()}
    if len(set(columns.values())) < len(columns):
        raise ValueError(f"source=, target= and time= must name different columns, not {columns}.")
    return columns
