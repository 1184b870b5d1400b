"""What a fitted rate expects: of the waits between events, of another period, and of each pair."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from netchoice._arguments import TimeLike
from netchoice.data.candidates_at_time import candidates_at
from netchoice.data.events import SumOptions
from netchoice.data.factory import features_like
from netchoice.data.rates import RateData, of_rate, select_events
from netchoice.data.selection import select_choices
from netchoice.families.base import Fit
from netchoice.inference.evaluation import warn_if_fitted
from netchoice.inference.prediction import factors_in, ranked
from netchoice.network import TemporalNetwork
from netchoice.sums.design import design_of


def rescaled_waits(fit: Fit) -> pd.Series:
    """See `RateResults.rescaled_waits`."""
    data = of_rate(fit.data)
    rate = data.likelihood(factors=fit.family.factors(data))
    waits = rate.waits(fit.coefficients)[0, :-1]
    # An event at the very start had no wait.
    waited = rate.times > data.period[0]
    times = data.edges["time"].drop_duplicates()
    return pd.Series(waits[waited], pd.Index(times[waited]), name="wait")


def evaluate(
    fit: Fit, network: TemporalNetwork | None, start: TimeLike, stop: TimeLike
) -> pd.Series:
    """See `RateResults.evaluate`."""
    if network is None and start is None and stop is None:
        data, is_empty = of_rate(fit.data), False
    else:
        catalogue, spec = features_like(fit.data, network)
        events, period = select_events(catalogue, spec.among, start, stop, may_be_empty=True)
        if is_empty := not len(events.edges):
            # The integral needs one event, of any time, as an example of the terms.
            events = replace(events, edges=select_choices(catalogue, spec.among).edges[-1:])
        data = RateData(catalogue, events, spec, SumOptions.like(fit.data.roles), period=period)
    if start is not None and not is_empty:
        warn_if_fitted(fit.data, data)
    point, integral = data.likelihood().given(fit.coefficients, fit.family.factors(data), False)
    nobs, llf = (0, -integral.total) if is_empty else (len(data), point.value)
    return pd.Series(
        {"nobs": nobs, "expected": integral.total, "llf": llf, "exposure": data.info.exposure}
    )


def top_k(
    fit: Fit, source: Hashable, time: TimeLike, k: int | None, network: TemporalNetwork | None
) -> pd.DataFrame:
    """See `RateResults.top_k`."""
    catalogue, spec = features_like(fit.data, network)
    table, ends, evaluator = candidates_at(catalogue, source, time, spec)
    rate = np.empty(0)
    if len(table):
        x = design_of(spec.utility, evaluator, ends, len(table))
        rate = np.exp(spec.utility.log_weights(x, fit.coefficients)[0])
    rate = rate * factors_in(fit, table, source)
    return ranked(table, "rate", rate, k)
