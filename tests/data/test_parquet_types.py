"""A table has the same labels and levels on disk as in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_series_equal
from simulators import random_network

import netchoice as nc
from netchoice.data.tables import parquet

from_formula = nc.ConditionalLogit.from_formula


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parquet, "PARTITION_ROWS", 100)


@pytest.fixture
def table(survey):
    """With a number g for each row, of which the later partitions have more kinds."""
    rng = np.random.default_rng(0)
    return survey.assign(g=rng.integers(np.where(survey.index < 300, 2, 1), 4))


def written(table, folder):
    table.to_parquet(folder / "table", row_group_size=100)
    return folder / "table"


def assert_same_fit(formula, source, table, **options):
    fit, expected = (from_formula(formula, t, **options).fit() for t in (source, table))
    assert_series_equal(fit.params, expected.params, rtol=1e-7)
    return fit


@pytest.mark.parametrize(
    "index",
    [
        lambda n: pd.RangeIndex(500, 500 + n),
        lambda n: pd.RangeIndex(3 * n, 0, -3, name="row"),
        lambda n: pd.Index(np.arange(n)[::-1] ** 2),
        lambda n: pd.date_range("2020", periods=n, tz="Europe/Oslo"),
        lambda n: pd.MultiIndex.from_arrays([np.arange(n) // 3, np.arange(n) % 3]),
    ],
)
def test_predictions_have_the_labels_of_pandas(table, index, tmp_path):
    table = table.set_axis(index(len(table)))
    table["cost"] = table["cost"].mask(np.arange(len(table)) == 150)
    expected = from_formula("cost", table, missing="drop").fit().predict()
    fit = from_formula("cost", written(table, tmp_path), missing="drop").fit()
    assert_series_equal(fit.predict(), expected, check_freq=False)


def test_the_labels_of_a_folder_of_ranges(table, tmp_path):
    table[:400].to_parquet(tmp_path / "a.parquet")
    table[400:].to_parquet(tmp_path / "b.parquet")
    fit = from_formula("cost", table).fit()
    assert_series_equal(fit.predict(tmp_path), fit.predict(pd.read_parquet(tmp_path)))


@pytest.mark.parametrize("dtype", ["Int8", "UInt64", "int64[pyarrow]", "category", "boolean"])
@pytest.mark.parametrize("formula", ["g", "C(g)"])
def test_levels_beside_missing_values(table, dtype, formula, tmp_path):
    g = table["g"] > 2 if dtype == "boolean" else table["g"]
    table["g"] = g.astype(dtype).mask(table.index == 150)
    assert_same_fit(formula, written(table, tmp_path), table, missing="drop")


def test_the_order_of_numeric_categories(table, tmp_path):
    table["g"] = pd.Categorical(table["g"], [3, 1, 2])
    fit = assert_same_fit("g", dd.from_pandas(table, 5), table)
    assert list(fit.params.index) == ["g[T.1]", "g[T.2]"]
    # pandas writes no trace of that order, so the summary says how to give it.
    path = written(table, tmp_path)
    assert "C(g, levels=" in " ".join(str(from_formula("g", path).fit().summary()).split())
    told = from_formula("C(g, levels=[3, 1, 2])", path).fit()
    assert np.allclose(told.params, fit.params)


def test_our_own_tables_keep_that_order(tmp_path):
    edges, options = random_network(0, n_edges=300)
    nodes = options["nodes"]
    options["nodes"] = nodes.assign(grade=pd.Categorical(np.arange(len(nodes)) % 3, [2, 0, 1]))
    net = nc.TemporalNetwork(edges, **options)
    nc.build_choices(net, ["grade"], path=tmp_path / "table")
    fit = assert_same_fit("grade", tmp_path / "table", nc.build_choices(net, ["grade"]))
    assert list(fit.params.index) == ["grade[T.0]", "grade[T.1]"]


@pytest.mark.parametrize("as_text", [False, True])
def test_an_unused_column_of_lists_in_a_dask_frame(table, as_text):
    table["tags"] = [[1, 2][: row % 3] for row in table.index]
    with dask.config.set({"dataframe.convert-string": as_text}):
        assert_same_fit("cost + mode", dd.from_pandas(table, 5), table)


def test_an_index_that_is_also_a_column(table):
    frame = dd.from_pandas(table.set_index("choice", drop=False), 3)
    with dask.config.set(scheduler="synchronous"):
        assert_same_fit("cost", frame, table)
