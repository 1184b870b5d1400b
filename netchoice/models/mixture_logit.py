"""A mixture of growth processes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from netchoice._scope import callers_scope
from netchoice._types import Array
from netchoice.choices.selection import select_choices
from netchoice.families.mixture_likelihood import Mixture
from netchoice.features.catalogue import Catalogue
from netchoice.formula.nonlinear import Utility
from netchoice.formula.process import Process
from netchoice.formula.specs.growth import Grouped
from netchoice.likelihood.logit import Logit, Point, row_log_p
from netchoice.likelihood.parts import Part
from netchoice.models import starts
from netchoice.models.base import ChoiceModel
from netchoice.models.choice_data import ChoiceData
from netchoice.models.mixture_search import search_mixture
from netchoice.models.network_data import NetworkData, Options
from netchoice.models.pieces import is_on_disk
from netchoice.models.search import Constraints, Solution, search
from netchoice.models.table_data import Roles, TableData, with_roles
from netchoice.network import TemporalNetwork
from netchoice.network.temporal import checked_network
from netchoice.optimize.estimate import Parameterization

Classes = Mapping[str, str | Utility | Process]

#: Seeded starts for classes with free parameters, beside the one from their own fits.
N_MOVES = 4

#: The fewest choosers over which classes that stay with them are estimated.
MIN_UNITS = 8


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

    classes: list[str]
    by: str | None
    totals: Mapping[str, list[str]] = {}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("Make a mixture with MixtureLogit.from_network or from_formula.")

    @classmethod
    def from_network(
        cls,
        classes: Classes,
        network: TemporalNetwork,
        *,
        choice: str = "target",
        by: str | None = None,
        start: Any = None,
        stop: Any = None,
        freq_weights: Any = None,
        dense: bool = False,
        eval_env: Any = 0,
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
        choice, start, stop, freq_weights, dense, eval_env
            As for `ConditionalLogit.from_network`.
        """
        scope = callers_scope(eval_env)
        catalogue = Catalogue(checked_network(network).for_choice(choice))
        processes = [spec.bind(catalogue.names, scope) for spec in _checked(classes)]
        selection = select_choices(catalogue, None, start, stop)
        options = Options(freq_weights, dense)
        return cls._of(classes, NetworkData(catalogue, selection, options, processes, True), by)

    @classmethod
    def from_formula(
        cls,
        classes: Classes,
        data: Any,
        *,
        chosen: Any = "chosen",
        groups: Any = "choice",
        by: str | None = None,
        freq_weights: Any = None,
        eval_env: Any = 0,
    ) -> MixtureLogit:
        """A mixture model of a long table of whole choice sets; see `from_network`."""
        scope = callers_scope(eval_env)
        if is_on_disk(data):
            raise ValueError("A mixture needs a table in memory, or else from_network.")
        frame, names = with_roles(data, chosen=chosen, groups=groups, frequency=freq_weights)
        processes = [spec.bind(frame.columns, scope, "column") for spec in _checked(classes)]
        return cls._of(classes, TableData(frame, Roles(**names), processes, learn=True), by)

    @classmethod
    def _of(cls, classes: Classes, choices: ChoiceData, by: str | None) -> MixtureLogit:
        if by is not None and choices.frequency is not None:
            raise ValueError("freq_weights cannot be used with by=: repeat the choices instead.")
        if {process.utility.response for process in choices.processes} - {None, "chosen"}:
            raise ValueError("The left side of a class must be 'chosen' or absent.")
        model = cls.__new__(cls)
        model.classes, model.by = list(classes), by
        model.totals = classes.totals if isinstance(classes, Grouped) else {}
        pairs = zip(classes, choices.processes, strict=True)
        names = [f"{name}:{term}" for name, process in pairs for term in process.utility.names]
        model._adopt(choices, names + [f"share[{name}]" for name in classes], "chosen", True)
        model._independent_units()
        return model

    def posterior(self, params: Any) -> pd.DataFrame:
        """The probability of each class at `params`: for each edge or, with ``by=``, chooser."""
        found = self._likelihood_for(self.choices.frequency).posterior(self._complete(params))
        index = self.choices.index
        if self.by is not None:
            index = pd.Index(self.choices.labels(self.by, "by").unique(), name=self.by)
        elif isinstance(self.choices, NetworkData):
            index = self.choices.edges.index
        return pd.DataFrame(found.T, index, self.classes)

    def _independent_units(self) -> Array | None:
        if self.by is None:
            return None
        data = self.choices
        if isinstance(data, NetworkData) and data.is_outcome(self.by):
            raise ValueError(
                f"by={self.by!r} describes the node that was chosen, and classes cannot follow "
                "the outcome. Use 'source', or a trait of the chooser such as 'source_team'."
            )
        unit = pd.factorize(data.labels(self.by, "by"))[0]
        if (unit < 0).any():
            raise ValueError(
                f"{self.by!r} is missing for choice {self.choices.index[unit.argmin()]}."
            )
        return unit

    @property
    def _slices(self) -> list[slice]:
        ends = np.cumsum([0] + [len(process.utility.names) for process in self.processes])
        return [slice(a, b) for a, b in pairwise(ends)]

    @cached_property
    def _space(self) -> Parameterization:
        n, k = len(self.classes), self.nparams
        own = [starts.space_of(self.choices, which) for which in range(n)]
        positive = np.concatenate([*(space.positive for space in own), np.ones(n, bool)])
        scale = np.concatenate([*(space.scale for space in own), np.full(n, 2.0)])
        return Parameterization(
            self.exog_names, positive, np.zeros(k, bool), scale, list(range(k - n, k))
        )

    def _likelihood_for(self, frequency: Array | None) -> Mixture:
        data, unit = self.choices, self._independent_units()
        return Mixture(data.parts, len(data.size), frequency, self._slices, unit)

    def _first_start(self, constraints: Constraints | None = None) -> Array:
        """Each class fitted alone to the choices that it can make, and equal shares."""
        data, n, found = self.choices, len(self.classes), []
        constraints = constraints or Constraints.none(self.nparams)
        for which, own in enumerate(self._slices):
            alone = Logit(data.parts, len(data.size), data.frequency, which)
            points = starts.starts_of(data, alone)
            found.append(points[0])
            if len(points[0]) and np.isfinite(alone.by_choice(points[0])[0]).any():
                space = replace(starts.space_of(data, which), names=self.exog_names[own])
                rows = ~np.delete(constraints.matrix, own, axis=1).any(axis=1)
                held = Constraints(constraints.matrix[rows, own], constraints.values[rows])
                best = search(alone, None, space, points, held, 50)
                found[-1] = np.where(best.regular, best.params, points[0])
        return np.concatenate([*found, np.full(n, 1 / n)])

    def _starts(self, constraints: Constraints) -> list[Array]:
        """`_first_start` and, against local optima, seeded moves of a few units of utility."""
        space, first = self._space, self._first_start(constraints)
        movable = (space.scale > 0) & (np.arange(self.nparams) < self._slices[-1].stop)
        if not movable.any():
            return [first]
        moves = np.zeros((N_MOVES, self.nparams))
        draws = np.random.default_rng(0).normal(size=(N_MOVES, movable.sum()))
        moves[:, movable] = 2 * draws / space.scale[movable]
        moved = [space.natural(space.internal(first) + move) for move in moves]
        likelihood = self._likelihood
        moved = [point for point in moved if np.isfinite(likelihood.value(point))]
        # Twins that start alike would stay alike.
        return moved if self._twins and moved else [first, *moved[:2]]

    def _solve(
        self,
        constraints: Constraints,
        start: Array | None,
        frequency: Array | None,
        maxiter: int = 200,
        callback: Callable[[Array], None] | None = None,
    ) -> Solution:
        unit = self._independent_units()
        if unit is not None and unit.max() + 1 < max(MIN_UNITS, self.nparams):
            raise ValueError(
                f"by={self.by!r} has only {unit.max() + 1} values, too few to estimate shares "
                "from. Let it interact with the terms of a ConditionalLogit instead."
            )
        likelihood = self._likelihood_for(frequency)
        # What is held belongs to the class that it was held for, so that cannot swap places.
        held = np.count_nonzero(constraints.matrix, axis=0) > 0
        loose = ~held[likelihood.shares] & [not held[own].any() for own in self._slices]
        twins = [kept for group in self._twins if (kept := [k for k in group if loose[k]])]
        ends = [
            search_mixture(likelihood, self._space, point, constraints, twins, maxiter, callback)
            for point in (self._starts(constraints) if start is None else [start])
        ]
        found = max(ends, key=lambda end: (round(end.llf, 5), end.converged))
        notes = [] if self.by is None else [f"A class stays with each {self.by}."]
        return Solution(found, constraints, found.llf, found.n_free, notes=notes)

    @property
    def _twins(self) -> list[list[int]]:
        """The groups of classes that have parameters and are the same process."""
        groups: dict[Any, list[int]] = {}
        for which, p in enumerate(self.processes):
            if p.utility.names:
                key = (p.utility.text, *p.utility.names, p.among and p.among.code)
                groups.setdefault(key, []).append(which)
        return [group for group in groups.values() if len(group) > 1]

    def _row_log_p(self, part: Part, params: Array, fitness: Array | None) -> Array:
        shares = params[-len(self.classes) :]
        by_class = [
            row_log_p(part, Point(params[own], process=k)) for k, own in enumerate(self._slices)
        ]
        with np.errstate(divide="ignore"):
            return np.logaddexp.reduce(np.log(shares / shares.sum())[:, None] + by_class)


def _checked(classes: Classes) -> list[Process]:
    if not isinstance(classes, Mapping) or len(classes) < 2:
        raise ValueError("A mixture needs a dict of two or more classes, by name.")
    specs = [Process.of(spec) for spec in classes.values()]
    if any(spec.node_effects for spec in specs):
        raise ValueError(
            "The classes of a mixture cannot have node effects. A fitness that is known can be "
            "a node column in the class's utility."
        )
    return specs
