"""Array helpers that every layer shares."""

import numpy as np

from netchoice._kernel import AHEAD, allocator, kernel, prefetch
from netchoice._types import Array


@kernel
def _count_and_place(key: Array, begin: Array, order: Array) -> None:
    # Counted two places on, the next free place of each key ends up as the next key's first.
    for k in key:
        begin[k + 2] += 1
    for k in range(2, len(begin)):
        begin[k] += begin[k - 1]
    for item, k in enumerate(key):
        if item + 2 * AHEAD < len(key):
            prefetch(begin, key[item + 2 * AHEAD] + 1)
            prefetch(order, begin[key[item + AHEAD] + 1])
        order[begin[k + 1]] = item
        begin[k + 1] += 1


@allocator
def group_order(key: Array, n_keys: int) -> tuple[Array, Array]:
    """A stable counting sort: where each key begins, and the order of the items."""
    begin, order = np.zeros(n_keys + 2, np.int64), np.empty(len(key), np.int32)
    _count_and_place(key, begin, order)
    return begin[:-1], order


@kernel
def gather(array: Array, order: Array, out: Array) -> None:
    """Put ``array[order]`` in `out`, with no copy on the way."""
    for i in range(len(order)):
        out[i] = array[np.uint32(order[i])]


@kernel
def _copy(array: Array, out: Array) -> None:
    for i in range(len(array)):
        out[i] = array[i]


@allocator
def grown(array: Array, size: int) -> Array:
    """`array` with room for `size` items."""
    if size <= len(array):
        return array
    larger = np.empty(max(size, 2 * len(array)), array.dtype)
    _copy(array, larger)
    return larger


def thin(n: int, at_most: int) -> Array:
    """Up to `at_most` of the positions below `n`, evenly spread."""
    return np.unique(np.linspace(0, n - 1, min(n, at_most)).astype(np.int64))


def cut(items: Array, work: Array, limit: float) -> list[Array]:
    """Split `items` into runs of about equal size, given the running total of their `work`."""
    n_runs = int(np.ceil(work[-1] / limit))
    if n_runs <= 1:
        return [items]
    # An even number keeps two cores busy to the end.
    n_runs += n_runs % 2
    ends = np.searchsorted(work, np.arange(1, n_runs) * work[-1] / n_runs, side="right")
    return [run for run in np.split(items, ends) if len(run)]


def aligned(n_rows: int, width: int) -> Array:
    """Zeros in rows that each begin a line of the cache, so that no vector straddles two."""
    # An odd number of lines in a row keeps the rows from competing for the same places in it.
    width = (-(-width // 8) | 1) * 8
    memory = np.zeros(n_rows * width + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][: n_rows * width].reshape(n_rows, width)


def ranges(first: Array, length: Array) -> tuple[Array, Array]:
    """Runs of `length` numbers from `first` on, laid end to end: each one's run, and the number."""
    run = np.repeat(np.arange(len(length)), length)
    return run, np.arange(len(run)) + (first - np.cumsum(length) + length)[run]


def keeps_whole(way: Array, units: Array | None) -> bool:
    """Whether the choices of each unit, such as a list, all lie in one cluster of a `way`."""
    if units is None:
        return True
    cluster_of = np.empty(units.max() + 1, way.dtype)
    cluster_of[units] = way
    return bool((cluster_of[units] == way).all())


def count_up_to(values: Array, limits: Array) -> Array:
    """Count the `values` that are at most each of the `limits`. All are integers from 0 on."""
    last = int(limits.max(initial=0))
    return np.bincount(values[values <= last], minlength=last + 1).cumsum(dtype=np.int32)[limits]
