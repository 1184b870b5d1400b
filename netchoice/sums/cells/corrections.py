"""Replay a stretch of a network and record who is no stranger to each chooser."""

import numpy as np

from netchoice._arrays import grown
from netchoice._hashing import has_room, slot_of, with_room
from netchoice._kernel import AHEAD, inline_kernel, kernel, prefetch
from netchoice._types import Array
from netchoice.features.graph import Graph, PathBuffer, Walks, count_paths, new_buffer, reset
from netchoice.sums.cells.layout import Corrections, Spells
from netchoice.sums.rows.layout import Rows

#: The columns of a node's state: its latest spell, that spell's cell (-1 if the node is absent),
#: and the moment until which that holds.
SPELL, CELL, UNTIL = range(3)


@kernel
def _begin_states(node: Array, state: Array) -> None:
    for i in range(len(node) - 1, -1, -1):
        state[node[i], SPELL] = i


@inline_kernel
def _stranger_cell(spells: Spells, state: Array, j: int, m: int) -> int:
    """The cell of node `j` at moment `m`, which is no earlier than the last time it was asked."""
    if m >= state[j, UNTIL]:
        i = state[j, SPELL]
        while i < len(spells.node) and spells.node[i] == j and spells.stop[i] <= m:
            i += 1
        state[j, SPELL], state[j, CELL], state[j, UNTIL] = i, -1, 2**31 - 1
        if i < len(spells.node) and spells.node[i] == j:
            begun = spells.start[i] <= m
            state[j, CELL] = spells.cell[i] if begun else -1
            state[j, UNTIL] = spells.stop[i] if begun else spells.start[i]
    return state[j, CELL]


@inline_kernel
def _expect(spells: Spells, state: Array, buffer: PathBuffer, chosen: Array, c: int) -> None:
    """Fetch what the choices after number `c` will read."""
    if c + 2 * AHEAD < len(chosen):
        j, i = chosen[c + 2 * AHEAD], state[chosen[c + AHEAD], SPELL]
        prefetch(state, j)
        prefetch(buffer.paths, j)
        prefetch(buffer.seen, j)
        prefetch(spells.node, i)
        prefetch(spells.start, i)
        prefetch(spells.stop, i)
        prefetch(spells.cell, i)


@inline_kernel
def _altered_cell(
    parent: int, paths: Array, j: int, slots: Array, keys: Array, n_new: int, usual: Array
) -> int:
    """The number among the new cells of that of node `j`; `n_new` if it is not yet among them."""
    width = paths.shape[1]
    # The friends that share a parent mostly share a new cell too, which spares the hash table.
    last, w = np.int64(usual[np.uint32(parent)]), 1
    while last >= 0 and w < width and keys[np.uint64(last * width + w)] == paths[j, np.uint64(w)]:
        w += 1
    if last < 0 or w < width:
        for w in range(width):
            keys[np.uint64(n_new * width + w)] = paths[j, w] if w else parent
        slot = slot_of(slots, keys, width, n_new)
        if slots[slot] < 0:
            slots[slot] = n_new
        last = usual[parent] = slots[slot]
    return last  # type: ignore[return-value]


def find_corrections(
    graph: Graph,
    walks: Walks,
    spells: Spells,
    n_strangers: int,
    sets: tuple[Array, Array, Array, Array],
    choices: Rows,
    merge: bool,
    expected: int,
) -> tuple[Corrections, Array, Array, Array]:
    """Find, for each set, the candidates that the spells describe wrongly.

    `sets` holds the chooser and the moment of each set, and the step and the time of each moment.
    `choices` lists the nodes chosen from each set. Returns the corrections; a row for each new
    cell, with the stranger's cell that it alters and the counts of the walks; and the cell and
    age of each chosen node. The new cells are numbered from `n_strangers`.
    """
    buffer, n_sets = new_buffer(graph, walks), len(sets[0])
    width, aged = buffer.paths.shape[1], len(spells.origin) > 0
    state = np.zeros((len(buffer.paths), 3), np.int32)
    _begin_states(spells.node, state)
    usual = np.full(n_strangers, -1, np.int32)

    begin = np.zeros(n_sets + 1, np.int64)
    cell, count, node = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int32)
    chosen = np.empty(len(choices.node), np.int32), np.zeros(len(choices.node) if aged else 0)
    slots, keys, age = np.full(256, -1, np.int32), np.empty(256), np.empty(0)
    s = n_new = needed = 0
    while s < n_sets:
        slots, keys = with_room(slots, keys, width, n_new, needed)
        room = max(begin[s] + needed + 1, expected)
        cell, count = grown(cell, room), grown(count, room)
        node, age = grown(node, 0 if merge else room), grown(age, room if aged else 0)
        work = state, usual, slots, keys, np.zeros(n_strangers + len(keys) // width, np.int32)
        out = Corrections(begin, cell, count, node, age)
        s, n_new, needed = _add_corrections(
            graph, walks, buffer, spells, sets, choices, work, out, chosen, s, n_new
        )
    n = begin[-1]
    corrections = Corrections(begin, cell[:n], count[:n], node[:n], age[:n])
    return corrections, keys[: n_new * width].reshape(n_new, width), chosen[0], chosen[1]


@inline_kernel
def _add_corrections(
    graph: Graph,
    walks: Walks,
    buffer: PathBuffer,
    spells: Spells,
    sets: tuple[Array, Array, Array, Array],
    choices: Rows,
    work: tuple[Array, ...],
    out: Corrections,
    chosen: tuple[Array, Array],
    first: int,
    n_new: int,
) -> tuple[int, int, int]:
    """Go on from set `first` while there is room: the next set, the new cells, the room needed."""
    (chooser, moment, step, time), (state, usual, slots, keys, tally) = sets, work
    (begin, cell, count, node, age), paths = out, buffer.paths
    n, n_strangers = begin[first], len(usual)
    for s in range(first, len(chooser)):
        m = moment[s]
        n_found = count_paths(graph, walks, chooser[s], step[m], buffer)
        if n + n_found >= len(cell) or not has_room(slots, keys, paths.shape[1], n_new, n_found):
            reset(buffer, n_found)
            return s, n_new, n_found
        for f in range(n_found):
            j = np.uint32(buffer.found[f])
            prefetch(state, buffer.found[min(f + 2 * AHEAD, n_found)])
            seen_in, change = _stranger_cell(spells, state, j, m), -1
            if seen_in < 0:
                continue
            if paths[j, 0] == 0.0:
                new = _altered_cell(seen_in, paths, j, slots, keys, n_new, usual)
                seen_in, change, n_new = n_strangers + new, 1, max(n_new, new + 1)
            cell[n] = seen_in
            if len(node):
                count[n], node[n] = change, j
                if len(age):
                    age[n] = time[m] - spells.origin[state[j, SPELL]]
                n += 1
            else:
                # Merged, a cell gets an entry only when the set first meets it.
                n += tally[np.uint32(seen_in)] == 0
                tally[np.uint32(seen_in)] += change
        for e in range(n if len(node) else begin[s], n):
            count[e], tally[cell[e]] = tally[cell[e]], 0
        begin[s + 1] = n

        for c in range(choices.begin[s], choices.begin[s + 1]):
            _expect(spells, state, buffer, choices.node, c)
            # With one type for both loops, their helpers are compiled once.
            j = np.uint32(choices.node[c])
            seen_in = _stranger_cell(spells, state, j, m)
            if paths.shape[1] > 1 and buffer.seen[j] and paths[j, 0] == 0.0:
                seen_in = n_strangers + _altered_cell(seen_in, paths, j, slots, keys, n_new, usual)
            chosen[0][c] = seen_in
            if len(age):
                chosen[1][c] = time[m] - spells.origin[state[j, SPELL]]
        reset(buffer, n_found)
    return len(chooser), n_new, 0
