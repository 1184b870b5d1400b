"""The family that each value of ``node_effects=`` stands for."""

from netchoice.families.base import Family
from netchoice.families.free import FreeFamily, MeanFieldFamily
from netchoice.families.gamma import GammaFamily
from netchoice.families.plain import PlainFamily

KINDS: dict[str | None, Family] = {
    None: PlainFamily(),
    "gamma": GammaFamily(),
    "gamma-adjusted": GammaFamily(adjust=True),
    "gamma-profile": GammaFamily(adjust=False),
    "fixed": FreeFamily(),
    "mean-field": MeanFieldFamily(),
}


def logit_family(node_effects: str | None) -> Family:
    """The conditional logit with these node effects, or with none."""
    if node_effects not in KINDS:
        raise ValueError(
            f"node_effects= must be 'gamma' or 'fixed', not {node_effects!r}. There are also "
            "'gamma-adjusted', 'gamma-profile' and 'mean-field'."
        )
    return KINDS[node_effects]


def rate_family(node_effects: str | None) -> Family:
    """The rate with these node effects, or with none."""
    if node_effects not in (None, "gamma", "fixed"):
        raise ValueError(
            f"For a rate, node_effects= can be 'gamma' or 'fixed', not {node_effects!r}."
        )
    return KINDS[node_effects]
