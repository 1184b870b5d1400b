"""Run the programs of a simulation on rows, each of which is a source and a target.

A program gives a utility at one time, or a bound on it over a stretch of time. Its inputs are
gathered from the growing network into the rows of a `state`.
"""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import call, inline_kernel, step_kernel
from netchoice._types import Array
from netchoice.features.graph import entry_at
from netchoice.formula.compiled.interpreter import WIDTH, operand, polynomial, run
from netchoice.simulate.past import LINKED
from netchoice.simulate.trees import set_weight, to_weights, weight_in

#: Where an input comes from: a statistic of the source or of the target; a walk; a statistic of the
#: step; the edges of the source's group; the time in ticks, or a polynomial in it; the log of the
#: fitness at one end; or Python.
OF_SOURCE, OF_TARGET, OF_WALK, OF_STEP, OF_GROUP, TICKS, OF_TIME, FITNESS, BY_PYTHON = range(9)
#: How a program reads an input: at the start of a row's time; as the least and the largest value
#: until its stop; or as the `ranges` of all values that the input has had.
POINT, SPAN, RANGE = range(3)
#: The programs of each class; `programs.py` says what they give.
EXACT, DESCRIBED, AT_STEP, AT_SOURCE, AT_TARGET, STRANGERS, RELATED, EVERY, N_PROGRAMS = range(9)
#: The columns of `Weigher.inputs`. An input with a TABLE above -1 is looked up in `numbers` there.
WHERE, COLUMN, TABLE, IS_CLOCK, IS_RANK, IS_RANGED, HAS_ROOM, PASSES = range(8)
#: The columns of `Weigher.programs`. A program that IS_DIVIDED bounds short stretches far better.
FIRST_LINE, STOP_LINE, FIRST_READ, STOP_READ, OUTPUT, CALLS_PYTHON, IS_DIVIDED = range(7)
#: A range that HAS_ROOM is widened by this share more than it must, so that it seldom has to be.
ROOM = 0.25
#: A stretch of time is divided where the youngest clock has grown by this share, and none of its
#: pieces is shorter than the last share of the whole. That makes at most `MOST_PIECES`.
GROWTH, SHORTEST, MOST_PIECES = 0.3, 1e-3, 40
#: The rows that are weighed together, so that they stay in the cache.
BATCH = 4096


class Weigher(NamedTuple):
    """All the programs of a simulation, the network that they read, and the rows to weigh.

    Attributes
    ----------
    code, numbers, registers : ndarray
        Those of all the programs together, as in a `Program`.
    programs, inputs : ndarray
        A row for each; see the constants above.
    reads : ndarray
        Rows of an input and of how a program reads it.
    ranges : ndarray
        For each input: the least and the largest value so far, and how often it halves in a tick.
    time_edges : ndarray
        The times at which the polynomials in time begin. In `numbers`, each has its least and its
        largest value, and then a row as in `Piecewise`.
    callback : int
        The address of the function that fills in the inputs BY_PYTHON of a program.
    value, known, n_made, group, done : ndarray
        As in `Past`.
    log_fitness : ndarray
        For each end and node.
    node, time, walked : ndarray
        For each row: its node at each end, its start and its stop, and the count of each walk.
    state : ndarray
        A row for each input, and then as many again for the upper ends of intervals.
    out : ndarray
        The result for each row.
    """

    code: Array
    numbers: Array
    registers: Array
    programs: Array
    inputs: Array
    reads: Array
    ranges: Array
    time_edges: Array
    callback: int
    value: Array
    known: Array
    n_made: Array
    group: Array
    done: Array
    log_fitness: Array
    node: Array
    time: Array
    walked: Array
    state: Array
    out: Array


@inline_kernel
def put_row(weigher: Weigher, row: int, i: int, j: int, start: float, stop: float) -> None:
    """Make a row of source `i` and target `j` as strangers."""
    weigher.node[OF_SOURCE, row], weigher.node[OF_TARGET, row] = i, j
    weigher.time[0, row], weigher.time[1, row] = start, stop
    for w in range(len(weigher.walked)):
        weigher.walked[w, row] = 0.0


@inline_kernel
def describe_rows(
    weigher: Weigher,
    first: int,
    n: int,
    end: int,
    node: int,
    paths: Array,
    start: float,
    stop: float,
) -> None:
    """Complete the rows `first` to `n`. They have a `node` at one `end`, and its `paths`."""
    same, others = weigher.node[end], weigher.node[1 - end]
    for row in range(np.uint64(first), np.uint64(n)):
        same[row], weigher.time[0, row], weigher.time[1, row] = node, start, stop
    for w in range(1, len(weigher.walked)):
        for row in range(np.uint64(first), np.uint64(n)):
            weigher.walked[w, row] = paths[others[row], w]


@inline_kernel
def _gather(weigher: Weigher, q: int, how: int, n: int) -> None:
    """Fill in input `q` for `n` rows."""
    state, start, stop = weigher.state, weigher.time[0], weigher.time[1]
    low, high, numbers = state[q], state[len(state) // 2 + q], weigher.numbers
    where, column, table = (
        weigher.inputs[q, WHERE],
        weigher.inputs[q, COLUMN],
        weigher.inputs[q, TABLE],
    )
    if how == RANGE:
        least, largest = weigher.ranges[q, 0], weigher.ranges[q, 1]
        for row in range(n):
            low[row], high[row] = least, largest
        return
    if where <= OF_TARGET:
        nodes, value = weigher.node[where], weigher.value
        for row in range(n):
            low[row] = value[nodes[row], np.uint64(column)]
        for row in range(n * weigher.inputs[q, IS_CLOCK]):
            # The nodes of a roster are there before their clocks begin.
            low[row], high[row] = max(start[row] - low[row], 0.0), max(stop[row] - low[row], 0.0)
    elif where == OF_WALK:
        walked, rate = weigher.walked[column], weigher.ranges[q, 2]
        for row in range(n):
            low[row] = walked[row]
        if how == SPAN:
            # The rows of one pass share their stretch of time.
            length, is_rank = stop[0] - start[0], weigher.inputs[q, IS_RANK]
            fading = np.exp2(-rate * length) if rate else 1.0
            gain = length if weigher.inputs[q, IS_CLOCK] else 0.0
            for row in range(n):
                first, last = walked[row], walked[row] * fading + gain
                low[row], high[row] = min(first, last), max(first, last)
                # From the target's side, only whether there is a rank is known.
                if is_rank:
                    low[row], high[row] = 0.0, 1.0 * (first > 0)
    elif where == OF_STEP:
        for row in range(n):
            low[row] = weigher.known[column, weigher.done[LINKED]]
    elif where == OF_GROUP:
        cap, least, largest = weigher.ranges[q, 2], np.inf, 0.0
        for group in range(len(weigher.n_made) * (how == SPAN)):
            least, largest = min(least, weigher.n_made[group]), max(largest, weigher.n_made[group])
        for row in range(n):
            made = weigher.n_made[weigher.group[weigher.node[OF_SOURCE, row]]]
            low[row], high[row] = min(least if how == SPAN else made, cap), min(largest, cap)
    elif where == TICKS:
        for row in range(n):
            low[row] = start[row]
    elif where == OF_TIME:
        edges = weigher.time_edges
        first = table + (column + 2) * entry_at(edges, 0, len(edges) - 1, start[0])
        value = polynomial(numbers, np.uint64(first + 2), np.uint64(column), start[0])
        for row in range(n):
            low[row], high[row] = numbers[first] if how == SPAN else value, numbers[first + 1]
        return
    elif where == FITNESS:
        for row in range(n):
            low[row] = weigher.log_fitness[column, weigher.node[column, row]]
    for row in range(n * (table >= 0)):
        low[row] = numbers[np.uint64(table + low[row])]


@step_kernel
def weigh(weigher: Weigher, p: int, n: int) -> None:
    """Put the results of program `p` for `n` rows in `out`."""
    program, state, registers = weigher.programs[p], weigher.state, weigher.registers
    for read in range(program[FIRST_READ], program[STOP_READ] * (n > 0)):
        _gather(weigher, weigher.reads[read, 0], weigher.reads[read, 1], n)
    if program[CALLS_PYTHON] and n:
        call(weigher.callback, p, n)
    code = weigher.code[program[FIRST_LINE] : program[STOP_LINE]]
    for first in range(0, n, WIDTH):
        size, out = min(WIDTH, n - first), weigher.out[first:]
        run(code, weigher.numbers, registers, state, first, size)
        result = operand(program[OUTPUT], registers, state, first)
        for row in range(size):
            out[row] = result[row]


@step_kernel
def widen_ranges(weigher: Weigher, p: int, n: int) -> bool:
    """Make the ranges hold what program `p` has just read, and say whether any had to grow."""
    state, ranges, has_grown = weigher.state, weigher.ranges, False
    for read in range(weigher.programs[p, FIRST_READ], weigher.programs[p, STOP_READ]):
        q, how = weigher.reads[read, 0], weigher.reads[read, 1]
        if how == RANGE or not weigher.inputs[q, IS_RANGED]:
            continue
        lows, highs = state[q], state[q + len(state) // 2 * (how == SPAN)]
        low, high = ranges[q, 0], ranges[q, 1]
        for row in range(n):
            is_missing = not lows[row] <= highs[row]
            low = -np.inf if is_missing else min(low, lows[row])
            high = np.inf if is_missing else max(high, highs[row])
        room = ROOM * (high - low) if weigher.inputs[q, HAS_ROOM] and high - low < np.inf else 0.0
        if low < ranges[q, 0]:
            ranges[q, 0], has_grown = low - room * (ranges[q, 0] < np.inf), True
        if high > ranges[q, 1]:
            ranges[q, 1], has_grown = high + room * (ranges[q, 1] > -np.inf), True
    return has_grown


@inline_kernel
def forget_past_steps(weigher: Weigher, p: int) -> None:
    """Empty the ranges of the inputs of program `p` whose earlier values will not come back."""
    for read in range(weigher.programs[p, FIRST_READ], weigher.programs[p, STOP_READ]):
        q = weigher.reads[read, 0]
        if weigher.inputs[q, PASSES]:
            weigher.ranges[q, 0], weigher.ranges[q, 1] = np.inf, -np.inf


@step_kernel
def bound_nodes(
    weigher: Weigher, p: int, end: int, nodes: Array, n: int, now: float, until: float, logs: Array
) -> int:
    """Put in `logs` what program `p` gives for `n` nodes at an `end`, from `now` `until` a time.

    A node of -inf in `logs` stays so. This returns the number of rows that it took.
    """
    program, owner, n_weighed, n_rows, first = weigher.programs[p], weigher.node[2], 0, 0, 0
    for place in range(n):
        j, start, youngest = nodes[place], now, -np.inf
        for read in range(program[FIRST_READ], program[STOP_READ] * program[IS_DIVIDED]):
            q = weigher.reads[read, 0]
            if weigher.reads[read, 1] == SPAN and weigher.inputs[q, IS_CLOCK]:
                youngest = max(youngest, weigher.value[j, weigher.inputs[q, COLUMN]])
        youngest = min(youngest, now)
        while logs[place] > -np.inf:
            stop = start + GROWTH * max(start - youngest, SHORTEST * (until - now))
            stop = stop if start < stop < until else until
            put_row(weigher, n_rows, j * (end == OF_SOURCE), j * (end == OF_TARGET), start, stop)
            owner[n_rows], n_rows, start = place, n_rows + 1, stop
            if stop == until:
                break
        if n_rows >= BATCH or place == n - 1:
            weigh(weigher, p, n_rows)
            widen_ranges(weigher, p, n_rows)
            for done in range(first, place + 1):
                logs[done] = -np.inf
            for row in range(n_rows):
                log = weigher.out[row]
                logs[owner[row]] = max(logs[owner[row]], log) if log == log else np.inf
            n_weighed, n_rows, first = n_weighed + n_rows, 0, place + 1
    return n_weighed


@inline_kernel
def tighten_bound(
    weigher: Weigher,
    p: int,
    end: int,
    node: int,
    now: float,
    until: float,
    tree: Array,
    level: float,
    nodes: Array,
    logs: Array,
) -> None:
    """Bound a rejected `node` anew in its `tree`. `nodes` and `logs` are work space.

    A weight that falls with time has left its bound behind.
    """
    nodes[0], logs[0] = node, 0.0
    bound_nodes(weigher, p, end, nodes, 1, now, until, logs)
    to_weights(logs, 1, level)
    set_weight(tree, node, min(logs[0], weight_in(tree, node)))
