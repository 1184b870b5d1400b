"""Does this make sense as a network? The checks on edges, whatever they came from.

Where one reading is clearly right it is taken, with a note. Otherwise an error names the option
for each reading. An option that the user has given is never questioned.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from netchoice._arrays import thin
from netchoice._kernel import kernel
from netchoice._sorting import seen_before
from netchoice._types import Array
from netchoice.network.clock import MISSING
from netchoice.network.columns import first_row, fold
from netchoice.network.io.rows import INCOMING_WORDS, YES, as_list, marked, removal_rows
from netchoice.network.sides import Side
from netchoice.network.timeline import Timeline

#: Fewer edges, or distinct ids at an end, than this can show any pattern by chance.
FEW_EDGES, FEW_IDS = 20, 5

#: Unix times from 1973 in seconds to 2096 in milliseconds; and the `_timelike` of sorted ones.
UNIX, CLEARLY_TIMES = (1e8, 4e12), 2

#: Ratings and signs lie within this of 0.
RATING = 10

#: What stands for "no node": in text, and among numbers that are otherwise 0 or more.
PLACEHOLDERS = {*MISSING, "-", "--", "?", ".", "unknown", "missing", "nil", "undefined"}
PLACEHOLDERS |= {"[deleted]"}
NEGATIVE_CODES, HIGH_CODES = (-1, -9, -99, -999, -9999), (999, 9999, 99999, 999999)

#: Columns in which tools mark what a row does (DyNetx, eventnet, logs), and its direction.
ACTIONS = ("op", "operation", "action", "event", "event_type", "type", "change", "status")
FLAGS, DIRECTIONS = ("removed", "deleted"), ("direction", "dir", "call_type", "type")

#: A column describes groups, not single nodes, if it has at most this many values for each node.
LEVELS_PER_NODE = 0.75

#: Groups that never link are worth a note unless one has this share of the edges.
DOMINANT = 0.9

#: In a sparse network small pieces lie apart by chance. A group has this many nodes, or this
#: many linked pairs for each node, at which a random graph would be connected.
GROUP_NODES, GROUP_DENSITY = 30, 1.5

SLIGHTLY = "case, spaces, a final point or Unicode form"

DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d.*)?|\d\d?([/.])\d\d?\1\d{4}(?: \d.*)?")


def check_ids_are_no_times(edges: pd.DataFrame, columns: dict[str, Hashable], role: str) -> None:
    """Refuse a column of ids that behaves as times, as the first of "t i j" does."""
    label, other = columns[role], columns["target" if role == "source" else "source"]
    column, rest = edges[label], [c for c in edges if c not in (label, other)]
    time = edges[columns["time"]] if "time" in columns else None
    rival = 0 if time is None else _timelike(time)
    if not rest or len(edges) < 2 or _timelike(column) <= rival:
        return
    # The true ids are then in the column with which the other end has most values in common.
    overlaps = {c: _overlap(edges[c], edges[other]) for c in rest}
    partner = max(rest, key=overlaps.__getitem__)
    fits_better = len(edges) >= FEW_EDGES and overlaps[partner] > max(
        0.4, 2 * _overlap(column, edges[other])
    )
    # Under a header that says so, or beside times in text, large sorted numbers are just ids.
    needed = CLEARLY_TIMES + (fold(label) == role or time is None or time.dtype.kind not in "iuf")
    if fits_better or _timelike(column) >= needed:
        source, target = (c for c in edges if c in (other, partner))
        raise ValueError(
            f"Column {label!r} was taken for the {role}, but its values, such as {column.iloc[0]}, "
            f"behave as times. If they are, set source={source!r}, target={target!r}, "
            f"time={label!r}. If they are ids, set {role}={label!r}."
        )


def check_times_are_no_ratings(column: pd.Series, by_position: bool) -> None:
    """Refuse signs as times; and ratings or weights too, if only its position made it the time."""
    if column.dtype.kind not in "iuf" or len(column) < 2 or column.hasnans:
        return
    low, high = column.min(), column.max()
    doubtful = low == -1 and high <= 1 and column.isin([-1, 0, 1]).all()
    if by_position and not doubtful and (low == high or not _is_sorted(column)):
        small = low >= -RATING and high <= RATING
        rated = small and (column.nunique() <= len(column) / 2 or (0 <= low < high <= 1))
        # Counts begin at 1, and are most often that.
        doubtful = rated or (low == 1 and len(column) >= FEW_EDGES and (column == 1).mean() > 0.25)
    if doubtful:
        raise ValueError(
            f"Column {column.name!r} was taken for the time, but its values, from {low} to {high}, "
            f"behave as signs, ratings or weights. If they are times, set time={column.name!r}. If "
            "not, set time=None, with the sources' arrivals in nodes= or, where the rows are in "
            "order of time, with ties='ordered'."
        )


def check_no_ends(others: pd.DataFrame) -> None:
    """Refuse to pass over the ends of ties, as networkDynamic and GEXF give them."""
    for label, column in others.items():
        if fold(label) in ("terminus", "end") and column.notna().any():
            raise ValueError(
                f"Column {label!r} may say when ties end. If it does, set end={label!r}. If the "
                "edges count for ever, set end=None."
            )


def check_no_arrivals(nodes: pd.DataFrame) -> None:
    """Refuse to pass over the arrivals of nodes, as GEXF and networkDynamic give them."""
    for label in nodes:
        if fold(label) in ("start", "onset"):
            raise ValueError(
                f"Column {label!r} of the node table may say when nodes arrive. If it does, set "
                f"arrival={label!r}, and name any column of their ends with departure=. If not, "
                "set arrival=None."
            )


def check_no_removals(others: pd.DataFrame) -> None:
    """Refuse to take removals for edges. goldfish has them as increments and replacements."""
    for label, column in others.items():
        name, numbers = fold(label), column.dtype.kind in "iuf"
        if name == "increment" and numbers:
            rows = (column < 0).to_numpy(bool, na_value=False)
        elif name in FLAGS or name in (("replace",) if numbers else ACTIONS):
            rows = removal_rows(column)
        else:
            continue
        if name in ACTIONS:
            rows = rows & ~marked(column, YES)
        if rows.any() and not rows.all():
            raise ValueError(
                f"Column {label!r} seems to mark {first_row(column.index, rows)} as the removal "
                f"of a tie. If it does, set removed={label!r}. If every row is a new edge, set "
                "removed=None."
            )


def check_no_flips(others: pd.DataFrame) -> None:
    """Refuse to pass over a direction, as logs of one person's calls give it."""
    for label, column in others.items():
        is_text = fold(label) in DIRECTIONS and column.dtype.kind == "O"
        if is_text and (rows := marked(column, INCOMING_WORDS)).any():
            raise ValueError(
                f"Column {label!r} seems to mark {first_row(column.index, rows)} as incoming. If "
                f"the target chose the source there, set flipped={label!r}. If the source always "
                "chose, set flipped=None."
            )


def marks_undirected(edges: pd.DataFrame) -> Hashable:
    """The column that says that no edge has a direction, as Gephi's Type does; or None."""
    for label, column in edges.items():
        words = {"type": "undirected", "directed": "false"}.get(fold(label))
        if words is not None and (rows := column.astype(str).str.lower() == words).any():
            if not rows.all():
                raise ValueError(
                    f"Column {label!r} marks {first_row(column.index, rows)} as undirected, and "
                    "others not. A network is one or the other: set directed=True or "
                    "directed=False."
                )
            return label
    return None


def check_ids(side: Side, ends: list[pd.Series]) -> list[str]:
    """Refuse ids that are placeholders, lists or spellings of each other. Returns notes."""

    def found(node: Any) -> tuple[Hashable, str]:
        for column, numbers in zip(ends, side.ends, strict=True):
            if (rows := numbers == side.ids.get_loc(node)).any():
                return (
                    column.name,
                    f"{node!r} in column {column.name!r}, {first_row(column.index, rows)},",
                )
        return ends[0].name, f"{node!r} in the node table"

    if (node := _placeholder(side.ids)) is not None:
        label, where = found(node)
        raise ValueError(
            f"The id {where} seems to stand for no node. Remove those rows or fill them in. If it "
            f"is a node, set verbatim={label!r}."
        )
    if side.ids.inferred_type != "string":
        return []
    ids = side.ids.tolist()
    if listed := _list_among(ids):
        (label, where), separator = found(listed[0]), listed[1]
        raise ValueError(
            f"The id {where} seems to be a list. For an edge to each item, set "
            f"split={{{label!r}: {separator!r}}}. If it is one node, set verbatim={label!r}."
        )
    if twins := _nearly_alike(ids):
        label, where = found(twins[0])
        raise ValueError(
            f"The id {where} differs from {twins[1]!r} only in {SLIGHTLY}. "
            f"Spell them alike or, if they are two nodes, set verbatim={label!r}."
        )
    blanks = [node for node in ids if node.lower() in PLACEHOLDERS]
    return [f"{blanks} are ids, not missing values."] if blanks else []


def check_levels(column: pd.Series, where: str) -> None:
    """Refuse the names of groups that are spellings of each other."""
    if pd.api.types.infer_dtype(column) not in ("string", "categorical"):
        return
    levels = [level for level in column.dropna().unique() if isinstance(level, str)]
    twins = _nearly_alike(levels)
    if twins and len(set(map(_spelling, levels))) <= LEVELS_PER_NODE * column.count():
        raise ValueError(
            f"{twins[0]!r} and {twins[1]!r} in column {column.name!r} of {where} differ only in "
            f"{SLIGHTLY}. Spell them alike or, if they do differ, set "
            f"verbatim={column.name!r}."
        )


def check_sides_mix(source: Array, target: Array, n_nodes: int) -> None:
    """Refuse to take the choosers for candidates, where no source is ever a target."""
    chooses, chosen = np.zeros((2, n_nodes), bool)
    chooses[source] = chosen[target] = True
    if len(source) >= FEW_EDGES and chooses.sum() >= FEW_IDS and not (chooses & chosen).any():
        raise ValueError(
            f"None of the {chooses.sum():,} sources is ever a target. If they are of another kind "
            "than the targets, such as people and films, set bipartite=True. If they could have "
            "been chosen, set bipartite=False."
        )


def separate_groups(line: Timeline) -> list[str]:
    """A note on groups that never link, such as classrooms that were stacked in one file."""
    _join(line.source, line.target, group := np.arange(line.n_nodes, dtype=np.int32))
    if np.bincount(group[line.source]).max() >= DOMINANT * len(line.source):
        return []
    low, high = np.minimum(line.source, line.target), np.maximum(line.source, line.target)
    n_nodes = np.bincount(group)
    n_pairs = np.bincount(group[low[~seen_before(low, high)]], minlength=len(n_nodes))
    dense = (n_nodes >= FEW_IDS) & (n_pairs >= GROUP_DENSITY * n_nodes)
    if (n_groups := int((dense | (n_nodes >= GROUP_NODES)).sum())) < 2:
        return []
    return [
        f"The edges fall into {n_groups:,} groups that never link. If nobody could choose outside "
        "their own, the estimates are wrong unless a node column, say group, limits the "
        "candidates: within='group'."
    ]


def _timelike(column: pd.Series) -> int:
    """Points for looking like times: 3 for dates; for numbers 1 if sorted, 1 if of Unix size."""
    if column.dtype.kind in "iuf":
        return int(_is_sorted(column)) + int(column.between(*UNIX).all())
    dated = all(isinstance(cell, str) and DATE.fullmatch(cell) for cell in column.iloc[:100])
    return 3 if dated or column.dtype.kind in "Mm" else 0


def _is_sorted(column: pd.Series) -> bool:
    return column.is_monotonic_increasing or column.is_monotonic_decreasing


def _overlap(one: pd.Series, other: pd.Series) -> float:
    """The share of their distinct values that two columns have in common, in a sample of rows."""
    a, b = (set(column.iloc[thin(len(column), 20_000)].astype(str)) for column in (one, other))
    return len(a & b) / len(a | b)


def _placeholder(ids: pd.Index) -> Any:
    """An id among whole numbers that is a word or a code for none, if there is one."""
    if ids.inferred_type == "string":
        is_number = ids.str.fullmatch(r"-?\d+(?:\.0)?")
        words = ids[~is_number]
        # One or two words among many numbers are no names either, whatever they say.
        few = len(words) <= 2 and is_number.sum() >= FEW_EDGES
        suspects = (
            w for w in words if w.lower() in PLACEHOLDERS or (few and not re.search(r"\d", w))
        )
        return next(suspects, None) if is_number.sum() > len(words) else None
    if len(ids) < 3:
        return None
    # The ids are sorted. A high code stands far above the rest.
    if ids[0] in NEGATIVE_CODES and ids[1] >= 0:
        return int(ids[0])
    return int(ids[-1]) if ids[-1] in HIGH_CODES and ids[-2] < ids[-1] / 3 else None


def _list_among(ids: list[str]) -> tuple[str, str] | None:
    """An id whose items are ids too, and their separator."""
    known, text = set(ids), "".join(ids)
    for separator in (mark for mark in ";|, " if mark in text):
        lists = {node: as_list(node, separator) for node in ids if separator in node}
        seen = Counter(item for items in lists.values() for item in set(items))
        for node, items in lists.items():
            # Names hold commas and spaces too, so those need all their items to be ids.
            if separator in ";|":
                is_list = any(
                    item in known or (separator == ";" and seen[item] > 1) for item in items
                )
            else:
                is_list = (
                    all(item in known or "@" in item for item in items)
                    or node[0] + node[-1] == "[]"
                )
                is_list &= separator == "," or all(item.isdigit() or "@" in item for item in items)
            if is_list and len(items) > 1:
                return node, separator
    return None


def _spelling(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def _nearly_alike(texts: list[str]) -> tuple[str, str] | None:
    """Two of some distinct texts that have the same `_spelling`."""
    first: dict[str, str] = {}
    pairs = ((first.setdefault(_spelling(text), text), text) for text in texts)
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


@kernel
def _join(source: Array, target: Array, root: Array) -> None:
    """Give each node the lowest `root` that a path joins it to: union-find with path halving."""
    for e in range(len(source)):
        a, b = source[e], target[e]
        while root[a] != a:
            root[a] = root[root[a]]
            a = root[a]
        while root[b] != b:
            root[b] = root[root[b]]
            b = root[b]
        root[max(a, b)] = min(a, b)
    for j in range(len(root)):
        root[j] = root[root[j]]
