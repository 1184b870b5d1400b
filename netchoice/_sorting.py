"""Sort and group rows by several keys, the first of which counts most."""

import numpy as np
from numpy.typing import NDArray

from netchoice._types import Array


def stable_order(*keys: Array) -> NDArray[np.intp]:
    """Return the order of the rows, keeping that of equal ones."""
    order = _argsort(keys[-1])
    for key in keys[-2::-1]:
        order = order[_argsort(key[order])]
    return order


def _argsort(key: Array) -> NDArray[np.intp]:
    bits = len(key).bit_length()
    if key.dtype.kind != "i" or int(key.max()) - int(key.min()) >= 1 << (63 - bits):
        return np.argsort(key, kind="stable")
    # numpy sorts ten times faster than it argsorts, so each key carries its own position.
    packed = key.astype(np.int64)
    packed -= key.min()
    packed <<= bits
    packed |= np.arange(len(key), dtype=np.int32)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def _runs(keys: tuple[Array, ...]) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return the order of the rows, and where in it a new run of equal rows starts."""
    order = stable_order(*keys)
    starts = np.zeros(len(order), dtype=bool)
    starts[0] = True
    for key in keys:
        key = key[order]
        starts[1:] |= key[1:] != key[:-1]
    return order, starts


def rank(*keys: Array) -> NDArray[np.int32]:
    """Number the distinct rows in their order."""
    order, starts = _runs(keys)
    ranks = np.empty(len(order), dtype=np.int32)
    ranks[order] = starts.cumsum(dtype=np.int32) - 1
    return ranks


def seen_before(*keys: Array) -> NDArray[np.bool_]:
    """Mark the rows that equal an earlier one."""
    order, starts = _runs(keys)
    seen = np.zeros(len(order), dtype=bool)
    seen[order[~starts]] = True
    return seen


def running_totals(key: Array, amount: Array) -> tuple[Array, Array]:
    """The keys at which the running total of whole amounts changes, in order; and the totals."""
    if not len(key):
        return key, amount
    order = stable_order(key)
    key, total = key[order], np.cumsum(amount[order])
    last = np.append(key[1:] != key[:-1], True)
    key, total = key[last], total[last]
    changes = np.diff(total, prepend=0) != 0
    return key[changes], total[changes]
