"""Any function of the sums gets its derivatives from the one chain rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulators import random_network
from statsmodels.tools.numdiff import approx_fprime

import netchoice as nc
from netchoice.likelihood.logit import Contribution, Logit


def as_rate(softmax, count):
    """sum(u) - sum(Z) / 10, the form of an event rate's likelihood."""
    n, log_total = softmax.per_set(count), softmax.peak + np.log(softmax.total)
    expected = np.exp(log_total) / 10
    value = count @ softmax.log_p + n @ log_total - expected.sum()
    return Contribution(value, count, n - expected, -expected)


class Rate(Logit):
    function = staticmethod(as_rate)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(
    "utility", ["log_degree + fof", nc.Utility("log(degree + A)", positive=["A"]) + "log1p(age)"]
)
def test_derivatives_match_finite_differences(utility, dense):
    edges, options = random_network(0, n_nodes=30, n_edges=150, whole=False)
    data = nc.ConditionalLogit.from_network(
        utility, nc.TemporalNetwork(edges, **options), dense=dense
    ).choices
    rate, params = Rate(data.parts, len(data.size), None), np.array([0.7, -0.4])
    found = rate(params)
    assert found.value == rate.value(params) != data.likelihood().value(params)
    assert_allclose(found.score, approx_fprime(params, rate.value, centered=True), rtol=1e-6)
    slopes = approx_fprime(params, lambda x: rate(x).score, centered=True)
    assert_allclose(found.information, -slopes, rtol=1e-6)
