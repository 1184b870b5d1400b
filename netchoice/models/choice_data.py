"""What a model needs from its data, whether they are a network or a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.formula.process import BoundProcess
from netchoice.likelihood.parts import Part, Parts
from netchoice.models.blocks import Prepared


@dataclass(frozen=True)
class SampleInfo:
    """What a fit reports about its data. They stay with it when the data are removed.

    Attributes
    ----------
    nobs, n_candidates : int
        Choices, and rows of their long table; both count frequency weights.
    sampling : str
        How the candidates were sampled; empty for whole sets.
    dropped : dict
        Edges or choices that are not modelled, by reason.
    choice : str
        What is chosen, as in ``from_network``.
    """

    nobs: float
    n_candidates: float
    llnull: float
    sampling: str
    among: str | None
    dropped: dict[str, int]
    choice: str


class ChoiceData:
    """Choices in parts. `size`, `scale`, `typical` and `facts` are there after `survey`.

    Attributes
    ----------
    processes : list of BoundProcess
        One, or the classes of a mixture.
    parts : Parts
    frequency : ndarray or None
        How many times each choice counts.
    size : ndarray
        Its number of candidates.
    scale, typical : list of ndarray
        For each process and row of its matrix: the largest change within a choice, or a
        little more; and the mean size among the chosen.
    facts : SampleInfo
    record : dict
        How the choices were made from a network, as far as that is known.
    client : distributed.Client or None
        Whose workers hold the parts. A pickle leaves it behind.
    """

    processes: list[BoundProcess]
    parts: Parts
    frequency: Array | None
    size: Array
    scale: list[Array]
    typical: list[Array]
    facts: SampleInfo
    record: dict[str, Any]
    client: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "client"}

    def survey(self) -> None:
        """Make a first pass over the choices, which checks them too."""
        raise NotImplementedError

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

    @staticmethod
    def _part_of(prepared: list[Prepared]) -> Part:
        findings = [(process.scale, process.total) for process in prepared]
        return Part([block for process in prepared for block in process.blocks], findings)

    def _measure(self, n_choices: int, count: bool = False) -> None:
        """Set `scale` and `typical`. With `count`, set `size` too, from the only process."""
        findings, explained = [], np.zeros(n_choices, bool)
        if count:
            self.size = np.zeros(n_choices, np.int64)
        for found, choices, size in self.parts.map(_findings, count):
            findings.append(found)
            explained[np.concatenate(choices)] = True
            if count:
                self.size[choices[0]] = size
        if not explained.all():
            raise ValueError(
                f"{(~explained).sum():,} choices, such as choice {self.index[explained.argmin()]}, "
                "lie outside the candidates of every class. Add a class without among=."
            )
        self.scale, self.typical = [], []
        for process in map(np.array, zip(*findings, strict=True)):
            scale, typical = process[:, 0].max(axis=0), process[:, 1].sum(axis=0) / n_choices
            # What differs within choices only by rounding does not differ.
            self.scale.append(np.where(scale > 1e-14 * typical, scale, 0.0))
            self.typical.append(typical)

    def _count(self, null_log_p: Array, sampling: str, among: Any, dropped: dict[str, int]) -> None:
        def total(values: Array) -> Any:
            return (values if self.frequency is None else self.frequency * values).sum()

        if not total(self.size > 1):
            raise ValueError("No choice is left to model: none has more than one candidate.")
        nobs, n_rows = int(total(np.ones(len(self.size), bool))), int(total(self.size))
        llnull, choice = float(total(null_log_p)), self.record.get("choice", "target")
        self.facts = SampleInfo(nobs, n_rows, llnull, sampling, among, dropped, choice)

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
        # Value by value, so that the digests of a table's pieces add up to its own.
        whole = (numbers == numbers.round()) & (abs(numbers) < 2**62)
        return np.where(whole, np.where(whole, numbers, 0).astype(np.int64), numbers.view(np.int64))
    return column.astype(str).astype(object)


def checked_frequency(values: Any) -> Array:
    """Frequency weights as floats."""
    frequency = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(np.float64, na_value=-1)
    if not (np.isfinite(frequency) & (frequency >= 0)).all() or (frequency % 1).any():
        raise ValueError(
            "freq_weights must be whole numbers of 0 or more: how often each occurred."
        )
    return frequency


def _findings(part: Part, count: bool) -> tuple[Any, ...]:
    first, size = part.blocks[0], None
    if count:
        # A row of pairs stands for as many as its offset says.
        size = first.operator.count(np.rint(np.exp(first.terms.offset)).astype(np.int64))[first.set]
    return part.facts, [block.choices for block in part.blocks], size
