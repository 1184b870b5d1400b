"""What a model needs from its data, whether they are a network or a table."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from netchoice._types import Array, Columns
from netchoice.data.cluster import make_parts
from netchoice.data.info import SampleInfo
from netchoice.data.roles import Roles
from netchoice.features.catalogue import Catalogue
from netchoice.formula.expression import Expression
from netchoice.formula.process import both
from netchoice.formula.specification import Specification
from netchoice.likelihood.lists import ListsOfProbabilities
from netchoice.likelihood.logit import Logit
from netchoice.likelihood.parts import Part, Parts
from netchoice.network import TemporalNetwork
from netchoice.network.clock import in_units
from netchoice.optimize.parameters import Parameterization

NEEDS_NETWORK = "start=, stop= and n_candidates= need a network: fit.evaluate(network, ...)."

BROKEN_LISTS = (
    "Some choices were taken out of the table. If that split a list, its other members count as "
    "passed over, which biases the fit: take out whole lists, by choice_list."
)

#: Why a term with one of these words may be constant.
HINTS = {
    "repeat|recency": " A count of repeated edges needs a network with repeats=True.",
    "fof|common_receiver|four_cycle": " A path from the chooser needs earlier edges of its own, "
    "which a paper lacks. For copying and co-citation within a list, use choice='member'.",
}

#: The kinds of ``choice=`` in which a source chooses for itself.
CHOOSERS_CHOICES = ("target", "removal", "member")

#: The columns that say which edge a row stands for.
EDGE = ["source", "time", "target"]


class Measures(NamedTuple):
    """What a first pass shows: the `size` of each choice's set, and the rest as in `PartInfo`."""

    size: Array
    ranges: list[Array]
    typical: list[Array]


class ChoiceData:
    """Choices in parts, as a specification sees them. `choice_data` makes them.

    Attributes
    ----------
    spec : Specification
    roles : Roles
        The columns in which a table holds, or would hold, the choices.
    parts, sample : Parts
        Those of all the choices and, where a pass over them is dear, of a few; else None.
    size, frequency : ndarray
        Each choice's number of candidates, and how many times it counts; None for once.
    list_number : ndarray or None
        The list of each choice, if some share one. The members of a list are neighbours.
    index : Index
        A label for each choice.
    record : dict
        How the choices were made from a network, as far as that is known.
    registered : dict
        The user's own features that they read.
    summed_features : collection of str
        The features that are added up over the two ends of an undirected pair.
    endog, exog : ndarray or None
        The outcome and the design of each row, if there is a table in memory.
    client : distributed.Client or None
        Whose workers hold the parts. A pickle leaves it behind.
    """

    kind: ClassVar[str]
    parts: Parts
    sample: Parts | None = None
    size: Array
    index: pd.Index
    record: dict[str, Any]
    frequency: Array | None = None
    list_number: Array | None = None
    registered: Mapping[str, Callable[..., Any]] = {}
    endog: Array | None = None
    exog: Array | None = None
    summed_features: Collection[str] = ()
    is_sampled = is_survey = False

    def __init__(self, spec: Specification, roles: Roles, client: Any = None) -> None:
        self.spec, self.roles, self.client = spec, roles, client
        # What does not depend on the weights is found once, for all copies with other weights.
        self._found: dict[Any, Any] = {}

    def __len__(self) -> int:
        return len(self.size)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"client": None}

    def with_weights(self, frequency: Array | None) -> ChoiceData:
        """The same choices and parts, with each counting `frequency` times.

        Unless all are whole numbers they are survey weights. Their scale means nothing, so it is
        set to a mean of 1 over the choices that count.
        """
        if frequency is not None:
            self.require_same_in_list(frequency, "freq_weights")
        twin = copy.copy(self)
        twin.is_survey = frequency is not None and bool(self.is_survey or (frequency % 1).any())
        if frequency is not None and twin.is_survey and frequency.any():
            frequency = frequency / frequency[frequency > 0].mean()
        twin.frequency, twin.parts, twin.client = frequency, self.parts, self.client
        for name in ("info", "fingerprint"):
            vars(twin).pop(name, None)
        return twin

    def weighted_like(self, other: ChoiceData, rows: Array | slice = slice(None)) -> ChoiceData:
        """These choices, which are some `rows` of the `other` data, with their kind of weights."""
        self.is_survey = other.is_survey
        return self.with_weights(None if other.frequency is None else other.frequency[rows])

    @property
    def lists(self) -> Array | None:
        """`list_number`, if the likelihood is that of whole lists."""
        are_members = self.record.get("choice") == "member"
        singly = are_members or (self.is_sampled and self.roles.picks_singly)
        return None if singly else self.list_number

    @property
    def list_size(self) -> Any:
        """For each choice, how many were made together from its set."""
        return 1 if self.lists is None else np.bincount(self.lists)[self.lists]

    def require_same_in_list(self, values: Array, what: str) -> None:
        """Raise if a list, which is one observation, has several `values`."""
        number = self.list_number
        if number is not None and (bad := (np.diff(values) != 0) > np.diff(number)).any():
            raise ValueError(
                f"{what} differs within the list of choice {self.index[bad.argmax()]}, and a list "
                "is one observation. Give its edges one value, or make the network with "
                "ties='simultaneous'."
            )

    def subset(self, keep: Array, reason: str) -> ChoiceData:
        """Only the choices where `keep` is true. The others may stay, with a weight of 0."""
        return self.with_weights(self.counts * keep)

    def listed(self) -> ChoiceData:
        """The same choices, in parts that have a row for each candidate."""
        return self

    def with_spec(self, spec: Specification, by_node: bool = False) -> ChoiceData:
        """The same choices, as another specification that has learnt from them sees them.

        With `by_node` they say which node each candidate is, even if these do not.
        """
        raise NotImplementedError

    def stored_parts(self, spec: Specification, listed: bool) -> Parts:
        """The parts of `with_spec` that hold their rows: candidates if `listed`, or else cells."""
        return self.with_spec(spec).parts

    @property
    def offered(self) -> Collection[str]:
        """The features or columns that a formula could read."""
        raise NotImplementedError

    def chosen_features(self, names: list[str]) -> list[Columns]:
        """Those of what was chosen: from each end, if undirected pairs sum over their ends."""
        raise NotImplementedError

    def with_event_column(self, name: str, value: Expression) -> ChoiceData:
        """The same choices, which also offer a `value` that `is_constant`, as ``event_<name>``.

        Choosers then differ only by that, and not by all that it reads. Data that would be no
        quicker for it need not offer it.
        """
        return self

    def is_constant(self, expression: Expression) -> bool:
        """Whether `expression` reads only what is the same for all candidates of a choice."""
        raise NotImplementedError

    def sampled(self, negatives: Any, seed: Any, scope: Mapping[str, Any]) -> ChoiceData:
        """The same choices, each with a sample of its candidates; see `build_choices`."""
        raise ValueError(NEEDS_NETWORK)

    def require_network(self, problem: str) -> TemporalNetwork:
        """The network of an exact fit. Other data raise the `problem`."""
        raise ValueError(problem)

    def require_table(self) -> Any:
        """These data, if they are the rows of a table."""
        raise ValueError(
            "An exact fit has no table. Pass one from build_choices, or use fit.top_k for one "
            "chooser."
        )

    def nodes(self) -> tuple[Array, pd.Index]:
        """The node that each choice picked, as a position among the ids that follow."""
        raise NotImplementedError

    def entries(self) -> tuple[pd.DataFrame, Array] | None:
        """`entries_of` the network, if any; and the row there of each of the `nodes`, or -1."""
        raise NotImplementedError

    def labels(self, given: Any, what: str) -> pd.Series:
        """A value for each choice, from a column name or from the values themselves."""
        raise NotImplementedError

    def doubts_on_entries(self) -> list[str]:
        """What a fit with gamma effects says if the data may have lost their `entries`."""
        return []

    def choosers(self) -> tuple[str, Array] | None:
        """If it is known who chose: the name of that column, and a number for each choice's."""
        return None

    def cautions_on_choosers(self) -> list[str]:
        """What a summary says if there seem to be `choosers`, but they are not known."""
        return []

    def is_outcome(self, name: str) -> bool:
        """Whether `labels` of this name would depend on which candidate was chosen."""
        return False

    def chosen_rows(self, columns: list[str]) -> pd.DataFrame:
        """A row for each choice, in those of the `columns` that the data have."""
        raise NotImplementedError

    def edges_in(self, catalogue: Catalogue) -> Array | None:
        """The network's edge for each choice; None if they are not that network's choices."""
        raise NotImplementedError

    def modelled_edges(self, catalogue: Catalogue, choices: Array) -> Array:
        """Those of a network's `choices` that a fit to these data stands for."""
        own = self.edges_in(catalogue)
        return choices if own is None else own

    def null_log_p(self) -> Array:
        """The log-probability of each choice if only the offsets count."""
        return -np.log(self.size)

    def digests(self) -> dict[str, int]:
        """Digests of the choices and their candidates, whatever their order."""
        raise NotImplementedError

    def state(self) -> dict[str, Any] | None:
        """What a saved fit holds of the data, for the class's ``from_state``."""
        return {"kind": self.kind, "frequency": self.frequency, **self._content()}

    def _content(self) -> dict[str, Any]:
        raise NotImplementedError

    @cached_property
    def fingerprint(self) -> dict[str, int]:
        """`digests`, which tell whether two fits can be compared."""
        return self.digests()

    @property
    def counts(self) -> Array:
        """`frequency`, which is 1 where there is none."""
        return np.ones(len(self.size)) if self.frequency is None else self.frequency

    @property
    def occurrences(self) -> Array:
        """How often each choice was observed: a survey's once, whatever its weight above 0."""
        return np.sign(self.counts) if self.is_survey else self.counts

    @property
    def own_labels(self) -> pd.Index:
        """The labels by which the user knows the choices."""
        return self.index

    @cached_property
    def info(self) -> SampleInfo:
        """What a fit reports about the data."""

        def total(values: Array) -> Any:
            return (values if self.frequency is None else self.occurrences * values).sum()

        size, record, among = self.measures.size, self.record, self.spec.among
        if not total(size > 1):
            raise ValueError("No choice is left to model: none has more than one candidate.")
        null_log_p, n_lists, notes = self.null_log_p(), 0, list(record.get("notes", []))
        notes += self._notes_on_terms(
            record.get("ties") == "random" and bool(record.get("many_tied"))
        )
        if self.lists is not None:
            null_log_p = self._null_of_lists(null_log_p, self.lists)
            notes[:0] = [BROKEN_LISTS] * ("left out of the table" in record["dropped"])
            n_lists = round(total(np.ones(len(size)) / self.list_size))
        return SampleInfo(
            nobs=int(total(size > 0)),
            n_candidates=int(total(size)),
            llnull=float((self.counts * null_log_p).sum()),
            sampling=(record.get("sampling") or "as sampling_offset records") * self.is_sampled,
            among=both(record.get("among"), None if among is None else among.code),
            dropped=record["dropped"],
            choice=record.get("choice", "target"),
            notes=notes,
            is_survey=self.is_survey,
            n_lists=n_lists,
            time_unit=record.get("time_unit"),
            ties=record.get("ties"),
        )

    def _notes_on_terms(self, is_shuffled: bool) -> list[str]:
        """The unit of any lengths of time, and the terms that suffer if many ties are shuffled."""
        clocks, fragile = (
            ", ".join(name for name in self.record.get(key, ()) if name in self.spec.columns)
            for key in ("lengths_of_time", "hang_on_order")
        )
        notes = [f"Lengths of time ({clocks}) are in {in_units(self.record.get('time_unit'))}."]
        on_order = (
            f"A random order biases the effects that hang on the true order of tied edges: here "
            f"those of {fragile}. Their errors do not allow for that."
        )
        return [on_order] * bool(fragile and is_shuffled) + notes * bool(clocks)

    def _null_of_lists(self, null_log_p: Array, lists: Array) -> Array:
        """Each member's share of its list's log-probability, from that of a single pick."""
        if not self.is_sampled:
            return ListsOfProbabilities(null_log_p, lists).log_p
        return np.concatenate(list(self.parts.map(_null_of_sampled_lists)))

    @property
    def measures(self) -> Measures:
        """The results of a first pass over the choices, which checks them too."""
        if "measures" not in self._found:
            self._found["measures"] = self._measure(len(self))
        return self._found["measures"]

    def in_computable_units(self) -> ChoiceData:
        """These data, once their utilities have given a unit to each term that needs one."""
        own = zip(self.spec.processes, self.measures.ranges, strict=True)
        if sum(process.utility.choose_units(ranges) for process, ranges in own):
            self.parts = make_parts(self.parts.build, self.parts.n_parts, self.client)
            self.sample = None
            self._found.clear()
        return self

    def likelihood(self, which: int = 0) -> Logit:
        """The conditional logit of process number `which`."""
        return Logit(self.parts, len(self.size), self.frequency, which, self.sample)

    def parameterization(self, which: int = 0) -> Parameterization:
        """The parameters of process number `which`, on the scale of these data."""
        if which not in self._found:
            utility, (size, ranges, typical) = self.spec.processes[which].utility, self.measures
            unweighted = Logit(self.parts, len(size), None, which)
            scale, names = utility.scale(unweighted, typical[which], ranges[which]), utility.names
            positive = np.array([name in utility.positive for name in names], bool)
            linear = np.arange(len(names)) >= len(utility.parameters)
            self._found[which] = Parameterization(names, positive, linear, scale, hints=HINTS)
        return self._found[which]

    def starts(self, which: int = 0) -> list[Array]:
        """Start values for process number `which`."""
        utility = self.spec.processes[which].utility
        return utility.starts(self.likelihood(which), self.measures.typical[which])

    def _measure(self, n_choices: int) -> Measures:
        size, explained, found = np.zeros(n_choices, np.int64), np.zeros(n_choices, bool), []
        for choices, sizes, made, *own in self.parts.map(_measured):
            size[choices], explained[made] = sizes, True
            found.append(own)
        if not explained.all():
            raise ValueError(
                f"{(~explained).sum():,} choices, such as choice {self.index[explained.argmin()]}, "
                "lie outside the candidates of every class. Add a class without among=."
            )
        ranges, totals = (list(zip(*own, strict=True)) for own in zip(*found, strict=True))
        typical = [np.sum(own, axis=0) / n_choices for own in totals]
        # What differs within choices only by rounding does not differ.
        widest = zip((np.max(own, axis=0) for own in ranges), typical, strict=True)
        return Measures(size, [np.where(x > 1e-14 * level, x, 0.0) for x, level in widest], typical)


def _measured(part: Part) -> tuple[Any, ...]:
    info = part.facts
    sizes = info.sizes()[info.set]
    made = np.concatenate([block.choices for block in part.blocks])
    return info.choices, sizes, made, info.ranges, info.totals


def _null_of_sampled_lists(part: Part) -> Array:
    block = part.blocks[0]
    return block.lists_with(block.terms.offset).log_p
