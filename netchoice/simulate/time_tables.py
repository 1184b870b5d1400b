"""Terms in continuous time alone, such as the hour of the day, as polynomials on pieces of time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from netchoice._types import Array
from netchoice.sums.knots import to_powers
from netchoice.sums.time.pieces import IN_TIME, N_KNOTS, Pieces
from netchoice.sums.time.quadrature import MAX_ROUNDS, TO_CHEBYSHEV

#: Gives a row for each of some terms, at some times in ticks.
OfTime = Callable[[Array], Array]

#: So many equal pieces keep a term's range in each small, and with it the rejected proposals few.
EVEN_PIECES = 512
#: A piece is halved while its last two Chebyshev terms exceed this share of a term's range, unless
#: that would make more than so many pieces in one round.
TOLERANCE, MOST_NEW_PIECES = 1e-9, 1_000_000
#: The numbers of a polynomial: its origin, and its coefficients.
SIZE = 1 + N_KNOTS

_TO_POWERS = to_powers(N_KNOTS)


def first_edges(period: tuple[float, float], breakpoints: Array) -> Array:
    """Return the ends of even pieces of a `period`, which are cut at some `breakpoints` too."""
    inside = breakpoints[(breakpoints > period[0]) & (breakpoints < period[1])]
    return np.union1d(np.linspace(*period, EVEN_PIECES + 1), inside)


def refined_edges(edges: Array, terms: OfTime) -> Array:
    """Return more `edges`, between which polynomials are as good as the `terms`."""
    pieces, found, scale = _pieces(edges), [edges], None
    for _ in range(MAX_ROUNDS):
        values = _at_knots(pieces, terms)
        scale = (
            np.ptp(values, axis=(1, 2))[:, None] + 1e-4 * abs(values).max()
            if scale is None
            else scale
        )
        is_rough = (abs(values @ TO_CHEBYSHEV[-2:].T).sum(axis=2) > TOLERANCE * scale).any(axis=0)
        # A piece between neighbouring floats cannot be halved.
        is_rough &= pieces.stop - pieces.start > 64 * np.spacing(abs(edges).max())
        if not 0 < is_rough.sum() < MOST_NEW_PIECES:
            break
        pieces = IN_TIME.halves(pieces.take(is_rough))
        found.append(pieces.start)
    return np.unique(np.concatenate(found))


def polynomials(edges: Array, terms: OfTime) -> Array:
    """Return a row for each term and piece: its least and largest value, and its polynomial."""
    pieces = _pieces(edges)
    values = _at_knots(pieces, terms)
    # A term that is constant in a piece must stay exact, since it may be the number of a level.
    series = (values - values[..., :1]) @ TO_CHEBYSHEV.T
    series[..., 0] += values[..., 0]
    reach, half = abs(series[..., 1:]).sum(axis=2), (pieces.stop - pieces.start) / 2
    with np.errstate(over="ignore", invalid="ignore"):
        powers = series @ _TO_POWERS
        powers = np.where(powers == 0, 0.0, powers / half[:, None] ** np.arange(N_KNOTS))
    middle = np.broadcast_to(pieces.start + half, reach.shape)
    first = np.stack([series[..., 0] - reach, series[..., 0] + reach, middle], axis=2)
    return np.concatenate([first, powers[..., ::-1]], axis=2)


def _pieces(edges: Array) -> Pieces:
    return Pieces(np.zeros(len(edges) - 1, np.intp), edges[:-1], edges[1:], np.ones(len(edges) - 1))


def _at_knots(pieces: Pieces, terms: OfTime) -> Array:
    return np.asarray(terms(pieces.knots().ravel()), np.float64).reshape(
        -1, len(pieces.cell), N_KNOTS
    )
