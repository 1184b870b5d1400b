"""Kernels that replay a stretch of a network and record its choice sets."""

from __future__ import annotations

import numpy as np

from netchoice._arrays import group_order, grown
from netchoice._kernel import inline_kernel, kernel
from netchoice._types import Array
from netchoice.choices.layout import Corrections, Rows, Spells
from netchoice.features.graph import (
    Graph,
    History,
    Walks,
    entry_at,
    forget,
    look,
    new_sight,
)


@inline_kernel
def slot_of(slots: Array, keys: Array, width: int, row: int) -> int:
    """Where row `row` of `keys` stands, or would stand, in the hash table `slots`."""
    first, mask = np.uint64(row * width), np.uint64(len(slots) - 1)
    code = np.uint64(0)
    for q in range(np.uint64(width)):
        code = (code ^ np.float64(keys[first + q]).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        code ^= code >> np.uint64(32)
    slot = (code * np.uint64(0xD6E8FEB86659FD93)) >> np.uint64(32) & mask
    while slots[slot] >= 0:
        held, same = np.uint64(slots[slot] * width), True
        for q in range(np.uint64(width)):
            same &= keys[held + q] == keys[first + q]
        if same:
            break
        slot = (slot + np.uint64(1)) & mask
    return slot  # type: ignore[return-value]


@kernel
def with_room(slots: Array, keys: Array, width: int, n: int, more: int) -> tuple[Array, Array]:
    """A hash table of the first `n` rows of `keys`, with room for `more`."""
    size = len(slots)
    while size < 8 * n + 2 * more:
        size *= 2
    if size > len(slots):
        slots = np.full(size, -1, np.int32)
        for row in range(n):
            slots[slot_of(slots, keys, width, row)] = row
    return slots, grown(keys, (n + more + 1) * width)


@kernel
def find_spells(
    history: History, entry: Array, exit: Array, step: Array, time: Array, clock: int, high: Array
) -> tuple[Spells, Array]:
    """Cut each node's life over the moments (`step`, `time`) into spells in one cell.

    Statistic `clock` (or none, if -1) counts only through its panel; `high` holds the largest
    age of each. Returns the spells and a row for each cell: its statistics, with the number of
    the panel in the clock's place.
    """
    first, since, value = history
    width, n_moments = len(first), len(step)
    moment_from = np.empty(step[-1] - step[0] + 1, np.int32)
    for m in range(n_moments):
        moment_from[step[m - 1] + 1 - step[0] if m else 0 : step[m] + 1 - step[0]] = m

    spells, origin, n = np.empty(4096, np.int32), np.empty(0), 0
    slots, keys, n_cells = np.full(256, -1, np.int32), np.empty(256), 0
    at = np.empty(width, np.int64)
    for j in range(np.searchsorted(entry, step[-1], side="right")):
        m = moment_from[max(entry[j] - step[0], 0)]
        gone = n_moments if exit[j] > step[-1] else moment_from[max(exit[j] - step[0], 0)]
        for q in range(width):
            at[q] = entry_at(since, first[q, j], first[q, j + 1], step[m])
        while m < gone:
            if 8 * n_cells + 2 > len(slots) or (n_cells + 1) * width > len(keys):
                slots, keys = with_room(slots, keys, width, n_cells, 1)
            if 4 * n + 4 > len(spells):
                spells = grown(spells, 4 * n + 4)
            stop = gone
            for q in range(width):
                while at[q] + 1 < first[q, j + 1] and since[at[q] + 1] <= step[m]:
                    at[q] += 1
                keys[n_cells * width + q] = value[at[q]]
                if at[q] + 1 < first[q, j + 1] and since[at[q] + 1] <= step[-1]:
                    stop = min(stop, moment_from[since[at[q] + 1] - step[0]])
            if clock >= 0:
                if n == len(origin):
                    origin = grown(origin, n + 1)
                origin[n] = value[at[clock]]
                panel = np.searchsorted(high, time[m] - origin[n])
                keys[n_cells * width + clock] = panel
                inside = m
                if time[stop - 1] - origin[n] > high[panel]:
                    while stop - inside > 1:
                        middle = (inside + stop) >> 1
                        if time[middle] - origin[n] > high[panel]:
                            stop = middle
                        else:
                            inside = middle
            slot = slot_of(slots, keys, width, n_cells)
            if slots[slot] < 0:
                slots[slot] = n_cells
                n_cells += 1
            spells[4 * n], spells[4 * n + 1], spells[4 * n + 2] = j, m, stop
            spells[4 * n + 3] = slots[slot]
            n, m = n + 1, stop
    node, start = spells[0 : 4 * n : 4].copy(), spells[1 : 4 * n : 4].copy()
    found = Spells(
        node, start, spells[2 : 4 * n : 4].copy(), spells[3 : 4 * n : 4].copy(), origin[:n].copy()
    )
    return found, keys[: n_cells * width].reshape(n_cells, width)


@kernel
def _classify(
    paths: Array,
    found: Array,
    cell_of: Array,
    slots: Array,
    keys: Array,
    n_strangers: int,
    n_new: int,
    seen_in: Array,
) -> int:
    """Set the cell in which each found node is seen: a stranger's, if it is excluded or absent."""
    width = paths.shape[1]
    for j in found:
        seen_in[j] = cell_of[j]
        if cell_of[j] >= 0 and paths[j, 0] == 0.0:
            first = np.uint64(n_new * width)
            for w in range(np.uint64(width)):
                keys[first + w] = paths[j, w] if w else cell_of[j]
            slot = slot_of(slots, keys, width, n_new)
            if slots[slot] < 0:
                slots[slot] = n_new
                n_new += 1
            seen_in[j] = n_strangers + slots[slot]
    return n_new


@kernel
def find_corrections(
    graph: Graph,
    walks: Walks,
    spells: Spells,
    n_strangers: int,
    chooser: Array,
    moment: Array,
    step: Array,
    time: Array,
    choices: Rows,
    merge: bool,
    expected: int,
) -> tuple[Corrections, Array, Array, Array]:
    """Find, for each set, the candidates that the spells describe wrongly.

    `choices` lists the nodes chosen from each set. Returns the corrections; a row for each new
    cell, with the stranger's cell that it alters and the counts of the walks; and the cell and
    age of each chosen node. The new cells are numbered from `n_strangers`.
    """
    sight = new_sight(graph, walks)
    paths, found = sight.paths, sight.found
    width, aged = paths.shape[1], len(spells.origin) > 0
    cell_of, origin_of = np.full(len(paths), -1, np.int32), np.zeros(len(paths) if aged else 0)
    starts, order = group_order(spells.start, len(step))
    stops, ending = group_order(spells.stop, len(step) + 1)

    begin = np.zeros(len(chooser) + 1, np.int64)
    cell, count = np.empty(expected, np.int32), np.empty(expected, np.int32)
    node, age = np.empty(0 if merge else expected, np.int32), np.empty(expected if aged else 0)
    chosen, chosen_age = np.empty(len(choices.node), np.int64), np.zeros(len(choices.node))
    slots, keys, n_new = np.full(256, -1, np.int32), np.empty(256), 0
    tally, seen_in = np.zeros(n_strangers, np.int32), np.empty(len(paths), np.int32)
    n = begun = ended = 0
    for s in range(len(chooser)):
        while ended < stops[moment[s] + 1]:
            cell_of[spells.node[ending[ended]]] = -1
            ended += 1
        while begun < starts[moment[s] + 1]:
            spell = order[begun]
            cell_of[spells.node[spell]] = spells.cell[spell]
            if aged:
                origin_of[spells.node[spell]] = spells.origin[spell]
            begun += 1
        now = time[moment[s]]
        n_found = look(graph, walks, chooser[s], step[moment[s]], sight)
        slots, keys = with_room(slots, keys, width, n_new, n_found)
        room = n + n_found + 1
        cell, count = grown(cell, room), grown(count, room)
        node, age = grown(node, 0 if merge else room), grown(age, room if aged else 0)
        if n_strangers + n_new + n_found > len(tally):
            tally = np.zeros(2 * (n_strangers + n_new + n_found), np.int32)

        n_new = _classify(paths, found[:n_found], cell_of, slots, keys, n_strangers, n_new, seen_in)
        for j in found[:n_found]:
            moved = cell[n] = seen_in[j]
            if moved < 0:
                continue
            change = 1 if moved >= n_strangers else -1
            if merge:
                n += tally[moved] == 0
                tally[moved] += change
            else:
                count[n], node[n] = change, j
                if aged:
                    age[n] = now - origin_of[j]
                n += 1
        if merge:
            for e in range(begin[s], n):
                count[e], tally[cell[e]] = tally[cell[e]], 0
        begin[s + 1] = n

        for c in range(choices.begin[s], choices.begin[s + 1]):
            j = choices.node[c]
            chosen[c] = seen_in[j] if sight.seen[j] else cell_of[j]
            if aged:
                chosen_age[c] = now - origin_of[j]
        forget(sight, n_found)
    corrections = Corrections(begin, cell[:n], count[:n], node[: 0 if merge else n], age[:n])
    return corrections, keys[: n_new * width].reshape(n_new, width), chosen, chosen_age


@kernel
def count_found(
    graph: Graph, walks: Walks, chooser: Array, step: Array, n_present: Array, exit: Array
) -> Array:
    """For each chooser, how many of the nodes present the walks reach, itself included."""
    sight, out = new_sight(graph, walks), np.zeros(len(chooser), np.int64)
    for s in range(len(chooser)):
        n_found = look(graph, walks, chooser[s], step[s], sight)
        for f in range(n_found):
            out[s] += sight.found[f] < n_present[s] and step[s] < exit[sight.found[f]]
        forget(sight, n_found)
    return out


@kernel
def whole_rows(
    graph: Graph, walks: Walks, chooser: Array, step: Array, n_present: Array, exit: Array
) -> Rows:
    """Every candidate of each chooser, in the order of their numbers."""
    sight = new_sight(graph, walks)
    begin, node = np.zeros(len(chooser) + 1, np.int64), np.empty(n_present.sum() + 1, np.int32)
    n = 0
    for s in range(len(chooser)):
        n_found = look(graph, walks, chooser[s], step[s], sight)
        for j in range(n_present[s]):
            node[n] = j
            n += (sight.paths[j, 0] == 0.0) & (step[s] < exit[j])
        begin[s + 1] = n
        forget(sight, n_found)
    return Rows(begin, node[:n])
