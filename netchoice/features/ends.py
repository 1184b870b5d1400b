"""Features for choices that have no chooser: of the node that acts, and of a pair."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from netchoice._types import Columns
from netchoice.features.catalogue import Catalogue
from netchoice.features.definitions import Feature
from netchoice.features.statistics import NodeStatistic, Walk

#: In a row of a pair, the column of a node feature at the other end starts with this.
OTHER_END = "other end: "


def features_for(catalogue: Catalogue, names: list[str]) -> dict[str, Feature]:
    """The features `names`, if the network's kind of choice has them.

    In a row of a pair, a node feature describes the target, and comes with one more for the
    other end.
    """
    choice = catalogue.network.choice
    features = {name: catalogue.define(name) for name in names}
    for name, feature in list(features.items()) if choice in ("source", "pair") else []:
        of_chooser = {s.chooser for s in feature.statistics if isinstance(s, NodeStatistic)}
        walks = any(isinstance(s, Walk) for s in feature.statistics)
        if choice == "source" and (walks or True in of_chooser):
            raise ValueError(
                f"{name!r} needs a chooser and a candidate, and choice='source' has only the "
                "node that acts. Use its own features, such as out_degree or since_sent."
            )
        if choice != "pair":
            continue
        if name.strip().startswith("rank_recency"):
            raise ValueError(f"{name!r} is a chooser's ranking, and choice='pair' has no chooser.")
        if of_chooser == {True}:
            raise ValueError(
                f"{name!r} describes a chooser, and choice='pair' has none. A node's own "
                "feature, such as degree, is summed over the two ends."
            )
        if of_chooser == {False}:
            features[OTHER_END + name] = _mirrored(feature)
        elif of_chooser and name in catalogue.registered:
            features[name] = Feature(partial(_symmetric, name), (feature, _mirrored(feature)))
    return features


def _mirrored(need: Any) -> Any:
    """A feature or statistic with the two ends in each other's place."""
    if isinstance(need, Feature):
        return replace(need, needs=tuple(map(_mirrored, need.needs)))
    return replace(need, chooser=not need.chooser) if isinstance(need, NodeStatistic) else need


def _symmetric(name: str, one_way: Any, other_way: Any) -> Any:
    same = partial(np.allclose, atol=0, equal_nan=True)
    if not (same if one_way.dtype.kind == "f" else np.array_equal)(one_way, other_way):
        raise ValueError(
            f"The feature {name!r} changes when the two ends swap places, so it is not defined "
            "for choice='pair'."
        )
    return one_way


def from_other_end(frame: Columns, columns: Iterable[str]) -> Columns | None:
    """Rows of pairs with their ends swapped, if that changes any of `columns`."""
    if not any(f"{OTHER_END}{name}" in frame for name in columns):
        return None
    return {name: frame.get(f"{OTHER_END}{name}", values) for name, values in frame.items()}
