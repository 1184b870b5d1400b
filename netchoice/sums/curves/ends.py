"""The curves at one end of some links: that of each node, and then the sum of each kind."""

from __future__ import annotations

import numpy as np

from netchoice._types import Array
from netchoice.sums.curves.meshes import MeshPieces, stretches
from netchoice.sums.curves.polynomials import (
    FROM_POINTS,
    CurveSet,
    Stretches,
    Tree,
    add_to_intervals,
    transformed,
)
from netchoice.sums.time.pieces import TimeAxis


class EndCurves:
    """The vertices of an end, given the `pieces` of its spells and each spell's `node` and `kind`.

    The pieces of a kind are the leaves of a tree: they end wherever a piece of a member does.
    """

    def __init__(
        self,
        pieces: MeshPieces,
        axis: TimeAxis,
        node: Array,
        kind: Array,
        n_nodes: int,
        n_kinds: int,
    ) -> None:
        self.pieces, self.node, self.n_nodes = pieces, node[pieces.cell], n_nodes
        ends, place = np.unique(np.append(*pieces.stretches[:2]), return_inverse=True)
        kinds = np.tile(kind[pieces.cell].astype(np.int64), 2)
        keys, place = np.unique(kinds * len(ends) + place, return_inverse=True)
        first, last = np.split(place, 2)
        comes, goes = (np.bincount(x, minlength=len(keys)) for x in (first, last))
        held = np.flatnonzero(np.cumsum(comes - goes))
        self._leaf_ranges = np.searchsorted(held, first), np.searchsorted(held, last)
        self.leaves = stretches(axis, *(ends[keys[x] % len(ends)] for x in (held, held + 1)))
        vertex = np.append(self.node, n_nodes + keys[held] // max(len(ends), 1))
        self._begin = np.searchsorted(vertex, np.arange(n_nodes + n_kinds + 1))
        self._stretches = Stretches(*map(np.append, pieces.stretches, self.leaves))

    def curves(self, of_nodes: Array, factors: Array | None) -> CurveSet:
        """Return all curves, given the coefficients `of_nodes` and any `factors` by node."""
        if factors is not None:
            padded = np.append(factors, np.ones(self.n_nodes - len(factors)))
            of_nodes = of_nodes * padded[self.node, None, None]
        tree = Tree(self.leaves, of_nodes.shape[1])
        self._exchange(of_nodes, tree, False)
        of_kinds = transformed(tree.at_leaves(), FROM_POINTS)
        return CurveSet(self._begin, self._stretches, np.concatenate([of_nodes, of_kinds]))

    def by_node(self, curves: CurveSet, entry: Array, power_sums: Array) -> Array:
        """Return each node's integrals, given the `power_sums` of what multiplies the `curves`.

        Sum d is that of the entry ``entry[d]`` of the curves.
        """
        of_nodes, of_kinds = np.split(power_sums, [len(self.node)])
        tree = Tree.of_weights(self.leaves, transformed(of_kinds, FROM_POINTS.T))
        self._exchange(of_nodes, tree, True)
        by_piece = np.einsum("pdr,pdr->dp", curves.coefficients[: len(self.node), entry], of_nodes)
        return np.column_stack([np.bincount(self.node, x, self.n_nodes) for x in by_piece])

    def _exchange(self, coefficients: Array, tree: Tree, back: bool) -> None:
        of_nodes = CurveSet(self._begin, self.pieces.stretches, coefficients)
        add_to_intervals(of_nodes, *self._leaf_ranges, self.leaves, tree.values, back)
