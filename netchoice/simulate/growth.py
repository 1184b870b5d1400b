"""Grow a network from a model and its parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from netchoice._arguments import EvalEnv, Labels
from netchoice._checks import unknown_name
from netchoice._scope import callers_scope
from netchoice._types import Seed
from netchoice.formula.nonlinear import Utility
from netchoice.formula.process import Process
from netchoice.network import TemporalNetwork
from netchoice.simulate.binding import make_rule
from netchoice.simulate.plan import Draws, Removals, SimulationPlan
from netchoice.simulate.schedule import make_schedule

Spec = str | Utility | Process | Mapping[str, str | Utility | Process]

NETWORK_OPTIONS = (
    *("directed", "repeats", "arrival", "departure", "end", "pairs", "changes", "layers"),
    *("within", "source_changes", "split", "verbatim", "time_unit", "dayfirst", "date_format"),
)


def grow(
    spec: Spec,
    params: Mapping[str, float] | None = None,
    *,
    nodes: int | pd.DataFrame,
    m: int | None = None,
    edges: int | pd.DataFrame | None = None,
    source_nodes: int | pd.DataFrame | None = None,
    outside: bool = False,
    shares: Mapping[str, float] | None = None,
    by: str | None = None,
    fitness: Labels = None,
    source: tuple[Spec, Any] | None = None,
    removal: tuple[Spec, Any] | None = None,
    removals: int | pd.DataFrame | None = None,
    ties: str = "ordered",
    seed: Seed = None,
    eval_env: EvalEnv = 0,
    **options: Any,
) -> TemporalNetwork:
    """Grow a network by the model that ``from_network`` fits.

    Parameters
    ----------
    spec : str, Utility, Process or dict of them
        How a target is chosen. A dict holds the classes of a mixture. A process that has no
        candidate for some choice turns to all of them.
    params : dict or Series
        A value for each parameter, named as in a fit: ``"term"``, ``"class:term"`` or, for a random
        slope, ``"sd(term | source)"``.
    nodes : int or DataFrame
        A number of nodes, or their attributes and arrivals by id. Without arrivals all are there
        from the start, except with `m`: then the first `m` are, and the rest come at 1, 2, ...
    m : int, optional
        Each node that arrives after the first ones makes this many edges as it arrives.
    edges : int or DataFrame, optional
        This many edges at times 1, 2, ...; or a row for each, with its ``time``. A ``source``
        that is absent or blank is drawn uniformly among the nodes present, and a ``target`` from
        the model. Other columns, such as weights, stay with the edge. It can be used with `m`.
    source_nodes : int or DataFrame, optional
        The choosers of a bipartite network. With `m`, each makes that many edges.
    outside : bool
        Links come from outside the network.
    shares : dict or Series, optional
        Each class's share, unless `params` has them as ``"share[class]"``.
    by : "source", optional
        A class stays with a chooser. By default each choice draws its own.
    fitness : column name or Series, optional
        Multiplies each node's weight, or is the utility's parameter per node. If some classes of
        a mixture have node effects, it applies to those alone.
    source : (spec, params), optional
        Draw the open sources from this model, as ``choice="source"`` fits it.
    removal : (spec, params), optional
        Which of its ties a node drops, as ``choice="removal"`` fits it.
    removals : int or DataFrame, optional
        How many, at the times of random edges after the first tenth; or their ``time`` and, if
        it is not to be drawn uniformly among the nodes with a tie, their ``source``.
    ties : {"ordered", "random", "lists", "simultaneous"}
        Edges of one time are made in turn: as they are given, or shuffled. Or they all see the
        same past: a list, which leaves out the nodes of its own time, is drawn without
        replacement, and so are simultaneous edges without repeats.
    seed : int or numpy.random.Generator, optional
    eval_env : int or patsy.EvalEnvironment
        Where a formula finds your functions and variables; by default, at the call.
    **options
        Those of `TemporalNetwork`: ``directed``, ``repeats``, ``arrival``, ``departure``,
        ``end``, ``pairs``, ``changes`` and so on.

    Returns
    -------
    TemporalNetwork
        An edge whose chooser has no candidate is not made, and the network's notes count those.

    Examples
    --------
    >>> grow("log_degree + fof", {"log_degree": 1, "fof": 2}, nodes=100, m=3, seed=0).n_edges
    291
    """
    scope, rng = callers_scope(eval_env), np.random.default_rng(seed)
    if options.pop("bipartite", source_nodes is not None) != (source_nodes is not None):
        raise ValueError("A network is bipartite if it has source_nodes=: a number or a table.")
    for name in options:
        if name not in NETWORK_OPTIONS:
            raise unknown_name(name, NETWORK_OPTIONS, "option")
    if (removal is None) != (removals is None):
        raise ValueError("removal= says which tie is dropped and removals= when: give both.")
    for name, given in (("source", source), ("removal", removal)):
        if not (given is None or (isinstance(given, tuple | list) and len(given) == 2)):
            raise ValueError(f"{name}= must be a pair: a formula and its parameters.")
    options["ties"] = ties or "ordered"
    schedule = make_schedule(nodes, source_nodes, m, edges, removals, outside, options, rng)
    network, actors, droppers = schedule.network, None, None
    rule = make_rule(network, spec, params, scope, shares, by, fitness)
    if source is not None:
        if not len(schedule.open_source):
            raise ValueError("source= has nothing to draw: every edge has its source.")
        actors = Draws(
            make_rule(network.for_choice("source"), *source, scope), schedule.open_source
        )
    if removal is not None:
        if outside or not network.directed:
            raise ValueError("removal= needs a directed network whose edges have a source.")
        removal_rule = make_rule(network, *removal, scope)
        droppers = Removals(
            removal_rule, schedule.removal_source, schedule.removal_value, np.empty(0, np.intp)
        )
    return SimulationPlan(network, Draws(rule, schedule.open_target), actors, droppers).simulate(
        rng
    )
