"""Do 95% intervals cover, and do 5% tests hold their size?

    python studies/interval_coverage.py [number of networks]

Each network grows by a plain loop that shares no code with netchoice. It is then fitted over
whole choice sets, with and without a term whose true coefficient is 0.
"""

import sys
import time

import numpy as np
import pandas as pd

import netchoice as nc

TRUTH = pd.Series({"np.log1p(degree)": 0.8, "fof": 1.0, "np.log1p(age)": -0.5})
NO_EFFECT = "same_team"
N_NODES, FOUNDERS, LINKS = 120, 20, 5


def grow(rng: np.random.Generator) -> nc.TemporalNetwork:
    """At each time one node arrives, and random choosers make `LINKS` links, one by one."""
    arrival = np.maximum(np.arange(N_NODES) - FOUNDERS, 0)
    linked, edges = np.zeros((N_NODES, N_NODES), bool), []
    for newest in np.repeat(np.arange(FOUNDERS, N_NODES), LINKS):
        now, i = arrival[newest], rng.integers(newest + 1)
        free = np.flatnonzero(~linked[i, : newest + 1])
        free = free[free != i]
        degree, fof = linked.sum(axis=0)[free], linked[linked[i]].any(axis=0)[free]
        weight = np.exp(TRUTH.to_numpy() @ [np.log1p(degree), fof, np.log1p(now - arrival[free])])
        j = rng.choice(free, p=weight / weight.sum())
        linked[i, j] = True
        edges.append((i, j, now))
    nodes = pd.DataFrame({"arrival": arrival, "team": rng.integers(3, size=N_NODES)})
    edges = pd.DataFrame(edges, columns=["source", "target", "time"])
    return nc.TemporalNetwork(edges, nodes=nodes, ties="ordered")


def trial(seed: int) -> pd.Series:
    """Whether each interval covered the truth, and whether each test rejected it."""
    network, formula = grow(np.random.default_rng(seed)), " + ".join(TRUTH.index)
    model = nc.ConditionalLogit.from_network(formula, network)
    fit = model.fit(cov_type="nonrobust")
    intervals = {
        "Wald": fit.conf_int(),
        "HC0": model.fit(cov_type="HC0").conf_int(),
        "cluster": model.fit(cov_type="cluster", cov_kwds={"groups": "source"}).conf_int(),
        "profile": fit.profile_conf_int(params=TRUTH.index[:1]),
    }
    found = {
        (f"{kind} interval covers", term): lower <= TRUTH[term] <= upper
        for kind, ends in intervals.items()
        for term, (lower, upper) in ends.iterrows()
    }
    larger = nc.ConditionalLogit.from_network(f"{formula} + {NO_EFFECT}", network)
    larger = larger.fit(cov_type="nonrobust")
    found["LR test rejects", NO_EFFECT] = larger.compare_lr_test(fit)[1] < 0.05
    at_truth = model.fit(fixed=TRUTH.to_dict())
    found["LR test rejects", "all three at the truth"] = fit.compare_lr_test(at_truth)[1] < 0.05
    return pd.Series(found)


def main(n_networks: int = 2000) -> None:
    began = time.process_time()
    rates = 100 * pd.DataFrame(map(trial, range(n_networks))).mean()
    print(rates.round(2).to_string())
    error = 100 * np.sqrt(0.05 * 0.95 / n_networks)
    print(f"Percent of {n_networks:,} networks, each with a standard error of {error:.2f}.")
    print(f"{time.process_time() - began:.0f} s of processor time.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
