import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from mercer.compute.cells import NEGLIGIBLE, find_cells


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_cells_that_are_not_near_hold_only_negligible_values(form):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((6000, 2)), rng.random(6000) < 0.3]
    cells, some = find_cells(form(X), 400.0), rng.permutation(6000)[:500]
    K = np.exp(-400 * cdist(X[some], X, "sqeuclidean"))
    for dtype, least in NEGLIGIBLE.items():
        near = cells.near[dtype][np.ix_(cells.of_points[some], cells.of_points)]
        assert K[~near].max() <= least
        assert near.mean() < 0.6


@pytest.mark.parametrize("n, gamma, spread", [(500, 1e3, 1), (6000, 1.0, 1), (6000, 1e3, 0)])
def test_no_cells_where_they_would_not_pay(n, gamma, spread):
    assert find_cells(spread * np.random.default_rng(0).random((n, 2)), gamma) is None
