"""Probabilities, the likeliest targets and held-out scores, against plain loops."""

import numpy as np
import oracle
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulators import KINDS, grow, random_network, random_table

import netchoice as nc

exact, tabled = nc.ConditionalLogit.from_network, nc.ConditionalLogit.from_formula
FEATURES = ["log_degree", "fof", "age"]
FORMULA = " + ".join(FEATURES)


def probabilities(table, weight):
    weight = pd.Series(np.asarray(weight), table.index)
    return weight / weight.groupby(table.choice).transform("sum")


def linear(table, params):
    return probabilities(table, np.exp(table[params.index].to_numpy(float) @ params.to_numpy()))


def scores(table, p):
    """What `evaluate` should give: a tie is an average over the ranks that it spans."""
    rows = []
    for _, choice in table.assign(p=p).groupby("choice"):
        (own,) = choice.p[choice.chosen == 1]
        ranks = 1 + np.flatnonzero(np.isclose(np.sort(choice.p)[::-1], own, rtol=1e-10, atol=0))
        hits = [np.mean(ranks <= k) for k in (1, 5, 10)]
        rows.append([np.log(own), len(choice), *hits, np.mean(1 / ranks)])
    return [len(rows), np.sum(rows, axis=0)[0], *np.mean(rows, axis=0)[1:]]


@pytest.fixture(scope="module")
def grown():
    fitness = np.random.default_rng(0).gamma(1, size=50)
    edges, nodes = grow(0, lambda d, age, fof: np.log1p(d) / 2 + fof, n_nodes=50, fitness=fitness)
    return edges, nodes, oracle.long_table(edges, ["degree", *FEATURES], nodes=nodes)


@pytest.fixture(scope="module")
def net(grown):
    return nc.TemporalNetwork(grown[0], nodes=grown[1])


@pytest.fixture(scope="module")
def whole(grown):
    return grown[2]


def test_a_new_table_has_its_own_groups_and_the_old_transforms():
    old, new = random_table(0, np.full(200, 4)), random_table(1, [2, 7, 1, 3])
    old["g"], new["g"] = np.resize(list("abc"), 800), np.resize(list("cb"), 13)
    formula = "center(x0):x1 + bs(x1, df=4) + C(g, Sum)"
    fit = tabled(formula, old).fit()
    new = new.drop(columns="chosen").sample(frac=1, random_state=0)
    info = patsy.dmatrix(formula, old).design_info
    design = patsy.dmatrix(info, new, return_type="dataframe").assign(choice=new.choice)
    pd.testing.assert_series_equal(fit.predict(new), linear(design, fit.params))
    assert_allclose(fit.predict(new.drop(columns="choice"), groups=new.choice), fit.predict(new))
    assert_allclose(np.log(fit.predict()[old.chosen == 1]).sum(), fit.llf)
    with pytest.raises(ValueError, match="'z', which is not among its levels"):
        fit.predict(new.assign(g="z"))
    with pytest.raises(ValueError, match="describes a new table"):
        fit.predict(groups="g")
    with pytest.raises(TypeError, match="which"):
        fit.predict(which="linear")


def test_arrays_and_offsets():
    old, new = random_table(0, np.full(99, 4)), random_table(1, [2, 7, 3])
    fit = nc.ConditionalLogit(old.chosen.values, old[["x0"]].values, old.choice, old.x1).fit()
    found = fit.predict(new[["x0"]].values, groups=new.choice.values, offset=new.x1.values)
    assert isinstance(found, np.ndarray)
    assert_allclose(found, probabilities(new, np.exp(new.x0 * fit.params[0] + new.x1)))
    with pytest.raises(ValueError, match="offset="):
        fit.predict(new[["x0"]].values, groups=new.choice.values)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, {"fixed": {"x1": 0.3}}])
def test_intervals_by_the_delta_method(options):
    fit = tabled("x0 + x1", random_table(0, np.full(50, 4))).fit(**options)
    new = random_table(1, [1, 2, 7, 3])
    p, x = linear(new, fit.params), new[["x0", "x1"]]
    slope = (x - x.mul(p, axis=0).groupby(new.choice).transform("sum")).mul(p, axis=0).to_numpy()
    se = np.sqrt(np.diag(slope @ fit.cov_params().fillna(0).to_numpy() @ slope.T))
    found = fit.get_prediction(new).summary_frame(alpha=0.1)
    assert_allclose(found[["predicted", "se"]].T, [p, se], rtol=1e-6)
    odds, factor = (p / (1 - p))[1:], np.exp(1.6448536 * se / (p * (1 - p)))[1:]
    assert_allclose(found.ci_lower[1:], 1 / (1 + factor / odds), rtol=1e-6)
    assert_allclose(found.ci_upper[1:], 1 / (1 + 1 / (factor * odds)), rtol=1e-6)
    assert list(found.iloc[0]) == [1, 0, 1, 1]


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from(KINDS), st.booleans(), st.booleans())
def test_scores_and_likeliest_targets_in_every_kind_of_network(seed, kind, whole, repeats):
    edges, options = random_network(seed, kind, whole=whole, repeats=repeats)
    net, params = nc.TemporalNetwork(edges, **options), pd.Series({"degree": 0.3, "age": -0.2})
    table = oracle.long_table(edges, list(params.index), **options)
    table["p"] = linear(table, params)
    start = np.sort(table.time.unique())[-2]
    fit = exact("degree + age", net, stop=start).fit(fixed=params.to_dict())
    late = table[table.time >= start]
    assert_allclose(fit.evaluate(start=start), scores(late, late.p))
    for _, rows in late.groupby("choice"):
        source = None if kind == "outside" else rows.source.iloc[0]
        found = fit.top_k(source, rows.time.iloc[0], k=None)
        assert found.probability.is_monotonic_decreasing
        by_target = dict(zip(found.target, found.probability, strict=True))
        assert by_target == pytest.approx(dict(zip(rows.target, rows.p, strict=True)))


@pytest.mark.parametrize("time", [30.1, 40, 99])
def test_the_likeliest_targets_at_any_time_use_only_the_past(grown, net, time):
    edges, nodes, _ = grown
    fit = exact(FORMULA, net).fit()
    found = fit.top_k(3, time, k=4)
    asked = pd.DataFrame({"source": [3], "target": found.target[:1], "time": [time]})
    table = oracle.long_table(pd.concat([edges[edges.time < time], asked]), FEATURES, nodes=nodes)
    table = table[table.time == time]
    expected = table.assign(probability=linear(table, fit.params)).nlargest(4, "probability")
    assert_allclose(found, expected[list(found)])


def test_the_future_does_not_reach_a_score(grown, net):
    edges, nodes, _ = grown
    short = nc.TemporalNetwork(edges[edges.time < 45], nodes=nodes)
    expected = exact(FORMULA, short, stop=35).fit().evaluate(start=35)
    assert_allclose(exact(FORMULA, net, stop=35).fit().evaluate(start=35, stop=45), expected)


def test_choices_that_are_not_held_out_are_counted(net):
    sample = nc.build_choices(net, FEATURES, negatives=3, stop=40, seed=0)
    for model in (exact(FORMULA, net, stop=40), tabled(FORMULA, sample)):
        fit = model.fit()
        with pytest.warns(UserWarning, match="20 of these choices are not held out"):
            fit.evaluate(net, start=35)
        assert_allclose(fit.evaluate()[["nobs", "llf"]], [fit.nobs, fit.llf])


def test_ties_share_the_credit():
    table = random_table(0, np.full(30, 8)).sort_values("chosen", ascending=False)
    found = tabled("1", table).fit().evaluate(top=3)
    assert_allclose(found[2:], [8, 1 / 8, 3 / 8, np.mean(1 / np.arange(1, 9))])
    assert list(found.index[2:5]) == ["set_size", "accuracy", "top_3_accuracy"]


def test_a_fit_to_a_sample_predicts_on_whole_sets(net, whole):
    design = nc.Stratified({"fof": 2}, rest=2)
    fit = tabled(FORMULA, nc.build_choices(net, FEATURES, negatives=design, seed=0)).fit()
    p = linear(whole, fit.params)
    assert_allclose(fit.predict(whole), p)
    assert_allclose(fit.evaluate(net), scores(whole, p))
    assert_allclose(fit.evaluate(whole), scores(whole, p))
    with pytest.raises(ValueError, match="pass the network"):
        fit.top_k(3, 40)


def test_scores_among_a_stated_number(net):
    fit = exact("log_degree + fof", net, stop=30).fit()
    sample = nc.build_choices(net, FEATURES, negatives=5, start=30, seed=4)
    found = fit.evaluate(start=30, n_candidates=6, seed=4)
    assert_allclose(found, scores(sample, linear(sample, fit.params)))
    assert found["set_size"] == 6 and found["accuracy"] > fit.evaluate(start=30)["accuracy"]


def test_weights_count_in_the_scores(grown, whole):
    net = nc.TemporalNetwork(grown[0].assign(n=grown[0].index % 3), nodes=grown[1])
    fit = exact(FORMULA, net, freq_weights="n", stop=40).fit()
    assert_allclose(fit.evaluate()[["nobs", "llf"]], [fit.nobs, fit.llf])
    late = whole[whole.time >= 40].assign(n=lambda t: t.choice % 3)
    repeated = pd.concat([late[late.n > 0], late[late.n > 1].assign(choice=lambda t: -t.choice)])
    repeated = repeated.reset_index(drop=True)
    expected = scores(repeated, linear(repeated, fit.params))
    assert_allclose(fit.evaluate(start=40, freq_weights="n"), expected)
    assert_allclose(fit.evaluate(late, freq_weights="n"), expected)
    with pytest.raises(ValueError, match="freq_weights"):
        fit.evaluate(start=40)


@pytest.mark.parametrize("on_table", [False, True])
def test_a_limit_on_the_candidates_stays(net, whole, on_table):
    table = nc.build_choices(net, FEATURES, among="fof")
    fit = (tabled("log_degree", table) if on_table else exact("log_degree", net, among="fof")).fit()
    inside = oracle.restrict(whole, "fof")
    p = linear(inside, fit.params)
    assert_allclose(fit.evaluate(net), scores(inside, p))
    last = inside[inside.choice == inside.choice.max()]
    found = fit.top_k(last.source.iloc[0], last.time.iloc[0], None, net)
    assert_allclose(found.sort_values("target").probability, p[last.sort_values("target").index])
    assert fit.top_k(3, 10, network=net).empty


@pytest.mark.parametrize("kind", ["gamma", "fixed"])
def test_node_effects_multiply_the_weights(net, whole, kind):
    fit = exact("fof", net, node_effects=kind, stop=40).fit()
    fitness = fit.node_effects.fitness.reindex(whole.target).fillna(1).to_numpy()
    p = probabilities(whole, fitness * np.exp(fit.params["fof"] * whole.fof))
    assert_allclose(fit.predict(whole), p, rtol=1e-6)
    late = whole[whole.time >= 40]
    with np.errstate(divide="ignore"):
        assert_allclose(fit.evaluate(start=40), scores(late, p), rtol=1e-6)
    last = whole[whole.choice == whole.choice.max()]
    found = fit.top_k(last.source.iloc[0], last.time.iloc[0], None).sort_values("target")
    assert_allclose(found.probability, p[last.sort_values("target").index], rtol=1e-6)


def test_a_nonlinear_utility_and_a_mixture(net, whole):
    fit = exact(nc.Utility("log(degree + A)", positive=["A"]), net).fit()
    p = probabilities(whole, whole.degree + fit.params["A"])
    assert_allclose(fit.predict(whole), p)
    assert_allclose(fit.evaluate(), scores(whole, p))

    fit = nc.MixtureLogit.from_network({"any": "1", "closure": nc.Process("1", "fof")}, net).fit()
    uniform = probabilities(whole, np.ones(len(whole)))
    closure = probabilities(whole, whole.fof).fillna(uniform)
    p = fit.shares["any"] * uniform + fit.shares["closure"] * closure
    assert_allclose(fit.predict(whole), p)
    assert_allclose(fit.evaluate(), scores(whole, p))
    se = abs(closure - uniform) * fit.shares_bse["any"]
    assert_allclose(fit.get_prediction(whole).se, se, rtol=1e-5, atol=1e-10)


def test_bad_requests(net, whole):
    fit = exact(FORMULA, net).fit()
    for call, message in [
        (lambda: fit.predict(), "no table"),
        (lambda: fit.predict(whole.drop(columns="fof")), "'fof'"),
        (lambda: fit.top_k("nobody", 40), "no chooser"),
        (lambda: fit.top_k(3, 40, k=0), "k"),
        (lambda: fit.evaluate(whole, start=3), "need a network"),
        (lambda: fit.evaluate(n_candidates=1), "at least 2"),
        (lambda: fit.evaluate(start=999), "No choice"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="strat"):
        fit.evaluate(strat=3)


@pytest.fixture(scope="module")
def narrowed():
    classes = {"a": "log1p(degree)", "c": nc.Process("log1p(degree)", among="fof")}
    params = {"a:log1p(degree)": 1.2, "c:log1p(degree)": 0.1}
    net = nc.simulate.grow(classes, params, shares={"a": 0.5, "c": 0.5}, nodes=150, m=4, seed=0)
    models = [nc.MixtureLogit.from_network(classes, net, among="degree > 4")]
    models.append(exact("log1p(degree)", net, among="degree > 4"))
    return [model.fit() for model in models], nc.build_choices(net, ["degree", "fof"])


def test_a_row_outside_the_condition_is_never_chosen(narrowed):
    fits, table = narrowed
    assert (table.groupby("choice")["degree"].max() <= 4).any()
    for fit in fits:
        assert ((fit.predict(table) > 0) == (table["degree"] > 4)).all()


def test_a_certain_choice_has_no_width(narrowed):
    fits, table = narrowed
    inside = table["degree"] > 4
    alone = inside & (inside.groupby(table["choice"]).transform("sum") == 1)
    for fit in fits:
        assert alone.any()
        assert_allclose(fit.get_prediction(table).conf_int()[alone], 1, atol=1e-9)
