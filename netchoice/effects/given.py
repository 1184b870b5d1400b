"""What the solver asks of a likelihood once a block's effects are given: its sums by node."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from netchoice._types import Array
from netchoice.effects.block import EffectBlock
from netchoice.likelihood.logit import Point
from netchoice.likelihood.objective import Quadratic


class NodeSums(NamedTuple):
    """A log-likelihood, with its derivatives in each node's factor f, each of shape (n_nodes,).

    Attributes
    ----------
    value : float
    gradient, curvature : ndarray
        The first derivative of the logs of the node's chosen weights, and minus the second. For a
        node with d links whose f multiplies its whole weight, they are d / f and d / f**2.
    at_zero : ndarray
        The same gradient at f = 0.
    exposure : ndarray
        The derivative of all the log Z, or of a rate's Z: the links expected for each unit of f.
    unscaled : ndarray of shape (2,)
        The links observed and expected of the part of the weights that no effect multiplies.
    n_ill_conditioned : float
        The choices whose sums had to be made again row by row; infinite if there were too many.
    """

    value: float
    gradient: Array
    curvature: Array
    at_zero: Array
    exposure: Array
    unscaled: Array
    n_ill_conditioned: float


@dataclass(frozen=True)
class Identification:
    """What the data can say about free effects. The arrays have the shape (n_nodes,).

    Attributes
    ----------
    seen : ndarray of bool
        The nodes about which the data say anything.
    n_chosen : ndarray
        Each node's links, without any that are certain in the limit.
    rank : ndarray of int
        Above 0 for a node whose effect is unbounded. A higher rank beats a lower one for certain.
    n_groups : int
        The groups of nodes whose effects have a common scale that the data cannot show.
    """

    seen: Array
    n_chosen: Array
    rank: Array
    n_groups: int = 0

    @property
    def unbounded(self) -> Array:
        """Which nodes are chosen whenever they can be."""
        return self.rank > 0

    def outliers(self) -> tuple[Array, Array]:
        """Mark the nodes that are infinitely fitter than most, and those infinitely less fit."""
        return self.unbounded, np.zeros(len(self.seen), bool)


class GivenEffects(Protocol):
    """The likelihood of choices or of a rate, as a function of the parameters and the factors.

    In the effects b = log f, minus its Hessian is K = diag(m) - P'P. Here m has the links expected
    of each node, and P'P is the *competition*: in a choice, what one node gains another loses.
    """

    #: The number of choices or events.
    n_observations: int

    #: Without competition K is diagonal, and each node's best effect can be found alone.
    has_competition: bool

    @abstractmethod
    def node_sums(self, point: Point, block: EffectBlock, most_ill_conditioned: float) -> NodeSums:
        """Make one pass for the likelihood and its derivatives in the factors."""

    @abstractmethod
    def derivatives(
        self, point: Point, block: EffectBlock, observed_information: bool
    ) -> tuple[Quadratic, Array]:
        """Return the quadratic in the parameters, and minus the derivatives across to each factor.

        Those have the shape (k, n_nodes).
        """

    @abstractmethod
    def by_observation(self, point: Point, changes: Array) -> tuple[Array, Array]:
        """Return `Objective.by_choice`, if a parameter moves the factors by its `changes`."""

    def by_source(self, point: Point, changes: Array) -> Array:
        """Return the same scores with a row for each node, as the source of pairs."""
        raise ValueError("Only a rate has scores by source.")

    @abstractmethod
    def for_free_effects(self, n_nodes: int) -> tuple[GivenEffects, Identification]:
        """Return the likelihood without what free effects make certain, and what they can show."""

    def competition(self, point: Point, changes: Array) -> Array:
        """Multiply each row of `changes` in the factors by P'P."""
        return np.zeros_like(changes)

    def preconditioner(self, point: Point, level: Array, exposure: Array, diagonal: Array) -> Array:
        """Return rows V for which I + V'V is near the inverse of K, scaled to a unit `diagonal`."""
        return np.empty((0, len(level)))
