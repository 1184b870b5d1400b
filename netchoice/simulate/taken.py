"""The nodes that a chooser has linked to at this very step, and must not draw again.

They stand in an array, after their number.
"""

from netchoice._kernel import inline_kernel, step_kernel
from netchoice._types import Array
from netchoice.features.graph import Graph, PathBuffer, Walks, count_paths
from netchoice.simulate.past import Events


@inline_kernel
def find_taken(
    graph: Graph, events: Events, layer: int, lists: bool, i: int, e: int, taken: Array
) -> int:
    """List the nodes that `i` has linked to at the step of event `e`, if it must not again."""
    step, n = events.step[e], 0
    if layer >= 0:
        link = graph.end[layer, i] - 1
        while link >= graph.begin[layer, i] and graph.step[link] == step:
            taken[n + 1], n, link = graph.other[link], n + 1, link - 1
    elif lists:
        while e and events.step[e - 1] == step and events.source[e - 1] == i:
            taken[n + 1], n, e = events.target[e - 1], n + (events.target[e - 1] >= 0), e - 1
    return n


@inline_kernel
def is_taken(taken: Array, n_taken: int, j: int) -> bool:
    found = False
    for place in range(n_taken):
        found |= taken[place + 1] == j
    return found


@step_kernel
def count_open_paths(
    graph: Graph, walks: Walks, chooser: int, step: int, buffer: PathBuffer, taken: Array
) -> int:
    """`count_paths`, which also excludes the nodes that are `taken`."""
    n_found = count_paths(graph, walks, chooser, step, buffer)
    for place in range(taken[0]):
        j = buffer.found[n_found] = taken[place + 1]
        n_found += 1 - buffer.seen[j]
        buffer.seen[j], buffer.paths[j, 0] = 1, 1.0
    return n_found
