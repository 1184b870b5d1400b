"""A sketch of which nodes compete, to precondition the search for their fitnesses.

When nodes compete only with those of their own time, fitness can drift slowly along the order of
arrival at almost no cost. Conjugate gradients are slow to find such directions, and a few choice
sets are enough to show them.
"""

import numpy as np

from netchoice._types import Array, narrowed
from netchoice.likelihood.logit import Point
from netchoice.likelihood.softmax import Softmax
from netchoice.sums.blocks import ChoicePart
from netchoice.sums.parts import Parts
from netchoice.sums.rows.risk_sets import RowRiskSets

#: The sketch has up to this many choice sets, and up to this many sets times nodes.
MOST_SETS, MOST_ROWS = 300, 1_000_000


def sketch(
    parts: Parts[ChoicePart],
    n_choices: int,
    point: Point,
    level: Array,
    exposure: Array,
    diagonal: Array,
) -> Array:
    """Rows V for which I + V'V is near the inverse of K, once K is scaled to a unit `diagonal`."""
    stride = -(-n_choices // int(np.clip(MOST_ROWS // len(level), 1, MOST_SETS)))
    sampled = np.vstack(list(parts.map(_probabilities, point, stride, len(level)))) * level
    # Scaled to each node's true expected count, the sample has no singular value above 1.
    with np.errstate(all="ignore"):
        scaled = np.nan_to_num(sampled * (exposure * level / sampled.sum(axis=0)), posinf=0)
        share = np.minimum(sampled.sum(axis=1), 1) / scaled.sum(axis=1)
        scaled = np.nan_to_num(scaled * np.sqrt(share)[:, None] / np.sqrt(diagonal), posinf=0)
    values, vectors = np.linalg.eigh(scaled @ scaled.T)
    values, vectors = values[values > 0.05], vectors[:, values > 0.05]
    return (vectors / np.sqrt(np.maximum(1 - values, 1e-3))).T @ scaled


def _probabilities(part: ChoicePart, point: Point, stride: int, n_nodes: int) -> Array:
    """By sampled set and node, the probability for each unit of its factor. A table gives none."""
    whole, tables = part.blocks[0], [np.empty((0, n_nodes))]
    sample = whole.choices[whole.choices % stride == 0]
    if "sketch" not in part.memo:
        part.memo["sketch"] = list(whole.as_rows(sample)) if whole.as_rows and len(sample) else []
    for block in part.memo["sketch"]:
        softmax = Softmax(block, point.params, block.terms(point.params), point.factors)
        rows = narrowed(block.risk_sets, RowRiskSets)
        with np.errstate(all="ignore"):
            p = softmax.row_weights[-1] * rows.by_row(1 / softmax.total)
        tables.append(rows.by_set_and_node(p, n_nodes))
    return np.vstack(tables)
