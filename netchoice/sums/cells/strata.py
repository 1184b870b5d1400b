"""The strata of risk sets that are recorded as cells.

Each kind of candidate gets a run of moments of its own, which only its own spells cover. A stratum
is then an ordinary set of cells, and `CellRiskSets` sums it. With 9 moments, a spell [4, 9) of
kind 2 becomes [22, 27), and the stratum of that kind in a set of moment 5 has the moment 23.
"""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from netchoice._arrays import group_order
from netchoice._kernel import kernel
from netchoice._types import Array
from netchoice.sums.blocks import Block
from netchoice.sums.cells.layout import CellLayout, Corrections, Spells
from netchoice.sums.cells.risk_sets import CellRiskSets
from netchoice.sums.design import NotSmooth
from netchoice.sums.strata import Strata

R = TypeVar("R", Spells, Corrections)
#: With more kinds times sets than this in one batch, the candidates are listed instead.
MAX_PLACES = 400_000_000


class CellStrata(Strata):
    """The strata of a block with this `layout`, given the kind of each of its rows or -1.

    It raises `NotSmooth` if a cell's kind changes with age, or if there are too many kinds.
    """

    def __init__(self, layout: CellLayout, block: Block, kind_of_row: Array) -> None:
        n_cells, n_sets, n_kinds = len(layout.low), len(layout.moment), int(kind_of_row.max()) + 1
        at_knots = kind_of_row[: n_cells * layout.n_knots].reshape(n_cells, -1)
        if (at_knots != at_knots[:, :1]).any() or n_kinds * n_sets > MAX_PLACES:
            raise NotSmooth
        kind = np.ascontiguousarray(at_knots[:, 0])
        spells = _only(layout.spells, kind[layout.spells.cell] >= 0)
        set_of, corrections = _one_cell_each(layout, kind)
        is_member = np.full(len(block.set), block.lists is not None)
        self._member_row = block.chosen[is_member]

        # Count the candidates of each kind in each set, which says where the strata are.
        count = np.zeros((len(layout.time) + 1, n_kinds), np.int32)
        np.add.at(count, (spells.start, kind[spells.cell]), 1)
        np.add.at(count, (spells.stop, kind[spells.cell]), -1)
        count = count.cumsum(axis=0, dtype=np.int32)[layout.moment]
        corrected, members = (
            (set_of, kind[corrections.cell]),
            (block.set[is_member], kind_of_row[self._member_row]),
        )
        np.add.at(count, corrected, corrections.count)
        np.add.at(count, members, -1)
        self.begin = np.append(0, np.count_nonzero(count, axis=1).cumsum())
        self.kind = np.empty(self.begin[-1], np.int32)
        _number_strata(count, self.kind)
        of_corrections, of_members = count[corrected], count[members]
        self._member_row, self._member = (
            x[of_members >= 0] for x in (self._member_row, of_members)
        )

        # Without ages a sum changes only where a spell begins or ends, so other moments are merged.
        moment = np.repeat(layout.moment, np.diff(self.begin))
        length = len(layout.time) + 1
        start, stop = (kind[spells.cell] * length + x for x in (spells.start, spells.stop))
        place, is_kept = self.kind * length + moment, np.zeros(n_kinds * length, bool)
        is_kept[start] = is_kept[stop] = is_kept[::length] = True
        if layout.n_knots > 1:
            is_kept[place] = True
        number = is_kept.cumsum(dtype=np.int32) - np.int32(1)
        time = np.append(layout.time, layout.time[-1])[np.flatnonzero(is_kept) % length]

        corrections = _only(corrections, of_corrections >= 0)
        begin, order = group_order(of_corrections[of_corrections >= 0], len(self.kind))
        by_stratum = layout._replace(
            spells=spells._replace(start=number[start], stop=number[stop]),
            corrections=_only(corrections, order)._replace(begin=begin),
            moment=number[place].astype(np.intp),
            time=time,
            parent=layout.parent[:0],
            chooser=np.zeros(len(self.kind), np.int8),
        )
        self._cells = CellRiskSets(by_stratum, len(kind_of_row))

    @property
    def nbytes(self) -> int:
        return self._cells.nbytes + self.kind.nbytes + self.begin.nbytes

    def sums(self, values: Array) -> Array:
        sums = np.empty((len(values), len(self.kind)))
        for total, x in zip(sums, values, strict=True):
            total[:] = self._cells.plain_sum(x, None)
            np.subtract.at(total, self._member, x[self._member_row])
        return sums

    def by_row(self, weight: Array) -> Array:
        members = np.bincount(self._member_row, weight[self._member], self._cells.n_rows)
        return self._cells.by_row(weight) - members


def _only(records: R, kept: Array) -> R:
    """Return some of the spells or corrections. Their empty fields stay empty."""
    return type(records)(*(x[kept] if len(x) else x for x in records))


def _one_cell_each(layout: CellLayout, kind: Array) -> tuple[Array, Corrections]:
    """Write a move out of a parent cell as two corrections, and return each one's set too."""
    begin, cell, count, _, age = layout.corrections
    set_of = np.repeat(np.arange(len(begin) - 1), np.diff(begin))
    first_altered = len(kind) - len(layout.parent)
    moved = np.flatnonzero(cell >= first_altered)
    parent = layout.parent[cell[moved] - first_altered].astype(cell.dtype)
    cell, count = np.append(cell, parent), np.append(count, -count[moved])
    age = np.append(age, age[moved]) if len(age) else age
    kept, none = kind[cell] >= 0, np.empty(0, np.int32)
    return np.append(set_of, set_of[moved])[kept], _only(
        Corrections(none, cell, count, none, age), kept
    )


@kernel
def _number_strata(count: Array, kind: Array) -> None:
    """Replace each `count` above 0 by the number of its stratum, and the others by -1."""
    stratum = 0
    for s in range(count.shape[0]):
        for k in range(count.shape[1]):
            if count[s, k]:
                count[s, k], kind[stratum] = stratum, k
                stratum += 1
            else:
                count[s, k] = -1
