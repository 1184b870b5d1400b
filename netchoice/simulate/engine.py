"""One kind of choice in a growing network: what its compiled loop needs, and how it is run."""

from dataclasses import replace

import numpy as np

from netchoice._types import Array
from netchoice.data.selection import on_candidates
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.features.graph import new_buffer
from netchoice.network import TemporalNetwork
from netchoice.simulate import draws
from netchoice.simulate.draws import Classes, draw_targets, weigh_given
from netchoice.simulate.epochs import first_epochs
from netchoice.simulate.inputs import SimulationInputs
from netchoice.simulate.past import DRAW, NOBODY, Events
from netchoice.simulate.programs import ClassPrograms
from netchoice.simulate.rule import FittedUtility, Rule
from netchoice.simulate.start import empty_past
from netchoice.simulate.trees import empty_trees
from netchoice.simulate.weigher import CompiledRule, with_fallbacks
from netchoice.simulate.weighing import AT_TARGET, OF_TARGET

#: Among so few nodes, weighing them all is as quick as keeping bounds.
FEW_NODES = 256
#: A list is drawn from a mixture's probabilities without replacement, by starting again at each
#: node that it already has. After so many tries, the last class chooses among the other nodes.
REDRAWS = 1000


class Engine:
    """Makes the choices of a `rule` among the nodes of `network`, as `events` fill in.

    `rows`, `number` and `has_times` are as in `empty_past`.
    """

    def __init__(
        self,
        network: TemporalNetwork,
        rule: Rule,
        events: Events,
        rows: Array,
        number: Array,
        rng: np.random.Generator,
        has_times: bool = True,
    ) -> None:
        self.events, self.rng, (utilities, fallback) = events, rng, with_fallbacks(rule.classes)
        # No class ever turns to another group.
        if (inside := on_candidates(Catalogue(network), None)) is not None:
            utilities = [replace(x, conditions=(inside, *x.conditions)) for x in utilities]
        names = [name for fitted in utilities for name in fitted.columns]
        evaluator = FeatureEvaluator(Catalogue(network, rule.registered), names, not has_times)
        self.evaluator = evaluator
        self.past, self.graph = empty_past(evaluator, events, rows, number, has_times)
        self.buffer, line = new_buffer(self.graph, evaluator.walks), evaluator.timeline
        inputs = SimulationInputs(evaluator, len(events.step), np.empty(0), has_chooser=True)
        self.compiled = CompiledRule(inputs, rule, utilities, self.past, ClassPrograms.for_targets)
        programs, n, n_rows = self.compiled.classes, line.n_targets, len(self.past.value) + 1
        status = np.zeros((len(programs), draws.PAUSE + 1), np.int64)
        status[:, draws.IS_EXACT] = [x.plans[AT_TARGET].is_exact for x in programs]
        status[:, draws.IS_INSTANT] = [x.is_instant for x in programs]
        status[:, draws.THINS] = (status[:, draws.IS_EXACT] > status[:, draws.IS_INSTANT]) | (
            n > FEW_NODES
        )
        is_read = np.array([walks_read(evaluator, fitted) for fitted in utilities])
        mixes = line.lists and len(rule.shares) > 1 and rule.by is None
        self.classes = Classes(
            n_targets=n,
            status=status,
            epochs=first_epochs(np.array([x.span(np.ptp(line.time)) for x in programs]), 1),
            trees=empty_trees((len(programs),), n),
            fallback=fallback,
            hops=np.where(is_read[..., None], evaluator.walks.hops, -1),
            cap=evaluator.walks.cap,
            nodes=np.empty(n_rows, np.int32),
            running=np.empty(n_rows),
            stale=np.empty(n_rows, np.int32),
            logs=np.empty(n_rows),
            lists=bool(line.lists or not has_times),
            taken=np.zeros(line.n_nodes + 2, np.int32),
            redraws=(events.target == DRAW) * np.int32(REDRAWS * mixes),
            shares=np.cumsum(rule.shares) / rule.shares.sum(),
            failure=np.zeros(2, np.int64),
        )

    def run(self, chooser: Array, which: Array, pick: Array, first: int, stop: int) -> None:
        """Draw each open `pick` of the events `first` to `stop`, from the class `which`."""
        state = self.past, self.graph, self.events, self.classes, self.compiled.weigher, self.buffer
        self.check(draw_targets(*state, chooser, which, pick, first, stop, self.rng))

    def check(self, is_proper: bool) -> None:
        """Raise what has stopped a loop, if anything has."""
        self.compiled.raise_if_interrupted()
        if not is_proper:
            self.compiled.refuse(*self.classes.failure)

    def choose(self, event: int, chooser: int, c: int, nodes: list[int]) -> int:
        """Draw one of `nodes` from class `c`."""
        # The event has no target to draw, so this only brings the past up to it.
        self.run(self.events.source, np.empty(0, np.int64), self.events.target, event, event + 1)
        weigher, n, step = self.compiled.weigher, len(nodes), int(self.events.step[event])
        weigher.node[OF_TARGET, :n] = nodes
        while c >= 0:
            weigh_given(
                self.graph, self.classes, weigher, self.buffer, int(c), int(chooser), step, n
            )
            if not (largest := weigher.out[:n].max()) < np.inf:
                self.compiled.refuse(c, n)
            if largest > -np.inf:
                running = np.exp(weigher.out[:n] - largest).cumsum()
                return nodes[running.searchsorted(self.rng.random() * running[-1], side="right")]
            c = self.classes.fallback[c]
        return NOBODY


def walks_read(evaluator: FeatureEvaluator, fitted: FittedUtility) -> Array:
    """Mark those of the evaluator's walks that a class reads."""
    statistics = {s for name in fitted.columns for s in evaluator.features[name].statistics}
    walks = {full for walk, full in evaluator.walk_for.items() if walk in statistics}
    return np.array([True, *(walk in walks for walk in evaluator.of_pair)])
