"""The likelihood of a latent space, with utility = beta |z[i] - z[j]| + terms:

    sum(log P) - sum(z**2) / (2 prior_sd**2).

The derivatives in the positions z come from two matrices over pairs of nodes: how often i chose
j, and how often it is expected to. With e the unit vector from j to i, the distance has the
gradient e in z[i], and the second derivative (I - e e') / distance.
"""

from collections.abc import Iterator

import numpy as np

from netchoice._types import Array, narrowed
from netchoice.formula.lengths import lengths
from netchoice.formula.terms import Component
from netchoice.likelihood.logit import counts, log_probability, quadratic
from netchoice.likelihood.objective import Objective, Quadratic
from netchoice.likelihood.softmax import Softmax
from netchoice.sums.blocks import ChoicePart
from netchoice.sums.parts import Parts
from netchoice.sums.risk_sets import NO_FACTORS
from netchoice.sums.rows.risk_sets import RowRiskSets


class LatentLikelihood(Objective):
    """`n_terms` coefficients, the first that of distance, and then each axis of the positions.

    The parts list their candidates. `chooser` has the node that made each choice, and `place`
    each node's row among the positions. They have a normal prior with deviation `prior_sd`.
    """

    def __init__(
        self,
        parts: Parts[ChoicePart],
        frequency: Array | None,
        chooser: Array,
        place: Array,
        n_terms: int,
        prior_sd: float,
    ) -> None:
        self.parts, self.frequency = parts, frequency
        self.chooser, self.place, self.n_terms = place[chooser], place, n_terms
        self.n_nodes, self.precision = int(place.max()) + 1, prior_sd**-2

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        k, n = self.n_terms, self.n_nodes
        z = params[k:].reshape(-1, n)
        gaps = z[:, :, None] - z[:, None, :]
        distance = lengths(gaps)
        unit, beta = gaps / distance, params[0]
        sums = self.parts.sum(self._of_part, params[:k], distance, unit)
        value, score, of_terms, moments, observed, expected, cross, outer = sums

        surplus, expected = observed - expected + (observed - expected).T, expected + expected.T
        gradient = (unit * surplus).sum(axis=2).ravel()
        curvature = observed_information * beta * surplus / distance
        weight = beta**2 * expected + curvature
        blocks = [
            [_laplacian(weight * one * two - (a == b) * curvature) for b, two in enumerate(unit)]
            for a, one in enumerate(unit)
        ]
        of_positions = np.block(blocks) - beta**2 * outer + self.precision * np.eye(z.size)
        cross = beta * cross
        cross[0] -= observed_information * gradient
        return Quadratic(
            value + self.log_prior(params),
            np.append(score, beta * gradient - self.precision * params[k:]),
            np.block([[of_terms, cross], [cross.T, of_positions]]),
            np.append(moments, abs(of_positions.diagonal())),
        )

    def log_prior(self, params: Array) -> float:
        """What the prior adds to the log-likelihood."""
        return float(-self.precision * (params[self.n_terms :] ** 2).sum() / 2)

    def better_spread(self, params: Array) -> float:
        """A step toward the best `prior_sd` with the positions integrated out by Laplace's method.

        That is where its square is the sum of the squared positions over the number of them that
        the data determine (MacKay, "Bayesian interpolation").
        """
        z, k = params[self.n_terms :], self.n_terms
        variances = np.linalg.inv(self(params, False).information[k:, k:]).diagonal()
        n_determined = len(z) - self.precision * variances.sum()
        # Data that determine no position leave only rounding here.
        return float(np.sqrt(z @ z / n_determined)) if n_determined > 1e-9 else 0.0

    def _of_part(
        self, part: ChoicePart, params: Array, distance: Array, unit: Array
    ) -> Iterator[tuple]:
        (block,) = part.blocks
        rows = narrowed(block.risk_sets, RowRiskSets)
        n, sets = self.n_nodes, np.arange(rows.n_sets)
        chooser = np.empty(rows.n_sets, np.intp)
        chooser[block.set] = self.chooser[block.choices]
        node = self.place[rows.node]
        pair, cell = (np.repeat(first * n, rows.size) + node for first in (chooser, sets))
        x = np.vstack([distance.take(pair), block.terms.x[1:]])
        utility = np.einsum("a,ai->i", params, x) + block.terms.offset
        softmax = Softmax(block, params, [Component(utility, x, None, False)], NO_FACTORS)
        contribution = log_probability(softmax, counts(softmax, self.frequency))
        count = contribution.weight
        per_set, p = softmax.per_set(count), softmax.row_weights[0] * rows.by_row(1 / softmax.total)
        toward = unit[:, chooser]

        def slopes(weight: Array) -> Array:
            """For each set, the sum over its rows of `weight` times the distance's gradient."""
            by_node = np.zeros((len(sets), n))
            by_node.ravel()[cell] = -weight
            result = by_node * toward
            result[:, sets, chooser] = -result.sum(axis=2)
            return np.hstack(list(result))

        mean = slopes(p)
        deviations = (p * (term - rows.by_row(m)) for term, m in zip(x, softmax.mean, strict=True))
        cross = np.array([per_set @ slopes(deviation) for deviation in deviations])
        outer = mean.T * per_set @ mean
        if contribution.coupling is not None:
            # The members of a list are tied together through their scores in the positions.
            members, i, j = np.arange(len(count)), chooser[block.set], node[block.chosen]
            scores = -mean[block.set]
            for axis, direction in enumerate(unit[:, i, j]):
                scores[members, axis * n + i] += direction
                scores[members, axis * n + j] -= direction
            cross += contribution.coupling(softmax.scores) @ scores
            outer -= contribution.coupling(scores.T) @ scores
        yield (
            *quadratic(softmax, contribution, False),
            np.bincount(pair[block.chosen], count, n * n).reshape(n, n),
            np.bincount(pair, p * rows.by_row(per_set), n * n).reshape(n, n),
            cross,
            outer,
        )


def _laplacian(weight: Array) -> Array:
    """The matrix of the sum over pairs of ``weight[i, j] * (z[i] - z[j]) ** 2``."""
    return np.diag(weight.sum(axis=1)) - weight
