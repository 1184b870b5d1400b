"""Likelihoods that are a function of the sums, and the first of them: the conditional logit.

For a function F of each choice's log p and each set's log Z, the chain rule gives

    score = sum(dF/dlog p * score of the choice) + sum(dF/dlog Z * mean),

and the information likewise from `Softmax.information`. The logit is F = sum(frequency * log p),
and lists have a function of their members' log p in its place.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.likelihood.lists import Lists
from netchoice.likelihood.objective import Objective, Quadratic
from netchoice.likelihood.softmax import Softmax, softmaxes
from netchoice.sums.blocks import Block, ChoicePart, PartInfo
from netchoice.sums.parts import Parts, add_up, summed
from netchoice.sums.risk_sets import NO_FACTORS, TARGET, NodeFactors
from netchoice.sums.rows.kernels import gram

#: The most rows of ill-conditioned sums that a block keeps between passes.
KEPT_ROWS = 1_000_000

#: A pilot fit takes one part in so many, and at least two.
PILOT_STRIDE = 8

#: It gives only a start. Any `score_error` lets its search end as early as an approximate one does.
PILOT_ERROR = 1e-6


#: A search may end at a point that is this near to the one before, as a squared number of standard
#: errors. Scores are kept only from there on, since they take memory.
LAST_STEPS = 10.0

#: The last step of a search is shorter than this, in the same measure, and leaves the scores alone.
SAME_POINT = 1e-8


class Point(NamedTuple):
    """Where a pass over one `process` is made. Passes with one `key` share their probabilities.

    With `singly`, even the members of a list each have their ordinary probability.
    """

    params: Array
    factors: NodeFactors = NO_FACTORS
    process: int = 0
    key: Hashable = None
    singly: bool = False


class Contribution(NamedTuple):
    """What one block adds to F, and the derivatives of that in the sums.

    F has the slope `weight` in each log p, and `coupling` multiplies rows by minus its second
    derivatives in them. Given those, its first two derivatives in each log Z are `slope` and
    `curvature`. All but `weight` are None where they are 0.
    """

    value: float
    weight: Array
    slope: Array | None = None
    curvature: Array | None = None
    coupling: Callable[[Array], Array] | None = None


#: Gives what a block adds to F, from its probabilities and how often each choice counts.
FunctionOfSums = Callable[[Softmax, Array], Contribution]

#: Some choices, with their terms of the log-likelihood and of the score, of shape (k, n_choices).
MemberTerms = tuple[Array, Array, Array]


class _Pass(NamedTuple):
    """A pass at `params`. Its `pieces` are some choices with their scores, if those were kept."""

    params: Array
    information: Array
    pieces: list[tuple[Array, Array]]

    def distance(self, params: Array) -> float:
        """The square of the distance to other `params`, in standard errors."""
        with np.errstate(all="ignore"):
            return abs(float((params - self.params) @ self.information @ (params - self.params)))


def log_probability(softmax: Softmax, count: Array) -> Contribution:
    """F = sum(count * log p), or the same over lists, whose members share one count."""
    if softmax.lists is None:
        return Contribution(float(weighted_sum(softmax.log_p, count)), count)
    return of_lists(softmax.as_lists(count > 0), count)


def of_lists(lists: Lists, count: Array) -> Contribution:
    """The sum of the log-probabilities of some lists, each times its members' `count`."""
    return Contribution(
        float(weighted_sum(lists.log_p, count)),
        np.where(count > 0, count * lists.slope, 0.0),
        coupling=lambda x: np.where(count > 0, count * lists.information_times(x), 0.0),
    )


def by_member(softmax: Softmax, scores: Array, counted: Array) -> MemberTerms:
    """The choices, with the terms of log p and of its `scores` that add up to their lists'."""
    if softmax.lists is None:
        return softmax.choices, softmax.log_p, scores
    lists = softmax.as_lists(counted)
    return softmax.choices, lists.log_p, scores * lists.slope


def coupled(contribution: Contribution, scores: Array) -> Array | float:
    """What the second derivatives of F in the log p add to the information."""
    if contribution.coupling is None:
        return 0.0
    scores = np.where(contribution.weight > 0, scores, 0.0)
    return np.einsum("ai,bi->ab", contribution.coupling(scores), scores)


class Logit(Objective):
    """The likelihood of `n_choices` choices, of which each counts `frequency` times.

    For one `process` of a mixture, it is that of the choices that the process can make. A
    subclass with another `function` of the sums gets its derivatives. `sample` has the parts of a
    thin and even sample of the choices, if they have one. The `factors` of any effects
    are held as they are.
    """

    function = staticmethod(log_probability)
    _keeps_scores = False
    _last_pass: _Pass | None = None

    def __init__(
        self,
        parts: Parts[ChoicePart],
        n_choices: int,
        frequency: Array | None,
        process: int = 0,
        sample: Parts[ChoicePart] | None = None,
        factors: NodeFactors = NO_FACTORS,
    ) -> None:
        self.factors = factors
        self.process, self.sample, self.is_dear = process, sample, sample is not None
        self.parts, self.n_choices, self.frequency = parts, n_choices, frequency
        self.shared_frequency = parts.share(frequency)

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        point, last = self._point(params), self._last_pass
        if not self._keeps_scores:
            return self.at(point, self.shared_frequency, observed_information)
        is_near, self._last_pass = last is not None and last.distance(params) < LAST_STEPS, None
        given = (self.function, point, self.shared_frequency, observed_information, is_near)
        value, score, information, moments, pieces = self.parts.sum(_quadratic_and_scores, *given)
        found = Quadratic(value, score, information, moments)
        self._last_pass = _Pass(params.copy(), found.information, pieces)
        return found

    def keep_scores(self) -> None:
        self._keeps_scores = True

    def scores(self, params: Array) -> Array:
        last, self._last_pass, self._keeps_scores = self._last_pass, None, False
        if last is None or not last.pieces or not last.distance(params) < SAME_POINT:
            return super().scores(params)
        scores = np.zeros((self.n_choices, len(params)))
        for choices, piece in last.pieces:
            scores[choices] = piece.T
        return scores

    def value(self, params: Array) -> float:
        point = self._point(params)
        return float(self.parts.sum(_value, self.function, point, self.shared_frequency)[0])

    def by_choice(self, params: Array) -> tuple[Array, Array]:
        return self.choices_at(self._point(params))

    def pilot(self) -> Objective | None:
        if self.sample is not None:
            return Logit(self.sample, self.n_choices, self.frequency, self.process)
        return Pilot(self) if pilot_parts(self.parts.n_parts) else None

    def at(self, point: Point, frequency: object, observed_information: bool) -> Quadratic:
        """Return the quadratic of one process, with other weights as `Parts.share` gives them."""
        given = (self.function, point, frequency, observed_information)
        return self.parts.sum(_quadratic, *given)

    def choices_at(self, point: Point) -> tuple[Array, Array]:
        """`by_choice` for one process. A choice that it cannot make has probability 0."""
        return self.collected(self.parts.map(_by_choice, point), len(point.params))

    def slopes(self, params: Array) -> Array:
        """The range, among the chosen, of the utility's derivative in each parameter."""
        return np.max(list(self.parts.map(_slopes, self._point(params))), axis=0)

    def where_not_finite(self, params: Array) -> Array | None:
        """The inputs of a candidate whose utility is not finite, if there is one."""
        found = self.parts.map(_not_finite, self._point(params))
        return next((inputs for inputs in found if inputs is not None), None)

    def _point(self, params: Array) -> Point:
        return Point(params, self.factors, self.process)

    def collected(self, results: Iterable[list[MemberTerms]], k: int) -> tuple[Array, Array]:
        log_p, scores = np.full(self.n_choices, -np.inf), np.zeros((self.n_choices, k))
        for pieces in results:
            for choices, piece_log_p, piece_scores in pieces:
                log_p[choices], scores[choices] = piece_log_p, piece_scores.T
        return log_p, scores


def pilot_parts(n_parts: int) -> list[int]:
    """Those that a pilot fit takes, evenly spread; none if there are too few."""
    n = max(2, n_parts // PILOT_STRIDE) * (n_parts >= PILOT_STRIDE)
    return [(2 * i + 1) * n_parts // (2 * n) for i in range(n)]


class Pilot(Objective):
    """The quadratic of some evenly spread parts of a `whole` likelihood."""

    score_error = PILOT_ERROR

    def __init__(self, whole: Logit) -> None:
        self.whole, self.only = whole, pilot_parts(whole.parts.n_parts)

    def __call__(self, params: Array, observed_information: bool = True) -> Quadratic:
        whole = self.whole
        given = (whole.function, Point(params), whole.shared_frequency, observed_information)
        return add_up(whole.parts.map(summed, _quadratic, *given, only=self.only))


def probabilities(part: ChoicePart, point: Point, derivatives: bool = False) -> Iterator[Softmax]:
    """The softmaxes of a part. With a key, they are kept for the next pass if they are few."""
    for position, block in enumerate(part.blocks):
        if block.process != point.process:
            continue
        block, place = block.singly() if point.singly else block, (position, point.singly)
        key, kept = part.memo.get(place, (None, None))
        if key is not None and key == point.key:
            yield from kept
            continue
        # A search for the effects makes many passes with the same parameters.
        same = key is not None and np.array_equal(kept[0].params, point.params)
        earlier = kept[0] if same else None
        components = earlier.components if earlier else block.terms(point.params)
        part.memo.pop(place, None)
        kept, room = [], len(block.terms.offset) + KEPT_ROWS
        for softmax in softmaxes(
            block, point.params, components, point.factors, earlier, derivatives
        ):
            room -= len(softmax.terms.offset)
            kept = [*kept, softmax] if room >= 0 else []
            yield softmax
        if kept and point.key is not None:
            part.memo[place] = (point.key, kept)


def row_log_p(part: ChoicePart, point: Point) -> Array:
    """The log-probability of each row of a part that lists its candidates."""
    found = probabilities(part, point._replace(singly=True))
    return np.fmax.reduce([softmax.row_log_p() for softmax in found])


def expected_links(softmax: Softmax, count: Array) -> Array:
    """The links expected of each listed row: those observed less the score of its utility."""
    weight, rows = log_probability(softmax, count).weight, softmax.rows
    rate = softmax.per_set(weight) / softmax.total
    links = np.bincount(softmax.chosen, count - weight, rows.n_rows)
    for values, factors in zip(softmax.row_weights, softmax.factors, strict=True):
        links = links + values * rows.by_row(rate, factors.target)
    return links


def links_by_node(
    part: ChoicePart, point: Point, frequency: Array | None, n_nodes: int
) -> Iterator[tuple[Array]]:
    """`expected_links` for each node."""
    for softmax in probabilities(part, point):
        count = counts(softmax, frequency)
        weight = log_probability(softmax, count).weight
        rate = softmax.per_set(weight) / softmax.total
        links = np.bincount(softmax.target, count - weight, n_nodes)
        for _, weights, factors in softmax.addends:
            exposure = weights.by_node(rate[None], factors, TARGET, n_nodes)[0]
            links = links + exposure * (1 if factors.target is None else factors.target)
        yield (links,)


def counts(of: Softmax | Block | PartInfo, frequency: Array | None) -> Array:
    """How many times each choice counts."""
    return np.ones(len(of.choices)) if frequency is None else frequency[of.choices]


def weighted_sum(values: Array, count: Array) -> Array:
    """Sum over the last axis. A choice that does not count may have any value."""
    if not count.all():
        values = np.where(count > 0, values, 0.0)
    return np.einsum("...i,i->...", values, count)


def quadratic(
    softmax: Softmax, contribution: Contribution, observed_information: bool
) -> Quadratic:
    """A contribution with its derivatives in the parameters, by the chain rule."""
    with np.errstate(all="ignore"):
        score, n = (
            weighted_sum(softmax.scores, contribution.weight),
            softmax.per_set(contribution.weight),
        )
        if contribution.slope is not None:
            score, n = score + softmax.mean @ contribution.slope, n - contribution.slope
        information, moments = softmax.information(contribution.weight, n, observed_information)
        if contribution.curvature is not None:
            information -= gram(softmax.mean, contribution.curvature)
        information += coupled(contribution, softmax.scores)
    return Quadratic(contribution.value, score, information, moments)


def _quadratic(
    part: ChoicePart,
    function: FunctionOfSums,
    point: Point,
    frequency: Array | None,
    observed_information: bool,
) -> Iterator[Quadratic]:
    for softmax in probabilities(part, point, derivatives=True):
        yield quadratic(
            softmax, function(softmax, counts(softmax, frequency)), observed_information
        )


def _quadratic_and_scores(
    part: ChoicePart,
    function: FunctionOfSums,
    point: Point,
    frequency: Array | None,
    observed_information: bool,
    with_scores: bool,
) -> Iterator[tuple[float, Array, Array, Array, list[tuple[Array, Array]]]]:
    """`_quadratic`, and then a list that holds the choices and scores of `by_member`, if wanted."""
    for softmax in probabilities(part, point, derivatives=True):
        count = counts(softmax, frequency)
        sums = quadratic(softmax, function(softmax, count), observed_information)
        with np.errstate(all="ignore"):
            yield *sums, [by_member(softmax, softmax.scores, count > 0)[::2]] if with_scores else []


def _value(
    part: ChoicePart, function: FunctionOfSums, point: Point, frequency: Array | None
) -> Iterator[tuple[float]]:
    for softmax in probabilities(part, point):
        yield (function(softmax, counts(softmax, frequency)).value,)


def _by_choice(part: ChoicePart, point: Point) -> list[MemberTerms]:
    with np.errstate(all="ignore"):
        found = probabilities(part, point, derivatives=True)
        return [by_member(s, s.scores, counts(s, None) > 0) for s in found]


def _slopes(part: ChoicePart, point: Point) -> Array:
    slopes = np.zeros(len(point.params))
    for block in part.blocks:
        if block.process == point.process and len(block.chosen):
            for component in block.terms(point.params):
                with np.errstate(invalid="ignore"):
                    slopes = np.fmax(slopes, np.ptp(component.gradient[:, block.chosen], axis=1))
    return slopes


def _not_finite(part: ChoicePart, point: Point) -> Array | None:
    for whole in (block for block in part.blocks if block.process == point.process):
        unseen = whole.choices[whole.risk_sets.not_finite(point.params)[whole.set]][:1]
        for block in [*(whole.as_rows(unseen) if whole.as_rows and len(unseen) else ()), whole]:
            with np.errstate(invalid="ignore"):
                utility = np.logaddexp.reduce([c.utility for c in block.terms(point.params)])
            bad = ~np.isfinite(utility) & (block.terms.offset > -np.inf)
            if bad.any():
                return block.terms.inputs[:, bad.argmax()]
    return None
