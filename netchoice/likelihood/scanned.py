"""The operator N for sets that are scanned.

A block with this operator has rows only for the chosen. Its pool of candidates is part of its
programs, so the masks of rows that other operators take have nothing to add.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netchoice._arrays import aligned
from netchoice._types import Array
from netchoice.choices.layout import N_KNOTS, may_hide
from netchoice.choices.scanned.layout import Scan, Share
from netchoice.features.graph import new_buffer
from netchoice.features.running import new_counts
from netchoice.formula.compiled.interpreter import WIDTH, Program
from netchoice.formula.compiled.utility import Addend, CompiledUtility
from netchoice.formula.steepness import Argument
from netchoice.formula.terms import Component
from netchoice.likelihood.kernels import scan as kernels
from netchoice.likelihood.kernels.instants import spread
from netchoice.likelihood.kernels.polynomials import times_matrix
from netchoice.likelihood.kernels.scan import Results, Tables, Task, Work
from netchoice.likelihood.operators import (
    CANCELLED,
    FROM_KNOTS,
    ROUGH,
    TO_KNOTS,
    TO_TAIL,
    UNDERFLOW,
)
from netchoice.likelihood.scanned_weights import ScannedWeights
from netchoice.likelihood.weights import Weighed, linked_rivals

_EMPTY, _NO_TABLE = np.empty(0), np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class ScanOperator:
    """N for a `scan` of the candidates in the pool of a `utility`; see `RowOperator` for methods.

    Attributes
    ----------
    tables : list of Tables
        For each share of the scan.
    centre : ndarray
        What to subtract from each linear term, by set.
    keeps_sums, keeps_weights : bool
        Whether its sums stay from one pass to the next; and whether there is memory for a weight in
        each row too, which makes node effects faster.
    check : callable, optional
        Raises if a term is not finite in the sets that are true. It is for sets not yet measured.
    is_outside : bool
        Whether the chosen are left out of their sets.
    """

    scan: Scan
    utility: CompiledUtility
    tables: list[Tables]
    centre: Array = field(default_factory=lambda: _NO_TABLE)
    keeps_sums: bool = False
    keeps_weights: bool = False
    check: Callable[[Array], None] | None = None
    is_outside: bool = False
    _hidden: dict[bytes, Any] = field(default_factory=dict)

    @property
    def n_sets(self) -> int:
        return len(self.scan.first)

    @property
    def n_rows(self) -> int:
        return len(self.scan.choices)

    @property
    def nbytes(self) -> int:
        n_instants, k = sum(len(share.groups.set) for share in self.shares), len(self.utility.rows)
        n_numbers = self.keeps_sums * n_instants * (k + 2) ** 2 // 2
        n_numbers += self.keeps_weights * self.scan.n_rows
        return self.scan.nbytes + 8 * n_numbers + sum(own.by_row.nbytes for own in self.tables)

    @property
    def shares(self) -> list[Share]:
        """Those of the scan that make up its sets."""
        return self.scan.every_share if self.is_outside else self.scan.shares

    def outside(self, members: Array, chosen: Array, set_of: Array, target: Array) -> Any:
        return replace(self, is_outside=True)

    def weigh(
        self, params: Array, components: list[Component], factors: list[Any], derivatives: bool
    ) -> Weighed:
        own, beta = np.split(params, [len(params) - len(self.centre)])
        addends = self.utility.addends(own)
        weights: list[Any] = [
            ScannedWeights(self, addend, beta.copy(), component, fitness, derivatives)
            for addend, component, fitness in zip(addends, components, factors, strict=True)
        ]
        if self.check is not None and (failed := weights[0].failed()).any():
            self.check(failed)
        peaks = [peak for addend in weights for peak in addend.peaks]
        if self.scan.is_exact:
            peak = level = np.maximum.reduce(peaks, initial=-1e300)
        else:
            level = max(x[np.isfinite(x)].max(initial=-1e300) for x in peaks)
            fails = any(np.isnan(own.utility).any() for own in components)
            peak = np.full(self.n_sets, np.nan if fails else level)
        for addend in weights:
            addend.scales = [np.exp(x - level) for x in addend.peaks]
        return Weighed(peak, weights, self._may_hide(own.tobytes(), addends))

    def measures(self, program: Program) -> tuple[Array, Array, Array, Array]:
        """For each set, its candidates and those of them with a column that is not finite; and,
        for each column and instant of the scan, its least and largest finite value."""
        found = self.run(program, kernels.MEASURES, beta=np.zeros(len(program.outputs) - 1))
        size, n_bad = self.by_set([own.sums[:, :2].T for own in found], constant=True)
        ends = np.vstack([own.sums[:, 2:] for own in found]).T
        unsure = any(own.sums[:, 1].any() for own in found)
        return size.astype(np.int64), n_bad if unsure else _EMPTY, -ends[1::2], ends[::2]

    def not_finite(self, params: Array) -> Array:
        n_bad = self.measures(self.utility.largest(params))[1]
        return n_bad > 0 if len(n_bad) else np.zeros(self.n_sets, bool)

    def count(self, rows: Any, nodes: Array | None = None) -> Array:
        found = self.run(
            self.utility.uniform, kernels.SUMS, fitness=None if nodes is None else nodes * 1.0
        )
        return self.by_set([own.sums.T for own in found], constant=True)[0].astype(np.int64)

    def offers(self, weight: Array, rows: Any, n_nodes: int) -> Array:
        rates = [
            (0 * own[0], own[0].copy()) for own in self.by_instant(weight[None], constant=True)
        ]
        return self.to_nodes(
            self.run(self.utility.uniform, kernels.BY_ROW, rates=rates, n_columns=1), n_nodes
        )[0]

    def rivals(self, chosen: Array, rows: Any, n_nodes: int) -> tuple[Array, Array]:
        return linked_rivals(self, chosen, rows, n_nodes)

    def has_rivals(self) -> bool:
        return True

    def run(
        self,
        program: Program,
        kind: int,
        n_own: int = 0,
        beta: Array = _EMPTY,
        n_columns: int = 0,
        fitness: Array | None = None,
        rates: Any = None,
    ) -> list[Results]:
        """Scan each share. `n_columns` are multiplied with each other, or summed by row.

        For that, `rates` has the peak and the rate of each instant of each share.
        """
        scan, n_outputs, found = self.scan, len(program.outputs) - 1, []
        n_sums = 1 + bool(n_columns) * (n_outputs + n_columns * (n_columns + 1) // 2)
        n_state = len(scan.walks.hops) + len(program.by_cell) + len(program.by_row) + 1
        registers, x = aligned(program.n_registers, WIDTH), aligned(n_outputs + 3, WIDTH)
        registers[1 + len(program.by_set) :][: len(program.constants)] = program.constants[:, None]
        paths = (
            new_buffer(scan.graph, scan.walks),
            *new_counts(scan.running, scan.graph.begin.shape[1]),
        )
        by_cell = self.tables[0].by_cell[scan.cells]
        centre = _NO_TABLE if kind == kernels.MEASURES else self.centre
        for number, (share, tables) in enumerate(zip(self.shares, self.tables, strict=False)):
            groups, n = share.groups, len(share.groups.set)
            state = aligned(n_state, int(np.diff(groups.begin).max(initial=0)) + kernels.LANES)
            state[-1], sums, by_row = 1.0, np.zeros((n, n_sums)), _NO_TABLE
            if kind == kernels.MEASURES:
                sums = np.hstack([np.zeros((n, 2)), np.full((n, 2 * n_outputs), -np.inf)])
            elif kind not in (kernels.SUMS, kernels.WALKS):
                by_row = np.zeros((n_columns or groups.n_instants, len(groups.cell)))
            peak, rate = np.full(n, -np.inf), _EMPTY
            if rates is not None:
                peak, rate = rates[number]
            own = (
                _EMPTY if fitness is None else np.ascontiguousarray(fitness),
                rate,
                self.is_outside,
            )
            task = Task(kind, n_own, beta, centre, n_columns, *own)
            found.append(
                Results(
                    peak,
                    sums,
                    by_row,
                    scan.pair if kind in (kernels.MEASURES, kernels.WALKS) else _NO_TABLE,
                )
            )
            work = Work(state, registers, x, *paths)
            kernels.scan(
                groups,
                scan.graph,
                scan.walks,
                scan.running,
                program,
                tables._replace(by_cell=by_cell),
                task,
                work,
                found[-1],
            )
        return found

    def by_set(self, values: list[Array], constant: bool = False) -> Array:
        """From rows of `values` by instant, for each share, to their sums by set."""
        if self.scan.is_exact:
            return values[0]
        out = np.zeros((len(values[0]), self.n_sets))
        for share, own in zip(self.shares, values, strict=True):
            at_knots = share.sign * own.reshape(len(out), -1, share.n_knots)
            at_knots = np.ascontiguousarray(at_knots[..., : 1 if constant else None])
            self._spread(share, _times(at_knots, FROM_KNOTS), out, False)
        return out

    def by_instant(self, rates: Array, constant: bool = False) -> list[Array]:
        """The transpose of `by_set`."""
        if self.scan.is_exact:
            return [rates]
        found = []
        for share in self.shares:
            sums = np.empty((len(rates), len(share.first), 1 if constant else share.n_knots))
            self._spread(share, sums, share.sign * rates, True)
            at_knots = np.zeros((*sums.shape[:2], share.n_knots))
            at_knots[..., : sums.shape[2]] = _times(sums, TO_KNOTS)
            found.append(at_knots.reshape(len(rates), -1))
        return found

    def least(self, totals: list[Array]) -> Any:
        """The least sum of each set that is well-conditioned, given its `totals` by instant."""
        if self.scan.is_exact:
            return 0.0
        bounds = []
        for share, total in zip(self.shares, totals, strict=True):
            bound = -CANCELLED * (share.sign < 0) * total
            if share.n_knots > 1:
                tail = abs(_times(total.reshape(1, -1, N_KNOTS), TO_TAIL)).sum(axis=2) / ROUGH
                bound = np.repeat(tail, N_KNOTS)
            bounds.append(bound[None])
        return self.by_set(bounds, constant=True)[0] + UNDERFLOW

    def to_nodes(self, found: list[Results], n_nodes: int) -> Array:
        """The sums by node of what a scan has left by row."""
        return sum(  # type: ignore[return-value]
            np.reshape(
                [np.bincount(share.groups.node, x, n_nodes) for x in own.by_row], (-1, n_nodes)
            )
            for share, own in zip(self.shares, found, strict=True)
        )

    def _spread(self, share: Share, polynomials: Array, by_set: Array, transposed: bool) -> None:
        by_set, work = np.ascontiguousarray(by_set), np.empty((2, self.n_sets))
        spread(share.first, share.stop, self.scan.time, polynomials, by_set, work, transposed)

    def _may_hide(self, key: bytes, addends: list[Addend]) -> Any:
        if self.scan.is_exact or not any(addend.arguments for addend in addends):
            return False
        if key not in self._hidden:
            share = self.scan.shares[0]
            knots = replace(self, scan=replace(self.scan, shares=[share]), is_outside=False)
            hides = np.zeros(len(share.groups.cell), bool)
            for program, relative in (own for addend in addends for own in addend.arguments):
                values = knots.run(program, kernels.UTILITIES)[0].by_row
                hides |= may_hide([Argument(values.T.ravel(), relative)], len(hides))
            self._hidden.clear()
            by_interval = np.diff(np.append(0, hides.cumsum())[share.groups.begin]) * 1.0
            self._hidden[key] = knots.by_set([np.repeat(by_interval, N_KNOTS)[None]], True)[0] > 0
        return self._hidden[key]


def _times(at_knots: Array, matrix: Array) -> Array:
    if at_knots.shape[2] == 1:
        return at_knots
    product = times_matrix(at_knots.reshape(-1, N_KNOTS), matrix, (0,) * N_KNOTS)
    return product.reshape(*at_knots.shape[:2], matrix.shape[1])
