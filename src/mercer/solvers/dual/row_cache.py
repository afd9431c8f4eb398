"""Pair steps on whole rows of K, which are computed in batches for the worst violators, and then kept.

Each step keeps h current everywhere, so no value is computed twice, and few rows belong to points that do not end as
support vectors. The method stops when memory runs out or its steps begin to cost more than the rows did, and
decomposition goes on from there.

Here the rounds are taken in Python, so that threads can compute the rows of a large problem whose kernel values are
costly. `direct.py` runs the same descent in one compiled call.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats, Indices, aligned
from mercer.compute.budget import Budget
from mercer.compute.first_use import interpretable
from mercer.compute.vectors import padded, wide_lane_count
from mercer.gram import Gram
from mercer.gram.classes import SharedRows
from mercer.problems.dual import KKT, DualQP, Iterate
from mercer.solvers.dual.block import BlockSolver
from mercer.solvers.dual.smo import CHANGE, change_error, pair_steps, scratch_rows
from mercer.solvers.dual.working_set import BINS, worst_violators
from mercer.solvers.settings import MAX_VARIABLES, Settings

COSTLY = 120  # multiply-adds for one value, from which reading it again is several times quicker
_GROWTH = 0.15  # a batch is one panel, or this share of the rows kept so far: each reads all the points again
_REDUCTION = 0.2  # of the violation, among the kept rows, before more are chosen
_STEPS_PER_ROW = 12  # pair steps that each row may pay for, plus one for each 8 multiply-adds of its values
_FEWEST_SHARING, _SHARED_MEMORY = 5, 0.6  # problems that would compute more than half of K; its share of the budget


class RowCache(NamedTuple):
    """Which variables have a row of K, with the working space for choosing more."""

    slots: Indices  # each variable's row, or -1
    order: Indices  # each row's variable
    points: Indices  # each row's point in the Gram
    everything: Indices
    chosen: Indices
    counts: Indices
    rates: Floats  # a row for `grad_up`, one for `grad_low`, and one for the intercepts

    @classmethod
    def of(cls, n: int) -> "RowCache":
        """For n variables. Nothing is filled in."""
        return cls(*np.empty((5, n), np.intp), np.empty(BINS, np.intp), np.empty((3, max(n, 2))))  # type: ignore[call-arg]


def worth_caching_rows(problem: DualQP) -> bool:
    return bool(problem.totals) and problem.gram.cost >= COSTLY


def share_rows(gram: Gram, rows: Indices, problems: int, memory: float) -> float:
    """Compute a costly K once for so many problems on these ascending rows, if that pays. Returns the bytes taken."""
    fits = len(rows) > MAX_VARIABLES and 4.0 * len(rows) ** 2 <= _SHARED_MEMORY * memory
    if gram.shared_rows is None and fits and problems >= _FEWEST_SHARING and gram.float32_error:
        gram.shared_rows = SharedRows(gram.fill, rows)
    return float(gram.shared_rows.values.nbytes) if gram.shared_rows else 0.0


def descend_on_cached_rows(
    problem: DualQP,
    iterate: Iterate,
    solver: BlockSolver,
    settings: Settings,
    float32: bool,
    goal: Callable[[KKT], float],
) -> None:
    """Improve the iterate, at best until its violation is down to `goal`."""
    n, dtype = len(problem), np.dtype(np.float32 if float32 else np.float64)
    stride, panel, everything = padded(n, dtype), wide_lane_count(dtype), np.arange(n)
    capacity = int(min(n, settings.memory // (stride * dtype.itemsize)))
    if capacity < 2 * panel:
        return
    K = Budget.current().workspace.matrix(capacity, stride, dtype)
    scratch = aligned(scratch_rows(len(problem.totals)) * stride, dtype).reshape(-1, stride)
    cache, kept, spent = RowCache.of(n), 0, 0
    cache.slots[:] = -1
    while solver.may_continue():
        violation, intercepts, grad_up, grad_low = kkt = problem.kkt(iterate, everything)
        target = goal(kkt)
        if violation <= target:
            return
        count, target, violators = choose_rows(grad_up, grad_low, violation, target, kept, capacity, panel, cache)
        if violators and not count:
            return
        new = slice(kept, kept := kept + count)
        (problem.gram.shared_rows or problem.gram).fill(problem.rows[cache.order[new]], problem.rows, K[new])
        K[new, n:] = 0
        limit = min(solver.steps_left, int(kept * (_STEPS_PER_ROW + problem.gram.cost / 8)) - spent, 1 + int(5e8 // n))
        steps, travel = pair_steps(
            K, cache.slots, problem.terms, iterate.c, iterate.h, intercepts, target, limit, scratch
        )
        solver.steps, spent = solver.steps + steps, spent + steps
        iterate.h += scratch[CHANGE, :n]
        if float32:
            iterate.error += change_error(scratch, steps, travel, problem.gram.float32_error)
        if not steps:
            return


@interpretable
def choose_rows(
    grad_up: Floats,
    grad_low: Floats,
    violation: float,
    goal: float,
    kept: int,
    capacity: int,
    panel: int,
    cache: RowCache,
) -> tuple[int, float, int]:
    """Give slots to the next batch of variables. It overwrites the rates.

    Returns their number, the violation to which pair steps should then go, and how many violators had no row.
    """
    violators = 0
    for k in range(grad_up.size):
        if cache.slots[k] >= 0:
            grad_up[k], grad_low[k] = -math.inf, math.inf
        violators += (
            max(grad_up[k], -grad_low[k]) > goal / 4
        )  # one under half the goal can be left: the intercept lies midway
    # A panel takes as long half empty, so variables that nearly violate fill it up.
    batch = min(capacity - kept, max(1, int(_GROWTH * kept) // panel) * panel) if violators else 0
    count = batch and worst_violators(grad_up, grad_low, violation / 2, violation, batch, cache.counts, cache.chosen)
    for at in range(count):
        cache.order[kept + at], cache.slots[cache.chosen[at]] = cache.chosen[at], kept + at
    # With few newcomers the rows are nearly all there, and it is worth going the whole way.
    share = min(1.0, violators / panel)
    return count, max(0.9 * goal, _REDUCTION * violation * share * share), violators
