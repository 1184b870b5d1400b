"""The layers of links along which a walk can hop."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.features.attributes import both_sides, groups, holds_lists, side
from netchoice.features.graph import EACH, LATEST, PLAIN, TIES
from netchoice.network import TemporalNetwork


class Links(NamedTuple):
    """Links from `start` to `end`, in the order of their `step`.

    Unless `kind` is PLAIN, each lasts `until` a step and has a `weight`, which halves `rate`
    times a tick.
    """

    start: Array
    end: Array
    step: Array
    kind: int = PLAIN
    until: Array | None = None
    weight: Array | None = None
    rate: float = 0.0


@dataclass(frozen=True)
class Memory:
    """How an edge counts: for a `window` of ticks, with a `half_life`, by a `weight` column."""

    window: float = np.inf
    half_life: float = np.inf
    weight: str | None = None

    def until(self, time: Array, step: Array) -> Array:
        """The first step at which an edge of each `step` is a window old."""
        until = np.searchsorted(time, time[step] + self.window)
        # Adding and subtracting can round differently, and an age is a difference.
        padded = np.append(time, np.inf)
        early = np.searchsorted(time, time[np.maximum(until - 1, 0)])
        until = np.where(padded[early] - time[step] >= self.window, early, until)
        late = np.searchsorted(time, padded[until], side="right")
        return np.where(padded[until] - time[step] < self.window, late, until)


@dataclass(frozen=True)
class Edges:
    """The edges, followed forward (``"out"``) or backward (``"in"``).

    `kind` says what the edges of one pair give: TIES one link, EACH their sum, and LATEST the
    time since the last.
    """

    direction: str
    kind: int = TIES
    memory: Memory = Memory()

    def links(self, network: TemporalNetwork) -> Links:
        line, memory = network.past.timeline, self.memory
        start, end = (line.source, line.target)[:: 1 if self.direction == "out" else -1]
        if not line.directed:
            start, end = (
                np.column_stack([start, end]).ravel(),
                np.column_stack([end, start]).ravel(),
            )

        def by_link(values: Array) -> Array:
            return values if line.directed else np.repeat(values, 2)

        step = by_link(line.step)
        if line.end is None and memory == Memory() and self.kind != LATEST:
            if line.repeats and self.kind == TIES:
                first = ~pd.Index(start.astype(np.int64) * line.n_nodes + end).duplicated()
                start, end, step = start[first], end[first], step[first]
            return Links(start, end, step)
        until = memory.until(line.time, line.step)
        if line.end is not None:
            until = np.minimum(until, np.searchsorted(line.time, line.end))
        weight = np.ones(len(line.step))
        if memory.weight is not None:
            weight = network.past.edges[memory.weight].to_numpy(np.float64)
        until, weight = by_link(until.astype(np.int32)), by_link(weight)
        return Links(start, end, step, self.kind, until, weight, 1 / memory.half_life)


@dataclass(frozen=True)
class Items:
    """Links from choosers to their items in a node column, or from items to candidates.

    The items are those of a list or, in a plain column, a value that few candidates share.
    """

    column: str
    to_candidates: bool

    def links(self, network: TemporalNetwork) -> Links:
        values = both_sides(network, self.column)
        if holds_lists(values):
            items = values.explode().dropna()
            node, item = items.index.to_numpy(), pd.factorize(items)[0]
        else:
            group, large = groups(network, self.column)
            node = np.flatnonzero((group >= 0) & ~large)
            item = group[node]
        nodes = side(network, chooser=not self.to_candidates)
        keep = (node >= nodes.start) & (node < nodes.stop)
        node, item = node[keep].astype(np.int32), item[keep].astype(np.int32)
        always = np.full(len(node), -1, np.int32)
        return Links(item, node, always) if self.to_candidates else Links(node, item, always)


@dataclass(frozen=True)
class Pairs:
    """The pairs of the network's pair table, weighted by one of its columns."""

    column: str

    def links(self, network: TemporalNetwork) -> Links:
        pairs: pd.DataFrame = network.pairs
        weight = pairs[self.column].to_numpy(np.float64)
        always, never = (np.full(len(weight), step, np.int32) for step in (-1, 2**31 - 1))
        return Links(network.pair_nodes[0], network.pair_nodes[1], always, EACH, never, weight)


Layer = Edges | Items | Pairs
