"""What a formula learns from a network, whose table is never built: means, knots and levels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from netchoice._frames import take
from netchoice._parallel import run_in_order
from netchoice._types import Columns
from netchoice.choices.rowwise import refuse_own_features, refuse_whole_column
from netchoice.choices.sets import ChoiceSets
from netchoice.choices.table import TableBuilder
from netchoice.features.ends import from_other_end
from netchoice.formula.process import BoundProcess
from netchoice.likelihood.operators import make_operator
from netchoice.models.blocks import candidate_rows, pool_rows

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
    evaluator, raw = data.evaluator, data.chosen_sample()
    sample, n_rows = evaluator.evaluate(*raw), raw[0].shape[1]
    advice = (
        "an exact fit has no table to look at. Use center() or standardize(), put in the numbers "
        "themselves, or build the table with build_choices."
    )
    for process in data.processes:
        data.refuse_missing(sample, process.utility.columns)
        refuse_own_features(evaluator, raw, advice)
        for expression in process.expressions:
            if expression.code not in expression.columns:
                refuse_whole_column(expression, sample, n_rows, advice)
        process.utility.settle(
            (sample, n_rows),
            lambda process=process: _candidate_rows(data, data.sets, process),  # type: ignore[misc]
            lambda e: bool(e.columns) and all(map(evaluator.is_choosers, e.columns)),
        )


def _candidate_rows(
    data: NetworkData, sets: ChoiceSets, process: BoundProcess, pooled: bool = True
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


def _extremes(data: NetworkData, sets: ChoiceSets, process: BoundProcess) -> list[Columns]:
    """The rows with the least and greatest value of each feature, so that splines span them."""
    names = process.utility.columns
    found = [_extreme_rows(rows, names) for rows, _ in _candidate_rows(data, sets, process, False)]
    merged = pd.concat(map(pd.DataFrame, found))
    frames = [_extreme_rows({name: merged[name].array for name in names}, names)]
    if sets.panels is not None:
        candidate, chooser, pair = sets.chosen_rows(np.zeros(2, np.int64))
        candidate[data.evaluator.clocks[0]] = sets.panels.low[0], sets.panels.high[-1]
        frames.append(data.evaluator.evaluate(candidate, chooser, pair))
    return frames


def _extreme_rows(features: Columns, names: list[str]) -> Columns:
    numeric = [features[name] for name in names if features[name].dtype.kind in "iuf"]
    numbers = [pd.Series(x).to_numpy(np.float64, na_value=np.nan) for x in numeric]
    rows = [0, *(f(x) for x in numbers for f in (np.argmin, np.argmax))]
    return take({name: features[name] for name in names}, np.array(rows))
