"""Free node effects, which maximise sum(log P): which are identified, and which unbounded."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from netchoice._types import Array
from netchoice.families.effects.profile import FOR_STEPS, Profile
from netchoice.likelihood.logit import counts
from netchoice.likelihood.parts import Part, Parts

#: Nodes from which to look for the main body of nodes.
MAX_ROOTS = 8


class FixedEffects(Profile):
    """The likelihood with a free fitness for each node.

    A node that is chosen whenever it can be has no finite fitness. In the limit those choices
    are certain, so they are set aside; that may leave another such node.

    Attributes
    ----------
    rank : ndarray of int
        Among the `unbounded` nodes, a higher rank beats a lower one for certain. The others have 0.
    n_groups : int
        Groups of nodes that never compete, each of which has a scale of its own.
    seen : ndarray of bool
        The nodes that ever had a rival, so that the data say something about them.
    certain : ndarray of bool
        The choices that are set aside: at first, those that passed nobody over.
    """

    def __init__(
        self,
        parts: Parts,
        frequency: Array | None,
        target: Array,
        certain: Array,
        n_nodes: int,
        sees_scale: bool,
    ) -> None:
        whole = np.ones(len(target)) if frequency is None else frequency
        self.certain = certain
        self.seen = _offered(parts, whole * ~self.certain, n_nodes) > 0
        self.n_groups = (
            0 if sees_scale else _n_groups(parts, (whole > 0) & ~self.certain, self.seen)
        )
        self.n_profiled = int(self.seen.sum()) - self.n_groups
        self.rank = np.zeros(n_nodes, np.int64)
        while True:
            left = whole * ~self.certain
            chosen = np.bincount(target, left, n_nodes)
            always = (chosen > 0) & (chosen >= _offered(parts, left, n_nodes) * (1 - 1e-12))
            if not always.any():
                break
            self.rank += always | self.unbounded
            self.certain = self.certain | always[target]
        super().__init__(parts, len(target), left, n_nodes)
        self.start = (chosen > 0).astype(np.float64)
        self._target, self._sees_scale = target, sees_scale

    @property
    def unbounded(self) -> Array:
        """Which nodes are chosen whenever they can be."""
        return self.rank > 0

    def outliers(self) -> tuple[Array, Array]:
        """The nodes infinitely fitter than the main body of nodes, and infinitely less fit.

        Fitnesses have a finite ratio only if each node beats the other, directly or through
        others (Ford, "Solution of a ranking problem from binary comparisons"). The search drifts
        toward such a limit by itself, so this matters only for what is reported.
        """
        if self._sees_scale:
            return self.unbounded, np.zeros(self.n_nodes, bool)
        used = np.greater(self.frequency, 0)  # type: ignore[arg-type]
        n_chosen = np.bincount(self._target[used], minlength=self.n_nodes)
        unplaced, best = n_chosen > 0, (np.zeros(self.n_nodes, bool),) * 2
        for _ in range(MAX_ROOTS):
            if unplaced.sum() <= (best[0] & best[1]).sum():
                break
            root = np.flatnonzero(unplaced)[unplaced.sum() // 2]
            above, below = (self._closure(root, used, step) for step in (_winners, _losers))
            unplaced &= ~(above & below)
            if (above & below).sum() > (best[0] & best[1]).sum():
                best = above, below
        return self.unbounded | (best[0] & ~best[1]), best[1] & ~best[0]

    def _closure(self, root: int, used: Array, step: Callable[..., Any]) -> Array:
        members = np.arange(self.n_nodes) == root
        while ((found := self.parts.sum(step, used, members)[0] > 0) & ~members).any():
            members = members | found
        return members

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        log_p, scores = super().by_choice(params)
        log_p[self.certain], scores[self.certain] = 0.0, 0.0
        return log_p, scores

    def information_at_mean(self, params: Array, counted: Array) -> Array:
        """The profile's information if the sum of the `counted` fitnesses could not change."""
        quadratic, state, response = self.profile(params, True, FOR_STEPS)
        slope = state.level * state.free * counted
        give = self.divide(state, slope[None], FOR_STEPS, np.zeros((1, len(slope))), state.free)[0][
            0
        ]
        return quadratic.information + np.outer(response @ slope, response @ slope) / (give @ slope)


def _winners(part: Part, used: Array, members: Array) -> Iterator[tuple[Array]]:
    """How often each node was chosen over one of the `members`."""
    block = part.blocks[0]
    met = block.rivals.count(block.terms.offset > -np.inf, members)[block.set] > 0
    yield (np.bincount(block.target[met & used[block.choices]], minlength=len(members)),)


def _losers(part: Part, used: Array, members: Array) -> Iterator[tuple[Array]]:
    """How often each node was a candidate when one of the `members` was chosen."""
    block = part.blocks[0]
    won = np.bincount(block.set, members[block.target] & used[block.choices], block.operator.n_sets)
    yield (block.rivals.offers(won, block.terms.offset > -np.inf, len(members)),)


def _offered(parts: Parts, frequency: Array, n_nodes: int) -> Array:
    """How often each node was a candidate."""
    return parts.sum(_count_offers, frequency, n_nodes)[0]


def _count_offers(part: Part, frequency: Array, n_nodes: int) -> Iterator[tuple[Array]]:
    block = part.blocks[0]
    count = counts(block, frequency)
    if block.lists is not None:
        # A list offers each candidate once, however many members it has.
        lists = block.lists - block.lists[0]
        count = count / np.maximum(np.bincount(lists, count > 0), 1)[lists]
    per_set = np.bincount(block.set, count, block.operator.n_sets)
    yield (block.operator.offers(per_set, block.terms.offset > -np.inf, n_nodes),)


def _n_groups(parts: Parts, used: Array, seen: Array) -> int:
    """The number of groups of nodes that never compete."""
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
