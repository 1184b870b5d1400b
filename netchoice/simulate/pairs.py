"""Simulate which pairs link, at the times at which some did."""

from dataclasses import replace

import numpy as np

from netchoice.network import TemporalNetwork
from netchoice.network.derived.rewire import rewired
from netchoice.simulate.pair_draws import draw_pairs
from netchoice.simulate.pair_engine import PairEngine
from netchoice.simulate.past import DRAW, NEVER, Events
from netchoice.simulate.plan import SimulationPlan, strides, with_notes


class PairPlan(SimulationPlan):
    """A plan whose rule draws both ends of its edges."""

    def _simulated(self, rng: np.random.Generator) -> TemporalNetwork:
        network, (rule, drawn) = self.network, self.target
        line, rows = network.timeline, np.arange(network.n_edges)
        until = (
            np.full(len(rows), NEVER) if line.end is None else np.searchsorted(line.time, line.end)
        )
        events = Events(
            line.source.copy(),
            line.target.copy(),
            line.step,
            until.astype(np.int32),
            np.full(len(rows), -1, np.int32),
        )
        events.target[drawn] = DRAW
        pairs, nodes = network.for_choice("pair"), np.arange(line.n_nodes)
        engine = PairEngine(pairs, rule, events, rows, nodes, len(drawn))
        which = rule.draw_classes(len(rows), rng)
        for first, stop in strides(drawn.min(), len(rows)):
            engine.check(draw_pairs(engine.growing, which, first, stop, rng))
        kept = events.target >= 0
        # Nobody chose, whoever did in the network itself.
        network = network._twin(replace(line, pairs=not line.directed))
        made = rewired(network, rows[kept], events.source[kept], events.target[kept])
        return with_notes(made, events.target)
