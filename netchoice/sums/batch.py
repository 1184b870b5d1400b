"""A batch of choices, with the features of all their candidates as rows or as cells."""

from collections.abc import Sequence
from dataclasses import dataclass

from netchoice._types import Array, Columns
from netchoice.sums.cells.layout import CellLayout
from netchoice.sums.rows.layout import Rows


@dataclass(frozen=True)
class Batch:
    """The whole sets of some choices.

    Attributes
    ----------
    layout : Rows or CellLayout
    features : dict
        A row for each cell, or for each knot of each cell. With knots, a row for each chosen
        node follows.
    n_rows : int
        The length of the features.
    choices, set, chosen, target : ndarray
        For each choice: its position among all, its set, its row of features and its node.
    stands_for : ndarray, optional
        The number of candidates that each row stands for, if that is not 1.
    source : ndarray, optional
        The source of each row, if the candidates are pairs and each has a row.
    lists, members, sampling_offset : ndarray, optional
        As in `Block`, if the choices are lists.
    other_ends : list of dict
        For undirected pairs, the features with the two ends swapped, if that changes any.
    """

    layout: Rows | CellLayout
    features: Columns
    n_rows: int
    choices: Array
    set: Array
    chosen: Array
    target: Array
    stands_for: Array | None = None
    source: Array | None = None
    lists: Array | None = None
    members: Array | None = None
    other_ends: Sequence[Columns] = ()
    sampling_offset: Array | None = None
