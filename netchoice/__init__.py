"""Why a network grew the way it did: each edge as a discrete choice, for statsmodels."""

from netchoice.choices.sampling import Stratified
from netchoice.choices.table import build_choices
from netchoice.features.definitions import register_feature
from netchoice.models.base import BoundaryWarning
from netchoice.models.conditional_logit import ConditionalLogit
from netchoice.models.network_data import DenseRoadWarning
from netchoice.models.results import ChoiceResults
from netchoice.network import TemporalNetwork, read_network

__all__ = [
    "BoundaryWarning",
    "ChoiceResults",
    "ConditionalLogit",
    "DenseRoadWarning",
    "Stratified",
    "TemporalNetwork",
    "build_choices",
    "read_network",
    "register_feature",
]
