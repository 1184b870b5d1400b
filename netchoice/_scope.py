"""The user's own variables and functions, as a formula sees them."""

import gc
import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np
import pandas as pd
from patsy import EvalEnvironment

from netchoice._arguments import EvalEnv
from netchoice._frames import owned
from netchoice._patsy import transform_class
from netchoice._types import Scope, State

#: A search of a user's variable goes no deeper once it has seen so many objects.
MOST_OBJECTS = 500


def frozen(value: Any, done: dict[int, Any] | None = None) -> Any:
    """A copy of a script's function, tied to the present values of its globals and closure.

    A fit calls the function again to predict or refit. After ``for cap in (1, 10): ...`` every
    fit would otherwise see the last cap. Data are copied too, and the rest returned as it is.
    """
    if isinstance(value, pd.Series | pd.DataFrame):
        return owned(value)
    # A function may keep a cache or a log in a container of its own, so those stay shared.
    if type(value) is np.ndarray or (done is None and type(value) in (dict, list, set)):
        return value.copy()
    if not inspect.isfunction(value) or transform_class(value):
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


def frames_within(value: Any, seen: set[int] | None = None) -> Iterator[pd.Series | pd.DataFrame]:
    """The Series and frames that a user's variable is or holds, or that a function of it names."""
    seen = set() if seen is None else seen
    if (
        pd.api.types.is_scalar(value)
        or id(value) in seen
        or inspect.ismodule(value)
        or inspect.isclass(value)
    ):
        return
    seen.add(id(value))
    inside: Iterable[Any]
    if isinstance(value, pd.Series | pd.DataFrame):
        yield value
        return
    if inspect.isfunction(value):
        named = _names_in(value.__code__) & value.__globals__.keys()
        defaults = value.__defaults__, value.__kwdefaults__
        inside = [*(value.__globals__[name] for name in named), *defaults, value.__closure__]
    else:
        # That covers containers, the cells of a closure, bound methods and an object's attributes.
        inside = gc.get_referents(value)
    for item in inside if len(seen) < MOST_OBJECTS else ():
        yield from frames_within(item, seen)


def _names_in(code: CodeType) -> set[str]:
    nested = (_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return set(code.co_names).union(*nested)


def callers_scope(eval_env: EvalEnv = 0) -> Scope:
    """The variables of whoever called the function that calls this one.

    As in statsmodels, `eval_env` is a number of further frames to go up, -1 for no variables,
    or a patsy environment. A mapping is taken as it is.
    """
    if isinstance(eval_env, Mapping):
        return eval_env
    if eval_env == -1:
        return {}
    return EvalEnvironment.capture(eval_env or 0, reference=2).namespace


def overridden(variables: Scope, scope: Scope) -> State:
    """The `variables` of a saved fit, with those that `scope` gives anew in their place."""
    return {name: scope.get(name, value) for name, value in variables.items()}
