"""The active-set method alone, from a cold start. compute/test_widths.py runs this again with bounds checks."""

import numpy as np
import pytest
from dual_problems import FORMS, make_problem, matrix, objective, optimum, violation

from mercer import kernels
from mercer.problems.conditions import make_terms
from mercer.solvers.dual import active_set


def run(K, terms, c, groups, target, work=1e12):
    T = 1.0 * (terms["group"] == np.arange(groups)[:, None])
    state, h = active_set.State.start(K, T, np.zeros(groups)), K @ c
    for _ in range(100_000 if work < 1e12 else 1):
        active_set.pivots(K, terms, c, h, state, target, 20_000, work)
        if state.done:
            return c
    raise AssertionError("the method did not end")


def solved(problem, target, work=1e12):
    return run(matrix(problem), problem.terms, problem.feasible(), len(problem.totals), target, work)


@pytest.mark.parametrize("kernel", [None, kernels.Linear()], ids=["definite", "singular"])
@pytest.mark.parametrize("form", FORMS)
def test_it_reaches_the_optimum(form, kernel):
    problem = make_problem(form, 70, kernel)
    c = solved(problem, 1e-10)
    assert violation(problem, c) < 1e-9
    assert objective(problem, c) == pytest.approx(optimum(problem), rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("form", ["hinge", "tube", "nu tube"])
def test_columns_of_very_different_sizes(form):
    problem = make_problem(form, 90, kernels.Linear(), scales=[1, 30, 2e4])
    assert violation(problem, solved(problem, 1e-4)) < 1e-3


def test_short_calls_change_nothing():
    problem = make_problem("tube", 60)
    np.testing.assert_array_equal(solved(problem, 1e-9, work=500.0), solved(problem, 1e-9))


@pytest.mark.parametrize("seed", range(20))
def test_an_unbounded_problem_keeps_finite_coefficients(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 3)) * [1e-4, 1e-2, 1]
    K, terms, c = (X @ X.T) ** 2, make_terms(rng.normal(size=40), -np.inf, np.inf, tube=0.05), np.zeros(40)
    active_set.pivots(K, terms, c, K @ c, active_set.State.start(K, np.ones((1, 40)), np.zeros(1)), 1e-3, 5000, 1e12)
    assert np.isfinite(c).all() and abs(c).max() > 1e10


@pytest.mark.parametrize("seed", range(5))
def test_the_totals_hold_on_a_block_whose_values_span_twenty_digits(seed):
    rng = np.random.default_rng(seed)
    X, signs = np.where(rng.random((80, 5)) < 0.03, -9999, rng.normal(size=(80, 5))), np.tile([1.0, -1], 40)
    K, c = (0.3 * X @ X.T + 1) ** 4, signs / 2
    terms = make_terms(np.zeros(80), np.minimum(signs, 0), np.maximum(signs, 0), group=signs < 0)
    state = active_set.State.start(K, np.array([signs > 0, signs < 0], float), np.zeros(2))
    active_set.pivots(K, terms, c, K @ c, state, 1e-3, 2000, 1e12)
    np.testing.assert_allclose([c[::2].sum(), c[1::2].sum()], [20, -20], rtol=1e-12)
