"""A network with other edges, on the same nodes and the same clock."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from netchoice._sorting import stable_order
from netchoice._types import Array
from netchoice.network.temporal import TemporalNetwork
from netchoice.network.timeline import first_steps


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
    twin.chooser = None if twin.directed or line.pairs else "source"
    recount(twin)
    return twin


def recount(twin: TemporalNetwork) -> None:
    """Count a new twin's edges and choices from its timeline, and drop the notes on its input."""
    line = twin.timeline
    twin.n_edges, twin.n_choices = len(line.step), int(line.is_choice.sum())
    twin.dropped = {reason: n for reason, n in line.absences().items() if n}
    twin.notes = []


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
    twin.layers = {name: layer.under(directed, repeats) for name, layer in twin.layers.items()}
    return twin


def with_pauses(network: TemporalNetwork, values: Array) -> tuple[TemporalNetwork, Array]:
    """`_with_steps`, in a copy whose edges can end."""
    twin, steps = network._with_steps(values)
    if twin.timeline.end is None:
        twin.timeline = replace(twin.timeline, end=np.full(network.n_edges, np.inf))
    return twin, steps


def _end_column(network: TemporalNetwork) -> Hashable:
    """The column that holds the ends of the edges."""
    values, clock = network._end_values, network.clock
    if values is not None:
        ends = values != clock.never
        times = clock.times(values[ends]).tolist()
        for name, column in network._other_columns.items():
            if (column.notna() == ends).all() and column[ends].tolist() == times:
                return name
    return "end"


def retimed(
    network: TemporalNetwork, rows: Array, ends: Array, time: Array, end: Array, lists: bool
) -> TemporalNetwork:
    """A network of edges with the columns of `rows`, between two rows of `ends`, at any ticks.

    They are in order of `time`. Every node arrives when it did, whatever its edges now are.
    Edges of one time are in their given order, unless they are `lists`.
    """
    old, line, twin = network.clock, network.timeline, network._twin()
    dated = old.kind != "numbers"
    clock = replace(old, tick=1, ticks_per_unit=old.ticks_per_unit * old.tick)
    twin.clock = clock = clock if dated else replace(clock, dtype=np.dtype(np.float64), origin=0)

    def values(ticks: Array) -> Array:
        finite = np.isfinite(ticks)
        exact = np.where(finite, ticks, 0) * old.tick
        return np.where(
            finite, old.origin + (exact.round().astype(np.int64) if dated else exact), clock.never
        )

    def ticks(old_ticks: Array | None) -> Array | None:
        return None if old_ticks is None else clock.ticks(values(old_ticks))

    # A node without an arrival was a candidate just after its first edge.
    born = values(old.ticks(network._birth_values))
    twin._birth_values = np.where(
        network._has_arrival, born, born + 1 if dated else np.nextafter(born, np.inf)
    )
    twin._has_arrival = np.ones(len(born), bool)
    twin._departure_values = values(old.ticks(network._departure_values))
    twin._step_values, twin._end_values = values(time), None if line.end is None else values(end)
    step, twin.grid = np.arange(len(rows)), None
    if lists:
        twin._step_values, step = np.unique(twin._step_values, return_inverse=True)
    step_time = clock.ticks(twin._step_values)
    birth = clock.ticks(twin._birth_values[: line.n_targets])
    entry = first_steps(step_time, birth, lists).astype(np.int32)
    if network._from_start is not None:
        entry[network._from_start[: line.n_targets]] = 0
    twin.timeline = replace(
        line,
        step=step.astype(np.int32),
        time=step_time,
        entry=entry,
        birth=birth,
        ticks_per_unit=clock.ticks_per_unit,
        departure=ticks(line.departure),
        lists=lists,
    )
    twin.ties, twin.change_ticks = (
        "lists" if lists else "ordered",
        clock.ticks(values(network.change_ticks)),
    )
    twin.layers = {
        name: layer.converted(lambda x: x, ticks) for name, layer in network.layers.items()
    }
    twin._other_columns = network._other_columns.take(rows).reset_index(drop=True)
    if line.end is not None:
        times = clock.times(values(np.where(end < np.inf, end, time)))
        twin._other_columns[_end_column(network)] = times.where(end < np.inf)
    source, target = ends.astype(np.int32)
    return rewired(twin, np.arange(len(rows)), source, target)
