"""A latent space whose positions are estimated."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from netchoice._checks import check_count
from netchoice._scope import callers_scope
from netchoice._types import Array
from netchoice.choices.selection import select_choices
from netchoice.families.latent_likelihood import LatentSpace, lengths
from netchoice.features.catalogue import Catalogue
from netchoice.formula.specs.growth import Named
from netchoice.models.conditional_logit import ConditionalLogit
from netchoice.models.network_data import NetworkData, Options
from netchoice.models.results import ChoiceResultsWrapper
from netchoice.models.search import Constraints, Solution, search
from netchoice.network import TemporalNetwork
from netchoice.network.temporal import checked_network
from netchoice.optimize.estimate import Parameterization

DISTANCE = "distance(source, target)"

#: Limits on nodes times dimensions, and on the square of that times the choices.
MAX_COORDINATES, MAX_WORK = 2_000, 2e11


class LatentSpaceLogit(ConditionalLogit):
    """Each node has a position, and a candidate's utility falls by its distance from the chooser.

    Make one with `from_network`. A fit has ``positions``, which are known only up to a shift,
    a rotation and a reflection. Its ``model`` holds them, so that `loglike`, `score` and
    `hessian` there take them as given; its standard errors do not.
    """

    prior_sd: float
    choices: NetworkData

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("Make a latent space with LatentSpaceLogit.from_network.")

    @classmethod
    def from_formula(cls, *args: Any, **kwargs: Any) -> LatentSpaceLogit:
        """Not available: positions are estimated on a network."""
        raise TypeError("Make a latent space with LatentSpaceLogit.from_network.")

    @classmethod
    def from_network(  # type: ignore[override]
        cls,
        formula: str,
        network: TemporalNetwork,
        *,
        dimensions: int = 2,
        prior_sd: float = 10.0,
        start: Any = None,
        stop: Any = None,
        freq_weights: Any = None,
        eval_env: Any = 0,
    ) -> LatentSpaceLogit:
        """A latent space for a network whose nodes both choose and are chosen.

        Parameters
        ----------
        formula : str
            The terms beside the distance; ``"1"`` for none.
        network : TemporalNetwork
        dimensions : int
        prior_sd : float
            That of a weak normal prior on each coordinate. Without it, a node that nobody
            chooses would move off to infinity.
        start, stop, freq_weights, eval_env
            As for `ConditionalLogit.from_network`.
        """
        scope, catalogue = callers_scope(eval_env), Catalogue(checked_network(network))
        if network.bipartite or network.outside:
            raise ValueError("Positions can be estimated only where choosers are candidates too.")
        if not isinstance(formula, str):
            raise TypeError(f"The formula must be a string, not {type(formula).__name__}.")
        if not 0 < prior_sd < np.inf:
            raise ValueError(f"prior_sd must be a number above 0, not {prior_sd}.")
        selection = select_choices(catalogue, None, start, stop)
        positions = _scaled_paths(network, selection.edges, check_count(dimensions, "dimensions"))
        left, tilde, terms = formula.rpartition("~") if "chosen" in formula else ("", "", formula)
        functions = {"distance": partial(_distance, positions)}
        spec = Named(f"{left}{tilde}{DISTANCE} + {terms}", functions=functions)
        process = spec.bind(catalogue.names, scope)
        model = cls.__new__(cls)
        model.node_effects, model.prior_sd = None, prior_sd
        choices = NetworkData(catalogue, selection, Options(freq_weights, True), [process], True)
        model._adopt(choices, process.utility.names, "chosen", True)
        return model

    def fit(self, *args: Any, **options: Any) -> ChoiceResultsWrapper:
        """See `ConditionalLogit.fit`. The coefficient of the distance is held at -1."""
        if options.get("cov_type", "nonrobust") != "nonrobust":
            raise ValueError("With estimated positions, cov_type must be 'nonrobust'.")
        options["fixed"] = {DISTANCE: -1.0, **dict(options.get("fixed") or {})}
        fit = super().fit(*args, **options)
        data, processes = self.choices, copy.deepcopy(self.processes, _shared(self))
        variables = processes[0].utility.factors[DISTANCE].expression.variables
        variables["distance"] = partial(_distance, fit.positions)
        fitted = NetworkData(data.catalogue, data.selection, data.options, processes, False)
        fitted.frequency = data.frequency
        fit._results.model = self.on(fitted)
        return fit

    def _solve(
        self,
        constraints: Constraints,
        start: Array | None,
        frequency: Array | None,
        maxiter: int = 200,
        callback: Callable[[Array], None] | None = None,
    ) -> Solution:
        data, k = self.choices, self.nparams
        (frame,) = self.utility.factors[DISTANCE].expression.variables["distance"].args
        place, z = frame.index.get_indexer(data.network.nodes.index), frame.to_numpy().T
        likelihood = LatentSpace(data.parts, frequency, data.sets.chooser, place, k, self.prior_sd)
        names = self.exog_names + [f"position of {node}" for node in frame.index] * len(z)
        linear = np.pad(np.ones(k - 1, bool), (1, z.size))
        scale = np.append(self._space.scale, np.ones(z.size))
        space = Parameterization(names, np.zeros(len(names), bool), linear, scale)
        gauge = np.pad(_rigid_moves(z), ((0, 0), (k, 0)))
        held = Constraints(np.pad(constraints.matrix, ((0, 0), (0, z.size))), constraints.values)
        first = np.append(np.zeros(k) if start is None else start, z)
        report = None if callback is None else lambda params: callback(params[:k])
        found = search(
            likelihood, None, space, [first], held.plus(gauge, gauge @ first), maxiter, report
        )
        z = _upright(found.params[k:].reshape(z.shape).T)
        own = replace(
            found,
            params=found.params[:k],
            limit=found.limit[:k],
            status=found.status[:k],
            covariance=found.covariance[:k, :k],
            flat=found.flat[:k],
        )
        note = (
            f"Positions of {len(z):,} nodes in {z.shape[1]} dimensions, with a normal prior of "
            f"standard deviation {self.prior_sd:g}. See fit.positions."
        )
        llf = found.llf - likelihood.log_prior(found.params)
        positions = pd.DataFrame(z, frame.index, frame.columns)
        return Solution(own, constraints, llf, found.n_free, notes=[note], positions=positions)


def _shared(model: LatentSpaceLogit) -> dict[int, Any]:
    """A memo for `deepcopy` that leaves the user's variables, such as modules, uncopied."""
    return {id(v): v for e in model.processes[0].expressions for v in e.variables.values()}


def _scaled_paths(network: TemporalNetwork, edges: Array, dimensions: int) -> pd.DataFrame:
    """Classical scaling of the shortest paths, for the nodes that take part in some choices."""
    line = network.timeline
    steps = line.step[edges]
    present = np.searchsorted(steps, line.entry) < np.searchsorted(steps, line.exit)
    nodes = np.union1d(np.flatnonzero(present), line.source[edges])
    n, size = len(nodes), len(nodes) * dimensions
    if size > MAX_COORDINATES or size**2 * len(edges) > MAX_WORK:
        raise ValueError(
            f"{n:,} nodes in {dimensions} dimensions with {len(edges):,} choices are too many. "
            f"Nodes times dimensions may be {MAX_COORDINATES:,}, and the square of that times "
            f"the choices {MAX_WORK:.0e}. Keep the most active nodes, or a shorter span of time."
        )
    if n <= dimensions:
        raise ValueError(f"{n} nodes are too few for {dimensions} dimensions.")
    ends = (line.source[: edges[-1] + 1], line.target[: edges[-1] + 1])
    links = sparse.csr_matrix((np.ones(len(ends[0])), ends), (line.n_nodes,) * 2)
    paths = sparse.csgraph.shortest_path(links[nodes][:, nodes], directed=False, unweighted=True)
    squares = np.minimum(paths, paths[np.isfinite(paths)].max() + 1) ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    values, vectors = linalg.eigh(-centred / 2, subset_by_index=[n - dimensions, n - 1])
    # Nodes with the same paths, and axes without spread, would have no way to move apart.
    z = vectors * np.sqrt(abs(values)) + np.random.default_rng(0).normal(0, 0.01, vectors.shape)
    columns = [f"z{axis + 1}" for axis in range(dimensions)]
    return pd.DataFrame(_upright(z), network.nodes.index[nodes], columns)


def _upright(z: Array) -> Array:
    """Positions about their mean, on their principal axes, each skewed to the right."""
    z = z - z.mean(axis=0)
    z = z @ np.linalg.svd(z, full_matrices=False)[2].T
    return z * np.where((z**3).sum(axis=0) < 0, -1, 1)


def _rigid_moves(z: Array) -> Array:
    """A row for each shift and rotation of positions that have a row for each axis."""
    axes = np.eye(len(z))
    shifts = [np.outer(axis, np.ones(z.shape[1])) for axis in axes]
    turns = [(np.outer(a, b) - np.outer(b, a)) @ z for a, b in combinations(axes, 2)]
    return np.reshape(shifts + turns, (-1, z.size))


def _distance(positions: pd.DataFrame, source: Any, target: Any) -> Array:
    """Saved fits name this function, so it must keep its name and its module."""
    ends = []
    for ids in (source, target):
        rows = positions.index.get_indexer(pd.Index(ids))
        if (rows < 0).any():
            raise ValueError(f"node {np.asarray(ids)[rows.argmin()]} has no position in the fit.")
        ends.append(positions.to_numpy().T[:, rows])
    return lengths(ends[0] - ends[1])
