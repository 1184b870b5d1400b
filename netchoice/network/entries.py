"""How and when the nodes without an arrival time came to be seen.

Such a node is first seen with its first edge. A fit node is seen early, and by being chosen, so its
entry says something of its fitness: the problem of initial conditions. See Wooldridge, "Simple
solutions to the initial conditions problem in dynamic, nonlinear panel data models with unobserved
heterogeneity".
"""

from __future__ import annotations

import json

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.network.base import Network

#: Unless so many nodes entered by being chosen, unseen nodes were hardly on offer, and the time of
#: an entry says nothing of fitness.
FEWEST_CHOSEN = 10


def entries_of(network: Network, edges: Array) -> pd.DataFrame | None:
    """The entries that bear on the choices `edges`; None if entries say nothing of fitness.

    The frame has a row for each node without an arrival. ``links`` counts the events that chose
    the node before it was a candidate. ``rank`` is the share of such nodes that entered before it.
    Only entries up to the last of the choices count toward that, so later ones have the rank 1,
    and are not ``in_time``. ``beside_arrivals`` says whether other nodes do have an arrival.
    """
    line = network.timeline
    unknown = np.flatnonzero(~network._has_arrival[: line.n_targets])
    if network.kind.ends_edges or not len(unknown):
        return None
    early = line.step < line.entry[line.target]
    links = np.bincount(line.target[early], minlength=line.n_targets)[unknown]
    in_time, birth = line.entry[unknown] <= line.step[edges[-1]], line.birth[unknown]
    if np.count_nonzero(links[in_time]) < FEWEST_CHOSEN:
        return None
    before = np.searchsorted(birth[in_time], birth, "left")
    until = np.searchsorted(birth[in_time], birth, "right")
    columns = {"links": links, "rank": (before + until) / 2 / in_time.sum(), "in_time": in_time}
    columns["beside_arrivals"] = np.full(len(links), line.n_targets > len(unknown))
    return pd.DataFrame(columns, network.nodes.index[unknown])


def as_text(entries: pd.DataFrame | None) -> str | None:
    """The entries for the record of a table. pandas copies that record often, but shares text."""
    if entries is None:
        return None
    columns = {name: column.tolist() for name, column in entries.items()}
    return json.dumps({"id": list(map(str, entries.index.tolist())), **columns})


def from_text(text: str | None) -> pd.DataFrame | None:
    """The inverse of `as_text`, with the ids as text."""
    return None if text is None else pd.DataFrame(json.loads(text)).set_index("id")
