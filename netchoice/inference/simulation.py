"""Make a network's choices again under a fitted model, and refit the model on the results."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.choices.selection import on_candidates, select_choices
from netchoice.data.factory import features_like
from netchoice.families.base import Fit
from netchoice.features.catalogue import Catalogue
from netchoice.inference.bootstrap import Bootstrap, refits
from netchoice.network import TemporalNetwork
from netchoice.network.derived.rewire import renumbered
from netchoice.network.derived.spread import spread
from netchoice.simulate.pairs import PairPlan
from netchoice.simulate.plan import Draws, Removals, SimulationPlan
from netchoice.simulate.rates import RatePlan
from netchoice.simulate.rule import Rule

NOTHING_AFTER = (
    "The network has no choice from start={!r} on to make again. For a period that is still to "
    "come, use fit.forecast."
)


def plan_of(
    fit: Fit,
    network: TemporalNetwork | None,
    source: Fit | None = None,
    removal: Fit | None = None,
    start: Any = None,
) -> SimulationPlan:
    """The observed events, with the fits' choices and all later ones left to be drawn.

    With a `start`, it is all choices from then on.
    """
    require_simulation(fit)
    if fit.data.info.exposure or fit.data.info.choice == "pair":
        if source is not None or removal is not None:
            raise ValueError("source= and removal= go with a fit of the choice of a target.")
        if fit.data.info.exposure:
            return rate_plan(fit, network, None, start)
        network = features_like(fit.data, network)[0].network.origin
        return PairPlan(network, _draws(fit, network, start))
    for role, given in (("source", source), ("removal", removal)):
        if given is not None and (given.data.info.choice != role or given.data.info.exposure):
            hint = " A rate draws the times too, in rate.simulate(target=...)." * bool(
                given.data.info.exposure
            )
            raise ValueError(f"{role}= must be a fit with choice={role!r}.{hint}")
    network = features_like(fit.data, network)[0].network
    actors, droppers = None if source is None else _draws(source, network, start), None
    if removal is not None:
        rule, events = _draws(removal, network, start)
        ends = renumbered(network).for_choice("removal")
        line, edges = ends.timeline, ends.edges.index.to_numpy()[events]
        droppers = Removals(rule, line.source[events], ends._step_values[line.step[events]], edges)
    return SimulationPlan(network, _draws(fit, network, start), actors, droppers)


def require_simulation(fit: Fit) -> None:
    """Raise unless the fit alone says how a network grows."""
    if (choice := fit.data.info.choice) == "member":
        raise NotImplementedError(
            "A fit of choice='member' says which node completes a list, not how a list comes "
            "about, so it cannot be simulated."
        )
    if choice not in ("target", "pair") and not fit.data.info.exposure:
        raise NotImplementedError(
            f"A fit of choice={choice!r} cannot be simulated alone. Fits of sources and of "
            "removals go with one of targets: fit.simulate(source=..., removal=...)."
        )


def rate_plan(
    fit: Fit, network: TemporalNetwork | None, target: Fit | None, start: Any = None
) -> RatePlan:
    """The events of a rate's period and all later ones, or those from `start`, left to be drawn."""
    data: Any = fit.data
    if network is not None and network.origin is not data.network.origin:
        raise ValueError(
            "A rate is simulated on its own network. Fit it to the other, with fixed=."
        )
    network, partner = data.network.origin, None
    if target is not None:
        info = target.data.info
        if data.info.choice != "source" or info.choice != "target" or info.exposure:
            raise ValueError("target= is the choice of a target, for a rate with choice='source'.")
        own = Catalogue(network, target.data.registered)
        if any(own.event_column(name) is not None for name in target.data.spec.columns):
            raise ValueError("A simulated event has no columns of its own for target= to read.")
        partner = rule_in(target, network)
    first = data.period[0] if start is None else network.locate(start)[1]
    period = first, max(data.period[1], data.network.span[1])
    if not period[0] < period[1]:
        raise ValueError(NOTHING_AFTER.format(start))
    own_times = {"choice": data.info.choice, "period": period, "landmarks": data.builder.landmarks}
    return RatePlan(spread(network), _draws(fit, network, start), partner=partner, **own_times)


def rate_bootstrap(
    fit: Fit, target: Fit | None, nrep: int, seed: Any, n_jobs: int | None
) -> Bootstrap:
    """`parametric_bootstrap` for a rate."""
    plan = replace(rate_plan(fit, None, target), period=fit.data.period)  # type: ignore[attr-defined]
    return refits(
        fit, partial(_simulated_events, fit, plan.with_rules(Rule.from_prior)), nrep, seed, n_jobs
    )


def _simulated_events(fit: Any, plan: RatePlan, rng: np.random.Generator) -> Any:
    return lambda: fit.data.in_period(plan.simulate(rng))


def parametric_bootstrap(fit: Fit, nrep: int, seed: Any, n_jobs: int | None) -> Bootstrap:
    """See `ChoiceResults.parametric_bootstrap`."""
    fit.data.require_network(
        "A parametric bootstrap grows networks: fit the model with from_network."
    )
    if fit.data.frequency is not None:
        raise ValueError("A parametric bootstrap draws each edge once, so not with freq_weights.")
    plan = plan_of(fit, None)
    # What comes after the fit's own choices has no bearing on a refit.
    own = Draws(plan.target.rule, _modelled(fit, plan.network)[0])
    plan = replace(plan, network=renumbered(plan.network), target=own).with_rules(Rule.from_prior)
    return refits(fit, partial(_simulated, fit, plan), nrep, seed, n_jobs)


def _simulated(fit: Any, plan: SimulationPlan, rng: np.random.Generator) -> Any:
    return partial(fit.data.in_network, plan.simulate(rng), plan.target.edges)


def _modelled(fit: Fit, network: TemporalNetwork) -> tuple[Array, Array]:
    """The events of a fit's kind that it stands for, and those of a later time."""
    catalogue, spec = features_like(fit.data, network)
    choices = select_choices(catalogue, spec.among).edges
    edges = fit.data.modelled_edges(catalogue, choices)
    row = _rows(fit, network)
    return row[edges], row[choices[choices > edges.max()]]


def choices_from(fit: Fit, network: TemporalNetwork, start: Any) -> Array:
    """The events of a fit's kind from `start` on or, with None, all."""
    catalogue, spec = features_like(fit.data, network)
    edges = select_choices(catalogue, spec.among, start, may_be_empty=True).edges
    return _rows(fit, network)[edges]


def _rows(fit: Fit, network: TemporalNetwork) -> Array:
    """Undirected pairs of one step come in an order of their own."""
    if fit.data.info.choice != "pair":
        return np.arange(network.origin.n_edges)
    return renumbered(network.origin).for_choice("pair").edges.index.to_numpy()


def rule_in(fit: Fit, network: TemporalNetwork) -> Rule:
    """A fit as a rule for the choices of a network."""
    catalogue, spec = features_like(fit.data, network)
    return fit.family.rule(
        fit, replace(spec, among=on_candidates(catalogue, spec.among)), catalogue
    )


def _draws(fit: Fit, network: TemporalNetwork, start: Any) -> Draws:
    """A fit as a rule, and the events of its kind that it draws."""
    if start is None:
        # Left alone, the choices after a fit's stop would pass the real future off as simulated.
        edges = np.concatenate(_modelled(fit, network))
    elif not len(edges := choices_from(fit, network, start)):
        raise ValueError(NOTHING_AFTER.format(start))
    return Draws(rule_in(fit, network), edges)
