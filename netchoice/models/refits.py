"""What the methods that go back to a fit's data have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from netchoice._types import Array

if TYPE_CHECKING:
    from netchoice.models.base import ChoiceModel
    from netchoice.models.results import ChoiceResults


def has_data(model: ChoiceModel) -> bool:
    """Whether the model still has its choices, or can build them again."""
    return bool({"choices", "_rebuild"} & set(vars(model)))


def warm_start(fit: ChoiceResults) -> Array:
    """The estimates as start values. A search could not come back from those at a limit."""
    regular = fit.solution.estimate.regular[: len(fit.status)]
    if regular.all():
        return fit.finite_params.copy()
    return np.where(regular, fit.finite_params, fit.model._first_start())
