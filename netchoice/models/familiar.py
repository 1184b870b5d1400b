"""What users of ``smf.logit`` reach for, with a choice as the observation."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModelResults

from netchoice._types import Array
from netchoice.formula.nonlinear import Nonlinear
from netchoice.models import prediction
from netchoice.models.covariance import Covariance
from netchoice.models.table_data import TableData

if TYPE_CHECKING:
    from netchoice.models.search import Solution


def _not_offered(advice: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        """Not available for choices."""
        raise NotImplementedError(f"This is not available for choices. {advice}")

    return method


class FamiliarResults(GenericLikelihoodModelResults):
    """The part of `ChoiceResults` that statsmodels' binary models have too."""

    model: Any
    solution: Solution
    status: pd.Series
    finite_params: Array

    get_margeff = _not_offered("Use odds_ratios, or predict on a changed table.")
    pred_table = _not_offered("Use evaluate.")
    get_influence = _not_offered("Use score_obsv, which has a row for each choice.")
    score_test = _not_offered("Use compare_lr_test or wald_test.")

    @property
    def _is_linear(self) -> bool:
        processes = self.model.processes
        return len(processes) == 1 and not isinstance(processes[0].utility, Nonlinear)

    def _table(self) -> TableData:
        table = prediction.table_for(self.model, None, True)
        if not isinstance(table, TableData):
            raise NotImplementedError("This needs a table in memory. Use predict.")
        return table

    def _where_estimated(self, covariance: Array) -> Array:
        """The visible block, with NaN for an estimate that has no standard error."""
        regular, k = (self.status == "estimated").to_numpy(), len(self.status)
        return np.where(np.outer(regular, regular), covariance[:k, :k], np.nan)

    @property
    def fittedvalues(self) -> Any:
        """Each row's utility without offset or node effect: as in ``Logit``, no probability."""
        if not self._is_linear:
            raise NotImplementedError("This model has no linear predictor. Use predict.")
        table = self._table()
        # An infinite coefficient adds nothing where its term is 0.
        terms = zip(table.x, self.params, strict=True)
        utility = np.zeros(len(table.frame))
        with np.errstate(invalid="ignore"):
            utility += sum(np.where(x == 0, 0.0, x * value) for x, value in terms)
        return pd.Series(utility, table.frame.index) if self.model._labelled else utility

    @property
    def resid_response(self) -> Any:
        """For each row, 1 if it was chosen and 0 if not, less its probability."""
        table = self._table()
        return table.frame[table.roles.chosen].to_numpy(float) - self.predict()

    resid_generalized = resid_response

    @property
    def resid_pearson(self) -> Any:
        """`resid_response` in its standard deviations; NaN where the outcome is certain."""
        p = self.predict()
        with np.errstate(all="ignore"):
            return self.resid_response / np.sqrt(p * (1 - p))

    @property
    def resid_dev(self) -> pd.Series:
        """For each choice, not each row: the root of its part of the deviance."""
        log_p = self.model.loglikeobs(self.finite_params)
        return pd.Series(np.sqrt(np.maximum(-2 * log_p, 0)), self.model.choices.index)

    def info_criteria(self, crit: str, dk_params: int = 0) -> float:
        """``"aic"`` or ``"bic"``, with `dk_params` more parameters counted."""
        penalties = {"aic": 2, "bic": np.log(self.nobs)}
        if crit.lower() not in penalties:
            raise NotImplementedError(f"The criteria are 'aic' and 'bic', not {crit!r}.")
        return -2 * self.llf + penalties[crit.lower()] * (self.df_model + dk_params)

    @property
    def score_obsv(self) -> Array:
        """The score of each choice at the estimates, times its frequency weight."""
        return self.model.score_obs(self.finite_params)

    @property
    def hessv(self) -> Array:
        """The Hessian at the estimates."""
        return self.model.hessian(self.finite_params)

    @property
    def covjhj(self) -> Array:
        """The sandwich covariance, as ``cov_type="HC0"`` gives it."""
        return self._where_estimated(Covariance("HC0").of(self.model, self.solution).matrix)

    @property
    def covjac(self) -> Array:
        """The covariance from the outer product of the scores."""
        solution, count = self.solution, self.model.choices.frequency
        if solution.estimate.n_free < len(self.status) or solution.node_effects is not None:
            raise NotImplementedError("covjac needs free parameters and no node effects.")
        if (self.status != "estimated").any():
            raise NotImplementedError("covjac needs every estimate to be finite.")
        # A weighted score holds its weight once, and the product must too.
        scores = self.score_obsv
        return np.linalg.inv(scores.T / (1 if count is None else np.maximum(count, 1)) @ scores)

    def t_test_pairwise(
        self, term_name: str, method: str = "hs", alpha: float = 0.05, factor_labels: Any = None
    ) -> Any:
        """Compare each pair of a categorical term's levels, as in statsmodels."""
        design = self.model.utility.design_info if self._is_linear else None
        if design is None:
            raise NotImplementedError("This needs a model with one formula. Use t_test.")
        infos = (design.factor_infos or {}).items()
        terms = [f.code for f, info in infos if info.categories and f.code in design.term_names]
        if term_name not in terms:
            raise ValueError(f"{term_name!r} is not among the categorical terms, {terms}.")
        return super().t_test_pairwise(term_name, method, alpha, factor_labels)
