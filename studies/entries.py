"""Do gamma effects recover the exponent from an edge list that has no arrival times?

    python studies/entries.py [number of networks]

Each network has 3,000 nodes with Gamma(2) fitness, and 30,000 edges that go to nodes of weight
fitness * (1 + degree)**0.7. The fit sees only the edges. They grow by a plain loop that shares no
code with netchoice.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import netchoice as nc

N_NODES, N_EDGES, N_USERS, EXPONENT = 3000, 30_000, 2000, 0.7

#: Whether nodes arrive steadily, the coefficient of log1p(age), and whether the nodes are items.
DESIGNS = {
    "All there from the start": (False, 0, False),
    "The same, as items that users choose": (False, 0, True),
    "Steady arrivals": (True, 0, False),
    "Steady arrivals, and ageing": (True, -0.5, False),
}


def grow(seed, is_steady, ageing, are_items):
    rng, degree, edges = np.random.default_rng(seed), np.zeros(N_NODES), []
    arrival = np.append(np.zeros(20), np.sort(rng.uniform(0, N_EDGES, N_NODES - 20))) * is_steady
    fitness = rng.gamma(2, 0.5, N_NODES)
    for time in range(1, N_EDGES + 1):
        n = np.searchsorted(arrival, time)
        weight = fitness[:n] * (1 + degree[:n]) ** EXPONENT * (1 + time - arrival[:n]) ** ageing
        source = rng.integers(N_USERS if are_items else n)
        if not are_items:
            weight[source] = 0
        target = np.searchsorted(weight.cumsum(), rng.random() * weight.sum())
        degree[target] += 1
        edges.append((source, target, time))
    edges = pd.DataFrame(edges, columns=["source", "target", "time"])
    return nc.TemporalNetwork(edges, bipartite=are_items, repeats=True)


def estimates(seed, is_steady, ageing, are_items):
    formula = "log1p(degree)" + " + log1p(age)" * bool(ageing)
    network = grow(seed, is_steady, ageing, are_items)
    return nc.ConditionalLogit.from_network(formula, network, node_effects="gamma").fit().params


def main(n_networks=10):
    for name, design in DESIGNS.items():
        found = Parallel(2)(delayed(estimates)(100 + seed, *design) for seed in range(n_networks))
        print(name, pd.DataFrame(found).agg(["mean", "std"]).round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
