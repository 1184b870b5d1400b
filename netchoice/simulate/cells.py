"""A hash table of weights by cell: a class of the model, and the raw statistics that it reads.

A row of the table holds a key and then two addends of the weight, of which fitness multiplies
the second. An empty row begins with -1.
"""

from __future__ import annotations

import numpy as np

from netchoice._kernel import inline_kernel, kernel
from netchoice._types import Array


@inline_kernel
def slot_of(table: Array, key: Array, bits: Array) -> int:
    """The row that holds `key`, or the empty one where it belongs. `bits` is a view of `key`."""
    code = np.uint64(0)
    for k in range(len(key)):
        code = (code ^ bits[k] ^ (bits[k] >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    mask = len(table) - 1
    slot = int(np.int64(code >> np.uint64(36))) & mask
    while table[slot, 0] >= 0:
        same = True
        for k in range(len(key)):
            same &= table[slot, k] == key[k]
        if same:
            break
        slot = (slot + 1) & mask
    return slot


@kernel
def _insert(table: Array, rows: Array) -> int:
    key, n_new = np.empty(table.shape[1] - 2), 0
    bits = key.view(np.uint64)
    for row in rows:
        for k in range(len(key)):
            key[k] = row[k]
        slot = slot_of(table, key, bits)
        n_new += table[slot, 0] < 0
        for k in range(len(row)):
            table[slot, k] = row[k]
    return n_new


class Cells:
    """The table, which grows as it fills and starts afresh beyond `limit` cells."""

    def __init__(self, width: int, limit: int) -> None:
        self.table, self.size, self.limit = np.full((1024, width + 2), -1.0), 0, limit

    def add(self, rows: Array) -> None:
        """Keep some rows."""
        if self.size > self.limit:
            self.table[:, 0], self.size = -1.0, 0
        if 3 * (self.size + len(rows)) > len(self.table):
            old = self.table[self.table[:, 0] >= 0]
            n_slots = 1 << (3 * (self.size + len(rows))).bit_length()
            self.table = np.full((n_slots, self.table.shape[1]), -1.0)
            _insert(self.table, old)
        self.size += _insert(self.table, np.ascontiguousarray(rows))
