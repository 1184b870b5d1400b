"""The parameters of a process, and start values that follow the units of the data."""

from __future__ import annotations

import numpy as np

from netchoice._types import Array
from netchoice.formula.nonlinear import Nonlinear
from netchoice.likelihood.logit import Logit, Point
from netchoice.likelihood.parts import Part
from netchoice.models.choice_data import ChoiceData
from netchoice.optimize.estimate import Parameterization

#: Random starts that are looked at, and the number of all starts that are followed.
N_DRAWN, N_FOLLOWED = 8, 3


def space_of(data: ChoiceData, which: int) -> Parameterization:
    """The parameters of process number `which`."""
    utility, scale = data.processes[which].utility, data.scale[which]
    k = len(utility.names)
    if not isinstance(utility, Nonlinear):
        return Parameterization(utility.names, np.zeros(k, bool), np.ones(k, bool), scale)
    n_own = len(utility.parameters)
    positive = np.array([name in utility.spec.positive for name in utility.names], bool)
    own = np.full(n_own, 2.0)
    if not positive[:n_own].all():
        point = Point(first_start(data, which), process=which)
        slopes = np.max(list(data.parts.map(_slopes, point)), axis=0)[:n_own]
        own = np.where(positive[:n_own] | ~(slopes > 0) | np.isinf(slopes), own, slopes)
    linear = np.arange(k) >= n_own
    return Parameterization(
        utility.names, positive, linear, np.append(own, scale[len(utility.inputs) :])
    )


def first_start(data: ChoiceData, which: int) -> Array:
    """The start that the utility states; where it states none, the best of the data's scales."""
    utility = data.processes[which].utility
    start = np.zeros(len(utility.names))
    if not isinstance(utility, Nonlinear):
        return start
    typical = {n: t or 1.0 for n, t in zip(utility.inputs, data.typical[which], strict=False)}
    stated = [utility.spec.start.get(name) for name in utility.parameters]
    start[: len(stated)] = [
        typical[s] if isinstance(s, str) else 1 if s is None else s for s in stated
    ]
    scales = [1.0, *typical.values(), *(1 / value for value in typical.values())]
    likelihood = Logit(data.parts, len(data.size), data.frequency, which)
    for a in [a for a, value in enumerate(stated) if value is None] * 2:
        signs = [1] if utility.parameters[a] in utility.spec.positive else [1, -1, 0.1, -0.1]
        trials = [np.where(np.arange(len(start)) == a, s * x, start) for x in scales for s in signs]
        start = max(trials, key=lambda trial: _value(likelihood, trial))
    return start


def starts_of(data: ChoiceData, likelihood: Logit) -> list[Array]:
    """`first_start` and, against local optima, the most likely of some seeded draws around it."""
    which = likelihood.process
    start, utility = first_start(data, which), data.processes[which].utility
    if not isinstance(utility, Nonlinear):
        return [start]
    for found in data.parts.map(_not_finite, Point(start, process=which)):
        if found is not None:
            named = zip(
                [*utility.parameters, *utility.inputs],
                [*start[: len(utility.parameters)], *found],
                strict=True,
            )
            raise ValueError(
                f"The utility {utility.spec.expression!r} is not finite at the start, where "
                f"{', '.join(f'{name} = {value:g}' for name, value in named)}. Change start=, "
                "or the expression: a degree or an age can be 0."
            )
    n_drawn = N_DRAWN if utility.parameters else 0
    drawn = start * np.exp(np.random.default_rng(0).normal(size=(n_drawn, len(start))))
    values = np.array([_value(likelihood, point) for point in drawn])
    best = np.argsort(-values)[: N_FOLLOWED - 1]
    return [start, *drawn[best[np.isfinite(values[best])]]]


def _value(likelihood: Logit, params: Array) -> float:
    value = likelihood.value(params)
    return value if np.isfinite(value) else -np.inf


def _slopes(part: Part, point: Point) -> Array:
    """How much the utility of the chosen differs in each parameter."""
    slopes = np.zeros(len(point.params))
    for block in part.blocks:
        if block.process == point.process and len(block.chosen):
            for component in block.terms(point.params):
                with np.errstate(invalid="ignore"):
                    slopes = np.fmax(slopes, np.ptp(component.gradient[:, block.chosen], axis=1))
    return slopes


def _not_finite(part: Part, point: Point) -> Array | None:
    """The inputs of a candidate whose utility is not finite, if there is one."""
    for block in part.blocks:
        if block.process == point.process:
            with np.errstate(invalid="ignore"):
                utility = np.logaddexp.reduce([c.utility for c in block.terms(point.params)])
            bad = ~np.isfinite(utility) & (block.terms.offset > -np.inf)
            if bad.any():
                return block.terms.inputs[:, bad.argmax()]  # type: ignore[attr-defined]
    return None
