"""One kind of choice in a growing network: the compiled loop, and the weights that it asks for."""

import copy
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from netchoice._types import Array, Columns
from netchoice.data.selection import on_candidates
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import new_buffer
from netchoice.features.statistics import Degree, Statistic, Time, TotalEdges, Walk
from netchoice.network import TemporalNetwork
from netchoice.simulate import draws
from netchoice.simulate.draws import Cells, Classes, describe, run, with_cells
from netchoice.simulate.past import DRAW, NOBODY, Events
from netchoice.simulate.rule import FittedUtility, Rule
from netchoice.simulate.start import empty_past

#: Beyond this utility, weights could overflow or vanish, so they need a level of their own.
LARGEST_UTILITY = 600.0

#: The cells that are kept, and those that one call may weigh before they are needed.
MAX_CELLS, MAX_AHEAD = 1_000_000, 20_000

#: A list is drawn from a mixture's probabilities without replacement, by starting again at each
#: node that it already has. After so many tries, the last class chooses among the other nodes.
REDRAWS = 1000


class Engine:
    """Makes the choices of a `rule` among the nodes of `network`, as `events` fill in.

    `rows` and `number` are as in `empty_past`.
    """

    def __init__(
        self,
        network: TemporalNetwork,
        rule: Rule,
        events: Events,
        rows: Array,
        number: Array,
        rng: np.random.Generator,
    ) -> None:
        self.events, self.rng, self.utilities = events, rng, list(rule.classes)
        fallback: list[int] = []
        # The list grows as it is read, until each class ends in one without a condition.
        for fitted in self.utilities:
            fallback.append(len(self.utilities) if fitted.conditions else -1)
            if fitted.conditions:
                self.utilities.append(replace(fitted, conditions=fitted.conditions[:-1]))
        # No class ever turns to another group.
        if (inside := on_candidates(Catalogue(network), None)) is not None:
            self.utilities = [
                replace(u, conditions=(inside, *u.conditions)) for u in self.utilities
            ]
        names = [name for fitted in self.utilities for name in fitted.columns]
        evaluator = FeatureEvaluator(Catalogue(network, rule.registered), names)
        self.past, self.graph = empty_past(evaluator, events, rows, number)
        self.buffer = new_buffer(self.graph, evaluator.walks)

        self.statistics: list[Any] = [
            *evaluator.of_candidate,
            *evaluator.of_chooser,
            *evaluator.of_pair,
        ]
        self.evaluators = [_narrowed(evaluator, fitted) for fitted in self.utilities]
        uses = np.array([self._uses(evaluator) for evaluator in self.evaluators], bool)
        self._cuts = np.cumsum([len(evaluator.of_candidate), len(evaluator.of_chooser)]).tolist()
        hops = np.repeat(evaluator.walks.hops[None], len(uses), axis=0)
        hops[:, 1:][~uses[:, self._cuts[1] :]] = -1
        alone = network.within is None
        of_chooser = [
            s in evaluator.of_chooser and not (alone and _is_new_each_step(s))
            for s in self.statistics
        ]
        timed = uses[:, np.array([_runs_with_time(s) for s in self.statistics], bool)].any(axis=1)
        n = evaluator.timeline.n_targets
        fitness = np.ones(n) if rule.fitness is None else np.array(rule.fitness, np.float64)
        with np.errstate(divide="ignore"):
            self._log_fitness = np.log(fitness)
        mixes = evaluator.timeline.lists and len(rule.shares) > 1 and rule.by is None
        self.classes = Classes(
            by_tree=np.logical_not(uses[:, np.array(of_chooser, bool)].any(axis=1)),
            afresh=np.array(timed),
            weighed=np.full((len(uses), 5), -1, np.int64),
            fallback=np.array(fallback, np.int64),
            uses=uses,
            hops=hops,
            cap=evaluator.walks.cap,
            n_candidate=len(evaluator.of_candidate),
            n_chooser=len(evaluator.of_chooser),
            is_clock=np.array([getattr(s, "is_clock", False) for s in self.statistics], bool),
            fitness=fitness,
            tree=np.zeros((len(uses), 2 << (n - 1).bit_length())),
            read=np.zeros(len(uses), np.int64),
            memo=np.full((len(uses), *self.buffer.paths.shape), -1.0),
            asked=np.empty((len(self.statistics), 2 * n + 1)),
            nodes=np.empty(2 * n + 1, np.int32),
            running=np.empty(n + 1),
            lists=evaluator.timeline.lists,
            taken=np.zeros(evaluator.timeline.n_nodes + 2, np.int32),
            redraws=(events.target == DRAW) * np.int32(REDRAWS * mixes),
            shares=np.cumsum(rule.shares) / rule.shares.sum(),
        )
        self.cells, self._level = self._no_cells(), np.zeros(len(uses))

    def run(self, chooser: Array, which: Array, pick: Array, first: int, stop: int) -> None:
        """Draw each open `pick` of the events `first` to `stop`, from the class `which`."""
        state, classes = (self.past, self.graph, self.events, self.classes), self.classes
        while first < stop:
            choices = (chooser, which, pick, first, stop, self.rng)
            first, n = run(*state, self.cells, self.buffer, *choices)
            if first == stop:
                break
            (self._weigh if classes.afresh[which[first]] else self._learn)(which[first], n)

    def choose(self, event: int, chooser: int, c: int, nodes: list[int]) -> int:
        """Draw one of `nodes` from class `c`."""
        # The event has no target to draw, so this only brings the past up to it.
        self.run(self.events.source, np.empty(0, np.int64), self.events.target, event, event + 1)
        self.classes.nodes[: len(nodes)], j = nodes, NOBODY
        while j < 0 <= c:
            where = (int(c), int(chooser), int(self.events.step[event]), len(nodes))
            describe(self.past, self.graph, self.classes, self.buffer, *where)
            j, c = self._draw(c, len(nodes)), self.classes.fallback[c]
        return j

    def _no_cells(self) -> Cells:
        return Cells(np.full(256, -1, np.int32), np.empty(1 + len(self.statistics)), np.empty(0), 0)

    def _uses(self, evaluator: FeatureEvaluator) -> list[bool]:
        needed = {s for feature in evaluator.features.values() for s in feature.statistics}
        needed |= {replace(s, cap=np.inf) for s in needed if isinstance(s, Walk)}
        return [statistic in needed for statistic in self.statistics]

    def _features(self, c: int, raw: Array) -> Columns:
        a, b = self._cuts
        return self.evaluators[c].evaluate(raw[:a], raw[a:b], raw[b:])

    def _log_weights(self, c: int, n: int) -> Array:
        """Of the addends of the `n` nodes that are described in the work space."""
        nodes, features = self.classes.nodes[:n], self._features(c, self.classes.asked[:, :n])
        logs = self.utilities[c](features, n)
        if not logs.max() < np.inf:
            row = int((logs < np.inf).all(axis=0).argmin())
            values = ", ".join(f"{name} = {column[row]}" for name, column in features.items())
            raise ValueError(
                f"The utility {self.utilities[c].utility.text!r} is missing or infinite "
                f"for a candidate with {values}. Change it, or fill in the node table."
            )
        logs[-1] += self._log_fitness[nodes]
        return logs

    def _draw(self, c: int, n: int) -> int:
        """One of the `n` nodes that are described in the work space."""
        if not n or (largest := (logs := self._log_weights(c, n)).max()) == -np.inf:
            return NOBODY
        running = np.exp(logs - largest).sum(axis=0).cumsum()
        place = running.searchsorted(self.rng.random() * running[-1], side="right")
        return int(self.classes.nodes[place])

    def _weigh(self, c: int, n: int) -> None:
        """Give the `n` nodes that are described fresh weights, relative to one level a step."""
        classes, weighed = self.classes, self.classes.weighed[c]
        nodes, n_strangers, by_tree = (
            classes.nodes[:n],
            weighed[draws.N_STRANGERS],
            classes.by_tree[c],
        )
        try:
            logs = self._log_weights(c, n)
        except ValueError:
            if not by_tree:
                raise
            return self._weigh_only_candidates(c)
        if n_strangers or not by_tree:
            self._level[c] = np.nan_to_num(logs.max(), neginf=0.0)
        logs -= self._level[c]
        if max(logs.max(), -logs.min(where=logs > -np.inf, initial=0)) > LARGEST_UTILITY:
            if by_tree:
                return self._weigh_only_candidates(c)
            # Once the heaviest is taken, the others may all have vanished.
            weighed[draws.MOST_TAKEN] = weighed[draws.FEWEST_TAKEN]
        weights = reduce(np.add, np.exp(logs))
        if n_strangers:
            draws.fill_tree(classes.tree[c], nodes[:n_strangers], weights)
        classes.memo[c, nodes[n_strangers:], 0] = weights[n_strangers:]

    def _weigh_only_candidates(self, c: int) -> None:
        """That way any size of weight will do, and only a real candidate can be refused."""
        self.classes.by_tree[c], self.classes.afresh[c], self.classes.weighed[c] = False, True, -1

    def _learn(self, c: int, n: int) -> None:
        """Weigh the `n` cells that the loop lacks, and some that it will soon want."""
        raw = self.classes.asked[:, :n]
        for cells in (self._with_neighbours(c, raw), raw):
            # A cell that nobody is in may be one that the utility refuses.
            with suppress(ValueError):
                logs = self.utilities[c](self._features(c, cells), cells.shape[1])
                tame = ((abs(logs) < LARGEST_UTILITY) | (logs == -np.inf)).all(axis=0)
                if tame[: raw.shape[1]].all():
                    weights = np.zeros((2, tame.sum()))
                    weights[-len(logs) :] = np.exp(logs[:, tame])
                    if self.cells.n > MAX_CELLS + 4 * len(self._log_fitness):
                        self.cells = self._no_cells()
                    keys = np.vstack([np.full(tame.sum(), c), cells[:, tame]])
                    self.cells = with_cells(self.cells, np.ascontiguousarray(keys), weights)
                    return
        self._weigh_only_candidates(c)

    def _with_neighbours(self, c: int, raw: Array) -> Array:
        """The cells, and then those with larger counts: a call costs more than its rows."""
        for q in np.flatnonzero(self.classes.uses[c]):
            statistic = self.statistics[q]
            if isinstance(statistic, Degree | Walk) and not statistic.__dict__.get("chooser"):
                cap = getattr(statistic, "cap", np.inf)
                ahead = 16 + raw[q].max() if isinstance(statistic, Degree) else min(cap, 3)
                n = int(max(min(ahead + 1, MAX_AHEAD // raw.shape[1]), 1))
                more = np.repeat(np.arange(n), raw.shape[1])
                raw = np.tile(raw, n)
                raw[q] = np.minimum(raw[q] + more, cap)
        return raw


def _narrowed(evaluator: FeatureEvaluator, fitted: FittedUtility) -> FeatureEvaluator:
    """The evaluator with only the features of one class."""
    twin = copy.copy(evaluator)
    twin.features = {name: evaluator.features[name] for name in fitted.columns}
    return twin


def _runs_with_time(statistic: Statistic) -> bool:
    if isinstance(statistic, Walk):
        memories = [hop.memory for hop in statistic.hops if hasattr(hop, "memory")]
        return statistic.is_time or any(memory.half_life < np.inf for memory in memories)
    return _is_new_each_step(statistic) or getattr(statistic, "is_clock", False)


def _is_new_each_step(statistic: Statistic) -> bool:
    return statistic in (Time(), TotalEdges())
