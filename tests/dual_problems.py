"""Dual problems of every form, and their optima according to cvxpy."""

import cvxpy as cp
import numpy as np

from mercer import kernels
from mercer.losses import EpsilonInsensitive, Hinge
from mercer.problems import Problem, Risk, svm
from mercer.problems.conditions import make_terms
from mercer.problems.dual import DualQP
from mercer.solvers import Settings
from mercer.solvers.dual.course import solve_dual

FORMS = ("hinge", "tube", "one class", "nu hinge", "nu tube", "squared hinge", "expectile", "no intercept")


def stated(gram, rows, y, weights, objective, starts=None):
    """A problem with an intercept."""
    return Problem(gram, rows, y, weights, np.ones((len(rows), 1)), objective, starts)


def dual_of(gram, rows, y, weights, objective, starts=None):
    return objective.form(stated(gram, rows, y, weights, objective, starts))


def solve(problem, start=None, settings=None):
    return solve_dual(problem, start, settings or Settings())


def make_problem(form, n, kernel=None, d=3, C=5.0, scales=1.0):
    rng = np.random.default_rng(n)
    X, rows, weights = rng.normal(size=(n, d)), np.arange(n), rng.choice([0.0, 0.5, 1.0, 2.0], n)
    y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.5 * rng.normal(size=n)
    signs, K = np.where(y > 0, 1.0, -1.0), (kernel or kernels.Gaussian(1.5 / d)).training_gram(X * scales, 1e8)
    edge = np.where(weights > 0, signs * np.inf, 0.0)
    return {
        "hinge": lambda: dual_of(K, rows, signs, weights, Risk(Hinge(), C)),
        "tube": lambda: dual_of(K, rows, y, weights, Risk(EpsilonInsensitive(0.2), C)),
        "one class": lambda: dual_of(K, rows, y, weights, svm.OneClass(0.3)),
        "nu hinge": lambda: dual_of(K, rows, signs, weights, svm.NuClassification(0.6)),
        "nu tube": lambda: dual_of(K, rows, y, weights, svm.NuRegression(0.4, C)),
        "squared hinge": lambda: DualQP(
            K, rows, make_terms(signs, np.minimum(edge, 0), np.maximum(edge, 0), above=1 / C, below=1 / C)
        ),
        "expectile": lambda: DualQP(K, rows, make_terms(y, -C * weights, C * weights, above=0.1, below=0.4, tube=0.1)),
        "no intercept": lambda: DualQP(K, rows, make_terms(y, -C * weights, 0.3 * C * weights), totals=()),
    }[form]()


def matrix(problem):
    return problem.gram.block(problem.rows, problem.rows)


def objective(problem, c):
    """½cᵀKc + Σψ(c), which is minus the dual objective."""
    t = problem.terms
    return (
        c @ matrix(problem) @ c / 2
        - t["target"] @ c
        + t["tube"] @ abs(c)
        + np.where(c > 0, t["above"], t["below"]) @ c**2 / 2
    )


def optimum(problem):
    t, c = problem.terms, cp.Variable(len(problem))
    values, vectors = np.linalg.eigh(matrix(problem))
    kept = values > 1e-14 * values.max()
    cost = (
        cp.sum_squares((vectors[:, kept] * np.sqrt(values[kept])).T @ c) / 2 - t["target"] @ c + t["tube"] @ cp.abs(c)
    )
    if t["above"].any():
        cost += (t["above"] @ cp.pos(c) ** 2 + t["below"] @ cp.neg(c) ** 2) / 2
    low, high = np.isfinite(t["low"]), np.isfinite(t["high"])
    constraints = [c[low] >= t["low"][low], c[high] <= t["high"][high]]
    constraints += [cp.sum(c[t["group"] == group]) == total for group, total in enumerate(problem.totals)]
    return cp.Problem(cp.Minimize(cost), constraints).solve(solver=cp.CLARABEL)


def violation(problem, c):
    """The largest violation of the optimality conditions, from a fresh h. It asserts that c is feasible."""
    t = problem.terms
    assert ((t["low"] <= c) & (c <= t["high"])).all()
    rate = t["target"] - matrix(problem) @ c - c * np.where(c > 0, t["above"], t["below"])
    grad_up = np.where(c < t["high"], rate - np.where(c >= 0, t["tube"], -t["tube"]), -np.inf)
    grad_low = np.where(c > t["low"], rate - np.where(c > 0, t["tube"], -t["tube"]), np.inf)
    worst = 0.0 if problem.totals else max(grad_up.max(), 0) - min(grad_low.min(), 0)
    for group, total in enumerate(problem.totals):
        members = t["group"] == group
        assert abs(c[members].sum() - total) <= 1e-11 * abs(c).sum()
        worst = max(worst, grad_up[members].max() - grad_low[members].min())
    return worst
