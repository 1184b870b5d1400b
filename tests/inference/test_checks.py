"""Each check flags the fault that it is for, and leaves a true model alone."""

import numpy as np
import pandas as pd
import pytest

import netchoice as nc
from netchoice.network.derived.rebuild import reordered

pytestmark = pytest.mark.slow
fit_of = nc.ConditionalLogit.from_network
PA = {"log_degree": 0.8, "has_degree": 0.5}


def verdict(fit, name):
    return fit.check().table.loc[name]


def talk(truth, times, **options):
    people = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60)})
    people["keen"] = np.arange(60) % 2 * 2 - 1.0
    edges = pd.DataFrame({"time": times})
    return nc.simulate.grow(
        " + ".join(truth), truth, nodes=people, edges=edges, repeats=True, seed=0, **options
    )


def test_true_models_are_seldom_flagged(papers):
    fit = fit_of("log_degree + x + np.log1p(age)", papers).fit()
    refits = (fit_of(fit.model.formula, fit.simulate(seed)).fit() for seed in range(40))
    # At a rate of 5%, more than 6 of 40 has a probability of 0.003.
    assert sum(bool(own.check().flagged) for own in refits) <= 6


def test_vis_has_too_few_citations_at_age_0(public_data):
    options = {"source": "citing", "target": "cited", "nodes": "vis-papers.csv", "arrival": "year"}
    net = nc.read_network("vis-citations.csv", ties="simultaneous", **options)
    for formula in ("log_degree + has_degree", "log_degree + has_degree + np.log1p(age)"):
        checks = fit_of(formula, net).fit().check()
        assert "calibration in age" in checks.flagged
        assert checks.calibrations["age"].loc["0", "ratio"] < 0.25
    assert "at age 0: 115 observed" in checks.table.loc["calibration in age", "finding"]


def test_a_wrong_shape_is_flagged_where_it_is_worst():
    net = talk({"I(1.0 * (x > 1))": 2}, np.arange(1500))
    checks = fit_of("x", net).fit().check()
    assert "calibration in x" in checks.flagged
    assert "calibration in x" in str(checks)


@pytest.mark.parametrize("effects", [None, "gamma-profile"])
def test_drift_says_what_changes_and_when(effects):
    net = talk({"x": 0.3, "reciprocal": 0.3, "I(reciprocal * (time >= 900))": 1.2}, np.arange(1500))
    found = verdict(fit_of("x + reciprocal", net, node_effects=effects).fit(), "drift over time")
    assert found["verdict"] == "flag"
    assert abs(int(found["finding"].split("reciprocal rises after ")[1].split(".")[0]) - 900) < 60


def test_choosers_who_differ_need_clusters():
    model = fit_of("x", talk({"x:source_keen": 1}, np.arange(1500)))
    assert verdict(model.fit(cov_type="nonrobust"), "clustering")["verdict"] == "flag"
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": "source"})
    assert verdict(clustered, "clustering")["verdict"] == "ok"
    assert verdict(model.fit(), "clustering")["verdict"] == "ok"


def test_a_rule_for_ties_is_never_flagged_for_its_likelihood():
    truth, times = {"log_degree": 0.5, "reciprocal": 3.5}, np.arange(1800) // 600
    net = nc.TemporalNetwork(
        talk(truth, times).edges, repeats=True, roster=True, ties="simultaneous"
    )
    found = verdict(fit_of(" + ".join(truth), net).fit(), "order of ties")
    assert found["verdict"] == "note" and "rest on ties='simultaneous'" in " ".join(map(str, found))


def test_a_record_that_starts_late():
    whole = nc.simulate.grow(" + ".join(PA), PA, nodes=5000, m=4, seed=0)
    edges, arrivals = (
        whole.edges.query("time > 2500"),
        whole.nodes.assign(arrival=lambda n: n.index - 3),
    )
    for net, expected in [
        (whole, "ok"),
        (nc.TemporalNetwork(edges, nodes=arrivals), "flag"),
        (nc.TemporalNetwork(edges), "flag"),
        # The nodes are older than this record too, but nothing is missing from it.
        (talk(PA, np.arange(1500)), "note"),
    ]:
        assert (
            verdict(fit_of(" + ".join(PA), net).fit(), "start in mid-life")["verdict"] == expected
        )


@pytest.mark.parametrize(("trend", "expected"), [(0, "ok"), (2, "flag")])
def test_fitness_that_rises_with_arrival(trend, expected):
    fitness = np.random.default_rng(0).gamma(3, 1 / 3, 600) * np.exp(np.linspace(0, trend, 600))
    net = nc.simulate.grow("1", {}, nodes=pd.DataFrame({"f": fitness}), m=8, fitness="f", seed=0)
    found = verdict(fit_of("1", net, node_effects="gamma").fit(), "fitness and arrival")
    assert found["verdict"] == expected


def test_every_kind_of_fit_gets_what_checks_it_can(chat, papers, growing):
    table = nc.build_choices(growing, ["x", "log_degree"], negatives=9, seed=0)
    classes = {"team": nc.Process("1", among="same_team"), "any": "x"}
    needs_network = {"order of ties", "start in mid-life", "fitness and arrival"}
    for fit, skipped in [
        (
            nc.EventRate.from_network("reciprocal + x", chat).fit(),
            {"fitness and arrival"},
        ),
        (
            fit_of("reciprocal + x", chat, choice="pair").fit(),
            {"clustering", "fitness and arrival"},
        ),
        (fit_of("x + log_degree", papers, choice="member").fit(), {"fitness and arrival"}),
        (
            nc.ConditionalLogit.from_formula("x + log_degree", table).fit(),
            needs_network,
        ),
    ]:
        verdicts = fit.check().table["verdict"]
        assert set(verdicts.index[verdicts == "skipped"]) == skipped
    verdicts = nc.MixtureLogit.from_network(classes, chat).fit().check().table["verdict"]
    assert verdicts["drift over time"] != "skipped"


def test_the_bias_of_free_effects_is_not_taken_for_misfit():
    net = nc.simulate.grow("1", {}, nodes=400, m=5, seed=0)
    fit = fit_of("1", net, node_effects="fixed").fit()
    assert verdict(fit, "calibration in degree")["verdict"] == "note"
    with pytest.warns(UserWarning, match="even for a true model"):
        fit.calibration("degree")


def test_a_fit_without_its_data_says_so(growing):
    fit = fit_of("x", growing).fit()
    fit.remove_data()
    with pytest.raises(ValueError, match="removed"):
        fit.check()


def test_another_order_is_the_network_of_those_rows():
    rng = np.random.default_rng(0)
    edges = pd.DataFrame(rng.integers(0, 25, (150, 2)), columns=["source", "target"])
    edges["time"] = np.arange(150) // 30
    people = pd.DataFrame({"x": rng.normal(size=25)})
    options = {
        "nodes": people,
        "pairs": edges.iloc[::7, :2].drop_duplicates().assign(near=1.0),
        "changes": pd.DataFrame({"node": np.arange(10), "time": 2, "x": 5.0}),
        "layers": {"friend": edges.iloc[::3, [1, 0]].set_axis(["source", "target"], axis=1)},
    }
    ours = reordered(nc.TemporalNetwork(edges, ties="simultaneous", **options), rng)
    theirs = nc.TemporalNetwork(ours.edges, ties="ordered", **options)
    names = ["degree", "fof", "x", "near", "on(repeat, 'friend')", "age"]
    assert not ours.edges.index.is_monotonic_increasing
    pd.testing.assert_frame_equal(nc.build_choices(ours, names), nc.build_choices(theirs, names))
