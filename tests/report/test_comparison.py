"""Likelihood ratios, Akaike weights, and which fits may be compared at all."""

import math

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from simulators import grow, random_table
from statsmodels.tools.sm_exceptions import ConvergenceWarning, InvalidTestWarning

import netchoice as nc

FEATURES = ["log_degree", "has_degree", "fof"]
LARGE, SMALL = " + ".join(FEATURES), "log_degree + has_degree"
exact, tabled = nc.ConditionalLogit.from_network, nc.ConditionalLogit.from_formula


@pytest.fixture(scope="module")
def net():
    fitness = np.random.default_rng(0).gamma(2, size=90)
    edges, nodes = grow(0, lambda d, age, fof: np.log1p(d) / 2 + fof, n_nodes=90, fitness=fitness)
    return nc.TemporalNetwork(edges, nodes=nodes)


@pytest.fixture
def table():
    return random_table(0, np.full(150, 4), (1.0, 0.15))


def test_the_ratio_against_plain_likelihoods(table):
    large, small = tabled("x0 + x1", table).fit(), tabled("x0", table).fit()
    llf = [
        oracle.logit(table[fit.params.index], table.chosen, table.choice, fit.params)[0].sum()
        for fit in (large, small)
    ]
    statistic = 2 * (llf[0] - llf[1])
    expected = statistic, stats.chi2.sf(statistic, 1), 1
    assert_allclose(large.compare_lr_test(small), expected)
    assert_allclose(large.compare_lr_test(large.model.fit(fixed={"x1": 0})), expected)


def test_a_null_on_the_boundary_halves_the_p_value(net):
    plain = exact("fof", net).fit(cov_type="nonrobust")
    mixture = nc.MixtureLogit.from_network({"uniform": "1", "fof": nc.Process("1", "fof")}, net)
    pairs = [
        (exact("fof", net, node_effects="gamma"), plain),
        (mixture, exact("1", net).fit(cov_type="nonrobust")),
    ]
    for larger, smaller in pairs:
        statistic, pvalue, df = larger.fit(cov_type="nonrobust").compare_lr_test(smaller)
        assert df == 1 and statistic > 1
        assert_allclose(pvalue, stats.norm.sf(statistic**0.5), rtol=1e-9)


def test_ratios_that_are_not_chi_square_say_so(net):
    mixture = nc.MixtureLogit.from_network({"a": "1", "b": nc.Process("log_degree", "fof")}, net)
    with pytest.warns(InvalidTestWarning, match="added class"):
        mixture.fit().compare_lr_test(exact("1", net).fit())


def test_a_restricted_fit_must_be_smaller(table):
    large, small = tabled("x0 + x1", table).fit(), tabled("x0", table).fit()
    worse = tabled("x1 + I(x1**2)", table).fit()
    for fit, restricted in [(small, large), (small, small), (worse, small)]:
        with pytest.raises(ValueError, match="no special case"):
            fit.compare_lr_test(restricted)
    with pytest.raises(TypeError, match=r"fit\(\) first"):
        large.compare_lr_test(small.model)


def test_an_exact_fit_and_its_whole_table_are_the_same_data(net):
    whole = nc.build_choices(net, FEATURES).sample(frac=1, random_state=0)
    whole = whole.astype({"source": float, "target": "category"})
    expected = exact(LARGE, net).fit().compare_lr_test(exact(SMALL, net).fit())
    assert_allclose(exact(LARGE, net).fit().compare_lr_test(tabled(SMALL, whole).fit()), expected)


def test_every_constructor_gives_the_same_data(net):
    table = nc.build_choices(net, FEATURES, negatives=5, seed=0)
    arrays = nc.ConditionalLogit(table.chosen, table[FEATURES], table.choice).fit()
    small = tabled(SMALL, table).fit()
    assert_allclose(
        arrays.compare_lr_test(small),
        tabled(LARGE, table).fit(cov_type="nonrobust").compare_lr_test(small),
    )


@pytest.mark.parametrize("kind", ["network", "survey"])
def test_weights_and_repeated_rows_are_the_same_data(net, table, kind):
    large, small = "x0 + x1", "x0"
    if kind == "network":
        table, large, small = nc.build_choices(net, FEATURES, negatives=5, seed=0), LARGE, SMALL
    table = table.assign(n=table.choice % 3)
    copies = [table[table.n > i].assign(choice=lambda t, i=i: t.choice * 2 + i) for i in (0, 1)]
    repeated = pd.concat(copies)
    smaller = tabled(small, repeated).fit()
    assert_allclose(
        tabled(large, table, freq_weights="n").fit().compare_lr_test(smaller),
        tabled(large, repeated).fit().compare_lr_test(smaller),
    )


def test_other_data_are_refused_with_the_reason(net, table):
    one, two = (nc.build_choices(net, FEATURES, negatives=5, seed=seed) for seed in (0, 1))
    other = random_table(1, np.full(150, 4))
    cases = [
        (exact(LARGE, net), exact(SMALL, net, stop=60), "different choices, 296 and 176"),
        (exact(LARGE, net, start=70), exact(SMALL, net, stop=36), "not the same ones"),
        (exact(LARGE, net), tabled(SMALL, one), r"\(whole sets\) and 1,776 \(5 uniform"),
        (tabled(LARGE, one), tabled(SMALL, two), "different samples"),
        (tabled("fof", one), tabled(SMALL, two), "different samples"),
        (exact(LARGE, net), exact(SMALL, net, among="age < 73"), "choices"),
        (tabled("x0 + x1", table), tabled("x0", other), "every column"),
        (tabled("x0", table[:300]), tabled("x1", table[300:]), "not the same ones"),
    ]
    for a, b, reason in cases:
        with pytest.raises(ValueError, match=reason):
            a.fit().compare_lr_test(b.fit())
        with pytest.raises(ValueError, match=f"'a' and 'b' cannot be compared.*{reason}"):
            nc.compare({"a": a.fit(), "b": b.fit()})


def test_akaike_weights_by_their_definition(table):
    fits = {formula: tabled(formula, table).fit() for formula in ["x0 + x1", "x0", "1"]}
    found = nc.compare(fits)
    assert list(found) == ["k", "llf", "aic", "aicc", "bic", "weight", "log_weight"]
    assert list(found.index) == list(fits) and list(found.k) == [2, 1, 0]
    deviance, k = np.array([-2 * fit.llf for fit in fits.values()]), np.array([2, 1, 0])
    aicc = deviance + 2 * k * 150 / (150 - k - 1)
    weight = np.array([math.exp((min(aicc) - value) / 2) for value in aicc])
    weight /= weight.sum()
    expected = [deviance + 2 * k, aicc, deviance + k * math.log(150), weight, np.log(weight)]
    assert_allclose(found.iloc[:, 2:].T, expected)
    assert list(nc.compare(list(fits.values())).index) == ["fit 1", "fit 2", "fit 3"]


def test_log_weights_do_not_underflow():
    table = random_table(0, np.full(3000, 5), (4.0,))
    found = nc.compare([tabled("x0", table).fit(), tabled("1", table).fit()])
    assert list(found.weight) == [1, 0]
    assert_allclose(found.log_weight, [0, (found.aicc.iloc[0] - found.aicc.iloc[1]) / 2])


def test_doubtful_comparisons_warn(net, table):
    three = pd.DataFrame({"choice": np.repeat([0, 1, 2], 3), "x": [0, 1, 2] * 3})
    three["chosen"] = np.eye(3).ravel()
    fits = {"line": tabled("x", three).fit(), "curve": tabled("x + I(x**2)", three).fit()}
    with pytest.warns(UserWarning, match=r"AICc is undefined for \['curve'\]"):
        assert_allclose(nc.compare(fits).weight, [1, np.nan])
    with pytest.warns(ConvergenceWarning):
        stopped = tabled("x0 + x1", table).fit(maxiter=1)
    with pytest.warns(ConvergenceWarning, match="stopped"):
        nc.compare({"done": tabled("x0", table).fit(), "stopped": stopped})
    kinds = [exact("fof", net, node_effects=kind).fit() for kind in ("gamma", "fixed")]
    with pytest.warns(UserWarning, match="kinds of likelihood"):
        nc.compare(kinds)
    with pytest.raises(ValueError, match="no fits"):
        nc.compare({})
