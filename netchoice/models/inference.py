"""Tests and intervals that need more than the covariance: likelihood ratios and refits."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from statsmodels.tools.sm_exceptions import InvalidTestWarning

from netchoice._parallel import replicate
from netchoice._types import Array
from netchoice.choices.sampling import Stratified, check_count
from netchoice.choices.selection import select_choices
from netchoice.choices.table import MAX_ROWS, TableBuilder
from netchoice.features.expression import unknown_name
from netchoice.features.view import View
from netchoice.models import prediction
from netchoice.models.choice_data import ChoiceData
from netchoice.models.covariance import cluster_codes
from netchoice.models.network_data import NetworkData, Options
from netchoice.models.search import Constraints
from netchoice.models.table_data import Roles, TableData
from netchoice.network import TemporalNetwork

if TYPE_CHECKING:
    from netchoice.models.base import ChoiceModel
    from netchoice.models.results import ChoiceResults


def refuse_other_data(a: ChoiceResults, b: ChoiceResults, names: Sequence[str]) -> None:
    """Raise, and say how, if two fits differ in their choices or candidates."""
    one, two, facts = a.model.fingerprint, b.model.fingerprint, (a.model.facts, b.model.facts)
    columns = [key for key in one if key in two and key.startswith("column")]
    if a.nobs != b.nobs:
        how = f"they model different choices, {a.nobs:,} and {b.nobs:,} of them"
    elif one["choices"] != two["choices"]:
        how = "they model as many choices, but not the same ones"
    elif one["sizes"] != two["sizes"]:
        kinds = [f"among {f.among}" if f.among else f.sampling or "whole sets" for f in facts]
        sets = [f"{f.n_candidates:,} ({kind})" for f, kind in zip(facts, kinds, strict=True)]
        how = f"their choices have different candidates, {sets[0]} and {sets[1]}"
    elif one.get("candidates", two.get("candidates")) != two.get(
        "candidates", one.get("candidates")
    ):
        how = "their tables hold different samples of candidates; fit both to one table"
    elif columns and all(one[key] != two[key] for key in columns):
        how = "every column that both use differs, so their candidates seem to differ too"
    else:
        return
    raise ValueError(f"The likelihoods of {names[0]} and {names[1]} cannot be compared: {how}.")


def lr_pvalue(statistic: float, df: int, on_boundary: bool) -> float:
    """The tail of chi-square or, where the null is on a boundary, of its mixture with one fewer.

    That is exact for one parameter on a boundary, and an upper bound for several.
    """
    if statistic < 1e-7:
        return 1.0
    tail = stats.chi2.sf(statistic, df)
    return float(
        (tail + (df > 1 and stats.chi2.sf(statistic, df - 1))) / 2 if on_boundary else tail
    )


def compare_lr_test(fit: ChoiceResults, restricted: ChoiceResults) -> tuple[float, float, int]:
    """See `ChoiceResults.compare_lr_test`."""
    if not hasattr(restricted, "solution"):
        raise TypeError(f"Expected a netchoice fit, not {type(restricted).__name__}.")
    refuse_other_data(fit, restricted, ["this fit", "the restricted one"])
    statistic, df = 2 * (fit.llf - restricted.llf), fit.df_model - restricted.df_model
    effects = [getattr(f.model, "node_effects", None) for f in (fit, restricted)]
    if df <= 0 or statistic < -1e-5 or effects[1] not in (None, effects[0]):
        raise ValueError(
            f"The restricted fit ({restricted.df_model} parameters, log-likelihood "
            f"{restricted.llf:.4f}) is no special case of this one ({fit.df_model}, {fit.llf:.4f})."
            " Call the test on the larger model, or use compare for models that are not nested."
        )
    if fit.cov_type != "nonrobust" or restricted.cov_type != "nonrobust":
        message = "A likelihood ratio ignores robust and clustered errors: use wald_test."
        warnings.warn(message, InvalidTestWarning, stacklevel=3)
    on_boundary = effects == ["gamma", None]
    on_boundary |= len(fit.model.processes) > len(restricted.model.processes)
    return max(statistic, 0.0), lr_pvalue(statistic, df, on_boundary), df


def profile_conf_int(fit: ChoiceResults, alpha: float, names: Sequence[str] | None) -> pd.DataFrame:
    """See `ChoiceResults.profile_conf_int`."""
    known = fit.model.exog_names
    names = known if names is None else [names] if isinstance(names, str) else list(names)
    if unknown := [name for name in names if name not in known]:
        raise unknown_name(unknown[0], known, "parameter")
    if fit.cov_type != "nonrobust":
        message = "Profile intervals ignore robust and clustered errors: use conf_int."
        warnings.warn(message, InvalidTestWarning, stacklevel=3)
    z = stats.norm.isf(alpha / 2)
    ends = [[_profile_end(fit, known.index(name), side, z) for side in (-1, 1)] for name in names]
    return pd.DataFrame(ends, names, dtype=float)


def _profile_end(fit: ChoiceResults, a: int, side: int, z: float) -> float:
    """Where, on one side of parameter a, the root of the likelihood ratio reaches z."""
    model, found, space = fit.model, fit.solution.estimate, fit.model._space
    if found.status[a] in ("fixed", "not identified") or a in model._derived:
        return np.nan
    is_share = a in space.shares
    to_natural = special.expit if is_share else np.exp if space.positive[a] else float
    with np.errstate(divide="ignore"):
        centre = space.internal(fit.finite_params)[a] - is_share * np.log1p(
            -fit.finite_params[a] * is_share
        )
    centre = float(np.clip(centre, -30, 30)) if is_share else centre
    slope = fit.finite_params[a] * (1 - is_share * fit.finite_params[a]) if space.positive[a] else 1
    step = z * np.sqrt(found.covariance[a, a]) / slope if found.status[a] == "estimated" else np.inf
    step, farthest = (
        min(step, 4 / space.reach[a] if space.positive[a] else step),
        80 / space.reach[a],
    )
    if found.status[a] == "boundary" and side * (found.limit[a] - fit.finite_params[a]) >= 0:
        return found.limit[a]
    step = step if np.isfinite(step) else 8 / space.reach[a]
    regular = np.isin(found.status[: model.nparams], ["estimated", "fixed"])
    start = np.where(regular, fit.finite_params, model._first_start())

    def excess(x: float) -> float:
        if x == centre:
            return -z
        held = fit.solution.constraints.plus(np.eye(model.nparams)[[a]], np.array([to_natural(x)]))
        value = model._solve(held, start, model.choices.frequency).estimate.llf
        return float(np.sqrt(max(2 * (found.llf - value), 0))) - z

    near, far = centre, centre + side * step
    while excess(far) < 0:
        if abs(far - centre) > max(farthest, 30 * step * (not space.positive[a])):
            return float(to_natural(side * np.inf))
        near, far = far, far + side * max(step, abs(far - centre) / 2)
    return float(to_natural(optimize.brentq(excess, near, far, xtol=1e-7 * step)))


class Bootstrap(NamedTuple):
    """Estimates from resampled data: their `mean` and `std`, and a row of `draws` for each."""

    mean: pd.Series
    std: pd.Series
    draws: pd.DataFrame

    @classmethod
    def of(cls, draws: pd.DataFrame) -> Bootstrap:
        """Summarise `draws`, and warn of those that are not finite."""
        if n_bad := int((~np.isfinite(draws)).any(axis=1).sum()):
            warnings.warn(
                f"{n_bad} of {len(draws)} replications have an estimate that is infinite or "
                "missing. It stays in draws; mean and std are of the finite ones.",
                stacklevel=4,
            )
        finite = draws.where(np.isfinite(draws))
        return cls(finite.mean(), finite.std(), draws)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals."""
        # Between two draws, since an infinite one cannot be interpolated with.
        ends = [self.draws.quantile(alpha / 2, interpolation="lower")]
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
    clusters = model._independent_units()
    if groups is None and fit.cov_type == "cluster":
        if len(fit.spread.clusters) != 1:
            raise ValueError("Say which one way of clustering to resample, with groups=.")
        clusters = fit.spread.clusters[0]
    elif groups is not None:
        clusters, *others = cluster_codes(model.choices, groups).values()
        if others:
            raise ValueError("A bootstrap resamples clusters of one kind: give one groups=.")
    regular = np.isin(fit.status, ["estimated", "fixed"])
    start = np.where(regular, fit.finite_params, model._first_start())
    shared = (model, fit.solution.constraints, start, clusters)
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


def check_sampling(
    fit: ChoiceResults, network: TemporalNetwork, negatives: int | Stratified | None, seed: Any
) -> pd.DataFrame:
    """See `ChoiceResults.check_sampling`."""
    model, table = fit.model, fit.model.choices
    if not (model.facts.sampling and isinstance(table, TableData)):
        raise ValueError("This fit used whole choice sets, so sampling did not change it.")
    catalogue = prediction.network_for(model, network)
    (process,) = processes = prediction.processes_for(model, catalogue)

    chosen = table.frame.iloc[table.rows(table.chosen)]
    if "choice" not in chosen or not chosen["choice"].isin(range(network.n_choices)).all():
        raise ValueError("The table's column 'choice' must be as build_choices made it.")
    order = np.argsort(chosen["choice"].to_numpy(np.int64))
    chosen, everything = chosen.iloc[order], select_choices(catalogue)
    selection = everything.keep(
        np.isin(np.arange(network.n_choices), chosen["choice"]), "not in the table"
    )
    line, edges = network.timeline, selection.edges
    names = [name for name in ("target", *process.columns) if name in chosen]
    rows = (line.source[edges], line.step[edges], np.arange(len(edges) + 1), line.target[edges])
    for name, values in View(catalogue, names).rows(*rows).items():
        ours, theirs = np.asarray(values), chosen[name].to_numpy()
        close = np.isclose if ours.dtype.kind == "f" else np.equal
        if len(ours) != len(theirs) or not close(ours, theirs).all():
            raise ValueError(
                f"The table's column {name!r} is not what this network gives. Pass the network "
                "that it was built from, and transform columns in the formula, not in the table."
            )

    frequency = None if table.frequency is None else table.frequency[order]
    choices: ChoiceData
    if negatives is None:
        options = Options(frequency, by_node=fit.node_effects is not None)
        choices = NetworkData(catalogue, selection, options, processes, learn=False)
    else:
        builder = TableBuilder(
            catalogue, selection, names, negatives, process.among, None, seed, {}
        )
        builder.check_size(MAX_ROWS)
        choices = TableData(
            builder.table(), Roles("chosen", "choice", node="target"), processes, False
        )
        choices.frequency = frequency
    refit = model.on(choices)._solve(fit.solution.constraints, None, frequency).estimate
    k = model.nparams
    columns = {"sampled": fit.params, "bse": fit.bse, "refit": refit.limit[:k]}
    result = pd.DataFrame(columns, model.exog_names)
    result["drift"] = (result["refit"] - result["sampled"]) / result["bse"]
    return result
