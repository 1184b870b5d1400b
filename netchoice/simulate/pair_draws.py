"""Thinning for pairs, whether they are chosen at given times or link at a rate.

The weight of a pair (i, j) is at most m × a[i] × b[j] × c. Here m bounds what reads only the step,
a and b what reads only one node, and c the rest. All strangers share one c, so a stranger is
proposed by a draw from the tree of a and another from the tree of b. For the pairs that a walk
relates, each source keeps a bound on its sum of b × c, and a third tree holds those sums times a.

An event changes only the pairs that have one of its two nodes in them. So the sums of those two are
made anew, and each source that is related to them gains that pair's new b × c. Nothing is ever
subtracted: a sum that has grown too large is made anew when a proposal falls on it.

Where one c is too loose for all strangers, as with a distance, every pair counts as related.
"""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, step_kernel
from netchoice._types import Array
from netchoice.features.graph import Graph, PathBuffer, Walks, reset
from netchoice.simulate.changes import ChangedNodes, note_changes
from netchoice.simulate.epochs import COST, END, IS_STALE, LENGTH, LEVEL, SINGLE_ROW, WASTE, adapt
from netchoice.simulate.past import DRAW, NOBODY, REPEAT, Events, Past, catch_up, is_linked
from netchoice.simulate.taken import count_open_paths, find_taken
from netchoice.simulate.trees import (
    LARGEST_UTILITY,
    LEAST_TOTAL,
    ROUNDING,
    descend,
    first_above,
    highest,
    set_weight,
    set_weights,
    to_weights,
    weight_in,
)
from netchoice.simulate.weighing import (
    AT_SOURCE,
    AT_STEP,
    BATCH,
    EVERY,
    EXACT,
    N_PROGRAMS,
    OF_SOURCE,
    OF_TARGET,
    RELATED,
    STRANGERS,
    Weigher,
    bound_nodes,
    describe_rows,
    forget_past_steps,
    put_row,
    tighten_bound,
    weigh,
    widen_ranges,
)

#: The tree after those of the two ends, and the level after theirs.
NEAR = 2
#: After its three levels, an epoch has the log of m, the c of strangers, the work that rejected
#: strangers have cost beyond their due, and the epochs since a proposal was last accepted.
LOG_OF_STEP, OF_STRANGERS, DEBT, N_FRUITLESS = range(LEVEL + 3, LEVEL + 7)
#: The columns of `PairBounds.status`: whether every pair counts as related, and whether the
#: bounds hold only until the next event.
RELATES_ALL, IS_INSTANT = range(2)
#: If every pair counts as related, an event costs about so many passes over the nodes.
PASSES = 6
#: A choice gives up after so many epochs without an accepted proposal. Each halves the time that
#: the bounds cover, so by then they are as tight as they can be.
MOST_FRUITLESS = 200
#: What a proposal or a loop comes to: a pair or its end; a rejection; a weight that is not proper.
ACCEPTED, REJECTED, IMPROPER = range(3)


class PairBounds(NamedTuple):
    """The classes of a model of pairs.

    Attributes
    ----------
    status, epochs, trees, sums : ndarray
        For each class: see the constants; its three trees; and each source's sum of b × c.
    fallback : ndarray
        The class that each turns to when it has no pair to choose, or -1.
    hops, cap : ndarray
        For each class, the walks that it reads from the source and from the target.
    entry, exit : ndarray
        The steps of the network at which each node begins and ceases to be a source.
    first_member, members : ndarray
        The nodes of group g are ``members[first_member[g]:first_member[g + 1]]``.
    taken, nodes, logs : ndarray
        Work space.
    result : ndarray
        The source and the target of the pair that was accepted. Or, for an improper weight, the
        class and the number of rows that it had weighed.
    """

    status: Array
    epochs: Array
    trees: Array
    sums: Array
    fallback: Array
    hops: Array
    cap: Array
    entry: Array
    exit: Array
    first_member: Array
    members: Array
    taken: Array
    nodes: Array
    logs: Array
    result: Array


class Growing(NamedTuple):
    """All that the kernels of pairs work on."""

    past: Past
    graph: Graph
    events: Events
    changes: ChangedNodes
    pairs: PairBounds
    weigher: Weigher
    buffer: PathBuffer


@inline_kernel
def _find_paths(
    graph: Graph,
    events: Events,
    pairs: PairBounds,
    buffer: PathBuffer,
    c: int,
    end: int,
    node: int,
    e: int,
) -> int:
    """Count the walks of a `node` at one `end`, just before event `e`."""
    pairs.taken[0] = find_taken(
        graph, events, pairs.hops[c, end, 0, 0], False, node, e, pairs.taken
    )
    return count_open_paths(
        graph, Walks(pairs.hops[c, end], pairs.cap), node, events.step[e], buffer, pairs.taken
    )


@step_kernel
def _add_related(
    graph: Graph,
    events: Events,
    pairs: PairBounds,
    weigher: Weigher,
    buffer: PathBuffer,
    c: int,
    end: int,
    node: int,
    e: int,
    first: int,
) -> int:
    """Add, after the `first` rows, those of the candidates that are related to a `node`."""
    n_found, n, rows = (
        _find_paths(graph, events, pairs, buffer, c, end, node, e),
        first,
        weigher.node[1 - end],
    )
    group, relates_all, others = (
        weigher.group[node],
        pairs.status[c, RELATES_ALL],
        pairs.trees[c, 1 - end],
    )
    for f in range(
        pairs.first_member[group] * relates_all,
        pairs.first_member[group + 1] if relates_all else n_found,
    ):
        other = rows[n] = pairs.members[f] if relates_all else buffer.found[f]
        n += weight_in(others, other) > 0 and buffer.paths[other, 0] == 0
    now = graph.time[events.step[e]]
    describe_rows(weigher, first, n, end, node, buffer.paths, now, max(pairs.epochs[c, END], now))
    reset(buffer, n_found)
    return n


@inline_kernel
def _weigh_related(pairs: PairBounds, weigher: Weigher, c: int, n: int) -> float:
    """Leave the log of the c of `n` rows in `out`, and return the largest."""
    weigh(weigher, c * N_PROGRAMS + (EVERY if pairs.status[c, RELATES_ALL] else RELATED), n)
    pairs.result[0], pairs.result[1] = c, n
    return highest(weigher.out, n)


@step_kernel
def _bound_ends(
    past: Past,
    changes: ChangedNodes,
    pairs: PairBounds,
    weigher: Weigher,
    c: int,
    nodes: Array,
    n: int,
    now: float,
    is_whole: bool,
) -> bool:
    """Give `n` nodes their a and b, and say whether those are proper."""
    epoch, logs, step = pairs.epochs[c], pairs.logs, changes.step[0]
    for end in range(2):
        for place in range(n):
            j = nodes[place]
            is_there = (
                past.value[j, -1] > 0
                if end == OF_TARGET
                else pairs.entry[j] <= step < pairs.exit[j]
            )
            logs[place] = 0.0 if is_there else -np.inf
        if not pairs.status[c, RELATES_ALL]:
            n_rows = bound_nodes(
                weigher, c * N_PROGRAMS + AT_SOURCE + end, end, nodes, n, now, epoch[END], logs
            )
            epoch[COST] += n_rows * is_whole
        largest = highest(logs, n)
        if is_whole:
            epoch[LEVEL + end] = largest if largest > -np.inf else 0.0
        if not largest < epoch[LEVEL + end] + LARGEST_UTILITY:
            return False
        to_weights(logs, n, epoch[LEVEL + end])
        set_weights(pairs.trees[c, end], nodes, logs, n)
    return True


@inline_kernel
def _bound_strangers(
    pairs: PairBounds, weigher: Weigher, c: int, now: float, is_whole: bool
) -> bool:
    """Find their c, and say whether it is proper."""
    epoch, log = pairs.epochs[c], -np.inf
    if not pairs.status[c, RELATES_ALL] and pairs.trees[c, 0, 1] * pairs.trees[c, 1, 1] > 0:
        put_row(weigher, 0, 0, 0, now, epoch[END])
        weigh(weigher, c * N_PROGRAMS + STRANGERS, 1)
        log = highest(weigher.out, 1)
    if is_whole:
        epoch[LEVEL + NEAR] = log
    epoch[OF_STRANGERS] = np.exp(log - epoch[LEVEL + NEAR]) if log > -np.inf else 0.0
    return log == -np.inf or log < epoch[LEVEL + NEAR] + LARGEST_UTILITY


@step_kernel
def _sum_related(
    growing: Growing, c: int, nodes: Array, n_nodes: int, e: int, is_whole: bool
) -> bool:
    """Make the sums of some nodes anew. Unless those are all, add to those of their relations."""
    pairs, weigher, n = growing.pairs, growing.weigher, 0
    epoch, sums, trees, node = pairs.epochs[c], pairs.sums[c], pairs.trees[c], weigher.node
    for end in range(0 if is_whole else 1, -1, -1):
        for place in range(n_nodes):
            if end == OF_SOURCE:
                sums[nodes[place]] = 0.0
            if weight_in(trees[end], nodes[place]) > 0:
                n = _add_related(
                    growing.graph,
                    growing.events,
                    pairs,
                    weigher,
                    growing.buffer,
                    c,
                    end,
                    nodes[place],
                    e,
                    n,
                )
            if n < BATCH and place < n_nodes - 1:
                continue
            largest = _weigh_related(pairs, weigher, c, n)
            if largest > -np.inf and not largest < epoch[LEVEL + NEAR] + LARGEST_UTILITY:
                if not is_whole or largest == np.inf:
                    return False
                scale, epoch[LEVEL + NEAR] = np.exp(epoch[LEVEL + NEAR] - largest), largest
                epoch[OF_STRANGERS] *= scale
                for i in range(len(sums)):
                    sums[i] = max(sums[i] * scale, min(sums[i], LEAST_TOTAL**2))
            to_weights(weigher.out, n, epoch[LEVEL + NEAR])
            for row in range(n):
                i = node[OF_SOURCE, row]
                sums[i] += weigher.out[row] * weight_in(trees[OF_TARGET], node[OF_TARGET, row])
                weigher.out[row] = sums[i] * weight_in(trees[OF_SOURCE], i)
            if end == OF_TARGET:
                set_weights(trees[NEAR], node[OF_SOURCE], weigher.out, n)
            epoch[COST], n = epoch[COST] + n * is_whole, 0
    for place in range(n_nodes):
        pairs.logs[place] = sums[nodes[place]] * weight_in(trees[OF_SOURCE], nodes[place])
    set_weights(trees[NEAR], nodes, pairs.logs, n_nodes)
    epoch[COST] += SINGLE_ROW / 4 * n_nodes * is_whole
    return True


@inline_kernel
def _bound_step(weigher: Weigher, p: int, epoch: Array, now: float) -> bool:
    """Find m with program `p`, and say whether the step has left its range."""
    put_row(weigher, 0, 0, 0, now, now)
    weigh(weigher, p, 1)
    epoch[LOG_OF_STEP] = highest(weigher.out, 1)
    return widen_ranges(weigher, p, 1)


@step_kernel
def renew_bounds(growing: Growing, c: int, e: int, latest: float) -> bool:
    """Make the bounds of class `c` hold from event `e` to the end of its epoch.

    Instant bounds end by the time `latest`. This returns False if a weight is not proper.
    """
    pairs, weigher, changes, now = (
        growing.pairs,
        growing.weigher,
        growing.changes,
        growing.graph.time[growing.events.step[e]],
    )
    epoch, status, of_step = pairs.epochs[c], pairs.status[c], c * N_PROGRAMS + AT_STEP
    if epoch[DEBT] > 20 * (epoch[COST] + PASSES * len(pairs.entry)) and not status[RELATES_ALL]:
        status[RELATES_ALL], epoch[IS_STALE] = 1, 1.0
    was_wasteful = epoch[WASTE] > 0
    adapt(weigher, of_step, epoch, now > epoch[END])
    epoch[N_FRUITLESS] += was_wasteful and epoch[WASTE] == 0
    n, has_passed = changes.n_changed[c], status[IS_INSTANT] and changes.n_events[c] != e
    epoch[IS_STALE] += _bound_step(weigher, of_step, epoch, now) or has_passed
    is_whole = (
        epoch[IS_STALE] > 0 or 4 * n > len(pairs.entry) + 16 or (status[IS_INSTANT] and n > 0)
    )
    while is_whole or n:
        nodes, n_nodes = (pairs.members, len(pairs.members)) if is_whole else (changes.nodes[c], n)
        if is_whole:
            epoch[END] = max(
                min(now + epoch[LENGTH], latest if status[IS_INSTANT] else np.inf), now
            )
        if (
            _bound_ends(growing.past, changes, pairs, weigher, c, nodes, n_nodes, now, is_whole)
            and _bound_strangers(pairs, weigher, c, now, is_whole)
            and _sum_related(growing, c, nodes, n_nodes, e, is_whole)
        ):
            break
        if is_whole and status[RELATES_ALL]:
            # Over a shorter time, the bounds may be finite.
            if not now < epoch[END] < np.inf:
                return False
            epoch[LENGTH] = (epoch[END] - now) / 16
            forget_past_steps(weigher, of_step)
            _bound_step(weigher, of_step, epoch, now)
        status[RELATES_ALL], is_whole = status[RELATES_ALL] | is_whole, True
    for place in range(n):
        changes.is_changed[c, changes.nodes[c, place]] = False
    changes.n_changed[c], changes.n_events[c], epoch[IS_STALE] = 0, e, 0.0
    pairs.result[0], pairs.result[1] = c, 0
    return epoch[LOG_OF_STEP] < np.inf


@inline_kernel
def total_bound(pairs: PairBounds, c: int) -> float:
    """Return the sum of all bounds, relative to `log_level`."""
    trees = pairs.trees[c]
    return (
        trees[NEAR, 1] + trees[OF_SOURCE, 1] * trees[OF_TARGET, 1] * pairs.epochs[c, OF_STRANGERS]
    )


@inline_kernel
def log_level(epoch: Array) -> float:
    """Return the utility that the bounds of pairs are relative to."""
    return epoch[LOG_OF_STEP] + epoch[LEVEL] + epoch[LEVEL + 1] + epoch[LEVEL + NEAR]


@step_kernel
def propose(growing: Growing, c: int, e: int, i: int, rng: np.random.Generator) -> int:
    """Draw a pair by its bound, and accept or reject it. A source `i` above -1 is drawn already."""
    pairs, weigher, buffer, now = (
        growing.pairs,
        growing.weigher,
        growing.buffer,
        growing.graph.time[growing.events.step[e]],
    )
    trees, epoch, first = pairs.trees[c], pairs.epochs[c], c * N_PROGRAMS
    is_near = i >= 0 or rng.random() * total_bound(pairs, c) < trees[NEAR, 1]
    if i < 0:
        tree = trees[NEAR if is_near else OF_SOURCE]
        i = descend(tree, rng.random() * tree[1])
    if is_near:
        n, total = (
            _add_related(
                growing.graph, growing.events, pairs, weigher, buffer, c, OF_SOURCE, i, e, 0
            ),
            0.0,
        )
        if _weigh_related(pairs, weigher, c, n) == np.inf:
            epoch[IS_STALE] = 1.0
            return REJECTED
        to_weights(weigher.out, n, epoch[LEVEL + NEAR])
        for row in range(n):
            total += weigher.out[row] * weight_in(trees[OF_TARGET], weigher.node[OF_TARGET, row])
            pairs.logs[row] = total
        if total > ROUNDING * pairs.sums[c, i] + LEAST_TOTAL and not pairs.status[c, IS_INSTANT]:
            return IMPROPER
        u, work = rng.random() * pairs.sums[c, i], 2 * SINGLE_ROW + n
        pairs.sums[c, i] = min(total, pairs.sums[c, i])
        set_weight(trees[NEAR], i, pairs.sums[c, i] * weight_in(trees[OF_SOURCE], i))
        if not u < total:
            # This is the price of never subtracting, which no shorter epoch would lower.
            return REJECTED
        row = first_above(pairs.logs, n, u)
        j, bound = np.int64(weigher.node[OF_TARGET, row]), weigher.out[row]
        for w in range(len(weigher.walked)):
            weigher.walked[w, 0] = weigher.walked[w, row]
        weigher.node[OF_TARGET, 0] = j
    else:
        j, bound = (
            descend(trees[OF_TARGET], rng.random() * trees[OF_TARGET, 1]),
            epoch[OF_STRANGERS],
        )
        n_found = _find_paths(growing.graph, growing.events, pairs, buffer, c, OF_SOURCE, i, e)
        is_stranger, work = buffer.seen[j] == 0, 2 * SINGLE_ROW + n_found
        reset(buffer, n_found)
        epoch[DEBT] += work
        if not is_stranger:
            return REJECTED
        put_row(weigher, 0, i, j, now, now)
    weigh(weigher, first + EXACT, 1)
    bound *= weight_in(trees[OF_SOURCE], i) * weight_in(trees[OF_TARGET], j)
    weight = np.exp(weigher.out[0] - log_level(epoch))
    if not weight <= ROUNDING * bound:
        pairs.result[0], pairs.result[1] = c, 1
        return IMPROPER
    if rng.random() * bound < weight:
        pairs.result[0], pairs.result[1], epoch[N_FRUITLESS] = i, j, 0.0
        epoch[DEBT] = max(epoch[DEBT] - PASSES * (len(pairs.entry) + SINGLE_ROW), 0.0)
        return ACCEPTED
    epoch[WASTE] += work
    for end in range(2 * (epoch[END] < np.inf and not pairs.status[c, RELATES_ALL])):
        p, node = first + AT_SOURCE + end, j if end == OF_TARGET else i
        until, level = max(epoch[END], now), epoch[LEVEL + end]
        tighten_bound(weigher, p, end, node, now, until, trees[end], level, pairs.nodes, pairs.logs)
    set_weight(trees[NEAR], i, pairs.sums[c, i] * weight_in(trees[OF_SOURCE], i))
    return REJECTED


@inline_kernel
def _choose(growing: Growing, c: int, e: int, rng: np.random.Generator) -> int:
    """Draw the pair of event `e`, in the group of its source. REJECTED says that there is none."""
    pairs, group, is_fresh = growing.pairs, growing.weigher.group[growing.events.source[e]], False
    members = pairs.members[pairs.first_member[group] : pairs.first_member[group + 1]]
    while pairs.epochs[c, N_FRUITLESS] < MOST_FRUITLESS and renew_bounds(growing, c, e, np.inf):
        total, i = total_bound(pairs, c), -1
        if len(members) < len(pairs.members):
            total = 0.0
            for place in range(len(members)):
                total = pairs.logs[place] = total + weight_in(pairs.trees[c, NEAR], members[place])
            i = members[first_above(pairs.logs, len(members), rng.random() * total)]
        if total == 0 or pairs.epochs[c, LOG_OF_STEP] == -np.inf:
            return REJECTED
        if total < LEAST_TOTAL and not is_fresh:
            pairs.epochs[c, IS_STALE], is_fresh = 1.0, True
            continue
        outcome = propose(growing, c, e, i, rng)
        if outcome != REJECTED:
            return outcome
    return IMPROPER


@step_kernel
def draw_pairs(
    growing: Growing, which: Array, first: int, stop: int, rng: np.random.Generator
) -> bool:
    """Draw both ends of the open events from `first` to `stop`, each from the class `which`.

    This returns False as soon as a candidate has no proper weight.
    """
    source, target, tie_layer = (
        growing.events.source,
        growing.events.target,
        growing.pairs.hops[0, 0, 0, 0],
    )
    for e in range(first, stop):
        catch_up(growing.past, growing.graph, growing.events, e)
        note_changes(growing.changes, growing.past, growing.events, e, growing.events.step[e])
        if (
            target[e] >= 0
            and tie_layer >= 0
            and is_linked(growing.graph, tie_layer, source[e], target[e], growing.events.step[e])
        ):
            target[e] = REPEAT
        c = which[e]
        while target[e] == DRAW:
            outcome = _choose(growing, c, e, rng)
            if outcome == IMPROPER:
                return False
            if outcome == ACCEPTED:
                i, j = growing.pairs.result[0], growing.pairs.result[1]
                source[e], target[e] = (i, j) if growing.past.directed else (min(i, j), max(i, j))
            else:
                c = growing.pairs.fallback[c]
                target[e] = DRAW if c >= 0 else NOBODY
    return True
