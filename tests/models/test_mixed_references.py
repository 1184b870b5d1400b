"""Random effects and smooths, against fits by glmmTMB, mgcv, xlogit and fine quadrature."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
from mixed import NETWORKS, data_of, model_of


@pytest.fixture
def references(public_data):
    return json.loads(Path("mixed/reference.json").read_text())


def test_no_reference_fit_is_left_out(references):
    assert set(references) == {*NETWORKS, "electricity"}


@pytest.mark.parametrize("name", NETWORKS)
def test_reference_fit(references, name):
    expected, fit = references[name], model_of(name, data_of(name)).fit(cov_type="nonrobust")
    assert_allclose((fit.params - expected["params"]) / fit.bse, 0, atol=expected["within"])
    if "bse" in expected:
        assert_allclose(fit.bse[: len(expected["bse"])], expected["bse"], rtol=0.03)
        assert fit.llf == pytest.approx(expected["llf"], abs=0.05)
    for term, smooth in expected.get("smooths", {}).items():
        curve = fit.smooth(term, smooth["at"])
        assert_allclose(
            (curve["estimate"] - smooth["estimate"]) / smooth["bse"], 0, atol=expected["within"]
        )
        # Ours allow for the estimate of the smoothness, and those of mgcv do not.
        assert (curve["bse"] / smooth["bse"]).between(0.99, 1.1).all()
        assert fit.edf[term] == pytest.approx(smooth["edf"], abs=0.1)


def test_electricity(references):
    """xlogit's 600 draws are up to a standard error from where more draws lead."""
    fit = model_of("electricity", data_of("electricity")).fit()
    assert_allclose((fit.params - references["electricity"]["params"]) / fit.bse, 0, atol=1.1)
    finest = replace(fit.model.family, level=3).objective(fit.model.choices)(fit.solution.params)
    step = np.linalg.solve(finest.information, finest.score)
    assert_allclose(step / fit.bse, 0, atol=0.1)
