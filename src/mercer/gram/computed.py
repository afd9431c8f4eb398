"""Grams that compute their values whenever they are asked."""

import threading

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.products import through_weights
from mercer.compute.tiles import RowSource, is_worth_halving
from mercer.gram.base import Gram
from mercer.kernels.evaluator import Evaluator


class ComputedGram(Gram):
    """Any evaluator on its own centres. For a fused kernel, dense or sparse, computing is as quick as reading."""

    def __init__(self, evaluator: Evaluator, threads: int) -> None:
        self._evaluator, self._points, self.threads = evaluator, evaluator.centers, threads
        self.size, self.definite = evaluator.size, evaluator.kernel.definite
        self.needs_null_space = evaluator.kernel.null_space_degree >= 0
        self.cost, self.rounding, self.float32_error = evaluator.cost, evaluator.rounding, evaluator.float32_error
        self._local = threading.local()

    def diag(self) -> Floats:
        return self._evaluator.diag(self._points)

    def row_source(self, float32: bool = False) -> RowSource | None:
        sources: dict[bool, RowSource | None] = vars(self._local).setdefault("sources", {})
        if float32 not in sources:
            sources[float32] = self._evaluator.row_source(float32)
        return sources[float32]

    def islands(self) -> Array | None:
        return self._evaluator.islands()

    def fill(self, rows: Indices, cols: Indices, out: Array) -> None:
        self.evaluations += len(rows) * len(cols) // (2 if rows is cols and self._evaluator.fused else 1)
        self._evaluator.fill(self._points, rows, self._points, cols, out, self.threads)

    def matvec(self, rows: Indices, cols: Indices, coef: Floats) -> Floats:
        self._count_product(rows, cols)
        return self._evaluator.product(self._points, rows, self._points, cols, coef, self.threads)[0]

    def rough_matvec(self, rows: Indices, cols: Indices, coef: Floats) -> tuple[Floats, Floats]:
        self._count_product(rows, cols)
        values, errors = self._evaluator.rough_product(self._points, rows, self._points, cols, coef, self.threads)
        return values[0], errors[0]

    def matmat(self, rows: Indices, cols: Indices, coef: Floats, float32: bool) -> tuple[Floats, Floats]:
        if not self.cost:
            return super().matmat(rows, cols, coef, float32)
        self.evaluations += len(rows) * len(cols)
        arguments = self._points, rows, self._points, cols, coef.T, self.threads
        if float32:
            return self._evaluator.rough_product(*arguments)
        return self._evaluator.product(*arguments), np.zeros((len(coef), len(rows)))

    def _count_product(self, rows: Indices, cols: Indices) -> None:
        is_halved = is_worth_halving(rows, cols) and self.row_source() is not None
        self.evaluations += len(rows) * len(cols) // (2 if is_halved else 1)


class LinearGram(ComputedGram):
    """The linear kernel, whose products go through the weights: rows + columns of work, not rows × columns."""

    compensated = True

    def __init__(self, evaluator: Evaluator, threads: int) -> None:
        super().__init__(evaluator, threads)
        self.cost = 0.0

    def matvec(self, rows: Indices, cols: Indices, coef: Floats) -> Floats:
        points, out = self._points.double, np.empty(len(rows))
        through_weights(points, rows, cols, coef, np.zeros((2, points.width)), out)
        return out
