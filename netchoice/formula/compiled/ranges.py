"""The least and the largest value of traced arithmetic, when its inputs lie in intervals.

This is interval arithmetic; see Moore, "Interval analysis". The ends that it gives are safe, but
they can be too far apart if an input occurs twice. For x from 0 to 1, x - x has the ends -1 and 1.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from netchoice.formula.compiled import interpreter as ops
from netchoice.formula.compiled.assembly import in_order
from netchoice.formula.compiled.traced import Interval, Traced, constant, spanning, times

_ZERO, _ONE, _INFINITE = constant(0), constant(1), constant(np.inf)


def ends_of(value: Traced, of_input: Callable[[Traced], Interval]) -> Interval:
    """Return the two ends of a `value`. Where it is known exactly, they are one object."""
    found: dict[int, Interval] = {}
    for node in in_order([value]):
        given = [found[x.serial] for x in node.operands]
        if not given:
            ends = (node, node) if node.op == ops.CONSTANT else of_input(node)
        elif all(low is high for low, high in given):
            point = Traced(node.op, *(low for low, _ in given), key=node.key)
            ends = point, point
        elif node.ends is not None:
            ends = node.ends(lambda x: found[x.serial])
        else:
            ends = _RULES.get(node.op, _rising)(node, *given)
        found[node.serial] = ends
    return found[value.serial]


def _where(condition: Traced, a: Traced, b: Traced) -> Traced:
    return Traced(ops.WHERE, a, b, condition)


def _is_repeated(node: Traced) -> bool:
    return node.operands[0].serial == node.operands[1].serial


def _rising(node: Traced, *operands: Interval) -> Interval:
    """The rule for an instruction that never falls as an operand rises."""
    lows, highs = zip(*operands, strict=True)
    if (least := {ops.LOG: 0.0, ops.SQRT: 0.0, ops.LOG1P: -1.0}.get(node.op)) is not None:
        lows = (np.maximum(lows[0], least),)
    return Traced(node.op, *lows, key=node.key), Traced(node.op, *highs, key=node.key)


def _difference(node: Traced, a: Interval, b: Interval) -> Interval:
    return a[0] - b[1], a[1] - b[0]


def _size(node: Traced, x: Interval) -> Interval:
    return np.maximum(np.maximum(x[0], -x[1]), 0), np.maximum(-x[0], x[1])


def _product(node: Traced, a: Interval, b: Interval) -> Interval:
    if _is_repeated(node):
        low, high = _size(node, a)
        return low * low, high * high
    for (factor, same), (low, high) in ((a, b), (b, a)):
        if factor is same and factor.sign == 1:
            return times(factor, low), times(factor, high)
        if factor is same and factor.sign == -1:
            return times(factor, high), times(factor, low)
    return _any_product(a, b)


def _any_product(a: Interval, b: Interval) -> Interval:
    return spanning(*(times(x, y) for x in _each(a) for y in _each(b)))


def _each(ends: Interval) -> tuple[Traced, ...]:
    return ends[:1] if ends[0] is ends[1] else ends


def _quotient(node: Traced, a: Interval, b: Interval) -> Interval:
    if b[0] is b[1] and b[0].op == ops.CONSTANT and b[0].key > 0:
        return a[0] / b[0], a[1] / b[0]
    keeps_sign = (b[0] >= 0) | (b[1] < 0)
    inverse = _where(keeps_sign, 1 / b[1], -_INFINITE), _where(keeps_sign, 1 / b[0], _INFINITE)
    return _any_product(a, inverse)


def _power(node: Traced, x: Interval, y: Interval) -> Interval:
    least, largest = (constant(np.log(size)) for size in _size(node, x))
    low, high = (constant(np.exp(end)) for end in _any_product(y, (least, largest)))
    # A whole power of a negative number may have either sign.
    return _where(x[0] < 0, -high, low), high


def _less(node: Traced, a: Interval, b: Interval) -> Interval:
    return a[1] < b[0], a[0] < b[1]


def _equal(node: Traced, a: Interval, b: Interval) -> Interval:
    if _is_repeated(node):
        # This is the test for NaN, which an interval holds only if it is infinite.
        return a[1] - a[0] < _INFINITE, _ONE
    return (a[0] == b[1]) & (a[1] == b[0]), ~((a[1] < b[0]) | (b[1] < a[0]))


def _either(node: Traced, a: Interval, b: Interval, condition: Interval) -> Interval:
    low, high = condition
    if low is high:
        return _where(low, a[0], b[0]), _where(low, a[1], b[1])
    if b[0].op == ops.CONSTANT and np.isnan(b[0].key):
        # This marks a missing level, which is refused when a candidate has it and not before.
        return a
    always, never = (low > 0) | (high < 0), (low == _ZERO) & (high == _ZERO)
    both = spanning(a[0], b[0])[0], spanning(a[1], b[1])[1]
    first, last = (_where(always, a[k], _where(never, b[k], both[k])) for k in range(2))
    return first, last


_RULES: dict[int, Callable[..., Interval]] = {
    ops.SUBTRACT: _difference,
    ops.ABS: _size,
    ops.MULTIPLY: _product,
    ops.TIMES: _product,
    ops.DIVIDE: _quotient,
    ops.POWER: _power,
    ops.LESS: _less,
    ops.EQUAL: _equal,
    ops.WHERE: _either,
}
