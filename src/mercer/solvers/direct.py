"""Whole descents in one compiled call, on rows of K that are computed as they are needed.

Rounds in Python would take longer than the arithmetic of a class pair, or of a problem with few support
vectors, and threads would wait for each other's Python. This is the method of `kept_rows` without them.
It gives up once its rows or its steps pass a fixed allowance, and other methods go on from there.
"""

from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.jit import compiled, subroutine
from mercer.compute.linear import sum_rows
from mercer.compute.rows import RowSource, fill_rows
from mercer.compute.vectors import lanes, padded, wide_lane_count, wide_lanes
from mercer.problems import Iterate, Problem
from mercer.problems.conditions import survey
from mercer.solvers.block import PATIENCE, SPARE_STEPS
from mercer.solvers.kept_rows import Shelf, choose_rows, worth_keeping_rows
from mercer.solvers.monitor import Settings
from mercer.solvers.small import EXACT, MAX_VARIABLES
from mercer.solvers.smo import CHANGE, pair_steps, scratch_rows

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


def suits(problem: Problem, variables: int, support: int, settings: Settings) -> bool:
    """Whether a problem like this one, of that size, can start here from so many coefficients that are not 0."""
    if variables > MAX_VARIABLES:
        if worth_keeping_rows(problem) and variables**2 * problem.gram.cost > _COSTLY_WORK:
            return False
        rows = 2 * max(support, wide_lane_count(np.float64))  # with fewer, it could not get far
        if 8 * rows * padded(variables, np.float32) > min(_BYTES, settings.budget):
            return False
    return bool(problem.totals) and problem.gram.row_source() is not None and not settings.monitor.out_of_time()


def descend_directly(problem: Problem, starts: Indices, c: Floats, settings: Settings) -> tuple[Iterate, Indices]:
    """Improve c. Returns its iterate, and each problem's steps.

    Several problems may lie end to end, each from its entry in `starts` to the next. One that is not small
    descends in float32 if it can. If it then looks solved, float64 recomputes the rows that could tell otherwise.
    """
    iterate = Iterate(problem.gram, problem.rows, c, np.empty(len(c)), np.zeros(len(c)))
    sizes = starts[1:] - starts[:-1]
    n, steps, nearness = int(sizes.max()), np.empty(len(sizes), np.intp), np.empty(len(c))
    are_rough = sizes > MAX_VARIABLES
    if n > MAX_VARIABLES:
        are_rough &= problem.suits_float32(starts[:-1])
    for rough in set(are_rough.tolist()):
        dtype, source = np.dtype(np.float32 if rough else np.float64), problem.gram.row_source(rough)
        stride, values = padded(n, dtype), int(min(_BYTES, settings.budget)) // dtype.itemsize
        size = max(min(values, n * stride), padded(min(n, MAX_VARIABLES), dtype) ** 2) + _SCRATCH_ROWS * stride
        tols = settings.tol * (0.9 if rough else 0.99), min(settings.tol / 2, EXACT)  # under what the certificate asks
        allowance = _Allowance(values, int(min(settings.max_steps, _VISITS)), *tols, float(problem.unit or 0.0))
        arrays = _Variables(problem.rows, problem.terms, c, iterate.h, nearness)
        space, levels = settings.workspace.matrix(1, size, dtype)[0], np.zeros(len(problem.totals))
        numbers = (are_rough == rough).nonzero()[0]
        assert source is not None
        computed = _descend(source, arrays, starts, numbers, levels, space, Shelf.of(n), allowance, steps)
        problem.gram.evaluations += computed  # read after the call, during which other threads add theirs
    for number in are_rough.nonzero()[0].tolist():
        part = slice(starts[number], starts[number + 1])
        _finish(iterate.part(part), nearness[part])
    return iterate, steps


def _finish(iterate: Iterate, nearness: Floats) -> None:
    """Note the error of a float32 h, and if the problem looks solved, make h exact wherever that could matter."""
    error = (iterate.gram.rough_error or 0.0) * abs(iterate.c).sum()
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
    shelf: Shelf,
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
        scratch, rise, fall = K[capacity:], shelf.rates[0, :n], shelf.rates[1, :n]
        tol = allowance.small_tol if is_small else allowance.tol
        limit = min(allowance.patience * n + allowance.spare_steps, _VISITS // n, allowance.steps)
        kept, count, target, steps[number], is_solved = 0, _shelve_support(c, shelf), 0.0, 0, False
        while True:
            _compute(source, rows, shelf, kept, count, K)
            kept += count
            if target == 0:  # the first turn, which has only the start's rows
                _refresh(K, shelf.order[:kept], c, scratch[CHANGE], h)
            else:
                taken = pair_steps(K, shelf.slots, terms, c, h, levels, target, limit - steps[number], scratch)[0]
                for k in range(n):
                    h[k] += scratch[CHANGE, k]
                steps[number] += taken
                if not taken:
                    break
            violation = survey(terms, c, h, shelf.everything[:n], levels, rise, fall)
            goal = tol * (allowance.unit if allowance.unit else max(1e-200, (levels[1] - levels[0]) / 2))
            is_solved = violation <= goal
            if is_solved or steps[number] >= limit:
                break
            count, target, violators = choose_rows(rise, fall, violation, goal, kept, capacity, panel, shelf)
            if kept >= min(capacity, 2 * panel) and violators > _CROWD * (capacity - kept):
                break
        _refresh(K, shelf.order[:kept], c, scratch[CHANGE], h)
        for k in range(n):
            every.nearness[starts[number] + k] = max(rise[k], -fall[k]) + goal if is_solved else np.nan
        computed += kept * n
    return 0 if source.matrix.size else computed


@subroutine
def _shelve_support(c: Floats, shelf: Shelf) -> int:
    count = 0
    for k in range(c.size):
        shelf.slots[k], shelf.everything[k] = -1, k
        if c[k] != 0:
            shelf.slots[k], shelf.order[count] = count, k
            count += 1
    return count


@subroutine
def _compute(source: RowSource, rows: Indices, shelf: Shelf, first: int, count: int, K: Array) -> None:
    for slot in range(first, first + count):
        shelf.points[slot] = rows[shelf.order[slot]]
        for k in range(rows.size, K.shape[1]):
            K[slot, k] = 0
    fill_rows(source, shelf.points[first : first + count], rows, K[first:])


@subroutine
def _refresh(K: Array, variables: Indices, c: Floats, spare: Array, h: Floats) -> None:
    """h = Kc, free of the rounding errors of the steps."""
    sum_rows(K, variables, c, spare)
    for k in range(h.size):
        h[k] = spare[k]
