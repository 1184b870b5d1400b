"""A utility in the distance between positions that a fit estimates."""

from __future__ import annotations

import copy
from collections.abc import Collection

import numpy as np
import pandas as pd

from netchoice._types import Array, Columns, Scope, State
from netchoice.formula.expression import Expression
from netchoice.formula.factors import Factor
from netchoice.formula.lengths import lengths
from netchoice.formula.linear import Formula

DISTANCE = "distance(source, target)"


class WithDistance(Formula):
    """The distance between the `positions` of the chooser and the candidate, and a formula."""

    kind = "distance"

    def __init__(
        self, positions: pd.DataFrame, text: str, known: Collection[str], scope: Scope
    ) -> None:
        super().__init__(text, known, scope)
        self.positions, self.terms = positions, [[DISTANCE], *self.terms]
        self.n_coordinates = positions.size
        self.factors = {DISTANCE: Factor(_Distance(positions)), **self.factors}

    def at(self, positions: pd.DataFrame) -> WithDistance:
        """The same utility, with all that it has learnt, at other positions."""
        twin = copy.copy(self)
        twin.positions = positions
        twin.factors = self.factors | {DISTANCE: Factor(_Distance(positions))}
        return twin

    def state(self) -> State:
        return super().state() | {"positions": self.positions}

    @classmethod
    def _unlearnt(cls, state: State, scope: Scope) -> Formula:
        return cls(state["positions"], state["text"], state["columns"], scope)


class _Distance(Expression):
    def __init__(self, positions: pd.DataFrame) -> None:
        super().__init__("source, target", ["source", "target"], {})
        self.code, self.positions = DISTANCE, positions

    def __call__(self, frame: Columns) -> Array:
        ends = []
        for ids in (frame["source"], frame["target"]):
            rows = self.positions.index.get_indexer(pd.Index(ids))
            if (rows < 0).any():
                raise ValueError(
                    f"Node {np.asarray(ids)[rows.argmin()]} has no position in the fit."
                )
            ends.append(self.positions.to_numpy().T[:, rows])
        return lengths(ends[0] - ends[1])
