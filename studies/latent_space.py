"""How many choices does a latent space need before the terms beside it can be trusted?

    python studies/latent_space.py [number of networks]

100 nodes are standard normal in two dimensions, and link by a plain loop that shares no code with
netchoice.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import netchoice as nc

N_NODES, TRUTH = 100, 1.0


def grow(seed, n_edges):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(N_NODES, 2))
    distance, linked = np.linalg.norm(z[:, None] - z, axis=2), np.zeros((N_NODES, N_NODES), bool)
    edges = []
    for time, i in enumerate(rng.integers(N_NODES, size=n_edges)):
        weight = np.exp(TRUTH * linked[:, i] - distance[i]) * (np.arange(N_NODES) != i)
        j = rng.choice(N_NODES, p=weight / weight.sum())
        linked[i, j] = True
        edges.append((i, j, time))
    edges, nodes = pd.DataFrame(edges, columns=["source", "target", "time"]), pd.DataFrame(z)
    return nc.TemporalNetwork(edges, nodes=nodes, roster=True, repeats=True, ties="ordered")


def trial(network, prior_sd):
    fit = nc.LatentSpaceLogit.from_network("reciprocal", network, prior_sd=prior_sd).fit()
    estimate, error = fit.params["reciprocal"], fit.bse["reciprocal"]
    covers = abs(estimate - TRUTH) < 1.96 * error
    return estimate, error, covers, fit.prior_sd, fit.converged


def main(n_networks=20):
    warnings.simplefilter("ignore")
    rows = {}
    for per_coordinate in (1, 2, 5, 15):
        networks = [grow(seed, 2 * N_NODES * per_coordinate) for seed in range(n_networks)]
        for name, prior_sd in (("estimated", None), ("10", 10)):
            rows[per_coordinate, name] = np.mean([trial(net, prior_sd) for net in networks], axis=0)
    table = pd.DataFrame(rows, ["estimate", "error", "covers", "prior_sd", "converged"]).T
    print(table.rename_axis(["choices for each coordinate", "prior"]).round(2).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
