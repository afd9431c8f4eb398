"""The fused Gram's error estimates, measured against long double or float64 on awkward data."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from mercer import kernels
from mercer.compute.formula import DIRECT

N = 1100  # enough that even one feature is worth a centre
EVERYTHING = np.arange(N)
SHAPES = {
    "normal": lambda X, rng: X,
    "offset": lambda X, rng: X + 1e6,
    "positive": lambda X, rng: abs(X),
    "far clusters": lambda X, rng: X + 8 * (rng.random((len(X), 1)) < 0.4),
    "heavy tails": lambda X, rng: np.clip(X / rng.normal(size=X.shape), -9, 9),
    "duplicates": lambda X, rng: X[rng.integers(0, 3, len(X))],
    "binary": lambda X, rng: 1.0 * (X > 0.8),
    "one large column": lambda X, rng: X * np.r_[X.shape[1] ** 0.5, np.full(X.shape[1] - 1, 0.01)],
    "raw column": lambda X, rng: X * np.r_[300.0, np.ones(X.shape[1] - 1)],
    "sentinel": lambda X, rng: np.where(rng.random(X.shape) < 0.02, -9999.0, X),
    "sparse": lambda X, rng: sparse.csr_array(X * (rng.random(X.shape) < 0.2)),
}
KERNELS = {
    "wide": lambda d: kernels.Gaussian(0.001 / d),
    "usual": lambda d: kernels.Gaussian(1 / d),
    "narrow": lambda d: kernels.Gaussian(8 / d),
    "matern": lambda d: kernels.Matern(d**0.5),
    "cubic": lambda d: kernels.Polynomial(3, 1 / d, 1.0),
    "scaled and shifted": lambda d: 1e3 * kernels.Gaussian(1 / d) + 40,
    "scaled cubic": lambda d: 1e-3 * kernels.Polynomial(3, 1 / d, 1.0),
    "negative offset": lambda d: kernels.Polynomial(4, 1 / d, -1.0),
}


def coefficients(rng, n):
    """Equal ones let rounding errors line up, and a lone one leaves nothing to average them out."""
    return np.c_[np.ones(n), rng.choice([-1e3, 1e3], n), rng.normal(size=n) ** 7, np.arange(n) == 7]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_float32_estimate_covers_the_error(shape, kernel):
    rng, measured = np.random.default_rng(0), 0
    for d in (1, 4, 30, 300):
        gram = KERNELS[kernel](d).evaluator(SHAPES[shape](rng.normal(size=(N, d)), rng))
        if gram.float32_error is None:
            continue
        rows, coef = EVERYTHING[::4], coefficients(rng, N)
        K, single = gram.block(rows, EVERYTHING), np.empty((len(rows), N), np.float32)
        values, errors = gram.float32_product(rows, EVERYTHING, coef)
        gram.fill(rows, EVERYTHING, single)
        assert (abs(values - K @ coef) <= errors).all()
        assert abs(single - K).max() <= gram.float32_error
        measured += 1
    has_no_float32 = shape == "offset" and kernel in ("cubic", "scaled cubic", "negative offset")  # its values overflow
    has_no_float32 |= shape in ("raw column", "sentinel") and kernel == "matern"  # it takes differences, in float64
    assert measured or has_no_float32


def test_the_estimate_is_tight_enough_to_be_of_use():
    rng = np.random.default_rng(0)
    gram = kernels.Gaussian(0.1).evaluator(rng.normal(size=(N, 10)))
    values, errors = gram.float32_product(EVERYTHING, EVERYTHING, np.ones(N))
    assert (errors < 2e-5 * values).all()


@pytest.mark.parametrize("distance", [0, 3, 1e3, 1e25])
def test_the_estimate_holds_for_new_points_at_any_distance(distance):
    rng = np.random.default_rng(0)
    Z, X, coef = rng.normal(size=(N, 5)), distance + rng.normal(size=(200, 5)), coefficients(rng, N)
    gram = kernels.Gaussian(0.5).evaluator(Z)
    values, errors = gram.at(X).float32_product(np.arange(200), EVERYTHING, coef)
    assert not (abs(values - np.exp(-0.5 * cdist(X, Z, "sqeuclidean")) @ coef) > errors).any()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gamma", [300.0, 3e4], ids=["norms", "differences"])
def test_skipped_cells_are_within_the_estimate(form, gamma):
    rng = np.random.default_rng(0)
    X, rows, cols = rng.random((6500, 2)), rng.permutation(6500)[:700], rng.permutation(6500)[:3000]
    gram = kernels.Gaussian(gamma).evaluator(form(X))
    assert gram._cells is not None
    K = np.exp(-gamma * cdist(X[rows], X[cols], "sqeuclidean"))
    for coef in (*coefficients(rng, 3000).T, 1e9 * (X[cols, 0] < 0.1)):  # the last is far from most rows
        exact = gram.product(rows, cols, coef)
        values, errors = gram.float32_product(rows, cols, coef)
        assert (abs(exact - K @ coef) <= 1e-12 * (K @ abs(coef)) + 2.0**-64 * abs(coef).sum()).all()
        assert (abs(values - exact) <= errors).all()


@pytest.mark.parametrize("kernel", ["usual", "narrow", "cubic"])
@pytest.mark.parametrize("shape", ["normal", "offset", "far clusters", "one large column"])
@pytest.mark.parametrize("d", [2, 100])
def test_rounding_is_the_typical_float64_error_or_more(shape, kernel, d):
    rng, kernel = np.random.default_rng(0), KERNELS[kernel](d)
    X, some = SHAPES[shape](rng.normal(size=(N, d)), rng), EVERYTHING[:60]
    gram, x = kernel.evaluator(X), X[some].astype(np.longdouble)
    if isinstance(kernel, kernels.Gaussian):
        want = np.exp(-kernel.gamma * ((x[:, None] - x) ** 2).sum(axis=-1))
    else:
        want = (kernel.gamma * x @ x.T + 1) ** 3
    lengths = np.sqrt(want.diagonal())
    error = (gram.block(some, some) - want) / np.outer(lengths, lengths)
    assert np.sqrt((error**2).mean(axis=1)).max() <= gram.roundoffs * 2.0**-53


def test_a_sentinel_sends_distances_to_differences():
    X = np.random.default_rng(0).normal(size=(N, 3))
    X[:2] += [0, -1e9, 0]
    gram = kernels.Gaussian(0.2).evaluator(X)
    assert gram.formula.metric == DIRECT and gram.float32_error is None
    K = gram.block(EVERYTHING[:5], EVERYTHING)
    np.testing.assert_allclose(K, np.exp(-0.2 * cdist(X[:5], X, "sqeuclidean")), atol=1e-15)


def test_very_wide_sparse_points_with_features_that_no_centre_has():
    rng = np.random.default_rng(0)
    narrow = rng.normal(size=(90, 40)) * (rng.random((90, 40)) < 0.2)
    narrow[:60, 30:] = 0
    wide = sparse.csr_array(narrow)
    wide = sparse.csr_array((wide.data, wide.indices * 50_000, wide.indptr), (90, 2_000_000))
    gram, want = kernels.Gaussian(0.1).evaluator(wide[:60]), np.exp(-0.1 * cdist(narrow[60:], narrow[:60]) ** 2)
    K = gram.at(wide[60:]).block(np.arange(30), np.arange(60))
    np.testing.assert_allclose([K, gram.at(wide[60:]).to_array()], [want, want], atol=1e-14)


def test_very_wide_sparse_points_with_more_values_than_features():
    X, Z = (sparse.random_array((30, 140_000), density=0.04, format="csr", rng=seed) for seed in (0, 1))
    gram, rows = kernels.Gaussian(1e-4).evaluator(Z).at(X), np.arange(30)
    np.testing.assert_allclose(gram.block(rows, rows), np.exp(-1e-4 * cdist(X.toarray(), Z.toarray(), "sqeuclidean")))
