"""Simulate a network, some of whose targets, sources and ends are to be drawn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from netchoice._parallel import progress
from netchoice._sorting import seen_before
from netchoice._types import Array, State
from netchoice.network import TemporalNetwork
from netchoice.network.derived.rewire import rewired, with_pauses
from netchoice.network.ties import act_numbers
from netchoice.simulate.engine import Engine
from netchoice.simulate.past import DRAW, NEVER, NOBODY, REPEAT, Events
from netchoice.simulate.rule import Rule

#: Events between two looks at the progress bar, and at the keyboard.
STRIDE = 5000


Plan = TypeVar("Plan", bound="SimulationPlan")


class Draws(NamedTuple):
    """A rule, and the edges for which it draws, as positions in the timeline."""

    rule: Rule
    edges: Array


class Removals(NamedTuple):
    """A rule for removals, and the `source` (or DRAW) and the clock `value` of each.

    The `edges` lose the ends that they have in the network.
    """

    rule: Rule
    source: Array
    value: Array
    edges: Array


@dataclass(frozen=True)
class SimulationPlan:
    """What happens when. All that no rule draws stays as it is in `network`."""

    network: TemporalNetwork
    target: Draws
    source: Draws | None = None
    removal: Removals | None = None

    def simulate(self, rng: np.random.Generator) -> TemporalNetwork:
        """A simulated network, whose edges keep their labels and other columns."""
        return self.with_rules(lambda rule: rule.drawn(rng))._simulated(rng)

    def with_rules(self: Plan, change: Callable[[Rule], Rule]) -> Plan:
        """The same plan, with a `change` to each of its rules."""
        parts = {"target": self.target, "source": self.source, "removal": self.removal}
        changed: State = {name: p._replace(rule=change(p.rule)) for name, p in parts.items() if p}
        return replace(self, **changed)

    def _simulated(self, rng: np.random.Generator) -> TemporalNetwork:
        return _Simulation(self, rng).result()


class _Simulation:
    """The state of one simulation."""

    def __init__(self, plan: SimulationPlan, rng: np.random.Generator) -> None:
        self.plan, self.rng, self.network = plan, rng, plan.network
        self._list_events()
        line, events = self.network.timeline, self.events
        numbers = np.arange(line.n_nodes)
        self.targets = self._engine(self.network, plan.target.rule, numbers)
        self.which = self._classes(plan.target.rule, events.source)
        if plan.source is None and plan.removal is None:
            for first, stop in strides(0, len(events.step)):
                self._link(first, stop)
        else:
            self._in_turn(numbers)

    def _list_events(self) -> None:
        plan, removal = self.plan, self.plan.removal
        pauses = dropper = np.empty(0, np.int32)
        if removal is not None:
            self.network, pauses = with_pauses(self.network, removal.value)
            dropper = removal.source
        line, n = self.network.timeline, self.network.n_edges
        target, until = line.target.copy(), np.full(n, NEVER)
        target[plan.target.edges] = DRAW
        if line.end is not None:
            until = np.searchsorted(line.time, line.end)
            # An edge is still there for the removals at the time of its end.
            until += np.isin(until, pauses) & (line.time.take(until, mode="clip") == line.end)
        if removal is not None:
            until[removal.edges] = NEVER
        columns = [(line.source, dropper), (target, np.full(len(pauses), NOBODY))]
        columns += [(line.step, pauses), (until, np.full(len(pauses), NEVER))]
        order = np.argsort(np.append(line.step, pauses), kind="stable")
        source, target, step, until = (np.append(*c)[order].astype(np.int32) for c in columns)
        self.events = Events(source, target, step, until, np.full(len(order), -1, np.int32))
        self.is_edge, self.rows = order < n, np.where(order < n, order, 0)

    def _engine(self, network: TemporalNetwork, rule: Rule, numbers: Array) -> Engine:
        return Engine(network, rule, self.events, self.rows, numbers, self.rng)

    def _classes(self, rule: Rule, chooser: Array) -> _Membership:
        return _Membership(rule, chooser, self.rows, self.network.timeline.n_nodes + 1, self.rng)

    def _link(self, first: int, stop: int) -> None:
        which = self.which.of(first, stop)
        self.targets.run(self.events.source, which, self.events.target, first, stop)

    def _in_turn(self, numbers: Array) -> None:
        """One event at a time, since each kind of choice waits for the others."""
        plan, events, line = self.plan, self.events, self.network.timeline
        actor = np.full(len(self.rows), NOBODY, np.int32)
        if plan.source is not None:
            # The network of who acts numbers the choosers first, and has one outside chooser.
            shift = line.n_targets if self.network.bipartite else 0
            network, rule = self.network.for_choice("source"), plan.source.rule
            actors = self._engine(network, rule, np.roll(numbers, shift))
            outsider = network.timeline.source[self.rows]
            actors_class = self._classes(rule, outsider)
            act = act_numbers(network)[self.rows]
            actor[self.is_edge & np.isin(act, act_numbers(network)[plan.source.edges])] = DRAW
        if plan.removal is not None:
            seen = self.network._twin()
            seen.layers = {name: layer.lasting_through_end() for name, layer in seen.layers.items()}
            self.droppers = self._engine(seen, plan.removal.rule, numbers)
            self.droppers_class = self._classes(plan.removal.rule, events.source)
        self.ties: dict[int, list[int]] = defaultdict(list)
        for e in progress(range(len(actor)), "Simulating"):
            if not self.is_edge[e]:
                self._drop(e)
                continue
            if actor[e] == DRAW:
                if e and self.is_edge[e - 1] and act[e] == act[e - 1]:
                    actor[e] = actor[e - 1]
                else:
                    actors.run(outsider, actors_class.of(e, e + 1), actor, e, e + 1)
                if actor[e] < 0:
                    events.target[e] = NOBODY
                    continue
                events.source[e] = actor[e] + shift
            self._link(e, e + 1)
            if events.target[e] >= 0:
                self.ties[events.source[e]].append(e)
        if line.lists:
            # Two lists of one time are one list if the same node has been drawn for both.
            events.target[seen_before(events.step, *events[:2]) & (events.target >= 0)] = REPEAT

    def _drop(self, e: int) -> None:
        """End a tie. If no source is given, any node that has a tie is as likely to drop one."""
        events, line, step = self.events, self.network.timeline, self.events.step[e]
        gone = self.network._departure_values <= self.network._step_values[step]
        given = events.source[e] != DRAW
        for i in [events.source[e]] if given else self.rng.permutation(list(self.ties)):
            # Of several edges of one pair, the oldest ends.
            ties = {
                int(j): edge
                for edge in reversed(self.ties[i])
                if events.until[edge] > step and line.entry[j := events.target[edge]] <= step
                if not (gone[i] or gone[j])
            }
            if ties:
                events.source[e] = i
                j = self.droppers.choose(e, i, self.droppers_class.of(e, e + 1)[e], sorted(ties))
                if j >= 0:
                    events.ends[e] = ties[j]
                    self.ties[i].remove(ties[j])
                return

    def result(self) -> TemporalNetwork:
        events, network, removal = self.events, self.network, self.plan.removal
        kept, end = events.target >= 0, None
        if not kept.any():
            raise ValueError("No edge was made: no chooser had a candidate with a weight above 0.")
        removals = np.flatnonzero(events.ends >= 0)
        if removal is not None:
            end = np.full(network.n_edges, network.clock.never)
            if network._end_values is not None:
                end = network._end_values.copy()
                end[removal.edges] = network.clock.never
            end[self.rows[events.ends[removals]]] = network._step_values[events.step[removals]]
            end = end[self.rows[kept]]
        made = rewired(network, self.rows[kept], events.source[kept], events.target[kept], end)
        unmade = int((events.ends[~self.is_edge] < 0).sum())
        made = with_notes(made, events.target[self.is_edge])
        made.notes += [f"{unmade:,} removals were not made, for lack of a tie."] * bool(unmade)
        return made


def strides(first: int, stop: int) -> Iterator[tuple[int, int]]:
    """Yield the first and the stop of each run of some events, and show the progress."""
    starts = range(first, stop, STRIDE)
    for start in progress(starts, "Simulating") if len(starts) > 1 else starts:
        yield int(start), int(min(start + STRIDE, stop))


def with_notes(made: TemporalNetwork, targets: Array) -> TemporalNetwork:
    """A simulated network, with a count of the `targets` that stand for no edge."""
    lost = {
        "edges were not made, for lack of a candidate": targets == NOBODY,
        "given edges were left out, as repeats or loops": targets == REPEAT,
    }
    made.notes = ["Simulated."]
    made.notes += [f"{mask.sum():,} {why}." for why, mask in lost.items() if mask.any()]
    return made


class _Membership:
    """The class that makes each choice. It may go with a chooser who is not yet known."""

    def __init__(
        self, rule: Rule, chooser: Array, rows: Array, n_nodes: int, rng: np.random.Generator
    ) -> None:
        if rule.by is None:
            self.unit, n_units = np.arange(len(rows)), len(rows)
        elif isinstance(rule.by, str):
            self.unit, n_units = chooser, max(n_nodes, chooser.max() + 1)
        else:
            self.unit, n_units = rule.by[rows], int(rule.by.max()) + 1
        self.of_unit = rule.draw_classes(n_units, rng)
        self.which = np.zeros(len(rows), np.int64)

    def of(self, first: int, stop: int) -> Array:
        """A class for each event, which is right from `first` to `stop`."""
        self.which[first:stop] = self.of_unit[self.unit[first:stop]]
        return self.which
