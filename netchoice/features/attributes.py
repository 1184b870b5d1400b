"""The columns of the node tables, in the order of the nodes' numbers."""

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.network import TemporalNetwork


def holds_lists(column: pd.Series) -> bool:
    """Whether a node column holds lists of items."""
    return column.dtype == object and any(map(pd.api.types.is_list_like, column))


def side(network: TemporalNetwork, chooser: bool) -> slice:
    """The numbers of the choosers, or of the nodes that can be chosen."""
    line = network.timeline
    if chooser and network.bipartite:
        return slice(line.n_targets, line.n_nodes)
    return slice(0, line.n_targets)


def both_sides(network: TemporalNetwork, column: str) -> pd.Series:
    """A column for the nodes of both sides."""
    tables = [network.nodes, network.source_nodes] if network.bipartite else [network.nodes]
    return pd.concat([table[column].astype(object) for table in tables], ignore_index=True)


def groups(network: TemporalNetwork, column: str) -> tuple[Array, Array]:
    """Each node's value as a number (-1 if missing), and whether its group is large.

    A small group is cheapest to visit member by member, and a large one by taking its choosers
    together. The two costs meet near the square root of the number of nodes.
    """
    group, values = pd.factorize(both_sides(network, column))
    n = network.timeline.n_targets
    size = np.bincount(group[:n] + 1, minlength=len(values) + 1)[group + 1]
    return group, (group >= 0) & (size > np.sqrt(n))


def changes_of(network: TemporalNetwork, column: str) -> pd.Series | None:
    """A column's later values, by their row among the network's changes; None if it has none."""
    changes = network.changes
    if changes is None or column not in changes:
        return None
    return changes[column].reset_index(drop=True).dropna()
