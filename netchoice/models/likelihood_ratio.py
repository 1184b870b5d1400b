"""Likelihood-ratio tests, and the check that two likelihoods are of the same data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from scipy import stats
from statsmodels.tools.sm_exceptions import ConvergenceWarning, InvalidTestWarning

from netchoice._warn import warn

if TYPE_CHECKING:
    from netchoice.models.results import ChoiceResults


def checked_fit(fit: Any) -> ChoiceResults:
    """`fit`, if it is one of ours."""
    if not hasattr(fit, "solution"):
        advice = " Call its fit() first." if hasattr(fit, "fit") else ""
        raise TypeError(f"Expected a netchoice fit, not {type(fit).__name__}.{advice}")
    return fit


def refuse_other_data(a: ChoiceResults, b: ChoiceResults, names: Sequence[str]) -> None:
    """Raise, and say how, if two fits differ in their choices or candidates."""
    one, two = a.model.fingerprint, b.model.fingerprint
    differs = {key: one[key] != two[key] for key in one if key in two}
    columns = [differs[key] for key in differs if key.startswith("column")]
    # Ids are only labels: two tables that agree in all they share hold the same choices.
    same_rows = bool(columns) and not any(columns)
    if a.nobs != b.nobs:
        how = f"they model different choices, {a.nobs:,} and {b.nobs:,} of them"
    elif differs["choices"] and not same_rows:
        how = "they model as many choices, but not the same ones, or not under the same ids"
    elif a.n_candidates != b.n_candidates or (differs["sizes"] and not same_rows):
        how = f"their choices have different candidates, {_candidates(a)} and {_candidates(b)}"
    elif differs.get("candidates"):
        how = "their tables hold different samples of candidates; fit both to one table"
    elif "candidates" not in differs and columns and all(columns):
        how = "every column that both use differs, so their candidates seem to differ too"
    else:
        return
    raise ValueError(f"The likelihoods of {names[0]} and {names[1]} cannot be compared: {how}.")


def _candidates(fit: ChoiceResults) -> str:
    facts = fit.model.facts
    kinds = filter(None, [facts.sampling or "whole sets", facts.among and f"among {facts.among}"])
    return f"{facts.n_candidates:,} ({', '.join(kinds)})"


def lr_pvalue(statistic: float, df: int, on_boundary: bool) -> float:
    """The tail of chi-square or, where the null is on a boundary, of its mixture with one fewer.

    That is exact for one parameter on a boundary, and an upper bound for several.
    """
    if statistic < 1e-7:
        return 1.0
    tail = float(stats.chi2.sf(statistic, df))
    if not on_boundary:
        return tail
    return (tail + (float(stats.chi2.sf(statistic, df - 1)) if df > 1 else 0.0)) / 2


def _stem(column: object) -> str:
    """What a column measures: the same for ``degree``, ``log_degree`` and ``has_degree``."""
    return str(column).removeprefix("log_").removeprefix("has_").removesuffix("_count")


def compare_lr_test(fit: ChoiceResults, restricted: ChoiceResults) -> tuple[float, float, int]:
    """See `ChoiceResults.compare_lr_test`."""
    both = fit, checked_fit(restricted)
    refuse_other_data(*both, ["this fit", "the restricted one"])
    statistic, df = 2 * (fit.llf - restricted.llf), fit.df_model - restricted.df_model
    effects = [getattr(f.model, "node_effects", None) for f in both]
    # Adjusted gamma fits are maxima of the adjusted likelihood, which is not their llf.
    if all(getattr(f.model, "adjust", None) for f, kind in zip(both, effects, strict=True) if kind):
        statistic = 2 * (fit.solution.estimate.llf - restricted.solution.estimate.llf)
    if statistic < -1e-5 and not fit.converged:
        raise ValueError("This fit did not converge, and stopped below the restricted one.")
    if df <= 0 or statistic < -1e-5 or effects[1] not in (None, effects[0]):
        raise ValueError(
            f"The restricted fit ({restricted.df_model} parameters, log-likelihood "
            f"{restricted.llf:.4f}) is no special case of this one ({fit.df_model}, {fit.llf:.4f})."
            " Call the test on the larger model, or use compare for models that are not nested."
        )
    if len({f.model.by for f in both if len(f.model.processes) > 1}) > 1:
        raise ValueError("Mixtures that differ in by= are not nested: use compare.")
    own, other = ({_stem(c) for p in f.model.processes for c in p.utility.columns} for f in both)
    if lacking := sorted(other - own):
        message = (
            f"The restricted fit uses {lacking[0]!r} and this one does not. The p-value holds only "
            "if that fit is a special case of this one; otherwise use compare."
        )
        warn(message, InvalidTestWarning)
    n_coordinates = [getattr(f.solution.positions, "size", 0) for f in both]
    if n_coordinates[0] > n_coordinates[1]:
        message = (
            "Chi-square is a poor guide for added positions, so the p-value can be too small. "
            "Judge the statistic by simulation."
        )
        warn(message, InvalidTestWarning)
    if not all(f.converged for f in both):
        message = "A fit did not converge, so this is no ratio of maximum likelihoods."
        warn(message, ConvergenceWarning)
    if any(f.cov_type != "nonrobust" for f in both):
        message = "A likelihood ratio ignores robust and clustered errors: use wald_test."
        warn(message, InvalidTestWarning)
    lacks_a_class = len(fit.model.processes) > len(restricted.model.processes)
    with_terms = [sum(bool(p.utility.names) for p in f.model.processes) for f in both]
    if lacks_a_class and with_terms[0] > with_terms[1]:
        message = (
            "The parameters of the added class have no value where its share is 0, so the "
            "p-value can be too small. Judge the statistic by simulation."
        )
        warn(message, InvalidTestWarning)
    on_boundary = lacks_a_class or effects == ["gamma", None]
    return max(statistic, 0.0), lr_pvalue(statistic, df, on_boundary), df
