"""Sender and receiver effects, against dense matrices over every pair and finite differences."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from effects_oracle import World
from numpy.testing import assert_allclose
from rate_oracle import rows_of, with_intercept
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime

import netchoice as nc
from netchoice.families import ends

rate, exact = nc.EventRate.from_network, nc.ConditionalLogit.from_network
FIXED = "reciprocal + same_team"
FORMULA = f"{FIXED} + (1 | node)"


def unequal(n=14, n_events=500, **options):
    """Events at a constant rate, between nodes with correlated effects."""
    rng = np.random.default_rng(0)
    sending, team = rng.normal(size=n), np.arange(n) % 3
    weight = np.exp(
        0.8 * sending[:, None] + 0.4 * (sending + rng.normal(size=n)) + (team[:, None] == team)
    )
    np.fill_diagonal(weight, 0)
    source, target = np.divmod(rng.choice(n * n, n_events, p=weight.ravel() / weight.sum()), n)
    edges = pd.DataFrame({"source": source, "target": target, "time": rng.uniform(0, 10, n_events)})
    nodes = pd.DataFrame({"team": np.array(list("abc"))[team]})
    return nc.TemporalNetwork(edges, nodes=nodes, roster=True, repeats=True, **options)


@pytest.fixture(scope="module")
def net():
    return unequal()


@pytest.fixture(scope="module")
def fit(net):
    return rate(FORMULA, net, start=0, stop=10).fit()


@pytest.fixture
def nodewise(monkeypatch):
    monkeypatch.setattr(ends, "MANY_NODES", 0)


class Dense:
    """Rows with a `utility`, a matrix `z` of their effects and how often each was `chosen`.

    Without `sets`, a row's `size` is its time at risk.
    """

    def __init__(self, utility, z, chosen, size=1.0, sets=None):
        self.utility, self.z, self.chosen, self.size, self.sets = utility, z, chosen, size, sets

    def at(self, effects):
        """The log-likelihood, its gradient in the effects, and minus its Hessian."""
        utility = self.utility + self.z @ effects
        expected, shared = np.exp(utility) * self.size, 0.0
        total = expected.sum()
        if self.sets is not None:
            sums = np.bincount(self.sets, expected)
            expected, total = expected / sums[self.sets], np.log(sums).sum()
            means = np.array([np.bincount(self.sets, expected * z) for z in self.z.T])
            shared = means @ means.T
        hessian = self.z.T * expected @ self.z - shared
        return self.chosen @ utility - total, (self.chosen - expected) @ self.z, hessian

    def laplace(self, covariance):
        root = np.kron(np.eye(self.z.shape[1] // len(covariance)), np.linalg.cholesky(covariance))

        def loss(u):
            value, gradient, _ = self.at(root @ u)
            return u @ u / 2 - value, u - gradient @ root

        def curvature(u):
            return np.eye(len(u)) + root.T @ self.at(root @ u)[2] @ root

        options = {"jac": True, "hess": curvature, "method": "trust-exact", "tol": 1e-10}
        mode = optimize.minimize(loss, np.zeros(len(root)), **options)
        return -mode.fun - np.linalg.slogdet(curvature(mode.x))[1] / 2

    def bound(self, covariance):
        """The best lower bound from independent posteriors on a grid, one node at a time."""
        q, axis = len(covariance), np.linspace(-6, 6, 81)
        u = np.array(list(product(axis, repeat=q)))
        b, log_prior = (
            u @ np.linalg.cholesky(covariance).T,
            special.log_softmax(-(u**2).sum(axis=1) / 2),
        )
        observed = (self.chosen @ self.z).reshape(-1, q)
        logs, rest = np.zeros(observed.shape), np.zeros(len(observed))
        for _, node in product(range(60), range(len(observed))):
            expected = observed[node] - self.at(logs.ravel())[1].reshape(-1, q)[node]
            exposure = expected / np.exp(logs[node])
            log_q = special.log_softmax(log_prior + b @ observed[node] - np.exp(b) @ exposure)
            logs[node] = np.log(np.exp(log_q) @ np.exp(b))
            rest[node] = np.exp(log_q) @ ((b - logs[node]) @ observed[node] + log_prior - log_q)
        return self.at(logs.ravel())[0] + rest.sum()


def effects_of(rows, roles):
    """A column for each node and effect. An effect has a list of the columns that hold its node."""
    ids = pd.Index(
        sorted({node for names in roles for name in names for node in rows[name]}, key=str)
    )
    one_hot = [
        sum(np.eye(len(ids))[ids.get_indexer(rows[name])] for name in names) for names in roles
    ]
    return np.stack(one_hot, axis=2).reshape(len(rows), -1)


BOTH, COVARIANCE = [["source"], ["target"]], np.array([[0.64, 0.16], [0.16, 0.25]])
CASES = {
    "correlated": ("directed", "pair", "(1 | node)", BOTH, COVARIANCE),
    "bipartite": ("bipartite", "pair", "(1 | target) + (1 | source)", BOTH, np.diag([0.64, 0.25])),
    "undirected": ("undirected", "pair", "(1 | node)", [["source", "target"]], np.eye(1) / 2),
    "sources": ("directed", "pair", "(1 | source)", [["source"]], np.eye(1) / 2),
    "who acts": ("directed", "source", "(1 | source)", [["target"]], np.eye(1) / 2),
}


def spreads(covariance):
    sds = np.sqrt(covariance.diagonal())
    return [*sds, *(covariance[0, 1:] / sds.prod())[covariance[0, 1:] != 0]]


@pytest.mark.parametrize("is_joint", [True, False])
@pytest.mark.parametrize("feature", ["degree", "age"])
@pytest.mark.parametrize("case", CASES)
def test_the_likelihood_of_a_rate_is_that_of_dense_matrices(case, feature, is_joint, monkeypatch):
    monkeypatch.setattr(ends, "MANY_NODES", 100 * is_joint)
    kind, choice, random, roles, covariance = CASES[case]
    world, names = World(3, kind, True, True), [feature] + ["repeat"] * (choice == "pair")
    stop = max(e.time for e in world.rows) + 1
    events, grid = rows_of(world, choice, [(float, name) for name in names], 0.5, stop, n_knots=2)
    rows, beta = pd.concat([events, grid]), np.array([-2.5, 0.05, 0.5])[: 1 + len(names)]
    chosen, size = np.arange(len(rows)) < len(events), rows["exposure"].to_numpy()
    dense = Dense(with_intercept(rows) @ beta, effects_of(rows, roles), chosen * 1.0, size)
    is_exact = not is_joint or sum(map(len, roles)) == 1
    expected = dense.bound(covariance) if is_exact else dense.laplace(covariance)
    params = np.append(beta, spreads(covariance))
    for is_dense in (True, False):
        formula, options = " + ".join([*names, random]), {"choice": choice, "dense": is_dense}
        model = rate(formula, world.network(), start=0.5, stop=stop, **options)
        assert model.loglike(params) == pytest.approx(expected, abs=1e-3)
    assert_has_derivatives(model, params, is_exact)


def assert_has_derivatives(model, params, with_hessian):
    slope = approx_fprime(params, model.loglike, 1e-3, centered=True)
    assert_allclose(model.score(params), slope, rtol=3e-3, atol=3e-3)
    if with_hessian:
        hessian = approx_fprime(params, model.score, 1e-3, centered=True)
        scale = np.sqrt(abs(np.outer(hessian.diagonal(), hessian.diagonal())))
        assert_allclose(model.hessian(params) / scale, hessian / scale, atol=5e-3)


@pytest.mark.parametrize("is_joint", [True, False])
@pytest.mark.parametrize("case", ["correlated", "undirected", "sources"])
def test_the_likelihood_of_pairs_is_that_of_dense_matrices(case, is_joint, monkeypatch):
    monkeypatch.setattr(ends, "MANY_NODES", 100 * is_joint)
    kind, _, random, roles, covariance = CASES[case]
    net = unequal(7, 40, directed=kind == "directed")
    table = nc.build_choices(net, ["repeat", "same_team"], choice="pair")
    utility, chosen = (
        table[["repeat", "same_team"]].to_numpy() @ [0.5, 1],
        table["chosen"].to_numpy(),
    )
    dense = Dense(utility, effects_of(table, roles), chosen, sets=pd.factorize(table["choice"])[0])
    expected = dense.laplace(covariance) if is_joint else dense.bound(covariance)
    params = np.array([0.5, 1, *spreads(covariance)])
    for is_dense in (True, False):
        model = exact(f"repeat + same_team + {random}", net, choice="pair", dense=is_dense)
        assert model.loglike(params) == pytest.approx(expected, abs=1e-3)
    assert_has_derivatives(model, params, not is_joint)


def test_the_table_and_the_tests(fit, net):
    names = ["sd(1 | source)", "sd(1 | target)", "cor(source, target)"]
    assert list(fit.params.index) == ["Intercept", "reciprocal", "same_team", *names]
    assert (abs(fit.params[1:] - [0, 1, 0.8, 0.57, 0.7]) < 3 * fit.bse[1:]).all()
    formulas = FIXED, f"{FIXED} + (1 | source)", f"{FIXED} + (1 | source) + (1 | target)"
    plain, one, two = (rate(f, net, start=0, stop=10).fit(cov_type="nonrobust") for f in formulas)
    statistic, pvalue, _ = one.compare_lr_test(plain)
    assert pvalue == pytest.approx(stats.chi2.sf(statistic, 1) / 2, rel=1e-6, abs=0)
    statistic, pvalue, _ = fit.compare_lr_test(two)
    assert pvalue == pytest.approx(stats.chi2.sf(statistic, 1))
    assert rate(f"{FIXED} + (1 || node)", net, start=0, stop=10).exog_names == two.model.exog_names
    assert list(two.random_effects) == ["source", "target"]
    sent = np.log(net.edges["source"].value_counts())
    assert fit.random_effects["node"]["source"].corr(sent) > 0.95
    assert "Correlation of source and target effects" in nc.regression_table([fit, two]).as_text()
    with pytest.raises(ValueError, match="no robust errors"):
        fit.model.fit(cov_type="chooser")


def test_what_a_rate_expects(fit, net):
    assert fit.evaluate()["expected"] == pytest.approx(fit.nobs, rel=0.02)
    assert stats.kstest(fit.rescaled_waits(), "expon").pvalue > 0.01
    now = fit.evaluate(start=10, stop=11)["expected"]
    assert fit.top_k(None, 10.5, None)["rate"].sum() == pytest.approx(now)
    assert not fit.check().flagged
    strangers = nc.TemporalNetwork(
        net.edges.add([100, 100, 0]),
        nodes=net.nodes.rename(lambda i: i + 100),
        roster=True,
        repeats=True,
    )
    rates, p = fit.top_k(100, 0, None, strangers), fit.params
    mean = p["Intercept"] + (p["sd(1 | source)"] ** 2 + p["sd(1 | target)"] ** 2) / 2
    assert_allclose(rates["rate"], np.exp(mean + p["same_team"] * rates["same_team"]))
    loaded = pickle.loads(pickle.dumps(fit))
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.evaluate(), fit.evaluate())


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("make", [rate, lambda *given: exact(*given, choice="pair")])
def test_a_simulation_keeps_each_nodes_effects(make, directed, nodewise):
    net = unequal(n_events=2000, directed=directed)
    fit = make("same_team + (1 | node)", net).fit()
    seen, made = (x.edges[["source", "target"]] for x in (net, fit.simulate(seed=0)))
    for end in (["source"], ["target"]) if directed else (["source", "target"],):
        assert seen[end].stack().value_counts().corr(made[end].stack().value_counts()) > 0.85


@pytest.mark.parametrize("directed", [True, False])
def test_predictions_of_pairs_agree_with_each_other(directed, nodewise):
    net = unequal(8, 150, directed=directed)
    fit = exact("repeat + same_team + (1 | node)", net, choice="pair").fit()
    table = nc.build_choices(net, ["repeat", "same_team"], choice="pair")
    p = fit.predict(table)
    assert fit.evaluate()["llf"] == pytest.approx(np.log(p[table["chosen"] == 1]).sum())
    last = table[table["choice"] == 149]
    top = fit.top_k(None, last["time"].iloc[0], None).set_index(["source", "target"])["probability"]
    assert_allclose(top[pd.MultiIndex.from_frame(last[["source", "target"]])], p[last.index])
    # With its own effect, a node expects about the events that it had.
    by_source = pd.DataFrame({"p": p, "n": table["chosen"]}).groupby(table["source"]).sum()
    assert by_source.corr().iloc[0, 1] > 0.95


def test_effects_of_alike_nodes_are_at_the_boundary():
    pairs = np.array([(i, (i + step) % 8) for step in range(1, 8) for i in range(8)] * 3)
    edges = pd.DataFrame(pairs, columns=["source", "target"]).assign(time=np.arange(len(pairs)) / 7)
    net = nc.TemporalNetwork(edges, repeats=True, roster=True, nodes=pd.DataFrame(index=range(8)))
    with pytest.warns(nc.BoundaryWarning):
        fit = rate("(1 | source) + (1 | target)", net).fit()
    assert fit.converged and list(fit.params[1:]) == [0, 0]
    assert fit.llf == pytest.approx(fit.llnull, abs=1e-3)


def test_effects_beside_a_smooth(net, nodewise):
    fit, line = (rate(f"same_team + {t} + (1 | node)", net).fit() for t in ("s(time)", "time"))
    assert fit.edf.iloc[0] < 3 and fit.smooth_tests["pvalue"].iloc[0] > 0.01
    assert_allclose(fit.params[1:], line.params.drop(["Intercept", "time"]), rtol=0.01)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("(1 | node) + (1 | source)", {}, "twice"),
        ("(1 | source_team)", {}, r"must here be \(1 \| source\) or"),
        ("(1 | target)", {"choice": "source"}, r"must here be \(1 \| source\) or \(1 \| node\)"),
        ("fof + (fof | source)", {}, "for a ConditionalLogit"),
        ("(1 | source)", {"node_effects": "gamma"}, "cannot be combined"),
    ],
)
def test_bad_random_terms(net, formula, options, message):
    with pytest.raises(ValueError, match=message):
        rate(formula, net, **options)


def test_an_undirected_pair_has_no_source():
    with pytest.raises(ValueError, match=r"must here be \(1 \| node\)"):
        rate("(1 | source)", unequal(directed=False))
