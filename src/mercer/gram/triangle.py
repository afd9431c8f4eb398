"""A square Gram's lower triangle, kept in float32, for many products with a kernel that has no float32 tile."""

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.linalg import summed
from mercer.gram.base import Gram

BAND = 128  # rows: a band of a large matrix then stays in cache between its two products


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
