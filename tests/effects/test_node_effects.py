"""Free node effects against dummies, and gamma effects against a dense implementation."""

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import digamma, gammaln, logsumexp
from simulators import grow, random_network
from statsmodels.tools.numdiff import approx_fprime

import netchoice as nc

METHODS = ["fast", "dense", "table"]
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "source", "use_correction": False}}
FEATURES = ["log_degree", "fof", "reciprocal", "age"]
FORMULA = "log_degree + fof + reciprocal + np.log1p(age)"


def model_on(method, formula, net, node_effects, **options):
    if method == "table":
        table = nc.build_choices(
            net, [*FEATURES, *net.nodes.columns.intersection(["x"])], **options
        )
        return nc.ConditionalLogit.from_formula(formula, table, node_effects=node_effects)
    model = nc.ConditionalLogit.from_network(
        formula, net, node_effects=node_effects, dense=method == "dense", **options
    )
    assert model.choices.sets.has_rows == (method == "dense")
    return model


def network(seed=0, **options):
    edges, options = random_network(seed, **{"n_nodes": 30, "n_edges": 300, "span": 400, **options})
    return nc.TemporalNetwork(edges, **options)


def with_dummies(formula, table, **options):
    """The fit with a dummy for each node that was ever chosen, and those nodes' fitness."""
    table = table[table.groupby("target")["chosen"].transform("any")]
    fit = nc.ConditionalLogit.from_formula(f"C(target) + {formula}", table).fit(**options)
    fitness = np.exp([0, *fit.params.filter(like="C(target)")])
    return fit, pd.Series(fitness, sorted(set(table["target"])))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}, CLUSTERED])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("shape", "among"),
    [({}, None), ({"whole": False, "repeats": True}, None), ({"span": 25}, "age > 2")],
)
def test_fixed_effects_equal_dummies(shape, among, method, options):
    net = network(**shape)
    table = nc.build_choices(net, FEATURES, among=among)
    fit = model_on(method, FORMULA, net, "fixed", among=among).fit(**options)
    dummies, fitness = with_dummies(FORMULA, table, **options)
    assert fit.converged and "target" not in str(fit.summary().tables[1])
    assert_allclose(fit.params, dummies.params[fit.params.index], atol=1e-6)
    assert_allclose(fit.bse, dummies.bse[fit.params.index], atol=1e-6)
    assert fit.llf == pytest.approx(dummies.llf, abs=1e-6)

    effects = fit.node_effects.loc[sorted(set(table["target"]))]
    fitness = fitness.reindex(effects.index, fill_value=0)
    assert (fitness == 0).any()
    assert_allclose(effects["fitness"], fitness / fitness.mean(), rtol=1e-5)
    assert (effects["lower"] <= effects["fitness"]).all()
    assert (effects["fitness"] < effects["upper"]).all()
    assert fit.aic == pytest.approx(-2 * fit.llf + 2 * (4 + len(effects) - 1))


def test_the_small_sample_correction_is_that_of_dummies(survey):
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "person"}}
    fit = nc.ConditionalLogit.from_formula("cost", survey, node_effects="fixed", node="mode")
    dummies = nc.ConditionalLogit.from_formula("cost + mode", survey)
    assert_allclose(fit.fit(**options).bse["cost"], dummies.fit(**options).bse["cost"], rtol=1e-6)


def test_fixed_effects_on_a_sampled_table():
    negatives = nc.Stratified({"fof": 4}, rest=4)
    table = nc.build_choices(network(), FEATURES, negatives=negatives, seed=0)
    table = table.sample(frac=1, random_state=0)
    fit = nc.ConditionalLogit.from_formula(FORMULA, table, node_effects="fixed").fit()
    dummies, _ = with_dummies(FORMULA, table)
    assert_allclose(fit.params, dummies.params[fit.params.index], atol=1e-6)
    assert_allclose(fit.bse, dummies.bse[fit.params.index], atol=1e-6)


def by_mode(table, node_effects="fixed", **options):
    return nc.ConditionalLogit.from_formula(
        "cost + comfort", table, node_effects=node_effects, node="mode", **options
    )


def test_nodes_that_are_chosen_whenever_they_can_be(survey):
    # "jet" always wins. "ship" loses only to "jet", so it is unbounded too.
    table = survey.copy()
    won = table["chosen"] == 1
    table.loc[won & (table["choice"] <= 3), "mode"] = "jet"
    table.loc[won & table["choice"].isin([4, 5]), "mode"] = "ship"
    table.loc[table.index[~won][0], "mode"] = "ship"
    fit, rest = by_mode(table).fit(), by_mode(table.query("choice > 5")).fit()
    assert_allclose(fit.params, rest.params, atol=1e-7)
    assert_allclose(fit.bse, rest.bse, atol=1e-7)
    assert fit.llf == pytest.approx(rest.llf)
    effects = fit.node_effects
    assert list(effects.index[effects["status"] == "unbounded"]) == ["jet", "ship"]
    assert_allclose(effects["fitness"].drop(["jet", "ship"]), rest.node_effects["fitness"], 1e-6)
    assert rest.node_effects["fitness"].mean() == pytest.approx(1)


def test_a_pair_of_nodes_that_lose_only_to_each_other(survey):
    table = survey.copy()
    for choice, names in {1: ["jet", "ship"], 2: ["ship", "jet"], 3: ["jet", "ship"]}.items():
        rows = table[table["choice"] == choice].sort_values("chosen", ascending=False).index
        table.loc[rows[:2], "mode"] = names
    limit = table[(table["choice"] > 3) | table["mode"].isin(["jet", "ship"])]
    assert len(limit) < len(table)
    fit, expected = by_mode(table).fit(), by_mode(limit).fit()
    assert fit.converged
    assert_allclose(fit.params, expected.params, atol=1e-6)
    assert_allclose(fit.bse, expected.bse, atol=1e-6)
    assert (fit.node_effects["status"][["jet", "ship"]] == "unbounded").all()
    assert fit.node_effects["fitness"].drop(["jet", "ship"]).mean() == pytest.approx(1)


@pytest.mark.parametrize("method", METHODS)
def test_an_always_chosen_node_in_a_network(method):
    edges, options = random_network(0, n_nodes=30, n_edges=300, span=400, arrivals=1)
    late = pd.DataFrame({"source": [1, 2], "target": 30, "time": [500, 501]})
    options["nodes"].loc[30, "arrival"] = 500
    net = nc.TemporalNetwork(pd.concat([edges, late]), **options)
    fit = model_on(method, FORMULA, net, "fixed").fit(cov_type="nonrobust")
    rest = model_on(method, FORMULA, net, "fixed", stop=500).fit(cov_type="nonrobust")
    assert fit.node_effects.loc[30, "fitness"] == np.inf
    assert_allclose(fit.params, rest.params, atol=1e-6)
    assert_allclose(fit.bse, rest.bse, atol=1e-6)


def test_groups_of_nodes_that_never_compete_each_lose_a_parameter(survey):
    table = survey.assign(mode=survey["mode"] + (survey["choice"] % 2).astype(str))
    assert by_mode(survey).fit().df_model == 2 + 5
    assert by_mode(table).fit().df_model == 2 + 5 + 5
    assert "2 groups that never compete" in str(by_mode(table).fit().summary())


def test_predictions_keep_the_order_of_unbounded_nodes():
    winners_first = {
        "choice": np.arange(10) // 2,
        "target": list("ABBCCDDEED"),
        "chosen": [1, 0] * 5,
    }
    fit = nc.ConditionalLogit.from_formula(
        "1", pd.DataFrame(winners_first), node_effects="fixed"
    ).fit()
    assert_allclose(fit.predict(), [1, 0] * 3 + [0.5] * 4, atol=1e-12)
    assert fit.evaluate()["llf"] == pytest.approx(fit.llf)


@pytest.mark.parametrize("seed", range(4))
def test_the_adjusted_likelihood_converges_quickly_with_little_spread(seed):
    rng = np.random.default_rng(seed)
    target, x = rng.random((500, 100)).argsort(axis=1)[:, :10], rng.normal(size=(500, 10))
    utility = x + np.log(rng.gamma(100, size=100))[target] + rng.gumbel(size=x.shape)
    chosen, choice = utility == utility.max(axis=1, keepdims=True), np.arange(5000) // 10
    options = {"node_effects": "gamma-adjusted", "node": target.ravel()}
    fit = nc.ConditionalLogit(chosen.ravel(), x.ravel(), choice, **options).fit(maxiter=30)
    assert fit.converged


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("term", ["x", "age", "I(log_degree + x)"])
def test_an_absorbed_term_is_named(method, term):
    net = network(whole=False)
    with pytest.raises(ValueError, match="absorb") as error:
        model_on(method, f"fof + log_degree + {term}", net, "fixed").fit()
    assert repr(term) in str(error.value) and "'fof'" not in str(error.value)


def test_gamma_effects_absorb_nothing():
    fit = model_on("fast", "fof + x + age", network(), "gamma").fit()
    assert fit.converged and np.isfinite(fit.bse).all()


@pytest.mark.parametrize("node_effects", ["fixed", "gamma"])
def test_node_effects_alone(node_effects):
    fit = model_on("fast", "1", network(), node_effects).fit()
    expected = model_on("table", "log_degree", network(), node_effects).fit(fixed={"log_degree": 0})
    assert fit.llf > fit.llnull
    assert_allclose([fit.llf, fit.aic], [expected.llf, expected.aic])


@pytest.mark.parametrize("node_effects", ["fixed", "gamma"])
def test_frequency_weights_equal_repeating(node_effects):
    table = nc.build_choices(network(), FEATURES)
    table["count"] = table["choice"] % 3
    repeated = pd.concat(
        table.assign(choice=table["choice"] + 1000 * copy)[table["count"] > copy] for copy in (0, 1)
    )
    fit, expected = (
        nc.ConditionalLogit.from_formula(
            FORMULA, rows, freq_weights=count, node_effects=node_effects
        ).fit(**CLUSTERED)
        for rows, count in ((table, "count"), (repeated, None))
    )
    for figure in ("params", "bse", "llf", "aic"):
        assert_allclose(getattr(fit, figure), getattr(expected, figure), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("node_effects", ["fixed", "gamma"])
@pytest.mark.parametrize("method", METHODS[:2])
def test_many_regenerated_batches(monkeypatch, small_batches, method, node_effects):
    net = network(whole=False)
    expected = model_on("table", FORMULA, net, node_effects).fit(**CLUSTERED)
    small_batches(6000, 3000)
    monkeypatch.setattr("netchoice.sums.scan.every.ROWS_IN_BATCH", 0.5)
    monkeypatch.setenv("NETCHOICE_CACHE_MB", "0")
    model = model_on(method, FORMULA, net, node_effects)
    assert model.choices.parts.n_parts > 1
    fit = model.fit(**CLUSTERED)
    for figure in ("params", "bse", "llf", "aic"):
        assert_allclose(getattr(fit, figure), getattr(expected, figure), rtol=1e-6)


@pytest.mark.parametrize("node_effects", ["fixed", "gamma"])
@pytest.mark.parametrize("method", ["fast", "table"])
def test_derivatives_of_the_profile_likelihood(method, node_effects):
    model = model_on(method, FORMULA, network(), node_effects)
    params = np.array([0.2, 0.3, -0.2, -0.4])
    for function, derivative in [(model.loglike, model.score), (model.score, model.hessian)]:
        numeric = approx_fprime(params, function, epsilon=1e-3, centered=True)
        assert_allclose(derivative(params), numeric, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("node_effects", ["fixed", "gamma"])
@pytest.mark.parametrize("method", ["fast", "table"])
def test_a_separating_term_beside_node_effects(method, node_effects):
    net = network()
    table = nc.build_choices(net, FEATURES)
    oldest = table.query("chosen == 1")["age"].max()
    least = table.query("chosen == 1 & reciprocal == 1")["age"].min()
    rare = f"(reciprocal == 1) & (age < {least}) | (age > {oldest})"
    with pytest.warns(nc.BoundaryWarning):
        fit = model_on(method, f"{FORMULA} + I(1 * ({rare}))", net, node_effects).fit()
    limit = nc.ConditionalLogit.from_formula(
        FORMULA, table[~table.eval(rare)], node_effects=node_effects
    ).fit()
    assert fit.params.iloc[-1] == -np.inf
    assert_allclose(fit.params.iloc[:-1], limit.params, atol=1e-5)
    assert_allclose(fit.bse.iloc[:-1], limit.bse, atol=1e-5)


class DenseGamma:
    """The gamma-frailty profile likelihood, with a matrix of choices by nodes."""

    def __init__(self, table, columns):
        choice, (node, self.ids) = pd.factorize(table["choice"])[0], pd.factorize(table["target"])
        shape = (choice.max() + 1, len(self.ids))
        self.x, self.y = np.zeros((*shape, len(columns))), np.zeros(shape, bool)
        self.offset = np.full(shape, -np.inf)
        self.x[choice, node], self.y[choice, node] = table[columns], table["chosen"] == 1
        self.offset[choice, node] = 0
        self.u = np.zeros(shape[1])

    def __call__(self, point):
        """The likelihood and its gradient in the coefficients and the shape, `point[-1]`."""
        a, d, utility = point[-1], self.y.sum(axis=0), self.x @ point[:-1] + self.offset
        for _ in range(100):
            log_p = utility + self.u - logsumexp(utility + self.u, axis=1, keepdims=True)
            p, fitness = np.exp(log_p), np.exp(self.u)
            expected = p.sum(axis=0) + a * fitness
            step = np.linalg.solve(np.diag(expected) - p.T @ p, d + a - expected)
            if abs(step).max() < 1e-11:
                break
            self.u += step / max(1, abs(step).max())
        c = gammaln(a + d) - gammaln(a) + a * np.log(a) - (a + d) * np.log(a + d) + a + d
        value = log_p[self.y].sum() + a * (self.u - fitness).sum() + c.sum()
        in_a = self.u - fitness + 1 + digamma(a + d) - digamma(a) + np.log(a / (a + d))
        return value, np.append(np.tensordot(self.y - p, self.x, 2), in_a.sum())


def varied(seed):
    """A network with gamma fitness, and that fitness."""

    def utility(degree, age, fof):
        return 0.7 * np.log1p(degree) + fof

    fitness = np.random.default_rng(seed).gamma(2, 1 / 2, 320)
    edges, nodes = grow(seed + 1, utility, n_nodes=320, fitness=fitness)
    return nc.TemporalNetwork(edges, nodes=nodes), fitness


def test_gamma_effects_match_a_dense_implementation():
    net, truth = varied(0)
    fits = [
        model_on(method, "log_degree + fof + age", net, "gamma").fit(cov_type="nonrobust")
        for method in METHODS
    ]
    dense = DenseGamma(nc.build_choices(net, FEATURES), ["log_degree", "fof", "age"])
    point = np.array([*fits[0].params, fits[0].fitness_shape])
    covariance = np.linalg.inv(-approx_fprime(point, lambda at: dense(at)[1], 2e-6, centered=True))
    llf, gradient = dense(point)
    best = point + covariance @ gradient
    for fit in fits:
        assert_allclose([*fit.params, fit.fitness_shape], best, rtol=1e-5, atol=1e-7)
        assert_allclose(fit.bse, np.sqrt(covariance.diagonal()[:-1]), rtol=1e-5)
        assert fit.llf == pytest.approx(llf, abs=1e-6)
        assert fit.aic == pytest.approx(-2 * llf + 2 * 4)
        assert_allclose(fit.node_effects["fitness"][dense.ids], np.exp(dense.u), rtol=1e-4)
    effects = fits[0].node_effects
    assert effects["fitness"].mean() == pytest.approx(1)
    truth = truth[effects.index]
    assert 0.9 < ((effects["lower"] < truth) & (truth < effects["upper"])).mean() < 0.99


@pytest.mark.slow
def test_robust_gamma_errors_are_near_the_plain_ones_when_the_model_is_true():
    # On one network a sandwich is off by some 15% either way, so average ten.
    ratios = []
    for seed in range(10):
        model = model_on("fast", "np.log1p(degree) + fof", varied(seed)[0], "gamma")
        plain = model.fit().bse
        ratios.append([model.fit(**kind).bse / plain for kind in ({"cov_type": "HC0"}, CLUSTERED)])
    assert_allclose(np.mean(ratios, axis=0), 1, rtol=0.2)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}])
@pytest.mark.parametrize("method", METHODS)
def test_gamma_effects_without_any_spread(method, options):
    # Every node is chosen equally often, which is less spread than chance alone gives.
    rng = np.random.default_rng(0)
    edges = pd.DataFrame({"target": rng.permutation(np.arange(400) % 20), "time": np.arange(400)})
    nodes = pd.DataFrame({"arrival": -rng.integers(50, size=20)})
    net = nc.TemporalNetwork(edges, source=None, nodes=nodes)
    formula = "np.log1p(age)"
    fit = model_on(method, formula, net, "gamma").fit(**options)
    plain = model_on(method, formula, net, None).fit(**options)
    assert fit.converged and fit.fitness_shape == np.inf
    assert_allclose([*fit.params, *fit.bse, fit.llf], [*plain.params, *plain.bse, plain.llf], 1e-6)
    assert_allclose(fit.node_effects["fitness"], 1, atol=1e-6)
    assert fit.aic == pytest.approx(plain.aic + 2)
    assert "no spread" in str(fit.summary())
    # A little spread is still possible.
    assert fit.node_effects.eval("0.8 < lower < 0.95 and 1.05 < upper < 1.2").all()


def test_effects_from_arrays(survey):
    columns = survey["chosen"], survey[["cost", "comfort"]], survey["choice"]
    fit = nc.ConditionalLogit(*columns, node_effects="fixed", node=survey["mode"]).fit()
    log_p = oracle.logit(
        columns[1],
        survey["chosen"],
        survey["choice"],
        fit.params,
        np.log(survey["mode"].map(fit.node_effects["fitness"])),
    )[0]
    assert fit.llf == pytest.approx(log_p.sum())
    assert_allclose(fit.params, by_mode(survey).fit().params)


def test_bad_node_effects(survey):
    with pytest.raises(ValueError, match=r"'gamma'.*'random'"):
        by_mode(survey, "random")
    with pytest.raises(ValueError, match="node="):
        nc.ConditionalLogit.from_formula("cost", survey, node_effects="fixed")
    with pytest.raises(ValueError, match="node="):
        nc.ConditionalLogit(
            survey["chosen"], survey["cost"], survey["choice"], node_effects="gamma"
        )


def test_dummies_for_many_nodes_point_to_node_effects():
    new = np.arange(1, 6000)
    net = nc.TemporalNetwork(pd.DataFrame({"source": new, "target": new // 2, "time": new}))
    with pytest.raises(ValueError, match="node_effects"):
        nc.ConditionalLogit.from_network("C(target)", net)
