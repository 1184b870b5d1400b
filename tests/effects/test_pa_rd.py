"""The PA-RD family and its estimators, against plain code with a matrix of links by nodes."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import DATA
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special
from statsmodels.tools.numdiff import approx_fprime, approx_hess
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import netchoice as nc
from netchoice.cli import main
from netchoice.effects import profile
from netchoice.families import gamma as gamma_family
from netchoice.sums import methods as costs
from netchoice.sums.cells import risk_sets as operators

pytestmark = pytest.mark.filterwarnings("ignore::netchoice.BoundaryWarning")


def fitted(spec, net, **options):
    fit = nc.ConditionalLogit.from_network(spec, net, **options).fit()
    assert fit.converged
    return fit


class Plain:
    """Degrees, ages and outcomes by link and node."""

    def __init__(self, net):
        self.arrival = net.nodes["arrival"].to_numpy(float)
        self.y = net.edges["target"].to_numpy()[:, None] == net.nodes.index.to_numpy()
        age = net.edges["time"].to_numpy()[:, None] - self.arrival
        self.present, self.age = age >= 0, np.maximum(age, 0)
        self.degree, self.d = self.y.cumsum(axis=0) - self.y, self.y.sum(axis=0)

    def weight(self, A, theta, beta=1, fitness=1, R_inf=0):
        decay = np.exp(-((self.age / theta) ** beta))
        return self.present * (self.degree + A) * (fitness * decay + R_inf)

    def llf(self, weight):
        return np.log(weight[self.y] / weight.sum(axis=1)).sum()

    def gamma(self, A, theta, a):
        """The profile likelihood with gamma effects, and the adjusted one."""
        weight, u, d = self.weight(A, theta), np.zeros(len(self.d)), self.d
        for _ in range(100):
            p = weight * np.exp(u) / (weight @ np.exp(u))[:, None]
            expected = p.sum(axis=0) + a * np.exp(u)
            k = np.diag(expected) - p.T @ p
            step = np.linalg.solve(k, d + a - expected)
            if abs(step).max() < 1e-12:
                break
            u += step / max(1, abs(step).max())
        c = special.gammaln(a + d) - special.gammaln(a) + a * np.log(a)
        c += a + d - (a + d) * np.log(a + d)
        profile = self.llf(p) + a * (u - np.exp(u)).sum() + c.sum()
        return profile, profile - np.linalg.slogdet(k)[1] / 2 + np.log(a + d).sum() / 2

    def mean_field(self, A, theta):
        total = 0.0
        for weight, y in zip(self.weight(A, theta).T, self.y.T, strict=True):
            if y.any() and weight[~y].any():
                hit, miss = weight[y] / weight[~y].max(), weight[~y] / weight[~y].max()
                best = optimize.brentq(
                    lambda f, miss=miss, hit=hit: (f * miss / (1 - f * miss)).sum() - len(hit),
                    0,
                    1 - 1e-12,
                    xtol=1e-14,
                )
                total += np.log(best * hit).sum() + np.log1p(-best * miss).sum()
        return total


def assert_is_maximum(function, point, bse):
    """Newton's step from `point` is nothing, and the curvature there gives `bse`."""
    point = np.asarray(point, float)
    covariance = np.linalg.inv(-approx_hess(point, function, 1e-3 * point))
    step = covariance @ approx_fprime(point, function, 1e-5 * point, centered=True).ravel()
    assert_allclose(step / point, 0, atol=1e-4)
    assert_allclose(bse, np.sqrt(covariance.diagonal())[: len(bse)], rtol=1e-3)


@pytest.fixture(scope="module")
def net():
    return nc.simulate.pa_rd(z=12, seed=0)


@pytest.fixture(scope="module")
def floored():
    options = {"A": 10, "theta": 15, "beta": 0.8, "R_inf": 0.02, "seed": 0}
    return nc.simulate.pa_rd(arrivals=np.arange(30) * 20, times=np.arange(1500) * 0.45, **options)


@pytest.fixture(scope="module")
def family(floored):
    return {
        name: fitted(spec, floored)
        for name, spec in nc.specs.pa_rd_family(node_effects="fixed").items()
    }


@pytest.fixture(scope="module")
def gamma(net):
    return fitted(nc.specs.pa_rd(), net)


def test_the_adjusted_gamma_likelihood(net, gamma):
    plain, table = Plain(net), nc.build_choices(net, ["degree", "age"])
    point = [*gamma.params, gamma.fitness_shape]
    assert_is_maximum(lambda at: plain.gamma(*at)[1], point, gamma.bse)
    assert gamma.solution.estimate.llf == pytest.approx(plain.gamma(*point)[1], abs=1e-6)
    profile = optimize.minimize_scalar(
        lambda a: -plain.gamma(*gamma.params, a)[0], bounds=(0.1, 50)
    )
    assert_allclose([gamma.llf, gamma.model.loglike(gamma.params)], -profile.fun, atol=1e-6)
    assert "maximise the adjusted" in str(gamma.summary())
    from_table = nc.ConditionalLogit.from_formula(nc.specs.pa_rd(), table.sample(frac=1)).fit()
    assert_allclose([*from_table.params, *from_table.bse], [*gamma.params, *gamma.bse], rtol=1e-4)


def test_the_profile_gamma_likelihood_can_be_asked_for(net, gamma):
    fit, plain = fitted(nc.specs.pa_rd(node_effects="gamma-profile"), net), Plain(net)
    assert_is_maximum(lambda at: plain.gamma(*at)[0], [*fit.params, fit.fitness_shape], fit.bse)
    assert fit.llf > gamma.llf and "not adjusted" in " ".join(str(fit.summary()).split())
    assert pickle.loads(pickle.dumps(fit)).model.family.adjust is False


def test_the_adjustment_has_a_limit(net, monkeypatch):
    monkeypatch.setattr(gamma_family, "MAX_ADJUSTED_NODES", 10)
    with pytest.raises(ValueError, match="up to 10 nodes"):
        fitted(nc.specs.pa_rd(node_effects="gamma-adjusted"), net)


def test_profile_intervals_and_tests_follow_the_adjusted_likelihood(net, gamma):
    plain, (low, _) = Plain(net), gamma.profile_conf_int(params=["A"]).loc["A"]
    held = gamma.model.fit(fixed={"A": low})
    at_end = plain.gamma(*held.params, held.fitness_shape)[1]
    assert 2 * (gamma.solution.estimate.llf - at_end) == pytest.approx(3.8415, abs=1e-3)
    assert gamma.compare_lr_test(held)[1] == pytest.approx(0.05, abs=1e-4)


def test_robust_gamma_errors_cannot_be_negative(gamma):
    likelihood, params = gamma.model.objective, gamma.solution.estimate.params
    for shape in (0.2, 2, 200):
        assert np.linalg.eigvalsh(likelihood.unscored(np.append(params[:-1], shape)))[0] > -1e-9


def test_free_effects_leave_an_exponential_lifetime_open(net):
    with pytest.warns(nc.BoundaryWarning, match="Not identified.*theta"):
        fit = fitted(nc.specs.pa_rd(node_effects="fixed"), net)
    expected = fitted(nc.specs.pa_r("fixed"), net)
    assert np.isnan([fit.params["theta"], fit.bse["theta"], nc.lifetime(fit)["estimate"]]).all()
    for figure in (lambda f: f.params["A"], lambda f: f.bse["A"], lambda f: f.aicc):
        assert figure(fit) == pytest.approx(figure(expected), rel=1e-5)


def finite_effects(fit, plain):
    fitness = fit.node_effects["fitness"].to_numpy()
    assert np.isfinite(fitness).all()
    return fitness, np.corrcoef(plain.arrival, fitness)[0, 1]


def test_the_penalty_breaks_that_tie_where_the_correlation_is_0(net):
    fit, plain = fitted(nc.specs.pa_rd(node_effects="fixed", penalty=1), net), Plain(net)
    fitness, r = finite_effects(fit, plain)
    expected = fitted(nc.specs.pa_r("fixed"), net)
    assert abs(r) < 1e-5 and fit.status["theta"] == "set by penalty" and np.isnan(fit.bse["theta"])
    assert plain.llf(plain.weight(*fit.params, fitness=fitness)) == pytest.approx(expected.llf)
    assert_allclose([fit.bse["A"], fit.aic], [expected.bse["A"], expected.aic], rtol=1e-5)
    assert "Only the penalty sets 'theta'" in str(fit.summary())


@pytest.mark.parametrize("omega", [0.1, 1])
def test_the_penalised_maximum(omega):
    relevance = np.linspace(0.5, 2, 16)
    net = nc.simulate.pa_rd(
        arrivals=np.arange(16) * 5,
        times=np.arange(400),
        A=20,
        theta=1e9,
        relevance=relevance,
        seed=0,
    )
    spec = nc.Utility("log(degree + 20)", node_effects="fixed", age_penalty=omega)
    fit, plain = fitted(spec, net), Plain(net)
    weight = plain.weight(20, np.inf)

    def objective(u):
        r = np.corrcoef(plain.arrival, np.exp(u))[0, 1]
        return 400 * omega * max(r, 0) ** 2 - plain.llf(weight * np.exp(u))

    best = np.exp(optimize.minimize(objective, np.log(relevance), jac="3-point").x)
    fitness, r = finite_effects(fit, plain)
    assert (
        0
        < r
        < finite_effects(fitted(nc.Utility("log(degree + 20)", node_effects="fixed"), net), plain)[
            1
        ]
        - 0.02
    )
    assert_allclose(fitness, best / best.mean(), rtol=1e-3)
    assert fit.llf == pytest.approx(plain.llf(weight * fitness))


def test_the_mean_field_method(net):
    fit, plain = fitted(nc.specs.pa_rd(node_effects="mean-field"), net), Plain(net)
    assert_is_maximum(lambda at: plain.mean_field(*at), fit.params, fit.bse)
    fitness = finite_effects(fit, plain)[0]
    assert fit.llf == pytest.approx(plain.llf(plain.weight(*fit.params, fitness=fitness)))
    assert "mean-field" in str(fit.summary())
    with pytest.raises(NotImplementedError, match="no robust errors"):
        fit.model.fit(cov_type="HC0")


def test_the_family_picks_the_model_that_grew_the_network(family):
    table = nc.compare(family, estimates=True)
    assert list(table["k"]) == [0, 1, 30, 32, 30, 33]
    assert table["weight"].idxmax() == "PA-RD"
    assert table.loc["PA-RD", "R_inf"] == family["PA-RD"].params["R_inf"]
    assert_allclose(table["llf_per_choice"] * 1500, table["llf"])


def test_the_floor_and_its_error_are_for_a_mean_relevance_of_1(floored, family):
    fit, plain = family["PA-RD"], Plain(floored)
    fitness = fit.node_effects["fitness"].to_numpy()
    free = np.flatnonzero(fitness > 0)
    assert fitness.mean() == pytest.approx(1)

    def llf(point):
        own = np.bincount(free, [fitness[free[0]], *point[4:]], len(fitness))
        return plain.llf(plain.weight(*point[:3], own / own.mean(), point[3]))

    point = np.append(fit.params, fitness[free[1:]])
    assert fit.llf == pytest.approx(llf(point))
    assert_is_maximum(llf, point, fit.bse)


def test_a_floor_of_0_is_a_boundary():
    # The decay of the model leaves old nodes too much weight already.
    net, decay = nc.simulate.pa_rd(z=12, A=1e6, theta=30, beta=4, seed=0), "exp(-(age / 40)**3)"
    spec = nc.Utility(f"log(I * {decay} + R)", positive="R", per_node="I", scaled_with_nodes="R")
    with pytest.warns(nc.BoundaryWarning, match="R = 0"):
        fit = fitted(spec, net)
    limit = fitted(nc.Utility(f"log(I * {decay})", per_node="I"), net)
    assert np.isnan(fit.bse["R"]) and fit.llf == pytest.approx(limit.llf)
    assert_allclose(fit.node_effects["fitness"], limit.node_effects["fitness"], rtol=1e-3)


def test_a_ridge_that_cannot_be_followed_gives_no_estimates(net, monkeypatch):
    # The maximum is at a lifetime whose sums need rows, and none are allowed.
    monkeypatch.setattr(profile, "COSTLY_ROWS", 0)
    monkeypatch.setattr(operators, "ROUGH", 1e-12)
    monkeypatch.setattr(costs, "METHODS", (costs.ByCells,))
    spec = nc.Utility("log(degree + 1) - (age / theta)**2", positive="theta", node_effects="fixed")
    with pytest.warns(ConvergenceWarning):
        fit = nc.ConditionalLogit.from_network(spec, nc.simulate.pa_rd(z=12, beta=2, seed=0)).fit(
            [1e3], maxiter=100
        )
    assert np.isnan([fit.params["theta"], fit.bse["theta"]]).all()
    assert "lower bound" in fit.problems[0]


CURVES = {
    "exponential": lambda t, theta: np.exp(-t / theta),
    "stretched": lambda t, theta, beta: np.exp(-((t / theta) ** beta)),
    "lognormal": lambda t, shift, theta, sigma: np.exp(
        -(np.log((t + shift) / theta) ** 2) / (2 * sigma**2)
    ),
    "power": lambda t, theta, beta: (1 + t / theta) ** -beta,
}


@pytest.mark.parametrize("floor", [False, True])
@pytest.mark.parametrize("decay", CURVES)
def test_each_decay_and_its_lifetime(floored, decay, floor):
    model = nc.ConditionalLogit.from_network(
        nc.specs.pa_rd(decay, floor, node_effects=None), floored
    )
    values = {"A": 5, "shift": 4, "sigma": 0.8, "beta": 3.5 if decay == "power" else 0.7}
    fit = model.fit(fixed={name: values[name] for name in model.exog_names if name in values})
    own, plain = fit.params.drop(["A", "floor"], errors="ignore"), Plain(floored)
    curve = CURVES[decay](plain.age, **own) + fit.params.get("floor", 0)
    assert fit.llf == pytest.approx(plain.llf(plain.present * (plain.degree + 5) * curve))

    def mean_age(theta):
        def moment(k):
            at = {**own, "theta": theta}
            return integrate.quad(lambda t: t**k * CURVES[decay](t, **at), 0, np.inf)[0]

        return moment(1) / moment(0)

    theta, found = own["theta"], nc.lifetime(fit)
    slope = (mean_age(1.001 * theta) - mean_age(0.999 * theta)) / (0.002 * theta)
    assert_allclose(found[["estimate", "bse"]], [mean_age(theta), slope * fit.bse["theta"]], 1e-4)


def test_the_lifetime_of_equation_8(floored, family):
    def equation(point):
        theta, beta = point
        return theta * special.gamma(2 / beta) / (beta * special.gamma(1 + 1 / beta))

    fit, names = family["PA-RD"], ["theta", "beta"]
    slope = approx_fprime(fit.params[names].to_numpy(), equation, centered=True).ravel()
    bse = np.sqrt(slope @ fit.cov_params().loc[names, names] @ slope)
    assert_allclose(nc.lifetime(fit)[["estimate", "bse"]], [equation(fit.params[names]), bse], 1e-5)
    model = nc.ConditionalLogit.from_network(nc.specs.pa_rd("power", node_effects=None), floored)
    slow, fast = (nc.lifetime(model.fit(fixed={"theta": 3, "beta": b})) for b in (2, 2.01))
    assert slow["estimate"] == np.inf and fast["estimate"] == pytest.approx(300, rel=1e-4)


def test_the_decay_curve(floored, family):
    fit, plain = family["PA-RD"], Plain(floored)
    table = nc.decay_curve(fit, bins=8)
    A, theta, beta, floor = fit.params
    curve = np.exp(-((table["age"] / theta) ** beta)) + floor
    assert_allclose(table["fitted"], curve / curve.max())
    weight = plain.weight(A, theta, beta, fit.node_effects["fitness"].to_numpy(), floor)
    mean_age = (weight / weight.sum(axis=1)[:, None] * plain.age).sum()
    assert table["age"] @ table["expected"] == pytest.approx(mean_age)
    assert table["observed"].sum() == 1500
    assert table.eval("lower < fitted < upper").mean() > 0.7
    wrong = nc.decay_curve(fitted(nc.specs.pa_rd(node_effects=None), floored), bins=8)
    assert wrong.eval("lower < fitted < upper").mean() < 0.5


def test_the_surface(net):
    pytest.importorskip("matplotlib").use("Agg")
    fit, plain = fitted(nc.specs.pa_rd(node_effects=None), net), Plain(net)
    surface = nc.likelihood_surface(fit, {"A": [1, 2, 20], "theta": [60, 40]})
    assert_allclose(surface["llf"], [plain.llf(plain.weight(*point)) for point in surface.index])
    ax = nc.plot_surface(surface).axes[0]
    assert (ax.get_xlabel(), ax.get_xscale(), ax.get_yscale()) == ("A", "log", "linear")
    assert tuple(ax.lines[0].get_xydata()[0]) == surface["llf"].idxmax()
    assert_allclose(nc.plot_decay(fit).axes[0].lines[0].get_ydata(), nc.decay_curve(fit)["fitted"])


def test_windows(floored):
    pytest.importorskip("matplotlib").use("Agg")
    models = {"RAND": "1", "PA": nc.specs.pa(), "PA-R": nc.specs.pa_r("fixed")}
    table = nc.compare_windows(models, floored, [1, 200], 3, seed=0)
    pd.testing.assert_frame_equal(
        table, nc.compare_windows(models, floored, [1, 200], 3, seed=0, n_jobs=2)
    )
    assert table.loc[(1, "PA-R"), ["mean", "undefined"]].tolist() == [0, table["n_windows"].iloc[0]]
    tables = []
    for rng in np.random.default_rng(0).spawn(3):
        start = rng.uniform(0, 1499 * 0.45 - np.array([1, 200]))[1]
        fits = {k: fitted(m, floored, start=start, stop=start + 200) for k, m in models.items()}
        tables.append(nc.compare(fits))
        assert tables[-1]["k"]["PA-R"] == (floored.nodes["arrival"] < start + 200).sum()
    expected = pd.concat(tables).groupby(level=0, sort=False)["weight"].agg(["mean", "std"])
    assert_allclose(table.loc[200][["mean", "std"]], expected, atol=1e-9)
    assert_allclose(nc.plot_windows(table).axes[0].lines[0].get_ydata(), table["mean"][:, "RAND"])


def test_windows_of_dates():
    net = nc.read_network(DATA / "example-messages.csv")
    table = nc.compare_windows(
        {"a": "log_degree", "b": "log_degree + fof"}, net, ["20D"], 2, seed=0
    )
    assert table["mean"].sum() == pytest.approx(1) and list(table["k"]) == [1, 2]
    with pytest.raises(ValueError, match="needs a unit"):
        nc.compare_windows({"a": "1", "b": "fof"}, net, [20])


def test_the_command(floored, family, tmp_path, capsys):
    floored.edges.to_csv(tmp_path / "edges.csv", index=False)
    floored.nodes[["arrival"]].to_csv(tmp_path / "nodes.csv", index_label="id")
    edges, nodes = str(tmp_path / "edges.csv"), str(tmp_path / "nodes.csv")

    def run(*models, form):
        fixed = ["--node-effects", "fixed"] * ("log_degree" not in models)
        flags = ["--no-source", "--nodes", nodes, "--format", form, *fixed]
        status = main(["compare", edges, *models, *flags])
        return status, *capsys.readouterr()

    status, out, _ = run(form="csv")
    expected = nc.compare(family, estimates=True)
    assert status == 3 * any(fit.problems for fit in family.values())
    assert_allclose(pd.read_csv(io.StringIO(out), index_col="model"), expected, 1e-5, atol=1e-12)
    record = json.loads(run("pa-h", "log_degree", form="json")[1])
    assert record["comparison"][0]["llf"] == pytest.approx(
        fitted(nc.specs.pa_h("gamma"), floored).llf
    )
    text = run("RAND", "log_degree", form="text")[1]
    assert f"{family['RAND'].llf:.1f}" in text and "Degree (log)" in text and "weight" in text
    assert r"log\_degree" in run("RAND", "log_degree", form="latex")[1]
    status, out, error = run("PA", "log_degre", form="text")
    assert (status, out) == (1, "") and "log_degre" in error


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: nc.specs.pa_rd("gaussian"), "'gaussian'"),
        (lambda net: nc.specs.pa_rd(penalty=-1), "0 or more"),
        (lambda net: fitted(nc.specs.pa_rd(penalty=1), net), "free effects"),
        (lambda net: fitted(nc.specs.pa_r("mean-field") + "age", net), "linear terms"),
        (
            lambda net: nc.ConditionalLogit.from_formula(
                nc.specs.pa_r("mean-field"), nc.build_choices(net, ["degree"])
            ).fit(),
            "from_network",
        ),
        (lambda net: nc.lifetime(fitted(nc.specs.pa(), net)), "uses age"),
        (lambda net: nc.compare_windows({"a": "1", "b": "age"}, net, [1e6]), "longer than"),
        (lambda net: nc.likelihood_surface(fitted("age", net), {"age": [1, 2]}), "two parameters"),
    ],
)
def test_bad_requests(net, call, message):
    with pytest.raises(ValueError, match=message):
        call(net)
