"""Gamma effects of nodes without an arrival time, and the fitnesses that simulations draw."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from statsmodels.tools.numdiff import approx_fprime

import netchoice as nc

exact, grow = nc.ConditionalLogit.from_network, nc.simulate.grow
DEGREE = "log1p(degree)"


def grown(n_nodes, n_edges, seed=0):
    fitness = pd.Series(np.random.default_rng(seed).gamma(2, 0.5, n_nodes))
    return grow(DEGREE, {DEGREE: 0.7}, nodes=n_nodes, edges=n_edges, fitness=fitness, seed=seed)


def bare(net):
    return nc.TemporalNetwork(
        net.edges[["source", "target", "time"]].assign(time=lambda e: e["time"] ** 0.9)
    )


@pytest.fixture(scope="module")
def small():
    return bare(grown(60, 400))


@pytest.mark.slow
def test_a_bare_edge_list_gives_the_exponent():
    fits = [
        exact(DEGREE, bare(grown(1500, 15_000, seed)), node_effects="gamma").fit()
        for seed in range(3)
    ]
    assert np.mean([fit.params.iloc[0] for fit in fits]) == pytest.approx(0.7, abs=0.05)
    assert list(fits[0].params.index) == [DEGREE] and fits[0].df_model == 3
    assert "without an arrival time" in " ".join(fits[0].notes)


def test_a_rate_has_the_integral_over_each_nodes_own_prior(small):
    model = nc.EventRate.from_network("1", small, choice="target", node_effects="gamma")
    fit, edges = model.fit(), small.edges
    entry = edges.melt("time").sort_values("time", kind="stable").drop_duplicates("value")
    entry = entry.set_index("value")
    later = edges[edges["time"].to_numpy() > entry["time"][edges["target"]].to_numpy()]
    count = later["target"].value_counts().reindex(entry.index, fill_value=0)
    exposure, rank = edges["time"].max() - entry["time"], (entry["time"].rank() - 0.5) / len(entry)

    def surprise(point):
        intercept, slope, a = *point[:2], np.exp(point[2])
        shape, inverse_scale = (
            a + (entry["variable"] == "target"),
            a * np.exp(-slope * (2 * rank - 1)),
        )
        log = (
            special.gammaln(shape + count) - special.gammaln(shape) + shape * np.log(inverse_scale)
        )
        log += count * intercept - (shape + count) * np.log(
            inverse_scale + np.exp(intercept) * exposure
        )
        return -log.sum()

    best = optimize.minimize(surprise, [-3, 0, 0], method="Nelder-Mead", tol=1e-9)
    assert fit.llf == pytest.approx(-best.fun, abs=1e-5)
    assert_allclose([fit.params.iloc[0], np.log(fit.fitness_shape)], best.x[[0, 2]], atol=1e-4)


@pytest.mark.parametrize("kind", ["profile", "adjusted", "additive", "rate"])
def test_derivatives_are_finite_differences(small, kind):
    additive = nc.Utility("log(degree + own)", per_node="own")
    model = {
        "profile": lambda: exact(DEGREE, small, node_effects="gamma-profile"),
        "adjusted": lambda: exact(DEGREE, small, node_effects="gamma-adjusted"),
        "additive": lambda: exact(additive, small, node_effects="gamma"),
        "rate": lambda: nc.EventRate.from_network(
            "1", small, choice="target", node_effects="gamma"
        ),
    }[kind]()
    objective, point = model.objective, np.array([0.6, -0.4, 1.7])
    found = objective(point)
    slope = approx_fprime(point, lambda at: objective(at).value, 1e-4, centered=True)
    bend = approx_fprime(point, lambda at: objective(at).score, 1e-4, centered=True)
    assert_allclose(found.score, slope, rtol=1e-4, atol=1e-4)
    if kind != "adjusted":
        assert_allclose(found.information, -bend, rtol=1e-3, atol=1e-3)


def test_a_table_keeps_the_entries(small, tmp_path):
    expected = exact(DEGREE, small, node_effects="gamma-profile").fit()
    nc.build_choices(small, "degree").to_parquet(tmp_path / "table.parquet")
    folder = nc.build_choices(small, "degree", path=tmp_path / "folder")
    for table in (pd.read_parquet(tmp_path / "table.parquet"), folder):
        fit = nc.ConditionalLogit.from_formula(DEGREE, table, node_effects="gamma-profile").fit()
        assert (fit.llf, fit.df_model) == pytest.approx((expected.llf, 3))
        assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-4)
        assert "does not record" not in " ".join(fit.notes)
    pd.read_parquet(folder).to_csv(tmp_path / "table.csv")
    table = pd.read_csv(tmp_path / "table.csv")
    fit = nc.ConditionalLogit.from_formula(DEGREE, table, node_effects="gamma-profile").fit()
    assert "does not record how its nodes entered" in " ".join(fit.notes)


def test_arrival_times_leave_one_prior_for_all():
    assert exact(DEGREE, grown(60, 400), node_effects="gamma").fit().df_model == 2


@pytest.fixture(scope="module")
def charming():
    """Fitness alone decides, and each node's few links leave it uncertain."""
    fitness = pd.Series(np.random.default_rng(0).gamma(1, 1, 400))
    return grow("1", {}, nodes=400, edges=800, fitness=fitness, repeats=True, seed=0)


def degrees(net):
    return net.edges["target"].value_counts().reindex(range(400), fill_value=0)


def test_simulations_are_as_unequal_as_the_network(charming):
    fit = exact("1", charming, node_effects="gamma").fit()
    drawn = pd.DataFrame([degrees(fit.simulate(seed)) for seed in range(10)])
    # The shrunken means would give about three quarters.
    assert drawn.var(axis=1).mean() / degrees(charming).var() == pytest.approx(1, abs=0.1)
    assert drawn.mean().corr(degrees(charming)) > 0.8


@pytest.mark.parametrize("effects", ["gamma", "fixed"])
def test_a_true_model_with_fitness_passes(charming, effects):
    check = nc.goodness_of_fit(exact("1", charming, node_effects=effects).fit(), 19, seed=0)
    assert check.pvalues["degree"] > 0.05
    assert ("gamma effects" in " ".join(str(check).split())) == (effects == "fixed")


def test_without_spread_no_hidden_fitness_breaks_ties():
    edges = pd.DataFrame({"target": np.arange(200) % 10, "time": np.arange(200)})
    net = nc.TemporalNetwork(edges, source=None, nodes=list(range(10)), roster=True)
    fit, plain = (exact("1", net, node_effects=own).fit() for own in ("gamma-profile", None))
    assert fit.fitness_shape == np.inf
    assert_allclose(fit.evaluate(stop=95), plain.evaluate(stop=95))
