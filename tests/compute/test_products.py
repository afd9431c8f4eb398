import math

import numpy as np
import pytest

from mercer.compute.points import lay_out
from mercer.compute.products import add_points, combine_rows, dot_points, gather
from mercer.compute.vectors import lane_count


@pytest.mark.parametrize("compress", [False, True])
def test_products_through_the_weights_at_every_tail_length(compress):
    rng = np.random.default_rng(0)
    rows, cols, coef, out = np.array([5, 0, 5, 2]), np.array([1, 5, 3]), rng.normal(size=3), np.empty(4)
    for d in range(1, 2 * lane_count(float) + 2):
        X = rng.normal(size=(6, d)) * (rng.random((6, d)) < 0.7)
        points = lay_out(X, None, compress)
        for absolute, size in ((False, np.positive), (True, np.absolute)):
            w = np.zeros(d)
            add_points(points, cols, coef, absolute, w, np.zeros(d))
            dot_points(points, rows, w, absolute, out)
            np.testing.assert_allclose(out, size(X[rows]) @ size(X[cols]).T @ size(coef), atol=1e-12)


def test_reading_a_stored_matrix():
    matrix, rows, cols = np.arange(20.0).reshape(4, 5), np.array([3, 0]), np.array([4, 4, 1])
    matrix.flags.writeable = False
    block, sums = np.zeros((2, 3)), np.ones(3)
    gather(matrix, rows, cols, block)
    combine_rows(matrix, rows, cols, np.array([2.0, -1.0]), sums, np.zeros(3))
    assert block.tolist() == [[19, 19, 16], [4, 4, 1]]
    assert sums.tolist() == [35, 35, 32]


@pytest.mark.parametrize("compress", [False, True])
def test_sums_of_sorted_terms_keep_their_digits(compress):
    d, rows, coef = lane_count(float) + 1, np.arange(4000), np.repeat([0.1, -0.1], 2000)
    X = 1 + np.random.default_rng(0).random((4000, d))
    want = np.array([math.fsum(coef * column) for column in X.T])
    X.flags.writeable = False
    stored, scratch = np.zeros(d), np.zeros((2, d))
    combine_rows(X, rows, np.arange(d), coef, stored, np.zeros(d))
    points = lay_out(X, None, compress)
    add_points(points, rows, coef, False, *scratch)
    assert abs(np.array([stored, scratch[0]]) - want).max() < 1e-14  # a plain sum is off by 1e-12
