"""The likelihood of a rate by plain loops over a fine grid, and a plain simulator."""

import itertools
import math

import numpy as np
import pandas as pd
from effects_oracle import EFFECTS, State, is_of_node, shift

import netchoice as nc

#: In a `World`, everything happens at a multiple of this.
GRID = 0.25


def term(name):
    """A feature, a shift or the time, as a function of a state and a pair."""
    if name.startswith("shift"):
        return lambda s, i, j: shift(name[7:12], s, i, j)
    return (lambda s, i, j: s.time) if name == "time" else EFFECTS[name]


def design(world, choice, terms, state, pairs):
    """A row for each pair. A term is a function of features, and their names."""

    def value(function, names, i, j):
        both = (world.kind, choice) == ("undirected", "pair") and any(map(is_of_node, names))
        ends = [(i, j), (j, i)][: 1 + both]
        return sum(function(*(term(name)(state, *own) for name in names)) for own in ends)

    rows = [[value(function, names, *pair) for function, *names in terms] for pair in pairs]
    return np.array(rows, float).reshape(len(pairs), len(terms))


def at_risk(world, choice, state, same_group=False):
    if choice == "pair":
        return [p for p in state.pairs() if not same_group or world.g[p[0]] == world.g[p[1]]]
    return [
        (None, k) for k in (world.sources if choice == "source" else world.targets) if state.has(k)
    ]


def rows_of(world, choice, terms, start, stop, same_group=False, n_knots=8):
    """The events, and the grid: frames with `source`, `target`, `time`, `exposure` and `x`."""
    kept, events, grid = world.kept(), [], []
    for e in kept:
        state = State(world, kept, (e.time, -1))
        pair = world.as_pair(*e[:2]) if choice == "pair" else (None, getattr(e, choice))
        if start <= e.time <= stop and pair in at_risk(world, choice, state, same_group):
            events.append((*pair, e.time, 0.0, design(world, choice, terms, state, [pair])[0]))
    knots, weights = np.polynomial.legendre.leggauss(n_knots)
    for low, (knot, weight) in itertools.product(
        np.arange(start, stop, GRID), zip(knots, weights, strict=True)
    ):
        state = State(world, kept, (low + GRID * (knot + 1) / 2, -1))
        pairs = at_risk(world, choice, state, same_group)
        x = design(world, choice, terms, state, pairs)
        grid += [
            (*pair, state.time, weight * GRID / 2, row) for pair, row in zip(pairs, x, strict=True)
        ]
    return [
        pd.DataFrame(rows, columns=["source", "target", "time", "exposure", "x"])
        for rows in (events, grid)
    ]


def with_intercept(rows):
    return np.column_stack([np.ones(len(rows)), np.stack(rows["x"])])


#: The terms and true coefficients of `conversation`.
TRUTH = {
    "Intercept": -4.0,
    "window(reciprocal, 2)": 1.5,
    "log1p(decay(degree, 5))": 0.5,
    "log1p(age)": -0.3,
    "source_x": 0.4,
}


def conversation(seed, n=16, stop=400.0):
    """Pairs link at the rate `TRUTH`. Times are proposed at a higher rate, and thinned."""
    rng = np.random.default_rng(seed)
    nodes = pd.DataFrame(
        {"arrival": np.sort(rng.random(n)) * stop / 2 * (np.arange(n) > 3), "x": rng.normal(size=n)}
    )
    born, x, (level, reply, popular, ageing, keen) = *nodes.to_numpy().T, TRUTH.values()
    last, count, time, rows = np.full((n, n), -np.inf), np.zeros(n), 0.0, []
    while True:
        # Until the next event, only an arrival can raise a rate above this.
        own = keen * x[:, None] + reply * (time - last.T < 2) + popular * np.log1p(count)
        own = np.exp(level + own + ageing * np.log1p(np.maximum(time - born, 0)))
        wait = rng.exponential(1 / own.sum())
        time, count = time + wait, count * 0.5 ** (wait / 5)
        if time >= stop:
            edges = pd.DataFrame(rows, columns=["source", "target", "time"])
            return nc.TemporalNetwork(edges, nodes=nodes, repeats=True)
        i, j = divmod(rng.choice(n * n, p=own.ravel() / own.sum()), n)
        if i != j and max(born[i], born[j]) <= time:
            utility = keen * x[i] + reply * (time - last[j, i] < 2) + popular * math.log1p(count[j])
            if rng.random() * own[i, j] < math.exp(
                level + utility + ageing * math.log1p(time - born[j])
            ):
                rows.append((i, j, time))
                last[i, j], count[j] = time, count[j] + 1
