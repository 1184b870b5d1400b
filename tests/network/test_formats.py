"""One network, in the formats and libraries that people hold it in."""

import gzip
import io
import tarfile
import zipfile
from pathlib import Path

import igraph
import networkx as nx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import netchoice as nc

CASES = Path(__file__).parent / "cases"
EDGES = pd.DataFrame({"source": list("abcd"), "target": list("bcaa"), "time": [10, 20, 30, 40]})
NODES = pd.DataFrame({"id": list("abcd"), "size": [1.5, 2.0, 3.0, 4.0]})


def assert_is_the_network(net):
    assert net.edges[list(EDGES)].to_numpy().tolist() == EDGES.to_numpy().tolist()
    assert net.directed and net.nodes["size"].to_dict() == NODES.set_index("id")["size"].to_dict()


def graph():
    made = nx.from_pandas_edgelist(EDGES, edge_attr=True, create_using=nx.DiGraph)
    nx.set_node_attributes(made, NODES.set_index("id").to_dict("index"))
    return made


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".xlsx", lambda table, path: table.to_excel(path, index=False)),
        (
            ".XLSX",
            lambda table, path: table.to_excel(path, startrow=2, startcol=1, engine="openpyxl"),
        ),
        (".dta", lambda table, path: table.to_stata(path, write_index=False)),
        (".parquet", pd.DataFrame.to_parquet),
        (".csv.zip", lambda table, path: table.to_csv(path, index=False)),
        (".csv.tar.gz", lambda table, path: table.to_csv(path, index=False)),
    ],
)
def test_tables_in_files(tmp_path, suffix, write):
    edges, nodes = tmp_path / f"edges{suffix}", tmp_path / f"people{suffix}"
    write(EDGES, edges)
    write(NODES, nodes)
    assert_is_the_network(nc.read_network(edges, nodes=nodes))


def test_sheets_with_a_title_and_dates(tmp_path):
    dated = EDGES.assign(
        time=pd.to_datetime(["2020-03-04", "2020-04-03", "2020-05-01", "2021-01-01"])
    )
    with pd.ExcelWriter(path := tmp_path / "study.xlsx") as book:
        EDGES.to_excel(book, sheet_name="pilot", index=False)
        dated.to_excel(book, sheet_name="main", index=False, startrow=2)
        book.sheets["main"]["A1"] = "Who asked whom"
    assert "'pilot' was read" in repr(nc.read_network(path))
    net = nc.read_network(path, sheet="main")
    assert net.edges["time"].tolist() == dated["time"].tolist()
    assert net.edges.index.tolist() == [4, 5, 6, 7]
    with pytest.raises(ValueError, match=r"'mian'.*'main'"):
        nc.read_network(path, sheet="mian")


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_frames_of_other_libraries(convert):
    assert_is_the_network(nc.TemporalNetwork(convert(EDGES), nodes=convert(NODES)))
    lists = pd.DataFrame({"source": ["a", "b"], "target": [["b", "c"], ["c"]], "time": [1, 2]})
    assert nc.TemporalNetwork(convert(lists)).edges["target"].tolist() == ["b", "c", "c"]


def test_igraph():
    assert_is_the_network(nc.TemporalNetwork(igraph.Graph.DataFrame(EDGES, True, NODES, False)))
    unnamed = igraph.Graph([(0, 1), (1, 2), (1, 2)], directed=True, edge_attrs={"time": [1, 2, 3]})
    assert nc.TemporalNetwork(unnamed, repeats=True).edges["target"].tolist() == [1, 2, 2]


@pytest.mark.parametrize("name", ["a.graphml", "a.gexf", "a.graphml.gz"])
def test_graphs_in_files(tmp_path, name):
    getattr(nx, f"write_{name.split('.')[1]}")(graph(), tmp_path / name)
    assert_is_the_network(nc.read_network(tmp_path / name))


def test_an_archive_of_konect(tmp_path):
    files = {"README.toy": b"About", "meta.toy": b"name: toy"}
    files["out.toy"] = b"% asym dynamic\n% 3 3 3\n1 2 +1 5\n2 3 +1 6\n1 2 -1 7\n"
    with tarfile.open(path := tmp_path / "download.tsv.toy.tar.bz2", "w:bz2") as tar:
        for name, content in files.items():
            (member := tarfile.TarInfo(f"toy/{name}")).size = len(content)
            tar.addfile(member, io.BytesIO(content))
    net = nc.read_network(path)
    assert net.edges["end"].fillna(0).tolist() == [7, 0]
    assert net.dropped["rows that end a tie"] == 1


def test_an_archive_of_netzschleuder(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "toy.csv.zip", "w") as archive:
        archive.write(CASES / "commented-edges.csv", "edges.csv")
        archive.write(CASES / "commented-nodes.csv", "nodes.csv")
        archive.writestr("gprops.csv", "# prop_name, value\nname,toy\n")
    apart = nc.read_network(CASES / "commented-edges.csv", nodes=CASES / "commented-nodes.csv")
    for net in (nc.read_network(path), apart):
        assert list(net.nodes) == ["id", "senior", "_pos"]
        assert net.nodes["id"].to_dict() == {0: 10, 1: 14, 2: 15}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.RData", gzip.compress(b"RDX3\nX\n"), "is R data. .* write.csv"),
        ("a.sav", b"$FL2@(#) IBM SPSS", "SPSS file. .* pandas.read_spss"),
        ("a.json", b'{"nodes": [], "links": []}', "JSON. .*node_link_graph"),
        ("a.txt", gzip.compress(b"1 2 3\n"), "compressed. Give it the suffix .gz"),
        ("a.xlsx", b"source,target\n", "Cannot read a.xlsx"),
        ("a.dta", b"source,target\n", "Cannot read a.dta"),
        ("a.parquet", b"source,target\n", "Cannot read a.parquet"),
        ("a.graphml", b"source,target\n", "Cannot read a.graphml"),
        ("a.tar.bz2", b"source,target\n", "Cannot read a.tar.bz2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        nc.read_network(tmp_path / name)


def test_a_list_of_times_on_an_edge():
    with pytest.raises(ValueError, match=r"list of times .* multigraph"):
        nc.TemporalNetwork(nx.DiGraph([("a", "b", {"time": [1, 2]}), ("b", "c", {"time": [3]})]))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.dta", "a.xlsx"])
def test_the_limit_on_rows(tmp_path, name):
    writer = {"csv": "csv", "parquet": "parquet", "dta": "stata", "xlsx": "excel"}[
        name.split(".")[1]
    ]
    getattr(EDGES, f"to_{writer}")(tmp_path / name)
    with pytest.raises(ValueError, match=r"limit of 3 rows.*max_rows="):
        nc.read_network(tmp_path / name, max_rows=3)
    assert nc.read_network(tmp_path / name, max_rows=4).n_edges == 4


def test_nodes_in_the_workbook_of_the_edges(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "study.xlsx") as book:
        NODES.to_excel(book, sheet_name="Nodes", index=False)
        EDGES.to_excel(book, sheet_name="Ties", index=False)
    with pytest.raises(ValueError, match="sheet="):
        nc.read_network(path)
    for sheet in (1, "1", "ties"):
        assert_is_the_network(nc.read_network(path, nodes=path, sheet=sheet))


def test_value_labels_of_stata(tmp_path):
    edges = pd.DataFrame({"source": [1, 2, 3], "target": [2, 3, 1], "time": [1, 2, 3]})
    labels = {"source": {1: "ann", 2: "bo", 3: "cy"}, "target": {1: "bo", 2: "cy", 3: "ann"}}
    edges.to_stata(path := tmp_path / "a.dta", value_labels=labels)
    assert nc.read_network(path).edges["target"].tolist() == ["cy", "ann", "bo"]
    edges.to_stata(path, value_labels={"source": labels["source"]})
    assert nc.read_network(path).nodes.index.tolist() == [1, 2, 3]


@pytest.mark.parametrize("top", ["", "Name\n", "id\n"])
@pytest.mark.parametrize("ids", [["Ann Lee", "Bo Ng", "Cy Wu"], ["a", "b", "c"], [1, 2, 3]])
def test_a_roster_that_is_a_plain_list(tmp_path, top, ids):
    edges, roster = tmp_path / "edges.csv", tmp_path / "roster.txt"
    edges.write_text(f"source,target,time\n{ids[0]},{ids[1]},1\n")
    roster.write_text(top + "".join(f"{node}\n" for node in ids))
    assert nc.read_network(edges, nodes=roster, roster=True).nodes.index.tolist() == ids


def test_a_first_name_that_may_be_a_header(tmp_path):
    EDGES.to_csv(edges := tmp_path / "edges.csv")
    (roster := tmp_path / "roster.txt").write_text("e\na\nb\nc\nd\n")
    with pytest.raises(ValueError, match="node_id='e'"):
        nc.read_network(edges, nodes=roster, roster=True)
    assert nc.read_network(edges, nodes=roster, roster=True, node_id="e").n_nodes == 4


@pytest.mark.parametrize("n_nodes", [5, 3000])
@pytest.mark.parametrize("header", ["id,x", "id,xx", "id,xxx", "id x"])
def test_a_table_with_a_lone_id_is_no_plain_list(tmp_path, header, n_nodes):
    """A line may lack its other fields, or be cut by a look at the file's start."""
    ring = {"source": range(n_nodes), "target": [*range(1, n_nodes), 0], "time": 1}
    pd.DataFrame(ring).to_csv(edges := tmp_path / "edges.csv")
    lines = [header, *(f"{i}{header[2]}1" for i in range(n_nodes - 1)), str(n_nodes - 1)]
    (nodes := tmp_path / "nodes.txt").write_text("\n".join(lines))
    found = nc.read_network(edges, nodes=nodes).nodes
    assert len(found) == n_nodes and found[header[3:]].sum() == n_nodes - 1
