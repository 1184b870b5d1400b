"""Every use of what statsmodels does not make public. A test fails if any of it changes."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pandas as pd
from statsmodels import formula
from statsmodels.base import wrapper
from statsmodels.base.model import LikelihoodModel, LikelihoodModelResults

from netchoice._arguments import PathOrFile
from netchoice._types import Array


def set_names(model: LikelihoodModel, response: str, names: list[str], labelled: bool) -> None:
    """Give a model statsmodels' record of names, which needs no rows."""
    endog = pd.Series([], name=response, dtype=float)
    exog = pd.DataFrame(columns=names, dtype=float)
    if not labelled:
        endog, exog = endog.to_numpy(), exog.to_numpy(float)
    model.data = model._handle_data(endog, exog, "none", False)
    model.data.xnames, model.data.ynames = list(names), response
    model.k_constant, model._data_attr, model._init_keys = 0, [], []


def set_llf(results: LikelihoodModelResults, llf: float) -> None:
    """Keep statsmodels from computing the log-likelihood again."""
    results._cache = {"llf": llf}


@contextmanager
def patsy_engine() -> Iterator[None]:
    """Have statsmodels read our terms as patsy's, whichever engine the user has set."""
    # Before version 0.15 there is no other.
    options = getattr(formula, "options", SimpleNamespace(formula_engine="patsy"))
    engine, options.formula_engine = options.formula_engine, "patsy"
    try:
        yield
    finally:
        options.formula_engine = engine


class _NoPValue(float):
    """NaN that is at or above every level, which is what stargazer asks before it gives stars."""

    def __ge__(self, level: object) -> bool:
        return True


class _PValues(pd.Series):
    def __getitem__(self, key: object) -> object:
        value = super().__getitem__(key)
        return _NoPValue(value) if isinstance(value, float) and np.isnan(value) else value


class ChoiceResultsWrapper(wrapper.ResultsWrapper):
    """Labels a fit's arrays with the names of its parameters."""

    _wrap_attrs: ClassVar = {
        **dict.fromkeys(["params", "finite_params", "bse", "tvalues"], "columns"),
        "normalized_cov_params": "cov",
    }
    _wrap_methods: ClassVar = {"conf_int": "columns"}

    @property
    def pvalues(self) -> pd.Series | Array:
        """The two-sided p-value of each estimate; NaN if it has none."""
        values = self._results.model.data.wrap_output(self._results.pvalues, "columns")
        return _PValues(values) if isinstance(values, pd.Series) and values.hasnans else values

    def save(self, fname: PathOrFile, remove_data: bool = False) -> None:
        """See `ChoiceResults.save`."""
        self._results.save(fname, remove_data)

    def __reduce__(self) -> tuple[object, ...]:
        return self._results.__reduce__()

    def cov_params(self, *args: object, **kwargs: object) -> pd.DataFrame | Array:
        """The covariance of the estimates, or of linear combinations of them."""
        matrix = self._results.cov_params(*args, **kwargs)
        return matrix if args or kwargs else self._results.model.data.wrap_output(matrix, "cov")
