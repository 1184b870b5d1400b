"""Fits under the settings of other libraries, and without a console."""

import sys
import time

import joblib
import pytest
from pandas.testing import assert_frame_equal
from statsmodels import formula

import netchoice as nc
from netchoice._parallel import progress


def test_tests_of_terms_when_statsmodels_uses_formulaic(survey, monkeypatch):
    pytest.importorskip("formulaic")
    if not hasattr(formula, "options"):
        pytest.skip("this statsmodels has only patsy")

    def tests():
        fit = nc.ConditionalLogit.from_formula("cost + mode", survey).fit()
        joint, single = fit.wald_test_terms().table, fit.t_test("cost = 1").summary_frame()
        return joint, single, fit.t_test_pairwise("mode").result_frame

    expected = tests()
    monkeypatch.setattr(formula.options, "formula_engine", "formulaic")
    for found, table in zip(tests(), expected, strict=True):
        assert_frame_equal(found, table)
    assert formula.options.formula_engine == "formulaic"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_multiprocessing_backend_with_a_function_of_our_own(survey):
    def halved(x):
        return x / 2

    fit = nc.ConditionalLogit.from_formula("halved(cost)", survey).fit()
    expected = fit.bootstrap(4, seed=0).draws
    with joblib.parallel_config(backend="multiprocessing"):
        assert_frame_equal(fit.bootstrap(4, seed=0, n_jobs=2).draws, expected)


def test_without_standard_error(survey, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert nc.ConditionalLogit.from_formula("cost", survey).fit().converged
    # Long enough for a bar to show.
    assert len([time.sleep(0.6) for _ in progress(range(2), "Waiting")]) == 2
