"""Descents in one compiled call, alone and in batches."""

import numpy as np
import pytest
from dual_problems import FORMS, make_problem, matrix, violation

from mercer import kernels
from mercer.gram import gram
from mercer.problems import svm
from mercer.problems.batch import Batch
from mercer.solvers import Settings, solve
from mercer.solvers.dual import row_cache
from mercer.solvers.dual.course import solve_batch


def descend(problem, settings):
    return row_cache.descend_directly(problem, np.array([0, len(problem)]), problem.feasible(), settings)


@pytest.mark.parametrize("kernel", [None, kernels.Matern(nu=1.5)], ids=["float32", "float64"])
@pytest.mark.parametrize("n", [1, 2, 33, 150, 450])
@pytest.mark.parametrize("form", FORMS[:2] + FORMS[5:7])
def test_h_is_within_its_error_and_the_conditions_hold(form, n, kernel):
    problem = make_problem(form, n + 3, kernel, C=0.5)
    iterate, _ = descend(problem, Settings())
    assert (abs(matrix(problem) @ iterate.c - iterate.h) <= iterate.error + 1e-12).all()
    assert not iterate.error[iterate.c != 0].any()
    assert violation(problem, iterate.c) <= 1e-3


def test_few_support_vectors_cost_few_rows():
    X = np.random.default_rng(0).normal(size=(6000, 2))
    signs = np.sign(X[:, 0])
    K = gram(kernels.Gaussian(0.01), X + 5 * signs[:, None], 1e8, 1)
    solution = solve(svm.classification(K, np.arange(6000), signs, np.ones(6000), 100.0))
    assert solution.certificate.status == "optimal"
    assert K.evaluations < 300 * 6000


@pytest.mark.parametrize("budget", [1.1e6, 1e8])
def test_it_gives_up_within_its_memory_and_leaves_an_honest_start(budget):
    problem = make_problem("hinge", 2000)
    assert row_cache.suits(problem, 2000, 0, Settings(budget=budget))
    iterate, _ = descend(problem, Settings(budget=budget, tol=1e-12))
    assert 0 < 4 * problem.gram.evaluations <= min(budget, 8 << 20)
    assert violation(problem, iterate.c) > 1e-12
    assert (abs(matrix(problem) @ iterate.c - iterate.h) <= iterate.error).all()


@pytest.mark.parametrize("settings", [Settings(), Settings(max_steps=20), Settings(budget=1e5)])
@pytest.mark.parametrize(
    "kernel, C",
    [(kernels.Gaussian(0.5), 3.0), (kernels.Linear(), 1e3), (kernels.Sigmoid(0.1), 1.0)],
    ids=["gaussian", "slow", "indefinite"],
)
def test_a_batch_gives_what_each_problem_gives_alone(kernel, C, settings):
    rng, sizes = np.random.default_rng(0), [2, 700, 9, 400, 401, 64]
    X = rng.normal(size=(900, 3))
    rows = np.concatenate([np.sort(rng.choice(900, size, replace=False)) for size in sizes])
    signs = np.where(X[rows, 0] + rng.normal(size=len(rows)) > 0, 1.0, -1.0)
    signs[:2] = 1, -1
    whole = svm.classification(gram(kernel, X, 1e8, 1), rows, signs, rng.choice([0.5, 1.0], len(rows)), C)
    batch = Batch(whole, np.cumsum([0, *sizes]))
    together = solve_batch(batch, settings)
    for number in range(len(sizes)):
        part, problem = batch.part(number)
        alone = solve(problem, settings=settings)
        np.testing.assert_array_equal(together.coef[part], alone.coef)
        assert (together.intercepts[number], together.steps[number]) == (alone.intercept, alone.steps)
        assert together.certificates[number] == alone.certificate


def test_a_batch_does_not_certify_what_float32_could_hide_or_what_misses_its_total():
    problem = make_problem("hinge", 100)
    batch, iterate = Batch(problem, np.array([0, 100])), solve(problem).as_iterate(problem)
    assert batch.certify(iterate, 1e-3)[1][0].status == "optimal"
    iterate.error[:] = 1e-5
    assert batch.certify(iterate, 1e-3)[1] == [None]
    iterate.error[:] = 0
    iterate.c[iterate.c.argmax()] *= 0.9999
    assert batch.certify(iterate, 10.0)[1] == [None]
