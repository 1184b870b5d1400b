"""statsmodels' Wald tests, made safe for infinite estimates and for columns of any scale."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults

from netchoice._types import Array

if TYPE_CHECKING:
    from netchoice.models.results import ChoiceResults


def _determined(fit: ChoiceResults, matrix: Array) -> Array:
    """Whether the data settle each combination, as they can a difference of two infinities."""
    flat = fit.solution.estimate.flat[: len(fit.params)]
    return np.asarray((abs(matrix @ flat) <= 1e-6 * (abs(matrix) @ abs(flat))).all(axis=-1))


def combined_covariance(fit: ChoiceResults, r_matrix: Any, other: Any) -> Array:
    """The covariance of two sets of combinations; NaN for those that the data do not settle."""
    k = len(fit.params)
    left, right = (
        np.where(_determined(fit, matrix)[..., None], matrix, np.nan)
        for matrix in map(np.asarray, (r_matrix, r_matrix if other is None else other))
    )
    return left @ fit.spread.matrix[:k, :k] @ right.T


def _finite_twin(fit: ChoiceResults, r_matrix: Any, cov_p: Any) -> tuple[Any, Array, Array, Array]:
    """Plain results with finite numbers, the constraints, and whether each can be tested."""
    matrix, values = fit.model.linear_constraint(r_matrix)
    k = len(fit.params)
    covariance = fit.spread.matrix[:k, :k] if cov_p is None else np.asarray(cov_p)
    names = SimpleNamespace(cov_names=fit.model.exog_names)
    twin = LikelihoodModelResults(SimpleNamespace(data=names), fit.finite_params, covariance)
    twin.use_t, twin.df_resid = fit.use_t, getattr(fit, "df_resid_inference", fit.df_resid)
    testable = _determined(fit, matrix)
    variance = np.einsum("ij,jk,ik->i", matrix, covariance, matrix)
    testable &= variance > 1e-14 * np.einsum(
        "ij,j,ij->i", matrix, abs(covariance.diagonal()), matrix
    )
    return twin, matrix, values, testable


def t_test(fit: ChoiceResults, r_matrix: Any, cov_p: Any, use_t: bool | None) -> ContrastResults:
    """A test of each constraint; NaN for one on an estimate without a standard error."""
    twin, matrix, values, testable = _finite_twin(fit, r_matrix, cov_p)
    with np.errstate(all="ignore"):
        result = twin.t_test((matrix, values), use_t=use_t)
    if testable.all():
        return result
    with np.errstate(invalid="ignore"):
        limit = np.where(matrix != 0, matrix * fit.params, 0.0).sum(axis=1)
    effect, sd = (
        np.where(testable, result.effect, limit),
        np.where(testable, result.sd.ravel(), np.nan),
    )
    statistic = (effect - values) / sd
    if twin.use_t if use_t is None else use_t:
        return ContrastResults(effect=effect, t=statistic, sd=sd, df_denom=twin.df_resid)
    return ContrastResults(
        effect=effect, statistic=statistic, sd=sd, df_denom=twin.df_resid, distribution="norm"
    )


def wald_test(
    fit: ChoiceResults, r_matrix: Any, cov_p: Any, invcov: Any, **options: Any
) -> ContrastResults:
    """A joint test of the constraints; NaN if one is on an estimate without a standard error."""
    twin, matrix, values, testable = _finite_twin(fit, r_matrix, cov_p)
    if not testable.all():
        twin.params = np.full(len(twin.params), np.nan)
        invcov = np.eye(len(matrix))
    elif invcov is None:
        # statsmodels judges rank on the raw scale, where a term in small units would vanish.
        sd = np.sqrt(np.diag(twin.cov_params(r_matrix=matrix)))
        matrix, values = matrix / sd[:, None], values / sd
    return twin.wald_test((matrix, values), invcov=invcov, **options)
