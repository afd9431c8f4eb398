"""What holds for every kernel. Each case carries a slow, obvious formula for one pair of points."""

import math
import pickle
from typing import Any, NamedTuple

import numpy as np
import pytest
from samples import label
from scipy import sparse
from sklearn.base import clone
from sklearn.gaussian_process import kernels as gp

from mercer import SVC, kernels
from mercer.data.collections import take
from mercer.kernels import Expansion

norm = np.linalg.norm


class Cauchy(kernels.RadialKernel):
    def __init__(self, width=1.0):
        self.width = width

    def profile(self, r):
        return 1 / (1 + (r / self.width) ** 2)


class Intersection(kernels.Kernel):
    def block(self, X, Z):
        X, Z = (M.toarray() if sparse.issparse(M) else M for M in (X, Z))
        return np.minimum(X[:, None], Z[None]).sum(axis=-1)


def numbers(n, width=6):
    """Non-negative and mostly zeros, so that every kernel and both layouts apply. One row is empty; two are equal."""
    rng = np.random.default_rng(n)
    X = rng.uniform(0, 2, (n, width)) * (rng.random((n, width)) < 0.35)
    X[1], X[2] = 0, X[3]
    return X


def words(n):
    rng = np.random.default_rng(n)
    return ["".join(rng.choice(list("acgé"), size)) for size in rng.integers(0, 12, n)]


def ratio(a, b):
    return a / b if b else 0.0


def gaussian(x, z, gamma):
    return math.exp(-gamma * norm(x - z) ** 2)


def matern(length_scale, nu):
    reference = gp.Matern(length_scale, nu=nu)
    return Case(
        kernels.Matern(length_scale, nu), lambda x, z: reference(x[None], z[None])[0, 0] if (x != z).any() else 1.0
    )


def cubic(x, z):
    s, t = x[0] / 2, z[0] / 2
    k2 = lambda u: ((u - 0.5) ** 2 - 1 / 12) / 2  # noqa: E731
    k1 = abs(s - t) - 0.5
    return 8 * (k2(s) * k2(t) - (k1**4 - k1**2 / 2 + 7 / 240) / 24)


def periodic(x, z):
    """The Fourier series of the kernel whose norm is ∫ h″² over a period of 0.7."""
    frequencies = 2 * math.pi / 0.7 * np.arange(1, 20_000)
    return 2 / 0.7 * np.cos(frequencies * (x[0] - z[0])) @ frequencies**-4


def plate(x, z):
    r = norm(x - z)
    return r * r * math.log(r) / (8 * math.pi) if r else 0.0


def matches(a, b, k=2):
    return sum(a[i : i + k] == b[j : j + k] for i in range(len(a) - k + 1) for j in range(len(b) - k + 1))


def shared_letters(a, b):
    return len(set(a) & set(b))


def letter_counts(word):
    return [word.count(letter) for letter in "ac"]


def warped(x):
    return np.r_[x[0], math.sqrt(12) * np.interp(x[1], [0.5, 1, 1.5], [0, 0.25, 0.25 + 3 * 0.75]), x[2:]]


def doubled(X):
    return 2 * X


class Case(NamedTuple):
    kernel: kernels.Kernel
    pair: Any
    points: Any = numbers


CASES = [
    Case(kernels.Linear(), np.dot),
    Case(kernels.Polynomial(3, 0.5, 1), lambda x, z: (0.5 * x @ z + 1) ** 3),
    Case(kernels.Polynomial(2, 1, 0), lambda x, z: (x @ z) ** 2),
    Case(kernels.Sigmoid(0.7, -1), lambda x, z: math.tanh(0.7 * x @ z - 1)),
    Case(kernels.Cosine(), lambda x, z: ratio(x @ z, norm(x) * norm(z))),
    Case(kernels.Tanimoto(), lambda x, z: ratio(x @ z, x @ x + z @ z - x @ z)),
    Case(kernels.Gaussian(0.3), lambda x, z: gaussian(x, z, 0.3)),
    Case(kernels.Gaussian(sigma=2), lambda x, z: gaussian(x, z, 1 / 8)),
    Case(kernels.Laplacian(0.4), lambda x, z: math.exp(-0.4 * norm(x - z, 1))),
    Case(kernels.ChiSquared(0.6), lambda x, z: math.exp(-0.6 * sum(map(ratio, (x - z) ** 2, x + z)))),
    *(matern(1.7, nu) for nu in (0.5, 1.5, 2.5, math.inf, 0.8, 1, 4.2)),
    matern([1, 2, 3, 0.5, 1, 4], 1.5),
    Case(kernels.CubicSpline((0, 2)), cubic, lambda n: numbers(n, 1)),
    Case(kernels.ThinPlate(), lambda x, z: norm(x - z) ** 3 / 12, lambda n: numbers(n, 1)),
    Case(kernels.ThinPlate(), plate, lambda n: numbers(n, 2)),
    Case(kernels.ThinPlate(), lambda x, z: -norm(x - z) / (8 * math.pi), lambda n: numbers(n, 3)),
    Case(kernels.ThinPlate(), plate),
    Case(kernels.ThinPlate(1), lambda x, z: -norm(x - z) / 2),
    Case(kernels.ThinPlate(3), lambda x, z: -plate(x, z) * norm(x - z) ** 2 / 16, lambda n: numbers(n, 2)),
    Case(kernels.PeriodicSpline(0.7), periodic, lambda n: numbers(n, 1)),
    Case(kernels.Spectrum(2), matches, words),
    Case(kernels.BlackBox(shared_letters), shared_letters, words),
    Case(kernels.FeatureMap(doubled), lambda x, z: 4 * x @ z),
    Case(kernels.FeatureMap(letter_counts), lambda a, b: np.dot(letter_counts(a), letter_counts(b)), words),
    Case(kernels.PoweredExponential(0.4, 1.3), lambda x, z: math.exp(-0.4 * norm(x - z) ** 1.3)),
    Case(kernels.PoweredExponential(0.4, 2), lambda x, z: gaussian(x, z, 0.4)),
    Case(kernels.PoweredExponential(0.7, 0.3, norm=1), lambda x, z: math.exp(-0.7 * norm(x - z, 1) ** 0.3)),
    Case(
        kernels.Weighted(kernels.Laplacian(0.4), [2, 0, 0.5], [0, 0, 1, 2, 2, 2]),
        lambda x, z: math.exp(-0.4 * abs(x - z) @ [2, 2, 0, 0.5, 0.5, 0.5]),
    ),
    Case(
        kernels.Metric(kernels.Gaussian(0.3).on([0, 1]), [[1, -2]], columns=[4, 0]),
        lambda x, z: gaussian(*(np.array([p[4] - 2 * p[0], p[1]]) for p in (x, z)), 0.3),
    ),
    Case(
        kernels.Warped(kernels.Gaussian(0.3), 2, [1], 0, [[0, math.log(3)]], [[0.5, 1, 1.5]], [[0, 0.25, 1]]),
        lambda x, z: gaussian(warped(x), warped(z), 0.3),
    ),
    Case(Cauchy(2), lambda x, z: 1 / (1 + norm(x - z) ** 2 / 4)),
    Case(Intersection(), lambda x, z: np.minimum(x, z).sum()),
    Case(
        kernels.Gaussian(sigma=2).on([0, 1]) + 0.5 * kernels.Polynomial(2, 1, 1),
        lambda x, z: gaussian(x[:2], z[:2], 1 / 8) + 0.5 * (x @ z + 1) ** 2,
    ),
    Case(kernels.Gaussian(0.3) * kernels.Linear().on(-1), lambda x, z: gaussian(x, z, 0.3) * x[-1] * z[-1]),
    Case((kernels.Linear() + Cauchy()) ** 2, lambda x, z: (x @ z + 1 / (1 + norm(x - z) ** 2)) ** 2),
    Case(2.5 * kernels.Gaussian(0.3).on([0, 2]) + 0.5, lambda x, z: 2.5 * gaussian(x[[0, 2]], z[[0, 2]], 0.3) + 0.5),
    Case(3 * (1 + kernels.Linear()), lambda x, z: 3 + 3 * x @ z),
    Case(2 * kernels.Spectrum(2) + 1, lambda a, b: 2 * matches(a, b) + 1, words),
    Case(kernels.Linear().normalized(), lambda x, z: ratio(x @ z, norm(x) * norm(z))),
    Case(
        kernels.Spectrum(2).normalized() + kernels.BlackBox(shared_letters),
        lambda a, b: ratio(matches(a, b), math.sqrt(matches(a, a) * matches(b, b))) + shared_letters(a, b),
        words,
    ),
    Case(
        kernels.CubicSpline((0, 2)).on(0) + 3 * kernels.ThinPlate().on([1, 2]),
        lambda x, z: cubic(x, z) + 3 * plate(x[1:3], z[1:3]),
    ),
]


def cases(test=lambda case: True):
    return pytest.mark.parametrize("case", list(filter(test, CASES)), ids=lambda case: label(case.kernel))


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-13 * abs(expected).max())


def thfloat32_tiles(kernel, X, Z):
    """The block, by the Gram that fits use; `kernel(X, Z)` goes through NumPy at this size."""
    kernel = kernel.resolve(Z)
    gram = kernel.evaluator(kernel.points(Z)).at(kernel.points(X))
    return gram.block(np.arange(gram.size), np.arange(gram.width))


def test_every_public_kernel_has_a_case():
    def kinds(kernel):
        return {*type(kernel).__mro__}.union(*map(kinds, getattr(kernel, "parts", [])))

    public = {kind for kind in vars(kernels).values() if isinstance(kind, type) and issubclass(kind, kernels.Kernel)}
    assert public <= set().union(*(kinds(case.kernel) for case in CASES))


@cases()
def test_both_paths_give_the_formula(case):
    X, Z = case.points(19), case.points(53)
    expected = np.array([[case.pair(x, z) for z in Z] for x in X], float)
    close(case.kernel(X, Z), expected)
    close(thfloat32_tiles(case.kernel, X, Z), expected)


@cases()
def test_gram_is_symmetric_with_its_diagonal(case):
    X = case.points(40)
    K = case.kernel(X)
    close(K, K.T)
    close(K, case.kernel(X, X))
    close(K, thfloat32_tiles(case.kernel, X, X))
    close(case.kernel.diag(X), K.diagonal())
    assert case.kernel(take(X, slice(0)), X).shape == (0, 40)


@cases(lambda case: not isinstance(case.kernel, kernels.Sigmoid))
def test_is_definite(case):
    assert kernels.check(case.kernel, case.points(60)).passed


@cases(lambda case: case.points is not words)
def test_sparse_equals_dense(case):
    X, Z = case.points(19), case.points(53)
    expected = case.kernel(X, Z)
    for A, B in [(sparse.csr_array(X), sparse.csr_matrix(Z)), (X, sparse.coo_array(Z)), (sparse.csc_array(X), Z)]:
        close(case.kernel(A, B), expected)
        close(thfloat32_tiles(case.kernel, A, B), expected)
    close(case.kernel.diag(sparse.csr_array(Z)), case.kernel.diag(Z))


@cases()
def test_products_equal_the_block_times_the_coefficients(case):
    n = 500  # enough for distances to come from norms, and for dense rows to be compressed
    X, rng = case.points(n), np.random.default_rng(0)
    kernel = case.kernel.resolve(X)
    gram, rows, cols = kernel.evaluator(kernel.points(X)), rng.integers(n, size=37), rng.permutation(n)[:101]
    K = kernel(take(X, rows), take(X, cols))
    for coef in [rng.normal(size=101), rng.normal(size=(101, 2)), sparse.csc_array(np.eye(101, 3))]:
        expected = K @ coef
        close(gram.product(rows, cols, coef), expected)
        values, errors = gram.float32_product(rows, cols, coef)
        assert (abs(values - expected) <= errors + 1e-12 * abs(expected).max()).all()
    out = np.zeros((37, 112), np.float64 if gram.float32_error is None else np.float32)
    gram.fill(rows, cols, out)
    assert abs(out[:, :101] - K).max() <= (gram.float32_error or 1e-12 * abs(K).max())
    through_weights = any(name in repr(kernel) for name in ("Linear()", "Spectrum", "FeatureMap"))
    assert gram.cost > 0 or through_weights


@cases()
def test_survives_copying_and_resolving(case):
    X, before = case.points(20), clone(case.kernel)
    fitted = case.kernel.resolve(X)
    assert case.kernel == before
    assert fitted.resolve(case.points(7)) == fitted
    for copy in [clone(fitted), pickle.loads(pickle.dumps(fitted)), type(fitted)(**fitted.get_params(deep=False))]:
        assert copy == fitted
        np.testing.assert_array_equal(copy(X), fitted(X))


@cases()
def test_reproducing_property(case):
    X = case.points(30)
    h = Expansion(case.kernel, X, np.random.default_rng(0).normal(size=30))
    Z = case.points(9)
    close(np.array([case.kernel.section(z).inner(h) for z in Z]), h(Z))
    close(np.array([h.inner(case.kernel.section(z)) for z in Z]), h(Z))


@pytest.mark.parametrize("n", [60, 450])
@cases(lambda case: case.kernel.null_space_degree < 1 and not isinstance(case.kernel, kernels.Sigmoid))
def test_svc_equals_precomputed(case, n):
    X, Z = case.points(n), case.points(25)
    K = case.kernel(X)
    score = K @ np.random.default_rng(0).normal(size=n)
    y = (score > np.median(score)) ^ (np.arange(n) % 7 == 0)
    model = SVC(kernel=case.kernel, C=0.3, tol=1e-9).fit(X, y)
    reference = SVC(kernel="precomputed", C=0.3, tol=1e-9).fit(K, y)
    assert model.certificate_.status == "optimal"
    assert model.certificate_.dual == pytest.approx(reference.certificate_.dual, rel=1e-9)
    np.testing.assert_allclose(model.decision_function(Z), reference.decision_function(case.kernel(Z, X)), atol=1e-6)
