"""The events of a network, and the time for which its nodes or pairs were at risk of one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from netchoice._frames import digest
from netchoice._types import Array, Columns
from netchoice._warn import warn
from netchoice.choices.pairs.cells import SOURCE, TARGET
from netchoice.choices.pairs.sets import PairSets
from netchoice.choices.selection import Selection, select_choices
from netchoice.data import learning
from netchoice.data.base import EDGE, HINTS, ChoiceData, Measures
from netchoice.data.blocks import NotSmooth, design_of, refuse_not_finite
from netchoice.data.cluster import make_parts
from netchoice.data.info import SampleInfo
from netchoice.data.network import LONG_FIT, DenseRoadWarning, NetworkData, Options
from netchoice.data.pairs import SUMMED
from netchoice.data.roads.exposure import AtRisk, ExposureParts
from netchoice.data.roads.landmarks import memories_of
from netchoice.features.catalogue import Catalogue
from netchoice.features.statistics import Attribute, Identity
from netchoice.formula.expression import Expression
from netchoice.formula.process import both
from netchoice.formula.specification import Specification
from netchoice.formula.terms import Terms
from netchoice.likelihood.parts import Part
from netchoice.likelihood.rate import RateLikelihood, StartValues
from netchoice.network import TemporalNetwork
from netchoice.network.derived.intervals import RATES, at_risk
from netchoice.network.ties import is_tied
from netchoice.optimize.parameters import Parameterization

#: Seconds for a part of a million rows, over all the passes of a fit on two cores.
PART_SECONDS = 3.0

NO_TABLE = "A rate has no table. Use evaluate or top_k on a network."


def select_events(
    catalogue: Catalogue,
    among: Expression | None,
    start: Any,
    stop: Any,
    may_be_empty: bool = False,
) -> tuple[Selection, tuple[float, float]]:
    """The events of a period, and that period in ticks. By default it spans all events."""
    network = catalogue.network
    time = network.timeline.time[network.timeline.step]
    first, last = (
        own if given is None else network.locate(given)[1]
        for own, given in zip(network.span, (start, stop), strict=True)
    )
    if not first < last:
        named = network.clock.times_at(np.array([first, last], np.float64))
        raise ValueError(
            f"A rate needs a period, and its stop, {named[1]}, is not after its start, {named[0]}. "
            "They are the last and the first event, unless stop= and start= say otherwise."
        )
    # An event at the stop belongs to the next period, if there is one.
    stop = stop if last < time[-1] else None
    return select_choices(catalogue, among, start, stop, may_be_empty), (first, last)


class RateData(NetworkData):
    """Some events of a network from `at_risk`, in a `period` of ticks."""

    kind = "rate"

    def __init__(self, *args: Any, period: tuple[float, float], **options: Any) -> None:
        self.period = period
        super().__init__(*args, **options)

    @classmethod
    def from_state(cls, state: dict[str, Any], like: Any) -> ChoiceData:
        network = at_risk(TemporalNetwork.from_state(state["network"]), state["choice"])
        own = Selection(**state["selection"]), like.spec, Options(**state["options"])
        return cls(Catalogue(network, like.registered), *own, period=tuple(state["period"]))

    def _content(self) -> dict[str, Any]:
        return super()._content() | {"period": list(self.period)}

    def _with(self, **changes: Any) -> NetworkData:
        return super()._with(**{"period": self.period} | changes)

    def in_period(self, network: TemporalNetwork) -> RateData:
        """The same kind of events in the same period, in a simulated network."""
        catalogue = Catalogue(at_risk(network, self.network.choice), self.registered)
        only = self.info.among
        variables = {} if self.spec.among is None else self.spec.among.variables
        spec = replace(
            self.spec, among=Expression(only, catalogue.names, variables) if only else None
        )
        start, stop = self.network.clock.times_at(np.array(self.period, np.float64))
        return rate_data(catalogue, spec, start, stop, self.options)

    def with_weights(self, frequency: Array | None) -> ChoiceData:
        if frequency is not None:
            self.subset(frequency, "")
        return self

    def subset(self, keep: Array, reason: str) -> ChoiceData:
        raise ValueError("The events of a rate come with their time at risk: use start= and stop=.")

    def is_constant(self, expression: Expression) -> bool:
        # A rate compares times with each other too.
        return False

    def _build(self, learn: bool) -> None:
        spec, edges = self.spec, self.selection.edges
        if own := [name for name in spec.columns if self.catalogue.event_column(name) is not None]:
            raise ValueError(
                f"A rate holds between events too, where there is no {own[0]!r}. Fit each kind of "
                f"event apart, with a condition on {own[0]} alone in among=."
            )
        self.sets = PairSets(self.evaluator, edges, [])
        if learn:
            learning.learn_from_counts(self.sets, spec, self._counted)
        self.risk = AtRisk(self.catalogue, spec.columns, self.period, edges)
        try:
            self._divide_time(not self.options.dense, learn)
        except NotSmooth:
            self._divide_time(False, learn)

    def _divide_time(self, factored: bool, learn: bool) -> None:
        by = TARGET if self.options.by_node else None
        self.builder = ExposureParts(self.risk, self.spec, by, factored)
        seconds = PART_SECONDS * len(self.builder.spans) / len(self.risk.whole)
        if learn and self.builder.split is None and seconds > LONG_FIT:
            message = f"This fit will take roughly {seconds / 60:,.0f} minutes, since it has clocks"
            warn(
                f"{message} or is no product over the two ends. Narrow start= and stop=.",
                DenseRoadWarning,
            )
        self.parts = make_parts(self.builder.part, len(self.builder.spans), self.client)
        self._found["measures"] = self._measure(len(self))

    def _counted(
        self, names: list[str], probed: list[Expression]
    ) -> Iterator[tuple[list[Columns], Array]]:
        risk = AtRisk(self.catalogue, names, self.period, edges := self.selection.edges)
        yield from risk.frames(probed)
        # An event can lie at the very stop, which lasts no time.
        own = risk.evaluator
        yield own.at_ends(*risk.relations.of_edges(own, edges)), np.zeros(len(edges))

    def _measure(self, n_choices: int) -> Measures:
        own, utility = self.risk.evaluator, self.spec.utility
        ends = own.at_ends(*self.risk.relations.of_edges(own, self.selection.edges))
        x = design_of(utility, own, ends, n_choices)
        if not np.isfinite(x).all():
            refuse_not_finite(x, utility, ends[0])
        exposure, low, high = zip(*self.parts.map(_facts), strict=True)
        self._found["events"] = x
        self._found["exposure"] = sum(exposure) / self.network.timeline.ticks_per_unit
        if not self._found["exposure"] > 0:
            raise ValueError("Nobody was at risk for any length of time: widen start= and stop=.")
        spread = np.maximum(np.max(high, axis=0), x.max(axis=1)) - np.minimum(
            np.min(low, axis=0), x.min(axis=1)
        )
        typical = abs(x).mean(axis=1)
        # A constant moves every utility by its own size.
        ranges = np.where(spread > 1e-14 * typical, spread, typical)
        return Measures(np.ones(n_choices, np.int64), [ranges], [typical])

    @property
    def last_seen(self) -> float:
        return max(float(self.times[-1]), float(np.nextafter(self.period[1], -np.inf)))

    def before(self, catalogue: Catalogue, spec: Specification, stop: float) -> ChoiceData:
        first, last = self.network.clock.times_at(np.array([self.period[0], stop], np.float64))
        data = rate_data(catalogue, spec, first, last, self.options, learn=True)
        return data.in_computable_units()

    def rate(self) -> RateLikelihood:
        """The likelihood."""
        events, intercept = self._events(slice(None)), len(self.spec.utility.parameters)
        return RateLikelihood(events, self.times, self.parts, intercept, self._events_in)

    def _events(self, which: Any) -> Terms:
        x = (self.measures and self._found["events"])[:, which]
        return self.spec.utility.on_rows(x, x, np.zeros(x.shape[1]))

    def _events_in(self, parts: list[int]) -> Terms:
        inside, times, breaks = np.zeros(len(self), bool), self.times, self.risk.breaks
        group_of = self.network.timeline.groups[self.sets.chooser]
        for group, moments in (self.builder.spans[index] for index in parts):
            during = (times > breaks[moments[0]]) & (times <= breaks[moments[-1] + 1])
            inside |= during & (group_of == group)
        return self._events(inside)

    def starts(self, which: int = 0) -> list[Array]:
        rate = self.rate()
        starts = self.spec.utility.starts(StartValues(rate), self.measures.typical[0])
        return [self.first_start()] + [rate.with_best_intercept(own)[0] for own in starts[1:]]

    def first_start(self) -> Array:
        """The utility's own, with the intercept that suits it."""
        if "start" not in self._found:
            rate, utility = self.rate(), self.spec.utility
            start = utility.first_start(StartValues(rate), self.measures.typical[0])
            start[rate.intercept] = np.log(len(self) / self.info.exposure)
            self._found["start"] = rate.with_best_intercept(start)[0] if utility.inputs else start
        return self._found["start"].copy()

    def parameterization(self, which: int = 0) -> Parameterization:
        utility, (_, ranges, typical), rate = self.spec.utility, self.measures, self.rate()
        scale = utility.scale(StartValues(rate), typical[0], ranges[0])
        position = np.arange(len(utility.names))
        origin = self.first_start() * (position == rate.intercept)
        positive = np.isin(utility.names, utility.positive)
        return Parameterization(
            utility.names, positive, position >= rate.intercept, scale, hints=HINTS, origin=origin
        )

    @cached_property
    def info(self) -> SampleInfo:
        network, n, among = self.network, len(self), self.spec.among
        exposure, (event, unit) = self.measures and self._found["exposure"], RATES[network.choice]
        start, stop = network.clock.times_at(np.array(self.period, np.float64))
        each = f"for each {unit} and {network.clock.unit_name or 'unit of time'}"
        notes = [f"The rate is that at which {event}, {each}, from {start} to {stop}."]
        notes += [SUMMED] * bool(self.evaluator.summed)
        ties, notes_on_ties = self._on_ties()
        notes += notes_on_ties + self._notes_on_terms(ties == "random")
        return SampleInfo(
            nobs=n,
            n_candidates=round(
                exposure * network.timeline.ticks_per_unit / (self.period[1] - self.period[0])
            ),
            llnull=n * float(np.log(n / exposure) - 1),
            sampling="",
            among=both(self.selection.only, None if among is None else among.code),
            dropped=self.selection.dropped,
            choice=network.choice,
            notes=notes + network.notes,
            exposure=float(exposure),
            time_unit=network.clock.unit_name,
            ties=ties,
        )

    def _on_ties(self) -> tuple[str, list[str]]:
        """The rule for tied events, and what a summary says of it."""
        network, n = self.network, len(self)
        if (grid := network.grid) is not None:
            n_tied = np.count_nonzero(is_tied(grid.number(self.times)))
            rule = network.origin.ties
            return rule, [
                f"Tied times (ties={rule!r}): {n_tied:,} of {n:,} events share their time with "
                f"another. So each {'list' if rule == 'lists' else 'event'} is put at a random "
                f"moment within its step of {grid.name}, with seed={network.seed}."
            ]
        if not (n_tied := np.count_nonzero(is_tied(self.times))):
            return "none", []
        note = f"Tied times: {n_tied:,} of {n:,} events are taken as simultaneous."
        if network.origin.ties == "random" and any(m.last for m in memories_of(self.evaluator)):
            note += f" A shift follows a random one of them, with seed={network.seed}."
        return "simultaneous", [note]

    def digests(self) -> dict[str, int]:
        own = digest(*(column for _, column in self.chosen_rows(EDGE).items()))
        return {
            "choices": own,
            "sizes": 0,
            "period": digest(self.network.clock.times_at(np.array(self.period, np.float64))),
        }

    def labels(self, given: Any, what: str) -> pd.Series:
        if isinstance(given, str) and given == "time" and (grid := self.network.grid) is not None:
            # Events that were spread still share their recorded time.
            return pd.Series(self.network.clock.times_at(grid.ticks(grid.number(self.times))))
        acts = isinstance(given, str) and given == self.network.choice == "source"
        return super().labels("target" if acts else given, what)

    def choosers(self) -> tuple[str, Array] | None:
        """The nodes whose rate it is or, for directed pairs, their sources."""
        if self.network.choice != "pair":
            return self.network.choice, self.sets.target
        return ("source", self.sets.chooser) if self.network.directed else None

    def node_clusters(self, name: str) -> tuple[int, Array] | None:
        """If a name is that of one end's nodes, or of their column: that end, and their labels."""
        network, line = self.network, self.network.timeline
        name = "target" if name == network.choice else name
        if name not in self.catalogue.names or (
            name in network._other_columns and name not in ("source", "target")
        ):
            return None
        own: Any = self.catalogue.define(name).needs
        if len(own) > 1 or not isinstance(own[0], Identity | Attribute):
            return None
        history = own[0].history(network)
        one_end = network.directed or network.outside or name == network.within
        if not one_end or len(history.value) > line.n_nodes:
            return None
        return SOURCE if own[0].chooser else TARGET, history.value.astype(np.int64)


def rate_data(
    catalogue: Catalogue,
    spec: Specification,
    start: Any,
    stop: Any,
    options: Options,
    client: Any = None,
    learn: bool = False,
) -> RateData:
    """The events and the time at risk from `start` to `stop`, in a network from `at_risk`."""
    selection, period = select_events(catalogue, spec.among, start, stop)
    return RateData(catalogue, selection, spec, options, client, learn=learn, period=period)


def _facts(part: Part) -> Any:
    return part.facts
