"""What netchoice assumes of its dependencies' private names.

Each test names the one file to mend when a new version of the dependency fails it.
"""

import numba
import numpy as np
import patsy
import pytest
from statsmodels.base.model import GenericLikelihoodModel, LikelihoodModelResults

from netchoice import _patsy
from netchoice._kernel import inline_kernel, kernel, prefetch
from netchoice.models import _statsmodels

PATSY = "patsy has changed: mend netchoice/_patsy.py"
STATSMODELS = "statsmodels has changed: mend netchoice/models/_statsmodels.py"
NUMBA = "numba has changed: mend netchoice/_kernel.py"
X = np.array([1.0, 2.0, 4.0, 8.0, 9.0, 15.0])


def test_patsy_boxes_labels():
    box = patsy.builtins.C(["a"], contrast=patsy.Sum, levels=["a", "b"])
    assert isinstance(box, _patsy.CategoricalBox), PATSY
    assert vars(box) == {"data": ["a"], "contrast": patsy.Sum, "levels": ["a", "b"]}, PATSY


@pytest.mark.parametrize(
    ("name", "options", "saved"),
    [
        ("center", {}, {"_sum", "_count"}),
        ("standardize", {}, {"current_n", "current_mean", "current_M2"}),
        ("bs", {"df": 4}, {"_degree", "_all_knots"}),
        ("cr", {"df": 3}, {"_name", "_cyclic", "_all_knots", "_constraints"}),
    ],
)
def test_patsy_keeps_what_a_transform_learns_under_the_names_that_saved_fits_hold(
    name, options, saved
):
    kind = _patsy.transform_class(getattr(patsy, name))
    assert kind is not None and _patsy.transform_class(np.log) is None, PATSY
    taught, fresh = kind(), kind()
    taught.memorize_chunk(X, **options)
    taught.memorize_finish()
    assert set(_patsy.learnt_by(taught)) == saved, PATSY
    _patsy.learnt_by(fresh).update(_patsy.learnt_by(taught))
    assert (fresh.transform(X, **options) == getattr(patsy, name)(X, **options)).all(), PATSY


def test_patsy_standardizes_by_the_moments_that_it_is_given():
    transform = _patsy.transform_class(patsy.standardize)()
    for piece in (X[:2, None], X[2:, None]):
        _patsy.add_moments(
            transform, len(piece), piece.mean(axis=0), len(piece) * piece.var(axis=0)
        )
    assert np.allclose(transform.transform(X), patsy.standardize(X)), PATSY


def test_statsmodels_takes_names_and_a_likelihood_without_data():
    assert hasattr(GenericLikelihoodModel, "_handle_data"), STATSMODELS
    model = GenericLikelihoodModel(X)
    _statsmodels.set_names(model, "y", ["a", "b"], labelled=True)
    results = LikelihoodModelResults(model, np.array([1.0, 2.0]), np.eye(2))
    _statsmodels.set_llf(results, -3.0)
    wrapped = _statsmodels.ChoiceResultsWrapper(results)
    assert vars(wrapped).get("_results") is results, STATSMODELS
    assert (model.endog_names, wrapped.llf) == ("y", -3.0), STATSMODELS
    assert dict(wrapped.params) == {"a": 1, "b": 2}, STATSMODELS


@inline_kernel
def last(values):
    prefetch(values, 10**9)
    return values[-1]


@kernel
def twice_last(values):
    return 2 * last(values)


def test_numba_compiles_a_prefetch_without_reference_counts():
    assert last.targetoptions["_nrt"] is False, NUMBA
    try:
        assert twice_last(X) == 30, NUMBA
    except Exception as error:
        pytest.fail(f"{NUMBA}: {error}")


def test_numba_takes_a_kernel_that_another_calls_from_its_twin():
    assert twice_last.py_func(X) == 30 and numba.typeof(last).dispatcher is last.as_callee, NUMBA
