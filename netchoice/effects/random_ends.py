"""What a random intercept, such as ``(1 | source)``, means for each kind of candidate."""

from __future__ import annotations

from typing import NamedTuple

from netchoice.formula.random_terms import RandomTerm
from netchoice.network.derived.intervals import at_risk
from netchoice.network.temporal import TemporalNetwork
from netchoice.sums.risk_sets import SOURCE, TARGET, Ends


class NodeEffect(NamedTuple):
    """An effect of each node, which acts at some `ends` of a candidate.

    It is written with the grouping `group`, and its sd is named after its `role`. The effects of
    one group are correlated.
    """

    group: str
    role: str
    ends: Ends


class Candidates(NamedTuple):
    """Those of a `choice` in a `network`, or else the rows of a table. They may `have_rates`."""

    network: TemporalNetwork | None = None
    choice: str = "target"
    have_rates: bool = False

    def effects_of(self, term: RandomTerm) -> list[NodeEffect]:
        """Return the effects that the intercept of a random term stands for."""
        if self.network is None:
            raise ValueError(
                f"The intercept in {term} cancels within each choice if it is the chooser's, so "
                "leave the 1 out. For an effect of each candidate, use node_effects='gamma'. For "
                "the two ends of a pair, fit the network itself with from_network."
            )
        network = (at_risk if self.have_rates else TemporalNetwork.for_choice)(
            self.network, self.choice
        )
        kind, group = network.kind, term.group
        if not (kind.picks_pairs or self.have_rates):
            if group in (kind.picked_end, "node"):
                raise ValueError(
                    f"In the choice of a node, {term} is written node_effects='gamma', which is "
                    "exact and quick. Leave the term out, and give that option."
                )
            raise ValueError(
                f"The intercept in {term} is the same for all candidates of a choice, so it "
                "cancels. Leave the 1 out. To model how active each node is, use EventRate or "
                "choice='pair'."
            )
        offered = {name: [NodeEffect(name, name, (TARGET,))] for name in (kind.picked_end, "node")}
        if kind.picks_pairs and not network.directed:
            offered = {"node": [NodeEffect("node", "node", (SOURCE, TARGET))]}
        elif kind.picks_pairs:
            both = [
                NodeEffect("source", "source", (SOURCE,)),
                NodeEffect("target", "target", (TARGET,)),
            ]
            offered = {effect.group: [effect] for effect in both}
            if not network.bipartite:
                offered["node"] = [
                    e._replace(group="node") if term.is_correlated else e for e in both
                ]
        if group not in offered:
            listed = " or ".join(f"(1 | {name})" for name in offered)
            raise ValueError(
                f"A random intercept belongs to a node, so {term} must here be {listed}."
            )
        return offered[group]
