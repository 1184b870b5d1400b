"""What every netchoice model shares: statsmodels' interface, with a choice as the observation."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.tools.sm_exceptions import ConvergenceWarning, PerfectSeparationWarning

from netchoice._checks import unknown_name
from netchoice._types import Array
from netchoice._warn import warn
from netchoice.formula.process import BoundProcess
from netchoice.likelihood.logit import Logit
from netchoice.likelihood.parts import Part
from netchoice.models import prediction
from netchoice.models.choice_data import ChoiceData, SampleInfo
from netchoice.models.covariance import Covariance
from netchoice.models.disk_data import DiskData
from netchoice.models.network_data import NetworkData
from netchoice.models.results import ChoiceResults, ChoiceResultsWrapper
from netchoice.models.search import Constraints, Solution
from netchoice.models.table_data import Roles, TableData
from netchoice.optimize.estimate import Parameterization

#: statsmodels' names for its optimisers. All of them mean the same maximum.
METHODS = ("newton", "nm", "bfgs", "lbfgs", "powell", "cg", "ncg", "basinhopping", "minimize")


class BoundaryWarning(PerfectSeparationWarning):
    """An estimate is infinite, on the edge of its range, or not identified."""


class ChoiceModel(GenericLikelihoodModel):
    """A likelihood model of choices. Subclasses supply the likelihood and its search.

    Attributes
    ----------
    processes : list of BoundProcess
        The utilities, with what they learnt from the data.
    facts : SampleInfo
    roles : Roles
        The columns in which a table holds its choices.
    registered : dict
        The user's own features that the model reads.
    """

    roles = Roles("chosen", "choice", node="target")
    registered: Mapping[str, Callable[..., Any]] = {}
    processes: list[BoundProcess]
    facts: SampleInfo

    def _adopt(self, choices: ChoiceData, names: list[str], response: str, labelled: bool) -> None:
        choices.survey()
        if isinstance(choices, TableData | DiskData):
            self.roles = choices.roles
        elif isinstance(choices, NetworkData):
            self.registered = choices.catalogue.used
        self.processes, self.facts, self.choices = choices.processes, choices.facts, choices
        self._describe(names, response, labelled)

    def _describe(self, names: list[str], response: str, labelled: bool) -> None:
        """Set up statsmodels' record of names, which needs no rows."""
        endog, exog = (
            pd.Series([], name=response, dtype=float),
            pd.DataFrame(columns=names, dtype=float),
        )
        if not labelled:
            endog, exog = endog.to_numpy(), exog.to_numpy(float)
        self.data = self._handle_data(endog, exog, "none", False)
        self.data.xnames, self.data.ynames = list(names), response
        self.k_constant, self._labelled = 0, labelled
        self._data_attr: list[str] = []
        self._init_keys: list[str] = []
        self.initialize()

    def initialize(self) -> None:
        """Count choices, not rows, and every coefficient: there is no intercept."""
        self.nobs, self.nparams = self.facts.nobs, len(self.exog_names)
        self.df_model, self.df_resid = self.nparams, self.nobs - self.nparams

    @cached_property
    def choices(self) -> ChoiceData:
        """The data. A loaded model builds them again when they are first needed."""
        rebuild = self.__dict__.get("_rebuild")
        if rebuild is None:
            raise ValueError("This needs the data of the fit, and they were removed from it.")
        choices = rebuild(self.processes)
        choices.survey()
        return choices

    @cached_property
    def fingerprint(self) -> dict[str, int]:
        """Digests of the choices and candidates, which tell whether two fits can be compared."""
        return self.choices.fingerprint()

    def on(self, choices: ChoiceData | None) -> ChoiceModel:
        """The same model, with all that it has learnt, on other choices or on none."""
        twin = copy.copy(self)
        for name in ("choices", "_rebuild", "_likelihood", "_space", "fingerprint"):
            twin.__dict__.pop(name, None)
        if choices is None:
            twin.fingerprint = self.fingerprint
        else:
            twin._adopt(choices, self.exog_names, self.endog_names, self._labelled)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        # patsy's objects in `data` cannot be pickled.
        state = {k: v for k, v in self.__dict__.items() if k not in ("data", "_likelihood")}
        return {**state, "_names": (self.exog_names, self.endog_names, self._labelled)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._describe(*self.__dict__.pop("_names"))

    @cached_property
    def _space(self) -> Parameterization:
        raise NotImplementedError

    @cached_property
    def _likelihood(self) -> Logit:
        return self._likelihood_for(self.choices.frequency)

    def _likelihood_for(self, frequency: Array | None) -> Logit:
        raise NotImplementedError

    def _solve(
        self,
        constraints: Constraints,
        start: Array | None,
        frequency: Array | None,
        maxiter: int = 200,
        callback: Callable[[Array], None] | None = None,
    ) -> Solution:
        """The estimates if each choice counts `frequency` times."""
        raise NotImplementedError

    def _first_start(self) -> Array:
        """Where the search would begin."""
        raise NotImplementedError

    @property
    def _derived(self) -> list[int]:
        """The parameters that follow from the node effects."""
        return []

    def _independent_units(self) -> Array | None:
        """For each choice, the unit that it belongs to, if choices are not independent."""
        return None

    def _row_log_p(self, part: Part, params: Array, fitness: Array | None) -> Array:
        """The log-probability of each row of a part that lists its candidates."""
        raise NotImplementedError

    def _complete(self, params: Any) -> Array:
        """`params`, with those of the likelihood that the user does not see."""
        if isinstance(params, Mapping):
            if set(params) != set(self.exog_names):
                raise ValueError(f"Give a value for each of {self.exog_names}, and no others.")
            params = pd.Series(params)
        if isinstance(params, pd.Series) and set(params.index) == set(self.exog_names):
            params = params[self.exog_names]
        params = np.array(params, np.float64)
        if params.shape != (self.nparams,):
            raise ValueError(f"Expected {self.nparams} parameters, for {self.exog_names}.")
        if not np.isfinite(params).all():
            raise ValueError(
                "The parameters must be finite. If they come from a fit with an infinite "
                "estimate, use its finite_params."
            )
        return params

    def loglike(self, params: Any) -> float:
        """The log-likelihood."""
        return self._likelihood.value(self._complete(params))

    def nloglike(self, params: Any) -> float:
        """Minus the log-likelihood."""
        return -self.loglike(params)

    def loglikeobs(self, params: Any) -> Array:
        """The log-probability of each choice, times its frequency weight."""
        return self._weighted(self._likelihood.by_choice(self._complete(params))[0])

    def score(self, params: Any) -> Array:
        """The gradient of the log-likelihood."""
        return self._likelihood(self._complete(params)).score[: self.nparams]

    def score_obs(self, params: Any) -> Array:
        """The gradient of `loglikeobs`, with a row for each choice."""
        scores = self._likelihood.by_choice(self._complete(params))[1]
        return self._weighted(scores[:, : self.nparams].T).T

    def hessian(self, params: Any) -> Array:
        """The second derivatives of the log-likelihood."""
        information, k = self._likelihood(self._complete(params)).information, self.nparams
        unseen = information[:k, k:] @ np.linalg.pinv(information[k:, k:]) @ information[k:, :k]
        return unseen - information[:k, :k]

    def information(self, params: Any) -> Array:
        """The observed information: minus the Hessian."""
        return -self.hessian(params)

    def predict(self, params: Any, exog: Any = None, **roles: Any) -> Any:
        """Each row's probability at `params`; see the fit's own ``predict``."""
        if getattr(self, "node_effects", None):
            raise NotImplementedError("With node effects, use the fit's own predict.")
        return np.exp(prediction.row_log_p(self, self._complete(params), None, exog, **roles))

    def expandparams(self, params: Any) -> Any:
        """Not available: use ``fit(fixed=...)``."""
        raise NotImplementedError("To hold parameters fixed, use fit(fixed=...).")

    reduceparams = expandparams

    def _weighted(self, values: Array) -> Array:
        frequency = self.choices.frequency
        return values if frequency is None else np.where(frequency > 0, values, 0.0) * frequency

    def fit(
        self,
        start_params: Any = None,
        method: str = "newton",
        maxiter: int = 200,
        full_output: bool = True,
        disp: bool = False,
        callback: Callable[[Array], None] | None = None,
        *,
        cov_type: str = "nonrobust",
        cov_kwds: Mapping[str, Any] | None = None,
        use_t: bool | None = None,
        fixed: Mapping[str, float] | None = None,
        constraints: Any = None,
    ) -> ChoiceResultsWrapper:
        """Fit by maximum likelihood.

        Parameters
        ----------
        start_params : array_like or dict, optional
        method : str
            Any of statsmodels' names is accepted, so that scripts carry over. The optimiser is
            always Newton's method in a trust region.
        maxiter : int
        full_output : bool
            Accepted for the same reason; ``mle_retvals`` is always there.
        disp : bool
            Print how the search ended.
        callback : callable, optional
            Called with the parameters after each step.
        cov_type : {"nonrobust", "HC0", "cluster"}
        cov_kwds : dict, optional
            For ``"cluster"``: ``groups``, which is a column name, a label for each row or for
            each choice, or a list of two of those; and ``use_correction`` and
            ``df_correction``, as in statsmodels.
        use_t : bool, optional
            Use t and F distributions rather than normal and chi-square ones.
        fixed : dict, optional
            Parameters to hold at given values.
        constraints : str or tuple, optional
            Linear constraints, written as for ``t_test``.

        Returns
        -------
        ChoiceResults
        """
        if method not in METHODS:
            raise unknown_name(method, METHODS, "method")
        covariance = Covariance.parse(self.choices, cov_type, cov_kwds)
        held = Constraints.none(self.nparams)
        for name, value in ({} if fixed is None else fixed).items():
            if name not in self.exog_names:
                raise unknown_name(name, self.exog_names, "parameter")
            held = held.plus(np.eye(self.nparams)[[self.exog_names.index(name)]], np.array([value]))
        if constraints is not None:
            held = held.plus(*self.linear_constraint(constraints))
        start = None if start_params is None else ChoiceModel._complete(self, start_params)

        solution = self._solve(held, start, self.choices.frequency, maxiter, callback)
        if solution.likelihood is not None:
            self._likelihood, solution = solution.likelihood, replace(solution, likelihood=None)
        results = ChoiceResults(self, solution, covariance.of(self, solution), bool(use_t))
        if not solution.estimate.converged:
            warn(results.problems[0], ConvergenceWarning)
        for problem in results.problems[not solution.estimate.converged :]:
            warn(problem, BoundaryWarning)
        if disp:
            ending = "Converged" if solution.estimate.converged else "Stopped"
            print(f"{ending} after {solution.estimate.iterations} steps at {results.llf:.4f}.")
        return ChoiceResultsWrapper(results)

    def fit_constrained(self, constraints: Any, **options: Any) -> ChoiceResultsWrapper:
        """Fit under linear constraints, such as ``"log_degree = 1"``; see `fit` for the options."""
        return self.fit(constraints=constraints, **options)

    def linear_constraint(self, constraints: Any) -> tuple[Array, Array]:
        """The matrix and values of constraints in any form that ``t_test`` takes."""
        try:
            parsed = patsy.DesignInfo(self.exog_names).linear_constraint(constraints)
        except patsy.PatsyError as error:
            raise ValueError(
                f"Cannot read the constraint {constraints!r}: {error.message}. The parameters "
                f"are {self.exog_names}."
            ) from None
        return parsed.coefs, parsed.constants[:, 0]
