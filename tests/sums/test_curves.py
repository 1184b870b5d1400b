"""Pairs with clocks and decay, summed end by end, against a row for each pair."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netchoice as nc
from netchoice.sums.curves import builder
from netchoice.sums.curves.risk_sets import MovingPairs

DECAYS = (
    "log1p(decay(degree, 9)) + log1p(decay(source_out_degree, 30))"
    " + log1p(decay(repeat_count, 4)) + reciprocal"
)
CLOCKS = "log1p(since_sent) + log1p(source_since_received) + I(1 * (since_received < 3)) + fof"


def network(n_nodes=16, n_events=250, tick=1.0, **options):
    rng = np.random.default_rng(0)
    activity = rng.lognormal(size=n_nodes)
    ends = [rng.choice(n_nodes, 2, False, activity / activity.sum()) for _ in range(n_events)]
    edges = pd.DataFrame(ends, columns=["source", "target"])
    edges["time"] = tick * rng.exponential(size=n_events).cumsum()
    nodes = pd.DataFrame({"team": np.arange(n_nodes) % 3, "x": rng.normal(size=n_nodes)})
    return nc.TemporalNetwork(edges, nodes=nodes, repeats=True, **options)


def rate(formula, net, **options):
    model = nc.EventRate.from_network(formula, net, **options)
    return model, getattr(model.choices.parts[0].risk_sets, "pairs", None)


def choice(formula, net, **options):
    model = nc.ConditionalLogit.from_network(formula, net, choice="pair", **options)
    return model, model.choices.parts[0].blocks[0].risk_sets


def assert_is_that_of_rows(make, formula, net, **options):
    (model, pairs), (dense, rows) = (make(formula, net, dense=x, **options) for x in (False, True))
    assert isinstance(pairs, MovingPairs)
    assert not isinstance(rows, MovingPairs)
    fit, other = model.fit(), dense.fit()
    assert fit.llf == pytest.approx(other.llf, abs=1e-5)
    assert_allclose((fit.params - other.params) / other.bse, 0, atol=1e-5)
    assert_allclose(fit.bse, other.bse, rtol=1e-5)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("make", [rate, choice])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (DECAYS, {}),
        (CLOCKS, {}),
        (f"{DECAYS} + same_team + x", {"among": "team < 2"}),
        (DECAYS, {"node_effects": "gamma"}),
    ],
    ids=["decays", "clocks", "among", "gamma"],
)
def test_a_fit_is_that_of_rows(make, formula, options):
    assert_is_that_of_rows(make, formula, network(), **options)


@pytest.mark.slow
@pytest.mark.parametrize("make", [rate, choice])
def test_many_batches(make, monkeypatch):
    monkeypatch.setattr(builder, "BATCH_ENTRIES", 1)
    model = assert_is_that_of_rows(make, "log1p(since_sent) + log1p(decay(degree, 9))", network())
    assert model.choices.parts.n_parts >= 8


@pytest.mark.slow
@pytest.mark.parametrize("make", [rate, choice])
def test_clocks_in_seconds(make):
    assert_is_that_of_rows(make, "log1p(since_sent) + log1p(source_since_sent)", network(tick=1e5))


@pytest.mark.slow
def test_terms_in_time_and_effects_at_both_ends():
    net = network()
    assert_is_that_of_rows(rate, f"{DECAYS} + np.sin(time) + C(time // 60)", net)
    assert_is_that_of_rows(rate, "log1p(decay(repeat_count, 4)) + (1 | source) + (1 | target)", net)


@pytest.mark.parametrize("dense", [False, True])
def test_a_narrow_band_of_age_counts_at_both_ends_of_an_undirected_pair(dense):
    nodes = pd.DataFrame({"arrival": [0.0, 100.0, 230.0]})
    edges = pd.DataFrame({"source": [0, 1, 0], "target": [1, 2, 2], "time": [310.3, 500.7, 800.2]})
    net = nc.TemporalNetwork(edges, nodes=nodes, directed=False, repeats=True)
    model = rate("I(1 * (400 < age) * (age < 401))", net, start=300, stop=1000, dense=dense)[0]
    # Each of three nodes spends one unit in the band, with its two pairs.
    assert model.score(np.zeros(2))[1] == pytest.approx(1 - 6)


@pytest.mark.parametrize("make", [rate, choice])
def test_a_long_fit_says_so(make, monkeypatch):
    monkeypatch.setattr(builder.MovingSeparation, "seconds_for_a_moment", 1.0)
    with pytest.warns(nc.DenseRoadWarning, match="roughly 4 minutes. For a quicker look"):
        make("log1p(since_sent)", network())
