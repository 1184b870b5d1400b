"""A user's values keep their digits, their rows and their time, and no function can change them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulators import random_table

import netchoice as nc

exact, tabled = nc.ConditionalLogit.from_network, nc.ConditionalLogit.from_formula


def shifted_log(age):
    age += 1
    return np.log(age)


@pytest.mark.parametrize("term", ["registered", "shifted_log(age)"])
def test_a_function_that_works_in_place_changes_no_other_term(chat, register_feature, term):
    register_feature("registered", shifted_log)
    formula = "{}:x + sqrt(age):x"
    expected = exact(formula.format("log1p(age)"), chat).fit().params
    assert_allclose(exact(formula.format(term), chat).fit().params, expected, rtol=1e-6)
    table = nc.build_choices(chat, ["age", "x", "registered"])
    before = table.copy()
    assert_allclose(tabled(formula.format(term), table).fit().params, expected, rtol=1e-6)
    pd.testing.assert_frame_equal(table, before)


def test_a_function_may_not_read_a_shuffled_series_by_position():
    table = random_table(0, np.full(40, 3))
    outside = table["x1"].copy()

    def by_position(x):
        return np.where(outside > 0, x, 0)

    def by_label(x):
        return x * (outside > 0).loc[x.index]

    expected, shuffled = (
        tabled("by_position(x0)", table).fit(),
        table.sample(frac=1, random_state=0),
    )
    assert_allclose(tabled("by_label(x0)", shuffled).fit().params, expected.params)
    with pytest.raises(ValueError, match="by position"):
        tabled("by_position(x0)", shuffled)


@pytest.mark.parametrize("method", ["predict", "evaluate"])
def test_other_rows_do_not_get_the_fits_outside_values(method):
    table, other = (random_table(seed, np.full(40, 3)) for seed in (0, 1))
    outside = table["x1"].copy()  # noqa: F841
    fit = tabled("I(x0 * outside)", table).fit()
    assert_allclose(getattr(fit, method)(table), getattr(fit, method)())
    with pytest.raises(ValueError, match="from outside the table"):
        getattr(fit, method)(other)


@pytest.mark.parametrize("term", ["I(1 * (org == source_org))", "I(1 * (absdiff_org == 0))"])
@pytest.mark.parametrize("dense", [False, True])
def test_large_integers_keep_their_digits(chat, term, dense):
    org = 2**60 + pd.Series(pd.factorize(chat.nodes["team"])[0], chat.nodes.index)
    net = nc.TemporalNetwork(chat.edges, nodes=chat.nodes.assign(org=org), repeats=True)
    expected = exact("same_team", net).fit().params
    assert_allclose(exact(term, net, dense=dense).fit().params, expected, rtol=1e-6)


@pytest.mark.parametrize("scale", [10, 100, 3, 7])
def test_a_windows_edge_does_not_hang_on_rounding(chat, scale):
    def counts(scale):
        net = nc.TemporalNetwork(chat.edges.assign(time=np.arange(400) / scale), repeats=True)
        names = [f"window({name}, {9 / scale!r})" for name in ("degree", "reciprocal_count")]
        return nc.build_choices(net, names)[names].to_numpy()

    assert (counts(scale) == counts(1)).all()


def test_a_later_value_changes_no_earlier_similarity(chat):
    def similarity(late_value):
        changes = pd.DataFrame({"node": [0], "time": [50.0], "x": [late_value]})
        net = nc.TemporalNetwork(chat.edges, nodes=chat.nodes, changes=changes, repeats=True)
        return nc.build_choices(net, "sim_x", stop=50)["sim_x"]

    assert similarity(0.0).equals(similarity(99.0)) and similarity(99.0).min() == 0


def test_a_removal_sees_every_kind_of_layer_alike(chat):
    rng = np.random.default_rng(0)
    edges = chat.edges.drop_duplicates(["source", "target"]).assign(time=0)
    edges = edges.assign(end=rng.integers(1, 4, len(edges)), close=rng.integers(2, size=len(edges)))
    layers = {"condition": "close == 1", "frame": edges.query("close == 1").drop(columns="close")}
    net = nc.TemporalNetwork(edges, end="end", layers=layers, nodes=list(range(18)), roster=True)
    for feature in ("repeat", "degree", "fof_count"):
        names = [f"on({feature}, {layer!r})" for layer in layers]
        table = nc.build_choices(net, names, choice="removal")
        assert table[names[0]].equals(table[names[1]]) and table[names[0]].any()
