"""Networks that stand for the other choices: who acts, which tie ends, and so on.

The edges of such a network are the events to model, each with what was chosen as its target.
Its `past` holds the real edges, on the same steps and node numbers, and features read only that.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from netchoice._sorting import stable_order
from netchoice._types import Array
from netchoice.network.base import Network
from netchoice.network.timeline import Timeline

#: What each kind of choice is about, as a summary says it.
CHOICES = {
    "target": "whom a node links to",
    "source": "which node acts next",
    "removal": "which of its ties a node drops",
    "pair": "which pair links next, with node terms summed over its two ends",
    "member": "which node completes a list, given its other members",
}


def for_choice(network: Network, choice: str) -> Any:
    """See `TemporalNetwork.for_choice`."""
    if not isinstance(choice, str) or choice not in CHOICES:
        raise ValueError(f"choice= must be one of {list(CHOICES)}, not {choice!r}.")
    if network.choice != "target":
        return (
            network if choice in ("target", network.choice) else for_choice(network.origin, choice)
        )
    if network.timeline.pairs and choice in ("target", "source"):
        raise ValueError(
            "In an undirected network you must say who chose: chooser='source', or "
            "chooser='newer' for the end that arrived later. If nobody did, model which pair "
            "links, with choice='pair'."
        )
    if choice == "target":
        return network
    if network.outside:
        raise ValueError(f"choice={choice!r} needs edges with a source, so not source=None.")
    if choice == "member":
        return _members(network)
    return {"source": _sources, "removal": _removals, "pair": _pairs}[choice](_unlisted(network))


def _unlisted(network: Network) -> Network:
    """Only targets come in lists. For every other choice, a list's edges are simultaneous."""
    if not network.timeline.lists:
        return network
    twin = network._with_lists(False)
    twin.ties, twin._origin = "simultaneous", network
    return twin


def _members(network: Network) -> Network:
    """The edges, each at a step of its own, after one step of their time that has no edges.

    In the past they all lie at the last step of their time, so that no choice of that time sees
    them. `Edges.of_chooser` shows a chooser the rest of its own list.
    """
    if not (line := network.timeline).lists:
        raise ValueError(
            "choice='member' asks which node completes a list, and this network has "
            f"ties={network.ties!r}. Make it with ties='lists'."
        )
    rows, n_steps = np.arange(len(line.step)), 1 + np.bincount(line.step)
    first = np.append(0, np.cumsum(n_steps)).astype(np.int32)
    past = network._twin(
        replace(
            line,
            step=first[line.step + 1] - np.int32(1),
            time=np.repeat(line.time, n_steps),
            entry=first[line.entry],
            lists=False,
        )
    )
    past._step_values = np.repeat(network._step_values, n_steps)
    events = replace(past.timeline, step=(rows + line.step + 1).astype(np.int32))
    derived = _derived(network, "member", events, past, rows, {})
    derived._step_values = past._step_values
    return derived


def _sources(network: Network) -> Network:
    """Like links from outside, each to the node that acted."""
    line, past = network.timeline, network
    # The choosers come first, and so change places with the targets of a bipartite network.
    first = line.n_targets if network.bipartite else 0
    order = np.roll(np.arange(line.n_nodes, dtype=np.int32), -first)
    number = np.argsort(order).astype(np.int32)
    actors = order[: len(network.source_nodes)]
    entry = line.entry
    if network.bipartite:
        past = network._twin(replace(line, source=number[line.source], target=number[line.target]))
        past.edges = network.edges
        first_step = np.full(line.n_nodes, len(line.time), np.int32)
        np.minimum.at(first_step, line.source, line.step)
        arrived = np.searchsorted(network._step_values, network._birth_values)
        entry = np.where(network._has_arrival, arrived, first_step + 1)[actors].astype(np.int32)
    departure = network.clock.ticks(network._departure_values[actors])
    events = replace(
        line,
        source=np.full_like(line.source, line.n_nodes),
        target=number[line.source],
        entry=entry,
        birth=network.clock.ticks(network._birth_values[actors]),
        n_nodes=line.n_nodes + 1,
        repeats=True,
        end=None,
        departure=None if line.departure is None else departure,
    )
    derived = _derived(network, "source", events, past, np.arange(len(line.step)), {})
    derived.nodes, derived.source_nodes, derived.pairs = network.source_nodes, None, None
    derived.outside, derived.bipartite = True, False
    derived.change_nodes = number[network.change_nodes]
    derived._birth_values = network._birth_values[actors]
    derived._has_arrival = network._has_arrival[actors]
    return derived


def _removals(network: Network) -> Network:
    """The ends of edges, each at a step of its own time that comes before any new edge."""
    line, ends, clock = network.timeline, network._end_values, network.clock
    if ends is None or line.end is None:
        raise ValueError("choice='removal' needs edges that end: name their column with end=.")
    if not network.directed:
        raise ValueError(
            "choice='removal' needs a directed network: nothing says which end of an undirected "
            "edge dropped it."
        )
    gone = network._departure_values
    reasons = {
        "has not ended": ends == clock.never,
        "ended as it started": ends == network._step_values[line.step],
        "ended with a departure or after it": ends
        >= np.minimum(gone[line.source], gone[line.target]),
    }
    left, dropped = np.ones(len(ends), dtype=bool), {}
    for reason, applies in reasons.items():
        dropped[reason] = int((left & applies).sum())
        left &= ~applies
    rows = np.flatnonzero(left)
    if not len(rows):
        counts = "; ".join(f"{reason}: {n:,}" for reason, n in dropped.items() if n)
        raise ValueError(f"No removal is left to model. Edges not modelled: {counts}.")
    rows = rows[stable_order(ends[rows], line.source[rows], line.target[rows])]

    past, step = network._with_steps(ends[rows])
    # A tie is still there for the choice that ends it.
    past.timeline = replace(past.timeline, end=np.nextafter(line.end, np.inf))
    source, target = line.source[rows], line.target[rows]
    events = replace(
        past.timeline, source=source, target=target, step=step, repeats=False, end=None
    )
    derived = _derived(network, "removal", events, past, rows, dropped)
    derived._step_values = past._step_values
    return derived


def _pairs(network: Network) -> Network:
    """The edges, each with the end of the lower number as its source."""
    if network.directed:
        raise ValueError("choice='pair' needs a one-mode network with directed=False.")
    line = network.timeline
    low, high = np.minimum(line.source, line.target), np.maximum(line.source, line.target)
    rows = stable_order(line.step, low, high)
    events = replace(line, source=low[rows], target=high[rows], end=None, pairs=True)
    return _derived(network, "pair", events, network, rows, {})


def _derived(
    network: Network,
    choice: str,
    events: Timeline,
    past: Network,
    rows: Array,
    dropped: dict[str, int],
) -> Any:
    """A network of `events`, which come from these `rows` of the timeline of `network`."""
    derived = network._twin(events)
    derived.choice, derived._past, derived._origin = choice, past, network.origin
    derived._other_columns = network._other_columns.take(rows)
    derived.n_edges, derived.n_choices = len(rows), int(events.is_choice.sum())
    no_longer = network.origin.timeline.absences()
    counts = {reason: n for reason, n in network.dropped.items() if reason not in no_longer}
    counts |= dropped | events.absences("source" if choice == "source" else "target")
    derived.dropped = {reason: n for reason, n in counts.items() if n}
    return derived
