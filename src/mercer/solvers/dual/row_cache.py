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

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.jit import compiled, subroutine
from mercer.compute.products import sum_rows
from mercer.compute.tiles import RowSource, fill_rows
from mercer.compute.vectors import aligned, lanes, padded, wide_lane_count, wide_lanes
from mercer.problems import DualQP, Iterate
from mercer.problems.conditions import kkt
from mercer.problems.dual import KKT
from mercer.solvers.dual.block import EXACT, MAX_VARIABLES, PATIENCE, SPARE_STEPS, BlockSolver
from mercer.solvers.dual.smo import CHANGE, change_error, pair_steps, scratch_rows
from mercer.solvers.dual.working_set import BINS, worst_violators
from mercer.solvers.monitor import Settings

_COSTLY = 80  # multiply-adds for one value, from which reading it again is several times quicker
_GROWTH = 0.15  # a batch is one panel, or this share of the rows kept so far: each reads all the points again
_REDUCTION = 0.2  # of the violation, among the kept rows, before more are chosen
_STEPS_PER_ROW = 12  # pair steps that each row may pay for, plus one for each 8 multiply-adds of its values


class RowCache(NamedTuple):
    """Which variables have a row of K, with the working space for choosing more."""

    slots: Indices  # each variable's row, or -1
    order: Indices  # each row's variable
    points: Indices  # each row's point in the Gram
    everything: Indices
    chosen: Indices
    counts: Indices
    rates: Floats  # a row for `grad_up`, and one for `grad_low`

    @classmethod
    def of(cls, n: int) -> "RowCache":
        """For n variables. Nothing is filled in."""
        return cls(*np.empty((5, n), np.intp), np.empty(BINS, np.intp), np.empty((2, n)))  # type: ignore[call-arg]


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
    capacity = int(min(n, settings.budget // (stride * dtype.itemsize)))
    if capacity < 2 * panel:
        return
    K = settings.workspace.matrix(capacity, stride, dtype)
    scratch = aligned(scratch_rows(len(problem.totals)) * stride, dtype).reshape(-1, stride)
    cache, kept, spent = RowCache.of(n), 0, 0
    cache.slots[:] = -1
    while solver.may_continue():
        violation, levels, grad_up, grad_low = kkt = problem.kkt(iterate, everything)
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
        steps, travel = pair_steps(K, cache.slots, problem.terms, iterate.c, iterate.h, levels, target, limit, scratch)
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
        )  # one under half the goal can be left: the level lies midway
    # A panel takes as long half empty, so variables that nearly violate fill it up.
    batch = min(capacity - kept, max(1, int(_GROWTH * kept) // panel) * panel) if violators else 0
    count = worst_violators(grad_up, grad_low, violation / 2, violation, batch, cache.counts, cache.chosen)
    for at in range(count):
        cache.order[kept + at], cache.slots[cache.chosen[at]] = cache.chosen[at], kept + at
    # With few newcomers the rows are nearly all there, and it is worth going the whole way.
    share = min(1.0, violators / panel)
    return count, max(0.9 * goal, _REDUCTION * violation * share * share), violators


# Past these allowances, threads and a working set's block gain more than Python costs.
_BYTES = 8 << 20  # of rows
_COSTLY_WORK = 1e9  # multiply-adds for all of K, if its values are worth keeping
_VISITS = 5_000_000  # steps × variables
_CROWD = 2  # violators for each row that there is still room for, once two batches have had their turn
_SCRATCH_ROWS = scratch_rows(2)


class _Allowance(NamedTuple):
    """For each problem. It also carries other modules' constants, which compiled code would freeze."""

    values: int  # of K. A small problem may keep them all
    steps: int
    tol: float
    small_tol: float
    unit: float  # 0 stands for the margin
    small: int = MAX_VARIABLES
    patience: int = PATIENCE
    spare_steps: int = SPARE_STEPS


def suits(problem: DualQP, variables: int, support: int, settings: Settings) -> bool:
    """Whether a problem like this one, of that size, can start here from so many coefficients that are not 0."""
    if variables > MAX_VARIABLES:
        if worth_caching_rows(problem) and variables**2 * problem.gram.cost > _COSTLY_WORK:
            return False
        rows = 2 * max(support, wide_lane_count(np.float64))  # with fewer, it could not get far
        if 8 * rows * padded(variables, np.float32) > min(_BYTES, settings.budget):
            return False
    return bool(problem.totals) and problem.gram.row_source() is not None and not settings.monitor.out_of_time()


def descend_directly(problem: DualQP, starts: Indices, c: Floats, settings: Settings) -> tuple[Iterate, Indices]:
    """Improve c. Returns its iterate, and each problem's steps.

    Several problems may lie end to end, each from its entry in `starts` to the next. One that is not small
    descends in float32 if it can. If it then looks solved, float64 recomputes the rows that could tell otherwise.
    """
    iterate = Iterate(problem.gram, problem.rows, c, np.empty(len(c)), np.zeros(len(c)))
    sizes = starts[1:] - starts[:-1]
    n, steps, nearness = int(sizes.max()), np.empty(len(sizes), np.intp), np.empty(len(c))
    in_float32 = sizes > MAX_VARIABLES
    if n > MAX_VARIABLES:
        in_float32 &= problem.suits_float32(starts[:-1])
    for float32 in set(in_float32.tolist()):
        dtype, source = np.dtype(np.float32 if float32 else np.float64), problem.gram.row_source(float32)
        stride, values = padded(n, dtype), int(min(_BYTES, settings.budget)) // dtype.itemsize
        size = max(min(values, n * stride), padded(min(n, MAX_VARIABLES), dtype) ** 2) + _SCRATCH_ROWS * stride
        tols = (
            settings.tol * (0.9 if float32 else 0.99),
            min(settings.tol / 2, EXACT),
        )  # under what the certificate asks
        allowance = _Allowance(values, int(min(settings.max_steps, _VISITS)), *tols, float(problem.unit or 0.0))
        arrays = _Variables(problem.rows, problem.terms, c, iterate.h, nearness)
        space, levels = settings.workspace.matrix(1, size, dtype)[0], np.zeros(len(problem.totals))
        numbers = (in_float32 == float32).nonzero()[0]
        assert source is not None
        computed = _descend(source, arrays, starts, numbers, levels, space, RowCache.of(n), allowance, steps)
        problem.gram.evaluations += computed  # read after the call, during which other threads add theirs
    for number in in_float32.nonzero()[0].tolist():
        part = slice(starts[number], starts[number + 1])
        _finish(iterate.part(part), nearness[part])
    return iterate, steps


def _finish(iterate: Iterate, nearness: Floats) -> None:
    """Note the error of a float32 h, and if the problem looks solved, make h exact wherever that could matter."""
    error = (iterate.gram.float32_error or 0.0) * abs(iterate.c).sum()
    iterate.error[:] = error
    if not np.isnan(nearness[0]):
        iterate.refresh(((iterate.c != 0) | (nearness >= -error)).nonzero()[0])


class _Variables(NamedTuple):
    rows: Indices
    terms: Array
    c: Floats
    h: Floats
    nearness: Floats  # negative by as much as h may be off without mattering; NaN if the problem is not solved


@compiled
def _descend(
    source: RowSource,
    every: _Variables,
    starts: Indices,
    numbers: Indices,
    levels: Floats,
    space: Array,
    cache: RowCache,
    allowance: _Allowance,
    steps: Indices,
) -> int:
    """Returns the values of K that were computed."""
    computed = 0
    for number in numbers:
        part, n = slice(starts[number], starts[number + 1]), starts[number + 1] - starts[number]
        rows, terms, c, h = every.rows[part], every.terms[part], every.c[part], every.h[part]
        stride, is_small, panel = n + -n % lanes(space), n <= allowance.small, wide_lanes(space)
        capacity = n if is_small else min(n, allowance.values // stride)
        K = space[: (capacity + _SCRATCH_ROWS) * stride].reshape(capacity + _SCRATCH_ROWS, stride)
        scratch, grad_up, grad_low = K[capacity:], cache.rates[0, :n], cache.rates[1, :n]
        tol = allowance.small_tol if is_small else allowance.tol
        limit = min(allowance.patience * n + allowance.spare_steps, _VISITS // n, allowance.steps)
        kept, count, target, steps[number], is_solved = 0, _cache_support(c, cache), 0.0, 0, False
        while True:
            _compute(source, rows, cache, kept, count, K)
            kept += count
            if target == 0:  # the first turn, which has only the start's rows
                _refresh(K, cache.order[:kept], c, scratch[CHANGE], h)
            else:
                taken = pair_steps(K, cache.slots, terms, c, h, levels, target, limit - steps[number], scratch)[0]
                for k in range(n):
                    h[k] += scratch[CHANGE, k]
                steps[number] += taken
                if not taken:
                    break
            violation = kkt(terms, c, h, cache.everything[:n], levels, grad_up, grad_low)
            goal = tol * (allowance.unit if allowance.unit else max(1e-200, (levels[1] - levels[0]) / 2))
            is_solved = violation <= goal
            if is_solved or steps[number] >= limit:
                break
            count, target, violators = choose_rows(grad_up, grad_low, violation, goal, kept, capacity, panel, cache)
            if kept >= min(capacity, 2 * panel) and violators > _CROWD * (capacity - kept):
                break
        _refresh(K, cache.order[:kept], c, scratch[CHANGE], h)
        for k in range(n):
            every.nearness[starts[number] + k] = max(grad_up[k], -grad_low[k]) + goal if is_solved else np.nan
        computed += kept * n
    return 0 if source.matrix.size else computed


@subroutine
def _cache_support(c: Floats, cache: RowCache) -> int:
    count = 0
    for k in range(c.size):
        cache.slots[k], cache.everything[k] = -1, k
        if c[k] != 0:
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
