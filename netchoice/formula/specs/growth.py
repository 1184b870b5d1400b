"""The growth processes of Overgoor, Benson and Ugander, "Choosing to Grow a Graph"."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pandas as pd
import patsy
from patsy.builtins import C

from netchoice._types import Array, Registered, Scope
from netchoice.formula.expression import Expression
from netchoice.formula.linear import Formula, Frame, FramesFor
from netchoice.formula.nonlinear import Utility
from netchoice.formula.process import Process

#: The least degree of each bin: every degree up to 8, and then two bins to a doubling.
BINS = (*range(8), *(base << shift for shift in range(28) for base in (8, 12)))


#: Stands between the chooser's group and the candidate's in the name of a parameter.
_TO = " -> "

Adapt = Callable[[Formula, Frame, FramesFor], None]


@dataclass(frozen=True)
class Named(Process):
    """A linear process with `functions` of its own. Add a formula to it for further terms.

    `adapt` may change the formula to suit the candidates, before its columns are fixed.
    """

    functions: Registered = field(default_factory=dict, repr=False)
    adapt: Adapt | None = field(default=None, repr=False)

    def __add__(self, terms: str) -> Named:
        if not isinstance(terms, str):
            raise TypeError("Add a formula to a process, as in + 'same_team', or mix processes.")
        return replace(self, utility=f"{self.utility} + {terms}".removeprefix("1 + "))

    def _utility(self, known: Collection[str], scope: Scope, kind: str) -> Formula:
        # patsy's namespaces have to be asked name by name, so they cannot be merged as dicts.
        scope = patsy.EvalEnvironment([self.functions, scope]).namespace
        utility = _Adaptive(str(self.utility), known, scope, kind)
        utility.adapt = self.adapt
        return utility


class _Adaptive(Formula):
    adapt: Adapt | None = None

    def settle(
        self, sample: Frame, frames: FramesFor, is_choosers: Callable[[Expression], bool]
    ) -> None:
        if self.adapt is not None:
            self.adapt(self, sample, frames)
        super().settle(sample, frames, is_choosers)


class Grouped(dict[str, str | Utility | Process]):
    """The classes of a mixture, with named groups of them whose `totals` a fit reports."""

    def __init__(self, classes: Mapping[str, Any], totals: Mapping[str, Sequence[str]]) -> None:
        super().__init__(classes)
        self.totals = {name: list(group) for name, group in totals.items()}


def uniform_attachment() -> Named:
    """Every candidate is equally likely."""
    return Named("1")


def preferential_attachment() -> Named:
    """The weight is a power of the degree; the coefficient of ``log_degree`` is the exponent.

    Where a candidate can have degree 0, ``has_degree`` gives it a weight of its own.
    """
    return Named("log_degree + has_degree", adapt=partial(_drop_if_constant, "has_degree"))


def nonparametric_attachment(bins: Sequence[int] = BINS, reference: int = 1) -> Named:
    """Each degree has a utility of its own, such as ``theta(degree)[3]``.

    Parameters
    ----------
    bins : list of int
        The least degree of each bin, since high degrees are too rare to stand alone. A bin that
        no candidate falls in joins its neighbour, and one that is never chosen gets -inf.
    reference : int
        The degree whose utility is 0. If all candidates have more, the first bin is that.
    """
    least = np.array(list(bins))
    if (
        not len(least)
        or least.dtype.kind not in "iu"
        or (np.diff(least) <= 0).any()
        or least[0] < 0
    ):
        raise ValueError("bins= must be whole numbers that rise, such as [0, 1, 2, 5, 10].")
    theta = partial(_theta, np.union1d(least, [0]).tolist(), reference)
    return Named("theta(degree)", functions={"theta": theta}, adapt=_keep_bins_in_use)


def triadic_closure() -> Named:
    """A uniform pick among friends of friends. A fit counts the choices outside them."""
    return Named("1", among="fof")


def fof_attachment() -> Named:
    """The weight is a power of the number of common friends; ``fof`` sets those with none apart."""
    return Named("log_fof_count + fof", adapt=partial(_drop_if_constant, "fof"))


def pa_among_fof() -> Named:
    """Preferential attachment among friends of friends. A fit counts the choices outside them."""
    return Named("log_degree", among="fof")


def node_fitness(node_effects: str = "gamma") -> Named:
    """Each node has a weight of its own: ``"gamma"`` distributed, or ``"fixed"`` and free."""
    return Named("1", node_effects=node_effects)


def pa_with_fitness(node_effects: str = "gamma") -> Named:
    """`preferential_attachment` times `node_fitness`."""
    return replace(preferential_attachment(), node_effects=node_effects)


def latent_space(*coordinates: str) -> Named:
    """The utility is linear in the distance between known positions, given as node columns.

    To estimate the positions, use `LatentSpaceLogit`.
    """
    if not coordinates or not all(isinstance(column, str) for column in coordinates):
        raise ValueError(
            "Name the node columns of the positions, as in latent_space('x', 'y'). To estimate "
            "positions, use LatentSpaceLogit.from_network."
        )
    gaps = ", ".join(_column(f"absdiff_{column}") for column in coordinates)
    return Named(f"norm({gaps})", functions={"norm": _norm})


def block_model(column: str) -> Named:
    """A utility for each pair of the groups in a node column; see `block_matrix`.

    Only differences within the chooser's row matter, so that of its own group is 0.
    """
    code = f"omega({_column(f'source_{column}')}, {_column(column)})"
    return Named(code, functions={"omega": _omega})


def block_matrix(values: pd.Series) -> pd.DataFrame:
    """The `params` or `bse` of a `block_model`, with the chooser's groups down the rows."""
    pairs = values.index.str.extract(rf"omega\(.*?\)\[(.*){_TO}(.*)\]$").dropna()
    if pairs.empty or pairs.duplicated().any():
        raise ValueError("Expected the params or bse of a fit with one block_model.")
    groups = list(dict.fromkeys([*pairs[0], *pairs[1]]))
    matrix = np.where(np.eye(len(groups), dtype=bool), 0.0, np.nan)
    rows, columns = (pd.Index(groups).get_indexer(pairs[end]) for end in (0, 1))
    matrix[rows, columns] = values.to_numpy()[pairs.index]
    return pd.DataFrame(matrix, pd.Index(groups, name="source"), pd.Index(groups, name="target"))


def homophily(column: str) -> Named:
    """A candidate gains the same utility wherever it has the chooser's value of a node column."""
    return Named(_column(f"same_{column}"))


def rp_mixture() -> Grouped:
    """The four classes of the (r, p) model. A fit reports r and p in ``total_shares``.

    The pool is all nodes with probability r, and else friends of friends. The pick is uniform
    with probability p, and else in proportion to degree, where a degree of 0 counts as 1.
    """
    by_degree = Utility("log_degree")
    classes = {
        "uniform": Process("1"),
        "degree": Process(by_degree),
        "uniform_fof": Process("1", among="fof"),
        "degree_fof": Process(by_degree, among="fof"),
    }
    return Grouped(classes, {"r": ["uniform", "degree"], "p": ["uniform", "uniform_fof"]})


def _column(name: str) -> str:
    return name if name.isidentifier() else f"Q({name!r})"


def _drop_if_constant(code: str, formula: Formula, sample: Frame, frames: FramesFor) -> None:
    factor = formula.factors[code]
    usual = factor.numbers(*sample)[0, 0]
    if all((factor.numbers(*frame) == usual).all() for frame in frames([factor.expression])):
        formula.terms.remove([code])
        formula.text = " + ".join(":".join(term) for term in formula.terms)
        if not any(code in term for term in formula.terms):
            del formula.factors[code]


def _keep_bins_in_use(formula: Formula, sample: Frame, frames: FramesFor) -> None:
    """Widen the bins that hold candidates over the others, so that any degree has a utility."""
    factor = formula.factors["theta(degree)"]
    _, reference = factor.expression.variables["theta"].args
    found = (factor.levels_in(*frame) for frame in frames([factor.expression]))
    used = sorted({int(least) for levels in found for least in levels})
    factor.expression.variables["theta"] = partial(_theta, used, reference)


# Saved fits name the functions below: keep their names, and list a move in `plain.MOVED`.


def _norm(*gaps: Array) -> Array:
    return np.sqrt(sum(np.square(1.0 * gap) for gap in gaps))


def _theta(bins: list[int], reference: int, degree: Array) -> Array:
    def bin_of(value: Array | int) -> Any:
        return np.array(bins)[np.searchsorted(bins[1:], value, side="right")]

    ends = [f"-{stop - 1}" * (stop - 1 > least) for least, stop in pairwise(bins)] + ["+"]
    labels = [f"{least}{end}" for least, end in zip(bins, ends, strict=True)]
    values = np.where(pd.isna(degree), np.nan, bin_of(degree))
    return C(values, _dummies(labels, bins.index(bin_of(reference))), levels=bins)


def _omega(source: Array, target: Array) -> Array:
    both = pd.concat([pd.Series(source), pd.Series(target)], ignore_index=True)
    codes, groups = pd.factorize(both)
    names = [str(int(g) if isinstance(g, float) and g.is_integer() else g) for g in groups]
    row, column = np.split(codes.astype(np.int64), 2)
    codes, pairs = pd.factorize(np.where(row == column, -1, row * len(groups) + column))
    labels = [
        "" if pair < 0 else f"{names[pair // len(groups)]}{_TO}{names[pair % len(groups)]}"
        for pair in pairs
    ]
    values = np.array(labels, object)[codes]
    values[(row < 0) | (column < 0)] = None
    return C(values, _OffDiagonal())


class _OffDiagonal:
    """A patsy contrast that leaves out the empty label."""

    def code_without_intercept(self, levels: Sequence[str]) -> patsy.ContrastMatrix:
        if "" not in levels:
            raise ValueError(
                "A block model measures each group against the chooser's own, and no candidate "
                "is in that. Write the interaction of the groups as a formula."
            )
        return _dummies(levels, list(levels).index(""))

    code_with_intercept = code_without_intercept


def _dummies(labels: Sequence[str], reference: int) -> patsy.ContrastMatrix:
    kept = np.arange(len(labels)) != reference
    suffixes = [f"[{label}]" for label in compress(labels, kept)]
    return patsy.ContrastMatrix(np.eye(len(labels))[:, kept], suffixes)
