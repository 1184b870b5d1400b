"""Preferential attachment with ageing and relevance.

The models are those of Medo, "Statistical validation of high-dimensional models of growing
networks". Each start value follows the unit of age, so that unit does not change a fit.
"""

from typing import NamedTuple

from netchoice._checks import unknown_name
from netchoice._types import State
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


def pa_h(node_effects: str = "fixed") -> Utility:
    """Each node has an attractiveness of its own: the weight is ``degree + A_j``."""
    return Utility("log(degree + A)", per_node="A", node_effects=node_effects)


def pa_hd(decay: str = "stretched", *, node_effects: str = "fixed") -> Utility:
    """That attractiveness decays: the weight is ``degree + I_j g(age)``. See `pa_rd` for g."""
    log, start = _decay(decay)
    expression = f"log(degree + I * exp({log}))"
    return Utility(expression, start, list(start), per_node="I", node_effects=node_effects)


def pa_r(node_effects: str | None = "gamma") -> Utility:
    """Each node has a relevance that lasts: the weight is ``(degree + A) I_j``."""
    return Utility("log(degree + A)", {"A": "degree"}, ["A"], node_effects=node_effects)


def pa_rd(
    decay: str = "exponential",
    floor: bool | str = False,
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
    floor : bool or "outside"
        Old nodes keep some relevance. ``"outside"`` is the paper's ``I_j g + R_inf``, where I has
        mean 1. True is that with free effects, and otherwise ``I_j (g + floor)``.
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
    options: State = {"node_effects": node_effects, "age_penalty": penalty}
    # Where every relevance is 1, the two floors are one.
    floor = bool(floor) if node_effects is None else floor
    if not floor:
        relevance = f"- {log.removeprefix('-')}"
    elif floor not in (True, "outside"):
        raise ValueError(f"floor= must be True, False or 'outside', not {floor!r}.")
    elif floor == "outside" or node_effects == "fixed":
        relevance, start["R_inf"] = f"+ log(I * exp({log}) + R_inf)", 0.01
        options |= {"per_node": "I", "scaled_with_nodes": "R_inf"}
    else:
        relevance, start["floor"] = f"+ log(exp({log}) + floor)", 0.01
    return Utility(f"log(degree + A) {relevance}", start, list(start), **options)


def pa_rd_family(
    decay: str = "stretched", *, node_effects: str | None = None, penalty: float = 0.0
) -> dict[str, Utility]:
    """The six models of the paper's Table II by name.

    Parameters
    ----------
    decay : str
        That of PA-HD and PA-RD; see `pa_rd`.
    node_effects : {"gamma", "fixed"}, optional
        Those of the four models that have them. ``"fixed"`` is the paper's estimator. The default
        is ``"gamma"``, unless there is a `penalty`.
    penalty : float
        The age penalty of PA-RD, with free effects.
    """
    kind = node_effects or ("fixed" if penalty else "gamma")
    if kind not in ("gamma", "fixed"):
        raise ValueError(f"node_effects= must be 'gamma' or 'fixed', not {kind!r}.")
    return {
        "RAND": rand(),
        "PA": pa(),
        "PA-H": pa_h(kind),
        "PA-HD": pa_hd(decay, node_effects=kind),
        "PA-R": pa_r(kind),
        "PA-RD": pa_rd(decay, floor="outside", node_effects=kind, penalty=penalty),
    }


def _decay(name: str) -> Decay:
    if name not in DECAYS:
        raise unknown_name(name, DECAYS, "decay")
    return DECAYS[name]
