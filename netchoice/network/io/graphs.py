"""Take a networkx graph apart into an edge table and node tables."""

from typing import Any

import pandas as pd


def check_graph(
    graph: Any, bipartite: bool, directed: bool | None, chooser: str | None, ties: str
) -> None:
    """Refuse options that need what a graph does not keep."""
    if not (graph.is_directed() or bipartite) and (directed or chooser == "source"):
        raise ValueError(
            "An undirected graph does not record which end of an edge is its source. Set "
            "chooser='newer', or pass a DiGraph with directed=False and chooser='source'."
        )
    if ties == "ordered":
        raise ValueError("A graph does not keep its edges in order, as ties='ordered' needs.")


def graph_tables(
    graph: Any, bipartite: bool
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame | None]:
    """Return the edges (ends first, then attributes), the nodes and, if bipartite, the choosers."""
    ends = [(u, v) for u, v, _ in graph.edges(data=True)]
    attributes = dict(graph.nodes(data=True))

    def table(ids: list[Any]) -> pd.DataFrame:
        index = pd.Index(ids, name="node", tupleize_cols=False)
        return _frame([attributes[i] for i in ids]).set_axis(index)

    choosers = set()
    if bipartite and graph.is_directed():
        choosers = {u for u, _ in ends}
    elif bipartite:
        # An undirected graph does not keep the order of an edge's ends.
        choosers = {i for i, data in attributes.items() if data.get("bipartite") == 0}
        ends = [(u, v) if u in choosers else (v, u) for u, v in ends]
    if bipartite and any(u not in choosers or v in choosers for u, v in ends):
        raise ValueError(
            "In a bipartite graph every edge must join a chooser to a target. Direct the edges "
            "that way or, in an undirected graph, give choosers the attribute bipartite=0."
        )
    if bipartite:
        choosers |= {
            i for i in graph if not graph.degree(i) and attributes[i].get("bipartite") == 0
        }
    edges = _frame([data for _, _, data in graph.edges(data=True)])
    edges = edges.rename(columns={"source": "edge_source", "target": "edge_target"})
    edges.insert(0, "source", pd.Series([u for u, _ in ends], dtype=object).infer_objects())
    edges.insert(1, "target", pd.Series([v for _, v in ends], dtype=object).infer_objects())
    nodes = table([i for i in graph if i not in choosers])
    return edges, nodes, table([i for i in graph if i in choosers]) if bipartite else None


def _frame(records: list[dict[Any, Any]]) -> pd.DataFrame:
    return pd.DataFrame(records, index=pd.RangeIndex(len(records)))
