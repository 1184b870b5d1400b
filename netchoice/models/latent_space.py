"""A latent space whose positions are estimated."""

from __future__ import annotations

import numpy as np
import pandas as pd

from netchoice._arguments import EvalEnv, Labels, TimeLike
from netchoice._checks import check_count
from netchoice._scope import callers_scope
from netchoice.data.selection import select_choices
from netchoice.families.latent import FIRST_SPREAD, LatentFamily, scaled_paths
from netchoice.features.catalogue import Catalogue
from netchoice.formula.distance import WithDistance
from netchoice.formula.process import BoundProcess
from netchoice.formula.specification import Specification
from netchoice.models.conditional_logit import ConditionalLogit
from netchoice.models.results import ChoiceResults
from netchoice.network import TemporalNetwork
from netchoice.network.temporal import checked_network


class LatentSpaceResults(ChoiceResults):
    """The fit of a latent space."""

    @property
    def positions(self) -> pd.DataFrame:
        """The estimated position of each node."""
        return self.model.utility.positions

    @property
    def prior_sd(self) -> float:
        """The standard deviation of the prior on each coordinate."""
        return self.model.family.prior_sd


class LatentSpaceLogit(ConditionalLogit):
    """Each node has a position, and a candidate's utility falls by its distance from the chooser.

    Make one with `from_network`. The coefficient of the distance is held at -1.

    A fit has ``positions``, which are known only up to a shift,
    a rotation and a reflection. Its ``model`` holds them, so that `loglike`, `score` and
    `hessian` there take them as given; its standard errors do not.
    """

    kind, results_class = "latent space", LatentSpaceResults

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("Make a latent space with LatentSpaceLogit.from_network.")

    @classmethod
    def from_formula(cls, *args: object, **kwargs: object) -> LatentSpaceLogit:
        """Not available: positions are estimated on a network."""
        raise TypeError("Make a latent space with LatentSpaceLogit.from_network.")

    @classmethod
    def from_network(  # type: ignore[override]
        cls,
        formula: str,
        network: TemporalNetwork,
        *,
        dimensions: int = 2,
        prior_sd: float | None = None,
        start: TimeLike = None,
        stop: TimeLike = None,
        freq_weights: Labels = None,
        eval_env: EvalEnv = 0,
    ) -> LatentSpaceLogit:
        """A latent space for a network whose nodes both choose and are chosen.

        Parameters
        ----------
        formula : str
            The terms beside the distance; ``"1"`` for none.
        network : TemporalNetwork
        dimensions : int
        prior_sd : float, optional
            That of the normal prior on each coordinate. By default it is estimated: too wide a
            prior lets the positions fit noise, which biases the other terms.
        start, stop, freq_weights, eval_env
            As for `ConditionalLogit.from_network`.
        """
        scope, catalogue = callers_scope(eval_env), Catalogue(checked_network(network))
        if network.bipartite or network.outside:
            raise ValueError("Positions can be estimated only where choosers are candidates too.")
        if not isinstance(formula, str):
            raise TypeError(f"The formula must be a string, not {type(formula).__name__}.")
        if prior_sd is not None and not 0 < prior_sd < np.inf:
            raise ValueError(f"prior_sd must be a number above 0, not {prior_sd}.")
        edges = select_choices(catalogue, None, start, stop).edges
        positions = scaled_paths(network, edges, check_count(dimensions, "dimensions"))
        utility = WithDistance(positions, formula, catalogue.names, scope).unambiguous()
        spec, options = Specification([BoundProcess(utility)]), {"start": start, "stop": stop}
        family = LatentFamily(prior_sd or FIRST_SPREAD, estimates_spread=prior_sd is None)
        return cls.from_source(
            family, network, lambda *_: spec, freq_weights=freq_weights, **options
        )
