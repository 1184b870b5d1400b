"""From a likelihood to estimates: what is identified, the search, and limits at infinity."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import null_space

from netchoice._types import Array
from netchoice.likelihood.logit import Logit
from netchoice.likelihood.objective import Quadratic
from netchoice.optimize.newton import maximize

#: A share of its second moment below which a term has no variance within choices, and a
#: correlation this close to 1 is collinearity. Rounding is about a thousand times smaller.
NO_VARIANCE = 1e-11

#: A parameter takes part in a direction if it has this share of the largest part.
INVOLVED = 1e-4


@dataclass(frozen=True)
class Parameterization:
    """The parameters of a model.

    Attributes
    ----------
    names : list of str
    positive : ndarray of bool
        These are searched for on the log scale.
    linear : ndarray of bool
        Coefficients of a formula. It is an error if they are not identified.
    scale : ndarray
        The most that a unit on the scale of the search can change a utility.
    shares : list of int
        Positive parameters that add up to `share_total`.
    """

    names: list[str]
    positive: Array
    linear: Array
    scale: Array
    shares: list[int] = field(default_factory=list)
    share_total: float = 1.0

    def internal(self, params: Array) -> Array:
        """Parameters on the scale of the search."""
        return np.log(params, out=np.array(params, np.float64), where=self.positive)

    def natural(self, x: Array) -> Array:
        """The inverse of `internal`."""
        with np.errstate(over="ignore"):
            params = np.exp(x, out=x.copy(), where=self.positive)
        params[self.shares] /= params[self.shares].sum() / self.share_total
        return params

    def slope(self, params: Array) -> Array:
        """The derivative of `natural`, along directions that are `balanced`."""
        return np.where(self.positive, params, 1.0)

    def balanced(self, params: Array, directions: Array) -> Array:
        """The same columns of `directions`, written so that the shares keep their sum."""
        result = directions.copy()
        result[self.shares] -= params[self.shares] @ directions[self.shares] / self.share_total
        return result

    def involved(self, directions: Array) -> Array:
        """Which parameters move along any column of `directions`."""
        moves = abs(self.scale[:, None] * directions)
        return (moves > INVOLVED * moves.max(axis=0, initial=0)).any(axis=1)

    def listed(self, mask: Array) -> str:
        """The names where `mask` is true, for a message."""
        names = [repr(name) for name, listed in zip(self.names, mask, strict=True) if listed]
        return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")


@dataclass(frozen=True)
class Estimate:
    """The result of a search.

    Attributes
    ----------
    params : ndarray
        A finite point at which the likelihood is at its supremum, to within rounding.
    limit : ndarray
        The same, but 0 or infinite where that is the estimate, and NaN where there is none.
    status : list of str
        For each: "estimated", "fixed", "boundary" or "not identified".
    covariance : ndarray
        Meaningful for the combinations of parameters that do not change along `flat`.
    flat : ndarray
        A column for each direction in which the likelihood does not change.
    n_free : int
        The dimension of the search.
    """

    params: Array
    limit: Array
    status: list[str]
    covariance: Array
    flat: Array
    llf: float
    n_free: int
    converged: bool
    iterations: int

    @property
    def regular(self) -> Array:
        """Which parameters have an ordinary value: neither at a limit nor left open."""
        return np.isin(self.status, ["estimated", "fixed"])


def on_search_scale(
    point: Quadratic, params: Array, space: Parameterization, observed_information: bool
) -> Quadratic:
    """The derivatives with respect to the logs of the positive parameters."""
    slope = space.slope(params)
    with np.errstate(all="ignore"):
        score, information = slope * point.score, slope[:, None] * point.information * slope
        portion = np.zeros(len(params))
        if space.shares:
            portion[space.shares] = params[space.shares] / space.share_total
            balance = space.balanced(params, np.eye(len(params)))
            score, information = score @ balance, balance.T @ information @ balance
        if observed_information:
            shift = np.outer(portion, score * (portion > 0))
            information += shift + shift.T - np.diag(space.positive * score)
        return Quadratic(point.value, score, information, slope**2 * point.moments)


def free_directions(space: Parameterization, held: Array) -> Array:
    """The directions that change no combination of parameters in the rows of `held`."""
    if space.shares:
        # Only the ratios of the shares matter, so the search can leave one of them alone.
        held = np.vstack([held, np.eye(len(space.names))[space.shares[0]]])
    touched = (held != 0).any(axis=0)
    tied = np.zeros((len(touched), 0))
    if touched.any():
        scaled = held[:, touched] / space.scale[touched]
        inner = null_space(scaled / abs(scaled).max(axis=1, keepdims=True))
        tied = np.zeros((len(touched), inner.shape[1]))
        tied[touched] = np.where(abs(inner) > 1e-12, inner, 0)
    return np.hstack([np.eye(len(touched))[:, ~touched], tied]) / space.scale[:, None]


def identified(
    point: Quadratic, free: Array, floor: float = NO_VARIANCE
) -> tuple[Array, Array, Array]:
    """Split the `free` directions by the Fisher information at a point.

    Returns directions of unit information, those without variance, and collinear ones.
    """
    information = free.T @ point.information @ free
    variance = abs(information.diagonal())
    constant = variance <= floor * ((free**2).T @ point.moments)
    scale = np.sqrt(variance[~constant])
    values, vectors = np.linalg.eigh(information[~constant][:, ~constant] / scale / scale[:, None])
    axes, weak = free[:, ~constant] / scale @ vectors, abs(values) < floor
    return axes[:, ~weak] / np.sqrt(abs(values[~weak])), free[:, constant], axes[:, weak]


def refuse_unidentified(space: Parameterization, constant: Array, collinear: Array) -> None:
    """Raise if terms of a formula are constant or collinear within choices."""
    for directions, problem in (
        (
            constant,
            "A term that is constant within every choice has no effect on it: {}. Remove it, or "
            "let it interact with something that differs between the candidates. If it counts "
            "repeated edges, the network needs repeats=True.",
        ),
        (
            collinear,
            "These terms are collinear within choices: {}. Remove one of them; powers of a large "
            "number may only need center(), and cr() needs constraints='center'.",
        ),
    ):
        terms = linear_part(space, directions)
        if terms.any():
            raise ValueError(problem.format(space.listed(terms)))


def linear_part(space: Parameterization, directions: Array) -> Array:
    """The parameters of those `directions` that move only a formula's coefficients."""
    found = np.zeros(len(space.names), bool)
    for direction in directions.T:
        moved = space.involved(direction[:, None])
        found |= moved & space.linear[moved].all()
    return found


def estimate(
    likelihood: Logit,
    space: Parameterization,
    start: Array,
    directions: Array,
    unidentified: Array,
    maxiter: int,
    callback: Callable[[Array], None] | None = None,
    at_start: Quadratic | None = None,
) -> Estimate:
    """Search from `start` along `directions`, and leave the `unidentified` ones alone."""

    def objective(x: Array) -> Quadratic:
        params = space.natural(x)
        return on_search_scale(likelihood(params), params, space, observed_information=True)

    def report(x: Array) -> None:
        if callback is not None:
            callback(space.natural(x))

    x = space.internal(start)
    here = objective(x) if at_start is None else at_start
    logs = space.positive.copy()
    logs[space.shares] = False
    precise = bool(space.linear.all())
    found = maximize(objective, x, here, directions, space.scale, maxiter, report, logs, precise)
    params = space.natural(found.params)
    unidentified = space.balanced(params, unidentified)
    flat = np.hstack([space.balanced(params, found.flat), unidentified])
    drift = space.balanced(params, found.drift[:, None])
    drifts = space.involved(drift) & ~space.involved(unidentified)
    free = (abs(space.balanced(params, directions)) > 0).any(axis=1)
    conditions = [drifts, space.involved(flat), free]
    status = np.select(conditions, ["boundary", "not identified", "estimated"], "fixed")
    limit = np.where(status == "not identified", np.nan, params)
    limit[drifts] = np.where(drift[:, 0] > 0, np.inf, np.where(space.positive, 0.0, -np.inf))[
        drifts
    ]
    if len(space.shares) > 1 and drifts[space.shares].sum() == len(space.shares) - 1:
        status[space.shares], limit[space.shares] = (
            "boundary",
            space.share_total * ~drifts[space.shares],
        )
    slope = space.slope(params)
    covariance = space.balanced(params, space.balanced(params, found.covariance).T)
    return Estimate(
        params=params,
        limit=limit,
        status=status.tolist(),
        covariance=slope[:, None] * covariance * slope,
        flat=slope[:, None] * flat * space.involved(flat)[:, None],
        llf=float(found.value),
        n_free=directions.shape[1],
        converged=found.converged,
        iterations=found.iterations,
    )
