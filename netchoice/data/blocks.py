"""From a batch of choice sets and a specification to a part of the likelihood."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from netchoice._frames import take
from netchoice._types import Array, Columns
from netchoice.choices.ends import ends_of, holds, matrix_of
from netchoice.choices.layout import Batch
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.expression import Expression
from netchoice.formula.linear import Formula
from netchoice.formula.specification import Specification
from netchoice.likelihood.operators import Operator, make_operator
from netchoice.likelihood.parts import Part
from netchoice.likelihood.softmax import Block

#: The last Chebyshev terms of a column, as a share of its range, that show a missed kink.
KINK = 2e-9


class NotSmooth(Exception):
    """A term has a kink or a peak in age that the panels do not follow."""


class PartInfo(NamedTuple):
    """What building a part showed.

    Attributes
    ----------
    choices, set, chosen : ndarray
        As in `Batch`, whether or not any process can make the choice.
    sizes : callable
        Counts the candidates of each set.
    candidates : ndarray
        How many candidates each row stands for: none, if it fails the specification's condition.
    ranges, totals : list of ndarray
        For each process and row of its matrix: the largest change within a choice, or a little
        more; and the sum of its sizes among the chosen.
    """

    choices: Array
    set: Array
    chosen: Array
    candidates: Array
    sizes: Callable[[], Array]
    ranges: list[Array]
    totals: list[Array]


def candidate_rows(batch: Batch, operator: Operator, sets: Array | None = None) -> Array:
    """The rows that describe a candidate of any set, or of the `sets` that are true."""
    sets = np.ones(operator.n_sets, bool) if sets is None else sets
    live = operator.in_use(sets)
    live[batch.chosen[sets[batch.set]]] = True
    return live


def meeting(among: Expression | None, rows: Array, batch: Batch, operator: Operator) -> Array:
    """Those of the `rows` that are true which meet a condition, if there is one."""
    if among is None:
        return rows
    inside = rows.copy()
    inside[rows] = holds(among, ends_of(batch, rows), int(rows.sum()))
    if not operator.interpolates(inside[None] * 1.0, KINK):
        raise NotSmooth
    return inside


def make_part(
    batch: Batch,
    spec: Specification,
    matrix: Callable[[int, Array], Array],
    offset: Array | float = 0.0,
    as_rows: Callable[[int, Array], Iterator[Block]] | None = None,
    only: int | None = None,
) -> Part:
    """The blocks of every process, or of `only` one.

    Given the number of a process, `matrix` makes its design for a mask of rows, and `as_rows` is
    that of a `Block`.
    """
    operator = make_operator(batch.layout, batch.n_rows)
    everyone = candidate_rows(batch, operator)
    eligible = candidates = meeting(spec.among, everyone, batch, operator)
    if batch.stands_for is not None:
        offset, candidates = offset + np.log(batch.stands_for), eligible * batch.stands_for
    sizes, blocks = partial(operator.count, candidates), []
    info = PartInfo(batch.choices, batch.set, batch.chosen, candidates, sizes, [], [])
    for which in range(len(spec.processes)) if only is None else [only]:
        utility, among = spec.processes[which].utility, spec.processes[which].among
        ranges, total = np.zeros((2, len(utility.input_names)))
        pools = [meeting(among, eligible, batch, operator), eligible, everyone]
        for rows, own in _in_turn(pools, batch, operator):
            x = _on_all_rows(matrix(which, rows), rows, utility, batch.features)
            if not operator.interpolates(x, KINK):
                raise NotSmooth
            centred = operator.centred(x, batch.chosen, batch.set)
            if not rows.all():
                centred[:, ~rows] = 0.0
            ranges = np.maximum.reduce([ranges, centred.max(axis=1), -centred.min(axis=1)])
            total += abs(x[:, batch.chosen[own]]).sum(axis=1)
            terms = utility.on_rows(x, centred, np.where(rows, offset, -np.inf))
            per_choice = (batch.choices[own], batch.set[own], batch.chosen[own], batch.target[own])
            again = as_rows and partial(as_rows, which)
            lists = None if batch.lists is None else batch.lists[own]
            sampled = None if batch.sampling_offset is None else batch.sampling_offset[own]
            of_lists = lists, batch.members, sampled
            blocks.append(Block(operator, terms, *per_choice, which, again, again, *of_lists))
        info.ranges.append(ranges)
        info.totals.append(total)
    return Part(blocks, info)


def design_of(
    utility: Formula, evaluator: FeatureEvaluator, ends: list[Columns], n_rows: int
) -> Array:
    """A utility's matrix on rows of an evaluator's features, none of which may be missing."""
    for frame in ends:
        evaluator.refuse_missing(frame, utility.columns)
    return matrix_of(utility, ends, n_rows, evaluator.summed)


def _in_turn(pools: list[Array], batch: Batch, operator: Operator) -> Iterator[tuple[Array, Any]]:
    """The rows of each of ever wider pools that is needed, and the choices that it makes.

    A process with nobody to choose from, like closure for a newcomer, turns to the next.
    """
    rows, left = pools[0], np.ones(operator.n_sets, bool)
    own = rows[batch.chosen]
    yield rows, slice(None) if own.all() else own
    for narrow, wide in pairwise(pools):
        if wide is not narrow and (left := left & (operator.count(rows) == 0)).any():
            rows = wide & candidate_rows(batch, operator, left)
            yield rows, rows[batch.chosen] & left[batch.set]


def _on_all_rows(values: Array, rows: Array, utility: Formula, features: Columns) -> Array:
    """A design that was made for the `rows` that are true, with 0 in the others."""
    if len(values) and not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        refuse_not_finite(values, utility, take(features, rows))
    if rows.all():
        return values
    x = np.zeros((len(values), len(rows)))
    x[:, rows] = values
    return x


def refuse_not_finite(x: Array, utility: Formula, frame: Columns) -> None:
    """Name the first term that is not finite, and the values at which it is not."""
    finite = np.isfinite(x)
    term = int(finite.all(axis=1).argmin())
    name, row = utility.input_names[term], int(finite[term].argmin())
    values = [f"{c} = {np.asarray(frame[c])[row]}" for c in utility.columns if c in name]
    advice = "Change the term, or leave such candidates out."
    if "degree" in name and "log" in name:
        advice = "For a degree that can be 0, use log_degree + has_degree."
    elif "log" in name:
        advice = "For a value that can be 0, use log1p."
    place = f" where {', '.join(values)}" if values else ""
    raise ValueError(f"The term {name!r} is not finite{place}. {advice}")
