"""Features of the order of edges: participation shifts, and ranks by recency."""

import ast
from functools import partial

import numpy as np

from netchoice._types import Array
from netchoice.features.definitions import Feature, itself
from netchoice.features.graph import RANK
from netchoice.features.layers import Edges
from netchoice.features.statistics import InLastEdge, TotalEdges, Walk
from netchoice.network import TemporalNetwork

#: Gibson (2003), "Participation shifts: order and differentiation in group conversation", has all
#: but the last, a plain repeat. His others have a remark to the whole group, which is no edge.
SHIFTS = ("AB-BA", "AB-BY", "AB-XA", "AB-XB", "AB-XY", "AB-AY", "AB-AB")


def rank_recency(call: ast.Call, network: TemporalNetwork) -> Feature:
    """1 / the candidate's rank among those that the chooser last wrote to, or heard from."""
    directions = {"rank_recency(repeat)": "out", "rank_recency(reciprocal)": "in"}
    if (text := ast.unparse(call)) not in directions:
        raise ValueError(f"In place of {text}, write {' or '.join(directions)}.")
    return Feature(itself, (Walk((Edges(directions[text], RANK),)),))


def shift(call: ast.Call, network: TemporalNetwork) -> Feature:
    """1 if the chooser and the candidate have the parts that a shift gives them."""
    text, line = ast.unparse(call), network.past.timeline
    name = next((own for own in SHIFTS if text.upper() == f"SHIFT({own!r})"), None)
    if name is None:
        raise ValueError(f"{text} is no participation shift. Name one of {', '.join(SHIFTS)}.")
    if not line.directed or network.origin.outside:
        raise ValueError(f"{text} needs a directed network, with a source for each edge.")
    if (tied := np.flatnonzero(np.diff(line.step) == 0)).size:
        raise ValueError(
            f"{text} needs one previous edge, but with ties={network.origin.ties!r} several are "
            f"simultaneous, first at time {network.step_times[line.step[tied[0]]]}. Make the "
            "network with ties='ordered' if its rows are in their true order, or else 'random'."
        )
    ends = [InLastEdge(way, chooser=chooser) for chooser in (True, False) for way in ("out", "in")]
    return Feature(partial(_has_parts, name[3], name[4]), (*ends, TotalEdges(cap=1)))


def _has_parts(choosers: str, candidates: str, *values: Array) -> Array:
    """`values` say whether the chooser is A and B, the candidate likewise, and there is an edge."""

    def plays(part: str, is_a: Array, is_b: Array) -> Array:
        return {"A": is_a, "B": is_b}.get(part, values[4] - is_a - is_b)

    return (plays(choosers, *values[:2]) * plays(candidates, *values[2:4]) > 0).astype(np.int64)
