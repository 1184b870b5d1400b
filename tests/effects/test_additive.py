"""Gamma effects on a part of the weight, against their integral as a polynomial in fitness."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.tools.numdiff import approx_fprime

import netchoice as nc

exact = nc.ConditionalLogit.from_network
PA_HD = nc.specs.pa_hd("exponential", node_effects="gamma")


def grown(ties="ordered", n=40, shape=0.7):
    fitness = pd.Series(8 * np.random.default_rng(0).gamma(shape, 1 / shape, n))
    return nc.simulate.grow(PA_HD, {"theta": 15}, nodes=n, m=5, fitness=fitness, ties=ties, seed=1)


def frailty_likelihood(table, rest, scaled, shape):
    """Each fitness integrated out term by term, with the total weights at their fixed point."""
    node, choice = table["target"].to_numpy(), pd.factorize(table["choice"])[0]
    chosen, fitness = table["chosen"].to_numpy() == 1, np.ones(node.max() + 1)
    polynomials = [np.ones(1) for _ in fitness]
    for j, b, c in zip(node[chosen], rest[chosen], scaled[chosen], strict=True):
        polynomials[j] = np.convolve(polynomials[j], [b, c])
    for _ in range(3000):
        total = np.bincount(choice, rest + fitness[node] * scaled)
        exposure, before, value = np.bincount(node, scaled / total[choice]), fitness.copy(), 0.0
        for j, terms in enumerate(polynomials):
            power = shape + np.arange(len(terms))
            logs = special.gammaln(power) - power * np.log(shape + exposure[j])
            log = special.logsumexp(logs, b=terms)
            fitness[j] = terms * np.exp(logs - log) @ power / (shape + exposure[j])
            value += log + shape * np.log(shape) - special.gammaln(shape) + exposure[j] * before[j]
        if abs(fitness / before - 1).max() < 1e-7:
            return value - np.log(total).sum(), fitness
    raise AssertionError("no fixed point")


@pytest.mark.parametrize("shape", [0.03, 0.8, 300])
@pytest.mark.parametrize("start", [None, 12])
def test_the_likelihood_and_the_fitnesses(shape, start):
    net, point = grown(), np.array([5, 12, shape])
    table = nc.build_choices(net, ["degree", "age"], start=start)
    parts = table["degree"].to_numpy(float), 5 * np.exp(-table["age"].to_numpy() / 12)
    value, fitness = frailty_likelihood(table, *parts, shape)
    state = exact(PA_HD, net, start=start).objective.best_effects(point)
    assert state.value == pytest.approx(value, abs=1e-7)
    # The last node was never a candidate.
    assert_allclose(state.factor, [*fitness, 1], rtol=1e-4)


@pytest.mark.parametrize("ties", ["ordered", "lists"])
def test_derivatives(ties):
    net = grown(ties)
    weights = pd.Series(net.edges["source"] % 3)
    objective = exact(PA_HD + "I(degree > 3)", net, freq_weights=weights).objective
    point = np.array([5, 12, 0.1, 0.8])
    here = objective(point)
    assert_allclose(
        here.score, approx_fprime(point, objective.value, 1e-4, centered=True), atol=1e-6
    )
    numeric = approx_fprime(point, lambda x: objective(x).score, 1e-4, centered=True)
    assert_allclose(here.information, -numeric, atol=1e-4)


@pytest.mark.parametrize("ties", ["ordered", "lists"])
def test_it_is_the_likelihood_of_other_gamma_effects_where_the_rest_vanishes(ties):
    net = grown(ties)
    whole = exact(nc.Utility("-age / theta", positive="theta"), net, node_effects="gamma-profile")
    value = whole.objective.value(np.array([12, 0.8]))
    assert exact(PA_HD, net).objective.value(np.array([1e12, 12, 0.8])) == pytest.approx(value)


def test_a_fit_recovers_the_truth_and_saves(tmp_path):
    net = grown(n=600)
    fit = exact(PA_HD, net).fit()
    assert (abs(fit.params - [8, 15]) < 3 * fit.bse).all() and 0.5 < fit.fitness_shape < 1
    assert_allclose(fit.model.fit(cov_type="HC0").bse, fit.bse, rtol=0.15)
    fit.save(tmp_path / "fit")
    again = nc.load(tmp_path / "fit")
    assert again.model.loglike(fit.params) == pytest.approx(fit.llf)
    assert again.evaluate().equals(fit.evaluate())
    assert fit.simulate(seed=0).n_edges == net.n_edges


def test_no_spread_is_the_model_without_effects():
    # Every node is chosen equally often, which is less spread than chance alone gives.
    target = np.random.default_rng(0).permutation(np.arange(400) % 20)
    nodes = pd.DataFrame({"arrival": 0, "x": np.arange(20) % 2})
    net = nc.TemporalNetwork(
        pd.DataFrame({"target": target, "time": range(400)}), source=None, nodes=nodes
    )
    plain = exact(nc.Utility("log(x + A)", positive="A"), net).fit(fixed={"A": 9})
    fit = exact(nc.Utility("log(x + A)", per_node="A"), net, node_effects="gamma")
    fit = fit.fit(fixed={"mean_A": 9})
    assert fit.converged and fit.fitness_shape == np.inf
    assert fit.llf == pytest.approx(plain.llf, abs=1e-6)


@pytest.mark.filterwarnings("ignore::netchoice.BoundaryWarning")
def test_the_default_family_shrinks_all_effects_and_finds_the_truth():
    net = grown(n=300)
    fits = {name: exact(spec, net).fit() for name, spec in nc.specs.pa_rd_family().items()}
    table = nc.compare(fits)
    assert list(table["k"]) == [0, 1, 2, 4, 2, 5] and all(fit.converged for fit in fits.values())
    assert table["aicc"].idxmin() == "PA-HD"
    assert {spec.node_effects for spec in nc.specs.pa_rd_family(penalty=1).values()} == {
        None,
        "fixed",
    }


@pytest.mark.filterwarnings("ignore::netchoice.BoundaryWarning")
def test_the_default_family_has_the_floor_of_the_paper():
    truth = {"A": 10, "theta": 15, "beta": 0.8, "R_inf": 0.02}
    net = nc.simulate.pa_rd(
        arrivals=np.arange(30) * 20, times=np.arange(1500) * 0.45, seed=0, **truth
    )
    fit, other = (exact(nc.specs.pa_rd_family()[name], net).fit() for name in ("PA-RD", "PA-HD"))
    assert fit.aicc < other.aicc - 10
    assert (abs(fit.params - pd.Series(truth)) < 3 * fit.bse).all()
