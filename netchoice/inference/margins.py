"""Average marginal effects: how a candidate's probability P moves with its own terms.

With g the slope of its utility in a term, the derivative of P is g (P - P^2), and that of log P is
g (1 - P). Both are sums of a power of the weight, so candidates that look alike count together.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from netchoice._checks import unknown_name
from netchoice._types import Array, Columns
from netchoice.data.blocks import NotSmooth
from netchoice.families.base import Fit
from netchoice.formula.interactions import Interactions, reads
from netchoice.formula.linear import Formula
from netchoice.formula.terms import Terms
from netchoice.likelihood.logit import Point, counts, probabilities
from netchoice.likelihood.parts import Part
from netchoice.likelihood.softmax import Softmax
from netchoice.optimize.covariance import STEP

#: statsmodels' names: "e" in the place of "d" takes the log of the probability, or of the term.
METHODS = {"dydx": "dy/dx", "eyex": "d(lny)/d(lnx)", "dyex": "dy/d(lnx)", "eydx": "d(lny)/dx"}


def marginal_effects(fit: Fit, method: str, dummy: bool) -> tuple[pd.Series, Array]:
    """The effects by term and their covariance; see `ChoiceResults.get_margeff`."""
    _check(fit, method, dummy)
    data, utility, k = fit.data, fit.data.spec.utility, len(fit.params)
    axes = fit.covariance.axes(fit.is_estimated)
    points = fit.params + np.vstack([np.zeros(k), STEP * axes.directions])
    dummy = dummy and _may_step(fit)
    interactions = Interactions(utility, data.summed_features)
    sums = _Sums(utility, interactions, points, fit.family.fitness, method, dummy, data.frequency)
    spec = data.spec.with_utility(_WithPartners(utility, interactions))  # type: ignore[arg-type]
    # A step from 0 to 1, or the log of a weight with two addends, is no power of the weight.
    listed = dummy or (utility.n_components > 1 and method.startswith("e"))
    try:
        found = data.stored_parts(spec, listed).sum(sums)
    except NotSmooth:
        found = data.stored_parts(spec, True).sum(sums)
    n_rows, derivatives, steps, n_not_binary = found
    effects = np.where(n_not_binary > 0, derivatives, steps) / n_rows
    effects[:, len(utility.inputs) :][:, ~fit.estimate.regular[len(utility.parameters) : k]] = (
        np.nan
    )

    # A feature can stand both in an expression and among the linear terms.
    table = pd.DataFrame(effects.T, utility.input_names)
    table = table.groupby(level=0, sort=False).agg(lambda own: own.to_numpy().sum())
    with np.errstate(invalid="ignore"):
        slopes = (table.to_numpy()[:, 1:] - table.to_numpy()[:, :1]) / STEP
        return table[0].rename(None), axes.covariance(slopes)


def _may_step(fit: Fit) -> bool:
    """Whether some term may be 0 or 1 throughout. If so, its mean among the chosen is at most 1."""
    return bool((fit.data.measures.typical[0] <= 1).any())


def _check(fit: Fit, method: str, dummy: bool) -> None:
    fit.family.require("marginal effects")
    fit.family.require("one utility")
    if method not in METHODS:
        raise unknown_name(method, METHODS, "method")
    if dummy and method.endswith("ex"):
        raise ValueError("A step from 0 to 1 has no elasticity: use method='dydx' or 'eydx'.")
    if fit.data.info.sampling:
        raise ValueError(
            "Probabilities in a sample of the candidates are far too large, and so would their "
            "changes be. Fit the whole sets, with from_network."
        )
    if not fit.data.spec.utility.input_names:
        raise ValueError("This model has no terms, so no marginal effects.")


@dataclass
class _WithPartners:
    """A `utility` whose matrix ends with the partners of its `interactions`.

    Its rows also keep their own values rather than being centred, which an elasticity needs.
    """

    utility: Formula
    interactions: Interactions

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("utility"), name)

    @property
    def input_names(self) -> list[str]:
        names = (":".join(column.factor.code for column in p) for p in self.interactions.partners)
        return [*self.utility.input_names, *names]

    def term_columns(self) -> Iterator[tuple[slice, list[str]]]:
        yield from self.utility.term_columns()
        for row, partner in enumerate(self.interactions.partners, len(self.utility.input_names)):
            yield slice(row, row + 1), reads(partner)

    def matrix(self, frame: Columns, n_rows: int) -> Array:
        return self.design(frame, n_rows)(slice(0, n_rows))

    def design(self, frame: Columns, n_rows: int) -> Callable[[slice | Array], Array]:
        design = self.utility.design(frame, n_rows)
        partners = self.interactions.values(frame, n_rows)
        return lambda rows: np.vstack([design(rows), partners[:, rows]])

    def on_rows(self, x: Array, centred: Array, offset: Array) -> Terms:
        x, partners = np.split(x, [len(self.utility.input_names)])
        terms = self.utility.on_rows(x, x, offset)
        terms.partners = partners
        return terms


@dataclass
class _Sums:
    """A pass at each of several `points`, so that a part is built only once."""

    utility: Formula
    interactions: Interactions
    points: Array
    fitness: Array | None
    method: str
    dummy: bool
    frequency: Array | None

    def __call__(self, part: Part) -> Iterator[tuple[Any, ...]]:
        """The rows; derivatives and steps, by point and term; and which terms have no step."""
        for position, params in enumerate(self.points):
            here = (np.arange(len(self.points)) == position)[:, None]
            for softmax in probabilities(part, Point(params, self.fitness, singly=True)):
                # A row of pairs can stand for many. Sets that were listed again have none such.
                many = softmax.terms.offset > -np.inf
                if softmax.terms is part.blocks[0].terms:
                    many = part.facts.candidates
                n = softmax.per_set(counts(softmax, self.frequency))
                rows = softmax.operator.by_row(n) * many
                with np.errstate(all="ignore"):
                    derivatives = self._derivatives(softmax, n, rows, many)
                    steps, binary = self._steps(softmax, rows)
                own = (np.where(here, x, 0.0) for x in (derivatives, steps))
                yield rows.sum() * (position == 0), *own, 1 - binary

    def _derivatives(self, softmax: Softmax, n: Array, rows: Array, many: Array) -> Array:
        by_row, x = softmax.operator.by_row, softmax.terms.matrix
        total = np.zeros(len(x))
        addends = list(zip(softmax.row_weights, softmax.factors, strict=True))
        slopes, shares = self.utility.slopes(x, softmax.params), _shares(softmax)
        for (weight, fitness), slope, share, component in zip(
            addends, slopes, shares, softmax.components, strict=True
        ):
            p = weight * by_row(n / softmax.total, fitness)
            if self.method.startswith("e"):
                mass = rows * share - p
            else:
                rate = n / softmax.total / softmax.total
                others = sum(w * by_row(rate, _product(fitness, f)) for w, f in addends)
                mass = p - weight * others / np.maximum(many, 1)
            # A weight of 0 has no log, and so no slope.
            mass = np.where(component.utility > -np.inf, mass, 0.0)
            slope = self.interactions.total_slopes(slope, softmax.terms.partners)
            total += _weighted(slope, x if self.method.endswith("ex") else None, mass)
        return total

    def _steps(self, softmax: Softmax, rows: Array) -> tuple[Array, Array]:
        """The sum of each term's step from 0 to 1, and whether those are its only values."""
        x, utility = softmax.terms.matrix, self.utility
        steps, binary = np.zeros((2, len(x)))
        if not self.dummy:
            return steps, binary
        used, partners = rows > 0, softmax.terms.partners
        coefficients = np.append(
            np.zeros(len(utility.inputs)), softmax.params[len(utility.parameters) :]
        )
        slopes = self.interactions.total_slopes(coefficients[:, None], partners[:, used])
        log_p = np.minimum(softmax.row_log_p()[used], 0.0)
        log_odds = log_p - np.log(-np.expm1(log_p))
        link = special.log_expit if self.method.startswith("e") else special.expit
        for columns, _ in utility.term_columns():
            levels = x[columns][:, used]
            if ((levels == 0) | (levels == 1)).all():
                # A level is compared with the reference, at which all the term's columns are 0.
                base = log_odds - (slopes[columns] * levels).sum(axis=0)
                for a, slope in enumerate(slopes[columns]):
                    step = link(base + slope) - link(base)
                    step = np.where(base == -np.inf, slope * self.method.startswith("e"), step)
                    steps[columns.start + a] = step @ rows[used]
                binary[columns] = 1.0
        for a, name in enumerate(utility.inputs):
            if np.isin(x[a, used], (0, 1)).all():
                # The feature steps among the linear terms too, if it is one of them.
                same = np.array(utility.input_names) == name
                low, high = (
                    self._log_weight(
                        softmax, self.interactions.with_value(x, same, value, partners)
                    )[used]
                    for value in (0.0, 1.0)
                )
                rivals = self._log_weight(softmax, x)[used] - log_odds
                steps[same], binary[a] = 0.0, 1.0
                steps[a] = (link(high - rivals) - link(low - rivals)) @ rows[used]
        return steps, binary

    def _log_weight(self, softmax: Softmax, x: Array) -> Array:
        logs = self.utility.log_weights(x, softmax.params)
        logs[-1] += np.log(softmax.operator.by_row(np.ones(len(softmax.total)), self.fitness))
        return np.logaddexp.reduce(logs)


def _shares(softmax: Softmax) -> Any:
    """Each addend's share of a row's weight. Where there are two, only listed rows have one."""
    if len(softmax.components) == 1:
        return [1.0]
    first, second = (component.utility for component in softmax.components)
    ones = np.ones(len(softmax.total))
    log_odds = second + np.log(softmax.operator.by_row(ones, softmax.factors[1])) - first
    return np.nan_to_num(special.expit([-log_odds, log_odds]))


def _product(one: Array | None, other: Array | None) -> Array | None:
    return other if one is None else one if other is None else one * other


def _weighted(slope: Array, x: Array | None, mass: Array) -> Array:
    """The sum over the rows of ``slope * x * mass``. A linear term has one slope for all rows."""
    if slope.shape[1] == 1:
        return slope[:, 0] * (mass.sum() if x is None else x @ mass)
    values = slope if x is None else np.where(x == 0, 0.0, slope * x)
    return np.where(mass != 0, values, 0.0) @ mass
