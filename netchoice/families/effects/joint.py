"""The likelihood of the parameters and of a fitness for each node: w = fitness * exp(utility).

In log-fitness u, minus the Hessian is K = diag(m) - P'P, where m counts how often each node is
expected to be chosen and P holds the choice probabilities. It is never formed: a product with
it costs two passes of the operator, and conjugate gradients solve with it.

Where fitness scales only part of a weight, as in ``degree + fitness``, the likelihood of a
node's own links looks locally like ``count * log(fitness + shift)``. The same steps are then
taken in the log of that sum, the node's `level`. Without a shift the level is the fitness.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import uuid4

import numpy as np

from netchoice._types import Array
from netchoice.families.effects.passes import competition, sums_by_node
from netchoice.families.effects.preconditioner import preconditioner
from netchoice.likelihood.logit import Logit, Point
from netchoice.likelihood.objective import Quadratic
from netchoice.likelihood.parts import Parts

#: The information on the log of the mean fitness that stands for holding it fixed.
HELD_MEAN = 1e9

#: Parameters that call for a fitness beyond this, or its inverse, are out of bounds.
MAX_FITNESS = 1e100

#: A part of the weights that is expected to draw fewer links than this counts as absent.
VANISHED = 1e-10


#: Conjugate gradients need tens of steps, so this only bounds a failure.
MAX_CG_STEPS = 500


@dataclass(frozen=True)
class EffectsState:
    """The likelihood as a function of the fitnesses, near one point.

    Node j is chosen ``observed[j]`` times where ``expected[j]`` are expected, both counting
    the prior. It is best at 0, given the others, if `vanishes`; it is `free` unless it is there.
    `offered` is its `exposure` without the prior. The part of the weights that has no fitness
    accounts for `unscaled` links, observed and expected. The sums of `ill_conditioned` choices
    had to be redone row by row: infinitely many, if the point got no value. The fitnesses are
    `settled` if they are the best for the parameters.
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
    settled: bool = False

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


class JointLikelihood(Logit):
    """That likelihood for `n_nodes` nodes. Subclasses add a prior, whose parameters come last."""

    n_prior_params = 0

    def __init__(self, parts: Parts, n_choices: int, frequency: Array | None, n_nodes: int) -> None:
        super().__init__(parts, n_choices, frequency)
        self.n_nodes, self._mean_is_held = n_nodes, False
        self._preconditioner, self._was_slow = np.empty((0, n_nodes)), False

    def state(
        self, params: Array, fitness: Array, most_ill_conditioned: float = np.inf
    ) -> EffectsState:
        """The likelihood at these fitnesses; it has no value if that would cost too much."""
        point = Point(params[: len(params) - self.n_prior_params].copy(), fitness, key=uuid4())
        if not fitness.max() < MAX_FITNESS or fitness[fitness > 0].min(initial=1) < 1 / MAX_FITNESS:
            zero, none = np.zeros(len(fitness)), np.zeros(len(fitness), bool)
            return EffectsState(
                point, -np.inf, zero, zero, zero, none, none, ill_conditioned=np.inf
            )
        sums = self.parts.sum(sums_by_node, point, self._frequency, most_ill_conditioned)
        value, pull, bend, at_zero, exposure, unscaled, ill_conditioned = sums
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
        by_node = level, observed, exposure, vanishes, free
        return EffectsState(point, value + prior, *by_node, unscaled, ill_conditioned, offered)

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
        # Well conditioned, K takes under a step for each digit. Otherwise a preconditioner pays.
        self._was_slow = iteration > 2 - np.log10(tolerance) * 0.75
        return x, residual

    def _prior(self, params: Array, fitness: Array, exposure: Array) -> tuple[float, Any, Any]:
        """The log-prior, whose slope in each fitness is ``weight / fitness - cost``, and those."""
        return 0.0, 0.0, 0.0

    def _coupling(self, state: EffectsState, x: Array) -> Any:
        """What is added to K x by anything that ties nodes together."""
        if not self._mean_is_held:
            return 0.0
        slope = state.level * state.free / state.point.fitness.sum()
        return HELD_MEAN * np.outer(x @ slope, slope)

    def _with_prior(
        self, joint: Quadratic, cross: Array, params: Array, state: EffectsState
    ) -> tuple[Quadratic, Array]:
        """Add the derivatives with respect to the prior's parameters."""
        return joint, cross
