"""The one interface to kernel values."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.compute.budget import BLOCK_VALUES, Budget, OutOfTime
from mercer.compute.tiles import RowSource
from mercer.gram.classes import ClassWork, SharedRows
from mercer.gram.features import Features

_PATCH = 384  # the side of a block of quick values: it stays in cache, and still outweighs its Python calls
_HUGE_VALUES = 1 << 25  # 256 MB
_PROBE_ROWS = 300  # rows on which definiteness is tested: a few milliseconds
_LENGTH_PROBES = 4  # rows that show whether the diagonal bounds the other values
_PROBE_SLACK = 1e-6  # of the largest value, per row; a matrix that was once float32 is this far from definite


class Line(NamedTuple):
    """Points of one variable, under `scale` times the kernel of ∫ h″² on [0, 1]."""

    places: Floats
    scale: float

    def on(self, rows: Indices) -> "Line":
        return self._replace(places=self.places[rows])


class Gram:
    """The matrix K_ij = K(x_i, z_j) between some points and a set of centres. It is safe to share between threads.

    A new Gram is square: its points are the centres. `at` gives that of other points. A kind of Gram defines `diag`,
    `fill` and `with_points`, and whatever else it can do better. Work runs within the active budget.

    Attributes
    ----------
    size, width : the numbers of points and of centres.
    fused : whether values are so quick to compute that keeping them gains nothing.
    cost : the time for one value of a product, in multiply-adds; 0 if values are only read.
    roundoffs : the relative error of one float64 value, in units of roundoff.
    compensated : whether the sums of `product` are, so that their running totals add no error.
    float32_error : the largest error of a float32 value; None if there is no float32 path.
    peak : K(x, x), if that is the same everywhere and K decays to 0 with distance; otherwise None.
    is_rough : whether K is fused, and has a cusp where points meet, so that its eigenvalues fall slowly.
    definite : whether K is known to be non-negative definite.
    needs_null_space : whether that holds only for coefficients that are orthogonal to the null space.
    origin : the point from which a linear kernel measures, if that is not 0.
    features : those of the centres, if the kernel is linear and its values are not stored.
    predicts_by_weights : whether a model of these features can keep weights that its coefficients do not give exactly.
    line : the points, if the kernel is that of a cubic spline.
    classes : the values that class pairs share, if a fit has kept any.
    shared_rows : the same for classes or labels that are each fitted against the rest.
    memory : the bytes of the budget that it takes.
    evaluations : the kernel values computed so far, for benchmarks.
    """

    size: int
    width: int
    fused: bool = False
    cost: float = 0.0
    roundoffs: float = 4.0
    compensated: bool = False
    float32_error: float | None = None
    peak: float | None = None
    is_rough: bool = False
    definite: bool = False
    needs_null_space: bool = False
    origin: Floats | None = None
    features: Features | None = None
    predicts_by_weights: bool = False
    line: Line | None = None
    classes: ClassWork | None = None
    shared_rows: SharedRows | None = None
    memory: int = 0
    evaluations: int = 0
    _mappings: tuple[Callable[[Collection], Collection], ...] = ()

    def diag(self) -> Floats:
        """K(x, x) for every point."""
        raise NotImplementedError

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        """Write K[rows, cols] into the first columns of `out`: C-ordered, float64 unless there is a float32 path."""
        raise NotImplementedError

    def block(self, rows: Indices, cols: Indices) -> Floats:
        """K[rows, cols], in float64."""
        out = np.empty((len(rows), len(cols)))
        if out.size > _HUGE_VALUES:  # one panel would touch every fresh page, which can take seconds
            for run in strips(*out.shape):
                Budget.current().check()
                out[run] = 0.0
        self.fill(rows, cols, out)
        return out

    def to_array(self) -> Floats:
        """All the values, for a few points. This compiles nothing if that can be helped."""
        return self.block(np.arange(self.size), np.arange(self.width))

    def product(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        """K[rows, cols] @ coef, in float64. `coef` is a vector, or a dense or sparse matrix."""
        out, budget = np.zeros((len(rows), *coef.shape[1:])), Budget.current()
        if not self.fused:  # a user's function gets few, large calls, on one thread
            for part in strips(len(rows), len(cols)):
                out[part] = self.block(rows[part], cols) @ coef
            return out
        coef = coef.tocsr() if sparse.issparse(coef) else coef
        runs = [(cols[at : at + _PATCH], coef[at : at + _PATCH]) for at in range(0, len(cols), _PATCH)]

        def add_band(start: int) -> None:
            band = slice(start, start + _PATCH)
            for run, weights in runs:
                out[band] += self.block(rows[band], run) @ weights

        budget.map(add_band, range(0, len(rows), _PATCH))
        return out

    def float32_product(self, rows: Indices, cols: Indices, coef: Matrix) -> tuple[Floats, Floats]:
        """`product` in float32 if that is possible, and a conservative estimate of each entry's error."""
        return self.multiply(rows, cols, coef, float32=False)

    def quick_product(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        """The values of `float32_product`, for a method that has no use for their errors."""
        return self.float32_product(rows, cols, coef)[0]

    def multiply(self, rows: Indices, cols: Indices, coef: Matrix, float32: bool) -> tuple[Floats, Floats]:
        """A product in either precision, and its errors."""
        if float32:
            return self.float32_product(rows, cols, coef)
        values = self.product(rows, cols, coef)
        return values, np.zeros_like(values)

    def row_source(self, float32: bool = False) -> RowSource | None:
        """What compiled code on this thread needs to get values by itself; None if they come from Python."""
        return None

    def tabulated(self, coef: Matrix) -> Callable[[Collection], Floats] | None:
        """The function X ↦ K(X, centres) @ coef, if a table gives it in far less time than a sum over the centres."""
        return None

    def islands(self) -> Array | None:
        """A number for each point, such that K is negligible between different numbers; None if that is unknown."""
        return None

    def at(self, X: Collection) -> "Gram":
        """The Gram between these checked points and the same centres."""
        return self.with_points(self.mapped(X))

    def mapped(self, X: Collection) -> Collection:
        """These points, after the mappings that the centres have been through."""
        for mapping in self._mappings:
            X = mapping(X)
        return X

    def through(self, mapping: Callable[[Collection], Collection]) -> Self:
        """This Gram, whose centres have been through a mapping, which `at` will now apply to other points too."""
        self._mappings = (mapping, *self._mappings)
        return self

    def with_points(self, X: Collection) -> "Gram":
        """`at`, for points that have been through the mappings."""
        raise NotImplementedError

    def _by_columns(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        """A product with a matrix, as one with each of its columns, for a Gram that gains nothing by sharing values."""
        matrix, out = sparse.csc_array(coef), np.empty((coef.shape[1], len(rows)))
        for column, own in enumerate(map(slice, matrix.indptr[:-1], matrix.indptr[1:])):
            out[column] = self.product(rows, cols[matrix.indices[own]], matrix.data[own])
        return out.T

    def _with(self, **changes: Any) -> Self:
        """A shallow copy with some attributes changed."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        vars(other).pop("lengths", None)
        return other

    @cached_property
    def lengths(self) -> Floats:
        """s with |K_ij| about s_i·s_j at most, which sizes rounding errors."""
        diagonal = self.diag()
        if not np.isfinite(diagonal).all() or abs(diagonal).max() > 1e250:
            raise ValueError(
                "The dual coefficients or intercepts are not finite: the kernel's values overflow float64. "
                "Scale X, for example with StandardScaler, or lower gamma or the degree."
            )
        lengths = np.sqrt(abs(diagonal))
        if self.definite and not self.needs_null_space:
            return lengths
        # The diagonal may say nothing of the other values: a thin-plate spline's is 0.
        everyone, probes = np.arange(self.size), np.arange(0, self.size, 1 + self.size // _LENGTH_PROBES)
        sizes = abs(self.block(probes, everyone))
        if (sizes <= 2 * np.outer(lengths[probes], lengths)).all():
            return lengths
        farthest = abs(self.block(sizes.max(axis=0).argmax(keepdims=True), everyone))
        return np.asarray(np.sqrt(np.vstack([sizes, farthest, abs(diagonal)]).max(axis=0)))

    def looks_definite(self, rows: Indices, centered: bool) -> bool:
        """Test an even sample of `rows`; if `centered`, only on coefficients that sum to zero."""
        if self.definite or not len(rows):
            return True
        sample = rows[:: len(rows) // _PROBE_ROWS + 1].copy()  # a strided array would be compiled for anew
        K = self.block(sample, sample)
        slack = _PROBE_SLACK * np.sqrt(len(K)) * abs(K).max()
        if centered:
            K = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
        return bool(linalg.eigvalsh(K, subset_by_index=(0, 0))[0] >= -slack)


class UnmadeGram(Gram):
    """What stands in for a Gram that there was no time to make."""

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        raise OutOfTime


def strips(height: int, width: int) -> list[slice]:
    """Runs of rows, each of which makes a temporary matrix of modest size."""
    step = max(1, BLOCK_VALUES // 2 // max(1, width))
    return [slice(start, min(start + step, height)) for start in range(0, height, step)]
