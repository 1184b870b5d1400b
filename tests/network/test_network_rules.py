"""The rules of a choice, against the worked example and a plain loop."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netchoice.network import TemporalNetwork

EXAMPLE = [
    (1, 2, 1),
    (2, 3, 2),
    (3, 1, 3),
    (4, 2, 4),
    (4, 1, 4),
    (4, 4, 5),
    (1, 2, 5),
    (4, 3, 6),
    (2, 4, 7),
]


def frame(rows):
    return pd.DataFrame(rows, columns=["source", "target", "time"][: len(rows[0])])


def arrivals(times):
    return pd.DataFrame({"arrival": pd.Series(times)}).rename_axis("id")


def triples(net):
    return list(net.edges[["source", "target", "time"]].itertuples(index=False, name=None))


def assert_same(a, b):
    for name, value in dataclasses.asdict(a.timeline).items():
        np.testing.assert_array_equal(value, getattr(b.timeline, name), err_msg=name)
    assert list(a.nodes.index) == list(b.nodes.index)


def test_worked_example():
    net = TemporalNetwork(frame(EXAMPLE), ties="simultaneous")
    choices = net.edges[net.timeline.is_choice]
    assert choices.to_numpy().tolist() == [[3, 1, 3], [4, 1, 4], [4, 2, 4], [4, 3, 6], [2, 4, 7]]
    assert list(choices.index) == [2, 4, 3, 7, 8]
    assert net.dropped == {
        "self-loops": 1,
        "repeats of an earlier edge": 1,
        "target not yet a candidate": 2,
    }
    for part in ("4 nodes, 7 edges, 5 choices", "from 1 to 7", "self-loops: 1"):
        assert part in repr(net)
    assert [net.locate(t) for t in (0, 1, 2, 4.5, 5, 9)] == [
        (0, -1, 0), (0, 0, 0), (1, 1, 2), (4, 3.5, 4), (4, 4, 4), (6, 8, 4)
    ]  # fmt: skip


def plain(rows, born, kind, repeats, ordered):
    """For each kept edge: chooser, other end, time, and the age of each node that is present."""
    kept, first, result = [], {}, []
    for row, (i, j, t) in sorted(enumerate(rows), key=lambda item: item[1][2]):
        i = {"bipartite": ("chooser", i), "outside": "outside"}.get(kind, i)
        pair = {i, j} if kind in ("source", "newer") else (i, j)
        if i != j and (repeats or kind == "outside" or all(pair != edge[0] for edge in kept)):
            kept.append((pair, i, j, (t, row if ordered else -1)))
            first.setdefault(i, kept[-1][3])
            first.setdefault(j, kept[-1][3])
    for _, i, j, when in kept:
        since = [(born[n], -1) if n in born else first[n] for n in (i, j)]
        if kind == "newer" and since[0] < since[1]:
            i, j = j, i
        ages = {n: when[0] - b for n, b in born.items() if b <= when[0]}
        ages |= {
            n: when[0] - b[0]
            for n, b in first.items()
            if b < when and n not in born and isinstance(n, int)
        }
        i = i[1] if kind == "bipartite" else i
        result.append((i, j, when[0], sorted(ages.items())))
    return sorted(result)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(
        st.tuples(st.integers(0, 7), st.integers(0, 7), st.integers(0, 8)), min_size=1, max_size=25
    ),
    born=st.dictionaries(st.integers(0, 9), st.integers(-2, 10)),
    kind=st.sampled_from(["directed", "source", "newer", "bipartite", "outside"]),
    repeats=st.booleans(),
    ordered=st.booleans(),
)
def test_timeline_matches_a_plain_loop(rows, born, kind, repeats, ordered):
    rows = [(8, 9, 3), *rows]
    options = {"repeats": repeats, "ties": "ordered" if ordered else "simultaneous"}
    if kind in ("source", "newer"):
        rows = [(i, j, t) for i, j, t in rows if i <= j or (j, i, t) not in rows]
        options |= {"directed": False, "chooser": kind}
    options |= {"bipartite": {"bipartite": True}, "outside": {"source": None}}.get(kind, {})
    born = {9: 1, **born}
    if kind not in ("bipartite", "outside"):  # no node may choose before it arrives
        ends = 2 if kind == "newer" else 1
        born = {n: min([b] + [r[2] for r in rows if n in r[:ends]]) for n, b in born.items()}
    net = TemporalNetwork(frame(rows), nodes=arrivals(born), **options)

    line, found = net.timeline, []
    for edge, step in zip(net.edges.itertuples(), line.step, strict=True):
        ages = (line.time[step] - line.birth) / line.ticks_per_unit
        present = sorted(zip(net.nodes.index, ages.round(9), line.entry <= step, strict=True))
        present = [(n, age) for n, age, there in present if there]
        chooser = "outside" if kind == "outside" else edge.source
        found.append((chooser, edge.target, edge.time, present))
        if not ordered:
            assert net.locate(edge.time) == (step, line.time[step], len(present))
    assert sorted(found) == plain(rows, born, kind, repeats, ordered)
    assert net.n_choices + sum(net.dropped.values()) == len(rows)
    assert (np.diff(line.entry) >= 0).all() and (np.diff(line.birth) >= 0).all()
    order = list(zip(line.step, line.source, line.target, strict=True))
    assert order == sorted(order)
    if not ordered:
        shuffled = frame(rows).sample(frac=1, random_state=0)
        assert_same(net, TemporalNetwork(shuffled, nodes=arrivals(born)[::-1], **options))


def test_edges_take_their_sources_arrival_or_their_row_number():
    pairs = frame([("c", "a"), ("b", "a")])
    net = TemporalNetwork(pairs, nodes=arrivals({"a": 1, "b": 2, "c": 5, "d": None}))
    assert triples(net) == [("b", "a", 2), ("c", "a", 5)]
    assert (net.n_nodes, net.n_nodes_left_out) == (3, 1)
    assert triples(TemporalNetwork(pairs, ties="ordered")) == [("c", "a", 0), ("b", "a", 1)]
    with pytest.raises(ValueError, match="no times"):
        TemporalNetwork(pairs)
    with pytest.raises(ValueError, match="row 0 is missing"):
        TemporalNetwork(pairs, nodes=arrivals({"a": 1, "b": 2}))


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("ties", ["simultaneous", "ordered"])
@pytest.mark.parametrize("timed", [False, True])
def test_an_edge_listed_from_both_ends_counts_once(repeats, ties, timed):
    once = [(1, 0, 1), (2, 0, 2), (3, 1, 3), (4, 0, 4)]
    both = frame(sorted(once + [(j, i, t) for i, j, t in once]))
    options = {"directed": False, "repeats": repeats, "ties": ties}
    if not timed:
        options |= {"time": None, "nodes": arrivals({i: i for i in range(5)})}
    net = TemporalNetwork(both, chooser="newer", **options)
    assert triples(net) == once
    assert net.dropped["listed from both ends"] == 4
    with pytest.raises(ValueError, match=r"both ends.*chooser='newer'"):
        TemporalNetwork(both, chooser="source", **options)


def test_no_chooser_is_picked_by_the_order_of_simultaneous_rows():
    edges = frame([(1, 2, 1), (3, 4, 1), (5, 1, 2), (6, 1, 2), (1, 3, 3), (3, 1, 3)])
    for chooser in ("source", "newer"):
        with pytest.raises(ValueError, match="row 4 is listed from both ends"):
            TemporalNetwork(edges, directed=False, chooser=chooser)
    assert TemporalNetwork(edges, directed=False, chooser="source", repeats=True).n_edges == 6


def test_bipartite_sides_have_their_own_ids_and_tables():
    users = pd.DataFrame({"group": ["x", "y"]}, index=[1, 2])
    films = pd.DataFrame({"arrival": [0, 0]}, index=[2, 1])
    edges = frame([(2, 2, 1), (1, 2, 2)])
    net = TemporalNetwork(edges, bipartite=True, nodes=films, source_nodes=users)
    assert (net.n_nodes, net.n_choices) == (4, 2)
    assert net.timeline.source.tolist() == [2, 3]
    assert net.source_nodes["group"].tolist() == ["y", "x"]


def test_outside_links():
    net = TemporalNetwork(pd.DataFrame({"target": ["a", "a", "a"], "time": [1, 2, 3]}), None)
    assert (net.n_nodes, net.n_choices, net.repeats, net.source_nodes) == (1, 2, True, None)
    assert list(net.edges) == ["target", "time"]
    assert net.timeline.source.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "sorce"}, "Did you mean 'source'"),
        ({"time": "target"}, "different columns"),
        ({"chooser": "newer"}, "directed=False"),
        ({"ties": "order"}, "ties="),
        ({"repeats": "no"}, "True or False"),
        ({"arrival": "year"}, "no nodes="),
        ({"nodes": arrivals({1: 0}), "arrival": "arival"}, "Did you mean 'arrival'"),
        ({"nodes": arrivals({1: 0}), "split": {"tags": ";"}}, "no column 'tags'"),
        ({"nodes": arrivals({4: 5})}, r"row 3 \(and 1 more\) is older than its source"),
        ({"nodes": arrivals({77: 0})}, "No id in nodes= matches"),
        ({"nodes": pd.DataFrame({"x": [1, 2]}, index=[1, 1])}, "duplicate ids, such as 1"),
        ({"nodes": pd.DataFrame({"paper": [1, 2, 3, 4]})}, "node_id='paper'"),
        ({"nodes": "nodes.csv"}, "read_network"),
        ({"source_nodes": arrivals({1: 0})}, "bipartite=True"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        TemporalNetwork(frame(EXAMPLE), **options)


def test_a_typo_never_selects_another_model():
    with pytest.raises(ValueError, match="no column 'tiem'"):
        TemporalNetwork(frame([(1, 2)]), time="tiem", ties="ordered")
    with pytest.raises(ValueError, match="Did you mean 'timestamp'"):
        TemporalNetwork(frame(EXAMPLE).rename(columns={"time": "timestamp"}), ties="ordered")
