"""The joint likelihood of the parameters and a block of effects, and the one solver for those.

In the effects b = log f, minus the Hessian is K = diag(m) - P'P plus the prior's curvature; see
`GivenEffects`. It is never formed. Conjugate gradients solve with it, at one pass for a product.

Where a factor scales only part of a weight, as in ``degree + f``, the likelihood of a node's links
looks locally like ``count * log(f + shift)``. The same steps are then taken in the log of that
sum, the node's *level*. Without a shift the level is the factor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netchoice._types import Array
from netchoice.effects.block import EffectBlock, LocalPrior
from netchoice.effects.given import GivenEffects
from netchoice.likelihood.logit import Point
from netchoice.likelihood.objective import Quadratic

#: The information on the log of the mean factor that stands for holding it fixed.
HELD_MEAN = 1e9

#: Parameters that call for a factor beyond this, or its inverse, are out of bounds.
MAX_FACTOR = 1e100

#: A part of the weights that is expected to draw fewer links than this counts as absent.
VANISHED = 1e-10


#: Conjugate gradients need tens of steps, so this only bounds a failure.
MAX_CG_STEPS = 500


@dataclass(frozen=True)
class EffectsState:
    """The joint likelihood as a function of the effects, near one point.

    Attributes
    ----------
    point : Point
    value : float
        The log-likelihood plus the log-prior.
    factor, level : ndarray of shape (n_nodes,)
        Each node's f, and f plus any shift. The other arrays have the same shape.
    observed, exposure : ndarray
        A node's links, and those expected for each unit of its level. Both count the prior:
        for a rate with Gamma(a, a) effects they are a + d and a + L, and `offered` is L.
    vanishes, free : ndarray of bool
        Whether its best factor is 0, given the others; and whether it is not already there.
    offered : ndarray
        Its `exposure` without the prior.
    lift : ndarray or float
        What was added to the prior's rate to keep `observed` and `exposure` positive.
    unscaled, ill_conditioned
        As in `NodeSums`.
    settled : bool
        Whether the effects are the best for the parameters.
    """

    point: Point
    value: float
    factor: Array
    level: Array
    observed: Array
    exposure: Array
    vanishes: Array
    free: Array
    offered: Array
    lift: Array | float = 0.0
    unscaled: Sequence[float] = (0.0, 0.0)
    ill_conditioned: float = 0
    settled: bool = False

    @property
    def at_limit(self) -> bool:
        """Whether all factors are infinite beside the part of the weights that has none."""
        return 0 < self.unscaled[1] <= VANISHED

    @cached_property
    def expected(self) -> Array:
        """The links expected of each node."""
        return self.exposure * self.level

    @cached_property
    def alone(self) -> Array:
        """Each node's best step in its log-level, if the others stayed as they are."""
        with np.errstate(all="ignore"):
            return np.where(self.free, np.log(self.observed / self.expected), 0.0)


class JointLikelihood:
    """The likelihood `given` the effects of a `block`, plus the log of their prior."""

    def __init__(self, given: GivenEffects, block: EffectBlock) -> None:
        self.given, self.block, self.n_nodes = given, block, block.n_nodes
        self.n_prior_params, self._mean_is_held = block.prior.n_params, False
        self._preconditioner, self._was_slow = np.empty((0, block.n_nodes)), False

    def state(
        self, params: Array, factor: Array, most_ill_conditioned: float = np.inf
    ) -> EffectsState:
        """Make a pass at these factors. The point gets no value if that would cost too much."""
        point = self.block.point(params, factor)
        if not factor.max() < MAX_FACTOR or factor[factor > 0].min(initial=1) < 1 / MAX_FACTOR:
            zero, none = np.zeros(len(factor)), np.zeros(len(factor), bool)
            return EffectsState(
                point, -np.inf, factor, zero, zero, zero, none, none, zero, ill_conditioned=np.inf
            )
        sums = self.given.node_sums(point, self.block, most_ill_conditioned)
        gradient, curvature, at_zero = sums.gradient, sums.curvature, sums.at_zero
        with np.errstate(all="ignore"):
            offered = np.maximum(sums.exposure, 0)
            log_prior, shape, rate = self._local_prior(params, factor)
            # Adding to both leaves the slope as it is. `solve` takes the curvature out again.
            lift = np.fmax(np.maximum(-offered / 2 - rate, 0), -2 * shape / factor)
            shape, exposure = shape + lift * factor, offered + rate + lift
            if np.any(shape):
                gradient = np.where(shape > 0, gradient + shape / factor, gradient)
                curvature = np.where(shape > 0, curvature + shape / factor**2, curvature)
                at_zero = np.where(shape > 0, np.inf, at_zero)
            level = np.where(curvature > 0, gradient / curvature, factor)
            vanishes = at_zero <= exposure
            free = ((factor > 0) | ~vanishes) & (exposure * level > 0)
            by_node = factor, level, gradient * level, exposure, vanishes, free, offered, lift
        return EffectsState(
            point, sums.value + log_prior, *by_node, sums.unscaled.tolist(), sums.n_ill_conditioned
        )

    def solve(
        self, state: EffectsState, targets: Array, tolerance: float, guess: Array, free: Array
    ) -> tuple[Array, Array]:
        """Solve K x = target over the `free` nodes for each row, and give the residuals.

        `tolerance` bounds the squared size of a residual, relative to that of its target.
        """
        diagonal = np.where(free, state.expected, 1.0)

        def times(x: Array) -> Array:
            shared = self.given.competition(state.point, x * state.level)
            # The small excess keeps K invertible along the scale that no choice can see.
            product = (1 + 1e-12) * diagonal * x - shared * state.level
            return (product + self._coupling(state, x)) * free

        if self._was_slow:
            self._preconditioner = self.given.preconditioner(
                state.point, state.level * free, state.offered, diagonal
            )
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

    def _local_prior(self, params: Array, factor: Array) -> LocalPrior:
        return self.block.prior.at(params, factor)

    def _coupling(self, state: EffectsState, x: Array) -> Array | float:
        """Return what is added to K x beyond the diagonal and the competition."""
        level, factor = state.level * state.free, state.factor
        product = self.block.prior.coupling(factor, x * level)
        if np.any(state.lift):
            product = product - x * level * state.lift / np.where(factor > 0, factor, np.inf)
        if self._mean_is_held:
            product = product + HELD_MEAN * (x @ level)[:, None] / factor.sum() ** 2
        return product * level if np.ndim(product) else 0.0

    def _with_prior(
        self, joint: Quadratic, cross: Array, params: Array, state: EffectsState
    ) -> tuple[Quadratic, Array]:
        return self.block.prior.added_to(joint, cross, params, state.factor)
