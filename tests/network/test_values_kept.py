"""What a file says survives its reading: local times, defaults, digits, and graphs' times."""

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import netchoice as nc

UTC = pd.date_range("2023-01-01", periods=60, freq="149h", tz="UTC")
RING = pd.DataFrame({"source": np.arange(60) % 5, "target": (np.arange(60) + 1) % 5})
OPTIONS = {"repeats": True, "directed": True}


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return nc.read_network(tmp_path / name, **options)

    return read


def listed(net, *columns):
    cells = net.edges[["source", "target", *columns]].astype(object).to_numpy()
    return np.where(pd.isna(cells), "", cells).tolist()


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Australia/Adelaide", "Asia/Kolkata"])
@pytest.mark.parametrize("spelling", [None, "%d/%b/%Y:%H:%M:%S %z"])
def test_offsets_keep_the_local_hour(zone, spelling):
    local = UTC.tz_convert(zone)
    edges = RING.assign(time=local.strftime(spelling or "%Y-%m-%d %H:%M%z"))
    times = nc.TemporalNetwork(edges, date_format=spelling, **OPTIONS).edges["time"]
    assert times.dt.hour.tolist() == local.hour.tolist() and times.tolist() == UTC.tolist()


def test_offsets_of_several_zones(tmp_path):
    zones = ["Asia/Tokyo", "Europe/Paris"] * 30
    edges = RING.assign(time=[str(t.tz_convert(zone)) for t, zone in zip(UTC, zones, strict=True)])
    with pytest.raises(ValueError, match="time_zone='Europe/Paris'"):
        nc.TemporalNetwork(edges, **OPTIONS)
    net = nc.TemporalNetwork(edges, time_zone="Europe/Paris", **OPTIONS)
    assert net.edges["time"].dt.hour.tolist() == UTC.tz_convert("Europe/Paris").hour.tolist()
    nc.ConditionalLogit.from_network("log1p(age)", net).fit().save(tmp_path / "fit")
    table = nc.build_choices(nc.load(tmp_path / "fit").model.choices.catalogue.network, ["age"])
    assert str(table["time"].dt.tz) == "Europe/Paris"


def test_unix_times_on_a_local_clock():
    seconds = UTC.as_unit("s").asi8
    nodes = pd.DataFrame({"arrival": "2022-12-31 12:00"}, pd.RangeIndex(5, name="id"))
    options = {"nodes": nodes, "date_format": "unix", "time_zone": "Asia/Tokyo", **OPTIONS}
    net = nc.TemporalNetwork(RING.assign(time=seconds), **options)
    assert net.edges["time"].dt.hour.tolist() == ((UTC.hour + 9) % 24).tolist()
    assert net.nodes["arrival"][0] == pd.Timestamp("2022-12-31 03:00Z")
    assert net.locate(int(seconds[3]))[0] == 3
    with pytest.raises(ValueError, match="applies to dates"):
        nc.TemporalNetwork(RING.assign(time=seconds), time_zone="UTC", **OPTIONS)
    with pytest.raises(ValueError, match="not 'Paris'"):
        nc.TemporalNetwork(RING.assign(time=seconds), time_zone="Paris")


def test_large_integers_beside_blanks(tmp_path):
    big = 2**60 + 1
    edges = {"source": [big, 2, 3], "target": [2, None, big], "time": [1, 2, 3]}
    nodes = {"id": [big, 2, 3], "boss": [big + 2, None, 7]}
    pl.DataFrame(edges).write_parquet(tmp_path / "e.parquet")
    pl.DataFrame(nodes).write_parquet(tmp_path / "n.parquet")
    graph = nx.DiGraph([(big, 2, {"time": 1}), (3, big, {"time": 3})])
    nx.set_node_attributes(graph, {big: big + 2, 3: 7}, "boss")
    unlisted = pd.DataFrame({"boss": [big + 2, 7]}, pd.Index([big, 3], name="id"))
    for net in [
        *(
            nc.TemporalNetwork(make(edges), nodes=make(nodes), missing="drop")
            for make in (pl.DataFrame, pa.table)
        ),
        nc.read_network(tmp_path / "e.parquet", nodes=tmp_path / "n.parquet", missing="drop"),
        nc.TemporalNetwork(graph),
        nc.TemporalNetwork(graph, nodes=unlisted),
    ]:
        assert listed(net) == [[big, 2], [3, big]]
        assert net.nodes["boss"].dropna().to_dict() == {big: big + 2, 3: 7}


@pytest.mark.parametrize("space", ["", 'xmlns="http://graphml.graphdrawing.org/xmlns"'])
def test_defaults_of_graphml(read, space):
    net = read(
        "a.graphml",
        f"""<graphml {space}>
        <key id="s" for="all" attr.name="size" attr.type="int"><default>4</default></key>
        <key id="t" for="edge" attr.name="time" attr.type="int"><default>1</default></key>
        <graph edgedefault="directed"><node id="x"><data key="s">9</data></node><node id="y"/>
        <edge source="x" target="y"/>
        <edge source="y" target="x"><data key="t">2</data><data key="s">5</data></edge>
        </graph></graphml>""",
    )
    assert listed(net, "time", "size") == [["x", "y", 1, 4], ["y", "x", 2, 5]]
    assert net.nodes["size"].to_dict() == {"x": 9, "y": 4}


def gexf(edges, nodes='<node id="x"/><node id="y"/>', space="http://gexf.net/1.3", above=""):
    return f"""<gexf xmlns="{space}" xmlns:viz="{space}/viz">
    <graph mode="dynamic" defaultedgetype="directed" timeformat="datetime">{above}
    <nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>"""


@pytest.mark.parametrize(
    "space",
    [
        "http://www.gephi.org/gexf",
        "http://www.gephi.org/gexf/1.1draft",
        "http://www.gexf.net/1.1draft",
        "http://gexf.net/1.2",
        "http://www.gexf.net/1.3",
        "http://gexf.net/1.3",
    ],
)
def test_namespaces_and_attributes_of_gexf(read, space):
    above = """<attributes class="node" mode="dynamic">
    <attribute id="0" title="rank" type="short"><default>3</default></attribute>
    <attribute id="1" title="score" type="float"/></attributes>"""
    nodes = """<node id="x" start="2020-01-01T00:00:00"><viz:color hex="#fff"/><attvalues>
    <attvalue id="0" value="8"/><attvalue for="1" value="1" end="2020-02-01T00:00:00"/>
    <attvalue for="1" value="2" start="2020-02-01T00:00:00"/></attvalues></node>
    <node id="y" start="2020-01-02T00:00:00" end="2020-04-01T00:00:00"/>"""
    edge = '<edge id="0" source="x" target="y" start="2020-03-04T10:30:00"/>'
    net = read("a.gexf", gexf(edge, nodes, space, above))
    assert listed(net, "time") == [["x", "y", pd.Timestamp("2020-03-04 10:30")]]
    assert net.nodes["rank"].to_dict() == {"x": 8, "y": 3} and net.n_choices == 1
    assert net.timeline.departure.tolist()[0] == np.inf > net.timeline.departure[1]
    assert "score" not in net.nodes and "'score' changes" in repr(net)


@pytest.mark.parametrize(
    ("times", "ends"),
    [
        ('><spells><spell start="1" end="2"/><spell start="5"/></spells>', [2, ""]),
        ('><spells><spell start="1.0" endopen="2.0"/><spell startopen="5.0"/></spells>', [2, ""]),
        ('><slices><slice start="1" end="2"/><slice start="5" end="7"/></slices>', [2, 7]),
        (' intervals="&lt;[1.0, 2.0]; [5.0, Infinity]&gt;">', [2, ""]),
        ('><spells><spell timestamp="1"/><spell timestamp="5"/></spells>', None),
        ('><spells><spell start="1" end="1"/><spell start="5" end="5"/></spells>', None),
        (' timestamps="&lt;[1.0, 5.0]&gt;">', None),
    ],
)
def test_times_of_gexf(read, times, ends):
    net = read("a.gexf", gexf(f'<edge id="0" source="x" target="y"{times}</edge>'), repeats=True)
    assert listed(net, "time") == [["x", "y", 1], ["x", "y", 5]]
    assert ([row[2] for row in listed(net, "end")] if "end" in net.edges else None) == ends


def test_gexf_with_dates_on_its_nodes_alone(read):
    nodes = '<node id="x" start="2"/><node id="y" start="1"/>'
    net = read("a.gexf", gexf('<edge source="x" target="y" weight="3"/>', nodes))
    assert listed(net, "time") == [["x", "y", 2]]


def test_a_mutual_edge_of_gexf(read):
    edges = '<edge source="y" target="x" start="1"/>'
    edges += '<edge source="x" target="y" type="mutual" start="2"/>'
    net = read("a.gexf", gexf(edges), repeats=True, ties="simultaneous")
    assert sorted(listed(net, "time")) == [["x", "y", 2], ["y", "x", 1], ["y", "x", 2]]


def test_gml(read):
    edges = "".join(
        f"edge [ source {s} target {1 - s} time {t} ]\n" for t, s in enumerate([0, 1, 0])
    )
    for labels, ids in [(("", ""), (0, 1)), (('label "Zoë"', 'label "Al"'), ("Zoë", "Al"))]:
        nodes = f"node [ id 0 {labels[0]} ] node [ id 1 {labels[1]} ]"
        net = read("a.gml", f'Creator "me"\ngraph\n[ directed 1 {nodes} {edges}]', repeats=True)
        assert listed(net) == [[*ids], [*ids[::-1]], [*ids]]


VERTICES = '% by hand\n*Vertices 3\n1 "Ann Lee"\n2 "Bo"\n3 "Cy"\n'


def test_pajek(read):
    net = read("a.net", VERTICES + "*Arcs\n2 1 1990\n3 1 1995\n*Edges\n", time="weight")
    assert net.directed and listed(net, "time") == [
        ["Bo", "Ann Lee", 1990],
        ["Cy", "Ann Lee", 1995],
    ]
    net = read("a.net", "*Vertices 3\n*Arcs\n*Edges\n2 1 1990\n3 1 1995\n", time="weight")
    assert not net.directed and (net.n_nodes, net.n_edges) == (3, 2)


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.net", VERTICES + "*Arcs\n1 2 5\n*Edges\n2 3 6\n", "Pajek"),
        ("a.net", VERTICES + "*Arcslist\n1 2 3\n", "Pajek"),
        ("a.net", VERTICES + "*Arcs\n1 2 1 [3-5]\n", "Pajek"),
        ("a.net", VERTICES.replace("Cy", "Bo") + "*Arcs\n1 2 1\n", "Pajek"),
        ("a.txt", "*Vertices 2\n*Arcs\n1 2\n", "Pajek"),
        ("a.gml", "source,target\n", "GML"),
        ("a.gexf", "<gexf/>", "GEXF"),
        ("a.dl", "dl n=2\n", "UCINET"),
        ("a.txt", "FN Thomson Reuters Web of Science\nVR 1.0\nPT J\nER\n", "Web of Science"),
    ],
)
def test_what_is_not_read_is_named(read, name, text, kind):
    with pytest.raises(ValueError, match=kind):
        read(name, text, time="weight")


@pytest.mark.parametrize(
    "text",
    [
        'source target time note\n1 2 10 "a, b"\n2 3 20 "c, d"\n3 1 30 "e, f"\n',
        "source,target,time,features\n1,2,10,0.5,-0.1,2.0\n2,3,20,0.1,0.0,1.5\n3,1,30,1.0,1.0,1.0\n",
        "```csv\nsource,target,time\n1,2,10\n2,3,20\n3,1,30\n```\n",
        "source,target,time,paid\n1,2,10,5\n2,3,20,6\n3,1,30,1\nTotal,,,12\n",
        "1.000e+00 2.000e+00 1.000e+01\n2.000e+00 3.000e+00 2.000e+01\n3.0e+00 1.0e+00 3.0e+01\n",
    ],
)
def test_more_layouts(read, text):
    assert listed(read("a.csv", text), "time") == [[1, 2, 10], [2, 3, 20], [3, 1, 30]]


@pytest.mark.parametrize(
    "nodes",
    [
        "pay,team,name\n1.5,x,ann\n2.5,x,bo\n3.5,y,cy\n",
        "team,pay,name\nx,1.5,ann\nx,2.5,bo\ny,3.5,cy\n",
        "Who,,What\nname,team,pay\nann,x,1.5\nbo,x,2.5\ncy,y,3.5\n",
        "name,team,pay\nann,x,1.5\nbo,x,2.5\ncy,y,3.5\nTotal,,7.5\n",
    ],
)
def test_more_layouts_of_nodes(read, tmp_path, nodes):
    (path := tmp_path / "nodes.csv").write_text(nodes)
    net = read("a.csv", "source,target,time\nann,bo,1\nbo,cy,2\n", nodes=path, roster=True)
    assert net.nodes["pay"].to_dict() == {"ann": 1.5, "bo": 2.5, "cy": 3.5}


def test_decimal_commas_are_no_vector_and_a_firm_is_no_total(read):
    with pytest.raises(ValueError, match="more fields than the header"):
        read("a.csv", "source,target,time,weight\n1,2,10,5,0,5\n1,3,20,5,0,7\n")
    assert read("a.csv", "source,target,time\nBP,Eni,1\nEni,BP,2\nTotal,BP,4\n").n_edges == 3


@pytest.mark.parametrize(
    "text",
    [
        "source,target,time\na,b,1\nb,a,{long}\n",
        "source,target,time\n{long},b,1\nb,{long}.,2\n",
        "{long},to,time\na,b,1\n",
        "source,target,time\na,b,1\nb,a,2,{long}\n",
    ],
)
def test_an_error_fits_on_a_screen(read, text):
    with pytest.raises(ValueError) as error:
        read("a.csv", text.format(long="word " * 1000 + "end"))
    assert len(str(error.value)) < 400


@pytest.mark.parametrize(
    ("cells", "amounts"),
    [
        (['"$1,200.50"', "-$3.25", "$7"], [1200.5, -3.25, 7]),
        (["12.5 €", "3 €", "-7€"], [12.5, 3, -7]),
        (["$1", "€2", "$3"], ["$1", "€2", "$3"]),
        (["1$5", "$2", "$3"], ["1$5", "$2", "$3"]),
    ],
)
def test_amounts_of_one_currency_are_numbers(read, cells, amounts):
    rows = "".join(f"{i + 1},{i},{i},{cell}\n" for i, cell in enumerate(cells))
    assert read("paid.csv", "source,target,time,paid\n" + rows).edges["paid"].tolist() == amounts


def test_a_long_tables_header_may_be_in_another_case(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(90, 3)), columns=["cost", "sampling_offset", "K"])
    table = table.assign(choice=np.arange(90) // 3, chosen=(np.arange(90) % 3 == 0) * 1)
    table.rename(columns=str.upper).to_csv(path := tmp_path / "trips.csv", index=False)
    k = 2.0  # noqa: F841 (the formula reads it, and not the column K)
    clean = nc.ConditionalLogit.from_formula("I(cost / k)", table).fit()
    fit = nc.ConditionalLogit.from_formula("I(cost / k)", path).fit()
    np.testing.assert_allclose(fit.params, clean.params)
    np.testing.assert_allclose(clean.predict(path), clean.predict(table))
