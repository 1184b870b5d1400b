"""Risk sets that list their candidates row by row, as a long table does."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Component
from netchoice.sums.ranks import Picks, count_rivals
from netchoice.sums.risk_sets import NodeFactors, log_weights
from netchoice.sums.rows.kernels import largest_by_set, subtract_by_set, sum_by_set
from netchoice.sums.rows.layout import Rows
from netchoice.sums.stored import StoredRows


class RowRiskSets(StoredRows):
    """Set s has the `size[s]` rows from ``begin[s]`` on, each with its `node`.

    The rows `left_out` have no weight. If the rows are pairs, `source` can give their other end.
    A row that `stands_for` several candidates has the weight of them all.
    """

    def __init__(
        self,
        rows: Rows,
        left_out: Array | None = None,
        source: Array | None = None,
        stands_for: Array | None = None,
    ) -> None:
        (self.begin, self.node), self._source, self._stands_for = rows, source, stands_for
        self.size, self.n_rows, self.left_out = np.diff(self.begin), int(self.begin[-1]), left_out

    @property
    def n_sets(self) -> int:
        return len(self.size)

    @property
    def nbytes(self) -> int:
        return self.node.nbytes + 2 * self.begin.nbytes

    @property
    def sources(self) -> Array:
        return super().sources if self._source is None else self._source

    def centred(self, x: Array, chosen: Array, set_of: Array) -> Array:
        centre = np.zeros((len(x), self.n_sets))
        centre[:, set_of] = x[:, chosen]
        return subtract_by_set(self.begin, x, centre)

    def peak(self, utility: Array) -> Array:
        return largest_by_set(self.begin, self._kept(utility, -np.inf))

    def weights(self, utility: Array, peak: Array) -> Array:
        relative = subtract_by_set(self.begin, self._kept(utility, -np.inf)[None], peak[None])[0]
        return np.exp(relative, out=relative)

    def plain_sum(self, weight: Array, target: Array | None) -> Array:
        return np.add.reduceat(self._scaled(weight, target), self.begin[:-1])

    def by_set(self, weight: Array, x: Array, target: Array | None = None) -> Array:
        return sum_by_set(self.begin, self._scaled(weight, target), x)

    def by_row(self, weight: Array, target: Array | None = None) -> Array:
        return self._scaled(np.repeat(weight, self.size), target)

    def by_node(self, weight: Array, value: Array, n_nodes: int) -> Array:
        return np.bincount(self.node, np.repeat(weight, self.size) * value, n_nodes)

    def by_set_and_node(self, value: Array, n_nodes: int) -> Array:
        """Add up the `value` of each row in a matrix of shape (n_sets, n_nodes)."""
        return np.bincount(self.places(n_nodes), value, self.n_sets * n_nodes).reshape(-1, n_nodes)

    def places(self, n_nodes: int) -> Array:
        """Return where each row lies in that matrix, once it is flattened."""
        return self.by_row(np.arange(self.n_sets) * n_nodes) + self.node

    def in_use(self, sets: Array) -> Array:
        return np.repeat(sets, self.size)

    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        rows = self._kept(rows if nodes is None else rows & nodes[self.node], False)
        return np.add.reduceat(rows, self.begin[:-1], dtype=np.int64)

    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        return self.by_node(weight, self._kept(rows, False), n_nodes)

    def ranks(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        picks: Picks,
    ) -> Array:
        logs = log_weights(components, factors, slice(None), self._source, self.node)
        return self.ranks_by(reduce(np.logaddexp, logs), picks)

    def ranks_by(self, log_weight: Array, picks: Picks) -> Array:
        """Return `ranks`, given the `log_weight` of each row. A pick's row stands for it alone."""
        if self._stands_for is None:
            return count_rivals(self.begin, picks, log_weight, np.ones(self.n_rows))
        count = self._stands_for.astype(np.float64)
        return count_rivals(self.begin, picks, log_weight - np.log(count), count)

    def rivals(self, chosen: Array, rows: Array, n_nodes: int) -> tuple[Array, Array]:
        winner = np.repeat(chosen, self.size)
        return winner[rows & (winner >= 0)], self.node[rows & (winner >= 0)]

    def has_rivals(self) -> bool:
        return bool((self.node != np.repeat(self.node[self.begin[:-1]], self.size)).any())

    def outside(self, members: Array | None, row: Array, set_of: Array, node: Array) -> RowRiskSets:
        return RowRiskSets(Rows(self.begin, self.node), members, self._source)

    def _kept(self, values: Array, nothing: float) -> Array:
        if self.left_out is not None:
            values = values.copy()
            values[self.left_out] = nothing
        return values

    def _scaled(self, value: Array, target: Array | None) -> Array:
        return value if target is None else value * target[self.node]
