"""Node effects in the choice of a pair, against the same fit to the whole table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rate_oracle import conversation

import netchoice as nc


@pytest.mark.parametrize("effects", ["gamma-profile", "fixed"])
@pytest.mark.parametrize(
    "formula", ["reciprocal + log1p(repeat_count) + source_x", "reciprocal + source_x:x"]
)
def test_the_effect_of_a_pair_is_that_of_its_target(formula, effects):
    net = conversation(0)
    options = {"node_effects": effects}
    fit = nc.ConditionalLogit.from_network(formula, net, choice="pair", **options).fit()
    table = nc.build_choices(net, ["reciprocal", "repeat_count", "source_x", "x"], choice="pair")
    listed = nc.ConditionalLogit.from_formula(formula, table, **options).fit()
    assert_allclose([*fit.params, fit.llf], [*listed.params, listed.llf], rtol=1e-5)
    assert_allclose(fit.bse, listed.bse, rtol=1e-4)
    fitness = (f.node_effects["fitness"].sort_index() for f in (fit, listed))
    assert_allclose(*fitness, rtol=1e-4)
    expected = fit.predict(table).groupby(table["target"]).sum()
    assert_allclose(fit.calibration("target")["expected"].sort_index(), expected, rtol=1e-5)
    assert np.isfinite(fit.evaluate()["llf"])
    assert fit.simulate(seed=0).n_edges == net.n_edges
