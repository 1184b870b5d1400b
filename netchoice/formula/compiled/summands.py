"""A traced utility as a sum, so that each summand can go with the node that it describes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from netchoice.formula.compiled import interpreter as ops
from netchoice.formula.compiled.piecewise import SplineValue
from netchoice.formula.compiled.traced import Interval, Traced, constant


def summands(value: Traced) -> list[Traced]:
    """Return values that add up to `value`. The B-splines of a curve become one, which is tighter.

    For example, ``2 * (a - b * c)`` gives ``2 * a`` and ``-2 * b * c``.
    """
    found: list[Traced] = []
    curves: dict[tuple[int, ...], tuple[SplineValue, list[Traced], list[float]]] = {}
    for weight, factors in _products(value, 1.0):
        spline = next((x for x in factors if isinstance(x, SplineValue)), None)
        if spline is None:
            found.append(weight * reduce(operator.mul, factors, constant(1)))
            continue
        others = [x for x in factors if x is not spline]
        key = id(spline.splines), *(x.serial for x in (spline.argument, *others))
        weights = curves.setdefault(key, (spline, others, [0.0] * len(spline.splines.table)))[2]
        weights[spline.number] += weight
    for spline, others, weights in curves.values():
        (curve,) = spline.splines.combined(np.array(weights)).traced(spline.argument)
        found.append(reduce(operator.mul, others, curve))
    return found


def log_of_sum(a: Traced, b: Traced) -> Traced:
    """Return log(exp(a) + exp(b)), which does not overflow."""

    def of_points(a: Traced, b: Traced) -> Traced:
        larger = np.maximum(a, b)
        return constant(np.where(larger == -np.inf, larger, larger + np.log1p(np.exp(-abs(a - b)))))

    def ends(ends_of: Callable[[Traced], Interval]) -> Interval:
        low, high = map(of_points, ends_of(a), ends_of(b))
        return low, high

    total = of_points(a, b)
    total.ends = ends
    return total


def _products(value: Traced, weight: float) -> Iterator[tuple[float, list[Traced]]]:
    number, factors = _factors(value)
    if len(factors) == 1 and factors[0].op in (ops.ADD, ops.SUBTRACT):
        (a, b), sign = factors[0].operands, 1 if factors[0].op == ops.ADD else -1
        yield from _products(a, weight * number)
        yield from _products(b, weight * number * sign)
    else:
        yield weight * number, factors


def _factors(value: Traced) -> tuple[float, list[Traced]]:
    """Return the number and the other factors whose product a value is."""
    if value.op == ops.CONSTANT:
        return value.key, []
    if value.op == ops.MULTIPLY and value.operands[0].serial != value.operands[1].serial:
        (a, first), (b, second) = map(_factors, value.operands)
        return a * b, first + second
    if value.op == ops.DIVIDE and (unit := value.operands[1]).op == ops.CONSTANT and unit.key:
        number, factors = _factors(value.operands[0])
        return number / unit.key, factors
    return 1.0, [value]
