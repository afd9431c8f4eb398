"""Solutions of (W⁻¹ + K̂)z + Tμ = r with Tᵀz = 0, for a K̂ that is K or is near it.

Each gives the multipliers μ, and e = r - K̂z - Tμ, from which z = We.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Floats, Indices
from mercer.gram import Gram
from mercer.problems.smooth import Curvature

Preconditioner = Callable[[Floats], tuple[Floats, Floats]]

_PANEL_WORK = 2e10  # multiply-adds, under half a second, between looks at the clock and at Ctrl-C


class Interrupted(Exception):
    """A limit was reached before the preconditioner was ready."""


def low_rank(factor: Floats, T: Floats, W: Curvature) -> Preconditioner:
    """K̂ = FFᵀ, by Woodbury's identity. The null space joins F, as functions that have no penalty."""
    m = len(factor)
    solve = W.normal_solver([factor, T.T], m)

    def precondition(r: Floats) -> tuple[Floats, Floats]:
        weighted = W.times(r)
        x = solve(np.concatenate((factor @ weighted, T.T @ weighted)))
        return r - (x[:m].T @ factor).T - T @ x[m:], x[m:]

    return precondition


def dense(gram: Gram, rows: Indices, T: Floats, W: Curvature, may_continue: Callable[[], bool]) -> Preconditioner:
    """K̂ = K, from a factor of I + SKS, where S² = W."""
    S = np.sqrt(W.weights)
    solve = factorize(gram, rows, S[:, 0], may_continue)
    through, inverse = eliminate(solve, S * T)

    def precondition(r: Floats) -> tuple[Floats, Floats]:
        multipliers = inverse @ (through.T @ (S * r))
        return solve(S * (r - T @ multipliers)) / np.where(S > 0, S, np.inf), multipliers

    return precondition


def factorize(gram: Gram, rows: Indices, s: Floats, may_continue: Callable[[], bool]) -> Callable[[Floats], Floats]:
    """b ↦ (I + diag(s) K diag(s))⁻¹b, in one n × n array."""
    n = len(rows)
    U, height = np.empty((n, n)), int(np.clip(4 * _PANEL_WORK / n**2, 64, 1024))
    try:
        for start in range(0, n, height):  # Cholesky by panels, which computes only half of K
            if not may_continue():
                raise Interrupted
            own, size = slice(start, start + height), min(height, n - start)
            panel = _scaled_block(gram, rows[start:], s[start:], size)
            panel -= U[:start, own].T @ U[:start, start:]
            corner = np.linalg.cholesky(panel[:, :size])
            if size < n - start:
                panel = linalg.blas.dtrsm(1.0, corner, panel.T, side=1, lower=1, trans_a=1, overwrite_b=1).T
            U[own, start:], U[own, own] = panel, corner.T
        return lambda b: linalg.cho_solve((U.T, True), b, check_finite=False)
    except np.linalg.LinAlgError:  # K is not definite, or rounding has swamped the identity
        del U
    lu, pivots, _ = linalg.lapack.dgetrf(_scaled_block(gram, rows, s, n).T, overwrite_a=1)
    diagonal = np.einsum("ii->i", lu)
    diagonal[diagonal == 0] = np.inf  # a singular system leaves those unknowns at 0
    return lambda b: linalg.lu_solve((lu, pivots), b, check_finite=False)


def eliminate(solve: Callable[[Floats], Floats], border: Floats) -> tuple[Floats, Floats]:
    """For a matrix B that is bordered by the null space: B⁻¹·border, and the inverse of the Schur complement."""
    through = solve(border) if border.size else border
    inverse = np.linalg.pinv(border.T @ through, rcond=1e-15, hermitian=True)
    return through, np.asarray(inverse, np.float64)


def _scaled_block(gram: Gram, rows: Indices, s: Floats, height: int) -> Floats:
    """The first rows of I + diag(s) K diag(s)."""
    block = gram.block(rows[:height], rows)
    block *= s[:height, None]
    block *= s
    block[np.arange(height), np.arange(height)] += 1.0
    return block
