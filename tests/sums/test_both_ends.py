"""Sums with a factor at each end of a pair: the product of the two ends, against listed pairs."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rate_oracle import conversation

import netchoice as nc
from netchoice.likelihood.logit import Point, probabilities
from netchoice.sums.risk_sets import SOURCE, TARGET, NodeFactors

FORMULA = "reciprocal + log1p(repeat_count) + source_x"


def factors_for(net):
    return NodeFactors(*np.random.default_rng(1).gamma(3, 1 / 3, (2, len(net.nodes))))


@pytest.mark.parametrize("end", [SOURCE, TARGET])
def test_the_choice_of_a_pair(end):
    net = conversation(0)
    point, n = Point(np.array([0.4, 0.7, -0.3]), factors_for(net)), len(net.nodes)

    def sums(dense):
        data = nc.ConditionalLogit.from_network(FORMULA, net, choice="pair", dense=dense).choices
        found = np.zeros(n)
        for part in range(data.parts.n_parts):
            for softmax in probabilities(data.parts[part], point):
                rate = softmax.per_set(np.ones(len(softmax.set))) / softmax.total
                found += softmax.weights[0].by_node(rate[None], point.factors, end, n)[0]
        return found, data.likelihood(factors=point.factors)(point.params)

    (exposure, product), (listed_exposure, listed) = sums(False), sums(True)
    assert_allclose(exposure, listed_exposure, rtol=1e-9)
    assert_allclose(exposure @ point.factors[end], net.n_edges)
    for ours, theirs in zip(product[:3], listed[:3], strict=True):
        assert_allclose(ours, theirs, rtol=1e-8)


@pytest.mark.parametrize("end", [SOURCE, TARGET])
def test_the_rate_of_a_pair(end):
    net = conversation(0)
    data = nc.EventRate.from_network(FORMULA, net).choices
    by_cell = data._with(options=replace(data.options, dense=True, by_node=True, by_source=True))
    params = np.array([-2, 0.4, 0.7, -0.3])
    product, listed = (d.likelihood(factors=factors_for(net)) for d in (data, by_cell))
    assert_allclose(product.value(params), listed.value(params), rtol=1e-10)
    assert_allclose(*(r.expected_by_node(params, end) for r in (product, listed)), rtol=1e-8)
