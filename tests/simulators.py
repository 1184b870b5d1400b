"""Small random networks and tables, made without the package."""

from unittest import mock

import numpy as np
import pandas as pd

from netchoice.sums import methods as costs

KINDS = ("directed", "undirected", "newer", "bipartite", "outside")


def random_network(
    seed,
    kind="directed",
    *,
    n_nodes=12,
    n_edges=40,
    span=20,
    whole=True,
    arrivals=0.5,
    missing=0.0,
    **options,
):
    """Edges with hubs, loops, repeats and ties, and the keywords for their `TemporalNetwork`.

    Times lie below `span` and are `whole` numbers or not. `arrivals` and `missing` are the shares
    of nodes with an arrival time and without each attribute. The node columns are a number `x`,
    `team` (two large groups and some small ones), `club` (small groups only) and the lists `tags`.
    """
    rng, options = np.random.default_rng(seed), {"ties": "simultaneous"} | options
    clock = rng.uniform(0, span, n_edges)
    clock = np.floor(clock) if whole else clock
    popularity = rng.dirichlet(np.ones(n_nodes))
    edges = pd.DataFrame(
        {
            "source": rng.integers(n_nodes, size=n_edges),
            "target": rng.choice(n_nodes, n_edges, p=popularity),
            "time": rng.choice(clock, n_edges),
        }
    )
    undirected = kind in ("undirected", "newer")
    if undirected:
        # Two simultaneous rows may not name opposite choosers for one pair.
        ends = np.sort(edges[["source", "target"]], axis=1)
        edges = edges[~edges.assign(source=ends[:, 0], target=ends[:, 1]).duplicated()]

    def node_table(choosing):
        # One node more than the edges know, and no edge older than its chooser.
        n = n_nodes + 1
        latest = np.full(n, clock.max())
        for column in choosing:
            np.minimum.at(latest, edges[column], edges["time"])
        arrival = np.minimum(rng.choice(clock, n) - rng.integers(3, size=n), latest)
        table = pd.DataFrame(
            {
                "arrival": np.where(rng.random(n) < arrivals, arrival, np.nan),
                "x": rng.normal(size=n).round(2),
                "team": rng.choice(list("abcde"), n, p=[0.5, 0.35, 0.05, 0.05, 0.05]),
                "club": rng.integers(n // 3 + 1, size=n).astype(float),
                "tags": [[f"t{t}" for t in rng.integers(n, size=rng.integers(4))] for _ in latest],
            }
        )
        for column in ("x", "team", "club", "tags"):
            table[column] = table[column].mask(rng.random(n) < missing)
        return table if table["arrival"].notna().any() else table.drop(columns="arrival")

    if kind == "bipartite":
        options |= {"bipartite": True, "nodes": node_table([])}
        options["source_nodes"] = node_table(["source"])
    elif kind == "outside":
        options |= {"source": None, "nodes": node_table([])}
        edges = edges.drop(columns="source")
    elif undirected:
        options |= {"directed": False, "chooser": "newer" if kind == "newer" else "source"}
        options["nodes"] = node_table(["source", "target"])
    else:
        options["nodes"] = node_table(["source"])
    return edges, options


def grow(seed, utility, *, n_nodes=300, links=4, fitness=None):
    """Edges and nodes of a network where one node arrives at each time, and then `links` form.

    Each link has a random chooser. `utility` takes the candidates' degrees and ages, and whether
    each is a friend of a friend. `fitness` multiplies each node's weight.
    """
    rng = np.random.default_rng(seed)
    fitness = np.ones(n_nodes) if fitness is None else fitness
    linked, degree, edges = np.zeros((n_nodes, n_nodes), bool), np.zeros(n_nodes), []
    for newest in range(4 * links, n_nodes):
        for link in range(links):
            time, i = newest + link / links, rng.integers(newest + 1)
            candidates = np.flatnonzero(~linked[i, : newest + 1])
            candidates = candidates[candidates != i]
            fof = linked[linked[i]].any(axis=0)[candidates]
            weight = np.exp(utility(degree[candidates], time - candidates, fof))
            weight *= fitness[candidates]
            j = rng.choice(candidates, p=weight / weight.sum())
            linked[i, j] = True
            degree[j] += 1
            edges.append((i, j, time))
    nodes = pd.DataFrame({"arrival": np.arange(n_nodes)})
    return pd.DataFrame(edges, columns=["source", "target", "time"]), nodes


def random_table(seed, sizes, params=(1.0, -0.5)):
    """A long table with sets of the given `sizes`, and standard normal columns x0, x1, ..."""
    rng = np.random.default_rng(seed)
    choice = np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=(len(choice), len(params)))
    utility = x @ np.asarray(params) + rng.gumbel(size=len(choice))
    best = np.maximum.reduceat(utility, np.cumsum(sizes) - sizes)
    table = pd.DataFrame(x).add_prefix("x")
    return table.assign(choice=choice, chosen=(utility == best[choice]).astype(int))


METHODS = {
    "cells": costs.ByCells,
    "knots": costs.AtKnots,
    "dense": costs.EveryNode,
    "listed": costs.ByRows,
}


def on_method(name, build, *args, **options):
    """What `build` gives if only one method is open, beside the dense one as a last resort."""
    with mock.patch.object(costs, "METHODS", (METHODS[name],)):
        return build(*args, **options | ({"dense": True} if name == "listed" else {}))
