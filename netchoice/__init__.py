"""Why a network grew the way it did: each edge as a discrete choice, for statsmodels."""

from netchoice.choices.sampling import Stratified
from netchoice.choices.table import build_choices
from netchoice.features.definitions import register_feature
from netchoice.models.base import BoundaryWarning
from netchoice.models.conditional_logit import ConditionalLogit
from netchoice.models.mixture_logit import MixtureLogit
from netchoice.models.network_data import DenseRoadWarning
from netchoice.models.results import ChoiceResults
from netchoice.models.storage import load
from netchoice.network import TemporalNetwork, read_network
from netchoice.utility.nonlinear import Utility
from netchoice.utility.process import Process

__all__ = [
    "BoundaryWarning",
    "ChoiceResults",
    "ConditionalLogit",
    "DenseRoadWarning",
    "MixtureLogit",
    "Process",
    "Stratified",
    "TemporalNetwork",
    "Utility",
    "build_choices",
    "load",
    "read_network",
    "register_feature",
]


def _restore(record: dict[str, object]) -> object:
    """Saved fits name this function, so it must keep its name and place for ever."""
    from netchoice.models.storage import restore

    return restore(record)
