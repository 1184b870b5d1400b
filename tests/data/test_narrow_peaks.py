"""A peak in age that lies between the knots must not change a fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulators import METHODS, on_method

import netchoice as nc
from netchoice.likelihood.objective import Quadratic
from netchoice.optimize.newton import maximize
from netchoice.sums.risk_sets import NO_FACTORS

PEAK = "log(exp(-age / theta) + exp(-(age - 365)**2 / 0.5))"


@pytest.fixture(scope="module")
def net():
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"arrival": [0] * 5 + sorted(rng.integers(1500, size=75))})
    nodes["x"] = rng.integers(5, size=80)
    # Half days, so that no panel for each whole age can stand in.
    edges = pd.DataFrame({"time": np.sort(rng.integers(2, 4000, 900)) / 2})
    spec = nc.Utility(PEAK, positive="theta")
    return nc.simulate.grow(spec, {"theta": 190}, nodes=nodes, edges=edges, repeats=True, seed=0)


def with_height(shape):
    return nc.Utility(f"-age / theta + h * {shape}", {"theta": 100, "h": 0}, "theta")


@pytest.mark.parametrize(
    "spec",
    [
        nc.Utility(PEAK, {"theta": 100}, "theta"),
        nc.Utility(PEAK.replace("+ exp", "+ h * exp"), {"theta": 100, "h": 1}, ["theta", "h"]),
        with_height("(tanh((age - 363) * 9) - tanh((age - 367) * 9))"),
        with_height("1 / (1 + 1e9 * (age - 365)**2)"),
        with_height("2**(-(age - 365)**2)"),
        with_height("exp(-(age - 200 - 50 * x)**2)"),
        "age + np.exp(-(age - 365 + 50 * x)**2 / 0.001)",
        "age + I(np.tanh((age - 203 - 50 * x) * 99) - np.tanh((age - 198 - 50 * x) * 99))",
    ],
    ids=str,
)
def test_all_methods_agree(net, spec):
    build = nc.ConditionalLogit.from_network
    *others, listed = (on_method(method, build, spec, net).fit() for method in METHODS)
    for fit in others:
        assert_allclose(
            [*fit.params, *fit.bse, fit.llf], [*listed.params, *listed.bse, listed.llf], 1e-6
        )


@pytest.mark.parametrize("decay", ["exponential", "stretched", "power"])
@pytest.mark.parametrize("method", ["cells", "knots"])
def test_ordinary_decays_are_not_taken_for_peaks(net, decay, method):
    spec = nc.specs.pa_rd(decay, True, node_effects=None)
    model = on_method(method, nc.ConditionalLogit.from_network, spec, net)
    (block,) = model.choices.parts[0].blocks
    params = np.array([{"theta": 5.0, "floor": 1e-3}.get(name, 1.0) for name in model.exog_names])
    assert model.choices.method.name == method
    weighed = block.risk_sets.weigh(params, block.terms(params), [NO_FACTORS], False)
    assert not np.any(weighed.is_rough)


@pytest.mark.parametrize("size", [1e-300, 1e-30, 1e300])
def test_a_search_ends_whatever_the_curvature(size):
    def objective(x):
        return Quadratic(float(x.sum()), np.ones(2), np.diag([size, 1e-300]), np.ones(2))

    start, scale = np.zeros(2), np.array([1e-140, 1e140])
    with np.errstate(all="ignore"):
        found = maximize(objective, start, objective(start), np.eye(2), scale, 20, logs=start == 0)
    assert not found.converged
