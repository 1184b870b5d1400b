"""A network, a frame and a folder offer the same subsets, weights and listed candidates."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulators import random_network

import netchoice as nc

FORMULA = "log_degree + fof"


@pytest.fixture(scope="module")
def net():
    edges, options = random_network(0, n_nodes=30, n_edges=200)
    return nc.TemporalNetwork(edges, **options)


@pytest.fixture(scope="module")
def table(net):
    return nc.build_choices(net, ["log_degree", "fof"])


@pytest.fixture(scope="module", params=["network", "frame", "folder"])
def fit(request, net, table, tmp_path_factory):
    if request.param == "network":
        return nc.ConditionalLogit.from_network(FORMULA, net).fit().solution
    path = tmp_path_factory.mktemp("table") / "table.parquet"
    table.to_parquet(path)
    return (
        nc.ConditionalLogit.from_formula(FORMULA, table if request.param == "frame" else path)
        .fit()
        .solution
    )


@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_a_weighted_subset_is_the_table_of_those_choices(fit, table, seed):
    rng, n = np.random.default_rng(seed), len(fit.data.size)
    weights, keep = rng.integers(1, 4, n) * 1.0, rng.random(n) < 0.8
    rows = table.assign(n=weights[table["choice"]])[keep[table["choice"]]]
    expected = nc.ConditionalLogit.from_formula(FORMULA, rows, freq_weights="n").fit()
    some = fit.data.with_weights(weights).subset(keep, "not drawn")
    for data in (some, some.listed()):
        refit = fit.refit(data)
        assert_allclose(refit.params, expected.params, atol=1e-7)
        assert (data.info.nobs, data.info.n_candidates) == (expected.nobs, expected.n_candidates)
        assert data.info.llnull == pytest.approx(expected.llnull)
    assert fit.data.frequency is None and fit.data.info.nobs == n


def test_a_refit_under_constraints_leaves_the_fit_as_it_was(fit, table):
    before = fit.params.copy()
    held = fit.refit(constraints=fit.constraints.holding([1], [0.5]))
    expected = nc.ConditionalLogit.from_formula("log_degree", table, offset=table["fof"] / 2).fit()
    assert_allclose(held.params, [*expected.params, 0.5], atol=1e-7)
    assert held.df_model == 1 and (fit.params == before).all() and fit.df_model == 2
