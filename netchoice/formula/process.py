"""A growth process: a utility, and the candidates that it chooses among."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from netchoice.formula.expression import Expression
from netchoice.formula.linear import Formula
from netchoice.formula.nonlinear import Nonlinear, Utility


@dataclass(frozen=True)
class Process:
    """One way of choosing. It goes wherever a formula goes, and is a class of a mixture.

    Parameters
    ----------
    utility : str or Utility
        ``"1"`` picks uniformly.
    among : str, optional
        A condition on the candidates, such as ``"fof"``.
    node_effects : {"gamma", "fixed"}, optional
        The default for the model's option of that name.
    """

    utility: str | Utility
    among: str | None = None
    node_effects: str | None = None

    @classmethod
    def of(cls, spec: str | Utility | Process) -> Process:
        """`spec` as a process."""
        if not isinstance(spec, str | Utility | Process):
            raise TypeError(f"Expected a formula, Utility or Process, not {type(spec).__name__}.")
        process = spec if isinstance(spec, Process) else cls(spec)
        if process.node_effects is None and isinstance(process.utility, Utility):
            default = process.utility.node_effects or (process.utility.per_node and "fixed")
            return cls(process.utility, process.among, default)
        return process

    def bind(
        self, known: Collection[str], scope: Mapping[str, Any], kind: str = "feature"
    ) -> BoundProcess:
        """Resolve the names; the parameters are those of `Expression`."""
        among = None if self.among is None else Expression(self.among, known, scope, kind)
        if isinstance(self.utility, Utility):
            return BoundProcess(Nonlinear(self.utility, known, scope, kind), among).unambiguous()
        return BoundProcess(Formula(self.utility, known, scope, kind), among).unambiguous()


@dataclass(frozen=True)
class BoundProcess:
    """A process whose names are resolved."""

    utility: Formula
    among: Expression | None = None

    def unambiguous(self) -> BoundProcess:
        """Itself, if all its code is; see `Expression.unambiguous`."""
        for expression in self.expressions:
            expression.unambiguous()
        return self

    @property
    def expressions(self) -> list[Expression]:
        """All its code."""
        return self.utility.expressions + ([] if self.among is None else [self.among])

    @property
    def columns(self) -> list[str]:
        """The columns of data that it reads."""
        among = [] if self.among is None else self.among.columns
        return list(dict.fromkeys(self.utility.columns + among))
