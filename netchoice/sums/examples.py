"""The values of terms as one clock runs, with all else as in some example rows."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from netchoice._patsy import unboxed
from netchoice._types import Array, Columns, RawRows
from netchoice.features.evaluator import FeatureEvaluator


class Examples:
    """Of some `rows` of raw statistics, the first and those in which a statistic is largest.

    A breakpoint may show only beside certain other values, and the extreme ones are the likeliest.
    """

    def __init__(self, evaluator: FeatureEvaluator, rows: RawRows) -> None:
        stacked = np.vstack(rows)
        self.evaluator, self.raw = evaluator, stacked[:, np.unique([0, *stacked.argmax(axis=1)])]
        self._ends = np.cumsum([len(part) for part in rows[:2]])

    def at(self, row: int, ages: Array, n_examples: int | None = None) -> Columns:
        """Return the features of each example in turn, with statistic `row` at all `ages`."""
        examples = self.raw[:, :n_examples]
        raw = np.repeat(examples, len(ages), axis=1)
        raw[row] = np.tile(ages, examples.shape[1])
        return self.evaluator.evaluate(*np.split(raw, self._ends))


def as_numbers(values: ArrayLike) -> Array:
    """A row for each column of `values`. Labels get numbers that change where they do."""
    values = unboxed(values)
    is_time = getattr(getattr(values, "dtype", None), "kind", None) in ("m", "M")
    array = np.asarray(values.astype(np.int64) if is_time else values)
    if array.dtype.kind not in "biuf":
        array = pd.util.hash_array(array.astype(str).astype(object)) % 2**20
    return array.astype(np.float64).T
