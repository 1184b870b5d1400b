"""The whole choice sets of a network, without their table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from netchoice._arrays import thin
from netchoice._checks import unknown_name
from netchoice._frames import take
from netchoice._types import Array, Columns
from netchoice._warn import warn
from netchoice.choices.kinds import SETS
from netchoice.choices.layout import Rows
from netchoice.choices.selection import Selection
from netchoice.choices.sets import Batch, ChoiceSets
from netchoice.data.cluster import make_parts
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.statistics import Attribute
from netchoice.formula.nonlinear import Nonlinear
from netchoice.formula.process import BoundProcess
from netchoice.likelihood.operators import Operator, make_operator
from netchoice.likelihood.parts import Part
from netchoice.likelihood.softmax import Block
from netchoice.models import learning
from netchoice.models.blocks import NotSmooth, Prepared, prepare
from netchoice.models.choice_data import ChoiceData, checked_frequency

#: From this many rows on, the dense road takes long enough to warn of.
LONG_DENSE_ROAD = 20_000_000

#: Its rough speed, for that warning.
DENSE_ROWS_PER_SECOND = 1e7


class DenseRoadWarning(UserWarning):
    """A fit has to visit every candidate of every choice, which takes long."""


@dataclass(frozen=True)
class Options:
    """How to model the choices: `frequency` counts each, and the rest are as in `ChoiceSets`."""

    frequency: Any = None
    dense: bool = False
    by_node: bool = False


class NetworkData(ChoiceData):
    """Some choices of a network. With `learn`, the utilities first learn from them."""

    def __init__(
        self,
        catalogue: Catalogue,
        selection: Selection,
        options: Options,
        processes: list[BoundProcess],
        learn: bool,
        client: Any = None,
    ) -> None:
        self.catalogue, self.network, self.selection = catalogue, catalogue.network, selection
        self.options, self.processes, self.client = options, processes, client
        self.evaluator = FeatureEvaluator(
            catalogue, [name for process in processes for name in process.columns]
        )
        self.frequency, self.record = options.frequency, {"choice": self.network.choice}
        if self.network.timeline.pairs:
            _check_for_pairs(processes, options)
        if learn and options.frequency is not None:
            self.frequency = checked_frequency(self.labels(options.frequency, "freq_weights"))

        small = learning.learn_transforms(self, learn)
        dense = "it learns from every row" if small else "dense=True asks for it" * options.dense
        self.sets = self.plan(dense)
        if learn:
            self._unless_kinked(lambda: learning.learn_levels(self))
        self._divide()

    def survey(self) -> None:
        single = len(self.processes) == 1

        def measure() -> None:
            self._divide()
            self._measure(len(self.selection.edges), count=single)

        self._unless_kinked(measure)
        if not single:
            self.size = self.sets.sizes
        among = self.processes[0].among if single else None
        self._count(-np.log(self.size), "", among and among.code, self.selection.dropped)

    def _unless_kinked(self, work: Callable[[], None]) -> None:
        try:
            work()
        except NotSmooth:
            self.sets = self.plan("it has a kink in age that moves with another feature")
            work()

    def _divide(self) -> None:
        self.sets.narrow(sum(len(process.utility.input_names) for process in self.processes))
        self.parts = make_parts(self._part, len(self.sets.spans), self.client)

    def plan(self, dense: str = "", smooth: bool = False) -> ChoiceSets:
        """The batches: as rows if `dense` gives a reason, and blind to kinks if `smooth`."""
        terms = [] if smooth else [e for process in self.processes for e in process.expressions]
        kind = SETS[self.network.choice]
        sets = kind(self.evaluator, self.selection.edges, terms, dense, self.options.by_node)
        slow = sets.dense and sets.has_cells and not smooth
        if slow and (n_rows := sets.n_present.sum()) >= LONG_DENSE_ROAD:
            minutes = n_rows / DENSE_ROWS_PER_SECOND / 60
            time = f"{minutes:,.0f} minutes" if minutes >= 2 else f"{60 * minutes:.0f} seconds"
            warn(
                f"This model takes the dense road, since {sets.dense}. Each step of the fit visits "
                f"about {n_rows:,} candidates, in roughly {time}. For a quicker look, narrow "
                "start= and stop=, or sample with build_choices.",
                DenseRoadWarning,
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
            if network.choice in ("source", "pair") and given == "source":
                raise ValueError(
                    f"choice={network.choice!r} has no chooser, so 'source' cannot be {what}. Use "
                    "'time', or a column of the edges such as a day."
                )
            if given in network.edges:
                return network.edges[given].iloc[edges]
            if given not in self.catalogue.names:
                raise unknown_name(given, [*network.edges, *self.catalogue.names], "column")
            line, begin = network.timeline, np.arange(len(edges) + 1)
            evaluator = FeatureEvaluator(self.catalogue, [given])
            values = evaluator.rows(line.source[edges], line.step[edges], begin, line.target[edges])
            if len(values) > 1:
                raise ValueError(f"A pair has two values of {given!r}, so it cannot be {what}.")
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

    def is_outcome(self, name: str) -> bool:
        """Whether the column or feature `name` depends on which candidate was chosen."""
        if name != "target" and (name in self.network.edges or name not in self.catalogue.names):
            return False
        return not FeatureEvaluator(self.catalogue, [name]).is_choosers(name)

    def fingerprint(self) -> dict[str, int]:
        edges = self.edges
        edge = [edges[name] for name in ("source", "time", "target") if name in edges]
        return {
            "choices": self._digest(*edge, count=self.frequency),
            "sizes": self._digest(*edge, self.size, count=self.frequency),
        }

    def refuse_missing(self, features: Columns, names: list[str]) -> None:
        """Name a node column that is missing in the rows of a formula that uses it."""
        for name in names:
            for attribute in self.evaluator.features[name].statistics:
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

    def _part(self, index: int) -> Part:
        batch = self.sets.batch(index)
        operator = make_operator(batch.layout, batch.n_rows)
        return self._part_of(
            [self._prepare(batch, operator, k) for k in range(len(self.processes))]
        )

    def _prepare(self, batch: Batch, operator: Operator, which: int) -> Prepared:
        process = self.processes[which]

        def matrix(rows: Array) -> Array:
            features = take(batch.features, rows)
            self.refuse_missing(features, process.utility.columns)
            return process.utility.matrix(features, int(rows.sum()))

        as_rows = None if isinstance(batch.layout, Rows) else partial(self._as_rows, which)
        return prepare(batch, operator, process, which, matrix, batch.offset, as_rows)

    def _as_rows(self, which: int, choices: Array) -> Iterator[Block]:
        for batch in self.sets.dense_batches(choices):
            yield from self._prepare(batch, make_operator(batch.layout, batch.n_rows), which).blocks

    def chosen_sample(self) -> tuple[Array, Array, Array]:
        """The raw statistics of some of the chosen nodes."""
        return self.sets.chosen_rows(thin(len(self.selection.edges), 200))


def _check_for_pairs(processes: list[BoundProcess], options: Options) -> None:
    """Refuse what has no meaning yet as a sum over two ends."""
    if options.by_node:
        raise ValueError("node_effects= is not available with choice='pair'.")
    for process in processes:
        if isinstance(process.utility, Nonlinear):
            raise ValueError("A Utility is not available with choice='pair': use a formula.")
        for expression in process.utility.expressions:
            if expression.transforms:
                raise ValueError(
                    f"{expression.code!r} learns from the rows, which is not available with "
                    "choice='pair'. Put in the numbers themselves, as in I(degree - 3)."
                )
