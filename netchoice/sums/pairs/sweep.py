"""Sums over pairs whose weight is a product: of the source, of the target and of their cell.

A *vertex* is a node or, after the nodes, all the nodes of one kind together. A *link* joins a
vertex of the sources to one of the targets. Each has a vector: its weight, times 1, times each of
its terms, and times each product of two. The total over the links is kept up to date, so that a
change of one node costs only a visit to its links.

Say that sources 1 and 2 weigh 2 and 3, that targets 3 and 4 weigh 5 and 7, and that only the pair
(1, 3) has met, which multiplies its weight by 4. One link joins all sources to all targets, and
gives (2 + 3)(5 + 7) = 60. A second joins node 1 to node 3, with the excess 4 - 1, and gives
2 * 5 * 3 = 30. So Z is 90. If node 1 then gains 1, its two links add 1 * 12 + 1 * 5 * 3 = 27.
"""

from typing import NamedTuple

import numpy as np

from netchoice._kernel import inline_kernel, kernel, loop_kernel
from netchoice._types import Array

#: A running sum is made afresh once it is this many times smaller than what has passed through it.
#: So its rounding stays below about 1e-13.
MOST_ROUNDING = 1e3

#: But only after this many changes for each vertex, since that visits them all. Until then the size
#: that is reported says how much has been lost.
CHANGES_BETWEEN = 0.25

#: The vectors of vertices come in blocks of so many numbers.
BLOCK = 4


class PairLinks(NamedTuple):
    """The links and what happens to them. The first axis of a matrix is the end: source or target.

    Vertex v has the places ``begin[end, v]`` to ``begin[end, v + 1]``, each with its `other` end.
    A link has a `place` at each end. Before moment m, the rows ``node_begin[m]`` to
    ``node_begin[m + 1]`` of `nodes` give a node at an end its row of vectors and its kind, which is
    -1 if it is absent. Likewise `changes` give a link its cell, which is 0 for none. After the
    last moment, all nodes leave.
    """

    begin: Array
    other: Array
    place: Array
    node_begin: Array
    nodes: Array
    change_begin: Array
    changes: Array


class Factors(NamedTuple):
    """The vectors of the nodes' rows at each end, those of the `cells`, and the factors `by_node`.

    Sum d multiplies the entries ``entry[:, d]`` of the three. The last sum is that of the sizes of
    all that was added and subtracted. A node has a factor for each entry of its vector.
    """

    ends: Array
    cells: Array
    entry: Array
    by_node: Array


class SweepState(NamedTuple):
    """Work space: each place's `cell`, each node's `kind` and each vertex's `vector` and so on."""

    cell: Array
    kind: Array
    vector: Array
    lag: Array
    n_members: Array
    wear: Array
    sums: Array
    listed: Array
    is_listed: Array
    change: Array


def new_state(links: PairLinks, factors: Factors) -> SweepState:
    """That before the first moment."""
    n_vertices, width, n_cells = links.begin.shape[1] - 1, factors.ends.shape[2], len(factors.cells)
    return SweepState(
        np.zeros(links.other.shape, np.uint32),
        np.full(factors.by_node.shape[:2], -1, np.int32),
        *np.zeros((2, 2, n_vertices, width)),
        *np.zeros((2, 2, n_vertices)),
        np.zeros((n_cells, width)),  # type: ignore[call-arg]
        np.empty(n_cells + 1, np.uint32),
        np.zeros(n_cells, np.uint8),
        np.zeros((4, width)),
    )


@loop_kernel
def _add(
    links: PairLinks,
    factors: Factors,
    state: SweepState,
    end: int,
    v: int,
    of_end: Array,
    others: Array,
    out: Array,
) -> None:
    """Add to `out` the sums over the links of vertex `v`, if it had the vector `of_end`."""
    sums, listed, is_listed, entry = state.sums, state.listed, state.is_listed, factors.entry
    cell, other, vector, n = state.cell[end], links.other[end], others[1 - end], 0
    low, high = np.uint64(links.begin[end, v]), np.uint64(links.begin[end, v + 1])
    for q in range(np.uint64(0), np.uint64(sums.shape[1]), np.uint64(BLOCK)):
        for place in range(low, high):
            c, w = cell[place], other[place]
            if not is_listed[c]:
                listed[n], is_listed[c], n = c, 1, n + 1
            for b in range(np.uint64(BLOCK)):
                sums[c, q + b] += vector[w, q + b]
    for c in listed[:n]:
        for d in range(entry.shape[1] if c else 0):
            out[d] += (
                of_end[entry[end, d]] * sums[c, entry[1 - end, d]] * factors.cells[c, entry[2, d]]
            )
        for q in range(sums.shape[1]):
            sums[c, q] = 0.0
        is_listed[c] = 0


@inline_kernel
def _afresh(links: PairLinks, factors: Factors, state: SweepState, total: Array) -> None:
    kind, vector, n_nodes = state.kind, state.vector, state.kind.shape[1]
    for end in range(2):
        for v in range(n_nodes, vector.shape[1]):
            state.wear[end, v] = 0.0
            for q in range(vector.shape[2]):
                vector[end, v, q] = 0.0
        for node in range(n_nodes):
            for q in range(vector.shape[2] if kind[end, node] >= 0 else 0):
                vector[end, n_nodes + kind[end, node], q] += vector[end, node, q]
    for d in range(len(total)):
        total[d] = 0.0
    for v in range(vector.shape[1]):
        _add(links, factors, state, 0, v, vector[0, v], vector, total)


@kernel
def sweep(
    links: PairLinks,
    factors: Factors,
    state: SweepState,
    by: int,
    length: Array,
    total: Array,
    out: Array,
) -> None:
    """Fill `out` with the sums at each moment or, unless `by` is -1, for each node at that end.

    Those are over all moments, each times its `length`. Summed by parts, they are minus each change
    in a node's vector, times its partners' total by then: ``lag + elapsed * vector``.
    """
    cell, kind, vector, lag, n_members, wear = state[:6]
    old, new, change, scaled = state.change[0], state.change[1], state.change[2], state.change[3]
    entry, n_nodes, width = factors.entry, kind.shape[1], vector.shape[2]
    elapsed = passed = worn = rested = 0.0
    for m in range(len(links.node_begin) - 1 - (by < 0)):
        rested += links.node_begin[m + 1] - links.node_begin[m] + 1
        for e in range(links.node_begin[m], links.node_begin[m + 1]):
            end = links.nodes[e, 0]
            node = links.nodes[e, 1]
            row = links.nodes[e, 2]
            joins = links.nodes[e, 3]
            leaves, kind[end, node] = kind[end, node], joins
            for q in range(width):
                old[q] = vector[end, node, q]
                new[q] = (
                    factors.ends[end, row, q] * factors.by_node[end, node, q] if joins >= 0 else 0.0
                )
            # The node itself, the kind that it leaves, and the one that it joins.
            for turn in range(3):
                if (turn == 1 and leaves < 0) or (turn == 2 and (joins < 0 or joins == leaves)):
                    continue
                v = node if turn == 0 else n_nodes + (leaves if turn == 1 else joins)
                goes, comes, before = turn < 2, turn != 1 or joins == leaves, total[-1]
                n_members[end, v] += int(comes) - int(goes)
                for q in range(width):
                    change[q] = comes * new[q] - goes * old[q]
                    lag[end, v, q] -= elapsed * change[q]
                    vector[end, v, q] += change[q]
                    if turn == 0 or n_members[end, v] == 0:
                        vector[end, v, q] = new[q] * (turn == 0)
                wear[end, v] = (wear[end, v] + vector[end, v, 0] ** 2) * (n_members[end, v] > 0)
                if turn and wear[end, v] > worn * vector[end, v, 0] ** 2:
                    worn = wear[end, v] / vector[end, v, 0] ** 2
                if by < 0 and m:
                    _add(links, factors, state, end, v, change, vector, total)
                    passed += before**2 + total[-1] ** 2
                elif by == end and m:
                    for q in range(width):
                        change[q], scaled[q] = -change[q], -elapsed * change[q]
                    _add(links, factors, state, end, v, change, lag, out[node])
                    _add(links, factors, state, end, v, scaled, vector, out[node])

        for e in range(links.change_begin[m], links.change_begin[m + 1]):
            link, c = links.changes[e, 0], links.changes[e, 1]
            first, second = links.place[0, link], links.place[1, link]
            i, j, was = links.other[1, second], links.other[0, first], cell[0, first]
            cell[0, first] = cell[1, second] = c
            for d in range(entry.shape[1] if m else 0):
                a, b = vector[0, i, entry[0, d]], vector[1, j, entry[1, d]]
                step = factors.cells[c, entry[2, d]] - factors.cells[was, entry[2, d]]
                if by < 0:
                    total[d] += a * b * step
                elif by == 0:
                    out[i, d] -= a * (lag[1, j, entry[1, d]] + elapsed * b) * step
                else:
                    out[j, d] -= b * (lag[0, i, entry[0, d]] + elapsed * a) * step
            passed += total[-1] ** 2

        if by >= 0:
            elapsed += length[m] if m < len(length) else 0.0
            continue
        lost = np.sqrt(passed + worn * total[-1] ** 2)
        if m == 0 or (
            not lost <= MOST_ROUNDING * total[-1] and rested > CHANGES_BETWEEN * vector.shape[1]
        ):
            _afresh(links, factors, state, total)
            passed = worn = rested = lost = 0.0
        for d in range(len(total)):
            out[m, d] = total[d]
        out[m, -1] = max(total[-1], lost / MOST_ROUNDING)
