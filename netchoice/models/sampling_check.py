"""Did sampling the candidates move the estimates? The same choices, fitted again."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from netchoice._warn import warn
from netchoice.choices.sampling import Stratified
from netchoice.choices.selection import select_choices
from netchoice.choices.table import MAX_ROWS, TableBuilder
from netchoice.models import prediction
from netchoice.models.choice_data import ChoiceData
from netchoice.models.network_data import NetworkData, Options
from netchoice.models.provenance import own_edges
from netchoice.models.table_data import Roles, TableData
from netchoice.network import TemporalNetwork

if TYPE_CHECKING:
    from netchoice.models.results import ChoiceResults


def check_sampling(
    fit: ChoiceResults,
    network: TemporalNetwork,
    negatives: int | Stratified | None,
    seed: Any,
    scope: Any,
) -> pd.DataFrame:
    """See `ChoiceResults.check_sampling`."""
    model, table = fit.model, fit.model.choices
    if not model.facts.sampling:
        raise ValueError("This fit used whole choice sets, so sampling did not change it.")
    catalogue = prediction.network_for(model, network)
    (process,) = processes = prediction.processes_for(model, catalogue)

    edges = own_edges(model, catalogue)
    everything, order = select_choices(catalogue), np.argsort(edges)
    selection = everything.keep(np.isin(everything.edges, edges), "not in the table")
    frequency = None if table.frequency is None else table.frequency[order]

    choices: ChoiceData
    if negatives is None:
        options = Options(frequency, by_node=fit.node_effects is not None)
        choices = NetworkData(catalogue, selection, options, processes, learn=False)
    else:
        builder = TableBuilder(
            catalogue, selection, process.columns, negatives, process.among, None, seed, scope
        )
        builder.check_size(MAX_ROWS)
        roles = Roles("chosen", "choice", node="target")
        choices = TableData(builder.table(), roles, processes, learn=False)
        choices.frequency = frequency
    refit = model.on(choices)._solve(fit.solution.constraints, None, frequency).estimate
    if not refit.converged:
        warn("The refit did not converge.", ConvergenceWarning)
    columns = {"sampled": fit.params, "bse": fit.bse, "refit": refit.limit[: model.nparams]}
    result = pd.DataFrame(columns, model.exog_names)
    result["drift"] = (result["refit"] - result["sampled"]) / result["bse"]
    return result
