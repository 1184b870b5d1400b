"""The command gives the library's numbers, and says in one line what went wrong."""

import inspect
import io
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import netchoice as nc
from netchoice import cli
from netchoice.cli.messages import in_flags
from netchoice.cli.output import as_csv

ROOT = Path(__file__).parents[2]
FORMULA = "log_degree + has_degree + fof + reciprocal"
FIT = ["fit", "edges.csv", FORMULA]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(ROOT / "data" / "example-messages.csv", tmp_path / "edges.csv")
    shutil.copy(ROOT / "data" / "example-people.csv", tmp_path / "nodes.csv")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(*argv):
        try:
            status = cli.main(argv)
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, out, err.splitlines()

    return run


def strict_json(text):
    return json.loads(text, parse_constant=lambda token: pytest.fail(f"{token} is not JSON"))


def assert_same_fit(result, fit):
    status, out, err = result
    assert status == 0, err
    record = strict_json(out)
    table = pd.DataFrame(record["coefficients"], columns=["term", "estimate", "std_error"])
    assert list(table["term"]) == list(fit.params.index)
    assert_allclose(table.iloc[:, 1:].astype(float).T, [fit.params, fit.bse], rtol=1e-9)
    assert (record["nobs"], record["n_candidates"]) == (fit.nobs, fit.n_candidates)
    assert record["dropped"] == fit.dropped
    assert record["llf"] == pytest.approx(fit.llf, rel=1e-12)


def exact(formula=FORMULA, path="edges.csv", **options):
    return nc.ConditionalLogit.from_network(formula, nc.read_network(path, **options))


def test_text_and_latex_are_the_summary(run):
    summary = exact().fit().summary()
    assert run(*FIT) == (0, f"{summary}\n", [])
    assert run(*FIT, "--format", "latex") == (0, summary.as_latex() + "\n", [])


def test_csv_is_a_tidy_table_with_the_notes_beside_it(run):
    status, out, err = run(*FIT, "--format", "csv")
    fit, table = exact().fit(), pd.read_csv(io.StringIO(out), index_col="term")
    columns = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
    assert status == 0 and list(table) == [*columns, "status"]
    expected = np.column_stack([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()])
    assert_allclose(table[columns], expected, rtol=1e-9)
    assert len(err) == 2 and "clustered by chooser (196)" in err[0]
    assert err[1] == "netchoice: note: Dropped or not modelled: target not yet a candidate: 20."


def test_a_spreadsheet_would_run_no_name():
    table = pd.DataFrame({"term": ["=1+1", "@x"], "estimate": [-0.5, 2.0]})
    assert as_csv(table) == "term,estimate\n'=1+1,-0.5\n'@x,2.0\n"


def test_the_example_files_give_back_their_true_utility(run):
    out = run("fit", "edges.csv", FORMULA + "+ same_team", "--nodes=nodes.csv", "--format=csv")[1]
    table = pd.read_csv(io.StringIO(out))
    assert (abs(table["estimate"] - [0.7, 0.5, 1.0, 2.5, 0.8]) < 3 * table["std_error"]).all()


@pytest.mark.parametrize(
    ("formula", "flags", "options"),
    [
        ("1", "", {}),
        (FORMULA, "--repeats --ties ordered", {"repeats": True, "ties": "ordered"}),
        (FORMULA, "--source target --target source", {"source": "target", "target": "source"}),
        ("degree", "--undirected --chooser newer", {"directed": False, "chooser": "newer"}),
        ("degree", "--bipartite", {"bipartite": True}),
        ("degree", "--no-source", {"source": None}),
        ("degree", "--nodes nodes.csv --no-arrival", {"nodes": "nodes.csv", "arrival": None}),
        ("degree", "--nodes nodes.csv --no-time", {"nodes": "nodes.csv", "time": None}),
        ("age", "--time-unit weeks", {"time_unit": "weeks"}),
        (
            "shared_hobbies",
            "--nodes nodes.csv --split hobbies ;",
            {"nodes": "nodes.csv", "split": {"hobbies": ";"}},
        ),
    ],
)
def test_network_flags_are_the_keywords(run, formula, flags, options):
    result = run("fit", "edges.csv", formula, "--format=json", *flags.split())
    assert_same_fit(result, exact(formula, **options).fit())


def test_every_keyword_has_a_flag(run):
    calls = [nc.read_network, nc.TemporalNetwork, nc.ConditionalLogit.from_network]
    keywords = {name for call in calls for name in inspect.signature(call).parameters}
    keywords -= {"path", "options", "edges", "formula", "network", "eval_env", "client"}
    keywords = keywords - {"max_rows"} | {"max_file_rows"}
    flags = re.findall(r"^  --([\w-]+)", run("fit", "--help")[1], re.MULTILINE)
    assert keywords - {flag.replace("-", "_") for flag in flags} == set()


def test_model_flags_are_the_keywords(run):
    window = {"among": "degree > 0", "start": "2024-03-01", "stop": "2024-10-01"}
    model = nc.ConditionalLogit.from_network("fof", nc.read_network("edges.csv"), **window)
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": ["source", "target"]})
    flags = [f"--{keyword}={value}" for keyword, value in window.items()]
    flags += ["--cluster=source", "--cluster=target", "--format=json"]
    assert_same_fit(run("fit", "edges.csv", "fof", *flags), fit)


@pytest.mark.parametrize("choice", ["pair", "source"])
def test_a_rate_with_layers(run, choice):
    pd.read_csv("edges.csv").iloc[:300].to_csv("early.csv", index=False)
    pd.read_csv("edges.csv").assign(sign=lambda f: f.index % 3 - 1).to_csv(
        "signed.csv", index=False
    )
    formula = "log1p(on(degree, 'early')) + log1p(on(degree, 'bad'))"
    flags = ["--layer", "early", "early.csv", "--layer", "bad", "sign < 0", "--rate"]
    flags += ["--choice", choice] * (choice != "pair")
    result = run("fit", "signed.csv", formula, *flags, "--format", "json")
    net = nc.read_network("signed.csv", layers={"early": "early.csv", "bad": "sign < 0"})
    fit = nc.EventRate.from_network(formula, net, choice=choice).fit()
    assert_same_fit(result, fit)
    assert strict_json(result[1])["exposure"] == pytest.approx(fit.exposure)


def test_node_effects(run):
    net = nc.read_network("edges.csv")
    fit = nc.ConditionalLogit.from_network("fof", net, node_effects="gamma").fit()
    result = run("fit", "edges.csv", "fof", "--node-effects=gamma", "--format=json")
    assert_same_fit(result, fit)
    effects = pd.DataFrame(strict_json(result[1])["node_effects"])
    assert list(effects["node"]) == list(map(str, fit.node_effects.index))
    assert_allclose(effects["fitness"], fit.node_effects["fitness"])


def test_random_slopes(run):
    formula = "log_degree + fof + (log_degree | source)"
    fit = nc.ConditionalLogit.from_network(formula, nc.read_network("edges.csv")).fit()
    result = run("fit", "edges.csv", formula, "--format=json")
    assert_same_fit(result, fit)
    effects = pd.DataFrame(strict_json(result[1])["random_effects"]["source"])
    assert_allclose(effects["log_degree"], fit.random_effects["source"]["log_degree"])


def test_a_smooth_has_a_row_and_a_curve(run):
    formula, name = "fof + s(log1p(degree))", "s(log1p(degree))"
    fit = nc.ConditionalLogit.from_network(formula, nc.read_network("edges.csv")).fit()
    (smooth,) = strict_json(run("fit", "edges.csv", formula, "--format=json")[1])["smooths"]
    assert smooth["edf"] == pytest.approx(fit.edf[name])
    assert_allclose(pd.DataFrame(smooth["curve"])["estimate"], fit.smooth(name)["estimate"])
    table = pd.read_csv(io.StringIO(run("fit", "edges.csv", formula, "--format=csv")[1]))
    assert list(table["term"]) == ["fof", name]


@pytest.mark.parametrize(("flags", "seed"), [([], 0), (["--seed=7"], 7)])
def test_negatives_fit_the_seeded_table(run, flags, seed):
    net = nc.read_network("edges.csv")
    table = nc.build_choices(net, FORMULA.split(" + "), negatives=10, seed=seed)
    fit = nc.ConditionalLogit.from_formula(FORMULA, table).fit()
    assert_same_fit(run(*FIT, "--negatives=10", "--format=json", *flags), fit)


@pytest.mark.parametrize("sampling", [[], ["--negatives=500"]])
@pytest.mark.parametrize("cluster", ["source", "target", "source_team", "team", "2"])
def test_columns_mean_the_same_in_a_sample_that_takes_everyone(run, sampling, cluster):
    edges = pd.read_csv("edges.csv").sample(frac=1, random_state=0)
    edges.insert(2, "weight", np.arange(len(edges)) % 5 + 1)
    edges.to_csv("bare.csv", header=False, index=False)
    net = nc.read_network("bare.csv", time=3, nodes="nodes.csv", arrival=None)
    model = nc.ConditionalLogit.from_network("fof", net, freq_weights=2, start="2024-02-01")
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": 2 if cluster == "2" else cluster})
    flags = ["--time=3", "--nodes=nodes.csv", "--no-arrival"]
    flags += ["--freq-weights=2", "--start=2024-02-01"]
    result = run("fit", "bare.csv", "fof", *flags, *sampling, "--cluster", cluster, "--format=json")
    assert_same_fit(result, fit)
    assert "bare.csv has no header" in result[2][0]


def test_an_infinite_estimate_is_null_with_a_warning_and_a_status(run):
    Path("star.txt").write_text("".join(f"{i} 0 {i}\n" for i in range(1, 9)))
    status, out, err = run("fit", "star.txt", "has_degree", "--format=json")
    (row,) = strict_json(out)["coefficients"]
    assert (row["estimate"], row["std_error"], row["status"]) == (None, None, "boundary")
    assert status == 3 and len(err) == 2
    assert err[1].startswith("netchoice: warning:") and "has_degree = inf" in err[1]


def test_a_fit_that_did_not_converge_is_no_success(run):
    status, out, (line,) = run(*FIT, "--maxiter=1")
    assert status == 3 and "did not converge" in out and "--maxiter" in line


@pytest.mark.parametrize(
    ("argv", "status", "words"),
    [
        ([], 2, "COMMAND"),
        (["fit", "edges.csv"], 2, "FORMULA"),
        ([*FIT, "--format=xml"], 2, "--format"),
        (["fit", "absent.csv", "fof"], 1, "absent.csv: No such file"),
        (["fit", ".", "fof"], 1, "directory"),
        (["fit", "edges.csv", "log_degre"], 1, "Did you mean 'log_degree'?"),
        (["fit", "edges.csv", "fof +"], 1, "Cannot read the formula"),
        ([*FIT, "--nodes=absent.csv"], 1, "absent.csv: No such file"),
        ([*FIT, "--time=when"], 1, "Set --time to one of"),
        ([*FIT, "--undirected"], 1, "--chooser source, or --chooser newer"),
        ([*FIT, "--chooser=newer"], 1, "with --undirected"),
        ([*FIT, "--source-nodes=nodes.csv"], 1, "--source-nodes needs --bipartite"),
        (["fit", "edges.csv", "shared_hobbies", "--nodes=nodes.csv"], 1, "--split hobbies ';'"),
        ([*FIT, "--cluster=sorce"], 1, "Did you mean 'source'?"),
        ([*FIT, *["--cluster=source"] * 3], 1, "at most twice"),
        ([*FIT, "--seed=1", "--ties=simultaneous"], 1, "--seed needs --negatives"),
        ([*FIT, "--negatives=0"], 1, "at least 1"),
        ([*FIT, "--negatives=5", "--seed=-1"], 1, "--seed"),
        ([*FIT, "--negatives=5", "--dense"], 1, "give one"),
        ([*FIT, "--output=absent/table.csv"], 1, "no folder absent"),
        ([*FIT, "--output=."], 1, "regular file"),
    ],
)
def test_errors_take_one_line(run, argv, status, words):
    found, out, (line,) = run(*argv)
    assert (found, out) == (status, "")
    assert line.startswith("netchoice: error: ") and words in line


def test_the_flag_in_an_error_settles_it(run):
    Path("dates.csv").write_text("source,target,time\n1,2,03/04/2020\n3,1,04/05/2020\n")
    assert "--dayfirst or --no-dayfirst for" in run("fit", "dates.csv", "1")[2][0]
    assert run("fit", "dates.csv", "1", "--dayfirst")[0] == 0


def test_flags_can_be_pasted():
    advice = "Set source=1, target='to', time=0. If not, set split={'to': '\\n'}, or end=None."
    flags = "Set --source 1 --target to --time 0. If not, set --split to $'\\n', or --no-end."
    assert in_flags(advice) == flags


@given(st.lists(st.sampled_from(["time=", "sep=", "header=False", "build_choices", " ", "x"])))
def test_quoted_text_is_not_reworded(pieces):
    quoted = repr("".join(pieces))
    assert in_flags(f"An edge's {quoted}: set time=.") == f"An edge's {quoted}: set --time."


@pytest.mark.parametrize(("name", "form"), [("t.CSV", "csv"), ("t.tex", "latex"), ("t", "text")])
def test_output_replaces_a_file_in_the_format_of_its_suffix(run, name, form):
    Path(name).write_text("old")
    Path(name).chmod(0o600)
    assert run(*FIT, "--output", name)[:2] == (0, "")
    assert Path(name).read_text() == run(*FIT, "--format", form)[1]
    assert Path(name).stat().st_mode & 0o777 == 0o600
    assert set(os.listdir()) == {"edges.csv", "nodes.csv", name}


@pytest.mark.parametrize("name", ["edges.csv", "./nodes.csv", "link.csv", "layer.csv"])
def test_output_is_never_an_input(run, name):
    Path("link.csv").symlink_to("edges.csv")
    shutil.copy("edges.csv", "layer.csv")
    before, layers = Path(name).read_bytes(), ["--layer", "a", "x < 0", "--layer", "b", "layer.csv"]
    status, _, (line,) = run(*FIT, "--nodes=nodes.csv", *layers, "--output", name)
    assert status == 1 and "overwrite the input" in line
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [(OSError(28, "No space left"), 1, "t.csv: No space"), (KeyboardInterrupt, 130, "Interrupted")],
)
def test_a_failed_write_leaves_the_old_file(run, monkeypatch, error, status, words):
    def fail(*_):
        raise error

    Path("t.csv").write_text("old")
    monkeypatch.setattr(Path, "replace", fail)
    found, _, err = run(*FIT, "--output=t.csv")
    assert found == status and words in err[-1]
    assert Path("t.csv").read_text() == "old"
    assert set(os.listdir()) == {"edges.csv", "nodes.csv", "t.csv"}


def test_version(run):
    assert run("--version") == (0, f"netchoice {version('netchoice')}\n", [])


@pytest.mark.slow
def test_a_closed_pipe_takes_one_line():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "netchoice", *FIT]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 141 and "pipe was closed" in line
