"""A mixture of growth processes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from netchoice._arguments import EvalEnv, Labels, Params, TimeLike
from netchoice._scope import callers_scope
from netchoice._types import Array, Scope
from netchoice.data.tables.pieces import checked_table, column_names_in
from netchoice.families.base import Family
from netchoice.families.mixture import MixtureFamily
from netchoice.formula.nonlinear import Utility
from netchoice.formula.process import Process
from netchoice.formula.specification import Bind, Specification
from netchoice.formula.specs.growth import Grouped
from netchoice.models.base import ChoiceModel
from netchoice.models.results import ChoiceResults
from netchoice.network import TemporalNetwork
from netchoice.network.temporal import checked_network

if TYPE_CHECKING:
    from distributed import Client


Classes = Mapping[str, str | Utility | Process]


class MixtureResults(ChoiceResults):
    """The fit of a mixture."""

    @property
    def shares(self) -> pd.Series:
        """Each class's share of the edges or, with ``by=``, of the choosers."""
        return self._by_class(self.params)

    @property
    def edge_shares(self) -> pd.Series:
        """Each class's share of the edges. With ``by=``, active choosers count for more here."""
        return self.model.family.edge_shares(self.model.objective, self.finite_params)

    @property
    def shares_bse(self) -> pd.Series:
        """The standard errors of `shares`; a share of 0 or 1 has none."""
        return self._by_class(self.bse)

    @property
    def total_shares(self) -> pd.DataFrame:
        """The ``share`` and ``bse`` of each named group of the classes, such as r and p."""
        return self.model.family.total_shares(self.solution)

    @property
    def posterior(self) -> pd.DataFrame:
        """The probability of each class: for each edge or, with ``by=``, chooser."""
        return self.model.posterior(self.finite_params)

    def _by_class(self, values: Array) -> pd.Series:
        classes = self.model.classes
        return pd.Series(values[-len(classes) :], classes)


class MixtureLogit(ChoiceModel):
    """Each choice comes from one of several processes, each with its own utility and candidates.

    Make one with `from_network`. A class that has no candidate for some choice, like closure for
    a newcomer, turns to all of that choice's candidates. Parameters are named ``class:term``
    and ``share[class]``. Classes with the same process are ordered by their first parameter.

    Attributes
    ----------
    classes : list of str
    by : str or None
    totals : dict
        Named groups of classes, whose shares a fit adds up in ``total_shares``.
    """

    kind, results_class = "mixture", MixtureResults
    family: MixtureFamily

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("Make a mixture with MixtureLogit.from_network or from_formula.")

    @classmethod
    def from_network(
        cls,
        classes: Classes,
        network: TemporalNetwork,
        *,
        choice: str = "target",
        by: str | None = None,
        among: str | None = None,
        start: TimeLike = None,
        stop: TimeLike = None,
        freq_weights: Labels = None,
        dense: bool = False,
        client: Client | None = None,
        eval_env: EvalEnv = 0,
    ) -> MixtureLogit:
        """An exact mixture model of a network's choices.

        Parameters
        ----------
        classes : dict
            By name, each class's formula, `Utility` or `Process`.
        network : TemporalNetwork
        by : str, optional
            With ``"source"``, or another column, a class stays with a chooser through all its
            choices. By default each choice draws its own.
        among : str, optional
            A condition on the candidates of every class. Choices of a node that does not meet it
            are left out and counted.
        choice, start, stop, freq_weights, dense, client, eval_env
            As for `ConditionalLogit.from_network`.
        """
        family, bind = _family_and_spec(classes, by, among, callers_scope(eval_env))
        options = {"choice": choice, "start": start, "stop": stop, "freq_weights": freq_weights}
        return cls.from_source(
            family, checked_network(network), bind, dense=dense, client=client, **options
        )

    @classmethod
    def from_formula(
        cls,
        classes: Classes,
        data: Any,
        *,
        chosen: Labels = "chosen",
        groups: Labels = "choice",
        by: str | None = None,
        among: str | None = None,
        freq_weights: Labels = None,
        missing: str = "raise",
        client: Client | None = None,
        eval_env: EvalEnv = 0,
    ) -> MixtureLogit:
        """A mixture model of a long table of whole choice sets, in memory or on disk.

        The parameters are those of `from_network` and of `ConditionalLogit.from_formula`.
        """
        scope = callers_scope(eval_env)
        family, bind = _family_and_spec(classes, by, among, scope)
        options = {"chosen": chosen, "groups": groups, "freq_weights": freq_weights}
        options |= {"missing": missing, "scope": scope, "client": client}
        names = column_names_in(scope, classes, by, among, chosen, groups, freq_weights)
        return cls.from_source(family, checked_table(data, names), bind, **options)

    def initialize(self) -> None:
        super().initialize()
        self.classes, self.by, self.totals = self.family.classes, self.family.by, self.family.totals

    def posterior(self, params: Params) -> pd.DataFrame:
        """The probability of each class at `params`: for each edge or, with ``by=``, chooser."""
        return self.family.posterior(self.choices, self._checked(params))


def _family_and_spec(
    classes: Classes, by: str | None, among: str | None, scope: Scope
) -> tuple[Family, Bind]:
    if not isinstance(classes, Mapping) or len(classes) < 2:
        raise ValueError("A mixture needs a dict of two or more classes, by name.")
    specs = [Process.of(spec) for spec in classes.values()]
    if any(spec.node_effects for spec in specs):
        raise ValueError(
            "The classes of a mixture cannot have node effects. A fitness that is known can be "
            "a node column in the class's utility."
        )
    totals = classes.totals if isinstance(classes, Grouped) else {}
    return MixtureFamily(list(classes), by, totals), Specification.binder(specs, among, scope)
