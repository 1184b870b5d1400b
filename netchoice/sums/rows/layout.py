"""Risk sets as plain arrays, with a row for each candidate."""

from typing import NamedTuple

from netchoice._types import Array


class Rows(NamedTuple):
    """Set s is the cells ``begin[s]`` to ``begin[s + 1]``; `node` is each one's candidate."""

    begin: Array
    node: Array
