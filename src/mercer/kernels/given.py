"""Kernels whose values come from the user: scikit-learn's callable and precomputed kinds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Floats, Indices, Matrix
from mercer.kernels.base import Kernel
from mercer.kernels.evaluator import Evaluator
from mercer.parameters import CALLABLE


class BlockFunction(Kernel):
    """K(X, Z) = function(X, Z), for a function that takes two collections and returns a matrix."""

    _rules = {"function": CALLABLE}

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.function = function

    @property
    def numeric(self) -> bool:
        return False

    def block(self, X: Collection, Z: Collection) -> Floats:
        return self.function(X, Z)


def is_process_kernel(function: Any) -> bool:
    """Whether this is one of scikit-learn's Gaussian-process kernels, which are functions of two collections."""
    from sklearn.gaussian_process import kernels

    return isinstance(function, kernels.Kernel)


class Precomputed(Kernel):
    """A point is its row of kernel values against the training set, and a centre is a training row's number."""

    def points(self, X: Any) -> Collection:
        return X if getattr(X, "ndim", 0) == 1 and X.dtype.kind == "i" else super().points(X)

    def evaluator(self, centers: Indices) -> Evaluator:
        return _ColumnPicker(self, centers)


class _ColumnPicker(Evaluator):
    def block(self, A: Matrix, rows: Indices, B: Indices, cols: Indices, threads: int) -> Floats:
        if A.ndim == 1:
            raise ValueError(
                "A precomputed model does not keep the kernel values between its centres. With the training "
                "matrix K, ‖h‖² is f.coef @ K[f.centers][:, f.centers] @ f.coef."
            )
        return A[rows][:, B[cols]].toarray() if sparse.issparse(A) else A[np.ix_(rows, B[cols])]
