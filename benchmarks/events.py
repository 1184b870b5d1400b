"""The data and the fits of the rows on relational events in speed.py."""

import numpy as np
import pandas as pd

OF_TARGET = "log1p(degree) + repeat + reciprocal + shift('AB-BA')"
OF_PAIR = f"{OF_TARGET} + log1p(source_out_degree)"

#: Degrees at both ends, repeats and reciprocity: within a day, and fading by half in a day.
IN_WINDOWS = " + ".join(
    f'log1p(window({count}, "1D"))'
    for count in ("degree", "source_out_degree", "repeat_count", "reciprocal_count")
)
DECAYED = IN_WINDOWS.replace("window", "decay")
WITH_CLOCKS = f"{DECAYED} + log1p(since_sent) + log1p(since_received)"

#: Counts as they are, which both packages have: ours, and remflow's.
SHARED = {
    "degree": "indegreeReceiver()",
    "source_out_degree": "outdegreeSender()",
    "repeat_count": "inertia()",
    "reciprocal_count": "reciprocity()",
    "shift('AB-BA')": "psABBA()",
}


def messages(n_events, n_nodes):
    """As in CollegeMsg, two in three go between a pair that has met: a tenth of them in reply."""
    rng = np.random.default_rng(0)
    activity = rng.lognormal(size=n_nodes)
    ends = rng.choice(n_nodes, (n_events, 2), p=activity / activity.sum())
    ends[:, 1] = (ends[:, 1] + (ends[:, 0] == ends[:, 1])) % n_nodes
    kind, earlier = rng.random(n_events), (rng.random(n_events) * np.arange(n_events)).astype(int)
    for e in np.flatnonzero(kind[1:] < 2 / 3) + 1:
        ends[e] = ends[e - 1 if kind[e] < 1 / 15 else earlier[e], :: -1 if kind[e] < 0.3 else 1]
    edges = pd.DataFrame(ends, columns=["source", "target"])
    return edges.assign(time=rng.exponential(size=n_events).cumsum())


def network(edges, n_nodes):
    import netchoice as nc

    nodes = pd.DataFrame(index=range(n_nodes))
    return nc.TemporalNetwork(edges, nodes=nodes, roster=True, repeats=True)


def first_messages(n_events):
    """The first so many of a million among 10,000 nodes."""
    return network(messages(10**6, 10_000)[:n_events], 10_000)


def fit_rate(formula, net, **options):
    import netchoice as nc

    fit = nc.EventRate.from_network(formula, net, **options).fit()
    return {"params": fit.params.to_numpy(), "bse": fit.bse.to_numpy(), "nobs": fit.nobs}


def fit_shared(n_nodes, edges):
    """From the frame on. Like remflow, it takes the first event as history."""
    start = np.nextafter(edges["time"][0], np.inf)
    return fit_rate(" + ".join(SHARED), network(edges, n_nodes), start=start)


def fit_remflow(n_nodes, edges):
    import remflow

    events = edges.rename(columns={"source": "sender", "target": "receiver"})
    history = remflow.remify(events[["time", "sender", "receiver"]], actors=list(range(n_nodes)))
    effects = "~ " + " + ".join(SHARED.values())
    statistics = remflow.remstats(history, tie_effects=effects, first=2)
    return {"params": np.asarray(remflow.remstimate(history, statistics, backend="numpy").coef)}
