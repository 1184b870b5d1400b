"""Do node effects recover the exponent of preferential attachment, and each node's fitness?

    python studies/fitness.py [number of networks]

Each of 2,000 nodes brings 10 links as it arrives, to nodes of weight (degree + 1)**0.7 times a
fitness from Gamma(2). The networks grow by a plain loop that shares no code with netchoice. The
row "ceiling" is each fitness's posterior mean, given the true exponent, prior and total weights:
no estimate can correlate better. A last fit shows the cost at 100,000 nodes. Times are CPU
seconds, from the network to the errors.
"""

import sys
import time

import numpy as np
import pandas as pd

import netchoice as nc

EXPONENT, SHAPE, LINKS, FOUNDERS = 0.7, 2.0, 10, 20
KINDS = {"none": None, "fixed": "fixed", "gamma": "gamma"}


def grow(seed, n_nodes, at_once=1):
    """The network, its fitnesses and their ceiling. Links of one step are simultaneous."""
    rng = np.random.default_rng(seed)
    fitness, degree = rng.gamma(SHAPE, 1 / SHAPE, n_nodes), np.zeros(n_nodes)
    targets, exposure = [], np.zeros(n_nodes)
    for n in range(FOUNDERS, n_nodes, at_once):
        weight = fitness[:n] * (degree[:n] + 1) ** EXPONENT
        targets.append(rng.choice(n, LINKS * at_once, p=weight / weight.sum()))
        exposure[:n] += LINKS * at_once * weight / weight.sum() / fitness[:n]
        np.add.at(degree, targets[-1], 1)
    step = np.repeat(np.arange(len(targets)), LINKS * at_once)
    arrival = np.maximum((np.arange(n_nodes) - FOUNDERS) // at_once + 1, 0)
    edges = pd.DataFrame({"target": np.concatenate(targets), "time": step})
    nodes = pd.DataFrame({"arrival": arrival})
    network = nc.TemporalNetwork(edges, source=None, nodes=nodes, ties="simultaneous")
    ceiling = pd.DataFrame({"fitness": (SHAPE + degree) / (SHAPE + exposure), "n_chosen": degree})
    return network, fitness, ceiling


def correlations(effects):
    linked = effects.query("n_chosen > 4")
    return {
        "r": effects["fitness"].corr(effects["truth"]),
        "r, over 4 links": linked["fitness"].corr(linked["truth"]),
    }


def trial(network, fitness, ceiling):
    rows = {}
    for name, kind in KINDS.items():
        start = time.process_time()
        fit = nc.ConditionalLogit.from_network("np.log1p(degree)", network, node_effects=kind).fit()
        row = {"seconds": time.process_time() - start, "exponent": fit.params.iloc[0]}
        row["covers"] = abs(row["exponent"] - EXPONENT) < 1.96 * fit.bse.iloc[0]
        if kind:
            effects = fit.node_effects.join(pd.Series(fitness, name="truth"))
            effects = effects[np.isfinite(effects["fitness"])]
            row |= correlations(effects)
            row["fitness covered"] = effects.eval("lower <= truth <= upper").mean()
            row["shape"] = fit.fitness_shape
        rows[name] = row
    rows["ceiling"] = correlations(ceiling.assign(truth=fitness))
    table = pd.DataFrame(rows, dtype=float).T
    return table.assign(time_ratio=table["seconds"] / table["seconds"]["none"])


if __name__ == "__main__":
    n_networks = int(sys.argv[1]) if len(sys.argv) > 1 else 20
    trial(*grow(0, 500))
    found = pd.concat([trial(*grow(seed, 2000)) for seed in range(n_networks)])
    print(found.groupby(level=0, sort=False).mean().round(3).to_string(), flush=True)
    print("\n100,000 nodes:", trial(*grow(0, 100_000, 10)).round(3).to_string(), sep="\n")
