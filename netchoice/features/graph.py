"""Compiled look-ups in the past of a network: the state of a node, and walks from a chooser."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, kernel
from netchoice._types import Array


class History(NamedTuple):
    """Step functions, one for each statistic (a row of `begin`) and node.

    Entries ``begin[q, j]`` to ``begin[q, j + 1]`` belong to node j. Each `value` holds from
    its `step` on, and the first from the beginning.
    """

    begin: Array
    step: Array
    value: Array


class Graph(NamedTuple):
    """Adjacency lists in layers (the rows of `begin` and `end`), each in the order of time."""

    begin: Array
    end: Array
    other: Array
    step: Array


class Walks(NamedTuple):
    """Walks from a chooser: the layer of each hop, padded with -1, and a cap on each count.

    Walk 0 finds the nodes that the chooser cannot pick.
    """

    hops: Array
    cap: Array


class Sight(NamedTuple):
    """Work space for `look`, and its result: ``paths[j]`` for each j in `found`."""

    paths: Array
    found: Array
    seen: Array
    frontier: Array
    ways: Array


@inline_kernel
def entry_at(steps: Array, low: int, high: int, step: int) -> int:
    """The last of the entries `low` to `high` that has begun by `step`."""
    while high - low > 1:
        middle = (low + high) >> 1
        if steps[middle] <= step:
            low = middle
        else:
            high = middle
    return low


@kernel
def node_values(history: History, step: Array, begin: Array, node: Array) -> Array:
    """Each statistic of the nodes ``node[begin[s]:begin[s + 1]]`` at ``step[s]``."""
    first, steps, value = history
    out = np.empty((len(first), len(node)))
    for q in range(len(first)):
        for s in range(len(step)):
            for row in range(begin[s], begin[s + 1]):
                j = node[row]
                out[q, row] = value[entry_at(steps, first[q, j], first[q, j + 1], step[s])]
    return out


@kernel
def new_sight(graph: Graph, walks: Walks) -> Sight:
    """Empty work space."""
    n = graph.begin.shape[1]
    return Sight(
        np.zeros((n, len(walks.hops))),
        np.empty(n + 1, np.uint32),
        np.zeros(n, np.uint8),
        np.empty((2, n), np.uint32),
        np.zeros((2, n)),
    )


@kernel
def look(graph: Graph, walks: Walks, chooser: int, step: int, sight: Sight) -> int:
    """Count the walks from `chooser` over edges before `step`; return how many nodes they reach.

    Every other node is a stranger to the chooser: all its counts are 0.
    """
    begin, end, other, made = graph
    count, found, seen, frontier, ways = sight
    found[0], seen[chooser], count[chooser, 0] = chooser, 1, 1.0
    n_found = 1
    for w, hops in enumerate(walks.hops):
        if hops[0] < 0:
            continue
        frontier[0, 0], ways[0, chooser] = chooser, 1.0
        here, size, cap = 0, 1, walks.cap[w]
        for h, layer in enumerate(hops):
            last = h + 1 == len(hops) or hops[h + 1] < 0
            there, reached = 1 - here, 0
            for f in range(size):
                k = frontier[here, f]
                paths, ways[here, k] = ways[here, k], 0.0
                for e in range(np.uint64(begin[layer, k]), np.uint64(end[layer, k])):
                    if made[e] >= step:
                        break
                    j = other[e]
                    if last:
                        count[j, w] = min(count[j, w] + paths, cap)
                        found[n_found] = j
                        n_found += 1 - seen[j]
                        seen[j] = 1
                    else:
                        if ways[there, j] == 0.0:
                            frontier[there, reached] = j
                            reached += 1
                        ways[there, j] += paths
            if last:
                break
            here, size = there, reached
    return n_found


@kernel
def forget(sight: Sight, n_found: int) -> None:
    """Clear what `look` found."""
    count, found, seen = sight.paths, sight.found, sight.seen
    for f in range(n_found):
        seen[found[f]] = 0
    for w in range(count.shape[1]):
        for f in range(n_found):
            count[found[f], w] = 0.0


@kernel
def walk_values(
    graph: Graph, walks: Walks, chooser: Array, step: Array, begin: Array, node: Array
) -> Array:
    """The counts of walks 1, 2, ... from each chooser to its rows of `node`."""
    out = np.empty((len(walks.hops) - 1, len(node)))
    sight = new_sight(graph, walks)
    count = sight.paths
    for s in range(len(step)):
        n_found = look(graph, walks, chooser[s], step[s], sight)
        for w in range(len(out)):
            for row in range(begin[s], begin[s + 1]):
                out[w, row] = count[node[row], w + 1]
        forget(sight, n_found)
    return out
