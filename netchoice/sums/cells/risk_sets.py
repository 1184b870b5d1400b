"""Risk sets as cells: candidates that look alike are counted rather than visited."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from netchoice._types import Array
from netchoice.formula.steepness import Argument
from netchoice.formula.terms import Component
from netchoice.sums.cells.correction_sums import (
    corrections_by_set,
    corrections_transposed,
    less_parents,
    sort_corrections,
    take_from_parents,
)
from netchoice.sums.cells.layout import CellLayout
from netchoice.sums.cells.ranks import LOG_OF_ZERO, LogWeights, Rivals, count_among
from netchoice.sums.cells.runs import split_runs
from netchoice.sums.cells.spell_sums import (
    PivotSpells,
    as_plain_spells,
    sort_spells,
    spells_by_moment,
    spells_transposed,
)
from netchoice.sums.knots import FROM_KNOTS, N_KNOTS, ROUGH, TO_KNOTS, TO_TAIL, may_hide
from netchoice.sums.polynomials import stretch_in_place, times_matrix
from netchoice.sums.ranks import Picks
from netchoice.sums.risk_sets import CANCELLED, UNDERFLOW, NodeFactors, Totals
from netchoice.sums.stored import StoredRows

_NO_FACTORS = np.empty(0)
_NO_NODES = "The kernels check no bounds, and these sets were not recorded by node."

#: A sum is ill-conditioned below this share of the members' weights, if those were interpolated
#: on their way in and are exact on their way out.
MISMATCH = 1e-3

#: Candidates are ranked by polynomials only if those miss their log-weights by less than this. What
#: lies nearer to a chosen candidate than its polynomial's error is a tie.
RANKED_ERROR = 1e-8


class CellRiskSets(StoredRows):
    """Sets that are recorded as spells and corrections, as `CellLayout` describes them.

    With knots, the entries of N are the weights that interpolate each candidate's age.
    """

    def __init__(self, sets: CellLayout, n_rows: int) -> None:
        self.n_knots, self.n_cells, self.n_rows = sets.n_knots, len(sets.low), n_rows
        self.moment, self.parent = sets.moment, sets.parent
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

    @property
    def n_sets(self) -> int:
        return len(self.moment)

    @property
    def nbytes(self) -> int:
        arrays = (*self.spells, *self.corrections, *(self.runs or ()), self.moment, self.stretch)
        return sum(np.asarray(array).nbytes for array in arrays)

    def centred(self, x: Array, chosen: Array, set_of: Array) -> Array:
        return x - np.median(x[:, chosen[:: 1 + len(chosen) // 100]], axis=1)[:, None]

    def peak(self, utility: Array) -> Array:
        return np.full(self.n_sets, utility.max())

    def weights(self, utility: Array, peak: Array) -> Array:
        return np.exp(utility - peak[0])

    def total(self, weight: Array, target: Array | None = None) -> Totals:
        strangers, corrections = self._sums(self._polynomials(weight), target)
        least = CANCELLED * abs(strangers) + UNDERFLOW
        if self.n_knots > 1:
            tail = self._tail(weight)
            # The usual case, where each cell's tail is small beside its own weights, needs no sum.
            if (tail > ROUGH * self._at_knots(weight).min(axis=1)).any():
                least += abs(np.add(*self._sums(tail[:, None], target))) / ROUGH
        return Totals(strangers + corrections, least)

    def plain_sum(self, weight: Array, target: Array | None) -> Array:
        return np.add(*self._sums(self._polynomials(weight), target))

    def by_set(self, weight: Array, x: Array, target: Array | None = None) -> Array:
        # A part of a weight often lacks some of the parameters.
        zero = np.zeros(self.n_sets)
        sums = [self.plain_sum(weight * term, target) if term.any() else zero for term in x]
        return np.reshape(sums, (len(x), self.n_sets))

    def by_row(self, weight: Array, target: Array | None = None) -> Array:
        sums = np.zeros((self.n_cells, self.n_knots))
        self._transposed(weight, sums, _NO_FACTORS if target is None else target, False)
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
        self._transposed(sets.astype(np.float64), counts, _NO_FACTORS, False)
        used = np.repeat(counts > 0, self.n_knots)
        return np.append(used, np.zeros(self.n_rows - len(used), bool))

    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        counted = None if nodes is None else nodes * 1.0
        return np.add(*self._sums(self._constants(rows), counted)).astype(np.int64)

    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        out = np.zeros(n_nodes)
        self._transposed(weight, self._constants(rows), out, True)
        return out

    def outside(self, members: Array | None, row: Array, set_of: Array, node: Array) -> StoredRows:
        return CellsOutside(self, row, set_of, node)

    def ranks(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        picks: Picks,
    ) -> Array | None:
        by_node = factors[-1].target
        if by_node is not None and len(components) > 1:
            return None
        utility = np.maximum(reduce(np.logaddexp, (c.utility for c in components)), LOG_OF_ZERO)
        at_knots = self._at_knots(utility)
        # Without the constant, the polynomial of a cell in which nothing moves is exact.
        moving = (at_knots - at_knots[:, :1]).ravel()
        error = self._tail(moving) if self.n_knots > 1 else np.zeros(self.n_cells)
        if not error.max() < RANKED_ERROR or np.any(self.may_hide(components[-1].arguments)):
            return None
        powers = self._at_knots(moving)
        powers = times_matrix(powers, FROM_KNOTS, (0,) * N_KNOTS) if self.n_knots > 1 else powers
        powers[:, 0] += at_knots[:, 0]
        weights = LogWeights(powers, (abs(powers) * np.arange(self.n_knots)).sum(axis=1), error)
        log_factors = None if by_node is None else np.maximum(np.log(by_node), LOG_OF_ZERO)
        counts = [
            count_among(rivals, weights, picks._replace(set=moment[picks.set]), time)
            for rivals, moment, time in self._rivals(log_factors)
        ]
        return np.sum(counts, axis=0)

    def interpolates(self, x: Array, tolerance: float) -> bool:
        if self.n_knots == 1:
            return True
        allowed = tolerance * abs(x).max(initial=0)
        return all(self._tail(column).max() <= allowed for column in x)

    def may_hide(self, arguments: Sequence[Argument]) -> Array | bool:
        if self.n_knots == 1 or not (cells := may_hide(arguments, self.n_cells)).any():
            return False
        return self.count(np.repeat(cells, self.n_knots)) > 0

    def _rivals(self, log_factors: Array | None) -> Iterator[tuple[Rivals, Array, Array]]:
        """Yield the spells, corrections and runs; each with the sets' moments, and their times."""

        def rivals(
            first: Array, last: Array, cell: Array, count: Array, node: Array, place: Array
        ) -> Rivals:
            # What is moved into a cell is also taken out of its parent.
            moved = np.flatnonzero(cell >= self.n_cells - len(self.parent))
            each = np.append(np.arange(len(cell)), moved)
            cell = np.append(cell, self.parent[cell[moved].astype(np.intp) - self.n_cells])
            speed = self.stretch[cell] * (self.n_knots > 1)
            return Rivals(
                first[each].astype(np.int64),
                last[each].astype(np.int64),
                cell.astype(np.int64),
                np.append(count, -count[moved]).astype(np.float64),
                np.zeros(len(each)) if log_factors is None else log_factors[node[each]],
                speed * place[each] if len(place) else speed,
                speed,
            )

        def of_spells(spells: PivotSpells, n_moments: int, sign: Array) -> tuple[Rivals, Array]:
            first, last, cell, count, place = as_plain_spells(spells, n_moments)
            time = spells.time if len(spells.time) else np.zeros(n_moments)
            return rivals(first, last, cell, count * sign[cell], spells.node, place), time

        found, time = of_spells(self.spells, self.n_moments, np.ones(self.n_cells))
        yield found, self.moment, time
        begin, set_of, *others = self.corrections
        cell, each_set = np.repeat(np.arange(self.n_cells), np.diff(begin)), np.arange(self.n_sets)
        yield rivals(set_of, set_of, cell, *others), each_set, np.zeros(self.n_sets)
        if self.runs is not None:
            found, time = of_spells(self.runs, self.n_sets, self.sign[:, 0])
            yield found, np.argsort(self.order), time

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

    def _sums(self, value: Array, target: Array | None) -> tuple[Array, Array]:
        assert target is None or len(self.spells.node), _NO_NODES
        args = (_NO_FACTORS if target is None else target, (0,) * value.shape[1])
        change = less_parents(value, self.parent)
        corrections = corrections_by_set(self.corrections, self.n_sets, change, *args)
        if self.runs is not None:
            corrections[self.order] += spells_by_moment(
                self.runs, self.n_sets, self.sign * change, *args
            )
        return spells_by_moment(self.spells, self.n_moments, value, *args)[self.moment], corrections

    def _transposed(self, weight: Array, value: Array, target: Array, by_node: bool) -> None:
        assert not len(target) or len(self.spells.node), _NO_NODES
        args = (target, by_node, (0,) * value.shape[1])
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


class CellsOutside(CellRiskSets):
    """The sets of `whole`, less each member of a list: a `node` in a `row` of the set `set_of`."""

    def __init__(self, whole: CellRiskSets, row: Array, set_of: Array, node: Array) -> None:
        vars(self).update(vars(whole))
        self.whole, self.row, self.set, self.node = whole, row, set_of, node

    def total(self, weight: Array, target: Array | None = None) -> Totals:
        (total, least), members = self.whole.total(weight, target), self._sum(weight, target)
        return Totals(total - members, least + MISMATCH * (self.n_knots > 1) * members)

    def plain_sum(self, weight: Array, target: Array | None) -> Array:
        return self.whole.plain_sum(weight, target) - self._sum(weight, target)

    def by_set(self, weight: Array, x: Array, target: Array | None = None) -> Array:
        sums, of_members = (
            self.whole.by_set(weight, x, target),
            self._scaled(weight[self.row], target),
        )
        for total, term in zip(sums, x, strict=True):
            total -= np.bincount(self.set, of_members * term[self.row], self.n_sets)
        return sums

    def by_row(self, weight: Array, target: Array | None = None) -> Array:
        members = np.bincount(self.row, self._scaled(weight[self.set], target), self.n_rows)
        return self.whole.by_row(weight, target) - members

    def by_node(self, weight: Array, value: Array, n_nodes: int) -> Array:
        return self.whole.by_node(weight, value, n_nodes) - self._of_nodes(weight, value, n_nodes)

    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        return self.whole.count(rows, nodes) - self._sum(rows, nodes).astype(np.int64)

    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        return self.whole.offers(weight, rows, n_nodes) - self._of_nodes(weight, rows, n_nodes)

    def may_hide(self, arguments: Sequence[Argument]) -> Array | bool:
        return self.whole.may_hide(arguments)

    def _sum(self, weight: Array, target: Array | None) -> Array:
        return np.bincount(self.set, self._scaled(weight[self.row], target), self.n_sets)

    def _of_nodes(self, weight: Array, value: Array, n_nodes: int) -> Array:
        return np.bincount(self.node, weight[self.set] * value[self.row], n_nodes)

    def _scaled(self, value: Array, target: Array | None) -> Array:
        return value if target is None else value * target[self.node]
