"""The probability of a list, against a sum over its orders and against exact fractions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.tools.numdiff import approx_fprime

from netchoice.likelihood.lists import Lists, ListsOfProbabilities


def exactly(odds):
    """The integral term by term: inclusion and exclusion, which only fractions can bear."""
    odds = [Fraction(r) for r in odds]
    subsets = (s for n in range(len(odds) + 1) for s in itertools.combinations(odds, n))
    p = sum(Fraction((-1) ** len(s)) / (1 + sum(s)) for s in subsets)
    return math.log(p.numerator) - math.log(p.denominator)


@settings(max_examples=150)
@given(st.lists(st.floats(-40, 25), min_size=1, max_size=7))
def test_any_odds(log_odds):
    found = Lists(np.array(log_odds), np.zeros(len(log_odds), int)).log_p.sum()
    assert found == pytest.approx(exactly(np.exp(log_odds)), abs=1e-10)


@pytest.mark.parametrize(("n", "k"), [(10**6, 2), (50, 49), (3000, 1500), (5000, 4990), (9, 9)])
def test_equal_candidates_give_one_over_the_number_of_lists(n, k):
    found = ListsOfProbabilities(np.full(k, -np.log(n)), np.zeros(k, int)).log_p.sum()
    assert found == pytest.approx(-math.log(math.comb(n, k)), abs=1e-7)


@pytest.mark.parametrize(("kind", "level"), [(Lists, -6), (Lists, 1), (ListsOfProbabilities, -3.5)])
def test_derivatives(kind, level):
    number = np.repeat([0, 1, 2], [5, 1, 3])
    x = level + np.random.default_rng(0).normal(size=9)
    here = kind(x, number)
    slope = approx_fprime(x, lambda y: kind(y, number).log_p.sum(), 1e-5, centered=True)
    bend = approx_fprime(x, lambda y: kind(y, number).slope, 1e-5, centered=True)
    assert_allclose(here.slope, slope, atol=1e-8)
    assert_allclose(here.information_times(np.eye(9)), -bend, atol=1e-7)


def test_members_that_are_certain_impossible_or_absent():
    number = np.zeros(3, int)
    two = Lists(np.array([0.5, -1.0]), number[:2]).log_p.sum()
    assert Lists(np.array([0.5, np.inf, -1]), number).log_p.sum() == pytest.approx(two)
    counted = np.array([True, False, True])
    assert Lists(np.array([0.5, np.nan, -1]), number, counted).log_p.sum() == two
    assert Lists(np.array([0.5, -np.inf, -1]), number).log_p.sum() == -np.inf
    assert np.isnan(Lists(np.array([0.5, np.nan, -1]), number).log_p.sum())
