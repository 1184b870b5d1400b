"""Bias and coverage of random slopes, of sender and receiver effects, and of the bands of smooths.

    python studies/random_effects.py [slopes] [nodes] [smooths] [--networks 200]

The networks are grown by plain loops in this file, which share no code with the package.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import netchoice as nc

#: The means, the standard deviations and the correlation, in the order of a fit.
SLOPES = "log1p(degree) + same_team + reciprocal + (log1p(degree) + same_team | source)"
TRUE_SLOPES = [0.6, 1.0, 1.5, 0.4, 0.8, 0.3]
#: Repetition is truly 0, which is what a fit without the effects gets most wrong.
NODES = "reciprocal + repeat + log1p(degree) + (1 | node)"
TRUE_NODES = [1.0, 0.0, 0.3, 0.8, 0.6, 0.5]


def effects(rng, n, first_sd, second_sd, correlation):
    u, v = rng.normal(size=(2, n))
    return first_sd * u, second_sd * (correlation * u + np.sqrt(1 - correlation**2) * v)


def pick(rng, weight):
    running = weight.cumsum()
    return running.searchsorted(rng.random() * running[-1], side="right")


def network_of(rows, nodes, **options):
    edges = pd.DataFrame(rows, columns=["source", "target", "time"])
    return nc.TemporalNetwork(edges, nodes=nodes, directed=True, repeats=True, **options)


def with_slopes(rng, n_choices, n=300):
    of_degree, of_team = effects(rng, n, *TRUE_SLOPES[3:])
    team, degree, sent, rows = rng.integers(4, size=n), np.zeros(n), np.zeros((n, n)), []
    for time, i in enumerate(rng.permutation(np.repeat(np.arange(n), n_choices))):
        utility = (TRUE_SLOPES[0] + of_degree[i]) * np.log1p(degree) + TRUE_SLOPES[2] * sent[:, i]
        weight = np.exp(utility + (TRUE_SLOPES[1] + of_team[i]) * (team == team[i]))
        weight[i] = 0
        j = pick(rng, weight)
        degree[j] += 1
        sent[i, j] = 1
        rows.append((i, j, time + 1.0))
    network = network_of(rows, pd.DataFrame({"team": team}), roster=True)
    return nc.ConditionalLogit.from_network(SLOPES, network).fit(), TRUE_SLOPES


def with_nodes(rng, n, n_events):
    """Gillespie's method, with an intercept that gives each node about one event in a unit."""
    sending, receiving = np.exp(effects(rng, n, *TRUE_NODES[3:]))
    pair = (1 - np.eye(n)) / n
    sent, degree, by_target = np.zeros((n, n), bool), np.zeros(n), sending @ pair
    time, rows = 0.0, []
    for _ in range(n * n_events):
        rate = by_target * receiving * (1 + degree) ** TRUE_NODES[2]
        time += rng.exponential(1 / rate.sum())
        j = pick(rng, rate)
        i = pick(rng, sending * pair[:, j])
        degree[j] += 1
        if not sent[i, j]:
            sent[i, j] = True
            pair[j, i] *= np.exp(TRUE_NODES[0])
            pair[i, j] *= np.exp(TRUE_NODES[1])
            by_target[[i, j]] = sending @ pair[:, [i, j]]
        rows.append((i, j, time))
    network = network_of(rows, pd.DataFrame(index=range(n)), roster=True)
    return nc.EventRate.from_network(NODES, network, start=0).fit(), [-np.log(n), *TRUE_NODES]


def estimates(make, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit, truth = make(np.random.default_rng(seed))
        lower, upper = fit.conf_int().to_numpy().T
    # An estimate on a boundary has no interval, which counts as a miss.
    columns = {"truth": truth, "estimate": fit.params, "covered": (lower < truth) & (truth < upper)}
    return pd.DataFrame(columns).assign(
        boundary=fit.status != "estimated", failed=not fit.converged
    )


def table(name, make, n_networks):
    jobs = (delayed(estimates)(make, seed) for seed in range(n_networks))
    by_term = pd.concat(Parallel(-1)(jobs)).groupby(level=0, sort=False)
    found = by_term.mean()
    found.insert(2, "bias / spread", (found.estimate - found.truth) / by_term.estimate.std())
    print(f"\n{name}\n{found.round(3).to_string()}", flush=True)


def ageing(x):
    return np.sin(1.3 * x) - 0.4 * x


def attachment(share_of_time):
    return 0.6 + 0.5 * np.sin(5 * share_of_time)


def activity(time):
    return 0.8 * np.cos(0.8 * time)


def grown_by(rng, utility, n=400, m=4):
    """Node i arrives at time i and makes m edges in the next unit."""
    degree, rows = np.zeros(n), []
    for time in 5 + (np.arange((n - 5) * m) + 0.5) / m:
        i = int(time)
        j = pick(rng, np.exp(utility(degree[:i], time - np.arange(i), time / n)))
        degree[j] += 1
        rows.append((i, j, time))
    return network_of(rows, pd.DataFrame({"arrival": np.arange(n)}), arrival="arrival")


def of_age(rng):
    network = grown_by(rng, lambda degree, age, _: 0.7 * np.log1p(degree) + ageing(np.log1p(age)))
    fit = nc.ConditionalLogit.from_network("log1p(degree) + s(log1p(age))", network).fit()
    chosen = np.log1p(network.edges["time"] - network.edges["target"])
    at = np.quantile(chosen, np.linspace(0.02, 0.98, 25))
    return fit.smooth("s(log1p(age))", at), ageing(at) - ageing(chosen).mean()


def of_time(rng):
    network = grown_by(rng, lambda degree, _, share: attachment(share) * np.log1p(degree))
    fit = nc.ConditionalLogit.from_network("s(time, by=log1p(degree))", network).fit()
    at = np.linspace(20, 390, 25)
    return fit.smooth("s(time, by=log1p(degree))", at), attachment(at / 400)


def of_rate(rng, n=30):
    """Thinning: events are proposed at a rate above the highest."""
    time = np.sort(rng.uniform(0, 10, rng.poisson(2000)))
    time = time[rng.random(len(time)) < np.exp(activity(time) - 0.8)]
    source = rng.integers(n, size=len(time))
    rows = {"source": source, "target": (source + rng.integers(1, n, len(time))) % n, "time": time}
    network = network_of(rows, pd.DataFrame(index=range(n)), roster=True)
    fit = nc.EventRate.from_network("reciprocal + s(time)", network, start=0, stop=10).fit()
    at = np.linspace(0.2, 9.8, 25)
    return fit.smooth("s(time)", at), activity(at) - activity(time).mean()


def band_covers(make, seed):
    band, truth = make(np.random.default_rng(seed))
    return (band["lower"].to_numpy() < truth) & (truth < band["upper"].to_numpy())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["slopes", "nodes", "smooths"])
    parser.add_argument("--networks", type=int, default=200)
    args = parser.parse_args()
    for n_choices in (3, 10, 40) * ("slopes" in args.parts):
        make = partial(with_slopes, n_choices=n_choices)
        table(f"Slopes of 300 choosers, with {n_choices} choices each", make, args.networks)
    for make in (of_age, of_time, of_rate) * ("smooths" in args.parts):
        jobs = (delayed(band_covers)(make, seed) for seed in range(args.networks))
        covered = np.mean(Parallel(-1)(jobs), axis=0)
        print(f"\nThe band {make.__name__}: {covered.mean():.3f}, and at worst {covered.min():.3f}")
    sizes = (100, 20), (100, 4), (1000, 4), (1000, 1), (1000, 20)
    for n, n_events in sizes * ("nodes" in args.parts):
        make = partial(with_nodes, n=n, n_events=n_events)
        table(f"A rate of {n:,} nodes, with {n_events} events each", make, args.networks)


if __name__ == "__main__":
    main()
