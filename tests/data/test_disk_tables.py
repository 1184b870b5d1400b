"""A table on disk holds the rows, and gives the fits, of the same table in memory."""

import gc
import json
import os
import shutil
import sys
import tempfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from conftest import DATA
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from saved_fits import SAVED
from simulators import random_network

import netchoice as nc
from netchoice.data.tables import build as table_module
from netchoice.data.tables import parquet, pieces, record
from netchoice.formula import transforms

FEATURES = ["degree", "log_degree", "fof", "age", "x", "team"]


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(parquet, "PARTITION_ROWS", 300)


@pytest.fixture(scope="module")
def network():
    edges, options = random_network(1, n_nodes=60, n_edges=500, span=200)
    # Whole times at first, so that a piece holds other kinds of number than the table does.
    edges["time"] += 0.5 * (edges["time"] > 150)
    return nc.TemporalNetwork(edges, **options)


@pytest.fixture
def table(network):
    return nc.build_choices(network, FEATURES, negatives=6, seed=0)


@pytest.fixture
def folder(network, tmp_path):
    return build(network, tmp_path / "table")


def build(network, path, seed=0, **options):
    options = {"rows_per_file": 250, **options}
    return nc.build_choices(network, FEATURES, negatives=6, seed=seed, path=path, **options)


def written(frame, path):
    frame.to_parquet(path / "own.parquet", row_group_size=211)
    return path / "own.parquet"


def fit(formula, data, fit_options=None, **options):
    return nc.ConditionalLogit.from_formula(formula, data, **options).fit(**fit_options or {})


def assert_same_fit(a, b):
    assert_series_equal(a.params, b.params, rtol=1e-9, atol=1e-10)
    assert_series_equal(a.bse, b.bse, rtol=1e-9, atol=0)
    assert_allclose([a.llf, a.llnull], [b.llf, b.llnull], rtol=1e-12)
    assert (a.nobs, a.n_candidates, a.dropped) == (b.nobs, b.n_candidates, b.dropped)
    assert (a.model.choices.info.sampling, a.model.choices.info.among) == (
        b.model.choices.info.sampling,
        b.model.choices.info.among,
    )
    assert a.model.choices.fingerprint == b.model.choices.fingerprint


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@settings(max_examples=12)
@given(
    rows=st.sampled_from([5, 64, 1000, 10**6]),
    negatives=st.sampled_from([None, 3, nc.Stratified({"fof": 2, "same_team": 2}, rest=2)]),
    seed=st.integers(0, 100),
)
def test_the_rows_do_not_depend_on_the_files(network, rows, negatives, seed):
    options = {"negatives": negatives, "seed": seed, "n_choices": 40}
    expected = nc.build_choices(network, FEATURES, **options)
    with tempfile.TemporaryDirectory() as path:
        folder = nc.build_choices(network, FEATURES, path=path, rows_per_file=rows, **options)
        found = pd.read_parquet(folder)
        files = [pd.read_parquet(file) for file in folder.glob("*.parquet")]
        manifest = json.loads((folder / "_netchoice.json").read_text())
    assert_frame_equal(found.sort_values("choice", kind="stable", ignore_index=True), expected)
    assert found.attrs == expected.attrs
    assert sum(file["choice"].nunique() for file in files) == 40
    assert all(len(file) <= rows or file["choice"].nunique() == 1 for file in files)
    assert (manifest["seed"], manifest["n_choices"]) == (seed, 40)
    assert manifest["sampling"] == expected.attrs["netchoice"]["sampling"]


def test_drawing_in_runs_gives_the_same_sets(network, monkeypatch):
    whole = nc.build_choices(network, FEATURES, among="degree > 0")
    monkeypatch.setattr(table_module, "DRAW_ROWS", 1)
    assert_frame_equal(nc.build_choices(network, FEATURES, among="degree > 0"), whole)


def test_a_column_that_is_missing_throughout_the_first_file(tmp_path):
    edges = pd.DataFrame({"source": range(2, 30), "target": 0, "time": range(28)})
    flag = pd.Series([None] * 15 + [True] * 15, dtype=object)
    nodes = pd.DataFrame({"born": np.arange(30) - 3, "flag": flag})
    network = nc.TemporalNetwork(edges, nodes=nodes, arrival="born", bipartite=False)
    folder = nc.build_choices(network, ["flag"], path=tmp_path / "t", rows_per_file=20)
    expected = nc.build_choices(network, ["flag"])["flag"]
    assert pd.read_parquet(folder)["flag"].notna().tolist() == expected.notna().tolist()


def test_only_a_table_of_ours_is_replaced_and_only_when_asked(network, folder, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "part-00000000.parquet").write_text("mine")
    (tmp_path / "file").write_text("mine")
    (build(network, tmp_path / "annotated") / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        build(network, folder, seed=1)
    for name in ("thesis", "file", "annotated", "."):
        with pytest.raises(FileExistsError, match="never replaced"):
            build(network, tmp_path / name, overwrite=True)
    assert contents(tmp_path) == before

    build(network, folder, seed=1, overwrite=True, rows_per_file=10**6)
    expected = nc.build_choices(network, FEATURES, negatives=6, seed=1)
    assert_frame_equal(pd.read_parquet(folder), expected)
    assert sorted(os.listdir(tmp_path)) == ["annotated", "file", "table", "thesis"]


def test_an_interrupted_build_leaves_what_was_there(network, folder, tmp_path, monkeypatch):
    before, frames = contents(tmp_path), table_module.TableBuilder.frames

    def interrupted(self, n_rows):
        yield next(frames(self, n_rows))
        # What a killed process would leave.
        (partial,) = tmp_path.glob(".*")
        with pytest.raises(ValueError, match="interrupted build"):
            fit("fof", partial)
        assert not (tmp_path / "new").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(table_module.TableBuilder, "frames", interrupted)
    for path in (folder, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt):
            build(network, path, seed=1, overwrite=True)
    assert contents(tmp_path) == before
    assert os.listdir(tmp_path) == ["table"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("log_degree + fof + team", {}),
        ("center(x) + standardize(age) + I(center(standardize(degree)) ** 2)", {}),
        ("bs(age, df=5) + bs(center(x), knots=[0], degree=1) + cr(degree, df=3):I(x**2)", {}),
        ("I(chosen == 1) ~ C(np.minimum(degree, 3)) + time:team", {}),
        (nc.Process("log_degree + x", among="fof"), {}),
        (nc.Utility("a * log(degree + 1) + b * x", start={"a": 1, "b": 0}), {}),
        ("log_degree + fof", {"node_effects": "gamma"}),
        ("log_degree + fof", {"node_effects": "fixed"}),
    ],
)
@pytest.mark.filterwarnings("ignore::netchoice.BoundaryWarning")
def test_fits_equal_those_in_memory(table, folder, formula, options):
    found, expected = fit(formula, folder, **options), fit(formula, table, **options)
    assert found.model.choices.parts.n_parts > 5
    assert_same_fit(found, expected)
    assert_series_equal(found.evaluate(), expected.evaluate(), rtol=1e-9)
    assert_series_equal(found.predict(), expected.predict(), rtol=1e-7)
    if options:
        assert_frame_equal(found.node_effects, expected.node_effects, rtol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("order", ["as built", "by candidate", "shuffled"])
@pytest.mark.parametrize("kind", ["file", "dask"])
def test_choices_that_straddle_partitions(table, tmp_path, order, kind):
    table = table.assign(choice="c" + table["choice"].astype(str), weight=table["choice"] % 3)
    table["rank"] = pd.Categorical(np.minimum(table["degree"], 2).astype(int))
    # A level that only the last partitions have, and a partition that loses every choice.
    table["late"] = np.where((table["time"] > 120) & (table["x"] > 0), "a", "b")
    table.loc[200:900, "x"] = np.nan
    if order == "by candidate":
        table = table.sort_values("target", kind="stable")
    elif order == "shuffled":
        table = table.sample(frac=1, random_state=0)
    table.attrs = {}
    data = written(table, tmp_path) if kind == "file" else dd.from_pandas(table, 9, sort=False)
    formula, options = "center(x) + late + rank", {"missing": "drop", "freq_weights": "weight"}
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": "source"}}
    found, expected = fit(formula, data, errors, **options), fit(formula, table, errors, **options)
    assert_same_fit(found, expected)
    assert found.dropped["choices with a missing value"] > 90
    assert_series_equal(found.predict(), expected.predict(), rtol=1e-8)


def test_robust_errors_bootstraps_and_other_tables(network, table, folder, tmp_path):
    found, expected = (fit("log_degree + x", t, {"cov_type": "HC0"}) for t in (folder, table))
    assert_same_fit(found, expected)
    assert_allclose(found.bootstrap(3, seed=0).draws, expected.bootstrap(3, seed=0).draws, 1e-8)
    other = build(network, tmp_path / "other", seed=1)
    frame = pd.read_parquet(other)
    assert_series_equal(expected.evaluate(str(other)), found.evaluate(frame), rtol=1e-9)
    assert_frame_equal(
        expected.get_prediction(other).summary_frame(), found.get_prediction(frame).summary_frame()
    )


def test_a_disk_fit_goes_back_to_its_network(network, table, folder):
    found, expected = fit("log_degree + x", folder), fit("log_degree + x", table)
    assert_frame_equal(found.check_sampling(network), expected.check_sampling(network))
    with pytest.warns(UserWarning, match="not held out"):
        found.evaluate(network, start=100)


def test_a_folder_partitioned_by_a_column(table, tmp_path):
    table.to_parquet(tmp_path / "hive", partition_cols=["team"])
    expected = fit("x + team", pd.read_parquet(tmp_path / "hive"))
    assert_same_fit(fit("x + team", tmp_path / "hive"), expected)


def test_the_copy_of_a_dask_frame_goes_with_its_model(table):
    model = nc.ConditionalLogit.from_formula("x", dd.from_pandas(table.set_index("choice"), 3))
    assert_allclose(model.fit().params, fit("x", table).params, rtol=1e-9)
    path = model.choices.table.path
    assert path.exists()
    del model
    gc.collect()
    assert not path.exists()


@pytest.mark.parametrize(
    "formula",
    [
        "I(x - x.mean())",
        "I(age / age.max())",
        "I(x > x.median())",
        "I(x.clip(upper=x.quantile(0.99)))",
        "I(x * (time - time.min()))",
        "pd.cut(age, 3)",
        "I(x.shift(1).fillna(0))",
        nc.Process("x", among="degree > degree.mean()"),
    ],
)
def test_a_term_that_would_differ_by_partition_is_refused(folder, formula):
    with pytest.raises(ValueError, match="depends on other rows"):
        fit(formula, folder)


def test_a_feature_that_would_differ_by_file_is_refused(network, register_feature, tmp_path):
    register_feature("double", lambda degree: 2 * degree)
    register_feature("excess", lambda degree: degree - degree.mean())
    nc.build_choices(network, ["double"], negatives=2, path=tmp_path / "fine")
    with pytest.raises(ValueError, match="'excess' in one row depends on other rows"):
        nc.build_choices(network, ["excess"], negatives=2, path=tmp_path / "not")
    assert os.listdir(tmp_path) == ["fine"]


@settings(max_examples=40)
@given(seed=st.integers(0, 10**6), n_values=st.sampled_from([1, 3, 100, 10**9]))
def test_quantiles_from_a_file_are_exact(seed, n_values):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 3000, rng.integers(1, 8))
    runs = [rng.integers(n_values, size=n) + rng.integers(2) * n_values / 3 for n in sizes]
    shares = np.array([0, 0.5, 1, *rng.random(5)])
    with tempfile.TemporaryFile() as file:
        values = transforms.SortedRuns(file)
        for run in runs:
            values.add(run)
        assert_allclose(values.quantiles(shares), np.quantile(np.concatenate(runs), shares), 1e-13)


def test_a_saved_fit_knows_its_table(network, folder, tmp_path):
    found = fit("bs(age, df=4) + standardize(x)", folder)
    found.save(tmp_path / "fit")
    assert_series_equal(nc.load(tmp_path / "fit").predict(), found.predict())
    scores = found.evaluate()
    build(network, folder, seed=1, overwrite=True)
    loaded = nc.load(tmp_path / "fit")
    assert_series_equal(loaded.params, found.params)
    with pytest.raises(ValueError, match="not the one that this fit was made on"):
        loaded.predict()
    assert_series_equal(found.evaluate(), scores)
    found.model.choices.parts._kept.clear()
    with pytest.raises(ValueError, match="has changed since"):
        found.evaluate()


def test_bad_tables_and_options(table, folder, tmp_path, monkeypatch):
    def refused(message, data, formula="x", error=ValueError, **options):
        with pytest.raises(error, match=message):
            fit(formula, data, **options)

    refused("no table at", tmp_path / "typo", error=FileNotFoundError)
    table.to_csv(tmp_path / "table.parquet")
    refused("not one table in Parquet", tmp_path / "table.parquet")
    refused("holds no rows", written(table[:0], tmp_path))
    refused("Did you mean 'choice'", folder, groups="choices")
    refused("Did you mean 'degree'", folder, "degre")
    refused("must be the name of a column", folder, offset=table["x"])
    refused("subset= needs", folder, subset=table["x"] > 0)
    refused("needs a table on disk", table, client=object())
    refused("must be a distributed.Client", folder, error=TypeError, client="localhost")
    gap = table.index == 1000
    refused("'x' is missing .* row 1000", written(table.assign(x=table["x"].mask(gap)), tmp_path))
    refused("id .* row 1000", written(table.assign(choice=table["choice"].mask(gap)), tmp_path))
    refused("No choice is left", written(table.assign(x=np.nan), tmp_path), missing="drop")
    refused("has 2 chosen rows", written(pd.concat([table, table]), tmp_path))

    monkeypatch.setattr(transforms, "MAX_KEPT_ROWS", 100)
    refused(r"Use bs\(\)", folder, "cr(age, df=3)")
    monkeypatch.setattr(pieces, "MAX_READ", 100)
    refused("shuffle", written(table.sample(frac=1, random_state=0), tmp_path))
    (folder / "part-00000002.parquet").unlink()
    refused("part-00000002.parquet is missing", folder)


def test_a_missing_extra_gives_the_install_command(network, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"pip install .netchoice\[dask\]"):
        nc.ConditionalLogit.from_network("fof", network, client=object())
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match=r"pip install .netchoice\[parquet\]"):
        build(network, tmp_path / "table")


def test_a_table_of_the_first_format_opens():
    found = nc.ConditionalLogit.from_formula("log_degree + fof", SAVED / "table-1").fit(
        cov_type="nonrobust"
    )
    expected = nc.load(SAVED / "format-1" / "stratified.pickle")
    assert str(found.summary()) == str(expected.summary())
    without = pd.read_parquet(SAVED / "table-1").drop(columns="sampling_offset")
    with pytest.raises(ValueError, match="stratified sample"):
        nc.ConditionalLogit.from_formula("log_degree + fof", without)


def test_a_table_of_a_later_format_is_refused(tmp_path):
    folder = shutil.copytree(SAVED / "table-1", tmp_path / "table")
    manifest = folder / parquet.MANIFEST
    manifest.write_text(json.dumps({"format": record.FORMAT + 1}))
    with pytest.raises(ValueError, match="Upgrade netchoice"):
        nc.ConditionalLogit.from_formula("fof", folder)


def test_a_record_has_its_format_and_says_whether_it_is_stratified(tmp_path):
    net = nc.read_network(DATA / "example-messages.csv")
    for name, negatives in {"uniform": 2, "strata": nc.Stratified({"fof": 1}, rest=1)}.items():
        folder = nc.build_choices(
            net, "fof", negatives=negatives, n_choices=9, path=tmp_path / name
        )
        manifest = json.loads((folder / parquet.MANIFEST).read_text())
        for own in (manifest, pd.read_parquet(folder).attrs["netchoice"]):
            assert (own["format"], own["stratified"]) == (4, name == "strata")


def test_a_fit_of_the_first_format_finds_its_table(monkeypatch):
    # The file names its table by a path from that folder.
    monkeypatch.chdir(SAVED)
    fit = nc.load("fit-on-table-1.pickle")
    assert fit.evaluate()["llf"] == pytest.approx(-28.092921757527613)
