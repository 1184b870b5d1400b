"""Corrections that stay the same over a run of one chooser's sets, as spells.

A user who rates a thousand films in one evening excludes nearly the same ones each time. With the
sets in order of chooser, each such film is one spell, rather than a correction in every set.
"""

from __future__ import annotations

import numpy as np

from netchoice._kernel import kernel
from netchoice._types import Array
from netchoice.sums.cells.layout import CellLayout, Corrections, Spells

#: A spell costs as much as this many corrections: without age, and with it.
SHORTEST_RUN = 3, 10

#: Looking for runs pays from this many corrections for each set.
MANY_CORRECTIONS = 30


def split_runs(sets: CellLayout) -> tuple[Corrections, Spells, Array]:
    """The corrections outside long runs; those runs; and the sets in the order of their moments."""
    corrections, order = sets.corrections, np.argsort(sets.chooser, kind="stable")
    if len(corrections.node) < MANY_CORRECTIONS * len(order):
        none = np.empty(0, np.int32)
        return corrections, Spells(none, none, none, none, np.empty(0)), order[:0]
    time, shortest = sets.time[sets.moment], SHORTEST_RUN[sets.n_knots > 1]
    first, length = _find_runs(corrections, order, sets.chooser, time)
    short = np.flatnonzero(length[first] < shortest)
    begin, aged = np.searchsorted(short, corrections.begin), len(corrections.age) > 0
    rest = Corrections(begin, *(x[short] if len(x) else x for x in corrections[1:]))
    long = np.flatnonzero(length >= shortest)
    set_of = np.searchsorted(corrections.begin, long, side="right") - 1
    start = np.argsort(order)[set_of].astype(np.int32)
    origin = time[set_of] - corrections.age[long] if aged else np.empty(0)
    runs = Spells(
        corrections.node[long], start, start + length[long], corrections.cell[long], origin
    )
    return rest, runs, order


@kernel
def _find_runs(
    corrections: Corrections, order: Array, chooser: Array, time: Array
) -> tuple[Array, Array]:
    """For each correction, the first of its run; and for each first one, the length of the run."""
    begin, cell, _, node, age = corrections
    first, length = np.empty(len(node), np.int32), np.zeros(len(node), np.int32)
    # For each node, its latest correction and the place of that one's set.
    latest, place = np.zeros(node.max() + 1, np.int32), np.full(node.max() + 1, -2, np.int32)
    for p, s in enumerate(order):
        before = order[max(p - 1, 0)]
        elapsed, rounding = time[s] - time[before], 1e-15 * abs(time[s])
        for e in range(begin[s], begin[s + 1]):
            j = node[e]
            last = latest[j]
            same = place[j] == p - 1 and chooser[before] == chooser[s] and cell[last] == cell[e]
            # A clock can start again within one cell.
            same = same and (not len(age) or abs(age[e] - age[last] - elapsed) <= rounding)
            first[e] = first[last] if same else e
            length[first[e]] += 1
            latest[j], place[j] = e, p
    return first, length
