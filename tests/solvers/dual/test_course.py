"""Each route to the optimum of a quadratic program, judged by cvxpy and by a fresh computation of the conditions."""

import numpy as np
import pytest
from dual_problems import FORMS, make_problem, matrix, objective, optimum, solve, violation

from mercer import kernels
from mercer.problems.dual import Iterate
from mercer.solvers import Settings
from mercer.solvers.dual import decomposition
from mercer.solvers.dual.block import BlockSolver
from mercer.solvers.dual.row_cache import descend_on_cached_rows, worth_caching_rows
from mercer.solvers.settings import MAX_VARIABLES


def assert_solved(problem, solution, tol):
    certificate, found = solution.certificate, violation(problem, solution.coef)
    assert certificate.status == "optimal"
    assert found <= problem.tolerance(tol, solution.null_coef)
    assert certificate.kkt_violation == pytest.approx(found, abs=1e-9)
    assert abs(certificate.dual + objective(problem, solution.coef)) <= certificate.gap_error + 1e-10
    assert (abs(matrix(problem) @ solution.coef - solution.h) <= solution.error + 1e-8).all()


@pytest.mark.parametrize("form", FORMS)
def test_small_problems_are_solved_to_rounding_whatever_the_tolerance(form):
    problem = make_problem(form, 100)
    solution = solve(problem, settings=Settings(tol=0.1))
    assert_solved(problem, solution, 1e-10)
    assert -solution.certificate.dual == pytest.approx(optimum(problem), rel=1e-7)
    assert abs(solution.certificate.gap) < 1e-8


@pytest.mark.parametrize("form", FORMS)
def test_the_objectives_bracket_the_optimum_of_a_larger_problem(form):
    problem = make_problem(form, 420, kernels.Gaussian(0.1), d=2)
    assert len(problem) > MAX_VARIABLES
    solution, best = solve(problem, settings=Settings(tol=0.01)), -optimum(problem)
    assert_solved(problem, solution, 0.01)
    slack = solution.certificate.gap_error + 1e-7 * max(1, abs(best))
    assert solution.certificate.dual - slack <= best <= solution.certificate.primal + slack


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("settings", [Settings(), Settings(tol=1e-7), Settings(shrinking=False, memory=1e5)])
def test_decomposition(form, settings):
    problem = make_problem(form, 1400 if form == "nu tube" else 2800)
    assert not worth_caching_rows(problem)
    assert_solved(problem, solve(problem, settings=settings), settings.tol)


@pytest.mark.parametrize("budget", [1e9, 2e6], ids=["all fit", "memory runs out"])
@pytest.mark.parametrize("form", FORMS[:5])
def test_cached_rows(form, budget):
    problem = make_problem(form, 900, d=130)
    assert worth_caching_rows(problem)
    assert_solved(problem, solve(problem, settings=Settings(memory=budget)), 1e-3)


@pytest.mark.parametrize("float32", [True, False])
def test_cached_rows_are_computed_once_and_their_error_is_recorded(float32):
    problem = make_problem("hinge", 900, d=130)
    iterate = problem.begin(None, float32)
    descend_on_cached_rows(
        problem, iterate, BlockSolver(problem, Settings()), Settings(memory=1e9), float32, lambda kkt: 0.01
    )
    assert problem.gram.evaluations <= 900**2
    assert violation(problem, iterate.c) < 0.011
    assert (abs(matrix(problem) @ iterate.c - iterate.h) <= iterate.error + 1e-11).all()


def test_both_kinds_of_shrinking_save_kernel_values(monkeypatch):
    reductions, shrink = set(), decomposition._Decomposition._shrink

    def spy(self, kkt):
        reductions.add((result := shrink(self, kkt)) and result[1])
        return result

    monkeypatch.setattr(decomposition._Decomposition, "_shrink", spy)
    problems = [make_problem("hinge", 16_000) for _ in range(2)]
    plain, shrunk = (solve(p, settings=Settings(shrinking=s)) for p, s in zip(problems, (False, True), strict=True))
    assert len(reductions - {None}) == 2
    assert shrunk.certificate.dual == pytest.approx(plain.certificate.dual, rel=1e-6)
    assert problems[1].gram.evaluations < problems[0].gram.evaluations


@pytest.mark.parametrize("n", [80, 1500])
@pytest.mark.parametrize("form", ["hinge", "tube"])
def test_unscaled_columns_reach_the_optimum(form, n):
    problem = make_problem(form, n, kernels.Linear(), C=0.5, scales=[1, 12, 1e4])
    solution = solve(problem)
    assert solution.certificate.status == "optimal" and violation(problem, solution.coef) < 1e-3
    assert solution.certificate.gap < 1e-3 * solution.certificate.primal
    assert solution.steps < 100 * n


@pytest.mark.parametrize("n", [100, 1200])
@pytest.mark.parametrize("form", FORMS)
def test_any_start_is_safe_and_the_answer_is_a_good_one(form, n):
    problem = make_problem(form, n)
    wild = solve(problem, 30 * np.random.default_rng(0).normal(size=len(problem)))
    assert_solved(problem, wild, 1e-3)
    start = Iterate(problem.gram, problem.rows, wild.coef.copy(), wild.h.copy(), wild.error.copy())
    again = solve(problem, start)
    assert_solved(problem, again, 1e-3)
    assert again.steps <= wild.steps / 5
    np.testing.assert_array_equal(start.c, wild.coef)


@pytest.mark.parametrize("n", [100, 1200, 2800])
@pytest.mark.parametrize("steps", [0, 1, 40])
def test_a_limit_on_steps_gives_an_honest_certificate(n, steps):
    problem = make_problem("hinge", n)
    solution = solve(problem, settings=Settings(max_steps=steps))
    assert (solution.certificate.status, solution.steps) == ("max_iter", steps)
    assert solution.certificate.kkt_violation == pytest.approx(violation(problem, solution.coef))


@pytest.mark.parametrize("n", [100, 1200])
def test_a_tolerance_under_rounding_error_stalls_soon_with_all_that_float64_can_give(n):
    problem = make_problem("tube", n)
    solution = solve(problem, settings=Settings(tol=1e-300))
    assert solution.certificate.status == "stalled"
    assert violation(problem, solution.coef) < 1e-10
    assert solution.steps < 1000 * n
