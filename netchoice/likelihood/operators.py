"""The matrix N of candidates by set and cell, as something to multiply by.

Both operators take values by *row* of a batch's features. `fitness`, where given, is a further
factor for each node.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from netchoice._types import Array
from netchoice.choices.compressed.runs import split_runs
from netchoice.choices.layout import N_KNOTS, TO_CHEBYSHEV, CompressedSets, Rows, may_hide
from netchoice.formula.steepness import Argument
from netchoice.likelihood.kernels.corrections import (
    corrections_by_set,
    corrections_transposed,
    less_parents,
    sort_corrections,
    take_from_parents,
)
from netchoice.likelihood.kernels.polynomials import stretch_in_place, times_matrix
from netchoice.likelihood.kernels.rows import largest_by_set, subtract_by_set, sum_by_set
from netchoice.likelihood.kernels.spells import sort_spells, spells_by_moment, spells_transposed
from netchoice.likelihood.outside import CellsOutside, RowsOutside
from netchoice.likelihood.weights import OfStoredRows, linked_rivals

#: A sum is ill-conditioned below this share of its strangers' sum: the rest was subtracted.
CANCELLED = 1e-5

#: So it is if the last Chebyshev terms of its weights exceed this share of it. The
#: error of a smooth weight is about a hundredth of those terms.
ROUGH = 2e-8

#: So it is below this, since it shares its scale with other sets.
UNDERFLOW = 1e-150

_POWERS = [chebyshev.cheb2poly(unit) for unit in np.eye(N_KNOTS)]
_TO_POWERS = np.array([np.pad(row, (0, N_KNOTS - len(row))) for row in _POWERS])

#: From values at the knots to the coefficients of powers; its transpose; and to the last two terms.
FROM_KNOTS = np.ascontiguousarray(TO_CHEBYSHEV.T @ _TO_POWERS)
TO_KNOTS = np.ascontiguousarray(FROM_KNOTS.T)
TO_TAIL = np.ascontiguousarray(TO_CHEBYSHEV[-2:].T)
_NO_FITNESS = np.empty(0)
_NO_NODES = "The kernels check no bounds, and these sets were not recorded by node."


class RowOperator(OfStoredRows):
    """N for sets that are listed row by row."""

    def __init__(self, rows: Rows) -> None:
        self.begin, self.node = rows
        self.size = np.diff(self.begin)
        self.n_sets, self.n_rows = len(self.size), int(self.begin[-1])
        self.nbytes = self.node.nbytes + 2 * self.begin.nbytes

    def centred(self, x: Array, chosen: Array, set_of: Array) -> Array:
        """`x` less a value near the chosen one in each set, so that variances keep their digits."""
        centre = np.zeros((len(x), self.n_sets))
        centre[:, set_of] = x[:, chosen]
        return subtract_by_set(self.begin, x, centre)

    def peak(self, utility: Array) -> Array:
        """For each set, a bound on its utilities."""
        return largest_by_set(self.begin, utility)

    def weights(self, utility: Array, peak: Array) -> Array:
        """The exponential of each row's utility less its set's peak."""
        relative = subtract_by_set(self.begin, utility[None], peak[None])[0]
        return np.exp(relative, out=relative)

    def total(self, weight: Array, fitness: Array | None = None) -> tuple[Array, Any]:
        """The sum of `weight` over each set, and the least sum that would be well-conditioned."""
        return np.add.reduceat(self._scaled(weight, fitness), self.begin[:-1]), 0.0

    def plain_sum(self, weight: Array, fitness: Array | None) -> Array:
        """The first result of `total`."""
        return self.total(weight, fitness)[0]

    def by_set(self, weight: Array, x: Array, fitness: Array | None = None) -> Array:
        """``N @ (weight * x)``, with a row for each row of `x`."""
        return sum_by_set(self.begin, self._scaled(weight, fitness), x)

    def by_row(self, weight: Array, fitness: Array | None = None) -> Array:
        """``N.T @ weight``."""
        return self._scaled(np.repeat(weight, self.size), fitness)

    def by_node(self, weight: Array, value: Array, n_nodes: int) -> Array:
        """For each node, the sum over the sets that hold it of `weight` times its `value`."""
        return np.bincount(self.node, np.repeat(weight, self.size) * value, n_nodes)

    def in_use(self, sets: Array) -> Array:
        """Whether each row describes a candidate of the `sets` that are true."""
        return np.repeat(sets, self.size)

    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        """For each set, its number of candidates in the `rows` and of the `nodes` that are true."""
        rows = rows if nodes is None else rows & nodes[self.node]
        return np.add.reduceat(rows, self.begin[:-1], dtype=np.int64)

    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        """`by_node` for the `rows` that are true, without the rounding of interpolation."""
        return self.by_node(weight, rows, n_nodes)

    def rivals(self, chosen: Array, rows: Array, n_nodes: int) -> tuple[Array, Array]:
        """Pairs of nodes that link all the candidates of each set whose `chosen` is not -1."""
        winner = np.repeat(chosen, self.size)
        return winner[rows & (winner >= 0)], self.node[rows & (winner >= 0)]

    def has_rivals(self) -> bool:
        """Whether the rows of some set are not all one node."""
        return bool((self.node != np.repeat(self.node[self.begin[:-1]], self.size)).any())

    def outside(self, members: Array, chosen: Array, set_of: Array, target: Array) -> Any:
        """N without the rows `members`, of which each choice has one as `chosen`."""
        return RowsOutside(self, members)

    def interpolates(self, x: Array, tolerance: float) -> bool:
        """Whether `x` is smooth within every cell."""
        return True

    def may_hide(self, arguments: Sequence[Argument]) -> Any:
        """For each set, whether a function of the `arguments` may peak between its knots."""
        return False

    def _scaled(self, value: Array, fitness: Array | None) -> Array:
        return value if fitness is None else value * fitness[self.node]


class CompressedOperator(OfStoredRows):
    """N for sets that are recorded as spells and corrections; see `RowOperator` for the methods.

    With knots, the entries of N are the weights that interpolate each candidate's age.
    """

    def __init__(self, sets: CompressedSets, n_rows: int) -> None:
        self.n_knots, self.n_cells, self.n_rows = sets.n_knots, len(sets.low), n_rows
        self.moment, self.n_sets = sets.moment, len(sets.moment)
        self.parent = sets.parent
        self.n_moments, width = len(sets.time), sets.high - sets.low
        # Ages are kept below 1, for the range of their powers. A power of 2 divides exactly.
        unit, middle = 2.0 ** np.frexp(sets.high.max())[1], sets.low + width / 2
        self.stretch = np.divide(2 * unit, width, out=np.zeros(self.n_cells), where=width > 0)
        self.spells = sort_spells(sets.spells, sets.time, middle, unit)
        corrections, runs, self.order = split_runs(sets)
        self.corrections = sort_corrections(corrections, middle, unit)
        self.runs = (
            sort_spells(runs, sets.time[self.moment[self.order]], middle, unit)
            if len(runs.node)
            else None
        )
        # A run takes a stranger out of its cell, or moves a candidate into one of the last cells.
        self.sign = np.where(np.arange(self.n_cells) < self.n_cells - len(self.parent), -1.0, 1.0)[
            :, None
        ]
        arrays = (*self.spells, *self.corrections, *(self.runs or ()), self.moment, self.stretch)
        self.nbytes = sum(np.asarray(array).nbytes for array in arrays)

    def centred(self, x: Array, chosen: Array, set_of: Array) -> Array:
        return x - np.median(x[:, chosen[:: 1 + len(chosen) // 100]], axis=1)[:, None]

    def peak(self, utility: Array) -> Array:
        return np.full(self.n_sets, utility.max())

    def weights(self, utility: Array, peak: Array) -> Array:
        return np.exp(utility - peak[0])

    def total(self, weight: Array, fitness: Array | None = None) -> tuple[Array, Any]:
        strangers, corrections = self._sums(self._polynomials(weight), fitness)
        least = CANCELLED * abs(strangers) + UNDERFLOW
        if self.n_knots > 1:
            tail = self._tail(weight)
            # The usual case, where each cell's tail is small beside its own weights, needs no sum.
            if (tail > ROUGH * self._at_knots(weight).min(axis=1)).any():
                least += abs(np.add(*self._sums(tail[:, None], fitness))) / ROUGH
        return strangers + corrections, least

    def plain_sum(self, weight: Array, fitness: Array | None) -> Array:
        return np.add(*self._sums(self._polynomials(weight), fitness))

    def by_set(self, weight: Array, x: Array, fitness: Array | None = None) -> Array:
        # A part of a weight often lacks some of the parameters.
        zero = np.zeros(self.n_sets)
        sums = [self.plain_sum(weight * term, fitness) if term.any() else zero for term in x]
        return np.reshape(sums, (len(x), self.n_sets))

    def by_row(self, weight: Array, fitness: Array | None = None) -> Array:
        sums = np.zeros((self.n_cells, self.n_knots))
        self._transposed(weight, sums, _NO_FITNESS if fitness is None else fitness, False)
        if self.n_knots > 1:
            stretch_in_place(sums, self.stretch)
            sums = times_matrix(sums, TO_KNOTS, (0,) * N_KNOTS)
        return np.append(sums, np.zeros(self.n_rows - sums.size))

    def by_node(self, weight: Array, value: Array, n_nodes: int) -> Array:
        out = np.zeros(n_nodes)
        self._transposed(weight, self._polynomials(value), out, True)
        return out

    def in_use(self, sets: Array) -> Array:
        counts = np.zeros((self.n_cells, 1))
        self._transposed(sets.astype(np.float64), counts, _NO_FITNESS, False)
        used = np.repeat(counts > 0, self.n_knots)
        return np.append(used, np.zeros(self.n_rows - len(used), bool))

    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        counted = None if nodes is None else nodes * 1.0
        return np.add(*self._sums(self._constants(rows), counted)).astype(np.int64)

    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        out = np.zeros(n_nodes)
        self._transposed(weight, self._constants(rows), out, True)
        return out

    def rivals(self, chosen: Array, rows: Array, n_nodes: int) -> tuple[Array, Array]:
        return linked_rivals(self, chosen, rows, n_nodes)

    def has_rivals(self) -> bool:
        return True

    def outside(self, members: Array, chosen: Array, set_of: Array, target: Array) -> Any:
        return CellsOutside(self, chosen, set_of, target)

    def interpolates(self, x: Array, tolerance: float) -> bool:
        return self.n_knots == 1 or all(
            self._tail(term).max() <= tolerance * abs(term).max() for term in x
        )

    def may_hide(self, arguments: Sequence[Argument]) -> Any:
        if self.n_knots == 1 or not (cells := may_hide(arguments, self.n_cells)).any():
            return False
        return self.count(np.repeat(cells, self.n_knots)) > 0

    def _at_knots(self, value: Array) -> Array:
        return value[: self.n_cells * self.n_knots].reshape(self.n_cells, self.n_knots)

    def _constants(self, rows: Array) -> Array:
        return self._at_knots(rows)[:, :1].astype(np.float64)

    def _polynomials(self, value: Array) -> Array:
        if self.n_knots == 1:
            return self._at_knots(value)
        polynomials = times_matrix(self._at_knots(value), FROM_KNOTS, (0,) * N_KNOTS)
        stretch_in_place(polynomials, self.stretch)
        return polynomials

    def _tail(self, value: Array) -> Array:
        tail = abs(times_matrix(self._at_knots(value), TO_TAIL, (0,) * N_KNOTS))
        return tail[:, 0] + tail[:, 1]

    def _sums(self, value: Array, fitness: Array | None) -> tuple[Array, Array]:
        assert fitness is None or len(self.spells.node), _NO_NODES
        args = (_NO_FITNESS if fitness is None else fitness, (0,) * value.shape[1])
        change = less_parents(value, self.parent)
        corrections = corrections_by_set(self.corrections, self.n_sets, change, *args)
        if self.runs is not None:
            corrections[self.order] += spells_by_moment(
                self.runs, self.n_sets, self.sign * change, *args
            )
        return spells_by_moment(self.spells, self.n_moments, value, *args)[self.moment], corrections

    def _transposed(self, weight: Array, value: Array, fitness: Array, by_node: bool) -> None:
        assert not len(fitness) or len(self.spells.node), _NO_NODES
        args = (fitness, by_node, (0,) * value.shape[1])
        at_moment = np.bincount(self.moment, weight, self.n_moments)
        change = less_parents(value, self.parent) if by_node else value
        corrections_transposed(self.corrections, weight, change, *args)
        if self.runs is not None:
            signed = self.sign * change
            spells_transposed(self.runs, weight[self.order], signed, *args)
            change[:] = self.sign * signed
        if not by_node:
            take_from_parents(value, self.parent)
        spells_transposed(self.spells, at_moment, value, *args)


Operator = RowOperator | CompressedOperator


def make_operator(layout: Rows | CompressedSets, n_rows: int) -> Operator:
    """The operator for a batch's layout."""
    return RowOperator(layout) if isinstance(layout, Rows) else CompressedOperator(layout, n_rows)
