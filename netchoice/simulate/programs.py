"""From the classes of a model to the programs that weigh their candidates.

Each class has these programs, which all give the log of a weight:

- EXACT is the utility of a row. DESCRIBED gives nothing, and leaves its raw statistics for Python.
- AT_STEP, AT_SOURCE and AT_TARGET bound the summands that read only the step, or only one node
  beside it. In the choice of a target, AT_TARGET bounds all that is left for a stranger.
- STRANGERS bounds the other summands of a pair, for any two strangers, and RELATED for one pair.
- EVERY bounds all but AT_STEP for one pair. It serves where the bounds of nodes are too loose.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import and_, or_
from typing import NamedTuple

import numpy as np

from netchoice._types import Array
from netchoice.formula.compiled import interpreter as ops
from netchoice.formula.compiled.assembly import assemble, in_order
from netchoice.formula.compiled.ranges import ends_of
from netchoice.formula.compiled.summands import log_of_sum, summands
from netchoice.formula.compiled.traced import Interval, Traced, constant
from netchoice.formula.compiled.utility import traced_matrix
from netchoice.formula.expression import Expression
from netchoice.simulate import weighing
from netchoice.simulate.inputs import EndTracer, Input, Reads, SimulationInputs
from netchoice.simulate.rule import FittedUtility
from netchoice.simulate.weighing import POINT, RANGE, SPAN, Weigher

_BOTH = Reads.SOURCE | Reads.TARGET | Reads.WALKS
#: The upper end of input q is traced as the input `UPPER` + q, until the number of inputs is known.
UPPER = 1_000_000


class Summand(NamedTuple):
    """A `value` that adds to the utility, or else a condition, and what it `reads`."""

    value: Traced
    reads: Reads
    is_condition: bool


@dataclass
class Plan:
    """The `result` of a program, and how it reads each input."""

    result: Traced
    reads: dict[int, int] = field(default_factory=dict)
    is_exact: bool = True
    is_divided: bool = False
    knows_both_ends: bool = True


class ClassPrograms:
    """The `plans` of one class, in the order of the constants in `weighing`.

    Attributes
    ----------
    is_instant : bool
        Whether its bounds hold only until the next event, since Python reads the time or the step.
    moves : bool
        Whether the utility changes with time between events.
    """

    def __init__(
        self, inputs: SimulationInputs, fitted: FittedUtility, has_fitness: Sequence[bool]
    ) -> None:
        self.inputs, self.fitted, first = inputs, fitted, len(inputs.untraced)
        self.summands = self._summands(has_fitness)
        self.untraced = inputs.untraced[first:]
        self.moves = any(Reads.MOVING in summand.reads for summand in self.summands)
        self.is_instant, self.ranged = False, set[int]()
        self.plans = [Plan(constant(0)) for _ in range(weighing.N_PROGRAMS)]
        self.plans[weighing.DESCRIBED].reads = dict.fromkeys(range(len(inputs.statistics)), POINT)

    def span(self, length: float) -> float:
        """Return the time that bounds can hold for, in a simulation of this `length`."""
        if self.is_instant and not self.inputs.evaluator.continuous:
            return 0.0
        return length if self.moves else np.inf

    def for_targets(self) -> None:
        """Plan the programs for the choice of a target."""
        rows, chooser = self.inputs.rows, Reads.SOURCE | Reads.STEP
        # What is the same for all candidates cancels.
        kept = [
            x for x in self.summands if x.is_condition or x.reads & (Reads.TARGET | Reads.WALKS)
        ]
        self.is_instant = any(
            (reads := rows[x.first].reads) & (Reads.MOVING | Reads.STEP)
            and reads & ~Reads.MOVING not in chooser
            for x in self.untraced
        )
        known = Reads.TARGET | (Reads.STEP if self.is_instant else Reads.NOTHING)
        self.plans[weighing.EXACT] = self._exact(kept)
        givers = {weighing.AT_STEP: chooser}
        self.plans[weighing.AT_TARGET] = self._bound(kept, known, givers, not self.is_instant)
        # The chooser is read anew for each choice.
        self.plans[weighing.AT_STEP].reads = dict.fromkeys(
            self.plans[weighing.AT_STEP].reads, POINT
        )
        self.plans[weighing.AT_STEP].knows_both_ends = False

    def for_pairs(self, has_long_walks: bool) -> None:
        """Plan those for pairs. An edge can change a walk of three hops between any two nodes."""
        inputs, plans = self.inputs, self.plans
        reads = (inputs.rows[x.first].reads for x in self.untraced)
        self.is_instant = has_long_walks or any(x & (Reads.MOVING | Reads.STEP) for x in reads)
        plans[weighing.EXACT] = self._exact(self.summands)
        if self.is_instant:
            spans = inputs.evaluator.continuous
            plans[weighing.EVERY] = self._bound(self.summands, _BOTH | Reads.STEP, {}, spans)
            return
        by_step = {weighing.AT_STEP: Reads.STEP}
        by_end = {weighing.AT_SOURCE: Reads.SOURCE, weighing.AT_TARGET: Reads.TARGET}

        joint = [
            x for x in self.summands if x.reads & _BOTH not in (Reads.NOTHING, *by_end.values())
        ]
        varying = [x for x in self.summands if x.reads & _BOTH]
        plans[weighing.STRANGERS] = self._bound(joint, Reads.NOTHING, by_step | by_end)
        plans[weighing.RELATED] = self._bound(joint, _BOTH, by_step)
        plans[weighing.EVERY] = self._bound(varying, _BOTH, by_step)
        for p, known in (by_end | by_step).items():
            alone = [x for x in self.summands if x.reads & _BOTH == known & _BOTH]
            given, plans[p] = plans[p].reads, self._bound(alone, known, by_step)
            plans[p].reads |= given

    def _summands(self, has_fitness: Sequence[bool]) -> list[Summand]:
        inputs, fitted, utility = self.inputs, self.fitted, self.fitted.utility
        tracers = [EndTracer(inputs, bool(k)) for k in range(1 + bool(inputs.evaluator.summed))]
        rows, *other_end = (
            traced_matrix(utility, {code: tracer.factor(x) for code, x in utility.factors.items()})
            for tracer in tracers
        )
        for places, names in utility.term_columns() if other_end else ():
            for a in range(len(rows))[places] if inputs.evaluator.summed & set(names) else ():
                rows[a] = rows[a] + other_end[0][a]
        n_inputs, (nonlinear, beta) = (
            len(utility.inputs),
            np.split(fitted.params, [len(utility.parameters)]),
        )
        terms = [x * float(b) for x, b in zip(rows[n_inputs:], beta, strict=True)]
        if (slopes := fitted.slopes) is not None:
            expression = Expression(f"Q({slopes.grouping!r})", [slopes.grouping], {})
            drawn = tracers[0].columns(expression, slopes, _untraceable, len(slopes.columns))
            terms += [rows[a] * slope for a, slope in zip(slopes.columns, drawn, strict=True)]
        *first, last = (constant(x.value) for x in utility.jets(rows[:n_inputs], nonlinear, False))
        for end, reads in enumerate((Reads.SOURCE, Reads.TARGET)):
            if has_fitness[end] and fitted.has_fitness:
                last = last + inputs.add(Input(weighing.FITNESS, end, reads), [-1.5, 1.5])
        terms.append(reduce(log_of_sum, first, last))
        pools = [tracer.condition(among) for tracer in tracers for among in fitted.conditions]
        return [
            *(Summand(x, self._reads(x), False) for term in terms for x in summands(term)),
            *(Summand(x, self._reads(x), True) for x in pools),
        ]

    def _reads(self, value: Traced) -> Reads:
        keys = (node.key for node in in_order([value]) if node.op == ops.BY_WALK)
        return reduce(or_, (self.inputs.rows[key].reads for key in keys), Reads.NOTHING)

    def _exact(self, parts: list[Summand]) -> Plan:
        result = _total(parts)
        return Plan(result, {x.key: POINT for x in in_order([result]) if x.op == ops.BY_WALK})

    def _bound(
        self, parts: list[Summand], known: Reads, givers: dict[int, Reads], spans: bool = True
    ) -> Plan:
        """Bound some summands for rows of which so much is `known`. Unknown walks are 0.

        Other inputs lie in their ranges, if one of the programs `givers` reads them.
        """
        plan, rows = Plan(constant(0), knows_both_ends=_BOTH in known), self.inputs.rows

        def how_read(row: Input) -> int:
            of_any_group = row.where == weighing.OF_GROUP and Reads.SOURCE | Reads.STEP not in known
            is_unsure = row.is_rank or of_any_group
            return SPAN if spans and (Reads.MOVING in row.reads or is_unsure) else POINT

        def of_input(node: Traced) -> Interval:
            row, q = rows[node.key], node.key
            needs = row.reads & ~Reads.MOVING
            if row.where == weighing.OF_WALK and Reads.WALKS not in known:
                return (zero := constant(0)), zero
            if needs in known | Reads.WALKS:
                plan.reads[q] = how_read(row)
            elif (
                p := next((p for p, gives in givers.items() if needs in gives), None)
            ) is not None:
                plan.reads[q], self.plans[p].reads[q] = RANGE, how_read(row)
                self.ranged.add(q)
            else:
                return constant(-np.inf), constant(np.inf)
            if plan.reads[q] == POINT:
                return node, node
            low, high = (Traced.input(ops.BY_WALK, key, [-1.5, 1.5]) for key in (q, UPPER + q))
            return low, high

        total = _total(parts)
        low, plan.result = ends_of(total, of_input)
        plan.is_exact = low is plan.result
        plan.is_divided = _n_paths(total, {q for q, how in plan.reads.items() if how == SPAN}) > 1
        return plan


def _untraceable(value: Traced) -> Traced:
    raise TypeError("Slopes are looked up, and not computed.")


def _total(parts: list[Summand]) -> Traced:
    """Return their sum for the candidates that meet the conditions, and -inf for others."""
    total = sum((x.value.astype(np.float64) for x in parts if not x.is_condition), constant(0))
    pools = [x.value for x in parts if x.is_condition]
    # Python gives NaN for a condition that it could not work out.
    total = sum((0.0 * x for x in pools if not x.is_whole), total)
    return constant(
        np.where(reduce(and_, (x.astype(bool) for x in pools), constant(True)), total, -np.inf)
    )


def _n_paths(value: Traced, keys: set[int]) -> int:
    """Count the ways in which a value depends on some inputs. With one, its bound is reached."""
    paths: dict[int, int] = {}
    for node in in_order([value]):
        operands = node.operands[:1] if node.op == ops.POLYNOMIAL else node.operands
        is_input = node.op == ops.BY_WALK and node.key in keys
        paths[node.serial] = is_input + sum(paths[x.serial] for x in operands)
    return paths[value.serial]


def packed(inputs: SimulationInputs, classes: list[ClassPrograms]) -> partial[Weigher]:
    """Assemble the programs of all classes, for a `Weigher` that still lacks its network."""
    inputs.keep_polynomials()
    rows, n_inputs = inputs.rows, len(inputs.rows)
    code, programs, fixed = [np.empty((0, 6), np.int64)], [], [np.empty(0)]
    reads: list[tuple[int, int]] = []
    for plan in (plan for of_class in classes for plan in of_class.plans):
        program = assemble([plan.result], 0)
        first_line, first_register = sum(map(len, code)), sum(map(len, fixed))

        def moved(operands: Array, shift: int = first_register) -> Array:
            upper = operands + UPPER - n_inputs
            return np.where(
                operands >= 0, operands + shift, np.where(operands < -UPPER, upper, operands)
            )

        code.append(lines := program.code)
        lines[:, 1:5], lines[:, 5] = (
            moved(lines[:, 1:5]),
            lines[:, 5] + inputs.keep(program.numbers),
        )
        fixed.append(np.zeros(program.n_registers))
        fixed[-1][1 : 1 + len(program.constants)] = program.constants
        calls_python = any(
            rows[q].where == weighing.BY_PYTHON and how != RANGE for q, how in plan.reads.items()
        )
        first_read, described = len(reads), range(len(inputs.statistics) * calls_python)
        reads += (dict.fromkeys(described, POINT) | plan.reads).items()
        places = first_line, first_line + len(lines), first_read, len(reads)
        programs.append([*places, moved(program.outputs)[0], calls_python, plan.is_divided])
    ranged = set().union(*(of_class.ranged for of_class in classes))
    columns = [
        (
            row.where,
            row.column,
            row.table,
            row.is_clock,
            row.is_rank,
            q in ranged,
            _grows(row),
            _passes(row),
        )
        for q, row in enumerate(rows)
    ]
    return partial(
        Weigher,
        code=np.vstack(code),
        numbers=np.concatenate(inputs.numbers),
        registers=np.repeat(np.concatenate(fixed)[:, None], ops.WIDTH, axis=1),
        programs=np.array(programs, np.int64),
        inputs=np.array(columns, np.int64).reshape(-1, 8),
        reads=np.array(reads, np.int64).reshape(-1, 2),
        ranges=np.array([(np.inf, -np.inf, row.number) for row in rows], np.float64).reshape(-1, 3),
        time_edges=np.asarray(inputs.time_edges, np.float64),
    )


def _passes(row: Input) -> bool:
    return Reads.STEP in row.reads


def _grows(row: Input) -> bool:
    """Say whether an input keeps leaving its range, as a degree does and an attribute does not."""
    return _passes(row) or (row.table < 0 and row.where != weighing.FITNESS)
