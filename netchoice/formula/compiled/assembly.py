"""From traced values to a program that computes them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from netchoice.formula.compiled import interpreter as ops
from netchoice.formula.compiled.interpreter import Program
from netchoice.formula.compiled.traced import Traced, constant

#: Whether the argument of each nonlinear instruction matters by its ratios; see `Argument`.
_RELATIVE = {ops.LOG: True, ops.LOG1P: True, ops.SQRT: True, ops.EXP: False, ops.TANH: False}


def in_order(outputs: Iterable[Traced]) -> list[Traced]:
    """All that the `outputs` are made of, each after its operands."""
    found, stack = {}, list(outputs)
    while stack:
        if (value := stack.pop()).serial not in found:
            found[value.serial] = value
            stack += value.operands
    return [found[serial] for serial in sorted(found)]


def assemble(results: Iterable[Any], n_walks: int) -> Program:
    """The program for some `results`. What they share is computed once."""
    outputs = list(map(constant, results))
    numbers: dict[tuple[Any, ...], int] = {}
    number_of: dict[int, int] = {}
    for value in in_order(outputs):
        what = (value.op, value.key, *(number_of[x.serial] for x in value.operands))
        number_of[value.serial] = numbers.setdefault(what, len(numbers))
    values, wanted = list(numbers), [number_of[value.serial] for value in outputs]

    def inputs(op: int) -> dict[int, Any]:
        return {
            number: key for number, (operation, key, *_) in enumerate(values) if operation == op
        }

    kinds = ops.BY_CELL, ops.BY_ROW, ops.BY_SET, ops.CONSTANT
    by_cell, by_row, by_set, constants = map(inputs, kinds)
    place = {number: -1 - walk for number, walk in inputs(ops.BY_WALK).items()}
    place |= {number: -1 - q for q, number in enumerate([*by_cell, *by_row], n_walks)}
    place |= dict.fromkeys(inputs(ops.LATER), 0)
    place |= {number: r for r, number in enumerate([*by_set, *constants], 1)}
    n_registers = n_fixed = 1 + len(by_set) + len(constants)

    last_use = {x: number for number, (_, _, *operands) in enumerate(values) for x in operands}
    last_use |= dict.fromkeys(wanted, len(values))
    code: list[list[int]] = []
    free: list[int] = []
    tables = b""
    for number, (op, table, *operands) in enumerate(values):
        if operands:
            # A loop is vectorised only if it does not write where it reads.
            place[number] = free.pop() if free else n_registers
            n_registers = max(n_registers, place[number] + 1)
            code.append([op, place[number], *(place[x] for x in (operands * 3)[:3])])
            code[-1].append(len(tables) // 8)
            tables += table or b""
            free += {place[x] for x in operands if last_use[x] == number and place[x] >= n_fixed}
    return Program(
        np.array(code, np.int64).reshape(-1, 6),
        np.frombuffer(tables).copy(),
        np.array([place[number] for number in wanted], np.int64),
        np.array(list(by_cell.values()), np.int64),
        np.array(list(by_row.values()), np.int64),
        np.array(list(by_set.values()), np.int64),
        np.array(list(constants.values()), np.float64),
        n_registers,
    )


def unsteady_arguments(outputs: Iterable[Any]) -> list[tuple[Traced, bool]]:
    """The arguments of nonlinear functions that may hide a peak in time, as in `Argument`."""
    found = []
    for value in in_order(map(constant, outputs)):
        if value.op == ops.POWER:
            base, exponent = value.operands
            found += [(base, True), (exponent * np.log(abs(base)), False)]
        elif value.op == ops.DIVIDE:
            found.append((value.operands[1], True))
        elif value.op in _RELATIVE:
            found.append((value.operands[0] + float(value.op == ops.LOG1P), _RELATIVE[value.op]))
    return [(argument, relative) for argument, relative in found if not argument.is_steady]
