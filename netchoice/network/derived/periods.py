"""Periods on a network's clock. Whole months and days follow the local calendar."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.network.clock import Clock, ClockValue
from netchoice.network.grid import days_after, fraction_grid, month_number, months_after

#: Fewer distinct times than this show no pattern.
FEWEST_DATES = 3


@dataclass(frozen=True)
class Period:
    """From the value `start` on, for a `length` in values or else in `months` or local `days`."""

    clock: Clock
    start: ClockValue
    length: ClockValue
    months: int = 0
    days: int = 0

    @classmethod
    def of(cls, clock: Clock, start: ClockValue, stop: ClockValue) -> Period:
        """That up to `stop`."""
        first, last = clock.times(np.array([start, stop]))
        if clock.dtype.kind != "M" or first.time() != last.time():
            return cls(clock, start, stop - start)
        if first.day == last.day:
            return cls(clock, start, stop - start, int(month_number(last) - month_number(first)))
        # Without a zone, all days are equally long.
        days = 0 if clock.zone is None else (last.date() - first.date()).days
        return cls(clock, start, stop - start, days=days)

    @property
    def times(self) -> pd.Index:
        """Its start and its stop, as the user knows them."""
        return self.clock.times(np.array([self.start, self.boundary(1)]))

    def boundary(self, n: int) -> ClockValue:
        """The value that is `n` such periods after the start, or before it."""
        if not (n_units := self.months or self.days):
            return self.start + n * self.length
        return int(self._after(np.array([n * n_units]))[0])

    def at_most(self, length: float) -> Period:
        """The period or, if it is longer, its first part of about this `length`."""
        if self.length <= length:
            return self
        if months := int(self.months * (length / self.length)):
            # Edges that are dated by year need whole years.
            months -= months % 12 * (months > 12 and not self.months % 12)
            return replace(self, length=self.length * (months / self.months), months=months)
        if days := int(self.days * (length / self.length)):
            return replace(self, length=self.length * (days / self.days), days=days)
        return Period(self.clock, self.start, on_grid(self.clock, self.start + length) - self.start)

    def repeated(self, values: Array, n: Array) -> Array:
        """Where `values` from the period before fall in the `n`-th from the start on, from 0."""
        never, tick, n_units = self.clock.never, self.clock.tick, self.months or self.days
        known = values != never
        values = np.where(known, values, self.start)
        if not n_units:
            return np.where(known, values + (n + 1) * self.length, never)
        # Each month or day is stretched onto its counterpart, which keeps the order of all times.
        firsts = self._after(np.arange(-n_units, (n.max() + 1) * n_units + 2))
        old = np.clip(np.searchsorted(firsts, values, side="right") - 1, 0, n_units)
        new, lengths = old + (n + 1) * n_units, np.diff(firsts)
        stretch = np.where(old < n_units, lengths[new] / np.maximum(lengths[old], 1), 1)
        ticks = np.floor((values - firsts[old]) // tick * stretch).astype(np.int64)
        return np.where(known, firsts[new] + ticks * tick, never)

    def _after(self, n_units: Array) -> Array:
        """The values so many months, or days, after the start."""
        first = self.clock.times(np.array([self.start]))[0]
        if self.months:
            return _months_after(self.clock, first, n_units, first.day)
        return on_grid(self.clock, days_after(self.clock, first, n_units))


def on_grid(clock: Clock, value: Any) -> Any:
    """The first value from this one on, or from each, that an edge could have."""
    if clock.dtype.kind == "f":
        return float(value)
    n_ticks = (clock.origin - value) // clock.tick
    return clock.origin - (n_ticks if np.ndim(n_ticks) else int(n_ticks)) * clock.tick


def just_after(clock: Clock, value: ClockValue) -> ClockValue:
    """The next value on the clock."""
    return (
        float(np.nextafter(value, np.inf)) if clock.dtype.kind == "f" else int(value) + clock.tick
    )


def next_date(clock: Clock, values: Array, value: ClockValue) -> tuple[ClockValue, ClockValue]:
    """The first date from `value` on that would follow these rising `values`, and a boundary.

    A record may be dated by months, or by a fraction that floats cannot hold. A period between two
    such boundaries has the same number of its dates wherever it is moved to.
    """
    values = np.unique(values)
    if len(values) < FEWEST_DATES:
        return value, value
    if clock.dtype.kind == "f":
        return _next_fraction(values, float(value))
    times = clock.times(values)
    if clock.dtype.kind != "M":
        return value, value
    gaps, at_end = np.diff(month_number(times)), times.is_month_end.all()
    if not (gaps.all() and (at_end or np.ptp(times.day) == 0)):
        return (_next_day(clock, times, value),) * 2
    step, last = int(np.gcd.reduce(gaps)), times[-1]
    n = max((month_number(clock.times(np.array([value]))[0]) - month_number(last)) // step, 1)
    months = np.array([n, n + 1]) * step
    dates = _months_after(clock, last, months, 31 if at_end else last.day)
    which = int(dates[0] < value)
    return int(dates[which]), int(_months_after(clock, last.normalize(), months, 1)[which])


def _next_day(clock: Clock, times: pd.DatetimeIndex, value: ClockValue) -> ClockValue:
    """That of a record whose dates are local days, of which some are longer; else the `value`."""
    local = times.tz_localize(None)
    if clock.zone is None or (np.diff(local) % np.timedelta64(1, "D")).any():
        return value
    step = int(np.gcd.reduce(np.diff(local) // np.timedelta64(1, "D")))
    n_steps = (clock.times(np.array([value]))[0].tz_localize(None) - local[-1]) / pd.Timedelta(
        days=step
    )
    return int(days_after(clock, times[-1], np.array([max(np.ceil(n_steps), 1) * step]))[0])


def _next_fraction(values: Array, value: float) -> tuple[float, float]:
    if (grid := fraction_grid(values)) is None:
        return value, value
    n = max(np.ceil((value - values[-1]) / grid.step - grid.slack), 1)
    return float(values[-1] + n * grid.step), float(values[-1] + (n - 0.5) * grid.step)


def _months_after(clock: Clock, time: pd.Timestamp, months: Array, day: int) -> Array:
    return on_grid(clock, months_after(clock, time, months, day))
