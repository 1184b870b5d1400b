"""Preferential attachment with ageing and relevance.

The models are those of Medo, "Statistical validation of high-dimensional models of growing
networks". Each start value follows the unit of age, so that unit does not change a fit.
"""

from typing import NamedTuple

from netchoice._checks import unknown_name
from netchoice.formula.nonlinear import Utility


class Decay(NamedTuple):
    """The `log` of a decay g(age), and the `start` of each of its positive parameters."""

    log: str
    start: dict[str, float | str]


DECAYS = {
    "exponential": Decay("-age / theta", {"theta": "age"}),
    "stretched": Decay("-(age / theta)**beta", {"theta": "age", "beta": 0.7}),
    "lognormal": Decay(
        "-(log((age + shift) / theta) / sigma)**2 / 2", {"shift": "age", "theta": "age", "sigma": 1}
    ),
    "power": Decay("-beta * log1p(age / theta)", {"theta": "age", "beta": 2}),
}


def rand() -> Utility:
    """Random attachment: every candidate has the weight 1."""
    return Utility("0")


def pa() -> Utility:
    """Preferential attachment: the weight is ``degree + A``."""
    return Utility("log(degree + A)", {"A": "degree"}, ["A"])


def pa_h() -> Utility:
    """Each node has an attractiveness of its own: the weight is ``degree + A_j``."""
    return Utility("log(degree + A)", per_node="A")


def pa_hd(decay: str = "stretched") -> Utility:
    """That attractiveness decays: the weight is ``degree + I_j g(age)``. See `pa_rd` for g."""
    log, start = _decay(decay)
    return Utility(f"log(degree + I * exp({log}))", start, list(start), per_node="I")


def pa_r(node_effects: str | None = "gamma") -> Utility:
    """Each node has a relevance that lasts: the weight is ``(degree + A) I_j``."""
    return Utility("log(degree + A)", {"A": "degree"}, ["A"], node_effects=node_effects)


def pa_rd(
    decay: str = "exponential",
    floor: bool = False,
    *,
    node_effects: str | None = "gamma",
    penalty: float = 0.0,
) -> Utility:
    """Preferential attachment with relevance decay: the weight is ``(degree + A) I_j g(age)``.

    Parameters
    ----------
    decay : {"exponential", "stretched", "lognormal", "power"}
        g is ``exp(-age / theta)``, ``exp(-(age / theta)**beta)``,
        ``exp(-(log((age + shift) / theta) / sigma)**2 / 2)`` or ``(1 + age / theta)**-beta``.
    floor : bool
        Old nodes keep some relevance. It is ``I_j (g + floor)`` or, with free effects, the
        paper's ``I_j g + R_inf``, where I has mean 1.
    node_effects : {"gamma", "fixed", "mean-field", None}
        The relevances I: drawn from a gamma distribution; free, as in the paper; free, and
        fitted by its mean-field method; or all 1.
    penalty : float
        With free effects, the paper's omega: the `age_penalty` of `Utility`.

    Examples
    --------
    >>> pa_rd("stretched", floor=True).parameters
    ['A', 'theta', 'beta', 'floor']
    """
    log, start = _decay(decay)
    start = {"A": "degree", **start}
    options = {"node_effects": node_effects, "age_penalty": penalty}
    if not floor:
        relevance = f"- {log.removeprefix('-')}"
    elif node_effects == "fixed":
        relevance, start["R_inf"] = f"+ log(I * exp({log}) + R_inf)", 0.01
        options |= {"per_node": "I", "scaled_with_nodes": "R_inf"}
    else:
        relevance, start["floor"] = f"+ log(exp({log}) + floor)", 0.01
    return Utility(f"log(degree + A) {relevance}", start, list(start), **options)  # type: ignore[arg-type]


def pa_rd_family(decay: str = "stretched", *, penalty: float = 0.0) -> dict[str, Utility]:
    """The six models of the paper's Table II by name, with its free effects.

    `decay` is that of PA-HD and PA-RD, and `penalty` that of PA-RD; see `pa_rd`.
    """
    return {
        "RAND": rand(),
        "PA": pa(),
        "PA-H": pa_h(),
        "PA-HD": pa_hd(decay),
        "PA-R": pa_r("fixed"),
        "PA-RD": pa_rd(decay, floor=True, node_effects="fixed", penalty=penalty),
    }


def _decay(name: str) -> Decay:
    if name not in DECAYS:
        raise unknown_name(name, DECAYS, "decay")
    return DECAYS[name]
