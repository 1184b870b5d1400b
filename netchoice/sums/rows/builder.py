"""Choice sets in batches of bounded size, with a row for each candidate."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from netchoice._arrays import count_up_to, cut, thin
from netchoice._kernel import kernel
from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.expression import Expression
from netchoice.network.ties import shared_lists
from netchoice.sums.batch import Batch
from netchoice.sums.cells.panels import Panels
from netchoice.sums.choosers import what_terms_see
from netchoice.sums.rows.candidates import count_found, whole_rows
from netchoice.sums.rows.layout import Rows

#: Rows in a batch that lists them.
BATCH_ROWS = 250_000


class ChoiceSets:
    """The choice sets of the `edges` of a network, cut into batches.

    Parameters
    ----------
    evaluator : FeatureEvaluator
    edges : ndarray
        Positions in the timeline, in order.
    terms : list of Expression
        The functions of the features that will be used. They show where age can be interpolated.
    why_rows : str
        A reason to use rows even where cells would be cheaper.
    by_node : bool
        Record the node of each spell and correction.
    only_in_terms : collection of str
        The features that nothing will read but the `terms`.

    Attributes
    ----------
    spans : list of ndarray
        The choices of each batch, as positions in `edges`.
    why_rows : str
        Why the batches hold rows, in words for the user. It is empty if they hold cells.
    """

    #: Whether there is a faster method than rows at all.
    has_cells = False

    def __init__(
        self,
        evaluator: FeatureEvaluator,
        edges: Array,
        terms: list[Expression],
        why_rows: str = "",
        by_node: bool = False,
        only_in_terms: Collection[str] = (),
    ) -> None:
        self.evaluator, self.edges, self.by_node = evaluator, edges, by_node
        self.terms, self.only_in_terms = terms, only_in_terms
        line = evaluator.timeline
        self.chooser, self.target = line.source[edges], line.target[edges]
        self.step = line.step[edges]
        self.n_present = count_up_to(line.entry, self.step)
        self.lists = shared_lists(evaluator.network, edges) if line.lists else None
        self.panels: Panels | None = None
        self.batch_rows = BATCH_ROWS
        self.why_rows = why_rows or self._plan_cells(terms)
        if self.has_rows:
            self.spans = self._dense_spans(np.arange(len(edges)))

    @property
    def has_rows(self) -> bool:
        """Whether the batches hold a row for each candidate, rather than cells."""
        return bool(self.why_rows)

    @cached_property
    def sizes(self) -> Array:
        """The number of candidates of each choice."""
        return self.sizes_of(slice(None))

    def sizes_of(self, choices: Array | slice) -> Array:
        """The same for some of the choices."""
        return self.n_alive[choices] - self._n_linked(choices)

    @cached_property
    def n_alive(self) -> Array:
        """For each choice, the nodes that have arrived and not departed."""
        exit = self.evaluator.timeline.exit
        if exit.min() > self.step.max():
            return self.n_present
        return self.n_present - count_up_to(exit, self.step)

    @cached_property
    def opens_set(self) -> Array:
        """For each choice, whether it is the first of its set."""
        return np.append(True, (np.diff(self.step) != 0) | (np.diff(self.chooser) != 0))

    @cached_property
    def n_related(self) -> Array:
        """For each choice that `opens_set`, about how many nodes its walks reach."""
        return interpolated(self._sample, self._found, self.opens_set)

    @property
    def most_rows(self) -> Array:
        """For each choice, about how many rows its set takes to list."""
        return self.n_present

    @staticmethod
    def candidates(evaluator: FeatureEvaluator, chooser: Array, step: Array) -> Rows:
        """Every candidate of each chooser at its step, in the order of their numbers."""
        line = evaluator.timeline
        n_present = np.searchsorted(line.entry, step, side="right").astype(np.int32)
        return whole_rows(evaluator.graph, evaluator.exclusion, chooser, step, n_present, line.exit)

    def narrow(self, n_terms: int) -> None:
        """Make the batches smaller for a model with many terms, to keep their memory bounded."""
        pieces = -(-n_terms // 24)
        if BATCH_ROWS // max(pieces, 1) < self.batch_rows:
            self.batch_rows = BATCH_ROWS // pieces
            if self.has_rows or self.panels is not None:
                split = (np.array_split(span, min(pieces, len(span))) for span in self.spans)
                self.spans = self.whole_lists([piece for span in split for piece in span])

    @classmethod
    def for_table(
        cls, evaluator: FeatureEvaluator, edges: Array, terms: list[Expression]
    ) -> ChoiceSets:
        """Make sets from which the candidates of a table can be drawn."""
        return cls(evaluator, edges, terms, by_node=True)

    def batch(self, index: int) -> Batch:
        """Build batch number `index`."""
        return self._rows(self.spans[index])

    def seeing_only(self, names: Iterable[str], terms: list[Expression]) -> ChoiceSets:
        """Return the same choices with only some features, if that makes fewer rows."""
        return self

    def _plan_cells(self, terms: list[Expression]) -> str:
        """Cut the choices into batches of cells, or say why that will not do."""
        return "its candidates are few"

    def dense_batches(self, choices: Array) -> Iterator[Batch]:
        """Any of the choices, as rows."""
        return map(self._rows, self._dense_spans(choices))

    def chosen_rows(self, choices: Array) -> tuple[Array, Array, Array]:
        """The raw statistics of the chosen nodes."""
        begin = np.arange(len(choices) + 1)
        chooser, step, target = self.chooser[choices], self.step[choices], self.target[choices]
        return self.evaluator.raw_rows(chooser, step, begin, target)

    def _n_linked(self, choices: Array | slice = slice(None)) -> Array:
        """For each choice, the nodes present that its chooser links to, and the chooser itself."""
        evaluator = self.evaluator
        sets = (self.chooser[choices], self.step[choices], self.n_present[choices])
        return count_found(evaluator.graph, evaluator.exclusion, *sets, evaluator.timeline.exit)

    @cached_property
    def _sample(self) -> Array:
        return thin(len(self.edges), int(np.clip(len(self.edges) // 128, 256, 2048)))

    @cached_property
    def _found(self) -> Array:
        evaluator, sample = self.evaluator, self._sample
        at = self.chooser[sample], self.step[sample], self.n_present[sample]
        return count_found(evaluator.graph, evaluator.walks, *at, evaluator.timeline.exit)

    @cached_property
    def chooser_groups(self) -> list[Array]:
        """The choices, grouped so that a stranger looks the same to all choosers of a group."""
        if not self.evaluator.of_chooser:
            return [np.arange(len(self.edges))]
        raw = self.evaluator.chooser_values(self.chooser, self.step)
        values = what_terms_see(self.evaluator, raw, self.terms, self.only_in_terms)
        order = np.lexsort(values)
        return np.split(order, np.flatnonzero(np.diff(values[:, order]).any(axis=0)) + 1)

    def _dense_spans(self, choices: Array) -> list[Array]:
        rows = self.most_rows[choices]
        if self.lists is not None:
            rows = rows * (np.diff(self.lists[choices], prepend=-1) != 0)
        return self.whole_lists(cut(choices, np.cumsum(rows, dtype=np.float64), self.batch_rows))

    def whole_lists(self, spans: list[Array]) -> list[Array]:
        """The same choices, with each cut moved on to the end of its list."""
        if self.lists is None:
            return spans
        choices, ends = np.concatenate(spans), np.cumsum([len(span) for span in spans])
        starts = np.flatnonzero(np.diff(self.lists[choices], prepend=-1, append=-1))
        return np.split(choices, np.unique(starts[np.searchsorted(starts, ends)])[:-1])

    def _with_lists(self, batch: Batch) -> Batch:
        if self.lists is None:
            return batch
        return replace(batch, lists=self.lists[batch.choices], members=batch.chosen)

    def sets_of(self, span: Array) -> tuple[Array, Array]:
        """Simultaneous choices of one chooser share a set: the first of each, and each one's."""
        new = np.ones(len(span), bool)
        new[1:] = (np.diff(self.step[span]) != 0) | (np.diff(self.chooser[span]) != 0)
        return np.flatnonzero(new), np.cumsum(new, dtype=np.int32) - 1

    def _rows(self, span: Array) -> Batch:
        first, set_of = self.sets_of(span)
        chooser, step, target = self.chooser[span[first]], self.step[span[first]], self.target[span]
        rows = self.candidates(self.evaluator, chooser, step)
        n = np.int64(self.evaluator.timeline.n_targets)
        key = np.repeat(np.arange(len(first)) * n, np.diff(rows.begin)) + rows.node
        chosen = np.searchsorted(key, set_of.astype(np.int64) * n + target)
        features = self.evaluator.rows(chooser, step, *rows)
        return self._with_lists(Batch(rows, features, len(rows.node), span, set_of, chosen, target))


@kernel
def interpolated(sample: Array, values: Array, wanted: Array) -> Array:
    """Interpolate the `values` of a `sample` of positions to those that are `wanted`; 0 if not."""
    out = np.empty(len(wanted), np.float32)
    out[-1] = values[-1] * wanted[-1]
    for k in range(len(sample) - 1):
        slope = (values[k + 1] - values[k]) / (sample[k + 1] - sample[k])
        for i in range(sample[k], sample[k + 1]):
            out[i] = (slope * (i - sample[k]) + values[k]) * wanted[i]
    return out
