"""Choices, features and the likelihood by plain loops, straight from their definitions.

Nothing here is shared with the package. To add a feature, add a line to `FEATURES`.
"""

import itertools
import math
import operator
from collections import namedtuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

#: `moment` orders edges: the time and, if ties are ordered, the row.
Edge = namedtuple("Edge", "source target time moment")


class Past:
    """The network as a chooser finds it at `time`. A node is a pair (side, id)."""

    def __init__(self, edges, time, directed, born, attributes):
        self.time, self.born, self.attributes = time, born, attributes
        self.links = [(e.source, e.target) for e in edges]
        if not directed:
            self.links += [(j, i) for i, j in self.links]

    def out(self, node):
        return [j for i, j in self.links if i == node]

    def into(self, node):
        return [i for i, j in self.links if j == node]

    def between(self, i, j):
        return len(set(self.out(i)) & set(self.into(j)))

    def value(self, node, column):
        value = self.attributes.get(node, {}).get(column)
        return value if isinstance(value, list) or not pd.isna(value) else None


FEATURES = {
    "degree": lambda past, i, j: len(past.into(j)),
    "out_degree": lambda past, i, j: len(past.out(j)),
    "log_degree": lambda past, i, j: math.log(max(len(past.into(j)), 1)),
    "has_degree": lambda past, i, j: int(len(past.into(j)) > 0),
    "age": lambda past, i, j: past.time - past.born[j],
    "fof_count": lambda past, i, j: past.between(i, j),
    "fof": lambda past, i, j: int(past.between(i, j) > 0),
    "log_fof_count": lambda past, i, j: math.log(max(past.between(i, j), 1)),
    "reciprocal": lambda past, i, j: int(i in past.out(j)),
}


def feature(name, past, i, j):
    if name in FEATURES:
        return FEATURES[name](past, i, j)
    prefix, _, column = name.partition("_")
    own, other = past.value(i, column), past.value(j, column)
    if prefix == "source":
        return own
    if prefix == "same":
        return int(own is not None and own == other)
    if prefix == "shared":
        return int(bool(set(own or []) & set(other or [])))
    return past.value(j, name)


def long_table(
    edges,
    features,
    *,
    nodes=None,
    source_nodes=None,
    source="source",
    directed=True,
    chooser=None,
    bipartite=False,
    repeats=False,
    ties="simultaneous",
):
    """A row for each candidate of each choice. The options are those of `TemporalNetwork`."""
    source_side = "chooser" if bipartite or source is None else "node"
    repeats = repeats or source is None
    attributes = {
        (side, name): row
        for side, table in (("node", nodes), ("chooser", source_nodes))
        if table is not None
        for name, row in table.to_dict("index").items()
    }
    arrival = {n: row["arrival"] for n, row in attributes.items() if pd.notna(row.get("arrival"))}

    rows = [
        Edge(
            (source_side, row.get(source)),
            ("node", row["target"]),
            row["time"],
            (row["time"], number if ties == "ordered" else 0),
        )
        for number, row in enumerate(edges.to_dict("records"))
    ]
    kept, pairs, first = [], set(), {}
    for edge in sorted(rows, key=lambda edge: edge.moment):
        pair = edge[:2] if directed else frozenset(edge[:2])
        if edge.source != edge.target and (repeats or pair not in pairs):
            kept.append(edge)
            pairs.add(pair)
            first.setdefault(edge.source, edge.moment)
            first.setdefault(edge.target, edge.moment)
    born = {node: moment[0] for node, moment in first.items()} | arrival
    if chooser == "newer":
        came = first | {node: (time, 0) for node, time in arrival.items()}
        kept = [
            Edge(e.target, e.source, *e[2:]) if came[e.target] > came[e.source] else e for e in kept
        ]

    table, choice, arrived = [], 0, operator.lt if ties == "lists" else operator.le
    for i, chosen, time, moment in kept:
        past = Past([e for e in kept if e.moment < moment], time, directed, born, attributes)
        excluded = {i} if repeats else {i, *past.out(i)}
        candidates = [
            j
            for j in born
            if j[0] == "node"
            and j not in excluded
            and (arrived(arrival[j], time) if j in arrival else first[j] < moment)
        ]
        if chosen in candidates:
            for j in candidates:
                values = [feature(name, past, i, j) for name in features]
                table.append([choice, i[1], j[1], time, int(j == chosen), *values])
            choice += 1
    table = pd.DataFrame(
        table, columns=["choice", "source", "target", "time", "chosen", *features]
    ).infer_objects()
    return table if source is not None else table.drop(columns="source")


def restrict(table, among=None, start=-np.inf, stop=np.inf):
    """The rows that meet `among`, of the choices in a span of time whose chosen row meets it."""
    table = table[(table["time"] >= start) & (table["time"] < stop)]
    if among is not None:
        table = table[table.eval(among).astype(bool)]
    return table[table.groupby("choice")["chosen"].transform("sum") == 1]


def choice_sets(table):
    """A table's choices in a form that ignores their numbers and the order of all rows."""

    def plain(value):
        if pd.isna(value):
            return "missing"
        return value if isinstance(value, str) else repr(round(float(value), 9) + 0.0)

    columns = sorted(set(table) - {"choice", "sampling_offset"})
    sets = {}
    for choice, *row in table[["choice", *columns]].itertuples(index=False):
        sets.setdefault(choice, []).append([plain(value) for value in row])
    return sorted(sorted(rows) for rows in sets.values())


def logit(x, chosen, choice, params, offset=0.0):
    """Each choice's log-probability and score, in order of appearance, and the Hessian."""
    x, chosen = np.asarray(x, float), np.asarray(chosen, float)
    utility = x @ np.asarray(params, float) + np.asarray(offset)
    codes, ids = pd.factorize(np.asarray(choice))
    log_ps, scores, hessian = [], [], 0.0
    for code in range(len(ids)):
        rows = np.flatnonzero(codes == code)
        log_p = utility[rows] - logsumexp(utility[rows])
        centred = x[rows] - np.exp(log_p) @ x[rows]
        log_ps.append(chosen[rows] @ log_p)
        scores.append(chosen[rows] @ centred)
        hessian = hessian - centred.T * np.exp(log_p) @ centred
    return np.array(log_ps), np.array(scores), hessian


def list_probability(p):
    """That of drawing these members, in any order, in as many draws without replacement."""
    total = 0.0
    for order in itertools.permutations(p):
        total += math.prod(own / (1 - sum(order[:n])) for n, own in enumerate(order))
    return total


def list_log_p(table, p):
    """The log-probability of each list in a long table, whose rows have the probabilities `p`."""
    chosen = table.assign(p=p)[table["chosen"] == 1]
    lists = chosen.groupby(["time", "source"], sort=False)["p"]
    return np.log(lists.agg(lambda own: list_probability(own.tolist())).to_numpy())


def probabilities(table, weight):
    """Each row's share of the `weight` of its choice."""
    weight = pd.Series(np.asarray(weight, float), table.index)
    return (weight / weight.groupby(table["choice"]).transform("sum")).to_numpy()
