"""The methods of summing over a network's nodes, and the choice of the quickest.

Each method gives the same answer. Times are foreseen from counts and never measured, so that a fit
takes the same method, and rounds alike, on every run. The rates are nanoseconds on two cores,
fitted to the cases of benchmarks/methods.py.
"""

from __future__ import annotations

from functools import cached_property
from typing import ClassVar

import numpy as np

from netchoice._arrays import thin
from netchoice._types import Array, narrowed
from netchoice.features.running import kept_running, mean_visits
from netchoice.features.statistics import Birth
from netchoice.formula.specification import Specification
from netchoice.sums.batched import BatchedParts
from netchoice.sums.cells.ages import Ages
from netchoice.sums.cells.builder import CellSets
from netchoice.sums.parts import cache_budget
from netchoice.sums.rows.builder import ChoiceSets
from netchoice.sums.scan.builder import ScannedParts, has_sample, keeps_weights
from netchoice.sums.scan.every import EveryCandidate
from netchoice.sums.scan.intervals import QuietAtKnots, rows_for_each_choice

#: The choices whose walks are counted, and the most nodes that this may look at in all.
SAMPLE, SAMPLED_NODES = 32, 2_000_000

#: The passes of a plain fit, and of one that a sample of the choices guides.
PASSES, GUIDED_PASSES = 7.0, 3.5

#: How many times as many passes a fit takes with parameters that are not linear, with several
#: classes, and with node effects.
NONLINEAR, MIXTURE, NODE_EFFECTS = 3.0, 10.0, 7.0

#: Where a scan keeps its weights, node effects need only this many times as many scans. Their other
#: passes just read the weights.
SCANS_WITH_WEIGHTS = 1.7

#: The numbers that the knots keep for each node near a chooser.
KEPT_FOR_RELATED = 4

#: Nonlinear parameters also make each row of a scan this many times as dear, for derivatives.
DERIVATIVES = 1.8

#: A running count is made afresh once for each chooser in a batch, of which there are seldom more.
MANY_BATCHES = 40

#: Nanoseconds for each row of a scan in which numpy has to work out some term.
LISTED = 40.0


class Job:
    """A specification on some choices, with what every method needs to know of its size."""

    def __init__(self, sets: ChoiceSets, spec: Specification, dense: bool) -> None:
        self.sets, self.spec, self.dense, self.evaluator = sets, spec, dense, sets.evaluator
        self.batched = BatchedParts(sets, spec)
        self.k = sum(len(process.utility.names) for process in spec.processes)
        self.n_sets = int(sets.opens_set.sum())
        nonlinear = any(process.utility.parameters for process in spec.processes)
        self.rounds = NONLINEAR**nonlinear * NODE_EFFECTS**sets.by_node
        self.rounds *= MIXTURE if len(spec.processes) > 1 else 1
        self.scan_rounds = self.rounds * DERIVATIVES**nonlinear

    @cached_property
    def visits(self) -> Array:
        """The links that each walk follows from a chooser."""
        evaluator, sets = self.evaluator, self.sets
        n = int(np.clip(SAMPLED_NODES // evaluator.timeline.n_nodes, 2, SAMPLE))
        sample = thin(len(sets.edges), n)
        return mean_visits(
            evaluator.graph, evaluator.walks, sets.chooser[sample], sets.step[sample]
        )


class Method:
    """A way to do a `job`."""

    #: Whether only a pass over the choices can show that its interpolation will not do.
    needs_trial: ClassVar[bool] = False
    name: ClassVar[str]
    rates: ClassVar[dict[str, float]]

    def __init__(self, job: Job) -> None:
        self.job = job

    @cached_property
    def builder(self) -> BatchedParts | ScannedParts:
        """What builds its parts."""
        return self.job.batched

    def is_open(self) -> bool:
        """Whether it can do the job."""
        return True

    def plain_work(self) -> dict[str, float]:
        """The counts that cost nothing to find, which give a lower bound on its time."""
        return {}

    def other_work(self) -> dict[str, float]:
        """The other counts."""
        return {}

    @cached_property
    def least_seconds(self) -> float:
        return self._seconds(self.plain_work())

    @cached_property
    def seconds(self) -> float:
        """About how long the fit will take."""
        return self.least_seconds + self._seconds(self.other_work())

    def warning(self) -> str:
        """What to tell the user of a long fit."""
        minutes = self.seconds / 60
        time = f"{minutes / 60:,.0f} hours" if minutes >= 120 else f"{minutes:,.0f} minutes"
        return (
            f"This fit will take roughly {time if minutes >= 2 else 'a minute'}.{self._why()} "
            "For a quicker look, narrow start= and stop=, or sample with build_choices."
        )

    def _why(self) -> str:
        return ""

    def _builds(self, n_numbers: float) -> float:
        """How often parts that hold so many numbers are built: once, if the cache has room."""
        kept = min(cache_budget() / max(8 * n_numbers, 1), 1)
        return kept + (1 - kept) * PASSES * self.job.rounds

    def _listed(self, n_rows: float) -> dict[str, float]:
        return {
            "listed": narrowed(self.builder, ScannedParts).listed * n_rows * self._builds(n_rows)
        }

    def _seconds(self, work: dict[str, float]) -> float:
        return 1e-9 * sum(self.rates[name] * count for name, count in work.items())


class ByRows(Method):
    """Rows that numpy makes and keeps: for ties and pairs, and for families that need them."""

    name = "listed"
    rates: ClassVar = {"terms": 30.0}

    def plain_work(self) -> dict[str, float]:
        job = self.job
        return {"terms": job.rounds * (job.k + 1) * job.sets.most_rows.sum(dtype=float)}


class ByCells(Method):
    """Candidates that look alike are counted, and a chooser's own relations corrected."""

    name, needs_trial = "cells", True
    rates: ClassVar = {
        "batches": 1.4e6,
        "sets": 160.0,
        "spell sums": 3.0,
        "correction sums": 0.12,
        "visits": 1.4,
        "terms": 39.0,
        "products": 0.66,
    }

    def is_open(self) -> bool:
        return not self.job.sets.has_rows

    def plain_work(self) -> dict[str, float]:
        job, sets = self.job, narrowed(self.job.sets, CellSets)
        if not self.is_open():
            return {}
        passes, k = PASSES * job.rounds, job.k + 1
        return {
            "batches": passes * len(sets.spans),
            "sets": passes * job.n_sets * k,
            "spell sums": passes * self._n_spells * sets.n_knots * k,
            "correction sums": passes * float(sets.corrections.sum()) * sets.n_knots * k,
        }

    def other_work(self) -> dict[str, float]:
        job, sets = self.job, narrowed(self.job.sets, CellSets)
        spells, strangers, corrections = sets.trial()[:3]
        altered = corrections.cell[corrections.cell >= len(strangers)]
        n_cells = _distinct(spells.cell, self._n_spells / len(sets.spans) / len(spells.cell))
        times = sets.corrections.sum() / len(sets.spans) / max(len(corrections.cell), 1)
        n_rows = len(sets.spans) * (n_cells + _distinct(altered, times)) * sets.n_knots
        builds = self._builds(n_rows * (job.k + 1) + sets.corrections.sum())
        return {
            "visits": builds * job.n_sets * job.visits.sum(),
            "terms": builds * n_rows * (job.k + 1),
            "products": PASSES * job.rounds * n_rows * (job.k + 1) ** 2,
        }

    @cached_property
    def _n_spells(self) -> float:
        sets, evaluator = self.job.sets, self.job.evaluator
        n_nodes, n_groups = sets.n_alive.mean(), len(sets.chooser_groups)
        # A group of choosers replays only the time from its first choice to its last.
        n_replays = sum(group[-1] - group[0] + 1 for group in sets.chooser_groups) / len(sets.edges)
        n_moments = np.count_nonzero(np.diff(sets.step)) + 1
        n_changes = max(
            len(evaluator.history.step) - len(evaluator.of_candidate) * evaluator.timeline.n_nodes,
            0,
        )
        n_changes = min(n_changes, 2 * len(sets.edges))
        n_spells = n_changes + evaluator.timeline.n_targets
        if sets.panels is not None:
            # After each start a clock passes through the panels that have a moment in them.
            restarts = not isinstance(evaluator.of_candidate[evaluator.clocks[0]], Birth)
            n_starts = evaluator.timeline.n_targets + restarts * len(sets.edges)
            lasts = n_moments * evaluator.timeline.n_targets / n_starts
            n_spells += n_starts * min(len(sets.panels.low), 2 * np.log2(1 + lasts / n_replays))
        most = n_nodes * min(n_moments * n_groups, self.job.n_sets)
        return float(min(n_replays * n_spells + len(sets.spans) * n_nodes, most))


class AtKnots(Method):
    """Nodes that have long been quiet are visited only at a few knots in time."""

    name, needs_trial = "knots", True
    rates: ClassVar = {
        "start": 4.5e7,
        "batches": 9.6e5,
        "related": 110.0,
        "sets": 160.0,
        "terms": 1.0,
        "visits": 2.7,
        "listed": LISTED,
    }

    @cached_property
    def builder(self) -> ScannedParts:
        job = self.job
        method = QuietAtKnots(job.sets, job.visits, narrowed(self._breaks, np.ndarray))
        return ScannedParts(method, job.spec, job.batched.as_rows)

    def is_open(self) -> bool:
        return not self.job.dense and bool(self.job.evaluator.clocks) and self._breaks is not None

    def plain_work(self) -> dict[str, float]:
        job, sets = self.job, self.job.sets
        if job.dense or not job.evaluator.clocks:
            return {}
        passes, k = PASSES * job.scan_rounds, job.k + 1
        return {
            "start": 1,
            "batches": passes * len(sets.chooser_groups),
            "related": self._n_builds * sets.n_related.sum(dtype=float),
            "sets": passes * job.n_sets * k,
            "terms": passes * self._n_rows * k,
        }

    def other_work(self) -> dict[str, float]:
        visits = self._n_builds * self.job.n_sets * self.job.visits.sum()
        return {"visits": visits} | self._listed(self._n_rows)

    @property
    def _n_builds(self) -> float:
        sets = self.job.sets
        n_related = sets.n_related.sum(dtype=float)
        return self._builds(KEPT_FOR_RELATED * n_related + sets.by_node * self._n_rows)

    @cached_property
    def _n_rows(self) -> float:
        return float(rows_for_each_choice(self.job.sets).sum())

    @cached_property
    def _breaks(self) -> Array | None:
        return Ages(self.job.evaluator, self.job.sets.edges).breaks(self.job.spec.expressions)


class EveryNode(Method):
    """Every candidate is visited."""

    name = "dense"
    rates: ClassVar = {
        "start": 3.3e7,
        "sets": 21.0,
        "rows": 1.6,
        "products": 0.12,
        "visits": 3.1,
        "updates": 0.95,
        "running": 0.22,
        "listed": LISTED,
    }

    @cached_property
    def builder(self) -> ScannedParts:
        job = self.job
        return ScannedParts(EveryCandidate(job.sets, job.visits), job.spec, job.batched.as_rows)

    def plain_work(self) -> dict[str, float]:
        job, k = self.job, self.job.k + 1
        return {
            "start": 1,
            "sets": self._passes * job.n_sets * k,
            "rows": self._passes * self._n_rows,
            "products": self._scans * self._n_rows * k**2,
        }

    def other_work(self) -> dict[str, float]:
        job, sets, evaluator = self.job, self.job.sets, self.job.evaluator
        running = kept_running(evaluator.graph, evaluator.walks, job.visits, sets.n_alive.mean())
        # A running count takes in the links that are new since its chooser's last choice.
        last, first = np.zeros((2, evaluator.timeline.n_nodes + 1))
        last[sets.chooser], first[sets.chooser[::-1]] = sets.edges, sets.edges[::-1]
        n_new = np.minimum((last - first).sum() / job.n_sets, job.visits[running]).sum()
        return {
            "visits": self._scans * job.n_sets * job.visits[~running].sum(),
            "updates": self._scans * (job.n_sets * n_new + running.sum() * self._n_rows),
            "running": self._scans
            * min(job.n_sets, MANY_BATCHES * int(np.count_nonzero(last)))
            * job.visits[running].sum(),
        } | self._listed(self._n_rows)

    def _why(self) -> str:
        return f" It visits every candidate, since {self.job.sets.why_rows or 'that is quickest'}."

    @cached_property
    def _n_rows(self) -> float:
        sets = self.job.sets
        return float(sets.n_alive.sum(where=sets.opens_set, dtype=float))

    @property
    def _passes(self) -> float:
        guided = has_sample(self._n_rows, len(self.job.sets.edges)) and self.job.rounds == 1
        return (GUIDED_PASSES if guided else PASSES) * self.job.scan_rounds

    @property
    def _scans(self) -> float:
        kept = keeps_weights(self.job.sets, self._n_rows)
        return self._passes * (SCANS_WITH_WEIGHTS / NODE_EFFECTS if kept else 1)


METHODS: tuple[type[Method], ...] = (ByCells, AtKnots, EveryNode)


def cheapest_method(sets: ChoiceSets, spec: Specification, dense: bool, listed: bool) -> Method:
    """The method for `sets`. If `dense` it visits every candidate, and if `listed` lists them."""
    job = Job(sets, spec, dense)
    if listed or not sets.has_cells:
        return ByRows(job)
    best = None
    for method in sorted((kind(job) for kind in METHODS), key=lambda method: method.least_seconds):
        if best is not None and method.least_seconds >= best.seconds:
            break
        if method.is_open() and (best is None or method.seconds < best.seconds):
            best = method
    return best or EveryNode(job)


def _distinct(sample: Array, times: float) -> float:
    """The distinct values among `times` as many draws as the `sample` has.

    They grow as a power of the draws, which is the share of them that were drawn once (Good 1953,
    "The population frequencies of species and the estimation of population parameters").
    """
    counts = np.bincount(sample)
    n = int(np.count_nonzero(counts))
    return float(n * times ** (np.count_nonzero(counts == 1) / max(n, 1)))
