"""Simulate which pairs link, at the times at which some did."""

from dataclasses import replace

import numpy as np

from netchoice._parallel import progress
from netchoice.network import TemporalNetwork
from netchoice.network.derived.rewire import rewired
from netchoice.simulate.listing import Listing
from netchoice.simulate.past import DRAW, NEVER, NOBODY, REPEAT, Events
from netchoice.simulate.plan import SimulationPlan, with_notes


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
        listing = Listing(network.for_choice("pair"), rule, events, rows, np.arange(line.n_nodes))
        listing.check_size(len(drawn))
        taken: list[tuple[int, int]] = []
        for e in progress(range(drawn.min(), len(rows)), "Simulating"):
            if line.step[e] != listing.step:
                listing.step, taken = line.step[e], []
            if events.target[e] == DRAW:
                sources = listing.sources()
                sources = sources[line.groups[sources] == line.groups[line.source[e]]]
                pair = listing.draw(e, listing.candidates(e, sources), rng, taken)
                events.source[e], events.target[e] = pair or (line.source[e], NOBODY)
            elif not line.repeats and listing.is_linked(e):
                events.target[e] = REPEAT
            if not line.repeats:
                pair = events.source[e], events.target[e]
                taken += [pair] + [pair[::-1]] * (not line.directed)
        kept = events.target >= 0
        # Nobody chose, whoever did in the network itself.
        network = network._twin(replace(line, pairs=not line.directed))
        made = rewired(network, rows[kept], events.source[kept], events.target[kept])
        return with_notes(made, events.target)
