"""Files as people save them."""

import bz2
import gzip
import json
import lzma
import os
from pathlib import Path

import pandas as pd
import pytest

from netchoice.network import read_network

CLEAN = "source,target,time\n1,2,10\n2,3,20\n3,1,30\n"
BODY = CLEAN.split("\n", 1)[1]
EDGES = [[1, 2, 10], [2, 3, 20], [3, 1, 30]]


@pytest.fixture
def read(tmp_path):
    def read(text, nodes=None, **options):
        (tmp_path / "edges.txt").write_bytes(text.encode())
        if nodes is not None:
            options["nodes"] = tmp_path / "nodes.txt"
            options["nodes"].write_bytes(nodes.encode())
        return read_network(tmp_path / "edges.txt", **options)

    return read


def rows(net):
    return net.edges[["source", "target", "time"]].to_numpy().tolist()


@pytest.mark.parametrize("text", [CLEAN, BODY])
@pytest.mark.parametrize("sep", [",", ";", "\t", " ", "|", ", ", "   "])
@pytest.mark.parametrize(
    "change",
    [
        lambda t: "\ufeff" + t.upper().replace("\n", "\r\n"),
        lambda t: "\n" + t.replace("\n", "\n\n"),
        lambda t: "All the messages of 2004\n\n" + t,
        lambda t: "Messages,,\n,,\n" + t + ",,\n",
        lambda t: "# Nodes: 3 Edges: 3\n# FromNodeId,ToNodeId\n" + t + "% end\n#4,1,40\n",
        lambda t: t.replace("\n", ",\n"),
        lambda t: "\n".join('"' + line.replace(",", '","') + '"' for line in t.split()),
    ],
)
def test_layouts(read, text, sep, change):
    assert rows(read(change(text).replace(",", sep))) == EDGES


@pytest.mark.parametrize(
    "text",
    [
        "# time source target\n10 1 2\n20 2 3\n30 3 1\n",
        "#source,target,time\n" + BODY,
        ",source,target,time\n0,1,2,10\n1,2,3,20\n2,3,1,30\n",
        "source,target,time\n1.0,2,10\n2.0,3,20\n3.0,1,30.0\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "1 2\t10\n2\t3 20\n 3\t1\t30 \n",
        "% asym positive\n% 3 3 3\n1 2 7 10\n2 3\t5 20\n3 1 1 30\n",
    ],
)
def test_other_programs_files(read, text):
    assert rows(read(text)) == EDGES


@pytest.mark.parametrize(
    "ids",
    [
        ["NA", "null", "nan"],
        ["007", "7", "07"],
        ["0704.0010", "0704.001", "1e3"],
        ["source", "#python", "a#b"],
        [2**53, 2**53 + 1, 2**63 + 1],
    ],
)
@pytest.mark.parametrize("header", ["", "source,target,time\n"])
def test_ids_survive(read, ids, header):
    expected = [[ids[i], ids[(i + 1) % 3], i] for i in range(3)]
    net = read(header + "".join(f"{i},{j},{t}\n" for i, j, t in expected))
    assert [list(edge) for edge in net.edges.itertuples(index=False)] == expected


@pytest.mark.parametrize("late", ["007", "x", "7.5"])
def test_a_text_id_far_down_the_file(read, late):
    net = read("".join(f"{i} {i + 1} {i}\n" for i in range(500)) + f"{late} 7 500\n", verbatim=0)
    assert rows(net)[-1] == [late, "7", 500]
    assert net.n_nodes == 502


def test_two_spellings_of_one_id(read):
    assert rows(read("1e+05,1,1\n1,100000,2\n")) == [[100_000, 1, 1], [1, 100_000, 2]]
    assert read("Jos\u00e9,a,1\na, Jose\u0301 ,2\n").n_nodes == 2


def test_the_repr_says_what_was_assumed(read):
    shown = repr(read("Messages\na,b,10\nNA,a,20\nc,a,30\n"))
    for part in ("Title lines skipped in edges.txt: 1", "time is column 2", "['NA'] are ids"):
        assert part in shown


def test_decimal_commas(read):
    assert read("1;2;0,5\n2;3;1.000,25\n").edges["time"].tolist() == [0.5, 1000.25]
    assert read("1;2;1,234\n", decimal=",").edges["time"].tolist() == [1.234]


@pytest.mark.parametrize(
    "nodes",
    [
        "1 5\n2 6\n3 7\n",
        "# paper\tdate\n1\t5\n2\t6\n3\t7\n",
        "9,\n1,5\n2,6\n3,7\n",
        "People\n\nName;Arrival\n1;5\n2;6\n3;7\n4;NA\n",
    ],
)
def test_node_files(read, nodes):
    assert rows(read("2 1\n3 1\n", nodes)) == [[2, 1, 6], [3, 1, 7]]


def test_attributes(read):
    nodes = 'id,2019,land,open,by\n1,0.5,NA,TRUE,"a;b"\n2,NA,,false,7\n3,2,NO,true,\n'
    table = read(CLEAN, nodes, split={"by": ";"}, verbatim="land").nodes
    assert table["2019"].fillna(-1).tolist() == [0.5, -1, 2]
    assert table["land"].fillna("?").tolist() == ["NA", "?", "NO"]
    assert table["open"].tolist() == [True, False, True]
    assert table["by"].tolist() == [["a", "b"], ["7"], []]


def test_a_column_that_is_nearly_numbers(read):
    nodes = "id,x\n1,1\n2,2\n3,{}\n4,4\n5,5\n"
    assert read(CLEAN, nodes.format("\uff13\uff0e5")).nodes["x"].tolist() == [1, 2, 3.5]
    assert "not numbers, because of '<3' in row 4" in repr(read(CLEAN, nodes.format("<3")))


def test_konect(read):
    assert read("% bip unweighted\n1 1 1 5\n2 1 1 6\n").n_nodes == 3
    assert not read("% sym positive\n1 2 1 5\n", chooser="newer").directed
    assert rows(read("% asym positive\n1 2 9\n2 3 4\n", ties="ordered")) == [[1, 2, 0], [2, 3, 1]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        ("# nothing\n\n", {}, "empty"),
        ("source,target,time\n", {}, "empty"),
        (CLEAN + "\n4,,40\n", {}, "id is missing.*row 6"),
        ("# c\n" + BODY + "4,1\n", {}, "time is missing.*row 5"),
        ("1 2\n2 3 20\n3 1 30\n", {}, "time is missing.*row 1"),
        (CLEAN + "4,1,40,5\n", {}, "Row 5.*more fields"),
        (CLEAN + BODY * 99 + "4,1,40,5\n", {}, "line 302"),
        ("1 2 3 4\n", {}, "set time="),
        ("0,1,2\n5,6,1600000000\n", {}, "header=True"),
        (CLEAN + CLEAN, {}, "Row 5.*repeats the header"),
        ("Messages of 2004\n1 2 10\n2 3 20\n", {}, "Row 1.*title"),
        ("ann bo\ncy di\n", {"ties": "ordered"}, "header=False"),
        ("source,target,tme\n" + BODY, {}, "Did you mean 'tme'"),
        ("source,Source,target,time\n1,1,2,3\n", {"source": "SOURCE"}, "More than one"),
        ("1;2;1,234\n", {}, "decimal="),
        ("1.23457E+17,2,3\n", {}, "rounded"),
        (BODY + "#N/A,2,40\n", {}, "'#N/A'.*row 4"),
        ("% asym positive\n1 2 9\n", {}, "no times"),
        ("% asym positive\n1 2 9 5\n", {"time": 2}, "is a weight"),
        ("% asym dynamic\n1 2 +1 5\n1 3 -1 6\n", {}, "removal in row 3 ends no edge"),
        (CLEAN, {"nodes": "id,x\n001,5\n002,6\n"}, "'001'"),
        (CLEAN, {"nodes": "id,x\n1,5\n,6\n"}, "id is missing.*row 3"),
        (CLEAN, {"nodes": ",paper,x\n0,1,5\n1,2,5\n2,3,5\n"}, "node_id='paper'"),
    ],
)
def test_bad_files(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(tmp_path, suffix, module):
    path = tmp_path / f"edges.csv.{suffix}"
    path.write_bytes(module.compress(CLEAN.encode()))
    assert rows(read_network(path)) == EDGES
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(ValueError, match="Cannot read"):
        read_network(path)


def test_encoding(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("source,target,time\né,ø,1\n", encoding="cp1252")
    with pytest.raises(ValueError, match="encoding="):
        read_network(path)
    assert rows(read_network(path, encoding="cp1252")) == [["é", "ø", 1]]


@pytest.mark.parametrize("indexed", [False, True])
def test_parquet(tmp_path, indexed):
    pd.DataFrame(EDGES, columns=["source", "target", "time"]).to_parquet(tmp_path / "e.parquet")
    nodes = pd.DataFrame({"id": [3, 1], "by": [["a", "b"], ["c", "d"]]})
    (nodes.set_index("id") if indexed else nodes).to_parquet(tmp_path / "n.parquet")
    net = read_network(tmp_path / "e.parquet", nodes=tmp_path / "n.parquet")
    assert rows(net) == EDGES
    assert net.nodes["by"][3] == ["a", "b"]


VIS = {"source": "citing", "target": "cited", "arrival": "year", "split": {"authors": ";"}}
MOVIES = {"source": "userId", "target": "movieId", "time": "timestamp", "bipartite": True}


@pytest.mark.skipif("NETCHOICE_DATA" not in os.environ, reason="needs the public networks")
@pytest.mark.parametrize(
    ("entry", "path", "options"),
    [
        ("collegemsg", "CollegeMsg.txt.gz", {}),
        ("collegemsg", "out.opsahl-ucsocial", {}),
        ("collegemsg_repeats", "CollegeMsg.txt.gz", {"repeats": True}),
        ("bitcoin_otc", "soc-sign-bitcoinotc.csv.gz", {"time": 3}),
        ("hepph", "cit-HepPh.txt.gz", {"nodes": "cit-HepPh-dates.txt"}),
        ("vis", "vis-citations.csv", {"nodes": "vis-papers.csv", **VIS}),
        ("movielens", "movielens-ratings.csv.gz", MOVIES),
    ],
)
def test_public_networks(monkeypatch, entry, path, options):
    monkeypatch.chdir(os.environ["NETCHOICE_DATA"])
    reference = json.loads(Path("reference.json").read_text())
    net = read_network(path, ties="simultaneous", **options)
    assert net.n_choices == reference[entry]["nobs"]
    assert not any("never link" in note or "are ids" in note for note in net.notes)
