"""Estimates by period, against one fit with a term for each period."""

import numpy as np
import pandas as pd
import pytest
from event_simulators import friendships, messages
from scipy import stats

import netchoice as nc

exact = nc.ConditionalLogit.from_network


@pytest.fixture(scope="module")
def net():
    return messages(0, lambda i, t: (0.5, 1.0 + 1.5 * (t > 1000)), n=60, n_events=1500)


@pytest.fixture(scope="module")
def fit(net):
    return exact("x + repeat", net).fit()


@pytest.mark.parametrize("groups", [None, "source", ["source", "block"]])
def test_periods_are_one_fit_with_interactions(net, groups):
    edges = net.edges.assign(block=net.edges["time"] % 40, n=net.edges["time"] % 3)
    net = nc.TemporalNetwork(edges, nodes=net.nodes, repeats=True)
    options = (
        {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
        if groups
        else {"cov_type": "nonrobust"}
    )
    periods = nc.by_period(exact("x + repeat", net, freq_weights="n").fit(**options), [400, 1001])

    table = nc.build_choices(net, ["x", "repeat"]).merge(edges[["time", "block", "n"]])
    number = np.digitize(table["time"], [400, 1001])
    columns = {f"{c}{p}": table[c] * (number == p) for p in range(3) for c in ("x", "repeat")}
    whole = nc.ConditionalLogit.from_formula(
        " + ".join(columns), table.assign(**columns), freq_weights="n"
    ).fit(**options)
    frame = periods.summary_frame()
    np.testing.assert_allclose(frame["coef"], whole.params, atol=1e-6)
    np.testing.assert_allclose(frame["bse"], whole.bse, rtol=0.03 if groups else 1e-5)
    assert periods.spans.to_numpy().tolist() == [[1, 399, 399], [400, 1000, 601], [1001, 1500, 500]]
    # The joint fit also corrects for its number of parameters.
    small = (whole.nobs - 1) / (whole.nobs - 6) if groups else 1
    for name, terms in {"x": ["x"], "repeat": ["repeat"], "all terms": ["x", "repeat"]}.items():
        test = whole.wald_test(", ".join(f"{t}0 = {t}1 = {t}2" for t in terms), scalar=True)
        statistic, df, pvalue = periods.test.loc[name]
        assert (statistic, df) == pytest.approx((test.statistic * small, 2 * len(terms)), rel=1e-5)
        assert (
            pvalue > stats.chi2.sf(statistic, df)
            if groups
            else pvalue == pytest.approx(test.pvalue)
        )


def test_the_term_that_changed_is_found(fit):
    periods = nc.by_period(fit, 3)
    assert periods.spans["nobs"].tolist() == [500, 500, 500]
    assert periods.test.loc["repeat", "pvalue"] < 1e-6 < 0.001 < periods.test.loc["x", "pvalue"]
    assert "Tests of no change" in repr(periods)


def test_choices_with_one_time_stay_together(net):
    edges = net.edges.assign(time=np.digitize(net.edges["time"], [100, 200, 300]))
    fit = exact("x", nc.TemporalNetwork(edges, nodes=net.nodes, repeats=True)).fit()
    assert nc.by_period(fit, 3).spans["nobs"].tolist() == [199, 100, 1201]
    with pytest.raises(ValueError, match="only 4 times"):
        nc.by_period(fit, 5)


def test_a_period_keeps_the_choice_and_the_constraints():
    net = friendships(1, n=25, n_events=900)
    formula, held = "reciprocal + same_x", {"fixed": {"same_x": -0.6}}
    periods = nc.by_period(exact(formula, net, choice="removal").fit(**held), [500])
    late = exact(formula, net, choice="removal", start=500).fit(**held)
    pd.testing.assert_series_equal(periods.fits[1].params, late.params)
    assert periods.test["df"].tolist() == [1, 0, 1]


def test_the_shares_of_a_mixture_have_one_degree_of_freedom_less(net):
    fit = nc.MixtureLogit.from_network({"any": "1", "again": nc.Process("1", "repeat")}, net).fit()
    test = nc.by_period(fit, 3).test
    assert test["df"].tolist() == [2, 2, 2]
    assert test["statistic"].tolist() == pytest.approx([test["statistic"].iloc[0]] * 3)


@pytest.mark.parametrize("unit", [None, "D"])
def test_the_plot_shows_the_estimates(net, unit):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    if unit:
        edges = net.edges.assign(time=pd.to_datetime(net.edges["time"], unit=unit, utc=True))
        net = nc.TemporalNetwork(edges, nodes=net.nodes[["x"]], repeats=True)
    periods, ax = nc.by_period(exact("x + repeat", net).fit(), 3), figure.subplots()
    assert periods.plot("repeat", ax=ax) is figure
    rows = periods.summary_frame().xs("repeat", level="term")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), rows["coef"])
    intervals = np.array(ax.collections[1].get_segments())[:, :, 1]
    np.testing.assert_allclose(intervals, rows[["lower", "upper"]])
    with pytest.raises(ValueError, match="Did you mean 'repeat'"):
        periods.plot(["repaet"], ax=ax)


@pytest.mark.parametrize(
    ("periods", "message"),
    [
        (1, "2 to 200"),
        (2004, "times in a list"),
        ("30D", "a number or a list"),
        ([900, 400], "no choice from 900 to 400"),
        ([0, 400], "no choice from the start to 0"),
    ],
)
def test_bad_periods(fit, periods, message):
    with pytest.raises(ValueError, match=message):
        nc.by_period(fit, periods)


def test_a_fit_to_a_table_is_refused(net):
    fit = nc.ConditionalLogit.from_formula("x", nc.build_choices(net, ["x"], stop=50)).fit()
    with pytest.raises(ValueError, match="from_network"):
        nc.by_period(fit)


@pytest.mark.parametrize("effects", ["gamma-profile", "fixed"])
def test_each_period_has_node_effects_of_its_own(net, effects):
    def fitted(**period):
        return exact("repeat", net, node_effects=effects, **period).fit(cov_type="nonrobust")

    periods, apart = nc.by_period(fitted(), [1001]), [fitted(stop=1001), fitted(start=1001)]
    for found, expected in zip(periods.fits, apart, strict=True):
        np.testing.assert_allclose([found.params, found.bse], [expected.params, expected.bse], 1e-5)
    change = apart[1].params - apart[0].params
    statistic = change**2 / (apart[0].bse ** 2 + apart[1].bse ** 2)
    assert periods.test.loc["repeat", "statistic"] == pytest.approx(statistic["repeat"], rel=1e-4)
    by_chooser = nc.by_period(exact("repeat", net, node_effects=effects).fit(), [1001])
    assert by_chooser.test.loc["repeat", "pvalue"] < 1e-3
