"""Each node's effect, as the user sees it and as predictions use it."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import gammaincinv

from netchoice._types import Array
from netchoice.families.effects.fixed import FixedEffects
from netchoice.families.effects.profile import EffectsState, NodeEffects

#: Stands for an unbounded fitness in predictions, relative to the largest other one; and the
#: most that all ranks of such nodes may span together.
UNBOUNDED, ALL_RANKS = 1e30, 1e200


def node_table(
    effects: NodeEffects, state: EffectsState, ids: pd.Index, n_chosen: Array, normalise: bool
) -> pd.DataFrame:
    """Each node's fitness with a 95% interval that takes all other parameters as known.

    Given the others, a node's links are nearly a Poisson count. So the interval is the exact
    one for a Poisson rate or, with gamma effects, that of the gamma posterior.
    """
    fitness, count = state.point.fitness.copy(), state.observed
    status = np.full(len(fitness), "estimated", object)
    fixed = isinstance(effects, FixedEffects)
    with np.errstate(all="ignore"):
        shift = state.level - fitness
        lower = np.where(count > 0, gammaincinv(count, 0.025), 0.0) / state.exposure - shift
        upper = gammaincinv(count + fixed, 0.975) / state.exposure - shift
    lower, upper = np.maximum(lower, 0), np.maximum(upper, fitness)
    if isinstance(effects, FixedEffects):
        unbounded, vanishing = effects.outliers()
        fitness[vanishing] = lower[vanishing] = 0.0
        status[fitness == 0] = "zero"
        for mask, label, value in (
            (~effects.seen | ~(state.exposure > 0), "not identified", np.nan),
            (unbounded, "unbounded", np.inf),
        ):
            status[mask], fitness[mask], lower[mask], upper[mask] = label, value, np.nan, value
    scale = fitness[np.isfinite(fitness)].mean() if normalise else 1.0
    columns = {"fitness": fitness / scale, "lower": lower / scale, "upper": upper / scale}
    return pd.DataFrame({**columns, "n_chosen": n_chosen.astype(np.int64), "status": status}, ids)


def for_predictions(effects: NodeEffects, state: EffectsState, table: pd.DataFrame) -> Array:
    """A finite fitness for each node: the mean, where the data say nothing."""
    found, known = state.point.fitness, np.isfinite(table["fitness"].to_numpy())
    rank = np.maximum(effects.rank, 1) if isinstance(effects, FixedEffects) else np.ones(1)
    step = min(UNBOUNDED, ALL_RANKS ** (1 / rank.max()))
    unbounded = np.where(found > 0, found, step**rank * found.max())
    others = np.where(table["status"] == "unbounded", unbounded, found[known].mean())
    return np.where(known, found, others)
