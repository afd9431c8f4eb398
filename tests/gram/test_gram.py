"""One contract for every kind of Gram."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel, sigmoid_kernel

from mercer import kernels
from mercer.gram.fused import FusedGram, LinearGram
from mercer.gram.stored import CachedGram, StoredGram
from mercer.kernels.given import BlockFunction, Precomputed

N = 600
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 12)) * (RNG.random((N, 12)) < 0.3)
GAUSSIAN = rbf_kernel(X, gamma=0.2)
CALLABLE = BlockFunction(lambda A, B: rbf_kernel(A, B, gamma=0.2))
KINDS = {  # kernel, points, budget, the kind expected, its matrix
    "dense": (kernels.Gaussian(0.2), X, 1e8, FusedGram, GAUSSIAN),
    "sparse": (kernels.Gaussian(0.2), sparse.csr_array(X), 1e8, FusedGram, GAUSSIAN),
    "polynomial": (kernels.Polynomial(3, 0.2, 1.0), X, 1e8, FusedGram, polynomial_kernel(X, None, 3, 0.2, 1)),
    "sigmoid": (kernels.Sigmoid(0.2, 0.5), X, 1e8, FusedGram, sigmoid_kernel(X, None, 0.2, 0.5)),
    "linear": (kernels.Linear(), X, 1e8, LinearGram, linear_kernel(X)),
    "sparse linear": (kernels.Linear(), sparse.csr_array(X), 1e8, LinearGram, linear_kernel(X)),
    "scaled": (2.5 * kernels.Gaussian(0.2), X, 1e8, FusedGram, 2.5 * GAUSSIAN),
    "shifted": (3 * (kernels.Gaussian(0.2) + 0.5), X, 1e8, FusedGram, 3 * GAUSSIAN + 1.5),
    "some columns": (kernels.Gaussian(0.2).on(range(5)), X, 1e8, FusedGram, rbf_kernel(X[:, :5], gamma=0.2)),
    "scaled linear": (2 * kernels.Linear().on([1, 2]) + 1, X, 1e8, LinearGram, 2 * linear_kernel(X[:, 1:3]) + 1),
    "small": (kernels.Gaussian(0.2), X[:50], 1e8, StoredGram, GAUSSIAN[:50, :50]),
    "precomputed": (Precomputed(), GAUSSIAN, 1e8, StoredGram, GAUSSIAN),
    "fortran": (Precomputed(), np.asfortranarray(GAUSSIAN), 1e8, StoredGram, GAUSSIAN),
    "callable": (CALLABLE, X, 1e8, CachedGram, GAUSSIAN),
    "callable, some rows": (CALLABLE, X, 8 * N * 70, CachedGram, GAUSSIAN),
    "callable, no room": (CALLABLE, X, 1, CachedGram, GAUSSIAN),
}


def exercise(made, K, seed):
    rng = np.random.default_rng(seed)
    for height, width in [(len(K), 9), (5, 130), (200, 1), (0, 3), (3, 0)]:
        rows, cols, coef = rng.integers(0, len(K), height), rng.integers(0, len(K), width), rng.normal(size=width)
        want = K[np.ix_(rows, cols)]
        np.testing.assert_allclose(made.block(rows, cols), want, atol=1e-11)
        np.testing.assert_allclose(made.product(rows, cols, coef), want @ coef, atol=1e-11)
        values, errors = made.float32_product(rows, cols, coef)
        assert (abs(values - want @ coef) <= errors + 1e-11).all()


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_gives_the_matrix_to_several_threads_at_once(name):
    kernel, points, budget, kind, K = KINDS[name]
    made = kernel.training_gram(points, budget)
    assert type(made) is kind and made.size == len(K)
    assert made.memory <= max(budget, 8 * N)
    assert made.looks_definite(np.arange(len(K)), centered=True) == (name != "sigmoid")
    np.testing.assert_allclose(made.diag(), K.diagonal(), atol=1e-11)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda seed: exercise(made, K, seed), range(3)))


def test_a_cache_with_room_computes_no_value_twice():
    made, everything = CALLABLE.training_gram(X, 1e8), np.arange(N)
    for rows in [*np.split(everything, 20), everything]:
        made.product(everything, rows, np.ones(len(rows)))
    assert made.evaluations == (N * N + 20 * 30 * 30) // 2  # one triangle, with whole blocks on the diagonal


def test_the_linear_kernel_can_measure_from_another_origin():
    origin = np.full(12, 1e8)
    exercise(LinearGram(X.round() + origin, origin), linear_kernel(X.round()), 0)


def test_wide_sparse_points_are_never_made_dense():
    wide = sparse.random_array((2000, 100_000), density=1e-4, format="csr", rng=0)  # 1.6 GB if dense
    rows = np.arange(2000)
    for kernel in (kernels.Gaussian(1.0), kernels.Linear()):
        kernel.training_gram(wide, 1e6).product(rows, rows, np.ones(2000))  # compiling would count too
        tracemalloc.start()
        kernel.training_gram(wide, 1e6).product(rows, rows, np.ones(2000))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20e6


def test_an_asymmetric_matrix_is_averaged_with_a_warning():
    with pytest.warns(UserWarning, match="not symmetric"):
        made = Precomputed().training_gram(np.array([[2.0, 1], [0, 2]]), 1e8)
    assert made.block(np.arange(2), np.arange(2)).tolist() == [[2, 0.5], [0.5, 2]]


def test_definiteness_can_be_conditional():
    made, rows = Precomputed().training_gram(-abs(X[:40, :1] - X[:40, 0]), 1e8), np.arange(40)
    assert made.looks_definite(rows, centered=True) and not made.looks_definite(rows, centered=False)
