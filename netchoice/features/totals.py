"""A node's total of links that have weights, fade and end, without ever subtracting.

Taking a link's worth back out of a running sum leaves rounding of the size of that link, which can
be far more than all that remain. So the links of a node form a balanced tree, in which each holds
the total of its branch, and a change is added up again from there to the root.
"""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel
from netchoice._types import Array

LEFT, RIGHT, PARENT = range(3)
WEIGHT, MADE, TOTAL, AS_OF = range(4)


class Totals(NamedTuple):
    """A row for each link: its `kin` in the tree, or -1, and its `numbers`; see the constants."""

    kin: Array
    numbers: Array


def no_totals(n_links: int) -> Totals:
    """Room for so many links."""
    return Totals(np.full((n_links, 3), -1, np.int64), np.zeros((n_links, 4)))


@inline_kernel
def add_link(totals: Totals, root: int, link: int, weight: float, made: float) -> int:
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
def total_after(totals: Totals, link: int, counts: bool, rate: float, now: float) -> float:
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
