"""The bootstrap over choices or clusters. A resample is a new count for each choice."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from netchoice._checks import check_count, checked_alpha
from netchoice._parallel import replicate
from netchoice._types import Array
from netchoice._warn import warn
from netchoice.models.covariance import cluster_codes, refuse_split_units
from netchoice.models.refits import warm_start
from netchoice.models.search import Constraints

if TYPE_CHECKING:
    from netchoice.models.base import ChoiceModel
    from netchoice.models.results import ChoiceResults


class Bootstrap(NamedTuple):
    """Estimates from resampled data: their `mean` and `std`, and a row of `draws` for each."""

    mean: pd.Series
    std: pd.Series
    draws: pd.DataFrame

    @classmethod
    def of(cls, draws: pd.DataFrame) -> Bootstrap:
        """Summarise `draws`, and warn of those that are not finite."""
        if n_bad := int((~np.isfinite(draws)).any(axis=1).sum()):
            warn(
                f"{n_bad} of {len(draws)} replications have an estimate that is infinite or "
                "missing. It stays in draws; mean and std are of the finite ones."
            )
        finite = draws.where(np.isfinite(draws))
        return cls(finite.mean(), finite.std(), draws)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals."""
        # Between two draws, since an infinite one cannot be interpolated with.
        ends = [self.draws.quantile(checked_alpha(alpha) / 2, interpolation="lower")]
        ends.append(self.draws.quantile(1 - alpha / 2, interpolation="higher"))
        return pd.concat(ends, axis=1, keys=[0, 1])


def bootstrap(
    fit: ChoiceResults, nrep: int, groups: Any, seed: Any, n_jobs: int | None
) -> Bootstrap:
    """See `ChoiceResults.bootstrap`."""
    model = fit.model
    if fit.node_effects is not None:
        raise NotImplementedError(
            "Resampling a node's links would pass for a spread in fitness. With node effects, "
            "use fit.parametric_bootstrap."
        )
    choices, clusters = model.choices, model._independent_units()
    if groups is None and fit.cov_type == "cluster":
        if len(fit.spread.n_groups) > 1:
            raise ValueError("Say which one way of clustering to resample, with groups=.")
        clusters = fit.spread.clusters[0]
    elif groups is not None:
        clusters, *others = cluster_codes(choices, groups).values()
        if others:
            raise ValueError("A bootstrap resamples clusters of one kind: give one groups=.")
    if clusters is not None and np.ptp(clusters) == 0:
        raise ValueError("A bootstrap of clusters needs at least two of them.")
    refuse_split_units(model, [] if clusters is None else [clusters])
    shared = (model, fit.solution.constraints, warm_start(fit), clusters)
    draws = replicate(_resampled, shared, check_count(nrep, "nrep"), seed, n_jobs, "Bootstrap")
    return Bootstrap.of(pd.DataFrame(draws, columns=model.exog_names))


def _resampled(
    rng: np.random.Generator,
    model: ChoiceModel,
    constraints: Constraints,
    start: Array,
    clusters: Array | None,
) -> Array:
    count = model.choices.frequency
    count = np.ones(len(model.choices.size)) if count is None else count
    if clusters is None:
        count = rng.multinomial(int(count.sum()), count / count.sum()) * 1.0
    else:
        present = np.bincount(clusters, count) > 0
        count = count * rng.multinomial(present.sum(), present / present.sum())[clusters]
    try:
        found = model._solve(constraints, start, count).estimate
    except ValueError:
        # A term can vanish from a resample.
        return np.full(model.nparams, np.nan)
    return found.limit if found.converged else np.full(model.nparams, np.nan)
