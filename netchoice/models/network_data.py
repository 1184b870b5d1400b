"""The whole choice sets of a network, without their table."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netchoice._types import Array, Columns
from netchoice.choices.layout import Rows
from netchoice.choices.selection import select_choices
from netchoice.choices.sets import Batch, ChoiceSets, thin
from netchoice.features.definitions import Catalogue
from netchoice.features.expression import unknown_name
from netchoice.features.statistics import Attribute
from netchoice.features.view import View
from netchoice.likelihood.operators import Operator, make_operator
from netchoice.likelihood.parts import Part, Parts
from netchoice.likelihood.softmax import Block
from netchoice.models import learning
from netchoice.models.choice_data import (
    ChoiceData,
    Process,
    checked_frequency,
    make_terms,
    refuse_not_finite,
    take,
)

#: From this many rows on, the dense road takes long enough to warn of.
LONG_DENSE_ROAD = 20_000_000

#: The last Chebyshev terms of a column, as a share of its range, that show a missed kink.
KINK = 2e-9


class DenseRoadWarning(UserWarning):
    """A fit has to visit every candidate of every choice, which takes long."""


class _NotSmooth(Exception):
    """A term has a kink in age that the panels do not follow."""


@dataclass(frozen=True)
class Options:
    """Which choices of a network to model, and how; see `ConditionalLogit.from_network`."""

    start: Any = None
    stop: Any = None
    frequency: Any = None
    dense: bool = False
    by_node: bool = False


class _Census(NamedTuple):
    choices: Array
    size: Array
    reach: list[Array]


class NetworkData(ChoiceData):
    """The choices of a network. With `learn`, the utilities first take levels and means from it."""

    def __init__(
        self, catalogue: Catalogue, options: Options, processes: list[Process], learn: bool
    ) -> None:
        self.catalogue, self.network = catalogue, catalogue.network
        self.options, self.processes = options, processes
        among = processes[0].among
        self.selection = select_choices(catalogue, among, options.start, options.stop)
        self.view = View(catalogue, [name for process in processes for name in process.columns])
        self.frequency = None
        if options.frequency is not None:
            self.frequency = checked_frequency(self.labels(options.frequency, "freq_weights"))

        small = learning.learn_transforms(self, learn)
        self.sets = self.plan(dense="it learns from every row" if small else "")
        if learn:
            learning.learn_levels(self)
        if options.dense and not self.sets.dense:
            self.sets = self.plan(dense="dense=True asks for it")
        try:
            self._take_census()
        except _NotSmooth:
            self.sets = self.plan(dense="it has a kink in age that moves with another feature")
            self._take_census()
        code = None if among is None else among.code
        self._count(-np.log(self.size), "", code, self.selection.dropped)

    def plan(self, dense: str = "", smooth: bool = False) -> ChoiceSets:
        """The batches: as rows if `dense` gives a reason, and blind to kinks if `smooth`."""
        outline = _no_terms if smooth else self._outline
        sets = ChoiceSets(self.view, self.selection.edges, outline, dense, self.options.by_node)
        if sets.dense and not smooth and (n_rows := sets.n_present.sum()) >= LONG_DENSE_ROAD:
            warnings.warn(
                f"This model takes the dense road, since {sets.dense}. Each step of the fit visits "
                f"about {n_rows:,} candidates, at roughly ten million a second. For a quicker "
                "look, narrow start= and stop=, or sample with build_choices.",
                DenseRoadWarning,
                stacklevel=5,
            )
        return sets

    @property
    def index(self) -> pd.Index:
        number = np.cumsum(self.network.timeline.is_choice)[self.selection.edges] - 1
        return pd.Index(number, name="choice")

    @property
    def edges(self) -> pd.DataFrame:
        """The edges that are modelled."""
        return self.network.edges.iloc[self.selection.edges]

    def nodes(self) -> tuple[Array, pd.Index]:
        return self.sets.target, self.network.nodes.index

    def labels(self, given: Any, what: str) -> pd.Series:
        network, edges = self.network, self.selection.edges
        if pd.api.types.is_scalar(given):
            if given in network.edges:
                return network.edges[given].iloc[edges]
            if given not in self.catalogue.names:
                raise unknown_name(given, [*network.edges, *self.catalogue.names], "column")
            line, begin = network.timeline, np.arange(len(edges) + 1)
            view = View(self.catalogue, [given])
            values = view.rows(line.source[edges], line.step[edges], begin, line.target[edges])
            return pd.Series(values[given])
        # The network sorts its edges, so positions in the user's frame are not positions here.
        n_given = network.n_choices + sum(network.dropped.values())
        labels = network.edges.index
        if isinstance(given, pd.Series) and len(given) in (n_given, network.n_edges):
            if given.index.is_unique and labels.is_unique and labels.isin(given.index).all():
                return given.loc[labels[edges]]
        elif len(given) == len(edges) and (len(given) < n_given or labels.is_monotonic_increasing):
            return pd.Series(given)
        raise ValueError(
            f"Give {what} as the name of a column of the edges, as a Series with the index of "
            f"the edges, or as a value for each of the {len(edges):,} choices in order of time."
        )

    def fingerprint(self) -> dict[str, int]:
        edges = self.edges
        edge = [edges[name] for name in ("source", "time", "target") if name in edges]
        return {
            "choices": self._digest(*edge, count=self.frequency),
            "sizes": self._digest(*edge, self.size, count=self.frequency),
        }

    def candidates(self, batch: Batch, operator: Operator, process: Process) -> Array:
        """The rows of a batch that describe some candidate of a process."""
        live = operator.in_use(np.ones(operator.n_sets, bool))
        live[batch.chosen] = True
        if process.among is not None:
            live[live] = process.among.holds(take(batch.features, live), int(live.sum()))
        return live

    def refuse_missing(self, features: Columns, names: list[str]) -> None:
        """Name a node column that is missing in the rows of a formula that uses it."""
        for name in names:
            for attribute in self.view.features[name].statistics:
                if isinstance(attribute, Attribute) and pd.isna(features[name]).any():
                    table = self.network.source_nodes if attribute.chooser else self.network.nodes
                    lacking = table.index[table[attribute.column].isna()]
                    if len(lacking):
                        raise ValueError(
                            f"The formula uses {name!r}, but the node column {attribute.column!r} "
                            f"is missing for {len(lacking):,} nodes, such as {lacking[0]}. Fill "
                            "it in, or leave those nodes out with among= and a column that marks "
                            "the others."
                        )

    def _outline(self, features: Columns, n_rows: int) -> Array:
        """Every function of the features that the model uses, for finding kinks in age."""
        rows = [np.empty((0, n_rows))]
        for process in self.processes:
            self.refuse_missing(features, process.utility.columns)
            values = [f.outline(features, n_rows) for f in process.utility.factors.values()]
            if process.among is not None:
                inside = process.among.holds(features, n_rows)[None]
                values = [inside * 1.0, *(np.where(inside, value, 0.0) for value in values)]
            rows += values
        return np.vstack(rows)

    def _take_census(self) -> None:
        self.sets.narrow(sum(len(process.utility.input_names) for process in self.processes))
        self.parts = Parts(self._part, len(self.sets.spans))
        self.size = np.empty(len(self.selection.edges), np.int32)
        reaches = []
        for census in self.parts.map(_census):
            self.size[census.choices] = census.size
            reaches.append(census.reach)
        self.reach = [np.max(reach, axis=0) for reach in zip(*reaches, strict=True)]

    def _part(self, index: int) -> Part:
        batch = self.sets.batch(index)
        operator = make_operator(batch.layout, batch.n_rows)
        block, reach = self._block(batch, operator, 0)
        return Part([block], [reach])

    def _block(self, batch: Batch, operator: Operator, which: int) -> tuple[Block, Array]:
        process = self.processes[which]
        live = self.candidates(batch, operator, process)
        features = batch.features if live.all() else take(batch.features, live)
        self.refuse_missing(features, process.utility.columns)
        x = values = process.utility.matrix(features, int(live.sum()))
        refuse_not_finite(values, process.utility, features)
        if not live.all():
            x = np.zeros((len(values), len(live)))
            x[:, live] = values
        if not operator.interpolates(np.vstack([live, x]) if process.among else x, KINK):
            raise _NotSmooth
        offset = np.where(live, 0.0, -np.inf)
        terms, reach = make_terms(process.utility, x, offset, operator, batch.chosen, batch.set)
        as_rows = None if isinstance(batch.layout, Rows) else partial(self._as_rows, which)
        per_choice = (batch.choices, batch.set, batch.chosen, batch.target)
        return Block(operator, terms, *per_choice, as_rows), reach

    def _as_rows(self, which: int, choices: Array) -> Iterator[Block]:
        for batch in self.sets.dense_batches(choices):
            yield self._block(batch, make_operator(batch.layout, batch.n_rows), which)[0]

    def chosen_sample(self) -> tuple[Array, Array, Array]:
        """The raw statistics of some of the chosen nodes."""
        return self.sets.chosen_rows(thin(len(self.selection.edges), 200))


def _no_terms(features: Columns, n_rows: int) -> Array:
    return np.empty((0, n_rows))


def _census(part: Part) -> _Census:
    block = part.blocks[0]
    size = block.operator.count(block.terms.offset > -np.inf)
    return _Census(block.choices, size[block.set], part.facts)
