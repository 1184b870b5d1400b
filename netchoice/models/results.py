"""The one results class."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.base import wrapper
from statsmodels.base.model import GenericLikelihoodModelResults, LikelihoodModelResults

from netchoice._types import Array
from netchoice.models import summary, wald
from netchoice.models.covariance import Spread
from netchoice.models.search import Solution

if TYPE_CHECKING:
    from netchoice.models.base import ChoiceModel


class ChoiceResults(GenericLikelihoodModelResults):
    """A fitted choice model. An observation is a choice.

    Attributes
    ----------
    params, bse, tvalues, pvalues
        As in statsmodels. An estimate that is infinite, on the edge of its range, not
        identified or held fixed has no standard error.
    status : Series
        For each parameter: "estimated", "fixed", "boundary" or "not identified".
    finite_params : ndarray
        A finite point with the same likelihood, where some `params` are not finite.
    llf, llnull : float
        The log-likelihood, and the same with every coefficient 0 and the offset kept.
    nobs, n_candidates : int
        Choices, and the rows that their long table has or would have.
    df_model : int
        The free parameters, node effects included.
    dropped : dict
        Edges or choices that were not modelled, by reason.
    converged : bool
    node_effects : DataFrame or None
        By node: ``fitness``, with mean 1; ``lower`` and ``upper``, a 95% interval;
        ``n_chosen`` and ``status``.
    """

    method = "MLE"

    def __init__(self, model: ChoiceModel, solution: Solution, spread: Spread, use_t: bool) -> None:
        found, facts, k = solution.estimate, model.facts, model.nparams
        self.solution, self.spread = solution, spread
        self.status = pd.Series(found.status[:k], model.exog_names, dtype=object)
        self.finite_params = found.params[:k]
        regular = (self.status == "estimated").to_numpy()
        covariance = np.where(np.outer(regular, regular), spread.matrix[:k, :k], np.nan)
        LikelihoodModelResults.__init__(self, model, found.limit[:k], covariance, use_t=use_t)
        self._cache = {"llf": found.llf}
        self.nobs, self.n_candidates, self.llnull = facts.nobs, facts.n_candidates, facts.llnull
        self.dropped, self.node_effects = dict(facts.dropped), solution.node_effects
        self.df_model, self.df_resid = solution.df_model, facts.nobs - solution.df_model
        self.cov_type, self.cov_kwds = spread.cov_type, {"description": spread.description}
        if spread.n_groups:
            self.n_groups = spread.n_groups[0] if len(spread.n_groups) == 1 else spread.n_groups
        if spread.df is not None:
            self.df_resid_inference = spread.df
        self.converged = found.converged
        self.mle_retvals = {"converged": found.converged, "iterations": found.iterations}
        self.mle_settings = {"optimizer": "newton"}

    @property
    def df_modelwc(self) -> int:
        """The parameters that AIC and BIC count."""
        return self.df_model

    @property
    def aicc(self) -> float:
        """AIC corrected for a small sample; NaN if there are too few choices to define it."""
        room = self.nobs - self.df_model - 1
        return -2 * self.llf + 2 * self.df_model * self.nobs / room if room > 0 else np.nan

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model."""
        return 2 * (self.llf - self.llnull)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`; NaN if constraints keep the null model from being a special case."""
        if not self.df_model or self.solution.constraints.values.any():
            return np.nan
        return float(stats.chi2.sf(self.llr, self.df_model))

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared."""
        return 1 - self.llf / self.llnull

    @property
    def fitness_shape(self) -> float | None:
        """The shape of the gamma effects, whose variance is its inverse."""
        unseen = self.solution.estimate.limit[len(self.params) :]
        return float(unseen[0]) if len(unseen) else None

    @property
    def problems(self) -> list[str]:
        """What a reader must know before trusting the table."""
        return summary.problems(self)

    @property
    def score_obsv(self) -> Array:
        """The score of each choice at the estimates."""
        return self.model.score_obs(self.finite_params)

    @property
    def hessv(self) -> Array:
        """The Hessian at the estimates."""
        return self.model.hessian(self.finite_params)

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
        """Test each linear constraint, such as ``"log_degree = 1"``, as in statsmodels."""
        return wald.t_test(self, r_matrix, cov_p, use_t)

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
        options = {"use_f": use_f, "df_constraints": df_constraints, "scalar": scalar}
        return wald.wald_test(self, r_matrix, cov_p, invcov, **options)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Any = None,
        combine_terms: Any = None,
        scalar: bool = True,
    ) -> Any:
        """Test each term's coefficients jointly, as in statsmodels."""
        return super().wald_test_terms(skip_single, extra_constraints, combine_terms, scalar)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Wald intervals, as in statsmodels."""
        return super().conf_int(alpha).reshape(-1, 2)

    def summary(
        self,
        yname: str | None = None,
        xname: list[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> summary.Summary:
        """The regression table, with notes on the data and on any doubtful estimate."""
        return summary.summary(self, yname, xname, title, alpha)

    def summary2(
        self,
        yname: str | None = None,
        xname: list[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        float_format: str = "%.4f",
    ) -> summary.Summary2:
        """The regression table in statsmodels' second style, whose tables are data frames."""
        return summary.summary2(self, yname, xname, title, alpha, float_format)


class ChoiceResultsWrapper(wrapper.ResultsWrapper):
    """Labels a fit's arrays with the names of its parameters."""

    _wrap_attrs: ClassVar = {
        **dict.fromkeys(["params", "finite_params", "bse", "pvalues", "tvalues"], "columns"),
        "normalized_cov_params": "cov",
    }
    _wrap_methods: ClassVar = {"conf_int": "columns"}

    def cov_params(self, *args: Any, **kwargs: Any) -> Any:
        """The covariance of the estimates, or of linear combinations of them."""
        matrix = self._results.cov_params(*args, **kwargs)
        return matrix if args or kwargs else self._results.model.data.wrap_output(matrix, "cov")


wrapper.populate_wrapper(ChoiceResultsWrapper, ChoiceResults)
