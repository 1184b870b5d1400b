"""Lists among sampled candidates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_fprime

import netchoice as nc

exact, tabled = nc.ConditionalLogit.from_network, nc.ConditionalLogit.from_formula
FORMULA, FEATURES = "log1p(degree) + x", ["degree", "x"]


def test_a_sample_of_everybody_is_the_exact_fit(papers):
    fit = tabled(FORMULA, nc.build_choices(papers, FEATURES, negatives=500, seed=0)).fit()
    expected = exact(FORMULA, papers).fit()
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-6)
    assert (fit.llf, fit.llnull) == pytest.approx((expected.llf, expected.llnull))


@pytest.mark.parametrize("negatives", [4, nc.Stratified({"degree > 3": 2}, rest=3)])
def test_derivatives_are_finite_differences(papers, negatives):
    model = tabled(FORMULA, nc.build_choices(papers, FEATURES, negatives=negatives, seed=0))
    point = np.array([0.7, 0.3])
    assert_allclose(model.score(point), approx_fprime(point, model.loglike, centered=True), 1e-6)
    assert_allclose(model.hessian(point), approx_fprime(point, model.score, centered=True), 1e-6)


def test_long_lists_are_not_pulled_toward_zero():
    degree = "log1p(degree)"
    net = nc.simulate.grow(degree, {degree: 1}, nodes=700, m=12, ties="lists", seed=1)
    fit = tabled(degree, nc.build_choices(net, "degree", negatives=20, seed=1)).fit()
    assert fit.params[degree] == pytest.approx(exact(degree, net).fit().params[degree], abs=0.03)
