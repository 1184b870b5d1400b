"""How the relevance of a node decays with its age: the lifetime, and the curve against the data."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from netchoice._checks import checked_alpha
from netchoice._types import Array, narrowed
from netchoice.data.capabilities import Capability
from netchoice.data.choices import of_choices
from netchoice.formula.linear import Formula
from netchoice.likelihood.logit import Point, counts, expected_links
from netchoice.likelihood.softmax import softmaxes
from netchoice.models.results import ChoiceResults, checked_fit
from netchoice.network.clock import in_units
from netchoice.pa_rd.lifetimes import FittedDecay, at_ages, mean_age
from netchoice.report.plots import _legend, _points, axes_or_new
from netchoice.sums.blocks import Block, ChoicePart

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


#: Expected links come from evenly spread choices with about this many candidates in all.
SAMPLED_ROWS = 5_000_000


def lifetime(fit: ChoiceResults, alpha: float = 0.05) -> pd.Series:
    """The mean age of a node's relevance: the integral of age times g over that of g.

    g is the part of the weight that has the node's effect as a factor, with any parameter named
    ``floor`` at 0. It is Eq. 8 of Medo (2014), for any `Utility` in ``age`` and ``degree``.

    Returns
    -------
    Series
        The ``estimate`` in the unit of age, its ``bse`` by the delta method, and an interval from
        ``lower`` to ``upper``. The estimate is infinite if g falls too slowly, and NaN if it
        changes with a parameter that has no estimate, or if the fit did not converge.
    """
    utility, solution = _ageing(fit), fit.solution
    estimate, error = mean_age(FittedDecay(utility, solution.estimate, solution.covariance))
    z = fit.solution.covariance.reference.isf(checked_alpha(alpha) / 2)
    figures = estimate * np.array([1, error, np.exp(-z * error), np.exp(z * error)])
    return pd.Series(figures, ["estimate", "bse", "lower", "upper"], name="lifetime")


def decay_curve(fit: ChoiceResults, bins: int = 20, alpha: float = 0.05) -> pd.DataFrame:
    """The fitted weight of an average node without links by age, beside what the data show.

    Parameters
    ----------
    fit : ChoiceResults
        Of a `Utility` in ``age`` and ``degree``.
    bins : int
        The most bins of age. They are equally wide on a log scale.
    alpha : float

    Returns
    -------
    DataFrame
        By bin: its mean ``age``; the links ``observed`` and ``expected`` in it; the ``fitted``
        weight, relative to the largest; and the ``empirical`` one, which is that times observed
        over expected, with a Poisson interval from ``lower`` to ``upper``.
    """
    utility, data, tail = _ageing(fit), of_choices(fit.model.choices), checked_alpha(alpha) / 2
    data.info.require_likelihood("The Poisson interval of a decay curve", "Use lifetime.")
    if not (isinstance(bins, int | np.integer) and bins > 1):
        raise ValueError(f"bins must be a whole number above 1, not {bins!r}.")
    row, params = utility.inputs.index("age"), np.asarray(fit.finite_params)
    pieces = list(data.parts.map(_chosen_ages, row, data.frequency))
    ages, count = np.concatenate(pieces, axis=1)
    if not (ages > 0).any():
        raise ValueError("Every chosen node has the age 0, so there is no decay to show.")
    cuts = np.geomspace(np.quantile(ages[ages > 0], 0.01), ages.max(), bins)[:-1]
    stride = -(-int(data.size.sum()) // SAMPLED_ROWS)
    point = Point(params, fit.solution.family.factors(data))
    expected, total_age = data.parts.sum(_expected, point, data.frequency, row, cuts, stride)
    observed, seen = np.bincount(np.digitize(ages, cuts), count, bins), expected > 0
    age = total_age[seen] / expected[seen]
    observed, expected = observed[seen], expected[seen] * count.sum() / expected.sum()

    *rest, scaled = (jet.value for jet in at_ages(utility, params, age))
    if rest:
        fitness = narrowed(fit.node_effects, pd.DataFrame)["fitness"]
        with np.errstate(divide="ignore"):
            scaled = np.logaddexp(rest[0], scaled + np.log(fitness[np.isfinite(fitness)].mean()))
    fitted = np.exp(scaled - scaled.max())
    lower = np.where(observed > 0, special.gammaincinv(observed, tail), 0.0)
    upper = special.gammaincinv(observed + 1, 1 - tail)
    table = pd.DataFrame({"age": age, "observed": observed, "expected": expected, "fitted": fitted})
    for name, links in (("empirical", observed), ("lower", lower), ("upper", upper)):
        table[name] = fitted * links / expected
    return table


def plot_decay(
    fit: ChoiceResults, bins: int = 20, *, alpha: float = 0.05, ax: Axes | None = None
) -> Figure:
    """Draw `decay_curve` on log-log axes, and return the figure.

    A bin without a link shows only the top of its interval. A bin of age 0 stands on the left.
    """
    table, ax = decay_curve(fit, bins, alpha), axes_or_new(ax, height=4.5)
    # Far below the data, a fitted curve would only squeeze the rest of the picture.
    shown = table[table["empirical"] > 0]
    (line,) = ax.plot(table["age"], table["fitted"], color="C1")
    ax.vlines(table["age"], table["lower"], table["upper"], color="C0")
    points = _points(
        ax, shown["age"], shown["empirical"], shown["lower"] > 0, {"color": "C0", "marker": "o"}
    )
    if (table["age"] == 0).any():
        ax.set_xscale("symlog", linthresh=table["age"][table["age"] > 0].min(), linscale=0.3)
    else:
        ax.set_xscale("log")
    ax.set_yscale("log")
    ax.set(xlabel=f"Age ({in_units(fit.solution.data.info.time_unit)})", ylabel="Relative weight")
    ax.set_ylim(shown["empirical"].min() / 10, 2 * max(shown["upper"].max(), 1))
    _legend(ax, [line, points], ["fitted", "empirical"], "lower left")
    return ax.figure


def _ageing(fit: ChoiceResults) -> Formula:
    solution = checked_fit(fit).solution
    solution.require(Capability.ONE_UTILITY, ValueError)
    utility = solution.data.spec.utility
    if "age" not in utility.inputs:
        raise ValueError("This needs the fit of a Utility that uses age, such as specs.pa_rd().")
    if others := [name for name in utility.inputs if name not in ("age", "degree")]:
        raise ValueError(f"The expression may use only age and degree, but it uses {others[0]!r}.")
    if any(
        "age" in factor.expression.columns
        for code, factor in utility.factors.items()
        if code != "age" or ["age"] in utility.terms
    ):
        raise ValueError("The decay must be in the expression, but a linear term uses age too.")
    return utility


def _chosen_ages(part: ChoicePart, row: int, frequency: Array | None) -> Array:
    block: Block = part.blocks[0]
    return np.array([block.terms.inputs[row, block.chosen], counts(block, frequency)])


def _expected(
    part: ChoicePart, point: Point, frequency: Array | None, row: int, cuts: Array, stride: int
) -> Iterator[tuple[Array, ...]]:
    """The links expected in each bin of age, and the sum of their ages."""
    yield np.zeros(len(cuts) + 1), np.zeros(len(cuts) + 1)
    whole: Block = part.blocks[0]
    sample = whole.choices[(whole.choices if whole.lists is None else whole.lists) % stride == 0]
    blocks = [whole] if whole.as_rows is None else whole.as_rows(sample) if len(sample) else []
    for block in blocks:
        (softmax,) = softmaxes(block, point.params, block.terms(point.params), point.factors)
        links, age = expected_links(softmax, counts(softmax, frequency)), block.terms.inputs[row]
        sums = (np.bincount(np.digitize(age, cuts), x, len(cuts) + 1) for x in (links, links * age))
        yield tuple(sums)
