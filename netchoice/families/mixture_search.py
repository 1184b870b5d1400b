"""The search for a mixture's estimates, where classes can vanish and twins can swap places."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.mixture import MixtureLikelihood
from netchoice.optimize.estimate import Control, Estimate
from netchoice.optimize.parameters import Constraints, Parameterization
from netchoice.optimize.search import Search

#: A class has vanished once it is expected to have made fewer choices than this ...
VANISHED = 1e-3

#: ... and its share is then held here, since the search works on logs.
NOTHING = 1e-30

#: A vanished class comes back if that would add this much to the log-likelihood.
WORTHWHILE = 1e-7

#: So has one on its way to 0 whose share is below this: more steps would gain nothing.
FADING = 1e-4

#: No share starts below this, where the likelihood would say little about its scale.
LEAST_START = 1e-3

#: Twins whose utilities differ by less than this are one class.
ALIKE = 1e-3


def search_mixture(
    likelihood: MixtureLikelihood,
    space: Parameterization,
    start: Array,
    constraints: Constraints,
    twins: list[list[int]],
    control: Control,
) -> Estimate:
    """A search, repeated until the right classes are held at a share of 0.

    On the log scale a tiny share looks flat whether or not it should be larger, so its own
    slope decides. Holding it then leaves a regular problem for the other parameters. `twins`
    are the groups of classes that can swap places.
    """
    shares, eye, start = np.array(space.shares), np.eye(len(start)), start.copy()
    free = np.count_nonzero(constraints.matrix, axis=0) == 0
    (gone, merged), iterations, n_free = np.zeros((2, len(shares)), bool), 0, 0
    for _ in range(2 * len(shares) + 2):
        start[shares] = np.where(gone, NOTHING, np.maximum(start[shares], LEAST_START))
        held = free & _of_classes(likelihood, gone)
        now = constraints.holding(held, start[held])
        found = Search(space, now, [start], control).best(likelihood)[0]
        iterations, n_free = iterations + found.iterations, max(n_free, found.n_free)
        start = found.params.copy()
        expected, score, information = likelihood.toward_classes(start)
        # The shares that the user holds take no part in a move between classes.
        floating = start[shares] * free[shares]
        score -= floating @ score / (floating.sum() or 1.0)
        fading = (found.limit[shares] == 0) & (floating < FADING)
        small = free[shares] & ((expected < VANISHED) | fading) & (floating < floating.max())
        for a, b in (pair for group in twins for pair in combinations(group, 2)):
            one, two = likelihood.slices[a], likelihood.slices[b]
            gap = space.internal(start)[one] - space.internal(start)[two]
            if not (small | merged)[[a, b]].any() and abs(gap * space.scale[one]).max() < ALIKE:
                merged[b] = True
                start[shares[a]] += start[shares[b]]
        returning = small & ~merged & (score > np.sqrt(2 * WORTHWHILE * information))
        if not returning.any() and ((small | merged) == gone).all():
            break
        gone = (small | merged) & ~returning
    else:
        found, gone = replace(found, converged=False), held[shares]

    status, limit = np.array(found.status, object), found.limit.copy()
    unknown = held.copy()
    # A share that drifts without vanishing only trades places with another.
    unknown[shares] = status[shares] == "boundary"
    status[unknown], limit[unknown] = "not identified", np.nan
    status[shares[gone]], limit[shares[gone]] = "boundary", 0.0
    if gone.any() and (free[shares] & ~gone).sum() == 1:
        status[shares[free[shares]]] = "boundary"
    flat = np.hstack([found.flat, eye[:, held]])
    found = replace(found, limit=limit, status=status.tolist(), flat=flat)
    return _in_order(replace(found, n_free=n_free, iterations=iterations), likelihood.slices, twins)


def _of_classes(likelihood: MixtureLikelihood, classes: Array) -> Array:
    """Whether each parameter, shares included, belongs to one of the `classes` that are true."""
    sizes = [positions.stop - positions.start for positions in likelihood.slices]
    return np.append(np.repeat(classes, sizes), classes)


def _in_order(found: Estimate, slices: list[slice], twins: list[list[int]]) -> Estimate:
    """The same estimate with twins in the order of their first parameter, vanished ones last."""
    position = np.arange(len(found.params))
    order, first_share = position.copy(), slices[-1].stop
    for group in twins:
        first = [slices[which].start for which in group]
        ranked = np.lexsort([found.params[first], found.limit[first_share:][group] == 0])
        for place, which in zip(group, np.array(group)[ranked], strict=True):
            order[slices[place]] = position[slices[which]]
            order[first_share + place] = first_share + which
    return found.of(order)
