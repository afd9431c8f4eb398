"""Grams that keep their values: all of them, or the rows used most lately."""

import threading

import numpy as np

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.compute.budget import Budget
from mercer.compute.products import combine_rows, gather
from mercer.compute.tiles import RowSource
from mercer.gram.base import Gram, strips

_CALL_VALUES = 1 << 20  # values that one call to the source may return: 8 MB, and several times that on the way


class StoredGram(Gram):
    """A symmetric matrix in memory, which is never changed."""

    compensated = True

    def __init__(self, matrix: Floats, source: Gram | None = None) -> None:
        # A symmetric matrix in Fortran order is its own transpose in C order, so it needs no copy.
        self._matrix = np.ascontiguousarray(matrix.T if matrix.flags.f_contiguous else matrix).view()
        self._matrix.flags.writeable = False
        self.size = self.width = len(matrix)
        self._source = source
        if source is not None:
            self.roundoffs, self.origin, self.evaluations = source.roundoffs, source.origin, source.evaluations

    def diag(self) -> Floats:
        return self._matrix.diagonal()

    def row_source(self, float32: bool = False) -> RowSource:
        return RowSource(self._matrix)

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        gather(self._matrix, rows, cols, out)

    def product(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        if coef.ndim == 2:
            return self._by_columns(rows, cols, coef)
        out, carry, coef = np.zeros(len(rows)), np.zeros(len(rows)), np.ascontiguousarray(coef)
        for part in strips(len(cols), len(rows)):
            Budget.current().check()
            combine_rows(self._matrix, cols[part], rows, coef[part], out, carry)
        return out

    def with_points(self, X: Collection) -> Gram:
        assert self._source is not None
        return self._source.at(X)


class CachedGram(Gram):
    """Whole rows of a costly Gram, within so many bytes. The row used longest ago makes way for a new one.

    A new row copies what the rows already kept know of it, by symmetry.
    """

    def __init__(self, source: Gram, memory: float) -> None:
        self._source, self.roundoffs = source, source.roundoffs
        self.size = self.width = source.size
        capacity = int(min(self.size, max(1, memory // (8 * self.size))))
        self._rows = np.empty((capacity, self.size))
        self._view, self.memory = self._rows.view(), self._rows.nbytes
        self._view.flags.writeable = False
        self._slot_of, self._owner = np.full(self.size, -1), np.full(capacity, -1)
        self._last_use, self._clock = np.zeros(capacity, np.int64), 0
        self._step = max(1, min(capacity, _CALL_VALUES // self.size))
        self._lock = threading.Lock()  # it also means that a user's function never runs twice at once

    def diag(self) -> Floats:
        with self._lock:
            return self._source.diag()

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        with self._lock:
            if len(self._rows) < self.size:  # whole rows for a working set would push out more useful ones
                self._source.fill(rows, cols, out)
                return
            for start in range(0, len(rows), self._step):
                gather(self._view, self._fetch(rows[start : start + self._step]), cols, out[start:])

    def product(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        if coef.ndim == 2:
            return self._by_columns(rows, cols, coef)
        out, carry, coef = np.zeros(len(rows)), np.zeros(len(rows)), np.ascontiguousarray(coef)
        with self._lock:
            if len(self._rows) < self.size and 4 * len(rows) < self.size:  # most of each row would go unread
                return self._source.product(rows, cols, coef)
            for start in range(0, len(cols), self._step):
                part = slice(start, start + self._step)
                combine_rows(self._view, self._fetch(cols[part]), rows, coef[part], out, carry)
        return out

    def with_points(self, X: Collection) -> Gram:
        return self._source.at(X)

    def _fetch(self, rows: Indices) -> Indices:
        """The slots of these rows, computing any that are missing."""
        Budget.current().check()
        self._clock += 1
        slots = self._slot_of[rows]
        self._last_use[slots[slots >= 0]] = self._clock
        missing = np.unique(rows[slots < 0])
        if len(missing):
            slots = np.argsort(self._last_use, kind="stable")[: len(missing)]
            evicted = self._owner[slots]
            self._slot_of[evicted[evicted >= 0]], self._owner[slots] = -1, -1
            known, unknown = np.flatnonzero(self._slot_of >= 0), np.flatnonzero(self._slot_of < 0)
            self._rows[np.ix_(slots, known)] = self._rows[np.ix_(self._slot_of[known], missing)].T
            self._rows[np.ix_(slots, unknown)] = self._source.block(missing, unknown)
            self._slot_of[missing], self._owner[slots], self._last_use[slots] = slots, missing, self._clock
            self.evaluations = self._source.evaluations
        return self._slot_of[rows]
