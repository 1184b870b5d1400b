"""Uniform and stratified samples of choice sets."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from simulators import grow, random_network

import netchoice as nc
from netchoice.sums.cells import builder as cell_builder
from netchoice.sums.rows import builder as row_builder

FEATURES = ["degree", "fof", "reciprocal", "age", "x", "same_team"]
STRATA = [
    {"reciprocal": 1, "fof": 2},
    {"fof": 1, "reciprocal": 3},
    {"degree > 2": 2},
    {"x > 0.3": 2, "same_team": 1},
    {"age < 33.3": 2, "fof": 2},
    {"age < 10 * degree": 2},
    {"(age > 20) & (age < 20.5)": 1},
]


@pytest.fixture(scope="module")
def net():
    edges, options = random_network(0, n_nodes=30, n_edges=200)
    return nc.TemporalNetwork(edges, **options)


def with_stratum(table, conditions):
    holds = [table.eval(condition).astype(bool) for condition in conditions]
    return table.assign(stratum=np.select(holds, range(len(holds)), len(holds)) if holds else 0)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    strata=st.sampled_from([{}, *STRATA]),
    rest=st.integers(2, 6),
    whole=st.booleans(),
    repeats=st.booleans(),
    among=st.sampled_from([None, "degree > 0"]),
    small_batches=st.booleans(),
)
def test_samples_have_the_right_rows_and_offsets(
    seed, strata, rest, whole, repeats, among, small_batches
):
    edges, options = random_network(
        seed, n_nodes=20, n_edges=100, span=100, whole=whole, repeats=repeats
    )
    net = nc.TemporalNetwork(edges, **options)
    negatives = nc.Stratified(strata, rest=rest) if strata else rest - 1
    with pytest.MonkeyPatch.context() as patch:
        if small_batches:
            patch.setattr(cell_builder, "BATCH_WORK", 600)
            patch.setattr(row_builder, "BATCH_ROWS", 300)
            patch.setattr(cell_builder, "BATCH_OVERHEAD", -(10**6))
        sample = nc.build_choices(net, FEATURES, negatives=negatives, among=among, seed=seed)

    table = with_stratum(nc.build_choices(net, FEATURES, among=among), strata)
    table["size"] = table.groupby(["choice", "stratum"])["target"].transform("size")
    table["kept"] = np.minimum(table["size"], np.array([*strata.values(), rest])[table["stratum"]])
    keys = [name for name in sample if name != "sampling_offset"]
    rows = sample.merge(table.drop(columns="sampling_offset"), on=keys, validate="1:1")
    assert len(rows) == len(sample)
    assert rows["chosen"].sum() == table["chosen"].sum()
    pd.testing.assert_series_equal(
        rows.groupby(["choice", "stratum"]).size(),
        table.groupby(["choice", "stratum"])["kept"].first(),
        check_names=False,
    )
    np.testing.assert_allclose(rows["sampling_offset"], np.log(rows["size"] / rows["kept"]))


@pytest.mark.parametrize(
    ("negatives", "n_subsets"), [(2, 21), (nc.Stratified({"x > 0": 2}, rest=2), 3 * 6)]
)
def test_every_subset_is_equally_likely_and_independent_of_the_last(negatives, n_subsets):
    edges = pd.DataFrame({"target": 0, "time": np.arange(20_000)})
    nodes = pd.DataFrame({"arrival": 0, "x": [1, 0] * 4})
    net = nc.TemporalNetwork(edges, source=None, nodes=nodes)
    table = nc.build_choices(net, [], negatives=negatives, seed=0)
    subset = (2 ** table["target"]).groupby(table["choice"]).sum()
    assert subset.nunique() == n_subsets
    assert stats.chisquare(subset.value_counts()).pvalue > 1e-3
    assert stats.chi2_contingency(pd.crosstab(subset, subset.shift())).pvalue > 1e-3


def test_inclusion_frequencies_in_a_growing_network(net):
    table = nc.build_choices(net, []).query("chosen == 0").set_index(["choice", "target"])
    p = np.minimum(4 / table.groupby("choice")["chosen"].transform("size"), 1)
    n = 150
    draws = pd.concat(nc.build_choices(net, [], negatives=4, seed=seed) for seed in range(n))
    count = draws.groupby(["choice", "target"]).size().reindex(p.index, fill_value=0)
    assert (count[p == 1] == n).all()
    z = ((count - n * p) / np.sqrt(n * p * (1 - p)))[p < 1]
    assert abs(z).max() < 5
    assert (z**2).mean() == pytest.approx(1, abs=4 * np.sqrt(2 / len(z)))


def test_n_choices_draws_whole_choices_evenly(net):
    table = nc.build_choices(net, FEATURES)
    sample = nc.build_choices(net, FEATURES, n_choices=25, seed=0)
    assert sample["choice"].nunique() == 25
    pd.testing.assert_frame_equal(
        sample, table[table["choice"].isin(sample["choice"])].reset_index(drop=True)
    )
    pd.testing.assert_frame_equal(nc.build_choices(net, FEATURES, n_choices=10**6), table)
    drawn = [nc.build_choices(net, [], n_choices=25, seed=s)["choice"].unique() for s in range(60)]
    assert stats.chisquare(np.bincount(np.hstack(drawn), minlength=net.n_choices)).pvalue > 1e-3


@pytest.mark.parametrize("negatives", [3, nc.Stratified({"fof": 2}, rest=2)])
def test_a_seed_settles_the_sample(negatives):
    edges, options = random_network(0, n_nodes=30, n_edges=200)

    def sample(seed, features=FEATURES, edges=edges, **changed):
        net = nc.TemporalNetwork(edges, **options | changed)
        return nc.build_choices(net, features, negatives=negatives, n_choices=50, seed=seed)

    table = sample(1)
    shuffled = {
        "edges": edges.sample(frac=1, random_state=0),
        "nodes": options["nodes"].sample(frac=1, random_state=0),
    }
    for same in (sample(1), sample(np.random.default_rng(1)), sample(1, **shuffled)):
        pd.testing.assert_frame_equal(same, table)
    pd.testing.assert_frame_equal(sample(1, []), table.drop(columns=FEATURES))
    assert not sample(2).equals(table)
    assert not sample(None).equals(sample(None))


@pytest.mark.parametrize("count", [0, -1, 2.5, True, "all"])
def test_bad_counts(net, count):
    for option in ("negatives", "n_choices"):
        with pytest.raises(ValueError, match=option):
            nc.build_choices(net, ["degree"], **{option: count})
    with pytest.raises(ValueError, match="fof"):
        nc.Stratified({"fof": count}, rest=1)
    with pytest.raises(ValueError, match="rest"):
        nc.Stratified({"fof": 1}, rest=count)


@pytest.fixture(scope="module")
def grown():
    def utility(degree, age, fof):
        return 0.8 * np.log1p(degree) - 0.5 * np.log1p(age) + 2 * fof

    edges, nodes = grow(0, utility, n_nodes=1200)
    return nc.TemporalNetwork(edges, nodes=nodes)


@pytest.mark.parametrize("negatives", [10, nc.Stratified({"fof": 4, "age < 20": 3}, rest=4)])
def test_samples_recover_a_simulated_truth(grown, negatives):
    table = nc.build_choices(grown, ["degree", "age", "fof"], negatives=negatives, seed=0)
    fit = nc.ConditionalLogit.from_formula("chosen ~ log1p(degree) + log1p(age) + fof", table).fit()
    assert (abs(fit.params - [0.8, -0.5, 2]) < 3 * fit.bse).all()
    assert (fit.bse < 0.08).all()
    assert "sampled" in str(fit.summary())


def test_whole_sets_recover_a_simulated_truth(grown):
    fit = nc.ConditionalLogit.from_network("log1p(degree) + log1p(age) + fof", grown).fit()
    assert (abs(fit.params - [0.8, -0.5, 2]) < 3 * fit.bse).all()
    assert "whole" in str(fit.summary()) and "sampled" not in str(fit.summary())
