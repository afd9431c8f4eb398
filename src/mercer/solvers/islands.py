"""A start for a problem that falls into islands, as one-hot columns do under a narrow Gaussian.

Only the intercept joins the islands. Given that, each is a small problem with no constraint, whose working
sets hold variables that really interact, and they can all run at once. Newton's method moves the intercept
until the coefficients meet their total, while the tolerance tightens. Decomposition goes on from there.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.cells import NEGLIGIBLE
from mercer.compute.threads import thread_map
from mercer.problems import Iterate, Problem, Solution
from mercer.solvers.monitor import Settings

_GROUP = 1000  # variables: smaller islands are merged, to fill a working set
_FEWEST_GROUPS = 3
_SHARE = 32e6  # bytes of the budget for each group that is running
_FIRST, _REDUCTION = 0.1, 0.1  # of the violation, in the first sweep and in each later one
_LAST = 0.7  # of the tolerance, which leaves room to meet the total exactly
_DAMPING = 0.6  # of the intercept's first moves, since `_give` is too low by up to a half
_SWEEPS = 12

Method = Callable[[Problem, Iterate, Settings], Solution]


def groups_of(problem: Problem, settings: Settings) -> list[Indices]:
    """Sets of variables between which K is negligible, largest first; none if they would not pay."""
    if len(problem) < _FEWEST_GROUPS * _GROUP or len(problem.totals) > 1 or settings.max_steps < np.inf:
        return []
    if (islands := problem.gram.islands()) is None:
        return []
    labels = islands[problem.rows]
    sizes, group_of, room, count = np.bincount(labels), np.zeros(labels.max() + 1, np.intp), 0, 0
    for island in np.argsort(-sizes, kind="stable").tolist():
        if sizes[island] > room:
            count, room = count + 1, _GROUP
        group_of[island], room = count - 1, max(0, room - sizes[island])
    order = np.argsort(group_of[labels], kind="stable")
    return np.split(order, np.cumsum(np.bincount(group_of[labels]))[:-1]) if count >= _FEWEST_GROUPS else []


def descend_on_islands(
    problem: Problem, iterate: Iterate, groups: list[Indices], settings: Settings, method: Method
) -> int:
    """Improve the iterate, which may then be a little off its total. Returns the steps."""
    gram, unit, before = problem.gram, problem.unit or 1.0, iterate.c.copy()
    survey, last = problem.survey(iterate, np.arange(len(problem))), _LAST * settings.tol * unit
    level, target, steps = float(survey.levels.sum()), max(last, _FIRST * survey.violation), 0
    share, moves, excess, damping = min(settings.budget, _SHARE), 0.0, 0.0, _DAMPING

    def improve(group: Indices) -> tuple[int, float]:
        rows, terms = problem.rows[group], problem.terms.take(group)
        terms["target"] -= level
        own = replace(settings, tol=target / unit, budget=share, finish=settings.finish and is_final, nested=True)
        start = Iterate(gram, rows, iterate.c[group], iterate.h[group], iterate.error[group])
        solution = method(Problem(gram, rows, terms, (), unit), start, own)
        iterate.c[group], iterate.h[group], iterate.error[group] = solution.coef, solution.h, solution.error
        return solution.steps, _give(problem, group, solution.coef) if problem.totals else 0.0

    for sweep in range(_SWEEPS if survey.violation > last / _REDUCTION else 0):
        is_final = target == last and (abs(moves) < last or sweep == _SWEEPS - 1)
        settings.monitor.report(survey.violation, target / _REDUCTION, last)
        results = thread_map(improve, groups, gram.threads, int(settings.budget // share), settings.monitor.cancel)
        steps, give = steps + sum(result[0] for result in results), sum(result[1] for result in results)
        excess, earlier = iterate.c.sum() - problem.totals[0] if problem.totals else 0.0, excess
        if excess * earlier < 0 and abs(moves) > target:  # the last move overshot, so the islands give more than that
            damping *= abs(earlier) / (abs(earlier) + abs(excess))
        moves = float(np.clip(damping * excess / max(give, 1.0), -survey.violation / 4, survey.violation / 4))
        if is_final or settings.monitor.out_of_time():
            break
        level, target = level + moves, max(last, _REDUCTION * target, min(target, abs(moves) / 2))
    iterate.error += NEGLIGIBLE[np.dtype(np.float32)] * abs(iterate.c - before).sum()
    return steps


def _give(problem: Problem, group: Indices, c: Floats) -> float:
    """How much Σc falls when the level rises by 1. It is 1ᵀK⁻¹1 on the free variables, with K lumped by rows."""
    terms = problem.terms.take(group)
    free = (c != 0) & (c > terms["low"]) & (c < terms["high"])
    rows, own = problem.rows[group[free]], np.where(c > 0, terms["above"], terms["below"])[free]
    return float((1 / (problem.gram.rough_matvec(rows, rows, np.ones(len(rows)))[0] + own)).sum()) if len(rows) else 0.0
