"""The whole choice sets of a network, without their table."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from netchoice._checks import unknown_name
from netchoice._frames import digest
from netchoice._types import Array, Columns, fields_of
from netchoice._warn import warn
from netchoice.choices.kinds import SETS
from netchoice.choices.selection import Selection, on_candidates, select_choices
from netchoice.choices.sets import ChoiceSets
from netchoice.choices.table import MAX_ROWS, TableBuilder
from netchoice.data import learning
from netchoice.data.base import CHOOSERS_CHOICES, EDGE, ChoiceData
from netchoice.data.blocks import NotSmooth
from netchoice.data.cluster import make_parts
from netchoice.data.roads.batched import BatchedParts
from netchoice.data.roads.costs import cheapest_road
from netchoice.data.roles import Roles, are_survey_weights, checked_frequency
from netchoice.data.tables.table import TableData
from netchoice.features.catalogue import Catalogue
from netchoice.features.ends import is_undirected_pair
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.expression import Expression
from netchoice.formula.specification import Specification
from netchoice.likelihood.parts import Parts
from netchoice.network import TemporalNetwork
from netchoice.network.entries import entries_of
from netchoice.network.ties import record_on, shared_lists

#: A fit that is expected to take more seconds than this says so at the start.
LONG_FIT = 60.0

#: The most candidates that are listed for one pass, which then takes some ten minutes.
MAX_LISTED = 2_000_000_000


class DenseRoadWarning(UserWarning):
    """A fit has so many candidates to visit that it will take over a minute."""


@dataclass(frozen=True)
class Options:
    """`dense` visits each candidate, and `listed` gives it a row. `by_node` is for node effects."""

    dense: bool = False
    by_node: bool = False
    listed: bool = False


class NetworkData(ChoiceData):
    """Some choices of a network. With `learn`, the utilities first learn from them."""

    kind = "network"

    def __init__(
        self,
        catalogue: Catalogue,
        selection: Selection,
        spec: Specification,
        options: Options,
        client: Any = None,
        freq_weights: Any = None,
        learn: bool = False,
    ) -> None:
        spec = replace(spec, among=on_candidates(catalogue, spec.among))
        super().__init__(
            spec, Roles("chosen", "choice", node="target" if options.by_node else None), client
        )
        self.catalogue, self.network, self.selection = catalogue, catalogue.network, selection
        self.options, self.evaluator = options, FeatureEvaluator(catalogue, spec.columns)
        self.registered, self.summed_features = catalogue.used, self.evaluator.summed
        self.record = {"choice": self.network.choice, "dropped": selection.dropped}
        self.record |= {"among": selection.only, **record_on(self.network, selection.edges)}
        self.record |= self.evaluator.record
        self.list_number = shared_lists(self.network, selection.edges)
        if freq_weights is not None:
            self.frequency = checked_frequency(self.labels(freq_weights, "freq_weights"))
            named = pd.api.types.is_scalar(freq_weights)
            self.is_survey = are_survey_weights(
                self.network.origin.edges.get(freq_weights, ()) if named else freq_weights
            )
        self._build(learn)

    def _build(self, learn: bool) -> None:
        """Make the `sets` and the parts."""
        spec, selection, options = self.spec, self.selection, self.options
        dense = "dense=True asks for it" * (options.dense or options.listed)
        if any(
            expression.transforms for p in spec.processes for expression in p.utility.expressions
        ):
            sets = self._sets()
            dense = "it learns from every row" if learning.sees_whole_table(sets) else dense
            if learn:
                learning.learn_transforms(sets, selection, spec)
        try:
            self._divide(dense, learn)
        except NotSmooth:
            self._divide(
                "it has a narrow peak in age, or a kink that moves with another feature", learn
            )

    def __len__(self) -> int:
        return len(self.selection.edges)

    @property
    def size(self) -> Array:  # type: ignore[override]
        return self.measures.size

    @property
    def index(self) -> pd.Index:  # type: ignore[override]
        number = np.cumsum(self.network.timeline.is_choice)[self.selection.edges] - 1
        return pd.Index(number, name="choice")

    @property
    def own_labels(self) -> pd.Index:
        return self.edges.index

    def subset(self, keep: Array, reason: str) -> ChoiceData:
        some = self._with(selection=self.selection.keep(keep, reason))
        return some.weighted_like(self, keep)

    def listed(self) -> ChoiceData:
        options = replace(self.options, listed=True)
        return self._with(options=options, client=None).weighted_like(self)

    def with_spec(self, spec: Specification, by_node: bool = False) -> ChoiceData:
        options = replace(self.options, by_node=by_node or self.options.by_node)
        return self._with(spec=spec, options=options).weighted_like(self)

    def stored_parts(self, spec: Specification, listed: bool) -> Parts:
        sets = self._sets("each candidate is wanted" * listed, spec.expressions)
        n_rows = sets.most_rows.sum(where=sets.opens_set, dtype=float)
        if sets.dense and n_rows > MAX_LISTED:
            raise ValueError(
                f"This would list {n_rows:,.0f} candidates, since {sets.dense}, and the limit is "
                f"{MAX_LISTED:,}. Fit a shorter period, with start= and stop=."
            )
        return Parts(BatchedParts(sets, spec).part, len(sets.spans))

    @property
    def offered(self) -> Collection[str]:
        return self.catalogue.names

    def chosen_features(self, names: list[str]) -> list[Columns]:
        evaluator = FeatureEvaluator(self.catalogue, names)
        return evaluator.at_ends(*evaluator.raw_edges(self.selection.edges))

    def with_event_column(self, name: str, value: Expression) -> ChoiceData:
        network, evaluator = self.network._twin(), FeatureEvaluator(self.catalogue, value.columns)
        values = np.asarray(value(evaluator.of_edges(np.arange(len(network.timeline.step)))))
        network._other_columns = network._other_columns.assign(**{name: values})
        twin = self._with(catalogue=Catalogue(network, self.registered))
        return twin.weighted_like(self)

    def is_constant(self, expression: Expression) -> bool:
        return FeatureEvaluator(self.catalogue, expression.columns).reads_only_chooser(expression)

    def in_network(self, network: TemporalNetwork, labels: Array) -> ChoiceData:
        """Those choices of a simulated network whose edges have these `labels`."""
        catalogue = Catalogue(network := network.for_choice(self.network.choice), self.registered)
        selection = select_choices(catalogue, self.spec.among)
        drawn = np.isin(network.edges.index[selection.edges], labels)
        return self._with(
            catalogue=catalogue, selection=selection.keep(drawn, "not drawn"), client=None
        )

    @property
    def times(self) -> Array:
        """The ticks of the choices."""
        line = self.network.timeline
        return line.time[line.step[self.selection.edges]]

    @property
    def last_seen(self) -> float:
        """The ticks of the last moment that has a bearing on a fit."""
        return float(self.times[-1])

    def before(self, catalogue: Catalogue, spec: Specification, stop: float) -> ChoiceData:
        """The same kind of choices in the network as it was before the ticks `stop`.

        `spec` learns from them.
        """
        selection, line = select_choices(catalogue, spec.among), catalogue.network.timeline
        in_time = line.time[line.step[selection.edges]] >= self.times[0]
        if not in_time.any():
            raise ValueError("The fit's own start= leaves it no choice before then.")
        selection = selection.keep(in_time, "before start")
        own = {"catalogue": catalogue, "selection": selection, "spec": spec, "client": None}
        return self._with(**own, learn=True).in_computable_units()

    def sampled(self, negatives: Any, seed: Any, scope: Mapping[str, Any]) -> ChoiceData:
        spec = self.spec
        builder = TableBuilder(
            self.catalogue, self.selection, spec.columns, negatives, spec.among, None, seed, scope
        )
        builder.check_size(MAX_ROWS)
        return TableData(builder.table(), self.roles, spec).weighted_like(self)

    def require_network(self, problem: str) -> TemporalNetwork:
        return self.network

    def chosen_rows(self, columns: list[str]) -> pd.DataFrame:
        return self.edges[[name for name in columns if name in self.network.edges]]

    def edges_in(self, catalogue: Catalogue) -> Array | None:
        return self.selection.edges if catalogue.network.origin is self.network.origin else None

    def _content(self) -> dict[str, Any]:
        return {
            "choice": self.network.choice,
            "network": self.network.origin.state(),
            "selection": fields_of(self.selection),
            "options": fields_of(self.options),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], like: Any) -> ChoiceData:
        """The inverse of `state`, with the specification and features of `like`."""
        network = TemporalNetwork.from_state(state["network"]).for_choice(state["choice"])
        selection, options = Selection(**state["selection"]), Options(**state["options"])
        return cls(Catalogue(network, like.registered), selection, like.spec, options)

    @property
    def edges(self) -> pd.DataFrame:
        """The edges that are modelled."""
        return self.network.edges.iloc[self.selection.edges]

    def nodes(self) -> tuple[Array, pd.Index]:
        return self.sets.target, self.network.nodes.index

    def entries(self) -> tuple[pd.DataFrame, Array] | None:
        found = entries_of(self.network, self.selection.edges)
        return None if found is None else (found, found.index.get_indexer(self.nodes()[1]))

    def labels(self, given: Any, what: str) -> pd.Series:
        network, edges = self.network, self.selection.edges
        if pd.api.types.is_scalar(given):
            if given == "source" and (network.choice == "source" or is_undirected_pair(network)):
                raise ValueError(
                    f"choice={network.choice!r} has no chooser, so 'source' cannot be {what}. Use "
                    "'time', or a column of the edges such as a day."
                )
            return edge_column(self.catalogue, given, edges, what)
        # The network sorts its edges, so positions in the user's frame are not positions here.
        n_given = network.n_choices + sum(network.dropped.values())
        labels = network.edges.index
        if isinstance(given, pd.Series) and len(given) in (n_given, network.n_edges):
            if given.index.is_unique and labels.is_unique and labels.isin(given.index).all():
                return given.loc[labels[edges]]
        elif len(given) == len(edges) and (len(given) < n_given or labels.is_monotonic_increasing):
            return pd.Series(given)
        elif len(given) == len(edges):
            raise ValueError(
                f"The network has put its edges in another order, so the values of {what} could "
                "follow either. Give a column's name, or a Series with the index of the edges."
            )
        raise ValueError(
            f"Give {what} as the name of a column of the edges, as a Series with the index of "
            f"the edges, or as a value for each of the {len(edges):,} choices in order of time."
        )

    def choosers(self) -> tuple[str, Array] | None:
        if self.network.choice not in CHOOSERS_CHOICES or self.network.outside:
            return None
        return "source", self.sets.chooser

    def is_outcome(self, name: str) -> bool:
        if name != "target" and (name in self.network.edges or name not in self.catalogue.names):
            return False
        return not FeatureEvaluator(self.catalogue, [name]).is_choosers(name)

    def digests(self) -> dict[str, int]:
        edge = [column for _, column in self.chosen_rows(EDGE).items()]
        line = self.network.timeline
        step = line.step[self.selection.edges]
        place_in_time = step - np.searchsorted(line.time, line.time[step])
        return {
            "choices": digest(*edge, count=self.frequency),
            "order": digest(*edge, place_in_time, count=self.frequency),
            "sizes": digest(*edge, self.size, count=self.frequency),
        }

    def _with(self, **changes: Any) -> NetworkData:
        own: Any = {"catalogue": self.catalogue, "selection": self.selection, "spec": self.spec}
        return type(self)(**own | {"options": self.options, "client": self.client} | changes)

    def _sets(self, dense: str = "", terms: Any = None) -> ChoiceSets:
        """The batches: as rows if `dense` gives a reason, and blind to kinks without `terms`."""
        kind = SETS[self.network.choice]
        return kind(self.evaluator, self.selection.edges, terms or [], dense, self.options.by_node)

    def _divide(self, dense: str, learn: bool) -> None:
        """Take the cheapest road or, if `dense` gives a reason, that of every candidate."""
        self.sets = self._sets(dense, self.spec.expressions)
        if learn:
            learning.learn_levels(self.sets, self.spec)
        self.road = cheapest_road(self.sets, self.spec, bool(dense), self.options.listed)
        if learn and self.road.seconds > LONG_FIT:
            warn(self.road.warning(), DenseRoadWarning)
        builder = self.road.builder
        self.sample = builder.sample()
        self.parts = make_parts(builder.part, len(builder.spans), self.client)
        if self.road.name in ("cells", "knots"):
            # Only a pass can show that they will not do.
            self._found["measures"] = self._measure(len(self))


def edge_column(catalogue: Catalogue, name: Any, edges: Array, what: str) -> pd.Series:
    """A column of some edges, or else that feature of what they chose, to serve as `what`."""
    network = catalogue.network
    if name in network.edges:
        return network.edges[name].iloc[edges]
    if name not in catalogue.names:
        raise unknown_name(name, [*network.edges, *catalogue.names], "column")
    evaluator = FeatureEvaluator(catalogue, [name])
    if evaluator.summed and name != network.within:
        raise ValueError(f"A pair has two values of {name!r}, so it cannot be {what}.")
    return pd.Series(evaluator.of_edges(edges)[name])
