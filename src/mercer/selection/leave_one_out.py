"""Exact leave-one-out values, without n fits from scratch.

Without a row of weight w, n is smaller by w, which changes C = 1/(2nλ) and ν's totals. So rows of equal weight
share a base problem: one that has those constants but still holds every row. A row that is not a support vector
of the base can leave without changing it. The others are refitted from there.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.budget import Budget
from mercer.fitting import Formulation
from mercer.problems import Problem, Risk, Solution
from mercer.problems.dual import DualQP, Iterate
from mercer.problems.svm import NuClassification, NuObjective
from mercer.solvers import Settings, solve, solve_many

_REFITS = 32  # that are solved side by side


def remaining_shares(form: Formulation) -> Floats:
    """For each row, what C is divided by when it leaves."""
    weights = form.data.weights
    is_by_lam = isinstance(form.objective, Risk) and form.objective.from_lam
    return 1 - weights / weights.sum() if is_by_lam else np.ones(len(weights))


def left_out(form: Formulation, problem: Problem, rows: Indices, settings: Settings) -> tuple[Floats, Floats]:
    """One subproblem's f on each of `rows` when that row is left out, and the change in the mean of f that it makes.

    The rows need not be the subproblem's own.
    """
    objective, shares = problem.objective, remaining_shares(form)
    if isinstance(objective, NuObjective):
        shares[problem.rows] = 1 - problem.weights / problem.weights.sum()
    values, shifts, solution = np.empty(len(form.data)), np.zeros(len(form.data)), None
    for share in np.unique(shares[rows]).tolist():
        group = rows[shares[rows] == share]
        if isinstance(objective, Risk):
            base = refit = replace(problem, objective=replace(objective, C=objective.C / share))
        else:
            assert isinstance(objective, NuObjective)
            base, refit = replace(problem, objective=replace(objective, nu=objective.nu * share)), problem
        solution = solve(base, solution, settings)
        values[problem.rows] = np.where(np.isin(problem.rows, group), base.values(solution), values[problem.rows])
        if len(others := np.setdiff1d(group, problem.rows)):
            support = solution.coef.nonzero()[0]
            h = problem.gram.product(others, problem.rows[support], solution.coef[support])
            values[others] = h + form.functions[others] @ solution.null_coef
        movers = np.flatnonzero(_could_move(base, solution) & np.isin(problem.rows, group))
        level = np.average(base.values(solution), weights=problem.weights)
        for variable, f in _refits(refit, movers, solution, form.data.schema.task == "classification", settings):
            row = problem.rows[variable]
            values[row], shifts[row] = f[variable], np.average(f, weights=problem.weights) - level
    return values[rows], shifts[rows]


def _refits(
    problem: Problem, variables: Indices, base: Solution, has_classes: bool, settings: Settings
) -> Iterator[tuple[int, Floats]]:
    """Each of these variables, and f on all of them when it is held out."""
    for first in range(0, len(variables), _REFITS):
        Budget.current().check()
        problems = {}
        for i in variables[first : first + _REFITS].tolist():
            without = problem.without(i)
            sides = sorted(without.weights @ (problem.y == sign) for sign in (1, -1))
            if has_classes and isinstance(problem.objective, NuClassification) and sides[0]:
                problem.objective.require_feasible(sides[0], sides[1], " once a row is left out")
            if has_classes and not sides[0]:  # its class is gone, and loses everywhere
                yield i, np.full(len(problem), -problem.y[i])
            else:
                problems[i] = without
        solutions = solve_many(list(problems.values()), [base] * len(problems), settings) if problems else []
        for i, solution in zip(problems, solutions, strict=True):
            yield i, problem.values(solution)


def _could_move(problem: Problem, solution: Solution) -> Mask:
    """The rows whose leaving could change the solution.

    Those are the support vectors. But with no free coefficient, an intercept is only bracketed, and the rows that hold
    its two ends count too.
    """
    form, own = problem.objective.form(problem), solution.dual or solution
    moves = own.coef != 0
    if isinstance(form, DualQP):
        kkt = form.kkt(Iterate.of(form, own), np.arange(len(form)))
        for group in range(len(form.totals)):
            members = form.terms["group"] == group
            if not (members & (kkt.grad_up == kkt.grad_low)).any():
                moves[np.where(members, kkt.grad_up, -np.inf).argmax()] = True
                moves[np.where(members, kkt.grad_low, np.inf).argmin()] = True
    return np.asarray(moves.reshape(-1, len(problem)).any(axis=0))
