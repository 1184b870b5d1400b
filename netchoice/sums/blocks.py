"""What a method of summing hands to a likelihood: risk sets, with what happened in them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Terms
from netchoice.sums.risk_sets import ChoiceRiskSets, Ends, RateRiskSets


@dataclass(frozen=True)
class Block:
    """Some choices, with their risk sets.

    Attributes
    ----------
    risk_sets : ChoiceRiskSets
    terms : Terms
        The utility on the block's rows, which include those of the chosen.
    choices, set, chosen, target : ndarray of shape (n_choices,)
        For each choice: its position among all choices, its set, its row and its node.
    process : int
        The class of a mixture that the block belongs to.
    as_rows, exactly : callable, optional
        Rebuild any of the choices: with a row for each candidate, if they have none; and so that
        nothing is subtracted or interpolated, if their sums can be ill-conditioned.
    lists, members : ndarray, optional
        The number of each choice's list, and the rows of each set that are members of its list.
    sampling_offset : ndarray, optional
        The offset of each chosen row, if the choices are lists among sampled candidates.
    source : ndarray, optional
        The source of each chosen pair, if the risk sets tell the sources apart.
    """

    risk_sets: ChoiceRiskSets
    terms: Terms
    choices: Array
    set: Array
    chosen: Array
    target: Array
    process: int = 0
    as_rows: Callable[[Array], Iterator[Block]] | None = None
    exactly: Callable[[Array], Iterator[Block]] | None = None
    lists: Array | None = None
    members: Array | None = None
    sampling_offset: Array | None = None
    source: Array | None = None

    @property
    def rivals(self) -> ChoiceRiskSets:
        """The candidates that the chosen were compared with: for a list, those outside it."""
        if self.lists is None:
            return self.risk_sets
        return self.risk_sets.outside(self.members, self.chosen, self.set, self.target)

    @property
    def is_candidate(self) -> Array:
        """Whether each row is in the pool of the block's process."""
        return self.terms.offset > -np.inf

    @property
    def nbytes(self) -> int:
        per_choice = (self.choices, self.set, self.chosen, self.target)
        return self.terms.nbytes + sum(array.nbytes for array in per_choice)

    def singly(self) -> Block:
        """Return the same choices, each made among all candidates even if it is in a list."""
        if self.lists is None:
            return self
        as_rows, exactly = (way and partial(_singly, way) for way in (self.as_rows, self.exactly))
        return replace(self, lists=None, as_rows=as_rows, exactly=exactly)


def _singly(rebuild: Callable[[Array], Iterator[Block]], choices: Array) -> Iterator[Block]:
    return map(Block.singly, rebuild(choices))


class PartInfo(NamedTuple):
    """What building a part of the choices showed.

    Attributes
    ----------
    choices, set, chosen : ndarray
        As in `Block`, whether or not any process can make the choice.
    candidates : ndarray
        How many candidates each row stands for: none, if it fails the specification's condition.
    sizes : callable
        Counts the candidates of each set.
    ranges, totals : list of ndarray
        For each process and row of its matrix: the largest change within a choice, or a little
        more; and the sum of its sizes among the chosen.
    """

    choices: Array
    set: Array
    chosen: Array
    candidates: Array
    sizes: Callable[[], Array]
    ranges: list[Array]
    totals: list[Array]


@dataclass
class ChoicePart:
    """The `blocks` of one batch of choices. In `memo`, a pass can leave work for the next."""

    blocks: list[Block]
    info: PartInfo
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        distinct = {id(block.risk_sets): block.risk_sets.nbytes for block in self.blocks}
        return sum(distinct.values()) + sum(block.nbytes for block in self.blocks)


@dataclass
class RatePart:
    """One stretch of a rate's time at risk.

    Attributes
    ----------
    risk_sets : RateRiskSets
    exposure : float
        The ticks at risk of all candidates together.
    low, high : ndarray
        The extremes of each row of the utility's matrix.
    exactly : callable, optional
        Gives the same time in risk sets without subtraction, which tell the nodes apart at the
        ends that it is given. It raises `Cancelled` if those would be too large.
    """

    risk_sets: RateRiskSets
    exposure: float
    low: Array
    high: Array
    exactly: Callable[[Ends], Iterator[RateRiskSets]] | None = None

    @property
    def nbytes(self) -> int:
        return self.risk_sets.nbytes
