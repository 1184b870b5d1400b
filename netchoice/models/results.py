"""The one results class."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from statsmodels.base import wrapper
from statsmodels.base.model import LikelihoodModelResults

from netchoice._checks import checked_alpha
from netchoice._scope import callers_scope
from netchoice._types import Array
from netchoice.choices.sampling import Stratified
from netchoice.formula.nonlinear import Nonlinear
from netchoice.models import (
    evaluation,
    likelihood_ratio,
    prediction,
    profile,
    replaying,
    sampling_check,
    summary,
    wald,
)
from netchoice.models.bootstrap import Bootstrap, bootstrap
from netchoice.models.covariance import CovarianceEstimate
from netchoice.models.familiar import FamiliarResults
from netchoice.models.markup import Summary, Summary2
from netchoice.models.search import Solution
from netchoice.network import TemporalNetwork

if TYPE_CHECKING:
    from netchoice.models.base import ChoiceModel


class ChoiceResults(FamiliarResults):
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
    model: Any
    node_effects: Any

    def __init__(
        self, model: ChoiceModel, solution: Solution, spread: CovarianceEstimate, use_t: bool
    ) -> None:
        found, facts, k = solution.estimate, model.facts, model.nparams
        self.solution, self.spread = solution, spread
        self.status = pd.Series(found.status[:k], model.exog_names, dtype=object)
        self.finite_params = found.params[:k]
        covariance = self._where_estimated(spread.matrix)
        LikelihoodModelResults.__init__(self, model, found.limit[:k], covariance, use_t=use_t)
        self._cache = {"llf": solution.llf}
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
        """The p-value of `llr`; NaN unless the null model is an ordinary special case."""
        regular = all(type(p.utility) is not Nonlinear for p in self.model.processes)
        regular &= len(self.model.processes) == 1 and not self.solution.constraints.values.any()
        if not (self.df_model and regular):
            return np.nan
        return likelihood_ratio.lr_pvalue(self.llr, self.df_model, self.fitness_shape is not None)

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
    def positions(self) -> pd.DataFrame:
        """The estimated position of each node in a latent space."""
        if self.solution.positions is None:
            raise AttributeError("Only a LatentSpaceLogit has positions.")
        return self.solution.positions

    @property
    def shares(self) -> pd.Series:
        """The share of each class of a mixture."""
        return self._by_class(self.params)

    @property
    def shares_bse(self) -> pd.Series:
        """The standard errors of `shares`; a share of 0 or 1 has none."""
        return self._by_class(self.bse)

    @property
    def total_shares(self) -> pd.DataFrame:
        """The ``share`` and ``bse`` of each named group of a mixture's classes, such as r and p."""
        shares, totals = self.shares, self.model.totals
        member = np.zeros((len(totals), len(shares)))
        for row, group in zip(member, totals.values(), strict=True):
            row[:] = shares.index.isin(group)
        # Sums of shares that the data do not settle one by one can still be settled.
        rows = np.pad(member, ((0, 0), (len(self.params) - len(shares), 0)))
        rows = rows * (self.params != 0)
        variance = wald.combined_covariance(self, rows, None).diagonal()
        total = (rows @ self.finite_params).round(14)
        total = np.where(np.isnan(variance), np.nan, total)
        bse = np.sqrt(np.where((variance > 0) & (total % 1 > 0), variance, np.nan))
        return pd.DataFrame({"share": total, "bse": bse}, list(totals))

    @property
    def posterior(self) -> pd.DataFrame:
        """The probability of each class of a mixture: for each edge or, with ``by=``, chooser."""
        if not hasattr(self.model, "classes"):
            raise AttributeError("Only a mixture has classes.")
        return self.model.posterior(self.finite_params)

    def _by_class(self, values: Array) -> pd.Series:
        if not hasattr(self.model, "classes"):
            raise AttributeError("Only a mixture has shares.")
        return pd.Series(values[-len(self.model.classes) :], self.model.classes)

    @property
    def problems(self) -> list[str]:
        """What a reader must know before trusting the table."""
        return summary.problems(self)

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
        return wald.combined_covariance(self, r_matrix, other) * (1 if scale is None else scale)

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
        return super().conf_int(checked_alpha(alpha)).reshape(-1, 2)

    def profile_conf_int(
        self, alpha: float = 0.05, params: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Profile-likelihood intervals, for all parameters or those named in `params`.

        On thin data they cover better than `conf_int`, and they bound an infinite estimate from
        one side. Each end costs several refits.
        """
        return profile.profile_conf_int(self, alpha, params)

    def odds_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """The factor by which a unit of each term multiplies a candidate's odds, with intervals."""
        if len(self.model.processes) > 1:
            raise NotImplementedError("A mixture has no single odds ratio for a term.")
        with np.errstate(over="ignore"):
            ratios = np.exp(np.column_stack([self.params, self.conf_int(alpha)]))
        table = pd.DataFrame(ratios, self.model.exog_names, ["odds_ratio", "lower", "upper"])
        return table.loc[self.model.utility.linear_names]

    def compare_lr_test(self, restricted: ChoiceResults) -> tuple[float, float, int]:
        """Test a special case of this model by the likelihood ratio.

        Where `restricted` lacks this fit's gamma effects or a class of its mixture, the null
        lies on a boundary, and the p-value allows for that.

        Returns
        -------
        statistic, pvalue, df
        """
        return likelihood_ratio.compare_lr_test(self, restricted)

    def bootstrap(
        self, nrep: int = 100, *, groups: Any = None, seed: Any = None, n_jobs: int | None = None
    ) -> Bootstrap:
        """Refit on choices, or on whole clusters, drawn with replacement.

        Parameters
        ----------
        nrep : int
        groups : column name or labels, optional
            The clusters; by default those of a fit with clustered errors.
        seed : int or numpy.random.Generator, optional
            The result depends on it, and not on the workers.
        n_jobs : int, optional
            As in joblib.

        Returns
        -------
        Bootstrap
            The tuple ``(mean, std, draws)``, with a method ``conf_int``.
        """
        return bootstrap(self, nrep, groups, seed, n_jobs)

    def simulate(
        self,
        seed: Any = None,
        *,
        network: TemporalNetwork | None = None,
        source: Any = None,
        removal: Any = None,
    ) -> TemporalNetwork:
        """Let the observed choosers choose again, at the observed times, by the fitted model.

        Edges that were not modelled stay as they are. Nodes have their estimated fitness.

        Parameters
        ----------
        seed : int or numpy.random.Generator, optional
        network : TemporalNetwork, optional
            Needed for a fit to a table. In another network, every choice is made again.
        source, removal : fit, optional
            Fits with ``choice="source"`` and ``"removal"``: draw who acts, and which tie ends.
        """
        return replaying.plan_of(self, network, source, removal).simulate(
            np.random.default_rng(seed)
        )

    def parametric_bootstrap(
        self, nrep: int = 100, *, seed: Any = None, n_jobs: int | None = None
    ) -> Bootstrap:
        """Refit on networks from `simulate`; the parameters and result are as in `bootstrap`.

        Gamma effects are drawn afresh for each network. Fixed effects keep their estimates.
        """
        return replaying.parametric_bootstrap(self, nrep, seed, n_jobs)

    def check_sampling(
        self, network: TemporalNetwork, negatives: int | Stratified | None = None, seed: Any = None
    ) -> pd.DataFrame:
        """Refit a sampled model's choices on whole sets, or on other `negatives`.

        Returns
        -------
        DataFrame
            By parameter: the ``sampled`` estimate and its ``bse``, the ``refit``, and the
            ``drift`` from one to the other in those standard errors.
        """
        return sampling_check.check_sampling(self, network, negatives, seed, callers_scope())

    def predict(self, exog: Any = None, **roles: Any) -> Any:
        """The probability that each row of a table is the one chosen from its choice.

        Parameters
        ----------
        exog : DataFrame, optional
            A long table; by default that of the fit. It needs no column of outcomes.
        groups, offset, node : column name or array_like, optional
            By default the columns of the same names as in the fit.
        """
        params, fitness = self.solution.estimate.params, prediction.fitness_by_id(self)
        return np.exp(prediction.row_log_p(self.model, params, fitness, exog, **roles))

    def get_prediction(self, exog: Any = None, **roles: Any) -> prediction.Prediction:
        """`predict`, with delta-method standard errors, ``conf_int`` and ``summary_frame``."""
        return prediction.get_prediction(self, exog, **roles)

    def top_k(
        self, source: Any, time: Any, k: int | None = 10, network: TemporalNetwork | None = None
    ) -> pd.DataFrame:
        """The `k` likeliest targets of `source` at `time`, or all if `k` is None.

        The columns are ``target``, ``probability`` and the features, from the edges before
        `time`. A fit to a table needs the `network`. For outside links, `source` is None.
        """
        return prediction.top_k(self, source, time, k, network)

    def evaluate(
        self,
        data: Any = None,
        *,
        start: Any = None,
        stop: Any = None,
        n_candidates: int | None = None,
        top: int | Sequence[int] = (5, 10),
        seed: Any = 0,
        **roles: Any,
    ) -> pd.Series:
        """Score the model on choices, usually ones that it was not fitted to.

        Parameters
        ----------
        data : TemporalNetwork or DataFrame, optional
            By default the data of the fit and, without `start` or `stop`, its own choices.
        start, stop : time, optional
            The network's choices to score. Each sees only the edges before it.
        n_candidates : int, optional
            Score among this many, the chosen and a uniform sample; by default among all.
        top : int or list of int
            The k of each top-k accuracy.
        seed : int or numpy.random.Generator
            For that sample.
        chosen, groups, offset, node, freq_weights : column name or array_like, optional
            For a table whose columns differ from those of the fit. A network takes
            `freq_weights` alone.

        Returns
        -------
        Series
            ``nobs``, ``llf``, the mean ``set_size``, ``accuracy``, ``top_5_accuracy`` and so on,
            and ``mean_reciprocal_rank``. Tied candidates share the credit.
        """
        return evaluation.evaluate(self, data, start, stop, n_candidates, top, seed, **roles)

    def remove_data(self) -> None:
        """Let go of the data. The summary, tests and predictions on other data still work."""
        self.model, self.spread = self.model.on(None), replace(self.spread, clusters=[])

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Write the fit to a path or an open file, for `load` or ``sm.load``.

        With `remove_data` the file leaves out the data; this fit keeps them. A save that fails
        leaves any earlier file as it was.
        """
        from netchoice.models import storage

        storage.save(self, fname, remove_data)

    def __reduce__(self) -> tuple[Any, ...]:
        from netchoice.models import storage

        return storage.Saved(self, with_data=True).__reduce__()

    def summary(
        self,
        yname: str | None = None,
        xname: list[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
    ) -> Summary:
        """The regression table, with notes on the data and on any doubtful estimate."""
        return summary.summary(self, yname, xname, title, alpha)

    def summary2(
        self,
        yname: str | None = None,
        xname: list[str] | None = None,
        title: str | None = None,
        alpha: float = 0.05,
        float_format: str = "%.4f",
    ) -> Summary2:
        """The regression table in statsmodels' second style, whose tables are data frames."""
        return summary.summary2(self, yname, xname, title, alpha, float_format)


class ChoiceResultsWrapper(wrapper.ResultsWrapper):
    """Labels a fit's arrays with the names of its parameters."""

    _wrap_attrs: ClassVar = {
        **dict.fromkeys(["params", "finite_params", "bse", "pvalues", "tvalues"], "columns"),
        "normalized_cov_params": "cov",
    }
    _wrap_methods: ClassVar = {"conf_int": "columns"}

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """See `ChoiceResults.save`."""
        self._results.save(fname, remove_data)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._results.__reduce__()

    def cov_params(self, *args: Any, **kwargs: Any) -> Any:
        """The covariance of the estimates, or of linear combinations of them."""
        matrix = self._results.cov_params(*args, **kwargs)
        return matrix if args or kwargs else self._results.model.data.wrap_output(matrix, "cov")


wrapper.populate_wrapper(ChoiceResultsWrapper, ChoiceResults)
