"""The best factors for given parameters, by Newton's method in their log-levels."""

from dataclasses import replace

import numpy as np

from netchoice._types import Array
from netchoice.effects.joint import VANISHED, EffectsState, JointLikelihood

#: The factors are final when less than this much log-likelihood is left to gain.
GAIN_TOLERANCE = 1e-10


#: Where no step gains, rounding is the cause if less than this was left to gain.
ROUNDING_GAIN = 1e-5

#: Newton's method needs a handful of steps, so this only bounds a failure.
MAX_NEWTON_STEPS = 200

#: A search that meets more points without a value than this is at the edge of what is feasible.
MAX_FAILURES = 2

#: The longest step in a log-level over which the quadratic is trusted, and beyond which each
#: node's own step is safer.
LONGEST_STEP, FAR_STEP = 5.0, 1.0

#: The part of the weights without factor is about to vanish below this many expected links, and
#: is still small below the second. A gain below the first no longer hides that.
NEARLY_VANISHED, SMALL = 0.01, 0.3

#: That part is clearly too large if it is expected to draw this share more links than it does.
EXCESS = 0.003


class InnerSearch:
    """One search at `params`, in which a point that costs too much gets no value.

    `failed_evaluations` counts those points, and those whose factors are out of range.
    """

    def __init__(
        self, likelihood: JointLikelihood, params: Array, most_ill_conditioned: float
    ) -> None:
        self.likelihood, self.params = likelihood, params
        self.most_ill_conditioned, self.failed_evaluations = most_ill_conditioned, 0

    def at(self, factor: Array) -> EffectsState:
        """The likelihood at these factors."""
        state = self.likelihood.state(self.params, factor, self.most_ill_conditioned)
        self.failed_evaluations += state.ill_conditioned == np.inf
        return state

    def roughly(self, factor: Array) -> EffectsState:
        """One step from `factor`, which is enough to rank start values by."""
        here = self.at(factor)
        if np.isfinite(here.value):
            here = self._better(here, [here.alone, here.alone / 3]) or here
        return here

    def guess(self, before: Array, state: EffectsState, response: Array) -> EffectsState:
        """A start from the `state` at parameters `before`, whose log-levels fall by `response`."""
        if (self.params == before).all() and not state.at_limit:
            return state
        step = (before - self.params) @ response
        # The limit that suited the last parameters may not suit these.
        back = max(state.unscaled[1], 1e-30) / (NEARLY_VANISHED / 2) if state.at_limit else 1.0
        guesses = [self.at(back * _moved(state, np.clip(step, -30, 30)))]
        if abs(step).max(initial=0) > FAR_STEP:
            guesses.append(self.at(back * state.factor))
        return max(guesses, key=lambda guess: np.nan_to_num(guess.value, nan=-np.inf))

    def run(self, here: EffectsState, tolerance: float) -> EffectsState:
        """Go on from `here` until less than `tolerance` is left to gain."""
        was_far, compete = False, self.likelihood.given.has_competition
        for _ in range(MAX_NEWTON_STEPS):
            if not np.isfinite(here.value) or self.failed_evaluations > MAX_FAILURES:
                break
            alone, slope = here.alone, np.where(here.free, here.observed - here.expected, 0.0)
            inside, leaving = here.free & ~here.vanishes, here.vanishes & here.free
            # A node that is on its way to 0 gains no more than the links expected of it.
            departure = (here.exposure * here.factor)[leaving].sum() + 1e-6 * leaving.any()
            gain = slope[inside] @ alone[inside] + departure
            there = self._rescaled(here, gain)
            was_far = not was_far and bool(abs(alone[inside]).max(initial=0) > FAR_STEP)
            if there is None and (was_far or not compete) and gain >= tolerance:
                there = self._better(here, [alone, alone / 3])
            if there is None:
                joint = np.zeros(len(slope))
                # Moving together, the nodes can gain far more than each does alone.
                if gain * (1e3 if tolerance == GAIN_TOLERANCE else 3) >= tolerance:
                    accuracy = np.clip(max(gain, tolerance / gain) / 100, 1e-4, 1e-2)
                    joint = self.likelihood.solve(here, slope[None], accuracy, joint[None], inside)[
                        0
                    ][0]
                if (gain := max(gain, slope @ joint)) < tolerance:
                    return replace(here, settled=True)
                joint = np.where(inside, joint / max(1, abs(joint).max() / LONGEST_STEP), alone)
                there = self._better(here, [joint, joint / 3, alone, alone / 3, alone / 30])
            if there is None:
                return replace(here, settled=bool(gain < ROUNDING_GAIN))
            here = there
        return replace(here, settled=False)

    def _better(self, here: EffectsState, steps: list[Array]) -> EffectsState | None:
        """The result of the first of the `steps` that loses no more than rounding."""
        least = here.value - 1e-10 - 1e-13 * abs(here.value)
        trials = (self.at(_moved(here, step)) for step in steps)
        return next((trial for trial in trials if trial.value > least), None)

    def _rescaled(self, here: EffectsState, gain: float) -> EffectsState | None:
        """All factors times one factor, if that is better where the rest of the weight vanishes.

        Newton's steps would only creep toward that limit, and could not find their way back.
        """
        (observed, expected), calm = here.unscaled, gain < NEARLY_VANISHED
        if VANISHED < expected < NEARLY_VANISHED and observed < expected and calm:
            factor = expected / VANISHED * 10
        elif VANISHED < expected < SMALL and observed > expected and calm:
            factor = 0.1
        elif expected >= NEARLY_VANISHED and expected - observed > max(3 * gain, EXCESS * expected):
            factor = 5.0
        else:
            return None
        there = self.at(factor * here.factor)
        return there if there.value > here.value else None


def _moved(state: EffectsState, step: Array) -> Array:
    """The factors after a `step` in the log-levels."""
    factor, level, step = state.factor, state.level, np.minimum(step, 240)
    # A node that some of its links cannot do without must not land on 0.
    least = np.where(state.vanishes, 0.0, factor * np.exp(np.minimum(step, 0)) / 2)
    shifted = np.maximum(factor + level * np.expm1(step), least)
    exact = np.where(state.vanishes, 0.0, factor * np.exp(step))
    return np.where(level > factor * (1 + 1e-9), shifted, exact)
