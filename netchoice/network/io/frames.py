"""Other libraries' tables as pandas frames, and which column of one holds the nodes' ids."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from netchoice._checks import needing
from netchoice.network.columns import find_column, fold, match_column

#: What a column of ids is called.
ID_NAMES = ("id", "node", "node_id")


def as_frame(table: Any) -> Any:
    """A polars or Arrow table as a pandas frame. Anything else stays as it is."""
    if isinstance(table, pd.DataFrame) or not hasattr(table, "to_pandas"):
        return table
    with needing("pyarrow", "parquet"):
        return table.to_pandas()


def has_index(table: pd.DataFrame) -> bool:
    """Whether a frame's index is more than the numbers of its rows."""
    return table.index.name is not None or not isinstance(table.index, pd.RangeIndex)


def as_node_table(table: Any, edges: pd.DataFrame, ends: list[Any], node_id: Hashable) -> Any:
    """A node table indexed by id, as a pandas frame is taken to be unless `node_id` is named."""
    frame = as_frame(table)
    if not isinstance(frame, pd.DataFrame) or (
        node_id is None and (frame is table or has_index(frame))
    ):
        return frame
    if node_id is not None and fold(frame.index.name) == fold(node_id):
        return frame
    return frame.set_index(id_column(frame, edges, ends, node_id, "the node table"))


def id_column(
    table: pd.DataFrame, edges: pd.DataFrame, ends: list[Any], node_id: Hashable, name: str
) -> Hashable:
    """The column `node_id`; or else the first, unless one called id fits the `ends` better."""
    if node_id is not None:
        return find_column(table, node_id, "node_id", name)
    first, *others = table.columns
    called = next((label for label in others if fold(label) in ID_NAMES), None)
    # Netzschleuder's edges refer to "index", beside which "id" is an attribute.
    if called is None or fold(first) in (*ID_NAMES, "index"):
        return first
    linked = {
        str(i)
        for end in ends
        if (c := match_column(edges, end)) is not None
        for i in edges[c].unique()
    }
    as_text = [table[label].astype(str) for label in (first, called)]
    of_first, of_called = (text.isin(linked).sum() * text.is_unique for text in as_text)
    if of_first == of_called > 0 and not as_text[0].equals(as_text[1]):
        raise ValueError(
            f"The columns {first!r} and {called!r} of {name} match the edges equally well. Say "
            f"which holds the ids: node_id={first!r} or node_id={called!r}."
        )
    return first if of_first >= of_called and as_text[0].is_unique else called
