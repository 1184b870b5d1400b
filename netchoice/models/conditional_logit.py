"""The conditional logit, from arrays, a long table or a network."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.choices.table import checked_network
from netchoice.features.definitions import Catalogue
from netchoice.features.expression import Expression, callers_scope
from netchoice.likelihood.effects import NodeEffects
from netchoice.likelihood.estimate import Space, estimate
from netchoice.likelihood.fixed import FixedEffects
from netchoice.likelihood.gamma import GammaEffects
from netchoice.likelihood.logit import Logit
from netchoice.models.base import ChoiceModel
from netchoice.models.choice_data import ChoiceData, Process
from netchoice.models.network_data import NetworkData, Options
from netchoice.models.node_effects import node_table
from netchoice.models.search import FIRST_SHAPE, Constraints, Solution, search, with_shape
from netchoice.models.table_data import Roles, TableData, by_row, with_roles
from netchoice.network import TemporalNetwork
from netchoice.utility.formula import Formula, NamedColumns


class ConditionalLogit(ChoiceModel):
    """Each choice picks one of its candidates, with probability proportional to exp(utility).

    Most users want `from_network` or `from_formula`. There is no intercept, and an observation
    is a choice, not a row.

    Parameters
    ----------
    endog : array_like
        1 or True for the chosen row of each choice, 0 or False for the others.
    exog : array_like
        A row for each candidate and a column for each term.
    groups : array_like
        The choice that each row belongs to. Rows can come in any order.
    offset : array_like, optional
        Added to each row's utility.
    freq_weights : array_like, optional
        How often each choice occurred, given for each row.
    missing : {"raise", "drop"}
        ``"drop"`` leaves out, and counts, every choice with a missing value.
    node_effects : {"gamma", "fixed"}, optional
        Give each node a fitness that multiplies its weight.
    node : array_like, optional
        The node in each row, for `node_effects`.
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        groups: Any,
        offset: Any = None,
        *,
        freq_weights: Any = None,
        missing: str = "raise",
        node_effects: str | None = None,
        node: Any = None,
    ) -> None:
        labelled = isinstance(exog, pd.DataFrame | pd.Series)
        frame = pd.DataFrame(exog if labelled else np.asarray(exog), copy=False)
        frame = frame.rename(columns=str if labelled else lambda column: f"x{column + 1}")
        if not labelled and isinstance(endog, pd.Series) and len(endog) == len(frame):
            frame.index = endog.index
        utility = NamedColumns(list(frame.columns))
        given = {"chosen": by_row(endog, frame.index, "endog"), "groups": groups, "offset": offset}
        given |= {"frequency": freq_weights, "node": node if node_effects else None}
        frame, names = with_roles(frame, **given)
        response = str(getattr(endog, "name", None) or "y")
        self._from_table(frame, names, utility, missing, node_effects, response, labelled)

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        groups: Any = "choice",
        offset: Any = None,
        freq_weights: Any = None,
        missing: str = "raise",
        node_effects: str | None = None,
        node: Any = "target",
        eval_env: Any = 0,
    ) -> ConditionalLogit:
        """A model of any long table, with a row for each candidate of each choice.

        Parameters
        ----------
        formula : str
            A patsy formula. Its left side is ``chosen`` if there is none.
        data : DataFrame
            A column ``sampling_offset`` is added to the utility without being named.
        subset : array_like, optional
            The rows to use, as for ``data.loc``.
        groups, offset, freq_weights, node : column name or array_like
            As for the class.
        missing, node_effects
            As for the class.
        eval_env : int or patsy.EvalEnvironment
            Where the formula finds your functions and variables; by default, at the call.
        """
        scope = callers_scope(eval_env)
        given = {"groups": groups, "offset": offset, "frequency": freq_weights}
        frame, names = with_roles(data, **given, node=node if node_effects else None)
        if subset is not None:
            frame = frame.loc[subset]
        utility = Formula(formula, frame.columns, scope, "column")
        response = names["chosen"] = utility.response or "chosen"
        if response not in frame:
            left = Expression(response, frame.columns, scope, "column")
            chosen = by_row(
                left({c: frame[c].array for c in left.columns}), pd.RangeIndex(len(frame)), response
            )
            known = frame[left.columns].notna().all(axis=1).to_numpy()
            frame = frame.assign(**{response: chosen.where(known).array})
        model = cls.__new__(cls)
        model._from_table(frame, names, utility, missing, node_effects, response, True)
        return model

    @classmethod
    def from_network(
        cls,
        formula: str,
        network: TemporalNetwork,
        *,
        among: str | None = None,
        start: Any = None,
        stop: Any = None,
        freq_weights: Any = None,
        node_effects: str | None = None,
        dense: bool = False,
        eval_env: Any = 0,
    ) -> ConditionalLogit:
        """An exact model of a network's choices: over whole choice sets, without their table.

        Parameters
        ----------
        formula : str
            A patsy formula in the network's features. ``chosen ~`` is optional.
        network : TemporalNetwork
        among : str, optional
            A condition on candidates, such as ``"fof"``. Choices of a node that does not meet
            it are left out and counted.
        start, stop : time, optional
            Model the edges with ``start <= time < stop``. Earlier ones still shape the features.
        freq_weights : column name or Series, optional
            How often each edge's choice counts.
        node_effects : {"gamma", "fixed"}, optional
            Give each node a fitness that multiplies its weight. Prefer ``"gamma"``: free
            effects bias the terms that go with success, such as degree.
        dense : bool
            Visit every candidate, even where there is a faster road to the same answer.
        eval_env : int or patsy.EvalEnvironment
            Where the formula finds your functions and variables; by default, at the call.
        """
        scope = callers_scope(eval_env)
        catalogue = Catalogue(checked_network(network))
        utility = Formula(formula, catalogue.names, scope)
        if utility.response not in (None, "chosen"):
            raise ValueError(f"The left side must be 'chosen' or absent, not {utility.response!r}.")
        pool = None if among is None else Expression(among, catalogue.names, scope)
        model = cls.__new__(cls)
        model.node_effects = _checked_effects(node_effects)
        options = Options(start, stop, freq_weights, dense, node_effects is not None)
        choices = NetworkData(catalogue, options, [Process(utility, pool)], learn=True)
        model._adopt(choices, utility.names, "chosen", True)
        return model

    def _from_table(
        self,
        frame: pd.DataFrame,
        names: dict[str, Any],
        utility: Formula,
        missing: str,
        node_effects: str | None,
        response: str,
        labelled: bool,
    ) -> None:
        self.node_effects = _checked_effects(node_effects)
        if missing not in ("raise", "drop", "none"):
            raise ValueError(f"missing= must be 'raise' or 'drop', not {missing!r}.")
        for role, needed in (("groups", True), ("node", node_effects)):
            if needed and names[role] is None:
                raise ValueError(f"{role}= is needed, with a value for each row.")
        choices = TableData(frame, Roles(**names, missing=missing), utility, learn=True)
        self._adopt(choices, utility.names, response, labelled)

    def _describe(self, names: list[str], response: str, labelled: bool) -> None:
        super()._describe(names, response, labelled)
        self.utility = self.processes[0].utility
        self.formula = self.data.formula = self.utility.text
        # statsmodels reads one name or the other, depending on its version.
        self.data.design_info = self.data.model_spec = self.utility.design_info

    @property
    def endog(self) -> Array | None:
        """Whether each row of the table was chosen. An exact model has no table."""
        data = self.__dict__.get("choices")
        return (
            data.frame[data.roles.chosen].to_numpy(float) if isinstance(data, TableData) else None
        )

    @property
    def exog(self) -> Array | None:
        """The design, with a row for each row of the table. An exact model has no table."""
        data = self.__dict__.get("choices")
        return data.x.T if isinstance(data, TableData) else None

    @property
    def _space(self) -> Space:
        k = self.nparams
        return Space(self.exog_names, np.zeros(k, bool), np.ones(k, bool), self.choices.reach[0])

    def _likelihood_for(self, frequency: Array | None) -> Logit:
        data: ChoiceData = self.choices
        if self.node_effects is None:
            return Logit(data.parts, len(data.size), frequency)
        target, ids = data.nodes()
        if self.node_effects == "gamma":
            n_chosen = np.bincount(target, frequency, len(ids))
            return GammaEffects(data.parts, len(target), frequency, n_chosen)
        return FixedEffects(data.parts, frequency, target, data.size, len(ids), False)

    def _solve(
        self,
        constraints: Constraints,
        start: Array | None = None,
        frequency: Array | None = None,
        maxiter: int = 200,
        callback: Callable[[Array], None] | None = None,
    ) -> Solution:
        data = self.choices
        # A likelihood remembers its last fitnesses, so each search gets one of its own.
        own = frequency is None
        frequency = data.frequency if own else frequency
        likelihood = self._likelihood_for(frequency)
        effects = likelihood if isinstance(likelihood, NodeEffects) else None
        plain = likelihood if effects is None else Logit(data.parts, len(data.size), frequency)
        starts = [np.zeros(self.nparams) if start is None else start]
        found = search(plain, effects, self._space, starts, constraints, maxiter, callback)
        solution = Solution(found, constraints, found.n_free + likelihood.n_profiled)
        if own:
            self._likelihood = likelihood
        if effects is None:
            return solution
        survey = effects.solve(found.params)
        target, ids = data.nodes()
        table = node_table(effects, survey, ids, np.bincount(target, frequency, len(ids)), True)
        return replace(solution, fitness=survey.point.fitness, node_effects=table)

    def _complete(self, params: Any) -> Array:
        params = super()._complete(params)
        if not isinstance(self._likelihood, GammaEffects):
            return params
        start, axes = np.append(params, FIRST_SHAPE), np.eye(len(params) + 1)
        space = with_shape(self._space, 1)
        return estimate(self._likelihood, space, start, axes[:, -1:], axes[:, :0], 200).params


def _checked_effects(node_effects: str | None) -> str | None:
    if node_effects not in (None, "gamma", "fixed"):
        raise ValueError(f"node_effects= must be 'gamma' or 'fixed', not {node_effects!r}.")
    return node_effects
