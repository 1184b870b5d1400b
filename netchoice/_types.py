"""Names for the types that every layer passes around."""

from __future__ import annotations

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: Columns of equal length by name: a data frame without the cost of making one.
Columns: TypeAlias = dict[str, Any]
