"""The fitted attributes that scikit-learn's SVMs have, as views of `function_`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Collection, Floats, Matrix
from mercer.data.collections import count
from mercer.estimators.base import KernelMachine, Output, Training
from mercer.gram import Gram
from mercer.kernels.given import Precomputed


class SupportVectorMachine(KernelMachine):
    """What the five support vector machines share."""

    _drops_negative_weights = True

    @property
    def support_vectors_(self) -> Collection:
        """The training points whose coefficients are not 0. Empty for a precomputed kernel.

        Columns that the kernel ignores hold zeros.
        """
        return np.empty((0, 0)) if isinstance(self.function_.kernel, Precomputed) else self.function_.centers

    @property
    def dual_coef_(self) -> Matrix:
        """The coefficients, of shape (classes - 1, support vectors) or (1, support vectors); sparse if X was."""
        coef, centers = packed_coef(self.function_.stored_coef, self.n_support_), self.function_.centers
        if not sparse.issparse(centers) or not self.kernel_.numeric:
            return coef
        # Zeros are stored too, because programs written for scikit-learn read `.data` as the whole matrix.
        rows, width = coef.shape
        return type(centers)((coef.ravel(), np.tile(np.arange(width), rows), np.arange(rows + 1) * width), coef.shape)

    @property
    def n_support_(self) -> Array:
        """The number of support vectors, for each class if there are classes."""
        return getattr(self, "_n_support", np.array([len(self.support_)], np.int32))

    @property
    def fit_status_(self) -> int:
        """0 if the fit converged, and 1 if not."""
        return int(not self.certificate_.converged)

    def _keep(self, training: Training, outputs: Sequence[Output], gram: Gram | None = None) -> None:
        super()._keep(training, outputs, gram)
        self.shape_fit_: tuple[int, ...] = getattr(training.X, "shape", (count(training.X),))
        if hasattr(self, "classes_"):
            self.n_iter_: Any = np.array([min(output.steps, 2**31 - 1) for output in outputs], np.int32)


def packed_coef(coef: Matrix, n_support: Array) -> Floats:
    """LIBSVM's layout: against class j, a vector of class i uses row j - 1 if i < j, and row j otherwise."""
    if coef.ndim == 1:
        return coef[None]
    entries, k = coef.tocoo(), len(n_support)
    first, second = (classes[entries.col] for classes in np.triu_indices(k, 1))
    own = np.repeat(np.arange(k), n_support)[entries.row]
    packed = np.zeros((k - 1, coef.shape[0]))
    packed[np.where(own == first, second - 1, first), entries.row] = entries.data
    return packed
