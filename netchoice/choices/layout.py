"""The two ways to say which *cells* make up each choice set, as plain arrays.

A cell is one combination of feature values. N[s, c], the number of candidates of set s in cell
c, is all that a likelihood needs to know. In `Rows` each candidate is a cell of its own. A
`CompressedSets` records N in space close to the number of edges, however many candidates there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from netchoice._types import Array, Columns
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


class Rows(NamedTuple):
    """Set s is the cells ``begin[s]`` to ``begin[s + 1]``; `node` is each one's candidate."""

    begin: Array
    node: Array


class Spells(NamedTuple):
    """To a stranger, `node` lies in `cell` from moment `start` until `stop`.

    With a clock, `origin` is the time from which the node's age runs; otherwise it is empty.
    So is `node`, where nothing needs it.
    """

    node: Array
    start: Array
    stop: Array
    cell: Array
    origin: Array


class Corrections(NamedTuple):
    """Entries ``begin[s]`` to ``begin[s + 1]`` change set s by `count` candidates in `cell`.

    A negative count takes out those who are excluded. A positive one moves those who are no
    strangers to the chooser into `cell`, out of its parent. `node` is empty if the entries of a
    cell are merged, and `age` is empty without a clock.
    """

    begin: Array
    cell: Array
    count: Array  # type: ignore[assignment]
    node: Array
    age: Array


class CompressedSets(NamedTuple):
    """Set s is the spells that cover ``moment[s]``, plus its corrections.

    `time` is the time of each moment. Cell c spans the ages ``low[c]`` to ``high[c]``, and
    stands for `n_knots` rows of features, one for each knot in that panel. The last cells are
    not those of strangers: `parent` gives, for each, the cell in which a stranger would see it.
    `chooser` is that of each set.
    """

    spells: Spells
    corrections: Corrections
    moment: Array
    time: Array
    low: Array
    high: Array
    n_knots: int
    parent: Array
    chooser: Array


def knot_ages(low: Array, high: Array, n_knots: int) -> Array:
    """The ages of the knots, with a row for each panel."""
    ages = low[:, None] + (high - low)[:, None] * (KNOTS[:n_knots] + 1) / 2
    return np.minimum(ages, high[:, None])


@dataclass(frozen=True)
class Batch:
    """The whole sets of some choices.

    Attributes
    ----------
    layout : Rows or CompressedSets
    features : dict
        A row for each cell, or for each knot of each cell. With knots, a row for each chosen
        node follows.
    n_rows : int
        The length of the features.
    choices, set, chosen, target : ndarray
        For each choice: its position among all, its set, its row of features and its node.
    stands_for : ndarray, optional
        The number of candidates that each row stands for, if that is not 1.
    pair : ndarray, optional
        The code of each row's pair, if the candidates are pairs and each has a row.
    lists, members, sampling_offset : ndarray, optional
        As in `Block`, if the choices are lists.
    other_ends : list of dict
        For undirected pairs, the features with the two ends swapped, if that changes any.
    """

    layout: Rows | CompressedSets
    features: Columns
    n_rows: int
    choices: Array
    set: Array
    chosen: Array
    target: Array
    stands_for: Array | None = None
    pair: Array | None = None
    lists: Array | None = None
    members: Array | None = None
    other_ends: Sequence[Columns] = ()
    sampling_offset: Array | None = None


def may_hide(arguments: Sequence[Argument], n_cells: int) -> Array:
    """The cells in which a function of one of the `arguments` may have a peak between knots."""
    found = np.zeros(n_cells, bool)
    for argument in (own for own in arguments if np.ndim(own.values)):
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
