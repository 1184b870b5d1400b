"""What a fit says of each smooth: its curve with a band, its degrees of freedom and a test."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from netchoice._checks import checked_alpha, unknown_name
from netchoice.families.base import Fit
from netchoice.formula.smooths import Smooth
from netchoice.optimize.covariance import variance_ratios

#: The values at which a curve is given by default.
N_POINTS = 100
#: A test takes in a further direction if the curve uses more than this much of it.
SLIGHT = 0.05


def smooth_called(fit: Fit, name: str) -> Smooth:
    """Return the smooth of this name, however it is spaced."""
    if not (found := fit.data.spec.utility.smooths):
        raise ValueError("This fit has no smooth. Put a term such as s(age) in its formula.")
    for smooth in found:
        if smooth.term.name.replace(" ", "") == str(name).replace(" ", ""):
            return smooth
    raise unknown_name(name, [smooth.term.name for smooth in found], "smooth")


def curve(fit: Fit, name: str, at: ArrayLike | None, alpha: float) -> pd.DataFrame:
    """See `ChoiceResults.smooth`."""
    smooth, k = smooth_called(fit, name), len(fit.names)
    if at is None:
        values = smooth.spline.grid(N_POINTS)
    else:
        values = pd.Index(at if pd.api.types.is_list_like(at) else [at])
    rows = np.zeros((len(values), k))
    rows[:, smooth.positions] = smooth.spline.transform(values)
    # A curve that runs off to infinity has no values.
    rows[~fit.determines(rows)] = np.nan

    axes = fit.covariance.axes(np.ones(k, bool))
    of_weights = np.broadcast_to(fit.estimate.weights_variance, fit.estimate.covariance.shape)
    variance = axes.variance(axes.directions @ rows.T) + (rows @ of_weights[:k, :k] * rows).sum(1)
    estimate, bse = rows @ fit.params, np.sqrt(variance)
    margin = fit.covariance.reference.isf(checked_alpha(alpha) / 2) * bse
    columns = {
        "estimate": estimate,
        "bse": bse,
        "lower": estimate - margin,
        "upper": estimate + margin,
    }
    return pd.DataFrame(columns, values.rename(smooth.term.argument))


def tests(fit: Fit, use_f: bool = False) -> pd.DataFrame:
    """See `ChoiceResults.smooth_tests`."""
    rows = {smooth.term.name: _test(fit, smooth, use_f) for smooth in fit.data.spec.utility.smooths}
    return pd.DataFrame.from_dict(rows, "index", columns=["edf", "statistic", "df", "pvalue"])


def _test(fit: Fit, smooth: Smooth, use_f: bool) -> tuple[float, float, int, float]:
    """Make a Wald test in those directions that the penalty leaves to the data.

    Their number is that of Wood, "On p-values for smooth components of an extended generalized
    additive model", rounded up.
    """
    found, place = fit.estimate, smooth.positions
    edf = smooth.spline.size - smooth.is_centred - found.shrinkage[place].sum()
    covariance = found.covariance[place, place]
    if not (fit.is_estimated[place].all() and np.isfinite(covariance).all()):
        return edf, np.nan, 0, np.nan
    penalty = np.broadcast_to(found.penalty, found.covariance.shape)[place, place]
    shrunk, directions = variance_ratios(covariance @ penalty @ covariance, covariance)
    df = max(int(np.ceil((1 - shrunk**2).sum() - SLIGHT)), 1)
    rows = np.zeros((df, len(fit.names)))
    rows[:, place] = np.linalg.pinv(directions).T[:df]
    value = rows @ fit.params
    statistic = float(value @ np.linalg.pinv(fit.covariance.jointly(rows)) @ value)
    if not use_f:
        return edf, statistic, df, stats.chi2.sf(statistic, df)
    df_resid = fit.covariance.df or fit.data.info.nobs - fit.df_model
    return edf, statistic / df, df, stats.f.sf(statistic / df, df, df_resid)
