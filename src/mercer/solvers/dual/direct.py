"""Direct descents: the row cache's method, on a whole batch of problems in one compiled call.

Rounds in Python would take longer than the arithmetic of a class pair. Where the Gram has class blocks, each pair's
rows outlive the call, and the next batch on the same rows, such as a fold of this one, finds them there.
"""

from typing import Any, NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices, Mask, aligned
from mercer.compute.budget import Budget
from mercer.compute.first_use import MAX_ROWS, can_wait
from mercer.compute.jit import compiled, subroutine
from mercer.compute.products import sum_rows
from mercer.compute.tiles import RowSource, fill_rows
from mercer.compute.vectors import lane_count, lanes, padded, wide_lane_count, wide_lanes
from mercer.gram import Gram
from mercer.gram.classes import LISTS, ClassBlocks, ClassWork, fill_pair_rows
from mercer.problems import conditions
from mercer.problems.conditions import Programs, unit_of
from mercer.problems.dual import DualQP, Iterate
from mercer.solvers.dual.block import PATIENCE, SPARE_STEPS
from mercer.solvers.dual.row_cache import COSTLY, RowCache, choose_rows, worth_caching_rows
from mercer.solvers.dual.smo import CHANGE, pair_steps, scratch_rows
from mercer.solvers.settings import MAX_VARIABLES, Settings, small_tol

# Past these allowances, threads and a working set's block gain more than Python costs.
_BYTES = 8 << 20  # of rows
_COSTLY_WORK = 1e9  # multiply-adds for all of K, if its values are worth keeping
_VISITS = 5_000_000  # steps × variables
_CROWD = 2  # violators for each row that there is still room for, once two batches have had their turn
_SCRATCH_ROWS = scratch_rows(2)
_FEWEST_CLASSES = 6  # with fewer, too little of a class's block is ever read
_SHARED_WORK = 4e9  # multiply-adds for the whole Gram, under which class blocks are not worth compiling for


class _Limits(NamedTuple):
    """What a direct descent may spend on each problem."""

    values: int  # of K. A small problem may keep them all
    steps: int
    tol: float
    small_tol: float


class _Variables(NamedTuple):
    rows: Indices
    c: Floats
    h: Floats
    nearness: Floats  # negative by as much as h may be off without mattering


class _Pairs(NamedTuple):
    """The class blocks, and the working space for rows that use them."""

    blocks: ClassBlocks
    spare: Array
    lists: Indices

    @classmethod
    def of(cls, blocks: ClassBlocks, n: int, dtype: Any) -> "_Pairs":
        return cls(blocks, np.empty((wide_lane_count(dtype), n), dtype), np.empty((LISTS, n), np.intp))


class _Kept(NamedTuple):
    """The float32 rows of each pair of a batch. `slots` and `order` are the row caches', end to end."""

    rows: Indices
    values: Array
    starts: Indices  # of each pair's values
    slots: Indices
    order: Indices
    counts: Indices


def share_class_blocks(gram: Gram, labels: Indices, memory: float) -> float:
    """Give a costly Gram its class blocks, if their pairs' direct descents would gain. Returns the bytes taken."""
    sizes = np.bincount(labels)
    size, largest = 8.0 * (sizes @ sizes), np.sort(sizes)[-2:].sum()
    if len(sizes) < _FEWEST_CLASSES or size > memory / 2 or gram.size**2 * gram.cost < _SHARED_WORK:
        return 0.0
    if largest**2 * gram.cost > _COSTLY_WORK or not (gram.float32_error and gram.row_source()):
        return 0.0
    gram.classes = gram.classes or ClassWork(ClassBlocks.of(gram.fill, labels))
    return float(size)


def suits(problem: DualQP, start: Floats | None, settings: Settings) -> bool:
    """Whether a direct descent can take every problem of the batch, from these coefficients."""
    gram = problem.gram
    if not problem.totals or gram.row_source() is None or can_wait(_descend, gram.size <= MAX_ROWS):
        return False
    if (variables := int(problem.sizes.max())) <= MAX_VARIABLES:
        return True
    if worth_caching_rows(problem) and variables**2 * gram.cost > _COSTLY_WORK:
        return False
    if gram.features is not None and gram.features.values_per_row >= COSTLY:
        return False  # a row of K costs as much as a whole pass of coordinate descent
    support = 0 if start is None else np.add.reduceat(start != 0, problem.programs.starts[:-1]).max()
    rows = min(variables, 2 * max(support, wide_lane_count(np.float64)))  # with fewer, it could not get far
    return bool(8 * rows * padded(variables, np.float32) <= min(_BYTES, settings.memory))


def descend_directly(problem: DualQP, c: Floats, settings: Settings) -> tuple[Iterate, Indices, Mask]:
    """Improve c. Returns its iterate, and for each problem its steps and whether it looks solved.

    A problem that is not small descends in float32 if it can. If it then looks solved, float64 recomputes the rows
    that could tell otherwise.
    """
    gram, sizes = problem.gram, problem.sizes
    iterate = Iterate(gram, problem.rows, c, np.empty(len(c)), np.zeros(len(c)))
    n, steps, solved = int(sizes.max()), np.empty(len(sizes), np.intp), np.empty(len(sizes), bool)
    variables = _Variables(problem.rows, c, iterate.h, np.empty(len(c)))
    in_float32 = (sizes > MAX_VARIABLES) | (gram.classes is not None)
    if in_float32.any():
        in_float32 &= problem.suits_float32()
    for float32 in set(in_float32.tolist()):
        dtype, source = np.dtype(np.float32 if float32 else np.float64), gram.row_source(float32)
        stride, values = padded(n, dtype), int(min(_BYTES, settings.memory)) // dtype.itemsize
        tol = settings.tol * (0.9 if float32 else 0.99)  # a little under what the evidence must show
        limits = _Limits(values, int(min(settings.max_steps, _VISITS)), tol, tol if float32 else small_tol(settings))
        assert source is not None
        task = source, problem.programs, variables, (in_float32 == float32).nonzero()[0], RowCache.of(n), limits
        if float32 and gram.classes is not None:
            pairs = _Pairs.of(gram.classes.blocks, n, dtype)
            computed = _descend_on_kept_rows(*task, _kept_rows(gram.classes, problem), pairs, steps, solved)
        else:
            size = max(min(values, n * stride), padded(min(n, MAX_VARIABLES), dtype) ** 2) + _SCRATCH_ROWS * stride
            computed = _descend(*task, Budget.current().workspace.matrix(1, size, dtype)[0], steps, solved)
        gram.evaluations += computed  # read after the call, during which other threads add theirs
    if in_float32.any():
        errors = in_float32 * (gram.float32_error or 0.0) * np.add.reduceat(abs(c), problem.programs.starts[:-1])
        is_checked = in_float32 & solved & (settings.finish | (errors > settings.tol * (problem.unit or 0.0)))
        iterate.error[:] = np.repeat(errors, sizes)
        _refresh_near(
            problem, iterate, np.repeat(is_checked, sizes) & ((c != 0) | (variables.nearness >= -iterate.error))
        )
    return iterate, steps, solved


def _kept_rows(work: ClassWork, problem: DualQP) -> _Kept:
    """This thread's rows, if they are of this very batch, and otherwise room for them."""
    last, sizes, n = work.kept, problem.sizes, len(problem)
    if last is None or len(last.counts) != len(sizes) or not np.array_equal(last.rows, problem.rows):
        strides = sizes + -sizes % lane_count(np.float32)
        starts = np.concatenate(([0], np.cumsum((sizes + _SCRATCH_ROWS) * strides)))
        if len(work.space) < starts[-1]:
            work.space = aligned(starts[-1] + starts[-1] // 8, np.float32)
        work.kept = _Kept(problem.rows, work.space, starts, np.full(n, -1), np.empty(n, np.intp), np.zeros_like(sizes))
    return work.kept


def _refresh_near(problem: DualQP, iterate: Iterate, is_near: Mask) -> None:
    """Make h exact on these variables, which include all of their problems' support vectors."""
    gram, starts, near = problem.gram, problem.programs.starts, np.flatnonzero(is_near)
    bounds = np.searchsorted(near, starts)
    if gram.classes is None or not len(near):
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            own = slice(starts[number], starts[number + 1])
            iterate.part(own).refresh(np.flatnonzero(is_near[own]))
        return
    n, h, source = int(np.diff(bounds).max()), np.empty(len(near)), gram.row_source()
    assert source is not None
    space = Budget.current().workspace.matrix(1, (n + 1) * padded(n, np.float64), np.float64)[0]
    pairs, variables = _Pairs.of(gram.classes.blocks, n, np.float64), (problem.rows[near], iterate.c[near], h)
    computed = _exact_products(source, bounds, *variables, space, RowCache.of(n), pairs)
    gram.evaluations += computed
    iterate.h[near], iterate.error[near] = h, 0.0


@compiled
def _descend(
    source: RowSource,
    programs: Programs,
    every: _Variables,
    numbers: Indices,
    cache: RowCache,
    limits: _Limits,
    space: Array,
    steps: Indices,
    solved: Mask,
) -> int:
    """Solve the problems with these numbers, as far as the limits allow. Returns the values of K that it computed."""
    computed = 0
    for number in numbers:
        n = programs.starts[number + 1] - programs.starts[number]
        stride = n + -n % lanes(space)
        capacity = n if n <= MAX_VARIABLES else min(n, limits.values // stride)
        K = space[: (capacity + _SCRATCH_ROWS) * stride].reshape(capacity + _SCRATCH_ROWS, stride)
        _forget(cache, n)
        outcome = _descend_one(source, programs, every, number, K, cache, 0, wide_lanes(space), limits, None)
        steps[number], solved[number], computed = outcome[0], outcome[1], computed + outcome[3]
    return 0 if source.matrix.size else computed


@compiled
def _descend_on_kept_rows(
    source: RowSource,
    programs: Programs,
    every: _Variables,
    numbers: Indices,
    cache: RowCache,
    limits: _Limits,
    kept: _Kept,
    pairs: _Pairs,
    steps: Indices,
    solved: Mask,
) -> int:
    """The same for class pairs, from the rows that they already have."""
    computed = 0
    for number in numbers:
        part = slice(programs.starts[number], programs.starts[number + 1])
        n, values = part.stop - part.start, kept.values[kept.starts[number] : kept.starts[number + 1]]
        K = values.reshape(n + _SCRATCH_ROWS, n + -n % lanes(values))
        own = RowCache(kept.slots[part], kept.order[part], *cache[2:])
        # Each class fills a vector. A fold takes all the rows that are left, since a few at a time would cost more.
        batch = n if kept.counts[number] else 2 * lanes(values)
        outcome = _descend_one(source, programs, every, number, K, own, kept.counts[number], batch, limits, pairs)
        steps[number], solved[number], kept.counts[number], computed = *outcome[:3], computed + outcome[3]
    return computed


@subroutine
def _descend_one(
    source: RowSource,
    programs: Programs,
    every: _Variables,
    number: int,
    space: Array,
    cache: RowCache,
    before: int,
    batch: int,
    limits: _Limits,
    pairs: _Pairs | None,
) -> tuple[int, bool, int, int]:
    """One problem, which has so many rows `before`. Returns its steps, whether it looks solved, its rows and values."""
    part = slice(programs.starts[number], programs.starts[number + 1])
    rows, terms, c, h = every.rows[part], programs.terms[part], every.c[part], every.h[part]
    n, capacity = c.size, space.shape[0] - _SCRATCH_ROWS
    scratch, grad_up, grad_low = space[capacity:], cache.rates[0, :n], cache.rates[1, :n]
    intercepts = cache.rates[2, : programs.totals.shape[1]]
    intercepts[0] = intercepts[-1] = 0.0
    tol = limits.small_tol if n <= MAX_VARIABLES else limits.tol
    limit = min(PATIENCE * n + SPARE_STEPS, _VISITS // n, limits.steps)
    kept, taken, done = _cache_support(c, cache, before, n <= batch), 1, 0
    computed = _compute(source, rows, cache, before, kept - before, space, pairs)
    _refresh(space, cache.order[:kept], c, scratch[CHANGE], h)
    while True:
        violation = conditions.kkt(terms, c, h, cache.everything[:n], intercepts, grad_up, grad_low)
        goal = tol * max(1e-200, unit_of(programs.unit, intercepts))
        if violation <= goal or done >= limit or not taken:
            break
        count, target, violators = choose_rows(grad_up, grad_low, violation, goal, kept, capacity, batch, cache)
        if kept >= min(capacity, 2 * batch) and violators > _CROWD * (capacity - kept):
            break
        computed += _compute(source, rows, cache, kept, count, space, pairs)
        kept += count
        taken = pair_steps(space, cache.slots, terms, c, h, intercepts, target, limit - done, scratch)[0]
        done += taken
        for k in range(n):
            h[k] += scratch[CHANGE, k]
    _refresh(space, cache.order[:kept], c, scratch[CHANGE], h)
    for k in range(n):
        every.nearness[part.start + k] = max(grad_up[k], -grad_low[k]) + goal
    return done, violation <= goal, kept, computed


@compiled
def _exact_products(
    source: RowSource,
    starts: Indices,
    rows: Indices,
    c: Floats,
    h: Floats,
    space: Floats,
    cache: RowCache,
    pairs: _Pairs,
) -> int:
    """h = Kc within each of the class pairs that lie end to end. Returns the values of K that it computed."""
    computed = 0
    for number in range(starts.size - 1):
        part = slice(starts[number], starts[number + 1])
        n = part.stop - part.start
        K = space[: (n + 1) * (n + -n % lanes(space))].reshape(n + 1, n + -n % lanes(space))
        _forget(cache, n)
        kept = _cache_support(c[part], cache, 0, False)
        computed += _compute(source, rows[part], cache, 0, kept, K, pairs)
        _refresh(K, cache.order[:kept], c[part], K[n], h[part])
    return computed


@subroutine
def _forget(cache: RowCache, n: int) -> None:
    for k in range(n):
        cache.slots[k] = -1


@subroutine
def _cache_support(c: Floats, cache: RowCache, count: int, everyone: bool) -> int:
    """Give the slots from `count` on to the variables that are not 0, or to everyone. Returns the slots in use."""
    for k in range(c.size):
        cache.everything[k] = k
        if cache.slots[k] < 0 and (c[k] != 0 or everyone):
            cache.slots[k], cache.order[count] = count, k
            count += 1
    return count


@subroutine
def _compute(
    source: RowSource, rows: Indices, cache: RowCache, first: int, count: int, K: Array, pairs: _Pairs | None
) -> int:
    """Fill so many rows of K, from slot `first` on. Returns the values that it computed."""
    if pairs is None:
        for slot in range(first, first + count):
            cache.points[slot] = rows[cache.order[slot]]
            for k in range(rows.size, K.shape[1]):
                K[slot, k] = 0
        fill_rows(source, cache.points[first : first + count], rows, K[first:])
        return count * rows.size
    return fill_pair_rows(source, pairs.blocks, rows, cache.slots, first, K, pairs.spare, pairs.lists) if count else 0


@subroutine
def _refresh(K: Array, variables: Indices, c: Floats, spare: Array, h: Floats) -> None:
    """h = Kc, free of the rounding errors of the steps."""
    sum_rows(K, variables, c, spare)
    for k in range(h.size):
        h[k] = spare[k]
