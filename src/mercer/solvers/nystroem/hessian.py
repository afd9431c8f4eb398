"""A preconditioner for a restricted problem: its Hessian on a sample of the rows, factorised.

In the basis's coordinates the Hessian is I + ΦᵀVΦ, bordered by the null space, where V holds the rows'
curvatures. Each island has its own factor, and the border is eliminated last.
"""

import functools
from typing import Any

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.linalg import ridged_cholesky, solve_lower
from mercer.data.collections import join_all
from mercer.problems.nystroem.basis import NystroemBasis
from mercer.problems.nystroem.objective import HessianSample

_STRIP_VALUES, _LEAST_STRIP = 1 << 22, 2048  # features that are held at once; BLAS is slow on fewer rows
_SYRK_WORK = 1e10  # multiply-adds, about a quarter of a second, between checks of the budget
_CANCELLATION = 30.0  # roundoffs: the Schur complement is a difference of sums that are this uncertain
_SAMPLE_RANGE = (4, 32)  # rows for each centre: an iteration then gains about a factor of 1.5, or of 4
_SAMPLE_FEATURES = 1 << 25  # but wide rows are kept to the low end, or to 256 MB
_SAMPLE_PRODUCTS = 4  # Hessian products that a sample may cost, within that range
_VALUE_COST = 35  # multiply-adds of BLAS that reading or computing one kernel value is worth
_CALL_COST = 3e6  # and that the Python around one island's product is worth


class Costs:
    """Work in multiply-adds, given the number of curved rows. It is counted and not timed, so that fits repeat.

    Attributes
    ----------
    separate : whether outputs need factors of their own, and there is room for them.
    """

    def __init__(self, basis: NystroemBasis, outputs: int, quadratic: bool, memory: float) -> None:
        sizes = np.array([island.size for island in basis.islands], float)
        blocks, self._unknowns = sizes / max(1, basis.size), max(basis.size + basis.null_size, 100)
        self._width = max(1.0, getattr(basis.centers, "size", 0) / max(1, len(basis.chosen)))
        self.separate = outputs > 1 and not quadratic and 8 * outputs * (sizes @ sizes) <= memory / 2
        factors, self._calls = outputs if self.separate else 1, len(sizes) * _CALL_COST
        self._product_row = (_VALUE_COST + 4 * outputs) * float(blocks @ sizes)
        self._sample_row = 1 + self._product_row / 2 + (1 + factors) / 2 * float(blocks @ sizes**2)
        self._factors = factors * (float((sizes**3).sum()) / 4 + self._calls)

    def of_product(self, curved: int) -> float:
        return curved * self._product_row + self._calls

    def sample_rows(self, curved: int) -> int:
        affordable = _SAMPLE_PRODUCTS * self.of_product(curved) / self._sample_row
        least, most = (rows * self._unknowns for rows in _SAMPLE_RANGE)
        return int(max(least, min(affordable, most, _SAMPLE_FEATURES / self._width)))

    def of_hessian(self, curved: int) -> float:
        return min(self.sample_rows(curved), curved) * self._sample_row + self._factors


class SubsampledHessian:
    """With `separate`, each output has its own factors; otherwise they share those of their mean curvature."""

    def __init__(self, basis: NystroemBasis, sample: HessianSample, outputs: int, separate: bool, dtype: Any) -> None:
        self._span, self._dtype = basis, np.dtype(dtype)
        self._groups = [slice(k, k + 1) for k in range(outputs)] if separate else [slice(None)]
        v, functions = np.zeros((0, outputs)), np.zeros((0, basis.null_size))
        gram, homes = None, np.zeros(0)
        if sample.points:
            X = join_all(sample.points)
            gram, functions = basis.frame.gram.at(X), basis.frame.null_space(X) @ basis.mixing
            homes, v = np.concatenate(sample.homes), np.concatenate(sample.curvatures)
        v = v if separate else v.mean(axis=1, keepdims=True)
        # For each island, and each group of outputs: a factor L, and L⁻¹ times the border.
        self._factors = [
            self._factorize(number, gram, np.flatnonzero(np.isin(homes, (number, len(basis.islands)))), v, functions)
            for number in range(len(basis.islands))
        ]
        self._corners = [self._corner(group, functions * np.sqrt(v[:, [group]])) for group in range(len(self._groups))]

    def solve(self, right: Floats, damping: float) -> Floats:
        """The inverse times `right`, with `damping` added to the null space's diagonal."""
        size, unit = self._span.size, abs(right).max(initial=0.0) or 1.0
        out = right / unit  # within float32's range
        for group, columns in enumerate(self._groups):
            x = out[:, columns]
            for part, factors in zip(self._span.slices, self._factors, strict=True):
                factor, border = factors[group]
                x[part] = solve_lower(factor, x[part])
                x[size:] -= np.einsum("ij,ik->jk", border, x[part])
            values, vectors = self._corners[group]
            x[size:] = vectors @ (vectors.T @ x[size:] / (values[:, None] + damping))
            self._substitute_back(group, x)
        return out * unit

    def _substitute_back(self, group: int, x: Floats) -> None:
        null_coef = x[self._span.size :]
        for part, factors in zip(self._span.slices, self._factors, strict=True):
            factor, border = factors[group]
            x[part] = solve_lower(factor, x[part] - np.einsum("ij,jk->ik", border, null_coef), transposed=True)

    def _factorize(self, number: int, gram: Any, rows: Indices, v: Floats, functions: Floats) -> list[Any]:
        frame, island = self._span.frame, self._span.islands[number]
        cols = np.arange(*frame.bounds[number : number + 2])
        hessians = [np.zeros((island.size, island.size), self._dtype, order="F") for _ in self._groups]
        borders = np.zeros((len(hessians), island.size, functions.shape[1]))
        syrk, gemm = linalg.get_blas_funcs(("syrk", "gemm"), dtype=self._dtype)
        step = max(_LEAST_STRIP, _STRIP_VALUES // max(1, len(cols)))
        for start in range(0, len(rows) if island.size else 0, step):
            strip = rows[start : start + step]
            values = np.empty((len(strip), len(cols)), self._dtype)
            gram.fill(strip, cols, values)
            features = island.features(values.T)
            for group, hessian in enumerate(hessians):
                roots = np.sqrt(v[strip, group])
                curved = slice(None) if roots.all() else roots > 0
                if (scaled := features[:, curved] * roots[curved].astype(self._dtype)).size:
                    for part in np.array_split(scaled, 1 + int(scaled.size * len(scaled) / 2 / _SYRK_WORK), axis=1):
                        Budget.current().check()
                        syrk(1.0, part, beta=1.0, c=hessian, lower=True, overwrite_c=True)
                    if functions.size:
                        borders[group] += gemm(1.0, scaled, (functions[strip] * roots[:, None])[curved])
        factors = [_factor_with_identity(hessian) for hessian in hessians]
        return [(L, solve_lower(L, border).astype(np.float64)) for L, border in zip(factors, borders, strict=True)]

    def _corner(self, group: int, scaled_basis: Floats) -> tuple[Floats, Floats]:
        """The eigenvalues and vectors of the null space's Schur complement."""
        whole = scaled_basis.T @ scaled_basis
        borders = [factors[group][1] for factors in self._factors]
        values, vectors = np.linalg.eigh(functools.reduce(np.subtract, (B.T @ B for B in borders), whole))
        float32_noise = _CANCELLATION * np.finfo(self._dtype).eps * np.einsum("ji,jk,ki->i", vectors, whole, vectors)
        return np.maximum(values, float32_noise + np.finfo(float).eps * whole.trace()), vectors


def _factor_with_identity(hessian: Array) -> Array:
    """The Cholesky factor of I + hessian, whose lower triangle is given in Fortran order."""
    np.fill_diagonal(hessian, hessian.diagonal() + 1)
    return ridged_cholesky(hessian.T) if len(hessian) else hessian
