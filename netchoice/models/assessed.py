"""What a paper needs beside the estimates: effect sizes, checks and forecasts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import pandas as pd

from netchoice._checks import check_flags
from netchoice._scope import callers_scope
from netchoice._warn import warn
from netchoice.inference.checks.calibration import calibration
from netchoice.inference.checks.report import Checks, check
from netchoice.inference.contributions import contributions
from netchoice.inference.forecast.forecast import forecast
from netchoice.inference.margins import marginal_effects
from netchoice.models.familiar import FamiliarResults
from netchoice.models.margins import MarginalEffects


class AssessedResults(FamiliarResults):
    """That part of `ChoiceResults`."""

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Any = None,
        dummy: bool = False,
        count: bool = False,
    ) -> MarginalEffects:
        """How a candidate's probability moves with each of its own terms, on average.

        The average is over all candidates of all choices: the rows of the long table. A term moves
        the interactions that contain it, and no other term. For a `Utility`, so does each feature
        of its expression.

        Parameters
        ----------
        at, atexog, count
            Only statsmodels' defaults, since a candidate's probability depends on its rivals.
        method : {"dydx", "eyex", "dyex", "eydx"}
            The derivative; the elasticity; or a semi-elasticity, with the log of the term or of
            the probability. "eydx" of ``log_degree`` is the elasticity in the degree itself.
        dummy : bool
            For a term that is 0 or 1, take the step from one to the other. That visits every
            candidate.

        Returns
        -------
        MarginalEffects
            With ``summary()`` and ``summary_frame()``. The errors follow the fit's covariance.
        """
        check_flags(dummy=dummy, count=count)
        if at != "overall" or atexog is not None or count:
            raise NotImplementedError(
                "A candidate's probability depends on its rivals, so effects are averaged over "
                "the candidates as they were. Leave out at=, atexog= and count=, or use predict on "
                "a changed table. For elasticities, name the option: method='eyex'."
            )
        effects, covariance = marginal_effects(self.solution, method, bool(dummy))
        note = (
            f"The mean over {self.n_candidates:,} candidates of {self.nobs:,} choices, whose "
            f"probability is {self.nobs / self.n_candidates:.3g} on average."
        )
        note += " A term that is 0 or 1 steps from one to the other." * bool(dummy)
        if self.solution.family.effects_name != "none":
            note += " The errors take what was estimated for each node as known."
        names, reference = list(effects.index), self.solution.covariance.reference
        return MarginalEffects(names, effects.to_numpy(), covariance, method, note, reference)

    def contributions(self, groups: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Split the gain in log-likelihood over the null model among mechanisms.

        A mechanism gets the mean of what it adds, over all the orders in which they could enter
        the model: its Shapley value. That takes a fit for every subset of them.

        Parameters
        ----------
        groups : dict, optional
            Lists of terms or features by name, such as ``{"closure": ["fof", "cyclic"]}``. Other
            terms go with their usual mechanism, and node effects are one more.

        Returns
        -------
        DataFrame
            By mechanism: its ``share`` of the whole and its ``gain``; what it gains ``alone``
            and when it enters ``last``; and its ``terms``. `plot_contributions` draws it.
        """
        return contributions(self.solution, groups)

    def calibration(
        self, by: str | Sequence[str], *, bins: Any = None, alpha: float = 0.05
    ) -> pd.DataFrame:
        """Count the choices that went to each kind of candidate, beside what the fit expects.

        Parameters
        ----------
        by : str or list of two
            Any feature, in the model or not, or arithmetic in features; ``"target"`` for each
            node. What is the same for all candidates of a choice, such as ``"time"``, is crossed
            with the upper and lower half of the model's first feature, unless you name a second.
        bins : int, list or dict, optional
            How many bins, or where each begins; for two features, a dict by name. By default
            about ten, chosen equally often, and one for the value 0.
        alpha : float
            For the bands.

        Returns
        -------
        DataFrame
            By bin: the counts ``observed`` and ``expected``; the band ``lower`` to ``upper`` in
            which the model puts the observed one; their ``ratio``; and a ``pvalue``, which is NaN
            if the estimates fit the bin exactly. `plot_calibration` draws it.
        """
        table = calibration(self.solution, by, bins, alpha, callers_scope())
        if doubt := self.solution.family.doubt_on(table.attrs["by"]):
            warn(f"These counts will seem wrong even for a true model. {doubt}")
        return table

    def check(self, *, alpha: float = 0.05, seed: Any = 0) -> Checks:
        """Run the usual checks, and give a short verdict on each.

        They are: `calibration` in each feature of the model, and in degree and age; drift of the
        coefficients over time; clustering by chooser; the order of tied edges; a record that
        starts in the middle of the network's life; and fitness that goes with arrival.

        Parameters
        ----------
        alpha : float
            The most probability with which a true model fails any of the tests.
        seed : int or numpy.random.Generator
            For the other orders of tied edges.

        Returns
        -------
        Checks
            Print it. ``flagged`` lists the checks that failed, and ``table`` has them all.
        """
        return check(self.solution, alpha, seed)

    def forecast(
        self,
        start: Any = None,
        stop: Any = None,
        *,
        volume: Any = None,
        alpha: float = 0.1,
        nrep: int = 100,
        seed: Any = 0,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """The links that each node will get from `start` up to, but not including, `stop`.

        No edge from `start` on is read: if the fit has seen any, it is made again without them.
        The intervals allow for chance, the estimates, the fitnesses, and the misfit of a trial
        forecast of the period before.

        Parameters
        ----------
        start, stop : time
            By default the period starts just after the last edge.
        volume : int or fitted EventRate, optional
            The number of edges in the period, or a rate to draw it from. By default there are as
            many as in the last period of that length.
        alpha : float
            For the intervals.
        nrep : int
            The number of futures to simulate.
        seed : int or numpy.random.Generator
            The result depends on it, and not on the workers.
        n_jobs : int, optional
            As in joblib.

        Returns
        -------
        DataFrame
            For the nodes that were there before `start`, by id and highest first: ``expected``;
            the interval ``lower`` to ``upper``; and ``recent``, the links in the last period of
            that length. The rest of ``attrs["volume"]`` goes to nodes that are still to come.
        """
        if stop is None:
            raise ValueError("Say when the forecast ends, with stop=.")
        if not (volume is None or isinstance(volume, Real) or hasattr(volume, "solution")):
            raise TypeError("volume= is a number of edges, or a fitted EventRate to draw it from.")
        volume = getattr(volume, "solution", volume)
        return forecast(self.solution, start, stop, volume, alpha, nrep, seed, n_jobs)
