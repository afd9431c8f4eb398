"""Least squares for every λ and every held-out set, from one eigendecomposition.

With D² the weights, Q spanning what is orthogonal to the null space DT, and Qᵀ DKD Q = U diag(e) Uᵀ, let V = DQU.
The fit that minimises Σ w r² + ρ‖h‖² is then c = Py, where P = V diag(1/(e + ρ)) Vᵀ.
"""

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Floats, Indices
from mercer.gram import Gram
from mercer.problems import Solution
from mercer.problems.basis import Basis
from mercer.problems.regularized import Problem
from mercer.problems.smooth import SmoothProblem


def spectrum_bytes(weights: Floats) -> int:
    """The peak: the matrix, which becomes the vectors, and LAPACK's workspace of twice that."""
    return 24 * int(np.count_nonzero(weights)) ** 2


class Spectrum:
    """Of the variables `rows`, with these weights and these functions as the null space. A weight may be 0."""

    def __init__(self, gram: Gram, rows: Indices, weights: Floats, functions: Floats) -> None:
        self._rows, self._weights, self._used = rows, weights, weights.nonzero()[0]
        used, root = self._used, np.sqrt(weights[self._used])[:, None]
        Q = Basis.of(root * functions[used], np.ones(len(used), bool)).T
        A = gram.block(rows[used], rows[used])
        A *= root
        A *= root.T
        # Project the null space out, and give it an eigenvalue below all others, so that its vectors come first.
        AQ, low = A @ Q, -2.0 * (linalg.norm(A, check_finite=False) or 1.0)
        half = AQ - 0.5 * Q @ (Q.T @ AQ) - 0.5 * low * Q
        A -= np.c_[Q, half] @ np.c_[half, Q].T
        values, vectors = linalg.eigh(A.T, overwrite_a=True, driver="evd")
        self._e, self._V = values[Q.shape[1] :], np.ascontiguousarray(vectors[:, Q.shape[1] :])  # it is read by rows
        if gram.definite:
            self._e = np.maximum(self._e, 0.0)
        self._V *= root
        self.memory = vectors.nbytes

    def covers(self, rows: Indices, weights: Floats) -> bool:
        """Whether these weights are this spectrum's, but for rows that are held out."""
        return np.array_equal(rows, self._rows) and bool(((weights == self._weights) | (weights == 0)).all())

    def solve(self, problem: Problem, tol: float) -> Solution:
        """The certified solution of a problem that this covers. Holding out I takes P[:, I] P[I, I]⁻¹ c[I] from c."""
        form, prices, V = problem.form(), problem.prices[self._used], self._V
        assert isinstance(form, SmoothProblem)
        inverse = 1 / (self._e + 0.5 * self._weights[self._used][prices.argmax()] / prices.max())[:, None]
        held, y = prices == 0, problem.y.reshape(form.shape)
        z = V.T @ np.where(held[:, None], 0.0, y[self._used])  # a held-out target has no effect but on rounding
        if held.any():
            own = V[held]
            part = own * np.sqrt(abs(inverse.T))  # a matrix times its own transpose costs half
            corner = part @ part.T if (inverse > 0).all() else (own * inverse.T) @ own.T
            z -= own.T @ _solve_or_zero(corner, own @ (inverse * z))
        c = np.zeros(form.shape)
        c[self._used] = V @ (inverse * z)
        point, kept = form.begin(c), problem.prices > 0
        left = (y - point.h)[kept] - point.c[kept] / (2 * problem.prices[kept, None])
        return form.certify(point._replace(d=form.basis.T[kept].T @ left), tol, 0, None)

    def left_out(self, y: Floats, variables: Indices, rho: Floats) -> Floats:
        """f on each of these variables when it alone is left out, with the ρ that is given for it: y - c/P_ii."""
        V = self._V[np.searchsorted(self._used, variables)]
        scaled = V / (self._e + rho[:, None])
        with np.errstate(divide="ignore", invalid="ignore"):  # the null space alone may fit a row
            return np.asarray(y[variables] - scaled @ (self._V.T @ y[self._used]) / np.einsum("ij,ij->i", scaled, V))

    def fit_summary(self, y: Floats, rho: float) -> tuple[float, float]:
        """The weighted sum of squared residuals, and the number of rows less the degrees of freedom."""
        shrinkage = rho / (self._e + rho)
        return float(np.sum((shrinkage * (self._V.T @ y[self._used])) ** 2)), float(shrinkage.sum())


def _solve_or_zero(matrix: Floats, right: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.solve(matrix, right), np.float64)
    except np.linalg.LinAlgError:  # the certificate will then fail
        return np.zeros_like(right)
