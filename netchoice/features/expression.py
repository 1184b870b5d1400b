"""A piece of a formula: find the columns that it names, and evaluate it on them."""

from __future__ import annotations

import ast
import builtins
import difflib
from collections.abc import Callable, Collection, Iterable, Mapping
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins
from patsy import EvalEnvironment

from netchoice._types import Array, Columns

ALWAYS_IN_SCOPE: dict[str, Any] = {
    "np": np,
    **{name: getattr(np, name) for name in ("log", "log1p", "exp", "sqrt")},
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
}


def callers_scope(eval_env: Any = 0) -> Mapping[str, Any]:
    """The variables of whoever called the function that calls this one.

    As in statsmodels, `eval_env` is a number of further frames to go up, -1 for no variables,
    or a patsy environment. A mapping is taken as it is.
    """
    if isinstance(eval_env, Mapping):
        return eval_env
    if eval_env == -1:
        return {}
    return EvalEnvironment.capture(eval_env or 0, reference=2).namespace


def unknown_name(name: str, known: Iterable[Any], kind: str) -> ValueError:
    """An error for a name that is not among `known`, with the nearest one that is."""
    names = {str(candidate).lower(): str(candidate) for candidate in known}
    near = difflib.get_close_matches(str(name).lower(), names, n=1)
    listed = ", ".join(list(names.values())[:30])
    advice = f"Did you mean {names[near[0]]!r}?" if near else f"The choices are: {listed}."
    return ValueError(f"{name!r} is not a known {kind}. {advice}")


def plain_column(values: Any, integers: bool = False) -> pd.Series:
    """A column whose numbers are float64, whatever nullable, Arrow or object type held them.

    Whole numbers stay whole with `integers`, for use as labels.
    """
    column = pd.Series(values, copy=False)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind == "integer" and integers:
        return column
    if kind == "boolean" and not column.hasnans:
        return column.astype(bool)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return pd.Series(column.to_numpy(np.float64, na_value=np.nan), copy=False)
    return column


class Expression:
    """Python code over the columns of a table.

    Parameters
    ----------
    code : str
        A term of a formula, or a condition.
    known : collection of str
        The columns on offer. They come before the variables in `scope`.
    scope : mapping
        The user's variables and functions.
    kind : str
        What to call a column in an error.

    Attributes
    ----------
    columns : list of str
        The columns that the code reads.
    variables : dict
        The part of `scope` that it reads.
    transforms : list
        Its stateful transforms (``center``, ``bs``), inner ones first.
    """

    def __init__(
        self, code: str, known: Collection[str], scope: Mapping[str, Any], kind: str = "feature"
    ) -> None:
        try:
            tree = ast.parse(code.strip(), mode="eval")
        except SyntaxError as error:
            raise ValueError(f"Cannot read {code!r}: {error.msg}.") from None
        binder = _Binder(tree, known, scope, kind)
        self.code = code
        self._source = ast.unparse(binder.visit(tree))
        self.columns = list(dict.fromkeys(binder.columns))
        self.variables = binder.variables
        self.transforms = binder.transforms
        self._lessons = binder.lessons

    def learn(self, frames: Callable[[], Iterable[Columns]]) -> None:
        """Let each stateful transform see the data, which may come in pieces."""
        for transform, lesson in zip(self.transforms, self._lessons, strict=True):
            for frame in frames():
                self._run(lesson, frame)
            transform.memorize_finish()

    def __call__(self, frame: Columns) -> Any:
        return self._run(self._source, frame)

    def holds(self, frame: Columns, n_rows: int) -> Array:
        """Evaluate a condition: true or nonzero for each row."""
        for name in self.columns:
            if pd.isna(frame[name]).any():
                raise ValueError(
                    f"The condition {self.code!r} uses {name!r}, which is missing for some "
                    "nodes. Fill it in the node table."
                )
        value = np.asarray(self(frame))
        if value.shape != (n_rows,) or value.dtype.kind not in "biuf" or np.isnan(value).any():
            raise ValueError(f"The condition {self.code!r} must be true or false for each row.")
        return value != 0

    def _run(self, source: str, frame: Columns) -> Any:
        labels = self.code.startswith("C(")
        data = {name: plain_column(frame[name], labels) for name in self.columns}
        names = {
            **ALWAYS_IN_SCOPE,
            **self.variables,
            "_np": np,
            "_data": data,
            "_state": self.transforms,
        }
        try:
            # What is not finite gets an error of its own later, which names the term.
            with np.errstate(all="ignore"):
                return eval(source, names)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            if "outermost knots" in reason:
                reason = "some values lie outside its range; set lower_bound= and upper_bound="
            if isinstance(error, TypeError) and set("&|~") & set(self.code):
                reason += ". To combine conditions, write 'and', 'or' and 'not'"
            raise ValueError(f"Cannot evaluate {self.code!r}: {reason}") from error


class _Binder(ast.NodeTransformer):
    """Points each name in a syntax tree to a column, a variable or a stateful transform."""

    def __init__(
        self, tree: ast.AST, known: Collection[str], scope: Mapping[str, Any], kind: str
    ) -> None:
        self.known, self.scope, self.kind = known, scope, kind
        self.columns: list[str] = []
        self.variables: dict[str, Any] = {}
        self.transforms: list[Any] = []
        self.lessons: list[str] = []
        nodes = list(ast.walk(tree))
        self.local = {n.arg for n in nodes if isinstance(n, ast.arg)} | {
            n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        }
        self.whole = nodes[1]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.local:
            return node
        if node.id in self.known:
            return self._column(node.id)
        value = self._variable(node.id, self.kind)
        if node is self.whole and not pd.api.types.is_list_like(value):
            raise unknown_name(node.id, self.known, self.kind)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not isinstance(node.func, ast.Name) or node.func.id in self.local:
            return self.generic_visit(node)
        if node.func.id == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            name = str(node.args[0].value)
            if name not in self.known:
                raise unknown_name(name, self.known, self.kind)
            return self._column(name)
        function = self._variable(node.func.id, "function")
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(argument) for argument in node.keywords]
        if hasattr(function, "__patsy_stateful_transform__"):
            state = f"_state[{len(self.transforms)}]"
            self.transforms.append(function.__patsy_stateful_transform__())
            node.func = _parse(f"{state}.memorize_chunk")
            self.lessons.append(ast.unparse(node))
            node.func = _parse(f"{state}.transform")
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return self._by_row("and" if isinstance(node.op, ast.And) else "or", node.values, node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return self._by_row("not", [node.operand], node)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1:
            return self.generic_visit(node)
        steps = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        links = [_parse(ast.unparse(ast.Compare(a, [op], [b]))) for a, op, b in steps]
        return self._by_row("and", links, node)

    def _by_row(self, logic: str, operands: list[ast.expr], node: ast.expr) -> ast.AST:
        """``and``, ``or``, ``not`` and ``a < x < b`` work row by row on columns."""
        if not any(isinstance(n, ast.Name) and n.id in self.known for n in ast.walk(node)):
            return self.generic_visit(node)
        first, *others = (ast.unparse(self.visit(operand)) for operand in operands)
        for other in others:
            first = f"_np.logical_{logic}({first}, {other})"
        return _parse(first if others else f"_np.logical_not({first})")

    def _column(self, name: str) -> ast.expr:
        self.columns.append(name)
        return _parse(f"_data[{name!r}]")

    def _variable(self, name: str, kind: str) -> Any:
        ours = ALWAYS_IN_SCOPE.get(name)
        if name in self.scope:
            value = self.scope[name]
            # A logger called log, a matrix called C or math's exp cannot be what was meant.
            usable = callable(value) or isinstance(value, ModuleType) or kind != "function"
            if ours is None or (usable and getattr(value, "__module__", None) != "math"):
                if value is not ours:
                    self.variables[name] = value
                return value
        if ours is not None:
            return ours
        if hasattr(builtins, name):
            return getattr(builtins, name)
        raise unknown_name(name, ALWAYS_IN_SCOPE if kind == "function" else self.known, kind)


def _parse(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body
