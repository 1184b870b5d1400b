"""Do the default errors hold where a few choosers make most of the edges, and differ in taste?

    python studies/chooser_errors.py [number of networks]

Choosers of skewed activity link 1,500 times, on average, to 60 items. An item's weight is
(1 + degree)**0.5 * exp(b x + c z). Where choosers are alike, b is 0.6 and c is 0. Where they are
unlike, each chooser's b and c are normal around those values, with a standard deviation of 0.4.
The fitted model then has no true value, so intervals are judged by its limit: the mean estimate in
networks of 5,000 choosers. The limit of z is 0, by symmetry. The networks grow by a plain loop that
shares no code with netchoice.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import netchoice as nc

N_EDGES, EXPONENT, TASTES, SPREAD = 1500, 0.5, np.array([0.6, 0.0]), 0.4
ITEMS = pd.DataFrame(
    [(x, z) for x in np.linspace(-1.5, 1.5, 10) for z in np.linspace(-1.5, 1.5, 6)],
    columns=["x", "z"],
)
TERMS = ["log1p(degree)", "x"]
MANY_CHOOSERS = 5000


def grow(rng, n_choosers, spread, is_rate):
    """A network, and the time at which it ends. In a rate, the weights also set when edges come."""
    activity = np.exp(rng.normal(size=n_choosers))
    activity /= activity.sum()
    tastes = TASTES + spread * rng.normal(size=(n_choosers, 2))
    liking = np.exp(tastes @ ITEMS.to_numpy().T)
    degree, time, edges = np.zeros(len(ITEMS)), 0.0, []
    for _ in range(N_EDGES):
        pull = (1 + degree) ** EXPONENT
        rate = activity * (liking @ pull) if is_rate else activity
        time += rng.exponential(1 / rate.sum())
        i = np.searchsorted(rate.cumsum(), rng.random() * rate.sum())
        weight = liking[i] * pull
        j = np.searchsorted(weight.cumsum(), rng.random() * weight.sum())
        degree[j] += 1
        edges.append((i, j, time))
    return nc.TemporalNetwork(
        pd.DataFrame(edges, columns=["source", "target", "time"]),
        nodes=ITEMS,
        source_nodes=pd.DataFrame({"activity": np.log(activity)}),
        bipartite=True,
        repeats=True,
        roster=True,
    )


def model(terms, network, is_rate):
    if is_rate:
        formula = " + ".join([*terms, "source_activity"])
        return nc.EventRate.from_network(formula, network, choice="pair")
    return nc.ConditionalLogit.from_network(" + ".join(terms), network)


def estimates(seed, spread, is_rate):
    network = grow(np.random.default_rng([1, seed]), MANY_CHOOSERS, spread, is_rate)
    return model(TERMS, network, is_rate).fit(cov_type="nonrobust").params


def trial(seed, n_choosers, spread, is_rate, limit):
    """Whether each interval covers the `limit`, and whether each test rejects z."""
    network = grow(np.random.default_rng([0, seed]), n_choosers, spread, is_rate)
    smaller, larger = (model(terms, network, is_rate) for terms in (TERMS, [*TERMS, "z"]))
    found = {}
    for name, cov_type in {"default": None, "nonrobust": "nonrobust"}.items():
        fit = smaller.fit(cov_type=cov_type)
        lower, upper = fit.conf_int().loc[limit.index].T.to_numpy()
        for term, covers in ((lower <= limit) & (limit <= upper)).items():
            found[name, term] = covers
        found[name, "LR rejects"] = larger.fit(cov_type=cov_type).compare_lr_test(fit)[1] < 0.05
    return pd.Series(found)


def main(n_networks=1000):
    parallel, rows = Parallel(2), {}
    for is_rate in (False, True):
        for spread in (0, SPREAD):
            limit = pd.Series([EXPONENT, TASTES[0], 1.0], [*TERMS, "source_activity"])
            limit = limit[: len(TERMS) + is_rate]
            if spread:
                many = parallel(delayed(estimates)(seed, spread, is_rate) for seed in range(200))
                limit = pd.DataFrame(many).mean()[limit.index]
            for n in (10, 30, 100, 500):
                found = parallel(
                    delayed(trial)(seed, n, spread, is_rate, limit) for seed in range(n_networks)
                )
                key = "rate" if is_rate else "choice", "unlike" if spread else "alike", n
                rows[key] = 100 * pd.DataFrame(found).mean()
                print(*key, rows[key].round(1).tolist(), file=sys.stderr, flush=True)
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
