"""The operators N for the candidates outside each list: its members are taken out of their set."""

from __future__ import annotations

from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.weights import OfStoredRows

#: A sum is ill-conditioned below this share of the members' weights, if those were interpolated
#: on their way in and are exact on their way out.
MISMATCH = 1e-3


class RowsOutside(OfStoredRows):
    """A row operator `whole`, in which the rows `members` have no weight."""

    def __init__(self, whole: Any, members: Array) -> None:
        self.whole, self.members = whole, members

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("whole"), name)

    def peak(self, utility: Array) -> Array:
        return self.whole.peak(self._without(utility, -np.inf))

    def weights(self, utility: Array, peak: Array) -> Array:
        return self.whole.weights(self._without(utility, -np.inf), peak)

    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        return self.whole.count(self._without(rows, False), nodes)

    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        return self.whole.offers(weight, self._without(rows, False), n_nodes)

    def _without(self, values: Array, nothing: float) -> Array:
        values = values.copy()
        values[self.members] = nothing
        return values


class CellsOutside(OfStoredRows):
    """A compressed operator `whole`, less each member: a `node` in a `row` and a `set`."""

    def __init__(self, whole: Any, row: Array, set_of: Array, node: Array) -> None:
        self.whole, self.row, self.set, self.node = whole, row, set_of, node

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("whole"), name)

    def total(self, weight: Array, fitness: Array | None = None) -> tuple[Array, Any]:
        (total, least), members = self.whole.total(weight, fitness), self._sum(weight, fitness)
        return total - members, least + MISMATCH * (self.n_knots > 1) * members

    def plain_sum(self, weight: Array, fitness: Array | None) -> Array:
        return self.whole.plain_sum(weight, fitness) - self._sum(weight, fitness)

    def by_set(self, weight: Array, x: Array, fitness: Array | None = None) -> Array:
        sums, own = self.whole.by_set(weight, x, fitness), self._scaled(weight[self.row], fitness)
        for total, term in zip(sums, x, strict=True):
            total -= np.bincount(self.set, own * term[self.row], self.n_sets)
        return sums

    def by_row(self, weight: Array, fitness: Array | None = None) -> Array:
        members = np.bincount(self.row, self._scaled(weight[self.set], fitness), self.n_rows)
        return self.whole.by_row(weight, fitness) - members

    def by_node(self, weight: Array, value: Array, n_nodes: int) -> Array:
        return self.whole.by_node(weight, value, n_nodes) - self._of_nodes(weight, value, n_nodes)

    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        return self.whole.count(rows, nodes) - self._sum(rows, nodes).astype(np.int64)

    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        return self.whole.offers(weight, rows, n_nodes) - self._of_nodes(weight, rows, n_nodes)

    def _sum(self, weight: Array, fitness: Array | None) -> Array:
        return np.bincount(self.set, self._scaled(weight[self.row], fitness), self.n_sets)

    def _of_nodes(self, weight: Array, value: Array, n_nodes: int) -> Array:
        return np.bincount(self.node, weight[self.set] * value[self.row], n_nodes)

    def _scaled(self, value: Array, fitness: Array | None) -> Array:
        return value if fitness is None else value * fitness[self.node]
