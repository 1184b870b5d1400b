"""The arrays that tell a scan which candidates to visit, and when."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.features.graph import Graph, Walks
from netchoice.features.running import Running

_NONE = np.empty(0, np.int32)


class Replay(NamedTuple):
    """What happens to the rows of a group as the sets go by. It is empty if nothing does.

    Before set s, entries ``begin[s]`` to ``begin[s + 1]`` put a `row` in another `cell`, which is
    -1 for an absent node. The set has the first ``width[s]`` rows, and its choices picked the rows
    ``picked[first_pick[s]:first_pick[s + 1]]``. `row_of` has each node's row, or -1.
    """

    begin: Array = _NONE
    row: Array = _NONE
    cell: Array = _NONE
    width: Array = _NONE
    first_pick: Array = _NONE
    picked: Array = _NONE
    row_of: Array = _NONE
    chooser: Array = _NONE
    step: Array = _NONE


class Groups(NamedTuple):
    """Rows in groups, each of which is summed at `n_instants` *instants*.

    Group g has the rows ``begin[g]`` to ``begin[g + 1]``, each with its `cell`, `node` and counts
    of walks in `pair`; the last two may be empty. An instant has the chooser of its `set`, and
    lies `later` ticks after that set's time.
    """

    begin: Array
    cell: Array
    node: Array
    pair: Array
    n_instants: int
    set: Array
    later: Array
    replay: Replay = Replay()


class Share(NamedTuple):
    """What some `groups` add to the sums of the sets, with a `sign`.

    Each run of `n_knots` instants gives a polynomial in time, for the sets `first` to `stop`.
    """

    groups: Groups
    n_knots: int
    first: Array
    stop: Array
    sign: float = 1.0


@dataclass(frozen=True)
class Scan:
    """The sets of some choices, as sums of `shares`.

    Attributes
    ----------
    choices, set : ndarray
        For each choice, its position among all and its set.
    first, time : ndarray
        For each set, the position of its first choice and its time.
    graph, walks, running
        What a replay counts its paths with.
    members : Share or None
        Takes the chosen out of their sets. A replay does that by itself.
    pair : ndarray
        The counts of the walks to each chosen node. A replay fills them in.
    cells : ndarray or slice
        The cells that its groups number from 0, among all. A few together stay in the cache.
    """

    shares: list[Share]
    choices: Array
    set: Array
    first: Array
    time: Array
    graph: Graph
    walks: Walks
    running: Running
    members: Share | None
    pair: Array
    cells: Array | slice

    @property
    def is_exact(self) -> bool:
        """Whether each set is one instant with just its own candidates, so that nothing cancels."""
        return self.members is None

    @property
    def every_share(self) -> list[Share]:
        """`shares`, and then `members`."""
        return self.shares + ([] if self.members is None else [self.members])

    @property
    def n_rows(self) -> int:
        """The rows of all instants."""
        return sum(len(share.groups.cell) * share.groups.n_instants for share in self.shares)

    @property
    def nbytes(self) -> int:
        groups = [share.groups for share in self.every_share]
        arrays = [x for group in groups for x in (*group[:-1], *group.replay)] + [
            *self.running[4:],
            self.cells,
        ]
        return sum(np.asarray(x).nbytes for x in arrays) + 4 * self.choices.nbytes
