"""The factorisations, whole and in pieces, against SciPy."""

import numpy as np
import pytest
import scipy.linalg

from mercer.compute import linalg
from mercer.compute.budget import Budget, Deadline, OutOfTime


@pytest.fixture(params=["whole", "in pieces"], autouse=True)
def pieces(request, monkeypatch):
    if request.param == "in pieces":
        for name, value in {"_PIECE_WORK": 1, "_UNSPLIT_WORK": 1, "BLOCK_VALUES": 2}.items():
            monkeypatch.setattr(linalg, name, value)


def definite(n, rank=None):
    A = np.random.default_rng(n).normal(size=(n, rank or 2 * n))
    return A @ A.T


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [1, 32, 33, 100])
def test_cholesky_and_its_solver(n, dtype):
    A, B, tol = definite(n), np.random.default_rng(0).normal(size=(n, 70)), 1e3 * np.finfo(dtype).eps
    factor = linalg.cholesky(np.triu(A).astype(dtype))
    np.testing.assert_allclose(np.tril(factor), scipy.linalg.cholesky(A, lower=True), atol=tol)
    for right in (B, B[:, :1]):
        np.testing.assert_allclose(linalg.cholesky_solver(factor)(right), np.linalg.solve(A, right), atol=tol)


def test_a_singular_matrix_needs_a_ridge():
    A = definite(70, rank=5)
    with pytest.raises(np.linalg.LinAlgError):
        linalg.cholesky(A.copy())
    factor = np.tril(linalg.ridged_cholesky(A.copy()))
    np.testing.assert_allclose(factor @ factor.T, A, atol=1e-10)


def test_pivoted_cholesky_finds_the_rank():
    A = definite(40, rank=7)
    factor, order, rank = linalg.pivoted_cholesky(A.copy(), 1e-10)
    assert rank == 7
    np.testing.assert_allclose(np.tril(factor)[:, :7] @ np.tril(factor)[:, :7].T, A[np.ix_(order, order)], atol=1e-10)


def test_an_indefinite_matrix():
    A, B = definite(40) - 50 * np.eye(40), np.eye(40, 2)
    values, vectors = linalg.eigh(A.copy())
    np.testing.assert_allclose(values, scipy.linalg.eigvalsh(A), atol=1e-10)
    np.testing.assert_allclose(vectors * values @ vectors.T, A, atol=1e-10)
    np.testing.assert_allclose(A @ linalg.lu_solver(A.copy())(B), B, atol=1e-10)


def test_a_tall_matrix_is_condensed():
    A = np.random.default_rng(0).normal(size=(101, 4))
    short = linalg.condensed(A.__getitem__, *A.shape)
    np.testing.assert_allclose(linalg.singular_vectors(short)[0], scipy.linalg.svdvals(A))


def test_products_and_least_squares():
    A, B = np.random.default_rng(0).normal(size=(2, 150, 6))
    np.testing.assert_allclose(linalg.matmul(A, B.T), A @ B.T, atol=1e-13)
    np.testing.assert_allclose(linalg.least_squares(A, B), scipy.linalg.pinv(A) @ B, atol=1e-13)
    assert linalg.independent_columns(A.T).tolist() == scipy.linalg.qr(A.T, pivoting=True)[2][:6].tolist()


def test_no_factorisation_starts_long_after_the_deadline():
    with Budget(deadline=Deadline(-10)).active(), pytest.raises(OutOfTime):
        linalg.cholesky(definite(50))
