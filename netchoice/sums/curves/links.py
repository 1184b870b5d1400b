"""The integral, over some links, of the product of a source's, a target's and a cell's curve.

Links and vertices are those of `sums.pairs.sweep`. A link's time is cut wherever one of its three
curves begins a new piece. A fourth curve, the *measure*, is the same for all links. It is what the
terms in time alone add to a rate, or a weight for each choice. Its whole pieces are taken together,
as the intervals of a tree, so that it costs a link little however many pieces it has.
"""

from typing import NamedTuple

from netchoice._kernel import load, loop_kernel, repeated, store
from netchoice._types import Array
from netchoice.sums.curves.polynomials import (
    POINT_WEIGHTS,
    CurveSet,
    add_power_sums,
    interval,
    longest_interval,
    places,
    value_at,
)
from netchoice.sums.pairs.links import LinkSpans
from netchoice.sums.pairs.products import CELL, MOMENT
from netchoice.sums.risk_sets import SOURCE, TARGET


class Product(NamedTuple):
    """What to sum. Sum d multiplies the entries ``entry[:, d]`` of the two ends and the cell.

    Those lie among the first `width` of each. The product is taken without the curve that it is
    summed `by`: an end, or at `MOMENT` the measure. Each piece of that curve gets the integrals of
    the product times the first `n_powers` of its place. `rules` are the tree of the measure.
    """

    entry: Array
    width: Array
    by: int
    n_powers: int
    rules: Array


@loop_kernel
def _piece_after(curves: CurveSet, piece: int, end: int, now: float) -> int:
    """Return the first of the pieces from `piece` to `end` that stops after `now`."""
    stop, stride = curves.pieces.stop, 1
    # Strides double and then halve, since that piece is mostly the next.
    while piece + stride <= end and stop[piece + stride - 1] <= now:
        piece, stride = piece + stride, 2 * stride
    while stride > 1:
        stride //= 2
        if piece + stride <= end and stop[piece + stride - 1] <= now:
            piece += stride
    return piece


@loop_kernel
def _evaluate(
    curves: CurveSet, piece: int, first: float, last: float, width: int, out: Array
) -> Array:
    """Put the first entries of a `piece` at the points of a stretch in `out`; return the places."""
    place = places(curves.pieces.first[piece], curves.pieces.last[piece], first, last)
    coefficients = curves.coefficients[piece]
    for e in range(width):
        store(out[e], value_at(coefficients[e], place))
    return place


@loop_kernel
def integrate(
    links: LinkSpans,
    sources: CurveSet,
    targets: CurveSet,
    cells: CurveSet,
    measure: CurveSet,
    product: Product,
    values: Array,
    out: Array,
) -> None:
    """Add the integrals of a `product` to `out`. `values` is work space for the curves.

    By the measure, whole intervals get their share as values in the `rules`, to be passed down.
    """
    entry, width, by, n_powers, rules = product
    leaves, n_leaves = measure.pieces, len(measure.pieces.start)
    of_source, of_target, of_cell = values[SOURCE], values[TARGET], values[CELL]
    for link in range(len(links.start)):
        i, j, cell = links.source[link], links.target[link], links.cell[link]
        a, a_end = sources.begin[i], sources.begin[i + 1]
        b, b_end = targets.begin[j], targets.begin[j + 1]
        c, c_end = cells.begin[cell], cells.begin[cell + 1]
        now, leaf = links.start[link], 0
        while now < links.stop[link]:
            a, b = _piece_after(sources, a, a_end, now), _piece_after(targets, b, b_end, now)
            c, leaf = _piece_after(cells, c, c_end, now), _piece_after(measure, leaf, n_leaves, now)
            if a == a_end or b == b_end or c == c_end or leaf == n_leaves:
                break
            begun = max(sources.pieces.start[a], targets.pieces.start[b], cells.pieces.start[c])
            if now < max(begun, leaves.start[leaf]):
                now = max(begun, leaves.start[leaf])
                continue
            stop = min(sources.pieces.stop[a], targets.pieces.stop[b], cells.pieces.stop[c])
            stop, size = min(stop, links.stop[link]), 1
            if now == leaves.start[leaf]:
                size = longest_interval(leaves, leaf, n_leaves, stop)
            final = leaf + size - 1
            is_whole = now == leaves.start[leaf] and stop >= leaves.stop[final]
            stop = min(stop, leaves.stop[final])
            first = leaves.first[leaf] + (now - leaves.start[leaf])
            last = leaves.last[final] - (leaves.stop[final] - stop)

            in_source = _evaluate(sources, a, first, last, width[SOURCE], of_source)
            in_target = _evaluate(targets, b, first, last, width[TARGET], of_target)
            _evaluate(cells, c, first, last, width[CELL], of_cell)
            in_leaf = places(leaves.first[leaf], leaves.last[leaf], first, last)
            weight, rule = load(POINT_WEIGHTS) * repeated(stop - now), rules[interval(leaf, size)]
            # For a plain integral, a part of a leaf may stand for the whole, by its share.
            share, now = repeated((stop - now) / (leaves.stop[final] - leaves.start[leaf])), stop
            if by == MOMENT:
                for d in range(len(rule)):
                    ends = load(of_source[entry[SOURCE, d]]) * load(of_target[entry[TARGET, d]])
                    term = ends * load(of_cell[entry[CELL, d]])
                    if is_whole or n_powers == 1:
                        store(rule[d], load(rule[d]) + term * share)
                    else:
                        add_power_sums(term * weight, in_leaf, n_powers, out[leaf, d])
                continue
            weight = weight * value_at(measure.coefficients[leaf, 0], in_leaf)
            weight = load(rule[0]) if is_whole else weight
            place, sums = (in_source, out[a]) if by == SOURCE else (in_target, out[b])
            for d in range(len(sums)):
                term = load(values[1 - by, entry[1 - by, d]]) * load(of_cell[entry[CELL, d]])
                add_power_sums(term * weight, place, n_powers, sums[d])
