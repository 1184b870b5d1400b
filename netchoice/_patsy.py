"""Every use of what patsy does not make public. A test fails if any of it changes."""

from typing import Any

import numpy as np
from patsy import bs
from patsy.builtins import C

from netchoice._types import Array, State

#: What ``C()`` returns: the labels as ``data``, with their ``contrast`` and ``levels``.
CategoricalBox: Any = type(C([]))


def unboxed(result: Any) -> Any:
    """The values of a term, whether or not ``C()`` has wrapped them."""
    return result.data if isinstance(result, CategoricalBox) else result


def transform_class(function: Any) -> Any:
    """The class behind a stateful transform such as ``center``; None for any other function."""
    return getattr(function, "__patsy_stateful_transform__", None)


#: The class behind ``bs``.
PatsysSpline: Any = transform_class(bs)


def learnt_by(transform: Any) -> State:
    """The attributes in which a transform keeps its means or knots. They can be set too."""
    return vars(transform)


def knots_of(spline: object) -> tuple[Array, int]:
    """The sorted knots that ``bs`` has learnt, and its order, which is its degree plus 1."""
    return np.sort(learnt_by(spline)["_all_knots"]), int(learnt_by(spline)["_degree"]) + 1


def add_moments(standardize: Any, n: int, mean: Array, squares: Array) -> None:
    """Teach ``standardize`` `n` more rows by their mean and sum of squared deviations.

    This is the pairwise update of Chan, Golub and LeVeque.
    """
    transform, before = standardize, standardize.current_n
    if not before:
        transform.current_mean = transform.current_M2 = 0.0
    shift, transform.current_n = mean - transform.current_mean, before + n
    transform.current_M2 += squares + shift**2 * before * n / transform.current_n
    transform.current_mean += shift * n / transform.current_n
