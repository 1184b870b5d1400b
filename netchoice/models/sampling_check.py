"""Did sampling the candidates move the estimates? The same choices, fitted again."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from netchoice.choices.sampling import Stratified
from netchoice.choices.selection import Selection, select_choices
from netchoice.choices.table import MAX_ROWS, TableBuilder
from netchoice.features.catalogue import Catalogue
from netchoice.features.view import View
from netchoice.models import prediction
from netchoice.models.choice_data import ChoiceData
from netchoice.models.network_data import NetworkData, Options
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

    chosen = table.chosen_rows(["choice", "target", *process.columns])
    if "choice" not in chosen or not chosen["choice"].is_unique:
        raise ValueError("The table's column 'choice' must be as build_choices made it.")
    order = np.argsort(chosen["choice"].to_numpy())
    selection = _same_choices(catalogue, chosen.iloc[order], process.columns)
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
        warnings.warn("The refit did not converge.", ConvergenceWarning, stacklevel=3)
    columns = {"sampled": fit.params, "bse": fit.bse, "refit": refit.limit[: model.nparams]}
    result = pd.DataFrame(columns, model.exog_names)
    result["drift"] = (result["refit"] - result["sampled"]) / result["bse"]
    return result


def _same_choices(catalogue: Catalogue, chosen: pd.DataFrame, columns: list[str]) -> Selection:
    """The network's choices for these chosen rows, whose `columns` it must reproduce."""
    line = catalogue.network.timeline
    in_table = np.isin(np.arange(catalogue.network.n_choices), chosen["choice"])
    selection = select_choices(catalogue).keep(in_table, "not in the table")
    edges = selection.edges
    if len(edges) != len(chosen):
        raise ValueError(
            "The table has choices that this network lacks. Pass the network that it was built "
            "from, and leave the column 'choice' as build_choices made it."
        )
    view = View(catalogue, [name for name in ("target", *columns) if name in chosen])
    rows = line.source[edges], line.step[edges], np.arange(len(edges) + 1), line.target[edges]
    for name, values in view.rows(*rows).items():
        ours, theirs = np.asarray(values), chosen[name].to_numpy()
        numbers = ours.dtype.kind == theirs.dtype.kind == "f"
        if not (np.allclose if numbers else np.array_equal)(ours, theirs):
            raise ValueError(
                f"The table's column {name!r} is not what this network gives. Pass the network "
                "that it was built from, and transform columns in the formula, not in the table."
            )
    return selection
