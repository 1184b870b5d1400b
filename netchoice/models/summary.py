"""The regression table and its notes."""

from __future__ import annotations

import re
import textwrap
from typing import TYPE_CHECKING

import numpy as np
from statsmodels.iolib.summary2 import summary_params

from netchoice.models.markup import Summary, Summary2
from netchoice.models.search import RIDGE
from netchoice.network.events import CHOICES

if TYPE_CHECKING:
    from netchoice.models.results import ChoiceResults


def problems(fit: ChoiceResults) -> list[str]:
    """A sentence for each reason not to read the table at face value."""
    found = []
    if not fit.converged:
        on_ridge = RIDGE in fit.solution.notes
        advice = RIDGE if on_ridge else "Raise maxiter=, or try other start values."
        found.append(
            f"The fit did not converge in {fit.mle_retvals['iterations']} steps, so these are not "
            f"maximum-likelihood estimates. {advice}"
        )
    estimates = zip(fit.status.index, fit.status, fit.params, strict=True)
    limits = [f"{name} = {value:g}" for name, status, value in estimates if status == "boundary"]
    if limits:
        found.append(
            f"The likelihood is highest in the limit {_listed(limits)}: a term separates the "
            "chosen from the others, or a parameter is at the edge of its range. There is no "
            "standard error there. The other estimates are those of the limit."
        )
    if unknown := list(fit.status.index[fit.status == "not identified"]):
        found.append(f"Not identified by these data, so without an estimate: {_listed(unknown)}.")
    if negative := list(fit.status.index[fit.normalized_cov_params.diagonal() < 0]):
        found.append(f"The variance came out negative, so has no root, for {_listed(negative)}.")
    return found


def notes(fit: ChoiceResults) -> list[str]:
    """What the table does not show: problems first, then the data."""
    facts, found = fit.model.facts, problems(fit)
    if facts.choice != "target":
        found.append(f"The choice is {CHOICES[facts.choice]}.")
    if facts.sampling:
        found.append(
            f"Choice sets were sampled ({facts.sampling}). Sampling can move the estimates by many "
            "standard errors: fit.check_sampling(network) shows whether it did."
        )
    if facts.among:
        found.append(f"Candidates are limited to: {facts.among}.")
    if held := list(fit.status.index[fit.status == "fixed"]):
        found.append(f"Held fixed: {_listed(held)}.")
    if len(fit.solution.constraints.values) > len(held):
        found.append("The estimates are under linear constraints.")
    if fit.node_effects is not None:
        found.append(_node_effects(fit))
    if getattr(fit.model, "totals", None):
        totals = [
            f"{name} = {share:.4f} ({'no std err' if np.isnan(bse) else f'std err {bse:.4f}'})"
            for name, share, bse in fit.total_shares.itertuples()
        ]
        found.append(f"Total shares: {', '.join(totals)}.")
    if np.isnan(fit.aicc):
        found.append("AICc is undefined: there are too few choices for so many parameters.")
    if fit.cov_type != "nonrobust":
        found.append(fit.spread.description)
    if facts.dropped:
        counts = "; ".join(f"{reason}: {count:,}" for reason, count in facts.dropped.items())
        found.append(f"Dropped or not modelled: {counts}.")
    return found + [note for note in fit.solution.notes if not any(note in said for said in found)]


def _node_effects(fit: ChoiceResults) -> str:
    table, shape = fit.node_effects, fit.fitness_shape
    if shape is not None and not np.isfinite(shape):
        return "Gamma node effects: the data show no spread in fitness, so every node has 1."
    if shape is not None:
        return (
            f"Gamma node effects for {len(table):,} nodes: shape {shape:.4g}, so fitness has "
            f"standard deviation {shape**-0.5:.4g}. See fit.node_effects."
        )
    counts = ", ".join(f"{n:,} {status}" for status, n in table["status"].value_counts().items())
    return f"Free node effects: {counts}. See fit.node_effects."


def _listed(items: list[str]) -> str:
    return ", ".join(items[:10]) + (f" and {len(items) - 10} more" if len(items) > 10 else "")


def _header(fit: ChoiceResults, yname: str | None) -> tuple[dict[str, str], dict[str, str]]:
    left = {
        "Dep. Variable:": yname or fit.model.endog_names,
        "Model:": type(fit.model).__name__,
        "Choice sets:": "sampled" if fit.model.facts.sampling else "whole",
        "No. Choices:": f"{fit.nobs}",
        "No. Candidates:": f"{fit.n_candidates}",
        "Df Model:": f"{fit.df_model}",
        "Covariance Type:": fit.cov_type,
    }
    right = {
        "Log-Likelihood:": f"{fit.llf:.2f}",
        "LL-Null:": f"{fit.llnull:.2f}",
        "Pseudo R-squ.:": f"{fit.prsquared:.4f}",
        "LLR p-value:": f"{fit.llr_pvalue:#.4g}",
        "AIC:": f"{fit.aic:.2f}",
        "BIC:": f"{fit.bic:.2f}",
        "converged:": f"{fit.converged}",
    }
    return left, right


def _title(fit: ChoiceResults, title: str | None) -> str:
    return title or re.sub(r"(?<=.)(?=[A-Z])", " ", type(fit.model).__name__) + " Results"


def summary(
    fit: ChoiceResults, yname: str | None, xname: list[str] | None, title: str | None, alpha: float
) -> Summary:
    """The table in the style of ``smf.logit(...).fit().summary()``."""
    left, right = ([(k, [v]) for k, v in side.items()] for side in _header(fit, yname))
    table = Summary()
    table.add_table_2cols(fit, _title(fit, title), left, right, yname, xname)
    table.add_table_params(fit, yname, xname, alpha, fit.use_t)
    lines = [
        line for note in notes(fit) for line in textwrap.wrap(note, 78, break_on_hyphens=False)
    ]
    if lines:
        table.add_extra_txt(lines)
    return table


def summary2(
    fit: ChoiceResults,
    yname: str | None,
    xname: list[str] | None,
    title: str | None,
    alpha: float,
    float_format: str,
) -> Summary2:
    """The table in the style of statsmodels' ``summary2``."""
    left, right = _header(fit, yname)
    table = Summary2()
    table.add_title(_title(fit, title))
    table.add_dict(left | right)
    if len(fit.params):
        estimates = summary_params(fit, xname=xname, alpha=alpha, use_t=fit.use_t)
        table.add_df(estimates, float_format=float_format)
    for note in notes(fit):
        table.add_text(note)
    return table
