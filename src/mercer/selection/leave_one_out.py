"""Exact leave-one-out values, without n fits from scratch.

Without a row of weight w, n is smaller by w, which changes C = 1/(2nλ) and ν's totals. So rows of equal weight
share a base problem: one that has those constants but still holds every row. A row that is not a support vector
of the base can leave without changing it. The others are refitted from there.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.host import thread_count
from mercer.estimators.base import Output, Task
from mercer.gram import Gram
from mercer.paths.together import as_quadratic, solve_together
from mercer.problems import DualQP, Solution
from mercer.selection.team import Answer, Member, is_posed, values_at
from mercer.solvers import Settings, solve

_REFITS = 32  # that are solved side by side


def shrinkage(model: Any, sample_weights: Floats) -> Floats:
    """For each row, what C is divided by when it leaves."""
    is_by_lam = getattr(model, "lam", None) is not None
    return 1 - sample_weights / sample_weights.sum() if is_by_lam else np.ones(len(sample_weights))


def left_out(member: Member, gram: Gram, task: Task, shares: Floats, rows: Indices, settings: Settings) -> Floats:
    """One task's f on each of `rows`, when that row is left out. `shares` is the `shrinkage` of every row."""
    model = member.model
    weights = np.zeros(gram.size)
    weights[task.rows] = task.weights
    if hasattr(model, "nu"):
        shares = 1 - weights / weights.sum()
    values, earlier = np.empty(gram.size), None
    for share in np.unique(shares[rows]):
        group, fitter, base = rows[shares[rows] == share], copy.copy(model), copy.copy(model)
        if hasattr(model, "nu"):
            base.nu = model.nu * share
        elif share != 1:
            base._price = fitter._price = model._price / share
        problem = base._problem(gram, task)
        earlier = _solve_all([problem], earlier, settings, thread_count(model.n_jobs))[0]
        solution = base._in_c_form(problem, task, earlier)
        answer = Answer(Output.of(task, solution), task.rows, solution)
        values[group] = values_at(gram, answer, group, member.training.functions_at(group))
        # With no free coefficient the intercept is only bracketed, and any row might be holding one end.
        movers = np.isin(task.rows, problem.rows[earlier.coef != 0]) | _holds_level(problem, earlier, len(task.rows))
        for variable, value in _refits(
            fitter, gram, task, (movers & np.isin(task.rows, group)).nonzero()[0], earlier, settings
        ):
            values[task.rows[variable]] = value
    return values[rows]


def _refits(
    model: Any, gram: Gram, task: Task, variables: Indices, base: Solution, settings: Settings
) -> Iterator[tuple[int, float]]:
    functions = np.ones((len(task.rows), 1)) if task.functions is None else task.functions
    for first in range(0, len(variables), _REFITS):
        settings.monitor.out_of_time()
        tasks = {}
        for i in variables[first : first + _REFITS].tolist():
            without = task._replace(weights=np.where(np.arange(len(task.rows)) == i, 0.0, task.weights))
            if is_posed(model, without):
                tasks[i] = without
            else:  # its class is gone, and loses everywhere
                yield i, -task.targets[i]
        problems = [model._problem(gram, without) for without in tasks.values()]
        solutions = _solve_all(problems, base, settings, thread_count(model.n_jobs)) if problems else []
        for (i, without), problem, solution in zip(tasks.items(), problems, solutions, strict=True):
            solution = model._in_c_form(problem, without, solution)
            yield i, solution.h[i] + functions[i] @ solution.levels


def _solve_all(problems: list[Any], earlier: Solution | None, settings: Settings, threads: int) -> list[Solution]:
    programs = as_quadratic(problems)
    if not programs:
        return [solve(problem, earlier.coef if earlier else None, settings) for problem in problems]
    if not all(map(_is_feasible, programs)):
        raise ValueError("The specified nu is infeasible once a row is left out. Lower nu.")
    return solve_together(programs, earlier, settings, threads)


def _is_feasible(problem: DualQP) -> bool:
    groups = (problem.terms[problem.terms["group"] == group] for group in range(len(problem.totals)))
    return all(
        terms["low"].sum() * (1 + 1e-12) <= total <= terms["high"].sum() * (1 + 1e-12)
        for terms, total in zip(groups, problem.totals, strict=True)
        if total
    )


def _holds_level(problem: Any, solution: Solution, n: int) -> Any:
    """The rows that bracket a group's level, if it has no free coefficient to fix it."""
    holds, programs = np.zeros(len(problem), bool), as_quadratic([problem])
    if programs:
        program = programs[0]
        kkt = program.kkt(solution.as_iterate(program), np.arange(len(program)))
        for group in range(len(program.totals)):
            own = program.terms["group"] == group
            if not (own & (kkt.grad_up == kkt.grad_low)).any():
                holds[np.where(own, kkt.grad_up, -np.inf).argmax()] = True
                holds[np.where(own, kkt.grad_low, np.inf).argmin()] = True
    return holds.reshape(-1, n).any(axis=0)
