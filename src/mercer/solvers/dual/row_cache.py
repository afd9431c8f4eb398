"""Pair steps on whole rows of K, which are computed in batches for the worst violators, and then kept.

Each step keeps h current everywhere, so no value is computed twice, and few rows belong to points that do not end as
support vectors. The method stops when memory runs out or its steps begin to cost more than the rows did, and
decomposition goes on from there.

It has two drivers. `descend_directly` runs whole descents in one compiled call, because rounds in Python would take
longer than the arithmetic of a class pair. `descend_on_cached_rows` takes its rounds in Python, so that threads can
compute the rows of a large problem whose kernel values are costly.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices, Mask, aligned
from mercer.compute.budget import Budget
from mercer.compute.jit import compiled, subroutine
from mercer.compute.products import sum_rows
from mercer.compute.tiles import RowSource, fill_rows
from mercer.compute.vectors import lanes, padded, wide_lane_count, wide_lanes
from mercer.problems import conditions
from mercer.problems.conditions import Programs, unit_of
from mercer.problems.dual import KKT, DualQP, Iterate
from mercer.solvers.dual.block import PATIENCE, SPARE_STEPS, BlockSolver
from mercer.solvers.dual.smo import CHANGE, change_error, pair_steps, scratch_rows
from mercer.solvers.dual.working_set import BINS, worst_violators
from mercer.solvers.settings import MAX_VARIABLES, Settings, small_tol

_COSTLY = 80  # multiply-adds for one value, from which reading it again is several times quicker
_GROWTH = 0.15  # a batch is one panel, or this share of the rows kept so far: each reads all the points again
_REDUCTION = 0.2  # of the violation, among the kept rows, before more are chosen
_STEPS_PER_ROW = 12  # pair steps that each row may pay for, plus one for each 8 multiply-adds of its values
# Past these allowances, threads and a working set's block gain more than Python costs.
_BYTES = 8 << 20  # of rows
_COSTLY_WORK = 1e9  # multiply-adds for all of K, if its values are worth keeping
_VISITS = 5_000_000  # steps × variables
_CROWD = 2  # violators for each row that there is still room for, once two batches have had their turn
_SCRATCH_ROWS = scratch_rows(2)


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
    return bool(problem.totals) and problem.gram.cost >= _COSTLY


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
        problem.gram.fill(problem.rows[cache.order[new]], problem.rows, K[new])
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


@compiled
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


class _Limits(NamedTuple):
    """What a direct descent may spend on each problem."""

    values: int  # of K. A small problem may keep them all
    steps: int
    tol: float
    small_tol: float


def suits(problem: DualQP, start: Floats | None, settings: Settings) -> bool:
    """Whether a direct descent can take every problem of the batch, from these coefficients."""
    if not problem.totals or problem.gram.row_source() is None:
        return False
    if (variables := int(problem.sizes.max())) <= MAX_VARIABLES:
        return True
    if worth_caching_rows(problem) and variables**2 * problem.gram.cost > _COSTLY_WORK:
        return False
    if problem.gram.features is not None and problem.gram.features.values_per_row >= _COSTLY:
        return False  # a row of K costs as much as a whole pass of coordinate descent
    support = 0 if start is None else np.add.reduceat(start != 0, problem.programs.starts[:-1]).max()
    rows = min(variables, 2 * max(support, wide_lane_count(np.float64)))  # with fewer, it could not get far
    return bool(8 * rows * padded(variables, np.float32) <= min(_BYTES, settings.memory))


def descend_directly(problem: DualQP, c: Floats, settings: Settings) -> tuple[Iterate, Indices, Mask]:
    """Improve c. Returns its iterate, and for each problem its steps and whether it looks solved.

    A problem that is not small descends in float32 if it can. If it then looks solved, float64 recomputes the rows
    that could tell otherwise.
    """
    iterate, sizes = Iterate(problem.gram, problem.rows, c, np.empty(len(c)), np.zeros(len(c))), problem.sizes
    n, steps, solved = int(sizes.max()), np.empty(len(sizes), np.intp), np.empty(len(sizes), bool)
    variables = _Variables(problem.rows, c, iterate.h, np.empty(len(c)))
    in_float32 = sizes > MAX_VARIABLES
    if n > MAX_VARIABLES:
        in_float32 &= problem.suits_float32()
    for float32 in set(in_float32.tolist()):
        dtype, source = np.dtype(np.float32 if float32 else np.float64), problem.gram.row_source(float32)
        stride, values = padded(n, dtype), int(min(_BYTES, settings.memory)) // dtype.itemsize
        size = max(min(values, n * stride), padded(min(n, MAX_VARIABLES), dtype) ** 2) + _SCRATCH_ROWS * stride
        tol = settings.tol * (0.9 if float32 else 0.99)  # a little under what the evidence must show
        limits = _Limits(values, int(min(settings.max_steps, _VISITS)), tol, small_tol(settings))
        space, numbers = Budget.current().workspace.matrix(1, size, dtype)[0], (in_float32 == float32).nonzero()[0]
        assert source is not None
        computed = _descend(source, problem.programs, variables, numbers, space, RowCache.of(n), limits, steps, solved)
        problem.gram.evaluations += computed  # read after the call, during which other threads add theirs
    starts = problem.programs.starts
    for number in in_float32.nonzero()[0].tolist():
        own = slice(starts[number], starts[number + 1])
        part = iterate.part(own)
        part.error[:] = error = (problem.gram.float32_error or 0.0) * abs(part.c).sum()
        if solved[number] and (settings.finish or error > settings.tol * (problem.unit or 0.0)):
            part.refresh(((part.c != 0) | (variables.nearness[own] >= -error)).nonzero()[0])
    return iterate, steps, solved


class _Variables(NamedTuple):
    rows: Indices
    c: Floats
    h: Floats
    nearness: Floats  # negative by as much as h may be off without mattering


@compiled
def _descend(
    source: RowSource,
    programs: Programs,
    every: _Variables,
    numbers: Indices,
    space: Array,
    cache: RowCache,
    limits: _Limits,
    steps: Indices,
    solved: Mask,
) -> int:
    """Solve the problems with these numbers, as far as the limits allow. Returns the values of K that it computed."""
    computed = 0
    for number in numbers:
        part = slice(programs.starts[number], programs.starts[number + 1])
        rows, terms, c, h = every.rows[part], programs.terms[part], every.c[part], every.h[part]
        n = c.size
        stride, panel = n + -n % lanes(space), wide_lanes(space)
        capacity = n if n <= MAX_VARIABLES else min(n, limits.values // stride)
        K = space[: (capacity + _SCRATCH_ROWS) * stride].reshape(capacity + _SCRATCH_ROWS, stride)
        scratch, grad_up, grad_low = K[capacity:], cache.rates[0, :n], cache.rates[1, :n]
        intercepts = cache.rates[2, : programs.totals.shape[1]]
        intercepts[0] = intercepts[-1] = 0.0
        tol = limits.small_tol if n <= MAX_VARIABLES else limits.tol
        limit = min(PATIENCE * n + SPARE_STEPS, _VISITS // n, limits.steps)
        kept, taken, done = _cache_support(c, cache, n <= panel), 1, 0
        _compute(source, rows, cache, 0, kept, K)
        _refresh(K, cache.order[:kept], c, scratch[CHANGE], h)
        while True:
            violation = conditions.kkt(terms, c, h, cache.everything[:n], intercepts, grad_up, grad_low)
            goal = tol * max(1e-200, unit_of(programs.unit, intercepts))
            solved[number] = violation <= goal
            if solved[number] or done >= limit or not taken:
                break
            count, target, violators = choose_rows(grad_up, grad_low, violation, goal, kept, capacity, panel, cache)
            if kept >= min(capacity, 2 * panel) and violators > _CROWD * (capacity - kept):
                break
            _compute(source, rows, cache, kept, count, K)
            kept += count
            taken = pair_steps(K, cache.slots, terms, c, h, intercepts, target, limit - done, scratch)[0]
            done += taken
            for k in range(n):
                h[k] += scratch[CHANGE, k]
        _refresh(K, cache.order[:kept], c, scratch[CHANGE], h)
        for k in range(n):
            every.nearness[part.start + k] = max(grad_up[k], -grad_low[k]) + goal
        steps[number] = done
        computed += kept * n
    return 0 if source.matrix.size else computed


@subroutine
def _cache_support(c: Floats, cache: RowCache, everyone: bool) -> int:
    """Give slots to the variables that are not 0, or to everyone if one panel holds them all. Returns their number."""
    count = 0
    for k in range(c.size):
        cache.slots[k], cache.everything[k] = -1, k
        if c[k] != 0 or everyone:
            cache.slots[k], cache.order[count] = count, k
            count += 1
    return count


@subroutine
def _compute(source: RowSource, rows: Indices, cache: RowCache, first: int, count: int, K: Array) -> None:
    for slot in range(first, first + count):
        cache.points[slot] = rows[cache.order[slot]]
        for k in range(rows.size, K.shape[1]):
            K[slot, k] = 0
    fill_rows(source, cache.points[first : first + count], rows, K[first:])


@subroutine
def _refresh(K: Array, variables: Indices, c: Floats, spare: Array, h: Floats) -> None:
    """h = Kc, free of the rounding errors of the steps."""
    sum_rows(K, variables, c, spare)
    for k in range(h.size):
        h[k] = spare[k]
