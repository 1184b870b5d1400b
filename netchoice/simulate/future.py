"""Who acts when in a period that is still to come: the last such period, again.

The nodes that arrived in it get *stand-ins*, with the same attributes, which arrive and act as
they did. The other edges come from nodes that have lately been active.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._sorting import seen_before
from netchoice._types import Array
from netchoice.network import TemporalNetwork
from netchoice.network.clock import ClockValue
from netchoice.network.derived.periods import Period
from netchoice.network.derived.rebuild import CopiedEdges, CopiedNodes, parts_of, rebuilt

#: The most edges of a future. Each simulation holds them all.
MAX_EDGES = 20_000_000

#: So many tries find a new source for nearly every edge, unless most sources have its target.
MAX_REDRAWS = 10


class Future(NamedTuple):
    """A `network` whose `open` edges are still to be drawn.

    `known` has the number of each node in the past; -1 for a stand-in.
    """

    network: TemporalNetwork
    open: Array
    known: Array


def future_of(
    past: TemporalNetwork,
    is_drawn: Array,
    period: Period,
    counted_from: ClockValue,
    volume: int | None,
    rng: np.random.Generator,
) -> Future:
    """The `past`, and then a `period` with `volume` edges from the value `counted_from` on.

    By default they are as frequent as of late. One that is like an edge that `is_drawn` is open.
    Any other, such as one that brings in a node, is repeated as it was or, if its pair cannot link
    again, from another source.
    """
    (nodes, edges), start, stop = parts_of(past), period.start, period.boundary(1)
    edges, born, never = _with_ends(past, edges, start, rng), past._birth_values, past.clock.never
    # The first half of the past is too young a network to copy.
    period = period.at_most((start - past._step_values[0]) / 2)
    recent = edges.take(edges.time >= period.boundary(-1))
    if max(volume or 0, (stop - start) / period.length * max(len(recent.time), 1)) > MAX_EDGES:
        raise ValueError(f"A forecast can have up to {MAX_EDGES:,} edges. Shorten its period.")
    n_repeats = int((stop - start) / period.length)
    repeats = np.arange(n_repeats + (period.boundary(n_repeats) < stop))
    times = period.repeated(recent.time, repeats[:, None])
    if not (usual := int(((times >= counted_from) & (times < stop)).sum())):
        raise ValueError(
            "There were no edges in the period of the same length before start=, so nothing says "
            "who acts when. Choose an earlier start=, or a later stop=."
        )
    # A larger volume takes whole copies of the usual future, and then a random part of another.
    volume, n_repeats = usual if volume is None else volume, len(repeats)
    repeats = np.tile(repeats, volume // usual + 1)
    in_part = np.arange(len(repeats)) >= len(repeats) - n_repeats

    # Those that were there from the start are no sign of how many more will come.
    is_new = (born >= period.boundary(-1)) & (born < start) & (born > edges.time[0])
    # One that was linked to ahead of its arrival is among the newcomers that stand-ins are for.
    nodes = nodes._replace(arrival=np.where(born < start, nodes.arrival, stop))
    nodes, stand_in = _with_stand_ins(nodes, np.flatnonzero(is_new), period, repeats)
    copy, row = np.divmod(np.arange(len(repeats) * len(recent.time)), len(recent.time))
    like, source, target, time, end = recent.take(row)
    unit, drawn = _units(past, source, time, copy), is_drawn[like]
    by_other = drawn & ~is_new[source] & (not past.outside)
    if past.timeline.lists:
        # Two lists of one time would merge if they drew the same chooser, so each keeps its own.
        by_other &= (copy >= n_repeats) | (past._departure_values[source] < stop)
    source, target = stand_in[copy, source], stand_in[copy, target]
    source[by_other] = rng.choice(_active(past, recent, stop), unit[-1] + 1)[unit[by_other]]
    if not past.repeats:
        # A stand-in's edge is new already.
        is_old = ~drawn & (source < len(born)) & (target < len(born))
        active = _active(past, recent, stop)
        source = _with_new_pairs(past, edges, (source, target), is_old, active, rng)
    # Until it is drawn, an open edge has any target that was there already.
    target[drawn] = np.where(source[drawn] == edges.target[0], edges.source[0], edges.target[0])
    new = CopiedEdges(
        like, source, target, *(period.repeated(x, repeats[copy]) for x in (time, end))
    )

    # Of that part, the lowest lots are kept. A stand-in's edges share its lot.
    of_node = np.zeros(len(nodes.like))
    of_node[stand_in[in_part][:, is_new]] = rng.random((n_repeats, int(is_new.sum())))
    of_unit = rng.random(unit[-1] + 1)[unit] * in_part[copy]
    lot = np.where(new.time < stop, np.where(source < len(born), of_unit, of_node[source]), np.inf)
    order = np.argsort(lot, kind="stable")
    n_kept = np.searchsorted(np.cumsum(new.time[order] >= counted_from), volume) + (volume > 0)
    kept = np.sort(order[: max(n_kept, np.count_nonzero(lot == 0))])
    comes = of_node <= lot[kept].max(initial=0)
    comes[target[kept]] = True
    nodes = nodes._replace(arrival=np.where(comes, nodes.arrival, never))

    network, which = rebuilt(past, nodes, CopiedEdges(*map(np.append, edges, new.take(kept))))
    is_open = np.append(np.zeros(past.n_edges, bool), drawn[kept])[network._other_columns.index]
    return Future(network, np.flatnonzero(is_open), np.where(which < len(born), which, -1))


def _with_new_pairs(
    past: TemporalNetwork,
    edges: CopiedEdges,
    ends: tuple[Array, Array],
    is_given: Array,
    active: Array,
    rng: np.random.Generator,
) -> Array:
    """The sources of some new edges, of which those `is_given` must not link a pair again.

    Such an edge keeps its target, and takes another source from among the `active` ones.
    """
    source, target, given = ends[0].copy(), ends[1], np.flatnonzero(is_given)
    lasting = edges.take(edges.end >= past._step_values[-1])
    for _ in range(MAX_REDRAWS * bool(len(given))):
        pairs = np.array(
            [np.append(lasting.source, source[given]), np.append(lasting.target, target[given])]
        )
        taken = seen_before(*(pairs if past.directed else np.sort(pairs, axis=0)))
        again = given[taken[len(lasting.source) :] | (source == target)[given]]
        if not len(again):
            break
        source[again] = rng.choice(active, len(again))
    # A pair that is still taken is left out as a repeat. A loop must not be made at all.
    return np.where(source == target, ends[0], source)


def _with_ends(
    past: TemporalNetwork, edges: CopiedEdges, now: ClockValue, rng: np.random.Generator
) -> CopiedEdges:
    """An edge that is still there lasts as those of its age have, by Kaplan and Meier's curve."""
    ended = edges.end != past.clock.never
    if not ended.any():
        return edges
    lasted = np.where(ended, edges.end, now) - edges.time
    lengths, n_ended = np.unique(lasted[ended], return_counts=True)
    n_at_risk = (
        len(lasted)
        - np.searchsorted(np.sort(lasted[ended]), lengths, "left")
        - np.searchsorted(np.sort(lasted[~ended]), lengths, "right")
    )
    survival = np.append(1.0, np.cumprod(1 - n_ended / n_at_risk))
    so_far = np.searchsorted(lengths, lasted)
    place = np.searchsorted(-survival[1:], -survival[so_far] * rng.random(len(lasted)))
    ends = ~ended & (place < len(lengths)) & (place >= so_far)
    return edges._replace(
        end=np.where(ends, edges.time + lengths.take(place, mode="clip"), edges.end)
    )


def _with_stand_ins(
    nodes: CopiedNodes, newcomers: Array, period: Period, repeats: Array
) -> tuple[CopiedNodes, Array]:
    """The nodes and their stand-ins; and for each repeat and node, the one that acts for it."""
    n, acting = len(nodes.like), np.tile(nodes.like, (len(repeats), 1))
    acting[:, newcomers] = n + np.arange(len(repeats) * len(newcomers)).reshape(len(repeats), -1)
    lives = [period.repeated(times[newcomers], repeats[:, None]) for times in nodes[1:]]
    return CopiedNodes(*map(np.append, nodes, [np.tile(newcomers, len(repeats)), *lives])), acting


def _units(past: TemporalNetwork, source: Array, time: Array, copy: Array) -> Array:
    """A number for each edge, which the members of a list share."""
    other = (np.diff(source) != 0) | (np.diff(time) != 0) | (np.diff(copy) != 0)
    return np.append(0, np.cumsum(other | (past.ties != "lists")))


def _active(past: TemporalNetwork, recent: CopiedEdges, stop: ClockValue) -> Array:
    """The chooser of each recent edge, if it will still be there."""
    stays = recent.source[past._departure_values[recent.source] >= stop]
    return stays if len(stays) else recent.source
