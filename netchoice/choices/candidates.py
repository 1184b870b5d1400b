"""Kernels that count or list whole choice sets."""

from __future__ import annotations

import numpy as np

from netchoice._kernel import kernel
from netchoice._types import Array
from netchoice.choices.layout import Rows
from netchoice.features.graph import Graph, Walks, forget, look, new_sight


@kernel
def count_found(
    graph: Graph, walks: Walks, chooser: Array, step: Array, n_present: Array, exit: Array
) -> Array:
    """For each chooser, how many of the nodes present the walks reach, itself included."""
    sight, out = new_sight(graph, walks), np.zeros(len(chooser), np.int64)
    for s in range(len(chooser)):
        n_found = look(graph, walks, chooser[s], step[s], sight)
        for f in range(n_found):
            out[s] += sight.found[f] < n_present[s] and step[s] < exit[sight.found[f]]
        forget(sight, n_found)
    return out


@kernel
def whole_rows(
    graph: Graph, walks: Walks, chooser: Array, step: Array, n_present: Array, exit: Array
) -> Rows:
    """Every candidate of each chooser, in the order of their numbers."""
    sight = new_sight(graph, walks)
    begin, node = np.zeros(len(chooser) + 1, np.int64), np.empty(n_present.sum() + 1, np.int32)
    n = 0
    for s in range(len(chooser)):
        n_found = look(graph, walks, chooser[s], step[s], sight)
        for j in range(n_present[s]):
            node[n] = j
            n += (sight.paths[j, 0] == 0.0) & (step[s] < exit[j])
        begin[s + 1] = n
        forget(sight, n_found)
    return Rows(begin, node[:n])
