"""The sums over choice sets and their derivatives: the one place where they are written.

With weights w = exp(utility) and the matrix N of candidates by set and row,

    Z = N w,   log p = utility[chosen] - log Z,   mean = N (w x) / Z,   score = x[chosen] - mean,
    information = x' diag(w N'(n / Z)) x - mean' diag(n) mean,

where x is the gradient of the utility, mean that of log Z, and n counts the choices from each set.
A sum is *ill-conditioned* if it has cancelled, underflowed, or may be badly interpolated.

Where choices are lists, Z leaves out the members. So log p is then a member's log-odds against the
candidates outside its list.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np

from netchoice._types import Array, narrowed
from netchoice.formula.terms import Component
from netchoice.likelihood.lists import Lists, lists_of
from netchoice.sums.blocks import Block
from netchoice.sums.risk_sets import (
    NodeFactors,
    Totals,
    Weighed,
    Weights,
    factors_by_addend,
    log_weights,
)
from netchoice.sums.rows.kernels import gram
from netchoice.sums.stored import StoredRows, StoredWeights


class Softmax:
    """The probabilities of a block's choices, other than those `ill_conditioned`.

    `earlier` is the same block at the same parameters, with other effects. `derivatives` says
    that they will be wanted, which spares a scan its second pass.

    Attributes
    ----------
    choices, set, chosen, source, target, lists : ndarray
        As in `Block`.
    log_p : ndarray
        The log-probability of each choice.
    """

    def __init__(
        self,
        block: Block,
        params: Array,
        components: list[Component],
        factors: NodeFactors,
        earlier: Softmax | None = None,
        derivatives: bool = False,
    ) -> None:
        self.risk_sets, self.terms = block.rivals, block.terms
        self.params, self.components = params, components
        self.factors = factors_by_addend(components, factors)
        with np.errstate(all="ignore"):
            self.weighed: Weighed = (
                earlier.weighed
                if earlier
                else self.risk_sets.weigh(params, components, self.factors, derivatives)
            )
            self.peak, self.weights = self.weighed.peak, self.weighed.weights
            # The sum of an addend without effects is the same at any effects.
            self.totals: list[Totals] = [
                earlier.totals[a] if earlier and not addend.per_node else weights.total(factors)
                for a, (addend, weights, factors) in enumerate(self.addends)
            ]
            total, least = (sum(terms) for terms in zip(*self.totals, strict=True))
            # Parameters at which the utility is not a number fail by any method.
            unsure = (~(total > least) | self.weighed.is_rough) & ~np.isnan(self.peak)
            unsure &= block.exactly is not None
            self.ill_conditioned = block.choices[unsure[block.set]]
            sure = ~unsure[block.set] if len(self.ill_conditioned) else slice(None)
            self.choices, self.set = block.choices[sure], block.set[sure]
            self.chosen, self.target = block.chosen[sure], block.target[sure]
            self.source = None if block.source is None else block.source[sure]
            self.total = np.where(unsure | (total == 0), np.inf, total)

            logs = log_weights(components, self.factors, self.chosen, self.source, self.target)
            self._log_chosen = logs[0] if len(logs) == 1 else np.logaddexp(*logs)
            #: The share of each addend in each chosen weight; 0 if that weight is 0.
            self.shares: list[Array] = [np.ones(1)]
            if len(logs) > 1:
                self.shares = [np.exp(log - np.maximum(self._log_chosen, -1e300)) for log in logs]
            self.log_p = self._log_chosen - self.peak[self.set] - np.log(self.total[self.set])
        self.lists = None if block.lists is None else block.lists[sure]
        self._sampling_offset = block.sampling_offset
        self._as_lists: dict[bytes, Lists] = {}
        if self.lists is not None:
            # A list with nobody outside it is certain.
            self.log_p[np.equal(total, 0)[self.set] & (self._log_chosen > -np.inf)] = np.inf

    @property
    def addends(self) -> Iterator[tuple[Component, Weights, NodeFactors]]:
        """Each addend of the weight: its utility on the block's rows, its sums and its effects."""
        return zip(self.components, self.weights, self.factors, strict=True)

    @property
    def rows(self) -> StoredRows:
        """The risk sets of a block that stores its candidates, as rows or as cells."""
        return narrowed(self.risk_sets, StoredRows)

    def as_lists(self, counted: Array) -> Lists:
        """The lists of those choices that are `counted`."""
        if (key := np.packbits(counted).tobytes()) not in self._as_lists:
            number = narrowed(self.lists, np.ndarray)
            self._as_lists = {key: lists_of(self.log_p, number, counted, self._sampling_offset)}
        return self._as_lists[key]

    @cached_property
    def mean(self) -> Array:
        """The expected gradient in each set, of shape (k, n_sets)."""
        sums = [weights.gradient_by_set(factors) for _, weights, factors in self.addends]
        return reduce(np.add, sums) / self.total

    @cached_property
    def observed(self) -> Array:
        """The gradient of each chosen node's log-weight."""
        parts = zip(self.shares, self.components, strict=True)
        return np.add.reduce([share * c.gradient.take(self.chosen, axis=1) for share, c in parts])

    @cached_property
    def scores(self) -> Array:
        """The score of each choice, with a row for each parameter."""
        return self.observed - self.mean.take(self.set, axis=1)

    @cached_property
    def node_slopes(self) -> tuple[Array, Array]:
        """The slope of each chosen log-weight in its node's factor: now, and at a factor of 0."""
        scaled = self.components[-1].utility[self.chosen]
        rest = self.components[0].utility[self.chosen] if len(self.components) > 1 else -np.inf
        with np.errstate(all="ignore"):
            return np.exp(scaled - self._log_chosen), np.exp(scaled - rest)

    def per_set(self, frequency: Array) -> Array:
        """The number of choices from each set, if each counts `frequency` times."""
        return np.bincount(self.set, frequency, len(self.total))

    def information(
        self, frequency: Array, n: Array, observed_information: bool
    ) -> tuple[Array, Array]:
        """Minus the Hessian of ``frequency @ u - n @ log Z``, with u the chosen's log-weights; and
        the second moments of which its diagonal is a remainder.

        Without `observed_information` it is Fisher's, which lacks the utility's second derivatives.
        """
        result = -gram(self.mean, n)
        moments = np.zeros(len(result))
        for c, w, f, share in zip(
            self.components, self.weights, self.factors, self.shares, strict=True
        ):
            links = None
            if observed_information and c.curvature is not None:
                links = np.bincount(self.chosen, frequency * share, len(c.utility))
            second, curvature = w.moments(n / self.total, f, links)
            result += second + curvature
            moments += second.diagonal()
            if len(self.components) > 1:
                deviation = c.gradient.take(self.chosen, axis=1) - self.observed
                result -= gram(deviation, frequency * share)
        return result, moments

    @property
    def row_weights(self) -> list[Array]:
        """For each addend, the weight of every one of the stored `rows`, without effects."""
        return [narrowed(weights, StoredWeights).values for weights in self.weights]

    def row_log_p(self) -> Array:
        """The log-probability of every row of a block that is listed row by row."""
        with np.errstate(all="ignore"):
            ones = np.ones(len(self.total))
            parts = [
                c.utility
                + np.log(self.rows.by_row(ones, f.target))
                + (0.0 if f.source is None else np.log(f.source[self.rows.sources]))
                for c, f in zip(self.components, self.factors, strict=True)
            ]
            normaliser = self.rows.by_row(self.peak + np.log(self.total))
        return np.logaddexp.reduce(parts) - normaliser


def softmaxes(
    block: Block,
    params: Array,
    components: list[Component],
    factors: NodeFactors,
    earlier: Softmax | None = None,
    derivatives: bool = False,
) -> Iterator[Softmax]:
    """The probabilities of all a block's choices: ill-conditioned ones are redone exactly."""
    first = Softmax(block, params, components, factors, earlier, derivatives)
    yield first
    if len(first.ill_conditioned) and block.exactly is not None:
        for again in block.exactly(first.ill_conditioned):
            yield Softmax(again, params, again.terms(params), factors, None, derivatives)
