from dataclasses import replace

import numpy as np
import pytest
from samples import classes

from mercer import kernels
from mercer.gram import gram
from mercer.paths.together import solve_from_other_kernel, solve_together
from mercer.problems import svm
from mercer.solvers import Settings, solve

X, Y = classes(1500)
ROWS, SIGNS = np.arange(1500), 2.0 * Y - 1


def folds(K, C):
    return [svm.classification(K, ROWS, SIGNS, 1.0 * (fold != ROWS % 5), C) for fold in range(5)]


def assert_optimal(problems, solutions, gamma):
    """By the conditions for the hinge, on a kernel matrix that NumPy computes."""
    K = np.exp(-gamma * ((X[:, None] - X) ** 2).sum(axis=2))
    for problem, solution in zip(problems, solutions, strict=True):
        alpha, bound = SIGNS * solution.coef, problem.terms["high"] - problem.terms["low"]
        margins = SIGNS * (K @ solution.coef + solution.intercept)
        assert (alpha >= 0).all() and (alpha <= bound).all() and abs(solution.coef.sum()) < 1e-9 * alpha.sum()
        assert margins[alpha < bound].min() > 1 - 1e-3 and margins[alpha > 0].max() < 1 + 1e-3


@pytest.mark.parametrize("settings", [Settings(), Settings(budget=1e5)], ids=["block", "no room for one"])
def test_every_fold_reaches_its_optimum_along_a_path(settings):
    K, solutions = gram(kernels.Gaussian(0.5), X, 2e8, 1), None
    for C in (0.1, 1, 30, 0.5):
        solutions = solve_together(folds(K, C), solutions, settings, threads=2)
        assert_optimal(folds(K, C), solutions, 0.5)


def test_folds_share_kernel_values():
    shared, apart = (gram(kernels.Gaussian(0.5), X, 2e8, 1) for _ in range(2))
    solutions, settings = None, replace(Settings(), finish=False)
    for C in (0.25, 1, 4):
        solutions = solve_together(folds(shared, C), solutions, settings)
        for problem in folds(apart, C):
            solve(problem, None, settings)
    assert shared.evaluations < 0.6 * apart.evaluations


@pytest.mark.parametrize("settings", [Settings(), Settings(budget=1e5)], ids=["block", "no room for one"])
@pytest.mark.parametrize(("before", "after"), [(0.1, 0.4), (8, 0.1)], ids=["bounded", "free"])
def test_a_start_from_another_kernel_reaches_the_optimum(before, after, settings):
    old, new = (folds(gram(kernels.Gaussian(gamma), X, 2e8, 1), 3) for gamma in (before, after))
    assert_optimal(new, solve_from_other_kernel(new, solve_together(old, None, settings), settings), after)
