"""A network as plain arrays: what every later stage works on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from netchoice._types import Array


@dataclass(frozen=True)
class Timeline:
    """The edges that count, in order, between numbered nodes.

    A *step* is a group of simultaneous edges: one distinct time, or one row when ties are
    ordered or random. "Before" always means "at an earlier step".

    Nodes that can be chosen are numbered ``0 .. n_targets - 1`` in the order in which they
    become candidates, so those present at any time are a prefix. The choosers of a bipartite
    network follow them. Outside links all come from one such extra node.

    Attributes
    ----------
    source, target, step : ndarray of int32
        For each edge: the chooser, the other end and the step. Sorted by step, and within a
        step by source and target, so that the order of the user's rows leaves no trace.
    time : ndarray of float64
        For each step, its time in ticks. Whole-number times and dates give whole numbers of
        the largest tick that fits them all, so that a difference of two times is exact.
    entry : ndarray of int32
        For each node that can be chosen, the first step at which it is a candidate, or the
        number of steps if that comes after the last edge. Never decreasing.
    birth : ndarray of float64
        For each node that can be chosen, its arrival or else its first edge, in ticks. Never
        decreasing.
    n_nodes : int
        Nodes of both sides.
    ticks_per_unit : float
        An age is ``(time - birth) / ticks_per_unit``.
    directed, repeats : bool
        As in `TemporalNetwork`.
    end, departure : ndarray of float64, optional
        For each edge, and for each node that can be chosen, the time in ticks from which it is
        gone; infinite if it stays.
    pairs : bool
        Nobody chose: an edge is the choice of a pair, so both its ends must be candidates.
    lists : bool
        A chooser's edges of one step are one unordered list.
    group : ndarray of int32, optional
        For each node, the group outside which it does not choose.
    source_absent : ndarray of bool, optional
        For each pair of a bipartite network, whether its source is not present.
    """

    source: NDArray[np.int32]
    target: NDArray[np.int32]
    step: NDArray[np.int32]
    time: NDArray[np.float64]
    entry: NDArray[np.int32]
    birth: NDArray[np.float64]
    n_nodes: int
    ticks_per_unit: float
    directed: bool
    repeats: bool
    end: NDArray[np.float64] | None = None
    departure: NDArray[np.float64] | None = None
    pairs: bool = False
    lists: bool = False
    group: NDArray[np.int32] | None = None
    source_absent: NDArray[np.bool_] | None = None

    @property
    def n_targets(self) -> int:
        """The number of nodes that can be chosen at some time."""
        return len(self.entry)

    @cached_property
    def exit(self) -> NDArray[np.int32]:
        """For each node that can be chosen, the first step at which it is no longer a candidate."""
        if self.departure is None:
            return np.full(self.n_targets, len(self.time), np.int32)
        return np.maximum(np.searchsorted(self.time, self.departure), self.entry).astype(np.int32)

    @property
    def groups(self) -> NDArray[np.int32]:
        """`group`, which is 0 where there is none."""
        return np.zeros(self.n_nodes, np.int32) if self.group is None else self.group

    @property
    def edge_groups(self) -> NDArray[np.int32]:
        """The group of each edge; -1 for one between groups."""
        group = self.groups[self.source]
        return np.where(group == self.groups[self.target], group, -1)

    @property
    def is_choice(self) -> NDArray[np.bool_]:
        """For each edge, whether what it chose was a candidate."""
        early, late = self._absent()
        return ~(early | late)

    def absences(self, who: str = "target") -> dict[str, int]:
        """Count the edges that are not choices, by reason. `who` is what they chose."""
        (early, late), who = self._absent(), "an end" if self.pairs else who
        return {
            f"{who} not yet a candidate": int(early.sum()),
            f"{who} has departed": int((late & ~early).sum()),
        }

    def _absent(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        early, late = self.step < self.entry[self.target], self.step >= self.exit[self.target]
        if self.source_absent is not None:
            early |= self.source_absent
        elif self.pairs:
            early |= self.step < self.entry[self.source]
            late |= self.step >= self.exit[self.source]
        return early, late


def first_steps(times: Array, arrival: Array, lists: bool) -> NDArray[np.intp]:
    """The first of the steps with these `times` at which a node of each `arrival` is a candidate.

    A list cannot name a node that arrives at its own time.
    """
    return np.searchsorted(times, arrival, side="right" if lists else "left")
