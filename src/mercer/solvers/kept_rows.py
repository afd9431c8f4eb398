"""A start for problems whose kernel values are costly: keep whole rows of K.

Rows are computed in batches, for the worst violators, and pair steps run among the variables that have
one. Each step keeps h current everywhere, so no value is computed twice, and few rows belong to points
that do not end as support vectors. It stops when memory runs out or the steps begin to cost more than
the rows did; decomposition goes on from there.
"""

import math
from collections.abc import Callable

import numpy as np

from mercer.compute.vectors import aligned, padded
from mercer.problems import Iterate, Problem
from mercer.problems.quadratic import Survey
from mercer.solvers import smo
from mercer.solvers.block import BlockSolver
from mercer.solvers.working_set import worst_violators

_COSTLY = 80  # multiply-adds for one value, from which reading it again is several times quicker
_BATCH = 64  # rows at a time, which is one panel: fewer waste less, but each batch reads all the points again
_GROWTH = 0.15  # a batch may also be this share of the rows kept so far
_REDUCTION = 0.2  # of the violation, among the kept rows, before more are chosen
_STEPS_PER_ROW = 12  # pair steps that each row may pay for, plus one for each 8 multiply-adds of its values


def worth_keeping_rows(problem: Problem) -> bool:
    return bool(problem.totals) and problem.gram.cost >= _COSTLY


def descend_on_kept_rows(
    problem: Problem, iterate: Iterate, solver: BlockSolver, budget: float, rough: bool, goal: Callable[[Survey], float]
) -> None:
    """Improve the iterate, at best until its violation is down to `goal`."""
    n, dtype = len(problem), np.dtype(np.float32 if rough else np.float64)
    stride, everything = padded(n, dtype), np.arange(n)
    capacity = int(min(n, budget // (stride * dtype.itemsize)))
    if capacity < 2 * _BATCH:
        return
    K = solver.memory(capacity * stride * dtype.itemsize).view(dtype).reshape(capacity, stride)
    scratch = aligned(smo.scratch_rows(len(problem.totals)) * stride, dtype).reshape(-1, stride)
    slots, kept, spent = np.full(n, -1), 0, 0
    while solver.may_continue():
        survey = problem.survey(iterate, everything)
        target = goal(survey)
        if survey.violation <= target:
            return
        # A violator under half the target can be left alone: the level lies midway.
        outside = slots < 0
        rise = np.where(outside & (survey.rise > target / 4), survey.rise, -math.inf)
        fall = np.where(outside & (survey.fall < -target / 4), survey.fall, math.inf)
        batch = max(_BATCH, int(_GROWTH * kept))
        new = worst_violators(survey._replace(rise=rise, fall=fall), batch // 2).nonzero()[0]
        if kept + len(new) > capacity:
            return
        problem.gram.fill(problem.rows[new], problem.rows, K[kept : kept + len(new)])
        K[kept : kept + len(new), n:] = 0
        slots[new] = np.arange(kept, kept + len(new))
        kept += len(new)
        # With few newcomers the rows are nearly all there, and it is worth going the whole way.
        target = max(0.9 * target, _REDUCTION * survey.violation * min(1.0, 2 * len(new) / batch) ** 2)
        limit = min(solver.steps_left, int(kept * (_STEPS_PER_ROW + problem.gram.cost / 8)) - spent, 1 + int(5e8 // n))
        steps, travel = smo.pair_steps(
            K, slots, problem.terms, iterate.c, iterate.h, survey.levels, target, limit, scratch
        )
        solver.steps, spent = solver.steps + steps, spent + steps
        iterate.h += scratch[smo.CHANGE, :n]
        if rough:
            iterate.error += smo.change_error(scratch, steps, travel, problem.gram.rough_error)
        if not steps:
            return
