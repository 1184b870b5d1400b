"""The rules for tied times: which is the default, and what each makes of the rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from simulators import KINDS, random_network

import netchoice as nc
from netchoice import TemporalNetwork

exact = nc.ConditionalLogit.from_network


def papers(n=200):
    rng = np.random.default_rng(0)
    rows = [(i, j, i // 10) for i in range(10, n) for j in rng.choice(i, 4, replace=False)]
    return pd.DataFrame(rows, columns=["source", "target", "time"])


def messages(n=600):
    rng = np.random.default_rng(0)
    source, target = rng.integers(120, size=(2, n))
    return pd.DataFrame({"source": source, "target": target, "time": np.arange(n) // 30})


def revised(n_late):
    """Some papers add one reference later."""
    late = pd.DataFrame({"source": 100 + np.arange(n_late), "target": 199, "time": 30})
    return pd.concat([papers(), late], ignore_index=True)


@pytest.mark.parametrize(
    ("edges", "options", "rule"),
    [
        (papers(), {}, "lists"),
        (papers(), {"bipartite": True}, "lists"),
        (papers(), {"directed": False, "chooser": "source"}, "lists"),
        (papers(), {"repeats": True}, "lists"),
        (pd.concat([papers()] * 2), {}, "lists"),
        (revised(9), {}, "lists"),
        (revised(60), {}, "random"),
        (pd.concat([papers()] * 2), {"repeats": True}, "random"),
        (papers(), {"directed": False}, "random"),
        (papers().drop(columns="source"), {"source": None}, "random"),
        (messages(), {}, "random"),
        (messages(), {"directed": False, "chooser": "source", "repeats": True}, "random"),
    ],
)
def test_the_default_rule(edges, options, rule):
    assert TemporalNetwork(edges, **options).ties == rule


def test_a_few_busy_choosers_among_many_with_one_edge_are_no_lists():
    once = pd.DataFrame({"source": 1000 + np.arange(3000), "target": 0, "time": 5})
    assert TemporalNetwork(pd.concat([once, messages()])).ties == "random"


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from(KINDS), st.booleans())
def test_a_random_order_ignores_the_rows_and_is_then_taken_as_given(seed, kind, repeats):
    edges, options = random_network(seed, kind, repeats=repeats, ties="random", span=6)
    edges = edges.assign(w=np.arange(len(edges)) * (repeats or kind == "outside"))
    net, mixed = (
        TemporalNetwork(e, **options) for e in (edges, edges.sample(frac=1, random_state=1))
    )
    assert_frame_equal(*(n.edges.reset_index(drop=True) for n in (net, mixed)))
    options |= {"ties": "ordered"} | ({"chooser": "source"} if kind == "newer" else {})
    given_order = TemporalNetwork(net.edges, **options)
    assert_frame_equal(*(nc.build_choices(n, ["degree", "fof"]) for n in (net, given_order)))


def test_a_random_order_depends_on_the_seed_and_not_on_spelling_or_the_future():
    def order(edges, **options):
        return list(TemporalNetwork(edges, **options).edges.index)

    edges = messages()
    dated = edges.assign(time=pd.to_datetime(edges["time"], unit="D"))
    assert order(edges) == order(dated.astype({"source": str, "target": str}))
    early = order(edges[edges["time"] < 3], ties="random")
    assert early == order(edges)[: len(early)]
    assert order(edges) != order(edges, seed=1)


def test_every_order_is_as_likely_and_copies_are_shuffled_singly():
    edges = pd.DataFrame({"source": 0, "target": [1, 1, 2] * 3000, "time": np.arange(9000) // 3})
    target = TemporalNetwork(edges, repeats=True, bipartite=False).edges["target"].to_numpy()
    assert (target.reshape(-1, 3) == 2).mean(axis=0) == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize(
    ("edges", "by", "role"),
    [
        (messages(), ["time", "source", "target"], "source"),
        (messages(), ["time", "target"], "target"),
        (messages().astype({"source": str}), ["time", "source"], "source"),
        (papers(), ["source", "target"], "target"),
    ],
)
@pytest.mark.parametrize("ascending", [True, False])
def test_rows_that_are_just_sorted_have_no_order(edges, by, role, ascending):
    TemporalNetwork(edges, ties="ordered")
    edges = edges.sort_values(by, ascending=[True] + [ascending] * (len(by) - 1))
    with pytest.raises(ValueError, match=f"sorted by their {role}.*verbatim='time'"):
        TemporalNetwork(edges, ties="ordered")
    assert TemporalNetwork(edges, ties="ordered", verbatim="time").ties == "ordered"


def test_a_list_has_no_candidates_of_its_own_time():
    nodes = pd.DataFrame({"arrival": np.arange(200) // 10})
    edges = papers()
    net = TemporalNetwork(edges, nodes=nodes)
    same_time = (edges["target"] // 10 == edges["time"]).sum()
    assert net.dropped == {"target not yet a candidate": same_time}
    table = nc.build_choices(net, "age")
    assert table["age"].min() == 1 and (table.groupby("choice").size() % 10 == 0).all()
    assert set(exact("age", net).fit().top_k(55, 5, k=None)["target"]) == set(range(50))
    # Who acts is no list, and a paper acts as it arrives.
    assert net.for_choice("source").n_choices == len(edges)


def test_a_roster_is_there_for_the_first_lists():
    net = TemporalNetwork(papers(), nodes=pd.DataFrame(index=range(200)), roster=True)
    assert net.ties == "lists" and not net.dropped
    assert len(exact("degree", net).fit().top_k(10, 1, k=None)) == 199


def test_a_list_names_no_node_twice():
    net = TemporalNetwork(pd.concat([papers(), papers()[:7]]), repeats=True, ties="lists")
    assert net.dropped["repeats within a list"] == 7


@pytest.mark.parametrize("rule", ["random", "simultaneous", "ordered", "lists"])
def test_the_summary_names_the_rule_and_counts_the_tied_choices(rule):
    edges = messages().assign(time=np.arange(600) ** 0.8 // 1)
    net = TemporalNetwork(edges, ties=rule)
    tied = net.edges.duplicated(["time", "source"] if rule == "lists" else "time", keep=False)
    if rule == "lists":
        tied = net.edges[net.timeline.is_choice].duplicated(["time", "source"], keep=False)
    n_tied = tied[net.edges.index[net.timeline.is_choice]].sum()
    table = nc.ConditionalLogit.from_formula("degree", nc.build_choices(net, "degree"))
    for model in (exact("degree", net), table):
        text = " ".join(str(model.fit().summary()).split())
        assert f"(ties='{rule}'): {n_tied} of {net.n_choices} choices" in text


def test_bad_options_are_named():
    for options, message in [
        ({"ties": "list"}, "must be one of"),
        ({"seed": 0.5}, "seed= must be a whole number"),
        ({"ties": "lists", "directed": False}, "needs edges with a chooser"),
    ]:
        with pytest.raises(ValueError, match=message):
            TemporalNetwork(papers(), **options)


def test_fits_in_different_orders_are_not_compared():
    options = {"repeats": True, "nodes": pd.DataFrame(index=range(120)), "roster": True}
    fits = [
        exact("degree", TemporalNetwork(messages(), seed=s, **options)).fit() for s in (0, 0, 1)
    ]
    assert len(nc.compare(fits[:2])) == 2
    with pytest.raises(ValueError, match="different orders"):
        nc.compare(fits[1:])


def test_a_near_miss_of_lists_is_noted():
    assert "set ties='lists'" in repr(TemporalNetwork(revised(60)))
    assert not TemporalNetwork(messages()).notes and not TemporalNetwork(revised(9)).notes
