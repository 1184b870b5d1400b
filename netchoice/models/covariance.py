"""The covariance of the estimates: from the information, or a sandwich over choices or clusters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.models.choice_data import ChoiceData
from netchoice.models.search import Solution

if TYPE_CHECKING:
    from netchoice.models.base import ChoiceModel


@dataclass(frozen=True)
class CovarianceEstimate:
    """A covariance matrix and how it was made; `df` is for t and F tests, if clusters set it."""

    matrix: Array
    cov_type: str
    description: str
    n_groups: list[int] = field(default_factory=list)
    df: int | None = None
    clusters: list[Array] = field(default_factory=list)


def cluster_codes(choices: ChoiceData, groups: Any) -> dict[str, Array]:
    """For each of one or two ways of clustering, its name and each choice's cluster."""
    if isinstance(groups, pd.DataFrame):
        ways = [column for _, column in groups.items()]
    elif isinstance(groups, np.ndarray) and groups.ndim == 2:
        ways = list(groups.T)
    elif isinstance(groups, list | tuple) and len(groups) <= 2:
        ways = list(groups)
    else:
        ways = [groups]
    if len(ways) not in (1, 2):
        raise ValueError("Errors can be clustered one way or two ways.")
    found = {}
    for i, way in enumerate(ways):
        name = way if isinstance(way, str) else getattr(way, "name", None)
        name = f"grouping {i + 1}" if name is None or name in found else str(name)
        codes = pd.factorize(choices.labels(way, "groups"))[0]
        if (codes < 0).any():
            choice = choices.index[codes.argmin()]
            raise ValueError(f"The cluster in {name!r} is missing for choice {choice}.")
        found[name] = codes
    return found


def refuse_split_units(model: ChoiceModel, ways: Iterable[Array]) -> None:
    """Raise if the choices that a mixture ties together lie in several clusters."""
    unit = model._independent_units()
    if unit is not None and any(pd.Series(way).groupby(unit).nunique().max() > 1 for way in ways):
        raise ValueError("A class stays with a chooser, so a cluster must hold all its choices.")


@dataclass(frozen=True)
class Covariance:
    """The kind of covariance that was asked for."""

    cov_type: str
    clusters: dict[str, Array] = field(default_factory=dict)
    use_correction: bool = True
    df_correction: bool = True

    @classmethod
    def parse(
        cls, choices: ChoiceData, cov_type: str, cov_kwds: Mapping[str, Any] | None
    ) -> Covariance:
        """Check the options before any time is spent on the fit."""
        kinds = {"nonrobust": "nonrobust", "hc0": "HC0", "cluster": "cluster"}
        kind, options = kinds.get(str(cov_type).lower()), dict(cov_kwds or {})
        if kind is None:
            raise ValueError(
                f"cov_type={cov_type!r} has no meaning for choices. Use 'nonrobust', 'HC0' or "
                "'cluster'."
            )
        allowed = {"groups", "use_correction", "df_correction"} if kind == "cluster" else set()
        if unknown := sorted(set(options) - allowed):
            raise TypeError(f"cov_type={kind!r} takes no {unknown[0]!r} in cov_kwds.")
        if kind != "cluster":
            return cls(kind)
        if options.get("groups") is None:
            raise ValueError(
                "cov_type='cluster' needs groups, as in cov_kwds={'groups': 'source'}."
            )
        return cls(kind, cluster_codes(choices, options.pop("groups")), **options)

    def of(self, model: ChoiceModel, solution: Solution) -> CovarianceEstimate:
        """The covariance of a solution's estimates."""
        found = solution.estimate
        bread = found.covariance
        if self.cov_type == "nonrobust":
            return CovarianceEstimate(
                bread, "nonrobust", "Standard errors assume the model is true."
            )
        scores = model._likelihood.by_choice(found.params)[1]
        count = model.choices.frequency
        count = np.ones(len(scores)) if count is None else count
        scores, count, used = scores[count > 0], count[count > 0], count > 0
        # Scores have mean 0 at a maximum, unless the distribution of gamma effects pulls at it.
        scores = scores - count @ scores / count.sum()
        meat = model._likelihood.unscored(found.params)
        if self.cov_type == "HC0":
            meat = meat + scores.T * count @ scores
            description = "Standard errors are robust (HC0), with choices independent."
            return CovarianceEstimate(bread @ meat @ bread, "HC0", description)

        refuse_split_units(model, self.clusters.values())
        ways = [codes[used] for codes in self.clusters.values()]
        if len(ways) == 2:
            # Pairs of choices that share both clusters would count twice.
            ways.append(ways[0] * (ways[1].max() + 1) + ways[1])
        n, n_groups = count.sum(), []
        for sign, way in zip((1, 1, -1), ways, strict=False):
            codes, labels = pd.factorize(way)
            if (g := len(labels)) < 2:
                raise ValueError("Clustered errors need at least two clusters.")
            sums = np.array([np.bincount(codes, count * s, g) for s in scores.T]).reshape(-1, g)
            small = g / (g - 1) * (n - 1) / (n - solution.df_model) if self.use_correction else 1
            meat = meat + sign * small * sums @ sums.T
            n_groups.append(g)
        named = [f"{name} ({g:,})" for name, g in zip(self.clusters, n_groups, strict=False)]
        description = f"Standard errors are clustered by {' and '.join(named)}."
        df = min(n_groups) - 1 if self.df_correction else None
        clusters = list(self.clusters.values())
        return CovarianceEstimate(
            bread @ meat @ bread, "cluster", description, n_groups[:2], df, clusters
        )
