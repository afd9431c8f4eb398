"""A stored block of K, on which pair steps solve one related problem after another."""

import math

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.vectors import aligned, padded
from mercer.gram import Gram
from mercer.solvers.dual import smo

_LARGEST = 3000  # rows; past this, pair steps wait on memory and decomposition is quicker
_PATIENCE = 50  # pair steps for each row, after which the full solver takes over


def largest_block(budget: float, float32: bool) -> int:
    return min(_LARGEST, int(math.sqrt(max(budget, 0.0) / (4 if float32 else 8))))


class Block:
    """K among some rows, in float32 if `float32`. It is safe to share between threads."""

    def __init__(self, gram: Gram, rows: Indices, float32: bool) -> None:
        dtype, size = np.dtype(np.float32 if float32 else np.float64), len(rows)
        self._K = aligned(size * padded(size, dtype), dtype).reshape(size, -1)
        self._K[:, size:] = 0
        gram.fill(rows, rows, self._K)

    def descend(self, terms: Array, c: Floats, h: Floats, levels: Floats, target: float) -> bool:
        """Move c, where h = Kc on entry, until its violation is at most `target`. False if that takes too long."""
        K, limit = self._K, _PATIENCE * len(c) + 1000
        scratch = aligned(smo.scratch_rows(len(levels)) * K.shape[1], K.dtype).reshape(-1, K.shape[1])
        return smo.pair_steps(K, np.arange(len(c)), terms, c, h, levels, target, limit, scratch)[0] < limit

    def product(self, change: Floats) -> Array:
        moved = change.nonzero()[0]  # einsum, because BLAS's sums depend on its number of threads
        return np.einsum("i,ij->j", change[moved].astype(self._K.dtype), self._K[moved])[: len(change)]
