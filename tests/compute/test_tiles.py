"""The tile routine against plain NumPy. test_widths.py runs this again at each width, with bounds checks."""

import numpy as np
import pytest
from scipy import sparse

from mercer.compute import formula as f
from mercer.compute import tiles
from mercer.compute.budget import Budget
from mercer.compute.cells import Neighbours
from mercer.compute.formula import Formula
from mercer.compute.points import lay_out
from mercer.compute.vectors import wide_lane_count

GAUSSIAN = Formula(f.SQUARED, f.DECAY, 0.3)


def square_product(A, rows, coef, threads):
    with Budget(threads=threads).active():
        return tiles.product(GAUSSIAN, A, rows, A, rows, coef)[0]


def squared(x, z):
    return ((x - z) ** 2).sum(axis=-1)


def dot(x, z):
    return (x * z).sum(axis=-1)


def ratio(top, bottom):
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


def matern(polynomial):
    return lambda x, z: np.polyval(polynomial, 0.7 * squared(x, z) ** 0.5) * np.exp(-0.7 * squared(x, z) ** 0.5)


REFERENCES = {
    Formula(f.DOT): dot,
    Formula(f.DOT, f.POWER, 0.5, 1.0, 3): lambda x, z: (0.5 * dot(x, z) + 1) ** 3,
    Formula(f.DOT, f.POWER, 0.5, 1.0, 0): lambda x, z: 1 + 0 * dot(x, z),
    Formula(f.DOT, f.TANH, 0.5, -0.3): lambda x, z: np.tanh(0.5 * dot(x, z) - 0.3),
    Formula(f.COSINE): lambda x, z: ratio(dot(x, z), np.sqrt(dot(x, x) * dot(z, z))),
    Formula(f.TANIMOTO): lambda x, z: ratio(dot(x, z), dot(x, x) + dot(z, z) - dot(x, z)),
    GAUSSIAN: lambda x, z: np.exp(-0.3 * squared(x, z)),
    Formula(f.DIRECT, f.DECAY, 0.3): lambda x, z: np.exp(-0.3 * squared(x, z)),
    Formula(f.MANHATTAN, f.DECAY, 0.3): lambda x, z: np.exp(-0.3 * abs(x - z).sum(axis=-1)),
    Formula(f.CHI_SQUARED, f.DECAY, 0.3): lambda x, z: np.exp(-0.3 * ratio((x - z) ** 2, x + z).sum(axis=-1)),
    Formula(f.DIRECT, f.MATERN, 0.7, degree=0): matern([1]),
    Formula(f.SQUARED, f.MATERN, 0.7, degree=1): matern([1, 1]),
    Formula(f.SQUARED, f.MATERN, 0.7, degree=2): matern([1 / 3, 1, 1]),
    Formula(f.DIRECT, f.STRETCHED, 0.3, 0.6): lambda x, z: np.exp(-0.3 * squared(x, z) ** 0.6),
    Formula(f.DIRECT, f.POLYHARMONIC, 2.0, degree=3): lambda x, z: 2 * squared(x, z) ** 1.5,
    Formula(f.DIRECT, f.POLYHARMONIC, 1.0, degree=2): lambda x, z: squared(x, z) * np.log(squared(x, z) + 1e-300) / 2,
}
precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])
layouts = pytest.mark.parametrize("compress", [False, True], ids=["dense", "sparse"])


def matrix(n, d, seed):
    """Not negative, half zeros, and with an empty row."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, d)) * (rng.random((n, d)) < 0.5)
    X[n // 2] = 0
    return X


def points(X, dtype, compress=False):
    laid_out = lay_out(X, None, compress)
    return laid_out.single() if dtype == np.float32 else laid_out


def check(formula, X, rows, Z, cols, dtype, compress):
    want = REFERENCES[formula](X[rows, None], Z[None, cols])
    A, B = points(X, dtype, compress), points(Z, dtype, compress)
    atol = 40 * np.finfo(dtype).eps * max(1, abs(want).max())
    out = np.full((len(rows) + 1, len(cols) + 3), -7, dtype)
    tiles.block(formula, A, rows, B, cols, out)
    assert abs(out[:-1, :-3] - want).max() <= atol
    assert (out[-1] == -7).all() and (out[:, -3:] == -7).all()
    coef = np.cos(np.arange(len(cols)))
    sums, masses = tiles.product(formula, A, rows, B, cols, coef, with_masses=dtype == np.float32)
    assert abs(sums[0] - want @ coef).max() <= atol * len(cols)
    if dtype == np.float32:
        assert abs(masses[0] - want @ abs(coef)).max() <= atol * len(cols)


@precisions
@layouts
@pytest.mark.parametrize("formula", REFERENCES, ids=str)
def test_every_formula(formula, dtype, compress):
    rng = np.random.default_rng(0)
    check(formula, matrix(90, 7, 1), rng.integers(0, 90, 150), matrix(70, 7, 2), rng.permutation(70), dtype, compress)


@pytest.mark.parametrize("formula", REFERENCES, ids=str)
def test_numpy_twin_of_every_profile(formula):
    x, z = matrix(9, 4, 1)[:, None], matrix(8, 4, 2)[None]
    if formula.metric <= f.DIRECT:
        got = formula.from_dots(dot(x, z), dot(x, x), dot(z, z))
    else:
        got = formula.from_metric(-np.log(REFERENCES[formula](x, z)) / formula.scale)
    np.testing.assert_allclose(got, REFERENCES[formula](x, z), atol=1e-13)


@precisions
@layouts
@pytest.mark.parametrize("formula", [GAUSSIAN, Formula(f.DIRECT, f.DECAY, 0.3)], ids=["norms", "differences"])
def test_every_tail_length(formula, dtype, compress):
    """Each side ends at every place in a vector and in a run, at the very end of its arrays."""
    for length in range(1, 2 * max(wide_lane_count(dtype), tiles.RUN) + 2):
        X, Z = matrix(length, 3, length), matrix(5, 3, 0)
        check(formula, X, np.arange(length), Z, np.arange(5), dtype, compress)
        check(formula, Z, np.arange(5), X, np.arange(length), dtype, compress)


@precisions
@layouts
def test_every_number_of_features(dtype, compress):
    for d in [*range(1, 20), 200]:
        check(GAUSSIAN, matrix(11, d, 1) / d**0.5, np.arange(11), matrix(13, d, 2), np.arange(13), dtype, compress)


@precisions
@layouts
def test_a_symmetric_block_at_every_tail_length(dtype, compress):
    for length in range(1, 2 * wide_lane_count(dtype) + 2):
        X, rows, out = matrix(length, 3, length), np.arange(length), np.full((length, length), np.nan, dtype)
        A = points(X, dtype, compress)
        tiles.block(GAUSSIAN, A, rows, A, rows, out)
        np.testing.assert_allclose(out, REFERENCES[GAUSSIAN](X[:, None], X[None]), atol=40 * np.finfo(dtype).eps)


@precisions
def test_a_few_long_sparse_rows_against_many(dtype):
    """They make the panel, are read in several passes, and meet the columns in several spans."""
    check(GAUSSIAN, matrix(5, 300, 0) / 17, np.arange(5), matrix(40, 300, 1) / 17, np.arange(3100) % 40, dtype, True)


@precisions
def test_sparse_points_with_no_values_at_all(dtype):
    check(GAUSSIAN, np.zeros((5, 3)), np.arange(5), matrix(9, 3, 0), np.arange(9), dtype, True)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_several_outputs_share_each_value(form):
    X, Z, coef = matrix(40, 3, 0), matrix(130, 3, 1), matrix(130, 5, 2) * [1, -1, 0, 2, 1]
    sums, _ = tiles.product(GAUSSIAN, points(X, float), np.arange(40), points(Z, float), np.arange(130), form(coef))
    np.testing.assert_allclose(sums.T, REFERENCES[GAUSSIAN](X[:, None], Z[None]) @ coef, atol=1e-13)


def test_cells_that_are_not_near_are_left_out():
    width, X, rows = wide_lane_count(float), matrix(200, 2, 0), np.arange(200)
    of_rows, of_cols = (rows >= 2 * width).astype(np.int16), (rows // 70).astype(np.int16)
    near = np.array([[1, 0, 1], [0, 1, 0], [0, 0, 0]], bool)
    A, coef = points(X, float), np.sin(rows)
    sums, _ = tiles.product(GAUSSIAN, A, rows, A, rows, coef, Neighbours(of_rows, of_cols, near))
    want = REFERENCES[GAUSSIAN](X[:, None], X[None]) * near[np.ix_(of_rows, of_cols)]
    np.testing.assert_allclose(sums[0], want @ coef, atol=1e-13)


@precisions
def test_threads_do_not_change_a_bit(dtype):
    A, rows, coef = points(matrix(1500, 20, 0), dtype), np.arange(1500), np.sin(np.arange(1500))
    one, three = (square_product(A, rows, coef, threads) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_no_rows_or_no_columns():
    A, some, none = points(matrix(4, 2, 0), float), np.arange(4), np.arange(0)
    assert tiles.product(GAUSSIAN, A, none, A, some, np.ones(4))[0].shape == (1, 0)
    assert tiles.product(GAUSSIAN, A, some, A, none, np.ones(0))[0].tolist() == [[0, 0, 0, 0]]


def profile(formula, t, dtype):
    """The profile of t·1, so that the metric adds no error of its own."""
    out, A, B = np.empty((1, len(t)), dtype), points(np.ones((1, 1)), dtype), points(t[:, None], dtype)
    tiles.block(formula, A, np.arange(1), B, np.arange(len(t)), out)
    return out[0]


@precisions
def test_the_exponential_is_good_to_a_few_units_in_the_last_place(dtype):
    t = np.linspace(0, 79 if dtype == np.float32 else 690, 20_001).astype(dtype).astype(float)
    got = profile(Formula(f.DOT, f.DECAY, 1.0), t * np.log(2), dtype)
    assert (abs(got / 2.0**-t - 1) <= np.finfo(dtype).eps * (3 + 2 * t)).all()  # t itself is rounded
    assert got[0] == 1


@precisions
def test_the_exponential_never_wraps_around(dtype):
    got = profile(Formula(f.DOT, f.DECAY, 1.0), np.array([1e3, 1e5, 1e10, 1e30, np.inf]), dtype)
    assert ((got >= 0) & (got < 1e-23)).all()


@precisions
def test_the_logarithm_is_good_to_a_few_units_in_the_last_place(dtype):
    t = np.geomspace(1e-12, 1e12, 20_000).astype(dtype).astype(float)
    got = profile(Formula(f.DOT, f.POLYHARMONIC, 1.0, degree=2), t, dtype)
    np.testing.assert_allclose(got, t * np.log(t) / 2, rtol=4 * np.finfo(dtype).eps)


@precisions
def test_the_gaussian_never_passes_one(dtype):
    A, rows = points(1e3 + matrix(60, 5, 0) * 1e-6, dtype), np.arange(60)
    out = np.empty((60, 60), dtype)
    tiles.block(GAUSSIAN, A, rows, A, rows, out)
    assert 0 <= out.min() <= out.max() <= 1


@precisions
@layouts
@pytest.mark.parametrize("n", [tiles.FEWEST_TO_HALVE, 641, 2300])
def test_a_symmetric_product_is_right_for_any_number_of_threads(n, dtype, compress):
    X, coef = matrix(n + 5, 7, 0), np.cos(np.arange(n))
    A, rows = points(X, dtype, compress), np.arange(n)[::-1] + 5
    K = REFERENCES[GAUSSIAN](X[rows, None], X[None, rows])
    sums, masses = tiles.product(GAUSSIAN, A, rows, A, rows.copy(), coef, with_masses=True)
    assert tiles.is_symmetric(A, rows, A, rows.copy(), coef)
    assert abs(sums[0] - K @ coef).max() <= n * np.finfo(dtype).eps
    assert np.allclose(masses[0], K @ abs(coef), rtol=1e-5)
    np.testing.assert_array_equal(square_product(A, rows, coef, 3), sums)


def test_the_hyperbolic_tangent_keeps_its_digits_near_zero():
    t = np.r_[10.0 ** np.linspace(-12, 1, 400), 0.45, -0.45, -1e-9, -3.0]
    np.testing.assert_allclose(profile(Formula(f.DOT, f.TANH), t, np.float64), np.tanh(t), rtol=1e-15)


@precisions
@pytest.mark.parametrize("outputs", [2, 3, 6, 7, 26])
def test_outputs_that_use_every_point(dtype, outputs):
    X, Z, coef = matrix(70, 5, 1), matrix(101, 5, 2), np.random.default_rng(0).normal(size=(101, outputs))
    coef[::9, 0] = 0
    sums = tiles.product(GAUSSIAN, points(X, dtype), np.arange(70), points(Z, dtype), np.arange(101), coef)[0]
    np.testing.assert_allclose(sums.T, REFERENCES[GAUSSIAN](X[:, None], Z) @ coef, atol=400 * np.finfo(dtype).eps)


@precisions
def test_the_dot_products_of_long_rows(dtype):
    A = matrix(150, 333, 0)
    np.testing.assert_allclose(tiles.dot_products(A.astype(dtype)), A @ A.T, rtol=30 * np.finfo(dtype).eps)
