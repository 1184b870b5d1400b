"""Apply the rules of a choice to numbered edges: what counts, who chose, who was there."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from netchoice.network.clock import Clock
from netchoice.network.columns import first_row
from netchoice.network.timeline import Timeline


@dataclass(frozen=True)
class Arrangement:
    """A timeline, and the way back from it to the user's rows, ids and times."""

    timeline: Timeline
    rows: NDArray[np.intp]  # for each edge, its position in the user's table
    nodes: NDArray[np.intp]  # for each node, the number that it came with
    time: NDArray[Any]  # for each step, its exact value on the clock
    birth: NDArray[Any]  # and the same for each node
    dropped: dict[str, int]
    n_tied: int  # choices whose chooser is the source only because the ends arrived together


def arrange(
    source: NDArray[np.int32],
    target: NDArray[np.int32],
    time: NDArray[Any],
    arrival: NDArray[Any],
    has_arrival: NDArray[np.bool_],
    *,
    n_targets: int,
    clock: Clock,
    labels: pd.Index,
    chooser: str | None,
    repeats: bool,
    ordered: bool,
    own_times: bool,
) -> Arrangement:
    """Build the timeline.

    Nodes come numbered by id, with the `n_targets` that can be chosen first. `chooser` is None
    in a directed network, `labels` names the rows in messages, and `own_times` says that the
    times came from a column of the edges.
    """
    n = len(arrival)
    rows = np.flatnonzero(source != target)
    dropped = {"self-loops": len(source) - len(rows)}
    if not len(rows):
        raise ValueError("Every edge is a self-loop, so there is no choice to model.")
    rows = rows[np.argsort(time[rows], kind="stable")]
    source, target, time = source[rows], target[rows], time[rows]
    first = _first_edge(source, target, n)
    present = has_arrival | (first < len(rows))
    birth = np.where(has_arrival, arrival, time.take(first, mode="clip"))

    keep = np.ones(len(rows), dtype=bool)
    tied, disputed = np.zeros_like(keep), np.zeros_like(keep)
    if chooser is None:
        pair = _pair(source, target, n)
    else:
        pair = _pair(np.minimum(source, target), np.maximum(source, target), n)
        event = _rank(pair, time if own_times else None)
        mirrored = _mirrored(event, source < target)
        if chooser == "newer":
            by_row = np.where(has_arrival | (not ordered), -1, first)
            seniority = _rank(birth, by_row)
            tied = seniority[source] == seniority[target]
            source, target = _swap(source, target, seniority[source] < seniority[target])
        if mirrored.any():
            count = pd.Series(event).groupby(event).cumcount().to_numpy()
            keep = ~mirrored | (2 * count < np.bincount(event)[event])
        dropped["listed from both ends"] = int((~keep).sum())
        # Two rows for one edge that name different choosers, with nothing to decide between them.
        rivals = mirrored
        if not (repeats or ordered):
            event, rivals = _rank(pair, time), np.ones_like(keep)
        forward = np.bincount(event, source < target)
        disputed = rivals & ((forward > 0) & (forward < np.bincount(event)))[event]
        source, target = _swap(
            source, target, disputed & (birth[source] == birth[target]) & (source < target)
        )
    n_before = int(keep.sum())
    if not repeats:
        keep &= ~pd.Series(pair, copy=False).duplicated().to_numpy()
    del pair
    dropped["repeats of an earlier edge"] = n_before - int(keep.sum())
    rows, source, target, time = rows[keep], source[keep], target[keep], time[keep]
    tied, disputed = tied[keep], disputed[keep]

    starts_step = np.append(True, ordered | (time[1:] != time[:-1]))
    step = starts_step.cumsum(dtype=np.int32) - np.int32(1)
    step_time = time[starts_step]
    after_first = step.take(_first_edge(source, target, n), mode="clip") + 1
    entry = np.where(has_arrival, np.searchsorted(step_time, arrival), after_first)

    def refuse(bad: NDArray[np.bool_], problem: str) -> None:
        if bad.any():
            raise ValueError(problem.format(first_row(labels[rows], bad)))

    # Who chose is of no consequence while neither end is a candidate.
    disputed[disputed] = (
        np.minimum(entry[source[disputed]], entry[target[disputed]]) <= step[disputed]
    )
    refuse(
        disputed,
        "The undirected edge in {} is listed from both ends, so nothing says who chose. Keep one "
        "row for each edge, with the chooser as its source"
        + (
            ", or set chooser='newer'." if chooser == "source" else " if the ends arrived together."
        ),
    )
    if has_arrival.any():
        refuse(
            time < birth[source],
            "The edge in {} is older than its source: it comes before its chooser's arrival. "
            "Correct one of the two times, or remove the edge.",
        )
    del time
    n_tied = int((entry[target[tied]] <= step[tied]).sum())

    # lexsort is stable, so the id has the last word.
    nodes = np.lexsort((entry, ~has_arrival, birth, np.arange(n) >= n_targets))
    nodes = nodes[present[nodes]]
    number = np.empty(n, dtype=np.int32)
    number[nodes] = np.arange(len(nodes))
    source, target = number[source], number[target]
    if len(step_time) < len(step):
        order = np.argsort(_pair(source, target, n))
        order = order[_stable_order(step[order])]
        rows, source, target = rows[order], source[order], target[order]
    targets = nodes[nodes < n_targets]
    timeline = Timeline(
        source=source,
        target=target,
        step=step,
        time=clock.ticks(step_time),
        entry=entry[targets].astype(np.int32),
        birth=clock.ticks(birth[targets]),
        n_nodes=len(nodes),
        ticks_per_unit=clock.ticks_per_unit,
        directed=chooser is None,
        repeats=repeats,
    )
    dropped["target not yet a candidate"] = int((~timeline.is_choice).sum())
    dropped = {reason: count for reason, count in dropped.items() if count}
    return Arrangement(timeline, rows, nodes, step_time, birth[nodes], dropped, n_tied)


def _pair(a: NDArray[Any], b: NDArray[Any], n: int) -> NDArray[np.int64]:
    return a.astype(np.int64) * n + b


def _swap(
    a: NDArray[Any], b: NDArray[Any], where: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[Any]]:
    return np.where(where, b, a), np.where(where, a, b)


def _stable_order(key: NDArray[np.int32]) -> NDArray[np.int64]:
    """A stable argsort, several times faster than numpy's: sort keys and positions as one."""
    packed = _pair(key, np.arange(len(key)), len(key))
    packed.sort()
    return packed % len(key)


def _first_edge(source: NDArray[Any], target: NDArray[Any], n: int) -> NDArray[np.int32]:
    """For each node, the position of its first edge, or the number of edges if it has none."""
    first = np.full(n, len(source), dtype=np.int32)
    for end in (source, target):
        np.minimum.at(first, end, np.arange(len(end), dtype=np.int32))
    return first


def _rank(major: NDArray[Any], minor: NDArray[Any] | None) -> NDArray[np.intp]:
    """Rank by two keys, with equal ranks for equal keys."""
    rank = np.unique(major, return_inverse=True)[1]
    if minor is None:
        return rank
    return _rank(_pair(rank, _rank(minor, None), len(rank)), None)


def _mirrored(event: NDArray[np.intp], forward: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Mark the rows of a list that gives its edges once for each end.

    A few pairs that meet both ways at once are a coincidence. Most of the rows are not.
    """
    balanced = (2 * np.bincount(event, forward) == np.bincount(event))[event]
    return balanced & (balanced.mean() > 0.5)
