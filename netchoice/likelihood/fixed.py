"""Free node effects: which of them the data identify, and which are unbounded."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from netchoice._types import Array
from netchoice.likelihood.effects import NodeEffects
from netchoice.likelihood.logit import counts
from netchoice.likelihood.parts import Part, Parts


class FixedEffects(NodeEffects):
    """The likelihood with a free fitness for each node.

    A node that is chosen whenever it can be has no finite fitness. In the limit those choices
    are certain, so they are set aside; that may leave another such node.

    Attributes
    ----------
    unbounded : ndarray of bool
    seen : ndarray of bool
        The nodes that ever had a rival, so that the data say something about them.
    certain : ndarray of bool
        The choices that are set aside.
    """

    def __init__(
        self,
        parts: Parts,
        frequency: Array | None,
        target: Array,
        size: Array,
        n_nodes: int,
        sees_scale: bool,
    ) -> None:
        whole = np.ones(len(target)) if frequency is None else frequency
        self.certain = size == 1
        self.seen = _offered(parts, whole * ~self.certain, n_nodes) > 0
        self.n_profiled = int(self.seen.sum())
        if not sees_scale:
            self.n_profiled -= _n_groups(parts, (whole > 0) & ~self.certain, self.seen)
        self.unbounded = np.zeros(n_nodes, bool)
        while True:
            left = whole * ~self.certain
            chosen = np.bincount(target, left, n_nodes)
            always = (chosen > 0) & (chosen >= _offered(parts, left, n_nodes) * (1 - 1e-12))
            if not always.any():
                break
            self.unbounded |= always
            self.certain = self.certain | always[target]
        super().__init__(parts, len(target), left, n_nodes)
        self.start = (chosen > 0).astype(np.float64)

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        log_p, scores = super().by_choice(params)
        log_p[self.certain], scores[self.certain] = 0.0, 0.0
        return log_p, scores


def _offered(parts: Parts, frequency: Array, n_nodes: int) -> Array:
    """How often each node was a candidate."""
    return parts.sum(_count_offers, frequency, n_nodes)[0]


def _count_offers(part: Part, frequency: Array, n_nodes: int) -> Iterator[tuple[Array]]:
    block = part.blocks[0]
    per_set = np.bincount(block.set, counts(block, frequency), block.operator.n_sets)
    yield (block.operator.offers(per_set, block.terms.offset > -np.inf, n_nodes),)


def _n_groups(parts: Parts, used: Array, seen: Array) -> int:
    """The number of groups of nodes that never compete, each of which has a scale of its own."""
    group = np.arange(len(seen))
    for a, b in parts.map(_rivals, used, len(seen)):
        links = coo_matrix((np.ones(len(a)), (group[a], group[b])), shape=(len(seen),) * 2)
        group = connected_components(links, directed=False)[1][group]
    return len(np.unique(group[seen]))


def _rivals(part: Part, used: Array, n_nodes: int) -> tuple[Array, Array]:
    block = part.blocks[0]
    chosen = np.full(block.operator.n_sets, -1)
    chosen[block.set[used[block.choices]]] = block.target[used[block.choices]]
    return block.operator.rivals(chosen, block.terms.offset > -np.inf, n_nodes)
