"""Times of beginning and ending that would be ignored, or taken for more than they are.

A column is judged by what its values do, so that `until`, `end_date` and `fin` are all found.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress

import numpy as np
import pandas as pd

from netchoice._arrays import thin
from netchoice._frames import shown
from netchoice._types import Array
from netchoice.network.columns import fold
from netchoice.network.io.delimited import VALUE
from netchoice.network.questions import Question

#: So many of a column's cells show whether it holds times.
SAMPLE = 500

#: Numbers are times only if, in a shuffled column, so many would fall on the wrong side of their
#: row's time. That none does then has a chance of under 1%.
BY_CHANCE = 5

#: Of the cells that would fall on the wrong side if shuffled, this share may be typing errors.
TYPOS = 0.05

#: A pile has at least so many rows, and times are fine if there are so many others. A panel has
#: fewer waves than that.
PILE, FINE = 5, 20

#: A stamp is a placeholder if it lies this many lengths of the record before it, as 1970 does for
#: twenty years from 2001. A first snapshot lies nearer, even if it stands for half of the history.
FAR = 1.5

#: For each option: the sign of its times beside the edges', the names that GEXF and networkDynamic
#: reserve for them, what they say, and what holds without them.
LIVES = {
    "end": (1, ("end", "terminus"), "when ties end", "the edges count for ever"),
    "departure": (1, ("end", "terminus"), "when nodes depart", "the nodes stay"),
    "arrival": (-1, ("start", "onset"), "when nodes arrive", "nodes come with their first edge"),
}


def check_unused_times(
    table: pd.DataFrame, bounds: pd.Index, option: str, parse: Callable[..., pd.Series]
) -> None:
    """Ask about columns that lie beyond the `bounds` of their rows, as that of `option` would."""
    sign, reserved, meaning, otherwise = LIVES[option]
    labels: list[Hashable] = [
        label
        for label, column in table.items()
        if (fold(label) in reserved and column.notna().any())
        or _holds_times(column, bounds, sign, parse)
    ]
    if labels:
        others = "".join(f" or {option}={label!r}" for label in labels[1:3])
        raise Question(
            f"Column {labels[0]!r} of the {'edges' if option == 'end' else 'node table'} may say "
            f"{meaning}. If it does, set {option}={labels[0]!r}{others}. If {otherwise}, set "
            f"{option}=None.",
            needs_repair=False,
            **{option: labels[0]},
        )


def _holds_times(
    column: pd.Series, bounds: pd.Index, sign: int, parse: Callable[..., pd.Series]
) -> bool:
    rows, are_dates = np.flatnonzero(pd.notna(column.array)), bounds.dtype.kind in "Mm"
    rows = rows[thin(len(rows), SAMPLE)]
    if column.dtype.kind not in "iufMm":
        # A word such as "ongoing" does not keep the other cells from being times.
        cells = column.array[rows].tolist()
        is_time = {cell: bool(VALUE.match(cell)) for cell in {str(cell)[:40] for cell in cells}}
        rows = rows[[is_time[str(cell)[:40]] for cell in cells]]
    if not len(rows):
        return False
    limits = _as_floats(bounds[rows])
    # The user has not been asked how this column spells its dates, so both ways are tried.
    for spelling in [{"dayfirst": False}, {"dayfirst": True}] if are_dates else [{}]:
        with suppress(ValueError):
            times = pd.Index(column.array[rows], float if column.dtype.kind == "f" else None)
            if are_dates or times.dtype.kind not in "iuf":
                times = pd.Index(parse(pd.Series(times), "", open_ended=True, **spelling))
            if (times.dtype.kind in "Mm") != are_dates:
                return False
            values = _as_floats(times)
            least = 0 if are_dates else min(BY_CHANCE, len(rows) / 4)
            if _lie_beyond(sign * values, sign * limits, least):
                return not _counts_rows(column, values, limits)
    return False


def _as_floats(times: pd.Index) -> Array:
    if times.dtype.kind in "Mm":
        return np.where(times.isna(), np.nan, times.as_unit("us").asi8)
    return times.to_numpy(float, na_value=np.nan)


def _lie_beyond(values: Array, limits: Array, least: float) -> bool:
    """Whether the `values` keep above their own `limits`, though not above those of other rows.

    Values above all the limits are of another scale or, if they are times, change no estimate.
    """
    ordered, known = np.sort(limits), np.isfinite(values)
    # One low value in many rows, such as 0 or -1, may be a code for "never".
    if len(np.unique(values[values < ordered[0]])) == 1:
        known &= values >= ordered[0]
        least = least and BY_CHANCE
    values, limits = values[known], limits[known]
    by_chance = (1 - np.searchsorted(ordered, values, side="right") / len(ordered)).sum()
    is_no_copy = (values > limits).sum() > len(values) / 4
    return bool(is_no_copy and by_chance > least and (values < limits).sum() <= TYPOS * by_chance)


def _counts_rows(column: pd.Series, values: Array, limits: Array) -> bool:
    """Whether numbers rise from 0 or 1 in step with time, as those of messages or nodes do."""
    falls = np.diff(values[np.lexsort((values, limits))]) < 0
    return (
        column.dtype.kind in "iu" and column.min() in (0, 1) and falls.sum() <= TYPOS * len(falls)
    )


def check_first_stamp(times: pd.Series) -> None:
    """Ask about a pile of edges long before all others, as KONECT has for "any earlier time"."""
    first = times.min()
    if (pile := np.asarray(times.array == first, bool)).sum() < PILE or pile.all():
        return
    rest = times[~pile]
    if rest.min() - first > FAR * (rest.max() - rest.min()) and rest.nunique() >= FINE:
        raise Question(
            f"{pile.sum():,} edges have the time {shown(first)}, long before the others begin at "
            f"{shown(rest.min())}. If it stands for any earlier time, set censored='time', and fit "
            "with a start at that beginning. If it is their time, set verbatim='time'.",
            censored=["time"],
        )


def check_closing_date(ends: pd.Series, times: pd.Series | None) -> None:
    """Ask about a pile of ends after the last edge, which are seldom choices to drop a tie."""
    counts = ends.value_counts().sort_index()
    if len(counts) <= FINE or counts.iloc[-1] < PILE * counts.iloc[:-1].max():
        return
    # Times of two kinds cannot be compared, and the clock refuses them.
    with suppress(TypeError):
        if times is None or counts.index[-1] >= times.max():
            raise Question(
                f"{counts.iloc[-1]:,} edges end at {shown(counts.index[-1])}, the last time of the "
                "record. If they still lasted when it closed, set censored='end'. If they were "
                "all dropped then, set verbatim='end'.",
                censored=["end"],
            )
