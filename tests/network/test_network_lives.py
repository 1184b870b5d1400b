"""Departures, ends of edges, covariates of pairs and attributes that change."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netchoice as nc

EDGES = pd.DataFrame(
    [(1, 2, 10), (2, 3, 20), (3, 1, 30), (1, 3, 40)], columns=["source", "target", "time"]
)


def nodes(**columns):
    return pd.DataFrame(columns, index=pd.Index([1, 2, 3], name="node"))


def pairs(*rows):
    return pd.DataFrame(rows, columns=["source", "target", "km"])


def changes(*rows, column="x"):
    return pd.DataFrame(rows, columns=["node", "time", column])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(*[st.integers(0, 2)] * 2, *[st.integers(0, 6)] * 2), min_size=1),
    st.booleans(),
)
def test_an_edge_is_a_repeat_only_while_a_kept_one_lasts(rows, ordered):
    rows = [(i, 3 + j, t, t + length if length < 6 else np.inf) for i, j, t, length in rows]
    kept = []
    for i, j, t, end in sorted(rows, key=lambda r: (r[2], 0 if ordered else -r[3])):
        earlier = [k for k in kept if k[:2] == (i, j)]
        if not any(t < k[3] or (t == k[2] and not ordered) for k in earlier):
            kept.append((i, j, t, end))
    frame = pd.DataFrame(rows, columns=["source", "target", "time", "until"])
    net = nc.TemporalNetwork(frame, end="until", ties="ordered" if ordered else "simultaneous")
    assert sorted(net.edges.fillna(np.inf).itertuples(index=False)) == sorted(kept)
    assert net.dropped.get("repeats of an earlier edge", 0) == len(rows) - len(kept)


def test_every_time_is_a_whole_number_of_ticks():
    net = nc.TemporalNetwork(
        EDGES.assign(end=[15, None, np.inf, 40]),
        nodes=nodes(left=[None, 22, None]),
        end="end",
        departure="left",
        changes=changes((3, 7, 1.0)),
    )
    assert net.timeline.time.tolist() == [3, 13, 23, 33]
    assert net.timeline.end.tolist() == [8, np.inf, np.inf, 33]
    assert net.timeline.departure.tolist() == [np.inf, 15, np.inf]
    assert net.change_ticks.tolist() == [0]


@pytest.mark.parametrize(("left", "n_lost"), [(40, 1), (41, 0)])
def test_an_edge_to_a_departed_node_is_counted(left, n_lost):
    table = nodes(arrival=[0, 0, 0], left=[None, None, left])
    net = nc.TemporalNetwork(EDGES, nodes=table, departure="left")
    assert (net.n_edges, net.n_choices) == (4, 4 - n_lost)
    assert net.dropped == ({"target has departed": 1} if n_lost else {})


def test_pairs_of_an_undirected_network_hold_both_ways():
    table = pairs((1, 2, 5), (2, 1, 5), (3, 1, 7), (2, 2, 0))
    net = nc.TemporalNetwork(EDGES, pairs=table, directed=False)
    source, target = (net.nodes.index[ends] for ends in net.pair_nodes)
    assert sorted(zip(source, target, net.pairs["km"], strict=True)) == [
        (1, 2, 5),
        (1, 3, 7),
        (2, 1, 5),
        (3, 1, 7),
    ]


def test_both_sides_change_in_one_table():
    net = nc.TemporalNetwork(
        EDGES,
        bipartite=True,
        nodes=nodes(price=[1, 2, 3]),
        changes=changes((1, 30, 9), column="Price"),
        source_changes=changes((1, 20, "gold"), (2, 20, " "), column="card"),
    )
    ids = [*net.nodes.index, *net.source_nodes.index]
    assert [ids[n] for n in net.change_nodes] == [1, 2, 1]
    assert (net.change_nodes >= 3).tolist() == [True, True, False]
    assert net.changes.astype(object).where(net.changes.notna(), None).to_dict("list") == {
        "price": [None, None, 9],
        "card": ["gold", None, None],
    }
    assert net.source_nodes["card"].isna().all()


def test_files_give_the_same_as_frames(tmp_path):
    texts = {
        "path": "From;To;Time;Until\na;b;13.01.2020;15.01.2020\nb;c;14.01.2020;\nc;a;16.01.2020;\n",
        "nodes": "name,left\na,\nb,2020-01-20\nc,\n",
        "pairs": "Distances\nFrom;To;km\nc;a;1,5\n",
        "changes": "Name,Time,x\nc,2020-01-15,2\n\na,2020-01-14,\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    files = {name: tmp_path / name for name in texts}
    net = nc.read_network(**files, source="from", target="to", end="until", departure="left")
    assert net.timeline.end.tolist() == [2, np.inf, np.inf]
    assert net.timeline.departure.tolist() == [np.inf, 7, np.inf]
    assert (net.pairs["km"].tolist(), *map(list, net.pair_nodes)) == ([1.5], [2], [0])
    assert (net.change_nodes.tolist(), net.change_ticks.tolist()) == ([0, 2], [1, 2])


def test_nobody_need_have_chosen_until_the_choice_of_a_target_is_asked_for():
    net = nc.TemporalNetwork(EDGES, directed=False)
    assert (net.n_edges, net.n_choices) == (3, 1)
    with pytest.raises(ValueError, match="who chose"):
        nc.ConditionalLogit.from_network("degree", net)
    with pytest.raises(ValueError, match="who chose"):
        nc.build_choices(net, ["degree"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"end": "until"}, "row 2 ends before it starts"),
        ({"end": "untill"}, "Did you mean 'until'"),
        ({"end": "time"}, "different columns"),
        ({"departure": "left"}, "no nodes="),
        ({"nodes": nodes(left=[35, 99, 99]), "departure": "left"}, "row 3 comes from a node that"),
        ({"nodes": nodes(left=[99] * 3), "departure": "lefft"}, "Did you mean 'left'"),
        ({"nodes": nodes(arrival=[0, 9, 0], left=[99, 8, 99]), "departure": "left"}, "Node 2 dep"),
        ({"pairs": pairs((1, 2, 1), (1, 2, 1))}, r"duplicate pairs, such as \(1, 2\) in row 1"),
        ({"pairs": pairs((1, 2, 1), (2, 1, 3)), "directed": False}, "both ways"),
        ({"pairs": pairs((1, 9, 1))}, "id 9 in the targets of pairs=, row 0, is unknown"),
        ({"pairs": pairs((1, None, 1))}, "id is missing"),
        ({"pairs": pairs((1, 2, 1), (1, 3, None))}, "'km' of pairs= is missing.*row 1"),
        ({"pairs": pairs((1, 2, "far"))}, "not a finite number"),
        ({"pairs": pairs((1, 2, 1)).iloc[:, :2]}, "no column of values"),
        ({"pairs": pairs((1, 2, 1)).iloc[:, 1:]}, "needs a column called 'source'"),
        ({"pairs": "km.csv"}, "read_network"),
        ({"changes": changes((9, 1, 1))}, "id 9 .* is unknown"),
        ({"changes": changes((1, None, 1))}, "time is missing in changes="),
        ({"changes": changes((1, "2020-01-01", 1))}, "are dates"),
        ({"changes": changes((1, 5, 1), (1, 5, None), (1, 5, 2))}, "two values.*row 2"),
        ({"changes": changes((1, 5, "a")), "nodes": nodes(x=[1, 2, 3])}, "both numbers"),
        ({"changes": changes((1, 5, 6), column="arrival"), "nodes": nodes(arrival=0)}, "arrival"),
        ({"source_changes": changes((1, 5, 1))}, "bipartite=True"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        nc.TemporalNetwork(EDGES.assign(until=[10, None, 29, 50]), **options)
