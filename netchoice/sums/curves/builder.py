"""The meshes of pairs whose factors move with time, for rates and for choices."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from netchoice._arrays import cut
from netchoice._parallel import n_threads
from netchoice._types import Array
from netchoice.features.evaluator import FeatureEvaluator
from netchoice.formula.specification import Specification
from netchoice.sums.curves.risk_sets import NEGLIGIBLE, Members, MovingPairs
from netchoice.sums.pairs.builder import Separation, filled
from netchoice.sums.pairs.cells import PairRows, PairStates
from netchoice.sums.pairs.links import LinkedPairs
from netchoice.sums.pairs.products import CELL, MOMENT, PairShape, ProductPairs
from netchoice.sums.pairs.relations import PAIR_BYTES, SMALLER_MODEL, Relations, require_memory
from netchoice.sums.pairs.split import Split
from netchoice.sums.time.breakpoints import Breakpoints
from netchoice.sums.time.pieces import MomentAxis, Pieces, TimeAxis
from netchoice.sums.time.quadrature import Mesh

#: The spells and cells that begin in a batch, times the entries of each, and the fewest spells and
#: cells that gain from a second thread.
BATCH_ENTRIES, WORTH_SHARING = 100_000, 2000

#: The bytes of an entry of a spell or a cell during a pass, with the usual number of pieces.
ENTRY_BYTES = 1000

#: A clock in seconds needs up to so many pieces for a spell of months.
GROWTH = 32

#: A light node can belong to a heavy pair, so a mesh follows pieces far lighter than its average.
OF_A_RATE = TimeAxis(of_average=1e-3, growth=GROWTH)

#: The terms in time alone multiply sums that jump within their pieces, so errors do not cancel.
OF_TIME_ALONE = TimeAxis(tolerance=1e-8, growth=GROWTH)

#: A choice reads its sum at one time, where errors do not average out as they do in an integral.
AT_A_MOMENT = 1e-9

#: Given the steps of some moments, their axis and their edges on it.
AxisOf = Callable[[Array], tuple[TimeAxis, Array]]


def of_choices(time: Array, steps: Array) -> tuple[TimeAxis, Array]:
    """The `AxisOf` choices, in a network whose steps have this `time`."""
    axis = MomentAxis(AT_A_MOMENT, NEGLIGIBLE, GROWTH, time=time[steps])
    return axis, np.arange(len(steps) + 1.0)


class MovingSeparation(Separation):
    """Makes `MovingPairs`. Their meshes begin cut at some `breakpoints`."""

    seconds_for_a_moment = 4e-4

    def __init__(
        self,
        evaluator: FeatureEvaluator,
        relations: Relations,
        spec: Specification,
        split: Split,
        breakpoints: Breakpoints,
        axis_of: AxisOf,
    ) -> None:
        super().__init__(evaluator, relations, spec, split)
        self.breakpoints, self.axis_of = breakpoints.without_time(), axis_of

    def batches(self, steps: Array, group: int) -> list[Array]:
        joint = PairStates(self.evaluator, self.relations, steps, group, self.split.joint)
        new, standing, n_cells = joint.work()
        self.refuse_beyond(standing.max(), new.sum())
        sides, n = PairStates(self.evaluator, self.relations, steps, group).sides, len(steps)
        n_curves = sum(np.bincount(side.start, minlength=n) for side in sides)
        n_curves = n_curves + np.minimum(new, n_cells)
        n_curves[0] = 1
        n_entries = max((len(columns) + 2) ** 2 / 2 for columns in self.split.columns[:MOMENT])
        # Each batch begins with all that stands.
        n_standing = n_cells.max() + 2 * joint.members.sum()
        limit = max(BATCH_ENTRIES / n_entries, n_standing)
        limit = min(limit, max(n_curves.sum() / 2 + 1, WORTH_SHARING))
        runs = cut(np.arange(n), n_curves.cumsum(), limit)
        n_bytes = PAIR_BYTES * standing.max() + ENTRY_BYTES * n_entries * (limit + n_standing)
        require_memory(min(n_threads(), len(runs)) * n_bytes, SMALLER_MODEL)
        return runs

    def _product(
        self, shape: PairShape, linked: LinkedPairs, reference: list[Array]
    ) -> tuple[ProductPairs, list[Array]]:
        (axis, edges), links, cells = self.axis_of(linked.joint.steps), linked.spans(), linked.cells
        links = links._replace(start=edges[links.start], stop=edges[links.stop])
        meshes, mesh_of = [], partial(self._mesh, axis, reference)
        for end, side in enumerate(linked.sides):
            n = len(side.node)
            rows = [np.broadcast_to(np.nan, (len(x), n)) for x in cells.rows]
            rows[end] = side.values[:, side.kind]
            spans = edges[side.start], edges[side.stop]
            meshes.append(mesh_of(end, PairRows(*rows), *spans, np.ones(n, bool)))
        start, stop = np.full((2, len(cells.parent)), [[np.inf], [-np.inf]])
        np.minimum.at(start, links.cell, links.start)
        np.maximum.at(stop, links.cell, links.stop)
        meshes.append(mesh_of(CELL, cells.rows, start, stop, linked.counts))
        members = [Members(side.node, linked.kinds(end)) for end, side in enumerate(linked.sides)]
        pairs = MovingPairs(shape, links, meshes, members, cells.parent, edges)
        return pairs, [mesh.x[:, mesh.offset == 0] for mesh in meshes]

    def _mesh(
        self,
        axis: TimeAxis,
        reference: list[Array],
        owner: int,
        rows: PairRows,
        start: Array,
        stop: Array,
        counts: Array,
    ) -> Mesh:
        """The mesh of an `owner`'s spells or cells, with a weight for those that it `counts`."""
        pieces = Pieces(np.arange(len(start)), start, stop, np.ones(len(start)))
        evaluator = self.evaluator
        of_step = [np.broadcast_to(np.nan, len(start))] * len(evaluator.of_step)
        if moves := self.split.moves[owner]:
            given = evaluator, rows, of_step, partial(filled, reference=reference)
            pieces = axis.cut(pieces, lambda in_time: self.breakpoints.cut(in_time, *given))

        def design(cell: Array, time: Array) -> tuple[Array, Array]:
            x, live = np.zeros((len(self.split.columns[owner]), len(cell))), counts[cell]
            raw = rows.raw(evaluator, cell[live], time[live], [x[cell[live]] for x in of_step])
            x[:, live] = self.design(raw, owner, reference)
            return x, np.where(live, 0.0, -np.inf)

        return Mesh.of(pieces, design, self.spec.utility, moves, axis)
