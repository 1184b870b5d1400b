"""Two spellings of one level in a long table, which would silently become two groups."""

import re

import pandas as pd

from netchoice.formula.specification import Specification
from netchoice.network.spellings import SLIGHTLY, nearly_alike, twin_levels

ADVICE = (
    f"differ only in {SLIGHTLY}. Spell them alike or, if they do differ, list all the levels, as "
    "in C(x, levels=[...])."
)


def refuse_twin_levels(spec: Specification) -> None:
    """Check the levels that the terms have learnt, unless a term lists them itself."""
    for process in spec.processes:
        for code, factor in process.utility.factors.items():
            labels = [level for level in factor.levels or () if isinstance(level, str)]
            if "levels=" not in code and (twins := nearly_alike(labels)):
                raise ValueError(f"{twins[0]!r} and {twins[1]!r} in the term {code!r} {ADVICE}")


def refuse_twins_compared(spec: Specification, frame: pd.DataFrame) -> None:
    """Check the columns in a term such as ``I(mode == 'Bus')``, unless it cleans their text."""
    for expression in spec.expressions:
        if re.search(r"[=!]=|isin\(", expression.code) and ".str." not in expression.code:
            for name in expression.columns:
                if twins := twin_levels(frame[name]):
                    raise ValueError(f"{twins} in column {name!r} {ADVICE}")
