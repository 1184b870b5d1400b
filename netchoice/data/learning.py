"""What a formula learns from a network, whose table is never built: means, knots and levels."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from netchoice._arrays import thin
from netchoice._frames import take
from netchoice._parallel import run_in_order
from netchoice._types import Columns
from netchoice.choices.rowwise import PROBE_ROWS, refuse_own_features, refuse_whole_column
from netchoice.choices.selection import Selection
from netchoice.choices.sets import ChoiceSets
from netchoice.choices.table import TableBuilder
from netchoice.data.blocks import candidate_rows, meeting
from netchoice.features.ends import from_other_end
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.expression import Expression
from netchoice.formula.linear import Frame
from netchoice.formula.specification import Specification
from netchoice.likelihood.operators import make_operator

#: Up to this many rows, stateful transforms learn from the whole table.
WHOLE_TABLE = 2_000_000

#: Beyond that they learn from this many choices, with this many negatives each.
SAMPLE_CHOICES, SAMPLE_NEGATIVES = 4000, 24


def sees_whole_table(sets: ChoiceSets) -> bool:
    """Whether stateful transforms learn from every row."""
    return bool(sets.sizes.sum() <= WHOLE_TABLE)


def learn_transforms(sets: ChoiceSets, selection: Selection, spec: Specification) -> None:
    """Teach ``center``, ``bs`` and the like."""
    evaluator, whole = sets.evaluator, sees_whole_table(sets)
    negatives, n_choices = (None, None) if whole else (SAMPLE_NEGATIVES, SAMPLE_CHOICES)
    for utility in (process.utility for process in spec.processes):
        if not any(expression.transforms for expression in utility.expressions):
            continue
        names = utility.columns
        table = TableBuilder(
            evaluator.catalogue, selection, names, negatives, spec.among, n_choices, 0, {}
        ).table()
        frames = [{name: table[name].array for name in names}]
        if not (whole or sets.dense):
            frames += _extremes(sets, names)
        for expression in (own for own in utility.expressions if own.transforms):
            own = list(frames)
            if sets.dense and not whole:
                own += _extremes(_seeing_only(sets, expression.columns, []), expression.columns)
            for frame in own:
                evaluator.refuse_missing(frame, list(frame))
            expression.learn(own.__iter__)


def learn_levels(sets: ChoiceSets, spec: Specification) -> None:
    """Find the levels that occur among the candidates, and fix each utility's columns."""
    evaluator, raw = sets.evaluator, sets.chosen_rows(thin(len(sets.edges), PROBE_ROWS))
    sample, n_rows = evaluator.evaluate(*raw), raw[0].shape[1]
    advice = (
        "an exact fit has no table to look at. Use center() or standardize(), put in the numbers "
        "themselves, or build the table with build_choices."
    )
    for process in spec.processes:
        evaluator.refuse_missing(sample, process.utility.columns)
    refuse_own_features(evaluator, raw, advice)
    for expression in spec.expressions:
        if expression.code not in expression.columns:
            refuse_whole_column(expression, sample, n_rows, advice)
    for process in spec.processes:
        frames = partial(_rows_for, sets, spec.among)
        process.utility.settle((sample, n_rows), frames, evaluator.reads_only_chooser)


def _rows_for(
    sets: ChoiceSets, among: Expression | None, terms: list[Expression]
) -> Iterator[Frame]:
    """The candidates, in just the features that some terms and the condition read."""
    terms = [*terms, *filter(None, [among])]
    names = [name for term in terms for name in term.columns]
    return _candidate_rows(_seeing_only(sets, names, terms), among)


def _seeing_only(sets: ChoiceSets, names: Iterable[str], terms: list[Expression]) -> ChoiceSets:
    """The same choices with only some features, which may make far fewer cells."""
    if not sets.has_cells or set(names) == sets.evaluator.features.keys():
        return sets
    evaluator = FeatureEvaluator(sets.evaluator.catalogue, dict.fromkeys(names))
    # What kept the ages of the whole from being interpolated may hold for these too.
    rough = bool(evaluator.clocks and terms)
    return ChoiceSets(evaluator, sets.edges, terms, sets.dense * rough)


def _candidate_rows(sets: ChoiceSets, among: Expression | None) -> Iterator[tuple[Columns, int]]:
    def rows(index: int) -> tuple[Columns, int]:
        batch = sets.batch(index)
        operator = make_operator(batch.layout, batch.n_rows)
        live = meeting(among, candidate_rows(batch, operator), batch, operator)
        return take(batch.features, live), int(live.sum())

    for features, n_rows in run_in_order(rows, len(sets.spans), "Looking at the candidates"):
        yield features, n_rows
        if other := from_other_end(features, features):
            yield other, n_rows


def _extremes(sets: ChoiceSets, names: list[str]) -> list[Columns]:
    """The rows with the least and greatest value of each feature, so that splines span them."""
    found = [_extreme_rows(rows, names) for rows, _ in _candidate_rows(sets, None)]
    merged = pd.concat(map(pd.DataFrame, found))
    frames = [_extreme_rows({name: merged[name].array for name in names}, names)]
    if sets.panels is not None:
        candidate, chooser, pair = sets.chosen_rows(np.zeros(2, np.int64))
        candidate[sets.evaluator.clocks[0]] = sets.panels.low[0], sets.panels.high[-1]
        frames.append(sets.evaluator.evaluate(candidate, chooser, pair))
    return frames


def _extreme_rows(features: Columns, names: list[str]) -> Columns:
    numeric = [features[name] for name in names if features[name].dtype.kind in "iuf"]
    numbers = [pd.Series(x).to_numpy(np.float64, na_value=np.nan) for x in numeric]
    rows = [0, *(f(x) for x in numbers for f in (np.argmin, np.argmax))]
    return take({name: features[name] for name in names}, np.array(rows))
