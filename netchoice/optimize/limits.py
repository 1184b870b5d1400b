"""A second look at a search that seems to have run to a limit at infinity."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import null_space, qr

from netchoice._types import Array
from netchoice.likelihood.objective import Quadratic, is_finite
from netchoice.optimize.newton import Optimum, maximize
from netchoice.optimize.parameters import INVOLVED, Parameterization

#: Two searches have reached the same limit if they differ by less. Each stops about 1e-8 short.
SAME_LIMIT = 1e-5

#: A term that outweighs all the others by this factor decides every choice in which it differs.
OUTWEIGHS = 1e3

#: How many times further to look along a way to a limit. Floats hold no wider range of a term.
FURTHER = 10.0 ** np.arange(0, 16, 2)


def false_limit(
    objective: Callable[[Array], Quadratic], found: Optimum, space: Parameterization
) -> tuple[Array, Array] | None:
    """A flat direction that leads to no limit, and a point to go on from.

    One huge value of a term sets its scale, on which all the other choices seem indifferent. But
    beyond a true limit the likelihood stays as it is, and beyond this one it falls or rises.
    A positive parameter is searched in its log, whose scale no value can set.
    """
    scale = space.scale
    if not (weak := np.hstack([found.flat, found.crawling])).size:
        return None
    # Each direction gets a term of its own, which keeps a true limit apart from a false one.
    moves = scale[:, None] * weak
    terms = qr(moves.T, mode="r", pivoting=True)[1][: moves.shape[1]]
    axes, gone = weak @ np.linalg.pinv(moves[terms]), (scale * found.params)[terms]
    # Far out, the slight share of other terms in a direction would cost more than it gains.
    pure = np.where(abs(scale[:, None] * axes) < INVOLVED, 0.0, axes)
    if not (plain := pure.any(axis=0) & ~pure[space.positive].any(axis=0)).any():
        return None
    axes, pure, gone = axes[:, plain], pure[:, plain], gone[plain]

    def way_on(lengths: Array) -> Array | None:
        if abs(objective(found.params + axes @ lengths).value - found.value) > SAME_LIMIT:
            return found.params
        best, highest = None, found.value + SAME_LIMIT
        for factor in FURTHER:
            value = objective(point := found.params + factor * pure @ lengths).value
            if value > highest:
                best, highest = point, value
            elif not value > found.value - SAME_LIMIT:
                break
        return best

    if way_on(gone) is not None:
        for axis, single in zip(axes.T, np.diag(gone), strict=True):
            if (point := way_on(single)) is not None:
                # The other limits are found again from their beginning, where they have a slope.
                return axis, point - axes @ (gone - single)
    return None


def passengers_of(
    objective: Callable[[Array], Quadratic], found: Optimum, scale: Array, drifts: Array, steps: int
) -> list[int]:
    """Those coefficients that `drifts` marks which only ride along on the way to a limit.

    Once one term decides some choices, the coefficient of any noise in them is free to drift too.
    But it does not separate by itself, and the limit can be reached while it stands still.
    """
    passengers: list[int] = []
    if found.flat.shape[1] < 2:
        return passengers
    moves, utilities = scale[:, None] * found.flat, scale * found.params
    start = found.params - found.flat @ np.linalg.lstsq(moves, utilities, rcond=None)[0]
    lowest, far = found.value - SAME_LIMIT, OUTWEIGHS * abs(utilities).max()
    for a in np.flatnonzero(drifts):
        alone = found.params.copy()
        alone[a] += np.sign(found.drift[a]) * far / scale[a]
        if objective(alone).value > lowest or not is_finite(here := objective(start)):
            continue
        others = found.flat @ null_space(moves[[a]])
        if maximize(objective, start, here, others, scale, steps).value > lowest:
            passengers.append(int(a))
    return passengers
