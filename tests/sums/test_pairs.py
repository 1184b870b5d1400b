"""The choice of a pair, on every method, against plain loops."""

import numpy as np
import pandas as pd
import pytest
from effects_oracle import EFFECTS, World, is_one_way
from event_simulators import collaborations, messages
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from rate_oracle import design
from scipy.special import logsumexp, softmax

import netchoice as nc
from netchoice.features.participation_shifts import SHIFTS
from netchoice.sums.pairs import builder as separable
from netchoice.sums.pairs.separable import SeparablePairs

exact = nc.ConditionalLogit.from_network
STEADY = [
    name
    for name in EFFECTS
    if not any(word in name for word in ("decay", "since", "age")) and name != "recency"
]


def is_separable(model):
    return isinstance(model.choices.parts[0].blocks[0].risk_sets, SeparablePairs)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["directed", "undirected", "bipartite"])
@pytest.mark.parametrize("pool", [STEADY, list(EFFECTS)], ids=["steady", "any"])
@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6), repeats=st.booleans(), ordered=st.booleans(), within=st.booleans()
)
def test_the_likelihood_is_that_of_plain_loops(kind, pool, seed, repeats, ordered, within):
    world, rng = World(seed, kind, repeats, ordered), np.random.default_rng(seed)
    if not ordered:
        world.rows = list({(frozenset(e[:2]), e.time): e for e in world.rows}.values())
    pool = [name for name in pool if kind != "undirected" or not is_one_way(name)]
    shifts = [f"shift({name!r})" for name in SHIFTS] * 3 * (ordered and kind != "undirected")
    pool = [name for name in pool + shifts if not (within and name.startswith(("shift", "total")))]
    names = rng.choice(sorted(set(pool)), 6, replace=False).tolist()
    terms = [(float, name) for name in names[:4]] + [(np.multiply, *names[4:])]
    sets = [
        (
            state,
            chosen,
            [
                p
                for p in pairs
                if not within or world.g[p[0]] == world.g[p[1]] == world.g[chosen[0]]
            ],
        )
        for state, chosen, pairs in world.choices("pair").values()
    ]
    sets = [
        (design(world, "pair", terms, s, pairs), pairs.index(c))
        for s, c, pairs in sets
        if c in pairs
    ]
    assume(any(len(x) > 1 for x, _ in sets))
    params = rng.normal(size=5) / 5
    p = [softmax(x @ params) for x, _ in sets]
    means = [own @ x for own, (x, _) in zip(p, sets, strict=True)]
    formula = " + ".join([*names[:4], ":".join(names[4:])])
    for dense in (False, True):
        model = exact(
            formula, world.network(within="g" if within else None), choice="pair", dense=dense
        )
        assert model.choices.info.n_candidates == sum(len(x) for x, _ in sets)
        assert_allclose(
            model.loglike(params), sum(x[c] @ params - logsumexp(x @ params) for x, c in sets)
        )
        assert_allclose(model.score(params), sum(x[c] for x, c in sets) - sum(means), atol=1e-8)
        spread = ((x - m).T * own @ (x - m) for (x, _), m, own in zip(sets, means, p, strict=True))
        assert_allclose(model.information(params), sum(spread), atol=1e-7)


@pytest.fixture(scope="module")
def talk():
    return messages(0, lambda i, t: [0.4, 2.0], n=25, n_events=500)


@pytest.mark.parametrize(
    ("formula", "factors"),
    [
        ("log1p(degree) + log1p(source_out_degree) + repeat + fof + same_x + shift('AB-BY')", True),
        ("bs(degree, df=4) + center(source_degree):reciprocal + C(x):source_x", True),
        ("log1p(source_since_sent) + log1p(decay(repeat_count, 30)) + x", False),
        (nc.Utility("log(degree + A)", positive=["A"]) + "repeat", False),
    ],
)
def test_directed_pairs_are_those_of_their_table(talk, formula, factors, monkeypatch):
    monkeypatch.setattr(separable, "BATCH_SUMS", 5000)
    fit = exact(formula, talk, choice="pair").fit()
    table = nc.build_choices(talk, fit.model.choices.spec.columns, choice="pair")
    same = nc.ConditionalLogit.from_formula(formula, table).fit()
    assert is_separable(fit.model) == factors
    assert_allclose([fit.params, fit.bse], [same.params, same.bse], rtol=1e-5)
    assert_allclose(fit.predict(table), same.predict(), rtol=1e-4)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": "source"}}
    chosen = table["source"].where(table["chosen"] == 1).groupby(table["choice"]).transform("max")
    theirs = same.model.fit(cov_type="cluster", cov_kwds={"groups": chosen})
    assert_allclose(fit.model.fit(**clustered).bse, theirs.bse, rtol=1e-5)


def test_a_utility_and_a_spline_are_summed_over_undirected_ends():
    net = collaborations(1, 30, 150)
    table = nc.build_choices(net, ["degree", "fof"], choice="pair")
    own = {"start": {"b": 0, "c": 0.5}, "positive": ["A"]}
    ours = exact(nc.Utility("c * log(degree + A) + b * fof", **own), net, choice="pair").fit(
        fixed={"c": 1}
    )
    written = nc.Utility("c * log(target_degree + A) + b * fof + c * log(source_degree + A)", **own)
    theirs = nc.ConditionalLogit.from_formula(written, table).fit(fixed={"c": 1})
    assert_allclose(ours.params, theirs.params, rtol=1e-5)

    ours = exact("bs(degree, knots=[4], degree=1) + center(degree):fof", net, choice="pair").fit()
    mean = table[["source_degree", "target_degree"]].to_numpy().mean()
    kink = "np.maximum({0}_degree - 4, 0)"
    written = (
        f"I(source_degree + target_degree) + I({kink.format('source')} + {kink.format('target')})"
        f" + I(source_degree + target_degree - {2 * mean}):fof"
    )
    assert ours.llf == pytest.approx(nc.ConditionalLogit.from_formula(written, table).fit().llf)


def test_sums_survive_weights_that_dwarf_the_rest(talk):
    formula = "shift('AB-BA') + repeat + degree + source_degree"
    fast, plain = (exact(formula, talk, choice="pair", dense=own) for own in (False, True))
    for params in ([60, 0, 0, 0], [0, -40, 0, 0], [0, 0, 3, 3], [0, 30, -2, -2]):
        assert_allclose(fast.loglikeobs(params), plain.loglikeobs(params), rtol=1e-8, atol=1e-8)


def test_a_term_need_be_finite_only_among_the_candidates(talk):
    fits = [
        exact("log(x) + repeat", talk, choice="pair", among="x > 0", dense=d).fit()
        for d in (False, True)
    ]
    assert_allclose(*(fit.params for fit in fits))
    with pytest.raises(ValueError, match=r"'log\(x\)' is not finite where x = 0"):
        exact("log(x) + repeat", talk, choice="pair")


def test_many_nodes_need_no_list_of_their_pairs():
    rng = np.random.default_rng(0)
    edges = pd.DataFrame(rng.integers(20_000, size=(3000, 2)), columns=["source", "target"])
    net = nc.TemporalNetwork(
        edges, nodes=pd.DataFrame(index=range(20_000)), roster=True, ties="ordered", repeats=True
    )
    fit = exact("degree + source_out_degree", net, choice="pair").fit()
    assert fit.n_candidates == fit.nobs * 20_000 * 19_999
    assert (abs(fit.tvalues) < 3).all()


@pytest.mark.parametrize("directed", [True, False])
def test_simulated_pairs_give_their_parameters_back(talk, directed):
    net = talk if directed else collaborations(1, 60, 500)
    truth = {"log1p(degree)": 0.5, "same_x": 1.0, "window(fof, 50)": -0.7}
    model = exact(" + ".join(truth), net, choice="pair")
    drawn = model.fit(fixed=truth).simulate(0)
    assert (drawn.n_edges, drawn.directed) == (net.n_edges, directed)
    again = nc.TemporalNetwork(drawn.edges, nodes=net.nodes, directed=directed, repeats=net.repeats)
    assert not again.dropped
    fit = exact(" + ".join(truth), again, choice="pair").fit()
    assert (abs(fit.params - pd.Series(truth)) < 3 * fit.bse).all()
    assert fit.parametric_bootstrap(2, seed=0).draws.notna().all(axis=None)
