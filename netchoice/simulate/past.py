"""The raw statistics of a network that is still growing."""

from typing import Any, NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel
from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import PLAIN, TIES, Graph
from netchoice.features.layers import Edges, Memory
from netchoice.features.statistics import (
    Attribute,
    Birth,
    Degree,
    Identity,
    InLastEdge,
    LargeGroup,
    Since,
    StepStatistic,
)
from netchoice.features.totals import Totals, add_link, no_totals, total_after

#: In place of a node: one that is still to be drawn; no edge; no edge, as it would repeat one.
DRAW, NOBODY, REPEAT = -1, -2, -3

#: What a statistic of edges keeps of them.
NUMBER, LATEST_TIME, PARTNERS, LAST_EDGE = range(4)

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
        For each memory and event. Memory 0 is that of an edge that counts even once it has ended.
    layers : ndarray
        For each layer of edges: its row in the graph, whether it runs forward, its memory, and
        whether a pair must be listed only once.
    room, event : ndarray
        Where each adjacency list of the graph must stop, and the event behind each link.
    counts, rate : ndarray
        For each statistic of edges: its column, whether it is of the source, its memory,
        what it keeps, and its first row in `totals` or -1; and how often it halves in a tick.
    counted, last, top, below, initial : ndarray
        For those statistics: the events that count; and each node's time of its last link, top of
        its stack or tree of links, the rest of that stack, and first values.
    totals : Totals
        The links of the degrees that fade or have weights.
    expiries, changes, new_value : ndarray
        What is known beforehand: rows of (step, statistic, event) and of (step, node, column).
    caps : ndarray
        For the last statistics, which are those of the step: the cap of a count of all edges, or
        -1 for the step itself.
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
    totals: Totals
    last: Array
    top: Array
    below: Array
    initial: Array
    expiries: Array
    changes: Array
    new_value: Array
    caps: Array


LINKED, COUNTED, EXPIRED, CHANGED, TOUCHED, MADE, FILLED = range(7)


def empty_past(
    evaluator: FeatureEvaluator, events: Events, rows: Array, number: Array
) -> tuple[Past, Graph]:
    """The state before any event. `rows` gives each event's row among the network's edges."""
    network, line, n = evaluator.network, evaluator.timeline, evaluator.graph.begin.shape[1]
    memories: dict[Memory | None, int] = {None: 0}

    def row_of(memory: Memory | None) -> int:
        return memories.setdefault(memory, len(memories))

    statistics: list[Any] = evaluator.of_candidate + evaluator.of_chooser
    of_step = [s for s in statistics if isinstance(s, StepStatistic)]
    value = np.zeros((n, len(statistics) + 1))
    nodes, present = np.arange(line.n_targets), np.full(line.n_targets, len(statistics))
    changes = [(line.entry, nodes, present, np.ones(len(nodes)))]
    changes.append((line.exit, nodes, present, np.zeros(len(nodes))))
    counts, rate, n_events, n_totals = [], [], len(events.step), 0
    for q, statistic in enumerate(statistics[: len(statistics) - len(of_step)]):
        begin, step, values = statistic.history(network)
        value[: line.n_nodes, q] = values[begin[0, :-1]]
        if isinstance(statistic, Degree):
            own = statistic.memory
            rounds = own.half_life < np.inf or own.weight is not None
            place, n_totals = n_totals if rounds else -1, n_totals + 2 * n_events * rounds
            keeps = PARTNERS if statistic.distinct else NUMBER
            counts.append((q, statistic.direction == "out", row_of(own), keeps, place))
            rate.append(1 / statistic.memory.half_life)
        elif isinstance(statistic, Since):
            memory = None if statistic.ended else Memory()
            counts.append((q, statistic.direction == "out", row_of(memory), LATEST_TIME, -1))
            rate.append(0.0)
        elif isinstance(statistic, InLastEdge):
            counts.append((q, statistic.direction == "out", row_of(None), LAST_EDGE, -1))
            rate.append(0.0)
        elif isinstance(statistic, Attribute | Birth | Identity | LargeGroup):
            later = np.delete(np.arange(len(step)), begin[0, :-1])
            node = np.searchsorted(begin[0], later, side="right") - 1
            changes.append((step[later], node, np.full(len(later), q), values[later]))
        else:
            raise NotImplementedError(f"The simulator cannot follow {statistic}.")
    repeats, kind = network.past.timeline.repeats, evaluator.graph.kind

    def plain_ties(k: int, hop: Edges) -> bool:
        return hop.kind == TIES and kind[k] == PLAIN

    layers = [
        (k, hop.direction == "out", row_of(hop.memory), repeats and plain_ties(k, hop))
        for k, hop in enumerate(evaluator.layers)
        if isinstance(hop, Edges)
    ]

    until = np.full((len(memories), n_events), NEVER, np.int32)
    weight = np.ones(until.shape)
    for memory, m in memories.items():
        if memory is not None:
            until[m] = events.until
            if memory.window < np.inf:
                until[m] = np.minimum(until[m], memory.until(line.time, events.step))
            if memory.weight is not None:
                weight[m] = network.past.edges[memory.weight].to_numpy(np.float64)[rows]
    table = np.array(counts, np.int64).reshape(-1, 5)
    k, e = np.nonzero(until[table[:, 2]] < len(line.time))
    expiries = np.column_stack([np.maximum(until[table[k, 2], e], events.step[e] + 1), k, e])
    *known, new_value = map(np.concatenate, zip(*changes, strict=True))
    order = np.argsort(known[0], kind="stable")

    # Lists double as they fill, so all their copies take at most four places a link.
    graph, directed = evaluator.graph, network.past.timeline.directed
    spare = 4 * (2 - directed) * n_events * len(layers)
    size, begin, end = len(graph.other) + spare, graph.begin.copy(), graph.end.copy()
    for layer, *_ in layers:
        begin[layer] = end[layer] = 0
    columns = {name: getattr(graph, name) for name in ("other", "step", "until", "weight")}
    for name, old in columns.items():
        columns[name] = np.empty(size if len(old) else 0, old.dtype)
        columns[name][: len(old)] = old
    past = Past(
        value=value,
        touched=np.empty(len(order) + 4 * n_events * len(table), np.int32),
        done=np.array([0] * FILLED + [len(graph.other)], np.int64),
        number=number.astype(np.int32),
        directed=bool(directed),
        until=until,
        weight=weight,
        layers=np.array(layers, np.int64).reshape(-1, 4),
        room=end.copy(),
        event=np.empty(len(columns["until"]), np.int32),
        counts=table,
        rate=np.array(rate, np.float64),
        counted=np.zeros((len(table), n_events), bool),
        totals=no_totals(n_totals),
        last=np.zeros((len(table), n)),
        top=np.full((len(table), n), -1, np.int64),
        below=np.empty((len(table), 2 * n_events), np.int64),
        initial=value.copy(),
        expiries=expiries[np.argsort(expiries[:, 0], kind="stable")].astype(np.int64),
        changes=np.column_stack(known)[order].astype(np.int64),
        new_value=new_value[order],
        caps=np.array([getattr(s, "cap", -1) for s in of_step], np.float64),
    )
    return past, graph._replace(begin=begin, end=end, **columns)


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
            and past.counted[k, edge]
            and events.source[edge] + events.target[edge] == ends
        ):
            return True
        link = past.below[k, link]
    return False


@inline_kernel
def show_step(past: Past, chooser: int, step: int) -> None:
    """Put the statistics of the step in the row of a `chooser`."""
    first = past.value.shape[1] - 1 - len(past.caps)
    for q, cap in enumerate(past.caps):
        past.value[chooser, first + q] = step if cap < 0 else min(past.done[MADE], cap)


@inline_kernel
def catch_up(past: Past, graph: Graph, events: Events, now: int) -> None:
    """Bring the graph up to event `now`, and the nodes' statistics up to its step."""
    value, touched, done, number, directed, until, weight, layers, room, event = past[:10]
    counts, rate, counted, totals, last, top, below, initial = past[10:18]
    expiries, changes, new_value = past[18:21]
    source, target, steps, _, ends = events
    begin, end, other, made, link_until, link_weight, kind, _, time = graph
    step = steps[now]

    for e in range(done[LINKED], now):
        edge = e if ends[e] < 0 else ends[e]
        for k in range(len(layers) if target[edge] >= 0 else 0):
            layer, m = layers[k, 0], layers[k, 2]
            for side in range(2 - directed):
                i, j = number[source[edge]], number[target[edge]]
                if layers[k, 1] == side:
                    i, j = j, i
                low, high = begin[layer, i], end[layer, i]
                if edge != e:
                    for link in range(low, high):
                        if event[link] == edge:
                            link_until[link] = min(link_until[link], steps[e] + 1)
                    continue
                known = False
                for link in range(low, high if layers[k, 3] else low):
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
                            event[link + shift] = event[link]
                    done[FILLED] += max(4, 2 * (high - low))
                    begin[layer, i], room[layer, i], high = low + shift, done[FILLED], high + shift
                other[high], made[high], end[layer, i] = j, steps[e], high + 1
                if kind[layer] != PLAIN:
                    link_until[high], link_weight[high], event[high] = until[m, e], weight[m, e], e
    done[LINKED] = max(now, done[LINKED])

    # First the events before this step, and then the edges that have grown too old.
    while True:
        if steps[done[COUNTED]] < step:
            e, first, stop = done[COUNTED], 0, len(counts)
            comes, e = ends[e] < 0, e if ends[e] < 0 else ends[e]
            done[COUNTED] += 1
            done[MADE] += comes and target[e] >= 0
        elif done[EXPIRED] < len(expiries) and expiries[done[EXPIRED], 0] <= step:
            first, e = expiries[done[EXPIRED], 1], expiries[done[EXPIRED], 2]
            comes, stop = False, first + 1
            done[EXPIRED] += 1
        else:
            break
        for k in range(first, stop if target[e] >= 0 else first):
            q, m, made_at = counts[k, 0], counts[k, 2], time[steps[e]]
            if not comes and (m == 0 or not counted[k, e]):
                continue
            counted[k, e] = comes
            for side in range(2 - directed):
                j = number[target[e] if counts[k, 1] == side else source[e]]
                touched[done[TOUCHED]] = j
                done[TOUCHED] += 1
                if comes and counts[k, 3] in (LATEST_TIME, PARTNERS):
                    below[k, 2 * e + side], top[k, j] = top[k, j], 2 * e + side
                if counts[k, 3] == LAST_EDGE:
                    # The node of the edge before is kept in the place of a stack.
                    before = touched[done[TOUCHED]] = max(top[k, 0], 0)
                    done[TOUCHED] += 1
                    value[before, q] = 0.0
                    value[j, q], top[k, 0] = 1.0, j
                elif counts[k, 3] == PARTNERS:
                    if not _has_other_edge(past, events, k, j, e):
                        value[j, q] += 1 if comes else -1
                elif counts[k, 3] == LATEST_TIME:
                    while top[k, j] >= 0 and not counted[k, top[k, j] // 2]:
                        top[k, j] = below[k, top[k, j]]
                    value[j, q] = time[steps[top[k, j] // 2]] if top[k, j] >= 0 else initial[j, q]
                elif counts[k, 4] < 0:
                    value[j, q] += 1 if comes else -1
                else:
                    link = counts[k, 4] + 2 * e + side
                    if comes:
                        last[k, j] = made_at
                        top[k, j] = add_link(totals, top[k, j], link, weight[m, e], made_at)
                    value[j, q] = total_after(totals, link, comes, rate[k], last[k, j])

    while done[CHANGED] < len(changes) and changes[done[CHANGED], 0] <= step:
        j = touched[done[TOUCHED]] = changes[done[CHANGED], 1]
        value[j, changes[done[CHANGED], 2]] = new_value[done[CHANGED]]
        done[TOUCHED] += 1
        done[CHANGED] += 1
