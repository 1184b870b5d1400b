"""Where the terms of a formula are smooth in the ages that the clocks of a network show."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np

from netchoice._arrays import thin
from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.expression import Expression
from netchoice.formula.smoothness import breakpoint_probes
from netchoice.sums.cells.panels import AgeAxis, Panels
from netchoice.sums.examples import Examples, as_numbers

#: Chosen candidates whose ages the terms are tried at.
N_SEEN = 2000


class Ages:
    """The clocks of an `evaluator` at the times of some `edges`."""

    def __init__(self, evaluator: FeatureEvaluator, edges: Array) -> None:
        self.evaluator, self.edges = evaluator, edges

    def panels(self, terms: list[Expression]) -> Panels | None:
        """Panels of the first clock; None if a term is too rough for any."""
        probes, clock = breakpoint_probes(terms, self.evaluator.shapes), self.evaluator.clocks[0]
        if probes is None:
            return self._axis(clock).every_age()
        return self._axis(clock).panels(partial(self._at, probes, clock), self._seen[0][clock])

    def breaks(self, terms: list[Expression]) -> Array | None:
        """A row for each clock, with the last age before each of its kinks and then infinities."""
        probes = breakpoint_probes(terms, self.evaluator.shapes, whole=False)
        if not probes:
            return None if probes is None else np.empty((0, 0))
        found: list[Any] = [
            self._axis(clock).breaks(partial(self._at, probes, clock), self._seen[0][clock])
            for clock in self.evaluator.clocks
        ]
        if any(points is None for points in found):
            return None
        most = max(map(len, found))
        return np.array(
            [np.append(points, np.full(most - len(points), np.inf)) for points in found]
        )

    def _axis(self, clock: int) -> AgeAxis:
        (begin, _, value), line = self.evaluator.history, self.evaluator.timeline
        origin = value[begin[clock, 0] : begin[clock, line.n_targets]]
        return AgeAxis(origin, line.time[line.step[self.edges]])

    @cached_property
    def _seen(self) -> tuple[Array, Array, Array]:
        line, edges = self.evaluator.timeline, self.edges[thin(len(self.edges), N_SEEN)]
        rows = np.arange(len(edges) + 1), line.target[edges]
        return self.evaluator.raw_rows(line.source[edges], line.step[edges], *rows)

    @cached_property
    def _examples(self) -> Examples:
        return Examples(self.evaluator, self._seen)

    def _at(self, probes: list[tuple[Expression, str]], clock: int, ages: Array) -> Array:
        features = self._examples.at(clock, ages)
        values = [as_numbers(term.run(source, features)) for term, source in probes]
        return np.vstack([np.empty((0, len(ages)))] + [x.reshape(-1, len(ages)) for x in values])
