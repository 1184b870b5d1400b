"""How well a fit foretells choices: their likelihood, and the rank of what was chosen."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from netchoice._arguments import Labels, TimeLike
from netchoice._checks import check_count
from netchoice._parallel import run_in_order
from netchoice._types import Array, Seed, narrowed
from netchoice._warn import warn
from netchoice.data.base import EDGE, ModelData
from netchoice.data.capabilities import Capability
from netchoice.data.choices import ChoiceData
from netchoice.data.factory import choices_to_score
from netchoice.families.base import Fit
from netchoice.likelihood.lists import ListsOfProbabilities, lists_in
from netchoice.likelihood.logit import counts
from netchoice.sums.blocks import ChoicePart
from netchoice.sums.rows.kernels import count_rivals
from netchoice.sums.rows.risk_sets import RowRiskSets

#: Log-probabilities this close are a tie.
TIE = 1e-11


def evaluate(
    fit: Fit,
    data: Any,
    start: TimeLike,
    stop: TimeLike,
    n_candidates: int | None,
    top: int | Sequence[int],
    seed: Seed,
    **given: Labels,
) -> pd.Series:
    """See `ChoiceResults.evaluate`."""
    ranks = [check_count(k, "top") for k in np.atleast_1d(top).tolist()]
    choices = choices_to_score(fit.data, data, start, stop, fit.family.groupings, **given)
    if start is not None:
        warn_if_fitted(fit.data, choices)
    if n_candidates is not None:
        if check_count(n_candidates, "n_candidates") < 2:
            raise ValueError("n_candidates counts the chosen node too, so it must be at least 2.")
        fit.require(Capability.SAMPLING, ValueError)
        choices = choices.sampled(n_candidates - 1, seed, {})
    return _scores(fit, choices, ranks)


def _scores(fit: Fit, choices: ChoiceData, ranks: list[int]) -> pd.Series:
    row_log_p = fit.family.row_log_p(choices, fit.params)

    def standings(index: int) -> Array:
        part = choices.parts.build(index)
        return _standings(part, row_log_p(part), choices.frequency)

    pieces = run_in_order(standings, choices.parts.n_parts, "Evaluating")
    found = np.hstack(list(pieces))
    _, log_p, above, tied, size, count = found[:, np.argsort(found[0])]
    if choices.lists is not None and not choices.is_sampled:
        log_p = ListsOfProbabilities(log_p, choices.lists).log_p

    def mean(values: Array) -> float:
        return float(np.average(values, weights=count))

    llf = log_p[count > 0] @ count[count > 0]
    nobs = np.count_nonzero(count) if choices.is_survey else count.sum()
    result = {"nobs": nobs, "llf": llf, "set_size": mean(size)}
    # A chosen node that ties with others is equally likely to stand in each of their places.
    for k in [1, *ranks]:
        name = "accuracy" if k == 1 else f"top_{k}_accuracy"
        result[name] = mean(np.clip(k - above, 0, tied) / tied)
    harmonic = special.digamma(above + tied + 1) - special.digamma(above + 1)
    return pd.Series({**result, "mean_reciprocal_rank": mean(harmonic / tied)})


def _standings(part: ChoicePart, log_p: Array, frequency: Array | None) -> Array:
    """Rows for the choice, its log-probability, rivals above it, ties, set size and count."""
    risk_sets = narrowed(part.blocks[0].risk_sets, RowRiskSets)
    choices, set_of, chosen, candidates = part.info[:4]
    live = candidates > 0
    above, tied = count_rivals(risk_sets.begin, set_of, chosen, log_p, live, TIE)
    count = counts(part.info, frequency)
    # A member's probability in its own sample does not give that of its list.
    in_sample = part.blocks[0].sampling_offset is not None
    chosen_log_p = lists_in(part.blocks[0], log_p).log_p if in_sample else log_p[chosen]
    return np.array([choices, chosen_log_p, above, tied, risk_sets.count(live)[set_of], count])


def warn_if_fitted(fitted: ModelData, scored: ModelData) -> None:
    """Warn of choices that the fit has seen, as far as it still knows them."""
    new, old = scored.chosen_rows(EDGE), fitted.chosen_rows(EDGE)
    if set(new) <= set(old):
        edges = [pd.MultiIndex.from_frame(frame[new.columns]) for frame in (new, old)]
        if n_seen := int(edges[0].isin(edges[1]).sum()):
            warn(f"{n_seen:,} of these choices are not held out: fit the model with stop=.")
