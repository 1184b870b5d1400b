"""How long the bounds of a simulation hold before all are made anew.

That stretch of time is an *epoch*. A long one makes loose bounds, and so wastes proposals. A short
one costs many passes over the nodes. Its length is doubled or halved to keep the two in balance.
"""

import numpy as np

from netchoice._kernel import inline_kernel
from netchoice._types import Array
from netchoice.simulate.weighing import Weigher, forget_past_steps

#: The numbers of an epoch: its end, its length and the most for that; the work that has gone into
#: rejected proposals and into bounds, in rows; whether it must end now; and the utility that the
#: weights are relative to.
END, LENGTH, LONGEST, WASTE, COST, IS_STALE, LEVEL = range(7)
#: Weighing a single row takes about as long as so many rows do in a batch.
SINGLE_ROW = 40.0
#: The first epoch is this share of all the time.
FIRST_SHARE = 1 / 64


def first_epochs(lengths: Array, n_levels: int) -> Array:
    """Return a row for each class, given the `lengths` of time that they will be used for."""
    epochs = np.zeros((len(lengths), LEVEL + n_levels))
    epochs[:, LENGTH], epochs[:, LONGEST], epochs[:, IS_STALE] = lengths * FIRST_SHARE, lengths, 1.0
    return epochs


@inline_kernel
def adapt(weigher: Weigher, p: int, epoch: Array, has_ended: bool) -> None:
    """Mark an epoch as stale if it `has_ended` or wastes too much. `p` reads the step."""
    if epoch[WASTE] > 2 * epoch[COST] + SINGLE_ROW:
        epoch[LENGTH] /= 2
        forget_past_steps(weigher, p)
    elif not has_ended:
        return
    elif epoch[WASTE] < epoch[COST]:
        epoch[LENGTH] = min(2 * epoch[LENGTH], epoch[LONGEST])
    epoch[WASTE], epoch[COST], epoch[IS_STALE] = 0.0, 0.0, 1.0
