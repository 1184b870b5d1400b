"""Saved fits open in another process, and in every later version."""

import copy
import io
import json
import os
import pickle
import pickletools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import saved_fits
from numpy.testing import assert_allclose
from saved_fits import SAVED, answers, dated, exact

import netchoice as nc
from netchoice.models import serialization as plain
from netchoice.models import storage

REOPEN = """
import json, pathlib, sys
import statsmodels.api as sm
import netchoice as nc
from saved_fits import answers, dated

found = {}
for path in pathlib.Path(sys.argv[1]).glob("*.pickle"):
    fit = sm.load(str(path))
    found[path.stem] = answers(fit), str(fit.summary())
light = nc.load(pathlib.Path(sys.argv[1], "light"))
print(json.dumps([found, light.evaluate(dated("Europe/Paris")).tolist()]))
"""


@pytest.fixture(scope="module")
def fits():
    return saved_fits.portable()


def assert_same(found, expected, name):
    assert found.keys() == expected.keys()
    for key in expected:
        assert_allclose(found[key], expected[key], rtol=1e-7, err_msg=f"{name}: {key}")


@pytest.mark.slow
def test_every_kind_of_fit_works_in_a_new_process(fits, tmp_path, register_feature):
    register_feature("fame", lambda degree, age: np.log1p(degree / (1 + age)))
    fits = {**fits, **saved_fits.with_code(), "feature": exact("fame + fof", dated(None)).fit()}
    for name, fit in fits.items():
        fit.save(tmp_path / f"{name}.pickle")
    fits["transforms"].save(tmp_path / "light", remove_data=True)
    command = [sys.executable, "-W", "error", "-c", REOPEN, tmp_path]
    done = subprocess.run(command, cwd=SAVED.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found, light = json.loads(done.stdout)
    for name, fit in fits.items():
        assert_same(found[name][0], answers(fit), name)
        assert found[name][1] == str(fit.summary())
    assert_allclose(light, fits["transforms"].evaluate())


@pytest.mark.parametrize("version", range(1, storage.FORMAT + 1))
def test_files_of_every_format_open(version):
    folder = SAVED / f"format-{version}"
    expected = json.loads((folder / "answers.json").read_text())
    assert set(expected) == {path.name for path in folder.glob("*.pickle")}
    for name in expected:
        assert_same(answers(nc.load(folder / name)), expected[name], name)


def test_an_old_file_can_be_compared_with_a_new_fit(fits):
    for name in ("sample", "network", "arrays"):
        old = nc.load(SAVED / "format-1" / f"{name}.pickle")
        assert_allclose(nc.compare([old, fits[name]])["weight"], 0.5, rtol=1e-6)


def test_a_file_names_one_function_and_no_class(fits):
    named = []

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            named.append((module, name))
            return dict

    for name, fit in fits.items():
        content = pickle.dumps(fit)
        assert Spy(io.BytesIO(content)).load()["format"] == storage.FORMAT
        # Nor does it hide a pickle inside.
        assert "code" not in [value for _, value, _ in pickletools.genops(content)], name
    assert set(named) == {("netchoice", "_restore")}


# Missing text comes back as NaN, whichever of its markers pandas had given it.
@pytest.mark.filterwarnings("ignore:Mismatched null-like values")
def test_the_data_come_back_whole(fits):
    table = copy.deepcopy(fits["odd table"]).model.choices.frame
    expected = saved_fits.odd_table().astype({"x1": float})
    pd.testing.assert_frame_equal(table, expected, check_dtype=False)
    for name in ("network", "bipartite", "outside"):
        old, new = (fit.model.choices.network for fit in (fits[name], copy.deepcopy(fits[name])))
        pd.testing.assert_frame_equal(new.edges, old.edges)
        assert repr(new) == repr(old) and vars(new).keys() == vars(old).keys()


def test_a_loaded_fit_can_be_refitted_and_saved_again(fits):
    fit = fits["utility"]
    again = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fit))))
    assert_allclose(again.model.fit().params, fit.params)
    assert_allclose(again.bootstrap(2, seed=0).draws, fit.bootstrap(2, seed=0).draws)


def test_without_its_data_a_fit_keeps_its_answers(fits):
    for name, fit in fits.items():
        light = copy.deepcopy(fit)
        light.remove_data()
        light = copy.deepcopy(light)
        assert str(light.summary()) == str(fit.summary()), name
        assert_allclose(light.t_test(np.eye(len(fit.params))).sd.ravel(), fit.bse)
        if name != "members":
            assert list(nc.compare([light, fit])["weight"]) == pytest.approx([0.5, 0.5])
        with pytest.raises(ValueError, match="were removed"):
            light.evaluate()


def test_removing_data_leaves_no_ids_and_spares_other_fits():
    model = exact("log_degree", dated(None))
    fit, other = (model.fit(cov_type="cluster", cov_kwds={"groups": "source"}) for _ in "ab")
    file = io.BytesIO()
    fit.save(file, remove_data=True)
    assert b"n17" in pickle.dumps(fit) and b"n17" not in file.getvalue()
    fit.remove_data()
    assert b"n17" not in pickle.dumps(fit)
    assert_allclose(other.evaluate()["llf"], fit.llf)
    with pytest.raises(ValueError, match="were removed"):
        fit.bootstrap(2)


def test_a_function_from_another_python_can_be_given_again(tmp_path, monkeypatch):
    fit = saved_fits.with_code()["function"]
    fit.save(tmp_path / "fit")
    monkeypatch.setattr(plain, "_PYTHON", [9, 9])
    assert str(nc.load(tmp_path / "fit").summary()) == str(fit.summary())
    with pytest.raises(ValueError, match=r"needs 'damped'.*scope="):
        nc.load(tmp_path / "fit").evaluate()
    again = nc.load(tmp_path / "fit", scope={"damped": lambda x: np.sqrt(x.clip(0, 5))})
    assert_allclose(again.evaluate(), fit.evaluate())


def test_a_failed_save_leaves_the_old_file(fits, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "fit.pickle"
    fits["arrays"].save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*fit\.pickle"):
        fits["network"].save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_other_files_are_refused(fits, monkeypatch):
    whole = pickle.dumps(fits["arrays"])
    others = [pickle.dumps(value) for value in ([1], {"a": 1}, pd.Series([1]))]
    for content in [b"", b"choice,chosen\n1,0\n", b"source,target\n", whole[:-99], *others]:
        with pytest.raises(ValueError, match="not a saved fit"):
            nc.load(io.BytesIO(content))
    monkeypatch.setattr(storage, "FORMAT", 0)
    with pytest.raises(ValueError, match="Upgrade netchoice"):
        nc.load(io.BytesIO(whole))


@pytest.mark.slow
def test_other_kinds_of_fit_come_back_as_they_were():
    for name, fit in saved_fits.named_functions(cov_type="nonrobust").items():
        assert isinstance(fit, nc.ChoiceResults)
        old = nc.load(SAVED / "format-1" / f"{name.replace(' ', '-')}.pickle")
        for again in (copy.deepcopy(fit), old, copy.deepcopy(old)):
            assert type(again.model) is type(fit.model)
            # The first format kept no notes on the input, and its intervals were symmetric.
            own = {
                key: getattr(again.solution, key)
                for key in ("scales", "cautions", "covariance", "notes")
            }
            # A nonlinear search takes its errors one short step before its end, wherever that is.
            assert_allclose(again.bse, fit.bse, rtol=1e-5, err_msg=name)
            info = replace(fit.solution.data.info, notes=again.solution.data.info.notes)
            like = copy.deepcopy(fit)
            like.solution.data.info = info
            like = like.model.results(replace(like.solution, **own))
            shown = [str(own.summary()).split() for own in (again, like)]
            assert shown[0] == shown[1], name
            assert_allclose(again.evaluate(), fit.evaluate(), rtol=1e-6, err_msg=name)


def test_a_ridge_of_the_first_format_keeps_its_advice():
    fit = nc.load(SAVED / "ridge-1.pickle")
    assert "along a ridge" in fit.problems[0] and "maxiter" not in fit.problems[0]
    assert str(fit.summary()).count("Gamma") == 1


def test_pairs_of_the_first_format_still_predict():
    fit = nc.load(SAVED / "pairs-1.pickle")
    assert_allclose(fit.model.loglike(fit.params), -197.2003260300021)
    assert_allclose(fit.top_k(None, 60)["probability"].iloc[0], 0.07942345861971076)
    assert_allclose(fit.evaluate()["mean_reciprocal_rank"], 0.15739475943252038)
