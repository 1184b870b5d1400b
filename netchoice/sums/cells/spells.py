"""Replay a stretch of a network and record how each node looks to a stranger."""

import numpy as np

from netchoice._arrays import grown
from netchoice._hashing import has_room, slot_of, with_room
from netchoice._kernel import AHEAD, inline_kernel, kernel, prefetch
from netchoice._types import Array
from netchoice.features.graph import History, entry_at
from netchoice.sums.cells.layout import Spells


@inline_kernel
def _last_within(time: Array, origin: float, oldest: float, low: int, high: int, guess: int) -> int:
    """The last moment before `high` at which an age is at most `oldest`, as it is at `low`.

    The search spreads out from a `guess`: the next node leaves a panel soon after the last did.
    """
    stride = 1
    while high - low > 1:
        middle = guess if low < guess < high else (low + high) >> 1
        if time[middle] - origin > oldest:
            high, guess = middle, middle - stride
        else:
            low, guess = middle, middle + stride
        stride = min(4 * stride, len(time))
    return low


@inline_kernel
def _panel_of(high: Array, age: float) -> int:
    """``np.searchsorted(high, age)``, which is slow to compile."""
    low, stop = 0, len(high)
    while low < stop:
        middle = (low + stop) >> 1
        low, stop = (middle + 1, stop) if high[middle] < age else (low, middle)
    return low


@kernel
def _entries_at(history: History, step: int, out: Array) -> None:
    first, since, _ = history
    for q, row in enumerate(out):
        for j in range(len(row)):
            prefetch(since, first[q, min(j + 2 * AHEAD, len(row))])
            row[j] = entry_at(since, first[q, j], first[q, j + 1], step)


def find_spells(
    history: History, entry: Array, exit: Array, step: Array, time: Array, clock: int, high: Array
) -> tuple[Spells, Array]:
    """Cut each node's life over the moments (`step`, `time`) into spells in one cell.

    Statistic `clock` (or none, if -1) counts only through its panel; `high` holds the largest
    age of each. Returns the spells, in order of node and time, and a row for each cell: its
    statistics, with the number of the panel in the clock's place.
    """
    width, n_moments = len(history.begin), len(step)
    moment_from = np.repeat(
        np.arange(n_moments, dtype=np.int32), np.diff(step, prepend=step[0] - 1)
    )
    present = entry[: np.searchsorted(entry, step[-1], side="right")]
    # Each statistic's entry in each node's history, and when the last node left each panel.
    at, left = np.empty((width, len(present)), np.int64), np.zeros(len(high), np.int64)
    _entries_at(history, step[0], at)
    moments, work = (step, time, moment_from), (at, left)

    node, start = np.empty(0, np.int32), np.empty(0, np.int32)
    stop, cell, origin = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)
    slots, keys = np.full(256, -1, np.int32), np.empty(256)
    j = m = n = n_cells = 0
    while j < len(present):
        slots, keys = with_room(slots, keys, width, n_cells, 1)
        room = max(n + 1, len(present) + 3 * n_moments)
        node, start, stop = grown(node, room), grown(start, room), grown(stop, room)
        cell, origin = grown(cell, room), grown(origin, room if clock >= 0 else 0)
        out, done = Spells(node, start, stop, cell, origin), (j, m, n, n_cells)
        j, m, n, n_cells = _add_spells(
            history, present, exit, moments, clock, high, work, slots, keys, out, done
        )
    found = Spells(node[:n], start[:n], stop[:n], cell[:n], origin[:n])
    return found, keys[: n_cells * width].reshape(n_cells, width)


@inline_kernel
def _add_spells(
    history: History,
    entry: Array,
    exit: Array,
    moments: tuple[Array, Array, Array],
    clock: int,
    high: Array,
    work: tuple[Array, Array],
    slots: Array,
    keys: Array,
    out: Spells,
    done: tuple[int, int, int, int],
) -> tuple[int, int, int, int]:
    """Go on while there is room. `done` and the result: node, moment, spells and cells so far."""
    (first, since, value), (step, time, moment_from) = history, moments
    width, (next_node, m, n, n_cells) = len(first), done
    at, left = work
    for j in range(next_node, len(entry)):
        m = max(m, moment_from[max(entry[j] - step[0], 0)])
        gone = len(step) if exit[j] > step[-1] else moment_from[max(exit[j] - step[0], 0)]
        for q in range(width if j + 2 * AHEAD < len(entry) else 0):
            prefetch(since, at[q, j + 2 * AHEAD])
            prefetch(value, at[q, j + 2 * AHEAD])
            prefetch(moment_from, since[at[q, j + AHEAD] + 1] - step[0])
        while m < gone:
            if n == len(out.cell) or not has_room(slots, keys, width, n_cells, 1):
                return j, m, n, n_cells
            stop = gone
            for q in range(width):
                while at[q, j] + 1 < first[q, j + 1] and since[at[q, j] + 1] <= step[m]:
                    at[q, j] += 1
                keys[n_cells * width + q] = value[at[q, j]]
                if at[q, j] + 1 < first[q, j + 1] and since[at[q, j] + 1] <= step[-1]:
                    stop = min(stop, moment_from[since[at[q, j] + 1] - step[0]])
            if clock >= 0:
                origin = out.origin[n] = value[at[clock, j]]
                panel = _panel_of(high, time[m] - origin)
                keys[n_cells * width + clock] = panel
                if time[stop - 1] - origin > high[panel]:
                    left[panel] = _last_within(time, origin, high[panel], m, stop - 1, left[panel])
                    stop = left[panel] + 1
            slot = slot_of(slots, keys, width, n_cells)
            if slots[slot] < 0:
                slots[slot] = n_cells
                n_cells += 1
            out.node[n], out.start[n], out.stop[n], out.cell[n] = j, m, stop, slots[slot]
            n, m = n + 1, stop
        m = 0
    return len(entry), 0, n, n_cells
