"""The tile routine: a formula between two sets of points, stored or multiplied by coefficients at once.

Each tile is small enough to stay in the first-level cache, so a product never writes its matrix to
memory. Threads take whole panels of output rows and never share a sum: the result does not depend on
how many there are.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.compute.formula import DIRECT, Formula
from mercer.compute.jit import compiled, subroutine
from mercer.compute.panels import UNROLL, Scratch, dense_dots, differences, pack, release_slots, sparse_dots
from mercer.compute.points import Points
from mercer.compute.profiles import apply
from mercer.compute.threads import together
from mercer.compute.vectors import (
    absolute,
    add_to,
    aligned_zeros,
    fma,
    item,
    lane_count,
    lanes,
    load,
    padded,
    splat,
    store,
    take_ticket,
)

RUN = 8 * UNROLL  # points in a tile. Sums this long are kept in the tile's precision, longer ones in float64
_PROFILE_COST = 12  # multiply-adds that a profile is worth
_THREADED_WORK = 1e7  # multiply-adds, about 0.2 ms: under this, waking a thread costs more than it saves
_SLAB_WORK = 2e9  # multiply-adds, about 0.1 s, for a thread between looks at Ctrl-C


class Coefficients(NamedTuple):
    """A matrix with a row for each point and a column for each output, compressed by columns."""

    values: Floats
    points: Indices  # ascending within each output
    starts: Indices

    @classmethod
    def of(cls, coef: Matrix) -> "Coefficients":
        """From a vector, or a dense or sparse matrix."""
        if coef.ndim == 1:
            return cls(np.array(coef, np.float64), np.arange(len(coef)), np.array([0, len(coef)]))
        matrix = sparse.csc_array(coef).sorted_indices()
        return cls(matrix.data.astype(np.float64), matrix.indices.astype(np.intp), matrix.indptr.astype(np.intp))


_NO_COEFFICIENTS = Coefficients(np.zeros(0), np.zeros(0, np.intp), np.zeros(1, np.intp))
_NO_SUMS = np.zeros((0, 0))


def cost(formula: Formula, X: Points) -> float:
    """Multiply-adds for one value, or their equal in time."""
    terms: float = X.width
    if X.starts.size:
        stored = len(X.values) / max(1, len(X.norms))
        terms = min(X.width, stored * lane_count(X.values.dtype)) if formula.uses_differences else 2 * stored
    return _PROFILE_COST + terms * (2 if formula.uses_differences else 1)


def block(formula: Formula, X: Points, rows: Indices, Z: Points, cols: Indices, out: Array, threads: int) -> None:
    """out[i, j] = formula(X[rows[i]], Z[cols[j]]). `out` is C-ordered, and may have columns to spare."""
    _run(formula, Z, cols, X, rows, _NO_COEFFICIENTS, _NO_SUMS, _NO_SUMS, out, threads)


def product(
    formula: Formula, X: Points, rows: Indices, Z: Points, cols: Indices, matrix: Matrix, threads: int
) -> tuple[Floats, Floats]:
    """Σ_j K_ij matrix_jo, with a row for each output o. In float32 also Σ_j |K_ij matrix_jo|, to size the error."""
    dtype, coef = X.values.dtype, Coefficients.of(matrix)
    shape = (len(coef.starts) - 1, padded(len(rows), dtype))
    sums, masses = np.zeros(shape), np.zeros(shape) if dtype == np.float32 else _NO_SUMS
    _run(formula, X, rows, Z, cols, coef, sums, masses, np.zeros((0, 0), dtype), threads)
    return sums[:, : len(rows)], masses[:, : len(rows)]


def _run(
    formula: Formula,
    X: Points,
    rows: Indices,
    Z: Points,
    cols: Indices,
    coef: Coefficients,
    sums: Floats,
    masses: Floats,
    out: Array,
    threads: int,
) -> None:
    if not len(rows) or not len(cols):
        return
    width = lane_count(X.values.dtype)
    rows, cols = np.require(rows, np.intp, ["C", "W"]), np.require(cols, np.intp, ["C", "W"])
    panels = -(-len(rows) // width)
    panel_work = width * (len(cols) * cost(formula, Z) + len(coef.values))
    helpers = min(panels - 1, int(panels * panel_work / _THREADED_WORK))
    slab = max(1, int(_SLAB_WORK / panel_work)) * min(threads, helpers + 1)
    for first in range(0, panels, slab):
        ticket = np.array([first, min(first + slab, panels)])

        def work(ticket: Indices = ticket) -> None:
            scratch = _scratch(X, max(X.width, Z.width), len(coef.starts))
            _sweep(formula, X, rows, Z, cols, coef, sums, masses, out, scratch, ticket)

        together(work, threads, helpers)


def _scratch(X: Points, features: int, outputs: int) -> Scratch:
    width, is_sparse = lane_count(X.values.dtype), X.starts.size > 0
    depth = 1 + min(X.width, X.longest * width, len(X.values))
    space = aligned_zeros((depth + 1 + RUN) * width + depth, X.values.dtype)
    a, b, c = depth * width, (depth + 1) * width, (depth + 1 + RUN) * width
    slots = np.zeros(features * is_sparse, np.int32)
    return Scratch(space[:a], space[a:b], space[b:c], slots, space[c:], np.empty(outputs, np.intp))


@compiled
def _sweep(
    formula: Formula,
    X: Points,
    rows: Indices,
    Z: Points,
    cols: Indices,
    coef: Coefficients,
    sums: Floats,
    masses: Floats,
    out: Array,
    scratch: Scratch,
    ticket: Indices,
) -> None:
    """Take panels of `rows`, from number `ticket[0]` up to `ticket[1]`, and pass all of `cols` over each."""
    width = lanes(X.values)
    while True:
        row = take_ticket(ticket) * width
        if row >= ticket[1] * width:
            return
        height = min(width, rows.size - row)
        used = pack(X, rows, row, height, scratch)
        for output in range(sums.shape[0]):
            scratch.cursors[output] = coef.starts[output]
        for col in range(0, cols.size, RUN):
            count = min(RUN, cols.size - col)
            if formula.metric >= DIRECT:
                differences(formula.metric, Z, cols, col, count, used, scratch)
            elif Z.starts.size:
                sparse_dots(Z, cols, col, count, scratch)
            else:
                dense_dots(Z, cols, col, count, scratch)
            apply(formula, Z.norms, cols, col, count, scratch)
            if out.size:
                _copy(scratch.tile, row, height, col, count, out)
            else:
                _accumulate(scratch, row, col, coef, sums, masses)
        release_slots(X, rows, row, height, scratch.slots)


@subroutine
def _copy(tile: Array, row: int, height: int, col: int, count: int, out: Array) -> None:
    width = lanes(tile)
    for j in range(count):
        if height == width:
            store(out, (col + j) * out.shape[1] + row, load(tile, j * width))
        else:
            for lane in range(height):
                out[col + j, row + lane] = item(tile, j * width + lane)


@subroutine
def _accumulate(scratch: Scratch, row: int, col: int, coef: Coefficients, sums: Floats, masses: Floats) -> None:
    """Each value of the tile serves every output that has a coefficient for its point."""
    tile, width = scratch.tile, lanes(scratch.tile)
    for output in range(sums.shape[0]):
        at, stop = item(scratch.cursors, output), item(coef.starts, output + 1)
        total = mass = splat(tile, 0)
        while at < stop and item(coef.points, at) < col + RUN:
            value, weight = (load(tile, (item(coef.points, at) - col) * width), splat(tile, item(coef.values, at)))
            total, mass = fma(value, weight, total), fma(absolute(value), absolute(weight), mass)
            at += 1
        if at > item(scratch.cursors, output):
            scratch.cursors[output] = at
            add_to(sums, output * sums.shape[1] + row, total)
            if masses.size:
                add_to(masses, output * sums.shape[1] + row, mass)
