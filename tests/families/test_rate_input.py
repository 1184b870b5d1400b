"""Rates on data that could mislead them: other units, narrow terms, mere order and ties."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netchoice as nc

START = pd.Timestamp("2024-01-01")


def messages(n=3000, days=30):
    rng = np.random.default_rng(0)
    source = rng.integers(10, size=n)
    time = START + pd.to_timedelta(np.sort(rng.integers(days * 86_400_000, size=n)), "ms")
    target = (source + rng.integers(1, 10, size=n)) % 10
    return pd.DataFrame(
        {"source": source, "target": target, "time": time, "sign": rng.choice([-1, 1], n)}
    )


def network(edges, **options):
    nodes = pd.DataFrame({"team": np.arange(10) % 2})
    return nc.TemporalNetwork(edges, nodes=nodes, roster=True, repeats=True, **options)


def rate(formula, net, **options):
    return nc.EventRate.from_network(formula, net, **options).fit()


def test_a_fit_refuses_a_network_in_another_unit_if_that_matters():
    days, hours = (network(messages(300), time_unit=unit) for unit in ("days", "hours"))
    table = nc.build_choices(days, ["since_sent"])
    fits = [nc.ConditionalLogit.from_network(f, days).fit() for f in ("since_sent", "since_repeat")]
    fits += [
        rate("repeat", days),
        nc.ConditionalLogit.from_formula("chosen ~ since_sent", table).fit(),
    ]
    fits[0].remove_data()
    message = "unit of time is the day, and this network's is the hour.*time_unit='day'"
    for fit in fits:
        with pytest.raises(ValueError, match=message):
            fit.evaluate(hours)
        with pytest.raises(ValueError, match=message):
            fit.top_k(1, "2024-01-20", network=hours)
        fit.evaluate(network(messages(300), time_unit="day"))
    with pytest.raises(ValueError, match=message):
        rate("1", hours, choice="source").simulate(target=fits[1])
    fit = nc.ConditionalLogit.from_network("decay(degree, '2D')", days).fit()
    assert_allclose(fit.evaluate(hours), fit.evaluate())


@pytest.mark.parametrize(
    ("term", "minutes"),
    [("time.dt.minute == 0", 730 * 24), ("(time.dt.minute == 0) & (time.dt.hour == 9)", 730)],
)
def test_a_minute_that_recurs_for_years_has_its_own_rate(term, minutes):
    edges, stop = messages(6000, 730), START + pd.Timedelta(days=730)
    n = eval(term, {"time": edges["time"]}).sum()
    fit = rate(f"I({term})", network(edges), choice="source", start=START, stop=stop)
    assert fit.params.iloc[1] == pytest.approx(
        np.log(n / minutes * (730 * 1440 - minutes) / (6000 - n))
    )


def test_a_lone_minute_with_an_event_is_seen():
    edges = messages(300, 7300)
    first = edges["time"][100].floor("min")
    last = first + pd.Timedelta(minutes=1)  # noqa: F841
    fit = nc.EventRate.from_network(
        "I((time >= first) & (time < last))", network(edges), choice="source"
    ).fit()
    others = np.ptp(edges["time"]) / pd.Timedelta(minutes=1) - 1
    assert fit.params.iloc[1] == pytest.approx(np.log(others / 299))


def test_a_term_that_jumps_too_often_is_refused(monkeypatch):
    monkeypatch.setattr("netchoice.sums.time.breakpoints.FINEST", 2**19)
    with pytest.raises(ValueError, match="jumps or turns too often"):
        rate("I(time.dt.second == 0)", network(messages(300, 730)), choice="source")


def test_numbers_of_rows_are_no_times_even_with_gaps():
    edges = messages(300).assign(time=np.arange(300) + 1)
    for own in (edges[edges["source"] != 3], edges[::2]):
        with pytest.raises(ValueError, match="an order but no rate"):
            rate("repeat", network(own))
    waits = np.random.default_rng(0).geometric(0.1, 300)
    assert rate("repeat", network(edges.assign(time=waits.cumsum()))).nobs == 300


def test_a_shift_among_tied_events_names_its_seed():
    net = network(messages(300).assign(time=lambda f: f["time"].dt.floor("h")), seed=7)
    assert any("seed=7" in note for note in rate("shift('AB-XA')", net).notes)


def test_a_condition_may_join_events_and_pairs_either_way():
    net = network(messages(300))
    a, b = (
        rate("repeat", net, among=f"(event_sign < 0) {word} (same_team == 1)")
        for word in ("&", "and")
    )
    assert (a.nobs, a.llf) == (b.nobs, b.llf)
    with pytest.raises(ValueError, match="Did you mean 'event_sign'"):
        rate("repeat", net, among="sign < 0")


def test_a_period_without_events_is_scored():
    fit = rate("same_team", network(messages(300)))
    found = fit.evaluate(start="2024-03-01", stop="2024-03-11")
    expected = 10 * np.exp(fit.params.cumsum()) @ [50, 40]
    assert_allclose(found, [0, expected, -expected, 900])


def test_a_network_shows_its_groups_and_an_empty_layer():
    edges = messages(300)
    text = repr(network(edges, within="team", layers={"none": "sign > 5"}))
    assert f"team, with {((edges['source'] - edges['target']) % 2).sum()} edges between" in text
    assert "The layer 'none' is empty" in text
