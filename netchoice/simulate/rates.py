"""Simulate events in continuous time: when each comes, and between whom."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from netchoice._parallel import progress
from netchoice._types import Array
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.linear import Formula
from netchoice.formula.process import BoundProcess
from netchoice.formula.specification import Specification
from netchoice.network import TemporalNetwork
from netchoice.network.derived.events import unlisted
from netchoice.network.derived.intervals import at_risk, breakpoints, with_intervals
from netchoice.network.derived.rewire import retimed
from netchoice.network.kinds import ChoiceKind
from netchoice.network.ties import act_numbers
from netchoice.simulate.listing import OpenListing
from netchoice.simulate.past import NEVER, NOBODY, REPEAT, Events
from netchoice.simulate.plan import SimulationPlan, with_notes
from netchoice.simulate.rule import FittedUtility, Rule
from netchoice.sums.time.breakpoints import Breakpoints, memories_of, origins
from netchoice.sums.time.builder import design_at
from netchoice.sums.time.quadrature import Mesh, Pieces

#: A rate is taken to explode at so many times as many events as were seen, and so many more.
EXPLOSION, SPARE_EVENTS = 10, 1000


@dataclass(frozen=True, kw_only=True)
class RatePlan(SimulationPlan):
    """A plan in which a rate's events, in a `period` of ticks, take the place of some edges.

    `breakpoints` are the fit's. Where the rate is a node's, the rule `partner` picks the other end.
    """

    kind: ChoiceKind
    period: tuple[float, float]
    breakpoints: Breakpoints
    partner: Rule | None = None

    def with_rules(self, change: Callable[[Rule], Rule]) -> RatePlan:
        return replace(super().with_rules(change), partner=self.partner and change(self.partner))

    def _simulated(self, rng: np.random.Generator) -> TemporalNetwork:
        return _RateSimulation(self, rng).run()


class _RateSimulation:
    """The state of one simulation. The event that is to come is number `n`."""

    def __init__(self, plan: RatePlan, rng: np.random.Generator) -> None:
        self.plan, self.rng, network, (rule, replaced) = plan, rng, plan.network, plan.target
        line, self.n = network.timeline, 0
        self.made_at = line.time[line.step]
        self.lasts = (
            np.full(network.n_edges, np.inf) if line.end is None else line.end - self.made_at
        )
        self.view = at_risk(network, plan.kind.name)
        self.act = act_numbers(self.view)
        is_replaced = np.isin(self.act, self.act[replaced])
        self.kept = np.flatnonzero((self.made_at <= plan.period[1]) & ~is_replaced)
        room = network.n_edges + EXPLOSION * int(is_replaced.sum()) + SPARE_EVENTS
        self.time, self.rows = np.zeros(room), np.zeros(room, np.intp)
        columns = (0, NOBODY, np.arange(room), NEVER, -1)
        self.events = Events(*(np.full(room, fill, np.int32) for fill in columns))

        self.shift = line.n_targets if network.bipartite and plan.kind.picks_source else 0
        views = [(self.view, rule, self.shift)]
        if not plan.kind.picks_pairs and not network.outside:
            views.append((unlisted(network), plan.partner or _ANYONE, 0))
        memories = []
        for view, view_rule, _ in views:
            names = [name for fitted in view_rule.classes for name in fitted.columns]
            memories += memories_of(FeatureEvaluator(Catalogue(view, view_rule.registered), names))
        # When the network's own edges come and go is for the simulation to find out.
        known = [
            (m.layer, m.window) for m in memories if m.layer and not network.layers[m.layer].is_own
        ]
        self.breaks = breakpoints(network, known, *plan.period)
        self.listings, self.steps = [], []
        for view, view_rule, shift in views:
            timed, steps = with_intervals(view, self.breaks)
            self.listings.append(
                OpenListing(
                    timed,
                    view_rule,
                    self.events,
                    self.time,
                    np.roll(np.arange(line.n_nodes), shift),
                )
            )
            self.steps.append(steps)
        self.listings[0].check_size(len(replaced))

    def run(self) -> TemporalNetwork:
        now, stop = self.plan.period
        kept = list(self.kept[::-1])
        replaced = self.plan.target.edges
        line, patience = self.plan.network.timeline, (stop - now) / len(replaced)
        reach = 4 * patience
        with progress(None, "Simulating") as bar:
            while True:
                while kept and self.made_at[kept[-1]] <= now:
                    row = kept.pop()
                    self._add(self.made_at[row], row, line.source[row], line.target[row])
                    if (
                        not line.repeats
                        and self.made_at[row] >= self.plan.period[0]
                        and self.listings[-1].is_linked(self.n - 1)
                    ):
                        self.events.target[self.n - 1] = REPEAT
                if now >= stop:
                    return self._result()
                moment = self._reach(now)
                waits = [listing.deadlines[0][0] for listing in self.listings if listing.deadlines]
                until = min(self.breaks[moment + 1], *waits, *self.made_at[kept[-1:]], np.inf)
                time, now, pair = self._next(now, until, reach)
                reach = (
                    4 * patience if pair is not None else min(2 * reach, stop - self.plan.period[0])
                )
                if pair is not None:
                    now = time
                    act = self.act[self.rng.choice(replaced)]
                    rows = range(*np.searchsorted(self.act, [act, act + 1]))
                    for row, ends in zip(rows, self._edges(time, pair, len(rows)), strict=True):
                        self._add(time, row, *ends)
                    bar.update()

    def _reach(self, now: float) -> int:
        moment = min(int(np.searchsorted(self.breaks, now, side="right")), len(self.breaks) - 1) - 1
        self.time[self.n] = np.nextafter(now, np.inf)
        for listing, steps in zip(self.listings, self.steps, strict=True):
            listing.reach(steps[moment], now, self.n)
        return moment

    def _next(self, now: float, until: float, reach: float) -> tuple[float, float, Any]:
        """The time and the pair of the first event in a stretch from `now`, if any; and its end."""
        listing, breakpoints = self.listings[0], self.plan.breakpoints
        pairs, rows, of_step = listing.candidates(self.n, listing.sources())
        (fitted,) = listing.rule.classes
        moves, n = bool(origins(listing.evaluator, rows)), pairs.shape[1]
        until = min(until, now + reach) if moves else until
        spec = Specification([BoundProcess(fitted.utility)], *fitted.conditions)
        design = partial(design_at, listing.evaluator, spec, rows, of_step)
        pieces = Pieces(np.arange(n), np.full(n, now), np.full(n, until), np.ones(n))
        pieces = breakpoints.cut(pieces, listing.evaluator, rows, of_step)
        mesh = Mesh.of(pieces, design, fitted.utility, moves)
        if fitted.utility.inputs:
            mesh = mesh.cut(breakpoints.peaks(fitted.utility, rows, fitted.params))
        scale = listing.rule.factors(pairs)
        with np.errstate(over="ignore", invalid="ignore"):
            mesh = mesh.refined(fitted.params)[0] if moves else mesh
            time, cell = mesh.first_event(
                fitted.params, scale / listing.evaluator.timeline.ticks_per_unit, self.rng
            )
        return max(time, self.time[self.n]), until, None if cell < 0 else pairs[:, cell]

    def _edges(self, time: float, pair: Array, n_edges: int) -> list[tuple[int, int]]:
        """Both ends of each edge of an event, which has several edges if it is a list."""
        if len(self.listings) == 1:
            outside = self.plan.network.timeline.n_targets
            return [(pair[0] if self.plan.kind.picks_pairs else outside, pair[1])]
        self.time[self.n], listing, node = time, self.listings[1], pair[1] + self.shift
        if self.plan.kind.picks_source:
            found = listing.candidates(self.n, np.array([node], np.int32))
        else:
            found = listing.candidates(self.n, listing.sources(), node)
        made: list[tuple[int, int]] = []
        for _ in range(n_edges):
            made.append(listing.draw(self.n, found, self.rng, made) or (0, NOBODY))
        return made

    def _add(self, time: float, row: int, source: int, target: int) -> None:
        if self.n + 2 == len(self.time):
            raise ValueError(
                f"The simulated rate explodes: there are over {EXPLOSION} times as many events as "
                "were seen. Events feed on events here, so take logs of the counts, or windows."
            )
        e, self.n = self.n, self.n + 1
        self.time[e] = time
        self.rows[e] = row
        self.events.source[e] = source
        self.events.target[e] = target
        for listing in self.listings if target >= 0 else ():
            listing.add(e, row, time + self.lasts[row])

    def _result(self) -> TemporalNetwork:
        source, target, network = self.events.source, self.events.target, self.plan.network
        if not len(made := np.flatnonzero(target >= 0)):
            raise ValueError("No edge was made: the rate is too low for this period.")
        if self.plan.kind.picks_pairs and not network.directed:
            network = network._twin(replace(network.timeline, pairs=True))
        rows, time = self.rows[made], self.time[made]
        ends = np.array([source[made], target[made]])
        result = retimed(
            network, rows, ends, time, time + self.lasts[rows], self.view.acts_by_lists
        )
        return with_notes(result, target[: self.n])


_ANYONE = Rule([FittedUtility(Formula("1", [], {}), np.zeros(0))], np.ones(1))
