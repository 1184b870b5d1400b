"""Simulations that draw the times too."""

import numpy as np
import pandas as pd
import pytest
from effects_oracle import World, effects_for
from numpy.testing import assert_allclose
from rate_oracle import TRUTH, conversation
from scipy import stats

import netchoice as nc
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.network.derived.intervals import at_risk
from netchoice.simulate import rates, weighing

rate = nc.EventRate.from_network
OF_LAYERS = [
    "on(degree, 'friend')",
    "decay(on(degree, 'friend'), 2)",
    "window(on(out_degree, 'light'), 3)",
]


def held(formula, net, values, **options):
    model = rate(formula, net, **options)
    return model.fit(fixed=dict.fromkeys(model.exog_names, 0.0) | values)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["directed", "undirected", "bipartite"])
@pytest.mark.parametrize("choice", ["pair", "source", "target"])
@pytest.mark.parametrize("repeats", [True, False])
def test_a_simulation_sees_what_a_fit_of_it_does(kind, choice, repeats, monkeypatch):
    world = World(11, kind, repeats, True)
    friends = pd.DataFrame(World(11, kind, True, True).rows[::2]).drop(columns="row")
    net = world.network(layers={"friend": friends, "light": "w < 2"})
    names = effects_for("pair", kind) if choice == "pair" else effects_for("source")
    names = [
        *names,
        *OF_LAYERS,
        *["window(on(fof_count, None, 'friend'), 3)"] * (choice == "pair" and kind != "undirected"),
    ]
    names += ["shift('AB-BY')", "shift('AB-XY')"] * (choice == "pair" and kind != "undirected")
    seen = {}

    def note_the_accepted_pair(engine, is_proper):
        weigher, own = engine.compiled.weigher, engine.evaluator
        weighing.weigh(weigher, weighing.DESCRIBED, 1)
        raw = weigher.state[: len(engine.compiled.inputs.statistics), :1]
        # An undirected pair may have been proposed from its other end.
        is_swapped = bool(own.summed) and weigher.node[0, 0] > weigher.node[1, 0]
        seen.setdefault(weigher.time[0, 0], own.of_stacked(raw.copy())[int(is_swapped)])

    monkeypatch.setattr(rates, "STRIDE", 1)
    monkeypatch.setattr(rates.PairEngine, "check", note_the_accepted_pair)
    formula = f"I({' + '.join(names)})"
    drawn = held(formula, net, {"Intercept": -0.5}, choice=choice, start=1).simulate(0)
    events, scale = at_risk(drawn, choice), net.clock.tick
    found = pd.DataFrame(
        FeatureEvaluator(Catalogue(events), names).of_edges(np.arange(events.n_edges)),
        events.edges["time"],
    )
    seen = pd.concat(
        {net.clock.origin + scale * time: pd.DataFrame(own) for time, own in seen.items()}
    ).droplevel(1)
    seen = seen[seen.index.isin(found.index)]
    assert len(seen) > 3
    for name in names:
        assert_allclose(seen[name], found.loc[seen.index, name], atol=1e-9, err_msg=name)


def test_a_simulation_has_the_rate_that_a_fit_finds():
    formula = " + ".join(list(TRUTH)[1:])
    drawn = held(formula, conversation(0), TRUTH, start=0, stop=400).simulate(0)
    again = nc.TemporalNetwork(drawn.edges, nodes=drawn.nodes, repeats=True)
    fit = rate(formula, again, start=0, stop=400).fit()
    assert (abs(fit.params - pd.Series(TRUTH)) < 3 * fit.bse).all()
    assert (
        stats.kstest(held(formula, drawn, TRUTH, start=0).rescaled_waits(), "expon").pvalue > 0.01
    )


def test_times_follow_a_rate_that_changes_with_time():
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(400) * 36, "min")
    net = nc.TemporalNetwork(
        pd.DataFrame({"target": 1, "time": dates}),
        source=None,
        nodes=pd.DataFrame({"arrival": dates[:1]}, [1]),
    )
    fit = held("age", net, {"Intercept": np.log(200), "age": -0.3}, choice="target")
    ages = (fit.simulate(0).edges["time"] - dates[0]) / pd.Timedelta("1D")
    assert stats.kstest(ages, stats.truncexpon(0.3 * 9.975, scale=1 / 0.3).cdf).pvalue > 0.01
    assert abs(len(ages) - 200 / 0.3 * (1 - np.exp(-0.3 * 9.975))) < 80


def test_who_acts_and_when_goes_with_a_choice_of_target():
    net = conversation(1)
    acts = rate("x", net, choice="source", node_effects="gamma").fit()
    picks = nc.ConditionalLogit.from_network("x + window(repeat, 9)", net)
    truth = {"x": -0.8, "window(repeat, 9)": 1.0}
    drawn = acts.simulate(0, target=picks.fit(fixed=truth))
    fit = nc.ConditionalLogit.from_network(picks.formula, drawn).fit()
    assert (abs(fit.params - pd.Series(truth)) < 3 * fit.bse).all()
    draws = acts.parametric_bootstrap(3, seed=0).draws
    assert (abs(draws - acts.params) < 5 * acts.bse).all(axis=None)


def test_a_rate_that_explodes_says_so():
    fit = held("degree", conversation(0, stop=100), {"Intercept": -4, "degree": 0.5})
    with pytest.raises(ValueError, match="explodes"):
        fit.simulate(0)
