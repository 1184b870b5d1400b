"""Cells, knots, the dense method and the whole table are one model."""

import threading

import numba
import numpy as np
import oracle
import pandas as pd
import patsy
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulators import KINDS, on_method, random_network

import netchoice as nc
from netchoice.data import learning
from netchoice.data import network as network_data
from netchoice.data.tables import table as table_data
from netchoice.likelihood.logit import PILOT_STRIDE, Logit
from netchoice.sums import methods as costs
from netchoice.sums.cells import builder as cell_builder

from_network = nc.ConditionalLogit.from_network
from_formula = nc.ConditionalLogit.from_formula

OF_CANDIDATE = ["log_degree", "has_degree", "out_degree", "np.log1p(age)", "x", "x:np.sqrt(age)"]
OF_PAIR = ["fof", "log_fof_count", "reciprocal", "same_team", "same_club", "shared_tags"]
MIXED = ["fof_count:degree", "reciprocal:age", "C(team)", "I(source_team == 'a'):degree"]
FEATURES = [*oracle.FEATURES, "x", "team"]


@pytest.fixture(autouse=True)
def no_detour(monkeypatch):
    """Small networks take the fast method here even where the dense one would be quicker."""
    monkeypatch.setattr(cell_builder, "BATCH_OVERHEAD", -(10**6))
    monkeypatch.setattr(costs, "METHODS", (costs.ByCells,))


def network(seed=0, kind="directed", **options):
    edges, options = random_network(
        seed, kind, **{"n_nodes": 40, "n_edges": 300, "span": 400, **options}
    )
    return nc.TemporalNetwork(edges, **options)


def whole_table(net, **options):
    of_pair = ["source_x", "source_team", "same_team", "same_club", "shared_tags"]
    wanted = FEATURES + ([] if net.outside else of_pair) if "x" in net.nodes else oracle.FEATURES
    return nc.build_choices(net, list(wanted), **options)


def every_method(formula, net, fast=True, **options):
    models = [from_network(formula, net, dense=dense, **options) for dense in (False, True)]
    assert models[1].choices.method.name == "dense"
    assert models[0].choices.method.name == "cells" or not fast
    if (
        at_knots := on_method("knots", from_network, formula, net, **options)
    ).choices.method.name == "knots":
        models.append(at_knots)
    return [*models, from_formula(formula, whole_table(net, **options))]


def assert_same_likelihood(models, params):
    """Hold each model to a plain loop over the design of the last, which has a table."""
    tabled = models[-1]
    choice = tabled.choices.frame["choice"]
    log_p, scores, hessian = oracle.logit(tabled.exog, tabled.endog, choice, params)
    unit = np.maximum(np.ptp(tabled.exog, axis=0), 1e-3)
    for model in models:
        assert model.exog_names == tabled.exog_names
        assert model.choices.info.n_candidates == len(choice)
        assert_allclose(model.loglikeobs(params), log_p, rtol=1e-8, atol=1e-7)
        assert_allclose(model.loglike(params), log_p.sum(), rtol=1e-8, atol=1e-7)
        assert_allclose(model.score_obs(params) / unit, scores / unit, atol=1e-7)
        assert_allclose(model.score(params) / unit, scores.sum(axis=0) / unit, atol=1e-6)
        square = np.outer(unit, unit)
        assert_allclose(model.hessian(params) / square, hessian / square, atol=1e-6)


def assert_same_fit(models, **options):
    *fits, expected = (model.fit(**options) for model in models)
    for fit in fits:
        assert fit.converged and fit.nobs == expected.nobs
        assert_allclose([fit.llf, fit.llnull], [expected.llf, expected.llnull], rtol=1e-9)
        assert_allclose(fit.params / fit.bse, expected.params / fit.bse, atol=1e-6)
        assert_allclose(fit.bse, expected.bse, rtol=1e-6)


def some_params(model, seed=0, scale=1.0):
    spread = np.maximum(model.exog.std(axis=0), 0.1)
    return scale * np.random.default_rng(seed).normal(size=len(spread)) / spread


@pytest.mark.slow
@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(KINDS),
    terms=st.lists(st.sampled_from(OF_CANDIDATE + OF_PAIR + MIXED), min_size=1, max_size=4),
    clock=st.sampled_from([(20, True), (400, True), (400, False)]),
    arrivals=st.sampled_from([0, 0.5, 1]),
    repeats=st.booleans(),
    ties=st.sampled_from(["simultaneous", "ordered"]),
    options=st.sampled_from([{}, {"among": "degree > 0"}, {"among": "x > -1"}, {"start": 8}]),
    scale=st.sampled_from([0.5, 5, 100]),
)
def test_all_methods_one_likelihood(
    seed, kind, terms, clock, arrivals, repeats, ties, options, scale
):
    formula = " + ".join(terms)
    assume(kind != "outside" or not any(word in formula for word in ("same", "shared", "source")))
    shape = {"n_nodes": 20, "n_edges": 90, "span": clock[0], "whole": clock[1]}
    repeats = repeats or kind == "outside"
    net = network(seed, kind, **shape, arrivals=arrivals, repeats=repeats, ties=ties)
    models = every_method(formula, net, **options)
    assert_same_likelihood(models, some_params(models[-1], seed, scale))


@pytest.mark.slow
@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    ("kind", "formula", "options"),
    [
        ("directed", " + ".join(OF_CANDIDATE + OF_PAIR), {}),
        ("directed", "log_degree + np.log1p(age) + reciprocal", {"among": "fof", "stop": 350}),
        ("directed", "x + I(abs(x - source_x)) + degree:time", {"fast": False}),
        ("newer", "log_degree * fof + same_team + age", {}),
        ("bipartite", "log_degree + same_team + shared_tags + age", {"start": 50}),
        ("outside", "log_degree + x + bs(x, df=3):age", {"fast": False}),
    ],
)
def test_all_methods_one_fit(kind, formula, options, whole):
    models = every_method(formula, network(1, kind, whole=whole), **options)
    assert_same_fit(models)
    if kind != "outside":
        assert_same_fit(models, cov_type="cluster", cov_kwds={"groups": "source"})
    assert_same_fit(models, cov_type="HC0")


@pytest.mark.parametrize(
    ("formula", "n_groups"),
    [
        ("log_degree:C(time // 100) + np.log1p(age)", 4),
        ("log_degree:I(time > 150) + x:I(source_x > 0) + fof", 4),
        ("log_degree:I(time > 150) + I(x * time)", None),
    ],
)
def test_choices_share_their_sums_if_the_terms_see_them_alike(formula, n_groups):
    models = every_method(formula, net := network(1, whole=False), fast=bool(n_groups))
    assert_same_fit(models)
    n_times = net.edges["time"].nunique()
    assert len(models[0].choices.sets.chooser_groups) == pytest.approx(n_groups or n_times, rel=0.1)


def test_the_ways_of_a_large_network_change_nothing(monkeypatch):
    formula, net = "log_degree + fof + np.log1p(age)", network(1, "undirected")
    expected = from_network(formula, net).fit()
    monkeypatch.setattr("netchoice.features.evaluator.WORTH_A_THREAD", 0)
    monkeypatch.setattr("netchoice.inference.errors.scores.ROWS_AT_ONCE", 37)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    fit = from_network(formula, net).fit()
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-12)


def test_a_utility_still_sees_the_whole_time():
    utility = nc.Utility("degree ** a * time / 400", start={"a": 0.5}) + "x:I(time > 150)"
    net = network(1, whole=False)
    models = [
        from_network(utility, net, dense=dense, among="degree > 0") for dense in (False, True)
    ]
    assert models[0].loglike([0.5, 1, -1]) == pytest.approx(models[1].loglike([0.5, 1, -1]))


def test_an_exact_fit_matches_the_plain_loops_from_end_to_end():
    edges, options = random_network(2, n_nodes=15, n_edges=80, span=300, whole=False)
    features = ["log_degree", "fof", "reciprocal", "age", "same_team"]
    table = oracle.long_table(edges, features, **options)
    fit = from_network(" + ".join(features), nc.TemporalNetwork(edges, **options)).fit(
        cov_type="nonrobust"
    )
    log_p, scores, hessian = oracle.logit(
        table[features], table["chosen"], table["choice"], fit.params
    )
    assert fit.llf == pytest.approx(log_p.sum(), abs=1e-8)
    assert_allclose(scores.sum(axis=0) * fit.bse, 0, atol=1e-6)
    assert_allclose(fit.cov_params(), np.linalg.inv(-hessian), rtol=1e-6)


def test_clusters_and_weights_follow_their_edges():
    edges, options = random_network(0, n_nodes=40, n_edges=300, whole=False)
    edges = edges.drop_duplicates(["source", "target", "time"])
    edges = edges.assign(batch=np.arange(len(edges)) % 11, count=np.arange(len(edges)) % 3)
    net = nc.TemporalNetwork(edges, **options)
    table = whole_table(net)
    of_choice = table.query("chosen == 1")[["choice", "source", "target", "time"]].merge(edges)
    table = table.merge(of_choice[["choice", "batch", "count"]])
    formula = "log_degree + fof + age"
    tabled = from_formula(formula, table, freq_weights="count")
    for count, groups in [("count", ["source", "batch"]), (edges["count"], [edges["batch"]])]:
        fit = from_network(formula, net, freq_weights=count).fit(
            cov_type="cluster", cov_kwds={"groups": groups}
        )
        names = [getattr(way, "name", way) for way in groups]
        expected = tabled.fit(cov_type="cluster", cov_kwds={"groups": names})
        assert (fit.nobs, fit.n_candidates) == (expected.nobs, expected.n_candidates)
        assert_allclose(fit.bse, expected.bse, rtol=1e-7)


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("size", [20, 40, 700, 2000, -2000])
@pytest.mark.parametrize("term", ["I(degree == 7)", "I(1.0 * (age < 10))", "I(fof * degree / 9)"])
def test_one_huge_weight_that_comes_and_goes(term, size, whole):
    models = every_method(f"{term} + log_degree", network(whole=whole))
    assert_same_likelihood(models, [size, 1.0])


@pytest.mark.parametrize("age", ["", "+ np.log1p(age)"])
@pytest.mark.parametrize("exponent", [1, 2, 3, 5, 10, 300, -300])
def test_an_excluded_hub(exponent, age):
    # Everybody links to the hub first, so that it outweighs all the candidates of the next link.
    rng = np.random.default_rng(0)
    new = np.arange(2, 250)
    first = pd.DataFrame({"source": new, "target": 0, "time": new})
    second = pd.DataFrame({"source": new, "target": rng.integers(1, new), "time": new + 0.5})
    models = every_method(f"log_degree {age}", nc.TemporalNetwork(pd.concat([first, second])))
    assert_same_likelihood(models, [exponent, -1.0][: 1 + bool(age)])


@pytest.mark.slow
@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    ("term", "fast"),
    [
        ("age", True),
        ("np.sqrt(age)", True),
        ("np.log(age + 1e-6)", True),
        ("np.exp(-age / 3)", True),
        ("I(age < 3.3)", True),
        ("I(age <= 100)", True),
        ("I(age == 3)", True),
        ("I(age == 171)", True),
        ("I(abs(age - 77.7))", True),
        ("np.minimum(age, 150):fof", True),
        ("I((age > 200.5) & (age < 201.2))", True),
        ("I((age > 200.5) & (age < 200.7))", True),
        ("I((age < 50) & (degree == 2))", False),
        ("I((age > 200) & (age < 203) & (degree == 2))", False),
        ("I(age < degree)", False),
        ("I(age < 10 * degree)", False),
        ("I(age == 20 * degree)", False),
        ("I(age / (1 + degree) > 30)", False),
        ("np.maximum(age - 100 * x, 0)", False),
        ("I(age % 7 < 1)", False),
        ("I(age // 30)", False),
        ("bs(age, df=5)", False),
        ("bs(age, knots=[3.3, 90], degree=1)", False),
        ("C(np.digitize(age, [5, 50, 200]))", True),
    ],
)
def test_kinks_and_jumps_in_age(term, fast, whole):
    models = every_method(f"log_degree + {term}", network(whole=whole), fast)
    for scale in (1, 30):
        assert_same_likelihood(models, some_params(models[-1], scale=scale))


@pytest.mark.parametrize("term", ["I(age == 3)", "I(age == 171)", "I((age > 170) & (age < 172))"])
def test_a_single_whole_age_among_times_that_are_not_all_whole(term):
    edges, options = random_network(0, n_nodes=40, n_edges=300, span=400)
    edges = edges.assign(time=edges["time"] + 0.5 * (edges.index % 5 == 0))
    models = every_method(f"log_degree + {term}", nc.TemporalNetwork(edges, **options), False)
    assert models[-1].exog[:, 0].any()
    assert_same_likelihood(models, [2.0, 1.0])


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("slope", [-50, -2, -0.1, 0.1, 2, 50])
def test_steep_decay_in_age(slope, whole):
    models = every_method("age + np.log1p(age) + fof", network(whole=whole))
    assert_same_likelihood(models, [slope, 0, 1])
    assert_same_likelihood(models, [0, 10 * slope, 1])


@pytest.mark.parametrize("span", [12, 90])
def test_each_whole_age_as_a_level(span):
    models = every_method("C(age) + log_degree", network(span=span))
    assert_same_likelihood(models, some_params(models[-1]))


@pytest.mark.parametrize("among", ["age < 33.3", "age > 10 * degree", "(age > 99) & (age < 130)"])
@pytest.mark.parametrize("whole", [True, False])
def test_among_a_range_of_ages(among, whole):
    models = every_method("log_degree + age", network(whole=whole), False, among=among)
    assert_same_likelihood(models, some_params(models[-1]))


def test_terms_need_to_be_finite_only_for_candidates():
    net = network(arrivals=0, whole=False)
    assert_same_fit(every_method("np.log(degree) + np.log(age)", net, among="degree > 0"))
    with pytest.raises(ValueError, match=r"np\.log\(degree\).*log_degree \+ has_degree"):
        from_network("np.log(degree)", net).fit()
    with pytest.raises(ValueError, match=r"np\.log\(age\).*log1p"):
        from_network("np.log(age)", network(arrivals=1))


@pytest.mark.parametrize("step", ["1D", "1s", "1ns"])
def test_ages_from_dates(step):
    edges, _ = random_network(0, n_nodes=40, n_edges=300, span=400, whole=False)
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(edges["time"], "D").dt.floor(step)
    net = nc.TemporalNetwork(edges.assign(time=when), ties="simultaneous")
    assert_same_fit(every_method("log_degree + np.log(age) + I(age < 30)", net))


STATEFUL = "center(degree):fof + standardize(age) + bs(degree, df=4)"


def test_transforms_learn_from_the_rows_of_the_table():
    net = network()
    models = every_method(STATEFUL, net, False, start=100)
    assert_allclose(models[-1].exog, patsy.dmatrix(STATEFUL, whole_table(net, start=100))[:, 1:])
    assert_same_likelihood(models, some_params(models[-1]))


@pytest.mark.parametrize("whole", [True, False])
def test_on_a_large_network_both_methods_learn_from_one_sample(monkeypatch, whole):
    monkeypatch.setattr(learning, "WHOLE_TABLE", 0)
    monkeypatch.setattr(learning, "SAMPLE_CHOICES", 20)
    net = network(whole=whole)
    assert_same_fit(every_method("center(degree):fof + bs(age, df=4) + bs(x, df=4)", net)[:-1])


def test_a_statistic_of_a_whole_column_is_refused():
    with pytest.raises(ValueError, match=r"degree\.mean.*center"):
        from_network("I(degree - degree.mean()):fof", network())


@pytest.mark.parametrize("fast", [False, True])
def test_terms_that_say_nothing_are_named(fast):
    net = network(whole=False)
    for formula, message in [
        ("log_degree + source_x + age", "constant.*'source_x'"),
        ("log_degree + np.log1p(time)", "constant.*time"),
        ("age + I(age - time)", "collinear.*'age'"),
        ("fof + I(fof_count > 0) + np.log1p(age)", "collinear.*'fof'"),
    ]:
        with pytest.raises(ValueError, match=message):
            from_network(formula, net, dense=not fast).fit()


@pytest.mark.parametrize("whole", [True, False])
def test_a_separating_term_on_every_method(whole):
    net = network(whole=whole)
    table = whole_table(net)
    never = set(table["target"]) - set(table.query("chosen == 1")["target"])
    formula = f"log_degree + np.log1p(age) + I(target == {min(never)})"
    with pytest.warns(nc.BoundaryWarning):
        *fits, expected = (model.fit() for model in every_method(formula, net))
    assert expected.params.iloc[0] == -np.inf
    for fit in fits:
        assert_allclose(fit.params, expected.params, atol=1e-6)
        assert_allclose(fit.bse, expected.bse, atol=1e-6)


BUSY = "log_degree + fof + reciprocal + same_team + np.log1p(age) + I(age < 33.3)"


@pytest.fixture
def many_batches(small_batches):
    small_batches(3000, 1000)


@pytest.mark.usefixtures("many_batches")
@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("budget", ["0", "900"])
def test_many_batches_kept_or_regenerated(monkeypatch, budget, whole):
    monkeypatch.setenv("NETCHOICE_CACHE_MB", budget)
    models = every_method(BUSY, network(whole=whole))
    assert all(len(model.choices.sets.spans) > 5 for model in models[:2])
    built, build = [], cell_builder.CellSets.batch
    monkeypatch.setattr(cell_builder.CellSets, "batch", lambda *a: built.append(a) or build(*a))
    assert_same_fit(models, cov_type="cluster", cov_kwds={"groups": "source"})
    assert bool(built) == (budget == "0")
    assert_same_likelihood(models, some_params(models[-1], scale=30))


@pytest.mark.usefixtures("many_batches")
@pytest.mark.parametrize("dense", [False, True])
def test_the_thread_count_changes_nothing(monkeypatch, dense):
    def noted(x):
        threads.add(threading.get_ident())
        return np.asarray(x)

    net, fits, samples = network(whole=False), [], []
    for n_threads in (1, 4):
        threads = set()
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", n_threads)
        fits.append(from_network(f"{BUSY} + noted(x * fof)", net, dense=dense).fit())
        samples.append(nc.build_choices(net, [], negatives=3, among="age > 5", seed=0))
        assert (len(threads) > 1) == (n_threads > 1)
    assert_allclose(fits[0].params, fits[1].params, rtol=1e-12)
    assert_allclose(fits[0].bse, fits[1].bse, rtol=1e-12)
    pd.testing.assert_frame_equal(*samples)


def passes_and_fit(monkeypatch, model, **options):
    """How often a fit goes over all the choices, and the fit."""
    passes, at = [], Logit.__call__
    with monkeypatch.context() as patch:
        patch.setattr(Logit, "__call__", lambda *a, **k: passes.append(1) or at(*a, **k))
        fit = model.fit(**options)
    return len(passes), fit


@pytest.fixture
def grown_in_batches(small_batches):
    small_batches(4000, 30_000)
    return nc.simulate.grow("log1p(degree)", {"log1p(degree)": 1}, nodes=600, m=5, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("fixed", [None, {"has_degree": 0.5}])
def test_a_pilot_fit_saves_passes_and_changes_no_estimate(monkeypatch, grown_in_batches, fixed):
    models = every_method("log_degree + has_degree", grown_in_batches)
    for model in models[:2]:
        assert model.choices.parts.n_parts >= PILOT_STRIDE
        n_after_pilot, fit = passes_and_fit(monkeypatch, model, fixed=fixed)
        n_from_zero, plain = passes_and_fit(monkeypatch, model, fixed=fixed, start_params=[0, 0])
        assert n_after_pilot < n_from_zero
        assert_allclose([fit.params, fit.bse], [plain.params, plain.bse], rtol=1e-9)
    assert_same_fit(models, fixed=fixed)
    assert_same_likelihood(models, some_params(models[-1], scale=30))


def test_what_a_pilot_cannot_see_is_judged_on_all_choices(monkeypatch):
    monkeypatch.setattr(table_data, "PART_ROWS", 500)
    rng = np.random.default_rng(0)
    choice, x, z = np.repeat(np.arange(1000), 5), *rng.normal(size=(2, 5000))
    utility = (x + z + rng.gumbel(size=5000)).reshape(-1, 5)
    chosen = (utility == utility.max(axis=1, keepdims=True)).ravel()
    table = pd.DataFrame({"choice": choice, "chosen": chosen, "x": x})
    late = choice >= 950
    for column in (z * late, np.where(late, z, chosen), np.where(late, 1e6 * z, z)):
        model = from_formula("x + z", table.assign(z=column))
        assert model.choices.parts.n_parts >= PILOT_STRIDE
        fit = model.fit()
        _, scores, hessian = oracle.logit(model.exog, model.endog, table["choice"], fit.params)
        assert list(fit.status) == ["estimated"] * 2
        assert_allclose(scores.sum(axis=0) * fit.bse, 0, atol=1e-6)
        assert_allclose(fit.bse, np.sqrt(np.linalg.inv(-hessian).diagonal()), rtol=1e-5)
    with pytest.warns(nc.BoundaryWarning):
        assert (
            from_formula("x + z", table.assign(z=1.0 * chosen * late)).fit().params["z"] == np.inf
        )
    with pytest.raises(ValueError, match="collinear"):
        from_formula("x + z", table.assign(z=2 * x)).fit()


def test_a_warning_points_at_the_line_of_the_user(monkeypatch):
    with pytest.warns(Warning) as caught:
        with monkeypatch.context() as patch:
            patch.setattr(network_data, "LONG_FIT", 0)
            from_network("log_degree", network(), dense=True)
        from_network("log_degree + fof", network()).fit_constrained("fof = 1", maxiter=0)
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_the_row_order_changes_nothing():
    edges, options = random_network(0, n_nodes=40, n_edges=300, span=30)
    nets = [nc.TemporalNetwork(e, **options) for e in (edges, edges.sample(frac=1, random_state=0))]
    assert_same_fit([from_network("log_degree + fof + reciprocal + age", net) for net in nets])


def test_every_edge_is_accounted_for():
    fit = from_network("chosen ~ log_degree", network(), among="fof", start=50, stop=350).fit()
    assert fit.nobs + sum(fit.dropped.values()) == 300
    text = " ".join(str(fit.summary()).split())
    assert all(f"{reason}: {count}" in text for reason, count in fit.dropped.items())


@pytest.mark.parametrize(
    "formula", ["log1p(degree) + four_cycle", "log1p(since_received) + four_cycle"]
)
def test_choosers_who_act_in_bursts(formula):
    rng = np.random.default_rng(0)
    # Each of 12 users rates in two sittings, and the clock of a film starts again as it is rated.
    films = np.concatenate([rng.permutation(150)[:120] for _ in range(12)]).reshape(24, 60)
    sitting = rng.permutation(24)[:, None] * 40 + np.sort(rng.uniform(0, 60, (24, 60)))
    edges = {"source": np.arange(1440) // 120, "target": films.ravel(), "time": sitting.ravel()}
    net = nc.TemporalNetwork(pd.DataFrame(edges), bipartite=True)
    fast, dense = (
        from_network(formula, net, node_effects="gamma-profile", dense=d) for d in (False, True)
    )
    assert fast.choices.parts[0].blocks[0].risk_sets.runs is not None
    assert fast.choices.size.tolist() == dense.choices.size.tolist()
    ours, theirs = (m.objective(np.array([0.5, 0.7, -0.2, 2])) for m in (fast, dense))
    assert ours.value == pytest.approx(theirs.value, abs=1e-8)
    assert_allclose(np.vstack(ours[1:3]), np.vstack(theirs[1:3]), rtol=1e-6)
