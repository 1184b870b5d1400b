"""The search for a model's estimates: constraints, start values, checks, then node effects."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from netchoice._parallel import progress
from netchoice._types import Array
from netchoice.families.effects.profile import EffectsState, NodeEffects
from netchoice.likelihood.logit import PILOT_STRIDE, Logit, Pilot
from netchoice.likelihood.objective import Quadratic, is_finite
from netchoice.optimize.estimate import (
    NO_VARIANCE,
    Estimate,
    Parameterization,
    estimate,
    free_directions,
    identified,
    linear_part,
    on_search_scale,
    refuse_unidentified,
)
from netchoice.optimize.newton import FIRST_RADIUS

#: The share of a term's information that must survive the node effects.
NOT_ABSORBED = 1e-9

#: The shape of the gamma effects from which the search starts.
FIRST_SHAPE = 2.0

#: The most steps of the fit without node effects that gives a start for the fit with them.
START_STEPS = 5

#: A pilot fit that takes more steps than this is on its way to a limit.
PILOT_STEPS = 15

#: The note of a search that stopped for this reason, where more steps would not help.
RIDGE = (
    "The likelihood still rises along a ridge, on which the node effects make up for ever "
    "more extreme parameters, beyond what can be computed. So the log-likelihood is a "
    "lower bound. Gamma effects have no such ridge."
)


@dataclass(frozen=True)
class Constraints:
    """``matrix @ params == values``."""

    matrix: Array
    values: Array

    @classmethod
    def none(cls, k: int) -> Constraints:
        return cls(np.zeros((0, k)), np.zeros(0))

    def plus(self, matrix: Array, values: Array) -> Constraints:
        return Constraints(np.vstack([self.matrix, matrix]), np.append(self.values, values))

    def met_near(self, params: Array, space: Parameterization) -> Array:
        """The nearest parameters that meet the constraints."""
        if not np.isfinite(self.values).all():
            bad: Any = self.matrix[~np.isfinite(self.values)].any(axis=0)
            raise ValueError(f"The value at which {space.listed(bad)} is held must be finite.")
        if not len(self.values):
            return params
        touched = self.matrix != 0
        if (touched[:, space.positive].any(axis=1) & (touched.sum(axis=1) > 1)).any():
            raise ValueError(
                "A positive parameter can be fixed at a value, but not tied to others."
            )
        scaled = self.matrix / space.scale
        size = np.maximum(abs(scaled).max(axis=1), 1e-300)
        gap = (self.values - self.matrix @ params) / size
        params = params + np.linalg.lstsq(scaled / size[:, None], gap, rcond=None)[0] / space.scale
        for row in np.flatnonzero(touched.sum(axis=1) == 1):
            params[touched[row]] = self.values[row] / self.matrix[row, touched[row]]
        if not np.allclose(self.matrix @ params / size, self.values / size):
            raise ValueError("The constraints contradict each other.")
        if (bad := space.positive & (params <= 0)).any():
            raise ValueError(f"{space.listed(bad)} must be positive.")
        return params


@dataclass(frozen=True)
class Solution:
    """An `Estimate`, with what was maximised out on the way.

    Attributes
    ----------
    estimate : Estimate
        The model's parameters, and after them those of the node effects' distribution.
    llf : float
        The log-likelihood, without any adjustment or penalty that the search added to it.
    df_model : int
        Every parameter that counts toward AIC.
    fitness : ndarray or None
        Of each node, as predictions use it.
    node_effects : DataFrame or None
        The same, as the user sees it.
    likelihood : Logit or None
        One that remembers those fitnesses, until the model takes it over.
    positions : DataFrame or None
        Of each node, in a latent space.
    """

    estimate: Estimate
    constraints: Constraints
    llf: float
    df_model: int
    fitness: Array | None = None
    node_effects: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)
    likelihood: Logit | None = None
    positions: pd.DataFrame | None = None


def search(
    plain: Logit | None,
    effects: NodeEffects | None,
    space: Parameterization,
    starts: list[Array],
    constraints: Constraints,
    maxiter: int,
    callback: Callable[[Array], None] | None = None,
    pilot: bool = False,
) -> Estimate:
    """Maximise the `plain` likelihood from each start, and go on with `effects` from the best.

    Either likelihood can be left out. With `pilot`, the start is a mere default, and a large
    model may find a better one.
    """
    unmoved = space.scale == 0
    space = replace(space, scale=np.where(unmoved, 1.0, space.scale))
    starts = [constraints.met_near(start, space) for start in starts]
    if space.shares:
        space, starts = _floating_shares(space, starts, constraints)
    free = free_directions(space, constraints.matrix)
    refuse_unidentified(space, free[:, ~free[~unmoved].any(axis=0)], free[:, :0])

    with progress(None, "Newton steps") as bar:

        def step(params: Array) -> None:
            bar.update()
            if callback is not None:
                callback(params[: len(space.names)])

        if plain is None:
            assert effects is not None
            return _with_effects(effects, space, starts, free, maxiter, step)
        if pilot and (quick := _after_pilot(plain, space, starts[0], free, maxiter, step)):
            return quick
        # With effects to come, this fit is only a start, and a check of the terms.
        brief = effects is not None and not space.linear.all()
        followed, steps = (starts[:1], START_STEPS) if brief else (starts, maxiter)
        found = [_from(plain, space, start, free, steps, step) for start in followed]
        best = max(range(len(found)), key=lambda i: round(found[i].llf, 6))
        if effects is None:
            return found[best]
        points = [np.where(found[best].regular, found[best].params, starts[best])]
        if brief:
            points = [
                constraints.met_near(p, space) for p in _drawn_back(points[0], starts[0], space)
            ]
            points += starts
        return _with_effects(effects, space, points, free, maxiter, step)


def _after_pilot(
    plain: Logit,
    space: Parameterization,
    start: Array,
    free: Array,
    maxiter: int,
    callback: Callable[[Array], None],
) -> Estimate | None:
    """Search from the estimates of some of the choices; None unless all goes well.

    A formula's likelihood has one maximum, so the start changes only the number of steps.
    """
    if plain.parts.n_parts < PILOT_STRIDE or not space.linear.all():
        return None
    some = Pilot(plain.parts, plain.n_choices, plain.frequency)
    try:
        first = _from(some, space, start, free, min(maxiter, PILOT_STEPS), lambda _: None)
    except ValueError:
        # A term may vary only in the other choices.
        return None
    if not (first.converged and first.regular.all() and is_finite(point := plain(first.params))):
        return None
    directions = identified(point, free)[0]
    if directions.shape != free.shape:
        return None
    found = estimate(plain, space, first.params, directions, free[:, :0], maxiter, callback, point)
    return found if found.converged and found.regular.all() else None


def _drawn_back(point: Array, start: Array, space: Parameterization) -> list[Array]:
    """`point`, and the same with each parameter that has moved far put back to its `start`.

    It may have been on its way to a limit, from which a search is slow to come back.
    """
    first, bound = space.internal(start), FIRST_RADIUS / space.scale
    x = np.clip(space.internal(point), first - bound, first + bound)
    far = np.eye(len(x), dtype=bool)[(abs(x - first) > bound / 2) & ~space.linear]
    return [space.natural(x), *(space.natural(np.where(back, first, x)) for back in far)]


def _with_effects(
    effects: NodeEffects,
    space: Parameterization,
    starts: list[Array],
    free: Array,
    maxiter: int,
    callback: Callable[[Array], None],
) -> Estimate:
    """Search from the likeliest start and, if that ends in doubt, from the next."""
    extra = effects.n_prior_params
    found: list[tuple[Estimate, EffectsState]] = []
    points = [np.append(start, [FIRST_SHAPE] * extra) for start in starts]
    with effects.searching(0):
        states = [effects.roughly(point) for point in points]
    if not any(np.isfinite(state.value) for state in states):
        states = [effects.roughly(points[0])]
    order = np.argsort([-state.value for state in states], kind="stable")
    wider, free = with_shape(space, extra), np.pad(free, ((0, extra), (0, 0)))
    moving = free.any(axis=1) | (np.arange(len(free)) >= len(space.names))
    for i in order[:2]:
        if found and not np.isfinite(states[i].value):
            break
        effects.resume(points[i], states[i])
        # The start itself gets a value at any cost.
        ill_conditioned = effects.resume(points[i], effects.solve(points[i])).ill_conditioned
        with effects.searching(ill_conditioned, moving=moving):
            result = _from(effects, wider, points[i], free, maxiter, callback)
        state = effects.solve(result.params)
        result = replace(result, converged=result.converged and effects.settled)
        if not result.converged and effects.failed_evaluations:
            result = _at_wall(effects, result, wider, free)
        found.append((result, state))
        # A limit may be no more than a local optimum.
        doubtful = not result.converged and not effects.failed_evaluations
        if not doubtful and "boundary" not in result.status[: len(space.names)]:
            break
    result, state = max(found, key=lambda pair: round(pair[0].llf, 6))
    if result is not found[-1][0]:
        effects.resume(result.params, state)
    return result


def _at_wall(
    effects: NodeEffects, found: Estimate, space: Parameterization, free: Array
) -> Estimate:
    """A search that could not follow a ridge has no estimate of the parameters along it."""
    point = on_search_scale(
        effects(found.params, False), found.params, space, observed_information=False
    )
    axes = identified(point, free, NOT_ABSORBED)[0]
    uphill = axes.T @ point.score
    along = abs(axes @ uphill) > 0.5 * np.linalg.norm(axes, axis=1) * np.linalg.norm(uphill)
    if not along.any():
        along = ~space.linear & np.isin(found.status, ["estimated"])
    status = np.where(along, "not identified", found.status).tolist()
    flat = np.hstack([found.flat, np.eye(len(along))[:, along]])
    return replace(found, status=status, limit=np.where(along, np.nan, found.limit), flat=flat)


def _floating_shares(
    space: Parameterization, starts: list[Array], constraints: Constraints
) -> tuple[Parameterization, list[Array]]:
    """The shares that are not held fixed divide what the others leave."""
    held = [a for a in space.shares if constraints.matrix[:, a].any()]
    floating, left = [a for a in space.shares if a not in held], 1 - starts[0][held].sum()
    if left <= 0 if floating else abs(left) > 1e-12:
        raise ValueError("The shares must be positive and add up to 1.")
    space = replace(space, shares=floating, share_total=left if floating else 1.0)
    return space, [space.natural(space.internal(start)) for start in starts]


def _from(
    likelihood: Logit,
    space: Parameterization,
    start: Array,
    free: Array,
    maxiter: int,
    callback: Callable[[Array], None],
) -> Estimate:
    """Search along what is identified at the start, and then along what is identified there."""
    found, n_found = None, -1
    while True:
        directions, unidentified, at_start = _directions(likelihood, space, start, free)
        if found is not None and directions.shape[1] <= n_found:
            return found
        found = estimate(
            likelihood, space, start, directions, unidentified, maxiter, callback, at_start
        )
        # A start can be special: at beta = 1, node effects absorb the theta of a stretched decay.
        if not unidentified.size or not found.converged:
            return found
        start, n_found = found.params, directions.shape[1]


def _directions(
    likelihood: Logit, space: Parameterization, start: Array, free: Array
) -> tuple[Array, Array, Quadratic | None]:
    """The identified directions and the others, and the quadratic at `start` if that is known."""
    effects = isinstance(likelihood, NodeEffects)
    # A formula's rank is judged where all candidates weigh alike, whatever the start.
    reference = start if effects else np.where(space.linear, 0.0, start)
    point = on_search_scale(
        likelihood(reference, observed_information=False),
        reference,
        space,
        observed_information=False,
    )
    if not is_finite(point):
        raise ValueError(
            "The likelihood is not finite at the start values. Give others with start=."
        )
    directions, constant, collinear = identified(
        point, free, NOT_ABSORBED if effects else NO_VARIANCE
    )
    unidentified = np.hstack([constant, collinear])
    if effects and (absorbed := linear_part(space, unidentified)).any():
        several = "each or a combination of " * (int(absorbed.sum()) > 1)
        raise ValueError(
            f"The node effects absorb {several}{space.listed(absorbed)}: within a choice, it "
            "differs between nodes only by what stays with each node. Remove such a term, or use "
            "node_effects='gamma'."
        )
    refuse_unidentified(space, constant, collinear)
    # Far from the maximum, Fisher's information serves the first step as well as the observed.
    far = effects and not likelihood.n_prior_params and np.linalg.norm(point.score @ directions) > 3
    known = point if (far or space.linear.all()) and (reference == start).all() else None
    prior = np.eye(len(start))[:, len(start) - likelihood.n_prior_params :]
    return np.hstack([directions, prior]), unidentified, known


def with_shape(space: Parameterization, extra: int) -> Parameterization:
    """`space` and, if `extra` is 1, the shape of the gamma effects."""
    return Parameterization(
        space.names + ["shape of the node effects"] * extra,
        np.append(space.positive, np.ones(extra, bool)),
        np.append(space.linear, np.zeros(extra, bool)),
        np.append(space.scale, np.full(extra, 2.0)),
    )
