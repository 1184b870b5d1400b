"""Likelihood ratios under a fit's errors, by Rao and Scott's second-order correction.

Where the model's own errors are wrong, a likelihood ratio is a sum of chi-squares with weights, the
*design effects*: how many times larger the tested variances are than the model says. See Rao and
Scott, "On chi-squared tests for multiway contingency tables with cell proportions estimated from
survey data".
"""

from __future__ import annotations

import numpy as np
from scipy import stats
from statsmodels.tools.sm_exceptions import InvalidTestWarning

from netchoice._types import Array
from netchoice._warn import warn
from netchoice.families.base import Fit
from netchoice.optimize.covariance import variance_ratios

#: A statistic below this is the rounding of 0.
NO_GAIN = 1e-7


def design_effects(fit: Fit, tested: Array, df: int) -> Array:
    """The `df` design effects of a test on the combinations of parameters in the rows of `tested`.

    If the rows span more than `df` directions, the test is on some of those, and gets the largest
    effects. If they span fewer, as with an infinite estimate, the remaining effects are 1.
    """
    if not fit.covariance.corrects_ratios:
        return np.ones(df)
    model, errors = tested @ fit.estimate.covariance @ tested.T, fit.covariance.jointly(tested)
    if not (np.isfinite(model).all() and np.isfinite(errors).all()):
        # A fit that did not converge can lack a covariance, and has a warning of its own.
        return np.ones(df)
    largest = np.maximum(variance_ratios(errors, model)[0][::-1][:df], 0)
    return np.append(largest, np.ones(df - len(largest)))


def ratio_pvalue(fit: Fit, statistic: float, effects: Array, on_boundary: bool) -> float:
    """The tail of a likelihood ratio with these design `effects`.

    Where the null is on a boundary, it is mixed with the tail for one degree of freedom fewer.
    That is exact for one parameter on a boundary, and an upper bound for several.
    """
    if statistic < NO_GAIN:
        return 1.0
    tail = _tail(fit, statistic, effects)
    return (tail + _tail(fit, statistic, np.sort(effects)[1:])) / 2 if on_boundary else tail


def critical_root(fit: Fit, a: int, alpha: float) -> float:
    """The root of the likelihood ratio at which a value of parameter `a` is rejected."""
    (effect,) = design_effects(fit, np.eye(len(fit.estimate.params))[[a]], 1)
    df = _denominator_df(fit)
    quantile = stats.norm.isf(alpha / 2) if df is None else stats.t.isf(alpha / 2, df)
    return float(quantile * np.sqrt(effect))


def warn_if_uncorrected(fit: Fit) -> None:
    """Warn that the ratios of a fit from an older file do not follow its robust errors."""
    if not fit.covariance.corrects_ratios and fit.covariance.cov_type != "nonrobust":
        message = (
            "This fit was saved before likelihood ratios followed robust and clustered errors, so "
            "they ignore its errors. Fit the model again."
        )
        warn(message, InvalidTestWarning)


def _denominator_df(fit: Fit) -> float | None:
    return fit.covariance.df if fit.covariance.corrects_ratios else None


def _tail(fit: Fit, statistic: float, effects: Array) -> float:
    """Satterthwaite's approximation: the scaled chi-square with the same mean and variance."""
    if not effects.any():
        return 0.0
    df, mean = effects.sum() ** 2 / (effects @ effects), effects.sum()
    if (denominator := _denominator_df(fit)) is None:
        return float(stats.chi2.sf(statistic * df / mean, df))
    return float(stats.f.sf(statistic / mean, df, denominator))
