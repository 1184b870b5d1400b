"""How a term depends on a running time such as age, judged from its syntax tree.

No number of probes can rule out a spike between them. But a comparison or a rounding of
something that rises or falls with age has only jumps that show from both sides, and those can be
located exactly. Anything that cannot be seen through like this is *rough*.
"""

import ast
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy.builtins

from netchoice._patsy import transform_class
from netchoice._types import Columns
from netchoice.features.definitions import Shape
from netchoice.formula.expression import Expression, column_in, columns_in
from netchoice.formula.smooths import PSpline
from netchoice.formula.splines import BSplines
from netchoice.formula.steepness import Argument, of_function, of_power

_NONLINEAR = (
    np.log,
    np.log1p,
    np.log2,
    np.log10,
    np.exp,
    np.exp2,
    np.expm1,
    np.sqrt,
    np.cbrt,
    np.tanh,
)
_MONOTONE = (
    *_NONLINEAR,
    *(patsy.builtins.I, *map(transform_class, (patsy.center, patsy.standardize))),
    *(ast.Add, ast.Sub, ast.Mult, ast.USub, ast.UAdd),
)
_SMOOTH = (*_MONOTONE, np.power, np.square, ast.Div, ast.Pow)
_STEPS = (np.floor, np.ceil, np.round, np.digitize, np.searchsorted, pd.cut)
_SPLINES = (PSpline, BSplines, transform_class(patsy.cr))
_KINKS = (np.minimum, np.maximum, np.clip, np.abs, abs, *_SPLINES)

#: Parts of a syntax tree whose insides cannot be run alone, and parts that are no column of values.
_WITH_OWN_NAMES = (ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)
_NO_VALUES = (ast.List, ast.Tuple, ast.Starred, *_WITH_OWN_NAMES)


def breakpoint_probes(
    expressions: Iterable[Expression], shapes: Mapping[str, Shape], whole: bool = True
) -> list[tuple[Expression, str]] | None:
    """Code whose breakpoints in age include all those of `expressions`; None if one is rough.

    `shapes` gives the shape of each column. With `whole`, expressions that change with age are
    among the code themselves.
    """
    probes = []
    for expression in expressions:
        reader = _Reader(expression, shapes)
        shape = reader.shape(ast.parse(expression.source, mode="eval").body)
        if shape == Shape.ROUGH:
            return None
        sources = reader.found + [expression.source] * (whole and shape >= Shape.MONOTONE)
        probes += [(expression, source) for source in sources]
    return probes


def nonlinear_arguments(
    expressions: Iterable[Expression], shapes: Mapping[str, Shape], features: Columns
) -> list[Argument]:
    """The arguments of the nonlinear functions of age in `expressions`, on some rows."""
    arguments = []
    for expression in expressions:
        reader = _Reader(expression, shapes)
        reader.shape(ast.parse(expression.source, mode="eval").body)
        for make, nodes in reader.nonlinear:
            with np.errstate(all="ignore"):
                values = (expression.run(ast.unparse(node), features) for node in nodes)
                arguments += make(*map(_as_floats, values))
    return arguments


def _as_floats(values: Any) -> Any:
    """Numbers with NaN for the missing. Those of a spline's several columns are added up."""
    if np.ndim(values) == 0:
        return values
    return pd.DataFrame(values).to_numpy(np.float64, na_value=np.nan).sum(axis=1)


class _Reader:
    def __init__(self, expression: Expression, shapes: Mapping[str, Shape]) -> None:
        self.expression, self.shapes = expression, shapes
        self.found: list[str] = []
        self.nonlinear: list[tuple[Callable[..., list[Argument]], list[ast.expr]]] = []

    def shape(self, node: Any) -> Shape:
        if (column := column_in(node)) is not None:
            return self.shapes[column]
        parts = [self.shape(child) for child in ast.iter_child_nodes(node)]
        worst = max(parts, default=Shape.CONSTANT)
        if worst <= Shape.STEPS or worst == Shape.ROUGH or isinstance(node, ast.keyword):
            return worst
        action = self.action(node)
        self._note_nonlinear(node, action)
        alone = worst == Shape.MONOTONE and sum(part > Shape.CONSTANT for part in parts) == 1
        if alone and isinstance(node, ast.Compare):
            left, right = ast.unparse(node.left), ast.unparse(node.comparators[0])
            self.found.append(f"_np.sign(({left}) - ({right}))")
            return Shape.ROUGH if isinstance(node.ops[0], ast.In | ast.NotIn) else Shape.STEPS
        divided = action in (ast.Div, ast.FloorDiv) and parts[0] == Shape.MONOTONE
        if alone and (action in _STEPS or (divided and action is ast.FloorDiv)):
            self.found.append(ast.unparse(node))
            return Shape.STEPS
        if alone and action in _KINKS:
            self.found.append(ast.unparse(node))
            return Shape.MONOTONE if action in _KINKS[:3] else Shape.SMOOTH
        if alone and (action in _MONOTONE or divided):
            return Shape.MONOTONE
        chooses = action is np.where and len(parts) == 4 and parts[1] <= Shape.STEPS
        return Shape.SMOOTH if chooses or action in _SMOOTH else Shape.ROUGH

    def _note_nonlinear(self, node: Any, action: Any) -> None:
        if action is ast.Div:
            make, nodes = partial(of_function, "reciprocal"), [node.right]
        elif action in (ast.Pow, np.power):
            make, nodes = of_power, [node.left, node.right] if action is ast.Pow else node.args  # type: ignore[assignment]
        elif action in _NONLINEAR:
            make, nodes = partial(of_function, action.__name__), node.args[:1]
        else:
            return
        # A clock itself neither turns nor changes its sign.
        if not all(isinstance(operand, ast.Subscript | ast.Constant) for operand in nodes):
            self.nonlinear.append((make, nodes))

    def action(self, node: Any) -> Any:
        """The operator, function or class of stateful transform at the root of a tree."""
        if isinstance(node, ast.BinOp | ast.UnaryOp):
            return type(node.op)
        if not isinstance(node, ast.Call) or "_data" in ast.unparse(node.func):
            return None
        function = self.expression.run(ast.unparse(node.func), {})
        owner = getattr(function, "__self__", None)
        return type(owner) if any(owner is t for t in self.expression.transforms) else function


class Mixing(NamedTuple):
    """How a term combines a clock with other features, as in ``time.dt.hour == first_hour``.

    Attributes
    ----------
    of_clock : list of str
        The code of its largest parts that read nothing but one clock: ``time.dt.hour``. Those
        jump at the same times for everybody.
    mixed : list of str
        If it may jump or turn at other times for each node or pair, code whose jumps show where.
        That is the term, each comparison in it, and the sign of each difference.
    """

    of_clock: list[str]
    mixed: list[str]


def mixing(
    expression: Expression, clock_of: Mapping[str, Hashable], moving: Collection[str]
) -> Mixing:
    """The `Mixing` of an expression, of whose columns some are `moving` between events.

    `clock_of` has the clock of each column that is a function of a single clock.
    """
    reader, of_clock, mixed, bends = _Reader(expression, {}), [], [], False
    tree = ast.parse(expression.source, mode="eval").body
    called = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]

    def has_values(node: ast.AST) -> bool:
        """Whether a node can be run alone and gives a column, as ``time.dt`` does not."""
        is_method = isinstance(node, ast.Attribute) and (node in called or node.attr == "dt")
        return isinstance(node, ast.expr) and not (is_method or isinstance(node, _NO_VALUES))

    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        names = columns_in(node)
        if column_in(node) is not None or names.isdisjoint(moving):
            continue
        reads_one_clock = names <= set(clock_of) and len({clock_of[name] for name in names}) == 1
        if reads_one_clock and has_values(node):
            of_clock.append(ast.unparse(node))
            continue
        if not reads_one_clock and not isinstance(node, ast.keyword):
            bends |= reader.action(node) not in (*_MONOTONE, ast.Div)
            if isinstance(node, ast.Compare):
                mixed.append(ast.unparse(node))
            elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub):
                mixed.append(ast.unparse(ast.Compare(node.left, [ast.Gt()], [node.right])))
        if not isinstance(node, _WITH_OWN_NAMES):
            waiting += ast.iter_child_nodes(node)
    return Mixing(of_clock, [expression.source, *mixed] if bends else [])
