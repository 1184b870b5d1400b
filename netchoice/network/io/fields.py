"""Give the text columns of a file their types."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd

from netchoice.network.clock import MISSING
from netchoice.network.columns import first_row, quoted
from netchoice.network.ids import INTEGER
from netchoice.network.io.delimited import SPREADSHEET_ERROR
from netchoice.network.questions import Question

# Integers that passed through floats on their way to the file are spelled 7.0 or, by R, 1e+05.
WHOLE_ID = re.compile(rf"{INTEGER.pattern}|(?:0|-?[1-9]\d{{0,14}})[.,]0|[1-9][eE]\+(?:0\d|1[0-4])")
EXPONENT = re.compile(r"\d[.,](\d+)[eE]\+(\d\d)")
MAY_BE_DAMAGED = re.compile(f"{EXPONENT.pattern}|{SPREADSHEET_ERROR}")

CURRENCIES = "$€£¥"

#: A float keeps so many digits.
FLOAT_DIGITS = 15


def as_ids(column: pd.Series) -> pd.Series:
    """Return ids as integers if all of them are, and otherwise as text."""
    if column.dtype != object:
        return column
    codes, values = pd.factorize(column)
    for code, value in enumerate(values.tolist()):
        if MAY_BE_DAMAGED.fullmatch(value) and not _is_whole(value):
            row = first_row(column.index, codes == code)
            raise ValueError(
                f"The id {value!r} in column {column.name!r}, {row}, "
                "was rounded or lost by the program that saved it. Save the ids in full."
            )
    if not all(_is_whole(value) or value.lower() in MISSING for value in values):
        return column
    numbers = [v if v.lower() in MISSING else int(Decimal(v.replace(",", "."))) for v in values]
    ids = pd.Series(numbers, dtype=object)
    ids = ids.map(str) if any(isinstance(node, str) for node in numbers) else ids.infer_objects()
    return pd.Series(ids.to_numpy()[codes], index=column.index, name=column.name)


def _is_whole(text: str) -> bool:
    """Whether this spells an integer with all its digits, as numpy's 1.300000e+01 does too."""
    if match := EXPONENT.fullmatch(text):
        decimals, exponent = match[1], int(match[2])
        return len(decimals.rstrip("0")) <= exponent <= min(len(decimals), FLOAT_DIGITS - 1)
    return bool(WHOLE_ID.fullmatch(text))


def as_values(column: pd.Series, separator: str, decimal: str | None) -> pd.Series:
    """Return a column as numbers or booleans if all of it is, and otherwise as text."""
    if column.dtype != object:
        return column
    codes, values = pd.factorize(column)
    values = [
        value if value.isascii() else value.translate(FULL_WIDTH) for value in values.tolist()
    ]
    # Amounts in several currencies are no numbers of one scale.
    if len(signs := set(CURRENCIES).intersection("".join(values))) == 1:
        sign = re.compile(rf"(?<![\d.,]){(mark := re.escape(signs.pop()))}\s?|\s?{mark}$")
        values = [sign.sub("", value, 1) or value for value in values]
    given = [value for value in values if value.lower() not in MISSING]
    if given and {value.lower() for value in given} <= {"true", "false"}:
        return column.str.lower().map({"true": True, "false": False})
    marks = [m for m in decimal or ".," if all(map(NUMBER[m].fullmatch, given))]
    if not marks:
        return column.where(column != "").infer_objects()
    if len(marks) == 2:
        # Files with semicolons come from where 1.234 may be a thousand.
        for value in given:
            if "," in value or ("." in value and separator == ";"):
                raise Question(
                    f"{value!r} in column {column.name!r} may have a decimal mark or a thousands "
                    "separator. Set decimal='.' or decimal=','.",
                    decimal="," if separator == ";" else ".",
                )
    plain = str.maketrans({**dict.fromkeys(".," + GROUPING), marks[0]: ".", "\N{MINUS SIGN}": "-"})
    text = [None if value.lower() in MISSING else value.translate(plain) for value in values]
    if all(value is None or value.lstrip("+-").isdigit() for value in text):
        whole = [None if value is None else int(value) for value in text]
        largest = max((abs(value) for value in whole if value), default=0)
        if largest < 2**63 and (largest > 2**53 or None not in whole):
            numbers = pd.Series(whole, dtype="Int64" if None in whole else np.int64)
            return numbers.take(codes).set_axis(column.index)
        if largest >= 2**63:
            return column.where(column != "")
    return pd.Series(np.array(text, dtype=float)[codes], index=column.index)


def _number(point: str, comma: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{comma}{GROUPING}]\d{{3}})+"
    digits = rf"(?:{whole})(?:[{point}]\d*)?|[{point}]\d+"
    return re.compile(rf"[-+\N{{MINUS SIGN}}]?(?:(?:{digits})(?:[eE][+-]?\d+)?|[Ii]nf)", re.ASCII)


def odd_cell(column: pd.Series) -> str | None:
    """What keeps a column of text from being one of numbers, if four in five have a number."""
    cells = column.dropna().astype(str)
    number = re.compile("|".join(pattern.pattern for pattern in NUMBER.values()), re.ASCII)
    if (
        not len(cells)
        or np.mean([bool(number.fullmatch(cell.strip("%$€£ "))) for cell in cells[:1000].tolist()])
        < 0.8
    ):
        return None
    rows = (row for row, cell in cells.items() if not number.fullmatch(cell))
    return next((f"{quoted(cells[row])} in row {row}" for row in rows), None)


FULL_WIDTH = {ord(mark) + 0xFEE0: mark for mark in "0123456789+-.,"}
GROUPING = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
