"""A traced program computes what numpy does."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from netchoice.formula.compiled import interpreter as ops
from netchoice.formula.compiled.assembly import assemble, unsteady_arguments
from netchoice.formula.compiled.traced import Traced

ODD = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 5e-324, 1e-310, 1e308, 709.7, 710, -745, -746]


def computed(function, *columns):
    """`function` of some columns, by the interpreter."""
    inputs = [Traced.input(ops.BY_ROW, q, [-0.5, 0.5]) for q in range(len(columns))]
    program, n = assemble([function(*inputs)], 0), len(columns[0])
    state = np.array([columns[q] for q in program.by_row], float).reshape(-1, n)
    registers = np.zeros((program.n_registers, n))
    registers[1 : 1 + len(program.constants)] = program.constants[:, None]
    ops.run(program.code, program.numbers, registers, state, 0, n)
    (place,) = program.outputs
    return registers[place] if place >= 0 else state[-1 - place]


@pytest.mark.parametrize(
    "function", [np.exp, np.log, np.log1p, np.sqrt, np.tanh, np.floor, np.ceil]
)
def test_elementary_functions_to_the_last_digits(function):
    rng = np.random.default_rng(0)
    sizes = 10.0 ** np.append(rng.uniform(-320, 308, 5000), rng.uniform(-17, 3, 20_000))
    x = np.concatenate([ODD, sizes, -sizes, 1 + sizes, 1 - sizes])
    with np.errstate(all="ignore"):
        assert_allclose(computed(function, x), function(x), rtol=1e-15, atol=1e-323)


UNARY = ["-{}", "abs({})", "np.exp({} / 9)", "np.log1p(abs({}))", "np.sqrt(abs({}))", "({})**2"]
UNARY += ["np.sign({})", "abs({})**1.7", "2.0**np.tanh({})", "np.clip({}, -1, 2)", "({})**-1.0"]
BINARY = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "np.maximum({}, {})"]
BINARY += ["np.minimum({}, {})", "np.hypot({}, {})", "np.where(x > 0, {}, {})"]
BINARY += ["(1.0 * (({} <= y) & ~({} == 1)))", "(1.0 * (({} > 0) + ({} != x)))"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "y", "x", "y", "(x * 0 + 3)"]),
    lambda inner: (
        st.builds(str.format, st.sampled_from(UNARY), inner)
        | st.builds(str.format, st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=8,
)


@settings(max_examples=300)
@given(EXPRESSIONS)
def test_any_arithmetic(code):
    function = eval(f"lambda x, y: {code}", {"np": np})
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    x[:25], y[:25] = np.indices((5, 5)).reshape(2, -1) - 2
    assume(not function(*(Traced.input(ops.BY_ROW, q, [0.5]) for q in (0, 1))).fragile)
    with np.errstate(all="ignore"):
        expected = function(x, y)
    # Rounding can decide the sign of an infinity, or leave a remainder of a difference.
    sure = abs(expected) < 1e9
    assert_allclose(computed(function, x, y)[sure], expected[sure], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "code",
    ["x if x > 0 else 0", "x % 2", "np.cumsum(x)", "x + np.ones(3)", "x.astype(int)", "x & 1"],
)
def test_what_has_no_instruction_is_refused(code):
    with pytest.raises(TypeError):
        eval(code, {"np": np, "x": Traced.input(ops.BY_ROW, 0, [0.5])})


def test_a_jump_after_rounding_is_left_to_numpy():
    x = Traced.input(ops.BY_ROW, 0, [0.5])
    assert np.floor(np.log2(x)).fragile and (np.exp(x) > 2).fragile
    assert not (2 * x + 1 > 3).fragile


def test_only_what_can_turn_may_hide_a_peak():
    age = Traced.input(ops.BY_ROW, 0, [0.5])
    age.moves = True
    assert not unsteady_arguments([np.log(np.exp(-age / 3) + 2), np.sqrt(age)])
    assert unsteady_arguments([np.exp(-((age - 365) ** 2))])
    assert unsteady_arguments([np.tanh(age - 3)])
