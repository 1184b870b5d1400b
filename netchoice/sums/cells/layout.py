"""Risk sets as plain arrays, with a row for each *cell*: one combination of feature values.

N[s, c], the number of candidates of set s in cell c, is all that a likelihood needs to know. These
arrays record N in space close to the number of edges, however many candidates there are.

Say that nodes 0, 1 and 2 have the degrees 0, 0 and 1, and that node 1 gains a link at moment 4 of
9. The cells are "degree 0" and "degree 1". Node 1 has the spells [0, 4) in the first and [4, 9) in
the second, and the other nodes have one spell each. When node 0 chooses, its set is all the spells
that cover that moment, with a correction of -1 in "degree 0", since it cannot choose itself.
"""

from typing import NamedTuple

from netchoice._types import Array


class Spells(NamedTuple):
    """To a stranger, `node` lies in `cell` from moment `start` until `stop`.

    With a clock, `origin` is the time from which the node's age runs; otherwise it is empty.
    So is `node`, where nothing needs it.
    """

    node: Array
    start: Array
    stop: Array
    cell: Array
    origin: Array


class Corrections(NamedTuple):
    """Entries ``begin[s]`` to ``begin[s + 1]`` change set s by `count` candidates in `cell`.

    A negative count takes out those who are excluded. A positive one moves those who are no
    strangers to the chooser into `cell`, out of its parent. `node` is empty if the entries of a
    cell are merged, and `age` is empty without a clock.
    """

    begin: Array
    cell: Array
    count: Array  # type: ignore[assignment]
    node: Array
    age: Array


class CellLayout(NamedTuple):
    """Set s is the spells that cover ``moment[s]``, plus its corrections.

    `time` is the time of each moment. Cell c spans the ages ``low[c]`` to ``high[c]``, and
    stands for `n_knots` rows of features, one for each knot in that panel. The last cells are
    not those of strangers: `parent` gives, for each, the cell in which a stranger would see it.
    `chooser` is that of each set.
    """

    spells: Spells
    corrections: Corrections
    moment: Array
    time: Array
    low: Array
    high: Array
    n_knots: int
    parent: Array
    chooser: Array
