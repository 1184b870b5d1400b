"""Sum trees, from which a node is drawn by its weight in the log of their number.

A tree is an array. Its second half has the weights, and place k holds the sum of 2 k and 2 k + 1.
So place 1 has the total. The weights 1, 2, 3 and 4 give the tree (0, 10, 3, 7, 1, 2, 3, 4).
"""

import numpy as np

from netchoice._kernel import inline_kernel, loop_kernel
from netchoice._types import Array
from netchoice.formula.compiled.elementary import exp

#: Weights are kept relative to a level. A utility so far above it could overflow in a sum.
LARGEST_UTILITY = 200.0
#: No weight but 0 is kept as less than this, so that a total of 0 means that nobody is left. The
#: product of three such weights is still a number.
LEAST_WEIGHT = 1e-100
#: Below this total, the least weights could count, and the level has to be set anew.
LEAST_TOTAL = 1e-60
#: A weight can exceed its bound by this factor through rounding. More would bias the draws.
ROUNDING = 1 + 1e-6


def empty_trees(n_trees: tuple[int, ...], n_nodes: int) -> Array:
    """Return trees in which no node has a weight."""
    return np.zeros((*n_trees, 2 << max(n_nodes - 1, 1).bit_length()))


@inline_kernel
def weight_in(tree: Array, j: int) -> float:
    """Return that of node `j`."""
    return tree[len(tree) // 2 + j]


@inline_kernel
def set_weight(tree: Array, j: int, weight: float) -> None:
    """Give node `j` a weight. The sums are made anew, so that a huge weight leaves no trace."""
    node = len(tree) // 2 + j
    while node:
        tree[node] = weight
        weight += tree[node ^ 1]
        node >>= 1


@inline_kernel
def set_weights(tree: Array, nodes: Array, weights: Array, n: int) -> None:
    """Give the first `n` of some `nodes` their `weights`."""
    leaves = len(tree) // 2
    # A single change visits about so many sums.
    are_few = 16 * n < leaves
    for place in range(n):
        if are_few and tree[leaves + nodes[place]] != weights[place]:
            set_weight(tree, nodes[place], weights[place])
        tree[leaves + nodes[place]] = weights[place]
    for node in range(0 if are_few else leaves - 1, 0, -1):
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@inline_kernel
def descend(tree: Array, u: float) -> int:
    """Return the node at which the running total of the weights passes `u`."""
    node, leaves = 1, len(tree) // 2
    while node < leaves:
        node *= 2
        if u >= tree[node] and tree[node + 1] > 0:
            u, node = u - tree[node], node + 1
    return node - leaves


@inline_kernel
def first_above(running: Array, n: int, u: float) -> int:
    """Return the first of `n` running totals that is above `u`, or else the last."""
    low, high = 0, n - 1
    while low < high:
        middle = (low + high) >> 1
        if running[middle] > u:
            high = middle
        else:
            low = middle + 1
    return low


@inline_kernel
def highest(logs: Array, n: int) -> float:
    """Return the largest of `n` values. NaN counts as infinite."""
    largest, is_bad = -np.inf, False
    for place in range(n):
        largest, is_bad = max(largest, logs[place]), is_bad | (logs[place] != logs[place])
    return np.inf if is_bad else largest


@loop_kernel
def to_weights(logs: Array, n: int, level: float) -> None:
    """Turn `n` logs into weights, relative to a `level`."""
    for place in range(n):
        log = logs[place]
        weight = max(exp(log - level), LEAST_WEIGHT)
        logs[place] = weight if log > -np.inf else 0.0
