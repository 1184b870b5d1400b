"""Counts of paths that are kept up to date equal those that are walked afresh."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulators import on_method, random_network

import netchoice as nc
from netchoice.features import running

WALKS = {
    "directed": "fof_count + cyclic + common_sender + common_receiver_count + four_cycle_count",
    "undirected": "fof_count + four_cycle_count",
    "bipartite": "four_cycle_count + four_cycle",
}


@pytest.mark.slow
@settings(max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(list(WALKS)),
    repeats=st.booleans(),
    ties=st.sampled_from(["simultaneous", "ordered"]),
    room=st.sampled_from([1, 2000, 10**6]),
    options=st.sampled_from([{}, {"start": 20}]),
)
def test_running_counts(seed, kind, repeats, ties, room, options):
    edges, given = random_network(
        seed, kind, n_nodes=20, n_edges=250, span=60, repeats=repeats, ties=ties
    )
    arguments = nc.ConditionalLogit.from_network, WALKS[kind], nc.TemporalNetwork(edges, **given)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(running, "VISITS_PER_CANDIDATE", -1)
        patch.setattr(running, "MAX_COUNTS", room)
        dense, listed = (on_method(method, *arguments, **options) for method in ("dense", "listed"))
    assert len(dense.choices.method.builder.method.running.numbers)
    params = np.random.default_rng(seed).normal(size=len(dense.exog_names)) / 10
    assert_allclose(dense.score_obs(params), listed.score_obs(params), atol=1e-9)
