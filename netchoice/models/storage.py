"""Saved fits. A file is a pickle of one call: ``netchoice._restore(record)``.

The record holds plain values only, under the keys that this module spells out, so no class of
netchoice, pandas or numpy is named in the file. To change a key, raise `FORMAT` and teach
`restore` to bring older records up to date.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from netchoice._files import write_whole
from netchoice.choices.parquet import ParquetTable
from netchoice.choices.selection import Selection
from netchoice.features.catalogue import Catalogue
from netchoice.formula.expression import Expression
from netchoice.formula.factors import Coding
from netchoice.formula.linear import Formula, NamedColumns
from netchoice.formula.nonlinear import Nonlinear, Utility
from netchoice.formula.process import BoundProcess
from netchoice.models.choice_data import ChoiceData, SampleInfo
from netchoice.models.conditional_logit import ConditionalLogit
from netchoice.models.covariance import CovarianceEstimate
from netchoice.models.disk_data import DiskData
from netchoice.models.latent_space import LatentSpaceLogit
from netchoice.models.mixture_logit import MixtureLogit
from netchoice.models.network_data import NetworkData, Options
from netchoice.models.plain import from_plain, to_plain
from netchoice.models.refits import has_data
from netchoice.models.results import ChoiceResults, ChoiceResultsWrapper
from netchoice.models.search import Constraints, Solution
from netchoice.models.table_data import Roles, TableData
from netchoice.network import TemporalNetwork
from netchoice.network.clock import Clock
from netchoice.network.timeline import Timeline
from netchoice.optimize.estimate import Estimate

FORMAT = 1

MODELS: dict[str, Any] = {
    "latent space": LatentSpaceLogit,
    "conditional logit": ConditionalLogit,
    "mixture": MixtureLogit,
}

#: The attributes that are stored for each kind of thing.
KEYS = {
    "conditional logit": "node_effects adjust",
    "latent space": "node_effects prior_sd",
    "mixture": "classes by totals",
    "estimate": "params limit status covariance flat llf n_free converged iterations",
    "solution": "llf df_model fitness node_effects notes positions",
    "constraints": "matrix values",
    "spread": "matrix cov_type description n_groups df",
    "facts": "nobs n_candidates llnull sampling among dropped choice",
    "roles": "chosen groups offset frequency node missing",
    "utility": "expression start positive per_node scaled_with_nodes node_effects age_penalty "
    "linear",
    "selection": "edges dropped",
    "options": "dense by_node",
    "timeline": "source target step time entry birth n_nodes ticks_per_unit directed repeats "
    "end departure pairs",
    "clock": "kind origin tick ticks_per_unit",
    "network": "outside bipartite ties directed repeats chooser notes dropped nodes n_nodes "
    "n_nodes_left_out n_edges n_choices _date_options _step_values _birth_values _has_arrival "
    "_other_columns _departure_values _end_values pairs pair_nodes changes change_nodes "
    "change_ticks extremes",
}


def _fields(thing: Any, kind: str) -> dict[str, Any]:
    return {key: getattr(thing, key) for key in KEYS[kind].split()}


@dataclass(frozen=True)
class Saved:
    """Pickles as the record of a fit."""

    fit: ChoiceResults
    with_data: bool

    def __reduce__(self) -> tuple[Any, ...]:
        fit, model, solution = self.fit, self.fit.model, self.fit.solution
        kind = next(kind for kind, cls in MODELS.items() if isinstance(model, cls))
        with_data = self.with_data and has_data(model)
        content = {
            "kind": kind,
            "model": _fields(model, kind),
            "names": [list(model.exog_names), model.endog_names, model._labelled],
            "processes": [_process_record(process) for process in model.processes],
            "registered": dict(model.registered),
            "fingerprint": model.fingerprint,
            "facts": _fields(model.facts, "facts"),
            "roles": _fields(model.roles, "roles"),
            "solution": _fields(solution, "solution"),
            "estimate": _fields(solution.estimate, "estimate"),
            "constraints": _fields(solution.constraints, "constraints"),
            "spread": _fields(fit.spread, "spread"),
            "clusters": fit.spread.clusters if with_data else [],
            "use_t": fit.use_t,
            "data": _data_record(model.choices) if with_data else None,
        }
        record = {"format": FORMAT, "content": to_plain(content)}
        return sys.modules["netchoice"]._restore, (record,)


def save(fit: ChoiceResults, file: Any, remove_data: bool) -> None:
    """See `ChoiceResults.save`."""
    content = pickle.dumps(Saved(fit, not remove_data), protocol=4)
    if hasattr(file, "write"):
        file.write(content)
    else:
        write_whole(file, content)


def load(file: Any, scope: Mapping[str, Any] | None = None) -> ChoiceResultsWrapper:
    """Open a saved fit. It is a pickle, so open only files that you trust.

    Parameters
    ----------
    file : path or open file
    scope : dict, optional
        Your own functions and features, by their names in the formula. They are stored with
        the fit, but those defined in a script open only in the same version of Python.
    """
    with nullcontext(file) if hasattr(file, "read") else open(os.fspath(file), "rb") as opened:
        try:
            record = _RecordReader(opened).load()
        except (pickle.UnpicklingError, EOFError, ValueError) as error:
            raise ValueError(f"{file} is not a saved fit, or is damaged: {error}.") from None
    if not isinstance(record, dict) or not {"format", "content"} <= set(record):
        raise ValueError(f"{file} is not a saved fit: it holds a {type(record).__name__}.")
    return restore(record, scope)


class _RecordReader(pickle.Unpickler):
    """Reads a file's record without making the fit."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) != ("netchoice", "_restore"):
            raise pickle.UnpicklingError(f"it names {name[:40]!r}")
        return dict


def restore(record: dict[str, Any], scope: Mapping[str, Any] | None = None) -> ChoiceResultsWrapper:
    """The fit that a record describes; `scope` is as in `load`."""
    if record["format"] > FORMAT:
        raise ValueError(
            f"This fit was saved in format {record['format']}, and this version of netchoice "
            f"reads up to {FORMAT}. Upgrade netchoice."
        )
    content = from_plain(record["content"])
    model: Any = object.__new__(MODELS[content["kind"]])
    vars(model).update(content["model"], fingerprint=content["fingerprint"])
    model.processes = [_process(process, scope) for process in content["processes"]]
    model.facts, model.roles = SampleInfo(**content["facts"]), Roles(**content["roles"])
    model.registered = _overridden(content["registered"], scope)
    model._describe(*content["names"])
    if content["data"] is not None:
        vars(model)["_rebuild"] = partial(_data, content["data"], model.roles, model.registered)
    estimate, constraints = Estimate(**content["estimate"]), Constraints(**content["constraints"])
    solution = Solution(estimate, constraints, **content["solution"])
    spread = CovarianceEstimate(**content["spread"], clusters=content["clusters"])
    return ChoiceResultsWrapper(ChoiceResults(model, solution, spread, content["use_t"]))


def _overridden(variables: dict[str, Any], scope: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: (scope or {}).get(name, value) for name, value in variables.items()}


def _process_record(process: BoundProcess) -> dict[str, Any]:
    utility, factors = process.utility, {}
    for code, factor in utility.factors.items():
        coding = factor.coding
        factors[code] = {
            "levels": factor.levels,
            "coding": coding.matrices if isinstance(coding, Coding) else None,
            "contrast": None if isinstance(coding, Coding) else coding,
            "n_columns": factor.n_columns,
            "transforms": [vars(transform) for transform in factor.expression.transforms],
        }
    return {
        "text": utility.text,
        "matrix": isinstance(utility, NamedColumns),
        "utility": _fields(utility.spec, "utility") if isinstance(utility, Nonlinear) else None,
        "among": process.among and process.among.code,
        "columns": process.columns,
        "variables": {k: v for e in process.expressions for k, v in e.variables.items()},
        "factors": factors,
        "margins": utility.margins,
    }


def _process(record: dict[str, Any], given: Mapping[str, Any] | None) -> BoundProcess:
    known, scope = record["columns"], _overridden(record["variables"], given)
    if record["matrix"]:
        return BoundProcess(NamedColumns(known))
    spec = record["utility"]
    utility = (
        Formula(record["text"], known, scope)
        if spec is None
        else Nonlinear(Utility(**spec), known, scope)
    )
    utility.margins = record["margins"]
    for code, learnt in record["factors"].items():
        factor = utility.factors[code]
        factor.levels, factor.n_columns = learnt["levels"], learnt["n_columns"]
        factor.contrast = Coding(learnt["coding"]) if learnt["coding"] else learnt["contrast"]
        for transform, state in zip(
            factor.expression.transforms, learnt["transforms"], strict=False
        ):
            vars(transform).update(state)
    return BoundProcess(utility, record["among"] and Expression(record["among"], known, scope))


def _data_record(data: ChoiceData) -> dict[str, Any]:
    if isinstance(data, TableData):
        return {"table": data.given}
    if isinstance(data, DiskData):
        return {"path": str(data.table.path), "digest": data.table.digest(), "scope": data.scope}
    assert isinstance(data, NetworkData)
    network = data.network.origin
    return {
        "choice": data.network.choice,
        "network": _fields(network, "network"),
        "timeline": _fields(network.timeline, "timeline"),
        "clock": {**_fields(network.clock, "clock"), "dtype": network.clock.dtype.str},
        "no_times": network.clock.times(network._step_values[:0]),
        "source_nodes": network.source_nodes if network.bipartite else None,
        "selection": _fields(data.selection, "selection"),
        "options": {**_fields(data.options, "options"), "frequency": data.frequency},
    }


def _data(
    record: dict[str, Any],
    roles: Roles,
    registered: Mapping[str, Any],
    processes: list[BoundProcess],
) -> ChoiceData:
    if "table" in record:
        return TableData(record["table"], roles, processes, learn=False)
    if "path" in record:
        table = ParquetTable(record["path"])
        if table.digest() != record["digest"]:
            raise ValueError(f"The table at {table.path} is not the one that this fit was made on.")
        return DiskData(table, roles, processes, learn=False, scope=record["scope"])
    network = object.__new__(TemporalNetwork)
    vars(network).update(record["network"], timeline=Timeline(**record["timeline"]))
    clock = {**record["clock"], "dtype": np.dtype(record["clock"]["dtype"])}
    network.clock = Clock(**clock, zone=getattr(record["no_times"], "tz", None))
    one_mode = not (network.bipartite or network.outside)
    network.source_nodes = network.nodes if one_mode else record["source_nodes"]
    network = network.for_choice(record["choice"])
    selection, options = Selection(**record["selection"]), Options(**record["options"])
    return NetworkData(Catalogue(network, registered), selection, options, processes, learn=False)
