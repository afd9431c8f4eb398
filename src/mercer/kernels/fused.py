"""The evaluator for kernels that are a profile of a dot product or a distance: fused tiles, in two precisions."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from mercer.compute import tiles
from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.compute.cells import NEGLIGIBLE, Cells, find_cells, find_islands
from mercer.compute.formula import CHI_SQUARED, DECAY, DIRECT, DOT, MANHATTAN, POWER, SQUARED, TINY, Formula
from mercer.compute.host import thread_count
from mercer.compute.points import Points, lay_out, median_row, sample_rows, shifted, squared_norms
from mercer.compute.tiles import RowSource
from mercer.kernels.evaluator import Evaluator

if TYPE_CHECKING:
    from mercer.kernels.base import Kernel

ROUNDOFF_32 = 2.0**-24
# A point's reach is steepness·‖x - centre‖². Distances from norms lose that factor in precision, so past
# this one they are taken from differences, in float64.
_MAX_REACH = 1e3
_SUMMING_ERROR = 32.0  # roundoffs, for exp2 and a float32 sum over one tile; a tile of equal terms reaches 13
_SMALL_WORK = 1 << 20  # centres² × features under which differences cost less than finding a centre
_SPARSE_BELOW = 0.4  # share of stored values under which the sparse tile beats the dense one
_WIDE = 1 << 17  # sparse features past which unused ones are squeezed out, to bound each thread's scratch
_SINGLE_RANGE = 1e15  # float32 holds the squares and reciprocals of numbers up to this


class Encoded:
    """A matrix, with the forms of it that have been needed so far."""

    def __init__(self, X: Matrix, evaluator: "FusedEvaluator") -> None:
        self.matrix = X
        self._center, self._compress = evaluator.center, evaluator.compress

    @cached_property
    def double(self) -> Points:
        return lay_out(self.matrix, self._center, self._compress, thread_count())

    @cached_property
    def single(self) -> Points:
        return self.double.single()

    @cached_property
    def plain(self) -> tuple[Matrix, Floats]:
        """The centred matrix and its squared norms, by NumPy alone."""
        X = shifted(self.matrix, self._center)
        return X, squared_norms(X)


class FusedEvaluator(Evaluator):
    """Chooses a centre, a layout and a metric that suit the centres, and then calls the tiles."""

    fused = True

    def __init__(self, kernel: "Kernel", centers: Matrix, formula: Formula, center: Floats | None = None) -> None:
        self.kernel, self.size, self.formula = kernel, centers.shape[0], formula
        self._width, self._used, self._is_sparse = centers.shape[1], None, sparse.issparse(centers)
        if self._is_sparse and self._width > _WIDE and center is None:
            self._used = np.unique(centers.indices)
        matrix = self._squeeze(centers)
        self.center, self._reach = center, 0.0
        if formula.metric == SQUARED:
            if self.size**2 * matrix.shape[1] > _SMALL_WORK and math.isfinite(formula.steepness):
                self.center = median_row(matrix)
                self._reach = formula.steepness * _largest_norm(matrix, self.center)
            if self.center is None or not self._reach <= _MAX_REACH:
                self.formula, self.center, self._reach = formula._replace(metric=DIRECT), None, 0.0
        self.compress = self._should_compress(matrix)
        self.centers = Encoded(matrix, self)
        # A dot product's rounding errors add as squares, and the profile magnifies them.
        terms = np.diff(matrix.indptr).max(initial=0) if self._is_sparse else matrix.shape[1]
        inner = (self._reach + max(1, formula.degree)) * max(1.0, math.sqrt(terms / 2))
        self.rounding = inner + (4.0 if formula.profile else 0.5)

    def encode(self, X: Matrix) -> Encoded:
        if X.shape[1] != self._width:
            raise ValueError(f"X has {X.shape[1]} features, but the other points have {self._width}.")
        return Encoded(self._squeeze(X), self)

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        return tiles.cost(self.formula, self.centers.double)

    @cached_property
    def float32_error(self) -> float | None:  # type: ignore[override]
        if self.formula.metric != SQUARED and (self.formula.metric, self.formula.profile) != (DOT, POWER):
            return None
        points = self.centers.double
        sizes = (self.formula.scale, points.norms.max(initial=0.0), self._sizes(points).max(initial=0.0))
        if not all(1 / _SINGLE_RANGE < size < _SINGLE_RANGE for size in sizes):
            return None
        return float((self._relative_error(points) * self._sizes(points) ** 2).max())

    def diag(self, A: Encoded) -> Floats:
        if self.formula.metric >= SQUARED:
            return np.full(A.matrix.shape[0], self.formula.from_metric(np.zeros(1))[0])
        norms = A.plain[1] if self.center is None else A.double.norms
        with np.errstate(over="ignore", invalid="ignore"):
            return self.formula.from_dots(norms, norms, norms)

    def block(self, A: Encoded, rows: Indices, B: Encoded, cols: Indices, threads: int) -> Floats:
        out = np.empty((len(rows), len(cols)))
        self.fill(A, rows, B, cols, out, threads)
        return out

    def fill(self, A: Encoded, rows: Indices, B: Encoded, cols: Indices, out: Array, threads: int) -> None:
        X, Z = (A.single, B.single) if out.dtype == np.float32 else (A.double, B.double)
        tiles.block(self.formula, X, rows, Z, cols, out, threads)

    def product(self, A: Encoded, rows: Indices, B: Encoded, cols: Indices, coef: Matrix, threads: int) -> Floats:
        return self._product(A, rows, B, cols, coef, threads, float32=False)[0]

    def rough_product(
        self, A: Encoded, rows: Indices, B: Encoded, cols: Indices, coef: Matrix, threads: int
    ) -> tuple[Floats, Floats]:
        if self.float32_error is None:
            return super().rough_product(A, rows, B, cols, coef, threads)
        values, masses = self._product(A, rows, B, cols, coef, threads, float32=True)
        # Each value may also be off by the least that counts, whatever its own size.
        least: Any = NEGLIGIBLE[np.dtype(np.float32)] if A is B is self.centers and self._cells else 1e-23
        total = np.reshape(abs(coef).sum(axis=0), (-1, 1))
        with np.errstate(over="ignore", invalid="ignore"):
            if self.formula.metric == DOT:  # terms can cancel inside a dot product, so |K| is no guide
                weighted = (abs(coef).T * self._sizes(B.double, cols)).sum(axis=-1)
                masses = np.reshape(weighted, (-1, 1)) * self._sizes(A.double, rows)
            relative, far = self._errors if A is self.centers else self._errors_of(A.double)
            masses *= relative.take(rows)
            masses += (far.take(rows) + least) * total + 1e-36
        return values, masses

    def row_source(self, float32: bool) -> RowSource:
        return RowSource.computing(self.formula, self.centers.single if float32 else self.centers.double)

    def islands(self) -> Array | None:
        return self._islands

    def few(self, X: Matrix) -> Floats:
        A, Z = self.encode(X), self.centers.matrix
        with np.errstate(over="ignore", invalid="ignore"):
            if self.formula.uses_differences:
                return self.formula.from_metric(_differences(self.formula.metric, A.matrix, Z))
            (X, x_norms), (Z, z_norms) = A.plain, self.centers.plain
            if sparse.issparse(X) and X.shape[0] * X.shape[1] <= _SMALL_WORK:
                X = X.toarray()
            dots = Z @ _resized(X, Z.shape[1]).T
            dots = dots.toarray() if sparse.issparse(dots) else dots
            return self.formula.from_dots(dots.T, x_norms[:, None], z_norms)

    @cached_property
    def _cells(self) -> Cells | None:
        is_gaussian = self.formula.metric in (SQUARED, DIRECT) and self.formula.profile == DECAY
        return find_cells(self.centers.matrix, self.formula.scale) if is_gaussian else None

    @cached_property
    def _islands(self) -> Array | None:
        return find_islands(self.centers.matrix, self.formula.scale) if self._cells else None

    def _product(
        self, A: Encoded, rows: Indices, B: Encoded, cols: Indices, coef: Matrix, threads: int, float32: bool
    ) -> tuple[Floats, Floats]:
        """The tiles' product. Among the centres themselves, it skips cells of space that are far apart."""
        X, Z = (A.single, B.single) if float32 else (A.double, B.double)
        if not (A is B is self.centers and coef.ndim == 1 and self._cells):
            return tiles.product(self.formula, X, rows, Z, cols, coef, threads)
        row_order, col_order, neighbours = self._cells.arrange(rows, cols, X.values.dtype)
        sums, masses = tiles.product(
            self.formula, X, rows[row_order], Z, cols[col_order], coef[col_order], threads, neighbours
        )
        places = np.empty_like(row_order)
        places[row_order] = np.arange(len(rows))
        return sums.take(places, axis=1), masses.take(places, axis=1) if masses.size else masses

    @cached_property
    def _errors(self) -> tuple[Floats, Floats]:
        return self._errors_of(self.centers.double)

    def _errors_of(self, X: Points) -> tuple[Floats, Floats]:
        """The relative and the absolute error of a float32 value in each row."""
        relative = np.broadcast_to(self._relative_error(X), len(X.norms)).copy()
        return relative, self._far_error(X, relative) if self.formula.metric == SQUARED else np.zeros(len(relative))

    def _relative_error(self, X: Points) -> Floats:
        """Of a float32 value in each row. docs/design.md derives it, and tests/kernels measures it."""
        terms = math.sqrt(max(X.longest, self.centers.double.longest) + 2)
        gain = self.formula.steepness * X.norms if self.formula.metric == SQUARED else self.formula.degree / 2
        return np.asarray(ROUNDOFF_32 * (_SUMMING_ERROR + 8 * terms * gain))

    def _far_error(self, X: Points, relative: Floats) -> Floats:
        """The absolute error that a row's `relative` one may miss, at points much further from the centre than it is.

        A value e⁻ᵗ is off by about g·t of itself. This is the most by which that can pass half of `relative`.
        """
        g = 2 * ROUNDOFF_32 * math.sqrt(max(X.longest, self.centers.double.longest) + 2)
        return np.asarray(g * np.exp(-1 - np.minimum(relative / (2 * g), 100.0)))

    def _sizes(self, X: Points, rows: Any = slice(None)) -> Floats:
        """s with |K(x, z)| <= s(x)·s(z), whatever the signs inside the dot product."""
        if self.formula.metric == SQUARED:
            return np.ones(1)
        with np.errstate(over="ignore"):
            return np.sqrt(self.formula.scale * X.norms[rows] + abs(self.formula.offset)) ** self.formula.degree

    def _should_compress(self, X: Matrix) -> bool:
        """Dense input that is mostly zeros is compressed, and sparse input that is mostly filled is not."""
        if not self._is_sparse and (self.formula.uses_differences or self.size**2 * X.shape[1] <= _SMALL_WORK):
            return False
        if self._is_sparse:
            return self._used is not None or X.nnz <= _SPARSE_BELOW * X.shape[0] * X.shape[1]
        sample = shifted(sample_rows(X), self.center)
        return bool(np.count_nonzero(sample) < _SPARSE_BELOW * sample.size)

    def _squeeze(self, X: Matrix) -> Matrix:
        """Renumber a very wide matrix's features: those that the centres use, then any others of its own."""
        if self._used is None:
            return X
        X = sparse.csr_array(X)
        known = np.isin(X.indices, self._used)
        others, numbers = np.unique(X.indices[~known], return_inverse=True)
        indices = np.searchsorted(self._used, X.indices)
        indices[~known] = len(self._used) + numbers
        shape = (X.shape[0], max(1, len(self._used) + len(others)))
        return sparse.csr_array((X.data, indices, X.indptr), shape=shape).sorted_indices()


def _resized(X: Matrix, width: int) -> Matrix:
    return X if X.shape[1] == width else X[:, :width]


def _largest_norm(X: Matrix, center: Floats) -> float:
    step = 1 + (1 << 16) // X.shape[1] if not sparse.issparse(X) else X.shape[0]  # blocks that stay in cache
    with np.errstate(over="ignore", invalid="ignore"):
        return float(
            np.max([squared_norms(shifted(X[i : i + step], center)).max() for i in range(0, X.shape[0], step)])
        )


def _differences(metric: int, X: Matrix, Z: Matrix) -> Floats:
    """`panels.differences` in NumPy and SciPy, for a few rows of X."""
    if sparse.issparse(Z):
        width = max(X.shape[1], Z.shape[1])
        X, Z = (sparse.csr_array((M.data, M.indices, M.indptr), (M.shape[0], width)) for M in (sparse.csr_array(X), Z))
        copies = (X[np.full(Z.shape[0], i)] for i in range(X.shape[0]))
        if metric == CHI_SQUARED:
            return np.array([((x - Z).power(2) * _reciprocals(x + Z)).sum(axis=1) for x in copies])
        return np.array([abs(x - Z).power(1 if metric == MANHATTAN else 2).sum(axis=1) for x in copies])
    X = X.toarray() if sparse.issparse(X) else X
    if metric == CHI_SQUARED:
        return np.array([((x - Z) ** 2 / np.maximum(x + Z, TINY)).sum(axis=1) for x in X])
    return cdist(X, Z, "cityblock" if metric == MANHATTAN else "sqeuclidean")


def _reciprocals(X: Matrix) -> Matrix:
    return sparse.csr_array((1 / np.maximum(X.data, TINY), X.indices, X.indptr), X.shape)
