"""Are the default fits unbiased, and do their 95% intervals cover?

    python studies/defaults.py [days] [lists] [members] [medo] [spread] [six] [real]

Without a name it runs all. The first and the last need the public networks in NETCHOICE_DATA.
Networks of lists, of sets and of weak spread grow by plain loops that share no code with netchoice.
Bias is in standard deviations of the estimates.
"""

import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import netchoice as nc

exact = nc.ConditionalLogit.from_network


def repeat(trial, n, *options):
    def quiet(seed):
        warnings.simplefilter("ignore")
        return trial(seed, *options)

    return Parallel(-1)(delayed(quiet)(seed) for seed in range(n))


def judged(fit, truth):
    lower, upper = fit.conf_int().T.to_numpy()
    columns = {"estimate": fit.params, "truth": truth, "covers": (lower < truth) & (truth < upper)}
    return pd.DataFrame(columns)


def report(title, trials):
    terms = pd.concat(trials).replace(np.inf, np.nan).groupby(level=0, sort=False)
    table = terms.mean().assign(median=terms["estimate"].median(), sd=terms["estimate"].std())
    table["bias"] = (table["estimate"] - table["truth"]) / table["sd"]
    print(f"\n{title}, {len(trials):,} networks\n{table.round(3).to_string()}", flush=True)


def network_of(lists, nodes, first):
    rows = [(i, j) for i, own in enumerate(lists, first) for j in own]
    return nc.TemporalNetwork(pd.DataFrame(rows, columns=["source", "target"]), nodes=nodes)


def cite(seed, n_references, sd, shape):
    """1,000 papers, each of which takes its references without replacement."""
    rng, n, first = np.random.default_rng(seed), 1000, 2 * n_references
    x, degree, lists = rng.normal(0, sd, n), np.zeros(n), []
    fitness = rng.gamma(shape, 1 / shape, n) if shape else np.ones(n)
    for i in range(first, n):
        weight = (degree[:i] + 1) * np.exp(x[:i]) * fitness[:i]
        lists.append(np.argsort(rng.exponential(size=i) / weight)[:n_references])
        degree[lists[-1]] += 1
    nodes = pd.DataFrame({"x": x, "arrival": np.maximum(np.arange(n) - first + 1, 0)})
    effects = "gamma" if shape else None
    fit = exact("log1p(degree) + x", network_of(lists, nodes, first), node_effects=effects).fit()
    return judged(fit, np.ones(2))


def lists():
    for shape in (None, 2):
        for n_references, sd in ((10, 0.5), (20, 1)):
            title = (
                f"{n_references} references, sd {sd}, " + ("gamma" if shape else "no") + " effects"
            )
            report(title, repeat(cite, 200, n_references, sd, shape))


def copy_references(seed, truth):
    """Sets of 5 that gain from each link among them, drawn by Gibbs sampling."""
    rng, n, first, lists = np.random.default_rng(seed), 300, 15, []
    arrival, linked = np.maximum(np.arange(n) - first + 1, 0), np.zeros((n, n))
    degree = np.zeros(n)
    for i in range(first, n):
        alone = truth[0] * np.log1p(degree[:i]) + truth[1] * np.log1p(arrival[i] - arrival[:i])
        own = rng.choice(i, 5, replace=False)
        for place in np.tile(np.arange(5), 20):
            others = np.delete(own, place)
            utility = alone + truth[2] * linked[others, :i].sum(axis=0) + rng.gumbel(size=i)
            utility[others] = -np.inf
            own[place] = utility.argmax()
        lists.append(own)
        degree[own] += 1
        linked[i, own] = linked[own, i] = 1
    net = network_of(lists, pd.DataFrame({"arrival": arrival}), first)
    formula = "log1p(degree) + log1p(age) + I(fof_count + common_receiver_count)"
    return judged(exact(formula, net, choice="member").fit(), truth)


def members():
    report("choice='member'", repeat(copy_references, 200, np.array([0.8, -0.8, 0.7])))


def medo_network(seed):
    return judged(exact(nc.specs.pa_rd(), nc.simulate.pa_rd(14, seed=seed)).fit(), [1, 50])


def medo():
    report("Medo's generator", repeat(medo_network, 1000))


def cover_fitness(seed, sd, n):
    rng, degree, targets = np.random.default_rng(seed), np.zeros(n), []
    fitness = rng.gamma(sd**-2, sd**2, n)
    for i in range(20, n):
        weight = fitness[:i] * (degree[:i] + 1) ** 0.7
        targets += list(rng.choice(i, 10, p=weight / weight.sum()))
        np.add.at(degree, targets[-10:], 1)
    edges = pd.DataFrame({"target": targets, "time": np.arange(len(targets)) // 10})
    nodes = pd.DataFrame({"arrival": np.maximum(np.arange(n) - 19, 0)})
    net = nc.TemporalNetwork(edges, source=None, nodes=nodes, ties="simultaneous")
    table = exact("log1p(degree)", net, node_effects="gamma").fit().node_effects.sort_index()
    return ((table["lower"] < fitness) & (fitness < table["upper"])).mean()


def spread():
    shares = {
        (n, sd): pd.Series(repeat(cover_fitness, 100, sd, n)).agg(["mean", "min"])
        for n in (300, 2000)
        for sd in (0.05, 0.1, 0.15, 0.2, 0.3, 0.7)
    }
    table = pd.DataFrame(shares).T.rename_axis(["nodes", "sd of fitness"])
    print(f"\nFitnesses that are covered, 100 networks\n{table.round(3).to_string()}", flush=True)


#: By model: its parameters, and the mean of its gamma effects.
STAND_INS = {
    "RAND": ({}, None),
    "PA": ({"A": 3}, None),
    "PA-H": ({}, 3),
    "PA-HD": ({"theta": 100, "beta": 0.8}, 30),
    "PA-R": ({"A": 3}, 1),
    "PA-RD": ({"A": 3, "theta": 100, "beta": 0.8, "R_inf": 0.02}, 1),
}


def behind_the_best(seed, name):
    family = nc.specs.pa_rd_family()
    params, mean = STAND_INS[name]
    rng = np.random.default_rng(seed)
    nodes = pd.DataFrame({"arrival": np.maximum(np.arange(300) - 9, 0) * 10})
    fitness = mean and pd.Series(rng.exponential(mean, 300))
    options = {"nodes": nodes, "edges": 3000, "outside": True, "fitness": fitness, "seed": rng}
    net = nc.simulate.grow(family[name], params, **options)
    fits = {model: exact(spec, net).fit() for model, spec in family.items()}
    aicc = nc.compare(fits)["aicc"]
    return (
        aicc[name] - aicc.min() < 4,
        aicc.idxmin() == name,
        all(f.converged for f in fits.values()),
    )


def six():
    rows = {name: np.mean(repeat(behind_the_best, 20, name), axis=0) for name in STAND_INS}
    table = pd.DataFrame(rows, ["within 4 of the best AICc", "best", "all six converge"]).T
    print(f"\nStand-ins by the model that grew them, 20 each\n{table.round(2).to_string()}")


def public(name, **options):
    files = {
        key: Path(os.environ["NETCHOICE_DATA"], options[key]) for key in {"nodes"} & set(options)
    }
    return nc.read_network(Path(os.environ["NETCHOICE_DATA"], name), **options | files)


def days():
    formula, rows = "log_degree + has_degree + fof + reciprocal", {}
    for name, options in (("CollegeMsg.txt.gz", {}), ("soc-sign-bitcoinotc.csv.gz", {"time": 3})):
        net = public(name, **options)
        edges = net.edges.assign(time=net.edges["time"] // 86400).sample(frac=1, random_state=0)
        rows[name, "true times"] = exact(formula, net).fit().params
        for ties in ("random", "simultaneous"):
            rows[name, ties] = exact(formula, nc.TemporalNetwork(edges, ties=ties)).fit().params
    print(pd.DataFrame(rows).T.round(3).to_string())


def real():
    """The six models on whole networks, and fitted to four fifths and scored on the rest."""
    warnings.simplefilter("ignore", nc.BoundaryWarning)
    for name, options in {
        "vis-citations.csv": {
            "source": "citing",
            "target": "cited",
            "nodes": "vis-papers.csv",
            "arrival": "year",
        },
        "cit-HepPh.txt.gz": {"nodes": "cit-HepPh-dates.txt"},
        "movielens-ratings.csv.gz": {
            "source": "userId",
            "target": "movieId",
            "time": "timestamp",
            "bipartite": True,
        },
    }.items():
        net, rows = public(name, **options), {}
        cut = net.edges["time"].iloc[int(0.8 * net.n_edges)]
        for model, spec in nc.specs.pa_rd_family().items():
            began = time.perf_counter()
            fit = exact(spec, net).fit()
            row = rows[model] = {"seconds": time.perf_counter() - began, "converged": fit.converged}
            row["aicc"], fit = fit.aicc, exact(spec, net, stop=cut).fit()
            row |= {
                "early aicc": fit.aicc,
                "held-out deviance": -2 * fit.evaluate(start=cut)["llf"],
            }
        table = pd.DataFrame.from_dict(rows, "index")
        table.iloc[:, 2:] -= table.iloc[:, 2:].min()
        print(f"\n{name}, {table['seconds'].sum():.0f} s\n{table.round(1).to_string()}", flush=True)


if __name__ == "__main__":
    studies = {f.__name__: f for f in (days, lists, members, medo, spread, six, real)}
    for name in sys.argv[1:] or studies:
        studies[name]()
