"""The limit of the squared loss at λ = 0: of the functions that fit best, the one of least norm."""

import numpy as np
from scipy import linalg

from mercer.problems import Certificate, Solution
from mercer.problems.basis import Basis
from mercer.problems.regularized import Regularized


def interpolate(problem: Regularized) -> Solution:
    """By the pseudo-inverse, which needs the whole matrix. Every row's price must be infinite."""
    K, (T, mixing) = problem.gram.block(problem.rows, problem.rows), Basis.of(problem.functions, problem.prices > 0)
    y, projected = problem.y, K - T @ (T.T @ K)
    values, vectors = linalg.eigh(projected - (projected @ T) @ T.T)
    kept = abs(values) > 2.0**-52 * len(K) * max(abs(values).max(), abs(K).max())
    values, vectors = values[kept], vectors[:, kept]
    c = (vectors / values) @ (vectors.T @ (y - T @ (T.T @ y)))
    h = K @ c
    d = T.T @ (y - h)
    # Only the part of the residual that some function could remove counts against the fit.
    violation = abs(vectors @ (vectors.T @ (y - h - T @ d))).max() / (abs(y).mean() or 1.0)
    objective, error = 0.5 * float((c * h).sum()), 2.0**-50 * abs(K).max() * abs(c).sum() ** 2
    status = "optimal" if problem.gram.looks_definite(problem.rows, centered=False) else "stationary"
    certificate = Certificate(status, float(violation), objective, objective, float(error))
    return Solution(c, mixing @ d, certificate, 1, h, np.zeros_like(h))
