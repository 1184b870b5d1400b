"""Which free effects some choices identify, and which are unbounded."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from netchoice._types import Array
from netchoice.effects.given import Identification
from netchoice.likelihood.logit import Logit, counts
from netchoice.sums.blocks import ChoicePart
from netchoice.sums.parts import Parts

#: Nodes from which to look for the main body of nodes.
MAX_ROOTS = 8


@dataclass(frozen=True, kw_only=True)
class ChoiceIdentification(Identification):
    """The `Identification` of choices, in some `parts`.

    A node that is chosen whenever it can be has no finite effect. In the limit those choices are
    `certain`, so they get a `frequency` of 0. That may leave another such node, of a lower rank.
    """

    parts: Parts[ChoicePart]
    certain: Array
    frequency: Array
    sees_scale: bool

    @classmethod
    def of(
        cls, logit: Logit, target: Array, certain: Array, n_nodes: int, sees_scale: bool
    ) -> ChoiceIdentification:
        """Work it out, given the choices that are `certain` because they passed nobody over."""
        parts = logit.parts
        whole = np.ones(len(target)) if logit.frequency is None else logit.frequency
        seen = _offered(parts, whole * ~certain, n_nodes) > 0
        n_groups = 0 if sees_scale else _n_groups(parts, (whole > 0) & ~certain, seen)
        rank = np.zeros(n_nodes, np.int64)
        while True:
            left = whole * ~certain
            chosen = np.bincount(target, left, n_nodes)
            always = (chosen > 0) & (chosen >= _offered(parts, left, n_nodes) * (1 - 1e-12))
            if not always.any():
                break
            rank += always | (rank > 0)
            certain = certain | always[target]
        return cls(
            seen,
            chosen,
            rank,
            n_groups,
            parts=parts,
            certain=certain,
            frequency=left,
            sees_scale=sees_scale,
        )

    def outliers(self) -> tuple[Array, Array]:
        """Mark the nodes that are infinitely fitter than most, and those infinitely less fit.

        Factors have a finite ratio only if each node beats the other, directly or through
        others (Ford, "Solution of a ranking problem from binary comparisons"). The search drifts
        toward such a limit by itself, so this matters only for what is reported.
        """
        if self.sees_scale:
            return super().outliers()
        unplaced, best = self.n_chosen > 0, (np.zeros(len(self.seen), bool),) * 2
        for _ in range(MAX_ROOTS):
            if unplaced.sum() <= (best[0] & best[1]).sum():
                break
            root = np.flatnonzero(unplaced)[unplaced.sum() // 2]
            above, below = (self._closure(root, step) for step in (_winners, _losers))
            unplaced &= ~(above & below)
            if (above & below).sum() > (best[0] & best[1]).sum():
                best = above, below
        return self.unbounded | (best[0] & ~best[1]), best[1] & ~best[0]

    def _closure(self, root: int, step: Callable[..., Iterator[tuple[Array]]]) -> Array:
        members, used = np.arange(len(self.seen)) == root, self.frequency > 0
        while ((found := self.parts.sum(step, used, members)[0] > 0) & ~members).any():
            members = members | found
        return members


def _winners(part: ChoicePart, used: Array, members: Array) -> Iterator[tuple[Array]]:
    """How often each node was chosen over one of the `members`."""
    block = part.blocks[0]
    met = block.rivals.count(block.is_candidate, members)[block.set] > 0
    yield (np.bincount(block.target[met & used[block.choices]], minlength=len(members)),)


def _losers(part: ChoicePart, used: Array, members: Array) -> Iterator[tuple[Array]]:
    """How often each node was a candidate when one of the `members` was chosen."""
    block = part.blocks[0]
    won = np.bincount(
        block.set, members[block.target] & used[block.choices], block.risk_sets.n_sets
    )
    yield (block.rivals.offers(won, block.is_candidate, len(members)),)


def _offered(parts: Parts[ChoicePart], frequency: Array, n_nodes: int) -> Array:
    """How often each node was a candidate."""
    return parts.sum(_count_offers, frequency, n_nodes)[0]


def _count_offers(part: ChoicePart, frequency: Array, n_nodes: int) -> Iterator[tuple[Array]]:
    block = part.blocks[0]
    count = counts(block, frequency)
    if block.lists is not None:
        # A list offers each candidate once, however many members it has.
        lists = block.lists - block.lists[0]
        count = count / np.maximum(np.bincount(lists, count > 0), 1)[lists]
    per_set = np.bincount(block.set, count, block.risk_sets.n_sets)
    yield (block.risk_sets.offers(per_set, block.is_candidate, n_nodes),)


def _n_groups(parts: Parts[ChoicePart], used: Array, seen: Array) -> int:
    """The number of groups of nodes that never compete."""
    group = np.arange(len(seen))
    for a, b in parts.map(_rivals, used, len(seen)):
        links = coo_matrix((np.ones(len(a)), (group[a], group[b])), shape=(len(seen),) * 2)
        group = connected_components(links, directed=False)[1][group]
    return len(np.unique(group[seen]))


def _rivals(part: ChoicePart, used: Array, n_nodes: int) -> tuple[Array, Array]:
    block = part.blocks[0]
    chosen = np.full(block.risk_sets.n_sets, -1)
    chosen[block.set[used[block.choices]]] = block.target[used[block.choices]]
    return block.risk_sets.rivals(chosen, block.is_candidate, n_nodes)
