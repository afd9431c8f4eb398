"""Points laid out for the tiles: centred, dense or compressed by rows, with their squared norms."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.compute.budget import Budget
from mercer.compute.first_use import MAX_ROWS, can_wait
from mercer.compute.jit import compiled
from mercer.compute.threads import together
from mercer.compute.vectors import item, take_ticket

_SAMPLE_ROWS = 127  # enough for a median and a density; neither needs to be exact
_ROWS_PER_TICKET = 128
_THREADED_ELEMENTS = 1 << 19  # under this, waking a thread costs more than it saves
_NO_INDICES, _NO_STARTS = np.zeros(0, np.int32), np.zeros(0, np.int64)


class Points(NamedTuple):
    """One type for both layouts, so that each tile routine is compiled once for each precision."""

    values: Array  # row after row
    indices: Array  # the column of each value; empty if dense
    starts: Array  # where each row starts in `values`; empty if dense
    norms: Array  # ‖x‖²
    width: int
    longest: int  # the most values in any row

    def single(self) -> "Points":
        """The same points in float32."""
        with np.errstate(over="ignore"):  # an infinite norm makes the error estimate infinite too
            values = np.empty(len(self.values), np.float32)
            by_strips(lambda strip: np.copyto(values[strip], self.values[strip]), values)
            return self._replace(values=values, norms=self.norms.astype(np.float32))

    def matrix(self, rows: Indices, width: int = 0) -> Matrix:
        """Some of the points in float64, for NumPy or SciPy. Compressed ones may be given a larger width."""
        if not self.starts.size:
            return self.values.reshape(len(self.norms), self.width)[rows].astype(np.float64)
        shape = len(self.norms), max(width, self.width)
        return sparse.csr_array((self.values, self.indices, self.starts), shape)[rows].astype(np.float64)


NO_POINTS = Points(np.zeros(0), _NO_INDICES, _NO_STARTS, np.zeros(0), 0, 0)


def by_strips(fill: Callable[[slice], object], out: Array) -> None:
    """Fill a new array by runs of rows. Threads share a large one, whose fresh pages cost more than its values."""
    step = 1 + _THREADED_ELEMENTS * len(out) // max(1, out.size)
    if step >= len(out):
        fill(slice(None))
    else:
        Budget.current().without_deadline().map(fill, [slice(at, at + step) for at in range(0, len(out), step)])


def sample_rows(X: Matrix) -> Matrix:
    """A few rows, evenly spaced."""
    return X[:: X.shape[0] // _SAMPLE_ROWS + 1]


def median_row(X: Matrix) -> Floats:
    """Each column's median over a sample. Outliers do not move it, and mostly zero columns stay sparse."""
    sample = sample_rows(X)
    middle = sample.shape[0] // 2
    if not sparse.issparse(X):
        columns = np.array(sample.T, np.float64, order="C")
        columns.sort()
        return columns[:, middle].copy()
    columns, counts = np.unique(sample.indices, return_counts=True)
    full = columns[counts >= middle]
    median = np.zeros(X.shape[1])
    if len(full):
        median[full] = np.sort(sample[:, full].toarray(), axis=0)[middle]
    return median


def shifted(X: Matrix, center: Floats | None) -> Matrix:
    """X - center. A sparse X stays sparse: only columns that are mostly filled have a median."""
    if center is None or not sparse.issparse(X):
        return X if center is None else X - center
    columns, n = np.flatnonzero(center), X.shape[0]
    if not len(columns):
        return X
    rows = (np.tile(center[columns], n), np.tile(columns, n), np.arange(n + 1) * len(columns))
    return X - sparse.csr_array(rows, shape=X.shape)


def squared_norms(X: Matrix) -> Floats:
    if not sparse.issparse(X):
        return np.einsum("ij,ij->i", X, X)
    norms, filled = np.zeros(X.shape[0]), np.flatnonzero(np.diff(X.indptr))
    with np.errstate(over="ignore"):
        norms[filled] = np.add.reduceat(X.data**2, X.indptr[filled])
    return norms


def lay_out(X: Matrix, center: Floats | None, compress: bool) -> Points:
    """A private float64 copy of X - center. Sparse input must be CSR with no repeated entries."""
    n, width = X.shape
    if not compress:
        source, values, norms = X.toarray() if sparse.issparse(X) else X, np.empty((n, width)), np.empty(n)

        def fill(strip: slice) -> None:
            norms[strip] = squared_norms(np.subtract(source[strip], 0.0 if center is None else center, values[strip]))

        with np.errstate(over="ignore", invalid="ignore"):
            by_strips(fill, values)
        return Points(values.ravel(), _NO_INDICES, _NO_STARTS, norms, width, width)
    if sparse.issparse(X) or can_wait(_compress, n <= MAX_ROWS):
        X = sparse.csr_array(shifted(X, center))
        parts = X.data.astype(np.float64), X.indices.astype(np.int32), X.indptr.astype(np.int64)
        return Points(*parts, squared_norms(X), width, int(np.diff(X.indptr).max(initial=0)))
    source = np.ascontiguousarray(X, np.float64).view()
    source.flags.writeable = False  # one signature to compile, whether or not the caller's array is read-only
    center = np.zeros(width) if center is None else np.array(center)

    def visit(values: Floats, indices: Array, starts: Array) -> Points:
        points, ticket = Points(values, indices, starts, np.empty(n), width, width), np.zeros(1, np.int64)
        threads = Budget.current().threads if X.size > _THREADED_ELEMENTS else 1
        together(lambda: _compress(source, center, points, ticket), threads)
        return points

    counts = visit(np.empty(0), _NO_INDICES, np.zeros(n + 1, np.int64)).starts
    starts = np.cumsum(counts)
    points = visit(np.empty(starts[-1]), np.empty(starts[-1], np.int32), starts)
    return points._replace(longest=int(counts.max()))


@compiled
def _compress(X: Floats, center: Floats, out: Points, ticket: Array) -> None:
    """Fill `out` from X - center. If it has no room for values, it gets each row's count instead."""
    n, width = X.shape
    while True:
        first = take_ticket(ticket) * _ROWS_PER_TICKET
        if first >= n:
            return
        for i in range(first, min(n, first + _ROWS_PER_TICKET)):
            if out.values.size == 0:
                start = stop = count = 0
                for k in range(width):
                    count += X[i, k] != center[k]
                out.starts[i + 1] = count
            else:
                # Zeros are written too, and then overwritten: a branch here would be unpredictable.
                start, stop = out.starts[i], out.starts[i + 1]
                at, k = start, 0
                while at < stop:
                    value = item(X, i * width + k) - item(center, k)
                    out.values[np.uintp(at)], out.indices[np.uintp(at)] = value, k
                    at += value != 0
                    k += 1
            norm = 0.0
            for at in range(start, stop):
                norm += item(out.values, at) * item(out.values, at)
            out.norms[i] = norm
