"""The parts of a choice among pairs whose weight is a product."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from netchoice._arrays import thin
from netchoice._types import Array
from netchoice.features.statistics import Time
from netchoice.formula.specification import Specification
from netchoice.sums.batched import BatchedParts
from netchoice.sums.blocks import Block, ChoicePart, PartInfo
from netchoice.sums.curves.builder import MovingSeparation, of_choices
from netchoice.sums.design import design_of, refuse_not_finite
from netchoice.sums.pairs.builder import Separation
from netchoice.sums.pairs.cells import PairStates
from netchoice.sums.pairs.sets import PairSets
from netchoice.sums.pairs.split import Split
from netchoice.sums.time.breakpoints import N_EXAMPLES, Breakpoints

#: Choices with more distinct values of what describes their step are not batched by those.
MAX_OCCASIONS = 32


class SeparableParts:
    """The parts of the choices among pairs in `sets`, with `occasions` as in `occasions_of`."""

    def __init__(self, sets: PairSets, spec: Specification, split: Split, occasions: Array) -> None:
        self.sets, self.spec, self.separation = sets, spec, _separation(sets, spec, split)
        self.batched, self.spans = BatchedParts(sets, self.spec), []
        for in_group in sets.by_group(np.arange(len(sets.edges))):
            for occasion in np.unique(occasions[in_group]):
                choices, steps, set_of = sets.moments(in_group[occasions[in_group] == occasion])
                runs = self.separation.batches(steps, sets.group[in_group[0]])
                self.spans += np.split(
                    choices, np.searchsorted(set_of, [run[0] for run in runs[1:]])
                )

    def sample(self) -> None:
        """None: a few of its own parts serve as a pilot."""

    def part(self, index: int) -> ChoicePart:
        """That of batch number `index`."""
        sets = self.sets
        utility = self.spec.utility
        choices, steps, set_of = sets.moments(self.spans[index])
        raw, n = sets.relations.of_edges(sets.evaluator, sets.edges[choices]), len(choices)
        x = design_of(utility, sets.evaluator, ends := sets.evaluator.at_ends(*raw), n)
        if not np.isfinite(x).all():
            refuse_not_finite(x, utility, ends[0])
        reference = [values[:, n // 2, None] for values in raw]
        pairs, size, ranges = self.separation.pairs(steps, sets.group[choices[0]], reference)
        terms, again = utility.on_rows(x, x - x[:, n // 2, None], np.zeros(n)), self._as_rows
        block = Block(
            pairs,
            terms,
            choices,
            set_of,
            np.arange(n),
            sets.target[choices],
            0,
            again,
            again,
            source=sets.chooser[choices],
        )
        sizes = partial(np.array, size.round(), np.int64)
        return ChoicePart(
            [block],
            PartInfo(
                choices, set_of, block.chosen, np.empty(0), sizes, [ranges], [abs(x).sum(axis=1)]
            ),
        )

    def _as_rows(self, choices: Array) -> Iterator[Block]:
        return self.batched.as_rows(0, choices)


def _separation(sets: PairSets, spec: Specification, split: Split) -> Separation:
    evaluator, relations, time = sets.evaluator, sets.relations, sets.evaluator.timeline.time
    if not any(split.moves):
        return Separation(evaluator, relations, spec, split)
    steps = np.unique(sets.step)
    examples = relations.of_edges(evaluator, sets.edges[thin(len(sets.edges), N_EXAMPLES)])
    states, breaks = (
        PairStates(evaluator, relations, steps, None),
        time[np.append(steps, steps[-1])],
    )
    breakpoints = Breakpoints.of_pairs(states, breaks, examples, spec.expressions)
    axis_of = partial(of_choices, time)
    return MovingSeparation(evaluator, relations, spec, split, breakpoints, axis_of)


def occasions_of(sets: PairSets) -> Array | None:
    """For each choice, a number for the values of the statistics of its step; None for too many."""
    evaluator = sets.evaluator
    number = np.zeros(len(sets.edges), np.int64)
    for values in evaluator.step_values(sets.chooser, sets.step):
        number = pd.factorize(number * len(number) + pd.factorize(values)[0])[0]
    return None if Time() in evaluator.of_step or number.max() >= MAX_OCCASIONS else number
