"""Expected counts against sums over the whole table, and their bands against a score test."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netchoice as nc

fit_of = nc.ConditionalLogit.from_network
FORMULA = "log_degree + x + np.log1p(age)"
COLUMNS = ["log_degree", "degree", "fof", "x", "age", "team"]
AGEING = nc.Utility(
    "log(degree + 0.5 + I * exp(-age / theta))", {"theta": 20}, ["theta"], per_node="I"
)


def assert_counts(found, table, p, by):
    plain = pd.DataFrame({"observed": table["chosen"], "expected": p}).groupby(by).sum()
    np.testing.assert_allclose(found[["observed", "expected"]], plain.astype(float), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "effects"),
    [
        (FORMULA, None),
        (FORMULA, "gamma-profile"),
        (FORMULA, "gamma-adjusted"),
        ("fof + np.log1p(age)", "fixed"),
        (AGEING, "gamma"),
    ],
)
@pytest.mark.filterwarnings("ignore:These counts will seem wrong")
def test_expected_counts(growing, fading, model, effects):
    net = fading if model is AGEING else growing
    fit = fit_of(model, net, node_effects=effects).fit()
    table = nc.build_choices(net, COLUMNS)
    p, cuts = fit.predict(table), [1, 3, 10, 40]
    assert_counts(fit.calibration("age", bins=cuts), table, p, np.digitize(table["age"], cuts))
    assert_counts(fit.calibration("team"), table, p, table["team"].astype(str))
    assert_counts(fit.calibration("age>10"), table, p, table["age"] > 10)
    both = fit.calibration(["time", "fof"], bins={"time": [50]})
    assert_counts(both, table, p, [table["time"] >= 50, table["fof"]])
    offered = p.groupby(table["target"]).transform("sum") > 0
    table, p = table[offered], p[offered]
    assert_counts(fit.calibration("target").sort_index(), table, p, table["target"])


@pytest.mark.parametrize("method", ["ByCells", "AtKnots", "EveryNode"])
def test_every_method(growing, monkeypatch, method):
    from netchoice.sums import methods as costs

    monkeypatch.setattr(costs, "METHODS", (getattr(costs, method),))
    fit, table = fit_of(FORMULA, growing).fit(), nc.build_choices(growing, COLUMNS)
    found = fit.calibration("age", bins=[2, 30])
    assert_counts(found, table, fit.predict(table), np.digitize(table["age"], [2, 30]))


def test_a_list_expects_what_its_picks_in_turn_would(papers):
    fit, table = fit_of(FORMULA, papers).fit(), nc.build_choices(papers, COLUMNS)
    table["p"], expected = fit.predict(table), pd.Series(0.0, papers.nodes.index)
    for _, own in table.groupby("source"):
        p, chances, sums = own.groupby("target")["p"].first(), [], []
        for order in permutations(own["target"][own["chosen"] == 1]):
            turns = [p.drop(list(order[:n])) for n in range(len(order))]
            turns = [(left / left.sum()).reindex(p.index, fill_value=0) for left in turns]
            chances.append(np.prod([turn[j] for turn, j in zip(turns, order, strict=True)]))
            sums.append(sum(turns))
        expected[p.index] += np.average(sums, axis=0, weights=chances)
    found = fit.calibration("target")["expected"]
    np.testing.assert_allclose(found, expected[found.index], atol=1e-6)
    by_team = expected.groupby(papers.nodes["team"]).sum()
    np.testing.assert_allclose(fit.calibration("team")["expected"], by_team, atol=1e-6)


def test_the_band_allows_for_the_estimates(growing):
    fit, table = (
        fit_of(FORMULA, growing).fit(cov_type="nonrobust"),
        nc.build_choices(growing, COLUMNS),
    )
    p = fit.predict(table)
    x = table[["log_degree", "x"]].assign(age=np.log1p(table["age"]), old=table["age"] >= 10) * 1.0
    x -= x.mul(p, axis=0).groupby(table["choice"]).transform("sum")
    variance = 1 / np.linalg.inv(x.mul(p, axis=0).T @ x)[-1, -1]
    band = fit.calibration("age", bins=[10]).iloc[-1]
    assert variance < 0.5 * band["expected"]
    # Half a count at each end makes the band one for whole numbers.
    assert band["upper"] - band["lower"] == pytest.approx(2 * 1.96 * variance**0.5 + 1, rel=1e-3)


def test_a_bin_that_is_a_term_is_not_tested(growing):
    found = fit_of("fof + x", growing).fit().calibration("fof")
    assert found["pvalue"].isna().all()
    np.testing.assert_allclose(found["ratio"], 1)


def test_a_period_is_split_by_the_first_feature(growing):
    found = fit_of(FORMULA, growing).fit().calibration("time", bins=3)
    assert found.index.nlevels == 2
    totals = found.groupby(level=0).sum()
    np.testing.assert_allclose(totals["observed"], totals["expected"])
    assert not np.allclose(found["observed"], found["expected"])


@pytest.mark.parametrize("effects", [None, "gamma"])
def test_a_rate_expects_its_integral(chat, effects):
    fit = nc.EventRate.from_network("same_team", chat, node_effects=effects).fit()
    team, times = chat.nodes["team"].to_numpy(), chat.edges["time"]
    rates = np.exp(fit.params["Intercept"] + fit.params["same_team"] * (team == team[:, None]))
    rates = (
        rates * (1 - np.eye(len(team))) * (fit.node_effects["fitness"].to_numpy() if effects else 1)
    )
    found = fit.calibration("time", bins=[30])
    assert found["observed"].tolist() == [(times < 30).sum(), (times >= 30).sum()]
    lengths = np.diff([times.min(), 30, times.max()])
    np.testing.assert_allclose(found["expected"], rates.sum() * lengths)
    by_node = fit.calibration("target")["expected"]
    np.testing.assert_allclose(by_node, rates.sum(axis=0) * lengths.sum())


def test_pairs(chat):
    fit = fit_of("reciprocal + x", chat, choice="pair").fit()
    table = nc.build_choices(chat, ["reciprocal", "x", "same_team"], choice="pair")
    assert_counts(fit.calibration("same_team"), table, fit.predict(table), table["same_team"])


@pytest.mark.parametrize("kind", ["formula", "arrays", "disk", "saved"])
def test_tables_and_saved_fits_agree_with_the_network(growing, tmp_path, kind):
    table, exact = (
        nc.build_choices(growing, COLUMNS),
        fit_of("log_degree + x", growing).fit(cov_type="nonrobust"),
    )
    if kind == "arrays":
        x = table[["log_degree", "x"]]
        fit = nc.ConditionalLogit(table["chosen"], x, groups=table["choice"]).fit(
            cov_type="nonrobust"
        )
    elif kind == "saved":
        exact.save(tmp_path / "fit")
        fit = nc.load(tmp_path / "fit")
    else:
        table.to_parquet(tmp_path / "table.parquet")
        data = tmp_path / "table.parquet" if kind == "disk" else table
        fit = nc.ConditionalLogit.from_formula("log_degree + x", data).fit(cov_type="nonrobust")
    for by in ["x"] + ["time", "target", "team"] * (kind != "arrays"):
        ours, theirs = (own.calibration(by).sort_index() for own in (fit, exact))
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(fit.contributions()["gain"], exact.contributions()["gain"])
    np.testing.assert_allclose(fit.get_margeff().margeff, exact.get_margeff().margeff, rtol=1e-6)


def test_labels_are_never_code():
    names = ["__import__('os').abort()", "it's", "a) + (b"]
    table = pd.DataFrame(
        {"choice": np.arange(90) // 3, "my name": names * 30, "x": np.arange(90) % 7}
    )
    table["chosen"] = np.arange(90) % 3 == table["choice"] % 3
    found = nc.ConditionalLogit.from_formula("x", table).fit().calibration("my name")
    assert found["observed"].to_dict() == dict.fromkeys(names, 10)


@settings(max_examples=30)
@given(
    st.integers(0, 10**6), st.sampled_from([1e-9, 0.3, 1, 1e7]), st.integers(-2, 2), st.booleans()
)
def test_default_bins_hold_every_candidate_once(seed, scale, shift, whole):
    rng = np.random.default_rng(seed)
    by = (rng.poisson(rng.exponential(2), 600) if whole else rng.exponential(size=600)) + shift
    table = pd.DataFrame(
        {"choice": np.arange(600) // 3, "x": rng.normal(size=600), "by": by * scale}
    )
    table["chosen"] = np.arange(600) % 3 == 0
    found = nc.ConditionalLogit.from_formula("x", table).fit().calibration(["by", "x > 0"])
    assert found.index.is_unique
    assert found["observed"].sum() == 200
    assert found["expected"].sum() == pytest.approx(200)


def test_refusals(growing):
    fit = fit_of(FORMULA, growing).fit()
    for words, by, options in [
        ("Did you mean 'age'", "agee", {}),
        ("Put in the number itself", "age > age.median()", {}),
        ("missing or infinite", "np.log(degree)", {}),
        ("rising order", "age", {"bins": [3, 1]}),
        ("2 to 50 bins", "age", {"bins": 500}),
        ("holds labels", "team", {"bins": [1, 2]}),
        ("one feature, or a list of two", ["age", "x", "fof"], {}),
        ("between 0 and 1", "age", {"alpha": 5}),
    ]:
        with pytest.raises(ValueError, match=words):
            fit.calibration(by, **options)


def test_labels_keep_their_order_and_functions_are_found(growing):
    def capped(count):
        return np.minimum(count, 2)

    table = nc.build_choices(growing, COLUMNS)
    table["class"] = pd.cut(table["degree"], [-1, 2, 10, 1000])
    fit = nc.ConditionalLogit.from_formula("x", table).fit()
    assert list(fit.calibration("class").index) == list(table["class"].cat.categories)
    assert list(fit.calibration("C(team)").index) == ["a", "b", "c"]
    assert (
        fit.calibration("capped(degree)")["observed"].iloc[0]
        == table.query("degree == 0")["chosen"].sum()
    )


def test_bands_follow_clustered_errors(growing):
    table = nc.build_choices(growing, COLUMNS)
    copies = pd.concat(
        [table.assign(choice=4 * table["choice"] + n, real=table["choice"]) for n in range(4)]
    )
    model = nc.ConditionalLogit.from_formula("x", copies.reset_index(drop=True))
    plain, by_real = (
        np.diff(fit.calibration("fof")[["lower", "upper"]]) - 1
        for fit in (
            model.fit(cov_type="nonrobust"),
            model.fit(cov_type="cluster", cov_kwds={"groups": "real"}),
        )
    )
    assert (by_real / plain > 1.8).all()


@pytest.mark.parametrize("choice", ["target", "source", "pair", "member", "removal"])
def test_periods_of_every_kind_of_choice(papers, chat, choice):
    ending = chat.edges.assign(end=lambda own: own["time"] + 5)
    net = nc.TemporalNetwork(ending, nodes=chat.nodes, end="end", repeats=True)
    net, cut = (papers, 6) if choice == "member" else (net, 50)
    fit, table = fit_of("x", net, choice=choice).fit(), nc.build_choices(net, ["x"], choice=choice)
    found = fit.calibration(["time", "x > 0"], bins={"time": [cut]})
    assert_counts(found, table, fit.predict(table), [table["time"] >= cut, table["x"] > 0])
