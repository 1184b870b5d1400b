"""The integral of a rate over pieces of time, in each of which it is one function.

Where the terms do not move, a piece is one row. Elsewhere it has a row at each of a few knots, and
it is halved until the polynomial through them is as good as the rate (Clenshaw and Curtis 1960,
"A method for numerical integration on an automatic computer").
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from netchoice._kernel import kernel
from netchoice._types import Array
from netchoice.formula.linear import Formula
from netchoice.formula.terms import Component
from netchoice.sums.time.pieces import IN_TIME, KNOTS, N_KNOTS, Cuts, Pieces, TimeAxis

TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(KNOTS, N_KNOTS - 1))

#: From values at the knots to the powers of their integral from -1, as a share of the length.
_INTEGRALS = [
    chebyshev.cheb2poly(integral) for integral in chebyshev.chebint(TO_CHEBYSHEV, lbnd=-1).T
]
TO_INTEGRAL = (
    np.array([np.pad(integral, (0, N_KNOTS + 1 - len(integral))) for integral in _INTEGRALS]) / 2
)
WEIGHTS = TO_INTEGRAL.sum(axis=1)

#: Halving stops after so many rounds, or at so many pieces more than its axis allows.
MAX_ROUNDS, SPARE_PIECES = 60, 100_000

#: Gives the matrix of a utility at some cells and times, and the offset of each row.
Design = Callable[[Array, Array], tuple[Array, Array]]


class MeshRows(NamedTuple):
    """`pieces` with `n_knots` rows each of a `Design`. Steady pieces can share a `row`."""

    pieces: Pieces
    n_knots: int
    x: Array
    offset: Array
    row: Array | None = None

    def take(self, mask: Array) -> MeshRows:
        rows = np.repeat(mask, self.n_knots)
        return MeshRows(self.pieces.take(mask), self.n_knots, self.x[:, rows], self.offset[rows])


class Mesh:
    """Some `steady` and some `curved` rows of a `design`. In its arrays the steady come first."""

    def __init__(
        self, steady: MeshRows, curved: MeshRows, design: Design, utility: Formula, axis: TimeAxis
    ) -> None:
        self.axis = axis
        self.design, self.utility, self.n_steady = design, utility, steady.x.shape[1]
        self.x = np.hstack([steady.x, curved.x])
        self.offset, n = np.append(steady.offset, curved.offset), self.n_steady
        self.steady = steady._replace(x=self.x[:, :n], offset=self.offset[:n])
        self.curved = curved._replace(x=self.x[:, n:], offset=self.offset[n:])
        self.row = np.arange(n) if steady.row is None else steady.row
        exposure = np.bincount(self.row, steady.pieces.exposure, n)
        self.exposure = np.append(exposure, np.outer(curved.pieces.exposure, WEIGHTS))
        self.cell = np.append(np.zeros(n, np.int64), np.repeat(curved.pieces.cell, N_KNOTS))
        self.cell[self.row] = steady.pieces.cell

    @classmethod
    def of(
        cls, pieces: Pieces, design: Design, utility: Formula, moves: bool, axis: TimeAxis = IN_TIME
    ) -> Mesh:
        """The first mesh. Unless the design `moves`, it depends on the cell alone."""
        if not moves:
            used = np.bincount(pieces.cell) > 0
            row, cell = (used.cumsum() - 1)[pieces.cell], np.flatnonzero(used)
            steady = MeshRows(pieces, 1, *design(cell, np.zeros(len(cell))), row)
            return cls(steady, _at_knots(pieces.take(row[:0]), design, axis), design, utility, axis)
        # A term with no value at the very start, like the log of an age, could hide any integral.
        design(pieces.cell, axis.times(pieces.start, pieces.stop)[0])
        at_knots = _at_knots(pieces, design, axis)
        values = np.vstack([at_knots.x, at_knots.offset]).reshape(len(at_knots.x) + 1, -1, N_KNOTS)
        still = (values == values[..., :1]).all(axis=(0, 2))
        first = np.flatnonzero(still) * N_KNOTS
        steady = MeshRows(pieces.take(still), 1, at_knots.x[:, first], at_knots.offset[first])
        return cls(steady, at_knots.take(~still), design, utility, axis)

    @property
    def pieces(self) -> Pieces:
        """The steady pieces, and then the curved."""
        return Pieces.joined([self.steady.pieces, self.curved.pieces])

    @property
    def nbytes(self) -> int:
        by_row = (self.x, self.offset, self.exposure, self.cell, self.row)
        return sum(array.nbytes for array in (*by_row, *self.steady.pieces, *self.curved.pieces))

    def rates(self, params: Array) -> Component:
        """The utility of each row."""
        return self.utility.on_rows(self.x, self.x, self.offset)(params)[-1]

    def cut(self, cuts: Cuts) -> Mesh:
        """The mesh with more cuts in its curved pieces."""
        pieces, cuts = self.curved.pieces, list(cuts)
        hit = sum((pieces.n_cuts(*cut)[1] for cut in cuts), 0 * pieces.cell) > 0
        if not hit.any():
            return self
        return self._with(
            [self.curved.take(~hit), _at_knots(pieces.take(hit).cut(cuts), self.design, self.axis)]
        )

    def refined(self, params: Array) -> tuple[Mesh, Component, bool]:
        """A mesh that is fine enough at `params`, its `rates`, and whether one was found."""
        mesh, rounds, most = self, 0, self.axis.growth * len(self.curved.pieces.cell) + SPARE_PIECES
        while True:
            rates, todo = mesh.rates(params), mesh.curved
            peak = rates.utility.max(initial=-1e300)
            if not (len(todo.offset) and np.isfinite(peak)):
                return mesh, rates, True
            weight = np.exp(rates.utility - peak)
            typical = (weight * mesh.exposure).sum() / (len(todo.pieces.cell) + len(mesh.row))
            rough, done = self._is_rough(todo, weight[mesh.n_steady :], typical), []
            if not rough.any() or rounds >= MAX_ROUNDS:
                return mesh, rates, not rough.any()
            while rough.any() and rounds < MAX_ROUNDS:
                done.append(todo.take(~rough))
                todo, rounds = (
                    _at_knots(self.axis.halves(todo.pieces.take(rough)), self.design, self.axis),
                    rounds + 1,
                )
                if sum(len(rows.pieces.cell) for rows in (*done, todo)) > most:
                    rounds = MAX_ROUNDS
                utility = self.utility.on_rows(todo.x, todo.x, todo.offset)(params)[-1].utility
                rough = self._is_rough(todo, np.exp(utility - peak), typical)
            mesh = self._with([*done, todo])

    def by_gap(self, values: Array, times: Array) -> Array:
        """The integrals of some `values` by row, up to each of the `times` from the one before."""
        steady, n = self.steady.pieces, self.n_steady
        when, place = np.unique(np.append(steady.start, steady.stop), return_inverse=True)
        out = np.zeros((len(values), len(times)))
        for gaps, value in zip(out, values[: len(values) * bool(len(when))], strict=False):
            amount = steady.count * value[self.row]
            rate = np.bincount(place, np.append(amount, -amount)).cumsum()[:-1]
            total = np.append(0, np.cumsum(rate * np.diff(when)))
            gaps += np.diff(np.interp(times, when, total), prepend=0)
        curved = self.curved.pieces
        powers = (
            values[:, n:].reshape(len(values), -1, N_KNOTS) @ TO_INTEGRAL * curved.exposure[:, None]
        )
        _add_integrals(
            curved.start,
            curved.stop,
            np.searchsorted(times, curved.start, "right"),
            powers,
            times,
            out,
        )
        return out

    def within(self, values: Array, label: Array, spans: Pieces) -> Array:
        """The integrals of some rows of `values`, for one member, over each of the `spans`.

        The cell of a span is a `label`, which each cell of the mesh has. The pieces of one label
        must not overlap, and time that none of them covers adds nothing.
        """
        pieces, n = self.pieces, self.n_steady
        if not len(pieces.cell):
            return np.zeros((len(values), len(spans.cell)))
        times = np.unique(np.concatenate([pieces.start, spans.start, spans.stop]))

        def key(labels: Array, time: Array) -> Array:
            return labels.astype(np.int64) * len(times) + np.searchsorted(times, time)

        keys = key(label[pieces.cell], pieces.start)
        order, length = np.argsort(keys), pieces.stop - pieces.start
        # For both ends of every span: the last piece to begin by then, and how much of it is over.
        time, labels = np.append(spans.start, spans.stop), np.tile(spans.cell, 2)
        place = np.searchsorted(keys[order], key(labels, time), side="right") - 1
        piece = order[place]
        done = np.minimum((time - pieces.start[piece]) / length[piece], 1)
        done = np.where(label[pieces.cell[piece]] == labels, done, 1.0) * (place >= 0)
        bent = np.flatnonzero((piece >= len(self.row)) & (done > 0) & (done < 1))
        partly = np.vander(2 * done[bent] - 1, N_KNOTS + 1, increasing=True) @ TO_INTEGRAL.T

        out = np.empty((len(values), len(spans.cell)))
        for row, value in zip(out, values, strict=True):
            at_knots = value[n:].reshape(-1, N_KNOTS)
            whole = np.append(value[self.row], at_knots @ WEIGHTS) * length
            running = whole[piece] * done
            knots = at_knots[piece[bent] - len(self.row)]
            running[bent] = (knots * partly).sum(axis=1) * length[piece[bent]]
            running += np.append(0, whole[order].cumsum())[np.maximum(place, 0)]
            row[:] = running[len(row) :] - running[: len(row)]
        return out

    def _with(self, curved: list[MeshRows]) -> Mesh:
        x = np.hstack([part.x for part in curved])
        offset = np.concatenate([part.offset for part in curved])
        rows = MeshRows(Pieces.joined([part.pieces for part in curved]), N_KNOTS, x, offset)
        return Mesh(self.steady, rows, self.design, self.utility, self.axis)

    @cached_property
    def _mixture(self) -> tuple[Array, Array]:
        """Terms must be resolved even at a coefficient of 0. One odd mixture stands for all."""
        low, spread = self.curved.x.min(axis=1), np.ptp(self.curved.x, axis=1)
        shares = 1 / np.sqrt(np.arange(2, len(low) + 2)) / max(len(low), 1)
        return low, np.divide(
            shares, spread, out=np.zeros(len(low)), where=spread > 1e-9 * abs(low)
        )

    def _is_rough(self, rows: MeshRows, weight: Array, typical: float) -> Array:
        (low, shares), pieces = self._mixture, rows.pieces
        error, size = np.empty((2, len(pieces.cell)))
        _tails(weight, np.einsum("a,ai->i", shares, rows.x - low[:, None]), error, size)
        error *= pieces.exposure
        size = np.maximum(size * pieces.exposure, self.axis.of_average * typical)
        return (error > self.axis.tolerance * size) & self.axis.is_divisible(pieces)


def _at_knots(pieces: Pieces, design: Design, axis: TimeAxis) -> MeshRows:
    return MeshRows(
        pieces, N_KNOTS, *design(np.repeat(pieces.cell, N_KNOTS), axis.knots(pieces).ravel())
    )


@kernel
def _tails(weight: Array, term: Array, tail: Array, mean: Array) -> None:
    """Find each piece's `mean` weight, and the last two terms of it alone and times a `term`."""
    for p in range(len(tail)):
        tail[p] = mean[p] = 0.0
        for degree in range(N_KNOTS - 2, N_KNOTS):
            alone = with_term = 0.0
            for q in range(N_KNOTS):
                value = weight[p * N_KNOTS + q] * TO_CHEBYSHEV[degree, q]
                alone, with_term = alone + value, with_term + value * term[p * N_KNOTS + q]
            tail[p] += abs(alone) + abs(with_term)
        for q in range(N_KNOTS):
            mean[p] += weight[p * N_KNOTS + q] * WEIGHTS[q]


@kernel
def _add_integrals(
    start: Array, stop: Array, first: Array, powers: Array, times: Array, out: Array
) -> None:
    for a in range(len(out)):
        for i in range(len(start)):
            before = 0.0
            for gap in range(first[i], len(times)):
                place, total = min(2 * (times[gap] - start[i]) / (stop[i] - start[i]) - 1, 1.0), 0.0
                for power in range(N_KNOTS, -1, -1):
                    total = total * place + powers[a, i, power]
                out[a, gap], before = out[a, gap] + total - before, total
                if place >= 1:
                    break
