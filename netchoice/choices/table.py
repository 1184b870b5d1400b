"""The long table: a row for each candidate of each choice, whole or sampled."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from netchoice._parallel import run_in_order
from netchoice._types import Array, Columns
from netchoice.choices.layout import Replay, Rows
from netchoice.choices.replay import whole_rows
from netchoice.choices.sampling import Stratified, as_replay, check_count, draw
from netchoice.choices.selection import Selection, select_choices
from netchoice.choices.sets import Batch, ChoiceSets
from netchoice.features.definitions import Catalogue
from netchoice.features.expression import Expression, callers_scope
from netchoice.features.view import View
from netchoice.network import TemporalNetwork

#: The most rows that a table in memory may have: about 5 GB with six features.
MAX_ROWS = 50_000_000

KEYS = ("choice", "source", "target", "time", "chosen", "sampling_offset")


def build_choices(
    network: TemporalNetwork,
    features: Sequence[str] | str,
    *,
    negatives: int | Stratified | None = None,
    among: str | None = None,
    start: Any = None,
    stop: Any = None,
    n_choices: int | None = None,
    seed: int | np.random.Generator | None = None,
    max_rows: int = MAX_ROWS,
) -> pd.DataFrame:
    """Build the long table of a network's choices.

    Parameters
    ----------
    network : TemporalNetwork
    features : list of str
        The feature columns to compute.
    negatives : int or Stratified, optional
        How many other candidates to draw beside the chosen one, uniformly or by stratum. The
        default takes whole choice sets.
    among : str, optional
        A condition on candidates, such as ``"fof"`` or ``"degree > 0"``. Choices of a node
        that does not meet it are left out and counted.
    start, stop : time, optional
        Model the edges with ``start <= time < stop``. Earlier ones still shape the features.
    n_choices : int, optional
        Keep a random sample of this many choices.
    seed : int or numpy.random.Generator, optional
        Makes the samples repeatable. They do not depend on `features`.
    max_rows : int
        Refuse a table with more rows than this, before building it.

    Returns
    -------
    pandas.DataFrame
        The columns ``choice`` (its number among the network's choices), ``source``,
        ``target``, ``time``, ``chosen``, ``sampling_offset`` and the features.
        ``attrs["netchoice"]`` records the sampling and the edges that were not modelled.
    """
    catalogue = Catalogue(checked_network(network))
    scope = callers_scope()
    pool = None if among is None else Expression(among, catalogue.names, scope)
    selection = select_choices(catalogue, pool, start, stop)
    builder = TableBuilder(catalogue, selection, features, negatives, pool, n_choices, seed, scope)
    builder.check_size(max_rows)
    return builder.table()


def candidates_at(catalogue: Catalogue, source: Any, time: Any, names: list[str]) -> pd.DataFrame:
    """The candidates that `source` would have at `time`, with their features."""
    network, step = catalogue.network.with_step(time)
    line = network.timeline
    chooser = line.n_targets
    if network.source_nodes is not None:
        if source not in network.source_nodes.index:
            raise ValueError(f"The network has no chooser with the id {source!r}.")
        chooser = network.source_nodes.index.get_loc(source) + line.n_targets * network.bipartite
    view = View(Catalogue(network, catalogue.registered), ["target", *names])
    at = np.array([chooser], np.int32), np.array([step], np.int32)
    n_present = np.searchsorted(line.entry, at[1], side="right").astype(np.int32)
    return pd.DataFrame(view.rows(*at, *whole_rows(view.graph, view.walks, *at, n_present)))


def checked_network(network: Any) -> TemporalNetwork:
    """`network`, if it is one."""
    if not isinstance(network, TemporalNetwork):
        raise TypeError(
            f"Expected a TemporalNetwork, not {type(network).__name__}. Make one with "
            "TemporalNetwork(edges) or read_network(path)."
        )
    return network


class TableBuilder:
    """Builds a long table piece by piece; see `build_choices` for the parameters."""

    def __init__(
        self,
        catalogue: Catalogue,
        selection: Selection,
        features: Sequence[str] | str,
        negatives: int | Stratified | None,
        among: Expression | None,
        n_choices: int | None,
        seed: int | np.random.Generator | None,
        scope: Mapping[str, Any],
    ) -> None:
        self.network, self.among = catalogue.network, among
        names = [features] if isinstance(features, str) else list(features)
        self.view = View(catalogue, [n for n in names if n not in KEYS or n in catalogue.names])
        if clash := {"choice", "chosen", "sampling_offset"} & set(self.view.features):
            raise ValueError(f"The table has a column {clash.pop()!r}: rename the node column.")

        rng = np.random.default_rng(seed)
        self._entropy = int(rng.integers(2**63))
        if n_choices is not None and check_count(n_choices, "n_choices") < len(selection.edges):
            drawn = np.zeros(len(selection.edges), bool)
            drawn[rng.choice(len(drawn), n_choices, replace=False)] = True
            selection = selection.keep(drawn, "not drawn for n_choices")

        self.strata: list[Expression] = []
        if isinstance(negatives, Stratified):
            self.strata = [Expression(code, catalogue.names, scope) for code in negatives.strata]
            slots, sampling = [*negatives.strata.values(), negatives.rest], str(negatives)
        elif negatives is None:
            slots, sampling = [self.network.timeline.n_targets], ""
        else:
            slots = [check_count(negatives, "negatives") + 1]
            sampling = f"{negatives} uniform negatives"
        self.slots = np.array(slots, np.int64)
        self.record = {
            "sampling": sampling,
            "among": None if among is None else among.code,
            "n_choices": len(selection.edges),
            "dropped": selection.dropped,
        }

        conditions = self.strata + ([] if among is None else [among])
        view = View(catalogue, [name for condition in conditions for name in condition.columns])
        self.sets = ChoiceSets(view, selection.edges, self._stratum_row, by_node=True)
        self._number = np.cumsum(self.network.timeline.is_choice)[selection.edges] - 1

    def check_size(self, max_rows: int) -> None:
        """Refuse a table of more than `max_rows`."""
        n_rows = int(np.minimum(self.sets.sizes, self.slots.sum()).sum())
        size = f"{n_rows:,} rows, more than"
        if n_rows > max_rows and (self.among is not None or self.strata):
            n_rows, size = 0, "more rows than"
            for index in range(len(self.sets.spans)):
                n_rows += sum(int(rows.begin[-1]) for _, rows, _ in self._draw(index, limit=0))
                if n_rows > max_rows:
                    break
        if n_rows > max_rows:
            raise ValueError(
                f"The table would have {size} max_rows={max_rows:,}. Fit whole choice sets "
                "with ConditionalLogit.from_network, which builds no table, or sample with "
                "negatives= or n_choices=."
            )

    def table(self) -> pd.DataFrame:
        """The whole table."""
        drawn = run_in_order(self.sample, len(self.sets.spans), "Building the table")
        pieces = [piece for batch in drawn for piece in batch]
        choices, size, node, offset = map(np.concatenate, zip(*pieces, strict=True))
        del pieces
        if (np.diff(choices) < 0).any():
            row = np.argsort(np.repeat(choices, size), kind="stable")
            order = np.argsort(choices)
            choices, size, node, offset = choices[order], size[order], node[row], offset[row]
        return self.frame(choices, size, node, offset)

    def sample(self, index: int) -> list[tuple[Array, Array, Array, Array]]:
        """The choices of one batch, their numbers of rows, and each row's node and offset."""
        pieces = []
        for choices, rows, offset in self._draw(index, limit=2**62):
            size = np.diff(rows.begin)
            # In the order of the nodes, so that a row's place says nothing about the choice.
            key = np.repeat(np.arange(len(size)) << 32, size) + rows.node
            order = np.argsort(key, kind="stable")
            pieces.append((choices, size, rows.node[order], offset[order]))
        return pieces

    def frame(self, choices: Array, size: Array, node: Array, offset: Array) -> pd.DataFrame:
        """The table of sampled rows, with their features."""
        sets, edges = self.sets, self.network.edges
        edge = np.repeat(sets.edges[choices], size)
        columns: Columns = {"choice": np.repeat(self._number[choices], size)}
        if not self.network.outside:
            columns["source"] = edges["source"].array.take(edge)
        columns["target"] = self.network.nodes.index.array.take(node)
        columns["time"] = edges["time"].array.take(edge)
        del edge
        columns["chosen"] = (node == np.repeat(sets.target[choices], size)).astype(np.int64)
        columns["sampling_offset"] = offset
        begin = np.append(0, np.cumsum(size))
        features = self.view.rows(sets.chooser[choices], sets.step[choices], begin, node)
        # Two features can be one array, and the user may change either.
        for name, values in features.items():
            shared = any(values is other for other in columns.values())
            columns.setdefault(name, values.copy() if shared else values)
        table = pd.DataFrame(columns, copy=False)
        table.attrs["netchoice"] = self.record
        return table

    def _stratum_row(self, features: Columns, n_rows: int) -> Array:
        stratum = np.full(n_rows, len(self.strata))
        for h, condition in reversed(list(enumerate(self.strata))):
            stratum[condition.holds(features, n_rows)] = h
        if self.among is not None:
            stratum[~self.among.holds(features, n_rows)] = -1
        return stratum[None].astype(np.float64)

    def _strata(self, batch: Batch) -> Array | None:
        """Each cell's stratum, or None if some cell lies across two."""
        stratum = self._stratum_row(batch.features, batch.n_rows)[0].astype(np.int32)
        if not isinstance(batch.layout, Replay) or batch.layout.n_knots == 1:
            return stratum
        at_knots = stratum[: -len(batch.choices)].reshape(-1, batch.layout.n_knots)
        return at_knots[:, 0].copy() if (at_knots == at_knots[:, :1]).all() else None

    def _draw(self, index: int, limit: int) -> Iterator[tuple[Array, Rows, Array]]:
        rng = np.random.default_rng([self._entropy, index])
        batch = self.sets.batch(index)
        mixed = self._strata(batch) is None
        for part in self.sets.dense_batches(batch.choices) if mixed else [batch]:
            rows, offset = draw(
                *as_replay(part.layout),
                self._strata(part),
                self.slots,
                part.set,
                part.target,
                self.network.timeline.n_targets,
                rng,
                limit,
            )
            yield part.choices, rows, offset
