"""The Gram of a profile of a dot product or a distance: fused tiles, in two precisions."""

import math
import threading
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from mercer.compute import tiles
from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.compute.budget import Budget
from mercer.compute.cells import NEGLIGIBLE, Cells, find_cells, find_islands
from mercer.compute.formula import DECAY, DIRECT, DOT, MANHATTAN, MATERN, POWER, SQUARED, STRETCHED, Formula
from mercer.compute.points import Points, lay_out, median_row, sample_rows, shifted, squared_norms
from mercer.compute.products import add_points, dot_points
from mercer.compute.tiles import RowSource
from mercer.gram.base import Gram
from mercer.gram.features import Features

FLOAT32_RANGE = 1e15  # float32 holds the squares and reciprocals of numbers up to this
_ROUNDOFF_32 = 2.0**-24
# A point's reach is steepness·‖x - centre‖². Distances from norms lose that factor in precision, so past
# this one they are taken from differences.
_MAX_REACH = 1e3
_SUMMING_ERROR = 32.0  # roundoffs, for exp2 and a float32 sum over one tile; a tile of equal terms reaches 13
_SMALL_WORK = 1 << 20  # centres² × features under which differences cost less than finding a centre
_SPARSE_BELOW = 0.4  # share of stored values under which the sparse tile beats the dense one
_WIDE = 1 << 17  # sparse features past which unused ones are squeezed out, to bound each thread's scratch
_MOST_WEIGHT_VECTORS = 64  # outputs of a linear kernel; with more, one pass of the tiles serves them all


class _Layouts:
    """A matrix, with the forms of it that have been needed so far.

    Differences need no centre in float64, but float32 would lose their digits without `float32_center`.
    """

    def __init__(self, X: Matrix, center: Floats | None, compress: bool, float32_center: Floats | None = None) -> None:
        self.matrix, self.center, self.compress, self.float32_center = X, center, compress, float32_center

    @cached_property
    def double(self) -> Points:
        return lay_out(self.matrix, self.center, self.compress)

    @cached_property
    def single(self) -> Points:
        return self.unrounded.single()

    @cached_property
    def unrounded(self) -> Points:
        """The points that `single` is rounded from."""
        return self.double if self.float32_center is None else lay_out(self.matrix, self.float32_center, self.compress)

    @cached_property
    def plain(self) -> tuple[Matrix, Floats]:
        """The centred matrix and its squared norms, by NumPy alone."""
        X = shifted(self.matrix, self.center)
        return X, squared_norms(X)

    def points(self, float32: bool) -> Points:
        return self.single if float32 else self.double


class _RowSources(threading.local):
    """Each thread's working space, by precision. A copy for another process starts empty."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _RowSources, ()


class FusedGram(Gram):
    """A formula on dense or sparse points. It chooses a centre, a layout and a metric that suit them."""

    fused = True

    def __init__(self, formula: Formula, centers: Matrix, origin: Floats | None = None) -> None:
        self.formula, self.origin = formula, origin
        self.size = self.width = centers.shape[0]
        self.is_rough = formula.metric == MANHATTAN or formula.profile in (MATERN, STRETCHED)
        self._features, self._is_sparse = centers.shape[1], sparse.issparse(centers)
        self._used = None
        if self._is_sparse and self._features > _WIDE and origin is None:
            is_counted = self._features <= centers.nnz  # a table of all the features is then many times as quick
            self._used = np.flatnonzero(np.bincount(centers.indices)) if is_counted else np.unique(centers.indices)
        matrix, center, reach, float32_center = self._squeeze(centers), origin, 0.0, None
        if formula.metric == SQUARED:
            if self.size**2 * matrix.shape[1] > _SMALL_WORK and math.isfinite(formula.steepness):
                center = median_row(matrix)
                reach = formula.steepness * _largest_norm(matrix, center)
            if center is None or not reach <= _MAX_REACH:
                float32_center = center if formula.profile == DECAY else None
                self.formula, center, reach = formula._replace(metric=DIRECT), None, 0.0
        self._points = self._centers = _Layouts(matrix, center, self._should_compress(matrix, center), float32_center)
        self._sources = _RowSources()
        # A dot product's rounding errors add as squares, and the profile magnifies them.
        terms = np.diff(matrix.indptr).max(initial=0) if self._is_sparse else matrix.shape[1]
        inner = (reach + max(1, formula.degree)) * max(1.0, math.sqrt(terms / 2))
        self.roundoffs = inner + (4.0 if formula.profile else 0.5)

    def scaled(self, factor: float, shift: float) -> Self:
        """This new Gram, made into that of factor·K + shift."""
        formula = self.formula
        self.formula = formula._replace(factor=factor * formula.factor, shift=factor * formula.shift + shift)
        self.roundoffs += 0.5
        return self

    @property
    def peak(self) -> float | None:  # type: ignore[override]
        return self.formula.factor if self.formula.profile == DECAY and not self.formula.shift else None

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        return tiles.cost(self.formula, self._centers.double)

    @cached_property
    def float32_error(self) -> float | None:  # type: ignore[override]
        formula = self.formula
        is_distance = formula.metric == SQUARED or self._centers.float32_center is not None
        if not is_distance and (formula.metric, formula.profile) != (DOT, POWER):
            return None
        points = self._centers.unrounded
        sizes = (formula.scale, formula.factor**2, points.norms.max(initial=0.0), self._sizes(points).max(initial=0.0))
        if not all(1 / FLOAT32_RANGE < size < FLOAT32_RANGE for size in sizes):
            return None
        return float((self._relative_error(points) * self._sizes(points) ** 2).max())

    def diag(self) -> Floats:
        if self.formula.metric >= SQUARED:
            return np.full(self.size, self.formula.from_metric(np.zeros(1))[0])
        norms = self._points.plain[1] if self.origin is None else self._points.double.norms
        with np.errstate(over="ignore", invalid="ignore"):
            return self.formula.from_dots(norms, norms, norms)

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        self.evaluations += len(rows) * len(cols) // (2 if rows is cols else 1)
        float32 = out.dtype == np.float32
        tiles.block(self.formula, self._points.points(float32), rows, self._centers.points(float32), cols, out)

    def to_array(self) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.formula.between(*self._points.plain, *self._centers.plain)

    def product(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        return self._product(rows, cols, coef, float32=False)

    def quick_product(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        return self.product(rows, cols, coef) if self.float32_error is None else self._product(rows, cols, coef, True)

    def float32_product(self, rows: Indices, cols: Indices, coef: Matrix) -> tuple[Floats, Floats]:
        if self.float32_error is None:
            return super().float32_product(rows, cols, coef)
        sums, errors = self._sums(rows, cols, coef, float32=True, with_masses=True)
        # Each value may also be off by the least that counts, whatever its own size.
        least: Any = NEGLIGIBLE[np.dtype(np.float32)] if self._is_square and self._cells else 1e-23
        total = self.formula.factor * np.reshape(abs(coef).sum(axis=0), (-1, 1))
        with np.errstate(over="ignore", invalid="ignore"):
            if self.formula.metric == DOT:  # terms can cancel inside a dot product, so |K| is no guide
                weighted = (abs(coef).T * self._sizes(self._centers.double, cols)).sum(axis=-1)
                errors = np.reshape(weighted, (-1, 1)) * self._sizes(self._points.double, rows)
            relative, far = self._center_errors if self._is_square else self._errors_of(self._points.unrounded)
            errors *= relative.take(rows)
            errors += (far.take(rows) + least) * total + 1e-36
        return (sums[0], errors[0]) if coef.ndim == 1 else (sums.T, errors.T)

    def row_source(self, float32: bool = False) -> RowSource:
        sources: dict[str, RowSource] = vars(self._sources)
        if (key := "single" if float32 else "double") not in sources:
            sources[key] = RowSource.computing(self.formula, self._centers.points(float32))
        return sources[key]

    def islands(self) -> Array | None:
        return self._islands

    def with_points(self, X: Matrix) -> Gram:
        if X.shape[1] != self._features:
            raise ValueError(f"X has {X.shape[1]} features, but the other points have {self._features}.")
        points = _Layouts(self._squeeze(X), self._centers.center, self._centers.compress, self._centers.float32_center)
        return self._with(_points=points, size=X.shape[0])

    @property
    def _is_square(self) -> bool:
        return self._points is self._centers

    @cached_property
    def _cells(self) -> Cells | None:
        is_gaussian = self.formula.metric in (SQUARED, DIRECT) and self.peak
        return find_cells(self._centers.matrix, self.formula.scale) if is_gaussian else None

    @cached_property
    def _islands(self) -> Array | None:
        return find_islands(self._centers.matrix, self.formula.scale) if self._cells else None

    def _product(self, rows: Indices, cols: Indices, coef: Matrix, float32: bool) -> Floats:
        sums = self._sums(rows, cols, coef, float32, with_masses=False)[0]
        return sums[0] if coef.ndim == 1 else sums.T

    def _sums(
        self, rows: Indices, cols: Indices, coef: Matrix, float32: bool, with_masses: bool
    ) -> tuple[Floats, Floats]:
        """The tiles' product. Among the centres themselves, it skips cells of space that are far apart."""
        X, Z = self._points.points(float32), self._centers.points(float32)
        self.evaluations += len(rows) * len(cols) // (2 if tiles.is_symmetric(X, rows, Z, cols, coef) else 1)
        if not (self._is_square and coef.ndim == 1 and self._cells):
            return tiles.product(self.formula, X, rows, Z, cols, coef, with_masses=with_masses)
        row_order, col_order, neighbours = self._cells.arrange(rows, cols, X.values.dtype)
        sums, masses = tiles.product(
            self.formula, X, rows[row_order], Z, cols[col_order], coef[col_order], neighbours, with_masses
        )
        places = np.empty_like(row_order)
        places[row_order] = np.arange(len(rows))
        return sums.take(places, axis=1), masses.take(places, axis=1) if masses.size else masses

    @cached_property
    def _center_errors(self) -> tuple[Floats, Floats]:
        return self._errors_of(self._centers.unrounded)

    def _errors_of(self, X: Points) -> tuple[Floats, Floats]:
        """The relative and the absolute error of a float32 value in each row."""
        relative = np.broadcast_to(self._relative_error(X), len(X.norms)).copy()
        return relative, self._far_error(X, relative) if self.formula.metric != DOT else np.zeros(len(relative))

    def _relative_error(self, X: Points) -> Floats:
        """The relative error of a float32 value in each row. docs/design.md derives it, and tests/gram measures it."""
        terms = math.sqrt(max(X.longest, self._centers.double.longest) + 2)
        if self.formula.metric == DIRECT:
            return np.asarray(_ROUNDOFF_32 * (_SUMMING_ERROR + 16 * np.sqrt(self.formula.steepness * X.norms)))
        gain = self.formula.steepness * X.norms if self.formula.metric == SQUARED else self.formula.degree / 2
        return np.asarray(_ROUNDOFF_32 * (_SUMMING_ERROR + 8 * terms * gain))

    def _far_error(self, X: Points, relative: Floats) -> Floats:
        """The absolute error that a row's `relative` one may miss, at points much further from the centre than it is.

        A value e⁻ᵗ is off by about g·t of itself. This is the most by which that can pass half of `relative`.
        """
        g = 2 * _ROUNDOFF_32 * math.sqrt(max(X.longest, self._centers.double.longest) + 2)
        errors = g * np.exp(-1 - np.minimum(relative / (2 * g), 100.0))
        return np.asarray(
            errors + 1e-6 * relative * (self.formula.metric == DIRECT)
        )  # its coordinates' share, past e⁻¹⁶

    def _sizes(self, X: Points, rows: Any = slice(None)) -> Floats:
        """The s with |K(x, z)| <= s(x)·s(z), whatever the signs inside the dot product."""
        formula, squares = self.formula, np.ones(1)
        with np.errstate(over="ignore", invalid="ignore"):
            if formula.metric == DOT:
                squares = (formula.scale * X.norms[rows] + abs(formula.offset)) ** formula.degree
            return np.sqrt(formula.factor * squares + formula.shift)

    def _should_compress(self, X: Matrix, center: Floats | None) -> bool:
        """Dense input that is mostly zeros is compressed, and sparse input that is mostly filled is not."""
        if not self._is_sparse and (self.formula.uses_differences or self.size**2 * X.shape[1] <= _SMALL_WORK):
            return False
        if self._is_sparse:
            return self._used is not None or X.nnz <= _SPARSE_BELOW * X.shape[0] * X.shape[1]
        sample = shifted(sample_rows(X), center)
        return bool(np.count_nonzero(sample) < _SPARSE_BELOW * sample.size)

    def _squeeze(self, X: Matrix) -> Matrix:
        """Renumber a very wide matrix's features: those that the centres use, then any others of its own."""
        if self._used is None:
            return X
        X = sparse.csr_array(X)
        known = np.isin(X.indices, self._used)
        others, numbers = np.unique(X.indices[~known], return_inverse=True)
        if X.shape[1] <= X.nnz:
            indices = np.searchsorted(self._used, np.arange(X.shape[1]))[X.indices]
        else:
            indices = np.searchsorted(self._used, X.indices)
        indices[~known] = len(self._used) + numbers
        shape = (X.shape[0], max(1, len(self._used) + len(others)))
        return sparse.csr_array((X.data, indices, X.indptr), shape=shape).sorted_indices()


class LinearGram(FusedGram):
    """The linear kernel, whose products go through the weights: rows + columns of work, not rows × columns."""

    compensated = True
    cost = 0.0

    def __init__(self, centers: Matrix, origin: Floats | None = None) -> None:
        super().__init__(Formula(DOT), centers, origin)

    @cached_property
    def features(self) -> Features | None:  # type: ignore[override]
        scale, constant = math.sqrt(self.formula.factor), math.sqrt(self.formula.shift)
        given = self._centers.matrix, self.origin, self._used, self._features
        return Features(self._centers.double, scale, constant, *given) if scale else None

    def product(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        if coef.ndim == 1:
            Budget.current().check()
            X, Z, out = self._points.double, self._centers.double, np.empty(len(rows))
            w, carry = np.zeros((2, max(X.width, Z.width)))
            add_points(Z, cols, np.ascontiguousarray(coef), False, w, carry)
            dot_points(X, rows, w, False, out)
            return self.formula.factor * out + (self.formula.shift and self.formula.shift * coef.sum())
        if coef.shape[1] > _MOST_WEIGHT_VECTORS and not self._is_square:
            return super().product(rows, cols, coef)
        return self._by_columns(rows, cols, coef)


def _largest_norm(X: Matrix, center: Floats) -> float:
    step = 1 + (1 << 16) // X.shape[1] if not sparse.issparse(X) else X.shape[0]  # blocks that stay in cache
    with np.errstate(over="ignore", invalid="ignore"):
        return float(
            np.max([squared_norms(shifted(X[i : i + step], center)).max() for i in range(0, X.shape[0], step)])
        )
