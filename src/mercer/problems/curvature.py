"""W, the Hessian of Σ C_i L_i in the values f. It has a block for each row."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Floats

_BLOCK_VALUES = 1 << 22  # 32 MB of weighted functions at a time


class Curvature(NamedTuple):
    """Separate outputs share one column of weights. For joint ones, a row's block is diag(w) - wwᵀ/Σw."""

    weights: Floats
    joint: bool

    def times(self, f: Floats) -> Floats:
        w = self.weights
        if not self.joint:
            return w * f
        # Measured from the heaviest output, whose own term would otherwise cancel.
        f = f - np.take_along_axis(f, w.argmax(axis=1)[:, None], axis=1)
        return np.asarray(w * (f - (w * f).sum(axis=1, keepdims=True) / self._totals()))

    def row_sizes(self) -> Floats:
        """The trace of each row's block."""
        return np.asarray(self._diagonal().sum(axis=1))

    def normal_solver(self, functions: Sequence[Floats], penalised: int) -> Callable[[Floats], Floats]:
        """b ↦ (UᵀWU + J)⁻¹b. `functions` stack to Uᵀ, and J is the identity on the first `penalised` of them."""
        m, (n, k) = sum(map(len, functions)), self.weights.shape
        if not m:
            return lambda b: b
        matrix, step = np.zeros((k, m, k, m)), max(1, _BLOCK_VALUES // (m * k))
        flat, roots, own = matrix.reshape(k * m, k * m), np.sqrt(self._diagonal().T), np.zeros((k, m, m))
        shares = self.weights.T / np.sqrt(self._totals().T)
        for start in range(0, n, step):
            part = slice(start, start + step)
            U = np.concatenate([block[:, part] for block in functions])
            for output in range(k):
                weighted = U * roots[output, part]
                own[output] += weighted @ weighted.T
            if self.joint:
                weighted = (shares[:, None, part] * U).reshape(k * m, -1)
                flat -= weighted @ weighted.T
        np.einsum("iaib->iab", matrix)[...] = own
        del own
        np.einsum("iaia->ia", matrix)[:, :penalised] += 1.0
        if self.joint:  # W ignores a function that is added to every output, and so does b
            sizes = np.einsum("iaia->ia", matrix).max(axis=0)
            np.einsum("iaja->ija", matrix)[:, :, penalised:] += sizes[penalised:] / k
        factor = _cholesky(flat)
        if self.joint:
            return lambda b: linalg.cho_solve(factor, b.T.ravel(), check_finite=False).reshape(k, m).T
        return lambda b: linalg.cho_solve(factor, b, check_finite=False)

    def _diagonal(self) -> Floats:
        w = self.weights
        if not self.joint:
            return w
        heaviest = w.argmax(axis=1)[:, None] == np.arange(w.shape[1])  # whose share of the total would cancel
        others = np.where(heaviest, (w * ~heaviest).sum(axis=1, keepdims=True), self._totals() - w)
        return np.asarray(w * others / self._totals())

    def _totals(self) -> Floats:
        return np.maximum(self.weights.sum(axis=1, keepdims=True), 1e-300)


def _cholesky(matrix: Floats) -> tuple[Floats, bool]:
    """The factor of a matrix that is definite but for rounding, with the least ridge that lets it through."""
    diagonal = abs(matrix.diagonal())
    for ridge in 10.0 ** np.arange(-15, 1, 2):
        try:
            return linalg.cho_factor(matrix.T, check_finite=False)
        except linalg.LinAlgError:
            matrix.flat[:: len(matrix) + 1] = diagonal * (1 + ridge) + ridge**2 * diagonal.max() + 1e-300
    raise ValueError("The loss's curvature is NaN or infinite. Check the loss, and scale X and y.")
