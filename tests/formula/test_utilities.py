"""Nonlinear utilities: derivatives, fits against plain code, limits and bad input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize
from simulators import grow
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import netchoice as nc
from netchoice.formula.nonlinear import Nonlinear

AGEING = nc.Utility("log(degree + A) - age / theta", positive=["A", "theta"])
CL = nc.ConditionalLogit


@pytest.fixture(scope="module")
def grown():
    return grow(0, lambda degree, age, fof: np.log(degree + 2) - age / 30 + fof, n_nodes=150)


@pytest.fixture(scope="module")
def net(grown):
    return nc.TemporalNetwork(grown[0], nodes=grown[1])


@pytest.fixture(scope="module")
def table(net):
    return nc.build_choices(net, ["degree", "age", "fof"])


def llf_of(table, weight):
    weight = np.asarray(weight)
    total = np.bincount(table["choice"], weight)[table["choice"]]
    return np.log((weight / total)[table["chosen"] == 1]).sum()


#: Every tree is positive, so any of them can stand in a log or be raised to a power.
expressions = st.recursive(
    st.sampled_from(["a", "b", "x", "1.5"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *("({} + {})", "({} * {})", "({} / {})", "({} ** tanh({}))", "exp(-tanh({}))"),
                *("log1p({})", "log(2 + {})", "sqrt({})", "abs(-{})", "exp(tanh({} - {}))"),
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


@given(expressions, st.floats(0.5, 2), st.floats(0.5, 2))
def test_derivatives_match_finite_differences(text, a, b):
    text += " + a * b * x"
    utility, x = Nonlinear(nc.Utility(text, positive=["a", "b"]), ["x"], {}), 1.3
    point = np.array([{"a": a, "b": b}[name] for name in utility.parameters])

    def value(at):
        return eval(text, {**vars(np), "x": x, **dict(zip(utility.parameters, at, strict=True))})

    (jet,) = utility.jets(np.array([[x]]), point, True)
    second = [np.sum(jet.second.get(pair, 0)) for pair in [(0, 0), (0, 1), (1, 1)]]
    assert_allclose(jet.value, value(point))
    first = approx_fprime(point, value, centered=True).ravel()
    assert_allclose([np.sum(jet.first[i]) for i in (0, 1)], first, rtol=1e-5, atol=1e-6)
    assert_allclose(second, approx_hess(point, value)[np.triu_indices(2)], rtol=1e-3, atol=1e-4)


def test_a_fit_matches_scipy_on_every_method(net, table):
    def llf(p):
        return llf_of(table, (table.degree + p[0]) * np.exp(p[2] * table.fof - table.age / p[1]))

    best = optimize.minimize(
        lambda p: -llf(p), [2, 30, 1], method="Nelder-Mead", options={"xatol": 1e-6, "fatol": 1e-9}
    ).x
    bse = np.sqrt(np.diag(np.linalg.inv(-approx_hess(best, llf))))
    for model in (
        CL.from_network(AGEING + "fof", net),
        CL.from_network("fof" + AGEING, net, dense=True),
        CL.from_formula(AGEING + "fof", table),
    ):
        fit = model.fit()
        assert list(fit.params.index) == ["A", "theta", "fof"]
        assert_allclose(fit.params, best, rtol=1e-5)
        assert_allclose(fit.bse, bse, rtol=1e-4)
        assert fit.llf == pytest.approx(llf(best), abs=1e-6)


@pytest.mark.filterwarnings("ignore::netchoice.BoundaryWarning")
@pytest.mark.parametrize("factor", [1e-4, 86400])
@pytest.mark.parametrize(
    "spec", [AGEING, nc.specs.pa_rd("stretched", node_effects="fixed"), nc.specs.pa_rd()], ids=str
)
def test_the_unit_of_time_does_not_matter(grown, net, spec, factor):
    edges, nodes = grown
    other = nc.TemporalNetwork(edges.assign(time=edges["time"] * factor), nodes=nodes * factor)
    fit, expected = (CL.from_network(spec, network).fit() for network in (other, net))
    unit = np.where(fit.params.index == "theta", factor, 1)
    assert fit.converged and fit.llf == pytest.approx(expected.llf, abs=1e-5)
    assert_allclose(fit.params / unit, expected.params, rtol=1e-4)
    assert_allclose(fit.bse / unit, expected.bse, rtol=1e-3)


def test_a_per_node_addend_meets_the_conditions_of_a_maximum():
    options = {"A": 10, "theta": 15, "R_inf": 0.02, "seed": 0}
    net = nc.simulate.pa_rd(arrivals=np.arange(-1, 20) * 20, times=np.arange(800) / 2, **options)
    fit = CL.from_network(nc.specs.pa_hd("exponential"), net).fit()
    table = nc.build_choices(net, ["degree", "age"])
    own = fit.node_effects["fitness"]
    decay = np.exp(-table["age"] / fit.params["theta"])
    weight = table["degree"] + table["target"].map(own) * decay
    assert fit.llf == pytest.approx(llf_of(table, weight))
    total = weight.groupby(table["choice"]).transform("sum")
    slope = decay * (table["chosen"] / weight.where(table["chosen"] == 1, 1) - 1 / total)
    slope = slope.groupby(table["target"]).sum()
    assert (own == 0).any() and (slope[own == 0] <= 0).all()
    assert_allclose((slope * own)[own > 0], 0, atol=1e-4)


def test_free_effects_can_leave_degree_no_part():
    edges, nodes = grow(0, lambda degree, age, fof: 1.5 * np.log1p(degree), n_nodes=100)
    net = nc.TemporalNetwork(edges, nodes=nodes)
    limit = CL.from_network("1", net, node_effects="fixed").fit()
    added = CL.from_network(nc.specs.pa_h(), net).fit()
    assert "infinite beside the rest" in " ".join(str(added.summary()).split())
    assert_allclose(added.node_effects["fitness"], limit.node_effects["fitness"], rtol=1e-4)
    with pytest.warns(nc.BoundaryWarning, match="A = inf"):
        multiplied = CL.from_network(nc.specs.pa_r("fixed"), net).fit()
    assert_allclose([added.llf, multiplied.llf], limit.llf, atol=1e-6)


def test_parameters_that_cannot_be_told_apart_have_no_estimate(net):
    spec = nc.Utility("log(degree + A * B) - age / theta", positive=["A", "B", "theta"])
    with pytest.warns(nc.BoundaryWarning, match="Not identified.*A, B"):
        fit = CL.from_network(spec, net).fit()
    expected = CL.from_network(AGEING, net).fit()
    assert fit.params[["A", "B"]].isna().all() and fit.bse[["A", "B"]].isna().all()
    assert_allclose([fit.bse["theta"], fit.aic], [expected.bse["theta"], expected.aic], rtol=1e-5)


@pytest.mark.parametrize("node_effects", [None, "gamma", "fixed"])
def test_an_infinite_offset_is_a_boundary(node_effects):
    edges, nodes = grow(1, lambda degree, age, fof: fof - 0.3 * degree, n_nodes=80)
    net = nc.TemporalNetwork(edges, nodes=nodes)
    with pytest.warns(nc.BoundaryWarning, match="A = inf"):
        fit = CL.from_network(nc.specs.pa() + "fof", net, node_effects=node_effects).fit()
    limit = CL.from_network("fof", net, node_effects=node_effects).fit()
    assert fit.converged and fit.status["A"] == "boundary" and np.isnan(fit.bse["A"])
    assert fit.llf == pytest.approx(limit.llf, abs=1e-6)
    assert fit.bse["fof"] == pytest.approx(limit.bse["fof"], abs=1e-5)


def test_a_saved_fit_keeps_its_utility(net):
    fit = CL.from_network(AGEING + "fof", net).fit()
    again = pickle.loads(pickle.dumps(fit))
    assert again.model.loglike(fit.params) == pytest.approx(fit.llf)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"expression": "log(degre + A)", "positive": ["A"]}, "'degre'"),
        ({"expression": "log(degree + A)"}, "'A'.*start="),
        ({"expression": "lg(degree + A)", "positive": ["A"]}, "'lg'"),
        ({"expression": "log(degree + A)", "positive": ["B"]}, "'B' is not in"),
        ({"expression": "log(degree + A", "positive": ["A"]}, "Cannot read"),
        ({"expression": "log(degree + A)", "start": {"A": -1}, "positive": "A"}, "positive"),
        ({"expression": "log(degree + A)", "start": {"A": -1}}, "not finite at the start.*A = -1"),
        ({"expression": "b * log(degree)", "start": {"b": 1}}, "not finite.*degree = 0"),
        ({"expression": "age * degree", "start": {"age": 1}}, "both a parameter"),
        ({"expression": "-age / theta", "per_node": "theta"}, "linear in the per-node"),
        ({"expression": "log(degree + A)", "per_node": "A", "node_effects": "mean-field"}, "whole"),
        ({"expression": "degree.real * b", "start": {"b": 1}}, "cannot stand"),
    ],
)
def test_bad_utilities_are_named(net, arguments, message):
    with pytest.raises(ValueError, match=message):
        CL.from_network(nc.Utility(**arguments), net).fit()


def test_an_expression_is_never_run(tmp_path):
    path = tmp_path / "made"
    for text in (f"open({str(path)!r}, 'w')", f"log(open({str(path)!r}, 'w'))"):
        with pytest.raises(ValueError, match="open"):
            nc.Utility(text)
    assert not path.exists()


def test_a_table_of_your_own(survey):
    fit = CL.from_formula(nc.Utility("-cost / scale", {"scale": None}) + "comfort", survey).fit()
    linear = CL.from_formula("cost + comfort", survey).fit()
    expected = pd.Series({"scale": -1 / linear.params["cost"], "comfort": linear.params["comfort"]})
    assert_allclose(fit.params, expected, rtol=1e-6)
    assert fit.bse["scale"] == pytest.approx(linear.bse["cost"] * fit.params["scale"] ** 2)
