"""How a node's statistic changes when one of its links comes or goes.

A fit replays the whole record with these rules, and a simulation applies them as it draws.

A total of links that have weights, fade and end is kept without ever subtracting. Taking a link's
worth back out of a running sum leaves rounding of the size of that link, which can be far more than
all that remain. So the links of a node form a balanced tree, in which each holds the total of its
branch, and a change is added up again from there to the root.
"""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel
from netchoice._types import Array

LEFT, RIGHT, PARENT = range(3)
WEIGHT, MADE, TOTAL, AS_OF = range(4)


#: What a statistic keeps of a node's edges.
NUMBER, LATEST_TIME, PARTNERS, LAST_EDGE = range(4)


class LinkTrees(NamedTuple):
    """A row for each link: its `kin` in the tree, or -1, and its `numbers`; see the constants."""

    kin: Array
    numbers: Array


def empty_trees(n_links: int) -> LinkTrees:
    """Room for so many links."""
    return LinkTrees(np.full((n_links, 3), -1, np.int64), np.zeros((n_links, 4)))


@inline_kernel
def add_link(totals: LinkTrees, root: int, link: int, weight: float, made: float) -> int:
    """Hang `link` in the tree at `root`, which is -1 if there is none yet, and return its root."""
    kin, numbers = totals
    numbers[link, WEIGHT], numbers[link, MADE] = weight, made
    parent, below = -1, root
    while below >= 0:
        # The two branches take turns, which keeps them equally deep.
        kin[below, LEFT], kin[below, RIGHT] = kin[below, RIGHT], kin[below, LEFT]
        parent, below = below, kin[below, LEFT]
    if parent < 0:
        return link
    kin[parent, LEFT], kin[link, PARENT] = link, parent
    return root


@inline_kernel
def total_after(totals: LinkTrees, link: int, counts: bool, rate: float, now: float) -> float:
    """The total of a tree as of `now`, once `link` has come, so that it `counts`, or has gone."""
    kin, numbers = totals
    numbers[link, WEIGHT] *= counts
    total = 0.0
    while link >= 0:
        total = numbers[link, WEIGHT] * np.exp2(-rate * (now - numbers[link, MADE]))
        for side in range(PARENT):
            child = kin[link, side]
            if child >= 0:
                total += numbers[child, TOTAL] * np.exp2(-rate * (now - numbers[child, AS_OF]))
        numbers[link, TOTAL], numbers[link, AS_OF] = total, now
        link = kin[link, PARENT]
    return total


@inline_kernel
def latest_link(top: int, below: Array, is_counted: Array, link: int, comes: bool) -> int:
    """Note that a `link` comes or goes, and return the node's latest link that counts, or -1.

    The node's links form a stack: `top` is the latest, and each lies on the link `below` it. Say
    links 0, 1 and 2 come. When 1 goes, the top stays 2. When 2 goes too, the top falls to 0.
    """
    is_counted[link] = comes
    if comes:
        below[link], top = top, link
    while top >= 0 and not is_counted[top]:
        top = below[top]
    return top


@inline_kernel
def weighted_total(
    totals: LinkTrees,
    root: int,
    last: float,
    link: int,
    comes: bool,
    weight: float,
    made: float,
    rate: float,
) -> tuple[float, int, float]:
    """Note that a `link` comes or goes, and return the node's total, `root` and `last` time.

    The total is that at the time of the node's last link, and it halves `rate` times a tick. Say
    that rate is 1, and links of weight 1 come at the times 0 and 2. The total is then 1.25.
    """
    if comes:
        root, last = add_link(totals, root, link, weight, made), made
    return total_after(totals, link, comes, rate, last), root, last
