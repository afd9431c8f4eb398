"""Which method a problem takes, and how related problems share their work."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from mercer.compute.arrays import Floats
from mercer.compute.budget import Budget, Deadline, OutOfTime
from mercer.losses import Squared
from mercer.problems import Problem, Risk, Solution
from mercer.problems.basis import ConstrainedProblem
from mercer.problems.certificate import no_evidence
from mercer.problems.dual import DualQP, Iterate
from mercer.problems.nystroem.problem import NystroemProblem
from mercer.problems.problem import Form
from mercer.problems.smooth import SmoothProblem
from mercer.solvers.cccp import solve_cccp
from mercer.solvers.dual import direct
from mercer.solvers.dual.augmented_lagrangian import solve_constrained
from mercer.solvers.dual.course import descend, solve_dual
from mercer.solvers.dual.shared_block import shared_starts, suits_another_kernel
from mercer.solvers.nystroem import solve_nystroem
from mercer.solvers.settings import MAX_VARIABLES, Settings, keeping
from mercer.solvers.smooth.newton import solve_smooth
from mercer.solvers.smooth.spectral import Eigenbases, interpolate

# A coefficient for each row, or the solution of a related problem on the same rows. Any such start is safe. A problem
# that `has_dual` also takes an iterate on its rows, whose h is trusted.
Start = Floats | Solution | Iterate | None

_SAME = 2.0**-50  # of a coefficient: the rounding of a few products
_GUESS_ROWS, _GUESS_SECONDS = 256, 0.15  # from which a fit that was cut short takes its intercept


def solve(problem: Problem | NystroemProblem, start: Start = None, settings: Settings | None = None) -> Solution:
    """Solve one problem, or one batch. A fit that runs out of time still gives a solution, which says so."""
    settings = settings or Settings()
    if isinstance(problem, NystroemProblem):
        return solve_nystroem(problem, _coefficients(start), settings)
    return solve_many([problem], [start], settings)[0]


def solve_many(
    problems: Sequence[Problem],
    starts: Sequence[Start],
    settings: Settings,
    eigenbases: Eigenbases | None = None,
    same_kernel: bool = True,
) -> list[Solution]:
    """Solve problems that have the same rows and kind of objective, but their own weights and constants.

    They share what pays. The class pairs of a batch descend in one compiled call. Quadratic programs, such as folds,
    take their steps on one stored block. Least squares uses one of the `eigenbases`. A problem with no start takes the
    first one's solution. Without `same_kernel`, the starts were found under another kernel.
    """
    first = problems[0]
    if first.starts is not None:
        return _solve_batches(problems, starts, settings, eigenbases, same_kernel)
    if not first.objective.convex or _interpolates(first):
        return [_solve_one(problem, start, settings) for problem, start in zip(problems, starts, strict=True)]
    try:
        if (
            eigenbases is not None
            and is_least_squares(first)
            and first.gram.line is None
            and (eigenbasis := eigenbases.covering(problems, settings.memory))
        ):
            solutions = [eigenbasis.solve(_form(problem), settings.tol) for problem in problems]
            # Rounding, or a null space that a fold does not pin down, can spoil the closed form.
            pairs = zip(problems, solutions, strict=True)
            return [each if each.converged else _solve_one(problem, None, settings) for problem, each in pairs]
        if not same_kernel and not _suit_another_kernel(first, starts[0]):
            starts, same_kernel = [None] * len(problems), True
        if starts[0] is None and len(problems) > 1:
            solution = _solve_one(first, None, settings)
            return [solution, *solve_many(problems[1:], [solution] * (len(problems) - 1), settings)]
        return _solve_side_by_side(problems, starts, settings, same_kernel)
    except OutOfTime:
        return [cut_short(problem, _coefficients(start)) for problem, start in zip(problems, starts, strict=True)]


def is_least_squares(problem: Problem) -> bool:
    return isinstance(problem.objective, Risk) and type(problem.objective.loss) is Squared


def _solve_side_by_side(
    problems: Sequence[Problem], starts: Sequence[Start], settings: Settings, same_kernel: bool
) -> list[Solution]:
    earlier = [start.dual or start for start in starts if isinstance(start, Solution) and start.is_measured]
    if len(earlier) < len(problems) or not has_dual(problems[0]) or problems[0].gram.features is not None:
        return [_solve_one(problem, start, settings) for problem, start in zip(problems, starts, strict=True)]
    forms = [_form(problem) for problem in problems]
    if len(forms[0]) <= MAX_VARIABLES:
        return list(map(_solve_one, problems, starts, repeat(settings), forms))
    iterates = shared_starts(forms, earlier, settings, same_kernel)
    own, at_once = settings.shared(len(forms[0])) if len(problems) > 1 else (settings, 1)
    solutions = Budget.current().map(
        lambda k: _solve_one(problems[k], iterates[k], own, forms[k]), range(len(forms)), at_once
    )
    return [replace(solution, method=f"shared block, {solution.method}") for solution in solutions]


def _solve_batches(
    batches: Sequence[Problem],
    starts: Sequence[Start],
    settings: Settings,
    eigenbases: Eigenbases | None,
    same_kernel: bool,
) -> list[Solution]:
    """Each batch in one descent if they all suit that. Otherwise, one pair of classes at a time."""
    try:
        if has_dual(batches[0]):
            forms = [_form(batch) for batch in batches]
            starts = starts if same_kernel else [None] * len(batches)
            guesses = list(map(DualQP.feasible, forms, map(_variables, batches, starts, forms)))
            if all(direct.suits(form, c, settings) for form, c in zip(forms, guesses, strict=True)):
                return [_solve_form(*each, settings) for each in zip(batches, forms, guesses, strict=True)]
    except OutOfTime:
        return [cut_short(batch, _coefficients(start)) for batch, start in zip(batches, starts, strict=True)]

    def solve_part(number: int) -> list[Solution]:
        budget = Budget.current()
        parts = [batch.part(number) for batch in batches]
        own = parts[0][0]
        own_starts = [
            start.part(number, own) if isinstance(start, Solution) else _rows_of(_coefficients(start), own)
            for start in starts
        ]
        if budget.deadline.has_passed(budget.deadline.grace):  # pairs may be thousands, so none gets an intercept
            return [_unmeasured(part, 0 * part.y, np.zeros(part.functions.shape[1])) for _, part in parts]
        return solve_many([part for _, part in parts], own_starts, settings, eigenbases, same_kernel)

    return [Solution.joined(list(parts)) for parts in zip(*map(solve_part, range(batches[0].count)), strict=True)]


def _solve_one(problem: Problem, start: Start, settings: Settings, form: Form | None = None) -> Solution:
    """If the problem's form is given, an iterate is in the variables of that."""
    risk = problem.objective
    try:
        Budget.current().check()
        if isinstance(start, Iterate):
            if form is None:
                start = _in_variables(problem, form := _form(problem), start)
            return _solve_form(problem, form, start, settings)
        if isinstance(risk, Risk):
            if _interpolates(problem):
                return interpolate(problem, settings.tol)
            if math.isfinite(risk.loss.cap):
                return solve_cccp(problem, risk, _coefficients(start), settings, _solve_as_stated)
            if (surrogate := risk.loss.surrogate()) is not None:
                first = solve(replace(problem, objective=replace(risk, loss=surrogate)), start, settings)
                with keeping(lambda: (first.coef, first.null_coef)):
                    second = _solve_as_stated(problem, first.coef, settings.after(first.steps))
                return replace(second, steps=first.steps + second.steps)
        return _solve_as_stated(problem, start, settings, form)
    except OutOfTime as stop:
        if stop.coef is None:
            return cut_short(problem, None if isinstance(start, Iterate) else _coefficients(start))
        return cut_short(problem, risk.coefficients(problem, stop.coef), stop.null_coef)


def _solve_as_stated(problem: Problem, start: Start, settings: Settings, form: Form | None = None) -> Solution:
    form = problem.objective.form(problem) if form is None else form
    return _solve_form(problem, form, _variables(problem, start, form), settings)


def _solve_form(problem: Problem, form: Any, start: Any, settings: Settings) -> Solution:
    if isinstance(form, SmoothProblem):
        solution = solve_smooth(form, start, settings)
    elif isinstance(form, ConstrainedProblem):
        solution = solve_constrained(form, start, settings, descend)
    else:
        solution = solve_dual(form, start, settings)
    with keeping(lambda: (solution.coef, None)):
        restated = problem.objective.restate(problem, form, solution, settings.tol)
    # Restating a float32 answer can tip it just over the tolerance.
    return restated if settings.finish or restated is solution else replace(restated, evidence=solution.evidence)


def cut_short(problem: Problem, coef: Floats | None = None, null_coef: Floats | None = None) -> Solution:
    """A usable function, for a problem whose time ran out before h was known. Nothing is claimed of it."""
    coef = np.zeros(problem.y.shape) if coef is None else (coef.T * (problem.weights > 0)).T
    if problem.starts is not None:
        null_coef = np.zeros((problem.functions.shape[1], problem.count))
    elif null_coef is None:
        coef, null_coef = _with_null_coef(problem, coef)
    return _unmeasured(problem, coef, null_coef)


def _unmeasured(problem: Problem, coef: Floats, null_coef: Floats) -> Solution:
    steps = 0 if problem.starts is None else np.zeros(problem.count, np.intp)
    h, error = np.zeros(coef.shape), np.full(coef.shape, np.inf)
    return Solution(coef, null_coef, no_evidence(problem.count), "none", steps, h, error)


def _with_null_coef(problem: Problem, coef: Floats) -> tuple[Floats, Floats]:
    """Fit the null space on a sample of the rows. If that takes too long, h is dropped, and then that part too."""
    used, support = problem.weights.nonzero()[0], np.flatnonzero(coef.reshape(len(coef), -1).any(axis=1))
    sample = problem.on(used[:: 1 + len(used) // max(_GUESS_ROWS, 4 * problem.functions.shape[1])])
    for kept in (support, support[:0]) if len(support) else (support,):
        with replace(Budget.current(), deadline=Deadline(_GUESS_SECONDS, grace=0.0)).active(), suppress(OutOfTime):
            h = np.zeros(sample.y.shape)
            if len(kept):
                h = problem.gram.product(sample.rows, problem.rows[kept], coef[kept])
            return coef * bool(len(kept)), problem.objective.guess_null_coef(sample, h)
    return 0 * coef, np.zeros((problem.functions.shape[1], *coef.shape[1:]))


def _form(problem: Problem) -> Any:
    return problem.objective.form(problem)


def has_dual(problem: Problem) -> bool:
    """Whether the problem is a convex `DualQP` and no more."""
    risk = problem.objective
    if not isinstance(risk, Risk):
        return problem.y.ndim == 1
    is_plain = math.isinf(risk.loss.cap) and (problem.has_only_intercept or not problem.functions.size)
    return is_plain and risk.loss.dual_terms(problem.y) is not None


def _interpolates(problem: Problem) -> bool:
    risk = problem.objective
    return isinstance(risk, Risk) and risk.interpolates


def _suit_another_kernel(problem: Problem, start: Start) -> bool:
    if not (isinstance(start, Solution) and has_dual(problem)):
        return False
    form: DualQP = _form(problem)
    return MAX_VARIABLES < len(form) == len((start.dual or start).coef) and suits_another_kernel(
        form, start.dual or start
    )


def _variables(problem: Problem, start: Start, form: Form) -> Floats | None:
    """A start in the variables of the problem's form."""
    coef = _coefficients(start)
    return None if coef is None else problem.objective.variables(problem, form, coef)


def _in_variables(problem: Problem, form: DualQP, start: Iterate) -> Iterate:
    """A feasible iterate of the form, near one on the problem's rows.

    Most coefficients change by one factor, or not at all, so h needs kernel values only for the others.
    """
    variables = form.feasible(problem.objective.variables(problem, form, start.c))
    c, support = problem.objective.coefficients(problem, variables), np.flatnonzero(start.c)
    ratios = c[support] / start.c[support]
    factor = float(np.quantile(ratios, 0.5, method="lower")) if len(support) else 1.0
    change = c - factor * start.c
    moved = np.flatnonzero(abs(change) > _SAME * abs(c))
    h = factor * start.h + problem.gram.product(problem.rows, problem.rows[moved], change[moved])
    copies = len(form) // len(problem)
    error = math.hypot(factor * start.accumulated_error, form.rounding_error(variables))
    return Iterate(form.gram, form.rows, variables, np.tile(h, copies), np.tile(factor * start.error, copies), error)


def _coefficients(start: Start) -> Floats | None:
    return start.coef if isinstance(start, Solution) else start.c if isinstance(start, Iterate) else start


def _rows_of(coef: Floats | None, rows: slice) -> Floats | None:
    return None if coef is None or not coef[rows].any() else coef[rows]
