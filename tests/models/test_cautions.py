"""Intervals on the right scale, and what a summary tells of a fit beyond its table."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary2 import summary_col

import netchoice as nc

exact, grow = nc.ConditionalLogit.from_network, nc.simulate.grow


@pytest.fixture(scope="module")
def net():
    return grow("log1p(degree) + fof", {"log1p(degree)": 0.7, "fof": 1}, nodes=200, m=4, seed=0)


def said(fit, words):
    return [note for note in fit.notes if words in note]


def test_intervals_stay_in_range(net):
    classes = {"pa": nc.specs.pa() + "I(age < 9)", "closure": nc.Process("1", "fof")}
    fit = nc.MixtureLogit.from_network(classes, net).fit(cov_type="nonrobust")
    (A, b, *shares), z = fit.params, np.array([-1.959964, 1.959964])
    expected = [np.exp(np.log(A) + z * fit.bse.iloc[0] / A), b + z * fit.bse.iloc[1]]
    expected += [
        special.expit(special.logit(s) + z * fit.bse.iloc[2] / s / (1 - s)) for s in shares
    ]
    assert_allclose(fit.conf_int(), expected, rtol=1e-6)
    assert f"{expected[0][1]:.3f}" in str(fit.summary())
    fit.remove_data()
    assert_allclose(copy.deepcopy(fit).conf_int(), expected, rtol=1e-6)
    lonely = nc.build_choices(net, "fof").groupby("choice")["fof"].max().eq(0).sum()
    assert said(fit, f"'closure' had no candidate of its own in {lonely} of {fit.nobs}")


def test_choosers_with_tastes_of_their_own_call_for_clusters(net):
    nodes = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60)})
    tastes = {"spec": {"a": "x", "b": "x"}, "params": {"a:x": 2, "b:x": -1}, "by": "source"}
    mixed = grow(
        **tastes, shares={"a": 0.5, "b": 0.5}, nodes=nodes, edges=1500, repeats=True, seed=0
    )
    model = exact("x", mixed)
    assert model.fit().bse["x"] > 2 * model.fit(cov_type="nonrobust").bse["x"]
    table = nc.build_choices(mixed, "x")
    assert_allclose(nc.ConditionalLogit.from_formula("x", table).fit().bse, model.fit().bse)
    own_table = nc.ConditionalLogit.from_formula(
        "x", pd.DataFrame(table[["choice", "chosen", "source", "x"]].to_dict("list"))
    )
    assert said(own_table.fit(), "cov_type='chooser'")
    named = own_table.fit(cov_type="chooser", cov_kwds={"groups": "source"})
    assert_allclose(named.bse, model.fit().bse)


def test_free_effects_beside_past_links(net):
    assert said(
        exact("log1p(degree)", net, node_effects="fixed").fit(), "past links, here 'degree'"
    )
    assert not said(exact("log1p(age)", net, node_effects="fixed").fit(), "past links")
    assert not said(exact("log1p(degree)", net, node_effects="gamma").fit(), "past links")


def test_an_estimate_without_a_p_value_has_no_stars(net):
    fit = exact("log1p(degree) + fof", net).fit(fixed={"fof": 1.2345})
    assert np.isnan(fit.pvalues["fof"])
    gazer = Stargazer([fit])
    for text in (gazer.render_latex(), gazer.render_html(), str(summary_col([fit], stars=True))):
        held, free = (next(x for x in text.split("\n") if name in x) for name in ("fof", "degree"))
        assert "1.23" in held and "*" not in held and "***" in free


@pytest.mark.filterwarnings("ignore::netchoice.BoundaryWarning")
def test_a_power_law_that_runs_to_the_exponential():
    net = nc.simulate.pa_rd(10, beta=1.5, seed=0)
    power, plain = (
        exact(nc.specs.pa_rd(decay), net, node_effects="gamma-profile").fit()
        for decay in ("power", "exponential")
    )
    theta, error = plain.params["theta"], plain.bse["theta"]
    assert said(power, f"the exponential, with a lifetime of {theta:.4g} (std err {error:.3g})")
    assert_allclose(nc.lifetime(power), nc.lifetime(plain), rtol=1e-4)
    assert not said(plain, "decay")


@pytest.mark.filterwarnings("ignore::netchoice.BoundaryWarning")
def test_a_decay_that_vanishes():
    net = grow("log1p(age)", {"log1p(age)": 0.5}, nodes=100, m=3, seed=0)
    fit = exact(nc.Utility("-age / theta", positive="theta"), net).fit()
    assert said(fit, "nothing decays") and nc.lifetime(fit)["estimate"] == np.inf


def test_fitness_intervals_cover_where_the_spread_is_weak():
    covered = []
    for seed in range(12):
        truth = pd.Series(np.random.default_rng(seed).gamma(40, 1 / 40, 150))
        net = grow("1", nodes=150, m=4, fitness=truth, seed=seed)
        effects = exact("1", net, node_effects="gamma-profile").fit().node_effects
        covered.append(truth.between(effects["lower"], effects["upper"]).mean())
    assert np.mean(covered) > 0.92 and min(covered) > 0.7
