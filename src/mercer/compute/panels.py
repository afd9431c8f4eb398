"""The first stage of a tile: one metric between a panel of points and a run of other points.

A panel is one wide vector's worth of points, transposed, so that each feature is a vector. A sparse panel
holds only the features that its points use: `slots` maps a feature to its vector, and slot 0 is zeros.
The results go to `tile`, one vector for each point of the run.

The last stage of a tile: its values are stored in a block, or multiplied by coefficients and added to sums.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mercer.compute.arrays import CACHE_LINE, Array, Floats, Indices, Matrix, aligned
from mercer.compute.formula import DIRECT, MANHATTAN, Formula
from mercer.compute.jit import subroutine
from mercer.compute.points import Points
from mercer.compute.vectors import (
    absolute,
    add_to,
    fma,
    if_greater,
    item,
    lanes,
    load,
    prefetch,
    splat,
    square_side,
    store,
    total,
    transpose_square,
    wide_lane_count,
    wide_lanes,
    wide_load,
    wide_splat,
)

UNROLL = 6  # points whose dot products with the panel stay in registers together
RUN = 8 * UNROLL  # points in a tile. Sums this long are kept in the tile's precision, longer ones in float64
_CACHED_SLOTS = 64  # 16 kB of a sparse panel, which leaves room in the first-level cache for the tile
_VALUES_PER_PASS = 16  # of one sparse point, at least: each pass costs a mispredicted branch and a trip to the tile


class Scratch(NamedTuple):
    """One thread's working space."""

    panel: Array
    norms: Array  # of the panel's points
    tile: Array
    sums: Array  # the tile's products with a group of outputs
    slots: Array
    point: Array  # one sparse point, spread out by slot
    cursors: Array  # how far each output has read its coefficients
    near: Array  # the cells of space that matter to this panel
    places: Array  # how far each sparse point of the run has been read

    @classmethod
    def of(cls, X: Points, Z: Points, outputs: int = 0, cells: int = 0) -> "Scratch":
        """For panels of X, and runs of Z."""
        width = wide_lane_count(X.values.dtype)
        depth = 1 + min(X.width, X.longest * width, len(X.values))
        a, b, c = depth * width, (depth + 1) * width, (depth + 1 + RUN) * width
        d = c + UNROLL * width
        space = aligned(d + depth, X.values.dtype)
        slots = np.zeros(max(X.width, Z.width) if X.starts.size else 0, np.int32)
        cursors, near, places = np.empty(outputs, np.intp), np.empty(cells, bool), np.empty(RUN, np.int64)
        return cls(space[:a], space[a:b], space[b:c], space[c:d], slots, space[d:], cursors, near, places)


@subroutine
def pack(X: Points, rows: Indices, first: int, count: int, scratch: Scratch) -> int:
    """Put `count` rows, from `rows[first]` on, in the panel. Returns the number of vectors that it holds."""
    panel, slots, width = scratch.panel, scratch.slots, wide_lanes(X.values)
    store(scratch.norms, 0, wide_splat(panel, 0))
    for lane in range(count):
        scratch.norms[lane] = X.norms[rows[first + lane]]
    for k in range(X.width if count < width and X.starts.size == 0 else 1):  # unused lanes, or a sparse slot 0
        store(panel, k * width, wide_splat(panel, 0))
    if X.starts.size == 0:
        side, step = square_side(panel), lanes(panel)
        whole = X.width - X.width % step
        for group in range(0, count if whole else 0, side):  # long points are turned a square at a time, by the tile
            for k in range(0, whole, step):
                for lane in range(side):
                    start = item(rows, first + min(group + lane, count - 1)) * X.width
                    store(scratch.tile, lane * step, load(X.values, start + k))
                for at in range(0, step, side):
                    transpose_square(scratch.tile, at, step, panel, (k + at) * width + group, width)
        for lane in range(count):
            start = rows[first + lane] * X.width
            for k in range(whole, X.width):
                panel[np.uintp(k * width + lane)] = item(X.values, start + k)
        return X.width
    used = 1
    for lane in range(count):
        row = rows[first + lane]
        for at in range(X.starts[row], X.starts[row + 1]):
            feature = np.uintp(item(X.indices, at))
            if slots[feature] == 0:
                slots[feature] = used
                store(panel, used * width, wide_splat(panel, 0))
                used += 1
            panel[np.uintp(slots[feature] * width + lane)] = item(X.values, at)
    return used


@subroutine
def release_slots(X: Points, rows: Indices, first: int, count: int, slots: Array) -> None:
    """Undo `pack`'s entries in `slots`."""
    for lane in range(count if X.starts.size else 0):
        row = rows[first + lane]
        for at in range(X.starts[row], X.starts[row + 1]):
            slots[np.uintp(item(X.indices, at))] = 0


@subroutine
def measure(
    formula: Formula,
    Z: Points,
    cols: Indices,
    first: int,
    count: int,
    height: int,
    used: int,
    cold: bool,
    scratch: Scratch,
) -> None:
    """Fill the tile for `count` points, from `cols[first]` on. They are `cold` if no other panel has just read them."""
    if formula.metric == DIRECT and Z.starts.size == 0:
        _dense_squares(Z, cols, first, count, scratch)
    elif formula.metric >= DIRECT:
        _differences(formula.metric, Z, cols, first, count, used, scratch)
    elif Z.starts.size:
        _sparse_dots(Z, cols, first, count, used, cold, scratch)
    else:
        _dense_dots(scratch.panel, Z.width, height, Z.values, cols[first : first + count], Z.width, scratch.tile)


@subroutine
def _dense_dots(panel: Array, depth: int, height: int, z: Array, starts: Indices, unit: int, out: Array) -> None:
    """The panel's dot products with the runs of z that begin at `unit` times `starts`.

    It takes a narrow vector of the panel at a time, as far as its `height` points reach.
    """
    width, last = wide_lanes(z), starts.size - 1  # a short group repeats its last run; `out` has room for the extras
    for j in range(0, starts.size, UNROLL):
        z0, z1 = item(starts, j) * unit, item(starts, min(j + 1, last)) * unit
        z2, z3 = item(starts, min(j + 2, last)) * unit, item(starts, min(j + 3, last)) * unit
        z4, z5 = item(starts, min(j + 4, last)) * unit, item(starts, min(j + 5, last)) * unit
        for lane in range(0, width, lanes(z)):
            t0 = t1 = t2 = t3 = t4 = t5 = splat(z, 0)
            for k in range(depth if lane < height else 0):
                x = load(panel, k * width + lane)
                t0, t1 = fma(x, item(z, z0 + k), t0), fma(x, item(z, z1 + k), t1)
                t2, t3 = fma(x, item(z, z2 + k), t2), fma(x, item(z, z3 + k), t3)
                t4, t5 = fma(x, item(z, z4 + k), t4), fma(x, item(z, z5 + k), t5)
            at = j * width + lane
            store(out, at, t0)
            store(out, at + width, t1)
            store(out, at + 2 * width, t2)
            store(out, at + 3 * width, t3)
            store(out, at + 4 * width, t4)
            store(out, at + 5 * width, t5)


@subroutine
def _sparse_dots(Z: Points, cols: Indices, first: int, count: int, used: int, cold: bool, scratch: Scratch) -> None:
    """One multiply-add for each stored value of z, however many features there are.

    A panel that outgrows the first-level cache is taken a range of features at a time, for all the points.
    """
    panel, tile, slots, places, width = scratch.panel, scratch.tile, scratch.slots, scratch.places, wide_lanes(Z.values)
    passes = max(1, min(used // _CACHED_SLOTS, Z.values.size // (Z.norms.size * _VALUES_PER_PASS)))
    for part in range(passes):
        end = Z.width * (part + 1) // passes
        for j in range(count):
            col = item(cols, first + j)
            at, stop = item(places, j) if part else item(Z.starts, col), item(Z.starts, col + 1)
            dots = wide_load(tile, j * width) if part else wide_splat(panel, 0)
            while at < stop and item(Z.indices, at) < end:
                dots = fma(wide_load(panel, item(slots, item(Z.indices, at)) * width), item(Z.values, at), dots)
                at += 1
            store(tile, j * width, dots)
            places[np.uintp(j)] = at
            if cold and first + count + j < cols.size:
                _fetch_share(Z, item(cols, first + count + j), part, passes)


@subroutine
def _fetch_share(Z: Points, col: int, part: int, parts: int) -> None:
    """Ask for some of a point of the next run. Read in pieces, long points defeat the processor's own look-ahead."""
    line = CACHE_LINE // Z.values.itemsize
    at = item(Z.starts, col) + part * line
    while at < item(Z.starts, col + 1):
        prefetch(Z.values, at)
        prefetch(Z.indices, at)
        at += parts * line


@subroutine
def _dense_squares(Z: Points, cols: Indices, first: int, count: int, scratch: Scratch) -> None:
    """The commonest of `_differences`, in a loop with no branch."""
    panel, width = scratch.panel, wide_lanes(Z.values)
    for j in range(count):
        start, squares = item(cols, first + j) * Z.width, wide_splat(panel, 0)
        for k in range(Z.width):
            gap = wide_load(panel, k * width) - item(Z.values, start + k)
            squares = fma(gap, gap, squares)
        store(scratch.tile, j * width, squares)


@subroutine
def _differences(metric: int, Z: Points, cols: Indices, first: int, count: int, used: int, scratch: Scratch) -> None:
    """A metric that is a sum over the features of some function of x - z."""
    panel, point, width = scratch.panel, scratch.point, wide_lanes(Z.values)
    for j in range(count):
        col, total = item(cols, first + j), wide_splat(panel, 0)
        z, start = Z.values, col * Z.width
        if Z.starts.size:
            z, start = point, 0
            for slot in range(used):
                point[slot] = 0
            for at in range(Z.starts[col], Z.starts[col + 1]):
                slot = item(scratch.slots, item(Z.indices, at))
                if slot:
                    point[slot] = item(Z.values, at)
                else:
                    total = _add_term(metric, wide_load(panel, 0), wide_splat(panel, item(Z.values, at)), total)
        for k in range(used):
            total = _add_term(metric, wide_load(panel, k * width), wide_splat(panel, item(z, start + k)), total)
        store(scratch.tile, j * width, total)


@subroutine
def _add_term(metric: int, x: Any, z: Any, total: Any) -> Any:
    gap = x - z
    if metric == DIRECT:
        return fma(gap, gap, total)
    if metric == MANHATTAN:
        return total + absolute(gap)
    return total + gap * gap / if_greater(x + z, 0.0, x + z, 1.0)


# Where a panel's points go in a block. A symmetric one is computed on one side of its diagonal, and stored on both.
AS_COLUMNS, AS_ROWS, AS_BOTH = 1, 2, 3


@subroutine
def reserve(out: Array, row: int, height: int, col: int, count: int) -> None:
    """Ask for a rectangle of `out`, which then arrives while its values are being computed."""
    for i in range(row, row + height):
        at = i * out.shape[1] + col
        end = at + count
        while at < end:
            prefetch(out, at)
            at += CACHE_LINE // out.itemsize


@subroutine
def store_as_rows(tile: Array, row: int, height: int, col: int, count: int, out: Array) -> None:
    width, side, stride = wide_lanes(tile), square_side(tile), out.shape[1]
    tall, long = height - height % side, count - count % side
    for lane in range(0, tall, side):
        for j in range(0, long, side):
            transpose_square(tile, j * width + lane, width, out, (row + lane) * stride + col + j, stride)
    for lane in range(height):
        for j in range(long if lane < tall else 0, count):
            out[np.uintp(row + lane), np.uintp(col + j)] = item(tile, j * width + lane)


@subroutine
def store_as_columns(tile: Array, row: int, height: int, col: int, count: int, out: Array) -> None:
    width = wide_lanes(tile)
    for j in range(count):
        if height == width:
            store(out, (col + j) * out.shape[1] + row, wide_load(tile, j * width))
        else:
            for lane in range(height):
                out[col + j, row + lane] = item(tile, j * width + lane)


class Coefficients(NamedTuple):
    """A matrix with a row for each point and a column for each output, compressed by columns."""

    values: Array  # in the tile's precision
    points: Indices  # ascending within each output
    starts: Indices

    @classmethod
    def of(cls, coef: Matrix, dtype: np.dtype) -> "Coefficients":
        """From a vector, or a dense or sparse matrix."""
        if coef.ndim == 1:
            return cls(np.array(coef, dtype), np.arange(len(coef)), np.array([0, len(coef)]))
        if isinstance(coef, np.ndarray) and 2 * np.count_nonzero(coef) > coef.size:  # a few zeros cost less than gaps
            n, outputs = coef.shape
            return cls(
                coef.T.astype(dtype, order="C").ravel(), np.tile(np.arange(n), outputs), n * np.arange(outputs + 1)
            )
        matrix = sparse.csc_array(coef).sorted_indices()
        return cls(matrix.data.astype(dtype), matrix.indices.astype(np.intp), matrix.indptr.astype(np.intp))


@subroutine
def accumulate(
    scratch: Scratch, row: int, col: int, count: int, coef: Coefficients, sums: Floats, masses: Floats
) -> None:
    """Each value of the tile serves every output that has a coefficient for its point."""
    tile, width = scratch.tile, wide_lanes(scratch.tile)
    for output in range(coef.starts.size - 1):
        at, stop = item(scratch.cursors, output), item(coef.starts, output + 1)
        while at < stop and item(coef.points, at) < col:  # columns that were skipped
            at += 1
        start, part = at, wide_splat(tile, 0)
        while at < stop and item(coef.points, at) < col + count:
            part = fma(wide_load(tile, (item(coef.points, at) - col) * width), item(coef.values, at), part)
            at += 1
        scratch.cursors[output] = at
        if at > start:
            add_to(sums, output * sums.shape[1] + row, part)
        if at > start and masses.size:
            part = wide_splat(tile, 0)
            for k in range(start, at):
                part = fma(wide_load(tile, (item(coef.points, k) - col) * width), abs(item(coef.values, k)), part)
            add_to(masses, output * sums.shape[1] + row, part)


@subroutine
def accumulate_densely(scratch: Scratch, row: int, col: int, count: int, coef: Coefficients, sums: Floats) -> None:
    """The same where every output has every point. A group of outputs then shares each load of the tile."""
    width, outputs = wide_lanes(scratch.tile), coef.starts.size - 1
    for first in range(0, outputs, UNROLL):
        starts = coef.starts[first : min(first + UNROLL, outputs)]
        _dense_dots(scratch.tile, count, width, coef.values[col:], starts, 1, scratch.sums)
        for output in range(starts.size):
            add_to(sums, (first + output) * sums.shape[1] + row, wide_load(scratch.sums, output * width))


@subroutine
def mirror(
    tile: Array, row: int, col: int, count: int, coef: Coefficients, to: int, sums: Floats, masses: Floats
) -> None:
    """Add what the panel's points give to the run's, past the panel's own square, to row `to` of the sums."""
    width = wide_lanes(tile)
    weights, first = wide_load(coef.values, row), max(0, row + width - col)
    for j in range(first, count):
        sums[to, np.uintp(col + j)] += total(wide_load(tile, j * width) * weights)
    weights = absolute(weights)
    for j in range(first, count if masses.size else 0):
        masses[to, np.uintp(col + j)] += total(wide_load(tile, j * width) * weights)
