"""Factorisations that answer to the budget. Small ones are one call to LAPACK."""

import ctypes
from collections.abc import Callable
from functools import partial, reduce
from operator import iadd
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy import linalg

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.budget import BLOCK_VALUES, Budget, blas_threads

_PIECE_WORK = 5e9  # multiply-adds in BLAS, about a quarter of a second on one core
_NARROW = 256  # columns: enough for BLAS to run at speed
_MOST_SHARES = 16  # of a sum
_UNSPLIT_WORK = 5e8  # the same for a routine that takes ten times as long as its size suggests, as `eigh` does


def cholesky(matrix: Array) -> Array:
    """The lower factor, in Fortran order, of a symmetric matrix in C order whose upper triangle is given.

    It takes the matrix's place and precision, and its own upper triangle is left undefined. A matrix that is not
    definite raises `LinAlgError`, and is spoilt.
    """
    n, budget = len(matrix), Budget.current()
    potrf, trsm = linalg.get_lapack_funcs("potrf", (matrix,)), linalg.get_blas_funcs("trsm", (matrix,))
    height = max(1, n) if n**3 <= 6 * _PIECE_WORK else max(32, int(4 * _PIECE_WORK / n**2))
    for start in range(0, n, height):
        budget.check()
        own = slice(start, start + height)
        if start:
            matrix[own, start:] -= matrix[:start, own].T @ matrix[:start, start:]
        corner, failed = potrf(matrix[own, own].T, lower=True, overwrite_a=True, clean=False)
        if failed:
            raise np.linalg.LinAlgError("The matrix is not definite.")
        matrix[own, own] = corner.T
        if own.stop < n:
            matrix[own, own.stop :] = trsm(1.0, corner, matrix[own, own.stop :].T, side=1, lower=1, trans_a=1).T
    return matrix.T


def ridged_cholesky(matrix: Array) -> Array:
    """The same for a matrix that is definite but for rounding, with the least ridge that lets it through."""
    diagonal, ridge = abs(matrix.diagonal()), 4 * float(np.finfo(matrix.dtype).eps)
    while np.isfinite(diagonal).all() and ridge < 1e3:
        try:
            return cholesky(matrix.copy())
        except np.linalg.LinAlgError:
            np.fill_diagonal(matrix, diagonal * (1 + ridge) + ridge**2 * diagonal.max() + np.finfo(matrix.dtype).tiny)
            ridge *= 16
    raise ValueError("The loss's curvature is NaN or infinite. Check the loss, scale X and y, or regularize more.")


def solve_lower(factor: Array, right: Array, transposed: bool = False, overwrite: bool = False) -> Array:
    """L⁻¹B or L⁻ᵀB, in L's precision. L is in Fortran order, and its upper triangle is not read."""
    if not right.size:
        return right
    trsv, trsm = linalg.get_blas_funcs(("trsv", "trsm"), (factor,))
    if right.shape[1] == 1:  # several times quicker than the routine for matrices
        return np.asarray(trsv(factor, right[:, 0], lower=True, trans=transposed)[:, None])
    out, budget = np.array(right, factor.dtype, order="F", copy=None if overwrite else True), Budget.current()
    step = max(64, int(2 * _PIECE_WORK / len(factor) ** 2))
    for start in range(0, out.shape[1], step):
        budget.check()
        trsm(1.0, factor, out[:, start : start + step], lower=True, trans_a=transposed, overwrite_b=True)
    return out


def cholesky_solver(factor: Array) -> Callable[[Floats], Floats]:
    """The function b ↦ (LLᵀ)⁻¹b, for a matrix b."""
    return lambda right: solve_lower(factor, solve_lower(factor, right), transposed=True, overwrite=True)


def invert(matrix: Array, right: Array | None = None) -> tuple[Array, float]:
    """A definite matrix's inverse, in its place and precision, and its log determinant. Other threads run meanwhile.

    A matrix `right`, in Fortran order, becomes the inverse times itself. That is more accurate than the product.
    """
    matrix, n, prefix = np.ascontiguousarray(matrix), len(matrix), _prefix(matrix)
    if _lapack(prefix + "potrf", n**3, b"L", n, matrix, n):
        raise np.linalg.LinAlgError("The matrix is not definite.")
    log_determinant = 2 * float(np.log(matrix.diagonal(), dtype=np.float64).sum())
    if right is not None:
        _lapack(prefix + "potrs", n * right.size, b"L", n, right.shape[1], matrix, n, right, n)
    _lapack(prefix + "potri", n**3, b"L", n, matrix, n)
    for start in range(0, n, _NARROW):  # by bands, which stay in cache
        band = slice(start, start + _NARROW)
        matrix[band.stop :, band] = matrix[band, band.stop :].T
        np.copyto(corner := matrix[band, band], corner.T, where=np.tri(len(corner), dtype=bool))
    return matrix, log_determinant


def inverse_diagonal(factor: Array) -> Floats:
    """The diagonal of (LLᵀ)⁻¹, from the columns of L⁻¹. Their leading zeros cost nothing."""
    n, diagonal = len(factor), np.empty(len(factor))
    step = min(_NARROW, max(64, int(2 * _PIECE_WORK / n**2)))
    for start in range(0, n, step):
        Budget.current().check()
        columns = np.eye(n - start, min(step, n - start), dtype=factor.dtype, order="F")
        _lapack(
            _prefix(factor) + "trtrs",
            0,
            b"L",
            b"N",
            b"N",
            *columns.shape,
            factor[start:, start:],
            n,
            columns,
            len(columns),
        )
        diagonal[start : start + step] = np.einsum("ij,ij->j", columns, columns)
    return diagonal


def pivoted_cholesky(matrix: Floats, tol: float) -> tuple[Floats, Indices, int]:
    """LAPACK's `dpstrf`, in the place of a symmetric matrix: the lower factor, the order of its rows, and the rank."""
    factor, pivots, rank = np.asfortranarray(matrix.T), np.empty(len(matrix), np.intc), np.zeros(1, np.intc)
    _lapack(
        "dpstrf", len(matrix) ** 3, b"L", len(matrix), factor, len(matrix), pivots, rank, tol, np.empty(2 * len(matrix))
    )
    return factor, pivots.astype(np.intp) - 1, int(rank[0])


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues and vectors of a symmetric matrix. The vectors take its place, and twice as much is needed."""
    n = len(matrix)
    vectors, values = np.asfortranarray(matrix.T), np.empty(n)
    work, integers = np.empty(1 + 6 * n + 2 * n * n), np.empty(3 + 5 * n, np.intc)
    if _lapack("dsyevd", n**3, b"V", b"L", n, vectors, n, values, work, len(work), integers, len(integers)):
        raise np.linalg.LinAlgError("The eigenvalues did not converge. Check the kernel's values for NaN.")
    return values, vectors


def lu_solver(matrix: Floats) -> Callable[[Floats], Floats]:
    """The function b ↦ A⁻¹b, for any symmetric A, which is overwritten. A singular one leaves some unknowns at 0."""
    factors, pivots = np.asfortranarray(matrix.T), np.empty(len(matrix), np.intc)
    _lapack("dgetrf", len(matrix) ** 3, len(matrix), len(matrix), factors, len(matrix), pivots)
    diagonal = np.einsum("ii->i", factors)
    diagonal[diagonal == 0] = np.inf
    return lambda right: linalg.lu_solve((factors, pivots - 1), right, check_finite=False)


def independent_columns(matrix: Floats) -> Indices:
    """The columns that a pivoted QR factorisation takes first, as many as the matrix has rows."""
    (m, n), factors = matrix.shape, np.array(matrix, order="F")
    pivots, work = np.zeros(n, np.intc), np.empty(34 * (n + 1))
    _lapack("dgeqp3", m * m * n, m, n, factors, max(1, m), pivots, np.empty(m), work, len(work))
    return pivots[:m].astype(np.intp) - 1


def matmul(left: Floats, right: Floats) -> Floats:
    """left @ right, for two matrices."""
    if (step := max(64, int(_PIECE_WORK / max(1, right.size)))) >= len(left):
        return left @ right
    out = np.empty((len(left), right.shape[1]))
    for start in range(0, len(left), step):
        Budget.current().check()
        np.matmul(left[start : start + step], right, out=out[start : start + step])
    return out


def summed(function: Callable[[range], Floats], count: int, size: int) -> Floats:
    """The sum of a function's values, which have this size, on shares of so many items. Each share is one thread's.

    The shares do not depend on the threads. BLAS is held to one, since its own would go on spinning beside Mercer's.
    """
    shares = max(1, min(count, _MOST_SHARES, max(2, 4 * BLOCK_VALUES // size)))
    with blas_threads(1):
        return reduce(iadd, Budget.current().map(function, [range(first, count, shares) for first in range(shares)]))


def least_squares(matrix: Floats, right: Floats) -> Floats:
    """The solution of least norm."""
    return _unsplit(lambda: np.linalg.lstsq(matrix, right)[0], min(matrix.shape) ** 2 * max(matrix.shape))


def singular_vectors(matrix: Floats) -> tuple[Floats, Floats]:
    """The singular values of a matrix, and its right singular vectors as rows."""
    return _unsplit(lambda: np.linalg.svd(matrix, full_matrices=False)[1:], min(matrix.shape) ** 2 * max(matrix.shape))


def condensed(rows_of: Callable[[slice], Floats], height: int, width: int) -> Floats:
    """A short matrix B with BᵀB = AᵀA, for a tall A that is given a run of rows at a time."""
    step = max(2 * width, BLOCK_VALUES // 2 // max(1, width))
    short = rows_of(slice(0, step))
    for start in range(step, height, step):
        Budget.current().check()
        triangle = _unsplit(partial(np.linalg.qr, short, mode="r"), len(short) * width**2)
        short = np.vstack([triangle, rows_of(slice(start, start + step))])
    return short


def _prefix(matrix: Array) -> str:
    """The first letter of LAPACK's routines for its precision."""
    return "s" if matrix.dtype == np.float32 else "d"


def _unsplit(call: Callable[[], Any], work: float) -> Any:
    """Make a call that releases the GIL: on a thread of its own, if it has too many multiply-adds to wait for."""
    return call() if work <= _UNSPLIT_WORK else Budget.current().wait_for(call)


def _lapack(name: str, work: int, *arguments: Array | bytes | float) -> int:
    """Call a routine that cannot be split, and return its `info`.

    SciPy's Python wrappers hold the GIL, so that nothing could interrupt them. A call through ctypes lets go of it.
    """
    kinds: dict[type, Any] = {bytes: "S1", int: np.intc, float: np.float64}
    arrays = [each if isinstance(each, np.ndarray) else np.array(each, kinds[type(each)]) for each in arguments]
    arrays.append(np.zeros((), np.intc))
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(address)

    def call() -> int:
        routine(*(array.ctypes.data for array in arrays))
        return int(arrays[-1])

    return int(_unsplit(call, work))
