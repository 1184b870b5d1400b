"""Which edges of a network are modelled as choices, and a count of the others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.expression import Expression


@dataclass(frozen=True)
class Selection:
    """The modelled `edges`, as positions in the timeline, and the rest counted by reason."""

    edges: Array
    dropped: dict[str, int]

    def keep(self, mask: Array, reason: str) -> Selection:
        """The selection without the edges where `mask` is false."""
        lost = len(mask) - int(mask.sum())
        dropped = {**self.dropped, reason: self.dropped.get(reason, 0) + lost}
        return Selection(self.edges[mask], dropped if lost else self.dropped)


def select_choices(
    catalogue: Catalogue, among: Expression | None = None, start: Any = None, stop: Any = None
) -> Selection:
    """The choices with ``start <= time < stop`` whose target meets the condition `among`."""
    network = catalogue.network.for_choice("target")
    line = network.timeline
    dropped = {reason: count for reason, count in network.dropped.items() if count}
    selection = Selection(np.flatnonzero(line.is_choice), dropped)
    if start is not None:
        in_time = line.step[selection.edges] >= network.locate(start)[0]
        selection = selection.keep(in_time, "before start")
    if stop is not None:
        in_time = line.step[selection.edges] < network.locate(stop)[0]
        selection = selection.keep(in_time, "at or after stop")
    if among is not None and len(edges := selection.edges):
        chosen = FeatureEvaluator(catalogue, among.columns).of_edges(edges)
        selection = selection.keep(among.holds(chosen, len(edges)), f"not among {among.code}")
    if not len(selection.edges):
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in selection.dropped.items())
        raise ValueError(f"No choice is left to model. Edges not modelled: {reasons}.")
    return selection
