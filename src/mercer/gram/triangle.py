"""Products from a square Gram's lower triangle, which may be kept in float32 if the kernel has no float32 tile."""

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.linalg import summed
from mercer.gram.base import Gram

BAND = 128  # rows: a band of a large matrix then stays in cache between its two products
_PATCH = 512  # the side of a block that is used twice while it is in cache


class Triangle:
    """K[rows, rows], in bands that each end at the diagonal. With `is_kept` false, `band` only computes them."""

    def __init__(self, gram: Gram, rows: Indices, is_kept: bool) -> None:
        self._gram, self._rows, self.is_kept = gram, rows, is_kept
        self.starts = range(0, len(rows), BAND)
        self._bands: dict[int, Array] = {}

    @staticmethod
    def bytes_for(rows: int) -> int:
        return 2 * rows * (rows + BAND)

    def band(self, start: int) -> Array:
        if (values := self._bands.get(start)) is None:
            Budget.current().check()
            values = self._gram.block(self._rows[start : start + BAND], self._rows[: start + BAND]).astype(np.float32)
            if self.is_kept:
                self._bands[start] = values
        return values

    def product(self, coef: Floats) -> Floats:
        """K @ coef, for a matrix of coefficients."""
        single = coef.astype(np.float32)

        def add_bands(numbers: range) -> Floats:
            Budget.current().check()
            sums = np.zeros(coef.shape)
            for start in (self.starts[number] for number in numbers):
                values, own = self.band(start), slice(start, start + BAND)
                sums[own] += values @ single[: own.stop]
                sums[:start] += (single[own].T @ values[:, :start]).T
            return sums

        return summed(add_bands, len(self.starts), coef.size)


def symmetric_product(gram: Gram, coef: Floats, float32: bool = False, is_halved: bool = False) -> Floats:
    """K @ coef for a square Gram and many outputs, from the values on one side of its diagonal. None are kept.

    With `is_halved` it is 2L @ coef, where K = L + Lᵀ. That gives the same quadratic forms, for half of the work.
    """
    dtype, rows = np.float32 if float32 else np.float64, np.arange(gram.size)
    rounded, starts = np.ascontiguousarray(coef, dtype), range(0, gram.size, _PATCH)

    def add_bands(numbers: range) -> Floats:
        sums, space = np.zeros(coef.shape), np.empty(_PATCH**2, dtype)
        for own in (slice(starts[number], starts[number] + _PATCH) for number in numbers):
            for other in (slice(start, start + _PATCH) for start in range(0, own.stop, _PATCH)):
                Budget.current().check()
                K = np.ndarray((len(rows[own]), len(rows[other])), dtype, space)
                gram.fill(rows[own], rows[other], K)
                sums[own] += K @ rounded[other] * (1 + (is_halved and own != other))
                if own != other and not is_halved:
                    sums[other] += K.T @ rounded[own]
        return sums

    # A user's function need not be safe to call from two threads.
    return summed(add_bands, len(starts), coef.size) if gram.fused else add_bands(range(len(starts)))
