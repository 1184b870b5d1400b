"""Penalised smooths, against a penalised fit by plain loops over a whole table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import logit
from rate_oracle import conversation
from scipy import linalg, optimize

import netchoice as nc

exact, tabled = nc.ConditionalLogit.from_network, nc.ConditionalLogit.from_formula
FORMULA, CURVE = "log1p(degree) + s(log1p(age))", "s(log1p(age))"


@pytest.fixture(scope="module")
def net():
    truth = {"log1p(degree)": 0.7, "np.sin(1.5 * log1p(age))": 1.0}
    return nc.simulate.grow(" + ".join(truth), truth, nodes=120, m=4, seed=0)


@pytest.fixture(scope="module")
def table(net):
    return nc.build_choices(net, ["degree", "age"])


@pytest.fixture(scope="module")
def fit(net):
    return exact(FORMULA, net).fit(cov_type="nonrobust")


def test_the_curve_is_that_of_the_best_restricted_likelihood(table):
    fit = tabled(FORMULA, table).fit(cov_type="nonrobust")
    x, chosen = fit.model.exog, table["chosen"].to_numpy()
    centred = linalg.block_diag(1, linalg.null_space((chosen @ x[:, 1:])[None]))
    bends = np.diff(np.eye(11)[1:], 2, axis=0) @ centred
    x, params = x @ centred, np.zeros(10)

    def penalised(log_weight):
        penalty = np.exp(log_weight) * bends.T @ bends
        for _ in range(6):
            log_p, scores, hessian = logit(x, chosen, table["choice"], params)
            params[:] += np.linalg.solve(penalty - hessian, scores.sum(axis=0) - penalty @ params)
        restricted = log_p.sum() - params @ penalty @ params / 2 + 4 * log_weight
        edf = np.linalg.solve(penalty - hessian, -hessian).trace() - 1
        return restricted - np.linalg.slogdet(penalty - hessian)[1] / 2, edf

    best = optimize.minimize_scalar(
        lambda w: -penalised(w)[0], bounds=(-5, 5), options={"xatol": 0.01}
    )
    assert fit.edf[CURVE] == pytest.approx(penalised(best.x)[1], abs=0.1)
    rows = np.arange(0, len(table), 997)
    curve = fit.smooth(CURVE, np.log1p(table["age"].iloc[rows]))
    assert_allclose((curve["estimate"] - x[rows, 1:] @ params[1:]) / curve["bse"], 0, atol=0.1)
    assert fit.aic == pytest.approx(-2 * fit.llf + 2 * (1 + fit.edf[CURVE]))


def test_a_network_and_its_table_have_one_fit(fit, net, table, tmp_path):
    table.to_parquet(tmp_path / "table.parquet")
    at = [1.0, 2.0, 4.0]
    for model in (
        exact(FORMULA, net, dense=True),
        tabled(FORMULA, table),
        tabled(FORMULA, tmp_path / "table.parquet"),
    ):
        other = model.fit(cov_type="nonrobust")
        assert_allclose(other.smooth(CURVE, at), fit.smooth(CURVE, at), atol=2e-3)
    assert np.log(fit.predict(table))[table["chosen"] == 1].sum() == pytest.approx(fit.llf)


def test_all_that_other_fits_have(fit, net):
    assert list(fit.params.index) == ["log1p(degree)"] and CURVE in str(fit.summary())
    assert "(smooth)" in nc.regression_table([fit]).as_text()
    line = exact("log1p(degree) + log1p(age)", net).fit(cov_type="nonrobust")
    assert fit.compare_lr_test(line)[1] < 1e-6 and fit.smooth_tests["pvalue"].iloc[0] < 1e-6
    assert "calibration in age" in line.check().flagged
    assert "calibration in age" not in fit.check().flagged
    again = exact(FORMULA, fit.simulate(seed=0)).fit()
    curves = [f.smooth(CURVE, [1, 2, 3, 4]) for f in (fit, again)]
    assert (abs(curves[0] - curves[1])["estimate"] < 4 * curves[0]["bse"]).all()
    loaded = pickle.loads(pickle.dumps(fit))
    assert loaded.evaluate()["llf"] == pytest.approx(fit.llf)
    loaded.remove_data()
    assert loaded.smooth(CURVE).equals(fit.smooth(CURVE))
    (ax,) = nc.plot_smooths(fit).axes
    assert_allclose(ax.lines[0].get_ydata(), fit.smooth(CURVE)["estimate"])


def test_a_smooth_beside_gamma_effects(growing):
    fit, line = (
        exact(f"log_degree + fof + x + {age}", growing, node_effects="gamma").fit()
        for age in (CURVE, "log1p(age)")
    )
    assert fit.edf[CURVE] < 3 and fit.fitness_shape == pytest.approx(line.fitness_shape, rel=0.1)
    assert_allclose((fit.params - line.params[:3]) / fit.bse, 0, atol=0.3)


def test_a_rate_in_time_and_in_dates():
    talk, formula = conversation(0), "reciprocal + s(time)"
    fit = nc.EventRate.from_network(formula, talk, start=0, stop=400).fit()
    assert fit.evaluate()["expected"] == pytest.approx(fit.nobs)
    assert fit.simulate(seed=0).n_edges == pytest.approx(fit.nobs, rel=0.5)

    def dated(days):
        return pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")

    edges, nodes = talk.edges, talk.nodes
    edges, nodes = (
        edges.assign(time=dated(edges["time"])),
        nodes.assign(arrival=dated(nodes["arrival"])),
    )
    net = nc.TemporalNetwork(edges, nodes=nodes, repeats=True, time_unit="D")
    other = nc.EventRate.from_network(formula, net, start=dated(0), stop=dated(400)).fit()
    at = np.array([50, 200, 350])
    assert_allclose(other.smooth("s(time)", dated(at)), fit.smooth("s(time)", at), atol=1e-3)


def test_a_coefficient_that_changes_is_centred_only_beside_its_term(net):
    name = "s(time, by=log1p(degree))"
    alone, beside = (exact(f, net).fit() for f in (name, f"log1p(degree) + {name}"))
    curves = [fit.smooth(name, [20, 60, 100])["estimate"] for fit in (alone, beside)]
    assert_allclose(curves[0], curves[1] + beside.params["log1p(degree)"], atol=1e-3)


def test_a_users_own_function_comes_first(net):
    def s(x):
        return np.sqrt(x)

    assert exact("s(degree)", net).fit().llf == pytest.approx(exact("sqrt(degree)", net).fit().llf)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("s(has_degree)", "values"),
        ("s(age, k=2)", "k"),
        ("s(age):degree", "by=z"),
        ("s(time)", "constant within every choice"),
        ("age + s(age)", "collinear"),
    ],
)
def test_bad_smooths(net, formula, message):
    with pytest.raises(ValueError, match=message):
        exact(formula, net).fit()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("te(degree, age)", "would only multiply"),
        ("s(log1p(degree), bs='re')", "takes no bs="),
        ("s(log1p(degree)) + (log1p(degree) | source)", "both a smooth and a random slope"),
        ("reciprocal + (reciprocl | source)", "did you mean 'reciprocal'"),
    ],
)
def test_habits_from_mgcv_get_an_answer(chat, formula, words):
    with pytest.raises(ValueError, match=words):
        nc.ConditionalLogit.from_network(formula, chat).fit()


def test_a_summary_of_smooths_alone_has_no_empty_table(chat):
    text = str(nc.ConditionalLogit.from_network("s(log1p(degree))", chat).fit().summary())
    assert "s(log1p(degree))" in text and "No Model Parameters" not in text
