"""A utility on the rows of one block, with its derivatives."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from netchoice._kernel import TILE, vector_kernel
from netchoice._types import Array
from netchoice.formula.jets import Jet
from netchoice.formula.steepness import Argument


@vector_kernel
def linear(x: Array, beta: Array, offset: Array) -> Array:
    """``beta @ x + offset``."""
    out = offset.copy()
    for first in range(0, len(out), TILE):
        part = out[first : first + TILE]
        for a, coefficient in enumerate(beta):
            term = x[a, first : first + TILE]
            for row in range(len(part)):
                part[row] += coefficient * term[row]
    return out


#: About how far a unit in the log of a positive parameter moves a utility.
LOG_SCALE = 2.0

#: A utility below this is a weight of 0, whose derivatives could overflow when they are squared.
NO_WEIGHT = -1e100


class Component(NamedTuple):
    """One addend of the candidates' weights: ``exp(utility)``, times fitness if `per_node`.

    `gradient` has a row for each parameter. `curvature` takes a number for each row and sums
    the utility's second derivatives with those; it is None for a linear utility. `arguments` are
    those of its nonlinear functions.
    """

    utility: Array
    gradient: Array
    curvature: Callable[[Array], Array] | None
    per_node: bool
    arguments: Sequence[Argument] = ()


class Terms:
    """The utility ``params @ x + offset``. An offset of -inf takes a row out of its set.

    `x` has the shape (n_terms, n_rows). `inputs` has a row for each feature of a nonlinear part.
    """

    #: For marginal effects, the values of the partners of `Interactions` in these rows.
    partners: Array

    def __init__(self, x: Array, offset: Array) -> None:
        self.x, self.offset, self.inputs = x, offset, x[:0]
        self.nbytes = x.nbytes + offset.nbytes

    @property
    def matrix(self) -> Array:
        """The rows of the utility's matrix, centred as they were given."""
        return self.x

    def __call__(self, params: Array) -> list[Component]:
        """The components of the weight. The one with fitness comes last."""
        return [Component(linear(self.x, params, self.offset), self.x, None, True)]


class NonlinearTerms(Terms):
    """The same plus ``jets(inputs, params, curved)``, whose parameters come first."""

    def __init__(
        self, x: Array, offset: Array, inputs: Array, jets: Callable[..., list[Jet]]
    ) -> None:
        super().__init__(x, offset)
        self.inputs, self.jets = inputs, jets
        # The components stay in memory between the passes of a fit with node effects.
        self.nbytes += inputs.nbytes + 8 * offset.nbytes

    @property
    def matrix(self) -> Array:
        return np.vstack([self.inputs, self.x])

    def __call__(self, params: Array) -> list[Component]:
        n_nonlinear = len(params) - len(self.x)
        base = linear(self.x, params[n_nonlinear:].copy(), self.offset)
        seen: list[Argument] = []
        jets, components = self.jets(self.inputs, params, False, seen), []
        for position, jet in enumerate(jets):
            with np.errstate(invalid="ignore"):
                utility = np.where(
                    (base > -np.inf) & ~(jet.value < NO_WEIGHT), base + jet.value, -np.inf
                )
            gradient = np.zeros((len(params), len(base)))
            gradient[n_nonlinear:] = self.x
            # Where the weight is 0 its log has no derivative, and needs none.
            for a, derivative in jet.first.items():
                np.copyto(gradient[a], derivative, where=utility > -np.inf)
            curvature = partial(self._curvature, params, position)
            last = position == len(jets) - 1
            components.append(Component(utility, gradient, curvature, last, seen * last))
        return components

    def _curvature(self, params: Array, position: int, weight: Array) -> Array:
        out, used = np.zeros((len(params), len(params))), weight != 0
        second = self.jets(self.inputs[:, used], params, True)[position].second or {}
        for (a, b), derivative in second.items():
            out[a, b] = out[b, a] = (derivative * weight[used]).sum()
        return out
