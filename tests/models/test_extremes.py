"""Terms that separate beside others, and terms of extreme size."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulators import random_network

import netchoice as nc

from_formula = nc.ConditionalLogit.from_formula


def decided_by(rule, n=200, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(4 * n, 4)), columns=["x", "z", "noise", "more"])
    table = table.assign(choice=np.arange(4 * n) // 4, luck=rng.gumbel(size=4 * n))
    table["node"] = np.arange(4 * n) % 7
    utility = table.eval(rule)
    return table.assign(chosen=utility == utility.groupby(table["choice"]).transform("max"))


def at_limit(model):
    with pytest.warns(nc.BoundaryWarning):
        return model.fit()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("x", [np.inf, np.nan, np.nan]),
        ("-x", [-np.inf, np.nan, np.nan]),
        ("x - z", [np.inf, -np.inf, np.nan]),
    ],
)
def test_noise_beside_separation_is_not_identified(rule, expected, seed):
    fit = at_limit(from_formula("x + z + noise", decided_by(rule, seed=seed)))
    assert_allclose(fit.params, expected)
    assert fit.status["noise"] == "not identified"


def test_noise_within_a_utility():
    utility = nc.Utility("a * x + b * noise", {"a": 0, "b": 0})
    assert_allclose(at_limit(from_formula(utility, decided_by("x"))).params, [np.inf, np.nan])


@pytest.mark.parametrize("node_effects", [None, "fixed"])
def test_noise_in_the_separated_choices_alone(node_effects):
    table = decided_by("(choice < 50) * 1e6 * x + z + luck")
    table[["x", "noise"]] = table[["x", "noise"]].mul(table["choice"] < 50, axis=0)
    options = {"node_effects": node_effects, "node": "node"}
    fit = at_limit(from_formula("x + noise + z", table, **options))
    rest = from_formula("z", table[table["choice"] >= 50], **options).fit()
    assert_allclose(fit.params, [np.inf, np.nan, rest.params["z"]], rtol=1e-5)
    assert_allclose(fit.bse["z"], rest.bse["z"], rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-300, 1e-200, 1e-160, 1e200])
def test_a_term_of_any_size(unit, tmp_path):
    table = decided_by("x + z + luck")
    expected, scaled = from_formula("x + z", table).fit(), table.assign(x=table["x"] * unit)
    scaled.to_parquet(tmp_path / "table")
    for model in (
        from_formula("x + z", scaled),
        from_formula("x + z", tmp_path / "table"),
        nc.ConditionalLogit(scaled["chosen"], scaled[["x", "z"]], scaled["choice"]),
    ):
        fit = pickle.loads(pickle.dumps(model.fit()))
        assert list(fit.params.index) == [f"x / {unit:g}", "z"]
        assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-7)
        assert_allclose(fit.predict(scaled, groups="choice"), expected.predict(), rtol=1e-7)
    separated = decided_by("-x").assign(x=scaled["x"])
    assert at_limit(from_formula("x", separated)).params.iloc[0] == -np.inf


def test_a_tiny_term_in_a_network_and_its_simulation():
    edges, options = random_network(0, n_edges=300)
    net = nc.TemporalNetwork(edges, **options)
    plain = nc.ConditionalLogit.from_network("degree + fof", net).fit()
    tiny = nc.ConditionalLogit.from_network("I(degree * 1e-200) + fof", net).fit()
    assert_allclose(tiny.tvalues, plain.tvalues, rtol=1e-7)
    assert tiny.simulate(0).edges.equals(plain.simulate(0).edges)


def test_a_very_short_half_life():
    rng = np.random.default_rng(0)
    edges = pd.DataFrame({"source": rng.integers(8, size=150), "time": np.arange(150)})
    edges["target"] = (edges["source"] + rng.integers(1, 8, size=150)) % 8
    net = nc.TemporalNetwork(edges, repeats=True)
    # All that is left of any degree is 2 ** -700, at the target of the edge before.
    fit = nc.ConditionalLogit.from_network(f"decay(degree, {1 / 700})", net).fit()
    table = nc.build_choices(net, ["degree"])
    table["last"] = table["target"] == edges["target"].to_numpy()[table["time"] - 1]
    expected = from_formula("last", table).fit()
    assert_allclose([fit.llf, fit.tvalues.iloc[0]], [expected.llf, expected.tvalues.iloc[0]])


def test_a_utility_names_the_parameter_that_it_cannot_rescale():
    table = decided_by("x + luck").eval("x = x * 1e-200")
    with pytest.raises(ValueError, match=r"'b'.*another unit"):
        from_formula(nc.Utility("b * x", {"b": 0}), table).fit()


@pytest.mark.parametrize("size", [1e7, -1e7, 1e9, 1e10, 1e12, 1e14])
@pytest.mark.parametrize("seed", range(2))
def test_one_huge_value_is_no_separation(size, seed):
    table = decided_by(f"{np.sign(size)} * x - z + luck", seed=seed)
    # The huge value decides its own choice, which leaves the estimates to the others.
    expected = from_formula("x + z", table[table["choice"] > 0]).fit()
    table.loc[(table["choice"] == 0) & table["chosen"], "x"] = size
    found = from_formula("x + z", table).fit()
    assert found.converged
    assert_allclose([found.params, found.bse], [expected.params, expected.bse], rtol=1e-5)


@pytest.mark.parametrize("size", [1e7, 1e8, 1e10, 1e12])
def test_a_huge_value_beside_true_separation(size):
    table = decided_by("x - z + luck")
    table["giveaway"] = 1.0 * (table["chosen"] & (table["choice"] >= 190))
    expected = from_formula("x + z", table[table["choice"].between(1, 189)]).fit()
    table.loc[(table["choice"] == 0) & table["chosen"], "x"] = size
    found = at_limit(from_formula("x + z + giveaway", table))
    assert found.params["giveaway"] == np.inf
    assert_allclose(found.params[["x", "z"]], expected.params, rtol=1e-5)


@pytest.mark.parametrize("kind", ["utility", "gamma"])
def test_one_huge_value_is_no_limit_in_any_family(growing, kind):
    table = nc.build_choices(growing, ["x", "log_degree"], stop=40)
    row = table.query("chosen == 1").index[50]
    rest = table[table["choice"] != table["choice"][row]]
    table.loc[row, "x"] = 1e8
    utility = nc.Utility("b * x + c * log_degree", {"b": 0, "c": 0})
    spec, effects = (utility, None) if kind == "utility" else ("x + log_degree", "gamma-profile")
    fit, expected = (
        nc.ConditionalLogit.from_formula(spec, own, node_effects=effects).fit()
        for own in (table, rest)
    )
    assert (fit.status == "estimated").all()
    np.testing.assert_allclose(fit.params, expected.params, atol=0.01)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("choice", ["target", "member", "source"])
def test_a_tiny_fit_ends_in_a_table_or_in_a_plain_error(choice):
    n_fitted = 0
    for rng in map(np.random.default_rng, range(25)):
        edges = pd.DataFrame(rng.integers(6, size=(9, 3)), columns=["source", "target", "time"])
        nodes = pd.DataFrame({"x": rng.normal(size=6), "y": rng.integers(2, size=6)})
        try:
            net = nc.TemporalNetwork(edges, nodes=nodes, roster=True, ties="lists", repeats=True)
            model = nc.ConditionalLogit.from_network("x + y + degree", net, choice=choice, start=4)
            n_fitted += bool(model.fit().summary())
        except ValueError as error:
            assert not isinstance(error, np.linalg.LinAlgError)
    assert n_fitted >= 10
