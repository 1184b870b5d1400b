"""Layers, the columns of an event and separate groups, against plain loops."""

import copy

import numpy as np
import pandas as pd
import pytest
from effects_oracle import COUNTS, Memory, State, World
from effects_oracle import shift as plain_shift
from event_simulators import messages
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulators import METHODS, on_method

import netchoice as nc
from netchoice.features.participation_shifts import SHIFTS

exact = nc.ConditionalLogit.from_network
MEMORIES = {"{}": Memory(), "window({}, 3)": Memory(window=3), "decay({}, 2)": Memory(half_life=2)}
WORLDS = {"seed": st.integers(0, 10**6), "ordered": st.booleans()}


def rows_by_edge(net, names, choice="target"):
    table, events = nc.build_choices(net, names, choice=choice), net.for_choice(choice)
    return table.assign(row=events.edges.index[events.timeline.is_choice][table["choice"]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choice", "kind"),
    [
        ("target", "directed"),
        ("target", "undirected"),
        ("target", "bipartite"),
        ("source", "bipartite"),
        ("pair", "directed"),
    ],
)
@settings(max_examples=3)
@given(**WORLDS, lives=st.booleans())
def test_counts_in_a_layer_are_those_of_its_edges_alone(choice, kind, seed, ordered, lives):
    world, rng = World(seed, kind, True, ordered, lives), np.random.default_rng(seed)
    assume(choices := world.choices(choice))
    # Other times, some of them between those of the network, and nodes that it may leave out.
    friends = [
        e._replace(source=int(rng.choice(world.sources)), time=e.time - rng.integers(3) / 8)
        for e in world.rows
    ]
    layers = {"friend": pd.DataFrame(friends).drop(columns="row"), "light": "w < 2"}
    counts = [name for name in COUNTS if choice != "source" or name in ("degree", "out_degree")]
    names = {
        form.format(f"on({name}, {layer!r})"): (COUNTS[name][0], layer, memory)
        for name in counts
        for layer in layers
        for form, memory in MEMORIES.items()
    }
    names["weighted(on(degree, 'friend'), 'w')"] = (
        COUNTS["degree"][0],
        "friend",
        Memory(weighted=True),
    )
    mixed = ["on(fof_count, 'light', 'friend')"] * (choice != "source")
    table = rows_by_edge(world.network(layers=layers), [*names, *mixed], choice)
    for row, own in table.groupby("row"):
        state = choices[row][0]
        states = {
            "friend": State(world, [e for e in friends if e.source != e.target], (state.time, -1)),
            "light": copy.copy(state),
        }
        states["light"].live = [e for e in state.live if e.w < 2]
        states["light"].between = {}
        pairs = list(zip(own.get("source", own["target"]), own["target"], strict=True))
        for name, (count, layer, memory) in names.items():
            assert_allclose(
                own[name],
                [count(states[layer], *p, memory) for p in pairs],
                atol=1e-12,
                err_msg=name,
            )
        for name in mixed:
            legs = [
                sum(
                    bool(
                        states["light"].edges(i, k, Memory())
                        and states["friend"].edges(k, j, Memory())
                    )
                    for k in world.ids
                )
                for i, j in pairs
            ]
            assert own[name].tolist() == legs


@pytest.fixture(scope="module")
def signed():
    net, rng = messages(0, lambda i, t: [0.4, 2.0], n=30, n_events=600), np.random.default_rng(0)
    edges = net.edges.assign(
        rating=rng.integers(-2, 4, 600), kind=rng.choice(["call", "text"], 600)
    )
    friends = pd.DataFrame(rng.integers(30, size=(150, 2)), columns=["source", "target"])
    layers = {
        "distrust": "rating < 0",
        "friend": friends.assign(time=rng.random(150) * 600),
        "kin": friends[:40],
    }
    return edges, {
        "nodes": net.nodes.assign(room=np.arange(30) % 3),
        "repeats": True,
        "layers": layers,
    }


LAYERED = (
    "on(fof, 'distrust') + log1p(decay(on(degree, 'friend'), 50)) + on(repeat, 'kin')"
    " + window(distinct(on(degree, 'distrust')), 100) + on(fof, 'friend', None) + x:C(event_kind)"
)


@pytest.mark.parametrize("method", METHODS)
def test_exact_fits_are_those_of_the_table(signed, method, tmp_path):
    net = nc.TemporalNetwork(signed[0], **signed[1])
    fit = on_method(method, exact, LAYERED, net).fit()
    table = nc.build_choices(net, fit.model.choices.spec.columns)
    assert (table.query("chosen == 1")["event_kind"].to_numpy() == signed[0]["kind"]).all()
    assert_allclose(
        fit.params, nc.ConditionalLogit.from_formula(LAYERED, table).fit().params, rtol=1e-6
    )
    fit.save(tmp_path / "fit")
    assert nc.load(tmp_path / "fit").evaluate()["llf"] == pytest.approx(fit.llf)


@pytest.mark.parametrize("within", [None, "room"])
def test_a_simulation_sees_what_its_table_has(signed, within):
    (edges, options), seen = signed, []
    names = (
        nc.Process(LAYERED)
        .bind(nc.features.catalogue.Catalogue(nc.TemporalNetwork(edges, **options)).names, {})
        .columns
    )
    names = [name for name in names if name != "event_kind"] + [
        "event_rating",
        "total_edges",
        "shift('AB-XY')",
        "shift('AB-BA')",
        "on(degree, 'distrust')",
    ]

    def spy(*columns):
        seen.append(
            pd.DataFrame(np.transpose(columns), columns=["time", "source", "target", *names])
        )
        return np.zeros(len(columns[0]))

    formula = f"spy(time, source, target, {', '.join(names)})"
    net = nc.simulate.grow(
        formula,
        {formula: 1},
        edges=edges.drop(columns="target")[:150],
        within=within,
        seed=0,
        **options,
    )
    table = nc.build_choices(net, names)
    assert table["choice"].nunique() == 150
    last = pd.concat(seen).drop_duplicates(["time", "source", "target"], keep="last")
    both = table[["time", "source", "target"]].astype(float).merge(last, how="left")
    assert_allclose(both[names], table[names].astype(float), atol=1e-12)


@pytest.mark.parametrize("choice", ["target", "source", "pair"])
def test_one_kind_of_event_is_modelled_while_all_shape_the_features(signed, choice):
    net = nc.TemporalNetwork(
        signed[0].assign(time=signed[0]["time"] // 4), ties="simultaneous", **signed[1]
    )
    calls = (net.edges["kind"] == "call") * 1
    fit = exact("log1p(degree)", net, choice=choice, among="event_kind == 'call' and x < 2").fit()
    same = exact("log1p(degree)", net, choice=choice, among="x < 2", freq_weights=calls).fit()
    assert (fit.nobs, fit.llf, fit.evaluate(net)["llf"]) == pytest.approx(
        (same.nobs, same.llf, same.llf)
    )
    own = nc.EventRate.from_network("1", net, choice=choice, among="event_kind == 'call'").fit()
    assert np.exp(own.params.item()) * own.exposure == pytest.approx(calls.sum())
    with pytest.raises(ValueError, match=r"'kind' differs between edges.*ties='random'"):
        exact("degree:C(event_kind)", net, choice=choice)


@pytest.mark.parametrize("choice", ["target", "source", "pair", "rate"])
def test_groups_in_one_model_are_their_own_networks(choice):
    rooms = [
        messages(seed, lambda i, t: [0.4, 1.0], n=n, n_events=120)
        for seed, n in enumerate([6, 9, 14])
    ]
    edges = pd.concat(
        [net.edges.add([100 * g, 100 * g, 0]) for g, net in enumerate(rooms)], ignore_index=True
    )
    nodes = pd.concat(
        [net.nodes.assign(room=g).rename(lambda i, g=g: i + 100 * g) for g, net in enumerate(rooms)]
    )
    formula = "log1p(degree) + x:total_edges" + " + shift('AB-XY') + shift('AB-BA') + fof" * (
        choice != "source"
    )

    def model(edges, nodes, **options):
        net = nc.TemporalNetwork(
            edges.assign(time=edges["time"] * 1.5),
            nodes=nodes,
            repeats=True,
            ties="simultaneous",
            **options,
        )
        return (
            nc.EventRate.from_network(formula, net)
            if choice == "rate"
            else exact(formula, net, choice=choice)
        )

    whole = model(edges, nodes, within="room")
    params = np.linspace(-0.3, 0.002, whole.nparams)
    assert whole.loglike(params) == pytest.approx(
        sum(model(net.edges, net.nodes).loglike(params) for net in rooms)
    )
    if choice != "source":
        drawn = whole.fit().simulate(0).edges
        assert (drawn["source"] // 100 == drawn["target"] // 100).all()


@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
def test_a_shift_follows_the_last_edge_of_its_own_group(seed):
    world = World(seed, "directed", True, True)
    choices = {
        row: own
        for row, own in world.choices("target").items()
        if len({world.g[k] for k in own[1]}) == 1
    }
    assume(choices)
    table = rows_by_edge(world.network(within="g"), [f"shift({name!r})" for name in SHIFTS])
    assert set(table["row"]) == set(choices)
    for _, own in table.iterrows():
        state, i, j = copy.copy(choices[own["row"]][0]), own["source"], own["target"]
        state.before = [
            e for e in state.before if world.g[e.source] == world.g[e.target] == world.g[i]
        ]
        assert world.g[i] == world.g[j]
        assert [own[f"shift({name!r})"] for name in SHIFTS] == [
            plain_shift(name, state, i, j) for name in SHIFTS
        ]


def test_a_layer_is_the_same_from_a_frame_a_network_or_a_file(signed, tmp_path):
    edges, options = signed
    friends = options["layers"]["friend"].assign(
        end=lambda own: (own["time"] + 200).where(own.index % 2 == 0)
    )
    edges.to_csv(tmp_path / "edges.csv", index=False)
    friends.rename(columns=str.upper).to_csv(tmp_path / "friends.csv", sep=";", index=False)
    given = [
        friends,
        nc.TemporalNetwork(friends, end="end", repeats=True),
        str(tmp_path / "friends.csv"),
    ]
    nets = [
        nc.read_network(tmp_path / "edges.csv", repeats=True, layers={"f": own}) for own in given
    ]
    tables = [nc.build_choices(net, ["on(degree, 'f')", "on(fof_count, 'f')"]) for net in nets]
    assert tables[0].iloc[:, -1].any()
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0])


TIES = pd.DataFrame({"source": [1], "target": [2], "time": [3]})


@pytest.mark.parametrize(
    ("options", "formula", "message"),
    [
        ({"layers": {"f": TIES.assign(target=77)}}, "", "id 77 in the targets of the layer 'f'"),
        ({"layers": {"f": TIES.assign(time="2020-01-02")}}, "", "times of the layer 'f' are dates"),
        (
            {"layers": {"f": TIES.rename(columns={"time": "wave"})}},
            "",
            "no column 'time' in the layer",
        ),
        ({"layers": {"f": TIES.assign(end=1)}}, "", "ends before it starts"),
        ({"layers": {"f": "ratin < 0"}}, "", r"columns \['rating', 'kind'\]"),
        ({"layers": {"f": "rating"}}, "", "must be true or false"),
        ({"layers": [TIES]}, "", "must be a dict"),
        ({"layers": None}, "on(degree, 'f')", "needs a network with layers="),
        ({}, "on(degree, 'frend')", "Did you mean 'friend'"),
        ({}, "on(degree, 'kin', 'kin')", "name one layer"),
        ({}, "on(age, 'kin')", "must be a count"),
        ({}, "window(on(degree, 'kin'), 3)", "the layer 'kin' has none"),
        ({"within": "rom"}, "", "Did you mean 'room'"),
        (
            {"within": "room", "nodes": pd.DataFrame({"room": 1}, range(29))},
            "",
            "missing for 1 nodes, such as 29",
        ),
    ],
)
def test_bad_layers_and_groups_are_refused(signed, options, formula, message):
    with pytest.raises(ValueError, match=message):
        exact(formula, nc.TemporalNetwork(signed[0], **signed[1] | options))
