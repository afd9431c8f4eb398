"""The tile routine: a formula between two sets of points, stored or multiplied by coefficients at once.

Each tile is small enough to stay in the first-level cache, so a product never writes its matrix to
memory. Threads take whole panels of rows and never share a sum: the result does not depend on
how many there are.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.compute.budget import Budget
from mercer.compute.cells import EVERYONE, Neighbours
from mercer.compute.first_use import MAX_ROWS, can_wait, standing_in
from mercer.compute.formula import DOT, Formula
from mercer.compute.jit import compiled, subroutine
from mercer.compute.panels import (
    AS_BOTH,
    AS_COLUMNS,
    AS_ROWS,
    RUN,
    Coefficients,
    Scratch,
    accumulate,
    accumulate_densely,
    measure,
    mirror,
    pack,
    release_slots,
    reserve,
    store_as_columns,
    store_as_rows,
)
from mercer.compute.points import NO_POINTS, Points
from mercer.compute.profiles import apply
from mercer.compute.threads import together
from mercer.compute.vectors import item, take_ticket, wide_lane_count, wide_lanes

_FLIPPED_SPAN = 32 * RUN  # long enough to pay for packing the panel again, and short enough to share among threads
FEWEST_TO_HALVE = 600  # rows of a symmetric product
# Rows of sums for the far side of the diagonal. That many panels can run at once, whatever the number of threads.
_FEWEST_MIRRORS, _MOST_MIRRORS, _MIRROR_VALUES = 8, 32, 1 << 21
_PROFILE_COST = 12  # multiply-adds that a profile is worth
_THREADED_WORK = 1e7  # multiply-adds, about 0.2 ms: under this, waking a thread costs more than it saves
_SLAB_WORK = 2e9  # multiply-adds, about 0.1 s, for a thread between checks of the budget
_FEWEST_FOR_TILES, _MOST_FOR_TILES = 128, 2048  # rows of a matrix whose dot products they compute
_NUMPY_VALUES = 1 << 22  # 32 MB
_NO_POINTS, _NO_OUTPUTS = np.zeros(0, np.intp), np.zeros(1, np.intp)
_NO_SUMS = np.zeros((0, 0))


def cost(formula: Formula, X: Points) -> float:
    """Multiply-adds for one value, or their equal in time."""
    terms: float = X.width
    if X.starts.size:
        stored = len(X.values) / max(1, len(X.norms))
        terms = min(X.width, stored * wide_lane_count(X.values.dtype)) if formula.uses_differences else 2 * stored
    return _PROFILE_COST + terms * (2 if formula.uses_differences else 1)


class _Task(NamedTuple):
    """One call's arguments. The values go to `out` if that is not empty, and otherwise into the sums."""

    formula: Formula
    X: Points
    rows: Indices  # these make the panels
    Z: Points
    cols: Indices
    neighbours: Neighbours
    coef: Coefficients
    sums: Floats
    masses: Floats
    out: Array
    span: int  # columns that one ticket passes over its panel
    layout: int  # of `out`
    is_halved: bool  # the columns are the rows, so a panel starts at the diagonal, and each value serves twice


def block(formula: Formula, X: Points, rows: Indices, Z: Points, cols: Indices, out: Array) -> None:
    """out[i, j] = formula(X[rows[i]], Z[cols[j]]). `out` is C-ordered, and may have columns to spare."""
    if (values := _in_numpy(formula, X, rows, Z, cols)) is not None:
        out[: len(rows), : len(cols)] = values
        return
    is_square, rows, cols = X is Z and rows is cols, _indices(rows), _indices(cols)
    nothing = Coefficients(np.zeros(0, out.dtype), _NO_POINTS, _NO_OUTPUTS)
    # Panels of the columns give whole vectors of `out`. But packing a sparse point is slow, so few rows go instead.
    if X.starts.size and 4 * len(rows) < len(cols):
        sides, span, layout = (X, rows, Z, cols), _FLIPPED_SPAN, AS_ROWS
    else:
        sides, span, layout = (Z, cols, X, rows), len(rows), AS_BOTH if is_square else AS_COLUMNS
    _run(_Task(formula, *sides, EVERYONE, nothing, _NO_SUMS, _NO_SUMS, out, span, layout, layout == AS_BOTH))


def product(
    formula: Formula,
    X: Points,
    rows: Indices,
    Z: Points,
    cols: Indices,
    matrix: Matrix,
    neighbours: Neighbours = EVERYONE,
    with_masses: bool = False,
) -> tuple[Floats, Floats]:
    """Σ_j K_ij matrix_jo, with a row for each output o; and, to size its error, the masses Σ_j K_ij |matrix_jo|."""
    if (values := _in_numpy(formula, X, rows, Z, cols)) is not None:
        with standing_in():
            columns = matrix.reshape(len(cols), -1).T
            return columns @ values.T, abs(columns) @ values.T if with_masses else _NO_SUMS
    dtype = X.values.dtype
    with np.errstate(over="ignore"):  # an infinite coefficient makes the error estimate infinite too
        coef = Coefficients.of(matrix, dtype)
    outputs, spare, mirrors = len(coef.starts) - 1, -len(rows) % wide_lane_count(dtype), 0
    if is_symmetric(X, rows, Z, cols, matrix):
        mirrors = max(_FEWEST_MIRRORS, min(_MOST_MIRRORS, _MIRROR_VALUES // len(rows)))
        coef = coef._replace(values=np.concatenate((coef.values, np.zeros(spare, dtype))))
    shape = (outputs + mirrors, len(rows) + spare)
    sums, masses = np.zeros(shape), np.zeros(shape) if with_masses else _NO_SUMS
    nothing = np.zeros((0, 0), dtype)
    rows, cols = _indices(rows), _indices(cols)
    _run(_Task(formula, X, rows, Z, cols, neighbours, coef, sums, masses, nothing, len(cols), 0, mirrors > 0))
    if mirrors:
        sums, masses = sums.sum(axis=0, keepdims=True), masses.sum(axis=0, keepdims=True)
    return sums[:, : len(rows)], masses[:, : len(rows)]


def dot_products(A: Array) -> Array:
    """AAᵀ. For a few hundred long rows, the tiles are up to three times as quick as BLAS."""
    if not _FEWEST_FOR_TILES <= len(A) <= _MOST_FOR_TILES or A.shape[1] < len(A):
        return A @ A.T
    points = NO_POINTS._replace(values=A.ravel(), norms=np.zeros(len(A), A.dtype), width=A.shape[1], longest=A.shape[1])
    rows, out = np.arange(len(A)), np.empty((len(A), len(A)), A.dtype)
    block(Formula(DOT), points, rows, points, rows, out)
    return out


def is_symmetric(X: Points, rows: Indices, Z: Points, cols: Indices, matrix: Matrix) -> bool:
    """Whether a product is computed on one side of the diagonal."""
    return X is Z and matrix.ndim == 1 and len(rows) == len(cols) >= FEWEST_TO_HALVE and bool((rows == cols).all())


def _in_numpy(formula: Formula, X: Points, rows: Indices, Z: Points, cols: Indices) -> Floats | None:
    """The values, if they are so few that the tiles need not be compiled yet."""
    values = len(rows) * len(cols)
    if not values or not can_wait(_sweep, len(Z.norms) <= MAX_ROWS and values <= _NUMPY_VALUES):
        return None
    with standing_in():
        return formula.between(X.matrix(rows, Z.width), X.norms[rows], Z.matrix(cols), Z.norms[cols])


def _indices(rows: Indices) -> Indices:
    """In the one array type that the routine is compiled for."""
    return rows if rows.dtype == np.intp and rows.flags.carray else np.array(rows, np.intp)


def _run(task: _Task) -> None:
    if not len(task.rows) or not len(task.cols):
        return
    width, budget = wide_lane_count(task.X.values.dtype), Budget.current()
    tickets = -(-len(task.rows) // width) * -(-len(task.cols) // task.span)
    work = width * (task.span * cost(task.formula, task.Z) + len(task.coef.values))
    helpers = min(tickets - 1, int(tickets * work / _THREADED_WORK))
    slab = max(1, int(_SLAB_WORK / work)) * min(budget.threads, helpers + 1)
    if task.is_halved and task.sums.size:  # no two panels of a slab may share a mirror
        slab = min(slab, len(task.sums) - 1)
    for first in range(0, tickets, slab):
        budget.check()
        ticket = np.array([first, min(first + slab, tickets)])
        together(partial(_take_tickets, task, ticket), budget.threads, helpers)


def _take_tickets(task: _Task, ticket: Indices) -> None:
    _sweep(task, Scratch.of(task.X, task.Z, len(task.coef.starts), len(task.neighbours.near)), ticket)


@compiled
def _sweep(task: _Task, scratch: Scratch, ticket: Indices) -> None:
    """Take tickets, from number `ticket[0]` up to `ticket[1]`. Each passes a span of columns over a panel of rows."""
    formula, X, rows, Z, cols, neighbours, coef, sums, masses, out, span, layout, is_halved = task
    width, spans = wide_lanes(X.values), (cols.size + span - 1) // span
    is_dense = coef.starts.size > 3 and coef.values.size == (coef.starts.size - 1) * cols.size and not masses.size
    while True:
        number = take_ticket(ticket)
        if number >= ticket[1]:
            return
        row, col, count, used = number // spans * width, number % spans * span, 0, 0
        height, end = min(width, rows.size - row), min(col + span, cols.size)
        col = row if is_halved else col
        _mark_near(neighbours, row, height, scratch.near)
        for output in range(coef.starts.size - 1):
            scratch.cursors[output] = col if is_halved else coef.starts[output]
        while True:
            col, count = _next_run(neighbours.of_cols, scratch.near, col + count, end)
            if count == 0:
                break
            if used == 0:  # a panel that is far from every column is never packed
                used = pack(X, rows, row, height, scratch)
            if layout & AS_COLUMNS:
                reserve(out, col, count, row, height)
            measure(formula, Z, cols, col, count, height, used, layout == AS_ROWS, scratch)
            if layout & AS_ROWS:
                reserve(out, row, height, col, count)
            apply(formula, Z.norms, cols, col, count, scratch)
            if layout & AS_ROWS:
                store_as_rows(scratch.tile, row, height, col, count, out)
            if layout & AS_COLUMNS:
                store_as_columns(scratch.tile, row, height, col, count, out)
            if is_dense:
                accumulate_densely(scratch, row, col, count, coef, sums)
            else:
                accumulate(scratch, row, col, count, coef, sums, masses)
            if is_halved and sums.size:
                mirror(scratch.tile, row, col, count, coef, 1 + number % (sums.shape[0] - 1), sums, masses)
        release_slots(X, rows, row, height if used else 0, scratch.slots)


@subroutine
def _mark_near(neighbours: Neighbours, row: int, height: int, near: Array) -> None:
    """Mark the cells that are near any of the panel's."""
    for at in range(row, row + height if near.size else row):
        if at == row or neighbours.of_rows[at] != neighbours.of_rows[at - 1]:
            for cell in range(near.size):
                near[cell] = neighbours.near[neighbours.of_rows[at], cell] or (at > row and near[cell])


@subroutine
def _next_run(cells: Array, near: Array, col: int, end: int) -> tuple[int, int]:
    """The start and the length of the next run of columns that matter, from `col` on."""
    if near.size == 0:
        return col, min(RUN, end - col)
    while col < end and not near[np.uintp(item(cells, col))]:
        col += 1
    count = 0
    while count < RUN and col + count < end and near[np.uintp(item(cells, col + count))]:
        count += 1
    return col, count


_NO_MATRIX = np.zeros((0, 0))
_NO_MATRIX.flags.writeable = False
_NO_SCRATCH = Scratch.of(NO_POINTS, NO_POINTS)


class RowSource(NamedTuple):
    """A read-only matrix, or else a formula on points, with one thread's working space. One type is compiled once."""

    matrix: Floats
    formula: Formula = Formula(DOT)
    points: Points = NO_POINTS
    scratch: Scratch = _NO_SCRATCH

    @classmethod
    def computing(cls, formula: Formula, points: Points) -> "RowSource":
        return cls(_NO_MATRIX, formula, points, Scratch.of(points, points))


@subroutine
def fill_rows(source: RowSource, rows: Indices, cols: Indices, out: Array) -> None:
    """out[i, j] = K[rows[i], cols[j]]. A whole panel of rows takes hardly longer than one."""
    matrix, formula, X, scratch = source
    if matrix.size:
        for i in range(rows.size):
            for j in range(cols.size):
                out[i, j] = item(matrix, rows[i] * matrix.shape[1] + item(cols, j))
        return
    for row in range(0, rows.size, wide_lanes(out)):
        height = min(wide_lanes(out), rows.size - row)
        used = pack(X, rows, row, height, scratch)
        for col in range(0, cols.size, RUN):
            count = min(RUN, cols.size - col)
            reserve(out, row, height, col, count)
            measure(formula, X, cols, col, count, height, used, False, scratch)
            apply(formula, X.norms, cols, col, count, scratch)
            store_as_rows(scratch.tile, row, height, col, count, out)
        release_slots(X, rows, row, height, scratch.slots)
