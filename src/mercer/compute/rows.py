"""Rows of a kernel matrix, for compiled code that chooses them as it goes."""

from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.formula import DOT, Formula
from mercer.compute.jit import subroutine
from mercer.compute.layouts import reserve, store_as_rows
from mercer.compute.panels import RUN, Scratch, measure, pack, release_slots
from mercer.compute.points import NO_POINTS, Points
from mercer.compute.profiles import apply
from mercer.compute.vectors import item, wide_lanes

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
