"""The choice sets of pairs, in which pairs that look alike share a row."""

import re
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netchoice._arrays import cut, grown, thin
from netchoice._hashing import slot_of, with_room
from netchoice._kernel import inline_kernel, kernel
from netchoice._types import Array, Columns
from netchoice.choices.layout import Batch, Rows
from netchoice.choices.sets import ChoiceSets
from netchoice.features.ends import OTHER_END
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import Graph, Walks, count_paths, new_buffer, reset

#: The most rows at one time, which are in memory together, and at all times.
MAX_ROWS_AT_ONCE, MAX_ROWS = 5_000_000, 300_000_000

#: The most nodes and related pairs that one pass may visit, over all times.
MAX_VISITS = 3_000_000_000


class PairRows(NamedTuple):
    """Rows that each stand for `size` pairs like (`source`, `target`), with these `walks`."""

    source: Array
    target: Array
    size: Array
    walks: Array


class PairSets(ChoiceSets):
    """All pairs of the nodes present, with one set for each step.

    A row's node is its own number. With a reason for `dense`, or `by_node`, each pair has a row.
    """

    has_cells = False

    def __init__(
        self,
        evaluator: FeatureEvaluator,
        edges: Array,
        terms: Any,
        dense: str = "",
        by_node: bool = False,
    ) -> None:
        self.each = bool(dense) or by_node
        super().__init__(evaluator, edges, [], "its candidates are pairs")

    @cached_property
    def sizes(self) -> Array:
        line, past = self.evaluator.timeline, self.evaluator.network.past.timeline
        n = _n_lasting(line.entry, line.exit, self.step)
        if line.repeats:
            return n * (n - 1) // 2
        ends = np.array([past.source, past.target])
        start = np.maximum(past.step + 1, line.entry[ends].max(axis=0))
        stop = line.exit[ends].min(axis=0)
        if past.end is not None:
            stop = np.minimum(stop, np.searchsorted(line.time, past.end))
        return n * (n - 1) // 2 - _n_lasting(start, np.maximum(start, stop), self.step)

    @cached_property
    def most_rows(self) -> Array:
        """The rows of each choice's set. Where pairs share rows, it is judged from a sample."""
        steps, first, position = np.unique(self.step, return_index=True, return_inverse=True)
        rows, visits = self.sizes[first], np.zeros(1)
        if not self.each:
            sample, found = thin(len(steps), 16)[::-1], []
            for step in steps[sample]:
                pairs, _, n_visits = pairs_at(self.evaluator, step, np.empty(0, np.int64), False)
                found.append((len(pairs.size), n_visits))
            rows, visits = (
                np.interp(np.arange(len(steps)), sample[::-1], x[::-1]) for x in np.array(found).T
            )
            rows = rows + np.bincount(position)
        if rows.max() > MAX_ROWS_AT_ONCE:
            raise _too_large(f"{MAX_ROWS_AT_ONCE:,} rows at one time", self.each)
        if rows.sum() > MAX_ROWS:
            raise _too_large(f"{MAX_ROWS:,} rows over all times", self.each)
        if visits.sum() > MAX_VISITS:
            raise _too_large(f"{MAX_VISITS:,} visits to nodes and related pairs", self.each)
        return rows[position]

    def _dense_spans(self, choices: Array) -> list[Array]:
        first = np.flatnonzero(np.diff(self.step[choices], prepend=-1))
        work = np.cumsum(self.most_rows[choices[first]], dtype=np.float64)
        runs = cut(first, work, self.batch_rows)
        return np.split(choices, [run[0] for run in runs[1:]])

    def _rows(self, span: Array) -> Batch:
        steps, first, set_of = np.unique(self.step[span], return_index=True, return_inverse=True)
        wanted = np.split(code_of(self.evaluator, self.chooser[span], self.target[span]), first[1:])
        pieces, own_rows = [], []
        for step, codes in zip(steps, wanted, strict=True):
            distinct, which = np.unique(codes, return_inverse=True)
            pairs, own, _ = pairs_at(self.evaluator, step, distinct, self.each)
            pieces.append(pairs)
            own_rows.append(own[which])
        begin = np.cumsum([0] + [len(piece.size) for piece in pieces])
        pairs = PairRows(*map(np.concatenate, zip(*pieces, strict=True)))
        chosen = begin[set_of] + np.concatenate(own_rows)
        layout = Rows(begin, np.arange(begin[-1], dtype=np.int32))
        features = features_of(self.evaluator, np.repeat(steps, np.diff(begin)), pairs)
        code = code_of(self.evaluator, pairs.source, pairs.target) if self.each else None
        rows = (span, set_of, chosen, layout.node[chosen], pairs.size, code)
        return Batch(layout, features, len(layout.node), *rows)


def code_of(evaluator: FeatureEvaluator, source: Array, target: Array) -> Array:
    """One number for each pair."""
    return source * np.int64(evaluator.timeline.n_targets) + target


def features_of(evaluator: FeatureEvaluator, step: Array, pairs: PairRows) -> Columns:
    """The features of rows, each at its own step."""
    candidate = evaluator.candidate_values(step, np.arange(len(step) + 1), pairs.target)
    return evaluator.evaluate(
        candidate, evaluator.chooser_values(pairs.source, step), pairs.walks.T.copy()
    )


def pairs_at(
    evaluator: FeatureEvaluator, step: int, chosen: Array, each: bool
) -> tuple[PairRows, Array, int]:
    """The rows of one step, the row of each of the `chosen` codes, and the visits that it took."""
    line = evaluator.timeline
    nodes = np.flatnonzero(line.exit[: np.searchsorted(line.entry, step, side="right")] > step)
    nodes, steps = nodes.astype(np.int32), np.full(len(nodes), step, np.int32)
    traits = nodes[None].astype(np.float64)
    if not each:
        own = evaluator.candidate_values(steps[:1], np.array([0, len(nodes)]), nodes)
        traits = np.vstack([np.zeros(len(nodes)), own, evaluator.chooser_values(nodes, steps)])
    kind, member = _kinds(traits.T.flatten(), len(traits))
    if len(member) * (len(member) - 1) // 2 <= MAX_ROWS_AT_ONCE:
        ends = np.divmod(chosen, line.n_targets)
        keys, count, own, visits = _count_pairs(
            evaluator.graph,
            evaluator.walks,
            step,
            nodes,
            kind,
            len(member),
            *ends,
            MAX_ROWS_AT_ONCE,
        )
        if visits >= 0:
            source, target = nodes[member][keys[:, :2].T.astype(np.intp)]
            return PairRows(source, target, count, keys[:, 2:]), own, visits
    raise _too_large(f"{MAX_ROWS_AT_ONCE:,} rows at one time", each)


def all_at(evaluator: FeatureEvaluator, step: int) -> pd.DataFrame:
    """Every pair that is a candidate at `step`, with its features."""
    pairs = pairs_at(evaluator, step, np.empty(0, np.int64), True)[0]
    features = features_of(evaluator, np.full(len(pairs.size), step, np.int32), pairs)
    return pd.DataFrame({"source": evaluator.network.nodes.index[pairs.source], **features})


def by_source(
    evaluator: FeatureEvaluator, step: Array, size: Array, code: Array
) -> tuple[Array, ...]:
    """Sets of pairs, with `size` sorted codes each, as the arguments of `FeatureEvaluator.rows`."""
    source, target = (x.astype(np.int32) for x in np.divmod(code, evaluator.timeline.n_targets))
    step = np.repeat(step, size)
    first = np.flatnonzero(np.diff(source, prepend=-1) | np.diff(step, prepend=-1))
    return source[first], step[first], np.append(first, len(code)), target


def named_by_end(table: pd.DataFrame) -> pd.DataFrame:
    """A table of pairs with each node feature as ``source_x`` and ``target_x``.

    So a formula in ``x`` cannot quietly describe one end alone.
    """
    names = {}
    for other in [name for name in table if str(name).startswith(OTHER_END)]:
        name = other.removeprefix(OTHER_END)
        for column, end in ((other, "source"), (name, "target")):
            # The name inside a call, as in window(source_degree, 30).
            names[column] = re.sub(r"^((?:\s*\w+\()*\s*)", rf"\1{end}_", name, count=1)
    if not names:
        return table
    names.pop("target", None)
    return table.drop(columns=f"{OTHER_END}target", errors="ignore").rename(columns=names)


def _n_lasting(start: Array, stop: Array, step: Array) -> Array:
    """How many of the spans from `start` to `stop` hold each step."""
    begun, ended = (np.searchsorted(np.sort(x), step, side="right") for x in (start, stop))
    return begun - ended


def _too_large(limit: str, each: bool) -> ValueError:
    advice = (
        "A table, evaluate and dense=True list every pair, which a plain from_network does not. "
        if each
        else "Round the node features, or the times, to fewer distinct values. "
    )
    return ValueError(
        f"choice='pair' would need more than its limit of {limit}. {advice}"
        "With start= and stop=, fewer times are modelled."
    )


@kernel
def _kinds(traits: Array, width: int) -> tuple[Array, Array]:
    """Number the distinct rows of the flat `traits`: each row's kind, and one row of each kind."""
    n = len(traits) // width
    slots, _ = with_room(np.full(2, -1, np.int32), traits, width, 0, n)
    kind, member, n_kinds = np.empty(n, np.int64), np.empty(n, np.int64), 0
    for row in range(n):
        slot = slot_of(slots, traits, width, row)
        if slots[slot] < 0:
            slots[slot], kind[row], member[n_kinds] = row, n_kinds, row
            n_kinds += 1
        kind[row] = kind[slots[slot]]
    return kind, member[:n_kinds]


@inline_kernel
def _describe(keys: Array, row: int, a: int, b: int, paths: Array, j: int) -> None:
    """Write the kinds of a pair's ends, and then the counts of its walks, in a row of `keys`."""
    first = row * (paths.shape[1] + 1)
    keys[first], keys[first + 1] = min(a, b), max(a, b)
    for w in range(1, paths.shape[1]):
        keys[first + 1 + w] = paths[j, w]


@kernel
def _count_pairs(
    graph: Graph,
    walks: Walks,
    step: int,
    nodes: Array,
    kind: Array,
    n_kinds: int,
    chosen_source: Array,
    chosen_target: Array,
    limit: int,
) -> tuple[Array, Array, Array, int]:
    """Count the pairs of `nodes` by the `kind` of their ends and by their walks.

    Only related pairs are visited: the strangers of two kinds are those that are left over.
    Returns each row's key and count, the row that each chosen pair has to itself, and the
    number of visits, which is -1 if the related pairs need more rows than `limit`.
    """
    buffer = new_buffer(graph, walks)
    paths, width = buffer.paths, len(walks.hops) + 1
    kind_of, size = np.full(len(paths), -1, np.int64), np.zeros(n_kinds, np.int64)
    for k, j in enumerate(nodes):
        kind_of[j] = kind[k]
        size[kind[k]] += 1
    strangers = np.empty(n_kinds * (n_kinds + 1) // 2, np.int64)
    for b in range(n_kinds):
        for a in range(b + 1):
            both = size[a] * size[b] if a < b else size[a] * (size[a] - 1) // 2
            strangers[b * (b + 1) // 2 + a] = both

    own, taken_by = np.empty((len(chosen_source) + 1) * width), np.full(len(paths), -1, np.int32)
    slots, keys, count = np.full(256, -1, np.int32), np.empty(256), np.empty(0, np.int64)
    n = c = visits = 0
    for i in nodes:
        n_found, a = count_paths(graph, walks, i, step, buffer), kind_of[i]
        visits += n_found
        while c < len(chosen_source) and chosen_source[c] == i:
            j = chosen_target[c]
            _describe(own, c, a, kind_of[j], paths, j)
            taken_by[j], high = i, max(a, kind_of[j])
            strangers[high * (high + 1) // 2 + min(a, kind_of[j])] -= 1
            c += 1
        slots, keys = with_room(slots, keys, width, n, n_found)
        count = grown(count, n + n_found)
        for j in buffer.found[1:n_found]:
            b = kind_of[j]
            if j < i or b < 0 or taken_by[j] == i:
                continue
            strangers[max(a, b) * (max(a, b) + 1) // 2 + min(a, b)] -= 1
            if paths[j, 0] == 0.0:
                _describe(keys, n, a, b, paths, j)
                slot = slot_of(slots, keys, width, n)
                if slots[slot] < 0:
                    slots[slot], count[n] = n, 0
                    n += 1
                count[slots[slot]] += 1
        reset(buffer, n_found)
        if n > limit:
            return np.empty((0, width)), count, count, -1

    n_rows = n + c + np.count_nonzero(strangers)
    rows, counts = np.zeros((n_rows, width)), np.ones(n_rows, np.int64)
    for row in range(n + c):
        for q in range(width):
            rows[row, q] = keys[row * width + q] if row < n else own[(row - n) * width + q]
        counts[row] = count[row] if row < n else 1
    row = n + c
    for b in range(n_kinds):
        for a in range(b + 1):
            if strangers[b * (b + 1) // 2 + a]:
                rows[row, 0], rows[row, 1], counts[row] = a, b, strangers[b * (b + 1) // 2 + a]
                row += 1
    return rows, counts, np.arange(n, n + c), visits
