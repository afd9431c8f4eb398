"""Grams that are made from another one, for problems whose variables are not simply the points."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.linalg import independent_columns, least_squares, matmul
from mercer.gram.base import Gram, strips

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
