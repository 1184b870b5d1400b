"""Make a network's choices again under a fitted model, and refit the model on the results."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from netchoice._checks import check_count
from netchoice._parallel import replicate
from netchoice._types import Array
from netchoice.choices.selection import select_choices
from netchoice.features.catalogue import Catalogue
from netchoice.models import prediction
from netchoice.models.bootstrap import Bootstrap
from netchoice.models.network_data import NetworkData
from netchoice.models.provenance import own_edges
from netchoice.models.refits import has_data, warm_start
from netchoice.models.search import Constraints
from netchoice.network import TemporalNetwork
from netchoice.network.rewire import renumbered
from netchoice.simulate.plan import Draws, Removals, SimulationPlan
from netchoice.simulate.rule import FittedUtility, Rule

if TYPE_CHECKING:
    from netchoice.models.base import ChoiceModel
    from netchoice.models.results import ChoiceResults


def plan_of(
    fit: ChoiceResults, network: TemporalNetwork | None, source: Any = None, removal: Any = None
) -> SimulationPlan:
    """The observed events, with those that the fits modelled left to be drawn."""
    for role, given in (("target", fit), ("source", source), ("removal", removal)):
        choice = getattr(getattr(getattr(given, "model", None), "facts", None), "choice", None)
        if given is fit and choice != role:
            raise NotImplementedError(
                f"A fit of choice={choice!r} cannot be simulated alone. Fits of sources and of "
                "removals go with one of targets: fit.simulate(source=..., removal=...)."
            )
        if given is not None and choice != role:
            raise ValueError(f"{role}= must be a fit with choice={role!r}.")
    network = prediction.network_for(fit.model, network).network
    actors = None if source is None else _part(source, network)
    droppers = None
    if removal is not None:
        (rule, events), ends = _part(removal, network), renumbered(network).for_choice("removal")
        line, edges = ends.timeline, ends.edges.index.to_numpy()[events]
        droppers = Removals(rule, line.source[events], ends._step_values[line.step[events]], edges)
    return SimulationPlan(network, _part(fit, network), actors, droppers)


def parametric_bootstrap(fit: ChoiceResults, nrep: int, seed: Any, n_jobs: int | None) -> Bootstrap:
    """See `ChoiceResults.parametric_bootstrap`."""
    model, choices = fit.model, fit.model.choices
    if not isinstance(choices, NetworkData):
        raise ValueError("A parametric bootstrap grows networks: fit the model with from_network.")
    if choices.frequency is not None:
        raise ValueError("A parametric bootstrap draws each edge once, so not with freq_weights.")
    plan = plan_of(fit, None)
    plan = replace(plan, network=renumbered(plan.network))
    shared = (plan, model, fit.fitness_shape, fit.solution.constraints, warm_start(fit))
    draws = replicate(_refitted, shared, check_count(nrep, "nrep"), seed, n_jobs, "Bootstrap")
    return Bootstrap.of(pd.DataFrame(draws, columns=model.exog_names))


def _refitted(
    rng: np.random.Generator,
    plan: SimulationPlan,
    model: ChoiceModel,
    shape: float | None,
    constraints: Constraints,
    start: Array,
) -> Array:
    rule, edges = plan.target
    if shape is not None:
        n = plan.network.timeline.n_targets
        fitness = rng.gamma(shape, 1 / shape, n) if shape < np.inf else np.ones(n)
        plan = replace(plan, target=Draws(replace(rule, fitness=fitness), edges))
    catalogue = Catalogue(plan.simulate(rng), model.registered)
    observed: Any = model.choices
    among = model.processes[0].among if len(model.processes) == 1 else None
    try:
        selection = select_choices(catalogue, among)
        drawn = np.isin(catalogue.network.edges.index[selection.edges], edges)
        selection = selection.keep(drawn, "not drawn")
        choices = NetworkData(catalogue, selection, observed.options, model.processes, False)
        found = model.on(choices)._solve(constraints, start, None).estimate
    except ValueError:
        # A term can vanish from a simulated network.
        return np.full(model.nparams, np.nan)
    return found.limit[: model.nparams] if found.converged else np.full(model.nparams, np.nan)


def _part(fit: ChoiceResults, network: TemporalNetwork) -> Draws:
    """A fit as a rule, and the events of its kind that it draws."""
    model, params = fit.model, np.asarray(fit.finite_params)
    catalogue = prediction.network_for(model, network)
    processes = prediction.processes_for(model, catalogue)
    *own, shares = np.split(params, np.cumsum([len(p.utility.names) for p in processes]))
    classes = [FittedUtility(*pair) for pair in zip(processes, own, strict=True)]
    edges, is_own = _modelled(model, catalogue)

    fitness = prediction.fitness_by_id(fit)
    if fitness is not None:
        fitness = fitness.reindex(catalogue.network.nodes.index, fill_value=fitness.attrs["mean"])
    by = getattr(model, "by", None)
    if by not in (None, "source"):
        if not is_own:
            raise ValueError(f"Classes that stay with {by!r} need the network of an exact fit.")
        by = np.zeros(network.n_edges, np.int64)
        rows = renumbered(network).for_choice(model.facts.choice).edges.index[edges]
        by[rows] = model._independent_units()
    values = None if fitness is None else fitness.to_numpy()
    shares = shares if len(shares) else np.ones(1)
    return Draws(Rule(classes, shares, by, values, model.registered), edges)


def _modelled(model: ChoiceModel, catalogue: Catalogue) -> tuple[Array, bool]:
    """The edges that a model stands for, and whether they are those of its own exact fit."""
    choices = model.choices if has_data(model) else None
    if isinstance(choices, NetworkData) and choices.network.origin is catalogue.network.origin:
        return choices.selection.edges, True
    processes = prediction.processes_for(model, catalogue)
    edges = select_choices(catalogue, processes[0].among if len(processes) == 1 else None).edges
    if choices is not None and not isinstance(choices, NetworkData):
        # A table may hold a sample of the choices, which stands for all those of its period.
        step, own = catalogue.network.timeline.step, own_edges(model, catalogue)
        first, last = step[own.min()], step[own.max()]
        edges = edges[(first <= step[edges]) & (step[edges] <= last)]
    return edges, False
