"""Weights that are not whole numbers, against the estimating equations written out."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from simulators import random_network

import netchoice as nc
from netchoice.data.tables import parquet

TERMS = ["cost", "comfort"]


@pytest.fixture
def table(survey):
    weight = np.random.default_rng(0).lognormal(0, 0.7, survey["choice"].max() + 1)
    weight[::20] = 0
    return survey.assign(w=weight[survey["choice"]])


def model(table, formula="cost + comfort", **options):
    return nc.ConditionalLogit.from_formula(formula, table, freq_weights="w", **options)


def by_hand(table):
    """The estimates, the inverse information and each choice's weighted score."""
    sets = [
        (rows[TERMS].to_numpy(), rows["chosen"].to_numpy(), rows["w"].iloc[0])
        for _, rows in table.groupby("choice")
    ]

    def derivatives(beta):
        scores, information = [], 0
        for x, y, w in sets:
            p = np.exp(x @ beta) / np.exp(x @ beta).sum()
            scores.append(w * (y - p) @ x)
            information += w * x.T @ (np.diag(p) - np.outer(p, p)) @ x
        return np.array(scores), information

    beta = optimize.fsolve(lambda beta: derivatives(beta)[0].sum(axis=0), [0, 0], xtol=1e-11)
    scores, information = derivatives(beta)
    return beta, np.linalg.inv(information), scores


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
def test_estimates_and_errors_whatever_the_scale(table, scale):
    beta, bread, scores = by_hand(table)
    scaled = model(table.assign(w=table["w"] * scale))
    fit, choices = scaled.fit(), table.groupby("choice").first()
    assert (fit.cov_type, fit.nobs) == ("HC0", (choices["w"] > 0).sum())
    assert fit.n_candidates == (table["w"] > 0).sum()
    assert_allclose(fit.params, beta, rtol=1e-7)
    assert_allclose(fit.cov_params(), bread @ scores.T @ scores @ bread, rtol=1e-6)
    assert_allclose(fit.evaluate(table)[["nobs", "llf"]], [fit.nobs, fit.llf])
    sums = np.array([scores[choices["person"] == p].sum(axis=0) for p in set(choices["person"])])
    options = {"groups": "person", "use_correction": False}
    clustered = scaled.fit(cov_type="cluster", cov_kwds=options)
    assert_allclose(clustered.cov_params(), bread @ sums.T @ sums @ bread, rtol=1e-6)


def test_equal_weights_give_plain_robust_errors(survey):
    expected = model(survey.assign(w=1)).fit(cov_type="HC0")
    fit = model(survey.assign(w=0.5)).fit()
    assert_allclose(fit.bse, expected.bse)
    assert pickle.loads(pickle.dumps(fit)).model.fit().cov_type == "HC0"


def test_the_bootstrap_draws_choices_alike(table):
    draws = model(table).fit().bootstrap(1, seed=3).draws
    ids = table["choice"].unique()
    counts = (table.groupby("choice", sort=False)["w"].first() > 0).to_numpy()
    (rng,) = np.random.default_rng(3).spawn(1)
    times = dict(zip(ids, rng.multinomial(counts.sum(), counts / counts.sum()), strict=True))
    beta = by_hand(table.assign(w=table["w"] * table["choice"].map(times)))[0]
    assert_allclose(draws.iloc[0], beta, rtol=1e-6)


def test_nothing_takes_them_for_counts(table):
    fitted, small = model(table).fit(), model(table, "cost").fit()
    for fit in (fitted, pickle.loads(pickle.dumps(fitted))):
        assert np.isnan([fit.aic, fit.aicc, fit.bic, fit.llr, fit.llr_pvalue]).all()
        assert "survey weights" in " ".join(str(fit.summary()).split())
        assert_allclose(fit.model.fit().bse, fitted.bse)
        for attempt in (
            lambda f: f.compare_lr_test(small),
            lambda f: nc.compare([f, small]),
            lambda f: f.profile_conf_int(),
            lambda f: f.covjac,
            lambda f: f.model.fit(cov_type="nonrobust"),
            lambda f: nc.likelihood_surface(f, dict.fromkeys(TERMS, (0, 1))),
        ):
            with pytest.raises(ValueError, match="survey weights"):
                attempt(fit)
    with pytest.raises(ValueError, match="whole numbers"):
        model(table, node_effects="gamma", node="mode")


def test_on_disk_where_some_pieces_have_whole_weights(table, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PARTITION_ROWS", 100)
    table = table.assign(w=table["w"].where(table["choice"] > 60, 3.0))
    table.to_parquet(tmp_path / "table", row_group_size=100)
    assert_allclose(model(tmp_path / "table").fit().bse, model(table).fit().bse, rtol=1e-7)


def test_a_network_and_its_periods():
    edges, options = random_network(0, n_edges=300)
    weight = np.random.default_rng(0).uniform(0.1, 3, len(edges))
    net = nc.TemporalNetwork(edges.assign(w=weight), **options)

    def fit(**period):
        return nc.ConditionalLogit.from_network("degree", net, freq_weights="w", **period).fit()

    cut = edges["time"].median()
    periods = nc.by_period(fit(), [cut])
    for own, expected in zip(periods.fits, [fit(stop=cut), fit(start=cut)], strict=True):
        assert (own.nobs, own.cov_type) == (expected.nobs, "chooser")
        assert_allclose(own.bse, expected.bse, rtol=1e-7)


def test_scores_keep_the_kind_of_weights(table):
    table["w"] = np.where(table["choice"] < 20, 3, 1.5)
    assert (
        model(table).fit().evaluate(table[table["choice"] < 20])["nobs"]
        == table.loc[table["choice"] < 20, "choice"].nunique()
    )
