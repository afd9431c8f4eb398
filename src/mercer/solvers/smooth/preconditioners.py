"""Solutions of (W⁻¹ + K̂)z + Tμ = r with Tᵀz = 0, for a K̂ that is K or is near it.

Each gives the multipliers μ, and e = r - K̂z - Tμ, from which z = We.
"""

from collections.abc import Callable

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.linalg import cholesky, cholesky_solver, lu_solver
from mercer.gram.base import Gram, strips
from mercer.problems.smooth import Curvature

Preconditioner = Callable[[Floats], tuple[Floats, Floats]]


def low_rank(factor: Floats, T: Floats, W: Curvature) -> Preconditioner:
    """K̂ = FFᵀ, by Woodbury's identity. The null space joins F, as functions that have no penalty."""
    m = len(factor)
    solve = W.normal_solver([factor, T.T], m)

    def precondition(r: Floats) -> tuple[Floats, Floats]:
        weighted = W.times(r)
        x = solve(np.concatenate((factor @ weighted, T.T @ weighted)))
        return r - (x[:m].T @ factor).T - T @ x[m:], x[m:]

    return precondition


def dense(gram: Gram, rows: Indices, T: Floats, W: Curvature) -> Preconditioner:
    """K̂ = K, from a factor of I + SKS, where S² = W."""
    S = np.sqrt(W.weights)
    solve = factorize(gram, rows, S[:, 0])
    through, inverse = eliminate(solve, S * T)

    def precondition(r: Floats) -> tuple[Floats, Floats]:
        multipliers = inverse @ (through.T @ (S * r))
        return solve(S * (r - T @ multipliers)) / np.where(S > 0, S, np.inf), multipliers

    return precondition


def factorize(gram: Gram, rows: Indices, s: Floats) -> Callable[[Floats], Floats]:
    """The function b ↦ (I + diag(s) K diag(s))⁻¹b, which takes one n × n array."""
    try:
        return cholesky_solver(cholesky(_scaled_matrix(gram, rows, s)))
    except np.linalg.LinAlgError:  # K is not definite, or rounding has swamped the identity
        pass
    return lu_solver(_scaled_matrix(gram, rows, s))


def eliminate(solve: Callable[[Floats], Floats], border: Floats) -> tuple[Floats, Floats]:
    """For a matrix B that is bordered by the null space: B⁻¹·border, and the inverse of the Schur complement."""
    through = solve(border) if border.size else border
    inverse = np.linalg.pinv(border.T @ through, rcond=1e-15, hermitian=True)
    return through, np.asarray(inverse, np.float64)


def _scaled_matrix(gram: Gram, rows: Indices, s: Floats) -> Floats:
    matrix = gram.block(rows, rows)
    for run in strips(len(rows), len(rows)):
        Budget.current().check()
        matrix[run] *= s[run, None] * s
    matrix.flat[:: len(rows) + 1] += 1.0
    return matrix
