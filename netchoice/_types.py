"""Names for the types that every layer passes around."""

from dataclasses import fields
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: Columns of equal length by name: a data frame without the cost of making one.
Columns: TypeAlias = dict[str, Any]


def fields_of(record: Any) -> dict[str, Any]:
    """The fields of a dataclass by name, without the copies that ``asdict`` makes."""
    return {own.name: getattr(record, own.name) for own in fields(record)}
