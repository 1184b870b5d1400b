"""The table of fitted node effects."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from netchoice._types import Array
from netchoice.likelihood.effects import NodeEffects, Survey
from netchoice.likelihood.fixed import FixedEffects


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
        status[fitness == 0] = "zero"
        for mask, label, value in (
            (~effects.seen | ~(survey.exposure > 0), "not identified", np.nan),
            (effects.unbounded, "unbounded", np.inf),
        ):
            status[mask], fitness[mask], lower[mask], upper[mask] = label, value, np.nan, value
    scale = fitness[np.isfinite(fitness)].mean() if normalise else 1.0
    columns = {"fitness": fitness / scale, "lower": lower / scale, "upper": upper / scale}
    return pd.DataFrame({**columns, "n_chosen": n_chosen.astype(np.int64), "status": status}, ids)
