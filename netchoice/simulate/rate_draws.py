"""The compiled loop of a rate: it proposes events at the rate of their bounds, and thins them.

See Ogata, "On Lewis' simulation method for point processes".
"""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, step_kernel
from netchoice._types import Array
from netchoice.features.graph import Graph, entry_at
from netchoice.simulate.agenda import Agenda, add_event, next_deadline, reach
from netchoice.simulate.changes import note_changes
from netchoice.simulate.epochs import END, IS_STALE
from netchoice.simulate.pair_draws import (
    ACCEPTED,
    IMPROPER,
    Growing,
    log_level,
    propose,
    renew_bounds,
    total_bound,
)
from netchoice.simulate.past import REPEAT, Events, Past, catch_up, is_linked
from netchoice.simulate.trees import LEAST_TOTAL

#: What a loop comes to, after those of a proposal: the end of the period, or of the room.
FINISHED, EXPLODED = range(IMPROPER + 1, IMPROPER + 3)
#: The columns of `Timetable.n`: the events so far, the edges that have been kept, and the moment.
MADE, KEPT, MOMENT = range(3)


class Timetable(NamedTuple):
    """What a simulation in continuous time takes from its network, and how far it has come.

    Attributes
    ----------
    now : ndarray
        The one time that has been reached.
    breaks : ndarray
        The times at which anything known changes, from the start of the period to its stop.
    log_unit : float
        The log of the rate in a tick, at a utility of 0.
    shift : int
        By how much the number of an outside source is larger in the rate's view.
    made_at, lasts, source, target : ndarray
        For each edge of the network.
    kept : ndarray
        Those edges that stay as they are.
    acts : ndarray
        The first edge and the stop of each event that is drawn again. A new event takes the
        columns of any of those.
    rows : ndarray
        For each new event, the edge whose columns it has.
    n : ndarray
    """

    now: Array
    breaks: Array
    log_unit: float
    shift: int
    made_at: Array
    lasts: Array
    source: Array
    target: Array
    kept: Array
    acts: Array
    rows: Array
    n: Array


class View(NamedTuple):
    """The network in which the edges are made, if the rate's own is that of who acts.

    `tie_layer` has the links that must not be made again, or is -1.
    """

    agenda: Agenda
    past: Past
    graph: Graph
    tie_layer: int


@inline_kernel
def add_edge(table: Timetable, agenda: Agenda, past: Past, e: int) -> None:
    """Give event `e` the columns and the duration of its edge of the network."""
    add_event(
        agenda, past, e, table.rows[e], table.now[0], table.now[0] + table.lasts[table.rows[e]]
    )


@inline_kernel
def _keep_edges(growing: Growing, agenda: Agenda, view: View, table: Timetable) -> bool:
    """Add the edges that stay as they are and have been made by now. Say whether there was room."""
    events, n = growing.events, table.n
    while n[KEPT] < len(table.kept) and table.made_at[table.kept[n[KEPT]]] <= table.now[0]:
        e, row = n[MADE], table.kept[n[KEPT]]
        time = table.made_at[row]
        if e + 2 >= len(table.rows):
            return False
        i, j, end = table.source[row], table.target[row], time + table.lasts[row]
        growing.graph.time[e], table.rows[e], events.source[e], events.target[e] = time, row, i, j
        if view.tie_layer >= 0 and time >= table.breaks[0]:
            catch_up(view.past, view.graph, events, e)
            if is_linked(view.graph, view.tie_layer, i, j, e):
                events.target[e] = REPEAT
        if events.target[e] >= 0:
            add_event(agenda, growing.past, e, row, time, end)
            if len(view.agenda.steps):
                add_event(view.agenda, view.past, e, row, time, end)
        n[MADE], n[KEPT] = e + 1, n[KEPT] + 1
    return True


@step_kernel
def next_event(
    growing: Growing, agenda: Agenda, view: View, table: Timetable, rng: np.random.Generator
) -> int:
    """Go on to the time of the next event, whose pair is then the result of the `PairBounds`."""
    epoch, edges, n, is_fresh = growing.pairs.epochs[0], growing.weigher.time_edges, table.n, False
    while _keep_edges(growing, agenda, view, table):
        now, e = table.now[0], n[MADE]
        if now >= table.breaks[-1]:
            return FINISHED
        while table.breaks[n[MOMENT] + 1] <= now:
            n[MOMENT] += 1
        # What is due now has happened, and an edge that was made now has an age.
        start = growing.graph.time[e] = np.nextafter(now, np.inf)
        reach(
            agenda, growing.past, growing.graph, growing.events, growing.changes, n[MOMENT], now, e
        )
        note_changes(growing.changes, growing.past, growing.events, e, agenda.steps[n[MOMENT]])
        until = min(table.breaks[n[MOMENT] + 1], next_deadline(agenda))
        if n[KEPT] < len(table.kept):
            until = min(until, table.made_at[table.kept[n[KEPT]]])
        if len(edges):
            until = min(until, edges[entry_at(edges, 0, len(edges) - 1, start) + 1])
        if len(view.agenda.steps):
            reach(
                view.agenda,
                view.past,
                view.graph,
                growing.events,
                growing.changes,
                n[MOMENT],
                now,
                e,
            )
            until = min(until, next_deadline(view.agenda))
        if not renew_bounds(growing, 0, e, until):
            return IMPROPER
        total, until = total_bound(growing.pairs, 0), min(until, epoch[END])
        if 0 < total < LEAST_TOTAL and not is_fresh:
            epoch[IS_STALE], is_fresh = 1.0, True
            continue
        wait = rng.standard_exponential() * np.exp(
            -np.log(total) - log_level(epoch) - table.log_unit
        )
        table.now[0] = max(min(now + wait, until), start) if total > 0 else max(until, start)
        if table.now[0] < until or (total > 0 and now + wait < until):
            growing.graph.time[e] = table.now[0]
            outcome = propose(growing, 0, e, -1, rng)
            if outcome in (ACCEPTED, IMPROPER):
                return outcome
    return EXPLODED


@inline_kernel
def open_act(
    table: Timetable, events: Events, time: Array, rng: np.random.Generator
) -> tuple[int, int]:
    """Return the first event and the stop for a new act. A list has several edges."""
    act, first = table.acts[int(rng.random() * len(table.acts))], table.n[MADE]
    stop = first + act[1] - act[0]
    if stop + 2 >= len(table.rows):
        return first, first
    for e in range(first, stop):
        table.rows[e], events.step[e], time[e] = act[0] + e - first, first, table.now[0]
    table.n[MADE] = stop
    return first, stop


@step_kernel
def draw_events(
    growing: Growing,
    agenda: Agenda,
    view: View,
    table: Timetable,
    n_events: int,
    rng: np.random.Generator,
) -> int:
    """Draw so many events whose pair is their edge, unless the period ends first."""
    for _ in range(n_events):
        outcome = next_event(growing, agenda, view, table, rng)
        if outcome != ACCEPTED:
            return outcome
        e, stop = open_act(table, growing.events, growing.graph.time, rng)
        if e == stop:
            return EXPLODED
        i, j = growing.pairs.result[0] - table.shift, growing.pairs.result[1]
        growing.events.source[e], growing.events.target[e] = (
            (i, j) if growing.past.directed else (min(i, j), max(i, j))
        )
        add_edge(table, agenda, growing.past, e)
    return ACCEPTED
