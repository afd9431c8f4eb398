import numpy as np
import pytest
from scipy import sparse

from mercer.compute.points import lay_out, median_row, shifted, squared_norms


def as_array(points, n):
    if not points.starts.size:
        return points.values.reshape(n, points.width)
    return sparse.csr_array((points.values, points.indices, points.starts), (n, points.width)).toarray()


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("n", [1, 128, 129, 300])
def test_layouts_hold_the_centred_points(form, compress, n):
    rng = np.random.default_rng(n)
    X = rng.integers(0, 3, (n, 6)) * [1.0, 0, 1, 1, 0, 1]
    center = X[0].copy()
    points = lay_out(form(X), center, compress)
    np.testing.assert_array_equal(as_array(points, n), X - center)
    np.testing.assert_array_equal(points.norms, ((X - center) ** 2).sum(axis=1))
    assert points.longest >= np.count_nonzero(X - center, axis=1).max()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_centre_ignores_outliers_and_keeps_sparse_columns_sparse(form):
    X = np.c_[np.full(1000, 40.0), np.arange(1000) % 50 == 1]
    X[::30, 0] = -9999
    assert median_row(form(X)).tolist() == [40, 0]


def test_sparse_points_stay_sparse_when_shifted():
    X = sparse.csr_array([[1.0, 0, 0], [0, 0, 0], [3, 0, 4]])
    moved = shifted(X, np.array([1.0, 0, 0]))
    assert moved.nnz == 3
    assert squared_norms(moved).tolist() == [0, 1, 20]
