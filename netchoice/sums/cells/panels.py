"""Panels of age, within which every term of a formula is as good as a polynomial."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.polynomial import chebyshev

from netchoice._types import Array
from netchoice.sums.knots import N_KNOTS, TO_CHEBYSHEV, knot_ages

#: Panels grow by this factor: log(age) is then a polynomial in each to about 1e-13.
GROWTH = 2**0.5

#: The error allowed in a term, relative to its range.
TOLERANCE = 1e-10

#: Kinks and jumps that are worth locating. A rougher term is evaluated at every age.
MAX_BREAKS = 150

#: Whole-number ages up to `FEW_AGES` always get a panel each; up to `MANY_AGES`, if need be.
FEW_AGES, MANY_AGES = 64, 100_000

Age = TypeVar("Age", float, Array)


class Panels(NamedTuple):
    """Ranges of age in ticks, `low` to `high` inclusive, that hold every age that can occur."""

    low: Array
    high: Array

    @property
    def n_knots(self) -> int:
        """One knot is enough if each panel is a single age."""
        return 1 if (self.low == self.high).all() else N_KNOTS


class AgeAxis:
    """The ages that occur between the times `origin` and `time`."""

    def __init__(self, origin: Array, time: Array) -> None:
        self.whole = bool((origin % 1 == 0).all() and (time % 1 == 0).all())
        self.oldest = max(float(time[-1] - origin.min()), 0.0)
        later = np.searchsorted(time, origin, side="right")
        gaps = time[later[later < len(time)]] - origin[later < len(time)]
        self.youngest = float(gaps.min(initial=np.inf))
        self.has_zero = bool((time[later[later > 0] - 1] == origin[later > 0]).any())

    def after(self, age: Age) -> Age:
        """The next age that can occur."""
        return np.maximum(age + self.whole, np.nextafter(age, np.inf))

    def panels(self, terms: Callable[[Array], Array], seen: Array) -> Panels | None:
        """Panels in which `terms`, a row per function of age, are smooth; None if there are none.

        The terms are probed on a grid and at the ages `seen` in the data.
        """
        if self.whole and self.oldest <= FEW_AGES:
            return self.every_age()
        low, high = [0.0] * self.has_zero, [0.0] * self.has_zero
        age = self.youngest
        while age <= self.oldest:
            low.append(age)
            high.append(min(self._round(age * GROWTH), self.oldest))
            age = self.after(high[-1])

        probe = _Probe(terms, np.unique(seen), self.whole)
        start, end, most = np.array(low), np.array(high), len(low) + MAX_BREAKS
        passed = probe.passes(start, end)
        panels, start, end = (
            list(zip(start[passed], end[passed], strict=True)),
            start[~passed],
            end[~passed],
        )
        while len(start):
            if len(panels) > most or probe.n_steps > MAX_BREAKS:
                return self.every_age()
            reach = self._reach(probe, start, end)
            panels += zip(start, reach, strict=True)
            start, end = self.after(reach[reach < end]), end[reach < end]
        return Panels(*np.array(sorted(panels)).T.copy())

    def breaks(self, terms: Callable[[Array], Array], seen: Array) -> Array | None:
        """The last age before each kink or jump of the same `terms`; None if there are too many."""
        panels = self.panels(terms, seen)
        if panels is None or len(panels.low) < 2:
            return None if panels is None else np.empty(0)
        middle = self._round((panels.low + panels.high) / 2)
        smooth = _Probe(terms, np.unique(seen), self.whole).passes(middle[:-1], middle[1:])
        return panels.high[:-1][~smooth] if (~smooth).sum() <= MAX_BREAKS else None

    def _reach(self, probe: _Probe, start: Array, end: Array) -> Array:
        """The last age up to which the terms are smooth, from each `start`: bisect to the break."""
        good, bad, trial = start.copy(), self.after(end), end
        while len(left := np.flatnonzero((good < trial) & (trial < bad))):
            passed = probe.passes(start[left], trial[left])
            good[left[passed]], bad[left[~passed]] = trial[left[passed]], trial[left[~passed]]
            trial = self._round((good + bad) / 2)
        return good

    def _round(self, age: Age) -> Age:
        return np.floor(age) if self.whole else age

    def every_age(self) -> Panels | None:
        """A panel for each age, which is exact for any term; None if there are too many."""
        if not self.whole or self.oldest > MANY_AGES:
            return None
        ages = np.arange(0.0 if self.has_zero else self.youngest, self.oldest + 1)
        return Panels(ages, ages)


class _Probe:
    """Compares the terms with their polynomials. The first call sets each term's scale."""

    def __init__(self, terms: Callable[[Array], Array], seen: Array, whole: bool) -> None:
        self.terms, self.seen, self.whole = terms, seen, whole
        self.allowed: Array | None = None
        self.n_steps = 0

    def passes(self, low: Array, high: Array) -> Array:
        grid = np.linspace(low, high, 50, axis=1)
        seen = self.seen[self.seen <= high[-1]]
        seen = seen[seen >= low[np.searchsorted(high, seen)]]
        ages = np.concatenate([(np.floor(grid) if self.whole else grid).ravel(), seen])
        panel = np.searchsorted(high, ages)
        knots = knot_ages(low, high, N_KNOTS).ravel()
        values = self.terms(np.concatenate([knots, ages]))
        if self.allowed is None:
            finite = [term[np.isfinite(term)] for term in values]
            scales = [TOLERANCE * np.ptp(x) + 1e-13 * abs(x).max() if len(x) else 0 for x in finite]
            self.allowed = np.array(scales)
            steps = [len(np.unique(x)) for x in finite if (x % 1 == 0).all() and not self.whole]
            self.n_steps = max(steps, default=0)
        with np.errstate(all="ignore"):
            place = 2 * (ages - low[panel]) / (high - low)[panel] - 1
            basis = chebyshev.chebvander(place, N_KNOTS - 1)
            good = np.ones(len(low), bool)
            moves = (values != values[:, :1]).any(axis=1)
            for term, allowed in zip(values[moves], self.allowed[moves], strict=True):
                at_knots = term[: len(knots)].reshape(-1, N_KNOTS)
                fitted = at_knots @ TO_CHEBYSHEV.T
                error = np.einsum("ij,ij->i", basis, fitted[panel]) - term[len(knots) :]
                smooth = abs(fitted[:, -2:]).sum(axis=1) <= allowed
                smooth[panel[~(abs(error) <= allowed)]] = False
                # Where a term is nowhere finite, the fit raises an error or does not use it.
                good &= smooth | ~np.isfinite(at_knots).any(axis=1)
        return good | (low == high)
