"""Risk sets whose candidates are divided into *strata* by their values z of a few terms.

Within a stratum, a change b in the coefficients of those terms multiplies every weight by the same
exp(z'b). So the sums by stratum at one point give a set's sums for any such change, which is what
random slopes need. With z = reciprocal, a set of a million candidates has two strata.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from netchoice._types import Array, narrowed
from netchoice.sums.blocks import Block
from netchoice.sums.rows.kernels import gram
from netchoice.sums.rows.risk_sets import RowRiskSets
from netchoice.sums.stored import StoredRows


class Strata(Protocol):
    """Set s has the strata ``begin[s]`` to ``begin[s + 1]``. The `kind` of each numbers its z.

    No stratum is empty, and none holds a member of its set's list.
    """

    begin: Array
    kind: Array

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that keeping them takes."""

    @abstractmethod
    def sums(self, values: Array) -> Array:
        """Add up each row of `values`, of shape (m, n_rows), into shape (m, n_strata)."""

    @abstractmethod
    def by_row(self, weight: Array) -> Array:
        """Return the transpose of `sums`, for a `weight` of each stratum."""


class RowStrata(Strata):
    """The strata of a block with a row for each candidate, with the `kind` of each row or -1."""

    def __init__(self, block: Block, kind: Array) -> None:
        rows, n_kinds = narrowed(block.rivals, RowRiskSets), int(kind.max()) + 1
        is_kept = kind >= 0
        if rows.left_out is not None:
            is_kept[rows.left_out] = False
        keys, stratum = np.unique(
            (rows.by_row(np.arange(rows.n_sets)) * n_kinds + kind)[is_kept], return_inverse=True
        )
        # The other rows go to one more stratum, which is then dropped.
        self._stratum = np.full(len(kind), len(keys))
        self._stratum[is_kept] = stratum
        self.begin = np.searchsorted(keys // n_kinds, np.arange(rows.n_sets + 1))
        self.kind = (keys % n_kinds).astype(np.int32)

    @property
    def nbytes(self) -> int:
        return self._stratum.nbytes + self.kind.nbytes + self.begin.nbytes

    def sums(self, values: Array) -> Array:
        return np.array([np.bincount(self._stratum, x, len(self.kind) + 1)[:-1] for x in values])

    def by_row(self, weight: Array) -> Array:
        return np.append(weight, 0.0)[self._stratum]


def kinds_of_rows(block: Block, columns: Array) -> tuple[Array, Array]:
    """Return each row's kind, or -1 if it is no candidate; and the z of each kind, as rows."""
    is_candidate = block.is_candidate
    kind = np.full(len(is_candidate), -1)
    kind[is_candidate], z = distinct_rows(block.terms.x[columns][:, is_candidate].T)
    return kind, z


def distinct_rows(matrix: Array) -> tuple[Array, Array]:
    """Number the distinct rows of a matrix, and return each row's number and those rows."""
    number = np.zeros(len(matrix), np.int64)
    for column in matrix.T:
        pairs = number * len(number) + np.unique(column, return_inverse=True)[1]
        number = np.unique(pairs, return_inverse=True)[1]
    distinct = np.empty((number.max(initial=-1) + 1, matrix.shape[1]))
    distinct[number] = matrix
    return number, distinct


class StrataSums(NamedTuple):
    """By stratum, the `sums` of w and then of w x, and by choice the `utility` of the chosen.

    Both are relative to each set's peak.
    """

    sums: Array
    utility: Array


@dataclass(frozen=True)
class StratifiedPart:
    """Part number `index`: a `block` with a linear utility, its `strata`, and each kind's `z`."""

    index: int
    block: Block
    strata: Strata
    z: Array

    @classmethod
    def of_rows(cls, index: int, block: Block, columns: Array) -> StratifiedPart:
        """Divide a block that lists its candidates, by the terms in these `columns`."""
        kind, z = kinds_of_rows(block, columns)
        return cls(index, block, RowStrata(block, kind), z)

    @property
    def nbytes(self) -> int:
        return self.block.nbytes + self.block.risk_sets.nbytes + self.strata.nbytes

    def sums(self, params: Array) -> StrataSums:
        """Sum the weights, and the weights times each term, by stratum."""
        block, (weight, utility) = self.block, self._weights(params)
        return StrataSums(self.strata.sums(np.vstack([weight, weight * block.terms.x])), utility)

    def second_moments(self, params: Array, rate: Array) -> Array:
        """Sum w x x' over all strata, of which each counts `rate` times."""
        return gram(self.block.terms.x, self._weights(params)[0] * self.strata.by_row(rate))

    def is_rough(self, params: Array) -> bool:
        """Say whether a sum has lost its digits, or the weights are badly interpolated."""
        total, least = narrowed(self.block.risk_sets, StoredRows).total(self._weights(params)[0])
        return not np.all(total >= least)

    def log_weights(self, params: Array) -> Array:
        """Return each row's utility less its set's peak, if the rows are candidates."""
        rows, utility = (
            narrowed(self.block.risk_sets, StoredRows),
            self.block.terms(params)[-1].utility,
        )
        return utility - rows.by_row(rows.peak(utility))

    def _weights(self, params: Array) -> tuple[Array, Array]:
        block, rows = self.block, narrowed(self.block.risk_sets, StoredRows)
        utility = block.terms(params)[-1].utility
        peak = rows.peak(utility)
        return rows.weights(utility, peak), utility[block.chosen] - peak[block.set]
