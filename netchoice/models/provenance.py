"""Whether a fit's table is what a network gives, before the fit is carried over to that network."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from netchoice._arrays import thin
from netchoice._types import Array
from netchoice.choices.kinds import SETS
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.models.table_data import TableChoices

if TYPE_CHECKING:
    from netchoice.models.base import ChoiceModel


def edges_of_table(model: ChoiceModel, catalogue: Catalogue) -> Array | None:
    """The network's edge for each choice of the model's table; None if they are not its choices.

    Raises if they are, but the table gives them other features or other candidates.
    """
    table: Any = model.choices
    network, names = catalogue.network, [n for process in model.processes for n in process.columns]
    chosen = table.chosen_rows(["choice", "target", *names])
    if "choice" not in chosen or not chosen["choice"].is_unique:
        return None
    if not chosen["choice"].isin(range(network.n_choices)).all():
        return None
    line = network.timeline
    edges = np.flatnonzero(line.is_choice)[chosen["choice"].to_numpy(np.int64)]
    some = np.argsort(edges)[thin(len(edges), 20_000)]
    evaluator, at = (
        FeatureEvaluator(catalogue, [n for n in ("target", *names) if n in chosen]),
        edges[some],
    )
    rows = evaluator.rows(line.source[at], line.step[at], np.arange(len(at) + 1), line.target[at])
    for name, values in rows.items():
        if name in chosen and not _same(values, chosen[name].iloc[some]):
            if name == "target" or "target" not in chosen:
                return None
            raise ValueError(
                f"The table's column {name!r} is not what this network gives. Pass the network "
                "that it was built from, and transform columns in the formula, not in the table."
            )
    if isinstance(table, TableChoices) and model.facts.among is None:
        # The offsets of a sample add up to the size of the set that it was drawn from.
        implied = np.exp(table.offset[table.chosen] - table.null_log_p())[some]
        sizes = SETS[network.choice](FeatureEvaluator(catalogue, []), at, []).sizes
        if not np.allclose(implied, sizes):
            raise ValueError(
                "The table's choices have other candidates than this network gives them. Pass "
                "the network with the options that it had. If the table was built with among= "
                "or filtered, state the condition in the fit: nc.Process(formula, among=...)."
            )
    return edges


def own_edges(model: ChoiceModel, catalogue: Catalogue) -> Array:
    """`edges_of_table`, where it must be the network that the table was built from."""
    edges = edges_of_table(model, catalogue)
    if edges is None:
        raise ValueError(
            "The table has choices that this network lacks. Pass the network that it was built "
            "from, and leave the columns 'choice' and 'target' as build_choices made them."
        )
    return edges


def _same(ours: Any, theirs: pd.Series) -> bool:
    a, b = np.asarray(ours), theirs.to_numpy()
    if a.dtype.kind in "iuf" and b.dtype.kind in "iuf" and "f" in (a.dtype.kind, b.dtype.kind):
        return np.allclose(a, b)
    return np.array_equal(a, b) or np.array_equal(a.astype(str), b.astype(str))
