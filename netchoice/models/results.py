"""What every fit offers beyond statsmodels' own results. Each method hands over to `inference`."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base import wrapper

from netchoice._scope import callers_scope
from netchoice.choices.sampling import Stratified
from netchoice.families.base import Fit
from netchoice.inference import evaluation, likelihood_ratio, prediction, profile, simulation
from netchoice.inference.bootstrap import Bootstrap, bootstrap
from netchoice.inference.sampling_check import check_sampling
from netchoice.models import storage, summary
from netchoice.models._statsmodels import ChoiceResultsWrapper
from netchoice.models.assessed import AssessedResults
from netchoice.models.markup import Summary, Summary2
from netchoice.network import TemporalNetwork
from netchoice.simulate.plan import SimulationPlan


class ChoiceResults(AssessedResults, metaclass=ABCMeta):
    """A fitted choice model. An observation is a choice.

    Attributes
    ----------
    params, bse, tvalues, pvalues
        As in statsmodels. An estimate that is infinite, on the edge of its range, not
        identified or held fixed has no standard error.
    status : Series
        For each parameter: "estimated", "fixed", "boundary", "not identified" or
        "set by penalty".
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
    aicc : float
        AIC corrected for a small sample; NaN if there are too few choices to define it.
    solution : Fit
        The record from which all of this is read.
    """

    @property
    def node_effects(self) -> Any:
        """By node, if there are any: ``fitness``, with mean 1; ``lower`` and ``upper``, a 95%
        interval; ``n_chosen`` and ``status``."""
        return self.solution.family.node_effects

    @property
    def fitness_shape(self) -> float | None:
        """The shape of the gamma effects, if there are any. Their variance is its inverse."""
        return self.solution.family.fitness_shape

    @property
    def problems(self) -> list[str]:
        """What a reader must know before trusting the table."""
        return summary.problems(self.solution)

    @property
    def cautions(self) -> list[str]:
        """Why the standard errors may be too small."""
        return list(self.solution.cautions)

    @property
    def default_model_infos(self) -> dict[str, Any]:
        """The rows that statsmodels' ``summary_col`` puts under the estimates."""
        return {
            "N": lambda fit: f"{fit.nobs}",
            "Log-likelihood": lambda fit: f"{fit.llf:.2f}",
            "AIC": lambda fit: f"{fit.aic:.2f}",
        }

    @property
    def notes(self) -> list[str]:
        """The sentences under the summary's table: the `problems`, and then all else."""
        return summary.notes(self.solution)

    def profile_conf_int(
        self, alpha: float = 0.05, params: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Profile-likelihood intervals, for all parameters or those named in `params`.

        On thin data they cover better than `conf_int`, and they bound an infinite estimate from
        one side. Each end costs several refits.
        """
        return profile.profile_conf_int(self.solution, alpha, params)

    def odds_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """The factor by which a unit of each term multiplies a candidate's odds, with intervals."""
        names = self._utility().linear_names
        with np.errstate(over="ignore"):
            ratios = np.exp(np.column_stack([self.params, self.conf_int(alpha)]))
        table = pd.DataFrame(ratios, self.model.exog_names, ["odds_ratio", "lower", "upper"])
        return table.loc[names]

    def compare_lr_test(self, restricted: ChoiceResults) -> tuple[float, float, int]:
        """Test a special case of this model by the likelihood ratio.

        Where `restricted` lacks this fit's gamma effects or a class of its mixture, the null
        lies on a boundary, and the p-value allows for that.

        Returns
        -------
        statistic, pvalue, df
        """
        return likelihood_ratio.compare_lr_test(self.solution, checked_fit(restricted).solution)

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
        return bootstrap(self.solution, nrep, groups, seed, n_jobs)

    def simulate(
        self,
        seed: Any = None,
        *,
        start: Any = None,
        network: TemporalNetwork | None = None,
        source: Any = None,
        removal: Any = None,
    ) -> TemporalNetwork:
        """Let the observed choosers choose again, at the observed times, by the fitted model.

        Choices after a fit's ``stop`` are made again too. Edges before its ``start``, and those
        that are no choices, stay as they are. With gamma effects, each node's fitness is drawn
        from its posterior. Free effects keep their estimates.

        Parameters
        ----------
        seed : int or numpy.random.Generator, optional
        start : time, optional
            Continue from the real past: keep the edges before this time, and draw the rest. The
            estimates stay as they are, so to be blind to the rest, fit with that ``stop``.
        network : TemporalNetwork, optional
            Needed for a fit to a table. In another network, every choice is made again.
        source, removal : fit, optional
            Fits with ``choice="source"`` and ``"removal"``: draw who acts, and which tie ends.
        """
        plan = plan_for(self.solution, network, source, removal, start)
        return plan.simulate(np.random.default_rng(seed))

    def parametric_bootstrap(
        self, nrep: int = 100, *, seed: Any = None, n_jobs: int | None = None
    ) -> Bootstrap:
        """Refit on networks from `simulate`; the parameters and result are as in `bootstrap`.

        Gamma effects are drawn afresh for each network. Fixed effects keep their estimates.
        """
        return simulation.parametric_bootstrap(self.solution, nrep, seed, n_jobs)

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
        refit = check_sampling(self.solution, network, negatives, seed, callers_scope())
        columns = {"sampled": self.params, "bse": self.bse, "refit": refit}
        return pd.DataFrame(
            columns | {"drift": (refit - self.params) / self.bse}, self.model.exog_names
        )

    def predict(self, exog: Any = None, **roles: Any) -> Any:
        """The probability that each row of a table is the one chosen from its choice.

        Parameters
        ----------
        exog : DataFrame, optional
            A long table; by default that of the fit. It needs no column of outcomes.
        groups, offset, node : column name or array_like, optional
            By default the columns of the same names as in the fit.
        """
        return self.model.probabilities(self.finite_params, exog, **roles)

    def get_prediction(self, exog: Any = None, **roles: Any) -> prediction.Prediction:
        """`predict`, with delta-method standard errors, ``conf_int`` and ``summary_frame``."""
        return prediction.get_prediction(self.solution, exog, **roles)

    def top_k(
        self, source: Any, time: Any, k: int | None = 10, network: TemporalNetwork | None = None
    ) -> pd.DataFrame:
        """The `k` likeliest targets of `source` at `time`, or all if `k` is None.

        The columns are ``target``, ``probability`` and the features, from the edges before
        `time`. A fit to a table needs the `network`. For outside links, `source` is None.
        """
        return prediction.top_k(self.solution, source, time, k, network)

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
        return evaluation.evaluate(
            self.solution, data, start, stop, n_candidates, top, seed, **roles
        )

    def remove_data(self) -> None:
        """Let go of the data. The summary, tests and predictions on other data still work."""
        self.solution = self.solution.without_data()
        self.model = self.model.on(self.solution.family, self.solution.data)

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Write the fit to a path or an open file, for `load` or ``sm.load``.

        With `remove_data` the file leaves out the data; this fit keeps them. A save that fails
        leaves any earlier file as it was.
        """
        storage.save(self.state(with_data=not remove_data), fname)

    def __reduce__(self) -> tuple[Any, ...]:
        return storage.Saved(self.state()).__reduce__()

    def state(self, with_data: bool = True) -> dict[str, Any]:
        """What a file holds of the results."""
        fit = self.solution if with_data else self.solution.without_data()
        return {"model": self.model.state(), "fit": fit.state(), "use_t": self.use_t}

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


wrapper.populate_wrapper(ChoiceResultsWrapper, ChoiceResults)
# summary_col and stargazer need a fit to be statsmodels' wrapper, so that passes for one of these.
ChoiceResults.register(ChoiceResultsWrapper)


def checked_fit(fit: Any) -> ChoiceResults:
    """`fit`, if it is one of ours."""
    if not isinstance(fit, ChoiceResults):
        advice = " Call its fit() first." if hasattr(fit, "fit") else ""
        raise TypeError(f"Expected a netchoice fit, not {type(fit).__name__}.{advice}")
    return fit


def plan_for(
    fit: Fit, network: Any, source: Any, removal: Any, start: Any = None
) -> SimulationPlan:
    """The plan of ``fit.simulate``, for the same arguments."""
    source, removal = (None if f is None else checked_fit(f).solution for f in (source, removal))
    return simulation.plan_of(fit, network, source, removal, start)
