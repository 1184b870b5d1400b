"""Plain simulators of one event at a time, which share no code with the package."""

import numpy as np
import pandas as pd

import netchoice as nc


def pick(rng, utility, allowed):
    """A position, drawn with probability proportional to exp(utility) among the allowed."""
    weight = np.where(allowed, np.exp(utility - utility[allowed].max()), 0).ravel()
    return int(rng.choice(len(weight), p=weight / weight.sum()))


def people(rng, n, **columns):
    table = {"arrival": 0, "x": rng.integers(3, size=n), **columns}
    return pd.DataFrame(table, index=pd.RangeIndex(n, name="node"))


#: The formula and true parameters of each choice that `friendships` and `collaborations` make.
TRUTH = {
    "source": {"log1p(window(degree, 60))": 0.8, "x": 0.4, "log1p(since_sent)": -0.3},
    "target": {"reciprocal": 1.5, "log1p(fof_count)": 0.6, "absdiff_x": -0.5},
    "removal": {"reciprocal": -1.0, "log1p(since_repeat)": 0.5, "same_x": -0.6},
    "pair": {"log1p(degree)": 0.6, "fof": 1.0, "same_x": 0.7, "x": -0.3},
}


def friendships(seed, n=70, n_events=4000):
    """Somebody acts and makes a tie, or somebody drops one. A fifth of the people leave."""
    rng = np.random.default_rng(seed)
    leaves = np.where(np.arange(n) % 5, np.inf, rng.integers(1, n_events, n))
    nodes = people(rng, n, departure=leaves)
    x, since, rows, row_of = nodes["x"].to_numpy(), np.full((n, n), -np.inf), [], {}
    for t in range(1, n_events):
        tie, here = since > -np.inf, t < leaves
        can_drop = here & (tie & here).any(axis=1)
        if rng.random() < tie.sum() / (n * n / 5) and can_drop.any():
            i = rng.choice(np.flatnonzero(can_drop))
            terms = [tie[:, i], np.log1p(t - np.maximum(since[i], 0)), x == x[i]]
            j = pick(rng, np.dot(list(TRUTH["removal"].values()), terms), tie[i] & here)
            rows[row_of[i, j]][3], since[i, j] = t, -np.inf
            continue
        last_sent = np.maximum(since.max(axis=1), 0)
        terms = [np.log1p((t - since < 60).sum(axis=0)), x, np.log1p(t - last_sent)]
        i = pick(rng, np.dot(list(TRUTH["source"].values()), terms), here)
        terms = [tie[:, i], np.log1p(tie[i] * 1 @ tie), abs(x - x[i])]
        free = here & ~tie[i] & (np.arange(n) != i)
        if not free.any():
            continue
        j = pick(rng, np.dot(list(TRUTH["target"].values()), terms), free)
        row_of[i, j], since[i, j] = len(rows), t
        rows.append([i, j, t, np.inf])
    edges = pd.DataFrame(rows, columns=["source", "target", "time", "end"])
    return nc.TemporalNetwork(edges, nodes=nodes, end="end", departure="departure")


def collaborations(seed, n=200, n_events=1200):
    """Pairs link, and the order of an edge's ends means nothing."""
    rng = np.random.default_rng(seed)
    nodes, rows = people(rng, n), []
    x, tie, fof = nodes["x"].to_numpy(), np.zeros((n, n), bool), np.zeros((n, n), bool)
    degree, closure, same, level = TRUTH["pair"].values()
    for t in range(1, n_events):
        own = degree * np.log1p(tie.sum(axis=0)) + level * x
        utility = own + own[:, None] + closure * fof + same * (x == x[:, None])
        i, j = divmod(pick(rng, utility, ~tie & ~np.eye(n, dtype=bool)), n)
        for a, b in ((i, j), (j, i)):
            fof[a, tie[b]] = fof[tie[b], a] = True
        tie[i, j] = tie[j, i] = True
        rows.append((i, j, t))
    edges = pd.DataFrame(rows, columns=["source", "target", "time"])
    return nc.TemporalNetwork(edges, nodes=nodes, directed=False)


def messages(seed, slopes, n=150, n_events=3000):
    """Random senders, who weigh (x, repeat) by ``slopes(sender, time)``."""
    rng = np.random.default_rng(seed)
    nodes, rows = people(rng, n), []
    x, wrote = nodes["x"].to_numpy(), np.zeros((n, n), bool)
    for t in range(1, n_events + 1):
        i = int(rng.integers(n))
        j = pick(rng, np.dot(slopes(i, t), [x, wrote[i]]), np.arange(n) != i)
        wrote[i, j] = True
        rows.append((i, j, t))
    edges = pd.DataFrame(rows, columns=["source", "target", "time"])
    return nc.TemporalNetwork(edges, nodes=nodes, repeats=True)
