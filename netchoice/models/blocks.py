"""From a batch of choice sets and a process to blocks for the likelihood."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from netchoice._frames import take
from netchoice._types import Array, Columns
from netchoice.choices.sets import Batch
from netchoice.formula.linear import Formula
from netchoice.formula.nonlinear import Nonlinear
from netchoice.formula.process import BoundProcess
from netchoice.formula.terms import NonlinearTerms, Terms
from netchoice.likelihood.operators import Operator
from netchoice.likelihood.softmax import Block

#: The last Chebyshev terms of a column, as a share of its range, that show a missed kink.
KINK = 2e-9


class NotSmooth(Exception):
    """A term has a kink in age that the panels do not follow."""


class Prepared(NamedTuple):
    """The `blocks` of one process, and what building them showed.

    For each row of the utility's matrix, `scale` is its largest change within a choice (or a
    little more), and `total` its sum over the chosen.
    """

    blocks: list[Block]
    scale: Array
    total: Array


def candidate_rows(batch: Batch, operator: Operator, sets: Array | None = None) -> Array:
    """The rows that describe a candidate of any set, or of the `sets` that are true."""
    sets = np.ones(operator.n_sets, bool) if sets is None else sets
    live = operator.in_use(sets)
    live[batch.chosen[sets[batch.set]]] = True
    return live


def pool_rows(batch: Batch, operator: Operator, process: BoundProcess) -> Array:
    """The rows that describe a candidate who meets the process's condition."""
    live = candidate_rows(batch, operator)
    if process.among is not None:
        live[live] = process.among.holds(take(batch.features, live), int(live.sum()))
        if not operator.interpolates(live[None] * 1.0, KINK):
            raise NotSmooth
    return live


def prepare(
    batch: Batch,
    operator: Operator,
    process: BoundProcess,
    which: int,
    matrix: Callable[[Array], Array],
    offset: Array | float = 0.0,
    as_rows: Callable[[Array], Iterator[Block]] | None = None,
) -> Prepared:
    """Process number `which` on a batch. `matrix` gives its design for a mask of rows."""
    live = pool_rows(batch, operator, process)
    pools = [live]
    # A process with nobody to choose from, like closure for a newcomer, turns to everybody.
    if process.among is not None and (empty := operator.count(live) == 0).any():
        pools.append(candidate_rows(batch, operator, empty))
    utility, blocks = process.utility, []
    scale, total = np.zeros((2, len(utility.input_names)))
    for rows in pools:
        x = values = matrix(rows)
        if len(values) and not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
            _refuse_not_finite(values, utility, take(batch.features, rows))
        if not rows.all():
            x = np.zeros((len(values), len(rows)))
            x[:, rows] = values
        if not operator.interpolates(x, KINK):
            raise NotSmooth
        centred = operator.centred(x, batch.chosen, batch.set)
        if not rows.all():
            centred[:, ~rows] = 0.0
        scale = np.maximum.reduce([scale, centred.max(axis=1), -centred.min(axis=1)])
        level = np.where(rows, offset, -np.inf)
        terms = Terms(centred, level)
        if isinstance(utility, Nonlinear):
            n = len(utility.inputs)
            terms = NonlinearTerms(centred[n:].copy(), level, x[:n].copy(), utility.jets)
        own = rows[batch.chosen] if rows is live else empty[batch.set]
        per_choice = (batch.choices[own], batch.set[own], batch.chosen[own], batch.target[own])
        total += abs(x[:, batch.chosen[own]]).sum(axis=1)
        blocks.append(Block(operator, terms, *per_choice, which, as_rows))
    return Prepared(blocks, scale, total)


def _refuse_not_finite(x: Array, utility: Formula, frame: Columns) -> None:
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
