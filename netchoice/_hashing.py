"""A hash table that numbers the distinct rows of floats in `keys`, for kernels."""

import numpy as np

from netchoice._arrays import grown
from netchoice._kernel import allocator, inline_kernel
from netchoice._types import Array


@inline_kernel
def slot_of(slots: Array, keys: Array, width: int, row: int) -> int:
    """Where row `row` of `keys` stands, or would stand, in the hash table `slots`."""
    first, mask = np.uint64(row * width), np.uint64(len(slots) - 1)
    code = np.uint64(0)
    for q in range(first, first + np.uint64(width)):
        code = (code ^ np.float64(keys[q]).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        code ^= code >> np.uint64(32)
    slot = (code * np.uint64(0xD6E8FEB86659FD93)) >> np.uint64(32) & mask
    while slots[slot] >= 0:
        held, same = np.uint64(slots[slot] * width), True
        for q in range(np.uint64(width)):
            same &= keys[held + np.uint64(q)] == keys[first + np.uint64(q)]
        if same:
            break
        slot = (slot + np.uint64(1)) & mask
    return slot  # type: ignore[return-value]


@inline_kernel
def _place_all(slots: Array, keys: Array, width: int, n: int) -> None:
    for row in range(n):
        slots[slot_of(slots, keys, width, row)] = row


@allocator
def with_room(slots: Array, keys: Array, width: int, n: int, more: int) -> tuple[Array, Array]:
    """A hash table of the first `n` rows of `keys`, with room for `more`."""
    size = len(slots)
    while size < 8 * n + 2 * more:
        size *= 2
    if size > len(slots):
        slots = np.full(size, -1, np.int32)
        _place_all(slots, keys, width, n)
    return slots, grown(keys, (n + more + 1) * width)


@inline_kernel
def has_room(slots: Array, keys: Array, width: int, n: int, more: int) -> bool:
    """Whether `with_room` would change nothing."""
    return 8 * n + 2 * more <= len(slots) and (n + more + 1) * width <= len(keys)
