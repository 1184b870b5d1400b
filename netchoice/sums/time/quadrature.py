"""The integral of a rate over pieces of time, in each of which it is one function.

Where the terms do not move, a piece is one row. Elsewhere it has a row at each of a few knots, and
it is halved until the polynomial through them is as good as the rate (Clenshaw and Curtis 1960,
"A method for numerical integration on an automatic computer").
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from netchoice._arrays import ranges
from netchoice._kernel import kernel
from netchoice._types import Array
from netchoice.formula.linear import Formula
from netchoice.formula.terms import Component

N_KNOTS = 9

#: They include both ends, so that a spike or a jump near one shows.
KNOTS = -np.cos(np.pi * np.arange(N_KNOTS) / (N_KNOTS - 1))
TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(KNOTS, N_KNOTS - 1))

#: From values at the knots to the powers of their integral from -1, as a share of the length.
_INTEGRALS = [
    chebyshev.cheb2poly(integral) for integral in chebyshev.chebint(TO_CHEBYSHEV, lbnd=-1).T
]
TO_INTEGRAL = (
    np.array([np.pad(integral, (0, N_KNOTS + 1 - len(integral))) for integral in _INTEGRALS]) / 2
)
WEIGHTS = TO_INTEGRAL.sum(axis=1)

#: A piece is halved if its last two Chebyshev terms exceed this share of its integral, or of that
#: of an average piece. The error is then about a tenth of it at a kink, and far less elsewhere.
TOLERANCE = 1e-6

#: The ends are taken this share of a piece inside it, to be on the right side of a jump.
INSIDE = 1e-10

#: Halving stops after so many rounds, or at so many pieces more than 8 times as many.
MAX_ROUNDS, SPARE_PIECES = 60, 100_000

#: The most cuts of one part at times that differ between cells. Each takes about 1 kB for a moment.
MAX_CUTS = 2_000_000

#: Gives the matrix of a utility at some cells and times, and the offset of each row.
Design = Callable[[Array, Array], tuple[Array, Array]]

#: The time from which each cell's clock runs, and the ages at which to cut it.
Cuts = Iterable[tuple[Array, Array]]


class Pieces(NamedTuple):
    """From `start` to `stop`, a `cell` has `count` members at risk."""

    cell: Array
    start: Array
    stop: Array
    count: Array  # type: ignore[assignment]

    @property
    def exposure(self) -> Array:
        return self.count * (self.stop - self.start)

    def take(self, rows: Array) -> Pieces:
        return Pieces(*(column[rows] for column in self))

    def n_cuts(self, origin: Array, ages: Array) -> tuple[Array, Array]:
        """For each piece, the first of the `ages` that lies within it, and how many do."""
        first = np.searchsorted(ages, self.start - origin[self.cell], side="right")
        return first, np.maximum(np.searchsorted(ages, self.stop - origin[self.cell]) - first, 0)

    def cut(self, cuts: Cuts) -> Pieces:
        """The same members, in shorter pieces."""
        pieces = self
        for origin, ages in cuts:
            pieces = pieces._cut_at(*pieces.n_cuts(origin, ages), origin, ages)
        return pieces

    def cut_by_kind(self, kind: Array, of_kind: Array, times: Array) -> Pieces:
        """The same members, cut at `times` that each hold for the cells of one `kind`."""
        distinct = np.unique(times)
        keys = of_kind * (len(distinct) + 1) + np.searchsorted(distinct, times)
        order, base = np.argsort(keys), kind[self.cell].astype(np.int64) * (len(distinct) + 1)
        first, last = (
            np.searchsorted(keys[order], base + np.searchsorted(distinct, time, side=side))  # type: ignore[call-overload]
            for time, side in ((self.start, "right"), (self.stop, "left"))
        )
        if (n := np.maximum(last - first, 0)).sum() > MAX_CUTS:
            raise ValueError(
                f"A term jumps over {MAX_CUTS:,} times in all, at other times for each node or "
                "pair, which is the limit. Use a coarser term, or a shorter period."
            )
        return self._cut_at(np.asarray(first), n, np.zeros(len(kind)), times[order])

    def _cut_at(self, first: Array, n: Array, origin: Array, ages: Array) -> Pieces:
        """Cut each piece at `n` of the `ages`, from its `first` on."""
        whole, place = ranges(first, n + 1)
        cut, is_last = self.take(whole), place == (first + n)[whole]
        point = np.clip(origin[cut.cell] + np.append(ages, 0)[place], cut.start, cut.stop)
        stop = np.where(is_last, cut.stop, point)
        start = np.where(np.roll(is_last, 1), cut.start, np.roll(stop, 1))
        return cut._replace(start=start, stop=stop).take(start < stop)

    def halves(self) -> Pieces:
        middle = self.start + (self.stop - self.start) / 2
        return _joined([self._replace(stop=middle), self._replace(start=middle)])

    def knots(self) -> Array:
        """The times of the knots, with a row for each piece."""
        start, stop = self.start[:, None], self.stop[:, None]
        time = start + (stop - start) * (KNOTS * (1 - INSIDE) + 1) / 2
        return np.clip(time, np.nextafter(start, stop), np.nextafter(stop, start))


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
        self, steady: MeshRows, curved: MeshRows, design: Design, utility: Formula
    ) -> None:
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
    def of(cls, pieces: Pieces, design: Design, utility: Formula, moves: bool) -> Mesh:
        """The first mesh. Unless the design `moves`, it depends on the cell alone."""
        if not moves:
            used = np.bincount(pieces.cell) > 0
            row, cell = (used.cumsum() - 1)[pieces.cell], np.flatnonzero(used)
            steady = MeshRows(pieces, 1, *design(cell, np.zeros(len(cell))), row)
            return cls(steady, _at_knots(pieces.take(row[:0]), design), design, utility)
        # A term with no value at the very start, like the log of an age, could hide any integral.
        design(pieces.cell, pieces.start)
        at_knots = _at_knots(pieces, design)
        values = np.vstack([at_knots.x, at_knots.offset]).reshape(len(at_knots.x) + 1, -1, N_KNOTS)
        still = (values == values[..., :1]).all(axis=(0, 2))
        first = np.flatnonzero(still) * N_KNOTS
        steady = MeshRows(pieces.take(still), 1, at_knots.x[:, first], at_knots.offset[first])
        return cls(steady, at_knots.take(~still), design, utility)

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
            [self.curved.take(~hit), _at_knots(pieces.take(hit).cut(cuts), self.design)]
        )

    def refined(self, params: Array) -> tuple[Mesh, Component, bool]:
        """A mesh that is fine enough at `params`, its `rates`, and whether one was found."""
        mesh, rounds, most = self, 0, 8 * len(self.curved.pieces.cell) + SPARE_PIECES
        while True:
            rates, todo = mesh.rates(params), mesh.curved
            peak = rates.utility.max(initial=-1e300)
            if not (len(todo.offset) and np.isfinite(peak)):
                return mesh, rates, True
            weight = np.exp(rates.utility - peak)
            typical = weight @ mesh.exposure / (len(todo.pieces.cell) + len(mesh.row))
            rough, done = self._is_rough(todo, weight[mesh.n_steady :], typical), []
            if not rough.any() or rounds >= MAX_ROUNDS:
                return mesh, rates, not rough.any()
            while rough.any() and rounds < MAX_ROUNDS:
                done.append(todo.take(~rough))
                todo, rounds = _at_knots(todo.pieces.take(rough).halves(), self.design), rounds + 1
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
        pieces, n = _joined([self.steady.pieces, self.curved.pieces]), self.n_steady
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
        rows = MeshRows(_joined([part.pieces for part in curved]), N_KNOTS, x, offset)
        return Mesh(self.steady, rows, self.design, self.utility)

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
        both = np.array([weight, weight * (shares @ (rows.x - low[:, None]))]).reshape(
            2, -1, N_KNOTS
        )
        error = abs(both @ TO_CHEBYSHEV[-2:].T).sum(axis=(0, 2)) * pieces.exposure
        divisible = pieces.stop - pieces.start > 64 * np.spacing(abs(pieces.stop))
        return (
            error > TOLERANCE * np.maximum(both[0] @ WEIGHTS * pieces.exposure, typical)
        ) & divisible


def _joined(pieces: list[Pieces]) -> Pieces:
    return Pieces(*map(np.concatenate, zip(*pieces, strict=True)))


def _at_knots(pieces: Pieces, design: Design) -> MeshRows:
    return MeshRows(
        pieces, N_KNOTS, *design(np.repeat(pieces.cell, N_KNOTS), pieces.knots().ravel())
    )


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
