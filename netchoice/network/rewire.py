"""A network with other edges, on the same nodes and the same clock."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.network.sorting import stable_order
from netchoice.network.temporal import TemporalNetwork


def rewired(
    network: TemporalNetwork, rows: Array, source: Array, target: Array, end: Array | None = None
) -> TemporalNetwork:
    """The network of some of the edges, at `rows`, each with a new `source` and `target`.

    The caller answers for the rules of a network: no loops, no unwanted repeats, and each node
    without an arrival keeps the time of its first edge. `end` holds new ends, as clock values.
    """
    line, clock, twin = network.timeline, network.clock, _twin(network)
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
    twin = _twin(network)
    twin._other_columns = network._other_columns.reset_index(drop=True)
    return twin


def with_rules(network: TemporalNetwork, directed: bool, repeats: bool) -> TemporalNetwork:
    """The same edges, unchecked, under other rules. It is for `rewired` to replace them."""
    twin = _twin(network)
    twin.directed, twin.repeats, twin.chooser = directed, repeats, None if directed else "source"
    twin.timeline = replace(network.timeline, directed=directed, repeats=repeats)
    return twin


def with_pauses(network: TemporalNetwork, values: Array) -> tuple[TemporalNetwork, Array]:
    """A copy whose edges can end, with a step for each of these clock values; and those steps.

    Such a step has no edges, and comes before the others of its time.
    """
    line, twin, new = network.timeline, _twin(network), np.unique(values)
    merged = np.sort(np.concatenate([new, network._step_values]))
    moved = np.arange(len(line.time)) + np.searchsorted(new, network._step_values, side="right")
    arrived = np.searchsorted(merged, network._birth_values[: line.n_targets])
    entry = np.where(network._has_arrival[: line.n_targets], arrived, moved[line.entry - 1] + 1)
    twin.timeline = replace(
        line,
        step=moved[line.step].astype(np.int32),
        time=network.clock.ticks(merged),
        entry=entry.astype(np.int32),
        end=np.full(len(line.step), np.inf) if line.end is None else line.end,
    )
    twin._step_values = merged
    return twin, np.searchsorted(merged, values).astype(np.int32)


def _twin(network: TemporalNetwork) -> Any:
    twin = copy.copy(network)
    vars(twin).pop("edges", None)
    return twin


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
