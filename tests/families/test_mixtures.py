"""Mixtures, against a plain loop, finite differences and simulations with a known truth."""

import io
import warnings

import numpy as np
import oracle
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from simulators import KINDS, random_network, random_table
from statsmodels.tools.numdiff import approx_fprime

import netchoice as nc

mixture, exact = nc.MixtureLogit.from_network, nc.ConditionalLogit.from_network
at_boundary = pytest.mark.filterwarnings("ignore::netchoice.BoundaryWarning")

CLASSES = {
    "any": "1",
    "popular": "log_degree + x",
    "young": nc.Utility("log(degree + A) - age / theta", positive=["A", "theta"]),
    "linked": nc.Process("x", among="degree > 1"),
}
PARAMS = np.array([0.8, -0.4, 1.5, 6.0, 0.7, 0.1, 0.2, 0.3, 0.4])
TWO = {"any": "1", "closure": nc.Process("1", among="fof")}


def by_loop(table, params):
    """For each choice, the log of each of `CLASSES`' share times its probability."""
    b_degree, b_x, a, theta, b_linked, *shares = params
    joint = []
    for _, rows in table.groupby("choice"):
        pool = rows["degree"] > 1
        weights = [
            np.ones(len(rows)),
            np.maximum(rows["degree"], 1) ** b_degree * np.exp(b_x * rows["x"]),
            (rows["degree"] + a) * np.exp(-rows["age"] / theta),
            np.exp(b_linked * rows["x"]) * (pool if pool.any() else 1),
        ]
        joint.append([np.dot(w, rows["chosen"]) / w.sum() for w in weights])
    with np.errstate(divide="ignore"):
        return np.log(joint), np.log(shares)


def small(seed, kind="directed"):
    edges, options = random_network(seed, kind, n_edges=60)
    edges["n"] = np.arange(len(edges)) % 3
    return edges, options, nc.TemporalNetwork(edges, **options)


@pytest.fixture(scope="module")
def closure():
    shares = {"any": 0.3, "closure": 0.7}
    return nc.simulate.grow(TWO, shares=shares, nodes=600, m=4, directed=False, seed=0)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(KINDS), st.booleans(), st.booleans())
def test_likelihood_and_posterior_match_a_loop(seed, kind, dense, stays):
    edges, options, net = small(seed, kind)
    table = oracle.long_table(edges, ["degree", "log_degree", "age", "x"], **options)
    log_f, log_shares = by_loop(table, PARAMS)
    by = "source" if stays and kind != "outside" else None
    if by:
        source = table.groupby("choice")["source"].first().to_numpy()
        log_f = pd.DataFrame(log_f).groupby(source).agg(lambda x: x.to_numpy().sum())
    joint = np.asarray(log_f) + log_shares
    posterior = special.softmax(joint, axis=1)
    models = [mixture(CLASSES, net, by=by, dense=dense)]
    models.append(nc.MixtureLogit.from_formula(CLASSES, table, by=by))
    for model in models:
        assert_allclose(model.loglike(PARAMS), special.logsumexp(joint, axis=1).sum(), rtol=1e-8)
        found = model.posterior(PARAMS)
        if by:
            assert_allclose(found.loc[log_f.index], posterior, atol=1e-7)
        else:
            assert_allclose(np.sort(found, axis=0), np.sort(posterior, axis=0), atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"by": "source"}, {"freq_weights": "n"}, {"dense": True}])
@pytest.mark.parametrize("scale", [1, 1.7])
def test_derivatives_match_finite_differences(options, scale):
    model, params = mixture(CLASSES, small(1)[2], **options), scale * PARAMS
    score = model.score(params)
    assert_allclose(score, approx_fprime(params, model.loglike, centered=True), atol=1e-6)
    assert_allclose(model.score_obs(params).sum(axis=0), score, atol=1e-9)
    assert_allclose(model.loglikeobs(params).sum(), model.loglike(params))
    numeric = approx_fprime(params, model.score, centered=True)
    assert_allclose(model.hessian(params), numeric, atol=1e-5)


@pytest.mark.parametrize("fixed", [{}, {"share[any]": 0.25}])
def test_errors_are_those_of_the_free_parameters(fixed):
    classes = {**TWO, "popular": "log_degree"}
    shares = {"any": 0.3, "closure": 0.3, "popular": 0.4}
    net = nc.simulate.grow(
        classes, {"popular:log_degree": 1.3}, shares=shares, nodes=600, m=4, directed=False, seed=0
    )
    model = mixture(classes, net)
    fit = model.fit(fixed=fixed, cov_type="nonrobust")
    moves = np.array([[1, 0, 0, 0], [0, 0, 1, -1], [0, 1, 0, -1]][: 3 - len(fixed)], float).T

    def slope(x):
        return approx_fprime(
            x, lambda y: model.loglike(fit.params + moves @ y), 1e-4, centered=True
        )

    origin = np.zeros(moves.shape[1])
    covariance = moves @ np.linalg.inv(-approx_fprime(origin, slope, 1e-4, centered=True)) @ moves.T
    assert_allclose(slope(origin), 0, atol=1e-3)
    assert_allclose(fit.bse.fillna(0), np.sqrt(covariance.diagonal()), rtol=1e-3)
    assert fit.df_model == len(origin) and fit.shares.sum() == pytest.approx(1)
    assert fit.params[list(fixed)].to_dict() == fixed


def test_weights_are_repeated_choices(closure):
    table = nc.build_choices(closure, ["fof"], stop=60)
    weighted = nc.MixtureLogit.from_formula(TWO, table, freq_weights=table["choice"] % 3).fit()
    copies = [table[table["choice"] % 3 > n].assign(copy=n) for n in range(2)]
    copies = pd.concat(copies, ignore_index=True).eval("choice = 2 * choice + copy")
    repeated = nc.MixtureLogit.from_formula(TWO, copies).fit()
    for name in ("params", "bse", "llf", "nobs"):
        assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-6)


def test_a_class_without_candidates_turns_to_all():
    # A quarter of these choices are a newcomer's first, and would otherwise all count toward r.
    fit = mixture(TWO, nc.simulate.rp_model(2000, 0.1, 1, seed=0), start=1).fit()
    assert abs(fit.shares["any"] - 0.1) < 3.5 * fit.shares_bse["any"] < 0.02
    first = fit.posterior.iloc[::4]
    assert_allclose(first, np.tile(fit.shares, (len(first), 1)))
    assert_allclose(fit.posterior.mean(), fit.shares, atol=1e-7)


@at_boundary
@pytest.mark.parametrize(("r", "p"), [(0.5, 1), (1, 0.5), (0.5, 0.5), (0.1, 1), (1, 1), (1, 0)])
def test_the_maximum_is_found_from_any_start(r, p):
    model = mixture(nc.specs.rp_mixture(), nc.simulate.rp_model(500, r, p, seed=1), start=1)
    fit = model.fit()
    # The shares' likelihood is concave, so these slopes prove a maximum.
    slopes = model.score(fit.params)
    assert (slopes[fit.shares == 0] < 0).all()
    assert_allclose(slopes[fit.shares > 0], 0, atol=1e-4)
    assert fit.df_model == 3
    for start in [*(np.eye(4) + 1e-12), *(1 - np.eye(4) + 1e-14), [1e-25, 1e-9, 1, 1e-18]]:
        other = model.fit(np.divide(start, np.sum(start)))
        assert other.converged and other.status.equals(fit.status)
        assert_allclose(other.params, fit.params, atol=1e-6)
        assert_allclose(other.bse, fit.bse, rtol=1e-4)


@at_boundary
def test_r_and_p_are_reported():
    fit = mixture(nc.specs.rp_mixture(), nc.simulate.rp_model(3000, 0.3, 0.6, 0), start=1).fit()
    totals = fit.total_shares
    assert (abs(totals["share"] - [0.3, 0.6]) < 3.5 * totals["bse"]).all()
    test = fit.t_test(np.array([[1, 1, 0, 0], [1, 0, 1, 0]]))
    assert_allclose(totals, np.column_stack([test.effect, test.sd]))
    assert f"r = {totals.loc['r', 'share']:.4f}" in str(fit.summary())


def avoiding_friends():
    return nc.simulate.grow("fof", {"fof": -2}, nodes=300, m=3, directed=False, seed=0)


def test_a_share_on_the_boundary_has_no_error():
    net = avoiding_friends()
    with pytest.warns(nc.BoundaryWarning, match=r"share\[closure\] = 0"):
        fit = mixture(TWO, net).fit(cov_type="nonrobust")
    assert fit.shares.tolist() == [1, 0] and (fit.status == "boundary").all() and fit.converged
    assert fit.bse.isna().all() and fit.conf_int().isna().all(axis=None)
    assert np.isnan(fit.t_test([0, 1]).pvalue)
    assert fit.compare_lr_test(exact("1", net).fit(cov_type="nonrobust")) == (
        pytest.approx(0, abs=1e-8),
        1,
        1,
    )
    lower, upper = fit.profile_conf_int().loc["share[closure]"]
    drop = fit.llf - fit.model.loglike([1 - upper, upper])
    assert lower == 0 and 2 * drop == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)


def test_the_parameters_of_a_vanished_class_have_no_estimate():
    classes = {"a": "log_degree", "b": nc.Process("log_degree", "fof")}
    net = nc.simulate.grow("fof", {"fof": -50}, nodes=300, m=2, directed=False, seed=0)
    with pytest.warns(nc.BoundaryWarning):
        fit = mixture(classes, net, start=20).fit()
    alone = exact("log_degree", net, start=20).fit()
    assert fit.status.tolist() == ["estimated", "not identified", "boundary", "boundary"]
    assert_allclose(fit.params, [alone.params.iloc[0], np.nan, 1, 0], atol=1e-6)
    assert_allclose(fit.bse.iloc[0], alone.bse.iloc[0], rtol=1e-5)


def test_the_likelihood_ratio_has_the_boundary_distribution():
    net = nc.simulate.rp_model(300, 0.98, 1, seed=0)
    statistic, p, df = (
        mixture(TWO, net)
        .fit(cov_type="nonrobust")
        .compare_lr_test(exact("1", net).fit(cov_type="nonrobust"))
    )
    assert statistic > 0 and df == 1 and p == pytest.approx(stats.chi2.sf(statistic, 1) / 2)


@at_boundary
def test_classes_by_choice_and_by_chooser_are_not_nested(closure):
    larger = mixture({**TWO, "popular": "log_degree"}, closure).fit()
    with pytest.raises(ValueError, match="by="):
        larger.compare_lr_test(mixture(TWO, closure, by="source").fit())


@pytest.mark.parametrize("by", [None, "source"])
def test_twins_are_told_apart_and_ordered(by):
    nodes = pd.DataFrame({"x": np.random.default_rng(0).normal(size=300)})
    classes, truth = {"a": "x", "b": "x"}, {"a:x": 2.0, "b:x": -1.0}
    net = nc.simulate.grow(
        classes, truth, shares={"a": 0.3, "b": 0.7}, by=by, nodes=nodes, edges=4000, seed=0
    )
    model = mixture(classes, net, by=by)
    fit = model.fit()
    assert (abs(fit.params - [-1, 2, 0.7, 0.3]) < 3.5 * fit.bse).all() and fit.bse.max() < 0.15
    swapped = model.fit([2, -1, 0.3, 0.7])
    assert_allclose(swapped.params, fit.params, atol=1e-5)
    assert_allclose(swapped.cov_params(), fit.cov_params(), rtol=1e-3)
    assert model.fit(fixed={"a:x": 2}).params["b:x"] == pytest.approx(-1, abs=0.15)
    assert fit.posterior.shape == (300 if by else 4000, 2)


@pytest.mark.parametrize("seed", range(8))
def test_twins_that_the_data_do_not_need_are_not_made_up(seed):
    table = random_table(seed, np.full(400, 5), [1.0])
    alone = nc.ConditionalLogit.from_formula("x0", table).fit()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nc.BoundaryWarning)
        fit = nc.MixtureLogit.from_formula({"a": "x0", "b": "x0"}, table).fit()
    assert fit.converged and fit.llf > alone.llf - 1e-6
    if fit.llf < alone.llf + 1e-6:
        assert fit.shares.tolist() == [1, 0] and fit.shares_bse.isna().all()
        assert_allclose([fit.params.iloc[0], fit.bse.iloc[0]], [*alone.params, *alone.bse], 1e-5)
    assert not np.isinf(fit.shares).any()


def test_the_share_of_relevance_decay_is_recovered():
    net = nc.simulate.pa_rd(15, lam=0.7, seed=0)
    decay = nc.Utility(
        "log(degree + A) + log(relevance) - age / theta", {"theta": "age"}, ["A", "theta"]
    )
    fit = mixture({"pa_rd": decay, "uniform": "1"}, net).fit()
    assert (abs(fit.params - [1, 50, 0.7, 0.3]) < 3.5 * fit.bse).all()
    assert fit.shares_bse["pa_rd"] < 0.015


def test_sampled_tables_are_refused(closure):
    sample = nc.build_choices(closure, ["fof"], negatives=5, seed=0)
    fit = mixture(TWO, closure).fit()
    for use in (lambda t: nc.MixtureLogit.from_formula(TWO, t), fit.predict, fit.evaluate):
        with pytest.raises(ValueError, match="biased"):
            use(sample)


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        ({"a": "1"}, {}, "two or more"),
        ({"a": "1", "b": nc.specs.node_fitness()}, {}, "node effects"),
        ({"a": nc.Process("1", "fof"), "b": nc.Process("1", "degree > 9")}, {}, "every class"),
        ({"a": "1", "b": "source_degree"}, {}, "constant.*'b:source_degree'"),
        ({"a": "1", "b": "fof ~ degree"}, {}, "left side"),
        (TWO, {"by": "sorce"}, "Did you mean 'source'"),
        (TWO, {"by": "source", "freq_weights": "time"}, "by="),
    ],
)
def test_bad_mixtures(closure, classes, options, message):
    with pytest.raises(ValueError, match=message):
        mixture(classes, closure, **options).fit()


@at_boundary
@pytest.mark.parametrize("by", [None, "source"])
def test_a_saved_mixture_is_the_same(closure, by):
    fit, file = mixture(nc.specs.rp_mixture(), closure, by=by).fit(), io.BytesIO()
    fit.save(file)
    loaded = nc.load(io.BytesIO(file.getvalue()))
    assert str(loaded.summary()) == str(fit.summary())
    pd.testing.assert_frame_equal(loaded.posterior, fit.posterior)
    pd.testing.assert_frame_equal(loaded.model.fit().total_shares, fit.total_shares)


def test_classes_of_choosers_have_shares_of_the_edges_too():
    """Five choosers of twenty like x, and they make three quarters of the edges."""
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 10)
    source = rng.permutation(np.repeat(np.arange(20), [180] * 5 + [20] * 15))
    target = (np.where(source < 5, 3, -3)[:, None] * x + rng.gumbel(size=(1200, 10))).argmax(axis=1)
    edges = pd.DataFrame({"source": source, "target": target, "time": np.arange(1200)})
    net = nc.TemporalNetwork(
        edges, nodes=pd.DataFrame({"x": x}), bipartite=True, repeats=True, roster=True
    )
    fit = nc.MixtureLogit.from_network({"a": "x", "b": "x"}, net, by="source").fit(fixed={"a:x": 3})
    assert (fit.shares["a"], fit.edge_shares["a"]) == pytest.approx((0.25, 0.75), abs=1e-4)
    assert "a = 0.7500" in " ".join(fit.notes)
