"""The likelihood of normal sender and receiver effects, with each node integrated by itself.

The nodes' posteriors are taken as independent, which gives the variational lower bound

    F = sum of the events' utilities - A(beta, f) + T'f + sum over nodes of psi(T).

See `end_sums` for A and `node_integrals` for psi. Each node sees the others only through their mean
factors f, and F is highest where its exposure T is the derivative of A at those. A rate with
effects at one end has independent posteriors, so there F is exact.

Let G be the second derivatives of A in f, and R R' the covariance of each node's factors. A direct
change B in the exposures then moves the factors by R y, where (I + R'GR) y = -R'B. That one system
gives the Newton step toward the best T, and what the effects take from the information.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from netchoice._types import Array
from netchoice.likelihood.end_sums import EndSums
from netchoice.likelihood.integrated import Integrated, Posterior, decrement, inverse, inverse_root
from netchoice.likelihood.node_integrals import NodeIntegrals, node_integrals
from netchoice.likelihood.objective import Quadratic

#: The exposures are found when the next step, for which the results are corrected, has about this
#: squared length in standard deviations: during a search, and for a result that must be repeatable.
NEAR_BEST, AT_BEST = 0.03, 1e-7
#: The same where only the value and the posterior are wanted, which get no correction.
FOR_POSTERIOR = 1e-6
#: A Newton step for the exposures is solved to this share of its squared length.
STEP_ACCURACY = 0.003
#: The information is solved to about this share of itself: far from the maximum, and near it, which
#: is within so many squared standard errors.
ROUGHLY, CLOSELY, NEAR_MAXIMUM = 0.03, 5e-4, 0.1
#: While a search has much to gain, that length may be this share of the gain, up to a limit.
SHARE_OF_GAIN, LOOSEST = 0.003, 100.0
#: A step changes the log of no exposure by more than this.
LONGEST_STEP = 6.0
#: These only bound a failure: the Newton steps, and the rounds of one solution.
MAX_STEPS, MAX_ROUNDS = 30, 60
#: The rule's points move with the parameters, which the score does not allow for. In standard
#: errors.
SCORE_ERROR = 1.0
NO_SCORES = (
    "Sender and receiver effects tie all events together, so single events have no likelihood or "
    "score of their own, and there are no robust errors. The model's own errors allow for the "
    "effects."
)


class _Responses:
    """Solves (I + R'GR) y = -R'B within a growing space, which all the right sides share.

    `coupling` multiplies some changes in the factors by G. Each product takes a pass over the data.
    """

    def __init__(
        self, coupling: Callable[[Array], Array], covariance: Array, exposure: Array
    ) -> None:
        values, axes = np.linalg.eigh(covariance)
        self.coupling, self.root = coupling, axes * np.sqrt(np.maximum(values, 0))[:, None]
        self.basis, self.products = np.zeros((2, 0, exposure.size))
        # Raising all the effects of one kind changes next to nothing, so those directions are slow.
        self._first = self.standardised(exposure * np.eye(exposure.shape[1])[:, None])

    def standardised(self, changes: Array) -> Array:
        """Return R'B as rows."""
        n, q, _ = self.root.shape
        return (
            (changes.reshape(-1, n, q).swapaxes(0, 1) @ self.root).swapaxes(0, 1).reshape(-1, n * q)
        )

    def extend(self, directions: Array) -> bool:
        """Add some rows to the space, and say whether any was new."""
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        directions = directions / np.maximum(lengths, 1e-300)
        for _ in range(2):
            directions = directions - directions @ self.basis.T @ self.basis
        values, axes = np.linalg.eigh(directions @ directions.T)
        if not (is_new := values > 1e-10).any():
            return False
        new = (axes[:, is_new] / np.sqrt(values[is_new])).T @ directions
        changes = np.einsum("nqa,mna->mnq", self.root, new.reshape(-1, *self.root.shape[:2]))
        self.basis = np.vstack([self.basis, new])
        self.products = np.vstack([self.products, self.coupling(changes).reshape(len(new), -1)])
        return True

    def solve(self, direct: Array, allowed: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Return the whole change of the exposures for each `direct` one, and B'R inv(...) R'B.

        Given the latter so far, `allowed` returns the error that it may have, as a matrix.
        """
        right = self.standardised(direct)
        self.extend(np.vstack([self._first, right]))
        for _ in range(MAX_ROUNDS):
            images = self.basis + self.standardised(self.products)
            weights = right @ self.basis.T @ inverse(self.basis @ images.T)
            left = right - weights @ images
            # What is left counts as if the nodes did not affect each other.
            taken = weights @ self.basis @ right.T + left @ left.T
            errors = inverse_root(allowed(taken)) @ left
            sizes, axes = np.linalg.eigh(errors @ errors.T)
            if not (sizes > 1).any() or not self.extend(axes[:, sizes > 1].T @ errors):
                break
        return direct - (weights @ self.products).reshape(direct.shape), (taken + taken.T) / 2


class _Exposure(NamedTuple):
    """Some `exposure`, its `nodes` and the `value` of F, and the exposure that is `implied`.

    Newton's method closes the gap between the logs of the two. Its system is that of the module if
    G is multiplied on both sides by `balance`, the root of their ratio, and B is the `gap`. That
    has the squared `length` B'RR'B.
    """

    exposure: Array
    nodes: NodeIntegrals
    value: float
    implied: Array
    balance: Array
    gap: Array
    length: float


class _State(NamedTuple):
    """At `params`: the best `exposure`, the `slopes` of its log, and the results there."""

    params: Array
    exposure: Array
    slopes: Array
    nodes: NodeIntegrals
    point: Quadratic


class NodewiseLikelihood(Integrated):
    """F, for some `sums`. The entries of L lie at the row and column `places`."""

    method, score_error = "quadrature for each node, given the others' mean effects", SCORE_ERROR

    def __init__(self, sums: EndSums, places: tuple[Array, Array]) -> None:
        self.sums, self.places, self.n_groups = sums, places, sums.n_nodes
        self.tolerance = NEAR_BEST
        self._last: _State | None = None

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        if (state := self.state(params)) is None:
            return Quadratic(np.nan, params * np.nan, np.outer(params, params), params)
        return state.point

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        raise NotImplementedError(NO_SCORES)

    def posterior(self, params: Array) -> Posterior:
        with np.errstate(all="ignore"):
            found = self._best_exposure(params, FOR_POSTERIOR)
        if found is None:
            raise ValueError("The effects are too extreme to compute with at these parameters.")
        return Posterior(found.value, found.nodes.mean, found.nodes.covariance, found.nodes.factor)

    def settle(self) -> None:
        self.tolerance = AT_BEST

    def split(self, params: Array) -> tuple[Array, Array]:
        """Return the coefficients, and the matrix L."""
        k, root = len(params) - len(self.places[0]), np.zeros((len(self.sums.ends),) * 2)
        root[self.places] = params[k:]
        return params[:k].copy(), root

    def state(self, params: Array) -> _State | None:
        """Find the best exposures; None if they are too extreme to compute with."""
        if self._last is None or not np.array_equal(self._last.params, params):
            try:
                with np.errstate(all="ignore"):
                    found = self._solved(params)
            except np.linalg.LinAlgError:
                return None
            if found is None:
                return None
            self._last = found
        return self._last

    def _solved(self, params: Array) -> _State | None:
        tolerance = self.tolerance
        if tolerance == NEAR_BEST:
            to_gain = np.inf if self._last is None else decrement(self._last.point)
            tolerance = np.clip(SHARE_OF_GAIN * to_gain, NEAR_BEST, LOOSEST)
        found = self._best_exposure(params, tolerance)
        return found and self._with_derivatives(params, found, tolerance)

    def _best_exposure(self, params: Array, tolerance: float) -> _Exposure | None:
        """Search by Newton's method, from what the last state foretells."""
        beta, root = self.split(params)
        if (last := self._last) is None:
            mode = np.zeros(self.sums.observed.shape)
            exposure = np.maximum(self.sums.at(beta, np.exp(mode)[None]).exposure[0], 0)
        else:
            change = np.tensordot(params - last.params, last.slopes, 1)
            mode, exposure = last.nodes.mode, last.exposure * np.exp(_shortened(change))
        here = self._at(beta, root, exposure, mode)
        for _ in range(MAX_STEPS):
            if not np.isfinite(here.value):
                return None
            if here.length < tolerance:
                return here
            allowed = np.array([[STEP_ACCURACY * here.length]])
            responses = self._responses(beta, here)
            change = responses.solve(here.gap[None], partial(_always, allowed))[0][0]
            newton = _relative(change * here.balance, here.exposure)
            # Half the way to the implied exposures is slow, but safe from any start.
            for step in (newton, -np.log(here.balance)):
                there = self._at(
                    beta, root, here.exposure * np.exp(_shortened(step)), here.nodes.mode
                )
                if there.value > here.value or there.length < here.length / 2:
                    break
            here = there
        return None

    def _at(self, beta: Array, root: Array, exposure: Array, mode: Array) -> _Exposure:
        nodes = node_integrals(self.sums.observed, exposure, root, self.places, mode)
        (value,), (implied,), _ = self.sums.at(beta, nodes.factor[None])
        value += (exposure * nodes.factor).sum() + nodes.value.sum()
        ratio = np.where((exposure > 0) & (implied > 0), implied / exposure, 1.0)
        gap = exposure * np.log(ratio) * np.sqrt(ratio)
        length = np.einsum("na,nab,nb->", gap, nodes.factor_covariance, gap)
        return _Exposure(exposure, nodes, value, implied, ratio**-0.5, gap, length)

    def _responses(self, beta: Array, here: _Exposure) -> _Responses:
        def coupling(changes: Array) -> Array:
            given = beta, here.nodes.factor, here.implied, here.balance * changes
            return here.balance * self.sums.coupling(*given)

        return _Responses(coupling, here.nodes.factor_covariance, here.exposure)

    def _with_derivatives(self, params: Array, here: _Exposure, tolerance: float) -> _State:
        """Finish at exposures that are nearly the best, and correct for what they lack."""
        exposure, nodes, value, _, _, gap, _ = here
        beta, of_entries = self.split(params)[0], nodes.factor_slopes.transpose(2, 0, 1)
        (given, by_beta), k = self.sums.derivatives(beta, nodes.factor), len(beta)
        responses = self._responses(beta, here)
        direct = np.concatenate([by_beta, responses.coupling(of_entries), gap[None]])

        # The information and the score with the exposures held. The gap comes last.
        through_entries = np.tensordot(direct, of_entries, ((1, 2), (1, 2)))
        held = np.zeros((len(params), len(params)))
        held[:k, :k], held[:, k:], held[k:, :k] = (
            given.information,
            through_entries[:-1],
            through_entries[:k].T,
        )
        held[k:, k:] = (held[k:, k:] + held[k:, k:].T) / 2 + nodes.information.sum(axis=0)
        score = np.append(given.score, nodes.score.sum(axis=0) - through_entries[-1])

        def allowed(taken: Array) -> Array:
            information, corrected = held - taken[:-1, :-1], score + taken[-1, :-1]
            is_near = corrected @ inverse(information) @ corrected < NEAR_MAXIMUM
            accuracy = CLOSELY if is_near or self.tolerance < NEAR_BEST else ROUGHLY
            return linalg.block_diag(accuracy * information, tolerance / 100)

        changes, taken = responses.solve(direct, allowed)
        information = held - taken[:-1, :-1]
        moments = np.append(given.moments, abs(information.diagonal()[k:]))
        point = Quadratic(value + taken[-1, -1] / 2, score + taken[-1, :-1], information, moments)
        slopes = _relative(changes, exposure)
        return _State(
            params.copy(), exposure * np.exp(slopes[-1].clip(-1, 1)), slopes[:-1], nodes, point
        )


def _always(allowed: Array, taken: Array) -> Array:
    return allowed


def _shortened(step: Array) -> Array:
    return step / max(abs(step).max() / LONGEST_STEP, 1)


def _relative(changes: Array, exposure: Array) -> Array:
    return np.where(exposure > 0, changes / exposure, 0.0)
