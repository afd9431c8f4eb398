"""The interior-point method, against cvxpy."""

import numpy as np
import pytest
from dual_problems import FORMS, make_problem, objective, optimum, solve, violation

from mercer import kernels
from mercer.solvers import Settings
from mercer.solvers.dual import decomposition, interior_point

BOUNDED = [form for form in FORMS if form != "squared hinge"]


@pytest.mark.parametrize("kernel", [None, kernels.Linear()], ids=["gaussian", "singular"])
@pytest.mark.parametrize("form", BOUNDED)
def test_it_reaches_the_optimum(form, kernel):
    problem = make_problem(form, 120, kernel)
    c, steps = interior_point.follow_central_path(problem, Settings(tol=1e-7))
    c = problem.feasible(c)
    assert objective(problem, c) == pytest.approx(optimum(problem), rel=1e-6, abs=1e-6)
    assert violation(problem, c) < 1e-6 and steps < 30


@pytest.mark.parametrize("form", ["tube", "nu tube"])
def test_it_ends_a_fit_that_would_crawl(form):
    problem = make_problem(form, 700, kernels.Gaussian(8.0), d=2, C=1e5)
    solution = solve(problem)
    assert solution.certificate.status == "optimal" and violation(problem, solution.coef) < 1e-3
    assert solution.method == "interior point"


def test_it_is_not_tried_on_an_ordinary_fit():
    solution = solve(make_problem("hinge", 2500))
    assert solution.certificate.status == "optimal" and solution.method != "interior point"


def test_an_answer_that_was_cut_short_is_not_taken(monkeypatch):
    monkeypatch.setattr(decomposition, "_BEFORE_INTERIOR", 1e-9)
    problem = make_problem("hinge", 600, C=1e3)
    start = solve(problem, settings=Settings(tol=0.5))
    solution = solve(problem, start.coef, Settings(max_steps=2000))
    assert objective(problem, solution.coef) <= objective(problem, start.coef)
    monkeypatch.setattr(interior_point, "_ITERATIONS", 1)
    solution = solve(problem, start.coef, Settings(max_steps=20_000))
    assert objective(problem, solution.coef) <= objective(problem, start.coef)


def test_where_it_does_not_apply():
    assert interior_point.effort(make_problem("hinge", 500), Settings()) < np.inf
    assert interior_point.effort(make_problem("hinge", 500), Settings(memory=1e6)) == np.inf
    assert interior_point.effort(make_problem("hinge", 7000), Settings(memory=1e10)) == np.inf
    assert interior_point.effort(make_problem("hinge", 500, C=np.inf), Settings()) == np.inf
    assert interior_point.effort(make_problem("hinge", 500, kernels.Sigmoid(1.0)), Settings()) == np.inf
