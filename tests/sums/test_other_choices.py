"""Who acts, which tie is dropped, which pair links, and classes of choosers."""

import io

import numpy as np
import pandas as pd
import pytest
from event_simulators import TRUTH, collaborations, friendships, messages
from scipy.special import logsumexp

import netchoice as nc
from netchoice.cli import main
from netchoice.sums.pairs import relations
from netchoice.sums.pairs import sets as pairs

exact = nc.ConditionalLogit.from_network


@pytest.fixture(scope="module")
def networks():
    directed = friendships(0)
    return {"source": directed, "target": directed, "removal": directed, "pair": collaborations(0)}


@pytest.fixture(scope="module")
def small():
    directed = friendships(1, n=25, n_events=500)
    return {"source": directed, "removal": directed, "pair": collaborations(1, 30, 120)}


def formula_of(choice):
    return " + ".join(TRUTH[choice])


@pytest.mark.parametrize("choice", TRUTH)
def test_known_parameters_are_recovered(networks, choice):
    fit = exact(formula_of(choice), networks[choice], choice=choice).fit()
    truth = pd.Series(TRUTH[choice])
    assert (fit.bse < abs(truth) / 5).all()
    assert (abs(fit.params - truth) < 3.3 * fit.bse).all()


def test_two_classes_of_choosers_are_recovered():
    loyal = np.arange(150) % 3 == 0
    net = messages(0, lambda i, t: (-0.3, 3.0) if loyal[i] else (0.8, 0.5))
    classes = {"a": "x + repeat", "b": "x + repeat"}
    fit = nc.MixtureLogit.from_network(classes, net, by="source").fit()
    truth = pd.Series([-0.3, 3.0, 0.8, 0.5, 1 / 3, 2 / 3], fit.params.index)
    assert (fit.bse < 0.15).all()
    assert (abs(fit.params - truth) < 3.3 * fit.bse).all()
    posterior = fit.model.posterior(fit.params).sort_index()
    assert ((posterior["a"] > 0.5) == loyal).mean() > 0.95

    table = nc.build_choices(net, ["x", "repeat"])
    by_class = []
    for name in classes:
        utility = table[["x", "repeat"]] @ fit.params[[f"{name}:x", f"{name}:repeat"]].to_numpy()
        log_p = utility - np.log(np.exp(utility).groupby(table["choice"]).transform("sum"))
        by_chooser = (log_p * table["chosen"]).groupby(table["source"]).sum()
        by_class.append(by_chooser + np.log(fit.params[f"share[{name}]"]))
    assert fit.llf == pytest.approx(logsumexp(by_class, axis=0).sum())
    expected = np.exp(by_class - logsumexp(by_class, axis=0)).T
    np.testing.assert_allclose(posterior, expected, atol=1e-9)


@pytest.mark.parametrize("choice", ["source", "removal"])
def test_a_table_gives_the_exact_fit_and_remembers_its_choice(small, choice):
    net, names = small[choice], ["x", "since_sent", "window(degree, 60)"]
    names += ["reciprocal", "since_repeat", "same_x"] * (choice == "removal")
    fit = exact(formula_of(choice), net, choice=choice).fit()
    table = nc.build_choices(net, names, choice=choice)
    other = nc.ConditionalLogit.from_formula(formula_of(choice), table).fit()
    np.testing.assert_allclose(other.params, fit.params, atol=1e-6)
    pd.testing.assert_series_equal(other.evaluate(net), fit.evaluate(), rtol=1e-6)


def test_a_table_of_pairs_names_both_ends(small):
    net = small["pair"]
    fit = exact("log1p(degree):fof + C(x) + same_x", net, choice="pair", among="degree > 0").fit()
    table = nc.build_choices(
        net, ["degree", "fof", "x", "same_x"], choice="pair", among="degree > 0"
    )
    assert (table[["source_degree", "target_degree"]] > 0).all(axis=None)
    terms = [f"I(1 * (source_x == {x}) + (target_x == {x}))" for x in (1, 2)]
    terms += ["I((log1p(source_degree) + log1p(target_degree)) * fof)", "same_x"]
    other = nc.ConditionalLogit.from_formula(" + ".join(terms), table).fit()
    np.testing.assert_allclose(other.params, fit.params, atol=1e-6)
    np.testing.assert_allclose(other.bse, fit.bse, atol=1e-6)
    assert (other.n_candidates, other.llnull) == (fit.n_candidates, pytest.approx(fit.llnull))
    with pytest.raises(ValueError, match="'degree' is not a known column"):
        nc.ConditionalLogit.from_formula("log1p(degree)", table)


def test_a_sample_of_pairs_is_part_of_the_whole_table(small):
    whole = nc.build_choices(small["pair"], ["degree", "fof"], choice="pair")
    negatives = nc.Stratified({"fof": 3}, rest=4)
    sample = nc.build_choices(small["pair"], ["degree", "fof"], choice="pair", negatives=negatives)
    assert len(sample.merge(whole.drop(columns="sampling_offset"))) == len(sample) < len(whole)
    stands_for = np.exp(sample["sampling_offset"]).groupby([sample["choice"], sample["fof"]]).sum()
    np.testing.assert_allclose(stands_for, whole.groupby(["choice", "fof"]).size())
    assert (sample.groupby("choice")["chosen"].sum() == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("choice", ["source", "removal", "pair"])
def test_a_saved_fit_evaluates_and_predicts_its_own_choice(small, choice):
    net, file = small[choice], io.BytesIO()
    fit = exact(formula_of(choice), net, choice=choice).fit()
    fit.save(file)
    loaded = nc.load(io.BytesIO(file.getvalue()))
    assert "The choice is which" in str(loaded.summary())
    assert loaded.evaluate()["llf"] == loaded.evaluate(net)["llf"] == pytest.approx(fit.llf)

    event = fit.model.choices.edges.iloc[-5]
    chooser = event["source"] if choice == "removal" else None
    top = loaded.top_k(chooser, event["time"], k=None)
    chosen = top["target"] == event["target"]
    if choice == "pair":
        chosen &= top["source"] == event["source"]
    assert top["probability"].sum() == pytest.approx(1)
    expected = np.exp(np.asarray(fit.model.loglikeobs(fit.params))[-5])
    assert top.loc[chosen, "probability"].item() == pytest.approx(expected)


def test_the_partners_of_one_node_are_its_share_of_all_pairs(small):
    fit = exact(formula_of("pair"), small["pair"], choice="pair").fit()
    every = fit.top_k(None, 100, k=None).query("source == 7 or target == 7")
    share = every["probability"].set_axis(every["source"] + every["target"] - 7)
    own = fit.top_k(7, 100, k=None).set_index("target")["probability"]
    np.testing.assert_allclose(own, share[own.index] / share.sum())


@pytest.mark.parametrize("choice", ["source", "removal", "pair"])
def test_a_mixture_takes_every_choice(small, choice):
    net, params = small[choice], list(TRUTH[choice].values())
    mixture = nc.MixtureLogit.from_network({"a": formula_of(choice), "b": "1"}, net, choice=choice)
    alone = exact(formula_of(choice), net, choice=choice)
    p = [np.exp(alone.loglikeobs(own)) for own in (params, np.zeros(len(params)))]
    assert mixture.loglike([*params, 0.3, 0.7]) == pytest.approx(
        np.log([0.3, 0.7] @ np.array(p)).sum()
    )


@pytest.mark.parametrize("choice", ["source", "removal"])
def test_node_effects_are_those_of_the_table(small, choice):
    fit = exact("out_degree", small[choice], choice=choice, node_effects="gamma").fit()
    table = nc.build_choices(small[choice], ["out_degree"], choice=choice)
    other = nc.ConditionalLogit.from_formula("out_degree", table, node_effects="gamma").fit()
    assert (fit.llf, *fit.params) == pytest.approx((other.llf, *other.params), abs=1e-5)


def test_ends_that_are_no_choices_are_counted():
    rows = [(1, 2, 1, 5), (1, 3, 1, 4), (1, 4, 1, None), (2, 1, 2, 2), (3, 1, 2, 4), (1, 5, 5, 9)]
    edges = pd.DataFrame(rows, columns=["source", "target", "time", "end"])
    nodes = pd.DataFrame({"left": [4]}, pd.Index([3], name="node"))
    net = nc.TemporalNetwork(edges, nodes=nodes, end="end", departure="left", ties="simultaneous")
    table = nc.build_choices(net, ["degree"], choice="removal")
    assert table[["time", "target", "chosen", "degree"]].to_numpy().tolist() == [
        [5, 2, 1, 1],
        [5, 4, 0, 1],
        [9, 4, 0, 1],
        [9, 5, 1, 1],
    ]
    assert table.attrs["netchoice"]["dropped"] == {
        "has not ended": 1,
        "ended as it started": 1,
        "ended with a departure or after it": 2,
    }


def test_pairs_that_look_alike_share_a_row(networks, monkeypatch):
    monkeypatch.setattr(pairs, "MAX_ROWS_AT_ONCE", 2000)
    model = exact("degree + fof", networks["pair"], choice="pair", start=1100)
    assert model.choices.info.n_candidates / model.nobs > 18_000
    with pytest.raises(ValueError, match=r"2,000 rows at one time\. A table"):
        nc.build_choices(networks["pair"], ["fof"], choice="pair", negatives=5)
    with pytest.raises(ValueError, match=r"2,000 rows at one time\. Rows are needed by"):
        exact("since_sent:fof", networks["pair"], choice="pair")
    monkeypatch.setattr(relations, "MAX_PATHS", 10**3)
    with pytest.raises(ValueError, match="limit of 1,000 two-paths"):
        exact("fof", networks["pair"], choice="pair")


def test_a_feature_of_both_ends_must_be_symmetric(small, register_feature):
    register_feature("apart", lambda x, source_x: abs(x - source_x))
    register_feature("above", lambda x, source_x: x > source_x)
    own, ours = (exact(name, small["pair"], choice="pair").fit() for name in ("apart", "absdiff_x"))
    assert own.llf == pytest.approx(ours.llf)
    with pytest.raises(ValueError, match="'above' changes when the two ends swap"):
        exact("above", small["pair"], choice="pair")


def test_similarity_has_the_range_of_every_listed_node():
    edges = pd.DataFrame({"source": [1, 2, 3], "target": [2, 3, 1], "time": [1, 2, 3]})
    nodes = pd.DataFrame({"x": [0, 1, 2, 10]}, pd.Index([1, 2, 3, 4], name="node"))
    table = nc.build_choices(nc.TemporalNetwork(edges, nodes=nodes), ["sim_x"])
    assert table["sim_x"].tolist() == pytest.approx([0.8, 0.9])


def test_the_command_takes_a_choice(small, tmp_path, capsys):
    net = small["removal"]
    net.edges.to_csv(edges := tmp_path / "edges.csv", index=False)
    net.nodes.to_csv(nodes := tmp_path / "nodes.csv")
    flags = f"--nodes {nodes} --end end --departure departure --choice removal --format csv"
    assert main(["fit", str(edges), "reciprocal", *flags.split()]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out))["estimate"]
    assert printed.item() == pytest.approx(
        exact("reciprocal", net, choice="removal").fit().params.item()
    )


@pytest.mark.parametrize(
    ("network", "choice", "formula", "options", "message"),
    [
        ("source", "sender", "degree", {}, "choice= must be one of"),
        ("source", "source", "fof", {}, "'fof' needs a chooser"),
        ("source", "source", "window(repeat_count, 3)", {}, "repeat_count.* needs a chooser"),
        ("source", "source", "same_x", {}, "'same_x'"),
        ("source", "source", "source_degree", {}, "'source_degree'"),
        ("pair", "source", "degree", {}, "who chose"),
        ("pair", "removal", "degree", {}, "end="),
        ("pair", "pair", "degree:source_x", {}, "'source_x' describes a chooser"),
        ("pair", "pair", "degree", {"node_effects": "gamma"}, "an undirected pair has none"),
        ("pair", "pair", "fof", {"freq_weights": "x"}, "two values of 'x'"),
    ],
)
def test_what_a_choice_lacks_is_refused(small, network, choice, formula, options, message):
    with pytest.raises(ValueError, match=message):
        exact(formula, small[network], choice=choice, **options)


def test_nobody_is_known_to_drop_an_undirected_edge(small):
    net = nc.TemporalNetwork(small["removal"].edges, end="end", directed=False, chooser="source")
    with pytest.raises(ValueError, match="needs a directed network"):
        exact("degree", net, choice="removal")


@pytest.mark.parametrize("term", ["window(degree, 30)", "decay(fof_count, half_life='7')"])
def test_a_memory_of_dated_edges_needs_a_unit(small, term):
    net = nc.TemporalNetwork(small["source"].edges, end=None, repeats=True, date_format="unix")
    with pytest.raises(ValueError, match="needs a unit"):
        exact(term, net)
