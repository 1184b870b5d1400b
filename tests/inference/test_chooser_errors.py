"""The default errors, against plain loops and known truths."""

import json

import numpy as np
import oracle
import pandas as pd
import pytest
from conftest import DATA
from numpy.testing import assert_allclose
from scipy import linalg, stats

import netchoice as nc
from netchoice.cli import main

exact, tabled = nc.ConditionalLogit.from_network, nc.ConditionalLogit.from_formula
TERMS = ["x", "y", "z"]
FORMULA = " + ".join(TERMS)


def unlike_choosers(seed=0, n_choosers=25, **options):
    """Choosers of skewed activity, with their own tastes for x and y. Nobody minds z."""
    rng = np.random.default_rng(seed)
    items = pd.DataFrame(rng.normal(size=(15, 3)), columns=TERMS)
    tastes = [0.5, -0.3, 0] + rng.normal(size=(n_choosers, 3)) * [0.7, 0.3, 0]
    activity = np.exp(rng.normal(size=n_choosers))
    source = rng.choice(n_choosers, 600, p=activity / activity.sum())
    target = (tastes[source] @ items.T.to_numpy() + rng.gumbel(size=(600, 15))).argmax(axis=1)
    time = np.sort(rng.uniform(0, 100, 600))
    edges = pd.DataFrame({"source": source, "target": target, "time": time, "n": source % 3 + 1})
    users = pd.DataFrame({"team": np.arange(n_choosers) % 5})
    return nc.TemporalNetwork(
        edges, nodes=items, source_nodes=users, bipartite=True, repeats=True, roster=True, **options
    )


@pytest.fixture(scope="module")
def net():
    return unlike_choosers()


def by_hand(table, params):
    """The sandwich, the model's covariance, and the degrees of freedom."""
    _, scores, hessian = oracle.logit(table[TERMS], table["chosen"], table["choice"], params)
    who, bread = table.query("chosen == 1")["source"].to_numpy(), np.linalg.inv(-hessian)
    meat, squares = 0, 0
    for chooser in set(who):
        total, share = scores[who == chooser].sum(axis=0), np.mean(who == chooser)
        meat, squares = meat + np.outer(total, total) / (1 - share), squares + share**2
    return bread @ meat @ bread, bread, 1 / squares - 1


def test_errors_intervals_and_tests_are_those_of_a_plain_loop(net, tmp_path):
    table, fit = nc.build_choices(net, TERMS), exact(FORMULA, net).fit()
    sandwich, model, df = by_hand(table, fit.params)
    assert sandwich[0, 0] > 4 * model[0, 0]
    errors = np.sqrt(np.maximum(sandwich.diagonal(), model.diagonal()))
    fit.save(tmp_path / "fit", remove_data=True)
    folder = nc.build_choices(net, TERMS, path=tmp_path / "table")
    others = [
        tabled(FORMULA, table).fit(),
        tabled(FORMULA, folder).fit(),
        nc.load(tmp_path / "fit"),
    ]
    for own in (fit, *others):
        assert own.cov_type == "chooser"
        assert_allclose(own.bse, errors, rtol=1e-5)
        assert_allclose(own.pvalues, 2 * stats.t.sf(abs(own.params / errors), df), rtol=1e-4)
        assert_allclose(own.conf_int()[1] - own.params, stats.t.isf(0.025, df) * errors, rtol=1e-5)
    row = np.array([1, -1, 0])
    variance = max(row @ sandwich @ row, row @ model @ row)
    assert fit.t_test("x = y").sd == pytest.approx(np.sqrt(variance), rel=1e-5)
    plain = fit.model.fit(cov_type="nonrobust")
    assert (fit.llf, fit.aic) == pytest.approx((plain.llf, plain.aic))
    assert f"{df:.1f} degrees of freedom" in " ".join(str(fit.summary()).split())


def test_frequencies_count_as_repeated_choices(net):
    table = nc.build_choices(net, TERMS).merge(net.edges[["time", "n"]])
    copies = pd.concat(
        [table[table["n"] > k].assign(choice=lambda t, k=k: 3 * t["choice"] + k) for k in range(3)]
    )
    fit = exact(FORMULA, net, freq_weights="n").fit()
    sandwich, model, _ = by_hand(copies.sort_values("choice", kind="stable"), fit.params)
    assert_allclose(fit.bse**2, np.maximum(sandwich.diagonal(), model.diagonal()), rtol=1e-5)


def test_a_term_that_one_chooser_informs_keeps_the_models_error(net):
    model = exact("x:I(1 * (source == 3)) + x:I(1 * (source != 3))", net)
    fit, plain = model.fit(), model.fit(cov_type="nonrobust")
    assert fit.bse.iloc[0] == pytest.approx(plain.bse.iloc[0])
    for rows in (np.eye(2), np.eye(2)[:1]):
        ours, theirs = (own.wald_test(rows, use_f=False, scalar=True) for own in (fit, plain))
        assert ours.statistic <= theirs.statistic * (1 + 1e-9)


@pytest.mark.parametrize("tested", [["x"], ["x", "y"]])
def test_a_likelihood_ratio_has_rao_and_scotts_correction(net, tested):
    fit = exact(FORMULA, net).fit()
    smaller = exact(" + ".join(name for name in TERMS if name not in tested), net).fit()
    sandwich, model, df = by_hand(nc.build_choices(net, TERMS), fit.params)
    k = len(tested)
    effects = np.maximum(linalg.eigvalsh(sandwich[:k, :k], model[:k, :k]), 1)
    ratio, own_df = 2 * (fit.llf - smaller.llf), effects.sum() ** 2 / (effects**2).sum()
    expected = ratio, stats.f.sf(ratio / effects.sum(), own_df, df), k
    assert fit.compare_lr_test(smaller) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("cov_type", ["chooser", "HC0"])
def test_a_profile_interval_holds_what_the_test_does_not_reject(net, cov_type):
    model = exact(FORMULA, net)
    fit = model.fit(cov_type=cov_type)
    for end in fit.profile_conf_int(params=["x"]).loc["x"]:
        assert fit.compare_lr_test(model.fit(fixed={"x": end}))[1] == pytest.approx(0.05, rel=1e-3)


def test_a_rate_is_clustered_by_source_with_its_time_at_risk(net):
    fit = nc.EventRate.from_network("x", net, start=0, stop=100).fit()
    x, edges = np.column_stack([np.ones(15), net.nodes["x"].sort_index()]), net.edges
    expected = 100 * np.exp(x @ fit.params)
    bread, meat = np.linalg.inv(25 * x.T * expected @ x), 0
    for chooser in range(25):
        own = edges["target"][edges["source"] == chooser]
        score = x[own].sum(axis=0) - expected @ x
        meat = meat + np.outer(score, score) / (1 - len(own) / len(edges))
    assert_allclose(fit.cov_params(), bread @ meat @ bread, rtol=1e-5)


def test_which_fits_are_clustered(net, chat):
    table, rate = nc.build_choices(net, TERMS), nc.EventRate.from_network
    undirected = nc.TemporalNetwork(chat.edges, directed=False, repeats=True)
    outside = nc.TemporalNetwork(net.edges[["target", "time"]], source=None)
    for model, cov_type in [
        (rate("x", net, choice="target"), "chooser"),
        (exact(FORMULA, net, freq_weights=np.full(600, 0.5)), "chooser"),
        (exact("log1p(out_degree)", net, choice="source"), "nonrobust"),
        (exact("reciprocal", chat, choice="pair"), "nonrobust"),
        (rate("log1p(degree)", undirected), "nonrobust"),
        (exact("log1p(degree)", outside), "nonrobust"),
        (nc.ConditionalLogit(table["chosen"], table[TERMS], table["choice"]), "nonrobust"),
    ]:
        assert model.fit().cov_type == cov_type
    few = exact(FORMULA, unlike_choosers(n_choosers=2)).fit()
    assert few.cov_type == "nonrobust" and "too few to cluster" in " ".join(few.notes)


@pytest.mark.parametrize(
    "options",
    [{}, {"cov_type": "cluster", "cov_kwds": {"groups": "source_team", "use_correction": False}}],
)
def test_a_period_keeps_every_option_of_the_errors(net, options):
    late = nc.by_period(exact(FORMULA, net).fit(**options), [50]).fits[-1]
    expected = exact(FORMULA, net, start=50).fit(**options)
    assert_allclose(late.conf_int(), expected.conf_int(), rtol=1e-5)


def test_a_part_of_the_data_keeps_the_kind_of_its_weights(net):
    weight = np.append(np.full(599, 40.0), 0.5)
    weighted = nc.TemporalNetwork(net.edges.assign(w=weight), bipartite=True, repeats=True)
    early = exact("log1p(degree)", weighted, freq_weights="w", stop=50).fit(cov_type="HC0")
    plain = exact("log1p(degree)", weighted, stop=50).fit(cov_type="HC0")
    assert early.nobs == plain.nobs
    assert_allclose(early.bse, plain.bse, rtol=1e-6)


def test_the_command_has_the_same_errors(capsys):
    path = str(DATA / "example-messages.csv")
    model = exact("log_degree + fof", nc.read_network(path))
    for flags, options in [([], {}), (["--cov-type", "nonrobust"], {"cov_type": "nonrobust"})]:
        assert main(["fit", path, "log_degree + fof", "--format", "json", *flags]) == 0
        found, fit = json.loads(capsys.readouterr().out), model.fit(**options)
        assert found["cov_type"] == fit.cov_type
        assert_allclose([row["std_error"] for row in found["coefficients"]], fit.bse)
