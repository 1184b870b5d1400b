"""A network with other edges, on the same nodes and the same clock."""

from dataclasses import replace
from typing import Any

import numpy as np

from netchoice._sorting import stable_order
from netchoice._types import Array
from netchoice.network.temporal import TemporalNetwork


def rewired(
    network: TemporalNetwork, rows: Array, source: Array, target: Array, end: Array | None = None
) -> TemporalNetwork:
    """The network of some of the edges, at `rows`, each with a new `source` and `target`.

    The caller answers for the rules of a network: no loops, no unwanted repeats, and each node
    without an arrival keeps the time of its first edge. `end` holds new ends, as clock values.
    """
    line, clock, twin = network.timeline, network.clock, network._twin()
    used = np.flatnonzero(np.bincount(line.step[rows]))
    step = np.searchsorted(used, line.step[rows]).astype(np.int32)
    if end is None and network._end_values is not None:
        end = network._end_values[rows]
    if len(used) < len(step):
        order = stable_order(step, source, target, *([] if end is None else [end]))
        rows, source, target = rows[order], source[order], target[order]
        end = None if end is None else end[order]
    twin.timeline = replace(
        line,
        source=source,
        target=target,
        step=step,
        time=line.time[used],
        entry=np.searchsorted(used, line.entry).astype(np.int32),
        end=None if end is None else clock.ticks(end),
    )
    twin._step_values, twin._end_values = network._step_values[used], end
    twin._other_columns = network._other_columns.take(rows).copy()
    if end is not None:
        ends = end != clock.never
        times = clock.times(np.where(ends, end, twin._step_values[0]))
        twin._other_columns[_end_column(network)] = times.where(ends)
    twin.chooser = None if twin.directed else "source"
    twin.n_edges, twin.n_choices = len(rows), int(twin.timeline.is_choice.sum())
    twin.dropped = {reason: n for reason, n in twin.timeline.absences().items() if n}
    twin.notes = []
    return twin


def renumbered(network: TemporalNetwork) -> TemporalNetwork:
    """The same network, with each edge's position in the timeline as its label."""
    twin = network._twin()
    twin._other_columns = network._other_columns.reset_index(drop=True)
    return twin


def with_rules(
    network: TemporalNetwork, directed: bool, repeats: bool, ties: str
) -> TemporalNetwork:
    """The same edges, unchecked, under other rules. It is for `rewired` to replace them."""
    twin = network._with_lists(ties == "lists")
    twin.directed, twin.repeats, twin.chooser = directed, repeats, None if directed else "source"
    twin.timeline, twin.ties = replace(twin.timeline, directed=directed, repeats=repeats), ties
    return twin


def with_pauses(network: TemporalNetwork, values: Array) -> tuple[TemporalNetwork, Array]:
    """`_with_steps`, in a copy whose edges can end."""
    twin, steps = network._with_steps(values)
    if twin.timeline.end is None:
        twin.timeline = replace(twin.timeline, end=np.full(network.n_edges, np.inf))
    return twin, steps


def _end_column(network: TemporalNetwork) -> Any:
    """The column that holds the ends of the edges."""
    values, clock = network._end_values, network.clock
    if values is not None:
        ends = values != clock.never
        times = clock.times(values[ends]).tolist()
        for name, column in network._other_columns.items():
            if (column.notna() == ends).all() and column[ends].tolist() == times:
                return name
    return "end"
