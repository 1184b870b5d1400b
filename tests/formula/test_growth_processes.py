"""Each named process is recovered from a network that it grew."""

import io

import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulators import random_network

import netchoice as nc
from netchoice.formula import specs

exact, grow = nc.ConditionalLogit.from_network, nc.simulate.grow

rng = np.random.default_rng(0)
NODES = pd.DataFrame(rng.normal(size=(400, 2)), columns=["x", "y"]).assign(
    team=rng.choice(list("abc"), 400), fitness=rng.gamma(2, 0.5, 400)
)
OMEGA = pd.DataFrame([[0, -1, 0.5], [-2, 0, -0.5], [1, -1.5, 0]], list("abc"), list("abc"))
BLOCKS = {
    f"omega(source_team, team)[{i} -> {j}]": OMEGA.loc[i, j] for i in OMEGA for j in OMEGA if i != j
}
THETA = {"theta(degree)[0]": -1, "theta(degree)[2-4]": 1, "theta(degree)[5+]": 0.5}
PA = {"log_degree": 0.8, "has_degree": 0.5}

PROCESSES = {
    "preferential": (specs.preferential_attachment(), PA),
    "nonparametric": (specs.nonparametric_attachment([0, 1, 2, 5]), THETA),
    "fof": (specs.fof_attachment(), {"log_fof_count": 1, "fof": 1.5}),
    "latent": (specs.latent_space("x", "y"), {"norm(absdiff_x, absdiff_y)": -1.5}),
    "blocks": (specs.block_model("team"), BLOCKS),
    "homophily": (specs.homophily("team"), {"same_team": 1.2}),
}


def assert_recovered(fit, truth, precision=0.2):
    assert list(fit.params.index) == list(truth) and fit.converged
    assert (abs(fit.params - pd.Series(truth)) < 3.5 * fit.bse).all()
    assert fit.bse.max() < precision


@pytest.fixture(scope="module", params=PROCESSES)
def grown(request):
    spec, truth = PROCESSES[request.param]
    net = grow(spec, truth, nodes=NODES[:250], edges=3000, seed=0)
    return spec, truth, net, exact(spec, net).fit()


def test_parameters_are_recovered(grown):
    assert_recovered(grown[3], grown[1])


def test_a_process_is_a_class_of_a_mixture(grown):
    spec, _, net, fit = grown
    model = nc.MixtureLogit.from_network({"own": spec, "any": specs.uniform_attachment()}, net)
    assert model.loglike([*fit.params, 1, 0]) == pytest.approx(fit.llf)
    assert model.loglike([*fit.params, 0, 1]) == pytest.approx(fit.llnull)


def test_a_process_fits_a_table_and_survives_saving(grown):
    spec, _, net, fit = grown
    table = nc.build_choices(
        net, fit.model.choices.spec.processes[0].columns, start=2000, stop=2300
    )
    tabled = nc.ConditionalLogit.from_formula(spec + "np.sin(target)", table)
    whole = exact(spec + "np.sin(target)", net, start=2000, stop=2300)
    params = np.linspace(-1, 1, whole.nparams)
    assert tabled.loglike(params) == pytest.approx(whole.loglike(params))
    fit.save(file := io.BytesIO())
    loaded = nc.load(io.BytesIO(file.getvalue()))
    assert_allclose(loaded.predict(table), fit.predict(table))
    assert loaded.model.loglike(loaded.params) == pytest.approx(fit.llf)


def test_uniform_attachment_shows_no_effect():
    net = grow(specs.uniform_attachment(), nodes=NODES, edges=3000, seed=0)
    assert_recovered(exact("log_degree + fof", net).fit(), {"log_degree": 0, "fof": 0})
    fit = exact(specs.uniform_attachment(), net).fit()
    assert fit.df_model == 0 and fit.llf == pytest.approx(fit.llnull)


def test_closure_counts_the_choices_outside_it():
    net = grow(specs.triadic_closure(), nodes=1000, m=4, directed=False, seed=0)
    fit = exact(specs.triadic_closure(), net, start=2).fit()
    # Only each newcomer's first edge has no friend of a friend to go to.
    assert fit.dropped["not among fof"] == 995 and fit.nobs == 3 * 995
    assert "not among fof: 995" in " ".join(str(fit.summary()).split())
    assert_recovered(exact(specs.pa_among_fof(), net, start=2).fit(), {"log_degree": 0})


def test_attachment_among_friends_of_friends_is_recovered():
    truth = {"log_degree": 0.8}
    net = grow(specs.pa_among_fof(), truth, nodes=1000, m=4, directed=False, seed=0)
    assert_recovered(exact(specs.pa_among_fof(), net).fit(), truth, 0.05)


@pytest.mark.parametrize("effects", ["gamma", "fixed"])
def test_fitness_is_recovered(effects):
    spec = specs.node_fitness(effects)
    fit = exact(spec, grow(spec, nodes=NODES, fitness="fitness", edges=12_000, seed=0)).fit()
    assert fit.node_effects["fitness"].corr(NODES["fitness"]) > 0.95
    if effects == "gamma":
        assert fit.fitness_shape == pytest.approx(2, rel=0.25)


def test_attachment_with_fitness_is_recovered():
    spec, truth = specs.pa_with_fitness(), {"log_degree": 0.5, "has_degree": 0.5}
    fit = exact(spec, grow(spec, truth, nodes=NODES, fitness="fitness", edges=12_000, seed=0)).fit()
    assert_recovered(fit, truth)
    assert fit.node_effects["fitness"].corr(NODES["fitness"]) > 0.9


def test_attachment_needs_no_degree_of_zero():
    net = nc.simulate.rp_model(1000, 1, 0, seed=0)
    fit = exact(specs.preferential_attachment(), net, start=1).fit()
    assert_recovered(fit, {"log_degree": 1}, 0.05)
    fit.save(file := io.BytesIO())
    assert nc.load(io.BytesIO(file.getvalue())).model.loglike(fit.params) == pytest.approx(fit.llf)


def test_rare_and_unchosen_degrees():
    net = grow("log_degree + has_degree", PA, nodes=300, m=2, seed=0)
    late = grow("I(degree == 2)", {"I(degree == 2)[T.True]": -99}, nodes=300, m=1, seed=0)
    with pytest.warns(nc.BoundaryWarning):
        fit = exact(specs.nonparametric_attachment(), late).fit()
    assert list(fit.params.index) == ["theta(degree)[0]", "theta(degree)[2+]"]
    assert fit.status.tolist() == ["estimated", "boundary"] and fit.params.iloc[1] == -np.inf
    # Degrees beyond those of the fit belong to its last bin.
    early = exact(specs.nonparametric_attachment([0, 1, 2, 4, 8, 16, 32, 999]), net, stop=60).fit()
    last = int(early.params.index[-1].removeprefix("theta(degree)[").removesuffix("+]"))
    top = early.top_k(0, 1000, k=None).query("degree >= @last")
    assert top["degree"].max() >= 2 * last and top["probability"].nunique() == 1


def test_the_reference_degree_is_the_first_that_occurs():
    net = nc.simulate.rp_model(2000, 1, 0, seed=0)
    fit = exact(specs.nonparametric_attachment(), net, start=1).fit()
    own = [f"theta(degree)[{d}]" for d in (5, 6, 7)]
    assert list(fit.params.index[:4]) == [*own, "theta(degree)[8-11]"]
    assert (abs(fit.params[own] - np.log([5 / 4, 6 / 4, 7 / 4])) < 3.5 * fit.bse[own]).all()


@pytest.mark.parametrize("column", ["team", "the club"])
def test_blocks_and_distances_match_a_loop(column):
    edges, options = random_network(0, n_edges=80)
    table = oracle.long_table(edges, ["x", "source_x"], **options)
    nodes = options["nodes"].assign(**{"the club": np.arange(13) % 3, "y": np.arange(13) / 5})
    net = nc.TemporalNetwork(edges, nodes=nodes, ties="simultaneous")
    i, j = (nodes.loc[table[end]].reset_index() for end in ("source", "target"))

    model = exact(specs.block_model(column), net)
    params = pd.Series(np.linspace(-1, 1, model.nparams), model.exog_names)
    omega = specs.block_matrix(params)
    utility = [omega.loc[str(a), str(b)] for a, b in zip(i[column], j[column], strict=True)]
    assert (np.diag(omega) == 0).all()
    distance = np.hypot(i["x"] - j["x"], i["y"] - j["y"])
    latent = exact(specs.latent_space("x", "y"), net)
    for u, llf in ((utility, model.loglike(params)), (-distance, latent.loglike([-1]))):
        log_p = oracle.logit(np.array(u)[:, None], table["chosen"], table["choice"], [1])[0]
        assert llf == pytest.approx(log_p.sum())


def test_omega_as_a_matrix():
    assert_allclose(specs.block_matrix(pd.Series({"fof": 3.0, **BLOCKS})), OMEGA)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (specs.latent_space, "LatentSpaceLogit"),
        (lambda: specs.nonparametric_attachment([2, 1]), "rise"),
        (lambda: specs.nonparametric_attachment([0.5]), "whole"),
        (lambda: specs.block_matrix(pd.Series(PA)), "block_model"),
    ],
)
def test_bad_specs(make, message):
    with pytest.raises(ValueError, match=message):
        make()
