"""From the maximum of the likelihood with free effects to that with Medo's age penalty."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import optimize

from netchoice._types import Array
from netchoice.families.effects.penalty import PenalisedEffects
from netchoice.families.effects.profile import NodeEffects
from netchoice.optimize.estimate import Estimate, Parameterization

#: The status of a parameter that the likelihood alone leaves open.
BY_PENALTY = "set by penalty"

#: How far from its start, in changes of a utility, a tie is followed in search of r = 0.
TIE_STEPS = 0.1 * 2.0 ** np.arange(9)


def with_penalty(
    effects: NodeEffects,
    found: Estimate,
    penalty: PenalisedEffects,
    space: Parameterization,
    start: Array,
    fit: Callable[[NodeEffects, list[Array]], Estimate],
) -> tuple[NodeEffects, Estimate, list[str]]:
    """The likelihood that has the final effects, the estimates, and notes on them.

    The penalty's curvature follows from its weight and is no evidence, so the covariance and the
    number of parameters stay those of `found`.
    """
    found = _tie_broken(effects, found, penalty, space)
    fitness = effects.solve(found.params).point.fitness
    if penalty.correlation(fitness)[0] > 1e-6:
        regular = ~np.isin(found.status, ["boundary"])
        penalty.start = fitness if regular.all() else penalty.start
        effects, again = penalty, fit(penalty, [np.where(regular, found.params, start)])
        fitness = penalty.solve(again.params).point.fitness
        status = [
            BY_PENALTY if new == "estimated" != old else new
            for old, new in zip(found.status, again.status, strict=True)
        ]
        stretch = space.slope(again.params) / space.slope(found.params)
        found = replace(
            again,
            status=status,
            covariance=found.covariance * np.outer(stretch, stretch),
            flat=np.hstack([found.flat, again.flat]),
            n_free=found.n_free,
        )
    r = round(penalty.correlation(fitness)[0], 3) + 0.0
    notes = [
        f"With the age penalty, arrival and fitness correlate at {r:.3f}. Standard errors are "
        "those without it."
    ]
    if (chosen := np.isin(found.status, [BY_PENALTY])).any():
        notes.append(f"Only the penalty sets {space.listed(chosen)}: there is no standard error.")
    return effects, found, notes


def _tie_broken(
    effects: NodeEffects, found: Estimate, penalty: PenalisedEffects, space: Parameterization
) -> Estimate:
    """Of the equally likely values of a parameter that is not identified, that with r = 0."""
    tied = np.isin(found.status, ["not identified"])
    if tied.sum() != 1:
        return found
    before, x = effects.solve(found.params), space.internal(found.params)

    def moved(step: float) -> Array:
        return space.natural(x + step * tied / np.where(tied, space.scale, 1))

    def correlation(step: float) -> float:
        # The profile, unlike a plain solution, leaves a good guess for the next step.
        quadratic, state, _ = effects.profile(moved(step), False, 1e-9)
        level = abs(quadratic.value - found.llf) < 1e-6
        return penalty.correlation(state.point.fitness)[0] if level else np.nan

    here = correlation(0.0)
    # A longer lifetime must be made up for by fitter newcomers, so that side is tried first.
    for side in (-1, 1) if here > 0 else (1, -1):
        near = 0.0
        for far in side * TIE_STEPS:
            if np.isnan(there := correlation(far)):
                break
            if there * here <= 0:
                params = moved(optimize.brentq(correlation, near, far, xtol=1e-7))
                status = np.where(tied, BY_PENALTY, found.status).tolist()
                limit = np.where(tied, params, found.limit)
                return replace(found, params=params, limit=limit, status=status)
            near = far
        effects.resume(found.params, before)
    return found
