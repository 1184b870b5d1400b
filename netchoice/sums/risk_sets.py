"""The one interface between the methods that sum over candidates and the likelihoods.

A *risk set* holds the candidates of one occasion. A candidate is a node or a pair. An occasion is
an instant, for a choice, or a stretch of time, for a rate. With the weight w = exp(utility) of each
candidate, every likelihood is a function of the chosen utilities and of

    Z[s] = the sum of w over risk set s, integrated over its time if it has any.

A method gives Z, its derivatives in the parameters, and the same sums by node.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from netchoice._types import Array
from netchoice.formula.terms import Component
from netchoice.sums.ranks import Picks

#: The two ends of a pair. A candidate that is a single node is the target.
SOURCE, TARGET = range(2)
#: Some of those two.
Ends = tuple[int, ...]

#: A sum is ill-conditioned below this share of all that was added and subtracted for it.
CANCELLED = 1e-5

#: It is ill-conditioned below this size too, if it shares its scale with other sets.
UNDERFLOW = 1e-150
NO_SOURCES = "These risk sets do not tell the sources of their candidates apart."


class NodeFactors(NamedTuple):
    """The factors, of shape (n_nodes,), by which effects multiply the weight of each candidate.

    A pair (i, j) has the weight ``exp(utility) * source[i] * target[j]``. None stands for 1.
    """

    source: Array | None = None
    target: Array | None = None

    @property
    def ends(self) -> Ends:
        """The ends that have factors."""
        return tuple(end for end, factors in enumerate(self) if factors is not None)

    def with_end(self, end: int, factors: Array | None) -> NodeFactors:
        """Return the same factors, but for those of one `end`."""
        return NodeFactors(*(factors if at == end else kept for at, kept in enumerate(self)))

    def log_of(self, source: Array | None = None, target: Array | None = None) -> Array | float:
        """Return the log of the factor of some candidates, given their nodes at each end."""
        if source is None and self.source is not None:
            raise NotImplementedError(NO_SOURCES)
        ends = zip(self, (source, target), strict=True)
        return sum((np.log(factor[node]) for factor, node in ends if factor is not None), 0.0)

    def are(self, other: NodeFactors) -> bool:
        """Say whether both hold the very same arrays, so that sums made with either still hold."""
        return self.source is other.source and self.target is other.target


NO_FACTORS = NodeFactors()


def factors_by_addend(components: Sequence[Component], factors: NodeFactors) -> list[NodeFactors]:
    """Return the `factors` that multiply each addend of a weight."""
    return [factors if addend.per_node else NO_FACTORS for addend in components]


def log_weights(
    components: Sequence[Component],
    factors: Sequence[NodeFactors],
    rows: Array | slice,
    source: Array | None,
    target: Array,
) -> list[Array]:
    """Return the log of each addend of the weights of some `rows`, given their nodes."""
    return [
        addend.utility[rows] + by_node.log_of(source, target)
        for addend, by_node in zip(components, factors, strict=True)
    ]


def require_target(end: int) -> None:
    """Raise unless sums are asked for by target, which is all that a single node can be."""
    if end != TARGET:
        raise NotImplementedError(NO_SOURCES)


class Totals(NamedTuple):
    """Z for each set, and the `least` value at which it would still have most of its digits."""

    value: Array
    least: Array | float = 0.0


class Moments(NamedTuple):
    """Two sums of shape (k, k): of the weights times x x', and times the utility's Hessian."""

    second: Array
    curvature: Array | float = 0.0


class Weights(Protocol):
    """The weights w = exp(utility - peak) of all candidates, at some values of k parameters.

    Below, x is the gradient of a candidate's utility, and w includes the `factors`. A sum by node
    leaves out the factors of that node's own `end`.
    """

    @abstractmethod
    def total(self, factors: NodeFactors) -> Totals:
        """Sum w over each set."""

    @abstractmethod
    def gradient_by_set(self, factors: NodeFactors) -> Array:
        """Sum w x over each set, into shape (k, n_sets)."""

    @abstractmethod
    def moments(self, rate: Array, factors: NodeFactors, observed: Array | None) -> Moments:
        """Sum over all sets, of which each counts `rate` times.

        From the curvature, subtract that of the block's rows, each `observed` so many times. If
        that is None, the curvature is not wanted.
        """

    @abstractmethod
    def by_node(self, rates: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        """Sum rate w for each node, with `rates` of shape (m, n_sets), into shape (m, n_nodes)."""

    @abstractmethod
    def gradient_by_node(self, rate: Array, factors: NodeFactors, end: int, n_nodes: int) -> Array:
        """Sum rate w x for each node, with a `rate` for each set, into shape (k, n_nodes)."""

    def by_node_at(
        self, rate: Array, factors: Sequence[NodeFactors], end: int, n_nodes: int
    ) -> Array:
        """Give `by_node` for one `rate`, with a row for each of several `factors`."""
        return np.vstack([self.by_node(rate[None], given, end, n_nodes) for given in factors])

    def by_set(self, changes: Array, factors: NodeFactors, end: int) -> Array:
        """Sum w over each set, with each row of `changes` as the factors of one `end`.

        This is the transpose of `by_node`. A method may have a quicker way than one `total` each.
        """
        return np.array([self.total(factors.with_end(end, row)).value for row in changes])


class Weighed(NamedTuple):
    """The `weights` of each addend of the utility, relative to the `peak` of each set.

    `is_rough` marks the sets in which a narrow peak may have escaped interpolation.
    """

    peak: Array
    weights: Sequence[Weights]
    is_rough: Array | bool = False


class RiskSets(Protocol):
    """The risk sets of some occasions, held in whatever form makes their sums quick."""

    @property
    @abstractmethod
    def n_sets(self) -> int:
        """The number of risk sets."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The memory that keeping them takes."""

    @abstractmethod
    def weigh(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        derivatives: bool,
    ) -> Weighed:
        """Work out the weights at `params`.

        `components` is the utility on the rows of the block, for methods that store their rows.
        The `factors` of each addend and `derivatives` are hints of what will be asked next.
        """


class ChoiceRiskSets(RiskSets, Protocol):
    """Risk sets at the instants of choices.

    A mask of `rows` says which of a block's stored rows are candidates. A method that stores only
    the chosen rows ignores it.
    """

    @abstractmethod
    def count(self, rows: Array, nodes: Array | None = None) -> Array:
        """Count the candidates of each set, or only those whose target is among the `nodes`."""

    @abstractmethod
    def offers(self, weight: Array, rows: Array, n_nodes: int) -> Array:
        """For each node, add up the `weight` of a set for each time that it is a target there."""

    def ranks(
        self,
        params: Array,
        components: Sequence[Component],
        factors: Sequence[NodeFactors],
        picks: Picks,
    ) -> Array | None:
        """Count the candidates above each of some `picks` and, in a second row, those that tie.

        The other arguments are those of `weigh`. A pick without weight may also tie with what is no
        candidate. None says that these sets cannot be ranked without listing them.
        """
        return None

    def outside(
        self, members: Array | None, row: Array, set_of: Array, node: Array
    ) -> ChoiceRiskSets:
        """Return the same sets without the members of their lists.

        `members` has their rows in every set. Each choice picked a `row`, which is a `node`.
        """
        raise ValueError("This method of summing does not take lists.")

    def not_finite(self, params: Array) -> Array:
        """Mark the sets in which a candidate without a stored row has no finite utility."""
        return np.zeros(self.n_sets, bool)

    def has_rivals(self) -> bool:
        """Say whether some set holds more than one node."""
        return True

    def rivals(self, chosen: Array, rows: Array, n_nodes: int) -> tuple[Array, Array]:
        """Return pairs of nodes that join the candidates of each set with a `chosen` above -1."""
        # Spread out from one chosen node at a time. Nearly always the first reaches all.
        group, left = np.arange(n_nodes), chosen >= 0
        while left.any():
            first = chosen[left.argmax()]
            members = np.arange(n_nodes) == first
            while (new := left & (self.count(rows, members) > 0)).any():
                members |= self.offers(new * 1.0, rows, n_nodes) > 0
                left &= ~new
            group[members] = first
        return np.arange(n_nodes), group


class RateRiskSets(RiskSets, Protocol):
    """Risk sets over stretches of time. Their weights may raise `Cancelled`."""

    @abstractmethod
    def by_gap(self, params: Array, factors: NodeFactors, times: Array) -> Array:
        """Integrate w and w x up to each of the `times` from the time before.

        The result has the shape (1 + k, n_times), and is not relative to a peak.
        """

    def where_not_finite(self, params: Array) -> Array | None:
        """Return the inputs of a candidate whose utility is not finite, if there is one."""
        return None


class Cancelled(ArithmeticError):
    """An integral lost its digits in a subtraction, and has to be made again without any."""
