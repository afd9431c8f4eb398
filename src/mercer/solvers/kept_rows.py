"""A start for problems whose kernel values are costly: keep whole rows of K.

Rows are computed in batches, for the worst violators, and pair steps run among the variables that have
one. Each step keeps h current everywhere, so no value is computed twice, and few rows belong to points
that do not end as support vectors. It stops when memory runs out or the steps begin to cost more than
the rows did; decomposition goes on from there.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.jit import compiled
from mercer.compute.vectors import aligned, padded, wide_lane_count
from mercer.problems import Iterate, Problem
from mercer.problems.quadratic import Survey
from mercer.solvers import smo
from mercer.solvers.block import BlockSolver
from mercer.solvers.monitor import Settings
from mercer.solvers.violators import BINS, worst_violators

_COSTLY = 80  # multiply-adds for one value, from which reading it again is several times quicker
_GROWTH = 0.15  # a batch is one panel, or this share of the rows kept so far: each reads all the points again
_REDUCTION = 0.2  # of the violation, among the kept rows, before more are chosen
_STEPS_PER_ROW = 12  # pair steps that each row may pay for, plus one for each 8 multiply-adds of its values


class Shelf(NamedTuple):
    """Which variables have a row of K, with the working space for choosing more."""

    slots: Indices  # each variable's row, or -1
    order: Indices  # each row's variable
    points: Indices  # each row's point in the Gram
    everything: Indices
    chosen: Indices
    counts: Indices
    rates: Floats  # a row for `rise`, and one for `fall`

    @classmethod
    def of(cls, n: int) -> "Shelf":
        """For n variables. Nothing is filled in."""
        return cls(*np.empty((5, n), np.intp), np.empty(BINS, np.intp), np.empty((2, n)))  # type: ignore[call-arg]


def worth_keeping_rows(problem: Problem) -> bool:
    return bool(problem.totals) and problem.gram.cost >= _COSTLY


def descend_on_kept_rows(
    problem: Problem,
    iterate: Iterate,
    solver: BlockSolver,
    settings: Settings,
    rough: bool,
    goal: Callable[[Survey], float],
) -> None:
    """Improve the iterate, at best until its violation is down to `goal`."""
    n, dtype = len(problem), np.dtype(np.float32 if rough else np.float64)
    stride, panel, everything = padded(n, dtype), wide_lane_count(dtype), np.arange(n)
    capacity = int(min(n, settings.budget // (stride * dtype.itemsize)))
    if capacity < 2 * panel:
        return
    K = settings.workspace.matrix(capacity, stride, dtype)
    scratch = aligned(smo.scratch_rows(len(problem.totals)) * stride, dtype).reshape(-1, stride)
    shelf, kept, spent = Shelf.of(n), 0, 0
    shelf.slots[:] = -1
    while solver.may_continue():
        violation, levels, rise, fall = survey = problem.survey(iterate, everything)
        target = goal(survey)
        if violation <= target:
            return
        count, target, violators = choose_rows(rise, fall, violation, target, kept, capacity, panel, shelf)
        if violators and not count:
            return
        new = slice(kept, kept := kept + count)
        problem.gram.fill(problem.rows[shelf.order[new]], problem.rows, K[new])
        K[new, n:] = 0
        limit = min(solver.steps_left, int(kept * (_STEPS_PER_ROW + problem.gram.cost / 8)) - spent, 1 + int(5e8 // n))
        steps, travel = smo.pair_steps(
            K, shelf.slots, problem.terms, iterate.c, iterate.h, levels, target, limit, scratch
        )
        solver.steps, spent = solver.steps + steps, spent + steps
        iterate.h += scratch[smo.CHANGE, :n]
        if rough:
            iterate.error += smo.change_error(scratch, steps, travel, problem.gram.rough_error)
        if not steps:
            return


@compiled
def choose_rows(
    rise: Floats, fall: Floats, violation: float, goal: float, kept: int, capacity: int, panel: int, shelf: Shelf
) -> tuple[int, float, int]:
    """Give slots to the next batch of variables. It overwrites the rates.

    Returns their number, the violation to which pair steps should then go, and how many violators had no row.
    """
    violators = 0
    for k in range(rise.size):
        if shelf.slots[k] >= 0:
            rise[k], fall[k] = -math.inf, math.inf
        violators += max(rise[k], -fall[k]) > goal / 4  # one under half the goal can be left: the level lies midway
    # A panel takes as long half empty, so variables that nearly violate fill it up.
    batch = min(capacity - kept, max(1, int(_GROWTH * kept) // panel) * panel) if violators else 0
    count = worst_violators(rise, fall, violation / 2, violation, batch, shelf.counts, shelf.chosen)
    for at in range(count):
        shelf.order[kept + at], shelf.slots[shelf.chosen[at]] = shelf.chosen[at], kept + at
    # With few newcomers the rows are nearly all there, and it is worth going the whole way.
    share = min(1.0, violators / panel)
    return count, max(0.9 * goal, _REDUCTION * violation * share * share), violators
