"""The compiled loop of a rate of nodes, each of whose events also needs a partner."""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, step_kernel
from netchoice._types import Array
from netchoice.features.graph import PathBuffer
from netchoice.simulate.agenda import Agenda
from netchoice.simulate.draws import TRIES, Classes, draw_targets
from netchoice.simulate.pair_draws import ACCEPTED, Growing
from netchoice.simulate.past import DRAW, NOBODY, Events, is_linked
from netchoice.simulate.rate_draws import (
    EXPLODED,
    MOMENT,
    Timetable,
    View,
    add_edge,
    next_event,
    open_act,
)
from netchoice.simulate.trees import first_above
from netchoice.simulate.weighing import Weigher

#: What a loop comes to if the choice of a partner meets a weight that is not proper.
IMPROPER_PARTNER = EXPLODED + 1


class Partners(NamedTuple):
    """How the other end of an event is found.

    If the node whose rate it is `sends`, it has the number of its edges' source less a `shift`. It
    then picks targets by its `classes`: each time by a new class, or by the one that it has in
    `class_of`. `which` is work space for those. Otherwise any source is as likely as another, from
    the step of its `entry` to that of its `exit`.
    """

    sends: bool
    shift: int
    classes: Classes
    weigher: Weigher
    buffer: PathBuffer
    class_of: Array
    which: Array
    entry: Array
    exit: Array


@inline_kernel
def _may_send(
    view: View, partners: Partners, events: Events, i: int, j: int, step: int, first: int, e: int
) -> bool:
    """Say whether `i` can make edge `e` of an act to `j` that began with the event `first`."""
    may = (
        partners.entry[i] <= step < partners.exit[i]
        and i != j
        and view.past.group[i] == view.past.group[j]
    )
    for earlier in range(first, e):
        may &= events.source[earlier] != i
    return may and not (view.tie_layer >= 0 and is_linked(view.graph, view.tie_layer, i, j, first))


@inline_kernel
def _any_source(
    view: View,
    partners: Partners,
    events: Events,
    j: int,
    step: int,
    first: int,
    e: int,
    rng: np.random.Generator,
) -> int:
    n_nodes, n, pick = len(partners.entry), 0, NOBODY
    for attempt in range(TRIES + n_nodes):
        # After some tries at random, each node in turn replaces the pick with its due chance.
        i = int(rng.random() * n_nodes) if attempt < TRIES else attempt - TRIES
        if _may_send(view, partners, events, i, j, step, first, e):
            if attempt < TRIES:
                return i
            n += 1
            pick = i if rng.random() * n < 1 else pick
    return pick


@step_kernel
def draw_acts(
    growing: Growing,
    agenda: Agenda,
    view: View,
    table: Timetable,
    partners: Partners,
    n_events: int,
    rng: np.random.Generator,
) -> int:
    """Draw so many events with their partners, unless the period ends first."""
    events, shares, which = growing.events, partners.classes.shares, partners.which
    for _ in range(n_events):
        outcome = next_event(growing, agenda, view, table, rng)
        if outcome != ACCEPTED:
            return outcome
        (first, stop), node = (
            open_act(table, events, growing.graph.time, rng),
            growing.pairs.result[1] + partners.shift,
        )
        if first == stop:
            return EXPLODED
        for e in range(first, stop):
            for q in range(len(view.past.known)):
                view.past.known[q, e] = view.past.known[q, first]
            if partners.sends:
                events.source[e], events.target[e] = node, DRAW
                which[e] = (
                    partners.class_of[node]
                    if len(partners.class_of)
                    else first_above(shares, len(shares), rng.random())
                )
                state = (
                    view.past,
                    view.graph,
                    events,
                    partners.classes,
                    partners.weigher,
                    partners.buffer,
                )
                if not draw_targets(*state, events.source, which, events.target, e, e + 1, rng):
                    return IMPROPER_PARTNER
            else:
                i = _any_source(
                    view, partners, events, node, view.agenda.steps[table.n[MOMENT]], first, e, rng
                )
                events.source[e], events.target[e] = (i, node) if i >= 0 else (0, NOBODY)
            if events.target[e] >= 0:
                add_edge(table, agenda, growing.past, e)
                add_edge(table, view.agenda, view.past, e)
    return ACCEPTED
