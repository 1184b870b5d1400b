"""The choices among the pairs of a network."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from netchoice._parallel import run_in_order
from netchoice._types import Array, Columns
from netchoice._warn import warn
from netchoice.choices.pairs.sets import PairSets
from netchoice.data import learning
from netchoice.data.base import ChoiceData
from netchoice.data.blocks import NotSmooth
from netchoice.data.cluster import make_parts
from netchoice.data.network import LONG_FIT, DenseRoadWarning, NetworkData
from netchoice.data.roads.batched import BatchedParts
from netchoice.data.roads.costs import Job, Listed
from netchoice.data.roads.factored import FactoredParts, Split, occasions_of
from netchoice.features.catalogue import Catalogue
from netchoice.features.ends import is_undirected_pair, refuse_one_way
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.expression import Expression
from netchoice.formula.specification import Specification

SUMMED = "A term that reads a node's feature is summed over the two ends."


def for_pairs(catalogue: Catalogue, spec: Specification) -> Specification:
    """A user's specification, with a `Utility` summed over both ends of undirected pairs."""
    if not is_undirected_pair(catalogue.network):
        return spec
    refuse_one_way(catalogue, spec.columns)

    def is_summed(name: str) -> bool:
        return catalogue.define(name).ends == {False}

    own = (p.utility.over_both_ends(catalogue.names, is_summed) for p in spec.processes)
    return replace(
        spec, processes=[replace(p, utility=u) for p, u in zip(spec.processes, own, strict=True)]
    )


class PairData(NetworkData):
    """Some choices of which pair links."""

    kind = "pairs"
    sets: PairSets

    def sampled(self, negatives: Any, seed: Any, scope: Mapping[str, Any]) -> ChoiceData:
        if not self.evaluator.summed:
            return super().sampled(negatives, seed, scope)
        # No table holds a sum over two ends.
        if self.spec.among is not None or not isinstance(negatives, Integral):
            raise ValueError(
                "Undirected pairs with a node's features are sampled only from all pairs alike."
            )
        some: Any = self.listed()
        some.sets.draws = int(negatives) + 1, int(np.random.default_rng(seed).integers(2**63))
        some.parts = make_parts(some.parts.build, some.parts.n_parts, None)
        return some

    def _build(self, learn: bool) -> None:
        if self.options.by_node:
            raise ValueError(
                "node_effects= is not available for the choice of a pair. EventRate has it."
            )
        dense = "dense=True asks for it" * (self.options.dense or self.options.listed)
        if self.evaluator.summed:
            self.record["notes"].insert(0, SUMMED)
        self.sets = sets = PairSets(self.evaluator, self.selection.edges, [], dense)
        if learn:
            learning.learn_from_counts(sets, self.spec, self._counted)
        split = None if dense else Split.of(self.evaluator, self.spec)
        if split is not None and (occasions := occasions_of(sets)) is not None:
            builder = FactoredParts(sets, self.spec, split, occasions)
            self.parts = make_parts(builder.part, len(builder.spans), self.client)
            try:
                self._found["measures"] = self._measure(len(self))
                return
            except NotSmooth:
                pass
        rows, road = BatchedParts(sets, self.spec), Listed(Job(sets, self.spec, bool(dense)))
        self.parts = make_parts(rows.part, len(rows.spans), self.client)
        if learn and road.seconds > LONG_FIT:
            warn(road.warning(), DenseRoadWarning)

    def _counted(
        self, names: list[str], _: list[Expression]
    ) -> Iterator[tuple[list[Columns], Array]]:
        sets = PairSets(FeatureEvaluator(self.catalogue, names), self.selection.edges, [])

        def rows(index: int) -> tuple[list[Columns], Array]:
            batch: Any = sets.batch(index)
            n_choices = np.repeat(np.bincount(batch.set), np.diff(batch.layout.begin))
            return [batch.features, *batch.other_ends], n_choices * batch.stands_for

        return run_in_order(rows, len(sets.spans), "Looking at the candidates")
