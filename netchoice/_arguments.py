"""The types of what users pass as arguments."""

from collections.abc import Mapping
from datetime import date, timedelta
from os import PathLike
from typing import IO, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from patsy import EvalEnvironment

from netchoice._types import Array, Scope

#: A time as a user gives it: a number, text, a date or a duration, to suit the network's clock.
TimeLike: TypeAlias = float | str | date | timedelta | np.generic | None


#: A value for each choice or row as a user gives it: a column's name, or the values themselves.
Labels: TypeAlias = str | pd.Series | Array | None


#: A value for each parameter, in order or by name.
Params: TypeAlias = ArrayLike | Mapping[str, float] | pd.Series


#: As for ``t_test``: text such as ``"x = 1"``, a matrix, or a matrix and its values.
LinearConstraints: TypeAlias = str | ArrayLike | tuple[ArrayLike, ArrayLike] | None


#: Where a formula finds a user's variables: so many calls up, or in the given place.
EvalEnv: TypeAlias = int | Scope | EvalEnvironment


PathOrFile: TypeAlias = str | PathLike[str] | IO[bytes]
