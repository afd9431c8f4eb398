"""Grams whose every value is a function of other Grams' values at the same pair."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.gram.base import Gram, strips
from mercer.gram.functions import PYTHON_COST
from mercer.gram.fused import FLOAT32_RANGE, FusedGram


def scaled(gram: Gram, factor: float, shift: float = 0.0) -> Gram:
    """The Gram of factor·K + shift. A fused one takes both into its formula, and so keeps every fast route."""
    if isinstance(gram, FusedGram):
        return gram.scaled(factor, shift)
    return EntrywiseGram([gram], lambda values: factor * values + shift) if shift else SumGram([gram], [factor])


class EntrywiseGram(Gram):
    """The values of `function`, which takes an array of values from each part."""

    def __init__(self, parts: Sequence[Gram], function: Callable[..., Floats], is_slow: bool = False) -> None:
        self._parts, self._function = parts, function
        self.size = self.width = parts[0].size
        self.fused = not is_slow and all(part.fused for part in parts)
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

    def _at(self, X: Collection) -> Gram:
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

    def _at(self, X: Collection) -> Gram:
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
