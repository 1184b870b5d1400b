"""The nodes whose pairs may have changed since their bounds were made."""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, step_kernel
from netchoice._types import Array
from netchoice.simulate.past import TOUCHED, Events, Past

#: The columns of `ChangedNodes.read`.
EVENTS, TOUCHES, KNOWN = range(3)


class ChangedNodes(NamedTuple):
    """For each class, the first `n_changed` of its `nodes`, each of which `is_changed`.

    Attributes
    ----------
    n_events : ndarray
        For each class, the event before which its bounds were made.
    step : ndarray
        The one step of the network that the simulation has reached.
    known : ndarray
        What is known to change beforehand, as rows of a step and a node. A node below 0 stands for
        both ends of event ``-1 - node``.
    read : ndarray
        How far the events, the log of touched nodes and the known changes have been read.
    last_edge : ndarray
        If a link lasts until the next edge, the latest edge of each group or -1; otherwise empty.
    """

    nodes: Array
    is_changed: Array
    n_changed: Array
    n_events: Array
    step: Array
    known: Array
    read: Array
    last_edge: Array


def no_changes(n_classes: int, n_nodes: int, known: Array, n_groups: int) -> ChangedNodes:
    """Return the state before the first event."""
    return ChangedNodes(
        np.zeros((n_classes, n_nodes), np.uint32),
        np.zeros((n_classes, n_nodes), bool),
        np.zeros(n_classes, np.int64),
        np.zeros(n_classes, np.int64),
        np.zeros(1, np.int64),
        known[np.argsort(known[:, 0], kind="stable")].astype(np.int64),
        np.zeros(3, np.int64),
        np.full(n_groups, -1, np.int64),
    )


@inline_kernel
def _note_node(changes: ChangedNodes, j: int) -> None:
    # The graph also numbers things that are no nodes, such as the items of a list.
    for c in range(len(changes.nodes) * (j < changes.nodes.shape[1])):
        if not changes.is_changed[c, j]:
            changes.is_changed[c, j], changes.nodes[c, changes.n_changed[c]] = True, j
            changes.n_changed[c] += 1


@inline_kernel
def note_edge(changes: ChangedNodes, past: Past, events: Events, e: int) -> None:
    """Note both ends of event `e`, if it made an edge."""
    if e >= 0 and events.target[e] >= 0:
        _note_node(changes, past.number[events.source[e]])
        _note_node(changes, past.number[events.target[e]])


@step_kernel
def note_changes(changes: ChangedNodes, past: Past, events: Events, now: int, step: int) -> None:
    """Note all that has changed by event `now`, and by this `step` of the network."""
    read, known, changes.step[0] = changes.read, changes.known, step
    while events.step[read[EVENTS]] < events.step[now]:
        e = read[EVENTS]
        note_edge(changes, past, events, e)
        if len(changes.last_edge) and events.target[e] >= 0:
            group = past.group[past.number[events.source[e]]]
            note_edge(changes, past, events, changes.last_edge[group])
            if group == past.group[past.number[events.target[e]]]:
                changes.last_edge[group] = e
        read[EVENTS] += 1
    for entry in range(read[TOUCHES], past.done[TOUCHED]):
        _note_node(changes, past.touched[entry])
    read[TOUCHES] = past.done[TOUCHED]
    while read[KNOWN] < len(known) and known[read[KNOWN], 0] <= step:
        node = known[read[KNOWN], 1]
        if node >= 0:
            _note_node(changes, node)
        else:
            note_edge(changes, past, events, -1 - node)
        read[KNOWN] += 1
