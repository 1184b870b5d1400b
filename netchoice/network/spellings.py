"""Ids and levels that are not what they say: placeholders, lists, and two spellings of one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import pandas as pd

from netchoice.network.clock import MISSING
from netchoice.network.columns import as_list, first_row, quoted
from netchoice.network.questions import Question
from netchoice.network.sides import NodeSide

#: What stands for "no node": in text, and among numbers that are otherwise 0 or more.
PLACEHOLDERS = {*MISSING, "-", "--", "?", ".", "unknown", "missing", "nil", "undefined"}
PLACEHOLDERS |= {"[deleted]"}
NEGATIVE_CODES, HIGH_CODES = (-1, -9, -99, -999, -9999), (999, 9999, 99999, 999999)

#: So many names show what a name looks like, and so many numbers that a word is no id.
FEW_NAMES, MANY_NUMBERS = 5, 20

#: A column describes groups, not single nodes, if it has at most this many values for each row.
LEVELS_PER_ROW = 0.75

SLIGHTLY = "case, spaces, a final point or Unicode form"

#: What may stand around an address: a name to display, as in "Ann <ann@x.org>", or a prefix.
WRAPPING = re.compile(
    r"^[^<]*<([^<>]+@[^<>]+)>$|^(?:mailto:|doi:|@|https?://(?:(?:dx\.)?doi\.org/)?)"
)


def check_ids(side: NodeSide, ends: list[pd.Series], are_split: bool) -> list[str]:
    """Refuse ids that are placeholders, lists or spellings of each other. Returns notes."""

    def found(node: Hashable) -> tuple[Hashable, str]:
        for column, numbers in zip(ends, side.ends, strict=True):
            if (rows := numbers == side.ids.get_loc(node)).any():
                row = first_row(column.index, rows)
                return column.name, f"{quoted(node)} in column {column.name!r}, {row},"
        return ends[0].name, f"{quoted(node)} in the node table"

    for node in placeholders(side.ids)[:1]:
        label, where = found(node)
        sign = f"The id {where} seems to stand for no node."
        otherwise = f"If it is a node, set verbatim={label!r}."
        if where.endswith("the node table"):
            raise Question(
                f"{sign} Remove its row. {otherwise}", needs_repair=True, verbatim=[label]
            )
        advice = "To leave out and count such rows, set missing='drop'."
        raise Question(f"{sign} {advice} {otherwise}", missing="drop")
    if side.ids.inferred_type != "string":
        return []
    ids = side.ids.tolist()
    if listed := _list_among(ids, are_split):
        (label, where), separator = found(listed[0]), listed[1]
        raise Question(
            f"The id {where} seems to be a list. For an edge to each item, set "
            f"split={{{label!r}: {separator!r}}}. If it is one node, set verbatim={label!r}.",
            split={label: separator},
        )
    if twins := nearly_alike(ids):
        label, where = found(twins[0])
        raise Question(
            f"The id {where} differs from {quoted(twins[1])} only in {SLIGHTLY}, or in what stands "
            "around an address. Spell them alike or, if they are two nodes, set "
            f"verbatim={label!r}.",
            needs_repair=True,
            verbatim=[label],
        )
    blanks = [node for node in ids if node.lower() in PLACEHOLDERS]
    return [f"{blanks} are ids, not missing values."] if blanks else []


def check_levels(column: pd.Series, where: str) -> None:
    """Refuse the names of groups that are spellings of each other."""
    if twins := twin_levels(column):
        raise Question(
            f"{twins} in column {column.name!r} of {where} differ only in {SLIGHTLY}. Spell them "
            f"alike or, if they do differ, set verbatim={column.name!r}.",
            needs_repair=True,
            verbatim=[column.name],
        )


def twin_levels(column: pd.Series) -> str | None:
    """Two levels of a column of groups that are spellings of each other, for a message."""
    if pd.api.types.infer_dtype(column) not in ("string", "categorical"):
        return None
    levels = [level for level in column.dropna().unique().tolist() if isinstance(level, str)]
    twins = nearly_alike(levels)
    if twins and len(set(map(_spelling, levels))) <= LEVELS_PER_ROW * column.count():
        return " and ".join(map(quoted, twins))
    return None


def placeholders(ids: pd.Index) -> Sequence[Hashable]:
    """Those of some sorted ids that are a word or a code for none."""
    if ids.inferred_type != "string":
        if len(ids) < 3:
            return []
        # A high code stands far above the rest.
        is_high = ids[-1] in HIGH_CODES and ids[-2] < ids[-1] / 3
        return [int(ids[0])] * bool(ids[0] in NEGATIVE_CODES and ids[1] >= 0) + [
            int(ids[-1])
        ] * bool(is_high)
    words = ids[~ids.str.fullmatch(r"-?\d+(?:\.0)?")].tolist()
    n_numbers = len(ids) - len(words)
    if len(ids) < FEW_NAMES and n_numbers <= len(words):
        return []
    # One or two words among many numbers are no names either, whatever they say.
    few = len(words) <= 2 and n_numbers >= MANY_NUMBERS
    return [w for w in words if w.lower() in PLACEHOLDERS or (few and not re.search(r"\d", w))]


def _list_among(ids: list[str], are_split: bool) -> tuple[str, str] | None:
    """An id whose items behave as ids too, and their separator."""
    known, text = set(ids), "\n".join(ids)
    # Where lists have a space after each semicolon, a bare one belongs to an item, as in old DOIs.
    semicolon = "; " if text.count(";") / 2 < text.count("; ") < text.count(";") else ";"
    for separator in (mark for mark in (semicolon, "|", ",", " and ", " ") if mark in text):
        lists = {node: as_list(node, separator) for node in ids if separator in node}
        places = defaultdict(list)
        for items in lists.values() if separator != " " and not are_split else ():
            for place, item in enumerate(items):
                places[item].append(place)
        recurring = {item for item, found in places.items() if len(found) > 1}
        # Names hold commas too, but a surname keeps its place, and a member of lists does not.
        n_moving = sum(len(set(places[item])) > 1 for item in recurring)
        do_move = n_moving >= max(len(recurring) / 2, FEW_NAMES)
        for node, items in lists.items():
            if separator in (semicolon, "|"):
                is_list = any(item in known or item in recurring for item in items)
            elif separator == " ":
                is_list = all((item in known and item.isdigit()) or "@" in item for item in items)
                is_list |= node[0] + node[-1] == "[]" and all(map(str.isdigit, items))
            else:
                is_list = all(item in known or "@" in item for item in items)
                is_list |= do_move or node[0] + node[-1] == "[]"
            if is_list and len(items) > 1:
                return node, separator
    return None


def _spelling(text: str) -> str:
    plain = "".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
    return WRAPPING.sub(r"\1", plain) if "@" in plain or ":" in plain else plain


def nearly_alike(texts: Iterable[str]) -> tuple[str, str] | None:
    """Two of some distinct texts that have the same `_spelling`."""
    first: dict[str, str] = {}
    pairs = ((first.setdefault(_spelling(text), text), text) for text in texts)
    return next((pair for pair in pairs if pair[0] != pair[1]), None)
