"""Teach patsy's stateful transforms a table that is larger than memory.

They take data in pieces already, but ``standardize`` loops over the rows in Python, and the
splines keep every value. Stand-ins learn the same numbers without doing either.
"""

import inspect
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import patsy

from netchoice._patsy import add_moments, transform_class
from netchoice._types import Array, Columns
from netchoice.formula.expression import Expression
from netchoice.formula.splines import BSplines

#: The most rows for the splines that have no stand-in.
MAX_KEPT_ROWS = 10_000_000

#: One sorted value in this many stays in memory, to show where a quantile lies.
MARK_EVERY = 256

_STANDARDIZE, *_KEEP_ALL = map(transform_class, (patsy.standardize, patsy.cr, patsy.cc, patsy.te))


def learn_in_pieces(
    expression: Expression, frames: Callable[[], Iterable[Columns]], n_rows: int
) -> None:
    """`Expression.learn`, in bounded memory."""
    learners = expression.transforms
    if n_rows > MAX_KEPT_ROWS and any(type(transform) in _KEEP_ALL for transform in learners):
        raise ValueError(
            f"{expression.code!r} needs all {n_rows:,} rows in memory, and the limit is "
            f"{MAX_KEPT_ROWS:,}. Use bs() in place of cr(), cc() and te()."
        )
    with ExitStack() as files:

        def stand_in(transform: Any) -> Any:
            if type(transform) is BSplines:
                return _Spline(transform, files.enter_context(tempfile.TemporaryFile()))
            return _Standardize(transform) if type(transform) is _STANDARDIZE else transform

        expression.transforms = [stand_in(transform) for transform in learners]
        try:
            expression.learn(frames)
        finally:
            expression.transforms = learners


class _Standardize:
    """Hands ``standardize`` the moments of each piece, in place of its rows."""

    def __init__(self, transform: Any) -> None:
        self.learner, self.transform, self.memorize_finish = (
            transform,
            transform.transform,
            transform.memorize_finish,
        )

    def memorize_chunk(self, x: Any, *args: object, **kwargs: object) -> None:
        x = np.asarray(x, np.float64).reshape(len(x), -1)
        mean = x.mean(axis=0)
        add_moments(self.learner, len(x), mean, ((x - mean) ** 2).sum(axis=0))


class _Spline:
    """Keeps the values in a file, and hands ``bs`` their range and their exact quantiles."""

    def __init__(self, transform: Any, file: IO[bytes]) -> None:
        self.learner, self.transform, self.values = transform, transform.transform, SortedRuns(file)

    def memorize_chunk(self, *args: object, **kwargs: object) -> None:
        call = inspect.signature(self.learner.memorize_chunk).bind(*args, **kwargs)
        call.apply_defaults()
        self.options = call.arguments
        x = np.asarray(self.options.pop("x"), np.float64)
        if x.size != len(x):
            raise ValueError("the input to bs must be one column")
        self.values.add(x.ravel())

    def memorize_finish(self) -> None:
        options, n_knots = self.options, -1
        if options["knots"] is None and options["df"] is not None:
            n_knots = options["df"] - options["degree"] - bool(options["include_intercept"])
        low, *knots, high = self.values.quantiles(np.linspace(0, 1, max(n_knots, 0) + 2))
        if n_knots >= 0:
            options["knots"] = knots
        self.learner.memorize_chunk(np.array([low, high]), **options)
        self.learner.memorize_finish()


class SortedRuns:
    """Numbers in sorted runs in a file, with `marks` in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.n = file, 0
        self.marks: list[Array] = []

    def add(self, values: Array) -> None:
        """Add a run."""
        run = np.sort(values)
        np.save(self.file, run)
        self.marks.append(run[::MARK_EVERY].copy())
        self.n += len(run)

    def quantiles(self, shares: Array) -> list[float]:
        """As ``np.quantile`` gives them for all the numbers."""
        place = shares * (self.n - 1)
        rank = np.floor(place).astype(np.int64)
        pairs = self._ranked(np.column_stack([rank, np.minimum(rank + 1, self.n - 1)]).ravel())
        between = zip(pairs.reshape(-1, 2), place - rank, strict=True)
        return [float(np.quantile(pair, share)) for pair, share in between]

    def _ranked(self, ranks: Array) -> Array:
        """The numbers at these places in the order of all."""
        marks, n_runs = np.sort(np.concatenate([*self.marks, [np.inf]])), len(self.marks)
        # A run's marks miscount its numbers below any value by less than MARK_EVERY.
        low = marks[ranks // MARK_EVERY]
        high = marks[np.minimum(ranks // MARK_EVERY + n_runs, len(marks) - 1)]
        n_low, inside = np.zeros(len(ranks), np.int64), []
        self.file.seek(0)
        for _ in range(n_runs):
            run = np.load(self.file)
            first, stop = np.searchsorted(run, low, "right"), np.searchsorted(run, high, "left")
            n_low += first
            inside.append([run[a:b].copy() for a, b in zip(first, stop, strict=True)])
        found = np.empty(len(ranks))
        for i, pieces in enumerate(zip(*inside, strict=True)):
            ordered = np.concatenate([low[[i]], np.sort(np.concatenate(pieces)), high[[i]]])
            found[i] = ordered[np.clip(ranks[i] - n_low[i] + 1, 0, len(ordered) - 1)]
        return found
