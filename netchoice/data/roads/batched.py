"""The parts of a likelihood whose choice sets come as cells, or with a row for each candidate."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from netchoice._frames import take
from netchoice._types import Array
from netchoice.choices.layout import Batch
from netchoice.choices.sets import ChoiceSets
from netchoice.data.blocks import NotSmooth, make_part
from netchoice.formula.smoothness import nonlinear_arguments
from netchoice.formula.specification import Specification
from netchoice.likelihood.parts import Part
from netchoice.likelihood.softmax import Block


class BatchedParts:
    """The parts of a specification on the batches of `sets`."""

    def __init__(self, sets: ChoiceSets, spec: Specification) -> None:
        self.sets, self.spec, self.evaluator = sets, spec, sets.evaluator
        sets.narrow(sum(len(process.utility.input_names) for process in spec.processes))
        self.spans = sets.spans

    def sample(self) -> None:
        """None: a few of its own parts serve as a pilot."""

    def part(self, index: int) -> Part:
        """That of batch number `index`."""
        as_rows = None if self.sets.dense else self.as_rows
        batch = self.sets.batch(index)
        part = make_part(batch, self.spec, partial(self._matrix, batch), as_rows=as_rows)
        if as_rows and self.sets.panels is not None and self.sets.panels.n_knots > 1:
            terms = (self.spec.expressions, self.evaluator.shapes, batch.features)
            if np.any(part.blocks[0].operator.may_hide(nonlinear_arguments(*terms))):
                raise NotSmooth
        return part

    def as_rows(self, which: int, choices: Array) -> Iterator[Block]:
        """Any of the choices of process number `which`, with a row for each candidate."""
        for batch in self.sets.dense_batches(choices):
            yield from make_part(batch, self.spec, partial(self._matrix, batch), only=which).blocks

    def _matrix(self, batch: Batch, which: int, rows: Array) -> Array:
        utility, features = self.spec.processes[which].utility, take(batch.features, rows)
        self.evaluator.refuse_missing(features, utility.columns)
        return utility.matrix(features, int(rows.sum()))
