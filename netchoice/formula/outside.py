"""Values from outside a table that stand beside its columns, as the Series w in ``I(x - w)``."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from netchoice._frames import by_row
from netchoice._patsy import unboxed

#: Among the columns of a table in memory, the key of its index.
ROW_LABELS = "<index>"

AS_COLUMN = "Add it as a column or, to look values up by id, write id.map(series)."


def mark_outside(tree: ast.Expression) -> ast.Expression:
    """Put ``_beside()`` around what reads no column of ``_data``, but has to match their rows.

    Anywhere else a Series may be a look-up table, as in ``target.map(series)``, and is left alone.
    """

    # The argument of a lambda may be a part of a column.
    inside = {"_data", *(node.arg for node in ast.walk(tree) if isinstance(node, ast.arg))}

    def marked(node: ast.expr) -> ast.expr:
        return node if _reads(node, inside) else ast.Call(ast.Name("_beside"), [node], [])

    for node in list(ast.walk(tree)):
        if isinstance(node, ast.Expression):
            node.body = marked(node.body)
        elif isinstance(node, ast.Call):
            n = _n_by_row(node)
            node.args[:n] = [a if isinstance(a, ast.Starred) else marked(a) for a in node.args[:n]]
        elif isinstance(node, ast.BinOp) and _reads(node, {"_data"}):
            if not isinstance(node.op, ast.MatMult):
                node.left, node.right = marked(node.left), marked(node.right)
        elif isinstance(node, ast.Compare) and _reads(node, {"_data"}):
            node.left, node.comparators = marked(node.left), list(map(marked, node.comparators))
    return tree


def _reads(node: ast.AST, names: set[str]) -> bool:
    return any(isinstance(n, ast.Name) and n.id in names for n in ast.walk(node))


def _n_by_row(call: ast.Call) -> int:
    """How many of a call's first arguments have a value for each row."""
    name = ast.unparse(call.func).removeprefix("_").removeprefix("np.").removeprefix("numpy.")
    if name in ("I", "C") or name.startswith("state["):
        return 1
    is_rowwise = name == "clip" or isinstance(vars(np).get(name), np.ufunc)
    # np.where drops the labels, so they could not be matched later.
    return len(call.args) if name == "where" or (is_rowwise and _reads(call, {"_data"})) else 0


def beside(index: pd.Index | None, in_order: bool) -> Callable[[Any], Any]:
    """What matches a value to rows with this `index`, which may be `in_order` as in the table."""

    def matched(value: Any) -> Any:
        if not isinstance(value, pd.Series | pd.DataFrame):
            if not in_order and isinstance(value, np.ndarray) and value.size > 1:
                raise ValueError(f"an array has no index to match the rows by. {AS_COLUMN}")
            return value
        if index is None:
            raise ValueError(
                f"a network or a table on disk has no index to match a Series by. {AS_COLUMN}"
            )
        try:
            rows = by_row(pd.Series(np.arange(len(value)), value.index), index, "a variable")
        except ValueError as error:
            raise ValueError(f"{error} {AS_COLUMN}") from None
        return value.iloc[rows.to_numpy()]

    return matched


def check_labels(result: object, index: pd.Index) -> None:
    """Refuse a result that is labelled as other rows, as patsy does."""
    values = unboxed(result)
    if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(index):
        raise ValueError(
            f"its index does not match that of the table. {AS_COLUMN} If its values are in the "
            "order of the rows, end with .to_numpy()."
        )
