"""The raw statistics of a network that is still growing."""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, step_kernel
from netchoice._types import Array
from netchoice.features.graph import PLAIN, Graph
from netchoice.features.updates import (
    LAST_EDGE,
    LATEST_TIME,
    PARTNERS,
    LinkTrees,
    latest_link,
    weighted_total,
)

#: In place of a node: one that is still to be drawn; no edge; no edge, as it would repeat one.
DRAW, NOBODY, REPEAT = -1, -2, -3

#: The columns of `Past.layers` and of `Past.counts`.
LAYER, IS_FORWARD, LAYER_MEMORY, IS_ONCE, IS_UNTIL_NEXT = range(5)
COLUMN, OF_SOURCE, MEMORY, KEEPS, FIRST_TOTAL = range(5)

NEVER = np.iinfo(np.int32).max


class Events(NamedTuple):
    """New edges and removals, in order of `step`. The simulation fills in what is open.

    An edge counts before the step `until`. A removal has no target, and `ends` an earlier event.
    """

    source: Array
    target: Array
    step: Array
    until: Array
    ends: Array


class Past(NamedTuple):
    """What `catch_up` keeps up to date, beside a graph.

    Attributes
    ----------
    value : ndarray
        A row for each node: its statistics, and last whether it is a candidate.
    touched : ndarray
        A log of the nodes whose row has changed.
    done : ndarray
        How far each list has come; see the constants below.
    number : ndarray
        The row for each node of the events.
    until, weight : ndarray
        For each memory and event. An edge that is not in the memory's layer has an `until` of -1.
    window : ndarray
        That of each memory; NaN if an edge counts even once it has ended.
    layers : ndarray
        For each layer of edges: its row in the graph, whether it runs forward, its memory, whether
        a pair must be listed only once, and whether a link lasts only until the next.
    room, event : ndarray
        Where each adjacency list of the graph must stop, and the event behind each link.
    counts, rate : ndarray
        For each statistic of edges: its column, whether it is of the source, its memory,
        what it keeps, and its first row in `totals` or -1; and how often it halves in a tick.
    counted, below : ndarray
        For statistic k and each link, of which event e has 2 e and 2 e + 1: whether the link
        counts, and the link before it in its node's stack.
    top, last : ndarray
        For statistic k and node j: its latest link, or the root of its tree; and that link's time.
    initial : ndarray
        `value` before any event.
    totals : LinkTrees
        The links of the degrees that fade or have weights.
    expiries, changes, new_value : ndarray
        What is known beforehand: rows of (step, statistic, event) and of (step, node, column).
    known : ndarray
        The statistics of the step, at each event.
    group, n_made, previous : ndarray
        The group of each node; the edges made in each group; and for each layer and group, the
        node with its last link and that link's place in its list.
    """

    value: Array
    touched: Array
    done: Array
    number: Array
    directed: bool
    until: Array
    weight: Array
    layers: Array
    room: Array
    event: Array
    counts: Array
    rate: Array
    counted: Array
    totals: LinkTrees
    last: Array
    top: Array
    below: Array
    initial: Array
    expiries: Array
    changes: Array
    new_value: Array
    known: Array
    window: Array
    group: Array
    n_made: Array
    previous: Array


LINKED, COUNTED, EXPIRED, CHANGED, TOUCHED, FILLED = range(6)


@inline_kernel
def is_linked(graph: Graph, layer: int, i: int, j: int, step: int) -> bool:
    """Whether `i` has a link to `j` at `step`, or makes one at that step."""
    found = False
    for link in range(graph.begin[layer, i], graph.end[layer, i]):
        if graph.other[link] == j:
            found |= graph.kind[layer] == PLAIN or graph.step[link] == step
            found |= graph.kind[layer] != PLAIN and graph.until[link] > step
    return found


@inline_kernel
def _has_other_edge(past: Past, events: Events, k: int, j: int, e: int) -> bool:
    """Whether statistic `k` of node `j` counts another edge with the same partner as edge `e`."""
    link, ends = past.top[k, j], events.source[e] + events.target[e]
    while link >= 0:
        edge = link // 2
        if (
            edge != e
            and past.counted[k, link]
            and events.source[edge] + events.target[edge] == ends
        ):
            return True
        link = past.below[k, link]
    return False


@inline_kernel
def _is_inside(past: Past, events: Events, e: int) -> bool:
    """Whether edge `e` lies within one group."""
    return past.group[past.number[events.source[e]]] == past.group[past.number[events.target[e]]]


@step_kernel
def catch_up(past: Past, graph: Graph, events: Events, now: int) -> None:
    """Bring the graph up to event `now`, and the nodes' statistics up to its step.

    Say events 0 and 1 are made at step 0, and event 2 at step 1. Before event 1, the graph gains
    edge 0, so that it cannot be drawn again, but no degree has changed. Before event 2, it gains
    edge 1, and both edges are counted. Each node whose row changes is added to `Past.touched`.
    """
    value, touched, done, number = past.value, past.touched, past.done, past.number
    directed, until, weight, window = past.directed, past.until, past.weight, past.window
    layers, room, event, previous = past.layers, past.room, past.event, past.previous
    counts, rate, counted, totals = past.counts, past.rate, past.counted, past.totals
    last, top, below, initial = past.last, past.top, past.below, past.initial
    expiries, changes, new_value = past.expiries, past.changes, past.new_value
    group, n_made = past.group, past.n_made
    source, target, steps, _, ends = events
    begin, end, other, made, link_until, link_weight, kind, _, time, link_time = graph
    step = steps[now]

    for e in range(done[LINKED], now):
        edge = e if ends[e] < 0 else ends[e]
        for k in range(len(layers) if target[edge] >= 0 else 0):
            layer, m = layers[k, LAYER], layers[k, LAYER_MEMORY]
            if until[m, edge] < 0 or (
                layers[k, IS_UNTIL_NEXT] and (edge != e or not _is_inside(past, events, e))
            ):
                continue
            for side in range(2 - directed):
                i, j = number[source[edge]], number[target[edge]]
                if layers[k, IS_FORWARD] == side:
                    i, j = j, i
                low, high = begin[layer, i], end[layer, i]
                if edge != e:
                    for link in range(low, high):
                        if event[link] == edge:
                            link_until[link] = min(link_until[link], steps[e] + 1)
                    continue
                known = False
                for link in range(low, high if layers[k, IS_ONCE] else low):
                    known |= other[link] == j
                if known:
                    continue
                if high == room[layer, i]:
                    shift = done[FILLED] - low
                    for link in range(low, high):
                        other[link + shift], made[link + shift] = other[link], made[link]
                        if kind[layer] != PLAIN:
                            link_until[link + shift] = link_until[link]
                            link_weight[link + shift] = link_weight[link]
                            link_time[link + shift] = link_time[link]
                            event[link + shift] = event[link]
                    done[FILLED] += max(4, 2 * (high - low))
                    begin[layer, i], room[layer, i], high = low + shift, done[FILLED], high + shift
                other[high], made[high], end[layer, i] = j, steps[e], high + 1
                if kind[layer] != PLAIN:
                    link_until[high], link_weight[high], event[high] = until[m, e], weight[m, e], e
                    link_time[high] = time[steps[e]]
                if layers[k, IS_UNTIL_NEXT]:
                    g = group[i]
                    if previous[k, g, 0] >= 0:
                        link_until[begin[layer, previous[k, g, 0]] + previous[k, g, 1]] = (
                            steps[e] + 1
                        )
                    previous[k, g, 0], previous[k, g, 1] = i, high - begin[layer, i]
    done[LINKED] = max(now, done[LINKED])

    # First the events before this step, and then the edges that have grown too old.
    while True:
        if steps[done[COUNTED]] < step:
            e, first, stop = done[COUNTED], 0, len(counts)
            comes, e = ends[e] < 0, e if ends[e] < 0 else ends[e]
            done[COUNTED] += 1
            if comes and target[e] >= 0 and _is_inside(past, events, e):
                n_made[group[number[source[e]]]] += 1
        elif done[EXPIRED] < len(expiries) and expiries[done[EXPIRED], 0] <= step:
            first, e = expiries[done[EXPIRED], 1], expiries[done[EXPIRED], 2]
            comes, stop = False, first + 1
            done[EXPIRED] += 1
        else:
            break
        for k in range(first, stop if target[e] >= 0 else first):
            q, m, made_at = counts[k, COLUMN], counts[k, MEMORY], time[steps[e]]
            if until[m, e] < 0 or not (comes or (counted[k, 2 * e] and window[m] > 0)):
                continue
            if counts[k, KEEPS] == LAST_EDGE and not _is_inside(past, events, e):
                continue
            for side in range(2 - directed):
                j = number[target[e] if counts[k, OF_SOURCE] == side else source[e]]
                touched[done[TOUCHED]] = j
                done[TOUCHED] += 1
                link = 2 * e + side
                counted[k, link] = comes
                if counts[k, KEEPS] in (LATEST_TIME, PARTNERS):
                    top[k, j] = latest_link(top[k, j], below[k], counted[k], link, comes)
                if counts[k, KEEPS] == LAST_EDGE:
                    # The node of the edge before is kept in the place of a stack.
                    g = group[number[source[e]]]
                    before = touched[done[TOUCHED]] = top[k, g] if top[k, g] >= 0 else j
                    done[TOUCHED] += 1
                    value[before, q] = 0.0
                    value[j, q], top[k, g] = 1.0, j
                elif counts[k, KEEPS] == PARTNERS:
                    if not _has_other_edge(past, events, k, j, e):
                        value[j, q] += 1 if comes else -1
                elif counts[k, KEEPS] == LATEST_TIME:
                    value[j, q] = time[steps[top[k, j] // 2]] if top[k, j] >= 0 else initial[j, q]
                elif counts[k, FIRST_TOTAL] < 0:
                    value[j, q] += 1 if comes else -1
                else:
                    link += counts[k, FIRST_TOTAL]
                    value[j, q], top[k, j], last[k, j] = weighted_total(
                        totals, top[k, j], last[k, j], link, comes, weight[m, e], made_at, rate[k]
                    )

    while done[CHANGED] < len(changes) and changes[done[CHANGED], 0] <= step:
        j = touched[done[TOUCHED]] = changes[done[CHANGED], 1]
        value[j, changes[done[CHANGED], 2]] = new_value[done[CHANGED]]
        done[TOUCHED] += 1
        done[CHANGED] += 1
