"""K ≈ FFᵀ by randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber, 2022), a block of pivots at a time.

Each pivot is drawn in proportion to what the factor so far leaves unexplained on the diagonal. That finds
both the bulk of the points and the outliers, and needs only the pivots' own rows of K.
"""

import math
from collections.abc import Callable

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget, blas_threads
from mercer.gram.base import Gram

_BLOCK = 128  # candidates at a time: enough for BLAS to run at speed
_BLOCK_VALUES = 1 << 23  # and at most 64 MB of their rows
_RUN = 2048  # columns of those rows that one thread takes at a time
_KEEP = 0.05  # a candidate is dropped if the others of its block leave less than this share of it unexplained
_EXHAUSTED = 1e-13  # of a diagonal entry: what is left is rounding error


class LowRank:
    """A factor of K[rows, rows] that can be grown.

    Attributes
    ----------
    factor : Fᵀ, with a row for each pivot.
    pivots : positions in `rows`. K ≈ FFᵀ is exact on their rows.
    left : the diagonal of K - FFᵀ.
    """

    def __init__(self, gram: Gram, rows: Indices, capacity: int, seed: int = 0) -> None:
        self._gram, self._rows, self._random = gram, rows, np.random.default_rng(seed)
        self._space = np.empty((min(capacity, len(rows)), len(rows)))  # pages that are never used cost nothing
        self.left = np.maximum(gram.diag()[rows], 0.0)
        self._floor = _EXHAUSTED * gram.lengths[rows] ** 2
        self.pivots = np.zeros(0, np.intp)

    @property
    def factor(self) -> Floats:
        return self._space[: len(self.pivots)]

    @property
    def can_grow(self) -> bool:
        return len(self.pivots) < len(self._space) and bool((self.left > self._floor).any())

    def grow(
        self, rank: int, weights: Floats | float = 1.0, enough: float = 0.0, stop: Callable[[], bool] = bool
    ) -> None:
        """Add pivots up to `rank`, or until Σ weights·left is under `enough`, or until `stop()`."""
        block = int(np.clip(_BLOCK_VALUES // len(self._rows), 8, _BLOCK))
        while len(self.pivots) < rank and self.can_grow and not stop():
            odds = np.where(self.left > self._floor, weights * self.left, 0.0)
            if not odds.sum() > enough:
                return
            size = min(block, min(rank, len(self._space)) - len(self.pivots))
            self._add(np.unique(self._random.choice(len(odds), size, p=odds / odds.sum())))

    def _add(self, candidates: Indices) -> None:
        Budget.current().check()
        F, rows = self.factor, self._rows
        known = F[:, candidates]
        square = self._gram.block(rows[candidates], rows[candidates]) - known.T @ known
        self.left[candidates] = np.minimum(self.left[candidates], np.maximum(square.diagonal(), 0.0))
        kept, triangle = _independent(square, np.maximum(_KEEP * square.diagonal(), self._floor[candidates]))
        if not len(kept):
            self.left[candidates] = 0.0
            return
        new, inverse, known = self._space[len(F) : len(F) + len(kept)], np.linalg.inv(triangle), known[:, kept].T

        def extend(start: int) -> None:
            run = slice(start, start + _RUN if self._gram.fused else None)  # a costly Gram keeps whole rows
            new[:, run] = inverse @ (self._gram.block(rows[candidates[kept]], rows[run]) - known @ F[:, run])
            self.left[run] = np.maximum(self.left[run] - np.einsum("ij,ij->j", new[:, run], new[:, run]), 0.0)

        if self._gram.fused:
            with blas_threads(1):
                Budget.current().map(extend, range(0, len(rows), _RUN))
        else:
            extend(0)
        self.left[candidates[kept]] = 0.0
        self.pivots = np.concatenate((self.pivots, candidates[kept]))


def _independent(square: Floats, least: Floats) -> tuple[Indices, Floats]:
    """Cholesky on a small block, largest pivot first, leaving out those under `least`. Returns them and the factor."""
    columns, left, kept = np.zeros_like(square), square.diagonal().copy(), list[int]()
    while (usable := left > least).any():
        at, done = int(np.where(usable, left, 0.0).argmax()), columns[: len(kept)]
        columns[len(kept)] = (square[at] - done[:, at] @ done) / math.sqrt(left[at])
        left -= columns[len(kept)] ** 2
        left[at] = 0.0
        kept.append(at)
    return np.array(kept, np.intp), np.tril(columns[: len(kept), kept].T)
