"""Forecasts against known truths, and against networks whose future has been changed."""

import numpy as np
import pandas as pd
import pytest
from conftest import DATA
from scipy import stats

import netchoice as nc
from netchoice.inference.forecast.misfit import Misfit, Simulated

pytestmark = pytest.mark.slow
fit_of = nc.ConditionalLogit.from_network
FORMULA = "log_degree + x + np.log1p(age)"


def links(net, start, stop, end="target"):
    return net.edges.query("@start <= time < @stop")[end].value_counts()


@pytest.fixture(scope="module")
def shoppers():
    """Each choice picks j with the probability p[j], whatever went before."""
    goods = pd.DataFrame({"x": np.linspace(-1, 1, 40)})
    net = nc.simulate.grow("x", {"x": 1}, nodes=goods, edges=4000, outside=True, seed=0)
    return net, np.exp(goods["x"]) / np.exp(goods["x"]).sum()


def test_simulate_keeps_the_real_past(growing):
    fit = fit_of(FORMULA, growing).fit()
    real, again = growing.edges, fit.simulate(0, start=70).edges
    early = real["time"] < 70
    pd.testing.assert_frame_equal(again[early], real[early])
    assert (again["target"] != real["target"])[~early].mean() > 0.5
    late = fit_of(FORMULA, growing, start=70).fit(fixed=fit.params.to_dict())
    pd.testing.assert_frame_equal(late.simulate(0).edges, again)
    with pytest.raises(ValueError, match=r"use fit\.forecast"):
        fit.simulate(start=1000)


@pytest.mark.parametrize("model", [nc.EventRate, nc.ConditionalLogit])
def test_so_do_rates_and_pairs(chat, model):
    again = model.from_network("same_team", chat, choice="pair").fit().simulate(0, start=80).edges
    real = chat.edges
    np.testing.assert_array_equal(again.query("time < 80"), real.query("time < 80"))
    assert not np.array_equal(again.query("time >= 80"), real.query("time >= 80"))


def test_a_multinomial_future(shoppers):
    net, p = shoppers
    fit = fit_of("x", net).fit(fixed={"x": 1})
    found = fit.forecast(stop=5001, volume=2000, nrep=200).sort_index()
    assert found.attrs["volume"] == 2000
    assert found["expected"].sum() == pytest.approx(2000)
    np.testing.assert_allclose(found["expected"], 2000 * p, rtol=0.08)
    ends = stats.binom(2000, p).ppf([[0.05], [0.95]])
    assert np.mean(found["upper"] - found["lower"]) == pytest.approx(
        np.diff(ends.T).mean(), rel=0.2
    )
    assert found["recent"].to_dict() == links(net, 3001, 4001).to_dict()
    assert fit.forecast(stop=4501, nrep=2).attrs["volume"] == 500


def test_doubt_about_the_estimates_widens_the_intervals(shoppers):
    model = fit_of("x", shoppers[0], start=3900)
    free = model.fit()
    known = model.fit(fixed=free.params.to_dict())
    widths = [
        np.ptp(own.forecast(stop=4021, volume=20000, nrep=20).iloc[0][["lower", "upper"]])
        for own in (free, known)
    ]
    assert widths[0] > 1.5 * widths[1]


def test_what_a_model_lacks_shows_in_the_forecast(shoppers):
    net, p = shoppers
    found = fit_of("1", net).fit().forecast(stop=5001).sort_index()
    assert found.attrs["misfit"]["weight"] > 0.7
    assert np.corrcoef(found["expected"], p)[0, 1] > 0.9
    assert (1000 * p).between(found["lower"], found["upper"]).mean() > 0.85


def test_misfit_is_recovered():
    rng = np.random.default_rng(0)
    mean, recent = rng.gamma(2, 4, (2, 20000))
    simulated, truth = Simulated(mean, mean, recent, recent, 100), Misfit(0.3, 0.8, 0.1)
    mu = 0.7 * mean + 0.3 * recent * mean.sum() / recent.sum()
    extra = 0.8 * mu + 0.1 * mu**2
    observed = rng.poisson(rng.gamma(mu**2 / extra, extra / mu))
    np.testing.assert_allclose(Misfit.of(simulated, observed, 1.0), truth, rtol=0.15)


@pytest.mark.parametrize("effects", [None, "gamma-profile"])
@pytest.mark.parametrize("arrivals", [True, False])
def test_no_edge_from_start_on_is_read(papers, effects, arrivals):
    edges, nodes = papers.edges, papers.nodes[["x", "arrival"] if arrivals else ["x"]]
    late = edges["time"] >= 8
    other = edges.assign(target=edges["target"].where(~late, edges["source"] % 7))
    found = []
    for own in (edges, other, edges[~late]):
        net = nc.TemporalNetwork(own, nodes=nodes, layers={"old": own[::2]}, ties="lists")
        formula = "standardize(log_degree) + x + on(has_degree, 'old')"
        found.append(fit_of(formula, net, node_effects=effects).fit().forecast(8, 11, nrep=6))
    pd.testing.assert_frame_equal(found[0], found[1])
    pd.testing.assert_frame_equal(found[0], found[2])
    assert set(found[0].index) <= set(papers.nodes.query("arrival < 8").index)


def test_newcomers_take_their_share(growing):
    fit = fit_of("1", growing).fit()
    found = fit.forecast(60, 100, nrep=200)
    # At time t there are t + 8 candidates, of which 68 came before the forecast.
    assert found["expected"].sum() == pytest.approx(3 * (68 / np.arange(68, 108)).sum(), rel=0.02)


@pytest.mark.parametrize("volume", [1, 25, 90, 333])
def test_any_volume_is_met(papers, volume):
    assert (
        fit_of(FORMULA, papers).fit().forecast(8, 11, volume=volume, nrep=3).attrs["volume"]
        == volume
    )


def test_the_workers_do_not_matter(papers):
    fit = fit_of(FORMULA, papers).fit()
    one, two = (fit.forecast(stop=15, nrep=6, n_jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(one, two)
    assert not one.equals(fit.forecast(stop=15, nrep=6, seed=1))


def test_a_rate_forecasts_and_gives_a_volume(chat):
    rate = nc.EventRate.from_network("x", chat, choice="target").fit()
    each = 10 * np.exp(rate.params["Intercept"] + rate.params["x"] * chat.nodes["x"])
    found = rate.forecast(100, 110, nrep=60)
    assert found.attrs["volume"] == pytest.approx(each.sum(), rel=0.1)
    assert np.corrcoef(found["expected"][each.index], each)[0, 1] > 0.9
    twice = rate.model.fit(fixed=(rate.params + np.array([np.log(2), 0])).to_dict())
    found = fit_of("x", chat).fit().forecast(100, 110, volume=twice, nrep=40)
    assert found.attrs["volume"] == pytest.approx(2 * each.sum(), rel=0.1)


def _kinds():
    people = pd.DataFrame({"x": np.linspace(-1, 1, 60), "room": np.arange(60) % 2})
    people["arrival"] = np.maximum(np.arange(60) - 20, 0) * 7
    days = pd.DataFrame({"time": pd.date_range("2020-01-01", periods=300, tz="Europe/Paris")})
    leaving = people.assign(gone=np.where(people.index % 5 == 0, people["arrival"] + 60, np.nan))
    return {
        "bipartite": ({"nodes": people, "source_nodes": people}, {}),
        "undirected": ({"nodes": people, "directed": False}, {}),
        "undirected pairs": ({"nodes": people, "directed": False}, {"choice": "pair"}),
        "groups": ({"nodes": people, "within": "room", "repeats": True}, {}),
        "departures": ({"nodes": leaving, "departure": "gone"}, {}),
        "among": ({"nodes": people}, {"among": "x > -0.5"}),
        "dates": ({"nodes": people[["x"]], "edges": days}, {}),
    }


@pytest.mark.parametrize("kind", _kinds())
def test_each_kind_of_network(kind):
    options, fitted = _kinds()[kind]
    net = nc.simulate.grow("x", {"x": 1.5}, **{"edges": 300} | options, seed=0)
    start, stop = net.edges["time"].iloc[[-60, -1]]
    found = fit_of("x", net, **fitted).fit().forecast(start, stop, nrep=10)
    ends = ["target"] if net.directed else ["source", "target"]
    real = pd.concat([links(net, start, stop, end) for end in ends]).groupby(level=0).sum()
    real = real.reindex(found.index, fill_value=0)
    assert found["expected"].sum() == pytest.approx(real.sum(), rel=0.3)
    assert real.between(found["lower"], found["upper"]).mean() > 0.85
    if kind == "departures":
        assert not found["expected"][net.nodes.query("gone <= @start").index].any()


def test_a_mixture(chat):
    classes = {"team": nc.Process("1", among="same_team"), "any": "x"}
    found = nc.MixtureLogit.from_network(classes, chat).fit().forecast(80, 100, nrep=20)
    assert np.corrcoef(found["expected"], chat.nodes["x"][found.index])[0, 1] > 0.7


def test_a_short_past_warns_that_there_was_no_trial(papers):
    with pytest.warns(UserWarning, match="take the model as true"):
        fit_of("x", papers).fit().forecast(2, 3, nrep=3)


def test_refusals(growing):
    fit = fit_of("x", growing).fit()
    table = nc.ConditionalLogit.from_formula("x", nc.build_choices(growing, ["x"])).fit()
    for words, call in [
        ("stop=", lambda: fit.forecast(50)),
        ("must be after its start", lambda: fit.forecast(50, 50)),
        ("needs a past", lambda: fit.forecast(-5, 50)),
        ("stop= must be a time", lambda: fit.forecast(50, np.inf)),
        ("whole number", lambda: fit.forecast(50, 60, volume=True)),
        (
            "before its start, here 40",
            lambda: fit_of("x", growing, start=50).fit().forecast(40, 60),
        ),
        ("whole number", lambda: fit.forecast(50, 60, volume=2.5)),
        ("EventRate", lambda: fit.forecast(50, 60, volume=fit)),
        ("up to 20,000,000 edges", lambda: fit.forecast(50, 10**12)),
        ("up to 20,000,000 edges", lambda: fit.forecast(50, 60, volume=10**12)),
        ("from_network", lambda: table.forecast(50, 60)),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("step", ["YS", "MS"])
def test_dates_by_year_or_month_count_as_numbers_do(papers, step, zone):
    dates = pd.Series(pd.date_range("2004-01-01", periods=16, freq=step, tz=zone))
    nodes = papers.nodes.assign(arrival=lambda own: own["arrival"].map(dates))
    dated = nc.TemporalNetwork(papers.edges[["source", "target"]], nodes=nodes, ties="lists")
    ours, theirs = (fit_of("log_degree + x", net).fit() for net in (dated, papers))
    for start, stop in [(8, 9), (9, 10), (9, 11), (7, 10), (None, 15), (14, 15)]:
        a = ours.forecast(start and dates[start], dates[stop], nrep=4)
        b = theirs.forecast(start, stop, nrep=4)
        assert a.attrs["volume"] == b.attrs["volume"]
        pd.testing.assert_series_equal(a["recent"].sort_index(), b["recent"].sort_index())


def test_the_time_between_the_last_edge_and_the_start_is_simulated(growing):
    fit = fit_of("1", growing).fit()
    found = fit.forecast(140, 160, nrep=200)
    assert found.attrs["volume"] == 60
    assert found["recent"].sum() == 60
    assert found["expected"].sum() == pytest.approx(3 * (120 / np.arange(148, 168)).sum(), rel=0.03)


def test_a_node_that_is_about_to_leave_owes_nothing_to_its_past():
    people = pd.DataFrame(
        {"arrival": 0, "gone": [501] + [np.nan] * 19, "f": np.linspace(5, 0.2, 20)}
    )
    options = {"nodes": people, "departure": "gone", "fitness": "f", "repeats": True}
    found = (
        fit_of("1", nc.simulate.grow("1", {}, edges=800, **options, seed=0))
        .fit()
        .forecast(500, 700, nrep=20)
    )
    assert found.attrs["misfit"]["weight"] > 0.5
    assert found.loc[0, "expected"] <= 1
    people.loc[0, "gone"] = 690
    net = nc.simulate.grow("1", {}, edges=800, **options, seed=0)
    found = fit_of("1", net).fit().forecast(500, 700, nrep=20)
    assert found.loc[0, "expected"] > 0.7 * found.loc[0, "recent"]


def test_edges_go_on_ending():
    from netchoice.network.derived.rebuild import before, parts_of
    from netchoice.simulate.future import _with_ends

    rng = np.random.default_rng(0)
    time = np.sort(rng.uniform(0, 30, 20000))
    edges = pd.DataFrame({"time": time, "end": time + rng.exponential(3, 20000)})
    net = nc.simulate.grow("1", {}, nodes=50, edges=edges, end="end", repeats=True, seed=0)
    past = before(net, 25.0)
    known = parts_of(past)[1]
    left = _with_ends(past, known, 25.0, rng).end[np.isinf(known.end)] - 25
    assert left.min() >= 0
    assert np.median(left) == pytest.approx(3 * np.log(2), rel=0.1)


def test_a_node_that_was_cited_ahead_of_its_arrival_is_left_out(papers):
    nodes = papers.nodes.assign(era=lambda own: own["team"].where(own["arrival"] < 9, "new"))
    early = pd.DataFrame({"source": [60], "target": [119]})
    net = nc.TemporalNetwork(pd.concat([papers.edges[["source", "target"]], early]), nodes=nodes)
    assert 119 not in fit_of("era", net, stop=9).fit().forecast(9, 12, nrep=2).index


@pytest.mark.parametrize(
    "dates",
    [
        pd.date_range("2020-01-01", periods=60, freq="ME"),
        pd.date_range("2020-01-01", periods=60, freq="QS") + pd.Timedelta(days=14),
        pd.date_range("1970-01-01", periods=60, freq="YE", tz="Europe/Paris"),
        np.arange(60) / 10,
        2000 + np.arange(60) / 12,
        (2000 + np.arange(60) / 12).round(2),
    ],
    ids=["month ends", "quarters", "year ends", "tenths", "twelfths", "rounded"],
)
def test_each_date_of_a_period_has_its_edges(chat, dates):
    edges = chat.edges.assign(time=dates[np.arange(400) // 10])
    fit = fit_of(
        "x", nc.TemporalNetwork(edges, nodes=chat.nodes[["x"]], repeats=True, roster=True)
    ).fit()
    for start, n in [(36, 3), (37, 1), (38, 1), (39, 2), (None, 3), (41, 1), (45, 4)]:
        found = fit.forecast(start and dates[start], dates[(start or 40) + n], nrep=2)
        assert found.attrs["volume"] == found["recent"].sum() == 10 * n
    assert fit.forecast(dates[45], dates[47], volume=33, nrep=2).attrs["volume"] == 33
    if dates.dtype.kind == "M":
        eve = dates[42] - pd.Timedelta(days=1)
        assert fit.forecast(dates[40], eve, nrep=2).attrs["volume"] == 20


def test_edges_outside_the_model_keep_the_volume():
    net = nc.read_network(DATA / "example-messages.csv", nodes=DATA / "example-people.csv")
    fit = nc.ConditionalLogit.from_network("log1p(degree)", net, among="same_team").fit()
    usual, busy = (
        fit.forecast("2024-10-01", "2024-11-01", volume=volume, nrep=6, seed=0)
        for volume in (None, 350)
    )
    assert busy.attrs["volume"] == pytest.approx(350, rel=0.03)
    assert usual.attrs["misfit"]["weight"] == busy.attrs["misfit"]["weight"]


def test_a_period_of_days_follows_a_change_of_the_clocks(chat):
    days = pd.date_range("2024-02-25", periods=40, tz="Europe/Paris")
    net = nc.TemporalNetwork(chat.edges.assign(time=days.repeat(10)), repeats=True)
    fit = nc.ConditionalLogit.from_network("log1p(degree)", net).fit()
    for start, stop in (("2024-03-28", "2024-04-03"), ("2024-04-02", "2024-04-08")):
        coming = fit.forecast(start, stop, nrep=2, seed=0)
        assert coming["recent"].sum() == coming.attrs["volume"] == 60
