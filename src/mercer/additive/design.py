"""The design matrix: a basis on the training rows. It is kept as far as memory allows, and else computed again."""

from dataclasses import dataclass

import numpy as np

from mercer.additive.basis import BYTES_PER_PAIR, AnovaBasis
from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import BLOCK_VALUES, Budget, blas_threads
from mercer.compute.linalg import summed
from mercer.compute.tiles import dot_products
from mercer.data.blocks import LocalBlocks
from mercer.data.sources import Part, Reader

_RUN_ROWS = (256, 8192)  # at a time: enough for BLAS to run at speed, and few enough to share among threads


def runs_of(rows: int, functions: int) -> list[slice]:
    """The runs of rows on which a basis is evaluated."""
    step = int(np.clip(BLOCK_VALUES // 2 // max(1, functions), *_RUN_ROWS))
    return [slice(start, start + step) for start in range(0, rows, step)]


class DesignMatrix:
    """Z, with a row for each of the rows that have been read, and a column for each function."""

    def __init__(self, basis: AnovaBasis, rows: Floats) -> None:
        self.basis, self._rows, self._runs = basis, rows, runs_of(len(rows), basis.size)
        room = Budget.current().memory - BYTES_PER_PAIR * basis.size**2
        self._most_kept = room / (8 * basis.size * self._runs[0].stop)
        self._kept: dict[int, Floats] = {}

    def times(self, coef: Floats) -> Floats:
        """Z @ coef."""
        with blas_threads(1):
            return np.concatenate(Budget.current().map(lambda k: coef @ self.block(k), range(len(self._runs))))

    def normal_matrix(self, weights: Floats) -> Floats:
        """ZᵀWZ."""
        roots = np.sqrt(weights)

        def add(numbers: range) -> Floats:
            return sum(dot_products(self.block(k) * roots[self._runs[k]]) for k in numbers)  # type: ignore[return-value]

        return summed(add, len(self._runs), self.basis.size**2)

    def transposed_times(self, values: Floats) -> Floats:
        """Zᵀ @ values."""

        def add(numbers: range) -> Floats:
            return sum(self.block(k) @ values[self._runs[k]] for k in numbers)  # type: ignore[return-value]

        return summed(add, len(self._runs), self.basis.size)

    def as_blocks(self, scales: Floats, y: Floats, weights: Floats) -> LocalBlocks:
        """The rows of Z·diag(scales) with their targets, as a fit on centres takes them."""
        parts = [
            Part(_Scaled(self, True, k, scales), run.start, y[run], weights[run]) for k, run in enumerate(self._runs)
        ]
        return LocalBlocks(parts)

    def block(self, number: int) -> Floats:
        """Zᵀ on one run of the rows."""
        Budget.current().check()
        if (values := self._kept.get(number)) is None:
            values = self.basis.values(self._rows[self._runs[number]])
            if number + 1 <= self._most_kept:
                self._kept[number] = values
        return values


@dataclass(frozen=True, eq=False)
class _Scaled(Reader):
    """One run of the rows of X, which is a design matrix."""

    number: int
    scales: Floats

    def __call__(self, rows: Indices | slice) -> Floats:
        return np.asarray(np.multiply(self.X.block(self.number).T[rows], self.scales, order="C"))
