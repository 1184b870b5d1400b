"""The weights of sets that are scanned: each sum that is asked of them takes a scan."""

from __future__ import annotations

from typing import Any

import numpy as np

from netchoice._arrays import aligned
from netchoice._types import Array
from netchoice.formula.compiled.utility import Addend
from netchoice.formula.terms import Component
from netchoice.likelihood.kernels import scan as kernels
from netchoice.likelihood.kernels.instants import times_weights
from netchoice.likelihood.kernels.scan import Results
from netchoice.likelihood.weights import Weights


class ScannedWeights(Weights):
    """The weights of an `addend` with the coefficients `beta`; `component` is that of the chosen.

    Its first scan already does what `fitness` and `derivatives` say will be asked.

    Attributes
    ----------
    peaks, scales : list of ndarray
        For each share and instant: the utility that its sums are relative to, and the factor that
        makes them relative to the peak of its sets.
    """

    def __init__(
        self,
        operator: Any,
        addend: Addend,
        beta: Array,
        component: Component,
        fitness: Array | None,
        derivatives: bool,
    ) -> None:
        self.operator, self.addend, self.beta, self.component = operator, addend, beta, component
        self.k = addend.n_own + len(beta)
        self._kept: list[Results] = []
        self._last: tuple[Any, bool, list[Results]] | None = None
        if fitness is not None and operator.keeps_weights:
            found = self._kept = self._weights()
        else:
            found = self._scanned(fitness, derivatives)
        self._first_totals = found[0].sums[:, 0]
        self.peaks, self.scales = [own.peak for own in found], [np.empty(0)]

    def failed(self) -> Array:
        """For each instant of the first share, whether a weight is not a number."""
        return np.isnan(self._first_totals)

    def total(self, fitness: Array | None) -> tuple[Array, Any]:
        if self._kept and fitness is not None:
            totals = self._by_instant(fitness[None])
        else:
            totals = [own.sums[:, :1].T for own in self._scanned(fitness, False)]
        scaled, operator = self._scaled(totals), self.operator
        least = operator.least([own[0] for own in scaled])
        if not operator.scan.is_exact:
            # Such a weight may be that of a node which is taken out again.
            signs = (share.sign for share in operator.shares)
            bad = [
                sign * ~np.isfinite(x * scale)
                for sign, x, scale in zip(signs, totals, self.scales, strict=True)
            ]
            if any(own.any() for own in bad):
                least = np.where(operator.by_set(bad)[0] != 0, np.inf, least)
        return operator.by_set(scaled)[0], least

    def gradient_by_set(self, fitness: Array | None) -> Array:
        sums = [own.sums[:, 1 : 1 + self.k].T for own in self._scanned(fitness, True)]
        return (
            self.operator.by_set(self._scaled(sums))
            if self.k
            else np.empty((0, self.operator.n_sets))
        )

    def moments(
        self, rate: Array, fitness: Array | None, observed: Array | None
    ) -> tuple[Array, Any]:
        found = self._scaled([own.sums[:, 1 + self.k :].T for own in self._scanned(fitness, True)])
        rates = self.operator.by_instant(rate[None])
        sums = sum(np.einsum("ai,i->a", x, own[0]) for x, own in zip(found, rates, strict=True))
        second, curvature = np.zeros((2, self.k, self.k))
        bends, products = np.split(sums, [len(self.addend.pairs)])
        second[np.tril_indices(self.k)] = second.T[np.tril_indices(self.k)] = products
        if observed is None or self.component.curvature is None:
            return second, 0.0
        for (a, b), bend in zip(self.addend.pairs, bends, strict=True):
            curvature[a, b] = curvature[b, a] = bend
        return second, curvature - self.component.curvature(observed)

    def by_set(self, factors: Array) -> Array:
        if not len(factors):
            return np.empty((0, self.operator.n_sets))
        return self.operator.by_set(self._scaled(self._by_instant(factors)))

    def by_node(self, rates: Array, n_nodes: int) -> Array:
        out = np.zeros((len(rates), n_nodes))
        if len(rates):
            self._products(out, self._scaled(self.operator.by_instant(rates)), True)
        return out

    def gradient_by_node(self, rate: Array, n_nodes: int) -> Array:
        if not self.k:
            return np.empty((0, n_nodes))
        addend, scaled = self.addend, self._scaled(self.operator.by_instant(rate[None]))
        rates = [(peak.copy(), own[0]) for peak, own in zip(self.peaks, scaled, strict=True)]
        found = self.operator.run(
            addend.full, kernels.BY_ROW, addend.n_own, self.beta, self.k, rates=rates
        )
        return self.operator.to_nodes(found, n_nodes)

    def _scanned(self, fitness: Array | None, derivatives: bool) -> list[Results]:
        last, addend = self._last, self.addend
        if last is None or last[0] is not fitness or derivatives > last[1]:
            program, n_own, k = (
                (addend.full, addend.n_own, self.k) if derivatives else (addend.light, 0, 0)
            )
            found = self.operator.run(program, kernels.SUMS, n_own, self.beta, k, fitness)
            last = self._last = fitness, derivatives, found
        return last[2]

    def _weights(self) -> list[Results]:
        return self._kept or self.operator.run(self.addend.light, kernels.WEIGHTS, 0, self.beta)

    def _by_instant(self, factors: Array) -> list[Array]:
        sums = [np.zeros((len(factors), len(peak))) for peak in self.peaks]
        self._products(np.ascontiguousarray(factors), sums, False)
        return sums

    def _products(self, by_node: Array, by_instant: list[Array], transposed: bool) -> None:
        for share, own, sums in zip(self.operator.shares, self._weights(), by_instant, strict=True):
            work = aligned(len(by_node), int(np.diff(share.groups.begin).max(initial=0)))
            times_weights(
                share.groups, own.by_row, by_node, np.ascontiguousarray(sums), work, transposed
            )

    def _scaled(self, values: list[Array]) -> list[Array]:
        scaled = [x * scale for x, scale in zip(values, self.scales, strict=True)]
        if self.operator.scan.is_exact:
            return scaled
        # The sets that have an instant without a finite sum are done again.
        return [np.nan_to_num(x, copy=False, posinf=0.0, neginf=0.0) for x in scaled]
