"""What a formula learns from a network, whose table is never built: means, knots and levels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from netchoice._parallel import run_in_order
from netchoice._types import Columns
from netchoice.choices.sets import ChoiceSets
from netchoice.choices.table import TableBuilder
from netchoice.features.expression import Expression, from_other_end
from netchoice.likelihood.operators import make_operator
from netchoice.models.blocks import candidate_rows, pool_rows, take
from netchoice.utility.process import Bound

if TYPE_CHECKING:
    from netchoice.models.network_data import NetworkData

#: Up to this many rows, stateful transforms learn from the whole table.
WHOLE_TABLE = 2_000_000

#: Beyond that they learn from this many choices, with this many negatives each.
SAMPLE_CHOICES, SAMPLE_NEGATIVES = 4000, 24


def learn_transforms(data: NetworkData, learn: bool) -> bool:
    """Teach ``center``, ``bs`` and the like, and say whether they see the whole table."""
    stateful = [p for p in data.processes if any(e.transforms for e in p.utility.expressions)]
    if not stateful:
        return False
    sets = data.plan(smooth=True)
    whole = bool(sets.sizes.sum() <= WHOLE_TABLE)
    for process in stateful if learn else []:
        negatives, n_choices = (None, None) if whole else (SAMPLE_NEGATIVES, SAMPLE_CHOICES)
        names, among = process.utility.columns, process.among if len(data.processes) == 1 else None
        table = TableBuilder(
            data.catalogue, data.selection, names, negatives, among, n_choices, 0, {}
        ).table()
        frames = [{name: table[name].array for name in names}]
        if not whole:
            frames += _extremes(data, sets, process)
        for frame in frames:
            data.refuse_missing(frame, names)
        for expression in process.utility.expressions:
            expression.learn(frames.__iter__)
    return whole


def learn_levels(data: NetworkData) -> None:
    """Find the levels that occur among the candidates, and fix each utility's columns."""
    view, raw = data.view, data.chosen_sample()
    for process in data.processes:
        sample = view.evaluate(*raw)
        data.refuse_missing(sample, process.utility.columns)
        for expression in process.expressions:
            _refuse_whole_column(data, expression)
        process.utility.settle(
            (sample, raw[0].shape[1]),
            lambda process=process: _candidate_rows(data, data.sets, process),  # type: ignore[misc]
            lambda e: bool(e.columns) and all(map(view.is_choosers, e.columns)),
        )


def _candidate_rows(
    data: NetworkData, sets: ChoiceSets, process: Bound, pooled: bool = True
) -> Iterator[tuple[Columns, int]]:
    def rows(index: int) -> tuple[Columns, int]:
        batch = sets.batch(index)
        operator = make_operator(batch.layout, batch.n_rows)
        # A class of a mixture can turn to every candidate.
        alone = len(data.processes) == 1 and pooled
        live = pool_rows(batch, operator, process) if alone else candidate_rows(batch, operator)
        return take(batch.features, live), int(live.sum())

    for features, n_rows in run_in_order(rows, len(sets.spans), "Looking at the candidates"):
        yield features, n_rows
        if other := from_other_end(features, features):
            yield other, n_rows


def _extremes(data: NetworkData, sets: ChoiceSets, process: Bound) -> list[Columns]:
    """The rows with the least and greatest value of each feature, so that splines span them."""
    names = process.utility.columns
    found = [_extreme_rows(rows, names) for rows, _ in _candidate_rows(data, sets, process, False)]
    merged = pd.concat(map(pd.DataFrame, found))
    frames = [_extreme_rows({name: merged[name].array for name in names}, names)]
    if sets.panels is not None:
        candidate, chooser, pair = sets.chosen_rows(np.zeros(2, np.int64))
        candidate[data.view.clocks[0]] = sets.panels.low[0], sets.panels.high[-1]
        frames.append(data.view.evaluate(candidate, chooser, pair))
    return frames


def _extreme_rows(features: Columns, names: list[str]) -> Columns:
    numeric = [features[name] for name in names if features[name].dtype.kind in "iuf"]
    numbers = [pd.Series(x).to_numpy(np.float64, na_value=np.nan) for x in numeric]
    rows = [0, *(f(x) for x in numbers for f in (np.argmin, np.argmax))]
    return take({name: features[name] for name in names}, np.array(rows))


def _refuse_whole_column(data: NetworkData, expression: Expression) -> None:
    """Rows come in batches, so ``degree - degree.mean()`` would mean something else in each."""
    if expression.code in expression.columns and expression.code not in data.catalogue.registered:
        return
    raw = data.chosen_sample()
    n = raw[0].shape[1]

    def values(rows: Any) -> Any:
        result = expression(data.view.evaluate(*(x[:, rows] for x in raw)))
        return np.asarray(result.data if hasattr(result, "contrast") else result)

    whole = values(np.arange(n))
    if whole.shape[:1] != (n,):
        raise ValueError(f"The term {expression.code!r} must give one value for each row.")
    for rows in (np.arange((n + 2) // 3), np.arange(n)[::-2], np.array([n - 1, n - 1])):
        try:
            part = values(rows)
        except ValueError:
            part = np.empty(0)
        same = part.shape == whole[rows].shape
        if same and part.dtype.kind == "f":
            same = np.allclose(part, whole[rows], rtol=1e-9, atol=1e-12, equal_nan=True)
        elif same:
            same = (part.astype(str) == whole[rows].astype(str)).all()
        if not same:
            raise ValueError(
                f"The value of {expression.code!r} in one row depends on other rows, and an "
                "exact fit has no table to look at. Use center() or standardize(), put in the "
                "numbers themselves, or build the table with build_choices."
            )
