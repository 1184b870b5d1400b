"""Gamma effects, with the likelihood adjusted for the competition between nodes.

The profile likelihood integrates over each fitness as if the others were known. Laplace's
method allows for their joint uncertainty, and adds

    -log det(K) / 2 + sum(log(a + d)) / 2,    K = diag(m + a fitness) - P'P.

That is near 0 unless few nodes compete at a time. It needs every candidate and K itself.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from netchoice._types import Array, narrowed
from netchoice.effects.choices import ChoicesGivenEffects
from netchoice.effects.gamma import GammaEffects
from netchoice.effects.joint import EffectsState
from netchoice.effects.profile import FOR_STEPS
from netchoice.likelihood.logit import Point, counts, probabilities
from netchoice.likelihood.objective import Quadratic
from netchoice.likelihood.softmax import Softmax
from netchoice.sums.blocks import ChoicePart
from netchoice.sums.rows.risk_sets import RowRiskSets

#: The step, in standard errors or less, over which the adjustment's gradient is differenced.
STEP = 1e-5

#: A part keeps its rows between passes if it has up to this many choices times nodes.
KEPT_ROWS = 5_000_000


class AdjustedGamma(GammaEffects):
    """`GammaEffects` with the adjustment in its quadratic; `value` is still the profile's."""

    given: ChoicesGivenEffects

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        # What is identified does not depend on the adjustment.
        if not observed_information:
            return super().__call__(params, observed_information)
        profile, state, _ = self.profile(params, True, FOR_STEPS)
        if not np.isfinite(profile.value):
            return profile
        value, slope, response = self.adjustment(params, state)
        with np.errstate(divide="ignore"):
            steps = STEP * np.fmin(profile.moments**-0.5, np.where(params, abs(params), np.inf))
        curvature = np.zeros_like(profile.information)
        # Far from the maximum the profile's curvature will do, except in the shape: where there
        # is little spread, the adjustment cancels nearly all of that.
        exact = self._last is not None and self._last.exact
        is_shape = np.arange(len(params)) == len(params) - 1
        for a in np.flatnonzero(np.isfinite(steps) & (is_shape | exact)):
            moved = params + steps[a] * np.eye(len(params))[a]
            near = self.state(moved, state.factor * np.exp(-steps[a] * response[a]))
            curvature[a] = (self.adjustment(moved, near)[1] - slope) / steps[a]
        information = profile.information - (curvature + curvature.T) / 2
        return Quadratic(profile.value + value, profile.score + slope, information, profile.moments)

    def adjustment(self, params: Array, state: EffectsState) -> tuple[float, Array, Array]:
        """Its value and gradient at the best fitnesses, and how fast their logs fall."""
        fitness = state.factor
        shared, cross = self.given.sum(_products, state.point, self.n_nodes)
        # At the best fitnesses, m + a fitness is a + d.
        total = self.prior.shapes(params) + self.n_chosen
        scale = np.outer(total, total) ** -0.5
        try:
            factor = linalg.cho_factor(np.eye(len(total)) - shared * scale)
        except ValueError:
            return np.nan, params * np.nan, np.zeros((len(params), len(total)))
        inverse = linalg.cho_solve(factor, np.eye(len(total))) * scale
        response = np.vstack([cross, self.prior.cross(params, fitness)]) @ inverse
        direct, by_node = self.given.sum(_overlap_slopes, state.point, inverse)
        in_shape = (inverse * shared).sum(axis=1) @ (1 / total) / 2
        slope = (
            np.concatenate([direct, np.zeros(self.n_prior_params - 1), [-in_shape]])
            - response @ by_node
        )
        # Unlike the profile, this changes to first order with what the fitnesses have yet to move.
        left = by_node @ inverse @ (state.observed - state.expected)
        return left - np.log(factor[0].diagonal()).sum(), slope, response


def _tables(
    part: ChoicePart, point: Point, n_nodes: int
) -> Iterator[tuple[Softmax, RowRiskSets, Array, Array]]:
    """For each batch: its softmax and rows, their probabilities, and those by set and node."""
    listed, block = part.memo.get("rows"), part.blocks[0]
    if block.as_rows is None:
        listed = [part]
    elif listed is None:
        listed = (ChoicePart([rows], part.info) for rows in block.as_rows(block.choices))
        if len(block.choices) * n_nodes <= KEPT_ROWS:
            listed = part.memo["rows"] = list(listed)
    for softmax in (softmax for batch in listed for softmax in probabilities(batch, point)):
        rows = narrowed(softmax.risk_sets, RowRiskSets)
        p = softmax.row_weights[0] * rows.by_row(1 / softmax.total, point.factors.target)
        yield softmax, rows, p, rows.by_set_and_node(p, n_nodes)


def _products(
    part: ChoicePart, point: Point, frequency: Array | None, n_nodes: int
) -> Iterator[tuple[Array, Array]]:
    """P'P, and the derivative of m in each parameter."""
    for softmax, rows, p, table in _tables(part, point, n_nodes):
        n = softmax.per_set(counts(softmax, frequency))
        terms = zip(softmax.components[0].gradient, softmax.mean, strict=True)
        cross = [rows.by_node(n, p * (term - rows.by_row(mean)), n_nodes) for term, mean in terms]
        table *= np.sqrt(n)[:, None]
        yield table.T @ table, np.reshape(cross, (-1, n_nodes))


def _overlap_slopes(
    part: ChoicePart, point: Point, frequency: Array | None, inverse: Array
) -> Iterator[tuple[Array, Array]]:
    """The derivatives of trace(`inverse` P'P) / 2 in the parameters and in the effects."""
    n_nodes = len(inverse)
    for softmax, rows, p, table in _tables(part, point, n_nodes):
        n = softmax.per_set(counts(softmax, frequency))
        overlap = table @ inverse
        overlap -= np.einsum("ij,ij->i", overlap, table)[:, None]
        weight = p * rows.by_row(n) * overlap.ravel()[rows.places(n_nodes)]
        yield softmax.components[0].gradient @ weight, np.bincount(rows.node, weight, n_nodes)
