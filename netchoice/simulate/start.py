"""The state of a simulation before its first event."""

from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import PLAIN, TIES, Graph
from netchoice.features.layers import Edges, Memory
from netchoice.features.updates import empty_trees
from netchoice.simulate.past import FILLED, MEMORY, NEVER, Events, Past


def empty_past(
    evaluator: FeatureEvaluator, events: Events, rows: Array, number: Array, has_times: bool = True
) -> tuple[Past, Graph]:
    """The state before any event. `rows` gives each event's row among the network's edges.

    Unless the events' steps are those of the network, and so `has_times`, no window expires.
    """
    network, line, n = evaluator.network, evaluator.timeline, evaluator.graph.begin.shape[1]
    memories: dict[tuple[Memory, bool], int] = {}

    def row_of(memory: Memory, ended: bool = False) -> int:
        return memories.setdefault((memory, ended), len(memories))

    def is_own(layer: str | None) -> bool:
        return layer is None or network.layers[layer].is_own

    statistics: list[Any] = evaluator.of_candidate + evaluator.of_chooser
    of_step = evaluator.of_step
    value = np.zeros((n, len(statistics) + 1))
    nodes, present = np.arange(line.n_targets), np.full(line.n_targets, len(statistics))
    changes = [(line.entry, nodes, present, np.ones(len(nodes)))]
    changes.append((line.exit, nodes, present, np.zeros(len(nodes))))
    counts, rate, n_events, n_totals = [], [], len(events.step), 0
    for q, statistic in enumerate(statistics[: len(statistics) - len(of_step)]):
        begin, step, values = statistic.history(network)
        value[: line.n_nodes, q] = values[begin[0, :-1]]
        if (tally := statistic.tally()) is not None and is_own(tally.memory.layer):
            rounds = tally.memory.half_life < np.inf or tally.memory.weight is not None
            place, n_totals = n_totals if rounds else -1, n_totals + 2 * n_events * rounds
            m = row_of(tally.memory, tally.ended)
            counts.append((q, tally.direction == "out", m, tally.keeps, place))
            rate.append(1 / tally.memory.half_life)
        else:
            later = np.delete(np.arange(len(step)), begin[0, :-1])
            node = np.searchsorted(begin[0], later, side="right") - 1
            changes.append((step[later], node, np.full(len(later), q), values[later]))
    repeats, kind = network.past.timeline.repeats, evaluator.graph.kind

    layers = [
        (
            k,
            hop.direction == "out",
            row_of(hop.memory),
            repeats and hop.kind == TIES and kind[k] == PLAIN,
            hop.memory.last,
        )
        for k, hop in enumerate(evaluator.layers)
        if isinstance(hop, Edges) and is_own(hop.memory.layer)
    ]

    until = np.full((len(memories), n_events), NEVER, np.int32)
    weight = np.ones(until.shape)
    for (memory, ended), m in memories.items():
        edges = network.layer_edges(memory.layer)
        if not (ended or memory.last):
            until[m] = events.until
        if memory.window < np.inf and has_times:
            until[m] = np.minimum(until[m], memory.until(line.time, line.time[events.step]))
        if memory.weight is not None:
            weight[m] = edges.columns[memory.weight].to_numpy(np.float64)[rows]
        if edges.member is not None:
            until[m, ~edges.member[rows]] = -1
    table = np.array(counts, np.int64).reshape(-1, 5)
    k, e = np.nonzero(until[table[:, MEMORY]] < len(line.time))
    expiries = np.column_stack([np.maximum(until[table[k, MEMORY], e], events.step[e] + 1), k, e])
    *known, new_value = map(np.concatenate, zip(*changes, strict=True))
    order = np.argsort(known[0], kind="stable")

    # Lists double as they fill, so all their copies take at most four places a link.
    graph, directed = evaluator.graph, network.past.timeline.directed
    spare = 4 * (2 - directed) * n_events * len(layers)
    size, begin, end = len(graph.other) + spare, graph.begin.copy(), graph.end.copy()
    for layer, *_ in layers:
        begin[layer] = end[layer] = 0
    columns = {
        name: getattr(graph, name) for name in ("other", "step", "until", "weight", "made_at")
    }
    for name, old in columns.items():
        columns[name] = np.empty(size if len(old) else 0, old.dtype)
        columns[name][: len(old)] = old
    choosers = line.source[rows] if network.outside else np.maximum(events.source, 0)
    past = Past(
        value=value,
        touched=np.empty(len(order) + 4 * n_events * len(table), np.int32),
        done=np.array([0] * FILLED + [len(graph.other)], np.int64),
        number=number.astype(np.int32),
        directed=bool(directed),
        until=until,
        weight=weight,
        layers=np.array(layers, np.int64).reshape(-1, 5),
        room=end.copy(),
        event=np.empty(len(columns["until"]), np.int32),
        counts=table,
        rate=np.array(rate, np.float64),
        counted=np.zeros((len(table), 2 * n_events), bool),
        totals=empty_trees(n_totals),
        last=np.zeros((len(table), n)),
        top=np.full((len(table), n), -1, np.int64),
        below=np.empty((len(table), 2 * n_events), np.int64),
        initial=value.copy(),
        expiries=expiries[np.argsort(expiries[:, 0], kind="stable")].astype(np.int64),
        changes=np.column_stack(known)[order].astype(np.int64),
        new_value=new_value[order],
        known=np.array(evaluator.step_values(choosers, events.step * has_times)).reshape(
            -1, n_events
        ),
        window=np.array(
            [np.nan if ended or memory.last else memory.window for memory, ended in memories]
        ),
        group=line.groups,
        n_made=np.zeros(line.groups.max() + 1),
        previous=np.full((len(layers), line.groups.max() + 1, 2), -1, np.int64),
    )
    return past, graph._replace(begin=begin, end=end, **columns)
