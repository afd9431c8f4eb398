"""The leading eigenpairs of a centred Gram, by block Lanczos with thick restarts, from products alone.

Each new block is made of the residuals of the leading Ritz vectors, which spans what Lanczos's recurrence would, and
leaves out those that have converged. Products are in float32 while that gains. Convergence is always judged by a
product in float64.
"""

import math
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats
from mercer.compute.budget import Budget, OutOfTime, blas_threads
from mercer.compute.linalg import eigh, matmul
from mercer.gram import Gram
from mercer.gram.low_rank import LowRank
from mercer.gram.triangle import symmetric_product

_DENSE_ROWS = 200  # up to here the whole decomposition takes milliseconds
_DENSE_SHARE = 0.06  # of the rows: with more components, it is quicker too
_SPARE = 6  # vectors in a block beyond those that are wanted, which keep a close next eigenvalue from slowing them
_WIDE, _WIDE_SPARE = 200.0, 30  # from this cost of a value, only half are computed, and a block has more to spare
_BLOCKS = 8  # in the basis, before it restarts
_START_RANK = 100  # of the low-rank factor that gives the start, beyond twice a block's
_FLOAT32_GAIN = 1e-7  # the most by which products in float32 are trusted to shrink a residual
_INDEPENDENT = 1e-12  # a squared sine, under which a new direction is rounding error
_PATIENCE, _FLOAT32_PATIENCE = 200, 12  # steps without the residual halving
_NOISE = 0.01  # the length of the random part of each vector of the start


class Eigenpairs(NamedTuple):
    """Eigenvalues, falling, with their vectors as columns.

    Attributes
    ----------
    row_means : those of the Gram itself.
    rounding : the error that an eigenvalue may have from that of the Gram's values.
    residual : the largest ‖Kv - λv‖, over the largest eigenvalue.
    stop : what ended the work short of the tolerance, if anything.
    """

    values: Floats
    vectors: Floats
    row_means: Floats
    rounding: float
    residual: float
    steps: int
    stop: str | None

    @classmethod
    def nothing(cls, rows: int, count: int) -> "Eigenpairs":
        """What is left of work that had no time for one product."""
        return cls(np.zeros(count), np.zeros((rows, count)), np.zeros(rows), 0.0, math.inf, 0, "max_time")


def leading_eigenpairs(gram: Gram, count: int, tol: float, max_steps: float, is_dense: bool) -> Eigenpairs:
    """So many eigenpairs. With `is_dense` they come from the whole matrix, as they do anyway if that is quicker."""
    n, budget = gram.size, Budget.current()
    width = count + (_WIDE_SPARE if gram.cost >= _WIDE else _SPARE)
    is_quicker = n <= _DENSE_ROWS or (count > _DENSE_SHARE * n and 24 * n * n <= budget.memory)
    if is_dense or is_quicker or _BLOCKS * width > n:
        return _dense(gram, count)
    budget.require(8 * n * width * (2 * _BLOCKS + 10), f"Finding {count:,} components", spare=1e8)
    with blas_threads(1 if gram.fused and count < 100 else budget.threads):  # its own would spin beside the products
        return _Lanczos(gram, count, width, tol).run(max_steps)


def _rounding(gram: Gram) -> float:
    return 2.0**-52 * gram.roundoffs * float(np.square(gram.lengths).sum())


def _dense(gram: Gram, count: int) -> Eigenpairs:
    n, rounding = gram.size, _rounding(gram)
    work = f"The whole decomposition of {n:,} rows"
    Budget.current().require(24 * n * n, work, ", or ask for few n_components with eigen_solver='auto'", spare=1e8)
    K = gram.block(np.arange(n), np.arange(n))
    means = K.mean(axis=1)
    K -= means
    K -= means[:, None] - means.mean()
    values, vectors = eigh(K)
    return Eigenpairs(values[::-1][:count], vectors[:, ::-1][:, :count], means, rounding, 0.0, 1, None)


class _Lanczos:
    """The basis and its image under the centred Gram are held as rows, which are orthonormal and sum to zero."""

    def __init__(self, gram: Gram, count: int, width: int, tol: float) -> None:
        self._gram, self._count, self._tol, self._width = gram, count, tol, width
        self._rows, self._rounding, self._steps = np.arange(gram.size), _rounding(gram), 0
        self._basis, self._image = np.empty((2, _BLOCKS * self._width, gram.size))
        self._projected, self._size = np.empty((len(self._basis),) * 2), 0
        self._means = np.zeros(gram.size)

    def run(self, max_steps: float) -> Eigenpairs:
        budget, count, float32 = Budget.current(), self._count, self._gram.float32_error is not None
        self._begin(self._start(), float32)
        is_exact, first, best, idle = not float32, 0.0, math.inf, 0
        trusted = math.nan  # the residual down to which this cycle's products in float32 are accurate
        while True:
            values, vectors, residuals = self._ritz()
            sizes, top = np.linalg.norm(residuals, axis=1), max(abs(values[0]), 1e-300)
            worst, goal = sizes[:count].max(), max(self._tol * top, self._rounding)
            first = first or worst
            if math.isnan(trusted):
                trusted = _FLOAT32_GAIN * (worst if is_exact else top)
            best, idle = (worst, 0) if worst < best / 2 else (best, idle + 1)
            budget.progress.report(first, worst, goal)
            found = Eigenpairs(
                values[:count], vectors[:count].T, self._means, self._rounding, worst / top, self._steps, None
            )
            if is_exact and worst <= goal:
                return found
            is_stuck = idle > (_FLOAT32_PATIENCE if float32 else _PATIENCE)
            if self._steps >= max_steps or budget.out_of_time() or (is_stuck and not float32):
                return found._replace(
                    stop="max_iter" if self._steps >= max_steps else "stalled" if is_stuck else "max_time"
                )
            try:
                if is_stuck or (not is_exact and worst <= max(goal / 2, trusted)):
                    self._begin(vectors, float32=False)
                    is_exact, trusted, float32, idle = True, math.nan, float32 and not is_stuck, 0
                else:
                    self._extend(residuals[sizes > goal / 2], float32)
                    is_exact = not float32
            except OutOfTime:
                return found._replace(stop="max_time")

    def _start(self) -> Floats:
        """The leading eigenvectors of a low-rank factor. Noise is added, or they might lack an eigenvector entirely."""
        n, width = len(self._rows), self._width
        start = _NOISE / math.sqrt(n) * np.random.default_rng(0).standard_normal((width, n))
        if self._gram.definite and self._gram.features is None:
            low_rank = LowRank(self._gram, self._rows, 2 * width + _START_RANK)
            low_rank.grow(2 * width + _START_RANK)
            F = low_rank.factor - low_rank.factor.mean(axis=1, keepdims=True)
            leading = _orthonormal(eigh(F @ F.T)[1].T[::-1][:width] @ F) if len(F) else F
            start[: len(leading)] += leading
        return start

    def _begin(self, block: Floats, float32: bool) -> None:
        """Make a block the whole basis. Its product also gives the Gram's row means."""
        block = _orthonormal(_orthonormal(block - block.mean(axis=1, keepdims=True)))
        image = self._product(np.vstack([block, np.full(block.shape[1], 1 / block.shape[1])]), float32)
        self._size, self._means = 0, image[-1]
        self._append(block, image[:-1])

    def _extend(self, block: Floats, float32: bool) -> None:
        if self._size + len(block) > len(self._basis):  # only the leading Ritz vectors are kept
            values, mixing = self._mixing(len(self._basis) // 3)
            for rows in (self._basis, self._image):
                rows[: len(values)] = matmul(mixing, rows[: self._size])
            self._size, self._projected[: len(values), : len(values)] = len(values), np.diag(values)
        basis = self._basis[: self._size]
        for _ in range(2):
            block = _orthonormal(block - block.mean(axis=1, keepdims=True) - matmul(block @ basis.T, basis))
        if len(block):
            self._append(block, self._product(block, float32))

    def _append(self, block: Floats, image: Floats) -> None:
        """The projection takes the earlier image, which is the more accurate where the two differ."""
        own = slice(self._size, self._size + len(block))
        self._basis[own], self._image[own], self._size = block, image - image.mean(axis=1, keepdims=True), own.stop
        self._projected[: own.stop, own] = matmul(self._image[: own.stop], block.T)
        self._projected[own, : own.stop] = self._projected[: own.stop, own].T

    def _product(self, block: Floats, float32: bool) -> Floats:
        gram, coef, rows = self._gram, np.ascontiguousarray(block.T), self._rows
        if gram.features is None and (gram.cost >= _WIDE or not gram.fused):
            image = symmetric_product(gram, coef, float32)
        else:
            image = (gram.quick_product if float32 else gram.product)(rows, rows, coef)
        self._steps += 1
        return image.T

    def _mixing(self, count: int) -> tuple[Floats, Floats]:
        """The leading Ritz values, and each one's vector as a row of coefficients on the basis."""
        values, vectors = eigh(self._projected[: self._size, : self._size].copy())
        return values[::-1][:count], np.ascontiguousarray(vectors.T[::-1][:count])

    def _ritz(self) -> tuple[Floats, Floats, Floats]:
        """A block of the leading Ritz values, their vectors, and their residuals."""
        values, mixing = self._mixing(self._width)
        vectors = matmul(mixing, self._basis[: self._size])
        return values, vectors, matmul(mixing, self._image[: self._size]) - values[:, None] * vectors


def _orthonormal(block: Floats) -> Floats:
    """Rows that span the same, but for directions that are only rounding error."""
    block = block / np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1e-300)
    if not len(block):
        return block
    values, vectors = eigh(block @ block.T)
    is_kept = values > _INDEPENDENT
    return matmul((vectors[:, is_kept] / np.sqrt(values[is_kept])).T, block)
