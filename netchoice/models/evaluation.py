"""How well a fit foretells choices: their likelihood, and the rank of what was chosen."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from netchoice._checks import check_count
from netchoice._parallel import run_in_order
from netchoice._types import Array
from netchoice._warn import warn
from netchoice.choices.selection import select_choices
from netchoice.choices.table import MAX_ROWS, TableBuilder
from netchoice.likelihood.kernels.rows import count_rivals
from netchoice.likelihood.parts import Part
from netchoice.models import prediction
from netchoice.models.choice_data import ChoiceData, checked_frequency
from netchoice.models.network_data import DenseRoadWarning, NetworkData, Options
from netchoice.models.refits import has_data
from netchoice.models.table_data import Roles, TableData
from netchoice.network import TemporalNetwork

if TYPE_CHECKING:
    from netchoice.models.base import ChoiceModel
    from netchoice.models.results import ChoiceResults

#: Log-probabilities this close are a tie.
TIE = 1e-11


def evaluate(
    fit: ChoiceResults,
    data: Any,
    start: Any,
    stop: Any,
    n_candidates: int | None,
    top: int | Sequence[int],
    seed: Any,
    **given: Any,
) -> pd.Series:
    """See `ChoiceResults.evaluate`."""
    model, ranks = fit.model, [check_count(k, "top") for k in np.atleast_1d(top).tolist()]
    if isinstance(data, TemporalNetwork) or (
        data is None and isinstance(model.choices, NetworkData)
    ):
        choices = _of_network(model, data, start, stop, given)
        if start is not None:
            _warn_if_fitted(model, choices)
        if n_candidates is not None:
            return _scores(fit, _sampled(choices, n_candidates, seed), ranks)
        return _scores(fit, choices, ranks)
    if not (start is None and stop is None and n_candidates is None):
        raise ValueError(
            "start=, stop= and n_candidates= need a network: fit.evaluate(network, ...)."
        )
    return _scores(fit, prediction.table_for(model, data, True, **given), ranks)


def _scores(fit: ChoiceResults, choices: ChoiceData, ranks: list[int]) -> pd.Series:
    fitness = prediction.fitness_by_id(fit)
    by_number = None if fitness is None else prediction.fitness_of(fitness, choices.nodes()[1])

    def standings(index: int) -> Array:
        part = choices.parts.build(index)
        log_p = fit.model._row_log_p(part, fit.solution.estimate.params, by_number)
        return _standings(part, log_p, choices.frequency)

    pieces = run_in_order(standings, choices.parts.n_parts, "Evaluating")
    log_p, above, tied, size, count = np.hstack(list(pieces))

    def mean(values: Array) -> float:
        return float(np.average(values, weights=count))

    llf = log_p[count > 0] @ count[count > 0]
    result = {"nobs": count.sum(), "llf": llf, "set_size": mean(size)}
    # A chosen node that ties with others is equally likely to stand in each of their places.
    for k in [1, *ranks]:
        name = "accuracy" if k == 1 else f"top_{k}_accuracy"
        result[name] = mean(np.clip(k - above, 0, tied) / tied)
    harmonic = special.digamma(above + tied + 1) - special.digamma(above + 1)
    return pd.Series({**result, "mean_reciprocal_rank": mean(harmonic / tied)})


def _standings(part: Part, log_p: Array, frequency: Array | None) -> Array:
    """Rows for the chosen's log-probability, rivals above it, ties, set size and count."""
    operator: Any = part.blocks[0].operator
    arrays = [[block.choices, block.set, block.chosen] for block in part.blocks]
    choices, set_of, chosen = np.unique(np.hstack(arrays), axis=1)
    alone = len({block.process for block in part.blocks}) == 1
    live = part.blocks[0].terms.offset > -np.inf if alone else np.ones(len(log_p), bool)
    above, tied = count_rivals(operator.begin, set_of, chosen, log_p, live, TIE)
    count = np.ones(len(choices)) if frequency is None else frequency[choices]
    return np.array([log_p[chosen], above, tied, operator.count(live)[set_of], count])


def _of_network(
    model: ChoiceModel, network: Any, start: Any, stop: Any, given: dict[str, Any]
) -> NetworkData:
    """A network's choices as whole sets, or those of the fit if nothing else is asked for."""
    weights = given.pop("freq_weights", None)
    if given:
        raise TypeError(f"Unexpected keyword argument {next(iter(given))!r} for a network.")
    catalogue = prediction.network_for(model, network)
    processes = prediction.processes_for(model, catalogue)
    own: Any = model.choices if network is None else None
    if own is not None and start is None and stop is None:
        selection, frequency = own.selection, own.frequency
    else:
        selection = select_choices(catalogue, _among(processes), start, stop)
        frequency = None
        if weights is None and own is not None and own.frequency is not None:
            raise ValueError("The fit has freq_weights, so give evaluate those too.")
    with warnings.catch_warnings():
        # Ranks need every candidate, so there is no other road to point to.
        warnings.simplefilter("ignore", DenseRoadWarning)
        options = Options(frequency, dense=True)
        choices = NetworkData(catalogue, selection, options, processes, learn=False)
    if weights is not None:
        choices.frequency = checked_frequency(choices.labels(weights, "freq_weights"))
    return choices


def _among(processes: list[Any]) -> Any:
    """The condition that limits the candidates. Those of a mixture's classes do not."""
    return processes[0].among if len(processes) == 1 else None


def _sampled(whole: NetworkData, n_candidates: int, seed: Any) -> TableData:
    if check_count(n_candidates, "n_candidates") < 2:
        raise ValueError("n_candidates counts the chosen node too, so it must be at least 2.")
    if len(whole.processes) > 1:
        raise ValueError("A mixture is evaluated among all candidates: leave out n_candidates.")
    names, among = whole.processes[0].columns, whole.processes[0].among
    builder = TableBuilder(
        whole.catalogue, whole.selection, names, n_candidates - 1, among, None, seed, {}
    )
    builder.check_size(MAX_ROWS)
    roles = Roles("chosen", "choice", node="target")
    sample = TableData(builder.table(), roles, whole.processes, learn=False)
    sample.frequency = whole.frequency
    return sample


def _warn_if_fitted(model: ChoiceModel, scored: NetworkData) -> None:
    """Warn of choices that the fit has seen, as far as it still knows them."""
    if not has_data(model):
        return
    own: Any = model.choices
    keys = [name for name in ("source", "target", "time") if name in scored.edges]
    fitted = own.edges if isinstance(own, NetworkData) else own.chosen_rows(keys)
    if all(name in fitted for name in keys):
        edges = [pd.MultiIndex.from_frame(frame[keys]) for frame in (scored.edges, fitted)]
        if n_seen := int(edges[0].isin(edges[1]).sum()):
            message = f"{n_seen:,} of these choices are not held out: fit the model with stop=."
            warn(message)
