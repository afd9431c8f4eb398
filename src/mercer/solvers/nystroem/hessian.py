"""A preconditioner for a restricted problem: its Hessian on a sample of the rows, factorised.

In the span's coordinates the Hessian is I + ΦᵀVΦ, bordered by the null space, where V holds the rows'
curvatures. Each island has its own factor, and the border is eliminated last.
"""

import functools
from typing import Any

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Array, Floats, Indices
from mercer.data.collections import join_all
from mercer.problems.nystroem.basis import NystroemBasis, solve_lower
from mercer.problems.nystroem.objective import Sample

_STRIP_VALUES, _LEAST_STRIP = 1 << 22, 2048  # features that are held at once; BLAS is slow on fewer rows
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

    def __init__(self, span: NystroemBasis, outputs: int, quadratic: bool, budget: float) -> None:
        sizes = np.array([island.size for island in span.islands], float)
        shares, self._unknowns = sizes / max(1, span.size), max(span.size + span.null_size, 100)
        self._width = max(1.0, getattr(span.centers, "size", 0) / max(1, len(span.chosen)))
        self.separate = outputs > 1 and not quadratic and 8 * outputs * (sizes @ sizes) <= budget / 2
        factors, self._calls = outputs if self.separate else 1, len(sizes) * _CALL_COST
        self._product_row = (_VALUE_COST + 4 * outputs) * float(shares @ sizes)
        self._sample_row = 1 + self._product_row / 2 + (1 + factors) / 2 * float(shares @ sizes**2)
        self._factors = factors * (float((sizes**3).sum()) / 4 + self._calls)

    def of_product(self, curved: int) -> float:
        return curved * self._product_row + self._calls

    def sample_rows(self, curved: int) -> int:
        affordable = _SAMPLE_PRODUCTS * self.of_product(curved) / self._sample_row
        least, most = (rows * self._unknowns for rows in _SAMPLE_RANGE)
        return int(max(least, min(affordable, most, _SAMPLE_FEATURES / self._width)))

    def of_sketch(self, curved: int) -> float:
        return min(self.sample_rows(curved), curved) * self._sample_row + self._factors


class SubsampledHessian:
    """With `separate`, each output has its own factors; otherwise they share those of their mean curvature."""

    def __init__(
        self, span: NystroemBasis, sample: Sample, outputs: int, separate: bool, dtype: Any, threads: int
    ) -> None:
        self._span, self._dtype, self._threads = span, np.dtype(dtype), threads
        self._groups = [slice(k, k + 1) for k in range(outputs)] if separate else [slice(None)]
        v, basis = np.zeros((0, outputs)), np.zeros((0, span.null_size))
        points, homes = None, np.zeros(0)
        if sample.points:
            X = join_all(sample.points)
            points, basis = span.frame.evaluator.encode(X), span.frame.null_space(X) @ span.mixing
            homes, v = np.concatenate(sample.homes), np.concatenate(sample.curvatures)
        v = v if separate else v.mean(axis=1, keepdims=True)
        # For each island, and each group of outputs: a factor L, and L⁻¹ times the border.
        self._factors = [
            self._factorize(number, points, np.flatnonzero(np.isin(homes, (number, len(span.islands)))), v, basis)
            for number in range(len(span.islands))
        ]
        self._corners = [self._corner(group, basis * np.sqrt(v[:, [group]])) for group in range(len(self._groups))]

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
        level = x[self._span.size :]
        for part, factors in zip(self._span.slices, self._factors, strict=True):
            factor, border = factors[group]
            x[part] = solve_lower(factor, x[part] - np.einsum("ij,jk->ik", border, level), transposed=True)

    def _factorize(self, number: int, points: Any, rows: Indices, v: Floats, basis: Floats) -> list[Any]:
        frame, island = self._span.frame, self._span.islands[number]
        cols = np.arange(*frame.bounds[number : number + 2])
        hessians = [np.zeros((island.size, island.size), self._dtype, order="F") for _ in self._groups]
        borders = np.zeros((len(hessians), island.size, basis.shape[1]))
        syrk, gemm = linalg.get_blas_funcs(("syrk", "gemm"), dtype=self._dtype)
        step = max(_LEAST_STRIP, _STRIP_VALUES // max(1, len(cols)))
        for start in range(0, len(rows) if island.size else 0, step):
            strip = rows[start : start + step]
            values = np.empty((len(strip), len(cols)), self._dtype)
            frame.evaluator.fill(points, strip, frame.evaluator.centers, cols, values, self._threads)
            features = island.features(values.T)
            for group, hessian in enumerate(hessians):
                roots = np.sqrt(v[strip, group])
                curved = slice(None) if roots.all() else roots > 0
                if (scaled := features[:, curved] * roots[curved].astype(self._dtype)).size:
                    syrk(1.0, scaled, beta=1.0, c=hessian, lower=True, overwrite_c=True)
                    if basis.size:
                        borders[group] += gemm(1.0, scaled, (basis[strip] * roots[:, None])[curved])
        factors = [_cholesky(hessian) for hessian in hessians]
        return [(L, solve_lower(L, border).astype(np.float64)) for L, border in zip(factors, borders, strict=True)]

    def _corner(self, group: int, scaled_basis: Floats) -> tuple[Floats, Floats]:
        """The eigenvalues and vectors of the null space's Schur complement."""
        whole = scaled_basis.T @ scaled_basis
        borders = [factors[group][1] for factors in self._factors]
        values, vectors = np.linalg.eigh(functools.reduce(np.subtract, (B.T @ B for B in borders), whole))
        noise = _CANCELLATION * np.finfo(self._dtype).eps * np.einsum("ji,jk,ki->i", vectors, whole, vectors)
        return np.maximum(values, noise + np.finfo(float).eps * whole.trace()), vectors


def _cholesky(hessian: Array) -> Array:
    """The factor of I + hessian, in its place. If rounding has made that indefinite, its diagonal is raised."""
    size, potrf = len(hessian), linalg.get_lapack_funcs("potrf", (hessian,))
    diagonal, lift = hessian.diagonal() + 1, 4 * np.finfo(hessian.dtype).eps
    if not np.isfinite(diagonal).all():
        raise FloatingPointError("The loss's curvature overflows. Scale X and y, or raise lam.")
    np.fill_diagonal(hessian, diagonal)
    while size:
        factor, failed = potrf(hessian, lower=True)
        if not failed:
            return np.asarray(factor)
        lift *= 16
        np.fill_diagonal(hessian, diagonal * (1 + lift))
    return hessian
