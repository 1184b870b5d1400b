"""Read a utility's expression, and split its weight by the parameter that each node has."""

import ast
from collections.abc import Mapping

from netchoice._checks import unknown_name
from netchoice.features.calls import is_call
from netchoice.formula.jets import FUNCTIONS

_OPERATORS = (ast.Mult, ast.Div, ast.Pow)
_ONE = ast.Constant(1)

#: A longer sum is added up in halves, since every walk of a tree recurses as deep as it is.
LONG_SUM = 50


def parse(expression: str) -> ast.expr:
    """The syntax tree of an expression that holds only arithmetic."""
    try:
        return _checked(ast.parse(expression.strip(), mode="eval").body)
    except SyntaxError as error:
        raise ValueError(f"Cannot read {expression!r}: {error.msg}.") from None
    except (RecursionError, MemoryError):
        raise ValueError(
            f"The expression {expression[:40]!r}... is too long for Python to read. Put its terms "
            "in parentheses, a hundred at a time."
        ) from None


def _checked(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.Name):
        return node
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        return node
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub | ast.UAdd):
        return ast.UnaryOp(node.op, _checked(node.operand))
    terms = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        terms.append((isinstance(node.op, ast.Add), _checked(node.right)))
        node = node.left
    if terms:
        return _sum([(True, _checked(node)), *reversed(terms)])
    if isinstance(node, ast.BinOp) and isinstance(node.op, _OPERATORS):
        return ast.BinOp(_checked(node.left), node.op, _checked(node.right))
    if is_call(node):
        return ast.Name(ast.unparse(node))
    if isinstance(node, ast.Call):
        function = ast.unparse(node.func).removeprefix("np.")
        if function not in FUNCTIONS:
            raise unknown_name(function, FUNCTIONS, "function")
        if len(node.args) == 1 and not node.keywords:
            return _call(function, _checked(node.args[0]))
    raise ValueError(
        f"{ast.unparse(node)!r} cannot stand in a utility, which takes numbers, names, "
        f"+ - * / ** and the functions {', '.join(FUNCTIONS)} of one argument."
    )


def _sum(terms: list[tuple[bool, ast.expr]]) -> ast.expr:
    """The first of `terms`, plus each other that has its sign and less the rest."""
    if len(terms) == 1:
        return terms[0][1]
    cut = len(terms) // 2 if len(terms) > LONG_SUM else len(terms) - 1
    op = ast.Add() if terms[cut][0] == terms[0][0] else ast.Sub()
    return ast.BinOp(_sum(terms[:cut]), op, _sum(terms[cut:]))


def names_in(node: ast.expr) -> list[str]:
    """The features and parameters of a tree, from left to right."""
    if isinstance(node, ast.Name):
        return [node.id]
    children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    found = (names_in(child) for child in children if isinstance(child, ast.expr))
    return list(dict.fromkeys(name for names in found for name in names))


def with_twins(expression: str, names: dict[str, str]) -> str:
    """The expression, and again each of its addends that has one of `names`, with the new ones."""

    def twins(node: ast.expr, sign: str) -> str:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            minus = (sign == "-") != isinstance(node.op, ast.Sub)
            return twins(node.left, sign) + twins(node.right, "-" if minus else "+")
        found = [
            child for child in ast.walk(node) if isinstance(child, ast.Name) and child.id in names
        ]
        for child in found:
            child.id = names[child.id]
        return f" {sign} {ast.unparse(node)}" if found else ""

    return expression.strip() + twins(parse(expression), "+")


def holding(node: ast.expr, values: Mapping[str, float]) -> ast.expr:
    """A tree with `values` for some of its names. It still has a result for each of their rows."""
    match node:
        case ast.Name(name) if name in values:
            none = ast.BinOp(ast.Constant(0), ast.Mult(), node)
            return ast.BinOp(none, ast.Add(), ast.Constant(float(values[name])))
        case ast.BinOp(left, op, right):
            return ast.BinOp(holding(left, values), op, holding(right, values))
        case ast.UnaryOp(op, operand):
            return ast.UnaryOp(op, holding(operand, values))
        case ast.Call(function, [argument]):
            return ast.Call(function, [holding(argument, values)], [])
    return node


def components(tree: ast.expr, per_node: str | None) -> list[ast.expr]:
    """The logs of a and b, where the weight is ``a + b * per_node``. Either may be absent."""
    weight = _call("exp", tree)
    parts = [weight] if per_node is None else _linear_in(per_node, weight)
    return [_log_of(part) for part in parts if part is not None]


def _linear_in(name: str, node: ast.expr) -> list[ast.expr | None]:
    if name not in names_in(node):
        return [node, None]
    if isinstance(node, ast.Name):
        return [None, _ONE]
    inner = _argument("exp", node)
    if inner is not None and (logged := _argument("log", inner)) is not None:
        return _linear_in(name, logged)
    if isinstance(inner, ast.BinOp) and isinstance(inner.op, ast.Add | ast.Sub):
        op = ast.Mult() if isinstance(inner.op, ast.Add) else ast.Div()
        node = ast.BinOp(_call("exp", inner.left), op, _call("exp", inner.right))
    if isinstance(node, ast.BinOp):
        left, right = _linear_in(name, node.left), _linear_in(name, node.right)
        if isinstance(node.op, ast.Add):
            pairs = zip(left, right, strict=True)
            return [ast.BinOp(a, node.op, b) if a and b else a or b for a, b in pairs]
        if isinstance(node.op, ast.Mult | ast.Div) and right[1] is None:
            return [part and ast.BinOp(part, node.op, node.right) for part in left]
        if isinstance(node.op, ast.Mult) and left[1] is None:
            return [part and ast.BinOp(node.left, node.op, part) for part in right]
    raise ValueError(
        f"The weight, exp(utility), must be linear in the per-node parameter {name!r}, as in "
        f"'log({name}) + ...' or 'log(degree + {name} * exp(-age / theta))'."
    )


def _log_of(node: ast.expr) -> ast.expr:
    """The log of a tree, with exponentials undone so that they cannot underflow."""
    if (inner := _argument("exp", node)) is not None:
        return _without_log_exp(inner)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div) and _has_exp(node):
        op = ast.Add() if isinstance(node.op, ast.Mult) else ast.Sub()
        return ast.BinOp(_log_of(node.left), op, _log_of(node.right))
    return _call("log", node)


def _without_log_exp(node: ast.expr) -> ast.expr:
    if isinstance(node, ast.BinOp):
        return ast.BinOp(_without_log_exp(node.left), node.op, _without_log_exp(node.right))
    return node if (inner := _argument("log", node)) is None else _log_of(inner)


def _has_exp(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.Div):
        return _has_exp(node.left) or _has_exp(node.right)
    return _argument("exp", node) is not None


def _call(function: str, argument: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function), [argument], [])


def _argument(function: str, node: ast.expr) -> ast.expr | None:
    return (
        node.args[0] if isinstance(node, ast.Call) and ast.unparse(node.func) == function else None
    )
