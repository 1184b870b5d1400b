"""Rates on coarse clocks, and terms that jump at other times for each node."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netchoice as nc
from netchoice.sums.pairs import relations

rate, START = nc.EventRate.from_network, pd.Timestamp("2022-01-01")


def memoryless(n=3000, days=200, n_nodes=30):
    rng = np.random.default_rng(0)
    source = rng.integers(n_nodes, size=n)
    target = (source + rng.integers(1, n_nodes, size=n)) % n_nodes
    time = START + pd.to_timedelta(np.sort(rng.integers(days * 86400, size=n)), "s")
    return pd.DataFrame({"source": source, "target": target, "time": time})


def network(edges, **options):
    options = {"nodes": list(range(30)), "roster": True, "repeats": True} | options
    return nc.TemporalNetwork(edges, **options)


def floored(edges, step):
    return edges.assign(time=edges["time"].dt.floor(step))


def test_events_dated_by_day_show_no_memory():
    formula, edges = "log1p(window(out_degree, '3D'))", memoryless()
    true, spread, at_midnight = (
        rate(formula, own, choice="source").fit()
        for own in (
            network(edges),
            network(floored(edges, "D")),
            network(floored(edges, "D"), ties="simultaneous"),
        )
    )
    assert (abs(spread.params - true.params) < true.bse).all()
    assert at_midnight.tvalues.iloc[1] < -8


@pytest.mark.parametrize(
    ("blur", "step", "exposure"),
    [
        (lambda time: time.dt.floor("6h"), "6 hours", 730),
        (lambda time: time.dt.floor("D").dt.tz_localize("Europe/Paris"), "1 day", 730),
        (lambda time: time.dt.to_period("M").dt.start_time, "1 month", 730),
        (lambda time: time.dt.to_period("Y").dt.start_time, "1 year", 730),
        (lambda time: (time.dt.year + (time.dt.month - 1) / 12).round(3), "0.08", 2),
    ],
)
def test_the_step_is_the_coarsest_unit_and_the_last_one_is_at_risk(blur, step, exposure):
    edges = memoryless(20_000, 730)
    fit = rate("1", network(edges.assign(time=blur(edges["time"]))), choice="source").fit()
    assert f"step of {step}" in " ".join(fit.notes)
    assert np.exp(fit.params.iloc[0]) == pytest.approx(20_000 / 30 / exposure, rel=1e-3)


@pytest.mark.parametrize(
    "term", ["I(time.dt.hour < 12)", "window(out_degree, '1h')", "decay(degree, '5min')"]
)
def test_a_term_finer_than_the_step_is_refused(term):
    with pytest.raises(ValueError, match="step of 1 day"):
        rate(term, network(floored(memoryless(600, 30), "D")), choice="source").fit()


def test_a_stray_time_does_not_make_the_step_finer():
    edges = floored(memoryless(600, 30), "D")
    edges.loc[[7, 599], "time"] += pd.Timedelta("3723s")
    assert "step of 1 day" in " ".join(rate("1", network(edges), choice="source").fit().notes)


@pytest.mark.parametrize("choice", ["target", "pair"])
def test_lists_dated_by_year_show_no_memory(choice):
    rng = np.random.default_rng(0)
    rows = [(i, j, 2000 + i // 40) for i in range(400) for j in rng.permutation(30)[:3]]
    edges = pd.DataFrame(rows, columns=["source", "target", "time"])
    net = network(edges, bipartite=True, source_nodes=list(range(400)))
    assert net.ties == "lists"
    constant = rate("1", net, choice=choice).fit()
    n_at_risk = 30 * (400 if choice == "pair" else 1)
    assert np.exp(constant.params.iloc[0]) == pytest.approx(1200 / 10 / n_at_risk)
    fit = rate("log1p(window(degree, 2))", net, choice=choice).fit()
    assert abs(fit.tvalues.iloc[1]) < 3 and "each list" in " ".join(fit.notes)


@pytest.mark.parametrize("ties", ["random", "lists"])
def test_a_rate_on_whole_years_can_be_simulated_and_forecast(ties):
    edges = memoryless(100, 200).assign(time=2001 + np.arange(100) // 10)
    fit = rate("1", network(edges, ties=ties), choice="source").fit()
    assert 60 < fit.simulate(seed=0).n_edges < 140
    assert 5 < fit.forecast(2011, 2012, nrep=10, seed=0).attrs["volume"] < 15


def test_a_layer_of_the_same_day_is_not_seen():
    edges = floored(memoryless(600, 30), "D")
    net = network(edges, layers={"copy": edges})
    fit = rate("window(on(repeat, 'copy'), '1D')", net).fit()
    assert abs(fit.tvalues.iloc[1]) < 3


@pytest.mark.parametrize(
    ("term", "choice", "share", "holds"),
    [
        ("time.dt.hour == k", "source", 1 / 24, lambda e: e.time.dt.hour == e.source % 24),
        ("time.dt.hour == source_k", "pair", 1 / 24, lambda e: e.time.dt.hour == e.source % 24),
        (
            "(time.dt.hour + k + source_k) % 24 < 6",
            "pair",
            1 / 4,
            lambda e: (e.time.dt.hour + e.source + e.target) % 24 < 6,
        ),
        ("(age - k) % 5 < 1", "source", 1 / 5, lambda e: (e.days - e.source % 24) % 5 < 1),
    ],
)
def test_jumps_that_depend_on_the_node_have_the_closed_form(term, choice, share, holds):
    edges = memoryless(500, 10)
    nodes = pd.DataFrame({"k": np.arange(30) % 24, "arrival": START})
    period = {"start": START, "stop": START + pd.Timedelta("10D")}
    fit = rate(f"I(1 * ({term}))", network(edges, nodes=nodes), choice=choice, **period).fit()
    inside = holds(edges.assign(days=(edges["time"] - START) / pd.Timedelta("1D"))).sum()
    at_risk = 10 * 30 * (29 if choice == "pair" else 1)
    outside = np.log((500 - inside) / (1 - share) / at_risk)
    assert_allclose(fit.params, [outside, np.log(inside / share / at_risk) - outside], atol=1e-6)


def test_tied_events_share_their_rank_whatever_their_order():
    edges = floored(memoryless(400, 10, 6), "6h")
    llf = [
        rate("rank_recency(repeat)", network(own, nodes=list(range(6)), ties="ordered")).loglike(
            [0.0, 1.0]
        )
        for own in (edges, edges.sample(frac=1, random_state=0))
    ]
    assert llf[0] == pytest.approx(llf[1])


def test_too_little_memory_is_foreseen(monkeypatch):
    star = pd.DataFrame(
        {"source": np.arange(1, 3000), "target": 0, "time": np.arange(1, 3000) ** 0.5}
    )
    monkeypatch.setattr(relations, "spare_bytes", lambda: 1e8)
    with pytest.raises(ValueError, match=r"0\.1 GB of memory"):
        rate("common_receiver", network(star, nodes=list(range(3000)), bipartite=False)).fit()
