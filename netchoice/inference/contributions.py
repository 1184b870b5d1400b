"""Each mechanism's share of the gain in likelihood: its Shapley value, from refits without it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import combinations
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from netchoice._checks import unknown_name
from netchoice._parallel import progress
from netchoice._warn import warn
from netchoice.families.base import Fit
from netchoice.features.calls import counted_in
from netchoice.optimize.estimate import Control

NODE_EFFECTS = "node effects"

#: Each group doubles the number of fits, and these make a thousand.
MAX_GROUPS = 10

#: The mechanism behind the built-in features, with or without ``log_`` and ``has_``.
MECHANISMS = {
    "popularity": "degree",
    "activity": "(source_)?out_degree",
    "closure": "(fof|cyclic|common_sender|common_receiver|four_cycle)(_count)?",
    "reciprocity": "(since_)?reciprocal(_count)?",
    "repetition": "(since_)?repeat(_count)?|recency",
    "recent activity": "since_(sent|received)",
    "similarity": "(same|shared|absdiff|sim)_.+",
    "turn-taking": "shift.+",
}

#: Features that are the same for all candidates, and so only moderate another in a term.
MODERATORS = re.compile(r"(source|event)_.+|source|time|total_edges")


class Term(NamedTuple):
    """A term of a formula with its `coefficients`, or with none a feature of an expression."""

    name: str
    features: list[str]
    coefficients: list[str]


def contributions(fit: Fit, groups: Mapping[str, Any] | None) -> pd.DataFrame:
    """See `ChoiceResults.contributions`."""
    fit.family.require("contributions")
    fit.family.require("one utility")
    terms = _grouped(fit, groups or {})
    names, unconverged = list(terms), set()

    @cache
    def llf(kept: frozenset[str]) -> float:
        own = fit if len(kept) == len(names) else _with_only(fit, terms, kept)
        if not own.estimate.converged:
            unconverged.add(kept)
        return own.llf

    n, everything = len(names), frozenset(names)
    subsets = [frozenset(own) for size in range(n + 1) for own in combinations(names, size)]
    if not fit.llf > llf(frozenset()):
        raise ValueError("The fit gains nothing over the null model, so there is nothing to split.")
    gains = dict.fromkeys(names, 0.0)
    for kept in progress(subsets, "Refitting"):
        for name in kept:
            # In this share of all orders, just the others of `kept` come before it.
            gains[name] += (llf(kept) - llf(kept - {name})) / (n * comb(n - 1, len(kept) - 1))
    if unconverged:
        warn(
            f"{len(unconverged)} of the {len(subsets)} fits behind the contributions did not "
            "converge, so the shares can be far off. A simpler utility may do better."
        )
    table = pd.DataFrame({"gain": gains}).rename_axis("mechanism")
    table.insert(0, "share", table["gain"] / table["gain"].sum())
    table["alone"] = [llf(frozenset([name])) - llf(frozenset()) for name in names]
    table["last"] = [llf(everything) - llf(everything - {name}) for name in names]
    table["terms"] = [", ".join(term.name for term in terms[name]) for name in names]
    return table.sort_values("gain", ascending=False, kind="stable")


def _with_only(fit: Fit, terms: dict[str, list[Term]], kept: frozenset[str]) -> Fit:
    """The fit in which the other groups make no difference between candidates."""
    data, family, utility = fit.data, fit.family, fit.data.spec.utility
    gone = [term for name, own in terms.items() if name not in kept for term in own]
    zeros = [name for term in gone for name in term.coefficients]
    held = [term.name for term in gone if not term.coefficients]
    if NODE_EFFECTS in terms and NODE_EFFECTS not in kept:
        family, utility = family.without_effects(), utility.without_effects()
    if held:
        chosen = data.chosen_features(held)[0]
        means = {name: np.average(chosen[name], weights=data.counts) for name in held}
        utility = utility.holding(means)
    if utility is not data.spec.utility:
        data = data.with_spec(data.spec.with_utility(utility))
    constraints = fit.constraints.without(np.isin(fit.names, zeros)).on(fit.names, utility.names)
    constraints = constraints.holding([utility.names.index(n) for n in zeros], np.zeros(len(zeros)))
    found = family.search(data, constraints, None, Control())
    # Without the others a parameter may want the other sign, and a divisor cannot get there.
    for a, name in enumerate(utility.parameters):
        stuck = not found.estimate.converged or found.estimate.status[a] == "boundary"
        if stuck and name not in utility.positive:
            start = family.first_start(data)
            start[a] *= -1
            with suppress(ValueError):
                other = family.search(data, constraints, start, Control())
                found = max(found, other, key=lambda own: own.llf)
    return found


def _grouped(fit: Fit, given: Mapping[str, Any]) -> dict[str, list[Term]]:
    """The terms by group: as `given`, and the rest by their mechanism."""
    if not isinstance(given, Mapping):
        raise TypeError("groups= is a dict, such as {'popularity': ['log_degree', 'has_degree']}.")
    terms, placed = _terms(fit), dict[int, str]()
    for group, members in given.items():
        for member in [members] if isinstance(members, str) else members:
            for position in _called(member, terms):
                if placed.setdefault(position, group) != group:
                    raise ValueError(
                        f"The term {terms[position].name!r} is in both {placed[position]!r} and "
                        f"{group!r}. Name it, or the terms beside it, as the summary does."
                    )
    groups: dict[str, list[Term]] = {}
    for position, term in enumerate(terms):
        groups.setdefault(placed.get(position) or _mechanism(term), []).append(term)
    if fit.family.node_effects is not None:
        groups.setdefault(NODE_EFFECTS, [])
    if not groups:
        raise ValueError("This model has no terms, so there is nothing to split.")
    if len(groups) > MAX_GROUPS:
        raise ValueError(
            f"There are {len(groups)} groups of terms, and there can be {MAX_GROUPS}: each "
            "doubles the number of fits. Put terms together with groups=."
        )
    member = np.array(
        [np.isin(fit.names, [c for t in own for c in t.coefficients]) for own in groups.values()]
    )
    if ((fit.constraints.matrix != 0) @ member.T).sum(axis=1).max(initial=0) > 1:
        raise ValueError("A constraint ties terms of two groups. Put them in one, with groups=.")
    return groups


def _terms(fit: Fit) -> list[Term]:
    utility = fit.data.spec.utility
    terms = [Term(name, [name], []) for name in utility.inputs]
    for name, (rows, features) in zip(utility.term_names, utility.term_columns(), strict=True):
        if not (utility.intercept and name == "Intercept"):
            terms.append(Term(name, features, utility.input_names[rows]))
    return terms


def _called(name: str, terms: Sequence[Term]) -> list[int]:
    """The terms of this name or, if there are none, those that read this feature."""
    squeezed = str(name).replace(" ", "")
    own = [[n.replace(" ", "") for n in (term.name, *term.coefficients)] for term in terms]
    found = [position for position, names in enumerate(own) if squeezed in names]
    found = found or [
        position
        for position, term in enumerate(terms)
        if name in term.features or name in map(_count_behind, term.features)
    ]
    if not found:
        raise unknown_name(name, [term.name for term in terms], "term")
    return found


def _count_behind(feature: str) -> str:
    return re.sub(r"^(log|has)_", "", counted_in(feature))


def _mechanism(term: Term) -> str:
    features = [name for name in term.features if not MODERATORS.fullmatch(_count_behind(name))]
    found = []
    for feature in features or term.features:
        count = _count_behind(feature)
        known = (name for name, words in MECHANISMS.items() if re.fullmatch(words, count))
        found.append(next(known, feature))
    return " × ".join(sorted(set(found))) or term.name
