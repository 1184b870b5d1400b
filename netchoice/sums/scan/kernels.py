"""The pass over candidates that stores nothing: from their states to the sums of their weights.

It takes `WIDTH` candidates at a time through a program, and adds up the results while they are
still in the fastest cache.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, loop_kernel
from netchoice._types import Array
from netchoice.features.graph import Graph, PathBuffer, Walks, count_paths, reset
from netchoice.features.running import Running, update
from netchoice.formula.compiled.elementary import exp
from netchoice.formula.compiled.interpreter import WIDTH, Program, operand, run
from netchoice.formula.terms import NO_WEIGHT
from netchoice.sums.ranks import TIE
from netchoice.sums.scan.layout import Groups

#: What a scan leaves. For each instant: SUMS, of the weights, of each column times them, and of
#: the products of some columns; or MEASURES, which are the number of candidates, of those with a
#: column that is not finite, and each column's largest value and largest negative. For each instant
#: and row: UTILITIES or WEIGHTS. For each column and row, BY_ROW: its sum times rate and weight.
#: WALKS leaves only the counts of the walks to the chosen, as MEASURES does too. RANKS counts, for
#: each choice, the rows whose utility plus factor is above its rate, and the rows that tie with it.
SUMS, MEASURES, UTILITIES, WEIGHTS, BY_ROW, WALKS, RANKS = range(7)

#: Loops run over a multiple of this, or their remainder would not be vectorised.
LANES = 8


class Task(NamedTuple):
    """The `kind` of a scan, and the numbers that it takes.

    The columns from number `n_nonlinear` on are centred by set, and add to the utility with the
    factors `beta`. `factor` may be empty. With `outside`, the rows that were picked are no
    candidates.
    """

    kind: int
    n_nonlinear: int
    beta: Array
    centre: Array
    n_products: int
    factor: Array
    rate: Array
    outside: bool


class ScanInputs(NamedTuple):
    """The inputs of a program, with a row for each cell, and a column for each set or row."""

    by_cell: Array
    by_set: Array
    by_row: Array


class Work(NamedTuple):
    """Work space. Row 0 of the `state` counts the reasons why a row is no candidate, and the last
    is its factor. `x` has the columns, and then the utility, the weight and a product."""

    state: Array
    registers: Array
    x: Array
    buffer: PathBuffer
    counts: Array
    changes: Array


class ScanResults(NamedTuple):
    """`sums` by instant, relative to exp(`peak`); values by row; and the walks to those picked."""

    peak: Array
    sums: Array
    by_row: Array
    pair: Array


@inline_kernel
def _in_order(bits: int) -> int:
    """A float's bits as an integer that rises with it, and back again."""
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@loop_kernel
def _largest(values: Array, n: int) -> float:
    # The compiler vectorises the maximum of integers, but not that of floats.
    largest = _in_order(np.float64(-np.inf).view(np.int64))
    for i in range(n):
        largest = max(largest, _in_order(np.float64(values[i]).view(np.int64)))
    return np.int64(_in_order(largest)).view(np.float64)


@loop_kernel
def _columns(
    program: Program, task: Task, work: Work, s: int, first: int, n: int, padded: int
) -> None:
    """Fill in the columns and the utility. A row that is no candidate gets 0 and -inf."""
    state, registers, x = work.state, work.registers, work.x
    run(program.code, program.numbers, registers, state, first, padded)
    out, utility = state[0, first:], x[len(x) - 3]
    log_weight = operand(program.outputs[0], registers, state, first)
    for i in range(padded):
        value = log_weight[i]
        utility[i] = -np.inf if (out[i] != 0.0) | (i >= n) | (value < NO_WEIGHT) else value
    for a in range(len(program.outputs) - 1):
        values = operand(program.outputs[a + 1], registers, state, first)
        column = x[a]
        term = a - task.n_nonlinear
        linear = 0 <= term < len(task.beta)
        centre = task.centre[term, s] if linear and len(task.centre) else 0.0
        if linear:
            beta = task.beta[term]
            for i in range(padded):
                value, so_far = values[i] - centre, utility[i]
                value = 0.0 if so_far == -np.inf else value
                # An infinite term is an error, which must not pass for a weight of 0.
                column[i] = value
                utility[i] = so_far + beta * value if abs(value) < np.inf else np.nan
        else:
            for i in range(padded):
                value = values[i]
                column[i] = 0.0 if utility[i] == -np.inf else value


@loop_kernel
def _add_sums(x: Array, n_products: int, n: int, sums: Array) -> None:
    weight, product, place, total = x[len(x) - 2], x[len(x) - 1], len(x) - 2, 0.0
    for i in range(n):
        total += weight[i]
    sums[0] += total
    for a in range(len(x) - 3 if len(sums) > 1 else 0):
        column, total = x[a], 0.0
        for i in range(n):
            value = weight[i] * column[i]
            # Where a weight has underflowed, its derivatives may have overflowed.
            product[i] = value if weight[i] != 0.0 else 0.0
            total += product[i]
        sums[1 + a] += total
        # Four at a time, which reads the product less often.
        for b in range(0, a + 1 if a < n_products else 0, 4):
            x0, x1, x2, x3 = x[b], x[min(b + 1, a)], x[min(b + 2, a)], x[min(b + 3, a)]
            s0 = s1 = s2 = s3 = 0.0
            for i in range(n):
                s0 += product[i] * x0[i]
                s1 += product[i] * x1[i]
                s2 += product[i] * x2[i]
                s3 += product[i] * x3[i]
            totals = s0, s1, s2, s3
            for c in range(min(4, a + 1 - b)):
                sums[place + b + c] += totals[c]
        place += a + 1


@loop_kernel
def _add_measures(x: Array, n: int, sums: Array) -> None:
    """The utility is 0 where all columns are finite, and NaN where not."""
    utility, signed, n_rows, n_bad = x[len(x) - 3], x[len(x) - 1], 0, 0
    for i in range(n):
        n_rows += utility[i] != -np.inf
        n_bad += utility[i] != utility[i]
    sums[0] += n_rows
    sums[1] += n_bad
    for place in range(2, len(sums)):
        column, sign = x[place // 2 - 1], 1.0 - 2.0 * (place % 2)
        for i in range(n):
            value = sign * column[i]
            signed[i] = value if utility[i] == 0.0 else -np.inf
        sums[place] = max(sums[place], _largest(signed, n))


@loop_kernel
def _add_ranks(utility: Array, log_factor: Array, n: int, level: float, out: Array) -> None:
    higher = at_least = 0
    for i in range(n):
        higher += utility[i] + log_factor[i] > level + TIE
        at_least += utility[i] + log_factor[i] >= level - TIE
    out[0] += higher
    out[1] += at_least - higher


@loop_kernel
def _instant(
    program: Program,
    task: Task,
    work: Work,
    out: ScanResults,
    first_pick: Array,
    instant: int,
    s: int,
    low: int,
    at: int,
    width: int,
) -> None:
    """Visit the first `width` rows of a group that begins at `low`, at its instant number `at`."""
    x, kind, sums, peak = work.x, task.kind, out.sums[instant], out.peak[instant]
    utility, weight = x[len(x) - 3], x[len(x) - 2]
    for first in range(0, width, WIDTH):
        n = min(WIDTH, width - first)
        padded = -(-n // LANES) * LANES
        _columns(program, task, work, s, first, n, padded)
        if kind == MEASURES:
            _add_measures(x, padded, sums)
            continue
        factor = work.state[len(work.state) - 1, first:]
        if kind == RANKS:
            for c in range(first_pick[s], first_pick[s + 1]):
                _add_ranks(utility, factor, padded, task.rate[c], out.by_row[c])
            continue
        largest = _largest(utility, padded)
        if largest > peak:
            scale, peak = np.exp(peak - largest), largest
            for place in range(len(sums)):
                sums[place] *= scale
        if kind in (UTILITIES, WEIGHTS):
            kept = out.by_row[at, low + first :]
            for i in range(n):
                kept[i] = utility[i]
            continue
        level = max(peak, -1e300)
        for i in range(padded):
            weight[i] = exp(utility[i] - level) * factor[i]
        if kind == SUMS:
            _add_sums(x, task.n_products, padded, sums)
            continue
        for a in range(len(out.by_row)):
            kept, column, rate = out.by_row[a, low + first :], x[a], task.rate[instant]
            for i in range(n):
                kept[i] += rate * weight[i] * column[i]
    if kind == WEIGHTS:
        kept, level, total = out.by_row[at, low:], max(peak, -1e300), 0.0
        for i in range(width):
            kept[i] = exp(kept[i] - level)
            total += kept[i]
        sums[0] = total
    out.peak[instant] = peak


@loop_kernel
def _mark(groups: Groups, task: Task, work: Work, s: int, n_found: int, on: float) -> None:
    """Put what is special to set `s` in the state, or with `on` at 0 take it out again."""
    replay, state, paths, found = groups.replay, work.state, work.buffer.paths, work.buffer.found
    for f in range(n_found):
        j = found[f]
        row = replay.row_of[j]
        if row >= 0:
            state[0, row] += (2 * on - 1) * paths[j, 0]
            for w in range(1, paths.shape[1]):
                state[w, row] = on * paths[j, w]
    for c in range(replay.first_pick[s], replay.first_pick[s + 1] if task.outside else 0):
        state[0, replay.picked[c]] += 2 * on - 1


@loop_kernel
def _read_counts(counts: Array, node: Array, cap: float, out: Array, width: int) -> None:
    if node[width - 1] - node[0] == width - 1:
        # Without gaps among the nodes, the loop is vectorised.
        of_nodes = counts[node[0] :]
        for row in range(width):
            count = np.float64(of_nodes[row])
            out[row] = count if count < cap else cap
    else:
        for row in range(width):
            out[row] = min(counts[np.uint32(node[row])], cap)


@loop_kernel
def scan(
    groups: Groups,
    graph: Graph,
    walks: Walks,
    running: Running,
    program: Program,
    tables: ScanInputs,
    task: Task,
    work: Work,
    out: ScanResults,
) -> None:
    """Do a `task` for all the instants of some groups."""
    state, registers, replay, n_walks = work.state, work.registers, groups.replay, len(walks.hops)
    first_listed = n_walks + len(program.by_cell)
    for g in range(len(groups.begin) - 1):
        low, n_rows = groups.begin[g], groups.begin[g + 1] - groups.begin[g]
        for row in range(n_rows):
            cell = groups.cell[low + row]
            state[0, row] = cell < 0
            for q in range(len(program.by_cell)):
                state[n_walks + q, row] = tables.by_cell[cell, program.by_cell[q]]
            for w in range(len(groups.pair)):
                state[1 + w, row] = groups.pair[w, low + row]
            if len(task.factor):
                state[len(state) - 1, row] = task.factor[groups.node[low + row]]
        for at in range(groups.n_instants if n_rows else 0):
            instant, width, n_found = g * groups.n_instants + at, n_rows, 0
            s = groups.set[instant]
            if len(replay.width):
                for e in range(replay.begin[s], replay.begin[s + 1]):
                    row, cell = replay.row[e], replay.cell[e]
                    state[0, row] = cell < 0
                    for q in range(len(program.by_cell)):
                        state[n_walks + q, row] = tables.by_cell[cell, program.by_cell[q]]
                chooser, step, width = replay.chooser[s], replay.step[s], replay.width[s]
                n_found = count_paths(graph, walks, chooser, step, work.buffer)
                _mark(groups, task, work, s, n_found, 1.0)
                for r, w in enumerate(running.numbers):
                    counts = work.counts[running.slot[s], r]
                    last = counts[update(graph, running, r, s, chooser, step, counts, work.changes)]
                    _read_counts(last, groups.node, walks.cap[w], state[w], width)
                for c in range(replay.first_pick[s], replay.first_pick[s + 1]):
                    for w in range(len(out.pair)):
                        out.pair[w, c] = state[1 + w, replay.picked[c]]
            for q in range(len(program.by_row)):
                listed = tables.by_row[program.by_row[q], at * len(groups.cell) + low :]
                for row in range(width):
                    state[first_listed + q, row] = listed[row]
            for r in range(1 + len(program.by_set)):
                value = tables.by_set[program.by_set[r - 1], s] if r else groups.later[instant]
                for i in range(min(WIDTH, width + LANES)):
                    registers[r, i] = value
            if task.kind != WALKS and (task.kind != BY_ROW or task.rate[instant] != 0.0):
                _instant(program, task, work, out, replay.first_pick, instant, s, low, at, width)
            if len(replay.width):
                _mark(groups, task, work, s, n_found, 0.0)
                reset(work.buffer, n_found)
