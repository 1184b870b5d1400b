"""Array helpers that kernels of every layer share."""

from __future__ import annotations

import numpy as np

from netchoice._kernel import kernel
from netchoice._types import Array


@kernel
def group_order(key: Array, n_keys: int) -> tuple[Array, Array]:
    """A stable counting sort: where each key begins, and the order of the items."""
    begin = np.zeros(n_keys + 1, np.int64)
    for k in key:
        begin[k + 1] += 1
    for k in range(n_keys):
        begin[k + 1] += begin[k]
    free = begin.copy()
    order = np.empty(len(key), np.int32)
    for item, k in enumerate(key):
        order[free[k]] = item
        free[k] += 1
    return begin, order


@kernel
def grown(array: Array, size: int) -> Array:
    """`array` with room for `size` items."""
    if size <= len(array):
        return array
    larger = np.empty(max(size, 2 * len(array)), array.dtype)
    for i in range(len(array)):
        larger[i] = array[i]
    return larger
