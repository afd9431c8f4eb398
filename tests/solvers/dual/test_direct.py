"""Descents in one compiled call, alone and in batches."""

from dataclasses import replace

import numpy as np
import pytest
from dual_problems import FORMS, dual_of, make_problem, matrix, solve, violation

from mercer import kernels
from mercer.losses import Hinge
from mercer.problems import Risk
from mercer.problems.dual import Iterate
from mercer.solvers import Settings
from mercer.solvers.dual import direct


def descend(problem, settings):
    return direct.descend_directly(problem, problem.feasible(), settings)[0]


@pytest.mark.parametrize("kernel", [None, kernels.Matern(nu=1.5)], ids=["float32", "float64"])
@pytest.mark.parametrize("n", [1, 2, 33, 150, 450])
@pytest.mark.parametrize("form", FORMS[:2] + FORMS[5:7])
def test_h_is_within_its_error_and_the_conditions_hold(form, n, kernel):
    problem = make_problem(form, n + 3, kernel, C=0.5)
    iterate = descend(problem, Settings())
    assert (abs(matrix(problem) @ iterate.c - iterate.h) <= iterate.error + 1e-12).all()
    assert not iterate.error[iterate.c != 0].any()
    assert violation(problem, iterate.c) <= 1e-3


def test_few_support_vectors_cost_few_rows():
    X = np.random.default_rng(0).normal(size=(6000, 2))
    signs = np.sign(X[:, 0])
    K = kernels.Gaussian(0.01).training_gram(X + 5 * signs[:, None], 1e8)
    solution = solve(dual_of(K, np.arange(6000), signs, np.ones(6000), Risk(Hinge(), 100.0)))
    assert solution.certificate.status == "optimal"
    assert K.evaluations < 300 * 6000


@pytest.mark.parametrize("budget", [1.1e6, 1e8])
def test_it_gives_up_within_its_memory_and_leaves_an_honest_start(budget):
    problem = make_problem("hinge", 2000)
    assert direct.suits(problem, None, Settings(memory=budget))
    iterate = descend(problem, Settings(memory=budget, tol=1e-12))
    assert 0 < 4 * problem.gram.evaluations <= min(budget, 8 << 20)
    assert violation(problem, iterate.c) > 1e-12
    assert (abs(matrix(problem) @ iterate.c - iterate.h) <= iterate.error).all()


def test_a_batch_does_not_certify_what_float32_hides_or_what_misses_its_total():
    problem = make_problem("hinge", 100)
    batch, iterate = replace(problem, starts=np.array([0, 100])), Iterate.of(problem, solve(problem))
    assert batch.certify(iterate, 1e-3, "none", 0).converged
    iterate.c, iterate.error[:] = 0.9 * iterate.c, 1.0  # h still looks optimal, but admits that it may be far off
    assert not batch.certify(iterate, 1e-3, "none", 0).converged
    iterate.c[iterate.c.argmax()] *= 0.9999
    assert not batch.certify(iterate, 10.0, "none", 0).converged
