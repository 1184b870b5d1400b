"""The family with gamma effects: which likelihood to maximise, and what to say of the result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.data.base import ChoiceData
from netchoice.families.base import Family, Fit, Nesting
from netchoice.families.effects.additive import AdditiveGamma
from netchoice.families.effects.adjusted import AdjustedGamma
from netchoice.families.effects.family import (
    EffectsFamily,
    check_no_penalty,
    node_table,
    with_mean_one,
)
from netchoice.families.effects.gamma import GammaEffects
from netchoice.families.effects.profile import FIRST_SHAPE, with_shape
from netchoice.formula.specification import Specification
from netchoice.likelihood.objective import Objective
from netchoice.optimize.estimate import Estimate, estimate
from netchoice.optimize.parameters import Constraints
from netchoice.optimize.search import Control, Search
from netchoice.simulate.rule import Rule

#: Unasked, gamma effects are adjusted with fewer `_rivals` than this, up to so many nodes, and
#: up to so many choices times nodes.
FEW_RIVALS, ADJUSTED_NODES, ADJUSTED_ROWS = 40, 1000, 5_000_000

#: The most steps of the plain fit that counts those rivals, which need not be exact.
RIVALS_STEPS = 20

#: The adjustment holds a few matrices of nodes by nodes.
MAX_ADJUSTED_NODES = 5000

#: The advice of a search that met points without a value, where more steps would not help.
OUT_OF_RANGE = (
    "The likelihood still rises toward parameters that are too extreme to compute with, so the "
    "log-likelihood is a lower bound. Hold one of them with fixed=, or take a simpler utility."
)


class WithGammaEffects(Family):
    """What gamma effects add to a family, of choices or of rates. Their shape comes last."""

    def redrawn(self, rule: Rule, rng: np.random.Generator) -> Rule:
        shape, n = self.fitness_shape, np.size(rule.fitness)  # type: ignore[arg-type]
        fitness = rng.gamma(shape, 1 / shape, n) if shape < np.inf else np.ones(n)
        return replace(rule, fitness=fitness)

    def notes(self, fit: Fit) -> list[str]:
        shape, n_nodes = self.fitness_shape, len(self.node_effects)
        if not np.isfinite(shape):
            return ["Gamma node effects: the data show no spread in fitness, so every node has 1."]
        return [
            f"Gamma node effects for {n_nodes:,} nodes: shape {shape:.4g}, so fitness has standard "
            f"deviation {shape**-0.5:.4g}. See fit.node_effects."
        ]

    def n_parameters(self, data: ChoiceData) -> int:
        return super().n_parameters(data) + 1

    def completed(self, params: Array, objective: Objective, data: ChoiceData) -> Array:
        return _at_best_shape(objective, data, params).params

    def nesting(self, fit: Fit, restricted: Fit) -> Nesting | None:
        return super().nesting(fit, restricted) and Nesting(restricted.family.node_effects is None)


@dataclass(frozen=True, eq=False)
class GammaFamily(WithGammaEffects, EffectsFamily):
    """`adjust` says whether the likelihood is adjusted. A fit decides that for all its refits."""

    adjust: bool | None = None
    fitness_shape: Any = None

    kind = "gamma"

    @property
    def effects_name(self) -> str:
        return "gamma, adjusted" if self.adjust else "gamma"

    @property
    def tests_its_objective(self) -> bool:
        # An adjusted fit is the maximum of the adjusted likelihood, which is not its llf.
        return bool(self.adjust)

    def check(self, data: ChoiceData) -> None:
        check_no_penalty(data.spec.utility)
        if data.info.choice == "member":
            raise ValueError(
                "Gamma effects integrate a likelihood, and that of choice='member' is none, so the "
                "estimates would be biased. Use them with the choice of a target."
            )
        super().check(data)

    def objective(self, data: ChoiceData, kind: type[GammaEffects] = GammaEffects) -> GammaEffects:
        target, ids = data.nodes()
        n_chosen = np.bincount(target, data.frequency, len(ids))
        own, utility = (data.parts, len(target), data.frequency, n_chosen), data.spec.utility
        if utility.n_components > 1:
            return AdditiveGamma(*own, target=target, utility=utility)
        return kind(*own)

    def search(
        self, data: ChoiceData, constraints: Constraints, start: Array | None, control: Control
    ) -> Fit:
        starts, adjust = data.starts() if start is None else [start], self._adjusts(data)
        search = Search(data.parameterization(), constraints, starts, control)
        likelihood = self.objective(data)
        searched = self.objective(data, AdjustedGamma) if adjust else likelihood
        found, on_ridge = searched.maximize(search, data.likelihood())
        state, shape = searched.solve(found.params), float(found.limit[-1])
        fitness = state.point.fitness if shape < np.inf else np.ones(searched.n_nodes)
        table = with_mean_one(node_table(data, fitness, *searched.intervals(found)))
        likelihood.start_from(found.params, state)
        llf, notes = state.value, []
        if adjust:
            llf = _at_best_shape(likelihood, data, found.params[:-1]).llf
            notes = [
                "Few nodes compete at a time, so the estimates maximise the adjusted likelihood."
            ]
        elif _rivals(llf, data) < FEW_RIVALS / 4 and _can_adjust(data):
            notes = [
                "Few nodes compete at a time, and the likelihood is not adjusted for that, which "
                "can bias the estimates. node_effects='gamma-adjusted' does so, at a cost in time."
            ]
        fitted = GammaFamily(table, state.point.fitness, adjust, shape)
        own = {"llf": llf, "notes": notes, "advice": OUT_OF_RANGE * on_ridge, "warm": likelihood}
        return Fit.of(fitted, data, constraints, found, **own)

    def null_nesting(self, spec: Specification) -> Nesting | None:
        return super().null_nesting(spec) and Nesting(on_boundary=True)

    def doubt_beside(self, other: Family) -> str | None:
        if other.node_effects is None or other.kind == self.kind:
            return None
        return (
            "Gamma and free node effects have different kinds of likelihood, so the weights do "
            "not decide between them. Use evaluate on held-out choices."
        )

    def _adjusts(self, data: ChoiceData) -> bool:
        adjust, n_nodes = self.adjust, len(data.nodes()[1])
        if not _can_adjust(data):
            if adjust:
                raise ValueError(
                    "The adjusted likelihood is not for lists, nor for a fitness that scales only "
                    "a part of the weight. Use node_effects='gamma'."
                )
            return False
        if adjust is None:
            affordable = n_nodes <= ADJUSTED_NODES and n_nodes * len(data.size) <= ADJUSTED_ROWS
            adjust = affordable and _rivals(self._plain_llf(data), data) < FEW_RIVALS
        if adjust and n_nodes > MAX_ADJUSTED_NODES:
            raise ValueError(
                f"The adjusted likelihood takes up to {MAX_ADJUSTED_NODES:,} nodes, and there are "
                f"{n_nodes:,}. Use node_effects='gamma'."
            )
        return adjust

    def _plain_llf(self, data: ChoiceData) -> float:
        """About the maximum without node effects."""
        free, starts = Constraints.none(len(self.names(data.spec))), [self.first_start(data)]
        try:
            search = Search(data.parameterization(), free, starts, Control(RIVALS_STEPS))
            return search.best(data.likelihood())[0].llf
        except ValueError:
            # The user's constraints may be what identifies the model.
            return data.info.llnull


def _can_adjust(data: ChoiceData) -> bool:
    return data.lists is None and data.spec.utility.n_components == 1


def _rivals(llf: float, data: ChoiceData) -> float:
    """The number of equal candidates that would be as hard to choose from."""
    return float(np.exp(-llf / data.info.nobs))


def _at_best_shape(likelihood: Objective, data: ChoiceData, params: Array) -> Estimate:
    """The maximum over the shape, with the other `params` held."""
    space, axes = with_shape(data.parameterization()), np.eye(len(params) + 1)
    start = np.append(params, FIRST_SHAPE)
    return estimate(likelihood, space, start, axes[:, -1:], axes[:, :0], *Control())
