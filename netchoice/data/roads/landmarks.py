"""The ages and times at which a term jumps or turns. An integral is cut there."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from netchoice._types import Array, Columns
from netchoice.choices.compressed.ages import as_numbers
from netchoice.choices.pairs.cells import PairRows
from netchoice.choices.pairs.relations import walk_motion
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.layers import Memory
from netchoice.features.statistics import Time
from netchoice.formula.expression import Expression
from netchoice.formula.linear import Formula

#: Terms are looked at in so many even steps over the whole period, and over all ages. Ages also get
#: as many steps of one ratio, from this share of the oldest on.
TIMES, AGES, YOUNGEST = 2**18, 2**13, 1e-9

#: The steps are halved while that brings new jumps or turns to light, until there are so many: 32
#: years in minutes, and a few seconds of work. So many are looked at in one go.
FINEST, AT_ONCE = 2**24, 2**18

#: What fades is cut after so many half-lives.
HALF_LIVES = 2.0 ** np.arange(6)

#: A change below this share of a term's range is rounding.
FLAT = 1e-9


def memories_of(evaluator: FeatureEvaluator) -> list[Memory]:
    """How the edges behind an evaluator's statistics count."""
    own: list[Any] = [*evaluator.of_candidate, *evaluator.of_chooser, *evaluator.layers]
    return [statistic.memory for statistic in own if hasattr(statistic, "memory")]


def origins(evaluator: FeatureEvaluator, rows: PairRows) -> dict[Any, Array]:
    """For each statistic that runs with time, when it starts in each of the `rows`."""
    nodes = [
        *zip(evaluator.of_chooser, rows.source, strict=False),
        *zip(evaluator.of_candidate, rows.target, strict=True),
    ]
    found = {statistic: row for statistic, row in nodes if getattr(statistic, "is_clock", False)}
    moves = np.logical_or(*walk_motion(evaluator))
    for w in np.flatnonzero(moves):
        found[evaluator.of_pair[w - 1]] = np.where(rows.value[w] != 0, rows.as_of[w], np.inf)
    return found | ({Time(): np.zeros(rows.value.shape[1])} if Time() in evaluator.of_step else {})


class Landmarks:
    """Those of some `expressions`, for clocks within `limits`, beside some raw `examples`.

    Terms in time are also looked at in the `breaks`, so that no event lies on a bump unseen.
    """

    def __init__(
        self,
        evaluator: FeatureEvaluator,
        expressions: list[Expression],
        limits: dict[Any, tuple[float, float]],
        examples: tuple[Array, Array, Array],
        breaks: Array,
    ) -> None:
        self.evaluator, self.limits, self.breaks, self.points = evaluator, limits, breaks, {}
        # A landmark may show only beside certain other values, so look beside the extreme ones.
        extreme = np.unique([0, *np.vstack(examples).argmax(axis=1)])
        self.examples = [own[:, extreme] for own in examples]
        half_lives = [own.half_life for own in memories_of(evaluator) if own.half_life < np.inf]
        for clock in limits:
            found = [np.outer(half_lives, HALF_LIVES).ravel()[: None if clock != Time() else 0]]
            for own in expressions:
                if own.code not in own.columns and self._runs(clock, own.columns):
                    found.append(self._along(clock, own.columns, partial(_numbers, own)))
            self.points[clock] = np.unique(np.concatenate(found))

    def cuts(
        self, rows: PairRows, points: dict[Any, Array] | None = None
    ) -> Iterator[tuple[Array, Array]]:
        """The landmarks, or other `points`, as the `Cuts` of some cells."""
        for clock, origin in origins(self.evaluator, rows).items():
            if len(own := (self.points if points is None else points).get(clock, np.empty(0))):
                yield origin, own

    def peaks(
        self, utility: Formula, rows: PairRows, params: Array
    ) -> Iterator[tuple[Array, Array]]:
        """The cuts at which a nonlinear utility turns, at these `params`."""

        def values(frame: Any) -> Array:
            inputs = [np.asarray(frame[name], np.float64) for name in utility.inputs]
            return utility.jets(inputs, params, False)[-1].value + 0 * inputs[0]

        own = (clock for clock in self.limits if self._runs(clock, utility.inputs))
        return self.cuts(
            rows, {clock: self._along(clock, utility.inputs, values, False) for clock in own}
        )

    def _runs(self, clock: Any, names: Any) -> bool:
        """Whether some features read a clock, as against a count that fades."""
        is_read = any(clock in self.evaluator.features[name].statistics for name in names)
        return is_read and getattr(clock, "is_time", True)

    def _along(
        self, clock: Any, names: Any, function: Callable[..., Array], jumps: bool = True
    ) -> Array:
        own, (low, high) = self.evaluator, self.limits[clock]
        row = [*own.of_candidate, *own.of_chooser, *own.of_pair].index(clock)
        alone = all(own.features[name].statistics == [clock] for name in names)
        examples = np.vstack(self.examples)[:, : 1 if alone else None]

        def values(ages: Array) -> Array:
            raw = np.repeat(examples, len(ages), axis=1)
            raw[row] = np.tile(ages, examples.shape[1])
            parts = np.split(raw, np.cumsum([len(own.of_candidate), len(own.of_chooser)]))
            with np.errstate(all="ignore"):
                found = function(own.evaluate(*parts)).reshape(-1, len(ages))
            return np.where(np.isfinite(found), found, 0.0)

        def found_in(n: int) -> tuple[Array, Array]:
            more = (
                self.breaks
                if clock == Time()
                else np.geomspace(max(low, YOUNGEST * high), high, AGES)
            )
            grid = np.union1d(np.linspace(low, high, n), more[(more > low) & (more < high)])
            # An age of 0 lasts no time.
            return _landmarks(values, grid[1:-1], jumps)

        if not low < high:
            return np.empty(0)
        found = found_in(n := TIMES if clock == Time() else AGES)
        # Bumps that recur, such as the first minute of each hour, may be narrower than a step.
        while jumps and any(map(len, found)):
            if (n := 2 * n) > FINEST:
                raise ValueError(
                    f"A term in {', '.join(names)} jumps or turns too often to be integrated. Use "
                    "a coarser one, or a shorter period."
                )
            finer = found_in(n)
            if all(len(new) <= len(old) for new, old in zip(finer, found, strict=True)):
                break
            found = finer
        return np.union1d(*found)


def _numbers(expression: Expression, frame: Columns) -> Array:
    return as_numbers(expression(frame))


def _landmarks(values: Callable[[Array], Array], grid: Array, jumps: bool) -> tuple[Array, Array]:
    """Where some `values` turn on a grid, and where they jump."""
    at = np.hstack([values(own) for own in np.split(grid, range(AT_ONCE, len(grid), AT_ONCE))])
    scale = np.maximum(np.ptp(at, axis=1), 1e-3 * abs(at).max(axis=1) + 1e-300)[:, None]
    change = np.diff(at) / scale
    change[abs(change) < FLAT] = 0
    turns, found = grid[1:-1][(change[:, 1:] * change[:, :-1] < 0).any(axis=0)], [np.empty(0)]
    gap = np.flatnonzero(change.any(axis=0) & jumps)
    low, high, left, right = grid[gap], grid[gap + 1], at[:, gap], at[:, gap + 1]
    # Halving a step halves a smooth change, and leaves a jump whole on one side.
    while len(low):
        middle = low + (high - low) / 2
        there = values(middle)
        whole, first, second = (
            abs((b - a) / scale).max(axis=0)
            for a, b in ((left, right), (left, there), (there, right))
        )
        narrow, early = (middle <= low) | (middle >= high), first > second
        found.append(high[narrow])
        keep = ~narrow & (np.maximum(first, second) > 0.75 * whole)
        low, high = np.where(early, low, middle)[keep], np.where(early, middle, high)[keep]
        left, right = np.where(early, left, there)[:, keep], np.where(early, there, right)[:, keep]
    return turns, np.unique(np.concatenate(found))
