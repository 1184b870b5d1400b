"""Simulation from a fit, the parametric bootstrap and goodness of fit."""

import io
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import netchoice as nc
from netchoice.simulate import grow

exact = nc.ConditionalLogit.from_network
TRUTH = {"log_degree": 0.7, "fof": 1.5, "reciprocal": 3}
FORMULA = " + ".join(TRUTH)


@pytest.fixture(scope="module")
def net():
    """Dates with ties, text ids, and no arrivals, so that some edges are no choices."""
    nodes = pd.DataFrame({"arrival": np.maximum(np.arange(300) - 20, 0) * 8})
    edges = grow(FORMULA, TRUTH, nodes=nodes, edges=2400, seed=0).edges
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(edges["time"] // 3, "h")
    ids = {end: "n" + edges[end].astype(str) for end in ("source", "target")}
    return nc.TemporalNetwork(
        edges.assign(time=days, w=np.arange(2400), **ids), ties="simultaneous"
    )


@pytest.fixture(scope="module")
def fit(net):
    return exact(FORMULA, net).fit()


def close_to(refit, fit):
    return (abs(refit.params - fit.params) < 4 * refit.bse).all()


def test_a_replay_keeps_choosers_times_and_other_edges(net, fit):
    made = fit.simulate(seed=0)
    before, after = net.edges.sort_index(), made.edges.sort_index()
    assert_frame_equal(before.drop(columns="target"), after.drop(columns="target"))
    modelled = before.index.isin(fit.model.choices.edges.index)
    assert (~modelled).sum() > 20
    assert (before["target"] == after["target"])[~modelled].all()
    assert (before["target"] == after["target"])[modelled].mean() < 0.2
    again = nc.TemporalNetwork(after, ties="simultaneous")
    assert again.dropped == made.dropped
    refit = exact(FORMULA, made).fit()
    assert_allclose(exact(FORMULA, again).fit().llf, refit.llf, rtol=1e-12)
    assert close_to(refit, fit)
    assert_frame_equal(fit.simulate(seed=0).edges, made.edges)
    assert_frame_equal(pickle.loads(pickle.dumps(fit)).simulate(seed=0).edges, made.edges)
    assert_allclose(pickle.loads(pickle.dumps(refit)).model.loglike(refit.params), refit.llf)


def test_edges_before_the_period_stay_and_later_ones_are_drawn(net):
    period = {"start": "2021-01-10", "stop": "2021-01-20"}
    made = exact(FORMULA, net, **period).fit().simulate(seed=0)
    before, after = net.edges.loc[made.edges.index], made.edges
    moved = after["time"][before["target"] != after["target"]]
    assert len(moved) > 300
    assert moved.min() >= pd.Timestamp(period["start"])
    future = after["time"] >= period["stop"]
    assert future.sum() > 500 and (before["target"] == after["target"])[future].mean() < 0.2
    assert not after.duplicated(["source", "target"]).any()
    # A later edge that a drawn one has forestalled is left out, and counted.
    made = exact(FORMULA, net, among="degree < 9").fit().simulate(seed=0)
    assert not made.edges.duplicated(["source", "target"]).any()
    assert f"{net.n_edges - made.n_edges} given edges were left out" in repr(made)


def test_a_table_fit_needs_its_network(net, fit):
    tabled = nc.ConditionalLogit.from_formula(FORMULA, nc.build_choices(net, list(TRUTH))).fit()
    assert_frame_equal(tabled.simulate(0, network=net).edges, fit.simulate(0).edges)
    with pytest.raises(ValueError, match="pass the network"):
        tabled.simulate()
    with pytest.raises(ValueError, match="from_network"):
        tabled.parametric_bootstrap(2)


def test_a_mixture_is_replayed():
    classes = {"degree": "log_degree", "closure": nc.Process("1", among="fof")}
    shares = {"degree": 0.6, "closure": 0.4}
    net = grow(classes, {"degree:log_degree": 1}, shares=shares, nodes=1000, m=4, seed=0)
    fit = nc.MixtureLogit.from_network(classes, net).fit()
    assert close_to(nc.MixtureLogit.from_network(classes, fit.simulate(seed=1)).fit(), fit)
    assert (abs(fit.parametric_bootstrap(3, seed=0).draws - fit.params) < 4 * fit.bse).all().all()


def test_the_bootstrap_agrees_with_the_standard_errors(fit):
    result = fit.parametric_bootstrap(60, seed=0)
    assert_allclose(result.std, fit.bse, rtol=0.35)
    assert (abs(result.mean - fit.params) < 4 * fit.bse / np.sqrt(60)).all()
    few = [fit.parametric_bootstrap(4, seed=1, n_jobs=n_jobs).draws for n_jobs in (1, 2)]
    assert_allclose(*few, rtol=1e-9)


def test_node_effects_are_kept_in_a_replay_and_drawn_afresh_in_a_bootstrap(monkeypatch):
    nodes = pd.DataFrame({"f": np.random.default_rng(0).gamma(2, 0.5, 60)})
    options = {"nodes": nodes, "edges": 1500, "repeats": True, "fitness": "f", "seed": 0}
    net = grow("reciprocal", {"reciprocal": 1}, **options)
    fit = exact("reciprocal", net, node_effects="gamma").fit()

    def agreement(other):
        return net.edges["target"].value_counts().corr(other.edges["target"].value_counts())

    assert agreement(fit.simulate(seed=0)) > 0.8
    script, made = nc.simulate.plan.SimulationPlan, []
    play = script.simulate
    monkeypatch.setattr(script, "simulate", lambda *args: made.append(play(*args)) or made[-1])
    draws = fit.parametric_bootstrap(5, seed=0).draws
    assert abs(np.mean([agreement(other) for other in made])) < 0.3
    assert all(other.edges["target"].value_counts().std() > 10 for other in made)
    assert (abs(draws - fit.params) < 4 * fit.bse).all().all()


def test_sources_and_removals_are_replayed():
    nodes = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60)})
    models = {"source": ("x", {"x": 0.5}), "removal": ("x", {"x": -1})}
    net = grow("x", {"x": 0.3}, nodes=nodes, edges=1200, removals=700, seed=0, **models)
    fits = {choice: exact("x", net, choice=choice).fit() for choice in ("target", *models)}
    made = fits["target"].simulate(seed=1, source=fits["source"], removal=fits["removal"])
    assert (made.edges["source"] == net.edges["source"]).mean() < 0.1
    assert list(made.edges) == list(net.edges)
    assert not nc.TemporalNetwork(made.edges, nodes=net.nodes, end="end", ties="ordered").dropped
    for choice, fit in fits.items():
        assert close_to(exact("x", made, choice=choice).fit(), fit)
    with pytest.raises(NotImplementedError, match="alone"):
        fits["source"].simulate()
    with pytest.raises(ValueError, match="choice='source'"):
        fits["target"].simulate(source=fits["removal"])


def test_the_observed_curves_are_those_of_networkx(net, fit):
    curves = nc.goodness_of_fit(fit, 2, seed=0).curves["observed"]
    for n, value in curves["clustering"].items():
        graph = nx.from_pandas_edgelist(net.edges[: int(n)], create_using=nx.DiGraph)
        assert_allclose(value, nx.transitivity(graph.to_undirected()))
        assert_allclose(curves["reciprocity"][n], nx.reciprocity(graph))
    degree = np.array([d for _, d in graph.in_degree])
    assert_allclose(curves["degree"], [(degree >= k).mean() for k in curves["degree"].index])
    table = nc.build_choices(net, ["age"], negatives=1, seed=0).query("chosen == 1")
    assert_allclose(curves["age"], [(table["age"] <= age).mean() for age in curves["age"].index])


def test_a_model_that_lacks_a_mechanism_fails_on_it(net, fit):
    wrong = nc.goodness_of_fit(exact("1", net).fit(), 39, seed=0)
    assert_allclose(wrong.pvalues[["degree", "clustering", "reciprocity"]], 1 / 40)
    right = nc.goodness_of_fit(fit, 39, seed=0)
    assert (right.pvalues > 1 / 40).all()
    figure = wrong.plot()
    assert [ax.get_title() for ax in figure.axes][1] == "Clustering (p = 0.025)"
    drawn = figure.axes[1].lines[-1].get_ydata()
    assert_allclose(drawn, wrong.curves.loc["clustering", "observed"])
    figure.savefig(io.BytesIO())
    pyplot.close(figure)


def test_outside_links_have_only_degrees_and_ages():
    fit = exact("log_degree + age", nc.simulate.pa_rd(8, seed=0)).fit()
    assert list(nc.goodness_of_fit(fit, 3, seed=0).pvalues.index) == ["degree", "age"]
