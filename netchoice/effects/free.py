"""Free effects, which have no parameters of a prior and are each fitted as a dummy would be."""

import numpy as np

from netchoice._types import Array
from netchoice.effects.block import EffectBlock, Prior
from netchoice.effects.given import GivenEffects, Identification
from netchoice.effects.profile import FOR_STEPS, Profile

FLAT = Prior()


class FreeEffects(Profile):
    """A likelihood with a free effect for each node, and perhaps a penalty on them.

    Attributes
    ----------
    nodes : Identification
        Which of the effects the data can show.
    """

    def __init__(self, given: GivenEffects, nodes: Identification, penalty: Prior = FLAT) -> None:
        super().__init__(given, EffectBlock(penalty, len(nodes.seen)))
        self.nodes, self.start = nodes, (nodes.n_chosen > 0).astype(np.float64)
        self.n_profiled = int(nodes.seen.sum()) - nodes.n_groups

    @property
    def counted(self) -> Array:
        """Which nodes have a finite estimate, and so count toward the mean."""
        return self.nodes.seen & ~self.nodes.unbounded

    def information_of_mean(self, params: Array) -> Array:
        """Return what the profile's information gains if the mean factor cannot change."""
        _, state, response = self.profile(params, True, FOR_STEPS)
        slope = (state.level * state.free * self.counted)[None]
        give = self.solve(state, slope, FOR_STEPS, np.zeros_like(slope), state.free)[0]
        return np.outer(response @ slope[0], response @ slope[0]) / (give[0] @ slope[0])
