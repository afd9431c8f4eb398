"""The last stage of a tile: its values are stored in a block, or multiplied by coefficients and added to sums."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer.compute.arrays import CACHE_LINE, Array, Floats, Indices, Matrix
from mercer.compute.jit import subroutine
from mercer.compute.panels import Scratch
from mercer.compute.vectors import (
    absolute,
    add_to,
    fma,
    item,
    prefetch,
    square_side,
    store,
    total,
    transpose_square,
    wide_lanes,
    wide_load,
    wide_splat,
)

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
