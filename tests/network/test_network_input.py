"""Ids, times, attributes and graphs, as users spell them."""

import datetime as dt

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from netchoice.network import TemporalNetwork


def network(source=(1, 2, 3), target=(2, 3, 1), time=(1, 2, 3), **options):
    columns = {"Source": source, "TARGET": target, "time": time}
    edges = pd.DataFrame({name: pd.Series(values) for name, values in columns.items()})
    return TemporalNetwork(edges, **options)


@pytest.mark.parametrize(
    "target",
    [
        ["2", "3", "1"],
        [" 2", "3 ", 1],
        [2.0, 3.0, 1.0],
        pd.Categorical([2, 3, 1]),
        pd.array([2, 3, 1], dtype="UInt64"),
        pd.array([2, 3, 1], dtype="int32[pyarrow]"),
    ],
)
def test_one_id_in_several_types(target):
    nodes = pd.DataFrame({"x": [30, 10]}, index=["3", "1"])
    net = network(target=target, nodes=nodes)
    assert net.nodes.index.tolist() == [1, 2, 3]
    np.testing.assert_array_equal(net.nodes["x"], [10, np.nan, 30])


@pytest.mark.parametrize("ids", [["007", "7", "x"], [2**53, 2**53 + 1, -2], [2**70, 2**70 + 1, 0]])
def test_distinct_ids_stay_distinct(ids):
    assert network(ids, ids[1:] + ids[:1]).edges["source"].tolist() == ids


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": [1, None, 3]}, "id is missing in column 'Source' of the edges, row 1"),
        ({"source": ["a", "b", " "]}, "id is missing.*row 2"),
        ({"source": [1.0, 2.0, 2.0**53]}, "too large"),
        ({"source": [1.5, 2, 3]}, "integers or text"),
        ({"source": ["001", "002", "003"]}, "'001'.*may or may not be the number 1"),
        (
            {"source": list("abc"), "target": list("bca"), "nodes": pd.DataFrame(index=["a", "B"])},
            "'b' where nodes= has 'B'",
        ),
        ({"time": [1, None, 3]}, "time is missing.*row 1"),
        ({"time": ["2020-01-01", "", "2020-01-02"]}, "time is missing.*row 1"),
        ({"time": [1, 2, np.inf]}, "infinite.*row 2"),
        ({"time": ["1", "2", "soon"]}, "'soon'.*row 2"),
        ({"time": ["2020-01-01", "now", "2020-01-02"]}, "'now'.*row 1"),
        ({"time": ["2020-01-01", "2020-01-02", "2020-02-30"]}, "'2020-02-30'.*row 2"),
        ({"time": ["03/04/2020", "04/04/2020", "05/04/2020"]}, "03/04/2020.*dayfirst="),
        ({"time": ["13/04/2020", "14/04/2020", "04/15/2020"]}, "'04/15/2020'.*row 2"),
        ({"time": ["13/04/2020"] * 3, "dayfirst": False}, "Cannot read"),
        ({"time": ["4/15/68", "4/15/69", "4/15/70"]}, "two-digit year"),
        ({"time": ["2020-01-01 10:00Z", "2020-01-01 11:00", "2020-01-02"]}, "has none"),
        ({"time": ["2020-01-01 10:00 EST"] * 3}, "Cannot read"),
        ({"time": [20200131, 20200201, 20200202]}, "look like dates"),
        ({"time": [202011, 202012, 202101]}, "date_format='%Y%m'"),
        ({"time": ["1", "2", "9" * 20]}, "too large.*row 2"),
        ({"time_unit": "hours"}, "applies to dates"),
        ({"time": ["2020-01-01"] * 3, "time_unit": "3"}, "not a length of time"),
        (
            {"time": ["2020-01-01"] * 3, "nodes": pd.DataFrame({"arrival": [2019]}, index=[1])},
            "are dates, but.*are numbers",
        ),
        (
            {"time": [1.6e9] * 3, "nodes": pd.DataFrame({"arrival": [2019]}, index=[1])},
            "are Unix times, but.*are years",
        ),
    ],
)
def test_bad_values(options, message):
    with pytest.raises(ValueError, match=message):
        network(**options)


DAYS = pd.to_datetime(["2020-03-04", "2020-03-14", "2020-04-03"])
MINUTES = DAYS + pd.to_timedelta([5, 725, 1385], unit="min")


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%Y", "%A, %B %d, %Y"],
)
@pytest.mark.parametrize("clock", ["", " %H:%M", "T%H:%M:%S", " %I:%M %p", ", %H:%M:%S.%f"])
def test_spellings_of_a_date(spelling, clock):
    times = MINUTES if clock else DAYS
    assert network(time=times.strftime(spelling + clock)).edges["time"].tolist() == list(times)


@pytest.mark.parametrize(
    ("time", "options"),
    [
        (DAYS, {}),
        (DAYS.as_unit("s"), {}),
        (DAYS.date, {}),
        (DAYS.to_period("D"), {}),
        (DAYS - DAYS[0], {}),
        (pd.Categorical(DAYS), {}),
        (pd.array(DAYS.date, dtype="date32[pyarrow]"), {}),
        (["01/03/2020", "11/03/2020", "31/03/2020"], {"dayfirst": True}),
        ([20200304, 20200314, 20200403], {"date_format": "%Y%m%d"}),
        ([0, 864_000, 2_592_000], {"date_format": "unix"}),
        (["2020-03-04T01:00+01:00", "2020-03-14T00:00Z", "2020-04-03T02:00+02:00"], {}),
    ],
)
def test_ages_are_in_days_of_the_largest_tick(time, options):
    line = network(time=time, **options).timeline
    assert (line.time.tolist(), line.ticks_per_unit) == ([0, 1, 3], 0.1)


@pytest.mark.parametrize(
    ("unit", "age"),
    [("hours", 720), ("D", 30), ("weeks", 30 / 7), ("years", 30 / 365.25), (dt.timedelta(15), 2)],
)
def test_time_unit(unit, age):
    line = network(time=DAYS, time_unit=unit).timeline
    assert line.time[-1] / line.ticks_per_unit == pytest.approx(age)


def test_zones_are_kept_and_clocks_may_change():
    net = network(time=DAYS.tz_localize("Europe/Oslo"), time_unit="h")
    assert str(net.edges["time"].dt.tz) == "Europe/Oslo"
    assert net.timeline.time[-1] / net.timeline.ticks_per_unit == 719
    assert net.locate("2020-03-14") == net.locate("2020-03-13 23:00Z") == (1, 240, 2)
    assert net.locate("2021")[0] == 3
    with pytest.raises(ValueError, match="times are dates"):
        net.locate(5)
    with pytest.raises(ValueError, match="times are numbers"):
        network().locate("2020-01-01")


def test_years_can_be_read_as_dates():
    nodes = pd.DataFrame({"arrival": [2020, None]}, index=[1, 2])
    net = network(time=DAYS.astype(str), nodes=nodes, date_format="%Y")
    assert net.nodes["arrival"][1] == pd.Timestamp("2020-01-01")


def test_large_times_stay_apart():
    times = [2**60, 2**60 + 1, 2**60 + 2]
    for spelled in (times, [str(t) for t in times], pd.to_datetime(times)):
        net = network(time=spelled)
        assert net.timeline.time.tolist() == [0, 1, 2]
        assert net.locate(spelled[1]) == (1, 1, 2)


def test_lists_and_the_users_frames():
    edges = pd.DataFrame({"a": [1, 2], "b": [2, 3], "time": [2, 1], "source": ["web", "post"]})
    nodes = pd.DataFrame({"by": ["x; y;", None], "tags": [{"t"}, None]}, index=[1, 2])
    before = edges.copy(), nodes.copy()
    net = TemporalNetwork(edges, "a", "b", nodes=nodes, split={"By": ";"})
    pd.testing.assert_frame_equal(edges, before[0])
    pd.testing.assert_frame_equal(nodes, before[1])
    assert net.nodes.loc[[1, 2]].to_numpy().tolist() == [[["x", "y"], ["t"]], [[], []]]
    edges.loc[0, "source"] = "changed"
    assert net.edges["edge_source"].tolist() == ["post", "web"]


def test_graphs():
    graph = nx.MultiDiGraph()
    graph.add_nodes_from([("a", {"arrival": 0}), ("b", {"arrival": 1}), ("c", {"arrival": 2})])
    graph.add_edges_from(
        [("b", "a", {"time": 1}), ("b", "a", {"time": 2}), ("c", "b", {"time": 3})]
    )
    assert TemporalNetwork(graph, repeats=True).n_choices == 3
    undirected = TemporalNetwork(nx.Graph(graph), chooser="newer")
    assert not undirected.directed
    assert undirected.edges["source"].tolist() == ["b", "c"]
    with pytest.raises(ValueError, match="does not record which end"):
        TemporalNetwork(nx.Graph(graph), chooser="source")
    with pytest.raises(ValueError, match="does not keep its edges in order"):
        TemporalNetwork(graph, ties="ordered")


def test_bipartite_graph():
    graph = nx.Graph()
    graph.add_nodes_from(["film"], bipartite=1)
    graph.add_nodes_from(["ann", "bo"], bipartite=0)
    graph.add_edges_from([("ann", "film", {"time": 1}), ("bo", "film", {"time": 2})])
    net = TemporalNetwork(graph, bipartite=True)
    assert (list(net.nodes.index), list(net.source_nodes.index)) == (["film"], ["ann", "bo"])
