"""The candidate sets that go with each kind of choice."""

from netchoice.choices.pairs import PairSets
from netchoice.choices.sets import ChoiceSets
from netchoice.choices.ties import TieSets

SETS: dict[str, type[ChoiceSets]] = {
    "target": ChoiceSets,
    "source": ChoiceSets,
    "removal": TieSets,
    "pair": PairSets,
}
