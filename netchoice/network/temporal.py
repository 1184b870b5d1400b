"""The network that a user holds."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from datetime import timedelta
from typing import Any

import pandas as pd

from netchoice.network import events
from netchoice.network.base import Network
from netchoice.network.build import Builder, Rules, Tables, checked_dates, edge_columns
from netchoice.network.columns import Default
from netchoice.network.io.graphs import check_graph, graph_tables

ARRIVAL = Default("arrival")


class TemporalNetwork(Network):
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
            check_graph(edges, bipartite, directed, chooser, ties)
            directed = edges.is_directed() if directed is None else directed
            edges, graph_nodes, graph_choosers = graph_tables(edges, bipartite)
            nodes = graph_nodes if nodes is None else nodes
            source_nodes = graph_choosers if source_nodes is None else source_nodes
        rules = Rules.checked(source is None, bipartite, directed, repeats, chooser, ties)
        dates = checked_dates(dayfirst, date_format)
        tables = Tables(
            nodes, source_nodes, changes, source_changes, pairs, arrival, departure, split or {}
        )
        tables.check(edges, rules)
        columns = edge_columns(edges, source, target, time, end)
        super().__init__(**Builder(edges, columns, tables, rules, dates).attributes(time_unit))

    def for_choice(self, choice: str) -> TemporalNetwork:
        """The network whose `edges` are the events that a ``choice=`` models.

        What was chosen is always their ``target``: for ``"source"``, the node that acted.
        `n_choices` and `dropped` count those events. It goes wherever a network goes.
        """
        return events.for_choice(self, choice)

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


def checked_network(network: Any) -> TemporalNetwork:
    """`network`, if it is one."""
    if not isinstance(network, TemporalNetwork):
        raise TypeError(
            f"Expected a TemporalNetwork, not {type(network).__name__}. Make one with "
            "TemporalNetwork(edges) or read_network(path)."
        )
    return network
