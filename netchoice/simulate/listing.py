"""The candidates of a growing network, listed one by one. That serves pairs and rates."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np

from netchoice._frames import take
from netchoice._types import Array
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import PLAIN, Walks, walk_values
from netchoice.network import TemporalNetwork
from netchoice.network.derived.events import source_lives
from netchoice.simulate.past import LAYER, LAYER_MEMORY, MEMORY, NEVER, Events, catch_up, is_linked
from netchoice.simulate.rule import Rule
from netchoice.simulate.start import empty_past
from netchoice.sums.design import holds, matrix_of
from netchoice.sums.pairs.cells import PairRows
from netchoice.sums.pairs.relations import walk_motion

#: The most pairs that a simulation may list: for one event, and for all.
MAX_AT_ONCE, MAX_LISTED = 5_000_000, 5_000_000_000


class Listing:
    """The candidates of a `rule` in a network, as `events` fill in; see `empty_past` for the rest.

    Attributes
    ----------
    step : int
        That of the network itself which the simulation has reached.
    """

    has_times = True

    def __init__(
        self, network: TemporalNetwork, rule: Rule, events: Events, rows: Array, number: Array
    ) -> None:
        names = [name for fitted in rule.classes for name in fitted.columns]
        self.evaluator = evaluator = FeatureEvaluator(
            Catalogue(network, rule.registered), names, not self.has_times
        )
        self.past, self.graph = empty_past(evaluator, events, rows, number, self.has_times)
        self.rule, self.events, self.lives, self.step = rule, events, source_lives(network), 0
        # `walk_values` leaves out walk 0, which here says who is no candidate.
        hops = evaluator.walks.hops
        self.walks = Walks(
            np.vstack([np.full_like(hops[0], -1), hops]), np.append(1.0, evaluator.walks.cap)
        )
        self.motion = walk_motion(evaluator)

    def check_size(self, n_events: int) -> None:
        """Refuse to list all pairs for so many events, if that is too much."""
        line = self.evaluator.timeline
        sources = np.bincount(
            line.groups[self.lives[0] :][: len(self.lives[1])], minlength=line.groups.max() + 1
        )
        n_pairs = sources @ np.bincount(line.groups[: line.n_targets], minlength=len(sources))
        if n_pairs > MAX_AT_ONCE or n_pairs * n_events > MAX_LISTED:
            raise ValueError(
                f"This simulation would list {n_pairs:,} candidates for each of {n_events:,} "
                f"events, and the limits are {MAX_AT_ONCE:,} for one and {MAX_LISTED:,} for all. "
                "Fit a shorter period, or simulate who acts and then whom it picks."
            )

    def sources(self) -> Array:
        """Those that are present."""
        first, entry, exit = self.lives
        return first + np.flatnonzero((entry <= self.step) & (self.step < exit)).astype(np.int32)

    def is_linked(self, event: int) -> bool:
        """Whether the pair of an event is linked already, in a network without repeats."""
        catch_up(self.past, self.graph, self.events, event)
        i, j, step = self.events.source[event], self.events.target[event], self.events.step[event]
        return is_linked(self.graph, self.walks.hops[1, 0], i, j, step)

    def candidates(
        self, event: int, sources: Array, target: int | None = None
    ) -> tuple[Array, PairRows, Any]:
        """Just before an event: the pairs of some sources, or one `target`, with statistics."""
        evaluator = self.evaluator
        line = self.evaluator.timeline
        past = self.past
        step = self.events.step[event]
        catch_up(past, self.graph, self.events, event)
        targets = np.flatnonzero(past.value[: line.n_targets, -1]).astype(np.int32)
        targets = targets if target is None else targets[targets == target]
        offered = (sources[:, None] != targets) & (past.group[sources, None] == past.group[targets])
        if line.pairs and not line.directed and len(sources) > 1:
            offered &= sources[:, None] < targets
        row, column = np.nonzero(offered)
        begin, i, j = np.append(0, offered.sum(axis=1).cumsum()), sources[row], targets[column]
        value = walk_values(
            self.graph, self.walks, sources, np.full(len(sources), step, np.int32), begin, j
        )
        i, j, value = (x[..., value[0] == 0] for x in (i, j, value))
        (is_clock, _), as_of = self.motion, np.full(value.shape, self.graph.time[step])
        as_of[is_clock], value[is_clock] = as_of[is_clock] - value[is_clock], value[is_clock] > 0
        n, n_chooser = (
            len(evaluator.of_candidate),
            len(evaluator.of_chooser) - len(evaluator.of_step),
        )
        rows = PairRows(past.value[i, n : n + n_chooser].T, past.value[j, :n].T, value, as_of)
        made = past.n_made[past.group[i]]
        of_step = [
            np.minimum(made, cap) if cap >= 0 else np.full(len(i), past.known[q, event])
            for q, cap in enumerate(past.caps)
        ]
        return np.array([i, j]), rows, of_step

    def draw(
        self,
        event: int,
        found: tuple[Array, PairRows, Any],
        rng: np.random.Generator,
        taken: Sequence[tuple[int, int]] = (),
    ) -> Any:
        """One of the `candidates` that is not `taken`, by the rule; None if there is none."""
        (pairs, rows, of_step), evaluator, rule = found, self.evaluator, self.rule
        pool = np.ones(pairs.shape[1], bool)
        for i, j in taken:
            pool &= (pairs[0] != i) | (pairs[1] != j)
        if not pool.any():
            return None
        time = np.full(len(pool), self.graph.time[self.events.step[event]])
        ends = evaluator.at_ends(*rows.raw(evaluator, np.arange(len(pool)), time, of_step))
        fitted = rule.classes[rng.choice(len(rule.shares), p=rule.shares / rule.shares.sum())]
        # As in any simulation, a condition that leaves nobody is dropped.
        for among in fitted.conditions:
            inside = pool & holds(among, ends, len(pool))
            pool = inside if inside.any() else pool
        ends = [take(frame, pool) for frame in ends]
        x = matrix_of(fitted.utility, ends, int(pool.sum()), evaluator.summed)
        with np.errstate(all="ignore"):
            logs = fitted.of_design(x, ends[0])
            logs[-1] += np.log(rule.factors(pairs[:, pool]))
            running = np.exp(logs - logs.max()).sum(axis=0).cumsum()
        if not logs.max() < np.inf:
            raise ValueError(
                f"The utility {fitted.utility.text!r} is missing or infinite for a candidate."
            )
        if not running[-1] > 0:
            return None
        return tuple(
            pairs[:, pool][:, running.searchsorted(rng.random() * running[-1], side="right")]
        )


class OpenListing(Listing):
    """The same where each event has a step of its own, whose `time` is filled in as it comes.

    What the network knows to happen at its own steps is held back until `reach` gets there.
    """

    has_times = False

    def __init__(
        self, network: TemporalNetwork, rule: Rule, events: Events, time: Array, number: Array
    ) -> None:
        n_edges, n_known = network.origin.n_edges, len(network.timeline.time)
        super().__init__(network, rule, events, np.arange(len(time)) % n_edges, number)
        self.marks = self.past.until[:, :n_edges].copy(), self.past.weight[:, :n_edges].copy()
        expiries = np.full((len(time) * len(self.past.counts), 3), NEVER, np.int64)
        self.past = self.past._replace(expiries=expiries)
        self.graph = self.graph._replace(time=time)
        self.deadlines: list[tuple[float, int, int]] = []
        self.n_expired, self.held, n = 0, [], len(self.evaluator.graph.other)
        for steps, lag, done in (
            (self.past.changes[:, 0], 0, 0),
            (self.graph.step[:n], 1, -1),
            (self.graph.until[:n], 0, 0),
        ):
            due = np.minimum(steps, n_known) + lag
            order = np.argsort(due, kind="stable")
            self.held.append((steps, order, due[order], done))
            steps[:] = NEVER
        self.step = -1

    def reach(self, step: int, now: float, event: int) -> None:
        """Let happen all that does by a step of the network, and by a time before an `event`."""
        for steps, order, due, done in self.held:
            steps[order[slice(*np.searchsorted(due, [self.step, step], side="right"))]] = done
        self.step, past, graph = step, self.past, self.graph
        anyone, at = np.zeros(1, np.int32), np.array([step], np.int32)
        past.known[:, event] = np.ravel(self.evaluator.step_values(anyone, at))
        while self.deadlines and self.deadlines[0][0] <= now:
            _, m, e = heapq.heappop(self.deadlines)
            # The edge must be linked before it can go.
            catch_up(past, graph, self.events, event)
            for k in np.flatnonzero(past.counts[:, MEMORY] == m):
                past.expiries[self.n_expired] = 0, k, e
                self.n_expired += 1
            for layer in past.layers[past.layers[:, LAYER_MEMORY] == m, LAYER]:
                for node in (self.events.source[e], self.events.target[e]) * int(
                    graph.kind[layer] != PLAIN
                ):
                    span = slice(
                        graph.begin[layer, past.number[node]], graph.end[layer, past.number[node]]
                    )
                    graph.until[span][past.event[span] == e] = 0

    def add(self, event: int, row: int, end: float) -> None:
        """Give an event the columns of an edge of the network, and an `end`."""
        self.past.until[:, event], self.past.weight[:, event] = (
            mark[:, row] for mark in self.marks
        )
        for m, deadline in enumerate(np.minimum(self.graph.time[event] + self.past.window, end)):
            if deadline < np.inf:
                heapq.heappush(self.deadlines, (deadline, m, event))
