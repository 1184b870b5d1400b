"""The likelihood over a grid of two parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from netchoice._parallel import progress
from netchoice._warn import warn
from netchoice.models.results import ChoiceResults, checked_fit
from netchoice.models.summary import problems
from netchoice.report.plots import AS_TEXT, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def likelihood_surface(
    fit: ChoiceResults,
    grid: Mapping[str, Any],
    statistics: Mapping[str, Callable[[Any], float]] | None = None,
) -> pd.DataFrame:
    """Refit with two parameters held at each point of a grid, and all others free.

    Parameters
    ----------
    fit : ChoiceResults
    grid : dict
        The values of each of two parameters.
    statistics : dict, optional
        Further columns, each a function of a refit.

    Returns
    -------
    DataFrame
        ``llf`` and the statistics, indexed by the two parameters. They are NaN where a refit did
        not converge.
    """
    if len(grid) != 2 or any(np.ndim(v) != 1 or len(set(v)) < 2 for v in grid.values()):
        raise ValueError("grid must name two parameters, each with at least two values.")
    index = pd.MultiIndex.from_product([np.unique(v) for v in grid.values()], names=list(grid))
    columns = {"llf": lambda refit: refit.llf, **(statistics or {})}
    solution, model, rows = checked_fit(fit).solution, fit.model, []
    solution.data.info.require_likelihood("A likelihood surface", "Use wald_test.")
    for point in progress(index, "Refits"):
        fixed = model.holding(dict(zip(grid, point, strict=True)))
        held = solution.refit(constraints=fixed.plus(*astuple(solution.constraints)))
        if not held.estimate.converged:
            warn(problems(held)[0], ConvergenceWarning)
        refit = model.results(held)
        rows.append([column(refit) if refit.converged else np.nan for column in columns.values()])
    return pd.DataFrame(rows, index, list(columns))


def plot_surface(surface: pd.DataFrame, column: str = "llf", *, ax: Axes | None = None) -> Figure:
    """Draw the contours of a column of `likelihood_surface`, and return the figure.

    Stars mark the highest points of the grid: a row of them is a parameter that is not
    identified. An axis that spans a factor of ten has a log scale.
    """
    table, ax = surface[column].unstack(0), axes_or_new(ax, height=4.5)
    x, y = table.columns.to_numpy(), table.index.to_numpy()
    bar = ax.figure.colorbar(ax.contourf(x, y, table.to_numpy(), levels=16), ax=ax)
    bar.set_label("Log-likelihood" if column == "llf" else column, **AS_TEXT)
    rows, columns = np.nonzero(table.to_numpy() > np.nanmax(table) - 1e-6)
    ax.plot(x[columns], y[rows], "*", color="black", clip_on=False)
    for values, set_scale in ((x, ax.set_xscale), (y, ax.set_yscale)):
        set_scale("log" if 0 < 10 * values[0] <= values[-1] else "linear")
    ax.set_xlabel(table.columns.name, **AS_TEXT)
    ax.set_ylabel(table.index.name, **AS_TEXT)
    return ax.figure
