"""The simulator draws from the model that a fit maximises."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

import netchoice as nc
from netchoice.features.definitions import BUILT_IN
from netchoice.features.participation_shifts import SHIFTS
from netchoice.simulate import engine, grow, pa_rd, rp_model

exact = nc.ConditionalLogit.from_network

MEMORY = [
    "window(degree, 7)",
    "window(fof_count, 12)",
    "window(source_out_degree, 5)",
    "decay(degree, 9)",
    "decay(window(out_degree, 20), 4)",
    "decay(fof_count, 6)",
    "weighted(degree, 'w')",
    "weighted(reciprocal_count, 'w')",
    "gw(common_sender_count)",
    "distinct(degree)",
    "distinct(window(source_out_degree, 7))",
    "rank_recency(repeat)",
    "rank_recency(reciprocal)",
]
COLUMNS = ["x", "source_x", "absdiff_x", "same_g", "same_h", "shared_tags", "trust"]
KEYS = ["time", "source", "target"]


def world(seed, n=14, n_edges=150, ends=False):
    """Options of `grow` with attributes that change, pairs, tied times and, if asked, ends."""
    rng = np.random.default_rng(seed)
    nodes = pd.DataFrame(
        {
            "arrival": np.append([0, 0, 0, 0], rng.integers(30, size=n - 4)),
            "x": rng.normal(size=n),
            "g": rng.choice(["a", "b"], n),
            "h": rng.integers(6, size=n),
            "tags": [list(rng.choice(9, 2)) for _ in range(n)],
        }
    )
    time = rng.integers(1, 60, n_edges)
    edges = pd.DataFrame({"time": time, "w": rng.integers(1, 5, n_edges) / 2})
    options = {
        "pairs": pd.DataFrame({"source": [0, 1, 5], "target": [2, 3, 1], "trust": [1.0, -2, 3]}),
        "changes": pd.DataFrame({"node": [0, 1, 0], "time": [10, 20, 35], "x": [2.0, -1, 0.5]}),
    }
    if ends:
        edges["end"] = np.where(
            rng.random(n_edges) < 0.6, time + rng.integers(15, size=n_edges), None
        )
        nodes["leaves"] = np.where(np.arange(n) % 4 == 1, nodes["arrival"] + 25, np.nan)
        options |= {"end": "end", "departure": "leaves"}
    return {"nodes": nodes, "edges": edges, **options}


class Spy:
    """A term of 0 that notes the rows it is shown."""

    def __init__(self, names):
        self.names, self.seen = names, []
        self.formula = f"spy({', '.join(names)})"

    def __call__(self, *columns):
        self.seen.append(pd.DataFrame(dict(zip(self.names, map(np.array, columns), strict=True))))
        return np.zeros(len(columns[0]))


@pytest.fixture
def spying(monkeypatch):
    """Make a spy that forgets the made-up rows which come before a simulation."""

    def make(names):
        spy, start = Spy(names), engine.Engine.__init__

        def started(*args):
            start(*args)
            spy.seen.clear()

        monkeypatch.setattr(engine.Engine, "__init__", started)
        return spy

    return make


def assert_rows_were_seen(spy, network, keys=KEYS, choice="target"):
    features = [name for name in spy.names if name not in keys]
    table = nc.build_choices(network.for_choice(choice), features)
    seen = pd.concat(spy.seen)
    if network.ties == "simultaneous" or choice == "removal":
        seen, table = seen.drop_duplicates(keys), table.drop_duplicates(keys)
    seen, table = (t.sort_values(keys, kind="stable") for t in (seen, table))
    assert len(table) > 100
    for name in spy.names:
        assert_allclose(seen[name], table[name].astype(float), atol=1e-12, err_msg=name)


def rebuilt(network, options):
    """The network that its own edges and tables give, with every rule applied afresh."""
    names = ("nodes", "pairs", "changes", "end", "departure", "directed", "repeats")
    own = {name: options[name] for name in names if name in options}
    return nc.TemporalNetwork(network.edges, chooser="source", ties=network.ties, **own)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("directed", "repeats", "ends", "ties"),
    list(
        itertools.product([True, False], [True, False], [True, False], ["ordered", "simultaneous"])
    ),
)
def test_every_feature_is_the_tables(spying, directed, repeats, ends, ties):
    shifts = [f"shift({name!r})" for name in SHIFTS if directed and ties == "ordered"]
    spy = spying([*BUILT_IN, *MEMORY, *COLUMNS, *shifts])
    options = world(ends + 2 * repeats, n=24, n_edges=70, ends=ends)
    options |= {"directed": directed, "repeats": repeats, "ties": ties}
    if not (directed or repeats) and ties == "simultaneous":
        # Who is chosen at this very step cannot choose the chooser back, unlike in the table.
        options["edges"] = options["edges"].drop_duplicates("time")
    network = grow(spy.formula, {spy.formula: 1}, seed=0, **options)
    again = rebuilt(network, options)
    assert not again.dropped
    assert_frame_equal(again.edges, network.edges, check_dtype=False)
    assert_rows_were_seen(spy, again)
    assert_rows_were_seen(spy, network)


def test_features_of_a_bipartite_network_with_dates(spying):
    spy = spying(["source", "target", "degree", "age", "four_cycle_count", "source_out_degree"])
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(30) * 36, "h")
    items, users = pd.DataFrame({"arrival": days[:10].insert(0, days[0])}), {"arrival": days[3:]}
    users = pd.DataFrame(users)
    network = grow(spy.formula, {spy.formula: 1}, nodes=items, source_nodes=users, m=3, seed=0)
    assert network.bipartite
    assert network.n_edges == 81
    assert_rows_were_seen(spy, network, ["source", "target"])


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize("choice", ["target", "source", "removal"])
def test_features_when_sources_and_removals_are_drawn_too(spying, choice, repeats):
    own = ["degree", "out_degree", "age", "since_sent", "since_received", "decay(degree, 9)", "x"]
    keys = ["time", "target"] if choice == "source" else KEYS
    pair = [] if choice == "source" else ["fof_count", "reciprocal", "since_repeat", MEMORY[1]]
    spy = spying(keys + own + pair)
    models = {"target": ("1", None), "source": ("x", {"x": 0.5}), "removal": ("1", None)}
    models[choice] = (spy.formula, {spy.formula: 1})
    options = world(5, n=20, n_edges=200, ends=False) | {"repeats": repeats}
    options["nodes"]["leaves"] = np.where(np.arange(20) == 2, 40, np.nan)
    options["edges"]["time"] += 30 * (options["edges"]["time"] < 15)
    removals = pd.DataFrame({"time": np.arange(20, 62, 0.5)})
    network = grow(
        *models.pop("target"), **models, removals=removals, departure="leaves", seed=0, **options
    )
    assert network.edges["end"].notna().sum() == len(removals)
    again = rebuilt(network, options | {"end": "end", "departure": "leaves"})
    assert not again.dropped
    assert_rows_were_seen(spy, again, keys, choice)


START = pd.DataFrame(
    {"source": [0, 0, 1, 1, 2, 3, 4, 5, 6, 6], "target": [1, 2, 3, 4, 3, 0, 3, 1, 0, 3]}
).assign(time=np.arange(10))
NODES = pd.DataFrame({"arrival": [0] * 7 + [4], "x": np.linspace(-1, 1, 8), "fit": np.arange(1, 9)})


def by_hand(i, repeats=True):
    """Each candidate's features after START."""
    links = set(zip(START["source"], START["target"], strict=True))
    rows = {
        j: {
            "degree": sum(b == j for _, b in links),
            "fof_count": sum((i, k) in links and (k, j) in links for k in range(8)),
            "reciprocal": int((j, i) in links),
            "age": 10 - NODES["arrival"][j],
            "x": NODES["x"][j],
            "absdiff_x": abs(NODES["x"][j] - NODES["x"][i]),
            "fit": NODES["fit"][j],
        }
        for j in range(8)
        if j != i and (repeats or (i, j) not in links)
    }
    return pd.DataFrame(rows).T


def share(weight):
    return weight / weight.sum()


CLASSES = {"a": "degree", "b": nc.Process("x", among="fof")}
MIXED = {"a:degree": 0.5, "b:x": 1, "share[a]": 0.3, "share[b]": 0.7}
PER_NODE = nc.Utility("log(degree + A + I * (1 + x))", positive=["A"], per_node="I")
CASES = {
    "tree": (0, "degree + fof_count", {"degree": 0.3, "fof_count": -1}, {}),
    "tree, few strangers": (0, "degree + fof_count", {"degree": 4, "fof_count": -8}, {}),
    "scan": (0, "absdiff_x + reciprocal", {"absdiff_x": -1, "reciprocal": 1}, {}),
    "rows": (0, "age + fof_count", {"age": -0.3, "fof_count": 0.5}, {}),
    "huge": (0, "I(x + 5000)", {"I(x + 5000)": 1}, {}),
    "fitness": (0, "reciprocal", {"reciprocal": 1}, {"fitness": "fit"}),
    "per node": (0, PER_NODE, {"A": 2}, {"fitness": "fit"}),
    "mixture": (0, CLASSES, MIXED, {}),
    "empty pool": (7, CLASSES, MIXED, {}),
}


def probabilities(name, f, params):
    if name in ("mixture", "empty pool"):
        pool = (f["fof_count"] > 0) | (name == "empty pool")
        return 0.3 * share(np.exp(0.5 * f["degree"])) + 0.7 * share(np.exp(f["x"]) * pool)
    if name == "per node":
        return share(f["degree"] + 2 + f["fit"] * (1 + f["x"]))
    utility = f["x"] if name == "huge" else f[list(params)] @ pd.Series(params)
    return share(np.exp(utility) * (f["fit"] if name == "fitness" else 1))


def assert_drawn_from(picks, p):
    counts = pd.Series(picks).value_counts()
    assert set(counts.index) <= set(p.index)
    for j, probability in p.items():
        assert stats.binomtest(counts.get(j, 0), len(picks), probability).pvalue > 1e-4


@pytest.mark.parametrize("name", CASES)
def test_simultaneous_choices_have_the_probabilities_of_a_plain_loop(name):
    i, spec, params, options = CASES[name]
    n = 2000 if name in ("rows", "huge") else 40_000
    edges = pd.concat([START, pd.DataFrame({"source": [i] * n, "time": 10})])
    options = {"repeats": True, "ties": "simultaneous", **options}
    network = grow(spec, params, nodes=NODES, edges=edges, seed=0, **options)
    assert_drawn_from(network.edges["target"][10:], probabilities(name, by_hand(i), params))


def test_linked_nodes_are_never_drawn_however_heavy():
    # Node 3 outweighs the rest by far, so every draw from the tree hits it.
    edges = pd.concat([START, pd.DataFrame({"source": [6], "time": 10})])
    picks = [
        grow("degree", {"degree": 9}, nodes=NODES, edges=edges, seed=seed).edges["target"].iloc[-1]
        for seed in range(20)
    ]
    assert picks == [1] * 20


def assert_recovered(fit, truth):
    truth = pd.Series(truth)
    assert (abs(fit.params[truth.index] - truth) < 4 * fit.bse[truth.index]).all(), fit.params


@pytest.mark.parametrize("directed", [True, False])
def test_a_fit_recovers_the_parameters(directed):
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"g": rng.choice(list("abc"), 3000)})
    truth = {"log_degree": 0.8, "fof": 2.5, "C(g)[T.b]": 0.5, "C(g)[T.c]": -1}
    formula = "log_degree + fof + C(g)"
    network = grow(formula, truth, nodes=nodes, m=4, directed=directed, seed=1)
    assert network.n_choices == 4 * 2996
    fit = exact(formula, network).fit()
    assert_recovered(fit, truth)
    assert fit.bse["log_degree"] < 0.02


def test_windows_ends_and_departures_reach_the_sum_tree():
    options = world(0, n=60, n_edges=6000, ends=True)
    options["edges"]["time"] = np.linspace(1, 60, 6000)
    options["edges"]["end"] = options["edges"]["time"] + 3
    truth = {"log1p(window(degree, 1))": 0.7, "out_degree": -0.2, "reciprocal": 1, "x": 0.5}
    network = grow(" + ".join(truth), truth, seed=0, **options)
    assert not rebuilt(network, options).dropped
    assert_recovered(exact(" + ".join(truth), network).fit(), truth)


def test_all_three_choices_are_recovered():
    nodes = pd.DataFrame({"x": np.random.default_rng(0).normal(size=80)})
    truth = {
        "target": {"log_degree": 0.6, "reciprocal": 2},
        "source": {"x": 0.4, "log_out_degree": 0.3},
        "removal": {"reciprocal": -1, "x": 0.7},
    }
    models = {choice: (" + ".join(params), params) for choice, params in truth.items()}
    network = grow(*models.pop("target"), **models, nodes=nodes, edges=2000, removals=1400, seed=0)
    for choice, params in truth.items():
        assert_recovered(exact(" + ".join(params), network, choice=choice).fit(), params)


def test_who_acts_in_a_bipartite_network():
    users = pd.DataFrame({"x": np.random.default_rng(0).normal(size=50)})
    truth = {"x": 0.6, "log_out_degree": 0.4}
    model = (" + ".join(truth), truth)
    options = {"nodes": 30, "source_nodes": users, "edges": 2000, "repeats": True}
    network = grow("log_degree", {"log_degree": 0.5}, source=model, seed=0, **options)
    assert_recovered(exact(model[0], network, choice="source").fit(), truth)


def test_classes_stay_with_a_chooser():
    classes = {"odd": nc.Process("1", among="x == 1"), "even": nc.Process("1", among="x == 0")}
    options = {"nodes": pd.DataFrame({"x": np.arange(400) % 2}), "edges": 4000, "seed": 0}
    edges = grow(classes, shares={"odd": 0.25, "even": 0.75}, by="source", **options).edges
    odd = (edges["target"] % 2).groupby(edges["source"]).mean()
    assert set(odd) == {0, 1}
    assert stats.binomtest(int(odd.sum()), len(odd), 0.25).pvalue > 1e-3


def test_the_rp_model():
    network = rp_model(3000, 0.3, 0.6, seed=0)
    assert (network.n_nodes, network.n_edges, network.directed) == (3000, 10 + 4 * 2995, False)
    classes = {
        "a": "1",
        "b": "log_degree",
        "c": nc.Process("1", among="fof"),
        "d": nc.Process("log_degree", among="fof"),
    }
    model = nc.MixtureLogit.from_network(classes, network, start=1)
    fit = model.fit(fixed={"b:log_degree": 1, "d:log_degree": 1})
    shares = {"share[a]": 0.18, "share[b]": 0.12, "share[c]": 0.42, "share[d]": 0.28}
    assert_recovered(fit, shares)


@pytest.mark.parametrize(
    "options", [{}, {"beta": 0.6, "theta": 9, "R_inf": 0.05, "A": 4, "lam": 0.7, "floor": 0.02}]
)
def test_pa_rd_follows_equation_one(options):
    network = pa_rd(seed=3, **options)
    assert (network.n_nodes, network.n_edges) == (80, 1120)
    assert_array_equal(network.nodes["arrival"], [0] * 10 + list(range(16, 1121, 16)))
    p = {"A": 1, "theta": 50, "beta": 1, "R_inf": 0, "lam": 1, "floor": 0} | options
    arrival, relevance = network.nodes.to_numpy().T
    degree, surprise, variance = np.zeros(80), 0.0, 0.0
    for j, t in zip(network.edges["target"], network.edges["time"], strict=True):
        n = (arrival <= t).sum()
        decay = np.exp(-(((t - arrival[:n]) / p["theta"]) ** p["beta"]))
        weight = (degree[:n] + p["A"]) * (relevance[:n] * (decay + p["floor"]) + p["R_inf"])
        chance = p["lam"] * share(weight) + (1 - p["lam"]) / n
        mean = chance @ np.log(chance)
        surprise += np.log(chance[j]) - mean
        variance += chance @ (np.log(chance) - mean) ** 2
        degree[j] += 1
    assert abs(surprise) < 4 * np.sqrt(variance)


def test_a_registered_feature_a_seed_and_untouched_frames():
    nc.register_feature("gap_in_x", lambda x, source_x: abs(x - source_x))
    nodes = NODES.drop(columns="arrival")
    options = {"nodes": nodes, "edges": 30, "repeats": True}
    own, other = (grow("gap_in_x", {"gap_in_x": -2}, seed=seed, **options) for seed in (0, 1))
    assert_frame_equal(own.edges, grow("absdiff_x", {"absdiff_x": -2}, seed=0, **options).edges)
    assert not own.edges.equals(other.edges)
    assert list(nodes) == ["x", "fit"]


def test_edges_without_a_candidate_are_counted():
    network = grow("1", nodes=3, edges=100, seed=0)
    assert network.n_edges == 6
    assert "94 edges were not made" in repr(network)


@pytest.mark.parametrize(
    ("spec", "params", "options", "message"),
    [
        ("degree", None, {}, "need a value: degree"),
        ("degree", {"degre": 1}, {}, "Did you mean 'degree'"),
        ("degree", [1], {}, "by name"),
        ("degree", {"degree": np.inf}, {}, "finite number"),
        ("center(degree)", {"center(degree)": 1}, {}, "learns from data"),
        ("I(x - x.mean())", {"I(x - x.mean())": 1}, {}, "depends on other rows"),
        ("np.log(x)", {"np.log(x)": 1}, {}, "missing or infinite for a candidate with x = -"),
        ({"a": "1", "b": "1"}, None, {"shares": {"a": 0.5, "b": 0.6}}, "add up to 1"),
        (PER_NODE, {"A": 1}, {}, "fitness="),
        ("1", None, {"fitness": "x"}, "fitness of node 0"),
        ("1", None, {"edges": None}, "Say when"),
        ("1", None, {"repeat": True}, "Did you mean 'repeats'"),
        ("1", None, {"removals": 3}, "give both"),
        ("1", None, {"edges": pd.DataFrame({"time": [-1]})}, "No node is there"),
        ("1", None, {"edges": pd.DataFrame({"time": [1], "source": [99]})}, "99 is not in nodes"),
        ("1", None, {"source": ("fof", {"fof": 1})}, "needs a chooser"),
    ],
)
def test_bad_input_is_named(spec, params, options, message):
    with pytest.raises(ValueError, match=message):
        grow(spec, params, **{"nodes": NODES, "edges": 10, **options})
