"""What a fitted rate expects: of the waits between events, of another period, and of each pair."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.choices.offered import candidates_at
from netchoice.choices.selection import select_choices
from netchoice.data.blocks import design_of
from netchoice.data.factory import features_like
from netchoice.data.network import Options
from netchoice.data.rates import RateData, select_events
from netchoice.families.base import Fit
from netchoice.inference.evaluation import warn_if_fitted
from netchoice.inference.prediction import ranked
from netchoice.network import TemporalNetwork


def _fitness(fit: Any, data: Any) -> Array | None:
    return fit.family.fitness_of(data.catalogue)


def rescaled_waits(fit: Fit) -> pd.Series:
    """See `RateResults.rescaled_waits`."""
    data: Any = fit.data
    rate = data.rate()
    waits = rate.waits(fit.params, _fitness(fit, data))[0, :-1]
    # An event at the very start had no wait.
    own = rate.times > data.period[0]
    times = data.edges["time"].drop_duplicates()
    return pd.Series(waits[own], pd.Index(times[own]), name="wait")


def evaluate(fit: Fit, network: TemporalNetwork | None, start: Any, stop: Any) -> pd.Series:
    """See `RateResults.evaluate`."""
    data: Any = fit.data
    is_empty = False
    if not (network is None and start is None and stop is None):
        catalogue, spec = features_like(data, network)
        events, period = select_events(catalogue, spec.among, start, stop, may_be_empty=True)
        if is_empty := not len(events.edges):
            # The integral needs one event, of any time, as an example of the terms.
            events = replace(events, edges=select_choices(catalogue, spec.among).edges[-1:])
        data = RateData(catalogue, events, spec, Options(False, fit.family.by_node), period=period)
    if start is not None and not is_empty:
        warn_if_fitted(fit.data, data)
    point, integral = data.rate().given(fit.params, fitness := _fitness(fit, data), False)
    llf = point.value + (0 if fitness is None else np.log(fitness[data.sets.target]).sum())
    nobs, llf = (0, -integral.total) if is_empty else (len(data.size), llf)
    return pd.Series(
        {"nobs": nobs, "expected": integral.total, "llf": llf, "exposure": data.info.exposure}
    )


def top_k(
    fit: Any, source: Any, time: Any, k: int | None, network: TemporalNetwork | None
) -> pd.DataFrame:
    """See `RateResults.top_k`."""
    catalogue, spec = features_like(fit.data, network)
    table, ends, evaluator = candidates_at(catalogue, source, time, spec)
    rate = np.empty(0)
    if len(table):
        x = design_of(spec.utility, evaluator, ends, len(table))
        rate = np.exp(spec.utility.log_weights(x, fit.params)[0])
    if (fitness := fit.family.fitness_of(catalogue)) is not None:
        rate = rate * fitness[catalogue.network.nodes.index.get_indexer(table["target"])]
    return ranked(table, "rate", rate, k)
