"""The generators of two papers."""

import itertools
import math
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from netchoice._checks import check_count
from netchoice._types import Seed
from netchoice.formula.nonlinear import Utility
from netchoice.formula.specs.growth import rp_mixture
from netchoice.network import TemporalNetwork
from netchoice.simulate.growth import grow


def rp_model(n: int, r: float, p: float, seed: Seed = None, *, m: int = 4) -> TemporalNetwork:
    """The (r, p) model of Overgoor, Benson and Ugander, "Choosing to grow a graph".

    An undirected network starts as a clique of ``m + 1`` nodes at time 0. At each of the times
    1, 2, ... a new node makes `m` edges in turn. Fit with ``start=1`` to leave the clique out.

    Parameters
    ----------
    n : int
        The number of nodes.
    r : float
        The probability that an edge goes to any node, rather than to a friend of a friend.
    p : float
        The probability that it picks uniformly, rather than in proportion to degree.
    seed : int or numpy.random.Generator, optional
    m : int
    """
    _check_probabilities(r=r, p=p)
    if check_count(n, "n") <= check_count(m, "m") + 1:
        raise ValueError(f"n must be above the {m + 1} nodes of the first clique.")
    classes = rp_mixture()
    shares = dict(zip(classes, np.outer([r, 1 - r], [p, 1 - p]).ravel(), strict=True))
    clique = pd.DataFrame(itertools.combinations(range(m + 1), 2), columns=["target", "source"])
    return grow(
        classes,
        shares=shares,
        nodes=pd.DataFrame({"arrival": np.maximum(np.arange(n) - m, 0)}),
        edges=clique.assign(time=0),
        m=m,
        directed=False,
        seed=seed,
    )


def pa_rd(
    z: float = 14,
    *,
    A: float = 1.0,
    theta: float = 50.0,
    beta: float = 1.0,
    R_inf: float = 0.0,
    floor: float = 0.0,
    lam: float = 1.0,
    n_initial: int = 10,
    interval: int = 16,
    arrivals: Any = None,
    times: Any = None,
    relevance: Any = None,
    seed: Seed = None,
) -> TemporalNetwork:
    """Preferential attachment with relevance decay, as in Section II A of Medo's "Statistical
    validation of high-dimensional models of growing networks".

    Links come from outside. With ``g = exp(-(age / theta) ** beta)``, a node of relevance I has
    the weight ``(degree + A) * (I * (g + floor) + R_inf)``. The defaults are the paper's.

    Parameters
    ----------
    z : float
        The mean degree at which growth stops.
    A, theta, beta, R_inf, floor : float
    lam : float
        The share of links that follow those weights; the rest pick uniformly (Eq. 1).
    n_initial, interval : int
        The nodes at time 0, and the time between later ones. Links come at times 1, 2, ...
    arrivals, times : array_like, optional
        The times of the nodes and of the links, in place of `z`, `n_initial` and `interval`.
    relevance : array_like, optional
        Each node's I; by default exponential with mean 1.
    seed : int or numpy.random.Generator, optional

    Returns
    -------
    TemporalNetwork
        Its `nodes` have the columns ``arrival`` and ``relevance``.
    """
    _check_probabilities(lam=lam)
    if not (theta > 0 and beta > 0):
        raise ValueError("theta and beta must be above 0.")
    if (arrivals is None) != (times is None):
        raise ValueError("Give both arrivals= and times=, or neither.")
    if arrivals is None:
        n_initial, interval = check_count(n_initial, "n_initial"), check_count(interval, "interval")
        if not 0 < z < interval:
            raise ValueError(f"z must lie between 0 and interval={interval}, not {z}.")
        exact = Fraction(str(z))
        n_links = math.ceil(exact * n_initial / (1 - exact / interval))
        times = np.arange(1, n_links + 1)
        arrivals = np.append(np.zeros(n_initial, int), times[interval - 1 :: interval])
    rng, nodes = np.random.default_rng(seed), pd.DataFrame({"arrival": pd.Index(arrivals)})
    relevance = rng.exponential(size=len(nodes)) if relevance is None else np.asarray(relevance)
    if relevance.shape != (len(nodes),):
        raise ValueError(f"relevance= needs a value for each of the {len(nodes):,} nodes.")
    nodes["relevance"] = relevance

    params = {"A": A, "theta": theta, "beta": beta, "floor": floor, "R_inf": R_inf}
    # Without a floor the decay stays a log, which cannot underflow.
    log_relevance = "log(I * (exp(-(age / theta) ** beta) + floor) + R_inf)"
    if not (floor or R_inf):
        log_relevance = "log(I) - (age / theta) ** beta"
        del params["floor"], params["R_inf"]
    utility = Utility(f"log(degree + A) + {log_relevance}", positive=list(params), per_node="I")
    return grow(
        {"pa_rd": utility, "uniform": "1"},
        {f"pa_rd:{name}": value for name, value in params.items()},
        shares={"pa_rd": lam, "uniform": 1 - lam},
        nodes=nodes,
        edges=pd.DataFrame({"time": pd.Index(times)}),
        outside=True,
        fitness="relevance",
        ties="simultaneous",
        seed=rng,
    )


def _check_probabilities(**values: float) -> None:
    for name, value in values.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} is a probability, from 0 to 1, not {value}.")
