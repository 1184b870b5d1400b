"""A PA-RD fit with standard errors, beside one plain numpy evaluation of its likelihood.

The target is a ratio of at most 25. The network stands in for the Econophysics Forum of Medo
(2014): 844 nodes and 24,581 links, grown at that paper's estimates. The fit's time covers making
the model. Both are in the process's CPU seconds, and the best of a few runs after compiling.

    python benchmarks/pa_rd.py [--compare]

`--compare` also shows which of the six models wins, on that network and on one grown by PA-HD.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

import netchoice as nc

RUNS = 2


def schedule():
    rng = np.random.default_rng(0)
    arrivals = np.append(np.zeros(10), np.sort(rng.uniform(0, 1000, 834)))
    return arrivals, np.sort(rng.uniform(0, 1000, 24_581)), rng


def grown_by_pa_rd(floor="R_inf"):
    arrivals, times, rng = schedule()
    options = {"A": 60, "theta": 3.2, "beta": 0.64, floor: 0.0088}
    return nc.simulate.pa_rd(arrivals=arrivals, times=times, seed=rng, **options)


def grown_by_pa_hd():
    arrivals, times, rng = schedule()
    # At this mean, about as many links follow attractiveness as follow degree.
    nodes = pd.DataFrame({"arrival": arrivals, "own": rng.exponential(3000, len(arrivals))})
    options = {"nodes": nodes, "edges": pd.DataFrame({"time": times}), "fitness": "own"}
    params = {"theta": 1.9, "beta": 0.42}
    return nc.simulate.grow(nc.specs.pa_hd(), params, outside=True, seed=rng, **options)


def plain_llf(network, relevance, A, theta, beta, R_inf):
    """Link by link, with a numpy expression over the nodes that are present."""
    arrivals, times = network.nodes["arrival"].to_numpy(), network.edges["time"].to_numpy()
    targets = network.nodes.index.get_indexer(network.edges["target"])
    degree, total = np.zeros(len(arrivals)), 0.0
    for now, n, j in zip(times, np.searchsorted(arrivals, times, "right"), targets, strict=True):
        decay = np.exp(-(((now - arrivals[:n]) / theta) ** beta))
        weight = (degree[:n] + A) * (relevance[:n] * decay + R_inf)
        total += np.log(weight[j] / weight.sum())
        degree[j] += 1
    return total


def timed(function, *args, **options):
    seconds = []
    for _ in range(RUNS):
        start = time.process_time()
        result = function(*args, **options)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def fitted(spec, network):
    fit = nc.ConditionalLogit.from_network(spec, network).fit()
    if not fit.converged:
        raise RuntimeError(f"The fit of {spec} did not converge.")
    return fit


def main():
    network, family = grown_by_pa_rd(), nc.specs.pa_rd_family(node_effects="fixed")
    seconds, fit = timed(fitted, family["PA-RD"], network)
    relevance = fit.node_effects["fitness"].fillna(0).to_numpy()
    unit, llf = timed(plain_llf, network, relevance, **fit.params)
    if abs(llf - fit.llf) > 1e-4 or fit.bse.isna().any():
        raise RuntimeError(f"The likelihoods are {llf} and {fit.llf}; the errors are {fit.bse}.")
    print(nc.coefficients(fit).round(4))
    print(f"One plain evaluation: {unit:.2f} s")
    print(f"Free effects: {seconds:.2f} s, ratio {seconds / unit:.1f}", flush=True)
    # Gamma effects multiply the floor too, so they get a network of their own.
    seconds, fit = timed(fitted, nc.specs.pa_rd("stretched", floor=True), grown_by_pa_rd("floor"))
    print(nc.coefficients(fit).round(4))
    print(f"Gamma effects: {seconds:.2f} s, ratio {seconds / unit:.1f}", flush=True)
    if "--compare" in sys.argv:
        warnings.simplefilter("ignore", nc.BoundaryWarning)
        for name, grown in {"PA-RD": network, "PA-HD": grown_by_pa_hd()}.items():
            fits = {model: fitted(spec, grown) for model, spec in family.items()}
            table = nc.compare(fits, estimates=True).drop(columns=["llf", "aic", "bic"])
            print(f"\nGrown by {name}:", table.round(4).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
