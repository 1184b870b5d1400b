"""Whole choice sets in batches of bounded size, as cells where that is cheaper than rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from netchoice._arrays import cut, thin
from netchoice._kernel import kernel
from netchoice._parallel import MAX_THREADS
from netchoice._types import Array
from netchoice.choices.candidates import count_found, whole_rows
from netchoice.choices.compressed.ages import Ages
from netchoice.choices.compressed.corrections import find_corrections
from netchoice.choices.compressed.panels import Panels
from netchoice.choices.compressed.spells import find_spells
from netchoice.choices.layout import Batch, CompressedSets, Rows, knot_ages
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.statistics import Birth
from netchoice.formula.expression import Expression
from netchoice.network.ties import shared_lists

#: Rows in a batch that lists them.
BATCH_ROWS = 250_000

#: Corrections, or the like in other work, in a batch of cells.
BATCH_WORK = 4_000_000

#: The fixed cost of a batch, in rows.
BATCH_OVERHEAD = 10_000

#: The most spells that a look at the cells may take.
TRIAL_SPELLS = 2_000_000


class ChoiceSets:
    """The choice sets of the `edges` of a network, cut into batches.

    Parameters
    ----------
    evaluator : FeatureEvaluator
    edges : ndarray
        Positions in the timeline, in order.
    terms : list of Expression
        The functions of the features that will be used. They show where age can be interpolated.
    dense : str
        A reason to use rows even where cells would be cheaper.
    by_node : bool
        Record the node of each spell and correction.

    Attributes
    ----------
    spans : list of ndarray
        The choices of each batch, as positions in `edges`.
    dense : str
        Why the batches hold rows; empty if they hold cells.
    """

    #: Whether there is a faster road than rows at all.
    has_cells = True

    def __init__(
        self,
        evaluator: FeatureEvaluator,
        edges: Array,
        terms: list[Expression],
        dense: str = "",
        by_node: bool = False,
    ) -> None:
        self.evaluator, self.edges, self.by_node = evaluator, edges, by_node
        line = evaluator.timeline
        self.chooser, self.target = line.source[edges], line.target[edges]
        self.step = line.step[edges]
        self.n_present = np.searchsorted(line.entry, self.step, side="right").astype(np.int32)
        self.lists = shared_lists(evaluator.network, edges) if line.lists else None
        self.panels: Panels | None = None
        self.batch_rows = BATCH_ROWS
        self.dense = dense or self._plan_cells(terms)
        if self.dense:
            self.spans = self._dense_spans(np.arange(len(edges)))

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
        gone = np.sort(self.evaluator.timeline.exit)
        return self.n_present - np.searchsorted(gone, self.step, side="right")

    @cached_property
    def opens_set(self) -> Array:
        """For each choice, whether it is the first of its set."""
        return np.append(True, (np.diff(self.step) != 0) | (np.diff(self.chooser) != 0))

    @cached_property
    def n_related(self) -> Array:
        """For each choice that `opens_set`, about how many nodes its walks reach."""
        return _spread(self._sample, self._found, self.opens_set)

    @property
    def n_knots(self) -> int:
        """The rows of a cell."""
        return 1 if self.panels is None else self.panels.n_knots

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
            if self.dense or self.panels is not None:
                split = (np.array_split(span, min(pieces, len(span))) for span in self.spans)
                self.spans = self.whole_lists([piece for span in split for piece in span])

    def batch(self, index: int) -> Batch:
        """Batch number `index`."""
        span = self.spans[index]
        return self._rows(span) if self.dense else self._cells(span)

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
        own = self.evaluator
        sets = (self.chooser[choices], self.step[choices], self.n_present[choices])
        return count_found(own.graph, own.exclusion, *sets, own.timeline.exit)

    def _plan_cells(self, terms: list[Expression]) -> str:
        """Cut the choices into batches of cells, or say why that will not do."""
        evaluator = self.evaluator
        if len(evaluator.clocks) > 1:
            return "it has several clocks, and too few quiet nodes or a rough function of one"
        groups = self.chooser_groups
        n_targets, n_rows = evaluator.timeline.n_targets, self.n_present.sum()
        if len(groups) > 1 and len(groups) * (BATCH_OVERHEAD + 3 * n_targets) > n_rows:
            names = [
                n
                for n, f in evaluator.features.items()
                if set(f.statistics) & set(evaluator.of_chooser)
            ]
            return (
                f"it sees too many distinct choosers or times through {', '.join(names)} "
                "(a column rounded to a few values would keep it fast)"
            )
        if evaluator.clocks:
            self.panels = Ages(self.evaluator, self.edges).panels(terms)
            if self.panels is None:
                return (
                    "it has a function of age that is not safe to interpolate, such as your own "
                    "(one that is written out in the formula may be fast)"
                )

        # Each batch has a spell for every node, so batches grow with the network: less so where
        # those spells are merely counted, since a small batch stays in the processor's cache.
        counted = self.panels is None and not self.by_node
        limit = max(BATCH_WORK, (4 if counted else 8) * n_targets)
        visits = self._estimate_corrections()
        # Visits take time but no memory, so they call for just enough batches to share out.
        visits = visits * min(1.0, MAX_THREADS * limit / max(visits.sum(), 1))
        # Spells begin at each edge, and as each node passes from one panel to the next, and
        # bring a row for each knot.
        per_edge, per_node = 4.0, 0.0
        if self.panels is not None:
            per_edge, per_node = 8.0, len(self.panels.low) * (2 + self.panels.n_knots / 4)
            # A clock that restarts at each edge passes through the panels again.
            per_edge += per_node * (
                not isinstance(evaluator.of_candidate[evaluator.clocks[0]], Birth)
            )
        self.spans, rates = [], (per_edge, per_node)
        for group in groups:
            work = _running_work(group, visits, self.corrections, self.edges, self.n_present, rates)
            self.spans += self.whole_lists(cut(group, work, limit))
        return ""

    def _estimate_corrections(self) -> Array:
        """From a sample: the corrections of each choice, and the nodes visited to find them."""
        n, sample = len(self.edges), self._sample
        visits = kept = self._found
        self.corrections = np.zeros(n, np.float32)
        # The many friends of a hub fall into few cells, and are merged.
        if (
            visits.mean() * n > MAX_THREADS * BATCH_WORK
            and self.panels is None
            and not self.by_node
        ):
            kept = np.diff(self.replay(sample)[2].begin)[self.sets_of(sample)[1]]
        self.corrections = _spread(sample, kept, self.opens_set)
        return self.n_related

    def trial(self) -> tuple[Any, ...]:
        """The `replay` of a thin sample of the choices. Each moment of it can visit every node."""
        n = max(TRIAL_SPELLS // self.evaluator.timeline.n_targets, 2)
        return self.replay(self._sample[thin(len(self._sample), n)])

    @cached_property
    def _sample(self) -> Array:
        return thin(len(self.edges), int(np.clip(len(self.edges) // 128, 256, 2048)))

    @cached_property
    def _found(self) -> Array:
        own, sample = self.evaluator, self._sample
        at = self.chooser[sample], self.step[sample], self.n_present[sample]
        return count_found(own.graph, own.walks, *at, own.timeline.exit)

    @cached_property
    def chooser_groups(self) -> list[Array]:
        """The choices, grouped so that a stranger looks the same to all choosers of a group."""
        if not self.evaluator.of_chooser:
            return [np.arange(len(self.edges))]
        values = self.evaluator.chooser_values(self.chooser, self.step)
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

    def replay(self, span: Array) -> tuple[Any, ...]:
        """The spells and strangers of some choices, what `find_corrections` gives, and its sets."""
        evaluator, line, panels = self.evaluator, self.evaluator.timeline, self.panels
        first = self.sets_of(span)[0]
        later = np.diff(self.step[span[first]], prepend=-1) > 0
        step, moment = self.step[span[first[later]]], np.cumsum(later, dtype=np.int32) - 1
        sets = self.chooser[span[first]], moment, step, line.time[step]
        clock, high = (-1, np.empty(0)) if panels is None else (evaluator.clocks[0], panels.high)
        spells, strangers = find_spells(
            evaluator.history, line.entry, line.exit, *sets[2:], clock, high
        )
        if self.n_knots == 1:
            spells = spells._replace(origin=np.empty(0))
        found = find_corrections(
            evaluator.graph,
            evaluator.walks,
            spells,
            len(strangers),
            sets,
            Rows(np.append(first, len(span)), self.target[span]),
            self.n_knots == 1 and not self.by_node,
            int(1.1 * self.corrections[span].sum()),
        )
        return spells, strangers, *found, sets

    def _cells(self, span: Array) -> Batch:
        evaluator, panels, n_knots = self.evaluator, self.panels, self.n_knots
        spells, strangers, corrections, altered, chosen, chosen_age, sets = self.replay(span)
        chooser, moment, step, time = sets
        parent = altered[:, 0].astype(np.intp)
        candidate = np.vstack([strangers, strangers[parent]]).T
        pair = np.vstack([np.zeros((len(strangers), len(evaluator.of_pair))), altered[:, 1:]]).T
        low = high = np.zeros(candidate.shape[1])
        if panels is not None:
            clock = evaluator.clocks[0]
            panel = candidate[clock].astype(np.intp)
            low, high = panels.low[panel], panels.high[panel]
            ages = knot_ages(low, high, n_knots).ravel()
            if n_knots > 1:
                row = np.concatenate([np.repeat(np.arange(len(panel)), n_knots), chosen])
                candidate, pair = candidate[:, row], pair[:, row]
                chosen, ages = len(ages) + np.arange(len(span)), np.append(ages, chosen_age)
            candidate[clock] = ages
        n_rows = candidate.shape[1]
        of_chooser = np.repeat(evaluator.chooser_values(chooser[:1], step[:1]), n_rows, axis=1)
        features = evaluator.evaluate(np.ascontiguousarray(candidate), of_chooser, pair.copy())
        if not self.by_node:
            spells = spells._replace(node=np.empty(0, np.int32))
            corrections = corrections._replace(node=np.empty(0, np.int32))
        layout = CompressedSets(
            spells, corrections, moment, time, low, high, n_knots, parent, chooser
        )
        set_of, target = self.sets_of(span)[1], self.target[span]
        return self._with_lists(Batch(layout, features, n_rows, span, set_of, chosen, target))


@kernel
def _spread(sample: Array, values: Array, wanted: Array) -> Array:
    """Interpolate the `values` of a `sample` of positions to those that are `wanted`; 0 if not."""
    out = np.empty(len(wanted), np.float32)
    out[-1] = values[-1] * wanted[-1]
    for k in range(len(sample) - 1):
        slope = (values[k + 1] - values[k]) / (sample[k + 1] - sample[k])
        for i in range(sample[k], sample[k + 1]):
            out[i] = (slope * (i - sample[k]) + values[k]) * wanted[i]
    return out


@kernel
def _running_work(
    group: Array,
    visits: Array,
    corrections: Array,
    edges: Array,
    n_present: Array,
    rates: tuple[float, float],
) -> Array:
    """The work up to each choice of a `group`, with `rates` for each edge and each new node."""
    out, total, first = np.empty(len(group)), 0.0, group[0]
    for i, c in enumerate(group):
        total += visits[c] + corrections[c] + np.float32(8)
        out[i] = total + rates[0] * (edges[c] - edges[first])
        out[i] += rates[1] * (n_present[c] - n_present[first])
    return out
