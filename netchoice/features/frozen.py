"""A user's function as it is now, whatever happens later to the variables that it reads."""

from __future__ import annotations

import inspect
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import Any


def frozen(value: Any, done: dict[int, Any] | None = None) -> Any:
    """A copy of a script's function, tied to the present values of its globals and closure.

    A fit calls the function again to predict or refit. After ``for cap in (1, 10): ...`` every
    fit would otherwise see the last cap. Anything but such a function is returned as it is.
    """
    if not inspect.isfunction(value) or hasattr(value, "__patsy_stateful_transform__"):
        return value
    if value.__module__ != "__main__" and "<" not in value.__qualname__:
        return value
    done = {} if done is None else done
    if id(value) not in done:
        cells = tuple(CellType() for _ in value.__closure__ or ())
        names = {"__builtins__": __builtins__, "__name__": value.__module__}
        twin = FunctionType(value.__code__, names, value.__name__, value.__defaults__, cells)
        twin.__kwdefaults__, done[id(value)] = value.__kwdefaults__, twin
        vars(twin).update(vars(value))
        for name in _names_in(value.__code__) & value.__globals__.keys():
            names[name] = frozen(value.__globals__[name], done)
        for cell, original in zip(cells, value.__closure__ or (), strict=True):
            with suppress(ValueError):
                cell.cell_contents = frozen(original.cell_contents, done)
    return done[id(value)]


def _names_in(code: CodeType) -> set[str]:
    nested = (_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return set(code.co_names).union(*nested)
