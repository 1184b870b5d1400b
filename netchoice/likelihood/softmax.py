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

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Component, Terms
from netchoice.likelihood.kernels.rows import gram
from netchoice.likelihood.lists import Lists, lists_of
from netchoice.likelihood.weights import Weighed


@dataclass(frozen=True)
class Block:
    """Some choices, ready for the likelihood.

    Attributes
    ----------
    operator : RowOperator, CompressedOperator or ScanOperator
    terms : callable
    choices, set, chosen, target : ndarray
        For each choice: its position among all, its set, its row and its node.
    process : int
        The class of a mixture that it belongs to.
    as_rows, exactly : callable, optional
        Rebuild any of the choices: with a row for each candidate, if they have none; and so that
        nothing is subtracted or interpolated, if their sums can be ill-conditioned.
    lists, members : ndarray, optional
        The number of each choice's list, and the rows of each set that are members of its list.
    sampling_offset : ndarray, optional
        That of each chosen row, if the choices are lists among sampled candidates.
    """

    operator: Any
    terms: Terms
    choices: Array
    set: Array
    chosen: Array
    target: Array
    process: int = 0
    as_rows: Callable[[Array], Iterator[Block]] | None = None
    exactly: Callable[[Array], Iterator[Block]] | None = None
    lists: Array | None = None
    members: Any = None
    sampling_offset: Array | None = None

    @property
    def rivals(self) -> Any:
        """N for the candidates that the chosen were preferred to, or compared with."""
        if self.lists is None:
            return self.operator
        return self.operator.outside(self.members, self.chosen, self.set, self.target)

    def lists_with(self, log_weight: Array) -> Lists:
        """Its lists, if it has a row for each candidate and those have these modest logs."""
        outside = np.exp(log_weight)
        outside[self.members] = 0.0
        with np.errstate(divide="ignore"):
            rest = np.log(np.add.reduceat(outside, self.operator.begin[:-1]))
        log_odds = log_weight[self.chosen] - rest[self.set]
        return lists_of(log_odds, self.lists, None, self.sampling_offset)

    def singly(self) -> Block:
        """The same choices, each on its own among all candidates even if it is in a list."""
        if self.lists is None:
            return self
        as_rows, exactly = (own and partial(_singly, own) for own in (self.as_rows, self.exactly))
        return replace(self, lists=None, as_rows=as_rows, exactly=exactly)

    @property
    def nbytes(self) -> int:
        per_choice = (self.choices, self.set, self.chosen, self.target)
        return self.terms.nbytes + sum(array.nbytes for array in per_choice)


def _singly(rebuild: Callable[[Array], Iterator[Block]], choices: Array) -> Iterator[Block]:
    return map(Block.singly, rebuild(choices))


class Softmax:
    """The probabilities of a block's choices, other than those `ill_conditioned`.

    `earlier` is the same block at the same parameters, with other fitnesses. `derivatives` says
    that they will be wanted, which spares a scan its second pass.

    Attributes
    ----------
    choices, set, chosen, target, lists : ndarray
        As in `Block`.
    log_p : ndarray
        The log-probability of each choice.
    """

    def __init__(
        self,
        block: Block,
        params: Array,
        components: list[Component],
        fitness: Array | None,
        earlier: Softmax | None = None,
        derivatives: bool = False,
    ) -> None:
        operator = self.operator = block.rivals
        self.params, self.components, self.terms = params, components, block.terms
        self.factors = [fitness if c.per_node else None for c in components]
        with np.errstate(all="ignore"):
            given = params, components, self.factors, derivatives
            self.weighed: Weighed = earlier.weighed if earlier else operator.weigh(*given)
            self.peak: Array = self.weighed.peak
            self.weights: list[Any] = self.weighed.weights
            # The sum of a component without fitness is the same as at any other fitnesses.
            totals = [
                earlier.totals[a] if earlier and f is earlier.factors[a] is None else w.total(f)
                for a, (w, f) in enumerate(zip(self.weights, self.factors, strict=True))
            ]
            self.totals: list[tuple[Array, Any]] = totals
            total, least = (sum(parts) for parts in zip(*totals, strict=True))
            # Parameters at which the utility is not a number fail on any road.
            unsure = (~(total > least) | self.weighed.hidden) & ~np.isnan(self.peak)
            unsure &= block.exactly is not None
            self.ill_conditioned = block.choices[unsure[block.set]]
            sure = ~unsure[block.set] if len(self.ill_conditioned) else slice(None)
            self.choices, self.set = block.choices[sure], block.set[sure]
            self.chosen, self.target = block.chosen[sure], block.target[sure]
            self.total = np.where(unsure | (total == 0), np.inf, total)

            parts = [
                c.utility[self.chosen] + (0 if f is None else np.log(f[self.target]))
                for c, f in zip(components, self.factors, strict=True)
            ]
            chosen = parts[0] if len(parts) == 1 else np.logaddexp(*parts)
            self._log_chosen = chosen
            #: The share of each component in each chosen weight; 0 if that weight is 0.
            self.shares: list[Any] = [1.0]
            if len(parts) > 1:
                self.shares = [np.exp(part - np.maximum(chosen, -1e300)) for part in parts]
            self.log_p = chosen - self.peak[self.set] - np.log(self.total[self.set])
        self.lists = None if block.lists is None else block.lists[sure]
        self._sampling_offset = block.sampling_offset
        self._as_lists: dict[bytes, Lists] = {}
        if self.lists is not None:
            # A list with nobody outside it is certain.
            self.log_p[np.equal(total, 0)[self.set] & (chosen > -np.inf)] = np.inf

    def as_lists(self, counted: Array) -> Lists:
        """The lists of those choices that are `counted`."""
        if (key := np.packbits(counted).tobytes()) not in self._as_lists:
            self._as_lists = {key: lists_of(self.log_p, self.lists, counted, self._sampling_offset)}
        return self._as_lists[key]

    @cached_property
    def mean(self) -> Array:
        """The expected gradient in each set."""
        parts = zip(self.weights, self.factors, strict=True)
        return sum(w.gradient_by_set(f) for w, f in parts) / self.total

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
        """The slope of each chosen log-weight in the node's fitness: now, and at a fitness of 0."""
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
        """The `weights` of every row of a block that is listed row by row."""
        return [own.values for own in self.weights]

    def row_log_p(self) -> Array:
        """The log-probability of every row of a block that is listed row by row."""
        with np.errstate(all="ignore"):
            ones = np.ones(len(self.total))
            parts = [
                c.utility + np.log(self.operator.by_row(ones, f))
                for c, f in zip(self.components, self.factors, strict=True)
            ]
            normaliser = self.operator.by_row(self.peak + np.log(self.total))
        return np.logaddexp.reduce(parts) - normaliser


def softmaxes(
    block: Block,
    params: Array,
    components: list[Component],
    fitness: Array | None,
    earlier: Softmax | None = None,
    derivatives: bool = False,
) -> Iterator[Softmax]:
    """The probabilities of all a block's choices: ill-conditioned ones are redone exactly."""
    first = Softmax(block, params, components, fitness, earlier, derivatives)
    yield first
    if len(first.ill_conditioned) and block.exactly is not None:
        for again in block.exactly(first.ill_conditioned):
            yield Softmax(again, params, again.terms(params), fitness, None, derivatives)
