"""Refuse a new table whose rows would take the values that a fit had for its own rows."""

import numpy as np
import pandas as pd

from netchoice._types import Array
from netchoice.data.base import EDGE, ModelData
from netchoice.data.roles import columns_of
from netchoice.data.tables.outside_rows import values_of
from netchoice.data.tables.table import TableChoices
from netchoice.formula.expression import Expression


def refuse_other_rows(fitted: ModelData, frame: pd.DataFrame) -> None:
    """Raise if a fit has a value from outside for each row, and `frame` holds other rows.

    A new table often has the labels 0, 1, 2 and so on, just as the table of the fit had. Its rows
    would then get the values that belong to the fit's rows.
    """
    expressions = [e for e in fitted.spec.expressions if e.aligns and set(e.columns) <= set(frame)]
    for expression in (e for e in expressions if _has_values_by_row(e, frame)):
        try:
            known = fitted.required(TableChoices, "").given
        except ValueError:
            known = None
        if known is None or _are_other_rows(
            known, frame, [fitted.roles.groups, fitted.roles.chosen]
        ):
            raise ValueError(
                f"The term {expression.code!r} takes a value for each row from outside the table. "
                "These rows have the labels of rows in the fit, but nothing shows them to be the "
                "same rows. Make that value a column of both tables, and fit again."
            )


def _has_values_by_row(expression: Expression, frame: pd.DataFrame) -> bool:
    """Whether a term needs these very rows: it fails on one row fewer, under unknown labels."""
    if all(map(pd.api.types.is_scalar, expression.variables.values())) or len(frame) < 2:
        return False
    some = frame.iloc[1:].set_axis(pd.RangeIndex(-len(frame), -1))
    try:
        return len(values_of(expression, columns_of(some, expression.columns))) != len(some)
    except ValueError:
        # A term that fails on these rows anyway gets its own error.
        values_of(expression, columns_of(frame, expression.columns))
        return True


def _are_other_rows(known: pd.DataFrame, new: pd.DataFrame, keys: list[object]) -> bool:
    """Whether the rows with the same labels differ in what says which row they are.

    A user may change a feature to ask what would happen, but hardly all of several features.
    """
    if not known.index.equals(new.index):
        if not (known.index.is_unique and new.index.is_unique):
            return True
        new = new[new.index.isin(known.index)]
        known = known.loc[new.index]
    shared = [name for name in new if name in known]
    differs = {
        name: not np.array_equal(_comparable(known[name]), _comparable(new[name]))
        for name in shared
    }
    features = [differs[name] for name in shared if name not in (*keys, *EDGE)]
    identities = [differs[name] for name in shared if name in (*keys, *EDGE)]
    return any(identities) or (len(features) > 1 and all(features))


def _comparable(column: pd.Series) -> Array:
    return column.astype(object).where(column.notna(), None).to_numpy()
