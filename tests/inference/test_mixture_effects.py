"""Marginal effects, calibration and contributions of a mixture, against its long table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import netchoice as nc

CLASSES = {"popular": "log_degree + x", "local": nc.Process("x", among="fof")}


@pytest.fixture(scope="module")
def net():
    truth = {"popular:log_degree": 1.0, "popular:x": 0.5, "local:x": -0.7}
    nodes = pd.DataFrame({"x": np.random.default_rng(0).normal(size=150)})
    shares = {"popular": 0.6, "local": 0.4}
    return nc.simulate.grow(CLASSES, truth, shares=shares, nodes=nodes, m=4, seed=0)


@pytest.fixture(scope="module")
def fit(net):
    return nc.MixtureLogit.from_network(CLASSES, net).fit(cov_type="nonrobust")


@pytest.fixture(scope="module")
def table(net):
    return nc.build_choices(net, ["log_degree", "degree", "x", "fof"])


def probability(table, params, changed):
    """Each row's probability, if that row alone had its values in `changed`."""
    of_choice = table.groupby("choice")["fof"].transform("max")
    is_local, total = (table["fof"] > 0) | (of_choice == 0), 0.0
    classes = [(params[3], params[:2], True), (params[4], [0, params[2]], is_local)]
    for share, slopes, in_pool in classes:
        old, new = (np.exp(t[["log_degree", "x"]] @ slopes) * in_pool for t in (table, changed))
        total += share * new / (old.groupby(table["choice"]).transform("sum") - old + new)
    return total / params[3:].sum()


@pytest.mark.parametrize("method", ["dydx", "eyex", "dyex", "eydx"])
def test_marginal_effects(fit, table, method):
    def effects(params):
        found = []
        for name in ("log_degree", "x"):
            step = 1e-5 * (table[name] if method.endswith("ex") else 1)
            up, down = (
                probability(table, params, table.assign(**{name: table[name] + s * step}))
                for s in (1, -1)
            )
            found.append(np.mean(np.log(up / down) if method[0] == "e" else up - down) / 2e-5)
        return np.array(found)

    params, found = fit.params.to_numpy(), fit.get_margeff(method=method)
    assert found.names == ["log_degree", "x"]
    assert_allclose(found.margeff, effects(params), rtol=1e-6)
    slopes = np.array([effects(params + s) - effects(params - s) for s in np.eye(5) / 1e3]) * 500
    errors = np.sqrt(np.diag(slopes.T @ fit.cov_params().to_numpy() @ slopes))
    assert_allclose(found.margeff_se, errors, rtol=1e-3)


def test_a_step_from_0_to_1(net, table):
    classes = {"closing": "log_degree + fof", "any": "1"}
    fit = nc.MixtureLogit.from_network(classes, net).fit(fixed={"share[any]": 0.2})
    alpha, beta = fit.params.iloc[:2]
    low = np.exp(alpha * table["log_degree"])
    weight = low * np.exp(beta * table["fof"])
    rivals = weight.groupby(table["choice"]).transform("sum") - weight
    step = low * np.exp(beta) / (rivals + low * np.exp(beta)) - low / (rivals + low)
    assert fit.get_margeff(dummy=True).margeff[1] == pytest.approx(0.8 * step.mean())
    with pytest.raises(ValueError, match="only with method='dydx'"):
        fit.get_margeff(method="eydx", dummy=True)


def test_calibration(fit, table):
    """The counts are compared with what the classes expect, given each choice that was made."""
    p = probability(table, fit.params.to_numpy(), table)
    bins = np.digitize(table["degree"], [1, 4, 10])
    found = fit.calibration("degree", bins=[1, 4, 10])
    assert_allclose(found["observed"], table["chosen"].groupby(bins).sum())
    by_class = [
        probability(table, np.r_[fit.params.iloc[:3], shares], table) for shares in np.eye(2)
    ]
    chosen = table["chosen"] > 0
    expected = sum(
        own * table["choice"].map((share * own / p)[chosen].set_axis(table["choice"][chosen]))
        for own, share in zip(by_class, fit.shares, strict=True)
    )
    assert_allclose(found["expected"], expected.groupby(bins).sum(), rtol=1e-6)
    by_node = expected.groupby(table["target"]).sum()
    assert_allclose(fit.calibration("target")["expected"].sort_index(), by_node, rtol=1e-6)
    assert not fit.check().flagged


def test_calibration_finds_a_missing_term(net):
    classes = {"popular": "log_degree", "local": nc.Process("1", among="fof")}
    found = nc.MixtureLogit.from_network(classes, net).fit().calibration(["x", "fof"])
    assert found["pvalue"].min() * len(found) < 0.05


def test_contributions_replace_a_class_by_uniform_choice(net, fit):
    found = fit.contributions()
    assert found["gain"].sum() == pytest.approx(fit.llf - fit.llnull)
    for name, process in CLASSES.items():
        alone = nc.MixtureLogit.from_network({name: process, "any": "1"}, net).fit()
        assert found.loc[name, "alone"] == pytest.approx(alone.llf - fit.llnull, abs=1e-4)
    assert fit.contributions({"both": list(CLASSES)})["share"].to_dict() == {"both": 1.0}
