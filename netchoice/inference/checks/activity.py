"""Whether random slopes go with how many choices a group makes, which the model rules out.

Let the mean of a slope move with the log of that number. The score of that term is the sum over the
groups of the log times the group's score for the mean, which needs no further fit.
"""

from __future__ import annotations

import numpy as np
from scipy import stats

from netchoice._types import narrowed
from netchoice.families.base import Fit
from netchoice.inference.checks.findings import FEWEST, Finding, skipped
from netchoice.inference.errors.scores import weighted_scores


def slopes_by_activity(fit: Fit) -> Finding:
    """Test each random slope, and report the clearest."""
    data, slopes = fit.data, fit.family.random_slopes(fit.data.spec)
    scores = (fit.warm or fit.family.objective(data)).by_choice(fit.params)[1]
    scores, first, size = weighted_scores(fit, scores[data.counts > 0])
    unit = narrowed(fit.family.units(data), np.ndarray)
    activity = np.log(np.bincount(unit, data.counts)[unit[first]])
    if len(activity) < FEWEST + len(fit.params) or not np.ptp(activity):
        return skipped("There are too few groups, or all made equally many choices.")
    scores = scores * size[:, None]
    # The estimates have already taken up whatever their own scores share with the new term's.
    added, taken = (
        (activity - activity.mean())[:, None] * scores[:, slopes],
        scores[:, fit.is_estimated],
    )
    added = added - taken @ np.linalg.lstsq(taken, added, rcond=None)[0]
    z = added.sum(axis=0) / np.maximum(np.linalg.norm(added, axis=0), 1e-300)
    worst = abs(z).argmax()
    name, way = fit.names[slopes[worst]], "higher" if z[worst] > 0 else "lower"
    return Finding(
        f"The groups that make the most choices have a {way} slope of {name}.",
        f"The model takes slopes to be unrelated to activity. Let {name} interact with a measure "
        "of activity, such as log1p(source_out_degree).",
        min(1.0, 2 * len(slopes) * stats.norm.sf(abs(z[worst]))),
        passed="No slope clearly goes with how many choices a group makes.",
    )
