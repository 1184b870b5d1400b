"""The likelihood with a fitness for each node, maximised over those for any other parameters.

In log-fitness u, minus the Hessian is K = diag(m) - P'P, where m counts how often each node is
expected to be chosen and P holds the choice probabilities. It is never formed: a product with
it costs two passes of the operator, and conjugate gradients solve with it. With B the cross
derivatives, the other parameters have the information A - B' inv(K) B.

Where fitness scales only part of a weight, as in ``degree + fitness``, the likelihood of a
node's own links looks locally like ``count * log(fitness + shift)``. The same steps are then
taken in the log of that sum, the node's `level`. Without a shift the level is the fitness.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import uuid4

import numpy as np

from netchoice._types import Array
from netchoice.families.effects.passes import (
    competition,
    derivatives,
    projected_scores,
    sums_by_node,
)
from netchoice.families.effects.preconditioner import preconditioner
from netchoice.likelihood.logit import Logit, Point
from netchoice.likelihood.objective import Quadratic
from netchoice.likelihood.parts import Parts

#: The fitnesses are final when less than this much log-likelihood is left to gain.
GAIN_TOLERANCE = 1e-10

#: The information on the log of the mean fitness that stands for holding it fixed.
HELD_MEAN = 1e9

#: Parameters that call for a fitness beyond this, or its inverse, are out of bounds.
MAX_FITNESS = 1e100

#: The rows that a trial point may redo in one part, beyond a multiple of those of the start.
COSTLY_ROWS = 2_000_000

#: A part of the weights that is expected to draw fewer links than this counts as absent.
VANISHED = 1e-10

MAX_NEWTON_STEPS, MAX_CG_STEPS = 200, 500


@dataclass(frozen=True)
class EffectsState:
    """The likelihood as a function of the fitnesses, near one point.

    Node j is chosen ``observed[j]`` times where ``expected[j]`` are expected, both counting
    the prior. It is best at 0, given the others, if `vanishes`; it is `free` unless it is there.
    `offered` is its `exposure` without the prior. The part of the weights that has no fitness
    accounts for `unscaled` links, observed and expected. The sums of `ill_conditioned` choices
    had to be redone row by row.
    """

    point: Point
    value: float
    level: Array
    observed: Array
    exposure: Array
    vanishes: Array
    free: Array
    unscaled: tuple[float, float] = (0.0, 0.0)
    ill_conditioned: float = 0
    offered: Any = None

    @property
    def at_limit(self) -> bool:
        """Whether all fitnesses are infinite beside that part."""
        return 0 < self.unscaled[1] <= VANISHED

    @cached_property
    def expected(self) -> Array:
        return self.exposure * self.level

    @cached_property
    def alone(self) -> Array:
        """Each node's best step in its log-level, if the others stayed as they are."""
        with np.errstate(all="ignore"):
            return np.where(self.free, np.log(self.observed / self.expected), 0.0)


class NodeEffects(Logit):
    """The profile likelihood with free effects for `n_nodes` nodes.

    Subclasses add a prior on the fitnesses, whose parameters come last.

    Attributes
    ----------
    failed_evaluations : int
        How many points got no value, for their cost or for the range of their fitnesses.
    settled : bool
        The last `solve` found the best fitnesses.
    """

    def __init__(self, parts: Parts, n_choices: int, frequency: Array | None, n_nodes: int) -> None:
        super().__init__(parts, n_choices, frequency)
        self.n_nodes = n_nodes
        self.start: Array = np.ones(n_nodes)
        self.settled, self.mean_is_held, self._searching, self._exact = True, False, False, False
        self.failed_evaluations, self.most_ill_conditioned = 0, np.inf
        self._preconditioner, self._was_slow = np.empty((0, n_nodes)), False
        self._moving: Any = True
        self._score: Array | None = None
        self._last: tuple[Array, EffectsState, Array] | None = None

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        return self.profile(params, observed_information, 1e-9 if observed_information else 1e-12)[
            0
        ]

    def value(self, params: Array) -> float:
        return self.solve(params).value

    @contextmanager
    def searching(self, ill_conditioned: float, moving: Any = True) -> Iterator[None]:
        """Treat points as trials: far ones need no precision, and costly ones get no value.

        Free effects can make up for ever steeper decay, and so lead a search to where all sums
        are in doubt. At its start, `ill_conditioned` were. Only the parameters that are
        `moving` get their derivatives right.
        """
        self._searching, self._moving, self.failed_evaluations = True, moving, 0
        self.most_ill_conditioned = (
            3 * ill_conditioned + COSTLY_ROWS / self.n_nodes if self.n_profiled else np.inf
        )
        try:
            yield
        finally:
            self._searching, self._moving, self.most_ill_conditioned = False, True, np.inf

    def given(self, params: Array, fitness: Array) -> float:
        """The value at these fitnesses rather than the best."""
        return self._state(params, fitness).value

    def roughly(self, params: Array) -> EffectsState:
        """Fitnesses that are good enough to rank start values by."""
        here = self._state(params, self.start)
        if np.isfinite(here.value):
            here = self._better(params, here, [here.alone, here.alone / 3]) or here
        return here

    def resume(self, params: Array, state: EffectsState) -> EffectsState:
        """Begin the next search for the fitnesses with those of `state`."""
        self._last = params.copy(), state, np.zeros((len(params), self.n_nodes))
        self._exact, self._score = False, None
        return state

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        """Log-probabilities, and scores less what the fitnesses would absorb of them."""
        _, state, response = self.profile(params, True, 1e-16)
        results = self.parts.map(projected_scores, state.point, state.level * response)
        return self._collect(results, len(params))

    def profile(
        self, params: Array, observed_information: bool, tolerance: float
    ) -> tuple[Any, EffectsState, Array]:
        """The profile's quadratic, the best fitnesses, and how fast their log-levels fall."""
        slack, state = self._tolerance(params), self.solve(params)
        tolerance = tolerance if slack == GAIN_TOLERANCE else np.clip(slack, tolerance, 3e-3)
        if not (np.isfinite(state.value) and self.settled):
            k = len(params)
            return (
                Quadratic(-np.inf, np.zeros(k), np.zeros((k, k)), np.zeros(k)),
                state,
                np.zeros((k, self.n_nodes)),
            )
        *sums, cross = self.parts.sum(
            derivatives, state.point, self._frequency, observed_information
        )
        joint, cross = self._with_prior(Quadratic(*sums), cross * state.level, params, state)
        if not np.isfinite(cross).all():
            return joint._replace(value=-np.inf), state, cross
        cross = cross * np.reshape(self._moving, (-1, 1))
        guess = np.zeros_like(cross) if self._last is None else self._last[2]
        response, residual = self.divide(state, cross, tolerance, guess, state.free)
        # With the residual's term, the error is of second order in that of the solution.
        absorbed = (cross * state.free + residual) @ response.T
        information = joint.information - (absorbed + absorbed.T) / 2
        score = joint.score - response @ (state.observed - state.expected)
        self._last, self._exact = (params.copy(), state, response), slack == GAIN_TOLERANCE
        self._score = score
        return Quadratic(state.value, score, information, joint.moments), state, response

    def information_at_mean(self, params: Array, counted: Array) -> Array:
        """The profile's information if the sum of the `counted` fitnesses could not change."""
        quadratic, state, response = self.profile(params, True, 1e-9)
        slope = state.level * state.free * counted
        give = self.divide(state, slope[None], 1e-9, np.zeros((1, len(slope))), state.free)[0][0]
        return quadratic.information + np.outer(response @ slope, response @ slope) / (give @ slope)

    def hold_mean(self, params: Array, fitness: Array) -> None:
        """From now on keep the mean of `fitness`, which is the best for `params`."""
        self.start, self.mean_is_held = fitness, True
        self.resume(params, self._state(params, fitness))
        self._exact = True

    def solve(self, params: Array) -> EffectsState:
        """The best fitnesses for `params`."""
        if self._last is not None and self._exact and (params == self._last[0]).all():
            self.settled = True
            return self._last[1]
        tolerance, failed_evaluations = self._tolerance(params), self.failed_evaluations
        here, was_far, self.settled = self._first_guess(params), False, False
        for _ in range(MAX_NEWTON_STEPS):
            if not np.isfinite(here.value) or self.failed_evaluations > failed_evaluations + 2:
                break
            alone, slope = here.alone, np.where(here.free, here.observed - here.expected, 0.0)
            inside, leaving = here.free & ~here.vanishes, here.vanishes & here.free
            # A node that is on its way to 0 gains no more than the links expected of it.
            departure = (here.exposure * here.point.fitness)[leaving].sum() + 1e-6 * leaving.any()
            gain = slope[inside] @ alone[inside] + departure
            there = self._rescaled(params, here, gain)
            # Far from the optimum, each node's own best step is safer than Newton's.
            was_far = not was_far and bool(abs(alone[inside]).max(initial=0) > 1)
            if there is None and was_far and gain >= tolerance:
                there = self._better(params, here, [alone, alone / 3])
            if there is None:
                joint = np.zeros(len(slope))
                if gain * (1e3 if tolerance == GAIN_TOLERANCE else 3) >= tolerance:
                    accuracy = np.clip(max(gain, tolerance / gain) / 100, 1e-4, 1e-2)
                    joint = self.divide(here, slope[None], accuracy, joint[None], inside)[0][0]
                gain = max(gain, slope @ joint)
                self.settled = bool(gain < tolerance)
                if self.settled:
                    break
                joint = np.where(inside, joint / max(1, abs(joint).max() / 5), alone)
                there = self._better(params, here, [joint, joint / 3, alone, alone / 3, alone / 30])
            if there is None:
                self.settled = bool(gain < 1e-5)
                break
            here = there
        if self.settled and self._last is not None and not self._searching:
            self._last, self._exact = (params.copy(), here, self._last[2]), True
        return here

    def _tolerance(self, params: Array) -> float:
        """The likelihood that may be left to gain. After a long step of a search, little counts."""
        if not self._searching or self._last is None or self._score is None:
            return GAIN_TOLERANCE
        progress = abs((params - self._last[0]) @ self._score)
        return float(np.clip(1e-3 * progress * min(progress, 1), GAIN_TOLERANCE, 1))

    def _better(self, params: Array, here: EffectsState, steps: list[Array]) -> EffectsState | None:
        """The result of the first of the `steps` that loses nothing."""
        least = here.value - 1e-10 - 1e-13 * abs(here.value)
        trials = (self._state(params, self._moved(here, step)) for step in steps)
        return next((trial for trial in trials if trial.value > least), None)

    def _rescaled(self, params: Array, here: EffectsState, gain: float) -> EffectsState | None:
        """Something better, where the part of the weights without fitness is vanishing.

        Newton's steps would only creep toward that limit, and could not find their way back.
        The test is fair only once the nodes have little to `gain` on their own.
        """
        observed, expected = here.unscaled
        if VANISHED < expected < 0.01 and observed < expected and gain < 0.01:
            factor = expected / VANISHED * 10
        elif VANISHED < expected < 0.3 and observed > expected and gain < 0.01:
            factor = 0.1
        elif expected >= 0.01 and expected - observed > max(3 * gain, 0.003 * expected):
            factor = 5.0
        else:
            return None
        there = self._state(params, factor * here.point.fitness)
        return there if there.value > here.value else None

    def divide(
        self, state: EffectsState, targets: Array, tolerance: float, guess: Array, free: Array
    ) -> tuple[Array, Array]:
        """Solve K x = target over the `free` nodes for each row, and give the residuals.

        `tolerance` bounds the squared size of a residual, relative to that of its target.
        """
        diagonal = np.where(free, state.expected, 1.0)

        def times(x: Array) -> Array:
            (shared,) = self.parts.sum(competition, state.point, self._frequency, x * state.level)
            # The small excess keeps K invertible along the scale that no choice can see.
            product = (1 + 1e-12) * diagonal * x - shared * state.level
            return (product + self._coupling(state, x)) * free

        if self._was_slow:
            own = state.point, state.level * free, state.offered, diagonal
            self._preconditioner = preconditioner(self.parts, self.n_choices, *own)
        low_rank = self._preconditioner * free / np.sqrt(diagonal)

        def guided(residual: Array) -> Array:
            return residual / diagonal + residual @ low_rank.T @ low_rank

        x, residual = guess * free, targets * free
        enough = tolerance * (residual * guided(residual)).sum(axis=1) + 1e-26
        if (started := x.any(axis=1)).any():
            # A guess from other parameters has the right shape sooner than the right size.
            product = np.zeros(x.shape)
            product[started] = times(x[started])
            stiffness = (x * product).sum(axis=1)
            best = (x * residual).sum(axis=1) / np.where(stiffness > 0, stiffness, np.inf)
            x, residual = best[:, None] * x, residual - best[:, None] * product
        direction = guided(residual)
        size = (residual * direction).sum(axis=1)
        going = size > enough
        for iteration in range(MAX_CG_STEPS):
            if not going.any():
                break
            rows = np.flatnonzero(going)
            product = times(direction[rows])
            for row, along in zip(rows, product, strict=True):
                stiffness = direction[row] @ along
                if not stiffness > 0:
                    x[row] += direction[row] * (iteration == 0)
                    going[row] = False
                    continue
                x[row] += size[row] / stiffness * direction[row]
                residual[row] -= size[row] / stiffness * along
                scaled, before = guided(residual[row]), size[row]
                size[row] = residual[row] @ scaled
                direction[row] = scaled + size[row] / before * direction[row]
                going[row] = size[row] > enough[row]
        self._was_slow = iteration > 2 - np.log10(tolerance) * 0.75
        return x, residual

    def _first_guess(self, params: Array) -> EffectsState:
        if self._last is None:
            return self._state(params, self.start)
        before, state, response = self._last
        if (params == before).all() and not state.at_limit:
            return state
        step = (before - params) @ response
        # The limit that suited the last parameters may not suit these.
        back = max(state.unscaled[1], 1e-30) / 0.005 if state.at_limit else 1.0
        guesses = [self._state(params, back * self._moved(state, np.clip(step, -30, 30)))]
        if abs(step).max(initial=0) > 1:
            guesses.append(self._state(params, back * state.point.fitness))
        return max(guesses, key=lambda guess: np.nan_to_num(guess.value, nan=-np.inf))

    def _moved(self, state: EffectsState, step: Array) -> Array:
        """The fitnesses after a `step` in the log-levels."""
        fitness, level, step = state.point.fitness, state.level, np.minimum(step, 240)
        # A node that some of its links cannot do without must not land on 0.
        least = np.where(state.vanishes, 0.0, fitness * np.exp(np.minimum(step, 0)) / 2)
        shifted = np.maximum(fitness + level * np.expm1(step), least)
        exact = np.where(state.vanishes, 0.0, fitness * np.exp(step))
        return np.where(level > fitness * (1 + 1e-9), shifted, exact)

    def _state(self, params: Array, fitness: Array) -> EffectsState:
        point = Point(params[: len(params) - self.n_prior_params].copy(), fitness, key=uuid4())
        if not fitness.max() < MAX_FITNESS or fitness[fitness > 0].min(initial=1) < 1 / MAX_FITNESS:
            nothing, self.failed_evaluations = np.zeros(len(fitness)), self.failed_evaluations + 1
            return EffectsState(point, -np.inf, nothing, nothing, nothing, nothing > 0, nothing > 0)
        sums = self.parts.sum(sums_by_node, point, self._frequency, self.most_ill_conditioned)
        value, pull, bend, at_zero, exposure, unscaled, ill_conditioned = sums
        self.failed_evaluations += ill_conditioned == np.inf
        with np.errstate(all="ignore"):
            offered = np.maximum(exposure, 0)
            prior, weight, cost = self._prior(params, fitness, offered)
            if np.any(weight):
                pull = np.where(weight > 0, pull + weight / fitness, pull)
                bend = np.where(weight > 0, bend + weight / fitness**2, bend)
                at_zero = np.where(weight > 0, np.inf, at_zero)
            exposure = offered + cost
            level = np.where(bend > 0, pull / bend, fitness)
            vanishes = at_zero <= exposure
            free = ((fitness > 0) | ~vanishes) & (exposure * level > 0)
            observed = pull * level
        return EffectsState(
            point,
            value + prior,
            level,
            observed,
            exposure,
            vanishes,
            free,
            unscaled,
            ill_conditioned,
            offered,
        )

    def _prior(self, params: Array, fitness: Array, exposure: Array) -> tuple[float, Any, Any]:
        """The log-prior, whose slope in each fitness is ``weight / fitness - cost``, and those."""
        return 0.0, 0.0, 0.0

    def _coupling(self, state: EffectsState, x: Array) -> Any:
        """What is added to K x by anything that ties nodes together."""
        if not self.mean_is_held:
            return 0.0
        slope = state.level * state.free / state.point.fitness.sum()
        return HELD_MEAN * np.outer(x @ slope, slope)

    def _with_prior(
        self, joint: Quadratic, cross: Array, params: Array, state: EffectsState
    ) -> tuple[Quadratic, Array]:
        """Add the derivatives with respect to the prior's parameters."""
        return joint, cross
