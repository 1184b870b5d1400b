"""What users of ``smf.logit`` reach for, with a choice as the observation."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModelResults, LikelihoodModelResults

from netchoice._checks import checked_alpha
from netchoice._types import Array
from netchoice.families.base import Fit
from netchoice.formula.linear import Formula
from netchoice.inference import wald
from netchoice.inference.errors.kinds import Robust
from netchoice.inference.errors.scores import independent_scores
from netchoice.inference.likelihood_ratio import null_pvalue
from netchoice.models._statsmodels import patsy_engine, set_llf
from netchoice.optimize.covariance import uncorrelated_axes


def _not_offered(advice: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        """Not available for choices."""
        raise NotImplementedError(f"This is not available for choices. {advice}")

    return method


class FamiliarResults(GenericLikelihoodModelResults):
    """The part of `ChoiceResults` that statsmodels' binary models have too."""

    method = "MLE"
    model: Any

    pred_table = _not_offered("Use evaluate.")
    get_influence = _not_offered("Use score_obsv, which has a row for each choice.")
    score_test = _not_offered("Use compare_lr_test or wald_test.")

    def __init__(self, model: Any, solution: Fit, use_t: bool) -> None:
        found, info, covariance = solution.estimate, solution.data.info, solution.covariance
        self.solution, self.finite_params, k = solution, solution.params, model.nparams
        self.status = pd.Series(found.status[:k], model.exog_names, dtype=object)
        visible = self._where_estimated(covariance.reported)
        LikelihoodModelResults.__init__(self, model, found.limit[:k], visible, use_t=use_t)
        set_llf(self, solution.llf)
        self.nobs, self.n_candidates, self.llnull = info.nobs, info.n_candidates, info.llnull
        self.df_model, self.df_resid = solution.df_model, info.nobs - solution.df_model
        self.aicc, self.dropped, self.converged = solution.aicc, dict(info.dropped), found.converged
        self.cov_type, self.cov_kwds = covariance.cov_type, {"description": covariance.description}
        if n_groups := covariance.n_groups:
            self.n_groups = n_groups[0] if len(n_groups) == 1 else n_groups
        if covariance.df is not None:
            self.df_resid_inference = covariance.df
        self.mle_retvals = {"converged": found.converged, "iterations": found.iterations}
        self.mle_settings = {"optimizer": "newton"}

    @property
    def df_modelwc(self) -> int:
        """The parameters that AIC and BIC count."""
        return self.df_model

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model."""
        return -self.solution.criterion(2 * self.llnull)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self.info_criteria("aic")

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self.info_criteria("bic")

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared."""
        return 1 - self.llf / self.llnull

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Array:
        """The covariance of the estimates, or of linear combinations of them."""
        if r_matrix is None or column is not None or cov_p is not None:
            return super().cov_params(r_matrix, column, scale, cov_p, other)
        return self.solution.covariance_of(r_matrix, other) * (1 if scale is None else scale)

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
        """Test each linear constraint, such as ``"log_degree = 1"``, as in statsmodels."""
        return wald.t_test(self.solution, r_matrix, cov_p, self.use_t if use_t is None else use_t)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> Any:
        """Test linear constraints jointly, as in statsmodels."""
        use_f = self.use_t if use_f is None else use_f
        options = {"use_f": use_f, "df_constraints": df_constraints, "scalar": scalar}
        return wald.wald_test(self.solution, r_matrix, cov_p, invcov, **options)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Any = None,
        combine_terms: Any = None,
        scalar: bool = True,
    ) -> Any:
        """Test each term's coefficients jointly, as in statsmodels."""
        with patsy_engine():
            return super().wald_test_terms(skip_single, extra_constraints, combine_terms, scalar)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Wald intervals: on the log scale for positive parameters, and the logit for shares."""
        intervals = super().conf_int(checked_alpha(alpha)).reshape(-1, 2)
        return wald.within_range(self.solution, intervals)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`; NaN unless the null model is an ordinary special case."""
        return null_pvalue(self.solution)

    def _utility(self) -> Formula:
        self.solution.family.require("one utility")
        return self.solution.data.spec.utility

    def _of_rows(self, name: str) -> Array:
        if (values := getattr(self.solution.data.require_table(), name)) is None:
            raise NotImplementedError("This needs a table in memory. Use predict.")
        return values

    def _where_estimated(self, covariance: Array) -> Array:
        """The visible block, with NaN for an estimate that has no standard error."""
        regular, k = (self.status == "estimated").to_numpy(), len(self.status)
        return np.where(np.outer(regular, regular), covariance[:k, :k], np.nan)

    @property
    def fittedvalues(self) -> Any:
        """Each row's utility without offset or node effect: as in ``Logit``, no probability."""
        values = self._utility().linear_predictor(self._of_rows("exog").T, self.params)
        return self.model.labelled(values, self.solution.data.require_table())

    @property
    def resid_response(self) -> Any:
        """For each row, 1 if it was chosen and 0 if not, less its probability."""
        return self._of_rows("endog") - self.predict()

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
        return self.solution.criterion(penalties[crit.lower()] * (self.df_model + dk_params))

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
        self.solution.family.require("robust errors")
        robust = Robust().applied_to(self.solution)
        return self._where_estimated(robust.covariance.matrix)

    @property
    def covjac(self) -> Array:
        """The covariance from the outer product of the scores."""
        solution, count = self.solution, self.solution.data.counts
        solution.family.require("robust errors")
        solution.family.require("covjac")
        solution.data.info.require_likelihood("covjac", "Use cov_params.")
        if solution.estimate.n_free < len(self.status):
            raise NotImplementedError("covjac needs free parameters.")
        if (self.status != "estimated").any():
            raise NotImplementedError("covjac needs every estimate to be finite.")
        # A weighted score holds its weight once, and the product must too.
        scores, first = independent_scores(solution, self.score_obsv[count > 0])
        product = scores.T / count[first] @ scores
        if len(uncorrelated_axes(product)[0]) < len(product):
            raise ValueError(
                "covjac needs more choices: their scores are collinear. Use cov_params."
            )
        return np.linalg.inv(product)

    def t_test_pairwise(
        self, term_name: str, method: str = "hs", alpha: float = 0.05, factor_labels: Any = None
    ) -> Any:
        """Compare each pair of a categorical term's levels, as in statsmodels."""
        design = self._utility().design_of_params
        if design is None:
            raise NotImplementedError("This needs a model with one formula. Use t_test.")
        infos = (design.factor_infos or {}).items()
        terms = [f.code for f, info in infos if info.categories and f.code in design.term_names]
        if term_name not in terms:
            raise ValueError(f"{term_name!r} is not among the categorical terms, {terms}.")
        with patsy_engine():
            return super().t_test_pairwise(term_name, method, alpha, factor_labels)
