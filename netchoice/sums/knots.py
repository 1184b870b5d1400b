"""Interpolation in age: within a panel, a weight is the polynomial through a few knots."""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial import chebyshev

from netchoice._types import Array
from netchoice.formula.steepness import Argument

#: Within a panel of ages, a utility is the polynomial through its values at this many knots.
N_KNOTS = 12

#: Chebyshev points on [-1, 1]. They include both ends, so that a jump near one shows.
KNOTS = -np.cos(np.pi * np.arange(N_KNOTS) / (N_KNOTS - 1))

#: Turns values at the knots into Chebyshev coefficients. The last two measure the error.
TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(KNOTS, N_KNOTS - 1))

#: Turns values at the knots into the polynomial's slopes at the two ends.
END_SLOPES = chebyshev.chebval([-1.0, 1.0], chebyshev.chebder(TO_CHEBYSHEV))

#: Last coefficients below this share of the values leave those slopes right to a thousand times it.
RESOLVED = 1e-12

#: A sum is ill-conditioned if the last Chebyshev terms of its weights exceed this share of it. The
#: error of a smooth weight is about a hundredth of those terms.
ROUGH = 2e-8


def to_powers(n: int) -> Array:
    """Return the coefficients of powers in the first `n` Chebyshev polynomials, a row for each."""
    rows = [chebyshev.cheb2poly(unit) for unit in np.eye(n)]
    return np.array([np.pad(row, (0, n - len(row))) for row in rows])


#: From values at the knots to the coefficients of powers; its transpose; and to the last two terms.
FROM_KNOTS = np.ascontiguousarray(TO_CHEBYSHEV.T @ to_powers(N_KNOTS))

TO_KNOTS = np.ascontiguousarray(FROM_KNOTS.T)

TO_TAIL = np.ascontiguousarray(TO_CHEBYSHEV[-2:].T)


def knot_ages(low: Array, high: Array, n_knots: int) -> Array:
    """The ages of the knots, with a row for each panel."""
    ages = low[:, None] + (high - low)[:, None] * (KNOTS[:n_knots] + 1) / 2
    return np.minimum(ages, high[:, None])


def may_hide(arguments: Sequence[Argument], n_cells: int) -> Array:
    """The cells in which a function of one of the `arguments` may have a peak between knots."""
    found = np.zeros(n_cells, bool)
    for argument in (given for given in arguments if np.ndim(given.values)):
        at_knots = argument.values[: n_cells * N_KNOTS].reshape(n_cells, N_KNOTS)
        with np.errstate(all="ignore"):
            cells = np.flatnonzero(argument.is_steep(at_knots))
            steep = at_knots[cells] / abs(at_knots[cells]).max(axis=1, keepdims=True)
            # A turn may lie next to an end. The polynomial shows that, if it is a good one.
            good = abs(steep @ TO_CHEBYSHEV[-2:].T).sum(axis=1) < RESOLVED
            slopes = np.hstack([np.diff(steep), steep @ END_SLOPES * good[:, None]])
            for x, noise in ((steep, 0.0), (slopes, 1e3 * RESOLVED)):
                found[cells] |= (x.min(axis=1) < -noise) & (x.max(axis=1) > noise)
    return found
