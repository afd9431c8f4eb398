"""A start for a problem that falls into islands, as one-hot columns do under a narrow Gaussian.

Only the intercept joins the islands. Given that, each is a small problem with no constraint, whose working
sets hold variables that really interact, and they can all run at once. Newton's method moves the intercept
until the coefficients meet their total, while the tolerance tightens. In the last sweep each island takes
a share of what is still missing. Decomposition goes on from there, and seldom has much to do.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.cells import BETWEEN_ISLANDS
from mercer.problems import Solution
from mercer.problems.dual import DualQP, Iterate
from mercer.solvers.settings import Settings

_GROUP = 1000  # variables: smaller islands are merged, to fill a working set
_FEWEST_GROUPS = 3
_SHARE = 38e6  # bytes of the budget for each group that is running: a first working set, with its factor
_REDUCTION = 0.1  # of the violation, in each sweep
_LAST = 0.7  # of the tolerance, which leaves room for the islands' intercepts to differ
_SWEEPS = 12

Method = Callable[[DualQP, Iterate, Settings], Solution]


def groups_of(problem: DualQP, settings: Settings) -> list[Indices]:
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


def descend_on_components(
    problem: DualQP, iterate: Iterate, groups: list[Indices], settings: Settings, method: Method
) -> int:
    """Improve the iterate, which may then be a little off its total. Returns the steps."""
    gram, unit, before = problem.gram, problem.unit or 1.0, iterate.c.copy()
    kkt, last = problem.kkt(iterate, np.arange(len(problem))), _LAST * settings.tol * unit
    if kkt.violation * _REDUCTION <= last:
        return 0
    intercept, target, share = float(kkt.intercepts.sum()), _REDUCTION * kkt.violation, min(settings.memory, _SHARE)

    def sweep(changes: Floats | None = None) -> int:
        """Solve each group at the intercept or, in the last sweep, with a given change in its own total."""

        def improve(number: int) -> Solution:
            group = groups[number]
            rows, terms, c = problem.rows[group], problem.terms.take(group), iterate.c[group]
            terms["target"] -= intercept
            totals = () if changes is None or not problem.totals else (float(c.sum() + changes[number]),)
            finish = settings.finish and changes is not None
            own = replace(settings, tol=target / unit, memory=share, finish=finish, nested=True)
            start = Iterate(gram, rows, c, iterate.h[group], iterate.error[group], iterate.accumulated_error)
            return method(DualQP(gram, rows, terms, totals, unit), start, own)

        Budget.current().progress.report(kkt.violation, target / _REDUCTION, last)
        at_once = int(settings.memory // share) if share > 0 else 1
        solutions = Budget.current().map(improve, range(len(groups)), at_once)
        for group, solution in zip(groups, solutions, strict=True):
            iterate.c[group], iterate.h[group], iterate.error[group] = solution.coef, solution.h, solution.error
        iterate.accumulated_error = max(solution.accumulated_error for solution in solutions)
        return sum(solution.steps for solution in solutions)

    steps, gives, excess, move = 0, np.zeros(len(groups)), 0.0, 0.0
    for number in range(_SWEEPS if problem.totals else 0):
        steps += sweep()
        excess, earlier = iterate.c.sum() - problem.totals[0], excess
        if not number:
            gives = np.array(Budget.current().map(lambda group: _give(problem, group, iterate.c[group]), groups))
            gives += 1 / len(groups)
        elif excess * earlier < 0 and abs(move) > target:  # it overshot, so the islands give more than was thought
            gives *= 1 + abs(excess / earlier)
        move = float(np.clip(excess / gives.sum(), -kkt.violation / 4, kkt.violation / 4))
        intercept, target = intercept + move, max(_REDUCTION * target, min(target, abs(move) / 4))
        if target <= last or Budget.current().out_of_time():
            break
    target = last
    steps += sweep(-excess * gives / (gives.sum() or 1.0))
    iterate.accumulated_error += BETWEEN_ISLANDS * problem.lengths.max() ** 2 * abs(iterate.c - before).sum()
    return steps


def _give(problem: DualQP, group: Indices, c: Floats) -> float:
    """How much Σc falls when the intercept rises by 1. It is 1ᵀK⁻¹1 on the free variables, with K lumped by rows."""
    terms = problem.terms.take(group)
    free = (c != 0) & (c > terms["low"]) & (c < terms["high"])
    rows, own = problem.rows[group[free]], np.where(c > 0, terms["above"], terms["below"])[free]
    return (
        float((1 / (problem.gram.float32_product(rows, rows, np.ones(len(rows)))[0] + own)).sum()) if len(rows) else 0.0
    )
