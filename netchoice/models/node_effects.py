"""A fit with node effects: which likelihood to maximise, and what to say of the result."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from netchoice._types import Array
from netchoice.families.effects.adjusted import AdjustedGamma
from netchoice.families.effects.fixed import FixedEffects
from netchoice.families.effects.gamma import GammaEffects
from netchoice.families.effects.mean_field import MeanField
from netchoice.families.effects.penalty import PenalisedEffects
from netchoice.families.effects.profile import EffectsState, NodeEffects
from netchoice.formula.linear import Formula
from netchoice.formula.nonlinear import Nonlinear
from netchoice.formula.process import BoundProcess
from netchoice.likelihood.logit import Logit
from netchoice.likelihood.parts import Part
from netchoice.models.age_penalty import with_penalty
from netchoice.models.choice_data import ChoiceData
from netchoice.models.network_data import NetworkData
from netchoice.models.node_table import for_predictions, node_table
from netchoice.models.search import FIRST_SHAPE, RIDGE, Constraints, Solution, search, with_shape
from netchoice.optimize.estimate import Estimate, Parameterization, estimate

if TYPE_CHECKING:
    from netchoice.models.conditional_logit import ConditionalLogit

#: What each value of ``node_effects=`` means: the kind, and whether to adjust the likelihood.
KINDS: dict[str | None, tuple[str | None, bool | None]] = {
    **{kind: (kind, None) for kind in (None, "gamma", "fixed", "mean-field")},
    "gamma-adjusted": ("gamma", True),
    "gamma-profile": ("gamma", False),
}

#: Unasked, gamma effects are adjusted with fewer `_rivals` than this, up to so many nodes, and
#: up to so many choices times nodes.
FEW_RIVALS, ADJUSTED_NODES, ADJUSTED_ROWS = 40, 1000, 5_000_000

#: The adjustment holds a few matrices of nodes by nodes.
MAX_ADJUSTED_NODES = 5000


def parse_kind(kind: str | None, process: BoundProcess) -> tuple[str | None, bool | None]:
    """The kind of effects and, if the user said so, whether the gamma likelihood is adjusted."""
    if kind not in KINDS:
        raise ValueError(
            f"node_effects= must be 'gamma' or 'fixed', not {kind!r}. There are also "
            "'gamma-adjusted', 'gamma-profile' and 'mean-field'."
        )
    (name, adjust), utility = KINDS[kind], process.utility
    if name != "fixed" and utility.n_components > 1:
        raise ValueError(
            f"With node_effects={kind!r}, fitness must multiply the whole weight, and this "
            "utility's per-node parameter scales only a part. Use node_effects='fixed'."
        )
    if name != "fixed" and _penalty_of(utility):
        raise ValueError("The age penalty is for free effects: use node_effects='fixed'.")
    if name == "mean-field" and (not isinstance(utility, Nonlinear) or utility.terms):
        raise ValueError("The mean-field method takes a Utility, without added linear terms.")
    return name, adjust


def refuse_lone_nodes(data: ChoiceData, column: Any) -> None:
    """Raise if all the rows of each choice of a table are one node."""
    if not any(data.parts.map(_has_rivals)):
        raise ValueError(
            f"The node column {column!r} is constant within every choice, so its effects would "
            "cancel. node= must name the candidates, not the chooser."
        )


def _has_rivals(part: Part) -> bool:
    rows: Any = part.blocks[0].operator
    return bool((rows.node != np.repeat(rows.node[rows.begin[:-1]], rows.size)).any())


def effects_of(model: ConditionalLogit, frequency: Array | None) -> NodeEffects:
    """The likelihood of a model's choices, maximised over its node effects."""
    if model.node_effects == "gamma":
        return _gamma(GammaEffects, model, frequency)
    return _free(
        MeanField if model.node_effects == "mean-field" else FixedEffects, model, frequency
    )


def _gamma(kind: type[GammaEffects], model: ConditionalLogit, frequency: Array | None) -> Any:
    target, ids = model.choices.nodes()
    n_chosen = np.bincount(target, frequency, len(ids))
    return kind(model.choices.parts, len(target), frequency, n_chosen)


def _free(
    kind: type[FixedEffects], model: ConditionalLogit, frequency: Array | None, **options: Any
) -> Any:
    data, sees_scale = model.choices, model.utility.n_components > 1
    target, ids = data.nodes()
    return kind(data.parts, frequency, target, data.size, len(ids), sees_scale, **options)


def with_node_effects(
    model: ConditionalLogit,
    plain: Logit,
    starts: list[Array],
    constraints: Constraints,
    maxiter: int,
    callback: Callable[[Array], None] | None,
) -> Solution:
    """Search for a model's estimates and its node effects."""
    space, held, frequency = model._space, constraints, plain.frequency
    for scaled in model._derived:
        # Only its ratio to the fitnesses matters, so it rests while they move.
        row = np.eye(model.nparams)[[scaled]]
        if (constraints.matrix @ row.T).any():
            raise ValueError(
                f"{space.names[scaled]!r} follows from the node effects: do not fix it."
            )
        held = constraints.plus(row, row @ starts[0])

    def fit(effects: NodeEffects, starts: list[Array], first: Logit | None = None) -> Estimate:
        return search(first, effects, space, starts, held, maxiter, callback)

    # A likelihood remembers its last fitnesses, so each search gets one of its own.
    objective = likelihood = effects_of(model, frequency)
    if model.node_effects == "mean-field":
        _refuse_unless_network(model, "The mean-field method")
    elif model.node_effects == "gamma" and is_adjusted(model):
        objective = _gamma(AdjustedGamma, model, frequency)
    penalty = _penalised(model, frequency)
    # Where the scale of the effects matters, a fit with all of them at 1 is no guide.
    guides = model.utility.n_components == 1 or bool(model._derived)
    found, notes = fit(objective, starts, plain if guides else None), []
    if not found.converged and objective.failed_evaluations:
        notes = [RIDGE]
    elif penalty is not None:
        objective, found, notes = with_penalty(objective, found, penalty, space, starts[0], fit)
    for scaled in model._derived:
        found = _at_mean_one(objective, likelihood, found, space, scaled)

    state = objective.solve(found.params)
    target, ids = model.choices.nodes()
    n_chosen = np.bincount(target, frequency, len(ids))
    only_ratios = model.utility.n_components == 1 or (state.at_limit and not model._derived)
    table = node_table(objective, state, ids, n_chosen, only_ratios)
    if isinstance(objective, GammaEffects) and found.limit[-1] == np.inf:
        # The intervals take the spread as known, and would have no width.
        table[["fitness", "lower", "upper"]] = 1.0, np.nan, np.nan
    likelihood.resume(found.params, state)
    if isinstance(objective, AdjustedGamma):
        llf = at_best_shape(likelihood, space, found.params[:-1]).llf
    elif isinstance(objective, GammaEffects):
        llf = state.value
    else:
        llf = likelihood.given(found.params, state.point.fitness)
    notes += _notes(model, objective, state, llf)
    tied = np.isin(found.status[: model.nparams], ["not identified"])
    if tied.any() and found.converged and isinstance(objective, FixedEffects):
        values = ", ".join(f"{value:.4g}" for value in found.params[tied])
        notes.append(
            f"The node effects are those for {space.listed(tied)} at {values}, where the search "
            "left it. Any other value is as likely, with other effects."
        )
    df_model = found.n_free + likelihood.n_profiled
    fitness = for_predictions(objective, state, table)
    return Solution(found, constraints, llf, df_model, fitness, table, notes, likelihood)


def is_adjusted(model: ConditionalLogit) -> bool:
    """Whether a model's gamma likelihood is adjusted. Every refit then does the same."""
    data, n_nodes = model.choices, len(model.choices.nodes()[1])
    if model.adjust is None:
        affordable = n_nodes <= ADJUSTED_NODES and n_nodes * len(data.size) <= ADJUSTED_ROWS
        model.adjust = affordable and _rivals(model) < FEW_RIVALS
    if model.adjust and n_nodes > MAX_ADJUSTED_NODES:
        raise ValueError(
            f"The adjusted likelihood takes up to {MAX_ADJUSTED_NODES:,} nodes, and there are "
            f"{n_nodes:,}. Use node_effects='gamma'."
        )
    return model.adjust


def _rivals(model: ConditionalLogit) -> float:
    """The number of equal candidates that would be as hard to choose from, without effects."""
    data, llf = model.choices, model.facts.llnull
    plain, free = Logit(data.parts, len(data.size), data.frequency), Constraints.none(model.nparams)
    # The user's constraints may be what identifies the model.
    with suppress(ValueError):
        llf = search(plain, None, model._space, [model._first_start()], free, 20).llf
    return float(np.exp(-llf / model.facts.nobs))


def at_best_shape(likelihood: NodeEffects, space: Parameterization, params: Array) -> Estimate:
    """The maximum over the shape of gamma effects, with the other `params` held."""
    start, axes = np.append(params, FIRST_SHAPE), np.eye(len(params) + 1)
    return estimate(likelihood, with_shape(space, 1), start, axes[:, -1:], axes[:, :0], 200)


def _penalty_of(utility: Formula) -> float:
    return utility.spec.age_penalty if isinstance(utility, Nonlinear) else 0.0


def _refuse_unless_network(model: ConditionalLogit, method: str) -> None:
    if not isinstance(model.choices, NetworkData):
        raise ValueError(f"{method} needs the whole network: use from_network.")


def _penalised(model: ConditionalLogit, frequency: Array | None) -> PenalisedEffects | None:
    if not (omega := _penalty_of(model.utility)):
        return None
    _refuse_unless_network(model, "The age penalty")
    data: Any = model.choices
    arrival = data.network.timeline.birth[: len(data.nodes()[1])]
    strength = omega * model.facts.nobs
    return _free(PenalisedEffects, model, frequency, arrival=arrival, strength=strength)


def _at_mean_one(
    objective: NodeEffects, likelihood: Any, found: Estimate, space: Parameterization, scaled: int
) -> Estimate:
    """The same fit, with the mean fitness held at 1 in place of the parameter `scaled`."""
    state, counted = objective.solve(found.params), likelihood.seen & ~likelihood.unbounded
    mean = state.point.fitness[counted].mean()
    params, limit, status = found.params.copy(), found.limit.copy(), list(found.status)
    if mean == 0:
        limit[scaled], status[scaled] = np.inf, "boundary"
        return replace(found, limit=limit, status=status)
    limit[scaled] = params[scaled] = params[scaled] / mean
    covariance = found.covariance
    if "not identified" in status and not found.converged:
        limit[scaled], status[scaled] = np.nan, "not identified"
    elif not found.converged:
        status[scaled], covariance = "estimated", covariance.copy()
        covariance[scaled] = covariance[:, scaled] = np.nan
    elif state.at_limit:
        limit[scaled], status[scaled] = 0.0, "boundary"
    else:
        # In the logs, a change of the scale makes no difference to the information.
        before, slope = space.slope(found.params), space.slope(params)
        information = likelihood.information_at_mean(found.params, counted) * np.outer(
            before, before
        )
        status[scaled] = "estimated"
        block = np.ix_(*[np.isin(status, ["estimated"])] * 2)
        covariance = np.zeros_like(covariance)
        covariance[block] = np.linalg.inv(information[block]) * np.outer(slope, slope)[block]
    for effects in {objective, likelihood}:
        effects.hold_mean(params, state.point.fitness / mean)
    return replace(found, params=params, limit=limit, status=status, covariance=covariance)


def _notes(
    model: ConditionalLogit, objective: NodeEffects, state: EffectsState, llf: float
) -> list[str]:
    if isinstance(objective, AdjustedGamma):
        return ["Few nodes compete at a time, so the estimates maximise the adjusted likelihood."]
    if isinstance(objective, GammaEffects):
        few = np.exp(-llf / model.facts.nobs) < FEW_RIVALS / 4
        note = (
            "Few nodes compete at a time, and the likelihood is not adjusted for that, which can "
            "bias the estimates. node_effects='gamma-adjusted' does so, at a cost in time."
        )
        return [note] if few else []
    if isinstance(objective, MeanField):
        return [
            "These are mean-field estimates, which are biased; their standard errors take that "
            "approximation as true. The log-likelihood is that of the choices, at these estimates."
        ]
    if state.at_limit and not model._derived:
        return [
            "The likelihood is highest where the node effects are infinite beside the rest of the "
            "weight, which then plays no part. They are shown with mean 1."
        ]
    if isinstance(objective, FixedEffects) and objective.n_groups > 1:
        return [
            f"The nodes fall into {objective.n_groups:,} groups that never compete, so fitness "
            "can be compared only within a group."
        ]
    return []
