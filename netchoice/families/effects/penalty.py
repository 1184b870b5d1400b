"""Free node effects, with a penalty on their correlation with the nodes' arrival times."""

from __future__ import annotations

from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.families.effects.fixed import FixedEffects
from netchoice.families.effects.profile import EffectsState


class PenalisedEffects(FixedEffects):
    """The likelihood less ``strength * r**2``, where r correlates `arrival` and fitness.

    Medo's penalty spares a negative r. Its maximum is the likelihood's own if r <= 0 there, and
    otherwise that of this smooth one.
    """

    def __init__(self, *args: Any, arrival: Array, strength: float) -> None:
        super().__init__(*args)
        self.strength, self._counted = strength, self.seen & ~self.unbounded
        self._arrival = _unit(arrival[self._counted])[0]

    def correlation(self, fitness: Array) -> tuple[float, Array]:
        """r, and its derivative in each fitness."""
        unit, length = _unit(fitness[self._counted])
        r, slope = float(unit @ self._arrival), np.zeros(len(fitness))
        slope[self._counted] = (self._arrival - r * unit) / length
        return r, slope

    def _prior(self, params: Array, fitness: Array, exposure: Array) -> tuple[float, Any, Any]:
        r, slope = self.correlation(fitness)
        cost = 2 * self.strength * r * slope
        # A reward counts as links where it would use up the exposure, which must stay positive.
        least = np.maximum(cost, -exposure / 2)
        return -self.strength * r**2, (least - cost) * fitness, least

    def _coupling(self, state: EffectsState, x: Array) -> Any:
        fitness, level = state.point.fitness, state.level * state.free
        (r, slope), counted = self.correlation(fitness), self._counted
        unit, length = _unit(fitness[counted])
        change, slope_here = (x * level)[:, counted], slope[counted]
        along, across = change @ unit, change @ slope_here
        centred = change - change.mean(axis=1, keepdims=True) - np.outer(along, unit)
        bend = np.outer(along, slope_here) + np.outer(across, unit) + r * centred / length
        product = np.zeros(x.shape)
        product[:, counted] = 2 * self.strength * (np.outer(across, slope_here) - r * bend / length)
        # A reward that was counted as links has none of their curvature.
        reward = np.maximum(-2 * self.strength * r * slope - state.exposure, 0)
        product -= x * level * reward / np.where(fitness > 0, fitness, np.inf)
        return super()._coupling(state, x) + product * level


def _unit(values: Array) -> tuple[Array, float]:
    """The deviations from the mean as a unit vector, and their length; infinite if they are 0."""
    deviations = values - values.mean()
    length = float(np.linalg.norm(deviations))
    length = length if length > 1e-12 * abs(values).max() else np.inf
    return deviations / length, length
