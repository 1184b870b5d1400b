"""What a model needs from its data, whether they are a network or a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from netchoice._types import Array, Columns
from netchoice.features.expression import Expression
from netchoice.likelihood.operators import Operator
from netchoice.likelihood.parts import Parts
from netchoice.likelihood.softmax import LinearTerms, Terms
from netchoice.utility.formula import Formula


@dataclass(frozen=True)
class Process:
    """A utility, and a condition on the candidates that it weighs."""

    utility: Formula
    among: Expression | None = None

    @property
    def expressions(self) -> list[Expression]:
        return self.utility.expressions + ([] if self.among is None else [self.among])

    @property
    def columns(self) -> list[str]:
        return self.utility.columns + ([] if self.among is None else self.among.columns)


@dataclass(frozen=True)
class Facts:
    """What a fit reports about its data. They stay with it when the data are removed.

    Attributes
    ----------
    nobs, n_candidates : int
        Choices, and rows of their long table; both count frequency weights.
    sampling : str
        How the candidates were sampled; empty for whole sets.
    dropped : dict
        Edges or choices that are not modelled, by reason.
    """

    nobs: float
    n_candidates: float
    llnull: float
    sampling: str
    among: str | None
    dropped: dict[str, int]


class ChoiceData:
    """Choices in parts.

    Attributes
    ----------
    processes : list of Process
    parts : Parts
    size : ndarray
        The number of candidates of each choice.
    frequency : ndarray or None
        How many times each counts.
    reach : list of ndarray
        For each process, the largest change of each term within a choice, or a little more.
    facts : Facts
    """

    processes: list[Process]
    parts: Parts
    size: Array
    frequency: Array | None
    reach: list[Array]
    facts: Facts

    @property
    def index(self) -> pd.Index:
        """A label for each choice."""
        raise NotImplementedError

    def nodes(self) -> tuple[Array, pd.Index]:
        """The node that each choice picked, as a position among the ids that follow."""
        raise NotImplementedError

    def labels(self, given: Any, what: str) -> pd.Series:
        """A value for each choice, from a column name or from the values themselves."""
        raise NotImplementedError

    def fingerprint(self) -> dict[str, int]:
        """Digests of the choices and their candidates, whatever their order."""
        raise NotImplementedError

    def _count(self, null_log_p: Array, sampling: str, among: Any, dropped: dict[str, int]) -> None:
        count = np.ones(len(self.size), np.int64) if self.frequency is None else self.frequency
        if not (self.size[count > 0] > 1).any():
            raise ValueError("No choice is left to model: none has more than one candidate.")
        nobs, n_rows = int(count.sum()), int((count * self.size).sum())
        self.facts = Facts(
            nobs, n_rows, float((count * null_log_p).sum()), sampling, among, dropped
        )

    def _digest(self, *columns: Any, count: Array | None = None) -> int:
        """A sum of hashes, with frequencies, so that weights and repeated rows agree."""
        frame = pd.DataFrame({i: _comparable(column) for i, column in enumerate(columns)})
        hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
        return int((hashes if count is None else hashes * count.astype(np.uint64)).sum())


def _comparable(values: Any) -> Any:
    """The same values in one type, whichever type a file or a frame gave them."""
    column = pd.Series(values).reset_index(drop=True)
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype)
    if column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).dt.as_unit("ns").astype(np.int64)
    if column.dtype.kind in "biu" and not column.hasnans:
        return column.astype(np.int64)
    if column.dtype.kind == "f":
        numbers = column.to_numpy(np.float64, na_value=np.nan)
        whole = np.isfinite(numbers).all() and (numbers == numbers.round()).all()
        return numbers.astype(np.int64) if whole and abs(numbers).max() < 2**62 else numbers
    return column.astype(str).astype(object)


def checked_frequency(values: Any) -> Array:
    """Frequency weights as floats."""
    frequency = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(np.float64, na_value=-1)
    if not (np.isfinite(frequency) & (frequency >= 0)).all() or (frequency % 1).any():
        raise ValueError(
            "freq_weights must be whole numbers of 0 or more: how often each occurred."
        )
    return frequency


def take(features: Columns, rows: Array) -> Columns:
    """Some rows of some columns."""
    return {name: values[rows] for name, values in features.items()}


def refuse_not_finite(x: Array, utility: Formula, frame: Columns, where: str = "") -> None:
    """Name the first term that is not finite, and the values at which it is not."""
    for name, term in zip(utility.input_names, x, strict=True):
        if not np.isfinite(term).all():
            row = int(np.argmin(np.isfinite(term)))
            values = [f"{c} = {np.asarray(frame[c])[row]}" for c in utility.columns if c in name]
            advice = "Change the term, or leave such candidates out."
            if "degree" in name and "log" in name:
                advice = "For a degree that can be 0, use log_degree + has_degree."
            elif "log" in name:
                advice = "For a value that can be 0, use log1p."
            place = f" where {', '.join(values)}" if values else ""
            raise ValueError(f"The term {name!r} is not finite{place}{where}. {advice}")


def make_terms(
    utility: Formula, x: Array, offset: Array, operator: Operator, chosen: Array, set_of: Array
) -> tuple[Terms, Array]:
    """A utility on the rows of one block, and the reach of each term there."""
    centred = operator.centred(x, chosen, set_of)
    if offset.min() == -np.inf:
        centred[:, offset == -np.inf] = 0.0
    reach = np.maximum(centred.max(axis=1, initial=0), -centred.min(axis=1, initial=0))
    return LinearTerms(centred, offset), reach
