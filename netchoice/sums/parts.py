"""The data of a likelihood in parts, which are built when needed and kept while memory lasts."""

from __future__ import annotations

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from typing import ClassVar, Generic, NamedTuple, Protocol, TypeVar, cast

from netchoice._parallel import run_in_order
from netchoice._types import T


class HasSize(Protocol):
    """A part, of which the cache needs to know only the size."""

    @property
    def nbytes(self) -> int: ...


P = TypeVar("P", bound=HasSize)

#: A tuple of sums, perhaps a named one.
S = TypeVar("S", bound=tuple)


def cache_budget() -> float:
    """The bytes of parts that all the models of a process may keep between them."""
    megabytes = os.environ.get("NETCHOICE_CACHE_MB") or "900"
    try:
        return 1e6 * float(megabytes)
    except ValueError:
        raise ValueError(
            f"NETCHOICE_CACHE_MB must be a number of megabytes, such as 2000, not {megabytes!r}."
        ) from None


class Parts(Generic[P]):
    """Parts ``build(0), build(1), ...``, on the threads of this process."""

    _all: ClassVar[weakref.WeakSet[Parts]] = weakref.WeakSet()
    _lock = threading.Lock()
    _clock = itertools.count()

    def __init__(self, build: Callable[[int], P], n_parts: int) -> None:
        self.build, self.n_parts = build, n_parts
        self._kept: dict[int, P] = {}
        self._nbytes = self._last_used = 0

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Parts, (self.build, self.n_parts)

    def share(self, value: object) -> object:
        """A stand-in for an argument of `map` that is large and used often."""
        return value

    def map(
        self, function: Callable[..., T], *args: object, only: Sequence[int] | None = None
    ) -> Iterator[T]:
        """``function(part, *args)`` for each part, or for `only` some, in order."""
        indices = range(self.n_parts) if only is None else only
        return run_in_order(
            lambda i: function(self[indices[i]], *args), len(indices), "Pass over the choices"
        )

    def sum(self, function: Callable[..., Iterator[S]], *args: object) -> S:
        """Item by item, the sum of the tuples that `function` yields for each part."""
        totals = enumerate(self.map(summed, function, *args))
        return cast(
            S, add_up(run.total for run in in_pairs(Run(i, 1, total) for i, total in totals))
        )

    def __getitem__(self, index: int) -> P:
        self._last_used = next(self._clock)
        part = self._kept.get(index)
        if part is None:
            part = self.build(index)
            self._keep(index, part)
        return part

    def _keep(self, index: int, part: P) -> None:
        with self._lock:
            self._all.add(self)
            room = cache_budget() - part.nbytes - sum(parts._nbytes for parts in self._all)
            for other in sorted(self._all, key=lambda parts: parts._last_used):
                if room < 0 and other is not self:
                    room += other._nbytes
                    other._kept, other._nbytes = {}, 0
            if room >= 0 and index not in self._kept:
                self._kept[index] = part
                self._nbytes += part.nbytes


def add_up(rows: Iterable[S]) -> S:
    """Add some tuples item by item, into a tuple of their own type."""

    def plus(total: S, row: S) -> S:
        sums = (a + b for a, b in zip(total, row, strict=True))
        return tuple.__new__(type(total), sums)

    return reduce(plus, rows)


class Run(NamedTuple):
    """The `total` of `length` parts from number `first` on."""

    first: int
    length: int
    total: tuple


def in_pairs(runs: Iterable[Run]) -> list[Run]:
    """Add neighbouring runs as far as one fixed binary tree over the parts allows.

    So a sum has the same rounding however the parts are divided among workers.
    """
    done: list[Run] = []
    for run in runs:
        while done and done[-1].length == run.length and done[-1].first % (2 * run.length) == 0:
            left = done.pop()
            run = Run(left.first, 2 * run.length, add_up([left.total, run.total]))
        done.append(run)
    return done


def summed(part: P, function: Callable[..., Iterator[S]], *args: object) -> S:
    """`add_up` what `function` yields for one part."""
    return add_up(function(part, *args))
