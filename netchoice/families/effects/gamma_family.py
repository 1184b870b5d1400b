"""The family with gamma effects: which likelihood to maximise, and what to say of the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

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
from netchoice.families.effects.prior import GammaPrior, entries_help, first_values, with_prior
from netchoice.features.catalogue import Catalogue
from netchoice.formula.specification import Specification
from netchoice.likelihood.objective import Objective
from netchoice.optimize.estimate import Control, Estimate, estimate
from netchoice.optimize.parameters import Constraints
from netchoice.optimize.search import Search
from netchoice.simulate.rule import FitnessLaw, Rule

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


G = TypeVar("G", bound="WithGammaEffects")


class WithGammaEffects(Family):
    """What gamma effects add to a family, of choices or of rates. Their prior comes last.

    `laws` has a row for each of the `node_effects`, as `GammaPrior.table` makes it. An older saved
    fit has none. `by_entry` says whether the prior follows the entries of nodes without an arrival.
    A fit decides that for all its refits.
    """

    laws: pd.DataFrame | None
    by_entry: bool | None

    @property
    def unexplained_fitness(self) -> pd.Series:
        expected = 1.0 if self.laws is None else self.laws["prior_mean"].to_numpy()
        return self.node_effects["fitness"] / expected

    def decided(self: G, data: ChoiceData, plain_params: Callable[[], Array]) -> G:
        """The family with `by_entry` settled; see `entries_help`."""
        if self.by_entry is not None:
            return self
        return replace(self, by_entry=entries_help(data, plain_params))  # type: ignore[call-arg]

    def notes_on_entries(self, data: ChoiceData) -> list[str]:
        """What a fit says if it leaves out of account entries that the data have."""
        note = (
            "Nodes without an arrival time are older than their age says, which understates how "
            "fast they fade. Give the arrivals if they are known."
        )
        is_left_out = not self.by_entry and data.entries() is not None
        return [note] * is_left_out + data.doubts_on_entries()

    def comparable(self, restricted: Fit) -> Fit:
        other = restricted.family
        if not isinstance(other, WithGammaEffects) or bool(other.by_entry) == bool(self.by_entry):
            return restricted
        return replace(restricted, family=replace(other, by_entry=self.by_entry)).refit()  # type: ignore[call-arg]

    def with_laws(self, rule: Rule, ids: pd.Index) -> Rule:
        """A rule for the nodes `ids`, which draws each fitness rather than take its estimate."""
        shape, laws = self.fitness_shape, self.laws
        if laws is None:
            shapes = shape + self.node_effects["n_chosen"].to_numpy()
            laws = pd.DataFrame({"prior_mean": 1.0, "prior_shape": shape, "shape": shapes})
        unseen = {"prior_mean": laws["prior_mean"].mean(), "prior_shape": shape, "shape": shape}
        laws = laws.set_axis(self.node_effects.index).reindex(ids).fillna(unseen)
        prior = FitnessLaw(laws["prior_mean"].to_numpy(), laws["prior_shape"].to_numpy())
        return replace(rule, fitness_shape=laws["shape"].to_numpy(), prior=prior)

    def notes(self, fit: Fit) -> list[str]:
        shape, n_nodes = self.fitness_shape, len(self.node_effects)
        if self.laws is not None and np.ptp(self.laws["prior_mean"]) > 0:
            spread = f"shape {shape:.4g}" if np.isfinite(shape) else "no spread"
            return [
                f"Gamma node effects for {n_nodes:,} nodes. A node without an arrival time is seen "
                "sooner if it is fit, so its expected fitness follows how and when it entered. "
                f"Beyond that, fitness has {spread}. See fit.node_effects."
            ]
        if not np.isfinite(shape):
            return ["Gamma node effects: the data show no spread in fitness, so every node has 1."]
        return [
            f"Gamma node effects for {n_nodes:,} nodes: shape {shape:.4g}, so fitness has standard "
            f"deviation {shape**-0.5:.4g}. See fit.node_effects."
        ]

    def n_parameters(self, data: ChoiceData) -> int:
        return super().n_parameters(data) + GammaPrior.of(data, self.by_entry).n_params

    def completed(self, params: Array, objective: Objective, data: ChoiceData) -> Array:
        return _at_best_prior(objective, data, params, GammaPrior.of(data, self.by_entry)).params

    def nesting(self, fit: Fit, restricted: Fit) -> Nesting | None:
        return super().nesting(fit, restricted) and Nesting(restricted.family.node_effects is None)


@dataclass(frozen=True, eq=False)
class GammaFamily(WithGammaEffects, EffectsFamily):
    """`adjust` says whether the likelihood is adjusted. A fit decides that for all its refits."""

    adjust: bool | None = None
    fitness_shape: Any = None
    laws: pd.DataFrame | None = None
    by_entry: bool | None = None

    kind = "gamma"

    def rule(self, fit: Fit, spec: Specification, catalogue: Catalogue) -> Rule:
        return self.with_laws(super().rule(fit, spec, catalogue), catalogue.network.nodes.index)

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
        target, prior = data.nodes()[0], GammaPrior.of(data, self.by_entry)
        own, utility = (data.parts, len(target), data.frequency, prior), data.spec.utility
        if utility.n_components > 1:
            return AdditiveGamma(*own, target=target, utility=utility)
        return kind(*own)

    def search(
        self, data: ChoiceData, constraints: Constraints, start: Array | None, control: Control
    ) -> Fit:
        plain = cache(partial(self._plain, data))
        family = self.decided(data, lambda: plain()[0])
        adjust = self._adjusts(data, lambda: plain()[1])
        starts = data.starts() if start is None else [start]
        search = Search(data.parameterization(), constraints, starts, control)
        likelihood = family.objective(data)
        searched = family.objective(data, AdjustedGamma) if adjust else likelihood
        found, on_ridge = searched.maximize(search, data.likelihood())
        state, shape = searched.solve(found.params), float(found.limit[-1])
        laws = searched.prior.table(found.params, shape == np.inf, state.observed)
        fitness = state.point.fitness if shape < np.inf else np.array(laws["prior_mean"])
        table = with_mean_one(node_table(data, fitness, *searched.intervals(found)))
        likelihood.start_from(found.params, state)
        llf, notes = state.value, []
        if adjust:
            llf = _at_best_prior(
                likelihood, data, found.params[: -likelihood.n_prior_params], likelihood.prior
            ).llf
            notes = [
                "Few nodes compete at a time, so the estimates maximise the adjusted likelihood."
            ]
        elif _rivals(llf, data) < FEW_RIVALS / 4 and _can_adjust(data):
            notes = [
                "Few nodes compete at a time, and the likelihood is not adjusted for that, which "
                "can bias the estimates. node_effects='gamma-adjusted' does so, at a cost in time."
            ]
        fitted = GammaFamily(table, fitness, adjust, shape, laws, family.by_entry)
        notes += family.notes_on_entries(data)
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

    def _adjusts(self, data: ChoiceData, plain_llf: Callable[[], float]) -> bool:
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
            adjust = affordable and _rivals(plain_llf(), data) < FEW_RIVALS
        if adjust and n_nodes > MAX_ADJUSTED_NODES:
            raise ValueError(
                f"The adjusted likelihood takes up to {MAX_ADJUSTED_NODES:,} nodes, and there are "
                f"{n_nodes:,}. Use node_effects='gamma'."
            )
        return adjust

    def _plain(self, data: ChoiceData) -> tuple[Array, float]:
        """About the estimates without node effects, and their log-likelihood."""
        free, start = Constraints.none(len(self.names(data.spec))), self.first_start(data)
        try:
            search = Search(data.parameterization(), free, [start], Control(RIVALS_STEPS))
            found = search.after_pilot(data.likelihood()) or search.best(data.likelihood())[0]
        except ValueError:
            # The user's constraints may be what identifies the model.
            return start, data.info.llnull
        return found.params, found.llf


def _can_adjust(data: ChoiceData) -> bool:
    return data.lists is None and data.spec.utility.n_components == 1


def _rivals(llf: float, data: ChoiceData) -> float:
    """The number of equal candidates that would be as hard to choose from."""
    return float(np.exp(-llf / data.info.nobs))


def _at_best_prior(
    likelihood: Objective, data: ChoiceData, params: Array, prior: GammaPrior
) -> Estimate:
    """The maximum over the parameters of the prior, with the other `params` held."""
    n_prior = prior.n_params
    space, axes = with_prior(data.parameterization(), n_prior), np.eye(len(params) + n_prior)
    start = np.append(params, first_values(n_prior))
    return estimate(likelihood, space, start, axes[:, -n_prior:], axes[:, :0], Control())
