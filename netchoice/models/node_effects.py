"""A fit with node effects, and the table of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from netchoice._types import Array
from netchoice.likelihood.effects import NodeEffects, Survey
from netchoice.likelihood.estimate import Estimate, Space
from netchoice.likelihood.fixed import FixedEffects
from netchoice.likelihood.logit import Logit
from netchoice.models.search import Constraints, Solution, search

if TYPE_CHECKING:
    from netchoice.models.conditional_logit import ConditionalLogit

#: Stands for an unbounded fitness in predictions, relative to the largest other one.
UNBOUNDED = 1e30


def with_node_effects(
    model: ConditionalLogit,
    plain: Logit,
    effects: NodeEffects,
    starts: list[Array],
    constraints: Constraints,
    maxiter: int,
    callback: Callable[[Array], None] | None,
) -> Solution:
    """Search for a model's estimates and its node effects."""
    space, held = model._space, constraints
    for scaled in model._derived:
        # Only its ratio to the fitnesses matters, so it rests while they move.
        row = np.eye(model.nparams)[[scaled]]
        if (constraints.matrix @ row.T).any():
            raise ValueError(
                f"{space.names[scaled]!r} follows from the node effects: do not fix it."
            )
        held = constraints.plus(row, row @ starts[0])
    found = search(plain, effects, space, starts, held, maxiter, callback)
    for scaled in model._derived:
        found = _at_mean_one(effects, found, space, scaled)

    survey = effects.solve(found.params)
    target, ids = model.choices.nodes()
    n_chosen = np.bincount(target, plain.frequency, len(ids))
    table = node_table(effects, survey, ids, n_chosen, model.utility.n_components == 1)
    fitness, known = survey.point.fitness.copy(), np.isfinite(table["fitness"].to_numpy())
    fitness[~known] = fitness[known].mean()
    unbounded = (table["status"] == "unbounded").to_numpy()
    fitness[unbounded] = np.where(
        survey.point.fitness > 0, survey.point.fitness, UNBOUNDED * survey.point.fitness.max()
    )[unbounded]
    llf, df_model = effects.value(found.params), found.n_free + effects.n_profiled
    return Solution(found, constraints, llf, df_model, fitness, table, likelihood=effects)


def _at_mean_one(effects: NodeEffects, found: Estimate, space: Space, scaled: int) -> Estimate:
    """The same fit, with the mean fitness held at 1 in place of the parameter `scaled`."""
    assert isinstance(effects, FixedEffects)
    fitness = effects.solve(found.params).point.fitness
    mean = fitness[effects.seen & ~effects.unbounded].mean()
    params, limit, status = found.params.copy(), found.limit.copy(), list(found.status)
    if mean == 0:
        limit[scaled], status[scaled] = np.inf, "boundary"
        return replace(found, limit=limit, status=status)
    limit[scaled] = params[scaled] = params[scaled] / mean
    effects.start, effects.mean_is_held = fitness / mean, True
    effects.afresh(params)
    free, slope = np.array(status) == "estimated", space.slope(params)
    information = slope[:, None] * effects.profile(params, True, 1e-14)[0].information * slope
    covariance = found.covariance
    if information[scaled, scaled] < 1e-4:
        limit[scaled], status[scaled] = 0.0, "boundary"
    else:
        free[scaled], status[scaled] = True, "estimated"
        covariance, block = np.zeros_like(covariance), np.ix_(free, free)
        covariance[block] = np.linalg.inv(information[block]) * np.outer(slope, slope)[block]
    return replace(found, params=params, limit=limit, status=status, covariance=covariance)


def node_table(
    effects: NodeEffects, survey: Survey, ids: pd.Index, n_chosen: Array, normalise: bool
) -> pd.DataFrame:
    """Each node's fitness with a 95% interval that takes all other parameters as known.

    Given the others, a node's links are nearly a Poisson count. So the interval is the exact
    one for a Poisson rate or, with gamma effects, that of the gamma posterior.
    """
    fitness, count = survey.point.fitness.copy(), survey.observed
    status = np.full(len(fitness), "estimated", object)
    fixed = isinstance(effects, FixedEffects)
    with np.errstate(all="ignore"):
        shift = survey.level - fitness
        lower = np.where(count > 0, gammaincinv(count, 0.025), 0.0) / survey.exposure - shift
        upper = gammaincinv(count + fixed, 0.975) / survey.exposure - shift
    lower, upper = np.maximum(lower, 0), np.maximum(upper, fitness)
    if isinstance(effects, FixedEffects):
        unbounded, vanishing = effects.outliers()
        fitness[vanishing] = lower[vanishing] = 0.0
        status[fitness == 0] = "zero"
        for mask, label, value in (
            (~effects.seen | ~(survey.exposure > 0), "not identified", np.nan),
            (unbounded, "unbounded", np.inf),
        ):
            status[mask], fitness[mask], lower[mask], upper[mask] = label, value, np.nan, value
    scale = fitness[np.isfinite(fitness)].mean() if normalise else 1.0
    columns = {"fitness": fitness / scale, "lower": lower / scale, "upper": upper / scale}
    return pd.DataFrame({**columns, "n_chosen": n_chosen.astype(np.int64), "status": status}, ids)
