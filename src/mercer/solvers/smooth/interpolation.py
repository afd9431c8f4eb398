"""The limit of the squared loss at λ = 0: of the functions that fit best, the one of least norm."""

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Floats
from mercer.problems import Certificate, Solution
from mercer.problems.basis import Basis
from mercer.problems.certificate import Tolerance
from mercer.problems.regularized import Problem

_LEAST_SPREAD = 1e-7  # of y's size: it keeps the unit of the tolerance above the rounding error of a constant y
_SAME_POINT = 2.0**-49  # a squared distance in feature space, relative to K's diagonal, that is only rounding error


def interpolate(problem: Problem, tol: float) -> Solution:
    """By the pseudo-inverse, which needs the whole matrix. Every row's price must be infinite."""
    K, shape = problem.gram.block(problem.rows, problem.rows), problem.y.shape
    root = np.sqrt(np.ones(len(K)) if problem.weights is None else problem.weights)[:, None]
    basis, y = Basis.of(root * problem.functions, problem.prices > 0), problem.y.reshape(len(K), -1)
    c = root * _least_norm(root * K * root.T, basis.T, root * y)
    h = K @ c
    d = basis.T.T @ (root * (y - h))
    # Only the part of the residual that some function could remove counts against the fit.
    removable = _removable(problem, K, root, y - h - problem.functions @ (basis.mixing @ d))
    spread = abs(y - y.mean(axis=0)).mean(axis=0)
    unit = np.maximum(spread, _LEAST_SPREAD * abs(y).mean(axis=0)) + ~y.any(axis=0)
    violation = float((abs(removable) / unit).max())
    objective, error = 0.5 * float((c * h).sum()), 2.0**-50 * abs(K).max() * abs(c).sum() ** 2
    status = "optimal" if problem.gram.looks_definite(problem.rows, centered=False) else "stationary"
    certificate = Certificate(status if violation <= tol else "stalled", violation, objective, objective, float(error))
    c, levels, h = (part.reshape(len(part), *shape[1:]) for part in (c, basis.mixing @ d, h))
    return Solution(c, levels, certificate, 1, h, np.zeros_like(h), tolerance=Tolerance(tol, 1 / unit))


def _least_norm(K: Floats, T: Floats, y: Floats) -> Floats:
    """The least-squares solution of Kc + Td = y with Tᵀc = 0, along the eigenvectors that float64 resolves."""
    projected = K - T @ (T.T @ K)
    values, vectors = linalg.eigh(projected - (projected @ T) @ T.T)
    kept = abs(values) > 2.0**-52 * len(K) * max(abs(values).max(), abs(K).max())
    vectors = vectors[:, kept] - T @ (T.T @ vectors[:, kept])  # rounding mixes the null space into the weakest
    return np.asarray((vectors / values[kept]) @ (vectors.T @ y))


def _removable(problem: Problem, K: Floats, root: Floats, residual: Floats) -> Floats:
    """The residual's projection onto the kernel's functions and the null space.

    K cannot show which of its tiny eigenvalues are truly 0. So unless its features are known, it is taken to give
    any function of the points, and only the differences between copies of a point are beyond it.
    """
    if problem.features is not None:
        span = Basis.of(root * np.c_[problem.functions, problem.features], problem.prices > 0).T
        return np.asarray(span @ (span.T @ (root * residual)) / root)
    sizes = abs(K.diagonal()) + abs(K.diagonal())[:, None]
    shares = (abs(K.diagonal() + K.diagonal()[:, None] - 2 * K) <= _SAME_POINT * sizes) * root.T**2
    return np.asarray(shares @ residual / shares.sum(axis=1, keepdims=True))
