"""Arrays, frames and the like as plain values, which every version of every library can read.

Plain are None, bool, int, float, str, bytes, lists, and tuples whose first item names their
kind. Saved fits hold these, so a kind can be added but never changed.
"""

from __future__ import annotations

import builtins
import importlib
import io
import pickle
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import pandas as pd

_PYTHON = list(sys.version_info[:2])

#: Saved fits name some of our functions by their module. These modules have moved since.
MOVED = {
    "netchoice.utility": "netchoice.formula",
    "netchoice.network.read": "netchoice.network",
    "netchoice.analysis": "netchoice.report",
    "netchoice.choices.sampling": "netchoice.data.tables.sampling",
}


def to_plain(value: Any) -> object:
    """`value` in plain values."""
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    if isinstance(value, Unavailable):
        return value.plain
    if value is pd.NA or value is pd.NaT:
        return ("missing", value is pd.NaT)
    if isinstance(value, datetime | np.datetime64 | timedelta | np.timedelta64):
        return ("item", to_plain(pd.Index([value])))
    if type(value) in (date, time, Decimal):
        return (type(value).__name__.lower(), str(value))
    if isinstance(value, pd.Period):
        return ("period", value.ordinal, value.freqstr)
    if isinstance(value, np.generic) and not isinstance(value, np.longdouble):
        return value.item()
    if type(value) is list:
        return [to_plain(item) for item in value]
    if type(value) in (tuple, set, frozenset):
        return (type(value).__name__, [to_plain(item) for item in value])
    if type(value) is dict:
        return ("dict", [[to_plain(key), to_plain(item)] for key, item in value.items()])
    if isinstance(value, np.ndarray | np.longdouble):
        array = np.asarray(value)
        array = array.astype(np.float64) if array.dtype == np.longdouble else array
        if array.dtype == object:
            return ("objects", list(array.shape), to_plain(array.ravel().tolist()))
        return ("array", array.dtype.str, list(array.shape), array.tobytes())
    if isinstance(value, pd.Interval):
        return ("interval", to_plain(value.left), to_plain(value.right), value.closed)
    if isinstance(value, pd.Index):
        names = to_plain(list(value.names))
        return ("index", names, [_column(value.get_level_values(i)) for i in range(value.nlevels)])
    if isinstance(value, pd.Series):
        return ("series", to_plain(value.name), to_plain(value.index), _column(value))
    if isinstance(value, pd.DataFrame):
        columns = [[to_plain(name), _column(column)] for name, column in value.items()]
        return ("frame", to_plain(value.index), columns, to_plain(dict(value.attrs)))
    if isinstance(value, ModuleType):
        return ("module", value.__name__)
    return _code(value)


def _column(column: pd.Series | pd.Index) -> object:
    dtype = column.dtype
    if isinstance(dtype, pd.SparseDtype):
        return _column(pd.Series(np.asarray(column)))
    if isinstance(dtype, pd.CategoricalDtype):
        return (
            "categorical",
            to_plain(column.array.codes),
            to_plain(dtype.categories),
            dtype.ordered,
        )
    if isinstance(dtype, pd.DatetimeTZDtype):
        zone = getattr(dtype.tz, "key", None) or getattr(dtype.tz, "zone", None)
        if zone is None:
            offset = dtype.tz.utcoffset(None)
            zone = _code(dtype.tz) if offset is None else int(offset.total_seconds()) or "UTC"
        return ("zoned", to_plain(column.array.tz_convert(None).to_numpy()), zone)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return to_plain(column.to_numpy())
    if isinstance(dtype, pd.StringDtype):
        codes, labels = pd.factorize(column)
        return ("text", to_plain(codes), labels.tolist())
    return ("column", str(dtype), to_plain(column.to_numpy(object)))


def _code(value: Any) -> object:
    """A user's function, or anything else that is not plain, for the same version of Python."""
    import cloudpickle

    name = getattr(value, "__name__", type(value).__name__)
    try:
        by_name = pickle.dumps(value, 4)
    except Exception:
        by_name = b"__main__"
    if b"__main__" not in by_name:
        return ("code", name, None, by_name)
    return ("code", name, _PYTHON, cloudpickle.dumps(value, 4))


def from_plain(plain: Any) -> Any:
    """The inverse of `to_plain`."""
    if isinstance(plain, list):
        return [from_plain(item) for item in plain]
    if not isinstance(plain, tuple):
        return plain
    match plain:
        case ("missing", is_time):
            return pd.NaT if is_time else pd.NA
        case ("item", index):
            return from_plain(index)[0]
        case ("date", text):
            return date.fromisoformat(text)
        case ("time", text):
            return time.fromisoformat(text)
        case ("decimal", text):
            return Decimal(text)
        case ("period", ordinal, frequency):
            return pd.Period(ordinal=ordinal, freq=frequency)
        case ("tuple" | "set" | "frozenset" | "dict" as kind, items):
            return getattr(builtins, kind)(from_plain(items))
        case ("objects", shape, items):
            return np.fromiter(from_plain(items), object, len(items)).reshape(shape)
        case ("array", dtype, shape, content):
            return np.frombuffer(content, dtype).reshape(shape).copy()
        case ("interval", left, right, closed):
            return pd.Interval(from_plain(left), from_plain(right), closed)
        case ("index", names, [level]):
            return pd.Index(from_plain(level), name=from_plain(names)[0], tupleize_cols=False)
        case ("index", names, levels):
            return pd.MultiIndex.from_arrays(from_plain(levels), names=from_plain(names))
        case ("series", name, index, column):
            return pd.Series(from_plain(column), name=from_plain(name)).set_axis(from_plain(index))
        case ("frame", index, columns, attrs):
            labels = from_plain(index)
            frame = pd.DataFrame(dict(from_plain(columns)), range(len(labels))).set_axis(labels)
            frame.attrs = from_plain(attrs)
            return frame
        case ("categorical", codes, categories, ordered):
            return pd.Categorical.from_codes(from_plain(codes), from_plain(categories), ordered)
        case ("zoned", utc, zone):
            return pd.DatetimeIndex(from_plain(utc), tz="UTC").tz_convert(from_plain(zone)).array
        case ("text", codes, labels):
            return pd.Series(np.array([*labels, np.nan], object)[from_plain(codes)])
        case ("column", dtype, items):
            column = pd.Series(from_plain(items), dtype=object)
            return column.infer_objects() if "pyarrow" in dtype else column.astype(dtype)
    return _revived(plain)


def _revived(plain: Any) -> Any:
    # Whatever goes wrong with the user's code, the estimates must still open.
    try:
        if plain[0] == "module":
            return importlib.import_module(_moved(plain[1]))
        if plain[2] in (None, _PYTHON):
            return _CodeReader(io.BytesIO(plain[3])).load()
    except Exception:
        pass
    return Unavailable(plain)


def _moved(module: str) -> str:
    return next((module.replace(a, b, 1) for a, b in MOVED.items() if module.startswith(a)), module)


class _CodeReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> object:
        return super().find_class(_moved(module), name)


class Unavailable:
    """Stands for a function or module of a saved fit that cannot be had in this process."""

    def __init__(self, plain: Any) -> None:
        self.plain = plain

    def __getattr__(self, name: str) -> Unavailable:
        """The functions of a missing module are missing too."""
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise ValueError(
            f"The saved fit needs {self.plain[1]!r}, which cannot be loaded here. Define it, and "
            "pass it under its name in the formula: netchoice.load(path, scope={...})."
        )
