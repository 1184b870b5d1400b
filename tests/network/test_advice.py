"""Every option that an error suggests is taken from its text and followed."""

import ast
import re
from functools import partial
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import netchoice as nc

CASES = Path(__file__).parent / "cases"
OPTION = re.compile(r"(\w+)=('[^']*'|\{[^}]*\}|True|False|None|\d+)")


def suggestions(message):
    """The options of each reading. A sentence or an "or" begins another."""
    readings = (OPTION.findall(part) for part in re.split(r"\. | or (?=\w+=)", message))
    return [{name: ast.literal_eval(value) for name, value in own} for own in readings if own]


def outcomes(build, look, **options):
    with pytest.raises(ValueError) as error:
        build(**options)
    return [look(build(**options | own)) for own in suggestions(str(error.value))]


def sizes(net):
    return net.n_nodes, net.n_edges


def pairs(net):
    return " ".join(f"{s}>{t}" for s, t in net.edges[["source", "target"]].to_numpy())


def times(net):
    return net.edges["time"].astype(str).tolist()


def ends(net):
    gone = net.for_choice("removal").edges["time"].tolist() if "end" in net.edges else []
    return net.n_edges, gone


def case(name):
    return (CASES / name).read_text()


RATED = "1 2 5\n2 3 1\n3 1 5\n1 3 5\n2 1 1\n"
CALLS = "source,target,time,direction\na,b,1,outgoing\na,c,2,incoming\n"
CHAIN = "".join(f"{i},{i + 1},{i}\n" for i in range(1, 30))
HEAD = "source,target,time\n"


@pytest.mark.parametrize(
    ("text", "options", "look", "expected"),
    [
        (
            case("time-first.dat"),
            {"bipartite": False, "directed": True},
            lambda net: net.n_nodes,
            [12, 100 + 11],
        ),
        (RATED, {}, times, [["1", "1", "5", "5", "5"], ["0", "1", "2", "3", "4"]]),
        (HEAD + "a,b,1\nb,c,-1\nc,a,1\n", {}, times, [["-1", "1", "1"], ["0", "1", "2"]]),
        (case("two-mode.csv"), {}, lambda net: net.bipartite, [True, False]),
        (case("missing-id.csv"), {}, lambda net: "NA" in net.nodes.index, [False, True]),
        (CHAIN + "5,-1,40\n", {}, sizes, [(30, 29), (31, 30)]),
        (CHAIN + "5,9999,40\n", {}, sizes, [(30, 29), (31, 30)]),
        (CHAIN + "5,?,40\n", {}, sizes, [(30, 29), (31, 30)]),
        (case("recipients.csv"), {}, sizes, [(4, 7), (6, 4)]),
        (HEAD + 'a,b,1\nc,"a,b",2\n', {}, pairs, ["a>b c>a c>b", "a>b c>a,b"]),
        (HEAD + "a,b,1\nc,\"['a', 'b']\",2\n", {}, sizes, [(3, 3), (4, 2)]),
        (HEAD + "Ann,bo,1\nbo,ann,2\n", {}, sizes, [(3, 2)]),
        (HEAD + "Ann,bo,1\nbo,Ann.,2\n", {}, sizes, [(3, 2)]),
        (HEAD + "Ann Lee,bo,1\nbo,Ann  Lee,2\n", {}, sizes, [(3, 2)]),
        (
            case("removal-rows.csv"),
            {"source": "sender", "target": "receiver", "repeats": True},
            ends,
            [(4, [3]), (5, [])],
        ),
        (
            "source,target,time,op\na,b,1,+\nb,c,2,+\na,b,3,-\n",
            {"repeats": True},
            ends,
            [(2, [3]), (3, [])],
        ),
        (
            "source,target,time,replace\na,b,1,1\nb,c,2,1\na,b,3,0\n",
            {"repeats": True},
            ends,
            [(2, [3]), (3, [])],
        ),
        (
            "source,target,time,terminus\na,b,1,3\na,b,4,\n",
            {},
            lambda net: net.n_edges,
            [2, 1],
        ),
        (
            "source,target,time,removed\na,b,1,0\nb,c,2,0\na,b,3,1\n",
            {"repeats": True},
            ends,
            [(2, [3]), (3, [])],
        ),
        (
            "source,target,time,op\na,b,1,A\nb,c,2,A\na,b,3,D\n",
            {"repeats": True, "removed": "op"},
            ends,
            [(3, [])],
        ),
        (CALLS.replace("ing\n", "ing Call\n"), {}, pairs, ["a>b c>a", "a>b a>c"]),
        (
            HEAD + "a,b,19/12/20\nb,c,20/01/05\n",
            {},
            times,
            [["2005-01-20", "2020-12-19"], ["2019-12-20", "2020-01-05"]],
        ),
        (HEAD + "a,b,1600000000\nb,c,1600000001000\n", {}, sizes, [(3, 2)]),
        ("source,target,date,time\na,b,2020-01-01,1500\n", {}, times, [["1500"]]),
        (CALLS, {}, pairs, ["a>b c>a", "a>b a>c"]),
        (
            "source,target,time,type\na,b,1,Directed\nb,a,2,Undirected\n",
            {},
            lambda net: (net.directed, net.n_edges),
            [(True, 2), (False, 1)],
        ),
        (
            case("partial-dates.csv"),
            {"source": "citing", "target": "cited", "time": "creation"},
            times,
            [["2011-03-14", "2012-01-01", "2013-06-01", "2014-01-20"]],
        ),
        (
            case("milliseconds.csv"),
            {"date_format": "unix"},
            times,
            [["2020-09-13 12:26:40", "2020-09-13 12:27:40", "2020-09-13 12:28:40"]],
        ),
        (HEAD + "a,b,03/04/2020\n", {}, times, [["2020-04-03"], ["2020-03-04"]]),
        (
            HEAD + "a,b,20200304\nb,a,20200305\n",
            {},
            lambda net: times(net)[0][:5],
            ["2020-", "20200"],
        ),
        ("1;2;1,234\n", {}, times, [["1234"], ["1.234"]]),
        ("a,b\nc,d\n", {"ties": "ordered"}, pairs, ["a>b c>d"]),
        ("source,target\na,b\nb,c\n", {}, times, [["0", "1"]]),
    ],
)
def test_advice_on_edges(tmp_path, text, options, look, expected):
    (path := tmp_path / "edges.txt").write_text(text)
    assert outcomes(lambda **own: nc.read_network(path, **own), look, **options) == expected


def test_times_first_beside_further_columns(tmp_path):
    lines = case("time-first.dat").splitlines()
    (path := tmp_path / "contacts.dat").write_text("".join(f"{own}\t3A\t3B\n" for own in lines))
    with pytest.raises(ValueError, match=r"time= to one of \[0, 1, 2, 3, 4\]"):
        nc.read_network(path)
    assert nc.read_network(path, time=0, directed=False).n_nodes == 12
    # Whoever picks a class for the time is stopped once more, and told the true columns.
    with pytest.raises(ValueError, match="source=1, target=2, time=0"):
        nc.read_network(path, time=3)


def test_spaces_and_tabs_in_one_file():
    with pytest.raises(ValueError, match="has 4 columns"):
        nc.read_network(CASES / "space-and-tab.edges")
    assert nc.read_network(CASES / "space-and-tab.edges", time=3, directed=False).n_nodes == 10


EDGES = pd.DataFrame({"source": [1, 2, 3], "target": [2, 3, 4], "time": [1, 2, 3]})


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("id,x\n1,a b\n2,A B\n3,c\n4,c\n", [["a b", "A B", "c", "c"]]),
        ("x,id\n4,1\n3,2\n2,3\n1,4\n", [[], [4, 3, 2, 1]]),
        (",paper,x\n0,1,5\n1,2,6\n2,3,7\n3,4,8\n", [[6, 7, 8], [5, 6, 7, 8]]),
        ('"",person,x\n"1",4,8\n"2",3,7\n"3",2,6\n"4",1,5\n', [[8, 7, 6, 5], [5, 6, 7, 8]]),
    ],
)
def test_advice_on_nodes(tmp_path, nodes, expected):
    EDGES.to_csv(tmp_path / "edges.csv", index=False)
    (tmp_path / "nodes.csv").write_text(nodes)

    def build(**options):
        return nc.read_network(tmp_path / "edges.csv", nodes=tmp_path / "nodes.csv", **options)

    assert (
        outcomes(build, lambda net: list(net.nodes.sort_index().dropna().get("x", []))) == expected
    )


def test_advice_on_a_frame_without_its_index():
    nodes = pd.DataFrame({"paper": [4, 3, 2, 1], "x": [0.4, 0.3, 0.2, 0.1]})
    found = outcomes(lambda **own: nc.TemporalNetwork(EDGES, nodes=nodes, **own), lambda n: n.nodes)
    assert [own["x"].to_dict() for own in found] == [{1: 0.1, 2: 0.2, 3: 0.3, 4: 0.4}]


def test_advice_on_a_start_of_nodes():
    nodes = pd.DataFrame({"start": 0}, pd.Index([1, 2, 3, 4], name="id"))
    build = partial(nc.TemporalNetwork, EDGES, nodes=nodes)
    assert outcomes(build, lambda net: net.n_choices) == [3, 0]


def test_advice_on_the_ends_of_an_undirected_graph():
    graph = nx.Graph([("a", "b", {"time": 1}), ("a", "c", {"time": 2})])
    with pytest.raises(ValueError, match="Set chooser='newer'"):
        nc.TemporalNetwork(graph, chooser="source")
    assert pairs(nc.TemporalNetwork(graph, chooser="newer")).endswith("c>a")


def test_advice_on_a_first_row_that_stands_out(tmp_path):
    (path := tmp_path / "edges.csv").write_text("0,1,2\n5,6,1600000000\n6,7,1600000001\n")
    named = {"source": 0, "target": 1, "time": 2}
    found = outcomes(lambda **own: nc.read_network(path, **own), pairs, **named)
    assert found == ["5>6 6>7", "0>1 5>6 6>7"]


def test_advice_on_an_encoding(tmp_path):
    (path := tmp_path / "edges.csv").write_text(HEAD + "José,bo,1\n", "cp1252")
    with pytest.raises(ValueError, match="encoding=, for example to 'cp1252'"):
        nc.read_network(path)
    assert pairs(nc.read_network(path, encoding="cp1252")) == "José>bo"


def test_advice_on_unix_times_beside_dates():
    nodes = pd.DataFrame({"arrival": ["2020-01-01"] * 4}, pd.Index([1, 2, 3, 4], name="id"))
    edges = EDGES.assign(time=1_600_000_000)
    found = outcomes(lambda **own: nc.TemporalNetwork(edges, nodes=nodes, **own), times)
    assert found == [["2020-09-13 12:26:40"] * 3]
    edges = EDGES.assign(time=2021)
    found = outcomes(lambda **own: nc.TemporalNetwork(edges, nodes=nodes, **own), times)
    assert found == [["2021-01-01"] * 3]
    # A spreadsheet's days would become a day in 1970.
    assert outcomes(lambda: nc.TemporalNetwork(EDGES.assign(time=44_000), nodes=nodes), times) == []
