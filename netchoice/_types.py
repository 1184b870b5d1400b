"""Names for the types that every layer passes around."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: Columns of equal length by name: a data frame without the cost of making one.
Columns: TypeAlias = dict[str, Any]

#: The fields of an object by name, as a saved fit or a table's record holds them.
State: TypeAlias = dict[str, Any]

#: The variables and functions of a user that a formula can read, by name.
Scope: TypeAlias = Mapping[str, Any]


#: A function of a user, or one that numba compiles.
Function: TypeAlias = Callable[..., Any]

#: The functions of a user's own features, by name.
Registered: TypeAlias = Mapping[str, Function]


Seed: TypeAlias = int | np.random.Generator | None

#: The raw statistics of some rows: those of the candidate, of the chooser and of the pair. Each
#: has the shape (n_statistics, n_rows).
RawRows: TypeAlias = tuple[Array, Array, Array]

T = TypeVar("T")


def fields_of(record: Any) -> State:
    """The fields of a dataclass by name, without the copies that ``asdict`` makes."""
    return {entry.name: getattr(record, entry.name) for entry in fields(record)}


def narrowed(value: object, cls: type[T]) -> T:
    """Return `value` as the `cls` that its caller has arranged for it to be."""
    assert isinstance(value, cls), f"Expected {cls.__name__}, not {type(value).__name__}."
    return value
