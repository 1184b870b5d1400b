"""Which coefficients of a formula vary, and what is known of each group's own."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from netchoice._types import Array
from netchoice.effects.normal import NormalPrior
from netchoice.formula.linear import Formula
from netchoice.formula.random_terms import RandomTerm

#: The points of a rule that is exact enough grow quickly with the slopes.
MAX_SLOPES = 8


class RandomSlopes(NamedTuple):
    """The coefficients at `columns`, called `effects`, vary by `group` under a `prior`."""

    group: str
    columns: Array
    effects: list[str]
    prior: NormalPrior

    @classmethod
    def of(cls, terms: Sequence[RandomTerm], utility: Formula) -> RandomSlopes:
        """Find the slopes of some random `terms` in a utility that has settled its columns."""
        group, *others = dict.fromkeys(term.group for term in terms)
        if others:
            raise ValueError(
                f"Slopes can vary by one grouping, and the formula has {group!r} and "
                f"{others[0]!r}. Keep the grouping that matters more, and let the other interact "
                f"with the terms."
            )
        places = {
            frozenset(factor.code for factor in term.factors): range(place.start, place.stop)
            for term, place in (utility.design_info.term_slices or {}).items()
        }
        columns: list[int] = []
        sizes = []
        for term in terms:
            found: list[int] = []
            for slope in term.slopes:
                if (place := places.get(frozenset(f.code for f in slope.factors))) is None:
                    raise ValueError(_without_mean(slope.name(), term, utility))
                found += place
            columns += found
            sizes += [len(found)] if term.is_correlated else [1] * len(found)
        effects = [utility.names[column] for column in columns]
        if twice := [name for name in effects if effects.count(name) > 1]:
            raise ValueError(f"The slope of {twice[0]!r} is in two random terms. Keep one of them.")
        if len(effects) > MAX_SLOPES:
            raise ValueError(
                f"The formula has {len(effects)} random slopes, and the limit is {MAX_SLOPES}. A "
                "categorical term has a slope for each of its coefficients."
            )
        return cls(group, np.array(columns), effects, NormalPrior(sizes))

    @property
    def names(self) -> list[str]:
        """Those of the standard deviations and correlations."""
        return self.prior.names(self.effects, self.group)


def _without_mean(slope: str, term: RandomTerm, utility: Formula) -> str:
    """Say what to do about a `slope` that is no term of the formula."""
    if any(slope in (smooth.name, smooth.argument) for smooth in utility.smooth_terms):
        return (
            f"A term cannot have both a smooth and a random slope, and {slope!r} has. Keep the "
            "smooth, or else make it an ordinary term with its slope."
        )
    near = get_close_matches(slope, utility.names, n=1, cutoff=0.8)
    return (
        f"The slope of {slope!r} in {term} varies around a mean, so it must be an ordinary term "
        f"too: write {slope} + {term}. "
    ) + (f"Or did you mean {near[0]!r}?" if near else f"For a logical or, write I{term}.")


class GroupEffects(NamedTuple):
    """The posterior of the `effects` of the groups with some `labels`, as normal distributions.

    `mean` has the shape (n_groups, n_effects), and `covariance` a matrix for each group. `n` counts
    each group's choices or events.
    """

    labels: pd.Index
    effects: list[str]
    mean: Array
    covariance: Array
    n: Array

    def table(self) -> pd.DataFrame:
        """Return each effect with its 95% interval, as users see them."""
        margins = stats.norm.ppf(0.975) * np.sqrt(abs(self.covariance.diagonal(axis1=1, axis2=2)))
        columns: dict[str, Array] = {}
        for name, mean, margin in zip(self.effects, self.mean.T, margins.T, strict=True):
            columns |= {name: mean, f"{name}_lower": mean - margin, f"{name}_upper": mean + margin}
        counts = pd.DataFrame({"n_choices": self.n.round().astype(np.int64)}, self.labels)
        return pd.concat([pd.DataFrame(columns, self.labels), counts], axis=1)

    def positions(self, labels: pd.Index) -> Array:
        """Return the row of each of some `labels`, or -1 for a group that the fit has not seen."""
        found = self.labels.get_indexer(labels)
        if (found < 0).all() and labels.astype(str).isin(self.labels.astype(str)).any():
            raise ValueError(
                f"The values of {self.labels.name!r} are of the type {labels.dtype} here, and were "
                f"of the type {self.labels.dtype} in the fit. Give both the same type."
            )
        return found

    def of(self, labels: pd.Index, prior: Array) -> tuple[Array, Array]:
        """Return the mean and a root of the covariance for some `labels`.

        A group that the fit has not seen has the mean 0 and the covariance `prior`.
        """
        rows = self.positions(labels)
        mean = np.vstack([self.mean, np.zeros(len(prior))])[rows]
        return mean, symmetric_root(np.concatenate([self.covariance, prior[None]])[rows])


def symmetric_root(covariance: Array) -> Array:
    """Return the root of each matrix along the last two axes, which may be singular."""
    values, axes = np.linalg.eigh(covariance)
    return axes * np.sqrt(np.maximum(values, 0))[..., None, :] @ np.swapaxes(axes, -1, -2)
