"""The compiled loop that draws targets.

The few nodes that `count_paths` finds near the chooser are weighed exactly. All the others are
strangers, and a sum tree holds a bound on the weight of each. A stranger that is drawn by its bound
is accepted with the ratio of its weight to that bound, and otherwise the draw is made again. That
is *thinning*, and it is exact; see Devroye, "Non-uniform random variate generation", Section II.3.
Where thinning keeps failing, every candidate is weighed.
"""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, step_kernel
from netchoice._types import Array
from netchoice.features.graph import Graph, PathBuffer, Walks, reset
from netchoice.simulate.epochs import COST, END, IS_STALE, LENGTH, LEVEL, SINGLE_ROW, WASTE, adapt
from netchoice.simulate.past import DRAW, NOBODY, REPEAT, TOUCHED, Events, Past, catch_up, is_linked
from netchoice.simulate.taken import count_open_paths, find_taken, is_taken
from netchoice.simulate.trees import (
    LARGEST_UTILITY,
    LEAST_TOTAL,
    ROUNDING,
    descend,
    first_above,
    highest,
    set_weights,
    to_weights,
    weight_in,
)
from netchoice.simulate.weighing import (
    AT_STEP,
    AT_TARGET,
    EXACT,
    N_PROGRAMS,
    OF_SOURCE,
    OF_TARGET,
    Weigher,
    bound_nodes,
    describe_rows,
    put_row,
    tighten_bound,
    weigh,
    widen_ranges,
)

#: The columns of `Classes.status`: whether a class has bounds, whether those are its weights, and
#: whether they hold for one step only; the step of the latest bounds; how much of the log of
#: touched nodes they have taken in; and for how many draws it will not thin, now and after its
#: next failure.
THINS, IS_EXACT, IS_INSTANT, STEP, READ, REST, PAUSE = range(7)
#: Thinning is given up after so many draws from the tree, or once they cost what all nodes would.
TRIES = 20
#: The longest rest. Then failures cost nothing to speak of.
LONGEST_REST = 1024
#: In the place of a node: thinning has failed; or a candidate has no proper weight.
UNDECIDED, IMPROPER = -4, -5


class Classes(NamedTuple):
    """The classes of a model, as a choice among `n_targets` nodes needs them.

    Attributes
    ----------
    status, epochs, trees : ndarray
        A row for each class.
    fallback : ndarray
        The class that each turns to when it has nobody to choose, or -1.
    hops, cap : ndarray
        The walks that each reads.
    nodes, running, stale, logs : ndarray
        Work space: the nodes near the chooser, with the running total of their weights; and the
        nodes that need new bounds, with those.
    lists : bool
        Whether a chooser's edges of one step are a list, which names no node twice.
    taken : ndarray
        Work space, as in `taken`.
    redraws, shares : ndarray
        How often each event may still draw a node that is taken, and start again with a new class;
        and the running total of the classes' shares.
    failure : ndarray
        The class that met an improper weight, and the number of rows that it had weighed.
    """

    n_targets: int
    status: Array
    epochs: Array
    trees: Array
    fallback: Array
    hops: Array
    cap: Array
    nodes: Array
    running: Array
    stale: Array
    logs: Array
    lists: bool
    taken: Array
    redraws: Array
    shares: Array
    failure: Array


@inline_kernel
def _renew_bounds(
    past: Past, classes: Classes, weigher: Weigher, c: int, i: int, step: int, now: float
) -> None:
    """Make the tree of class `c` hold for chooser `i`."""
    status, epoch, stale, logs = classes.status[c], classes.epochs[c], classes.stale, classes.logs
    first, has_ended = (
        c * N_PROGRAMS,
        status[STEP] != step if status[IS_INSTANT] else now > epoch[END],
    )
    if has_ended or not status[IS_EXACT]:
        adapt(weigher, first + AT_STEP, epoch, has_ended)
    if not status[IS_EXACT]:
        put_row(weigher, 0, i, 0, now, now)
        weigh(weigher, first + AT_STEP, 1)
        epoch[IS_STALE] += widen_ranges(weigher, first + AT_STEP, 1)
    n_touched = past.done[TOUCHED] - status[READ]
    is_whole = epoch[IS_STALE] > 0 or n_touched > classes.n_targets
    while is_whole or n_touched:
        n = 0
        for entry in range(classes.n_targets if is_whole else n_touched):
            j = stale[n] = entry if is_whole else past.touched[status[READ] + entry]
            logs[n] = 0.0 if past.value[j, -1] > 0 else -np.inf
            n += j < classes.n_targets
        if is_whole:
            epoch[END], epoch[IS_STALE], status[STEP] = now + epoch[LENGTH], 0.0, step
        n_rows = bound_nodes(weigher, first + AT_TARGET, OF_TARGET, stale, n, now, epoch[END], logs)
        largest = highest(logs, n)
        if is_whole:
            epoch[COST] += n_rows + n
            epoch[LEVEL] = largest if largest > -np.inf else 0.0
            status[THINS] = largest < np.inf
        elif largest > epoch[LEVEL] + LARGEST_UTILITY:
            is_whole = True
            continue
        to_weights(logs, n, epoch[LEVEL])
        set_weights(classes.trees[c], stale, logs, n)
        break
    status[READ] = past.done[TOUCHED]


@inline_kernel
def _thin(
    classes: Classes,
    weigher: Weigher,
    seen: Array,
    c: int,
    i: int,
    n: int,
    now: float,
    rng: np.random.Generator,
) -> int:
    """Draw one of the `n` nodes that have been weighed, or a stranger."""
    status, epoch, tree, first = (
        classes.status[c],
        classes.epochs[c],
        classes.trees[c],
        c * N_PROGRAMS,
    )
    near = classes.running[n - 1] if n else 0.0
    if 0 < near + tree[1] < LEAST_TOTAL:
        epoch[IS_STALE] = 1.0
        return UNDECIDED
    for _ in range(TRIES + (0 if status[IS_EXACT] else int(classes.n_targets / SINGLE_ROW))):
        if tree[1] == 0 and near == 0:
            return NOBODY
        if tree[1] == 0 or rng.random() * (near + tree[1]) < near:
            return classes.nodes[first_above(classes.running, n, rng.random() * near)]
        j = descend(tree, rng.random() * tree[1])
        if seen[j]:
            continue
        if status[IS_EXACT]:
            return j
        put_row(weigher, 0, i, j, now, now)
        weigh(weigher, first + EXACT, 1)
        weight = np.exp(weigher.out[0] - epoch[LEVEL])
        if not weight <= ROUNDING * weight_in(tree, j):
            classes.failure[0], classes.failure[1] = c, 1
            return IMPROPER
        if rng.random() * weight_in(tree, j) < weight:
            return j
        epoch[WASTE] += 2 * SINGLE_ROW
        if epoch[END] < np.inf:
            p, until, level = first + AT_TARGET, epoch[END], epoch[LEVEL]
            nodes, logs = classes.stale, classes.logs
            tighten_bound(weigher, p, OF_TARGET, j, now, until, tree, level, nodes, logs)
    return UNDECIDED


@inline_kernel
def _draw(
    past: Past,
    graph: Graph,
    classes: Classes,
    weigher: Weigher,
    buffer: PathBuffer,
    c: int,
    i: int,
    step: int,
    rng: np.random.Generator,
) -> int:
    """Draw the target of chooser `i` from class `c`."""
    status, now, paths, rows = (
        classes.status[c],
        graph.time[step],
        buffer.paths,
        weigher.node[OF_TARGET],
    )
    status[REST] -= status[REST] > 0
    if status[THINS] and not status[REST]:
        _renew_bounds(past, classes, weigher, c, i, step, now)
    walks, thins = Walks(classes.hops[c], classes.cap), status[THINS] > 0 and status[REST] == 0
    n_found, pick = count_open_paths(graph, walks, i, step, buffer, classes.taken), UNDECIDED
    while pick == UNDECIDED:
        n = 0
        for f in range(n_found if thins else classes.n_targets):
            j = rows[n] = buffer.found[f] if thins else np.uint32(f)
            n += (past.value[j, -1] > 0) & (paths[j, 0] == 0)
        describe_rows(weigher, 0, n, OF_SOURCE, i, paths, now, now)
        weigh(weigher, c * N_PROGRAMS + EXACT, n)
        largest, total = highest(weigher.out, n), 0.0
        level = classes.epochs[c, LEVEL] if thins else largest
        if largest == np.inf:
            classes.failure[0], classes.failure[1], pick = c, n, IMPROPER
            break
        to_weights(weigher.out, n, level)
        for row in range(n):
            total += weigher.out[row]
            classes.nodes[row], classes.running[row] = rows[row], total
        if not thins:
            pick = (
                classes.nodes[first_above(classes.running, n, rng.random() * total)]
                if total > 0
                else NOBODY
            )
            break
        if largest < level + LARGEST_UTILITY:
            pick = _thin(classes, weigher, buffer.seen, c, i, n, now, rng)
        thins, has_failed = False, pick == UNDECIDED and not status[IS_EXACT]
        status[REST] = status[PAUSE] * has_failed
        status[PAUSE] = (
            min(2 * status[PAUSE] + 1, LONGEST_REST) if has_failed else status[PAUSE] // 2
        )
    reset(buffer, n_found)
    return pick


@step_kernel
def draw_targets(
    past: Past,
    graph: Graph,
    events: Events,
    classes: Classes,
    weigher: Weigher,
    buffer: PathBuffer,
    chooser: Array,
    which: Array,
    pick: Array,
    first: int,
    stop: int,
    rng: np.random.Generator,
) -> bool:
    """Draw each open `pick` from the class `which`, for the events `first` to `stop`.

    This returns False as soon as a candidate has no proper weight.
    """
    taken, redraws, tie_layer = classes.taken, classes.redraws, classes.hops[0, 0, 0]
    for e in range(first, stop):
        i, step = chooser[e], events.step[e]
        catch_up(past, graph, events, e)
        n_taken = find_taken(graph, events, tie_layer, classes.lists, i, e, taken)
        if pick[e] >= 0 and not redraws[e]:
            linked = tie_layer >= 0 and is_linked(graph, tie_layer, i, pick[e], step)
            if pick[e] == i or linked or is_taken(taken, n_taken, pick[e]):
                pick[e] = REPEAT
        while pick[e] == DRAW or (redraws[e] and is_taken(taken, n_taken, pick[e])):
            if pick[e] != DRAW:
                which[e] = first_above(classes.shares, len(classes.shares), rng.random())
                redraws[e] -= 1
            taken[0] = 0 if redraws[e] else n_taken
            pick[e] = _draw(past, graph, classes, weigher, buffer, which[e], i, step, rng)
            if pick[e] == IMPROPER:
                return False
            if pick[e] == NOBODY and classes.fallback[which[e]] >= 0:
                pick[e], which[e] = DRAW, classes.fallback[which[e]]
    return True


@step_kernel
def weigh_given(
    graph: Graph,
    classes: Classes,
    weigher: Weigher,
    buffer: PathBuffer,
    c: int,
    i: int,
    step: int,
    n: int,
) -> None:
    """Weigh the targets of the first `n` rows for chooser `i`, even if it has linked to them."""
    classes.taken[0], now = 0, graph.time[step]
    n_found = count_open_paths(
        graph, Walks(classes.hops[c], classes.cap), i, step, buffer, classes.taken
    )
    describe_rows(weigher, 0, n, OF_SOURCE, i, buffer.paths, now, now)
    weigh(weigher, c * N_PROGRAMS + EXACT, n)
    reset(buffer, n_found)
