"""The choice sets of removals: a chooser's own ties, listed as rows."""

from functools import cached_property

import numpy as np

from netchoice._arrays import grown
from netchoice._kernel import kernel
from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import Graph, Walks, count_paths, new_buffer, reset
from netchoice.sums.rows.builder import ChoiceSets
from netchoice.sums.rows.layout import Rows


class TieSets(ChoiceSets):
    """The nodes that the choice of a target would exclude: those that the chooser links to."""

    @cached_property
    def sizes(self) -> Array:
        line = self.evaluator.timeline
        # A chooser always finds itself.
        as_target = np.minimum(self.chooser, line.n_targets - 1)
        itself = (self.chooser < self.n_present) & (self.step < line.exit[as_target])
        return self._n_linked() - itself

    @property
    def most_rows(self) -> Array:
        return self.sizes

    @staticmethod
    def candidates(evaluator: FeatureEvaluator, chooser: Array, step: Array) -> Rows:
        line = evaluator.timeline
        return _linked(evaluator.graph, evaluator.exclusion, chooser, step, line.entry, line.exit)


@kernel
def _linked(
    graph: Graph, walks: Walks, chooser: Array, step: Array, entry: Array, exit: Array
) -> Rows:
    """The nodes present that each chooser links to, in the order of their numbers."""
    buffer = new_buffer(graph, walks)
    begin, node, n = np.zeros(len(chooser) + 1, np.int64), np.empty(0, np.int32), 0
    for s in range(len(chooser)):
        n_found = count_paths(graph, walks, chooser[s], step[s], buffer)
        node = grown(node, n + n_found)
        for j in buffer.found[1:n_found]:
            node[n] = j
            n += entry[j] <= step[s] < exit[j]
        node[begin[s] : n].sort()
        begin[s + 1] = n
        reset(buffer, n_found)
    return Rows(begin, node[:n])
