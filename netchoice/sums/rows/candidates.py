"""Kernels that count or list whole choice sets."""

import numpy as np

from netchoice._kernel import inline_kernel, kernel
from netchoice._types import Array
from netchoice.features.graph import Graph, PathBuffer, Walks, count_paths, new_buffer, reset
from netchoice.sums.rows.layout import Rows


def count_found(
    graph: Graph, walks: Walks, chooser: Array, step: Array, n_present: Array, exit: Array
) -> Array:
    """For each chooser, how many of the nodes present the walks reach, itself included."""
    out = np.zeros(len(chooser), np.int64)
    _count_found(graph, walks, new_buffer(graph, walks), (chooser, step, n_present, exit), out)
    return out


@inline_kernel
def _count_found(
    graph: Graph, walks: Walks, buffer: PathBuffer, sets: tuple[Array, ...], out: Array
) -> None:
    chooser, step, n_present, exit = sets
    for s in range(len(chooser)):
        n_found = count_paths(graph, walks, chooser[s], step[s], buffer)
        for f in range(n_found):
            out[s] += buffer.found[f] < n_present[s] and step[s] < exit[buffer.found[f]]
        reset(buffer, n_found)


@kernel
def whole_rows(
    graph: Graph, walks: Walks, chooser: Array, step: Array, n_present: Array, exit: Array
) -> Rows:
    """Every candidate of each chooser, in the order of their numbers."""
    buffer = new_buffer(graph, walks)
    begin, node = np.zeros(len(chooser) + 1, np.int64), np.empty(n_present.sum() + 1, np.int32)
    n = 0
    for s in range(len(chooser)):
        n_found = count_paths(graph, walks, chooser[s], step[s], buffer)
        for j in range(n_present[s]):
            node[n] = j
            n += (buffer.paths[j, 0] == 0.0) & (step[s] < exit[j])
        begin[s + 1] = n
        reset(buffer, n_found)
    return Rows(begin, node[:n])
