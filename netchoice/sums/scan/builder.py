"""From scans of the choice sets and a specification to the parts of the likelihood."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from netchoice._arrays import thin
from netchoice._frames import take
from netchoice._types import Array, State
from netchoice.formula.compiled.interpreter import WIDTH
from netchoice.formula.expression import all_hold
from netchoice.formula.specification import Specification
from netchoice.sums.blocks import Block, ChoicePart, PartInfo
from netchoice.sums.parts import Parts, cache_budget
from netchoice.sums.rows.builder import ChoiceSets
from netchoice.sums.scan.compiled import CompiledProcess
from netchoice.sums.scan.every import EveryCandidate
from netchoice.sums.scan.kernels import WALKS
from netchoice.sums.scan.layout import Scan
from netchoice.sums.scan.risk_sets import ScanRiskSets

#: The share of the cache that the weights of a fit with node effects may take.
WEIGHTS_SHARE = 0.9

#: From so many rows on, a pass is dear, and a sample of the choices goes first.
DEAR_ROWS = 20_000_000

#: It takes one choice in the first of these strides that leaves so many. They are prime, so that
#: it does not keep step with a fixed number of edges for each node.
STRIDES = {1021: 5000, 251: 5000, 61: 1200, 31: 1200, 13: 1200, 7: 1200}


_NONE = np.empty(0)


class Measured(NamedTuple):
    """A block, the `size` of each of its sets, and the rest as in `PartInfo`."""

    block: Block
    size: Array
    ranges: Array
    totals: Array


class ScannedParts:
    """The parts of a specification on the scans of `method`. `as_rows` lists a process's choices.

    Attributes
    ----------
    spans : list of ndarray
    listed : bool
        Whether numpy has to work out some term for every row.
    """

    def __init__(
        self,
        method: EveryCandidate,
        spec: Specification,
        as_rows: Callable[[int, Array], Iterator[Block]],
    ) -> None:
        self.method, self.spec, self.as_rows, self.sets = method, spec, as_rows, method.sets
        self._compiled: tuple[Any, list[list[CompiledProcess]]] = None, []
        self.listed = any(pool.by_row for pools in self.processes for pool in pools)
        self.n_sums = max(len(process.utility.names) + 2 for process in spec.processes) ** 2 // 2
        self.spans = method.batches(self.n_sums, self.listed)
        self.keeps_weights = keeps_weights(self.sets, method.n_rows)
        self._ranges: list[Array] | None = None

    def __getstate__(self) -> State:
        return vars(self) | {"_compiled": (None, [])}

    @property
    def processes(self) -> list[list[CompiledProcess]]:
        """Each process with its condition, if it has one, and then without."""
        spec, units = self.spec, [process.utility.units for process in self.spec.processes]
        # A first pass can give a term another unit.
        if self._compiled[0] != units:
            sample = self.sets.chosen_rows(thin(len(self.sets.edges), WIDTH))
            common, found = [] if spec.among is None else [spec.among], []
            for process in spec.processes:
                pools = [common] if process.among is None else [[*common, process.among], common]
                found.append(
                    [CompiledProcess(self.method, process.utility, x, sample) for x in pools]
                )
            self._compiled = units, found
        return self._compiled[1]

    def part(self, index: int) -> ChoicePart:
        """That of batch number `index`."""
        return self._part(self.spans, self._ranges, index)

    def sample(self) -> Parts | None:
        """That of `ChoiceData`. Where its ranges can stand for all, they spare a first pass."""
        sets, n = self.sets, len(self.sets.edges)
        if self.method.interpolates or not has_sample(self.method.n_rows, n):
            return None
        stride = next(stride for stride, fewest in STRIDES.items() if n >= stride * fewest)
        unit = sets.opens_set.cumsum() if sets.lists is None else sets.lists
        halves = sets.whole_lists(np.array_split(np.flatnonzero(unit % stride == 0), 2))
        spans = [
            x for half in halves for x in self.method.exact_batches(half, self.n_sums, self.listed)
        ]
        sample = Parts(partial(self._part, spans, None), len(spans))
        if not (self.spec.conditions or any(pool.compiled.checks for (pool,) in self.processes)):
            infos = list(sample.map(_info))
            ranges = [
                np.max(of_process, axis=0)
                for of_process in zip(*(x.ranges for x in infos), strict=True)
            ]
            level = np.sum([np.hstack(x.totals) for x in infos], axis=0) / sum(map(len, spans))
            # A term that seems constant, or of an extreme size, has to be looked at in full.
            widest = np.hstack(ranges)
            if ((widest > 1e-9 * level + 1e-50) & (widest < 1e50)).all():
                self._ranges = ranges
        return sample

    def _part(self, spans: list[Array], ranges: list[Array] | None, index: int) -> ChoicePart:
        scan, blocks = self.method.scan(spans[index]), []
        sizes: list[Array] = []
        info = PartInfo(
            scan.choices, scan.set, _NONE, _NONE, partial(self._sizes, scan, sizes), [], []
        )
        for which, pools in enumerate(self.processes):
            if ranges is None:
                found = list(self._in_turn(which, scan, self.method.scan))
            else:
                found = [self._unmeasured(which, scan, ranges[which])]
            blocks += [pooled.block for pooled in found]
            sizes += [found[0].size] * (len(pools) == 1)
            info.ranges.append(np.max([pooled.ranges for pooled in found], axis=0))
            info.totals.append(np.sum([pooled.totals for pooled in found], axis=0))
        return ChoicePart(blocks, info)

    def _sizes(self, scan: Scan, known: list[Array]) -> Array:
        return known[0] if known else self.processes[0][-1].risk_sets(scan).count(_NONE)

    def _exactly(self, which: int, choices: Array) -> Iterator[Block]:
        for span in self.method.exact_batches(choices, self.n_sums, self.listed):
            scan = self.method.exact_scan(span)
            yield from (found.block for found in self._in_turn(which, scan, self.method.exact_scan))

    def _in_turn(
        self, which: int, scan: Scan, again: Callable[[Array], Scan]
    ) -> Iterator[Measured]:
        """A process with no candidate, like closure for a newcomer, drops its condition."""
        for process in self.processes[which]:
            yield (found := self._measured(which, process, scan))
            if not (left := found.size[scan.set] == 0).any():
                return
            scan = again(scan.choices[left])

    def _measured(self, which: int, process: CompiledProcess, scan: Scan) -> Measured:
        risk_sets, k = process.risk_sets(scan), len(process.utility.input_names)
        size, n_bad, low, high = risk_sets.measures(process.compiled.matrix)
        if (n_bad > 0).any():
            self._check(which, scan, n_bad > 0)
        elif len(n_bad):
            # Only nodes that are taken out of their sets again have such terms.
            risk_sets = replace(risk_sets, utility=process.compiled.where_finite)
        low, high = low[:k], high[:k]
        some = low if scan.is_exact else low.min(axis=1, keepdims=True)
        block, centre, totals = self._block(
            which, process, risk_sets, np.nan_to_num(some, posinf=0)
        )
        ranges = np.maximum(high - centre, centre - low).max(axis=1, initial=0.0)
        return Measured(block, size, ranges, totals)

    def _unmeasured(self, which: int, scan: Scan, ranges: Array) -> Measured:
        (process,), check = self.processes[which], partial(self._check, which, scan)
        risk_sets = replace(process.risk_sets(scan), check=check)
        if len(scan.pair):
            risk_sets.run(process.compiled.uniform, WALKS)
        block, _, totals = self._block(
            which, process, risk_sets, np.empty((len(ranges), risk_sets.n_sets))
        )
        if not np.isfinite(totals).all():
            return self._measured(which, process, scan)
        return Measured(block, self.sets.sizes_of(scan.first), ranges, totals)

    def _check(self, which: int, scan: Scan, failed: Array) -> None:
        """The rows of a set say which of its terms is not finite, and where."""
        list(self.as_rows(which, scan.first[failed][:1]))

    def _block(
        self, which: int, process: CompiledProcess, risk_sets: ScanRiskSets, centre: Array
    ) -> tuple[Block, Array, Array]:
        """The block, its `centre` as moved to the chosen, and the sum of their terms' sizes."""
        scan = risk_sets.scan
        sets = self.sets
        utility = process.utility
        evaluator = self.sets.evaluator
        choices, step, target = scan.choices, sets.step[scan.choices], sets.target[scan.choices]
        candidate = evaluator.candidate_values(step, np.arange(len(step) + 1), target)
        chooser = evaluator.chooser_values(sets.chooser[choices], step)
        features = evaluator.evaluate(candidate, chooser, scan.pair)
        meets = all_hold(process.conditions, features, len(choices))
        set_of, n = scan.set[meets], int(meets.sum())
        x = utility.matrix(take(features, meets), n) if n else np.empty((len(centre), 0))
        # Near the chosen, so that variances keep their digits.
        if scan.is_exact:
            centre[:, set_of] = x
        elif n:
            centre = np.median(x[:, :: 1 + n // 100], axis=1, keepdims=True)
        by_set = np.broadcast_to(centre, (len(x), risk_sets.n_sets))
        linear = np.array(by_set[len(utility.inputs) :], order="C")
        with np.errstate(invalid="ignore"):
            centred = np.ascontiguousarray(x - by_set[:, set_of])
        block = Block(
            replace(
                risk_sets,
                centre=linear,
                keeps_sums=sets.by_node,
                keeps_weights=self.keeps_weights,
            ),
            utility.on_rows(x, centred, np.zeros(n)),
            choices[meets],
            set_of,
            np.arange(n),
            target[meets],
            which,
            partial(self.as_rows, which),
            None if scan.is_exact else partial(self._exactly, which),
            None if sets.lists is None else sets.lists[choices[meets]],
        )
        return block, centre, abs(x).sum(axis=1)


def keeps_weights(sets: ChoiceSets, n_rows: float) -> bool:
    """Whether the weights of so many rows stay from one pass to the next."""
    return sets.by_node and 8 * n_rows < WEIGHTS_SHARE * cache_budget()


def has_sample(n_rows: float, n_choices: int) -> bool:
    """Whether a sample of the choices goes before a scan of every candidate."""
    return n_rows >= DEAR_ROWS and any(n_choices >= a * b for a, b in STRIDES.items())


def _info(part: ChoicePart) -> PartInfo:
    return part.info
