"""Grams that are made from others: for the algebra of kernels, and for problems whose variables are not the points."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import linalg, sparse

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.compute.budget import Budget
from mercer.compute.linalg import independent_columns, least_squares, matmul
from mercer.gram.base import Gram, strips
from mercer.gram.functions import PYTHON_COST
from mercer.gram.fused import FLOAT32_RANGE, FusedGram
from mercer.gram.spline import CubicGram


def scaled(gram: Gram, factor: float, shift: float = 0.0) -> Gram:
    """The Gram of factor·K + shift. A fused one takes both into its formula, and so keeps every fast route."""
    if isinstance(gram, FusedGram):
        return gram.scaled(factor, shift)
    if isinstance(gram, CubicGram) and factor and not shift:
        return gram.scaled(factor)
    return EntrywiseGram([gram], lambda values: factor * values + shift) if shift else SumGram([gram], [factor])


class EntrywiseGram(Gram):
    """The values of `function`, which takes an array of values from each part."""

    def __init__(self, parts: Sequence[Gram], function: Callable[..., Floats], is_slow: bool = False) -> None:
        self._parts, self._function = parts, function
        self.size = self.width = parts[0].size
        self.fused = not is_slow and all(part.fused for part in parts)
        self.is_rough = self.fused and any(part.is_rough for part in parts)
        self.roundoffs = 1 + sum(part.roundoffs for part in parts)

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        return sum(part.cost for part in self._parts) + PYTHON_COST * (not self.fused)

    def diag(self) -> Floats:
        return self._combine(part.diag() for part in self._parts)

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        for run in strips(len(rows), len(cols)):
            out[run, : len(cols)] = self._combine(part.block(rows[run], cols) for part in self._parts)

    def to_array(self) -> Floats:
        return self._combine(part.to_array() for part in self._parts)

    def with_points(self, X: Collection) -> Gram:
        parts = [part.at(X) for part in self._parts]
        return self._with(_parts=parts, size=parts[0].size)

    def _combine(self, values: Iterable[Any]) -> Any:
        with np.errstate(over="ignore", invalid="ignore"):  # fits and predictions report an overflow themselves
            return self._function(*values)


class SumGram(EntrywiseGram):
    """Σ weight·part. A product with K is the sum of the parts' products, so fused parts stay fused."""

    def __init__(self, parts: Sequence[Gram], weights: Sequence[float]) -> None:
        super().__init__(parts, np.add)
        self._weights = weights

    @cached_property
    def float32_error(self) -> float | None:  # type: ignore[override]
        error = self._combine(part.float32_error or math.inf for part in self._parts)
        return error if all(1 / FLOAT32_RANGE < size < FLOAT32_RANGE for size in (error, *self._weights)) else None

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        if out.dtype != np.float32:
            return super().fill(rows, cols, out)
        for run in strips(len(rows), len(cols)):
            terms = [np.empty((len(rows[run]), len(cols)), np.float32) for _ in self._parts]
            for part, term in zip(self._parts, terms, strict=True):
                part.fill(rows[run], cols, term)
            out[run, : len(cols)] = self._combine(terms)

    def product(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        return self._combine(part.product(rows, cols, coef) for part in self._parts)

    def float32_product(self, rows: Indices, cols: Indices, coef: Matrix) -> tuple[Floats, Floats]:
        if self.float32_error is None:
            return super().float32_product(rows, cols, coef)
        values, errors = zip(*(part.float32_product(rows, cols, coef) for part in self._parts), strict=True)
        return self._combine(values), self._combine(errors)

    def tabulated(self, coef: Matrix) -> Callable[[Collection], Floats] | None:
        tables = [table for part in self._parts if (table := part.tabulated(coef))]
        if len(tables) < len(self._parts):
            return None
        return lambda X: self._combine(table(self.mapped(X)) for table in tables)

    def _combine(self, values: Iterable[Any]) -> Any:
        terms = (term if weight == 1 else weight * term for weight, term in zip(self._weights, values, strict=True))
        return reduce(np.add, terms)


class NormalizedGram(Gram):
    """K(x, z) / √(K(x, x) K(z, z)). `name` is the inner kernel's, for an error message."""

    def __init__(self, inner: Gram, name: object) -> None:
        self._inner, self._name = inner, name
        self._row_scales = self._col_scales = self._scales(inner)
        self.size = self.width = inner.size
        self.fused, self.roundoffs = inner.fused, 2 * inner.roundoffs

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self._inner.cost

    def diag(self) -> Floats:
        return np.sign(self._row_scales)

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        self._inner.fill(rows, cols, out)
        for run in strips(len(rows), len(cols)):
            out[run, : len(cols)] *= np.outer(self._row_scales[rows[run]], self._col_scales[cols])

    def to_array(self) -> Floats:
        return self._inner.to_array() * np.outer(self._row_scales, self._col_scales)

    def product(self, rows: Indices, cols: Indices, coef: Matrix) -> Floats:
        scales = self._col_scales[cols]
        values = self._inner.product(rows, cols, sparse.diags_array(scales) @ coef if coef.ndim == 2 else scales * coef)
        return (values.T * self._row_scales[rows]).T

    def with_points(self, X: Collection) -> Gram:
        inner = self._inner.at(X)
        return self._with(_inner=inner, size=inner.size, _row_scales=self._scales(inner))

    def _scales(self, inner: Gram) -> Floats:
        diagonal = inner.diag()
        if len(bad := np.flatnonzero(~(np.isfinite(diagonal) & (diagonal >= 0)))):
            raise ValueError(
                f"{self._name!r} cannot be normalised: K(x, x) is {diagonal[bad[0]]:g} for a point of X, "
                "and must be finite and not negative. Use a definite kernel, and scale X if it overflows."
            )
        return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))


_ANCHORS = 256  # rows on which the null space's share of K is fitted


class _DerivedGram(Gram):
    """Variable i stands at the source's row `rows[i]`."""

    def __init__(self, source: Gram, rows: Indices) -> None:
        self._source, self._rows = source, rows
        self.size = self.width = len(rows)
        self.cost, self.roundoffs, self.definite = source.cost, source.roundoffs, source.definite
        self.float32_error = source.float32_error


class ProjectedGram(_DerivedGram):
    """(I - TL) K (I - TL)ᵀ + ρTTᵀ, where LT = I. That is K - TAᵀ - ATᵀ, for some A.

    It agrees with K on coefficients with Tᵀc = 0, and is definite on all coefficients if K is so on those.
    L reads only a few rows, so that A is cheap. T's columns must be orthonormal.
    """

    def __init__(self, source: Gram, rows: Indices, T: Floats) -> None:
        super().__init__(source, rows)
        spanning = independent_columns(T.T)
        anchors = np.union1d(spanning, np.arange(0, len(rows), 1 + len(rows) // _ANCHORS))
        L = least_squares(T[anchors], np.eye(len(anchors)))
        A = source.product(rows, rows[anchors], L.T)
        self._T, self._projection = T, A - 0.5 * matmul(T, matmul(L, A[anchors]))
        self.stiffen(0.0)

    def stiffen(self, rho: float) -> None:
        """Set ρ."""
        Budget.current().check()
        self.A = self._projection - 0.5 * rho * self._T
        self._left, self._right = np.c_[self._T, self.A], np.c_[self.A, self._T]
        added = 2 * linalg.norm(self._T, axis=1) * linalg.norm(self.A, axis=1)
        self.lengths = np.sqrt(self._source.lengths[self._rows] ** 2 + added)  # what cancels still rounds
        if self._source.float32_error is not None:
            self.float32_error = self._source.float32_error + 2.0**-23 * float(self.lengths.max()) ** 2

    def null_part(self, c: Floats) -> Floats:
        """The d for which this Gram gives Kc + Td, when Tᵀc = 0."""
        return -self.A.T @ c

    def diag(self) -> Floats:
        return np.asarray(self._source.diag()[self._rows] - 2 * np.einsum("ij,ij->i", self._T, self.A))

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        self._source.fill(self._rows[rows], self._rows[cols], out)
        right = self._right[cols].T
        for start in range(0, len(rows), _ANCHORS):
            part = rows[start : start + _ANCHORS]
            out[start : start + len(part), : len(cols)] -= self._left[part] @ right

    def product(self, rows: Indices, cols: Indices, coef: Floats) -> Floats:
        return self._source.product(self._rows[rows], self._rows[cols], coef) - self._update(rows, cols, coef)

    def float32_product(self, rows: Indices, cols: Indices, coef: Floats) -> tuple[Floats, Floats]:
        values, errors = self._source.float32_product(self._rows[rows], self._rows[cols], coef)
        return values - self._update(rows, cols, coef), errors

    def _update(self, rows: Indices, cols: Indices, coef: Floats) -> Floats:
        return np.asarray(
            np.einsum("ij,j...->i...", self._left[rows], np.einsum("ij,i...->j...", self._right[cols], coef))
        )


class StiffenedGram(_DerivedGram):
    """K + ρTTᵀ, for a K that is definite by itself, and a T too large to store: it need only give rows and products."""

    def __init__(self, source: Gram, rows: Indices, T: Any) -> None:
        super().__init__(source, rows)
        self._T, self._rho = T, 0.0
        self._squares = np.concatenate([np.square(T[run]).sum(axis=1) for run in strips(*T.shape)])

    def stiffen(self, rho: float) -> None:
        """Set ρ."""
        self._rho = rho
        self.lengths = np.sqrt(self._source.lengths[self._rows] ** 2 + rho * self._squares)
        if self._source.float32_error is not None:
            self.float32_error = self._source.float32_error + 2.0**-23 * float(self.lengths.max()) ** 2

    def null_part(self, c: Floats) -> Floats:
        """The d for which this Gram gives Kc + Td."""
        return np.asarray(self._rho * (c @ self._T))

    def diag(self) -> Floats:
        return np.asarray(self._source.diag()[self._rows] + self._rho * self._squares)

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        self._source.fill(self._rows[rows], self._rows[cols], out)
        for run in strips(len(cols), max(len(rows), self._T.shape[1])):
            out[: len(rows), run] += self._rho * self._T[rows] @ self._T[cols[run]].T

    def product(self, rows: Indices, cols: Indices, coef: Floats) -> Floats:
        return self._source.product(self._rows[rows], self._rows[cols], coef) + self._update(rows, cols, coef)

    def float32_product(self, rows: Indices, cols: Indices, coef: Floats) -> tuple[Floats, Floats]:
        values, errors = self._source.float32_product(self._rows[rows], self._rows[cols], coef)
        return values + self._update(rows, cols, coef), errors

    def _update(self, rows: Indices, cols: Indices, coef: Floats) -> Floats:
        return np.asarray((self._T @ self.null_part(np.asarray(np.bincount(cols, coef, self.size), float)))[rows])


class CoupledGram(_DerivedGram):
    """K(x, z)·(δ_jl - 1/k) between the variables (x, j) and (z, l): the kernel of k functions that sum to zero."""

    def __init__(self, source: Gram, rows: Indices, outputs: Indices, k: int) -> None:
        super().__init__(source, rows)
        self._outputs, self._coupling = outputs, np.eye(k) - 1 / k
        self.needs_null_space = source.needs_null_space

    def diag(self) -> Floats:
        return np.asarray(self._source.diag()[self._rows] * self._coupling[0, 0])

    @cached_property
    def lengths(self) -> Floats:
        return np.asarray(self._source.lengths[self._rows])

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        self._source.fill(self._rows[rows], self._rows[cols], out)
        factors = self._coupling[:, self._outputs[cols]].astype(out.dtype)
        for row, output in zip(out, self._outputs[rows], strict=False):
            row[: len(cols)] *= factors[output]

    def product(self, rows: Indices, cols: Indices, coef: Floats) -> Floats:
        if coef.ndim == 2:
            return self._by_columns(rows, cols, coef)
        return self._product(rows, cols, coef, float32=False)[0]

    def float32_product(self, rows: Indices, cols: Indices, coef: Floats) -> tuple[Floats, Floats]:
        return self._product(rows, cols, coef, float32=True)

    def _product(self, rows: Indices, cols: Indices, coef: Floats, float32: bool) -> tuple[Floats, Floats]:
        """Each point counts once, so that its kernel values serve all the functions."""
        centers, places = np.unique(self._rows[cols], return_inverse=True)
        matrix = np.zeros((len(self._coupling), len(centers)))
        np.add.at(matrix, (self._outputs[cols], places), coef)
        points, places = np.unique(self._rows[rows], return_inverse=True)
        values, errors = self._source.multiply(points, centers, (matrix - matrix.mean(axis=0)).T, float32)
        return values[places, self._outputs[rows]], errors[places, self._outputs[rows]]
