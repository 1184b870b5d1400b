"""Every feature, defined once from raw statistics, and the users' own."""

from __future__ import annotations

import ast
import inspect
import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.features.attributes import both_sides, changes_of, holds_lists
from netchoice.features.calls import Names, gw, parse_call
from netchoice.features.expression import plain_column, unknown_name
from netchoice.features.graph import EACH, LATEST
from netchoice.features.layers import Edges, Items, Memory, Pairs
from netchoice.features.smoothness import Shape
from netchoice.features.statistics import (
    Attribute,
    Birth,
    Degree,
    Identity,
    LargeGroup,
    Since,
    Statistic,
    Time,
    Walk,
)
from netchoice.network import TemporalNetwork


@dataclass(frozen=True)
class Feature:
    """A column of the long table: `compute` applied to the values of `needs`, row by row.

    `shape` is how it depends on a clock among them.
    """

    compute: Callable[..., Any]
    needs: tuple[Statistic | Feature, ...]
    shape: Shape = Shape.ROUGH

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


def _equal(own: Any, choosers: Any) -> Array:
    return (pd.Series(own, dtype=object) == pd.Series(choosers, dtype=object)).to_numpy(np.int64)


def _absdiff(own: Any, choosers: Any) -> Array:
    return abs(plain_column(own).to_numpy(np.float64) - plain_column(choosers).to_numpy(np.float64))


def _similarity(spread: float, own: Any, choosers: Any) -> Array:
    return 1 - _absdiff(own, choosers) / spread


def _faded(half_life: float, count: Array, since: Array) -> Array:
    return count * np.exp2(-abs(since) / half_life)


def _recency(count: Array, since: Array) -> Array:
    return (count > 0) / (1 + since)


def _with_forms(count: str, any_of: str, statistic: Degree | Walk) -> dict[str, Feature]:
    """A count, its log and whether it is above 0."""
    capped = replace(statistic, cap=1) if isinstance(statistic, Walk) else statistic
    return {
        count: Feature(_whole, (statistic,)),
        f"log_{count}": Feature(_log, (statistic,)),
        any_of: Feature(_any, (capped,)),
    }


OUT, IN = Edges("out"), Edges("in")
_PAIR, _SINCE_PAIR = Walk((Edges("out", EACH),)), Walk((Edges("out", LATEST),))

BUILT_IN = {
    **_with_forms("degree", "has_degree", Degree("in")),
    **_with_forms("out_degree", "has_out_degree", Degree("out")),
    "source_degree": Feature(_whole, (Degree("in", chooser=True),)),
    "source_out_degree": Feature(_whole, (Degree("out", chooser=True),)),
    "age": Feature(_itself, (Birth(),), Shape.MONOTONE),
    "since_sent": Feature(_itself, (Since("out"),), Shape.MONOTONE),
    "since_received": Feature(_itself, (Since("in"),), Shape.MONOTONE),
    **_with_forms("fof_count", "fof", Walk((OUT, OUT))),
    **_with_forms("cyclic_count", "cyclic", Walk((IN, IN))),
    **_with_forms("common_sender_count", "common_sender", Walk((IN, OUT))),
    **_with_forms("common_receiver_count", "common_receiver", Walk((OUT, IN))),
    **_with_forms("four_cycle_count", "four_cycle", Walk((OUT, IN, OUT))),
    **_with_forms("reciprocal_count", "reciprocal", Walk((Edges("in", EACH),))),
    **_with_forms("repeat_count", "repeat", _PAIR),
    "since_repeat": Feature(_itself, (_SINCE_PAIR,)),
    "recency": Feature(_recency, (_PAIR, _SINCE_PAIR)),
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
                for prefix in ("same_", "shared_", "absdiff_", "sim_"):
                    self._offer(prefix, column)
        for column in sources:
            self._offer("source_", column)
        for column in () if network.pairs is None else network.pairs:
            self._columns.setdefault(str(column), []).append(("pair", column))

    def _offer(self, prefix: str, column: str) -> None:
        self._columns.setdefault(f"{prefix}{column}", []).append((prefix, column))

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "registered": self.used}

    @property
    def names(self) -> list[str]:
        """Every name that a formula can use."""
        built_in = [n for n in BUILT_IN if not (n.startswith("source") and self.network.outside)]
        return Names([*built_in, *self.registered, *self._columns])

    def define(self, name: str, within: tuple[str, ...] = ()) -> Feature:
        """The feature called `name`; `within` lists the users' features that asked for it."""
        if (call := parse_call(name)) is not None:
            return self._called(call)
        if name not in self.names:
            asker = f" (a parameter of the feature {within[-1]!r})" if within else ""
            raise unknown_name(name, self.names, f"feature{asker}")
        from_columns = self._columns.get(name, [])
        if len(from_columns) + (name in BUILT_IN or name in self.registered) > 1:
            raise ValueError(
                f"{name!r} is both a node column (or pair column) and a feature. Rename it, as in "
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

    def _called(self, call: ast.Call) -> Feature:
        """A count with geometric weights, or with a memory: nested calls each set a part of it."""
        text, options = ast.unparse(call), {}
        inner: Any = call
        while isinstance(inner, ast.Call):
            kind = ast.unparse(inner.func)
            key = {"window": "length", "decay": "half_life", "weighted": "by", "gw": "alpha"}[kind]
            given = [*inner.args[1:], *(k.value for k in inner.keywords if k.arg == key)]
            if (
                len(given) != len(inner.args) + len(inner.keywords) - 1
                or len(given) > 1
                or not (given or kind == "gw")
            ):
                raise ValueError(f"In {text}, write {kind}(count, {key}=...).")
            if kind == "gw" and inner is call:
                weights = partial(gw, alpha=ast.literal_eval(given[0])) if given else gw
                return Feature(weights, (self.define(ast.unparse(inner.args[0])),))
            if kind in options or kind == "gw":
                raise ValueError(
                    f"In {text}, {kind}() must come once, and gw() outside the others."
                )
            options[kind], inner = ast.literal_eval(given[0]) if given else None, inner.args[0]

        feature = self.define(inner.id)
        (count, *_), scaled = feature.needs, bool(options.keys() - {"window"})
        hops: Any = count.hops if isinstance(count, Walk) else ()
        if feature.compute not in ((_whole,) if scaled else (_whole, _log, _any)) or not all(
            isinstance(hop, Edges) for hop in hops
        ):
            raise ValueError(
                f"In {text}, {inner.id!r} must be a count of edges or paths, such as degree or "
                "fof_count. Take logs outside, as in log1p(decay(degree, '7D'))."
            )
        if "weighted" in options:
            self._check_weight(options["weighted"], text, len(hops))
        ticks = {
            k: self.network.clock.ticks_in(v, text) for k, v in options.items() if k != "weighted"
        }
        # A path is as old as its links are on average, so it too halves in a half-life.
        half_life = ticks.get("decay", np.inf) * max(len(hops), 1)
        memory = Memory(ticks.get("window", np.inf), half_life, options.get("weighted"))
        compute = _itself if scaled else feature.compute
        if isinstance(count, Walk):
            return Feature(
                compute, (replace(count, hops=tuple(replace(hop, memory=memory) for hop in hops)),)
            )
        assert isinstance(count, Degree)
        if "decay" not in options:
            return Feature(compute, (replace(count, memory=memory),))
        since = Since(
            count.direction, self.network.past.timeline.end is not None, chooser=count.chooser
        )
        faded = partial(_faded, half_life / self.network.timeline.ticks_per_unit)
        return Feature(faded, (replace(count, memory=memory), since), Shape.SMOOTH)

    def _check_weight(self, column: Any, text: str, n_hops: int) -> None:
        edges = self.network.past.edges
        if n_hops > 1:
            raise ValueError(f"In {text}: only degrees and the edges of a pair can be weighted.")
        if column not in edges:
            raise unknown_name(column, edges.columns, "column of the edges")
        weight = plain_column(edges[column])
        bad = (
            ~np.isfinite(weight.to_numpy())
            if weight.dtype.kind in "bf"
            else pd.to_numeric(weight, errors="coerce").isna().to_numpy()
        )
        if bad.any() or weight.dtype.kind not in "bf":
            raise ValueError(
                f"The weight {column!r} is not a number in row {edges.index[bad.argmax()]}."
            )

    def _from_column(self, prefix: str, column: str) -> Feature:
        if prefix in ("", "source_"):
            return Feature(_itself, (Attribute(column, chooser=bool(prefix)),))
        if prefix == "pair":
            return Feature(_itself, (Walk((Pairs(column),)),))
        both, changes = (
            (Attribute(column), Attribute(column, chooser=True)),
            changes_of(self.network, column),
        )
        if prefix in ("absdiff_", "sim_"):
            values = plain_column(
                [*both_sides(self.network, column), *(() if changes is None else changes)]
            )
            if values.dtype.kind not in "bf":
                raise ValueError(
                    f"{prefix}{column} needs numbers in {column!r}: use same_{column}."
                )
            # Nodes that no edge touches count too, or later edges would change earlier rows.
            listed = self.network.extremes.get(column, [])
            ends = [float(values.min()), float(values.max()), *listed]
            spread = max(ends) - min(ends) or 1.0
            return Feature(_absdiff if prefix == "absdiff_" else partial(_similarity, spread), both)
        lists = holds_lists(self.network.nodes[column])
        if lists and prefix == "same_":
            raise ValueError(f"The node column {column!r} holds lists: use shared_{column}.")
        if not lists and prefix == "shared_":
            raise ValueError(
                f"shared_{column} needs a node column of lists. Make one with "
                f"split={{{column!r}: ';'}}, or use same_{column}."
            )
        if changes is not None:
            if lists:
                raise ValueError(f"shared_{column} is not available for lists that change.")
            return Feature(_equal, both)
        walk = Walk((Items(column, False), Items(column, True)), cap=1)
        if lists:
            return Feature(_any, (walk,))
        return Feature(_same, (LargeGroup(column), LargeGroup(column, chooser=True), walk))
