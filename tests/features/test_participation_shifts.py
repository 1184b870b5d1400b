"""Participation shifts, and the errors of the features that count partners and ranks."""

import effects_oracle as oracle
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp
from simulators import METHODS, on_method

import netchoice as nc
from netchoice.features.participation_shifts import SHIFTS

exact = nc.ConditionalLogit.from_network
NAMES = [f"shift({name!r})" for name in SHIFTS]


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from(["directed", "bipartite"]), st.booleans())
def test_shifts_are_those_of_a_plain_loop(seed, kind, repeats):
    world = oracle.World(seed, kind, repeats, ordered=True)
    choices, net = world.choices("target"), world.network()
    assume(any(len(candidates) > 1 for _, _, candidates in choices.values()))
    table, params = nc.build_choices(net, NAMES), np.random.default_rng(seed).normal(size=7)
    log_p = []
    for row, (_, rows) in zip(
        net.edges.index[net.timeline.is_choice], table.groupby("choice"), strict=True
    ):
        state, ends = choices[row][0], zip(rows["source"], rows["target"], strict=True)
        x = np.array([[oracle.shift(name, state, i, j) for name in SHIFTS] for i, j in ends])
        assert (rows[NAMES].to_numpy() == x).all()
        log_p.append((x @ params) @ rows["chosen"] - logsumexp(x @ params))
    for method in METHODS:
        model = on_method(method, exact, " + ".join(NAMES), net)
        np.testing.assert_allclose(model.loglikeobs(params), log_p, atol=1e-9)


def test_a_simulated_conversation_gives_its_shifts_back():
    params = {"shift('AB-BA')": 3.0, "shift('AB-AB')": 1.0, "shift('AB-XB')": -1.0}
    params |= {"rank_recency(repeat)": 1.5, "log1p(distinct(window(degree, 20)))": 0.5}
    params["I(total_edges / 4000):shift('AB-XA')"] = 2.0
    formula, edges = " + ".join(params), pd.DataFrame({"time": np.arange(1, 4001)})
    nodes = pd.DataFrame({"arrival": np.zeros(8)})
    net = nc.simulate.grow(formula, params, nodes=nodes, edges=edges, repeats=True, seed=0)
    fit = exact(formula, net).fit()
    assert (abs(fit.params - pd.Series(params)) < 3.5 * fit.bse).all() and (fit.bse < 0.25).all()


def test_an_edge_that_a_simulation_cannot_make_is_no_previous_edge():
    # Only a reply is allowed. Nobody has written to node 2, which therefore makes no edge.
    edges = pd.DataFrame(
        {"source": [0, 1, 2, 0], "target": [1, None, None, None], "time": range(4)}
    )
    spec = nc.Utility("log(shift('AB-BA'))")
    nodes = pd.DataFrame({"arrival": np.zeros(3)})
    net = nc.simulate.grow(spec, {}, nodes=nodes, edges=edges, repeats=True, seed=0)
    assert net.edges[["source", "target"]].to_numpy().tolist() == [[0, 1], [1, 0], [0, 1]]


EDGES = pd.DataFrame({"source": [0, 1, 2, 0], "target": [1, 2, 0, 2], "time": [1, 2, 2, 3], "w": 1})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("shift('AB-BA')", {"ties": "simultaneous"}, "one previous edge.*time 2.*'ordered'"),
        ("shift('AB-BA')", {"directed": False, "chooser": "source"}, "directed network"),
        ("shift('AB-B0')", {}, "no participation shift.*AB-BY"),
        ("shift(degree)", {}, "shift\\('AB-BA'\\)"),
        ("window(shift('AB-BA'), 3)", {}, "must be a count"),
        ("window(total_edges, 3)", {}, "must be a count"),
        ("rank_recency(degree)", {}, r"rank_recency\(repeat\) or"),
        ("distinct(fof_count)", {}, "distinct already"),
        ("decay(distinct(degree), 3)", {}, "partners of a degree"),
        ("distinct(weighted(degree, 'w'))", {}, "partners of a degree"),
        ("distinct(degree, 3)", {}, "only a degree"),
    ],
)
def test_what_is_not_defined_is_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        exact(name, nc.TemporalNetwork(EDGES, **{"ties": "random"} | options))
