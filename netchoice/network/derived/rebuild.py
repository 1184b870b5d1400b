"""A network from parts of another: its past alone, another order of its ties, or a future."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.network.arrange import arrange
from netchoice.network.clock import ClockValue
from netchoice.network.derived.rewire import recount, with_rules
from netchoice.network.temporal import TemporalNetwork
from netchoice.network.ties import Rules


class CopiedNodes(NamedTuple):
    """Each has the id and attributes of the node that it is `like`; the first such is that node.

    Times are values on the clock, and `never` where there is none.
    """

    like: Array
    arrival: Array
    departure: Array


class CopiedEdges(NamedTuple):
    """Each has the other columns of the edge that it is `like`, and ends in `CopiedNodes`."""

    like: Array
    source: Array
    target: Array
    time: Array
    end: Array

    def take(self, rows: Array) -> CopiedEdges:
        """Some of the edges."""
        return CopiedEdges(*(column[rows] for column in self))


def parts_of(network: TemporalNetwork) -> tuple[CopiedNodes, CopiedEdges]:
    """All nodes and edges, under their own numbers."""
    line, never = network.timeline, network.clock.never
    arrival = np.where(network._has_arrival, network._birth_values, never)
    end = network._end_values
    if end is None or line.end is None:
        end = np.full(network.n_edges, never)
    time = network._step_values[line.step]
    edges = CopiedEdges(np.arange(network.n_edges), line.source, line.target, time, end)
    return CopiedNodes(np.arange(line.n_nodes), arrival, network._departure_values), edges


def reordered(network: TemporalNetwork, rng: np.random.Generator) -> TemporalNetwork:
    """The network with its tied edges in a random order. Each has its old position as its label."""
    nodes, edges = parts_of(network)
    order = rng.permutation(network.n_edges)
    twin = rebuilt(network, nodes, edges.take(order), "random")[0]
    twin._other_columns.index = order[twin._other_columns.index]
    return twin


def before(network: TemporalNetwork, stop: ClockValue) -> TemporalNetwork:
    """The network as it was known just before the clock's value `stop`."""
    (nodes, edges), never = parts_of(network), network.clock.never
    edges = edges.take(edges.time < stop)
    edges = edges._replace(end=np.where(edges.end < stop, edges.end, never))
    # A node that was not yet there can still have been linked to, as a paper in press is.
    known = np.isin(nodes.like, [edges.source, edges.target]) | (nodes.arrival < stop)
    twin = rebuilt(network, nodes._replace(arrival=np.where(known, nodes.arrival, never)), edges)[0]
    ticks = (stop - network.clock.origin) / network.clock.tick
    twin.layers = {name: layer.before(ticks) for name, layer in twin.layers.items()}
    return twin


def rebuilt(
    network: TemporalNetwork, nodes: CopiedNodes, edges: CopiedEdges, ties: str | None = None
) -> tuple[TemporalNetwork, Array]:
    """A network of these parts, under the same rules; and for each of its nodes, which it is.

    An edge's label is its position in `edges`, which also orders tied ones. As in `rewired`, the
    caller answers for repeats. A node with neither an arrival nor an edge is left out.
    """
    old, clock, ties = network.timeline, network.clock, ties or network.ties
    by_side = np.argsort(nodes.like >= old.n_targets, kind="stable")
    place = np.argsort(by_side).astype(np.int32)
    like, arrival, departure = (column[by_side] for column in nodes)
    source, target = place[edges.source], place[edges.target]
    if old.pairs:
        early = (arrival[source] > edges.time) & (arrival[source] != clock.never)
        source, target = np.where(early, [target, source], [source, target])
    on_roster = np.zeros(old.n_nodes, bool) if network._from_start is None else network._from_start
    in_turn = "ordered" if ties in ("ordered", "random") else "simultaneous"
    done = arrange(
        source,
        target,
        edges.time,
        arrival,
        end=None if old.end is None else edges.end,
        departure=None,
        n_targets=int((like < old.n_targets).sum()),
        clock=clock,
        labels=pd.RangeIndex(len(source)),
        rules=Rules(network.outside, network.bipartite, True, True, None, in_turn, network.seed),
        ids=[],
        others=pd.DataFrame(),
        from_start=on_roster[like],
        has_times=True,
    )
    like, n, twin = like[done.nodes], done.timeline.n_targets, network._twin()
    twin._departure_values = departure[done.nodes]
    twin.timeline = replace(
        done.timeline,
        departure=None if old.departure is None else clock.ticks(twin._departure_values[:n]),
        group=None if old.group is None else old.group[like],
        pairs=old.pairs,
    )
    twin._step_values, twin._birth_values = done.time, done.birth
    twin._has_arrival = arrival[done.nodes] != clock.never
    twin._from_start = None if network._from_start is None else on_roster[like]
    twin._end_values = None if old.end is None else edges.end[done.rows]
    twin._other_columns = network._other_columns.take(edges.like[done.rows]).set_axis(done.rows)
    twin.nodes = network.nodes.take(like[:n])
    if network.bipartite:
        twin.source_nodes = network.source_nodes.take(like[n:] - old.n_targets)
    elif not network.outside:
        twin.source_nodes = twin.nodes
    which = by_side[done.nodes]
    _renumber(twin, which, old.n_nodes)

    twin = with_rules(twin, network.directed, network.repeats, ties)
    twin.timeline.entry[on_roster[like[:n]]] = 0
    twin.chooser, twin.n_nodes = network.chooser, len(like) - network.outside
    recount(twin)
    return twin, which


def _renumber(twin: TemporalNetwork, which: Array, n_old: int) -> None:
    """Point the pairs, changes and layers to the new numbers of the nodes that were there."""
    n_new = len(which)
    # As in any network, a node that is left out is numbered last, for the layers that have it.
    number = n_new + np.arange(n_old, dtype=np.int32)
    number[which[which < n_old]] = np.flatnonzero(which < n_old)
    renumbered = partial(_renumbered, number, n_new)
    twin.layers = {
        name: layer.converted(renumbered, lambda x: x) for name, layer in twin.layers.items()
    }
    if twin.pairs is not None:
        source, target = (number[ends] for ends in twin.pair_nodes)
        rows = np.lexsort((target, source))
        rows = rows[((source < n_new) & (target < n_new))[rows]]
        twin.pairs = twin.pairs.take(rows).reset_index(drop=True)
        twin.pair_nodes = source[rows], target[rows]
    if twin.changes is not None:
        rows = np.flatnonzero(number[twin.change_nodes] < n_new)
        twin.changes = twin.changes.take(rows).reset_index(drop=True)
        twin.change_nodes = number[twin.change_nodes[rows]]
        twin.change_ticks = twin.change_ticks[rows]


def _renumbered(number: Array, n_new: int, node: Array) -> Array:
    known = node < len(number)
    return np.where(known, number.take(node, mode="clip"), node + n_new).astype(np.int32)
