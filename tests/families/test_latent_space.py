"""Estimated positions, against a plain loop, finite differences and known positions."""

import io

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import procrustes
from simulators import random_network
from statsmodels.tools.numdiff import approx_fprime
from statsmodels.tools.sm_exceptions import InvalidTestWarning

import netchoice as nc
from netchoice.formula.lengths import BLUR
from netchoice.likelihood.latent import LatentLikelihood

latent, exact = nc.LatentSpaceLogit.from_network, nc.ConditionalLogit.from_network
NORM = "norm(absdiff_x, absdiff_y)"


def grown(n_nodes, n_edges, terms="1", **params):
    nodes = pd.DataFrame(np.random.default_rng(0).normal(size=(n_nodes, 2)), columns=["x", "y"])
    spec, params = nc.specs.latent_space("x", "y") + terms, {NORM: -1, **params}
    nodes = nodes.rename("n{}".format)
    return nc.simulate.grow(spec, params, nodes=nodes, edges=n_edges, repeats=True, seed=0)


@pytest.fixture(scope="module")
def net():
    return grown(40, 1500, "reciprocal", reciprocal=0.7)


@pytest.fixture(scope="module")
def fit(net):
    return latent("reciprocal", net).fit()


def likelihood_of(model, prior_sd):
    data, place = model.choices, np.arange(model.choices.network.n_nodes)
    return LatentLikelihood(data.parts, data.frequency, data.sets.chooser, place, 2, prior_sd)


@pytest.mark.slow
def test_positions_are_recovered():
    net = grown(150, 5000)
    fit = latent("1", net).fit()
    disparity = procrustes(net.nodes.loc[fit.positions.index, ["x", "y"]], fit.positions)[2]
    assert fit.converged and np.sqrt(1 - disparity) > 0.95
    assert fit.df_model == 2 * 150 - 3 and fit.aic == pytest.approx(2 * 297 - 2 * fit.llf)
    assert fit.params.to_dict() == {"distance(source, target)": -1}


@pytest.mark.parametrize("dimensions", [1, 2, 3])
@pytest.mark.parametrize("kind", ["directed", "undirected"])
@pytest.mark.parametrize("ties", ["simultaneous", "lists"])
def test_derivatives_match_finite_differences(dimensions, kind, ties):
    edges, options = random_network(
        1, kind, n_edges=60, ties=ties, span=5 if ties == "lists" else 20
    )
    net = nc.TemporalNetwork(edges.assign(n=edges["source"] % 3 + 1), **options)
    likelihood = likelihood_of(latent("log_degree", net, freq_weights="n"), 2.0)
    params = np.random.default_rng(0).normal(size=2 + dimensions * net.n_nodes)
    here = likelihood(params)
    assert_allclose(here.score, approx_fprime(params, likelihood.value, centered=True), atol=1e-6)
    numeric = approx_fprime(params, lambda x: likelihood(x).score, centered=True)
    assert_allclose(-here.information, numeric, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_likelihood_matches_a_loop(seed):
    # These have late arrivals, ties and nodes that nobody chooses.
    edges, options = random_network(seed, n_edges=90, repeats=seed % 2 == 0)
    fit = latent("x", nc.TemporalNetwork(edges, **options), stop=15).fit()
    table = oracle.restrict(oracle.long_table(edges, ["x"], **options), stop=15)
    i, j = (fit.positions.loc[table[end]].to_numpy() for end in ("source", "target"))
    x = np.column_stack([np.hypot(np.linalg.norm(i - j, axis=1), BLUR), table["x"]])
    log_p = oracle.logit(x, table["chosen"], table["choice"], fit.params)[0]
    assert fit.converged and fit.llf == pytest.approx(log_p.sum())
    assert set(fit.positions.index) == {*table["source"], *table["target"]}


def test_errors_of_other_terms_allow_for_the_positions(fit, net):
    estimate, error = fit.params["reciprocal"], fit.bse["reciprocal"]
    assert abs(estimate - 0.7) < 3.5 * error and fit.df_model == 2 * 40 - 3 + 1
    z = fit.positions.loc[net.nodes.index].to_numpy()
    here = likelihood_of(fit.model, fit.prior_sd)(np.append(fit.params, z.T))
    assert_allclose(here.score[1:], 0, atol=1e-5)
    covariance = np.linalg.pinv(here.information[1:, 1:], 1e-9, hermitian=True)
    assert error == pytest.approx(np.sqrt(covariance[0, 0]), rel=1e-4)


def test_a_fit_compares_predicts_and_saves(fit, net):
    plain = exact("reciprocal", net).fit()
    assert nc.compare({"latent": fit, "plain": plain}).loc["latent", "weight"] > 0.99
    with pytest.warns(InvalidTestWarning, match="positions"):
        fit.compare_lr_test(plain)
    table = nc.build_choices(net, ["reciprocal"])
    fit.save(file := io.BytesIO())
    for one in (fit, nc.load(io.BytesIO(file.getvalue()))):
        assert np.log(one.predict(table)) @ table["chosen"] == pytest.approx(fit.llf)
        assert one.evaluate()["llf"] == pytest.approx(fit.llf)
        assert "40 nodes in 2 dimensions" in str(one.summary())
        assert_allclose(one.model.fit().positions, fit.positions, atol=1e-4)
    with pytest.raises(ValueError, match="new has no position"):
        fit.predict(table.replace({"target": {"n3": "new"}}))
    with pytest.raises(NotImplementedError, match="positions"):
        fit.get_prediction(table)


def test_what_cannot_be_done_is_refused(fit, net):
    large = nc.simulate.grow("1", nodes=1001, edges=100, seed=0)
    two_sides = nc.simulate.grow("1", nodes=9, source_nodes=9, edges=30, seed=0)
    for call, message in [
        (lambda: latent("1", large), "too many"),
        (lambda: latent("reciprocal", net, stop=60), "59 choices are too few"),
        (lambda: latent("1", two_sides), "candidates too"),
        (lambda: latent("1", net, dimensions=0), "dimensions"),
        (lambda: latent("1", net, prior_sd=0), "prior_sd"),
        (lambda: latent("source_degree", net).fit(), "constant"),
        (lambda: fit.model.fit(cov_type="HC0"), "nonrobust"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("name", ["covjhj", "covjac"])
def test_no_sandwich_takes_the_positions_as_known(fit, name):
    with pytest.raises(NotImplementedError, match="estimated positions"):
        getattr(fit, name)


def test_an_estimated_prior_keeps_thin_data_from_biasing_a_term():
    net = grown(100, 500, "reciprocal", reciprocal=1.0)
    fit, wide = (latent("reciprocal", net, prior_sd=sd).fit() for sd in (None, 10))
    assert (
        abs(fit.params["reciprocal"] - 1)
        < 2 * fit.bse["reciprocal"]
        < 1 - wide.params["reciprocal"]
    )
    assert 0.5 < fit.prior_sd < 1.5 and wide.prior_sd == 10
