"""The last stage of a tile that is stored: its values go to their places in a block."""

import numpy as np

from mercer.compute.arrays import Array
from mercer.compute.jit import subroutine
from mercer.compute.vectors import (
    CACHE_LINE,
    item,
    prefetch,
    square_side,
    store,
    transpose_square,
    wide_lanes,
    wide_load,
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
