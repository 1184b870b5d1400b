"""Every feature, defined once from raw statistics, and the users' own."""

from __future__ import annotations

import inspect
import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.features.expression import unknown_name
from netchoice.features.statistics import (
    Attribute,
    Birth,
    Degree,
    Edges,
    Identity,
    Items,
    LargeGroup,
    Statistic,
    Time,
    Walk,
    holds_lists,
)
from netchoice.network import TemporalNetwork


@dataclass(frozen=True)
class Feature:
    """A column of the long table: `compute` applied to the values of `needs`, row by row."""

    compute: Callable[..., Any]
    needs: tuple[Statistic | Feature, ...]

    @property
    def statistics(self) -> list[Statistic]:
        """The raw statistics behind the feature."""
        nested = (n.statistics if isinstance(n, Feature) else [n] for n in self.needs)
        return [statistic for group in nested for statistic in group]

    def evaluate(self, values: dict[Statistic, Any]) -> Any:
        """The feature, given the values of its statistics."""
        return self.compute(
            *(n.evaluate(values) if isinstance(n, Feature) else values[n] for n in self.needs)
        )


def _itself(value: Any) -> Any:
    return value


def _whole(count: Array) -> Array:
    return count.astype(np.int64)


def _any(count: Array) -> Array:
    return (count > 0).astype(np.int64)


def _log(count: Array) -> Array:
    return np.log(np.maximum(count, 1))


def _same(group: Array, choosers_group: Array, in_small_group: Array) -> Array:
    return _any(((group == choosers_group) & (group >= 0)) + in_small_group)


OUT, IN = Edges("out"), Edges("in")

BUILT_IN = {
    "degree": Feature(_whole, (Degree("in"),)),
    "log_degree": Feature(_log, (Degree("in"),)),
    "has_degree": Feature(_any, (Degree("in"),)),
    "out_degree": Feature(_whole, (Degree("out"),)),
    "age": Feature(_itself, (Birth(),)),
    "fof": Feature(_any, (Walk((OUT, OUT), cap=1),)),
    "fof_count": Feature(_whole, (Walk((OUT, OUT)),)),
    "log_fof_count": Feature(_log, (Walk((OUT, OUT)),)),
    "reciprocal": Feature(_any, (Walk((IN,), cap=1),)),
    "source": Feature(_itself, (Identity(chooser=True),)),
    "target": Feature(_itself, (Identity(),)),
    "time": Feature(_itself, (Time(),)),
}

_REGISTERED: dict[str, Callable[..., Any]] = {}


def register_feature(name: str, function: Callable[..., Any]) -> None:
    """Add a feature of your own, for tables, exact fits and simulations alike.

    Parameters
    ----------
    name : str
        Its name in formulas and tables. Registering a name again replaces the feature.
    function : callable
        Its parameters name the features that it needs, such as ``degree``, a node column
        ``x``, ``source_x``, or ``source``, ``target`` and ``time``. It gets a numpy array for
        each and returns one value per row. It is called on the rows in batches, so a row's
        value must not depend on other rows. Parameters with a default are left alone.

    Examples
    --------
    >>> register_feature("distance", lambda x, source_x: abs(x - source_x))
    """
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"{name!r} cannot stand in a formula: use letters, digits and _.")
    if name in {*BUILT_IN, "choice", "chosen", "sampling_offset"}:
        raise ValueError(f"{name!r} is one of netchoice's own columns: choose another name.")
    if not _parameters(function):
        raise ValueError(f"The function for {name!r} must name features as its parameters.")
    _REGISTERED[name] = function


def _parameters(function: Callable[..., Any]) -> list[str]:
    return [
        p.name
        for p in inspect.signature(function).parameters.values()
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def _call_registered(name: str, function: Callable[..., Any], *values: Any) -> Any:
    arrays = [np.asarray(value) for value in values]
    result = np.asarray(function(**dict(zip(_parameters(function), arrays, strict=True))))
    if result.shape != arrays[0].shape:
        raise ValueError(f"The feature {name!r} must return one value for each row it is given.")
    return result.astype(np.int64) if result.dtype == bool else result


class Catalogue:
    """The features that one network offers, by name. `own` overrides the registered ones.

    Attributes
    ----------
    used : dict
        The user's features that have been asked for.
    """

    def __init__(
        self, network: TemporalNetwork, own: Mapping[str, Callable[..., Any]] | None = None
    ) -> None:
        self.network = network
        self.registered = {**_REGISTERED, **(own or {})}
        self.used: dict[str, Callable[..., Any]] = {}
        self._columns: dict[str, list[tuple[str, str]]] = {}
        sources: Any = pd.DataFrame() if network.outside else network.source_nodes
        for column in network.nodes:
            self._offer("", column)
            if column in sources:
                self._offer("same_", column)
                self._offer("shared_", column)
        for column in sources:
            self._offer("source_", column)

    def _offer(self, prefix: str, column: str) -> None:
        self._columns.setdefault(f"{prefix}{column}", []).append((prefix, column))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "registered": self.used}

    @property
    def names(self) -> list[str]:
        """Every name that a formula can use."""
        built_in = [n for n in BUILT_IN if n != "source" or not self.network.outside]
        return [*built_in, *self.registered, *self._columns]

    def define(self, name: str, within: tuple[str, ...] = ()) -> Feature:
        """The feature called `name`; `within` lists the users' features that asked for it."""
        if name not in self.names:
            asker = f" (a parameter of the feature {within[-1]!r})" if within else ""
            raise unknown_name(name, self.names, f"feature{asker}")
        from_columns = self._columns.get(name, [])
        if len(from_columns) + (name in BUILT_IN or name in self.registered) > 1:
            raise ValueError(
                f"{name!r} is both a node column and a feature. Rename the column, as in "
                f"nodes.rename(columns={{{name!r}: 'own_{name}'}})."
            )
        if from_columns:
            return self._from_column(*from_columns[0])
        if name in BUILT_IN:
            return BUILT_IN[name]
        if name in within:
            raise ValueError(f"The feature {name!r} needs itself: rename its parameter.")
        function = self.used[name] = self.registered[name]
        needs = tuple(self.define(need, (*within, name)) for need in _parameters(function))
        return Feature(partial(_call_registered, name, function), needs)

    def _from_column(self, prefix: str, column: str) -> Feature:
        if prefix in ("", "source_"):
            return Feature(_itself, (Attribute(column, chooser=bool(prefix)),))
        lists = holds_lists(self.network.nodes[column])
        if lists and prefix == "same_":
            raise ValueError(f"The node column {column!r} holds lists: use shared_{column}.")
        if not lists and prefix == "shared_":
            raise ValueError(
                f"shared_{column} needs a node column of lists. Make one with "
                f"split={{{column!r}: ';'}}, or use same_{column}."
            )
        walk = Walk((Items(column, False), Items(column, True)), cap=1)
        if lists:
            return Feature(_any, (walk,))
        return Feature(_same, (LargeGroup(column), LargeGroup(column, chooser=True), walk))
