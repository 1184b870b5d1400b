"""How often does `goodness_of_fit` reject a true model, and a model that lacks closure?

    python studies/goodness.py [number of networks] [words of the cases to run]

Each case grows a network from known values and fits it. A statistic rejects if its p-value, from 39
simulations, is at most 0.05.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import netchoice as nc

exact, grow = nc.ConditionalLogit.from_network, nc.simulate.grow
DEGREE, SOCIAL = {"log1p(degree)": 0.6}, {"log1p(degree)": 0.6, "fof": 2.0}
CLASSES = {"popular": "log1p(degree)", "closure": nc.Process("1", among="fof")}


def logit(seed, truth=SOCIAL, formula=None, node_effects=None, **options):
    fitness = pd.Series(np.random.default_rng(seed).gamma(1, 1, 400)) if node_effects else None
    net = grow(" + ".join(truth), truth, nodes=400, m=4, fitness=fitness, seed=seed, **options)
    return exact(formula or " + ".join(truth), net, node_effects=node_effects).fit()


def bare_list(seed):
    fitness = pd.Series(np.random.default_rng(seed).gamma(2, 0.5, 300))
    grown = grow("log1p(degree)", DEGREE, nodes=300, edges=2000, fitness=fitness, seed=seed)
    net = nc.TemporalNetwork(grown.edges[["source", "target", "time"]])
    return exact("log1p(degree)", net, node_effects="gamma").fit()


def utility(seed):
    attachment = nc.Utility("log(degree + A)", positive=["A"])
    return exact(attachment, grow(attachment, {"A": 3}, nodes=400, m=4, seed=seed)).fit()


def additive(seed):
    relevance = pd.Series(np.random.default_rng(seed).gamma(1, 3, 400))
    own = nc.Utility("log(degree + own)", per_node="own")
    net = grow(own, {}, nodes=400, m=4, fitness=relevance, seed=seed)
    return exact(own, net, node_effects="gamma").fit()


def mixture(seed, by=None):
    truth, shares = {"popular:log1p(degree)": 1}, {"popular": 0.6, "closure": 0.4}
    net = grow(CLASSES, truth, shares=shares, by=by, nodes=300, edges=1500, seed=seed)
    return nc.MixtureLogit.from_network(CLASSES, net, by=by).fit()


def latent_space(seed):
    people = pd.DataFrame(np.random.default_rng(seed).normal(size=(40, 2)), columns=["x", "y"])
    space, truth = nc.specs.latent_space("x", "y"), {"norm(absdiff_x, absdiff_y)": -1}
    net = grow(space, truth, nodes=people, edges=1000, repeats=True, seed=seed)
    return nc.LatentSpaceLogit.from_network("1", net, dimensions=2).fit()


def pairs(seed):
    frame = grow("1", {}, nodes=40, edges=200, seed=seed)
    held = exact("log1p(degree) + reciprocal", frame, choice="pair")
    net = held.fit(fixed={"log1p(degree)": 0.5, "reciprocal": 1.5}).simulate(seed)
    return exact("log1p(degree) + reciprocal", net, choice="pair").fit()


def rate(seed, node_effects=None):
    rng, n = np.random.default_rng(seed), 60
    fitness = rng.gamma(2, 0.5, n) if node_effects else np.ones(n)
    degree, time, edges = np.zeros(n), 0.0, []
    while (time := time + rng.exponential(1 / (weight := fitness * (1 + degree) ** 0.3).sum())) < 2:
        edges.append((rng.choice(n, p=weight / weight.sum()), time))
        degree[edges[-1][0]] += 1
    edges, nodes = pd.DataFrame(edges, columns=["target", "time"]), pd.DataFrame(index=range(n))
    net = nc.TemporalNetwork(edges, source=None, nodes=nodes, roster=True)
    options = {"choice": "target", "node_effects": node_effects}
    return nc.EventRate.from_network("log1p(degree)", net, **options).fit()


CASES = {
    "A formula": logit,
    "A formula, with lists": partial(logit, truth=DEGREE, ties="lists"),
    "A utility": utility,
    "Gamma effects": partial(logit, truth=DEGREE, node_effects="gamma"),
    "Gamma effects, without arrival times": bare_list,
    "Additive gamma effects": additive,
    "Free effects": partial(logit, truth={"fof": 1.0}, node_effects="fixed"),
    "Free effects, with degree": partial(logit, truth=DEGREE, node_effects="fixed"),
    "A mixture": mixture,
    "A mixture by chooser": partial(mixture, by="source"),
    "A latent space": latent_space,
    "Pairs": pairs,
    "A rate": rate,
    "A rate with gamma effects": partial(rate, node_effects="gamma"),
    **{
        f"Closure left out, {effects or 'no'} effects, {'un' * (not directed)}directed": partial(
            logit, formula="log1p(degree)", node_effects=effects, directed=directed
        )
        for effects in (None, "gamma")
        for directed in (False, True)
    },
}


def rejects(case, seed):
    warnings.simplefilter("ignore")
    return nc.goodness_of_fit(CASES[case](seed), 39, seed=[1, seed]).pvalues <= 0.05


def main(n_networks=100, *words):
    for case in (name for name in CASES if all(word in name for word in words)):
        found = Parallel(2)(delayed(rejects)(case, seed) for seed in range(int(n_networks)))
        shares = pd.DataFrame(found).assign(any=lambda frame: frame.any(axis=1)).mean()
        print(f"{case}, % of {n_networks}: {(100 * shares).round().to_dict()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
