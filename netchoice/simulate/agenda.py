"""What is due to happen in a network whose events come at times that are not known beforehand.

Each event then has a step of its own, whose time is filled in as it comes. What the network knows
to happen at its own steps is held back until `reach` gets there.
"""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, step_kernel
from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import PLAIN, Graph
from netchoice.simulate.changes import ChangedNodes, note_edge
from netchoice.simulate.past import LAYER, LAYER_MEMORY, MEMORY, NEVER, Events, Past, catch_up

#: What is held back: a change of a node, a link of another layer, and the end of such a link.
CHANGE, LINK, END_OF_LINK = range(3)
#: The columns of `Agenda.n`: what has been let happen, the deadlines that wait, and those passed.
RELEASED, WAITING, EXPIRED = range(3)


class Agenda(NamedTuple):
    """That of one view of the network.

    Attributes
    ----------
    steps, of_step : ndarray
        For each moment between two breaks: the step of the network, and its statistics.
    held : ndarray
        Rows of a step, of what happens then, and of its place in the array of its kind.
    until, weight : ndarray
        As in `Past`, for each edge of the network whose columns an event may take.
    deadlines : ndarray
        A heap of rows: a time, and the memory and the event that then expire.
    n : ndarray
    """

    steps: Array
    of_step: Array
    held: Array
    until: Array
    weight: Array
    deadlines: Array
    n: Array


def open_ended(
    evaluator: FeatureEvaluator, past: Past, graph: Graph, steps: Array, time: Array
) -> tuple[Agenda, Past, Graph]:
    """Hold back all that is known. `time` will have that of each event."""
    n_edges, n_steps, n_links = (
        evaluator.network.origin.n_edges,
        len(graph.time),
        len(evaluator.graph.other),
    )
    held = []
    for kind, due in enumerate((past.changes[:, 0], graph.step[:n_links], graph.until[:n_links])):
        step = np.minimum(due, n_steps).astype(np.int64) + (kind == LINK)
        held.append(np.column_stack([step, np.full(len(due), kind), np.arange(len(due))]))
        due[:] = NEVER
    # The network's own links are the simulation's to make, so theirs need no place.
    is_own = np.zeros(n_links + 1, bool)
    for layer in past.layers[:, LAYER]:
        is_own[evaluator.graph.begin[layer, 0] : evaluator.graph.end[layer, -1]] = True
    rows = np.vstack([held[CHANGE], *(x[~is_own[x[:, 2]]] for x in held[LINK:])])
    of_step = evaluator.step_values(np.zeros(len(steps), np.int32), steps)
    agenda = Agenda(
        steps,
        np.array(of_step, np.float64).reshape(-1, len(steps)),
        rows[np.argsort(rows[:, 0], kind="stable")],
        past.until[:, :n_edges].copy(),
        past.weight[:, :n_edges].copy(),
        np.empty((len(time) * len(past.window), 3)),
        np.zeros(3, np.int64),
    )
    expiries = np.full((len(time) * len(past.counts), 3), NEVER, np.int64)
    return agenda, past._replace(expiries=expiries), graph._replace(time=time)


@inline_kernel
def next_deadline(agenda: Agenda) -> float:
    """Return the time at which the next edge expires."""
    return agenda.deadlines[0, 0] if agenda.n[WAITING] else np.inf


@inline_kernel
def _swap(heap: Array, a: int, b: int) -> None:
    for column in range(heap.shape[1]):
        heap[a, column], heap[b, column] = heap[b, column], heap[a, column]


@inline_kernel
def add_event(agenda: Agenda, past: Past, e: int, row: int, time: float, end: float) -> None:
    """Give event `e` the columns of the network's edge `row`, and an `end`."""
    heap = agenda.deadlines
    for m, window in enumerate(past.window):
        past.until[m, e], past.weight[m, e] = agenda.until[m, row], agenda.weight[m, row]
        if window == window and min(time + window, end) < np.inf:
            place = agenda.n[WAITING]
            heap[place, 0], heap[place, 1], heap[place, 2] = min(time + window, end), m, e
            agenda.n[WAITING] += 1
            while place and heap[place, 0] < heap[(place - 1) // 2, 0]:
                _swap(heap, place, (place - 1) // 2)
                place = (place - 1) // 2


@inline_kernel
def _pop_deadline(agenda: Agenda) -> tuple[int, int]:
    heap, place = agenda.deadlines, 0
    n = agenda.n[WAITING] = agenda.n[WAITING] - 1
    _swap(heap, 0, n)
    while 2 * place + 1 < n:
        child = 2 * place + 1
        child += child + 1 < n and heap[child + 1, 0] < heap[child, 0]
        if heap[place, 0] <= heap[child, 0]:
            break
        _swap(heap, place, child)
        place = child
    return int(heap[n, 1]), int(heap[n, 2])


@step_kernel
def reach(
    agenda: Agenda,
    past: Past,
    graph: Graph,
    events: Events,
    changes: ChangedNodes,
    moment: int,
    now: float,
    event: int,
) -> None:
    """Let happen all that does by a `moment` and by the time `now`, before an `event`."""
    held, n = agenda.held, agenda.n
    while n[RELEASED] < len(held) and held[n[RELEASED], 0] <= agenda.steps[moment]:
        kind, place = held[n[RELEASED], 1], held[n[RELEASED], 2]
        if kind == CHANGE:
            past.changes[place, 0] = 0
        elif kind == LINK:
            graph.step[place] = -1
        else:
            graph.until[place] = 0
        n[RELEASED] += 1
    for q in range(len(past.known)):
        past.known[q, event] = agenda.of_step[q, moment]
    while True:
        # An edge must be linked before it can go.
        catch_up(past, graph, events, event)
        if next_deadline(agenda) > now:
            break
        m, e = _pop_deadline(agenda)
        note_edge(changes, past, events, e)
        for k in range(len(past.counts)):
            if past.counts[k, MEMORY] == m:
                expiry = past.expiries[n[EXPIRED]]
                expiry[0], expiry[1], expiry[2] = 0, k, e
                n[EXPIRED] += 1
        for k in range(len(past.layers)):
            layer = past.layers[k, LAYER]
            for end in range(
                2 * (past.layers[k, LAYER_MEMORY] == m and graph.kind[layer] != PLAIN)
            ):
                node = past.number[events.target[e] if end else events.source[e]]
                for link in range(graph.begin[layer, node], graph.end[layer, node]):
                    if past.event[link] == e:
                        graph.until[link] = 0
