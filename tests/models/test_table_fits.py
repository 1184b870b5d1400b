"""Fits of long tables: their numbers, against R, statsmodels and plain loops."""

import numpy as np
import oracle
import pandas as pd
import patsy
import pytest
from conftest import DATA
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from simulators import random_table
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.discrete import conditional_models
from statsmodels.tools.numdiff import approx_fprime
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import netchoice as nc

FORMULA = "chosen ~ cost + comfort + mode"
from_formula = nc.ConditionalLogit.from_formula


def design(table, formula=FORMULA):
    return patsy.dmatrix(formula.split("~")[1], table, return_type="dataframe").iloc[:, 1:]


def by_person(**options):
    return {"cov_type": "cluster", "cov_kwds": {"groups": "person", **options}}


@pytest.mark.parametrize(
    ("name", "offset", "options"),
    [
        ("plain", None, {}),
        ("offset", "exposure", {}),
        ("robust", None, {"cov_type": "HC0"}),
        ("clustered", None, by_person(use_correction=False)),
    ],
)
def test_r_clogit(survey, name, offset, options):
    r = pd.read_csv(DATA / "clogit_fits.csv").query("fit == @name").set_index("term")
    fit = from_formula(FORMULA, survey, offset=offset).fit(**options)
    r = r.loc[fit.params.index.str.replace(r"\[T\.|\]", "", regex=True)]
    assert_allclose(fit.params, r["coef"], rtol=0, atol=1e-6)
    assert_allclose(fit.bse, r["se"], rtol=0, atol=1e-6)
    for figure in ("llf", "llnull", "aic", "bic"):
        assert getattr(fit, figure) == pytest.approx(r[figure].iloc[0], abs=1e-6)


@pytest.mark.parametrize("as_given", [lambda x: x, np.asarray, lambda x: x.to_numpy().tolist()])
def test_statsmodels_conditional_logit(survey, as_given):
    y, x, groups = survey["chosen"], design(survey), survey["choice"]
    theirs = conditional_models.ConditionalLogit(y, x, groups=groups).fit(method="newton")
    ours = nc.ConditionalLogit(as_given(y), as_given(x), groups=as_given(groups)).fit()
    assert isinstance(ours.model, GenericLikelihoodModel)
    assert_allclose(ours.params, theirs.params, rtol=0, atol=1e-6)
    assert_allclose(ours.bse, theirs.bse, rtol=0, atol=1e-6)
    assert ours.llf == pytest.approx(theirs.llf, abs=1e-6)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    sizes=st.lists(st.integers(1, 30), min_size=1, max_size=20),
    scale=st.sampled_from([0, 1, 30, 1000]),
)
def test_likelihood_matches_a_plain_loop(seed, sizes, scale):
    rng = np.random.default_rng(seed)
    table = random_table(seed, [*sizes, 3], [1, 1, 1]).sample(frac=1, random_state=seed)
    x, params = table[["x0", "x1"]], scale * rng.normal(size=2)
    model = nc.ConditionalLogit(table["chosen"], x, table["choice"], offset=table["x2"])
    log_p, scores, hessian = oracle.logit(x, table["chosen"], table["choice"], params, table["x2"])
    close = {"rtol": 1e-9, "atol": 1e-9}
    assert_allclose(model.loglikeobs(params), log_p, **close)
    assert_allclose(model.loglike(params), log_p.sum(), **close)
    assert_allclose(model.score_obs(params), scores, **close)
    assert_allclose(model.score(params), scores.sum(axis=0), **close)
    assert_allclose(model.hessian(params), hessian, **close)


def test_derivatives_by_finite_differences(survey):
    model = from_formula(FORMULA, survey, offset="exposure", freq_weights="week")
    params = np.linspace(-1, 1, 7)
    for function, derivative in [
        (model.loglike, model.score),
        (model.loglikeobs, model.score_obs),
        (model.score, model.hessian),
    ]:
        numeric = approx_fprime(params, function, centered=True)
        assert_allclose(derivative(params), numeric, rtol=1e-6, atol=1e-6)


def test_an_observation_is_a_choice(survey):
    fit = from_formula(FORMULA, survey).fit()
    n, k, llnull = 200, 7, -np.log(survey.groupby("choice").size()).sum()
    assert (fit.nobs, fit.n_candidates, fit.df_model, fit.df_resid) == (n, len(survey), k, n - k)
    assert fit.aicc == pytest.approx(-2 * fit.llf + 2 * k + 2 * k * (k + 1) / (n - k - 1))
    assert fit.llr == pytest.approx(2 * (fit.llf - llnull))
    assert_allclose(fit.llr_pvalue, stats.chi2.sf(2 * (fit.llf - llnull), k))
    assert fit.prsquared == pytest.approx(1 - fit.llf / llnull)
    assert fit.model.score_obs(fit.params).shape == (n, k)
    assert f"{fit.llf:.2f}" in str(fit.summary2())
    assert_allclose(fit.summary2().tables[1].iloc[:, 0], fit.params)


def test_the_null_model_can_be_fitted(survey):
    fit = from_formula("chosen ~ 1", survey, offset="exposure").fit()
    r = pd.read_csv(DATA / "clogit_fits.csv").query("fit == 'offset'")
    assert (fit.df_model, len(fit.params)) == (0, 0)
    assert fit.llf == pytest.approx(r["llnull"].iloc[0])
    assert f"{fit.llf:.2f}" in str(fit.summary())


def test_sampling_offset_counts_once_and_unasked(survey):
    named = from_formula(FORMULA, survey, offset="exposure").fit()
    table = survey.assign(sampling_offset=survey["exposure"])
    split = table.assign(sampling_offset=survey["exposure"] - survey["cost"])
    for model in (
        from_formula(FORMULA, table),
        from_formula(FORMULA, table, offset="sampling_offset"),
        from_formula(FORMULA, table, offset=table["sampling_offset"]),
        from_formula(FORMULA, split, offset="cost"),
    ):
        assert_allclose(model.fit().params, named.params)


@pytest.mark.parametrize("start", [None, [50, 50], [-1000, 1000]])
def test_steep_utilities_converge_from_anywhere(start):
    table = random_table(0, [200] * 100, [1.5, 0.0])
    table["x0"] = np.log(np.ceil(np.exp(3 * table["x0"])))
    fit = from_formula("chosen ~ x0 + x1", table).fit(start_params=start)
    scores = oracle.logit(table[["x0", "x1"]], table["chosen"], table["choice"], fit.params)[1]
    assert fit.converged
    assert_allclose(scores.sum(axis=0), 0, atol=1e-6)


@pytest.mark.parametrize("options", [{}, by_person()])
@pytest.mark.parametrize(("a", "b"), [(1e9, 1), (1e-9, 1), (1e9, 1e-9)])
def test_units_do_not_matter(survey, a, b, options):
    fit = from_formula(FORMULA, survey).fit(**options)
    table = survey.assign(cost=survey["cost"] * a, comfort=survey["comfort"] * b)
    scaled, unit = from_formula(FORMULA, table).fit(**options), [1] * 5 + [a, b]
    assert_allclose(scaled.params * unit, fit.params, rtol=1e-7)
    assert_allclose(scaled.bse * unit, fit.bse, rtol=1e-7)
    both = "cost = 0, comfort = 0"
    assert_allclose(scaled.wald_test(both).statistic, fit.wald_test(both).statistic, rtol=1e-6)


def test_large_utilities_and_origins_do_not_matter(survey):
    fit = from_formula(FORMULA, survey).fit()
    shift = np.where(survey["choice"] % 2, 1000.0, -1000.0)
    table = survey.assign(cost=survey["cost"] + 1000 * shift)
    shifted = from_formula(FORMULA, table, offset=shift).fit()
    assert_allclose(shifted.params, fit.params, atol=1e-7)
    assert_allclose(shifted.bse, fit.bse, atol=1e-7)
    assert_allclose([shifted.llf, shifted.llnull], [fit.llf, fit.llnull])


def test_a_hundred_thousand_alternatives_beside_small_sets():
    table = random_table(0, [2, 100_000, 1, 7, 150_000, *range(1, 40)])
    fit = from_formula("chosen ~ x0 + x1", table).fit()
    columns = table[["x0", "x1"]], table["chosen"], table["choice"]
    log_p, scores, hessian = oracle.logit(*columns, fit.params)
    assert fit.llf == pytest.approx(log_p.sum(), abs=1e-8)
    assert_allclose(scores.sum(axis=0), 0, atol=1e-6)
    assert_allclose(fit.cov_params(), np.linalg.inv(-hessian), rtol=1e-7)


def test_a_million_choices_in_any_order():
    # With two candidates and a dummy, the estimate is the log of the odds.
    n, hits = 10**6, 700_000
    won = np.arange(n) < hits
    order = np.random.default_rng(0).permutation(2 * n)
    chosen, dummy = np.append(won, ~won)[order], np.repeat([1.0, 0.0], n)[order]
    fit = nc.ConditionalLogit(chosen, dummy, groups=np.tile(np.arange(n) << 33, 2)[order]).fit()
    assert fit.nobs == n
    assert_allclose(fit.params, np.log(hits / (n - hits)), rtol=1e-8)
    assert_allclose(fit.bse, np.sqrt(1 / hits + 1 / (n - hits)), rtol=1e-8)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("income", "constant.*'income'"),
        ("I(income / 7 + comfort - comfort)", "constant.*income"),
        ("I(2 * cost)", r"collinear.*'cost'.*'I\(2 \* cost\)'"),
        ("I(cost + income)", r"collinear.*'cost'.*'I\(cost \+ income\)'"),
        ("I(1e9 * cost - comfort) + comfort", "collinear.*'cost'"),
        ("C(week)", r"constant.*C\(week\)"),
    ],
)
def test_terms_that_say_nothing_are_named(survey, terms, message):
    with pytest.raises(ValueError, match=message):
        from_formula(f"chosen ~ cost + {terms}", survey).fit()


def test_the_log_of_degree_zero_is_explained(survey):
    table = survey.assign(degree=survey.index % 4)
    with pytest.raises(ValueError, match=r"np\.log\(degree\).*log_degree \+ has_degree"):
        from_formula("chosen ~ np.log(degree)", table).fit()


def separated(table, sign):
    """A table where `rare` marks only chosen rows or only others, and the rows of the limit."""
    rare = (table.index % 9 == 0) & (table["chosen"] == (sign > 0))
    certain = table["choice"].isin(table["choice"][rare]) & (sign > 0)
    return table.assign(rare=rare * 1), table[~rare & ~certain]


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, by_person(use_correction=False)])
@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_separating_term_is_fitted_in_the_limit(survey, sign, unit, options):
    table, rest = separated(survey, sign)
    with pytest.warns(nc.BoundaryWarning, match="rare"):
        fit = from_formula(f"{FORMULA} + rare", table.assign(rare=table["rare"] * unit)).fit(
            **options
        )
    limit = from_formula(FORMULA, rest).fit(**options)
    assert fit.converged and fit.params["rare"] == sign * np.inf and np.isnan(fit.bse["rare"])
    assert_allclose(fit.params.drop("rare"), limit.params, atol=1e-6)
    assert_allclose(fit.bse.drop("rare"), limit.bse, atol=1e-6)
    assert fit.llf == pytest.approx(limit.llf, abs=1e-6)
    assert "inf" in str(fit.summary())


def test_a_reference_level_that_is_never_chosen(survey):
    table = survey[~survey["choice"].isin(survey.query("mode == 'air' & chosen == 1")["choice"])]
    with pytest.warns(nc.BoundaryWarning, match="mode"):
        fit = from_formula(FORMULA, table).fit()
    limit = from_formula(FORMULA, table.query("mode != 'air'")).fit()
    assert (fit.params.filter(like="mode") == np.inf).all()
    assert_allclose(fit.params.iloc[-2:], limit.params.iloc[-2:], atol=1e-6)
    assert_allclose(fit.bse.iloc[-2:], limit.bse.iloc[-2:], atol=1e-6)
    gap = fit.t_test("mode[T.car] - mode[T.bike]")
    assert_allclose(gap.effect, limit.params["mode[T.car]"], atol=1e-6)
    assert_allclose(gap.sd, limit.bse["mode[T.car]"], atol=1e-6)


def test_complete_separation_by_a_continuous_term(survey):
    table = survey.assign(chosen=survey.groupby("choice")["cost"].rank(method="first") == 1)
    table["cost"] -= 0.001 * table["chosen"]
    with pytest.warns(nc.BoundaryWarning, match="cost"):
        fit = from_formula("chosen ~ cost", table).fit()
    assert fit.params["cost"] == -np.inf
    assert fit.llf == pytest.approx(0, abs=1e-6)


def test_a_large_finite_estimate_is_not_called_infinite():
    n = 200_000
    table = pd.DataFrame({"choice": [0, 0, 1, 1], "x": [1, 0, 1, 0], "chosen": [1, 0, 0, 1]})
    fit = from_formula("chosen ~ x", table, freq_weights=[n, n, 1, 1]).fit()
    assert_allclose(fit.params, np.log(n), rtol=1e-6)
    assert_allclose(fit.bse, np.sqrt(1 + 1 / n), rtol=1e-5)


def test_a_misspelt_keyword_is_refused(survey):
    with pytest.raises(TypeError, match="ofset"):
        from_formula(FORMULA, survey, ofset="exposure")
    with pytest.raises(TypeError, match="ofset"):
        nc.ConditionalLogit(survey["chosen"], survey["cost"], survey["choice"], ofset=0)
    with pytest.raises(TypeError, match="covtype"):
        from_formula(FORMULA, survey).fit(covtype="HC0")
    with pytest.raises(TypeError, match="use_corection"):
        from_formula(FORMULA, survey).fit(**by_person(use_corection=False))


def test_a_fit_that_did_not_converge_says_so(survey):
    with pytest.warns(ConvergenceWarning):
        fit = from_formula(FORMULA, survey).fit(maxiter=1)
    assert not fit.mle_retvals["converged"]
    assert "did not converge" in str(fit.summary()) and "did not converge" in str(fit.summary2())


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, by_person()])
def test_frequency_weights_equal_repeating(survey, options):
    table = survey.assign(count=survey["choice"] % 4 * (survey["person"] != 3))
    repeated = pd.concat(
        table.assign(choice=table["choice"] + 1000 * copy)[table["count"] > copy]
        for copy in range(3)
    )
    fit = from_formula(FORMULA, table, freq_weights="count").fit(**options)
    expected = from_formula(FORMULA, repeated).fit(**options)
    for figure in ("params", "bse", "llf", "llnull", "nobs", "n_candidates", "bic", "aicc"):
        assert_allclose(getattr(fit, figure), getattr(expected, figure), rtol=1e-8, err_msg=figure)


@pytest.mark.parametrize("weight", [-1, -0.5, np.inf, np.nan, 0])
def test_bad_frequency_weights(survey, weight):
    with pytest.raises(ValueError, match=r"freq|No choice|'count'"):
        from_formula(FORMULA, survey.assign(count=weight), freq_weights="count").fit()


@pytest.mark.parametrize("options", [{}, by_person()])
@pytest.mark.parametrize("held", [{"fixed": {"cost": -2}}, {"constraints": "2 * cost = -4"}])
def test_a_fixed_parameter_equals_an_offset(survey, held, options):
    fit = from_formula(FORMULA, survey).fit(**held, **options)
    twin = from_formula("chosen ~ comfort + mode", survey, offset=-2 * survey["cost"]).fit(
        **options
    )
    assert fit.params["cost"] == -2 and np.isnan(fit.bse["cost"])
    assert_allclose(fit.params.drop("cost"), twin.params, atol=1e-7)
    assert_allclose(fit.bse.drop("cost"), twin.bse, atol=1e-7)
    assert_allclose([fit.llf, fit.aic, fit.bic], [twin.llf, twin.aic, twin.bic])


@pytest.mark.parametrize("options", [{}, by_person()])
@pytest.mark.parametrize("constraints", ["cost + 2 * comfort = 1", ([[1, 2], [2, 4]], [1, 2])])
def test_a_constraint_equals_a_substitution(survey, constraints, options):
    fit = from_formula("chosen ~ cost + comfort", survey).fit(constraints=constraints, **options)
    twin = from_formula("chosen ~ I(comfort - 2 * cost)", survey, offset="cost").fit(**options)
    (b,), (se,) = twin.params, twin.bse
    assert_allclose(fit.params, [1 - 2 * b, b], atol=1e-7)
    assert_allclose(fit.bse, [2 * se, se], atol=1e-7)
    assert_allclose([fit.llf, fit.aic], [twin.llf, twin.aic])


def test_every_parameter_can_be_fixed(survey):
    fit = from_formula("chosen ~ cost", survey).fit(fixed={"cost": 0})
    assert (fit.df_model, fit.llf) == (0, pytest.approx(fit.llnull))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"cots": 1}}, "'cots'.*'cost'"),
        ({"fixed": {"cost": np.nan}}, "'cost'|finite"),
        ({"constraints": "cots = 1"}, "cots"),
        ({"constraints": "cost = 2", "fixed": {"cost": 1}}, "contradict"),
        ({"start_params": [0, 0]}, "7 parameters"),
        ({"method": "newtn"}, "'newton'"),
    ],
)
def test_bad_fit_options(survey, options, message):
    with pytest.raises(ValueError, match=message):
        from_formula(FORMULA, survey).fit(**options)


def sandwich(table, params, *ways, corrected=False):
    x = design(table)
    _, scores, hessian = oracle.logit(x, table["chosen"], table["choice"], params)
    labels = table.drop_duplicates("choice")
    sums = pd.DataFrame(scores).groupby([labels[way].to_numpy() for way in ways]).sum().to_numpy()
    (n, k), g, bread = scores.shape, len(sums), np.linalg.inv(hessian)
    return bread @ sums.T @ sums @ bread * (g / (g - 1) * (n - 1) / (n - k) if corrected else 1)


@pytest.mark.parametrize("corrected", [False, True])
def test_one_and_two_way_clusters(survey, corrected):
    table = survey.sample(frac=1, random_state=0)
    model = from_formula(FORMULA, table)
    fit = model.fit(**by_person(use_correction=corrected))
    person, week, both = (
        sandwich(table, fit.params, *ways, corrected=corrected)
        for ways in (["person"], ["week"], ["person", "week"])
    )
    assert_allclose(fit.cov_params(), person, atol=1e-9)
    ways = ["person", "week"]
    for groups in (ways, table[ways], table[ways].to_numpy()):
        fit = model.fit(**by_person(groups=groups, use_correction=corrected))
        assert_allclose(fit.cov_params(), person + week - both, atol=1e-9)


def test_forms_of_cluster_labels(survey):
    model = from_formula(FORMULA, survey)
    expected = model.fit(**by_person()).bse
    of_choice = survey.groupby("choice")["person"].first()
    for groups in (
        survey["person"].to_numpy(),
        survey["person"].astype(str).tolist(),
        survey["person"].sample(frac=1, random_state=0),
        of_choice.to_numpy(),
        of_choice.sample(frac=1, random_state=0),
        survey.query("chosen == 1")["person"],
    ):
        assert_allclose(model.fit(**by_person(groups=groups)).bse, expected)


def test_bad_covariances(survey):
    table = survey.assign(one=1, gaps=survey["person"].mask(survey["choice"] == 17))
    model = from_formula(FORMULA, table)
    for cov_type in ("HC1", "HC2", "HC3", "HAC", "hac-panel"):
        with pytest.raises(ValueError, match=r"HC0.*cluster"):
            model.fit(cov_type=cov_type)
    for groups, message in [
        ("mode", "constant within a choice"),
        ("persn", "'person'"),
        ("gaps", "missing.*17"),
        ("one", "two clusters"),
        (np.arange(11), "rows"),
        (None, "groups"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(**by_person(groups=groups))


@pytest.mark.parametrize(("options", "df"), [({}, 193), (by_person(), 24)])
def test_t_wald_and_f(survey, options, df):
    fit = from_formula(FORMULA, survey).fit(**options)
    b, v = fit.params.to_numpy(), fit.cov_params().to_numpy()
    z = (b[5] + 1) / np.sqrt(v[5, 5])
    assert_allclose(fit.t_test("cost = -1").pvalue, 2 * stats.norm.sf(abs(z)))
    assert_allclose(fit.t_test("cost = -1", use_t=True).pvalue, 2 * stats.t.sf(abs(z), df))
    assert_allclose(fit.conf_int(0.1)[1], b + stats.norm.ppf(0.95) * np.sqrt(v.diagonal()))
    chi2 = b[:5] @ np.linalg.solve(v[:5, :5], b[:5])
    assert_allclose(fit.wald_test(np.eye(7)[:5]).pvalue, stats.chi2.sf(chi2, 5))
    assert_allclose(fit.f_test(np.eye(7)[:5]).pvalue, stats.f.sf(chi2 / 5, 5, df))
    terms = fit.wald_test_terms().table
    assert list(terms.index) == ["mode", "cost", "comfort"]
    assert_allclose(terms["statistic"].astype(float), [chi2, *fit.tvalues.iloc[5:] ** 2])
    with_t = from_formula(FORMULA, survey).fit(use_t=True, **options)
    assert_allclose(with_t.pvalues, 2 * stats.t.sf(abs(fit.tvalues), df))


def test_tests_beside_an_infinite_estimate(survey):
    table, rest = separated(survey, -1)
    with pytest.warns(nc.BoundaryWarning):
        fit = from_formula(f"{FORMULA} + rare", table).fit()
    limit = from_formula(FORMULA, rest).fit()
    for test in ("t_test", "wald_test", "f_test"):
        ours, theirs = (getattr(f, test)("cost = -1, comfort = 0") for f in (fit, limit))
        assert_allclose(ours.statistic, theirs.statistic, rtol=1e-6)
        assert np.isnan(getattr(fit, test)("rare = 0").pvalue)
    terms = fit.wald_test_terms().table["statistic"].astype(float)
    assert np.isnan(terms["rare"])
    expected = limit.wald_test_terms().table["statistic"].astype(float)
    assert_allclose(terms.drop("rare"), expected, rtol=1e-6)
    assert_allclose(fit.conf_int().drop("rare"), limit.conf_int(), atol=1e-6)
    assert_allclose(fit.cov_params(r_matrix=np.eye(8)[5:7]), limit.cov_params().iloc[5:, 5:], 1e-6)


def test_inherited_covariances_count_choices(survey):
    fit = from_formula(FORMULA, survey).fit()
    scores = oracle.logit(design(survey), survey["chosen"], survey["choice"], fit.params)[1]
    assert_allclose(fit.covjac, np.linalg.inv(scores.T @ scores), atol=1e-9)
    assert_allclose(fit.covjhj, sandwich(survey, fit.params, "choice"), atol=1e-9)
