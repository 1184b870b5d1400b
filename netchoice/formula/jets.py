"""Exact first and second derivatives of an expression, carried along with its value."""

import ast
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from netchoice.formula.compiled.traced import Traced, times
from netchoice.formula.steepness import Argument, of_function, of_power


class Jet(NamedTuple):
    """A value, its `first` derivatives by parameter, and its `second` by pair (a <= b).

    A derivative that is 0 everywhere is left out. `second` is None where it is not wanted.
    """

    value: Any
    first: dict[int, Any]
    second: dict[tuple[int, int], Any] | None


def _log(x: Any) -> tuple[Any, Any, Any]:
    return np.log(x), 1 / x, -1 / x**2


def _exp(x: Any) -> tuple[Any, Any, Any]:
    value = np.exp(x)
    return value, value, value


def _tanh(x: Any) -> tuple[Any, Any, Any]:
    value = np.tanh(x)
    return value, 1 - value**2, -2 * value * (1 - value**2)


#: Each gives its value and first two derivatives.
FUNCTIONS: dict[str, Callable[[Any], tuple[Any, Any, Any]]] = {
    "log": _log,
    "log1p": lambda x: (np.log1p(x), 1 / (1 + x), -1 / (1 + x) ** 2),
    "exp": _exp,
    "sqrt": lambda x: (np.sqrt(x), x**-0.5 / 2, -(x**-1.5) / 4),
    "tanh": _tanh,
    "abs": lambda x: (abs(x), np.sign(x), 0.0),
}


def evaluate(
    node: ast.expr, names: Mapping[str, Jet], with_second: bool, seen: list[Argument] | None = None
) -> Jet:
    """The jet of a checked syntax tree. Only arithmetic is done: no code is run.

    The arguments of its nonlinear functions are added to `seen`.
    """
    if isinstance(node, ast.Name):
        return names[node.id]
    if isinstance(node, ast.Constant):
        return Jet(np.float64(cast(float, node.value)), {}, {} if with_second else None)
    if isinstance(node, ast.UnaryOp):
        inner = evaluate(node.operand, names, with_second, seen)
        sign = isinstance(node.op, ast.UAdd) * 2 - 1
        return _chain(sign * inner.value, [(inner, sign)], [])
    if isinstance(node, ast.Call):
        inner = evaluate(node.args[0], names, with_second, seen)
        if seen is not None:
            seen += of_function(ast.unparse(node.func), inner.value)
        value, slope, curvature = FUNCTIONS[ast.unparse(node.func)](inner.value)
        return _chain(value, [(inner, slope)], [(inner, inner, curvature / 2)])
    assert isinstance(node, ast.BinOp)
    left = evaluate(node.left, names, with_second, seen)
    right = evaluate(node.right, names, with_second, seen)
    x, y = left.value, right.value
    if isinstance(node.op, ast.Add):
        return _chain(x + y, [(left, 1), (right, 1)], [])
    if isinstance(node.op, ast.Sub):
        return difference(left, right)
    if isinstance(node.op, ast.Mult):
        return _chain(x * y, [(left, y), (right, x)], [(left, right, 1)])
    if seen is not None:
        seen += [Argument(y, True)] if isinstance(node.op, ast.Div) else of_power(x, y)
    if isinstance(node.op, ast.Div):
        curvatures = [(left, right, -1 / y**2), (right, right, x / y**3)] if right.first else []
        return _chain(x / y, [(left, 1 / y), (right, -x / y**2)], curvatures)
    value, below = x**y, x ** (y - 1)
    slopes, curvatures = [(left, y * below)], [(left, left, _times(y * (y - 1) / 2, x ** (y - 2)))]
    if right.first:
        log = np.log(x)
        slopes.append((right, _times(value, log)))
        curvatures += [
            (left, right, _times(below, 1 + y * log)),
            (right, right, _times(value, log**2) / 2),
        ]
    return _chain(value, slopes, curvatures)


def difference(left: Jet, right: Jet) -> Jet:
    """One jet less another."""
    return _chain(left.value - right.value, [(left, 1), (right, -1)], [])


def _times(a: Any, b: Any) -> Any:
    """A product in which 0 beats infinity: ``(age / theta) ** beta`` is flat at age 0."""
    product = a * b
    if isinstance(product, Traced):
        return times(a, b)
    return np.where((a == 0) | (b == 0), 0.0, product) if np.isnan(product).any() else product


def _chain(
    value: Any, slopes: list[tuple[Jet, Any]], curvatures: list[tuple[Jet, Jet, Any]]
) -> Jet:
    """The chain rule for a function that changes by ``sum(slope du) + sum(curvature du dv)``."""
    first: dict[int, Any] = {}
    for inner, slope in slopes:
        for a, derivative in inner.first.items():
            first[a] = first.get(a, 0) + _times(slope, derivative)
    if slopes[0][0].second is None:
        return Jet(value, first, None)
    second: dict[tuple[int, int], Any] = {}
    for inner, slope in slopes:
        for pair, derivative in (inner.second or {}).items():
            second[pair] = second.get(pair, 0) + _times(slope, derivative)
    for u, v, curvature in curvatures:
        for a, du in u.first.items():
            for b, dv in v.first.items():
                pair = (min(a, b), max(a, b))
                second[pair] = second.get(pair, 0) + (1 + (a == b)) * _times(curvature, du * dv)
    return Jet(value, first, second)
