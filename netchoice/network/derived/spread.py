"""A rate on coarse times: each event is moved to a random moment of its day, month or other step.

With all of a day's events at midnight, every event would come just as the past week's count is at
its lowest, and a rate would find memory in events that have none.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from netchoice._types import Array
from netchoice.network.base import N, Network
from netchoice.network.grid import Grid, grid_of
from netchoice.network.ties import MANY_TIED, is_tied, list_numbers, uniform_by_time
from netchoice.network.timeline import first_steps

#: If this share of the events lies on the step of the tied times, the others are strays, such as a
#: few entries with a time of day among dates, and do not make the step finer.
ON_THE_STEP = 0.95


def spread(network: N) -> N:
    """The network with its events spread over their steps, if its clock is coarse; else itself.

    The edges keep their order, and those of a list stay together. The clock keeps its ticks, which
    are no longer whole.
    """
    if network.ties not in ("random", "lists") or network.keeps_old_rules:
        return network
    apart = _with_step_for_each_list(network) if network.timeline.lists else network
    line = apart.timeline
    if (tied := is_tied(line.time)).mean() < MANY_TIED:
        return network
    if (grid := _grid_without_strays(apart, tied)) is None:
        return network
    number = grid.number(line.time)
    start, stop = grid.ticks(number), grid.ticks(number + 1)
    return _at_times(apart, grid, start + uniform_by_time(number, network.seed) * (stop - start))


def _with_step_for_each_list(network: N) -> N:
    line = network.timeline
    step = list_numbers(line, np.arange(len(line.step))).astype(np.int32)
    old_step = line.step[np.diff(step, prepend=-1) > 0]
    entry = np.searchsorted(old_step, line.entry).astype(np.int32)
    twin: N = network._twin(replace(line, step=step, time=line.time[old_step], entry=entry))
    twin._step_values = network._step_values[old_step]
    return twin


def _grid_without_strays(network: Network, tied: Array) -> Grid | None:
    clock, values, time = network.clock, network._step_values, network.timeline.time
    if not tied.all() and (coarse := grid_of(clock, values[tied])) is not None:
        start = coarse.ticks(coarse.number(time))
        is_stray = abs(time - start) > coarse.slack * coarse.step
        if 0 < is_stray.mean() <= 1 - ON_THE_STEP:
            values = np.where(is_stray, clock.values_at(start), values)
    return grid_of(clock, values)


def _at_times(network: N, grid: Grid, ticks: Array) -> N:
    """The network with its edges at new `ticks`, and all else placed so that nothing leaks."""
    old, line, twin = network.clock, network.timeline, network._twin()
    clock = twin.clock = old.between_ticks()

    def on_grid(values: Array) -> Array:
        """An arrival or departure within a step came after the edges that bear its date."""
        return clock.values_at(grid.rounded_up(old.ticks(values)))

    times = twin._step_values = clock.values_at(ticks)
    first_edge = np.full(line.n_nodes, len(times) - 1)
    for node in (line.source, line.target):
        np.minimum.at(first_edge, node, line.step)
    born = np.where(network._has_arrival, on_grid(network._birth_values), times[first_edge])
    twin._birth_values, twin._departure_values = born, on_grid(network._departure_values)
    if network._end_values is not None:
        twin._end_values = np.maximum(on_grid(network._end_values), times)

    n, time = line.n_targets, clock.ticks(times)
    entry = line.entry
    if line.lists:
        # Each list now sees the lists before it, and the nodes that came with them.
        arrived = np.minimum(first_steps(times, born[:n], True), entry)
        entry = np.where(network._has_arrival[:n], arrived, first_edge[:n] + 1).astype(np.int32)
    twin.timeline = replace(
        line,
        time=time,
        entry=entry,
        birth=clock.ticks(born[:n]),
        end=None if twin._end_values is None else clock.ticks(twin._end_values),
        departure=None if line.departure is None else clock.ticks(twin._departure_values[:n]),
    )
    twin.change_ticks, twin.grid = grid.rounded_up(network.change_ticks), grid

    def after_step(times: Array | None) -> Array | None:
        """A layer's edge may have come after any event of its step, so none of those sees it."""
        return (
            None
            if times is None
            else np.where(times < np.inf, grid.ticks(grid.number(times) + 1), times)
        )

    twin.layers = {
        name: layer.converted(lambda node: node, after_step)
        for name, layer in network.layers.items()
    }
    return twin
