"""Compiled products with what a scan leaves: its weights by row, and its sums by instant."""

from __future__ import annotations

from netchoice._kernel import loop_kernel
from netchoice._types import Array
from netchoice.sums.scan.layout import Groups


@loop_kernel
def times_weights(
    groups: Groups, weights: Array, by_node: Array, by_instant: Array, work: Array, transposed: bool
) -> None:
    """For each row of `by_node`, put the sums of it times the weights in `by_instant`.

    If `transposed`, add the sums of `by_instant` times the weights to `by_node`.
    """
    for g in range(len(groups.begin) - 1):
        low, n_rows = groups.begin[g], groups.begin[g + 1] - groups.begin[g]
        for r in range(len(by_node)):
            for row in range(n_rows):
                work[r, row] = 0.0 if transposed else by_node[r, groups.node[low + row]]
        for at in range(groups.n_instants):
            instant, weight = g * groups.n_instants + at, weights[at, low:]
            width = groups.replay.width[instant] if len(groups.replay.width) else n_rows
            for r in range(len(by_node)):
                by_row, rate, total = work[r], by_instant[r, instant], 0.0
                if not transposed:
                    for row in range(width):
                        total += weight[row] * by_row[row]
                    by_instant[r, instant] = total
                elif rate != 0.0:
                    for row in range(width):
                        by_row[row] += rate * weight[row]
        for r in range(len(by_node) if transposed else 0):
            for row in range(n_rows):
                by_node[r, groups.node[low + row]] += work[r, row]


@loop_kernel
def spread(
    first: Array,
    stop: Array,
    time: Array,
    polynomials: Array,
    by_set: Array,
    work: Array,
    transposed: bool,
) -> None:
    """Add to each row of `by_set` the values of its `polynomials` at the sets `first` to `stop`.

    They are in the powers of a place that runs from -1 to 1 with the sets' `time`. If
    `transposed`, put the sums of `by_set` times those powers in `polynomials`.
    """
    place, power = work[0], work[1]
    for g in range(len(first)):
        later, n = time[first[g] :], stop[g] - first[g]
        length = later[n - 1] - later[0]
        for i in range(n):
            place[i], power[i] = 2 * (later[i] - later[0]) / length - 1, 1.0
        for q in range(polynomials.shape[2]):
            for i in range(n if q else 0):
                power[i] *= place[i]
            for a in range(len(by_set)):
                values, coefficient, total = by_set[a, first[g] :], polynomials[a, g, q], 0.0
                if transposed:
                    for i in range(n):
                        total += values[i] * power[i]
                    polynomials[a, g, q] = total
                else:
                    for i in range(n):
                        values[i] += coefficient * power[i]
