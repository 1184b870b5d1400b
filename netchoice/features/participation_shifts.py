"""Features of the order of edges: participation shifts, and ranks by recency."""

import ast
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.features.definitions import Feature, itself
from netchoice.features.graph import EACH, RANK
from netchoice.features.layers import Edges, Memory
from netchoice.features.statistics import InLastEdge, TotalEdges, Walk
from netchoice.network import TemporalNetwork

_FROM_A, _FROM_B = InLastEdge("out", chooser=True), InLastEdge("in", chooser=True)
_TO_A, _TO_B = InLastEdge("out"), InLastEdge("in")
_AB, _BA = (Walk((Edges(way, EACH, Memory(last=True)),)) for way in ("out", "in"))

#: Each shift as a sum of indicators with signs, in which only a walk joins the two ends.
_AS_SUMS: dict[str, list[tuple[int, Any]]] = {
    "AB-BA": [(1, _BA)],
    "AB-BY": [(1, _FROM_B), (-1, _BA)],
    "AB-XA": [(1, _TO_A), (-1, _BA)],
    "AB-XB": [(1, _TO_B), (-1, _AB)],
    "AB-XY": [(1, TotalEdges(cap=1)), (1, _AB), (1, _BA)]
    + [(-1, end) for end in (_FROM_A, _FROM_B, _TO_A, _TO_B)],
    "AB-AY": [(1, _FROM_A), (-1, _AB)],
    "AB-AB": [(1, _AB)],
}

#: Gibson (2003), "Participation shifts: order and differentiation in group conversation", has all
#: but the last, a plain repeat. His others have a remark to the whole group, which is no edge.
SHIFTS = tuple(_AS_SUMS)


def rank_recency(call: ast.Call, network: TemporalNetwork) -> Feature:
    """1 / the candidate's rank among those that the chooser last wrote to, or heard from."""
    directions = {"rank_recency(repeat)": "out", "rank_recency(reciprocal)": "in"}
    if (text := ast.unparse(call)) not in directions:
        raise ValueError(f"In place of {text}, write {' or '.join(directions)}.")
    return Feature(itself, (Walk((Edges(directions[text], RANK),)),))


def shift(call: ast.Call, network: TemporalNetwork) -> Feature:
    """1 if the chooser and the candidate have the parts that a shift gives them."""
    text, line = ast.unparse(call), network.past.timeline
    name = next((shift for shift in SHIFTS if text.upper() == f"SHIFT({shift!r})"), None)
    if name is None:
        raise ValueError(f"{text} is no participation shift. Name one of {', '.join(SHIFTS)}.")
    if not line.directed or network.origin.outside:
        raise ValueError(f"{text} needs a directed network, with a source for each edge.")
    group = line.edge_groups
    tied = pd.Index(group * np.int64(len(line.time)) + line.step).duplicated() & (group >= 0)
    if tied.any():
        raise ValueError(
            f"{text} needs one previous edge, but with ties={network.origin.ties!r} several are "
            f"simultaneous, first at time {network.past.step_times[line.step[tied.argmax()]]}. "
            "Make the network with ties='ordered' if its rows are in their true order, or else "
            "ties='random'."
        )
    signs, needs = zip(*_AS_SUMS[name], strict=True)
    return Feature(partial(_signed_sum, signs), needs, is_linear=True)


def _signed_sum(signs: tuple[int, ...], *values: Array) -> Array:
    terms = (sign * count for sign, count in zip(signs, values, strict=True))
    return reduce(add, terms).astype(np.int64)
