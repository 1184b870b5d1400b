"""The conditional logit, from arrays, a long table or a network."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from netchoice._frames import by_row
from netchoice._scope import callers_scope
from netchoice._types import Array
from netchoice.choices.selection import select_choices
from netchoice.data.cluster import checked_client
from netchoice.families.effects.gamma import GammaEffects
from netchoice.features.catalogue import Catalogue
from netchoice.formula.linear import NamedColumns
from netchoice.formula.nonlinear import Nonlinear, Utility
from netchoice.formula.process import BoundProcess, Process
from netchoice.likelihood.logit import Logit, Point, row_log_p
from netchoice.likelihood.parts import Part
from netchoice.models import starts
from netchoice.models.base import ChoiceModel
from netchoice.models.choice_data import ChoiceData
from netchoice.models.disk_data import DiskData
from netchoice.models.network_data import NetworkData, Options
from netchoice.models.node_effects import (
    at_best_shape,
    effects_of,
    parse_kind,
    refuse_lone_nodes,
    with_node_effects,
)
from netchoice.models.pieces import is_on_disk, open_table
from netchoice.models.search import Constraints, Solution, search
from netchoice.models.table_data import Roles, TableData, with_response, with_roles
from netchoice.network import TemporalNetwork
from netchoice.network.temporal import checked_network
from netchoice.optimize.estimate import Parameterization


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

    node_effects: str | None
    #: Whether the likelihood of gamma effects is adjusted; None until a fit decides.
    adjust: bool | None = None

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
        process = BoundProcess(NamedColumns(list(frame.columns)))
        given = {"chosen": by_row(endog, frame.index, "endog"), "groups": groups, "offset": offset}
        given |= {"frequency": freq_weights, "node": node if node_effects else None}
        frame, names = with_roles(frame, **given)
        response = str(getattr(endog, "name", None) or "y")
        choices = partial(TableData, frame)
        self._from_table(choices, names, process, missing, node_effects, response, labelled)

    @classmethod
    def from_formula(
        cls,
        formula: str | Utility | Process,
        data: Any,
        subset: Any = None,
        *,
        groups: Any = "choice",
        offset: Any = None,
        freq_weights: Any = None,
        missing: str = "raise",
        node_effects: str | None = None,
        node: Any = "target",
        client: Any = None,
        eval_env: Any = 0,
    ) -> ConditionalLogit:
        """A model of any long table, with a row for each candidate of each choice.

        Parameters
        ----------
        formula : str, Utility or Process
            A patsy formula. Its left side is ``chosen`` if there is none.
        data : DataFrame, Dask DataFrame or path
            A column ``sampling_offset`` is added to the utility without being named. A path is
            that of a Parquet file or folder, which is read in pieces; the options below must
            then name columns.
        subset : array_like, optional
            The rows to use, as for ``data.loc``.
        groups, offset, freq_weights, node : column name or array_like
            As for the class.
        missing, node_effects
            As for the class.
        client : distributed.Client, optional
            Share a table on disk among the workers of this Dask cluster.
        eval_env : int or patsy.EvalEnvironment
            Where the formula finds your functions and variables; by default, at the call.
        """
        scope = callers_scope(eval_env)
        spec = Process.of(formula)
        node_effects = node_effects or spec.node_effects
        given = {"groups": groups, "offset": offset, "frequency": freq_weights}
        given["node"] = node if node_effects else None
        choices: Callable[..., ChoiceData]
        if is_on_disk(data):
            if subset is not None:
                raise ValueError(
                    "subset= needs a table in memory. Filter a Dask DataFrame instead."
                )
            table, names = open_table(data, checked_client(client)), given
            columns, choices = table.columns, partial(DiskData, table, client=client, scope=scope)
        elif client is not None:
            raise ValueError("client= needs a table on disk: pass a path or a Dask DataFrame.")
        else:
            frame, names = with_roles(data, **given)
            if isinstance(subset, str):
                raise ValueError(f"subset= takes rows, not text: write data.eval({subset!r}).")
            frame = frame if subset is None else frame.loc[subset]
            columns = frame.columns
        process = spec.bind(columns, scope, "column")
        response = names["chosen"] = process.utility.response or "chosen"
        if not is_on_disk(data):
            choices = partial(TableData, with_response(frame, response, scope))
        model = cls.__new__(cls)
        model._from_table(choices, names, process, missing, node_effects, response, True)
        return model

    @classmethod
    def from_network(
        cls,
        formula: str | Utility | Process,
        network: TemporalNetwork,
        *,
        choice: str = "target",
        among: str | None = None,
        start: Any = None,
        stop: Any = None,
        freq_weights: Any = None,
        node_effects: str | None = None,
        dense: bool = False,
        client: Any = None,
        eval_env: Any = 0,
    ) -> ConditionalLogit:
        """An exact model of a network's choices: over whole choice sets, without their table.

        Parameters
        ----------
        formula : str, Utility or Process
            A patsy formula in the network's features. ``chosen ~`` is optional.
        network : TemporalNetwork
        choice : {"target", "source", "removal", "pair"}
            What is modelled: whom a node links to, which node acts next, which of its ties a
            node drops, or which pair of an undirected network links next.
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
            ``"gamma-adjusted"`` and ``"gamma-profile"`` say which gamma likelihood to maximise,
            and ``"mean-field"`` fits free effects by Medo's approximation.
        dense : bool
            Visit every candidate, even where there is a faster road to the same answer.
        client : distributed.Client, optional
            Give each worker of this Dask cluster a span of time.
        eval_env : int or patsy.EvalEnvironment
            Where the formula finds your functions and variables; by default, at the call.
        """
        scope = callers_scope(eval_env)
        catalogue = Catalogue(checked_network(network).for_choice(choice))
        spec = Process.of(formula)
        if among is not None and spec.among is not None:
            among = f"({spec.among}) and ({among})"
        process = replace(spec, among=among or spec.among).bind(catalogue.names, scope)
        if (left := process.utility.response) not in (None, "chosen"):
            raise ValueError(f"The left side must be 'chosen' or absent, not {left!r}.")
        model = cls.__new__(cls)
        model.node_effects, model.adjust = parse_kind(node_effects or spec.node_effects, process)
        if dense not in (True, False):
            raise ValueError(f"dense= must be True or False, not {dense!r}.")
        dense = dense or model.node_effects == "mean-field"
        selection = select_choices(catalogue, process.among, start, stop)
        options = Options(freq_weights, dense, model.node_effects is not None)
        choices = NetworkData(
            catalogue, selection, options, [process], True, checked_client(client)
        )
        model._adopt(choices, process.utility.names, "chosen", True)
        return model

    def _from_table(
        self,
        make_choices: Callable[..., ChoiceData],
        names: dict[str, Any],
        process: BoundProcess,
        missing: str,
        node_effects: str | None,
        response: str,
        labelled: bool,
    ) -> None:
        self.node_effects, self.adjust = parse_kind(node_effects, process)
        if missing not in ("raise", "drop", "none"):
            raise ValueError(f"missing= must be 'raise' or 'drop', not {missing!r}.")
        for role, needed in (("groups", True), ("node", node_effects)):
            if needed and names[role] is None:
                raise ValueError(f"{role}= is needed, with a value for each row.")
        choices = make_choices(Roles(**names, missing=missing), [process], learn=True)
        self._adopt(choices, process.utility.names, response, labelled)
        if node_effects:
            refuse_lone_nodes(choices, names["node"])

    def _describe(self, names: list[str], response: str, labelled: bool) -> None:
        super()._describe(names, response, labelled)
        self.utility = self.processes[0].utility
        self.formula = self.data.formula = self.utility.text
        # statsmodels reads one name or the other, depending on its version.
        linear = not isinstance(self.utility, Nonlinear)
        self.data.design_info = self.data.model_spec = self.utility.design_info if linear else None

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

    @cached_property
    def _space(self) -> Parameterization:
        return starts.space_of(self.choices, 0)

    def _likelihood_for(self, frequency: Array | None) -> Logit:
        data = self.choices
        if self.node_effects is None:
            return Logit(data.parts, len(data.size), frequency)
        return effects_of(self, frequency)

    def _solve(
        self,
        constraints: Constraints,
        start: Array | None,
        frequency: Array | None,
        maxiter: int = 200,
        callback: Callable[[Array], None] | None = None,
    ) -> Solution:
        data = self.choices
        plain = Logit(data.parts, len(data.size), frequency)
        points = starts.starts_of(data, plain) if start is None else [start]
        if self.node_effects is not None:
            return with_node_effects(self, plain, points, constraints, maxiter, callback)
        space, pilot = self._space, start is None
        found = search(plain, None, space, points, constraints, maxiter, callback, pilot)
        return Solution(found, constraints, found.llf, found.n_free)

    def _first_start(self) -> Array:
        return starts.first_start(self.choices, 0)

    @property
    def _derived(self) -> list[int]:
        scaled = isinstance(self.utility, Nonlinear) and self.utility.spec.scaled_with_nodes
        return [self.exog_names.index(scaled)] if scaled else []

    def _row_log_p(self, part: Part, params: Array, fitness: Array | None) -> Array:
        return row_log_p(part, Point(params[: self.nparams], fitness))

    def _complete(self, params: Any) -> Array:
        params = super()._complete(params)
        if not isinstance(self._likelihood, GammaEffects):
            return params
        return at_best_shape(self._likelihood, self._space, params).params
