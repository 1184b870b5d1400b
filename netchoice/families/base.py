"""A kind of model, and the record of one that has been fitted."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import pandas as pd

from netchoice._types import Array, fields_of
from netchoice.data.base import ChoiceData
from netchoice.data.stored import data_state, removed, stored_data
from netchoice.features.catalogue import Catalogue
from netchoice.formula.specification import Specification
from netchoice.likelihood.objective import Objective
from netchoice.likelihood.parts import Part
from netchoice.optimize.covariance import CovarianceEstimate
from netchoice.optimize.estimate import Control, Estimate
from netchoice.optimize.parameters import Constraints, Parameterization
from netchoice.optimize.search import Search
from netchoice.simulate.rule import Rule


class Nesting(NamedTuple):
    """How a smaller model lies in a larger: whether on a boundary, and reasons to doubt a test.

    A null model has all parameters at 0, but for those at the positions `kept`.
    """

    on_boundary: bool = False
    doubts: Sequence[str] = ()
    kept: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class Family:
    """All that differs between kinds of model. Its fields are its state.

    They hold its options and, in the family of a `Fit`, what was estimated beside the parameters.
    A family must have `names`, `parameterization`, `first_start`, `objective` and `row_log_p`.

    Attributes
    ----------
    kind : str
        Its name in a saved fit.
    by_node, listed : bool
        Whether its data must say which node each candidate is, and list every candidate.
    held : dict
        Parameters that are fixed unless the user says otherwise.
    node_effects, fitness_shape
        As in `ChoiceResults`.
    fitness : ndarray or None
        That of each node, finite, as predictions use it.
    """

    kinds: ClassVar[dict[str, type[Family]]] = {}
    kind: ClassVar[str]
    by_node: ClassVar[bool] = False
    listed: ClassVar[bool] = False
    held: ClassVar[Mapping[str, float]] = {}
    # Without a type these are no fields. Families that estimate them make them so.
    node_effects = fitness_shape = fitness = cast(Any, None)

    @property
    def unavailable(self) -> Mapping[str, str]:
        """What its fits do not offer, each with the message; see `require`."""
        return {}

    @property
    def effects_name(self) -> str:
        """What a table of several fits calls its node effects."""
        return "none" if self.node_effects is None else self.kind

    @property
    def unexplained_fitness(self) -> pd.Series:
        """Each node's fitness, over what the model expected of it before its choices."""
        return self.node_effects["fitness"]

    @property
    def tests_its_objective(self) -> bool:
        """Whether a likelihood ratio is one of the maxima of `search`, rather than of ``llf``."""
        return True

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            if Family.kinds.get(cls.kind, cls).__qualname__ != cls.__qualname__:
                raise TypeError(f"Another family already has the kind {cls.kind!r}.")
            Family.kinds[cls.kind] = cls

    def state(self) -> dict[str, Any]:
        """What a saved fit holds of the family."""
        if "kind" not in vars(type(self)):
            raise TypeError(f"{type(self).__name__} needs a kind of its own to be saved.")
        return {"kind": self.kind, "fields": fields_of(self)}

    @staticmethod
    def from_state(state: dict[str, Any]) -> Family:
        """The inverse of `state`."""
        if (kind := state["kind"]) not in Family.kinds:
            raise ValueError(f"Import the module that defines the family {kind!r}, and load again.")
        return Family.kinds[kind](**state["fields"])

    def names(self, spec: Specification) -> list[str]:
        """The names of the parameters that the user sees. An estimate may have more after them."""
        raise NotImplementedError

    def parameterization(self, data: ChoiceData) -> Parameterization:
        """The range and scale of those parameters."""
        raise NotImplementedError

    def first_start(self, data: ChoiceData) -> Array:
        """Where a search would begin."""
        raise NotImplementedError

    def objective(self, data: ChoiceData) -> Objective:
        """The log-likelihood."""
        raise NotImplementedError

    def row_log_p(self, data: ChoiceData, params: Array) -> Callable[[Part], Array]:
        """What gives the log-probability of each row of a part of `data`, which are listed."""
        raise NotImplementedError

    def starts(self, data: ChoiceData, constraints: Constraints) -> list[Array]:
        """`first_start`, and others if the likelihood can have several maxima."""
        return [self.first_start(data)]

    def search(
        self, data: ChoiceData, constraints: Constraints, start: Array | None, control: Control
    ) -> Fit:
        """Maximise the likelihood from `start`, or else from `starts`."""
        starts = self.starts(data, constraints) if start is None else [start]
        search = Search(self.parameterization(data), constraints, starts, control)
        objective = self.objective(data)
        if control.needs_scores:
            objective.keep_scores()
        found = search.after_pilot(objective) if start is None else None
        return Fit.of(self, data, constraints, found or search.best(objective)[0], warm=objective)

    def rule(self, fit: Fit, spec: Specification, catalogue: Catalogue) -> Rule:
        """How a simulation makes the choices of the network of `catalogue`."""
        raise NotImplementedError("This kind of model cannot be simulated.")

    def for_goodness(self, fit: Fit) -> tuple[Fit, str]:
        """The fit whose networks a test of goodness of fit grows, and a note if that is another."""
        return fit, ""

    def without_effects(self) -> Family:
        """The same kind of model without node effects."""
        return self

    def given_effects(self, data: ChoiceData) -> Objective:
        """The likelihood of the visible parameters, with any node effects held as estimated."""
        return self.objective(data)

    def expected_by_node(self, fit: Fit) -> pd.DataFrame:
        """The links ``observed`` and ``expected`` of each node that could be chosen."""
        raise NotImplementedError

    def check(self, data: ChoiceData) -> None:
        """Refuse data that it cannot be fitted to."""

    def require(self, what: str, error: type[Exception] = NotImplementedError) -> None:
        """Raise if `what` is unavailable.

        That may be "bootstrap", "covjac", "periods", "robust errors", "prediction intervals",
        "predict" at any parameters, "sampling" of candidates, "survey weights", "contributions",
        "marginal effects", "forecast", or whatever needs "one utility".
        """
        if what in self.unavailable:
            raise error(self.unavailable[what])

    def notes(self, fit: Fit) -> list[str]:
        """What a summary says of the estimates that are not in its table."""
        return []

    def units(self, data: ChoiceData) -> Array | None:
        """For each choice, the unit that it belongs to, if choices are not independent."""
        return data.list_number

    def choosers(self, data: ChoiceData) -> tuple[str, Array] | None:
        """The `ChoiceData.choosers` by whom errors are clustered unasked, if they are."""
        return data.choosers()

    def cluster_scores(
        self, fit: Fit, clusters: Mapping[str, Array]
    ) -> tuple[Array, Array, Array] | None:
        """If the scores of the choices will not do for `clusters`, those of the nodes.

        They come as rows, with each node's cluster and its number of events.
        """
        return None

    def derived(self, spec: Specification) -> list[int]:
        """The parameters that follow from other estimates, and so cannot be held."""
        return []

    def n_parameters(self, data: ChoiceData) -> int:
        """The parameters that AIC would count in a fit without constraints."""
        return len(self.names(data.spec))

    def completed(self, params: Array, objective: Objective, data: ChoiceData) -> Array:
        """`params`, with the best values of those of `objective` that the user does not see."""
        return params

    def null_nesting(self, spec: Specification) -> Nesting | None:
        """How the model with all parameters at 0 lies in this one; None if irregularly."""
        return None

    def comparable(self, restricted: Fit) -> Fit:
        """`restricted`, made again if a fit of this family has settled an option otherwise."""
        return restricted

    def nesting(self, fit: Fit, restricted: Fit) -> Nesting | None:
        """How `restricted` would lie in `fit`, of this family; None if it cannot."""
        other = restricted.family
        return Nesting() if other.node_effects is None or other.kind == self.kind else None

    def doubt_on(self, features: Sequence[str]) -> str | None:
        """Why these features would seem to matter, or to change, even if the model were true."""
        return None

    def doubt_beside(self, other: Family) -> str | None:
        """Why information criteria would not decide between this family and another."""
        return None


@dataclass(frozen=True, eq=False)
class Fit:
    """The estimates of a `family` on some `data`.

    Attributes
    ----------
    llf : float
        The log-likelihood, without any adjustment or penalty that the search added to it.
    df_model : int
        Every parameter that counts toward AIC.
    scales : list of str
        Those on which the intervals of `params` are symmetric, for each or one for all.
    notes : list of str
        What the search has to say of its result.
    advice : str
        Why it did not converge, where more steps would not help.
    cautions : list of str
        Why the standard errors may be too small.
    warm : Objective or None
        The likelihood, if it remembers work of the search. It is not saved.
    """

    family: Family
    data: ChoiceData
    constraints: Constraints
    estimate: Estimate
    covariance: CovarianceEstimate
    llf: float
    df_model: int
    scales: Sequence[str]
    notes: Sequence[str] = ()
    advice: str = ""
    cautions: Sequence[str] = ()
    warm: Objective | None = None

    @classmethod
    def of(
        cls,
        family: Family,
        data: ChoiceData,
        constraints: Constraints,
        found: Estimate,
        **others: Any,
    ) -> Fit:
        """The fit that an estimate of a plain likelihood amounts to, but for `others`."""
        own: Any = {"llf": found.llf, "df_model": found.n_free} | others
        own["scales"] = family.parameterization(data).interval_scales
        return cls(family, data, constraints, found, CovarianceEstimate(found.covariance), **own)

    def refit(
        self,
        data: ChoiceData | None = None,
        constraints: Constraints | None = None,
        warm: bool = True,
    ) -> Fit:
        """The same model on other data or constraints. If `warm`, it starts from this fit."""
        data, start = self.data if data is None else data, self.warm_start if warm else None
        return self.family.search(data, constraints or self.constraints, start, Control())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"warm": None}

    @property
    def names(self) -> list[str]:
        """The names of `params`."""
        return self.family.names(self.data.spec)

    @property
    def params(self) -> Array:
        """The estimates that the user sees, as a finite point."""
        return self.estimate.params[: len(self.names)]

    @property
    def aicc(self) -> float:
        """-2 llf + 2 k n / (n - k - 1); NaN if there are too few choices to define it."""
        n, k = self.data.info.nobs, self.df_model
        return self.criterion(2 * k * n / (n - k - 1)) if n > k + 1 else np.nan

    def criterion(self, penalty: float) -> float:
        """-2 llf + `penalty`; NaN unless llf is a true likelihood, as such a penalty needs."""
        return -2 * self.llf + penalty if self.data.info.is_likelihood else np.nan

    @cached_property
    def warm_start(self) -> Array:
        """The estimates as start values. A search could not come back from those at a limit."""
        regular = self.estimate.regular[: len(self.names)]
        if regular.all():
            return self.params.copy()
        return np.where(regular, self.params, self.family.first_start(self.data))

    @property
    def is_estimated(self) -> Array:
        """Which of `params` have a standard error."""
        return np.isin(self.estimate.status[: len(self.names)], ["estimated"])

    @property
    def estimated_covariance(self) -> Array:
        """That of `params`, with 0 for those that have no standard error."""
        k, estimated = len(self.names), self.is_estimated
        return np.where(np.outer(estimated, estimated), self.covariance.reported[:k, :k], 0.0)

    def determines(self, matrix: Array) -> Array:
        """Whether the data settle each combination, as they can a difference of two infinities."""
        flat = self.estimate.flat[: len(self.names)]
        return np.asarray((abs(matrix @ flat) <= 1e-6 * (abs(matrix) @ abs(flat))).all(axis=-1))

    def covariance_of(self, left: Any, right: Any = None) -> Array:
        """That of two sets of combinations of `params`; NaN for those that are not determined."""
        left, other = (
            np.where(self.determines(matrix)[..., None], matrix, np.nan)
            for matrix in map(np.asarray, (left, left if right is None else right))
        )
        if right is None:
            return self.covariance.of(left)
        k = len(self.names)
        return left @ self.covariance.reported[:k, :k] @ other.T

    def without_data(self) -> Fit:
        """The same estimates, with nothing that tells of single choices."""
        covariance = replace(self.covariance, clusters=[], cluster_names=[])
        return replace(self, data=removed(self.data), covariance=covariance, warm=None)

    def state(self) -> dict[str, Any]:
        """What a file holds of the fit."""
        records = {
            key: fields_of(getattr(self, key)) for key in ("constraints", "estimate", "covariance")
        }
        own = {"family": self.family.state(), "data": data_state(self.data), "warm": None}
        return fields_of(self) | records | own

    @classmethod
    def from_state(cls, state: dict[str, Any], scope: Mapping[str, Any]) -> Fit:
        """The inverse of `state`. The functions in `scope` replace those that were saved."""
        own = {
            "family": Family.from_state(state["family"]),
            "data": stored_data(state["data"], scope),
            "constraints": Constraints(**state["constraints"]),
            "estimate": Estimate(**state["estimate"]),
            "covariance": CovarianceEstimate(**state["covariance"]),
        }
        return cls(**state | own)
