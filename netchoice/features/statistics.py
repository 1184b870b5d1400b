"""The few kinds of raw statistic from which every feature is made.

A *node statistic* is a step function of time for each node. It is read at the candidate or,
with ``chooser=True``, at the chooser. A *clock* is a node statistic that holds a time, and is
read as the time since. A *walk* counts paths from the chooser to the candidate, and is 0 for
nearly every candidate.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from netchoice._arrays import group_order
from netchoice._types import Array
from netchoice.features.graph import History
from netchoice.network import TemporalNetwork


@dataclass(frozen=True)
class NodeStatistic:
    """A step function of time for each node."""

    chooser: bool = field(default=False, kw_only=True)
    is_clock: ClassVar[bool] = False

    def history(self, network: TemporalNetwork) -> History:
        """The step functions."""
        raise NotImplementedError

    def labels(self, network: TemporalNetwork) -> Any:
        """What the values stand for, if they are positions in a list; otherwise None."""
        return None

    def _table(self, network: TemporalNetwork) -> pd.DataFrame:
        return network.source_nodes if self.chooser else network.nodes

    def _constant(self, network: TemporalNetwork, values: Array) -> History:
        """A history in which the nodes of this statistic's side keep `values` for ever."""
        n = network.timeline.n_nodes
        first = n - len(values) if self.chooser else 0
        padded = np.zeros(n)
        padded[first : first + len(values)] = values
        return History(np.arange(n + 1)[None], np.zeros(n, np.int32), padded)


@dataclass(frozen=True)
class Degree(NodeStatistic):
    """The number of a node's edges, ``"in"`` or ``"out"``."""

    direction: str

    def history(self, network: TemporalNetwork) -> History:
        node, _, step = Edges(self.direction).entries(network, distinct=False)
        n = network.timeline.n_nodes
        # Every node starts with an entry of its own, for a degree of 0.
        begin, order = group_order(np.concatenate([np.arange(n, dtype=np.int32), node]), n)
        since = np.concatenate([np.zeros(n, np.int32), step + 1])[order]
        degree = np.arange(len(order), dtype=np.float64)
        degree -= np.repeat(begin[:-1].astype(np.int32), np.diff(begin))
        return History(begin[None], since, degree)


@dataclass(frozen=True)
class Birth(NodeStatistic):
    """A candidate's arrival, or else its first edge."""

    is_clock = True

    def history(self, network: TemporalNetwork) -> History:
        return self._constant(network, network.timeline.birth)


@dataclass(frozen=True)
class Identity(NodeStatistic):
    """A node's id."""

    def history(self, network: TemporalNetwork) -> History:
        return self._constant(network, np.arange(len(self._table(network))))

    def labels(self, network: TemporalNetwork) -> Any:
        return self._table(network).index.array


@dataclass(frozen=True)
class Attribute(NodeStatistic):
    """A column of the node table."""

    column: str

    def history(self, network: TemporalNetwork) -> History:
        return self._constant(network, self._factorize(network)[0])

    def labels(self, network: TemporalNetwork) -> Any:
        return self._factorize(network)[1].array

    def _factorize(self, network: TemporalNetwork) -> tuple[Array, pd.Index]:
        column = self._table(network)[self.column]
        if holds_lists(column):
            column = column.map(tuple, na_action="ignore")
        return pd.factorize(column, use_na_sentinel=False)


@dataclass(frozen=True)
class LargeGroup(NodeStatistic):
    """A node's value in a column, as a number, if many candidates share it; otherwise -1."""

    column: str

    def history(self, network: TemporalNetwork) -> History:
        group, large = _groups(network, self.column)
        return self._constant(network, np.where(large, group, -1)[_side(network, self.chooser)])


@dataclass(frozen=True)
class Time:
    """The time of the choice."""


@dataclass(frozen=True)
class Edges:
    """A layer of the graph that follows edges forward (``"out"``) or backward (``"in"``)."""

    direction: str

    def entries(self, network: TemporalNetwork, distinct: bool = True) -> tuple[Array, ...]:
        """Where each link starts and ends, and its step, in the order of time."""
        line = network.timeline
        start, end, step = line.source, line.target, line.step
        if not line.directed:
            start, end = np.column_stack([start, end]), np.column_stack([end, start])
            start, end, step = start.ravel(), end.ravel(), np.repeat(step, 2)
        elif self.direction == "in":
            start, end = end, start
        if distinct and line.repeats:
            first = ~pd.Index(start.astype(np.int64) * line.n_nodes + end).duplicated()
            start, end, step = start[first], end[first], step[first]
        return start, end, step


@dataclass(frozen=True)
class Items:
    """A layer from choosers to their items in a node column, or from items to candidates.

    The items are those of a list or, in a plain column, a value that few candidates share.
    """

    column: str
    to_candidates: bool

    def entries(self, network: TemporalNetwork) -> tuple[Array, ...]:
        """Where each link starts and ends, and a step before all others."""
        values = _both_sides(network, self.column)
        if holds_lists(values):
            items = values.explode().dropna()
            node, item = items.index.to_numpy(), pd.factorize(items)[0]
        else:
            group, large = _groups(network, self.column)
            node = np.flatnonzero((group >= 0) & ~large)
            item = group[node]
        side = _side(network, chooser=not self.to_candidates)
        keep = (node >= side.start) & (node < side.stop)
        node, item = node[keep].astype(np.int32), item[keep].astype(np.int32)
        always = np.full(len(node), -1, np.int32)
        return (item, node, always) if self.to_candidates else (node, item, always)


@dataclass(frozen=True)
class Walk:
    """The number of paths from the chooser to the candidate through `hops`, up to `cap`."""

    hops: tuple[Edges | Items, ...]
    cap: float = np.inf


Statistic = NodeStatistic | Walk | Time


def holds_lists(column: pd.Series) -> bool:
    """Whether a node column holds lists of items."""
    return column.dtype == object and any(map(pd.api.types.is_list_like, column))


def _side(network: TemporalNetwork, chooser: bool) -> slice:
    line = network.timeline
    if chooser and network.bipartite:
        return slice(line.n_targets, line.n_nodes)
    return slice(0, line.n_targets)


def _both_sides(network: TemporalNetwork, column: str) -> pd.Series:
    tables = [network.nodes, network.source_nodes] if network.bipartite else [network.nodes]
    return pd.concat([table[column].astype(object) for table in tables], ignore_index=True)


def _groups(network: TemporalNetwork, column: str) -> tuple[Array, Array]:
    """Each node's value as a number (-1 if missing), and whether its group is large.

    A small group is cheapest to visit member by member, and a large one by taking its choosers
    together. The two costs meet near the square root of the number of nodes.
    """
    group, values = pd.factorize(_both_sides(network, column))
    n = network.timeline.n_targets
    size = np.bincount(group[:n] + 1, minlength=len(values) + 1)[group + 1]
    return group, (group >= 0) & (size > np.sqrt(n))
