"""Risk sets that are scanned: each sum visits the candidates, and keeps no row for them.

A block with such sets has rows only for the chosen. Its pool of candidates is part of its compiled
programs, so masks of rows have nothing to add.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from netchoice._arrays import aligned
from netchoice._types import Array
from netchoice.features.graph import new_buffer
from netchoice.features.running import new_counts
from netchoice.formula.compiled.interpreter import WIDTH, Program
from netchoice.formula.compiled.utility import Addend, CompiledUtility
from netchoice.formula.steepness import Argument
from netchoice.formula.terms import Component
from netchoice.sums.knots import FROM_KNOTS, N_KNOTS, ROUGH, TO_KNOTS, TO_TAIL, may_hide
from netchoice.sums.polynomials import times_matrix
from netchoice.sums.ranks import Picks
from netchoice.sums.risk_sets import (
    CANCELLED,
    UNDERFLOW,
    ChoiceRiskSets,
    Moments,
    NodeFactors,
    Totals,
    Weighed,
    Weights,
    require_target,
)
from netchoice.sums.scan import kernels
from netchoice.sums.scan.instants import spread, times_weights
from netchoice.sums.scan.kernels import ScanInputs, ScanResults, Task, Work
from netchoice.sums.scan.layout import Scan, Share

_EMPTY, _NO_TABLE = np.empty(0), np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class ScanRiskSets(ChoiceRiskSets):
    """The sets of a `scan`, with the candidates in the pool of a `utility`.

    Attributes
    ----------
    tables : list of ScanInputs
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
    tables: list[ScanInputs]
    centre: Array = field(default_factory=lambda: _NO_TABLE)
    keeps_sums: bool = False
    keeps_weights: bool = False
    check: Callable[[Array], None] | None = None
    is_outside: bool = False
    _hidden: dict[bytes, Array] = field(default_factory=dict)

    @property
    def n_sets(self) -> int:
        return len(self.scan.first)

    @property
    def nbytes(self) -> int:
        n_instants, k = sum(len(share.groups.set) for share in self.shares), len(self.utility.rows)
        n_numbers = self.keeps_sums * n_instants * (k + 2) ** 2 // 2
        n_numbers += self.keeps_weights * self.scan.n_rows
        return self.scan.nbytes + 8 * n_numbers + sum(table.by_row.nbytes for table in self.tables)

    @property
    def shares(self) -> list[Share]:
        """Those of the scan that make up its sets."""
        return self.scan.every_share if self.is_outside else self.scan.shares

    def outside(
        self, members: Array | None, row: Array, set_of: Array, node: Array
    ) -> ScanRiskSets:
        return replace(self, is_outside=True)

    def weigh(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        derivatives: bool,
    ) -> Weighed:
        of_expression, beta = np.split(params, [len(params) - len(self.centre)])
        addends = self.utility.addends(of_expression)
        weights = [
            ScannedWeights(self, addend, beta.copy(), component, by_node.target, derivatives)
            for addend, component, by_node in zip(addends, components, factors, strict=True)
        ]
        if self.check is not None and (failed := weights[0].failed()).any():
            self.check(failed)
        peaks = [peak for addend in weights for peak in addend.peaks]
        if self.scan.is_exact:
            peak = level = np.maximum.reduce(peaks, initial=-1e300)
        else:
            level = max(x[np.isfinite(x)].max(initial=-1e300) for x in peaks)
            fails = any(np.isnan(component.utility).any() for component in components)
            peak = np.full(self.n_sets, np.nan if fails else level)
        for addend in weights:
            addend.scales = [np.exp(x - level) for x in addend.peaks]
        return Weighed(peak, weights, self._may_hide(of_expression.tobytes(), addends))

    def measures(self, program: Program) -> tuple[Array, Array, Array, Array]:
        """For each set, its candidates and those of them with a column that is not finite; and,
        for each column and instant of the scan, its least and largest finite value."""
        found = self.run(program, kernels.MEASURES, beta=np.zeros(len(program.outputs) - 1))
        size, n_bad = self.by_set([scanned.sums[:, :2].T for scanned in found], constant=True)
        ends = np.vstack([scanned.sums[:, 2:] for scanned in found]).T
        unsure = any(scanned.sums[:, 1].any() for scanned in found)
        return size.astype(np.int64), n_bad if unsure else _EMPTY, -ends[1::2], ends[::2]

    def not_finite(self, params: Array) -> Array:
        n_bad = self.measures(self.utility.largest(params))[1]
        return n_bad > 0 if len(n_bad) else np.zeros(self.n_sets, bool)

    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        found = self.run(
            self.utility.uniform,
            kernels.SUMS,
            target_factors=None if nodes is None else nodes * 1.0,
        )
        return self.by_set([scanned.sums.T for scanned in found], constant=True)[0].astype(np.int64)

    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        rates = [
            (0 * rates[0], rates[0].copy())
            for rates in self.by_instant(weight[None], constant=True)
        ]
        return self.to_nodes(
            self.run(self.utility.uniform, kernels.BY_ROW, rates=rates, n_columns=1), n_nodes
        )[0]

    def ranks(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        picks: Picks,
    ) -> Array | None:
        if not self.scan.is_exact or len(components) > 1 or len(picks.set) < len(self.scan.set):
            return None
        of_expression, beta = np.split(params, [len(params) - len(self.centre)])
        (addend,), by_node = self.utility.addends(of_expression), factors[0].target
        log_factors = (
            np.zeros(self.scan.graph.begin.shape[1]) if by_node is None else np.log(by_node)
        )
        levels = [(np.zeros(self.n_sets), picks.log_weight)]
        (found,) = self.run(addend.light, kernels.RANKS, 0, beta.copy(), 0, log_factors, levels)
        return found.by_row.T

    def run(
        self,
        program: Program,
        kind: int,
        n_nonlinear: int = 0,
        beta: Array = _EMPTY,
        n_columns: int = 0,
        target_factors: Array | None = None,
        rates: Sequence[tuple[Array, Array]] | None = None,
    ) -> list[ScanResults]:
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
            elif kind == kernels.RANKS:
                by_row = np.zeros((len(scan.choices), 2))
            elif kind not in (kernels.SUMS, kernels.WALKS):
                by_row = np.zeros((n_columns or groups.n_instants, len(groups.cell)))
            peak, rate = np.full(n, -np.inf), _EMPTY
            if rates is not None:
                peak, rate = rates[number]
            pieces = (
                _EMPTY if target_factors is None else np.ascontiguousarray(target_factors),
                rate,
                self.is_outside,
            )
            task = Task(kind, n_nonlinear, beta, centre, n_columns, *pieces)
            found.append(
                ScanResults(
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
        for share, value in zip(self.shares, values, strict=True):
            at_knots = share.sign * value.reshape(len(out), -1, share.n_knots)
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

    def least(self, totals: list[Array]) -> Array | float:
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

    def to_nodes(self, found: list[ScanResults], n_nodes: int) -> Array:
        """Add up by node what a scan has left by row."""
        sums = np.zeros((len(found[0].by_row), n_nodes))
        for share, results in zip(self.shares, found, strict=True):
            for total, by_row in zip(sums, results.by_row, strict=True):
                total += np.bincount(share.groups.node, by_row, n_nodes)
        return sums

    def _spread(self, share: Share, polynomials: Array, by_set: Array, transposed: bool) -> None:
        by_set, work = np.ascontiguousarray(by_set), np.empty((2, self.n_sets))
        spread(share.first, share.stop, self.scan.time, polynomials, by_set, work, transposed)

    def _may_hide(self, key: bytes, addends: list[Addend]) -> Array | bool:
        if self.scan.is_exact or not any(addend.arguments for addend in addends):
            return False
        if key not in self._hidden:
            share = self.scan.shares[0]
            knots = replace(self, scan=replace(self.scan, shares=[share]), is_outside=False)
            hides = np.zeros(len(share.groups.cell), bool)
            for program, relative in (
                argument for addend in addends for argument in addend.arguments
            ):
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


class ScannedWeights(Weights):
    """The weights of an `addend` with the coefficients `beta`; `component` is that of the chosen.

    Its first scan already does what `target_factors` and `derivatives` say will be asked.

    Attributes
    ----------
    peaks, scales : list of ndarray
        For each share and instant: the utility that its sums are relative to, and the factor that
        makes them relative to the peak of its sets.
    """

    def __init__(
        self,
        risk_sets: ScanRiskSets,
        addend: Addend,
        beta: Array,
        component: Component,
        target_factors: Array | None,
        derivatives: bool,
    ) -> None:
        self.risk_sets, self.addend, self.beta, self.component = risk_sets, addend, beta, component
        self.k = addend.n_nonlinear + len(beta)
        self._kept: list[ScanResults] = []
        self._last: tuple[Array | None, bool, list[ScanResults]] | None = None
        if target_factors is not None and risk_sets.keeps_weights:
            found = self._kept = self._weights()
        else:
            found = self._scanned(target_factors, derivatives)
        self._first_totals = found[0].sums[:, 0]
        self.peaks, self.scales = [scanned.peak for scanned in found], [np.empty(0)]

    def failed(self) -> Array:
        """For each instant of the first share, whether a weight is not a number."""
        return np.isnan(self._first_totals)

    def total(self, factors: NodeFactors) -> Totals:
        target_factors = factors.target
        if self._kept and target_factors is not None:
            totals = self._by_instant(target_factors[None])
        else:
            totals = [scanned.sums[:, :1].T for scanned in self._scanned(target_factors, False)]
        scaled, risk_sets = self._scaled(totals), self.risk_sets
        least = risk_sets.least([sums[0] for sums in scaled])
        if not risk_sets.scan.is_exact:
            # Such a weight may be that of a node which is taken out again.
            signs = (share.sign for share in risk_sets.shares)
            bad = [
                sign * ~np.isfinite(x * scale)
                for sign, x, scale in zip(signs, totals, self.scales, strict=True)
            ]
            if any(marks.any() for marks in bad):
                least = np.where(risk_sets.by_set(bad)[0] != 0, np.inf, least)
        return Totals(risk_sets.by_set(scaled)[0], least)

    def gradient_by_set(self, factors: NodeFactors) -> Array:
        sums = [
            scanned.sums[:, 1 : 1 + self.k].T for scanned in self._scanned(factors.target, True)
        ]
        return (
            self.risk_sets.by_set(self._scaled(sums))
            if self.k
            else np.empty((0, self.risk_sets.n_sets))
        )

    def moments(self, rate: Array, factors: NodeFactors, observed: Array | None) -> Moments:
        found = self._scaled(
            [scanned.sums[:, 1 + self.k :].T for scanned in self._scanned(factors.target, True)]
        )
        rates = self.risk_sets.by_instant(rate[None])
        sums = sum(np.einsum("ai,i->a", x, rate[0]) for x, rate in zip(found, rates, strict=True))
        second, curvature = np.zeros((2, self.k, self.k))
        entries, products = np.split(sums, [len(self.addend.pairs)])
        second[np.tril_indices(self.k)] = second.T[np.tril_indices(self.k)] = products
        if observed is None or self.component.curvature is None:
            return Moments(second)
        for (a, b), entry in zip(self.addend.pairs, entries, strict=True):
            curvature[a, b] = curvature[b, a] = entry
        return Moments(second, curvature - self.component.curvature(observed))

    def by_set(self, changes: Array, factors: NodeFactors, end: int) -> Array:
        if not len(changes):
            return np.empty((0, self.risk_sets.n_sets))
        return self.risk_sets.by_set(self._scaled(self._by_instant(changes)))

    def by_node(self, rates: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        require_target(end)
        out = np.zeros((len(rates), n_nodes))
        if len(rates):
            self._products(out, self._scaled(self.risk_sets.by_instant(rates)), True)
        return out

    def gradient_by_node(self, rate: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        require_target(end)
        if not self.k:
            return np.empty((0, n_nodes))
        addend, scaled = self.addend, self._scaled(self.risk_sets.by_instant(rate[None]))
        rates = [(peak.copy(), rate[0]) for peak, rate in zip(self.peaks, scaled, strict=True)]
        found = self.risk_sets.run(
            addend.full, kernels.BY_ROW, addend.n_nonlinear, self.beta, self.k, rates=rates
        )
        return self.risk_sets.to_nodes(found, n_nodes)

    def _scanned(self, target_factors: Array | None, derivatives: bool) -> list[ScanResults]:
        last, addend = self._last, self.addend
        if last is None or last[0] is not target_factors or derivatives > last[1]:
            program, n_nonlinear, k = (
                (addend.full, addend.n_nonlinear, self.k) if derivatives else (addend.light, 0, 0)
            )
            found = self.risk_sets.run(
                program, kernels.SUMS, n_nonlinear, self.beta, k, target_factors
            )
            last = self._last = target_factors, derivatives, found
        return last[2]

    def _weights(self) -> list[ScanResults]:
        return self._kept or self.risk_sets.run(self.addend.light, kernels.WEIGHTS, 0, self.beta)

    def _by_instant(self, factors: Array) -> list[Array]:
        sums = [np.zeros((len(factors), len(peak))) for peak in self.peaks]
        self._products(np.ascontiguousarray(factors), sums, False)
        return sums

    def _products(self, by_node: Array, by_instant: list[Array], transposed: bool) -> None:
        for share, scanned, sums in zip(
            self.risk_sets.shares, self._weights(), by_instant, strict=True
        ):
            work = aligned(len(by_node), int(np.diff(share.groups.begin).max(initial=0)))
            times_weights(
                share.groups, scanned.by_row, by_node, np.ascontiguousarray(sums), work, transposed
            )

    def _scaled(self, values: list[Array]) -> list[Array]:
        scaled = [x * scale for x, scale in zip(values, self.scales, strict=True)]
        if self.risk_sets.scan.is_exact:
            return scaled
        # The sets that have an instant without a finite sum are done again.
        return [np.nan_to_num(x, copy=False, posinf=0.0, neginf=0.0) for x in scaled]
