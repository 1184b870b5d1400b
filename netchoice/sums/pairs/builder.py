"""Pairs whose weight is a product, so that no part of the work grows with the number of pairs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from netchoice._arrays import cut, group_order
from netchoice._frames import take
from netchoice._parallel import n_threads
from netchoice._types import Array
from netchoice.features.definitions import mirrored
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.statistics import NodeStatistic, Statistic, Time
from netchoice.formula.specification import Specification
from netchoice.sums.batched import BatchedParts
from netchoice.sums.blocks import Block, ChoicePart, PartInfo
from netchoice.sums.design import NotSmooth, design_of, holds, refuse_not_finite
from netchoice.sums.pairs.cells import EndSpells, PairCells, PairStates, Spans
from netchoice.sums.pairs.relations import (
    PAIR_BYTES,
    SMALLER_MODEL,
    Relations,
    TooManyPairs,
    require_memory,
    walk_motion,
)
from netchoice.sums.pairs.separable import EndTerms, SeparablePairs
from netchoice.sums.pairs.sets import PairSets
from netchoice.sums.pairs.sweep import PairLinks
from netchoice.sums.risk_sets import SOURCE, TARGET

#: After the two ends, what else a term can belong to.
CELL, MOMENT = 2, 3

#: The sums of all the moments of a batch, and its spans of cells.
BATCH_SUMS, BATCH_SPANS = 4_000_000, 2_000_000

#: The most spans that pass one moment, and that all batches may have. Each takes about 200 bytes
#: while its batch is built.
MAX_STANDING, MAX_SPANS = 20_000_000, 300_000_000

#: Choices with more distinct values of what describes their step are not batched by those.
MAX_OCCASIONS = 32

#: A model with fewer related pairs and moments than this gains nothing from threads.
WORTH_SHARING = 20_000


@dataclass(frozen=True)
class Split:
    """The `columns` of the design that belong to each end, to the cells and to the moments.

    The statistics `joint` are those of nodes that tell cells apart.
    """

    columns: list[Array]
    joint: set[Statistic]

    @classmethod
    def of(cls, evaluator: FeatureEvaluator, spec: Specification) -> Split | None:
        """None if a weight is no such product, or changes with time in another way."""
        utility, features = spec.utility, evaluator.features
        moves = any(
            getattr(s, "is_clock", False) for s in evaluator.of_candidate + evaluator.of_chooser
        )
        if (
            moves
            or np.any(walk_motion(evaluator))
            or len(spec.processes) > 1
            or utility.names != utility.linear_names
            or utility.inputs
        ):
            return None

        def read(names: list[str]) -> set[Statistic]:
            statistics = {s for name in names for s in features[name].statistics}
            return statistics | {mirrored(s) for s in statistics if evaluator.summed}

        def owner(statistic: Statistic) -> int:
            if isinstance(statistic, NodeStatistic):
                return SOURCE if statistic.chooser else TARGET
            return MOMENT if evaluator.continuous and statistic in evaluator.of_step else CELL

        terms, joint = (
            [],
            read([name for condition in spec.conditions for name in condition.columns]),
        )
        for rows, names in utility.term_columns():
            owners, name = {owner(s) for s in read(names)}, utility.linear_names[rows.start]
            at_each_end = (
                all(column in evaluator.summed for column in names)
                and len({owner(s) for column in names for s in features[column].statistics}) == 1
            )
            is_sum = at_each_end or (
                len(names) == 1 and features[names[0]].is_linear and _is_just(name, names[0])
            )
            terms.append((rows, names, owners, is_sum))
            joint |= read(names) if len(owners) > 1 and not is_sum else set()
        # A sum is split only if the cells know nothing of its nodes.
        sums = [read(names) for _, names, owners, is_sum in terms if is_sum and CELL in owners]
        whole = any(owner(s) < CELL for summed in sums for s in summed & joint)
        joint = joint.union(*sums * whole)
        if MOMENT in map(owner, joint):
            return None
        columns: list[list[int]] = [[], [], [], []]
        for rows, _, owners, is_sum in terms:
            together = len(owners) > 1 and (not is_sum or (whole and CELL in owners))
            for which in {CELL} if together else owners:
                columns[which] += range(rows.start, rows.stop)
        return cls([np.array(positions, np.intp) for positions in columns], joint)


def _is_just(term: str, feature: str) -> bool:
    """Whether a term is a feature as it stands, whatever its quotes and spaces."""
    return [c for c in term if c not in "'\" "] == [c for c in feature if c not in "'\" "]


class Separation:
    """Makes `SeparablePairs` of a specification that has this `split`."""

    def __init__(
        self, evaluator: FeatureEvaluator, relations: Relations, spec: Specification, split: Split
    ) -> None:
        self.evaluator, self.relations, self.spec, self.split = evaluator, relations, spec, split

    def batches(self, steps: Array, group: int) -> list[Array]:
        """Runs of the positions of some steps."""
        states = PairStates(self.evaluator, self.relations, steps, group, self.split.joint)
        new, standing, n_cells = states.work()
        n_sums = (sum(map(len, self.split.columns[:MOMENT])) + 2) ** 2 / 2
        work = np.maximum(new / max(BATCH_SPANS, standing.max()), n_sums / BATCH_SUMS)
        work[0] = work[1:].min(initial=0)
        total = max(work.sum(), 2 if standing.max() + len(steps) > WORTH_SHARING else 0)
        if standing.max() > MAX_STANDING or new.sum() + total * standing.mean() > MAX_SPANS:
            advice = "Round the features of nodes that share a term with the other end or the pair."
            raise TooManyPairs(
                f"{MAX_STANDING:,} cells and related pairs at a time, or {MAX_SPANS:,} in all",
                advice,
            )
        # A sweep holds all products of two terms: a few copies for each cell, six for each node.
        *of_ends, of_cell = (
            (len(positions) + 2) ** 2 / 2 for positions in self.split.columns[:MOMENT]
        )
        n_numbers = n_cells.max() * (4 * of_cell + max(of_ends)) + 6 * max(of_ends) * len(
            states.members
        )
        at_once = min(n_threads(), max(total, 1))
        require_memory(at_once * (PAIR_BYTES * standing.max() + 8 * n_numbers), SMALLER_MODEL)
        # Later moments have more links to visit.
        work = work / max(work.sum(), 1e-300) + standing / max(standing.sum(), 1) * (total <= 2)
        return cut(
            np.arange(len(steps)), work.cumsum(), work.sum() / max(total, 1) * (1 + 1e-9) + 1e-300
        )

    def pairs(
        self, steps: Array, group: int, reference: list[Array]
    ) -> tuple[SeparablePairs, Array, Array]:
        """The pairs, with terms relative to those of a `reference` row of raw statistics.

        Also the number of candidates at each moment, and the range of each term.
        """
        try:
            return self._pairs(steps, group, reference)
        except ValueError:
            if not self.spec.conditions:
                raise
            # The fault may lie with a node that is never a candidate.
            raise NotSmooth from None

    def design(self, raw: Sequence[Array], owner: int, reference: list[Array]) -> Array:
        """The terms of an `owner` less those of the `reference`, whose statistics stand for NaN."""
        evaluator, utility, columns = self.evaluator, self.spec.utility, self.split.columns[owner]
        if not len(columns) or not raw[0].shape[1]:
            return np.zeros((len(columns), raw[0].shape[1]))
        raw = [
            np.hstack([b, np.where(np.isnan(a), b, a)]) for a, b in zip(raw, reference, strict=True)
        ]
        x = design_of(utility, evaluator, ends := evaluator.at_ends(*raw), raw[0].shape[1])
        if not np.isfinite(x[columns]).all():
            x[np.setdiff1d(np.arange(len(x)), columns)] = 0.0
            refuse_not_finite(x, utility, ends[0])
        return x[columns, 1:] - x[columns, :1]

    def unknown(self, n_rows: int) -> list[Array]:
        """Raw statistics that are all NaN."""
        evaluator = self.evaluator
        return [
            np.full((len(x), n_rows), np.nan)
            for x in (evaluator.of_candidate, evaluator.of_chooser, evaluator.of_pair)
        ]

    def _pairs(
        self, steps: Array, group: int, reference: list[Array]
    ) -> tuple[SeparablePairs, Array, Array]:
        evaluator, n, tables = self.evaluator, len(steps), []
        joint = PairStates(evaluator, self.relations, steps, group, self.split.joint)
        sides, cells = PairStates(evaluator, self.relations, steps, group).sides, joint.cells()[0]
        for end, side in enumerate(sides):
            raw = self.unknown(side.values.shape[1])
            raw[1 - end][: len(side.values)] = side.values
            tables.append(self.design(raw, end, reference))

        spans, rows = cells.spans, cells.rows
        counts = (
            np.bincount(spans.cell, spans.count * (spans.stop - spans.start), len(cells.parent)) > 0
        )
        raw = self.unknown(len(counts))
        raw[0], raw[1][: len(rows.source)], raw[2] = rows.target, rows.source, rows.value[1:]
        raw = [np.where(np.isnan(a), b, a) for a, b in zip(raw, reference, strict=True)]
        for among in self.spec.conditions:
            ends = [take(frame, counts) for frame in evaluator.at_ends(*raw)]
            counts[counts] = holds(among, ends, int(counts.sum()))
        tables.append(np.zeros((len(self.split.columns[CELL]), len(counts))))
        tables[CELL][:, counts] = self.design([x[:, counts] for x in raw], CELL, reference)

        share, k = 1 / (1 + joint.is_folded), len(self.spec.utility.names)
        ranges = np.zeros(k)
        for columns, x in zip(
            self.split.columns, [*tables[:CELL], tables[CELL][:, counts]], strict=False
        ):
            ranges[columns] += np.ptp(x, axis=1) if x.size else 0
        n_nodes = evaluator.timeline.n_nodes
        n_kinds = [len(np.unique(s.kind[s.stop == n])) for s in sides]
        pairs = SeparablePairs(
            _links(cells, sides, joint, n_nodes),
            [EndTerms(*table) for table in zip(self.split.columns, tables, strict=False)],
            cells.parent,
            counts,
            n_nodes,
            k,
            share,
            n_kinds[0] * n_kinds[1] + int((cells.related.stop == n).sum()),
        )
        return (
            pairs,
            share * spans._replace(count=spans.count * counts[spans.cell]).by_moment(n),
            ranges,
        )


def _links(cells: PairCells, sides: list[EndSpells], joint: PairStates, n_nodes: int) -> PairLinks:
    n_moments, related, pair = joint.n_moments, cells.related, cells.pair
    # Two kinds are linked throughout, and two nodes while they are related.
    strangers = np.flatnonzero(cells.parent == np.arange(len(cells.parent)))
    kinds = cells.kinds[:, strangers]
    if joint.is_folded:
        other = kinds[0] != kinds[1]
        kinds = np.hstack([kinds, kinds[::-1, other]])
        strangers = np.append(strangers, strangers[other])
        twice = np.append(np.arange(len(related.cell)), np.flatnonzero(related.count > 1))
        pair = np.hstack([pair, pair[::-1, related.count > 1]])
        related = Spans(*(column[twice] for column in related))
    opens = np.diff(pair, prepend=-1).any(axis=0)
    link = np.cumsum(opens) - 1 + len(strangers)
    ends = np.hstack([kinds + n_nodes, pair[:, opens]]).astype(np.int32)
    lapses = (np.roll(opens, -1) | (np.roll(related.start, -1) > related.stop)) & (
        related.stop < n_moments
    )
    changes = np.column_stack(
        [
            np.concatenate([np.arange(len(strangers)), link, link[lapses]]),
            np.concatenate([strangers + 1, related.cell + 1, np.zeros(lapses.sum(), np.int64)]),
        ]
    )
    when = np.concatenate([np.zeros(len(strangers), np.int64), related.start, related.stop[lapses]])
    change_begin, change_order = group_order(when.astype(np.int32), n_moments + 1)

    n_vertices = n_nodes + max(side.values.shape[1] for side in joint.sides)
    begin, other, place = (
        np.empty((2, n_vertices + 1), np.int64),
        *np.empty((2, *ends.shape), np.uint32),
    )
    nodes, moments = [], []
    for end, side in enumerate(sides):
        begin[end], order = group_order(ends[end], n_vertices)
        other[end], place[end, order] = ends[1 - end, order], np.arange(len(order))
        kind = joint.sides[end].cut(side.node, side.start, side.start + 1)[1]
        last = np.diff(side.node, append=-1) != 0
        nodes.append(np.column_stack([np.full_like(kind, end), side.node, side.kind, kind]))
        nodes.append(nodes[-1][last] * [1, 1, 1, 0] - [0, 0, 0, 1])
        moments += [side.start, side.stop[last]]
    node_begin, order = group_order(np.concatenate(moments), n_moments + 1)
    by_moment = np.vstack(nodes)[order].astype(np.int32), changes[change_order].astype(np.int32)
    return PairLinks(begin, other, place, node_begin, by_moment[0], change_begin, by_moment[1])


class SeparableParts:
    """The parts of the choices among pairs in `sets`, with `occasions` as in `occasions_of`."""

    def __init__(self, sets: PairSets, spec: Specification, split: Split, occasions: Array) -> None:
        self.sets, self.spec, self.batched = sets, spec, BatchedParts(sets, spec)
        self.separation, self.spans = Separation(sets.evaluator, sets.relations, spec, split), []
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


def occasions_of(sets: PairSets) -> Array | None:
    """For each choice, a number for the values of the statistics of its step; None for too many."""
    evaluator = sets.evaluator
    number = np.zeros(len(sets.edges), np.int64)
    for values in evaluator.step_values(sets.chooser, sets.step):
        number = pd.factorize(number * len(number) + pd.factorize(values)[0])[0]
    return None if Time() in evaluator.of_step or number.max() >= MAX_OCCASIONS else number
