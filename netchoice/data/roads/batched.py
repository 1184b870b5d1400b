"""The parts of a likelihood whose choice sets come as cells, or with a row for each candidate."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.choices.ends import ends_of
from netchoice.choices.layout import Batch
from netchoice.choices.sets import ChoiceSets
from netchoice.data.blocks import NotSmooth, design_of, make_part
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.smoothness import nonlinear_arguments
from netchoice.formula.specification import Specification
from netchoice.likelihood.parts import Part
from netchoice.likelihood.softmax import Block


class BatchedParts:
    """The parts of a specification on the batches of `sets`."""

    def __init__(self, sets: ChoiceSets, spec: Specification) -> None:
        self.sets, self.spec, self.evaluator = sets, spec, sets.evaluator
        sets.narrow(sum(len(process.utility.input_names) for process in spec.processes))

    @property
    def spans(self) -> list[Array]:
        """The choices of each part."""
        return self.sets.spans

    def sample(self) -> None:
        """None: a few of its own parts serve as a pilot."""

    def part(self, index: int) -> Part:
        """That of batch number `index`."""
        as_rows = None if self.sets.dense else self.as_rows
        batch = self.sets.batch(index)
        part = part_of(batch, self.spec, self.evaluator, as_rows=as_rows)
        if as_rows and self.sets.panels is not None and self.sets.panels.n_knots > 1:
            terms = (self.spec.expressions, self.evaluator.shapes, batch.features)
            if np.any(part.blocks[0].operator.may_hide(nonlinear_arguments(*terms))):
                raise NotSmooth
        return part

    def as_rows(self, which: int, choices: Array) -> Iterator[Block]:
        """Any of the choices of process number `which`, with a row for each candidate."""
        for batch in self.sets.dense_batches(choices):
            yield from part_of(batch, self.spec, self.evaluator, only=which).blocks


def part_of(batch: Batch, spec: Specification, evaluator: FeatureEvaluator, **options: Any) -> Part:
    """`make_part` for a batch of an evaluator's features."""

    def matrix(which: int, rows: Array) -> Array:
        return design_of(
            spec.processes[which].utility, evaluator, ends_of(batch, rows), int(rows.sum())
        )

    return make_part(batch, spec, matrix, **options)
