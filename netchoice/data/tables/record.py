"""What a long table records of how it was built, in its attrs and in its manifest on disk."""

import re
from collections.abc import Collection, Hashable, Mapping
from typing import Any

from netchoice._types import State

#: The format of the record. One without a number is format 1.
FORMAT = 4

#: By what is chosen, the column that numbers the lists. Like the offset, it needs no record.
LIST_COLUMNS = {"target": "choice_list", "member": "member_list"}


def upgraded(record: Mapping[str, Any]) -> State:
    """A copy of a record of any format, in the present one."""
    version = record.get("format", 1)
    if version > FORMAT:
        raise ValueError(
            f"This table was built in format {version}, and this version of netchoice reads up "
            f"to {FORMAT}. Upgrade netchoice."
        )
    record = {**record, "format": FORMAT, "dropped": dict(record.get("dropped", {}))}
    if version == 1:
        # That format has only the text of the design, which it wrote in one of two ways.
        record["stratified"] = bool(re.fullmatch(r"(?s).*\d+ others", record.get("sampling", "")))
    return record


def record_of(table: Any) -> State:
    """The record of a frame or of a table on disk. That of a user's own table says nothing."""
    return upgraded(getattr(table, "attrs", {}).get("netchoice", {}))


def list_column(columns: Collection[Hashable], record: Mapping[str, Any]) -> tuple[str, str] | None:
    """What is chosen and the column of the lists, if a table has one. Its `record` may need it."""
    if record.get("lists") and (name := LIST_COLUMNS[record["choice"]]) not in columns:
        raise ValueError(
            f"This table's choices come in lists, and without its column {name!r} the fit would be "
            "wrong. Keep that column."
        )
    return next(((choice, name) for choice, name in LIST_COLUMNS.items() if name in columns), None)
