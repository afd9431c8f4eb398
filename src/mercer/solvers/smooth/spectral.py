"""Least squares for every λ and every held-out set, from one eigendecomposition. That includes the limit λ = 0.

With D² the weights, Q spanning what is orthogonal to the null space DT, and Qᵀ DKD Q = U diag(e) Uᵀ, let V = DQU.
The fit that minimises Σ w r² + ρ‖h‖² is then c = Py, where P = V diag(1/(e + ρ)) Vᵀ.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import MEGABYTE, Budget
from mercer.compute.linalg import eigh
from mercer.problems import Problem, Solution
from mercer.problems.basis import Basis
from mercer.problems.certificate import make_evidence
from mercer.problems.smooth import SmoothProblem

_ROWS_PER_FIT = 100  # an eigendecomposition of n rows pays for itself over about n/100 fits
_LEAST_SPREAD = 1e-7  # of y's size: it keeps the unit of the tolerance above the rounding error of a constant y
_SAME_POINT = 2.0**-49  # a squared distance in feature space, relative to K's diagonal, that is only rounding error


def eigenbasis_bytes(weights: Floats) -> int:
    """The peak: the matrix, which becomes the vectors, and LAPACK's workspace of twice that."""
    return 24 * int(np.count_nonzero(weights)) ** 2


class Eigenbasis:
    """The eigendecomposition for a problem's rows, weights and null space. A weight may be 0."""

    def __init__(self, problem: Problem) -> None:
        self._rows, self._weights, self._used = problem.rows, problem.weights, problem.weights.nonzero()[0]
        used, root = self._used, np.sqrt(problem.weights[self._used])[:, None]
        Q = Basis.of(root * problem.functions[used], np.ones(len(used), bool)).T
        A = problem.gram.block(problem.rows[used], problem.rows[used])
        A *= root
        A *= root.T
        # Project the null space out, and give it an eigenvalue below all others, so that its vectors come first.
        AQ, low = A @ Q, -2.0 * (np.linalg.norm(A) or 1.0)
        half = AQ - 0.5 * Q @ (Q.T @ AQ) - 0.5 * low * Q
        A -= np.c_[Q, half] @ np.c_[half, Q].T
        values, vectors = eigh(A)
        self._e, self._V = values[Q.shape[1] :], np.ascontiguousarray(vectors[:, Q.shape[1] :])  # it is read by rows
        if problem.gram.definite:
            self._e = np.maximum(self._e, 0.0)
        self._V *= root
        self.memory = vectors.nbytes

    def covers(self, problem: Problem) -> bool:
        """Whether a problem's weights are this one's, but for rows that are held out."""
        rows, weights = problem.rows, problem.weights
        return np.array_equal(rows, self._rows) and bool(((weights == self._weights) | (weights == 0)).all())

    def solve(self, form: SmoothProblem, tol: float) -> Solution:
        """The certified solution of a problem that this covers. Holding out I takes P[:, I] P[I, I]⁻¹ c[I] from c."""
        C, V = form.C[self._used], self._V
        inverse = 1 / (self._e + 0.5 * self._weights[self._used][C.argmax()] / C.max())[:, None]
        held, y = C == 0, form.y.reshape(form.shape)
        z = V.T @ np.where(held[:, None], 0.0, y[self._used])  # a held-out target has no effect but on rounding
        if held.any():
            own = V[held]
            part = own * np.sqrt(abs(inverse.T))  # a matrix times its own transpose costs half
            corner = part @ part.T if (inverse > 0).all() else (own * inverse.T) @ own.T
            z -= own.T @ _solve_or_zero(corner, own @ (inverse * z))
        c = np.zeros(form.shape)
        c[self._used] = V @ (inverse * z)
        point, kept = form.begin(c), form.C > 0
        left = (y - point.h)[kept] - point.c[kept] / (2 * form.C[kept, None])
        return form.certify(point._replace(d=form.basis.T[kept].T @ left), tol, "spectral", 0, None)

    def left_out(self, y: Floats, variables: Indices, rho: Floats) -> Floats:
        """f on each of these variables when it alone is left out, with the ρ that is given for it: y - c/P_ii."""
        V = self._V[np.searchsorted(self._used, variables)]
        scaled = V / (self._e + rho[:, None])
        with np.errstate(divide="ignore", invalid="ignore"):  # the null space alone may fit a row
            return np.asarray(y[variables] - scaled @ (self._V.T @ y[self._used]) / np.einsum("ij,ij->i", scaled, V))

    def pulls(self, rho: float) -> Floats:
        """For each row in use, how far the weighted mean of f moves when its target moves by 1."""
        weights = self._weights[self._used]
        return np.asarray((weights - self._V @ (rho / (self._e + rho) * self._V.sum(axis=0))) / weights.sum())

    def fit_summary(self, y: Floats, rho: float) -> tuple[float, float]:
        """The weighted sum of squared residuals, and the number of rows less the degrees of freedom."""
        shrinkage = rho / (self._e + rho)
        return float(np.sum((shrinkage * (self._V.T @ y[self._used])) ** 2)), float(shrinkage.sum())


class Eigenbases:
    """The eigendecompositions that the fits on one Gram share. `fits` is how many of those are expected."""

    def __init__(self, fits: float) -> None:
        self.fits = fits
        self._known: list[Eigenbasis] = []

    @property
    def memory(self) -> int:
        return sum(eigenbasis.memory for eigenbasis in self._known)

    def covering(self, problems: Sequence[Problem], memory: float) -> Eigenbasis | None:
        """One that covers all these least-squares problems; None if there is no room for one, or it would not pay."""
        for eigenbasis in self._known:
            if all(map(eigenbasis.covers, problems)):
                return eigenbasis
        weights = np.max([problem.weights for problem in problems], axis=0)
        are_alike = all(((problem.weights == weights) | (problem.weights == 0)).all() for problem in problems)
        pays = self.fits > 1 and np.count_nonzero(weights) < _ROWS_PER_FIT * self.fits
        if not (are_alike and pays and eigenbasis_bytes(weights) <= memory):
            return None
        if self.memory + eigenbasis_bytes(weights) > memory:
            self._known = []
        eigenbasis = Eigenbasis(replace(problems[0], weights=weights))
        self._known.append(eigenbasis)
        return eigenbasis


def interpolate(problem: Problem, tol: float) -> Solution:
    """Of the functions that fit best, find the one of least norm. This takes the pseudo-inverse of the whole matrix."""
    used = problem.weights.nonzero()[0]
    Budget.current().require(40 * len(used) ** 2, "With alpha=0, the whole Gram", ", or raise alpha", 40 * MEGABYTE)
    rows, functions, shape = problem.rows[used], problem.functions[used], problem.y.shape
    K, root, y = (
        problem.gram.block(rows, rows),
        np.sqrt(problem.weights[used, None]),
        problem.y[used].reshape(len(used), -1),
    )
    basis = Basis.of(root * functions, np.ones(len(used), bool))
    c = root * _least_norm(root * K * root.T, basis.T, root * y)
    h = K @ c
    null_coef = basis.mixing @ (basis.T.T @ (root * (y - h)))
    features = None if problem.features is None else np.c_[functions, problem.features[used]]
    # Only the part of the residual that some function could remove counts against the fit.
    removable = _removable(K, features, root, y - h - functions @ null_coef)
    unit = np.maximum(abs(y - y.mean(axis=0)).mean(axis=0), _LEAST_SPREAD * abs(y).mean(axis=0)) + ~y.any(axis=0)
    violation, objective = abs(removable).max(axis=0) / unit, 0.5 * (c * h).sum(axis=0)
    evidence = make_evidence(
        len(unit),
        None,
        violation=violation,
        primal=objective,
        dual=objective,
        gap_error=2.0**-50 * abs(K).max() * abs(c).sum(axis=0) ** 2,
        allowed=tol,
        sensitivity=1 / unit,
        holds=violation <= tol,
        convex=problem.gram.looks_definite(rows, centered=False),
    )
    coef, held = np.zeros((len(problem), len(unit))), np.flatnonzero(problem.weights == 0)
    values = coef.copy()
    coef[used], values[used], values[held] = c, h, problem.gram.product(problem.rows[held], rows, c)
    null_coef = null_coef.reshape(len(null_coef), *shape[1:])
    return Solution(coef.reshape(shape), null_coef, evidence, "spectral", 1, values.reshape(shape), np.zeros(shape))


def _least_norm(K: Floats, T: Floats, y: Floats) -> Floats:
    """The least-squares solution of Kc + Td = y with Tᵀc = 0, along the eigenvectors that float64 resolves."""
    projected = K - T @ (T.T @ K)
    values, vectors = eigh(projected - (projected @ T) @ T.T)
    kept = abs(values) > 2.0**-52 * len(K) * max(abs(values).max(), abs(K).max())
    vectors = vectors[:, kept] - T @ (T.T @ vectors[:, kept])  # rounding mixes the null space into the weakest
    return np.asarray((vectors / values[kept]) @ (vectors.T @ y))


def _removable(K: Floats, features: Floats | None, root: Floats, residual: Floats) -> Floats:
    """The residual's projection onto the kernel's functions and the null space.

    K cannot show which of its tiny eigenvalues are truly 0. So unless its features are known, it is taken to give
    any function of the points, and only the differences between copies of a point are beyond it.
    """
    if features is not None:
        span = Basis.of(root * features, np.ones(len(K), bool)).T
        return np.asarray(span @ (span.T @ (root * residual)) / root)
    sizes = abs(K.diagonal()) + abs(K.diagonal())[:, None]
    shares = (abs(K.diagonal() + K.diagonal()[:, None] - 2 * K) <= _SAME_POINT * sizes) * root.T**2
    return np.asarray(shares @ residual / shares.sum(axis=1, keepdims=True))


def _solve_or_zero(matrix: Floats, right: Floats) -> Floats:
    try:
        return np.asarray(np.linalg.solve(matrix, right), np.float64)
    except np.linalg.LinAlgError:  # the certificate will then fail
        return np.zeros_like(right)
