"""Exact fits of public networks, against those of a separate implementation."""

import json
from pathlib import Path

import pytest

import netchoice as nc

VIS = {
    "source": "citing",
    "target": "cited",
    "nodes": "vis-papers.csv",
    "arrival": "year",
    "split": {"authors": ";"},
}
MOVIES = {"source": "userId", "target": "movieId", "time": "timestamp", "bipartite": True}
FILES = [
    ("collegemsg", "CollegeMsg.txt.gz", {}),
    ("collegemsg", "out.opsahl-ucsocial", {}),
    ("collegemsg_repeats", "CollegeMsg.txt.gz", {"repeats": True}),
    ("bitcoin_otc", "soc-sign-bitcoinotc.csv.gz", {"time": 3}),
    ("hepph", "cit-HepPh.txt.gz", {"nodes": "cit-HepPh-dates.txt"}),
    ("vis", "vis-citations.csv", VIS),
    ("vis_degree_only", "vis-citations.csv", VIS),
    ("movielens", "movielens-ratings.csv.gz", MOVIES),
]
COLLEGE = "log_degree + has_degree + fof + reciprocal + np.log1p(age)"


@pytest.fixture
def reference(public_data):
    return json.loads(Path("reference.json").read_text())


def assert_reproduces(expected, net):
    fit = nc.ConditionalLogit.from_network(expected["formula"], net).fit(cov_type="nonrobust")
    assert not fit.model.choices.sets.has_rows
    assert (fit.nobs, fit.n_candidates) == (expected["nobs"], expected["candidates"])
    assert fit.llf == pytest.approx(expected["llf"], abs=1e-3)
    assert fit.llnull == pytest.approx(expected["llnull"], abs=1e-3)
    assert fit.params.to_dict() == pytest.approx(expected["params"], abs=1e-6)
    assert fit.bse.to_dict() == pytest.approx(expected["bse"], abs=1e-6)


@pytest.mark.parametrize(("entry", "path", "options"), FILES)
def test_reference_fit(reference, entry, path, options):
    assert_reproduces(reference[entry], nc.read_network(path, ties="simultaneous", **options))


def test_reference_fit_with_tied_minutes(reference, collegemsg_minutes):
    assert_reproduces(reference["collegemsg_minutes"], collegemsg_minutes)


def test_no_reference_fit_is_left_out(reference):
    assert set(reference) == {entry for entry, _, _ in FILES} | {"collegemsg_minutes"}


def test_exact_exponent_of_collegemsg(collegemsg_minutes):
    fit = nc.ConditionalLogit.from_network(COLLEGE, collegemsg_minutes).fit()
    assert fit.params["log_degree"] == pytest.approx(0.8125952, abs=1e-6)


@pytest.mark.parametrize(
    ("negatives", "exponent"),
    [(24, 0.955), (nc.Stratified({"reciprocal": 8, "fof": 8}, rest=8), 0.80)],
)
def test_sampled_exponents_of_collegemsg(collegemsg_minutes, negatives, exponent):
    features = ["log_degree", "has_degree", "fof", "reciprocal", "age"]
    table = nc.build_choices(collegemsg_minutes, features, negatives=negatives, seed=0)
    fit = nc.ConditionalLogit.from_formula(f"chosen ~ {COLLEGE}", table).fit()
    assert fit.params["log_degree"] == pytest.approx(exponent, abs=0.02)


@pytest.mark.parametrize(
    ("entry", "file", "choice"),
    [("vis_lists", 5, "target"), ("vis_member", 5, "member"), ("hepph_lists", 4, "target")],
)
def test_reference_fit_of_lists(public_data, entry, file, choice):
    expected, (_, path, options) = json.loads(Path("lists.json").read_text())[entry], FILES[file]
    net = nc.read_network(path, **options)
    by_list = {"cov_type": "cluster", "cov_kwds": {"use_correction": False}}
    errors = by_list if choice == "member" else {"cov_type": "nonrobust"}
    fit = nc.ConditionalLogit.from_network(expected["formula"], net, choice=choice).fit(**errors)
    assert fit.nobs == expected["nobs"] and f"{expected['lists']:,} lists" in " ".join(
        str(fit.summary()).split()
    )
    assert (fit.llf, fit.llnull) == pytest.approx((expected["llf"], expected["llnull"]), abs=1e-3)
    assert fit.params.to_dict() == pytest.approx(expected["params"], abs=1e-6)
    assert fit.bse.to_dict() == pytest.approx(expected["bse"], abs=1e-6)


@pytest.mark.parametrize("file", [0, 3])
def test_times_cut_to_days_keep_the_estimates(public_data, file):
    _, path, options = FILES[file]
    net, formula = nc.read_network(path, **options), "log_degree + has_degree + fof + reciprocal"
    edges = net.edges[["source", "target", "time"]].sample(frac=1, random_state=0)
    days = nc.TemporalNetwork(edges.assign(time=edges["time"] // 86400))
    true, cut = (nc.ConditionalLogit.from_network(formula, n).fit().params for n in (net, days))
    assert cut["log_degree"] == pytest.approx(true["log_degree"], abs=0.05)
    assert cut["reciprocal"] == pytest.approx(true["reciprocal"], rel=0.04)
