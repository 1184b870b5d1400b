"""The likelihood of normal sender and receiver effects, by Laplace's approximation for all at once.

Among few nodes the posteriors are far from independent. With all the effects b = K u, where K has
the matrix L for each node, and with H minus the Hessian of the likelihood l in b,

    V = l(beta, K u) - u'u / 2 - log det(A) / 2   at the mode of u,   where A = I + K'HK.

This is what lme4 and glmmTMB maximise. The slope of the determinant needs third derivatives of l
along the columns of a root of K inv(A) K', which are second differences of its gradient. So an
evaluation takes six passes for each node and effect, and suits small networks only.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.integrated import Integrated, Posterior, inverse
from netchoice.likelihood.nodewise import NO_SCORES, NodewiseLikelihood
from netchoice.likelihood.objective import Quadratic

#: The mode is found when a step has this squared length. The determinant is not level there.
AT_MODE = 1e-12
#: H is made anew after so many steps, of which there are at most so many.
STEPS_FOR_EACH_HESSIAN, MAX_STEPS = 8, 100
#: The steps of differences, in standard deviations: of the effects, and of the parameters.
EFFECT_STEP, PARAMETER_STEP = 0.01, 0.01
#: The information is made anew this far from where it was made, in squared standard errors.
MOVED = 0.05


class _Mode(NamedTuple):
    """V as the `value`, the mode `u` by node, and the matrices K, H and A."""

    value: float
    u: Array
    spread: Array
    hessian: Array
    curvature: Array


class _Correction(NamedTuple):
    """What V had beyond the `information` of the nodewise likelihood at some `params`."""

    params: Array
    information: Array


class LaplaceLikelihood(Integrated):
    """V. The `nodewise` likelihood gives the start for the mode, and the groups' posteriors."""

    method = "Laplace's approximation, for all nodes together"

    def __init__(self, nodewise: NodewiseLikelihood) -> None:
        self.nodewise, self.sums, self.n_groups = nodewise, nodewise.sums, nodewise.n_groups
        self.score_error = nodewise.score_error
        self._coupling: Array | None = None
        self._correction: _Correction | None = None
        self._last: tuple[Array, Quadratic] | None = None

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        if self._last is not None and np.array_equal(self._last[0], params):
            return self._last[1]
        if (state := self.nodewise.state(params)) is None:
            return self.nodewise(params)
        rough, mode = state.point, self._mode(params, state.nodes.mode)
        value, score = mode.value, self._score(params, mode)
        move = None if self._correction is None else params - self._correction.params
        if np.isfinite(value) and (move is None or abs(move @ rough.information @ move) > MOVED):
            correction = self._curvature(params, mode, score, rough.information)
            self._correction = _Correction(params.copy(), correction)
        information = rough.information + (self._correction.information if self._correction else 0)
        self._last = params.copy(), Quadratic(value, score, information, rough.moments)
        return self._last[1]

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        raise NotImplementedError(NO_SCORES)

    def posterior(self, params: Array) -> Posterior:
        posterior = self.nodewise.posterior(params)
        start = np.linalg.lstsq(self.nodewise.split(params)[1], posterior.mean.T, rcond=1e-6)[0].T
        return posterior._replace(value=self._mode(params, start).value)

    def settle(self) -> None:
        self.nodewise.settle()

    def _curvature(self, params: Array, mode: _Mode, score: Array, rough: Array) -> Array:
        """Return what V has beyond a `rough` information, by differences of its `score`.

        Only the entries of L are moved, each with the coefficients that go with it. Among the
        coefficients themselves the two likelihoods have nearly the same curvature.
        """
        k = len(params) - len(self.nodewise.places[0])
        axes = np.eye(len(params))
        axes[:k, k:] = -inverse(rough[:k, :k]) @ rough[:k, k:]
        along, correction = axes.T @ rough @ axes, np.zeros_like(rough)
        for a in range(k, len(params)):
            step = PARAMETER_STEP / np.sqrt(max(abs(along[a, a]), 1.0))
            moved = params + step * axes[:, a]
            slope = (score - self._score(moved, self._mode(moved, mode.u))) / step
            correction[:, a] = slope @ axes - along[:, a]
        correction[k:, :k] = correction[:k, k:].T
        back = np.linalg.inv(axes)
        return back.T @ (correction + correction.T) / 2 @ back

    def _mode(self, params: Array, start: Array) -> _Mode:
        """Find the mode by Newton's method, in which the nodes' coupling is seldom made anew."""
        (beta, root), sums, u = self.nodewise.split(params), self.sums, start.ravel()
        spread, observed = np.kron(np.eye(sums.n_nodes), root), sums.observed.ravel()
        is_found = False
        for n_steps in range(1, MAX_STEPS):
            factors = np.exp(spread @ u).reshape(start.shape)
            (value,), (exposure,), _ = sums.at(beta, factors[None])
            expected = np.maximum(factors * exposure, 0).ravel()
            if not np.isfinite(value + expected.sum()):
                break
            if is_found or self._coupling is None or not n_steps % STEPS_FOR_EACH_HESSIAN:
                self._coupling = self._normalised_coupling(beta, factors, exposure)
            hessian = np.diag(expected) + np.sqrt(np.outer(expected, expected)) * self._coupling
            curvature = np.eye(len(u)) + spread.T @ hessian @ spread
            if is_found:
                value += observed @ spread @ u - (u @ u + np.linalg.slogdet(curvature)[1]) / 2
                return _Mode(value, u.reshape(start.shape), spread, hessian, curvature)
            slope = (observed - expected) @ spread - u
            step = np.linalg.solve(curvature, slope)
            u, is_found = u + step / max(abs(spread @ step).max(), 1), abs(slope @ step) < AT_MODE
        return _Mode(np.nan, start, spread, np.eye(len(u)), np.eye(len(u)))

    def _normalised_coupling(self, beta: Array, factors: Array, exposure: Array) -> Array:
        """Return H less its expected events, in the roots of those. That changes slowly."""
        expected = (factors * exposure).ravel()
        live, coupling = np.flatnonzero(expected > 0), np.zeros((factors.size,) * 2)
        changes = np.eye(factors.size)[live].reshape(-1, *factors.shape) * factors
        coupling[live] = (self.sums.coupling(beta, factors, exposure, changes) * factors).reshape(
            len(live), -1
        )
        scale = np.sqrt(np.where(expected > 0, expected, np.inf))
        return (coupling + coupling.T) / 2 / scale / scale[:, None]

    def _score(self, params: Array, mode: _Mode) -> Array:
        beta, (value, u, spread, hessian, curvature) = self.nodewise.split(params)[0], mode
        if not np.isfinite(value):
            return params * np.nan
        k, effects = len(beta), spread @ u.ravel()

        def gradients(moves: Array) -> Array:
            """Return those of l in beta and then in b, as a row for each move of b."""
            factors = np.exp(effects + moves).reshape(-1, *u.shape)
            _, exposure, score = self.sums.at(beta, factors, with_score=True)
            in_effects = self.sums.observed - factors * exposure
            return np.hstack([score, in_effects.reshape(len(moves), -1)])

        variances, axes = np.linalg.eigh(np.linalg.inv(curvature))
        moves = EFFECT_STEP * (spread @ axes * np.sqrt(abs(variances))).T
        sums = gradients(np.vstack([np.zeros(len(effects)), moves, -moves]))
        # The slope of the determinant's term with b held, and what that is worth as the mode moves.
        third = (sums[1:] - sums[0]).sum(axis=0) / (2 * EFFECT_STEP**2)
        pull = np.linalg.solve(curvature, third[k:] @ spread)
        step = EFFECT_STEP / max(abs(spread @ pull).max(), 1e-100)
        up, down = gradients(np.outer([step, -step], spread @ pull))
        total = sums[0] + third + (up - down) / (2 * step)

        of_spread = np.outer(total[k:], u) + np.outer(sums[0, k:], pull)
        of_spread -= np.linalg.solve(curvature, spread.T @ hessian).T
        of_root = np.einsum("iaib->ab", of_spread.reshape(*u.shape, *u.shape))
        return np.append(total[:k], of_root[self.nodewise.places])
