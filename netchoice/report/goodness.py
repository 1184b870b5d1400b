"""Goodness of fit: the observed network among networks that the fitted model grows."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from netchoice._checks import check_count, checked_alpha
from netchoice._parallel import replicate
from netchoice._types import Array, Seed
from netchoice.features.catalogue import Catalogue
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.models.results import ChoiceResults, checked_fit, plan_for
from netchoice.network import TemporalNetwork
from netchoice.network.clock import in_units
from netchoice.report.plots import axes_or_new
from netchoice.simulate.plan import SimulationPlan
from netchoice.simulate.rule import Rule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: For each statistic: its title, and what its axes show.
LABELS = {
    "degree": ("Degree", "Degree", "Share of nodes with at least this"),
    "clustering": ("Clustering", "Edges so far", "Share of two-paths that are closed"),
    "reciprocity": ("Reciprocity", "Edges so far", "Share of ties that are returned"),
    "age": ("Age at attachment", "Age of the target ({unit})", "Share of choices up to this age"),
}

#: The most points on a curve.
N_POINTS = 30


@dataclass(frozen=True)
class Goodness:
    """What `goodness_of_fit` found.

    Attributes
    ----------
    pvalues : Series
        For each statistic, a Monte Carlo p-value of its whole curve.
    curves : DataFrame
        By ``statistic`` and ``x``: the ``observed`` value; the ``median``, ``lower`` and
        ``upper`` of the simulated ones; and a two-sided ``pvalue`` for that point alone.
    draws : DataFrame
        The same rows, with a column for each simulated network.
    alpha : float
    time_unit : str or None
        That of the ages, if the times are dates.
    note : str
        What the networks were grown from, if that is not the fit itself.
    """

    pvalues: pd.Series
    curves: pd.DataFrame
    draws: pd.DataFrame
    alpha: float
    time_unit: str | None = None
    note: str = ""

    def __repr__(self) -> str:
        head = f"Monte Carlo p-values from {self.draws.shape[1]:,} simulated networks"
        table = self.pvalues.rename_axis(None).to_string(float_format="{:.3g}".format)
        return "\n".join([head, table, *textwrap.wrap(self.note, 78)])

    def plot(self, axes: Any = None) -> Figure:
        """Draw each observed curve over its envelope, and return the figure.

        `axes` has a matplotlib Axes for each statistic, if they are to go in a figure of yours.
        """
        n = len(self.pvalues)
        if axes is None:
            figure = axes_or_new(None, height=3.2 * -(-n // 2)).figure
            figure.clear()
            figure.set_figwidth(8.4)
            axes = [figure.add_subplot(-(-n // 2), 2, k + 1) for k in range(n)]
        if len(axes := np.ravel(axes)) < n:
            raise ValueError(f"axes= must hold {n} axes, for {list(self.pvalues.index)}.")
        for ax, (name, pvalue) in zip(axes, self.pvalues.items(), strict=False):
            curve: pd.DataFrame = self.curves.loc[str(name)]
            if name == "degree":
                ax.set_yscale("log")
                curve = curve[curve[["observed", "upper"]].max(axis=1) > 0]
                ax.set_ylim(curve[["observed", "upper"]].replace(0, np.nan).min().min() / 2, 1.3)
            if name in ("degree", "age"):
                ax.set_xscale("log")
            band = f"Simulated: median and {100 * (1 - self.alpha):g}%"
            ax.fill_between(curve.index, curve["lower"], curve["upper"], alpha=0.3, label=band)
            shown = curve.where((curve > 0) | (name != "degree"))
            ax.plot(shown["median"], color="C0", linewidth=1)
            ax.plot(shown["observed"], "ko-", markersize=3, linewidth=1, label="Observed")
            title, x, y = LABELS[str(name)]
            x = x.format(unit=in_units(self.time_unit))
            ax.set(title=f"{title} (p = {pvalue:.2g})", xlabel=x, ylabel=y)
        axes[0].legend(fontsize="small")
        return axes[0].figure


def goodness_of_fit(
    fit: ChoiceResults,
    nrep: int = 99,
    *,
    network: TemporalNetwork | None = None,
    source: ChoiceResults | None = None,
    removal: ChoiceResults | None = None,
    alpha: float = 0.05,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> Goodness:
    """Compare degrees, clustering, reciprocity and ages with those of ``fit.simulate()``.

    Gamma effects are drawn afresh for each network, from their estimated distribution.
    A fit with free effects is tested by way of gamma effects, which the result says.
    Every edge counts, ended or not. Clustering needs a one-mode network, and reciprocity a
    directed one. The parameters were fitted to the same network, so the p-values are on the
    large side: a small one shows a failure, and a large one proves little.

    Parameters
    ----------
    fit : ChoiceResults
    nrep : int
        The number of simulated networks. No p-value is below ``1 / (nrep + 1)``.
    network, source, removal
        As for ``fit.simulate``.
    alpha : float
        At each point, the envelope leaves out at most this share of the simulated values.
    seed : int or numpy.random.Generator, optional
    n_jobs : int, optional
        As in joblib, but by default all cores. The result does not depend on it.

    Returns
    -------
    Goodness
    """
    alpha, nrep = checked_alpha(alpha), check_count(nrep, "nrep")
    tested, note = checked_fit(fit).solution.family.for_goodness(fit.solution)
    plan = plan_for(tested, network, source, removal).with_rules(Rule.from_prior)
    curves = _Curves(plan)
    observed = curves(plan.network)
    simulated = replicate(_simulated, (plan, curves), nrep, seed, n_jobs, "Simulating")
    draws = pd.DataFrame(np.column_stack(simulated), curves.index)

    values = draws.to_numpy()
    beyond = np.minimum((observed >= values.T).sum(axis=0), (observed <= values.T).sum(axis=0))
    columns = {
        "observed": observed,
        "median": np.median(values, axis=1),
        "lower": np.quantile(values, alpha / 2, axis=1, method="lower"),
        "upper": np.quantile(values, 1 - alpha / 2, axis=1, method="higher"),
        "pvalue": np.minimum(2 * (beyond + 1) / (nrep + 1), 1),
    }
    # The observed curve is scaled together with the others, so under the model it is one of them.
    together = np.column_stack([observed, values])
    varies = np.ptp(together, axis=1, keepdims=True) > 0
    spread = np.where(varies, together.std(axis=1, keepdims=True), np.inf)
    squares = ((together - together.mean(axis=1, keepdims=True)) / spread) ** 2
    distance = pd.DataFrame(squares, curves.index).groupby("statistic", sort=False).sum()
    pvalues = distance.ge(distance[0] * (1 - 1e-12), axis=0).mean(axis=1).rename("pvalue")
    unit = plan.network.clock.unit_name
    return Goodness(pvalues, pd.DataFrame(columns, curves.index), draws, alpha, unit, note)


def _simulated(rng: np.random.Generator, plan: SimulationPlan, curves: _Curves) -> Array:
    return curves(plan.simulate(rng))


class _Curves:
    """The statistics of a network, at points that do not depend on what was chosen."""

    def __init__(self, plan: SimulationPlan) -> None:
        network, line = plan.network, plan.network.timeline
        degrees = np.unique(np.geomspace(1, network.n_edges, N_POINTS).round())
        self.points: dict[str, Array] = {"degree": degrees}
        time, drawn = line.time[line.step], plan.target.edges
        self.period = time[drawn[[0, -1]]]
        self.cuts = np.unique(time[np.linspace(drawn[0], drawn[-1], 11)[1:].astype(int)])
        if not (network.bipartite or network.outside):
            self.points["clustering"] = np.searchsorted(time, self.cuts, side="right")
            if network.directed:
                self.points["reciprocity"] = self.points["clustering"]
        if (span := self.period[1] - line.birth[0]) > 0:
            gaps = np.diff(np.unique(line.time))
            least = max(np.median(gaps) if len(gaps) else 0, span / 1e5)
            self.ages = np.unique(np.geomspace(min(least, span), span, N_POINTS))
            self.points["age"] = self.ages / line.ticks_per_unit
        rows = [(name, float(x)) for name, points in self.points.items() for x in points]
        self.index = pd.MultiIndex.from_tuples(rows, names=["statistic", "x"])

    def __call__(self, network: TemporalNetwork) -> Array:
        return np.concatenate([getattr(self, name)(network) for name in self.points])

    def degree(self, network: TemporalNetwork) -> Array:
        line = network.timeline
        ends = line.target if line.directed else np.append(line.source, line.target)
        degree = np.sort(np.bincount(ends, minlength=line.n_targets))
        return 1 - np.searchsorted(degree, self.points["degree"]) / len(degree)

    def clustering(self, network: TemporalNetwork) -> Array:
        """Transitivity, without directions and repeats: each edge adds triangles and two-paths."""
        line = network.timeline
        ends = {"source": line.source, "target": line.target, "time": np.arange(network.n_edges)}
        simple = TemporalNetwork(
            pd.DataFrame(ends),
            directed=False,
            chooser="source",
            bipartite=False,
            within=None,
            date_format="number",
        )
        evaluator = FeatureEvaluator(Catalogue(simple), ["fof_count", "degree", "source_degree"])
        rows = evaluator.of_edges(np.arange(simple.n_edges))
        closed, paths = 3 * rows["fof_count"], rows["degree"] + rows["source_degree"]
        return self._ratio(line.time[line.step[simple.edges.index]], closed, paths)

    def reciprocity(self, network: TemporalNetwork) -> Array:
        line, n = network.timeline, np.int64(network.timeline.n_nodes)
        first = ~pd.Index(line.source * n + line.target).duplicated()
        i, j = line.source[first], line.target[first]
        returns = pd.Index(np.minimum(i, j) * n + np.maximum(i, j)).duplicated()
        return self._ratio(line.time[line.step[first]], 2 * returns, np.ones(len(i)))

    def age(self, network: TemporalNetwork) -> Array:
        line = network.timeline
        time = line.time[line.step]
        counted = line.is_choice & (self.period[0] <= time) & (time <= self.period[1])
        age = np.sort((time - line.birth[line.target])[counted])
        return np.searchsorted(age, self.ages, side="right") / max(len(age), 1)

    def _ratio(self, time: Array, above: Array, below: Array) -> Array:
        """The ratio of two running totals at each cut; 0 while there is nothing to count."""
        n = np.searchsorted(time, self.cuts, side="right")
        above, below = (np.append(0, np.cumsum(x))[n] for x in (above, below))
        return above / np.maximum(below, 1)
