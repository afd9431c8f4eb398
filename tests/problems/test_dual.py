import pickle
from dataclasses import replace

import numpy as np
import pytest
from dual_problems import FORMS, make_problem, matrix, objective, optimum, solve, violation

from mercer.problems import NotSeparableError
from mercer.problems.certificate import certificate_of, make_evidence
from mercer.problems.dual import Iterate


def iterate_at(problem, c):
    return Iterate.at(problem.gram, problem.rows, c)


@pytest.mark.parametrize("form", FORMS)
def test_any_feasible_point_is_measured_truly_and_brackets_the_optimum(form):
    problem, rng = make_problem(form, 60), np.random.default_rng(0)
    best = -optimum(problem)
    for start in (None, rng.normal(size=len(problem)), 100 * rng.normal(size=len(problem))):
        c = problem.feasible(start)
        certificate = problem.certify(iterate_at(problem, c), 1e-3, "none", 0, "max_iter").certificate
        assert certificate.status == "max_iter" and not certificate.converged
        assert certificate.kkt_violation == pytest.approx(violation(problem, c))
        assert certificate.dual == pytest.approx(-objective(problem, c))
        assert certificate.dual < best < certificate.primal


@pytest.mark.parametrize("form", FORMS)
def test_a_feasible_start_is_left_alone(form):
    problem = make_problem(form, 60)
    c = solve(problem).coef
    np.testing.assert_allclose(problem.feasible(c), c, atol=1e-12)


def test_float32_cannot_hide_a_violation():
    problem = make_problem("hinge", 60)
    solution = solve(problem)
    c = problem.feasible(0.9 * solution.coef)
    flattering = Iterate(problem.gram, problem.rows, c, solution.h.copy(), abs(solution.h - matrix(problem) @ c) + 1e-9)
    assert problem.certify(flattering, 1e-3, "none", 0, None).certificate.kkt_violation == pytest.approx(
        violation(problem, c)
    )


def test_the_optimum_of_other_totals_is_not_certified():
    problem = make_problem("one class", 60)
    c = solve(problem).coef
    problem = replace(problem, totals=(1.0001 * problem.totals[0],))
    assert problem.certify(iterate_at(problem, c), 1e-3, "none", 0, None).certificate.status == "stalled"


def test_the_worst_part_speaks_for_several():
    evidence = make_evidence(3, "max_iter", violation=[9, 1, 2], primal=2.0, dual=1.5, holds=[1, 0, 0], convex=True)
    whole = certificate_of(evidence)
    assert (whole.status, whole.kkt_violation, whole.gap) == ("max_iter", 2, 0.5)
    assert [part.status for part in whole.parts] == ["optimal", "max_iter", "max_iter"]
    assert "the worst of 3" in str(whole)


def test_the_error_keeps_its_rows_between_processes():
    error = pickle.loads(pickle.dumps(NotSeparableError(np.arange(30))))
    assert isinstance(error, ValueError) and error.rows.tolist() == list(range(30))
    assert "9, ..." in str(error)
