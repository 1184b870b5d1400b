"""The compiled loop that draws targets, until it needs a weight that only Python can give.

Each class of a model gets the same probabilities in one of two ways. Where a stranger looks the
same to every chooser, a sum tree holds the strangers' weights, and the few nodes that `count_paths`
finds are weighed apart. Otherwise every candidate is.

A weight is looked up by its cell. Where cells do not come back, as with age, it is asked for
*afresh*: once a step for the strangers, and once a step and chooser for the others.
"""

from typing import NamedTuple

import numpy as np

from netchoice._arrays import grown
from netchoice._hashing import slot_of, with_room
from netchoice._kernel import inline_kernel, kernel
from netchoice._types import Array
from netchoice.features.graph import Graph, PathBuffer, Walks, count_paths, reset
from netchoice.simulate.past import (
    DRAW,
    NOBODY,
    REPEAT,
    TOUCHED,
    Events,
    Past,
    catch_up,
    is_linked,
    show_step,
)

#: The columns of `Classes.weighed`.
STEP, CHOOSER, FEWEST_TAKEN, MOST_TAKEN, N_STRANGERS = range(5)

#: After this many draws from the tree that hit no stranger, the strangers are listed.
TRIES = 20


class Cells(NamedTuple):
    """A hash table of `n` weights, whose key is a class and the raw statistics that it reads.

    Each cell has two `weights`: the addend without the node's fitness, and that with it. The key
    after the last is work space for a look-up.
    """

    slots: Array
    keys: Array
    weights: Array
    n: int


@kernel
def with_cells(cells: Cells, new: Array, addends: Array) -> Cells:
    """The table with a cell for each column of the keys `new`, and of their `addends`."""
    (width, more), n = new.shape, cells.n
    slots, keys = with_room(cells.slots, cells.keys, width, n, more)
    weights = grown(cells.weights, 2 * (n + more))
    for row in range(more):
        for q in range(width):
            keys[n * width + q] = new[q, row]
        slot = slot_of(slots, keys, width, n)
        if slots[slot] < 0:
            slots[slot], weights[2 * n], weights[2 * n + 1] = n, addends[0, row], addends[1, row]
            n += 1
    return Cells(slots, keys, weights, n)


class Classes(NamedTuple):
    """The classes of a model. Raw statistics are in the order of an evaluator's three lists.

    Attributes
    ----------
    by_tree, afresh, fallback : ndarray
        For each class; it turns to its fallback, if not -1, when it has nobody to choose.
    weighed : ndarray
        For each class, whom its fresh weights hold for, and how many were last asked for as
        strangers.
    uses, hops, cap : ndarray
        The raw statistics that each reads, and its walks.
    n_candidate, n_chooser : int
        How many of the statistics describe the candidate, and the chooser or the time.
    is_clock : ndarray
    fitness : ndarray
    tree, read : ndarray
        Each class's sum tree, and how much of the log of touched nodes it has taken in.
    memo : ndarray
        For each class and node, the last weight that it had when it was no stranger, and then
        its walks at the time. The weight is -1 once the node has changed.
    asked, nodes, running : ndarray
        Work space: columns of raw statistics for Python, their nodes, and running totals.
    lists : bool
        Whether a chooser's edges of one step are a list, which names no node twice.
    taken : ndarray
        Work space: how many nodes the chooser must not draw again at this step, and then those.
    redraws, shares : ndarray
        How often each event may still draw a node that is taken, and start again with a new class;
        and the running total of the classes' shares.
    """

    by_tree: Array
    afresh: Array
    weighed: Array
    fallback: Array
    uses: Array
    hops: Array
    cap: Array
    n_candidate: int
    n_chooser: int
    is_clock: Array
    fitness: Array
    tree: Array
    read: Array
    memo: Array
    asked: Array
    nodes: Array
    running: Array
    lists: bool
    taken: Array
    redraws: Array
    shares: Array


@inline_kernel
def _find_taken(graph: Graph, events: Events, classes: Classes, i: int, e: int) -> int:
    """List the nodes that `i` has linked to at the step of event `e`, if it must not again."""
    layer, step, taken, n = classes.hops[0, 0, 0], events.step[e], classes.taken, 0
    if layer >= 0:
        link = graph.end[layer, i] - 1
        while link >= graph.begin[layer, i] and graph.step[link] == step:
            taken[n + 1], n, link = graph.other[link], n + 1, link - 1
    elif classes.lists:
        while e and events.step[e - 1] == step and events.source[e - 1] == i:
            taken[n + 1], n, e = events.target[e - 1], n + (events.target[e - 1] >= 0), e - 1
    return n


@inline_kernel
def _is_taken(taken: Array, n_taken: int, j: int) -> bool:
    found = False
    for place in range(n_taken):
        found |= taken[place + 1] == j
    return found


@inline_kernel
def _count_paths(
    graph: Graph, walks: Walks, chooser: int, step: int, buffer: PathBuffer, taken: Array
) -> int:
    """`count_paths`, which also excludes the nodes that are `taken`."""
    n_found = count_paths(graph, walks, chooser, step, buffer)
    for place in range(taken[0]):
        j = buffer.found[n_found] = taken[place + 1]
        n_found += 1 - buffer.seen[j]
        buffer.seen[j], buffer.paths[j, 0] = 1, 1.0
    return n_found


@kernel
def describe(
    past: Past,
    graph: Graph,
    classes: Classes,
    buffer: PathBuffer,
    c: int,
    i: int,
    step: int,
    n: int,
) -> int:
    """Put the raw statistics of `n` of `nodes` in `asked`; with -1, first list those to weigh."""
    value, asked, nodes, paths = past.value, classes.asked, classes.nodes, buffer.paths
    n_found = _count_paths(
        graph, Walks(classes.hops[c], classes.cap), i, step, buffer, classes.taken
    )
    show_step(past, i)
    n_strangers, weighed = 0, classes.weighed[c]
    if n < 0:
        for j in range(len(classes.fitness) if classes.by_tree[c] and weighed[STEP] != step else 0):
            nodes[n_strangers] = j
            n_strangers += value[j, -1] > 0
        n = n_strangers
        for f in range(n_found if classes.by_tree[c] else len(classes.fitness)):
            j = nodes[n] = buffer.found[f] if classes.by_tree[c] else f
            n += value[j, -1] > 0 and paths[j, 0] == 0
        weighed[N_STRANGERS], weighed[FEWEST_TAKEN] = n_strangers, classes.taken[0]
        if weighed[STEP] != step and not n_strangers:
            classes.tree[c, 1] = 0.0
        weighed[STEP], weighed[CHOOSER], weighed[MOST_TAKEN] = step, i, len(classes.taken)
    n_node = classes.n_candidate + classes.n_chooser
    for q in range(len(asked)):
        for row in range(n):
            if not classes.uses[c, q]:
                raw = 0.0
            elif q >= n_node:
                raw = paths[nodes[row], q - n_node + 1] if row >= n_strangers else 0.0
            else:
                raw = value[nodes[row] if q < classes.n_candidate else i, q]
            asked[q, row] = graph.time[step] - raw if classes.is_clock[q] else raw
    reset(buffer, n_found)
    return n


@inline_kernel
def fill_tree(tree: Array, nodes: Array, weights: Array) -> None:
    """Make a sum tree in which only these `nodes` have weights."""
    leaves = len(tree) // 2
    for j in range(leaves):
        tree[leaves + j] = 0.0
    for place, j in enumerate(nodes):
        tree[leaves + j] = weights[place]
    for node in range(leaves - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@inline_kernel
def _set_weight(tree: Array, j: int, weight: float) -> None:
    # Sums are made anew, so that a huge weight leaves no trace.
    node = len(tree) // 2 + j
    while node:
        tree[node] = weight
        weight += tree[node ^ 1]
        node >>= 1


@inline_kernel
def _descend(tree: Array, u: float) -> int:
    """The node at which the running total of the weights passes `u`."""
    node, leaves = 1, len(tree) // 2
    while node < leaves:
        node *= 2
        if u >= tree[node] and tree[node + 1] > 0:
            u, node = u - tree[node], node + 1
    return node - leaves


@inline_kernel
def _swap_weights(tree: Array, nodes: Array, weights: Array, n: int) -> None:
    """Exchange the `weights` of the first `n` of some `nodes` for those in the tree."""
    for place in range(n):
        weight, weights[place] = weights[place], tree[len(tree) // 2 + nodes[place]]
        if weight != weights[place]:
            _set_weight(tree, nodes[place], weight)


@inline_kernel
def _first_above(running: Array, n: int, u: float) -> int:
    low, high = 0, n - 1
    while low < high:
        middle = (low + high) >> 1
        if running[middle] > u:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def run(
    past: Past,
    graph: Graph,
    events: Events,
    classes: Classes,
    cells: Cells,
    buffer: PathBuffer,
    chooser: Array,
    which: Array,
    pick: Array,
    first: int,
    stop: int,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Draw each open `pick` from the class `which`, for the events `first` to `stop`.

    Returns the event that it has come to, and the number of columns in `asked`: the nodes to
    weigh afresh, or else the cells that `cells` lack.
    """
    afresh, weighed, fallback = classes.afresh, classes.weighed, classes.fallback
    uses, hops, cap, fitness = classes.uses, classes.hops, classes.cap, classes.fitness
    n_candidate, n_chooser, tree = classes.n_candidate, classes.n_chooser, classes.tree
    read, memo, asked, nodes = classes.read, classes.memo, classes.asked, classes.nodes
    running, taken = classes.running, classes.taken
    redraws, shares = classes.redraws, classes.shares
    value, touched, done = past.value, past.touched, past.done
    paths, found, seen = buffer.paths, buffer.found, buffer.seen
    n_node, leaves, tie_layer = n_candidate + n_chooser, tree.shape[1] // 2, hops[0, 0, 0]
    (slots, keys, weights, n_cells), width, n_walks = cells, 1 + len(asked), len(cap)
    key = keys[n_cells * width : (n_cells + 1) * width]
    for e in range(first, stop):
        i, step = chooser[e], events.step[e]
        catch_up(past, graph, events, e)
        show_step(past, i)
        n_taken = _find_taken(graph, events, classes, i, e)
        if pick[e] >= 0 and not redraws[e]:
            linked = tie_layer >= 0 and is_linked(graph, tie_layer, i, pick[e], step)
            if pick[e] == i or linked or _is_taken(taken, n_taken, pick[e]):
                pick[e] = REPEAT
        while pick[e] == DRAW or (redraws[e] and _is_taken(taken, n_taken, pick[e])):
            if pick[e] != DRAW:
                pick[e], which[e] = DRAW, _first_above(shares, len(shares), rng.random())
                redraws[e] -= 1
            taken[0] = 0 if redraws[e] else n_taken
            c, n_missing = which[e], 0
            of_class, fresh = weighed[c], afresh[c]
            holds = of_class[FEWEST_TAKEN] <= taken[0] <= of_class[MOST_TAKEN]
            if fresh and not (holds and of_class[STEP] == step and of_class[CHOOSER] == i):
                n_missing = describe(past, graph, classes, buffer, c, i, step, -1)
                if n_missing:
                    return e, n_missing
            key[0], by_tree = c, classes.by_tree[c]
            for q in range(n_candidate, len(asked)):
                key[1 + q] = value[i, q] if q < n_node and uses[c, q] else 0.0

            for entry in range(read[c], done[TOUCHED] if by_tree and not fresh else 0):
                j, weight = touched[entry], 0.0
                memo[c, j, 0] = -1.0
                if value[j, -1] > 0:
                    for q in range(n_candidate):
                        key[1 + q] = value[j, q] if uses[c, q] else 0.0
                    cell = slots[slot_of(slots, keys, width, n_cells)]
                    if cell >= 0:
                        weight = weights[2 * cell] + weights[2 * cell + 1] * fitness[j]
                    elif n_missing < len(nodes):
                        for q in range(len(asked)):
                            asked[q, n_missing] = key[1 + q]
                        n_missing += 1
                if not n_missing:
                    read[c] = entry + 1
                    if j < len(fitness) and tree[c, leaves + j] != weight:
                        _set_weight(tree[c], j, weight)
            if n_missing:
                return e, n_missing

            n_found = _count_paths(graph, Walks(hops[c], cap), i, step, buffer, taken)
            n, near = 0, 0.0
            if fresh and by_tree:
                # The others take their strangers' places in the tree, for one draw.
                for j in found[:n_found]:
                    nodes[n], running[n] = j, memo[c, j, 0] if paths[j, 0] == 0 else 0.0
                    n += value[j, -1] > 0
                _swap_weights(tree[c], nodes, running, n)
                if tree[c, 1] > 0:
                    pick[e] = _descend(tree[c], rng.random() * tree[c, 1])
                elif fallback[c] < 0:
                    pick[e] = NOBODY
                else:
                    which[e] = fallback[c]
                _swap_weights(tree[c], nodes, running, n)
                reset(buffer, n_found)
                continue
            for f in range(n_found if by_tree else len(fitness)):
                j = found[f] if by_tree else np.uint32(f)
                if paths[j, 0] > 0:
                    continue
                weight = memo[c, j, 0]
                known = by_tree and weight >= 0
                for w in range(1, n_walks):
                    known &= memo[c, j, w] == paths[j, w]
                if (fresh or not known) and value[j, -1] == 0:
                    continue
                if not (fresh or known):
                    for q in range(n_candidate):
                        key[1 + q] = value[j, q] if uses[c, q] else 0.0
                    for w in range(1, n_walks):
                        key[n_node + w] = memo[c, j, w] = paths[j, w]
                    cell = slots[slot_of(slots, keys, width, n_cells)]
                    if cell < 0:
                        for q in range(len(asked)):
                            asked[q, n_missing] = key[1 + q]
                        memo[c, j, 0], n_missing = -1.0, n_missing + 1
                        continue
                    weight = memo[c, j, 0] = weights[2 * cell] + weights[2 * cell + 1] * fitness[j]
                near += weight
                nodes[n], running[n] = j, near
                n += weight > 0
            if n_missing:
                reset(buffer, n_found)
                return e, n_missing

            # A draw from the tree that hits a node which is no stranger is made again.
            far = tree[c, 1] if by_tree else 0.0
            for _ in range(TRIES if far > 0 else 0):
                if rng.random() * (near + far) < near:
                    pick[e] = nodes[_first_above(running, n, rng.random() * near)]
                    break
                j = _descend(tree[c], rng.random() * far)
                if not seen[j]:
                    pick[e] = j
                    break
            if pick[e] == DRAW:
                for j in range(len(fitness) if far > 0 else 0):
                    if tree[c, leaves + j] > 0 and not seen[j]:
                        near += tree[c, leaves + j]
                        nodes[n], running[n], n = j, near, n + 1
                if n:
                    pick[e] = nodes[_first_above(running, n, rng.random() * near)]
                elif fallback[c] < 0:
                    pick[e] = NOBODY
                else:
                    which[e] = fallback[c]
            reset(buffer, n_found)
    return stop, 0
