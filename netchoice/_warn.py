"""Warn at the user's own line, however deep in the package the cause lies."""

import sys
import traceback
import warnings
from itertools import takewhile


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """`warnings.warn`, from the first caller outside netchoice."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = takewhile(lambda f: f.f_globals.get("__name__", "").startswith("netchoice."), frames)
    warnings.warn(message, category, stacklevel=1 + sum(1 for _ in inside))
