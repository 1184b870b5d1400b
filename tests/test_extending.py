"""A method of summing and a block of effects that the package does not know, in its likelihoods."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import netchoice as nc
from netchoice.effects.block import EffectBlock, LocalPrior, Prior
from netchoice.effects.choices import ChoicesGivenEffects
from netchoice.effects.gamma import GammaEffects
from netchoice.effects.profile import Profile
from netchoice.effects.rates import RateGivenEffects
from netchoice.formula.terms import Terms
from netchoice.likelihood.logit import Logit
from netchoice.likelihood.rate import RateEvents, RateLikelihood
from netchoice.optimize.estimate import Control
from netchoice.optimize.parameters import Constraints
from netchoice.optimize.search import Search
from netchoice.sums.blocks import Block, ChoicePart, RatePart
from netchoice.sums.parts import Parts
from netchoice.sums.risk_sets import ChoiceRiskSets, Moments, RateRiskSets, Totals, Weighed, Weights

N_NODES, N_EVENTS, FORMULA = 12, 150, "x + log1p(degree)"
RNG = np.random.default_rng(0)
X, TIME = RNG.normal(size=N_NODES), np.sort(RNG.uniform(0, 30, N_EVENTS))
TARGET = RNG.choice(N_NODES, N_EVENTS, p=special.softmax(0.5 * X + RNG.normal(0, 0.7, N_NODES)))
EVENTS, WAIT = np.arange(N_EVENTS), np.diff(TIME, prepend=0)
WON = np.eye(N_NODES)[TARGET]
#: By term, event and node. The first term is the intercept of a rate.
DESIGN = np.stack(np.broadcast_arrays(1.0, X, np.log1p(WON.cumsum(axis=0) - WON)))


def model_of(kind, **options):
    nodes = pd.DataFrame({"x": X, "arrival": -1.0})
    net = nc.TemporalNetwork(
        pd.DataFrame({"target": TARGET, "time": TIME}), source=None, nodes=nodes
    )
    if kind == "rate":
        return nc.EventRate.from_network(FORMULA, net, choice="target", start=0, **options)
    return nc.ConditionalLogit.from_network(FORMULA, net, **options)


@dataclass
class Grid(ChoiceRiskSets, RateRiskSets):
    """Every node in every set, as one array `x`. Each set lasts for its `length`."""

    x: np.ndarray
    length: np.ndarray
    n_sets, nbytes = N_EVENTS, 0

    def weigh(self, params, components, factors, derivatives):
        weights = np.exp(np.tensordot(params, self.x, 1)) * self.length[:, None]
        return Weighed(np.zeros(N_EVENTS), [GridWeights(self.x, weights)])

    def count(self, rows, nodes=None):
        return np.full(N_EVENTS, N_NODES if nodes is None else nodes.sum())

    def offers(self, weight, rows, n_nodes):
        return np.full(n_nodes, weight.sum())

    def by_gap(self, params, factors, times):
        (weights,) = self.weigh(params, [], [factors], True).weights
        sums = np.vstack([weights.total(factors).value, weights.gradient_by_set(factors)])
        return np.pad(sums, ((0, 0), (0, 1)))


@dataclass
class GridWeights(Weights):
    x: np.ndarray
    w: np.ndarray

    def times(self, factors):
        return self.w if factors.target is None else self.w * factors.target[:N_NODES]

    def total(self, factors):
        return Totals(self.times(factors).sum(axis=1))

    def gradient_by_set(self, factors):
        return (self.x * self.times(factors)).sum(axis=2)

    def moments(self, rate, factors, observed):
        return Moments(np.einsum("asn,bsn,sn,s->ab", self.x, self.x, self.times(factors), rate))

    def by_node(self, rates, factors, end, n_nodes):
        return rates @ self.w

    def gradient_by_node(self, rate, factors, end, n_nodes):
        return rate @ (self.x * self.w)


def on_grid(kind):
    """The plain likelihood, and the same as the solver of effects needs it."""
    x = DESIGN if kind == "rate" else DESIGN[1:]
    chosen = Terms(np.ascontiguousarray(x[:, EVENTS, TARGET]), np.zeros(N_EVENTS))
    if kind == "rate":
        parts = Parts(lambda _: RatePart(Grid(x, WAIT), 0.0, None, None), 1)
        rate = RateLikelihood(RateEvents(chosen, TIME, TARGET, TARGET), parts, N_NODES, None)
        return rate, RateGivenEffects(rate, np.zeros(3))
    block = Block(Grid(x, np.ones(N_EVENTS)), chosen, EVENTS, EVENTS, EVENTS, TARGET)
    logit = Logit(Parts(lambda _: ChoicePart([block], None), 1), N_EVENTS, None)
    return logit, ChoicesGivenEffects(logit, TARGET, EVENTS < 0, False, can_sketch=False)


def assert_same_quadratic(found, expected):
    for name in ("value", "score", "information"):
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("kind", "params"), [("choice", [0.4, 0.3]), ("rate", [-1, 0.4, 0.3])])
def test_a_new_method_of_summing(kind, params):
    (plain, given), params, known = on_grid(kind), np.array(params), model_of(kind).objective
    assert_same_quadratic(plain(params), known(params))
    assert_allclose(plain.by_choice(params)[1], known.by_choice(params)[1], atol=1e-8)
    known, params = model_of(kind, node_effects="gamma").objective, np.append(params, 2.0)
    assert_same_quadratic(GammaEffects(given, known.prior)(params), known(params))


class Normal(Prior):
    """Effects b with a standard deviation of 1/2."""

    precision = 4.0

    def at(self, params, factor):
        b = np.log(factor)
        value = -self.precision * b @ b / 2
        return LocalPrior(value, self.precision * (1 - b), self.precision / factor)


@pytest.mark.parametrize("kind", ["choice", "rate"])
def test_a_new_block_of_effects(kind):
    x = DESIGN if kind == "rate" else DESIGN[1:]

    def loss(values):
        params, b = values[: len(x)], values[len(x) :]
        utility = np.tensordot(params, x, 1) + b
        total = np.exp(utility).sum(axis=1)
        rivals = WAIT @ total if kind == "rate" else np.log(total).sum()
        return rivals - utility[EVENTS, TARGET].sum() + Normal.precision * b @ b / 2

    best = optimize.minimize(loss, np.zeros(len(x) + N_NODES), jac="3-point", tol=1e-8)
    data = model_of(kind, node_effects="gamma").choices
    profile = Profile(data.given_effects(), EffectBlock(Normal(), N_NODES))
    search = Search(data.parameterization(), Constraints.none(len(x)), data.starts(), Control())
    found = profile.maximize(search, data.likelihood()).estimate
    effects = np.log(profile.best_effects(found.params).factor)
    assert found.llf == pytest.approx(-best.fun, abs=1e-7)
    assert_allclose([*found.params, *effects], best.x, atol=1e-4)
