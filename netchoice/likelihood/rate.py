"""The likelihood of a rate: the events' utilities, less the integral of the total rate."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Terms
from netchoice.likelihood.factored import FactoredPairs, Sums
from netchoice.likelihood.kernels.rows import gram
from netchoice.likelihood.logit import pilot_parts
from netchoice.likelihood.objective import Objective, Quadratic
from netchoice.likelihood.parts import Part, Parts, add_up
from netchoice.likelihood.quadrature import Cuts, Mesh

#: An integral is ill-conditioned below this share of what was added and subtracted for it.
CANCELLED = 1e-6


class Integral(NamedTuple):
    """Those of the rate w, of w x, of w x x' and of w times the utility's second derivatives.

    `n_rough` counts the parts of it that could not be made exact.
    """

    total: float
    gradient: Array
    second: Array
    curvature: Any
    n_rough: int


@dataclass
class Exposure(Part):
    """Some time at risk, as a `mesh` of cells, with `unit` ticks to the unit of time.

    `node` has the target of each cell, if no two targets share a cell. `peaks` gives the cuts that
    some parameters need. `node_integrals` takes a mesh, some rows of values on it, an end and the
    number of nodes, and integrates those values for each node at that end.
    """

    mesh: Any = None
    unit: float = 1.0
    node: Any = None
    peaks: Callable[[Array], Cuts] | None = None
    node_integrals: Callable[[Mesh, Array, int, int], Array] = None  # type: ignore[assignment]

    @property
    def nbytes(self) -> int:
        return self.mesh.nbytes

    def integral(self, params: Array, fitness: Array | None, observed: bool) -> Integral:
        """The integrals, in which the rate of each target is multiplied by its `fitness`."""
        mesh, own, rate, is_exact = self._rates(params)
        mass = rate * mesh.exposure * (1 if fitness is None else fitness[self.node[mesh.cell]])
        curvature = own.curvature(mass) if observed and own.curvature else 0.0
        return Integral(
            mass.sum(), own.gradient @ mass, gram(own.gradient, mass), curvature, not is_exact
        )

    def by_gap(self, params: Array, fitness: Array | None, times: Array) -> Array:
        """The first two, as rows, up to each of the `times` from the one before."""
        mesh, own, rate, _ = self._rates(params)
        rate = rate if fitness is None else rate * fitness[self.node[mesh.cell]]
        return mesh.by_gap(np.vstack([rate, own.gradient * rate]), times)

    def by_node(self, params: Array, end: int, n_nodes: int) -> Array:
        """The same for each node at an `end`, without any fitness."""
        mesh, own, rate, _ = self._rates(params)
        return self.node_integrals(mesh, np.vstack([rate, own.gradient * rate]), end, n_nodes)

    def not_finite(self, params: Array) -> Array | None:
        """The inputs of a row whose utility is not finite, if there is one."""
        bad = ~np.isfinite(self.mesh.rates(params).utility) & (self.mesh.offset > -np.inf)
        return self.mesh.x[: len(self.mesh.utility.inputs), bad.argmax()] if bad.any() else None

    def _rates(self, params: Array, level: float = 0.0) -> tuple[Mesh, Any, Array, bool]:
        """The mesh, its utilities and its rates in a tick, times exp(`level`)."""
        first = self.mesh if self.peaks is None else self.mesh.cut(self.peaks(params))
        mesh, own, is_exact = first.refined(params)
        # The next parameters will need much the same, unless a peak moves with them.
        if is_exact and first is self.mesh:
            self.mesh = mesh
        return mesh, own, np.exp(own.utility + level) / self.unit, is_exact


@dataclass
class FactoredExposure(Exposure):
    """The same, where a cell is a moment and its rate is multiplied by the sums of some `pairs`.

    `exactly` gives the same time in parts without subtraction, or None if they would be too large.
    It is told whether they must tell the targets apart.
    """

    pairs: FactoredPairs = None  # type: ignore[assignment]
    exactly: Callable[[bool], Iterator[Exposure] | None] = None  # type: ignore[assignment]

    @property
    def nbytes(self) -> int:
        return self.mesh.nbytes + self.pairs.nbytes

    def integral(self, params: Array, fitness: Array | None, observed: bool) -> Integral:
        sums = self.pairs.sums(params, 2, fitness)
        mesh, own, rate, is_exact = self._rates(params, sums.peak)
        x, mass, moment = own.gradient, rate * mesh.exposure, mesh.cell
        if self._has_cancelled(sums, by_moment := np.bincount(moment, mass, len(sums.total))):
            if (parts := self.exactly(fitness is not None)) is not None:
                return Integral(*add_up(part.integral(params, fitness, observed) for part in parts))
            # A search takes an integral without a value as a step too far.
            mass = mass * np.nan
        total, gradient = mass * sums.total[moment], sums.gradient[:, moment] * mass
        second = (
            gram(x, total)
            + self.pairs.second_moments(sums, by_moment)
            + (cross := gradient @ x.T)
            + cross.T
        )
        return Integral(total.sum(), x @ total + gradient.sum(axis=1), second, 0.0, not is_exact)

    def by_gap(self, params: Array, fitness: Array | None, times: Array) -> Array:
        sums = self.pairs.sums(params, 1, fitness)
        mesh, own, rate, _ = self._rates(params, sums.peak)
        total = rate * sums.total[mesh.cell]
        return mesh.by_gap(
            np.vstack([total, own.gradient * total + rate * sums.gradient[:, mesh.cell]]), times
        )

    def by_node(self, params: Array, end: int, n_nodes: int) -> Array:
        mesh, own, rate, _ = self._rates(params)

        def by_moment(values: Array) -> Array:
            return np.bincount(mesh.cell, values * rate * mesh.exposure, self.pairs.n_sets)

        sums = self.pairs.sums(params, 1, None, end, by_moment(np.ones(1)))
        gradient = sums.gradient.copy()
        for row, x in zip(gradient, own.gradient, strict=True):
            steady = (x == x[:1]).all()
            row += (
                x[:1].sum() * sums.total
                if steady
                else self.pairs.sums(params, 0, None, end, by_moment(x)).total
            )
        return np.exp(sums.peak) * np.vstack([sums.total, gradient])[:, :n_nodes]

    def _has_cancelled(self, sums: Sums, length: Array) -> bool:
        return bool(length @ sums.total < CANCELLED * (length @ sums.size))


class RateLikelihood(Objective):
    """That of some `events`, which lie at these `times`, and the time at risk in `parts`.

    `events_in` gives the events of some of the parts.

    Attributes
    ----------
    intercept : int
        Its position among the parameters.
    fitness : ndarray or None
        That of each target, held as it is. The value leaves out its logs.
    """

    fitness: Array | None = None

    def __init__(
        self,
        events: Terms,
        times: Array,
        parts: Parts,
        intercept: int,
        events_in: Callable[[list[int]], Terms],
    ) -> None:
        self.events, self.parts, self.intercept = events, parts, intercept
        self.times, self.gap = np.unique(times, return_inverse=True)
        self.events_in = events_in

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        return self.given(params, self.fitness, observed_information)[0]

    def given(
        self, params: Array, fitness: Array | None, observed: bool
    ) -> tuple[Quadratic, Integral]:
        """The quadratic and the integral, in which a target's rate is times its `fitness`."""
        with np.errstate(all="ignore"):
            integral = Integral(*self.parts.sum(_integral, params, fitness, observed))
        return _quadratic(self.events, integral, params, observed), integral

    def pilot(self) -> Objective | None:
        only = pilot_parts(self.parts.n_parts)
        return RatePilot(self.events_in(only), self.parts, only) if only else None

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        """An event shares the wait before it with those tied to it. The last also get the rest."""
        own, waits = self.events(params)[-1], self.waits(params, self.fitness)
        waits[:, -2] += waits[:, -1]
        shares = (waits[:, :-1] / np.bincount(self.gap))[:, self.gap]
        return own.utility - shares[0], (own.gradient - shares[1:]).T

    def waits(self, params: Array, fitness: Array | None) -> Array:
        """`Exposure.by_gap` for the times of the events, and after the last."""
        times = np.append(self.times, np.finfo(float).max / 4)
        return sum(self.parts.map(_call, "by_gap", params, fitness, times))  # type: ignore[return-value]

    def by_node(self, params: Array, end: int, n_nodes: int) -> Array:
        """`Exposure.by_node`, over all the parts."""
        return sum(self.parts.map(_call, "by_node", params, end, n_nodes))  # type: ignore[return-value]

    def with_best_intercept(self, params: Array) -> tuple[Array, float]:
        """The parameters with the best intercept for the others, and the likelihood there."""
        point, integral = self.given(params, None, False)
        with np.errstate(all="ignore"):
            shift = np.log(len(self.gap) / integral.total)
        moved = params + np.nan_to_num(shift, posinf=0, neginf=0) * (
            np.arange(len(params)) == self.intercept
        )
        return moved, point.value + integral.total + len(self.gap) * (shift - 1)


class RatePilot(Objective):
    """The likelihood of `only` some of the `parts`, which have these `events`."""

    def __init__(self, events: Terms, parts: Parts, only: list[int]) -> None:
        self.events, self.parts, self.only = events, parts, only

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        own = self.parts.map(_call, "integral", params, None, observed_information, only=self.only)
        with np.errstate(all="ignore"):
            integral = Integral(*add_up(own))
        return _quadratic(self.events, integral, params, observed_information)


class StartValues:
    """What a utility asks of a `Logit` to find start values, for a rate at its best intercept."""

    def __init__(self, rate: RateLikelihood) -> None:
        self.rate = rate

    def value(self, params: Array) -> float:
        with np.errstate(invalid="ignore"):
            return self.rate.with_best_intercept(params)[1]

    def slopes(self, params: Array) -> Array:
        return np.ptp(self.rate.events(params)[-1].gradient, axis=1)

    def where_not_finite(self, params: Array) -> Array | None:
        events: Any = self.rate.events
        if (bad := ~np.isfinite(events(params)[-1].utility)).any():
            return events.inputs[:, bad.argmax()]
        found = self.rate.parts.map(_call, "not_finite", params)
        return next((inputs for inputs in found if inputs is not None), None)


def _quadratic(events: Terms, integral: Integral, params: Array, observed: bool) -> Quadratic:
    with np.errstate(all="ignore"):
        own, information = events(params)[-1], integral.second + integral.curvature
        if observed and own.curvature is not None:
            information -= own.curvature(np.ones(len(own.utility)))
        value = own.utility.sum() - integral.total
        score = own.gradient.sum(axis=1) - integral.gradient
    return Quadratic(value, score, information, integral.second.diagonal().copy())


def _call(part: Exposure, method: str, *args: Any) -> Any:
    with np.errstate(all="ignore"):
        return getattr(part, method)(*args)


def _integral(part: Exposure, *args: Any) -> Iterator[Integral]:
    yield _call(part, "integral", *args)
