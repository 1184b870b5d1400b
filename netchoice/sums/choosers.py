"""What a formula can tell of a chooser and the time of its choice.

``log_degree:C(time.dt.year)`` reads the time, but sees only its year. So all the choices of a year
see the same strangers, and can share their sums.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from netchoice._patsy import unboxed
from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.expression import Expression


def what_terms_see(
    evaluator: FeatureEvaluator, raw: Array, terms: list[Expression], only_in_terms: Collection[str]
) -> Array:
    """Return rows of numbers that are equal for two choices if all their terms are.

    `raw` has the statistics ``of_chooser`` of each choice. The features `only_in_terms` are read by
    nothing but the `terms`.
    """
    of_chooser = [term for term in terms if evaluator.reads_only_chooser(term)]
    hidden = {name for term in of_chooser for name in term.columns} & set(only_in_terms)
    hidden -= {name for term in terms if term not in of_chooser for name in term.columns}
    if not hidden:
        return raw
    features, seen = evaluator.features, evaluator.as_seen(evaluator.of_chooser, raw)
    shown = {s for name in features.keys() - hidden for s in features[name].statistics}
    rows = [row for row, s in zip(raw, evaluator.of_chooser, strict=True) if s in shown]
    for term in (term for term in of_chooser if hidden & set(term.columns)):
        values = unboxed(term({name: features[name].evaluate(seen) for name in term.columns}))
        if np.shape(values)[:1] != raw.shape[1:]:
            # Such a term is refused later, with its reason.
            return raw
        rows += [pd.factorize(column)[0] for _, column in pd.DataFrame(values).items()]
    return np.array(rows)
