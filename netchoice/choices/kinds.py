"""The candidate sets that go with each kind of choice."""

from netchoice.choices.pairs.sets import PairSets
from netchoice.choices.removals import TieSets
from netchoice.choices.sets import ChoiceSets

SETS: dict[str, type[ChoiceSets]] = {
    "target": ChoiceSets,
    "source": ChoiceSets,
    "member": ChoiceSets,
    "removal": TieSets,
    "pair": PairSets,
}
