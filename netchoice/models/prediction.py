"""The probabilities of candidates: the rows of a table, or one chooser's at one time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special, stats

from netchoice._checks import check_count, checked_alpha
from netchoice._types import Array
from netchoice.choices.pairs import named_by_end
from netchoice.choices.table import candidates_at
from netchoice.features.catalogue import Catalogue
from netchoice.formula.expression import Expression
from netchoice.formula.linear import NamedColumns
from netchoice.formula.process import BoundProcess
from netchoice.models.disk_data import DiskData
from netchoice.models.network_data import NetworkData
from netchoice.models.pieces import is_on_disk, open_table
from netchoice.models.provenance import edges_of_table
from netchoice.models.refits import has_data
from netchoice.models.table_data import Roles, TableData, with_response, with_roles
from netchoice.network import TemporalNetwork
from netchoice.network.temporal import checked_network

if TYPE_CHECKING:
    from netchoice.models.base import ChoiceModel
    from netchoice.models.results import ChoiceResults


def table_for(model: ChoiceModel, table: Any, scored: bool, **given: Any) -> TableData | DiskData:
    """A model's own table, or a new one with the model's columns unless others are `given`."""
    if unknown := set(given) - {"groups", "offset", "node", "chosen", "freq_weights"}:
        raise TypeError(f"Unexpected keyword argument {unknown.pop()!r}.")
    if isinstance(table, TemporalNetwork):
        raise TypeError("This takes a table, as from build_choices. For a network, use fit.top_k.")
    if table is None:
        if given:
            raise ValueError(f"{next(iter(given))}= describes a new table, so pass that too.")
        if not isinstance(model.choices, TableData | DiskData):
            raise ValueError(
                "An exact fit has no table. Pass one from build_choices, or use fit.top_k for "
                "one chooser."
            )
        return model.choices
    utility, own = model.processes[0].utility, model.roles
    if on_disk := is_on_disk(table):
        table = open_table(table)
    elif isinstance(utility, NamedColumns):
        frame = pd.DataFrame(table)
        if isinstance(table, np.ndarray | list) and frame.shape[1] == len(utility.names):
            frame.columns = utility.names
        table = frame.rename(columns=str)
    held = getattr(table, "attrs", {}).get("netchoice", {}).get("choice", model.facts.choice)
    if held != model.facts.choice:
        raise ValueError(
            f"This table holds choices of the {held}, and the fit is of choice="
            f"{model.facts.choice!r}. Build it with that option."
        )
    if held == "pair" and not on_disk and any(name not in table for name in utility.columns):
        raise ValueError("This fit sums over the ends of a pair: use evaluate on the network.")
    wanted: dict[str, Any] = {"groups": own.groups, "offset": own.offset}
    wanted["node"] = own.node if getattr(model, "node_effects", None) else None
    if scored:
        weighted = own.frequency is not None and own.frequency in getattr(table, "columns", table)
        wanted |= {"chosen": own.chosen, "frequency": own.frequency if weighted else None}
        given["frequency"] = given.pop("freq_weights", None)
    for role, name in wanted.items():
        if given.get(role) is not None:
            wanted[role] = given[role]
        elif name == f"<{role}>":
            raise ValueError(
                f"The model was given {role}= as values, so give those for these rows."
            )
        elif role == "chosen" and not on_disk:
            table = with_response(table, name, {})
    if on_disk:
        return DiskData(
            table, Roles(wanted.pop("chosen", None), **wanted), model.processes, learn=False
        )
    frame, names = with_roles(table, **wanted)
    names.setdefault("chosen", None)
    return TableData(frame, Roles(**names), model.processes, learn=False)


def fitness_of(fitness: pd.Series | None, ids: pd.Index) -> Array | None:
    """A node that the fit never saw has the mean fitness."""
    if fitness is None:
        return None
    if not ids.isin(fitness.index).any():
        raise ValueError("None of these nodes has an effect in the fit: are the ids of one type?")
    return fitness.reindex(ids).fillna(fitness.attrs["mean"]).to_numpy()


def fitness_by_id(fit: ChoiceResults) -> pd.Series | None:
    """The fitnesses that predictions use."""
    table = fit.solution.node_effects
    if table is None:
        return None
    fitness = pd.Series(fit.solution.fitness, table.index)
    fitness.attrs["mean"] = fitness[np.isfinite(table["fitness"])].mean()
    return fitness


def row_log_p(
    model: ChoiceModel, params: Array, fitness: pd.Series | None, table: Any, **given: Any
) -> Any:
    """The log-probability of each row of a table, labelled as the table is."""
    data = table_for(model, table, False, **given)
    log_p = _log_p(model, data, params, fitness)
    labelled = model._labelled if table is None else not isinstance(table, np.ndarray | list)
    return pd.Series(log_p, data.row_index) if labelled else log_p


def _log_p(
    model: ChoiceModel, data: TableData | DiskData, params: Array, fitness: pd.Series | None
) -> Array:
    log_p = np.empty(data.size.sum())
    pieces = data.parts.map(model._row_log_p, params, fitness_of(fitness, data.node_ids))
    log_p[data.order] = np.concatenate(list(pieces))
    return log_p


@dataclass(frozen=True)
class Prediction:
    """Probabilities with delta-method standard errors."""

    predicted: Array
    se: Array
    index: pd.Index
    _se_of_logit: Array

    @property
    def predicted_mean(self) -> Array:
        """Another name for `predicted`."""
        return self.predicted

    @property
    def se_mean(self) -> Array:
        """Another name for `se`."""
        return self.se

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Intervals, made on the logit scale so that they stay between 0 and 1."""
        margin = stats.norm.isf(checked_alpha(alpha) / 2) * self._se_of_logit
        return special.expit(special.logit(self.predicted)[:, None] + np.outer(margin, [-1, 1]))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns ``predicted``, ``se``, ``ci_lower`` and ``ci_upper``."""
        lower, upper = self.conf_int(alpha).T
        columns = {"predicted": self.predicted, "se": self.se, "ci_lower": lower, "ci_upper": upper}
        return pd.DataFrame(columns, self.index)


def get_prediction(fit: ChoiceResults, table: Any, **given: Any) -> Prediction:
    """See `ChoiceResults.get_prediction`."""
    if fit.node_effects is not None:
        raise NotImplementedError("Intervals for probabilities do not allow for node effects.")
    if fit.solution.positions is not None:
        raise NotImplementedError("Intervals for probabilities do not allow for the positions.")
    model, params = fit.model, fit.finite_params
    data = table_for(model, table, False, **given)
    log_p = _log_p(model, data, params, None)
    # Slopes by central differences along uncorrelated directions, which suits every utility.
    sd = np.sqrt(abs(fit.spread.matrix.diagonal()))
    sd[sd == 0] = 1.0
    variances, axes = np.linalg.eigh(fit.spread.matrix / sd / sd[:, None])
    variance, step = np.zeros(len(log_p)), 1e-4
    for weight, axis in zip(variances, step * sd * axes.T, strict=True):
        if abs(weight) > 1e-14:
            up, down = (_log_p(model, data, params + sign * axis, None) for sign in (1, -1))
            with np.errstate(invalid="ignore"):
                variance += weight * np.where(up == down, 0.0, (up - down) / (2 * step)) ** 2
    p = np.minimum(np.exp(log_p), 1.0)
    with np.errstate(all="ignore"):
        relative = np.sqrt(variance)
        return Prediction(p, p * relative, data.row_index, np.where(p < 1, relative / (1 - p), 0))


def network_for(model: ChoiceModel, network: TemporalNetwork | None) -> Catalogue:
    """The features of the given network, or else of the model's own."""
    if network is None:
        if not isinstance(model.choices, NetworkData):
            raise ValueError("This fit was made on a table, so pass the network too.")
        network = model.choices.network
    catalogue = Catalogue(checked_network(network).for_choice(model.facts.choice), model.registered)
    for name in (name for process in model.processes for name in process.columns):
        if name not in catalogue.names:
            raise ValueError(
                f"The model uses the column {name!r}, which is no feature of the network. Define "
                "it with register_feature, or work on a table that has it."
            )
    if model.roles.offset is not None and model.roles.offset != "sampling_offset":
        raise ValueError("The model has an offset that the network does not: work on a table.")
    if has_data(model) and not isinstance(model.choices, NetworkData):
        edges_of_table(model, catalogue)
    return catalogue


def processes_for(model: ChoiceModel, catalogue: Catalogue) -> list[BoundProcess]:
    """The model's processes, with the condition under which its table was built."""
    first = model.processes[0]
    if model.facts.among is None or first.among is not None:
        return model.processes
    return [replace(first, among=Expression(model.facts.among, catalogue.names, {}))]


def top_k(
    fit: ChoiceResults, source: Any, time: Any, k: int | None, network: TemporalNetwork | None
) -> pd.DataFrame:
    """See `ChoiceResults.top_k`."""
    catalogue = network_for(fit.model, network)
    processes = processes_for(fit.model, catalogue)
    table = candidates_at(catalogue, source, time, [n for p in processes for n in p.columns])
    if len(processes) == 1 and (among := processes[0].among) is not None:
        table = table[among.holds({name: table[name].array for name in table}, len(table))]
    log_p = np.empty(0)
    if len(table):
        roles = Roles(None, "<groups>", node="target")
        data = TableData(table.assign(**{"<groups>": 0}), roles, processes, learn=False)
        log_p = _log_p(fit.model, data, fit.solution.estimate.params, fitness_by_id(fit))
    table = named_by_end(table)
    table.insert(list(table).index("target") + 1, "probability", np.exp(log_p))
    table = table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)
    return table if k is None else table.head(check_count(k, "k"))
