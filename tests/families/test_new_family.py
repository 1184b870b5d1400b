"""A family that the package has never heard of gets all that a fit offers.

It is a logit whose chooser sometimes picks at random: P = (p + lapse / n) / (1 + lapse). A
mixture with a uniform class is the same model by other code, and so gives the right answers.
"""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import netchoice as nc
from netchoice.families.base import Family
from netchoice.formula.specification import Specification
from netchoice.likelihood.logit import Point, row_log_p
from netchoice.likelihood.objective import Objective, Quadratic
from netchoice.models.base import ChoiceModel

CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "source"}, "use_t": True}


class LapseLikelihood(Objective):
    def __init__(self, data):
        self.logit, self.size, self.count = data.likelihood(), data.size, data.counts

    def _parts(self, params):
        """Each choice's likelihood and score, and its share and score as a choice of the logit."""
        (log_p, inner), lapse = self.logit.by_choice(params[:-1]), params[-1]
        either = np.logaddexp(log_p, np.log(lapse / self.size))
        share = np.exp(log_p - either)
        scores = np.column_stack([share[:, None] * inner, (1 - share) / lapse - 1 / (1 + lapse)])
        return either - np.log1p(lapse), scores, share, inner

    def by_choice(self, params):
        return self._parts(params)[:2]

    def __call__(self, params, observed_information=True):
        (values, scores, share, inner), lapse, count = self._parts(params), params[-1], self.count
        information = outer = scores.T * count @ scores
        if observed_information:
            odds = np.column_stack([inner, np.full(len(inner), -1 / lapse)])
            information = -odds.T * (count * share * (1 - share)) @ odds
            information[:-1, :-1] += self.logit.at(
                Point(params[:-1]), count * share, True
            ).information
            information[-1, -1] += count @ ((1 - share) / lapse**2 - (1 + lapse) ** -2)
        return Quadratic(count @ values, count @ scores, information, outer.diagonal())


def with_lapses(params, part):
    size = part.blocks[0].risk_sets.size
    either = np.logaddexp(
        row_log_p(part, Point(params[:-1])), np.log(params[-1] / np.repeat(size, size))
    )
    return either - np.log1p(params[-1])


class Lapse(Family):
    kind = "lapse"

    def names(self, spec):
        return [*spec.utility.names, "lapse"]

    def parameterization(self, data):
        # With all coefficients at 0 a lapse would not show, so their rank is not judged there.
        own = replace(data.parameterization(), linear=np.zeros(len(data.spec.utility.names), bool))
        return own.plus(["lapse"], positive=True, scale=2.0)

    def first_start(self, data):
        return np.append(np.ones(len(data.spec.utility.names)), 0.2)

    def objective(self, data):
        return LapseLikelihood(data)

    def row_log_p(self, data, params):
        return partial(with_lapses, params)

    def notes(self, fit):
        return [f"One choice in {1 + 1 / fit.params[-1]:.0f} is a lapse."]


@pytest.fixture(scope="module")
def net():
    classes = {"careful": "log_degree + fof", "lapse": "1"}
    truth = {"careful:log_degree": 1.2, "careful:fof": 2}
    shares = {"careful": 0.7, "lapse": 0.3}
    return nc.simulate.grow(classes, truth, shares=shares, nodes=300, m=4, seed=0)


@pytest.fixture(scope="module", params=["network", "table"])
def fit(request, net):
    source = net if request.param == "network" else nc.build_choices(net, ["log_degree", "fof"])
    bind = Specification.binder([nc.Process("log_degree + fof")], None, {})
    return ChoiceModel.from_source(Lapse(), source, bind).fit(**CLUSTERED)


@pytest.fixture(scope="module")
def mixture(net):
    return nc.MixtureLogit.from_network({"a": "log_degree + fof", "b": "1"}, net).fit(**CLUSTERED)


def as_lapse(params):
    params = np.asarray(params)
    return np.concatenate([params[..., :2], params[..., 3:] / params[..., 2:3]], axis=-1)


def test_estimates_and_clustered_errors(fit, mixture):
    assert isinstance(fit, nc.ChoiceResults) and fit.n_groups == mixture.n_groups
    assert_allclose(fit.params, as_lapse(mixture.params), rtol=1e-6)
    assert_allclose(
        fit.bse, np.asarray(mixture.bse)[:3] / [1, 1, mixture.shares["a"] ** 2], rtol=1e-5
    )


def test_summary(fit, mixture):
    text = str(fit.summary())
    assert "\nlapse " in text and f"{mixture.aic:.2f}" in text and "clustered by source" in text
    assert f"One choice in {1 / mixture.shares['b']:.0f} is a lapse." in text


def test_bootstrap(fit, mixture):
    expected = as_lapse(mixture.bootstrap(4, seed=0).draws)
    assert_allclose(fit.bootstrap(4, seed=0).draws, expected, rtol=1e-5)


def test_evaluate_and_saving(fit, mixture, net):
    for own in (fit, copy.deepcopy(fit)):
        assert_allclose(own.evaluate(), mixture.evaluate(), rtol=1e-6)
        assert_allclose(own.evaluate(net, stop=100), mixture.evaluate(net, stop=100), rtol=1e-6)


def test_compare(fit, mixture, net):
    plain = nc.ConditionalLogit.from_network("log_degree + fof", net).fit()
    table = nc.compare([fit, mixture, plain])
    assert list(table["k"]) == [3, 3, 2]
    assert_allclose(table["weight"], [0.5, 0.5, 0], atol=1e-4)


def test_what_it_does_not_define_is_refused(fit, net):
    assert np.isnan(fit.llr_pvalue)
    with pytest.raises(NotImplementedError, match="cannot be simulated"):
        fit.simulate(network=net)


def test_a_family_without_a_kind_of_its_own_is_not_saved_as_its_parent(net):
    class Other(Lapse):
        pass

    bind = Specification.binder([nc.Process("log_degree")], None, {})
    with pytest.raises(TypeError, match="kind of its own"):
        copy.deepcopy(ChoiceModel.from_source(Other(), net, bind).fit())


def test_a_kind_is_not_taken_twice():
    with pytest.raises(TypeError, match="already has the kind 'logit'"):
        type("Other", (Family,), {"kind": "logit"})
    with pytest.raises(ValueError, match="defines the family 'unknown'"):
        Family.from_state({"kind": "unknown", "fields": {}})
