"""A kernel bound to points: `gram` picks the kind that suits them."""

import math
import warnings

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.compute.points import shifted
from mercer.gram.base import Gram
from mercer.gram.computed import ComputedGram, LinearGram
from mercer.gram.stored import CachedGram, StoredGram
from mercer.kernels import Kernel, Linear
from mercer.kernels.fused import FusedEvaluator
from mercer.kernels.given import Precomputed

__all__ = ["Gram", "gram"]

_STORED_ROWS = 400  # up to here the whole matrix costs less than the calls that would fetch parts of it
_SYMMETRY_SAMPLE = 500  # rows of a precomputed matrix that are compared with its columns


def gram(kernel: Kernel, X: Collection, budget: float, threads: int, origin: Floats | None = None) -> Gram:
    """The Gram of a resolved kernel on checked points, keeping at most `budget` bytes of its values.

    With `origin`, a linear kernel measures the points from there.
    """
    if isinstance(kernel, Precomputed):
        return StoredGram(_symmetric(X))
    if (scale := kernel.linear_scale) is not None:
        if scale != 1:
            X, origin = math.sqrt(scale) * shifted(X, origin), None
        source: ComputedGram = LinearGram(FusedEvaluator(Linear(), X, Linear().formula(), origin), threads)
        worth_keeping = False
    else:
        evaluator = kernel.evaluator(X)
        source, worth_keeping = ComputedGram(evaluator, threads), not evaluator.fused
    if source.size <= _STORED_ROWS:
        everything = np.arange(source.size)
        return StoredGram(source.block(everything, everything), source)
    return CachedGram(source, budget) if worth_keeping else source


def _symmetric(K: Matrix) -> Floats:
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be a square matrix. Input is a {K.shape[0]}x{K.shape[1]} matrix. "
            "Pass the kernel's values between all the training points."
        )
    K = K.toarray() if sparse.issparse(K) else K
    step = len(K) // _SYMMETRY_SAMPLE + 1
    sample = K[::step, ::step]
    if abs(sample - sample.T).max() <= 1e-6 * abs(sample).max():
        return K
    warnings.warn("The precomputed kernel is not symmetric. The fit uses (K + K.T) / 2.", stacklevel=2)
    return (K + K.T) / 2
