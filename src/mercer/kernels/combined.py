"""Evaluators for sums, products and normalisations. Each part encodes the points once, in its own way."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.compute.formula import DOT, POWER, Formula
from mercer.kernels.base import Kernel
from mercer.kernels.evaluator import Evaluator

_SINGLE_RANGE = 1e15  # weights and errors within this factor of 1 leave float32 room at both ends


class _Entrywise(Evaluator):
    """Each value is a function of the parts' values at the same pair. Encoded points are a list, by part."""

    def __init__(self, kernel: Kernel, parts: Sequence[Evaluator]) -> None:
        self.kernel, self._parts = kernel, parts
        self.size, self.centers = parts[0].size, [part.centers for part in parts]
        self.fused, self.rounding = all(part.fused for part in parts), 1 + sum(part.rounding for part in parts)

    @cached_property
    def cost(self) -> float:  # type: ignore[override]
        return sum(part.cost for part in self._parts)

    def encode(self, X: Collection) -> list[Any]:
        return [part.encode(part.kernel.as_part(X)) for part in self._parts]

    def diag(self, A: Any) -> Floats:
        return self._combine(part.diag(A[k]) for k, part in enumerate(self._parts))

    def block(self, A: Any, rows: Indices, B: Any, cols: Indices, threads: int) -> Floats:
        return self._combine(part.block(A[k], rows, B[k], cols, threads) for k, part in enumerate(self._parts))

    def few(self, X: Collection) -> Floats:
        return self._combine(part.few(part.kernel.as_part(X)) for part in self._parts)

    def _combine(self, values: Iterable[Floats]) -> Floats:
        raise NotImplementedError


class SumEvaluator(_Entrywise):
    """Σ weight·part. A product with K is the sum of the parts' products, so fused parts stay fused."""

    def __init__(self, kernel: Kernel, parts: Sequence[Evaluator], weights: Sequence[float]) -> None:
        super().__init__(kernel, parts)
        self._weights = weights

    @cached_property
    def float32_error(self) -> float | None:  # type: ignore[override]
        errors = [part.float32_error or math.inf for part in self._parts]
        error = self._combine(errors)
        return error if all(1 / _SINGLE_RANGE < size < _SINGLE_RANGE for size in (error, *self._weights)) else None

    def fill(self, A: Any, rows: Indices, B: Any, cols: Indices, out: Array, threads: int) -> None:
        if out.dtype != np.float32:
            return super().fill(A, rows, B, cols, out, threads)
        total, term = out[: len(rows), : len(cols)], np.empty((len(rows), len(cols)), np.float32)
        total[:] = 0
        for k, part in enumerate(self._parts):
            part.fill(A[k], rows, B[k], cols, term, threads)
            term *= self._weights[k]
            total += term

    def product(self, A: Any, rows: Indices, B: Any, cols: Indices, coef: Matrix, threads: int) -> Floats:
        return self._combine(part.product(A[k], rows, B[k], cols, coef, threads) for k, part in enumerate(self._parts))

    def rough_product(
        self, A: Any, rows: Indices, B: Any, cols: Indices, coef: Matrix, threads: int
    ) -> tuple[Floats, Floats]:
        if self.float32_error is None:
            return super().rough_product(A, rows, B, cols, coef, threads)
        terms = [part.rough_product(A[k], rows, B[k], cols, coef, threads) for k, part in enumerate(self._parts)]
        return self._combine(values for values, _ in terms), self._combine(errors for _, errors in terms)

    def _combine(self, values: Iterable[Any]) -> Any:
        terms = (term if weight == 1 else weight * term for weight, term in zip(self._weights, values, strict=True))
        return reduce(np.add, terms)


class ProductEvaluator(_Entrywise):
    """(Π part)^exponent."""

    def __init__(self, kernel: Kernel, parts: Sequence[Evaluator], exponent: int) -> None:
        super().__init__(kernel, parts)
        self._power = Formula(DOT, POWER, degree=exponent)
        self.rounding *= max(1, exponent)

    def _combine(self, values: Iterable[Floats]) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):  # fits and predictions report an overflow themselves
            product = reduce(np.multiply, values)
            return product if self._power.degree == 1 else self._power.from_metric(product)


class NormalizedEvaluator(Evaluator):
    """Encoded points are the inner kernel's, and a scale of 1/√K(x, x) for each."""

    def __init__(self, kernel: Kernel, inner: Evaluator) -> None:
        self.kernel, self._inner = kernel, inner
        self.size, self.centers = inner.size, self._with_scales(inner.centers)
        self.fused, self.rounding = inner.fused, 2 * inner.rounding

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self._inner.cost

    def encode(self, X: Collection) -> tuple[Any, Floats]:
        return self._with_scales(self._inner.encode(self._inner.kernel.as_part(X)))

    def diag(self, A: Any) -> Floats:
        return np.sign(A[1])

    def block(self, A: Any, rows: Indices, B: Any, cols: Indices, threads: int) -> Floats:
        return self._inner.block(A[0], rows, B[0], cols, threads) * np.outer(A[1][rows], B[1][cols])

    def product(self, A: Any, rows: Indices, B: Any, cols: Indices, coef: Matrix, threads: int) -> Floats:
        scaled = sparse.diags_array(B[1][cols]) @ coef if coef.ndim == 2 else B[1][cols] * coef
        return self._inner.product(A[0], rows, B[0], cols, scaled, threads) * A[1][rows]

    def few(self, X: Collection) -> Floats:
        return self._inner.few(self._inner.kernel.as_part(X)) * np.outer(self.encode(X)[1], self.centers[1])

    def _with_scales(self, A: Any) -> tuple[Any, Floats]:
        diagonal = self._inner.diag(A)
        if len(bad := np.flatnonzero(~(np.isfinite(diagonal) & (diagonal >= 0)))):
            raise ValueError(
                f"{self._inner.kernel!r} cannot be normalised: K(x, x) is {diagonal[bad[0]]:g} for a point of X, "
                "and must be finite and not negative. Use a definite kernel, and scale X if it overflows."
            )
        return A, 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
