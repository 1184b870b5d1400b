"""A model with all its numbers: what a simulation needs to know about one kind of choice."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from netchoice._types import Array, Columns
from netchoice.formula.jets import Jet, evaluate
from netchoice.formula.nonlinear import Nonlinear
from netchoice.formula.process import BoundProcess


@dataclass(frozen=True)
class FittedUtility:
    """A process whose utility has settled its columns, and its coefficients in their order."""

    process: BoundProcess
    params: Array
    has_fitness: bool = True

    def __call__(self, features: Columns, n_rows: int) -> Array:
        """The logs of the addends of each row's weight. Fitness multiplies the last."""
        logs = self._in_pool(features, n_rows)
        return logs if self.has_fitness else np.vstack([logs, np.full(n_rows, -np.inf)])

    def _in_pool(self, features: Columns, n_rows: int) -> Array:
        if self.process.among is None:
            return self._utility(features, n_rows)
        pool = self.process.among.holds(features, n_rows)
        logs = np.full((self.process.utility.n_components, n_rows), -np.inf)
        if n_pool := int(pool.sum()):
            logs[:, pool] = self._utility({k: v[pool] for k, v in features.items()}, n_pool)
        return logs

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the design is one number for each factor, so that features can skip pandas."""
        utility = self.process.utility
        numbers = [code for code, factor in utility.factors.items() if factor.levels is None]
        return all(name in numbers for name in utility.input_names)

    def _utility(self, features: Columns, n_rows: int) -> Array:
        utility = self.process.utility
        if self._is_plain:
            x = np.empty((len(names := utility.input_names), n_rows))
            for row, name in zip(x, names, strict=True):
                own = features.get(name)
                row[:] = utility.factors[name].numbers(features, n_rows)[0] if own is None else own
        else:
            x = utility.matrix(features, n_rows)
        with np.errstate(all="ignore"):
            if not isinstance(utility, Nonlinear):
                return (self.params @ x)[None]
            n_own, n_inputs = len(utility.parameters), len(utility.inputs)
            values = zip(
                utility.parameters + utility.inputs, [*self.params[:n_own], *x], strict=False
            )
            jets = {name: Jet(value, {}, None) for name, value in values}
            linear = self.params[n_own:] @ x[n_inputs:]
            return np.array([evaluate(t, jets, False).value + linear for t in utility.components])


@dataclass(frozen=True)
class Rule:
    """How one kind of choice is made.

    Attributes
    ----------
    classes : list of FittedUtility
    shares : ndarray
    by : "source", ndarray or None
        What keeps its class: each chooser, or each unit in a list that has one for each edge.
    fitness : ndarray or None
        For each node that can be chosen.
    registered : dict
        The user's own features.
    """

    classes: list[FittedUtility]
    shares: Array
    by: str | Array | None = None
    fitness: Array | None = None
    registered: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
