"""KernelRidge against scikit-learn's, and against the closed form."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import PAIRWISE_KERNEL_FUNCTIONS, rbf_kernel

from mercer import KernelRegressor, KernelRidge

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def sample(n, outputs=(), width=3):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 3, (n, width))
    return X, np.sin(X @ rng.normal(size=(width, *outputs))) + 0.2 * rng.normal(size=(n, *outputs)) + 1


def assert_same(X, y, weights=None, ours=(), **parameters):
    model = KernelRidge(**parameters, **dict(ours)).fit(X, y, weights)
    theirs = kernel_ridge.KernelRidge(**parameters).fit(X, y, weights)
    assert model.dual_coef_.shape == theirs.dual_coef_.shape
    np.testing.assert_allclose(model.dual_coef_, theirs.dual_coef_, atol=1e-6 * abs(theirs.dual_coef_).max())
    np.testing.assert_allclose(model.predict(1.1 * X[:200]), theirs.predict(1.1 * X[:200]), atol=1e-6, strict=True)
    return model


@pytest.mark.filterwarnings("ignore::UserWarning")  # both libraries say that two of these kernels are indefinite
@pytest.mark.parametrize("kernel", PAIRWISE_KERNEL_FUNCTIONS)
@pytest.mark.parametrize("n", [50, 800])
def test_every_named_kernel_matches_scikit_learn(kernel, n):
    assert_same(*sample(n), kernel=kernel, gamma=1.0 if kernel == "chi2" else None, alpha=0.3)


@pytest.mark.parametrize("alpha", [0.5, [0.5, 2.0, 0.5]])
@pytest.mark.parametrize("n", [50, 1500])
def test_several_outputs_with_weights(alpha, n):
    X, y = sample(n, (3,))
    model = assert_same(X, y, np.linspace(0.1, 3, n), kernel="rbf", alpha=alpha)
    assert [part.status for part in model.certificate_.parts] == ["optimal"] * 3
    alone = KernelRidge(np.broadcast_to(alpha, 3)[1], kernel="rbf").fit(X, y[:, 1], np.linspace(0.1, 3, n))
    np.testing.assert_allclose(model.predict(X[:5], return_std=True)[1][:, 1], alone.predict(X[:5], True)[1], rtol=1e-5)


def test_a_column_of_targets_keeps_its_shape():
    assert_same(*sample(30, (1,)), kernel="rbf")


def test_functions_fractional_degrees_sparse_and_precomputed_input():
    X, y = sample(40)
    assert_same(X, y, kernel=lambda a, b, power: (1 + a @ b) ** power, kernel_params={"power": 2})
    assert_same(sparse.csr_array(X), y, kernel="rbf")
    assert_same(rbf_kernel(X), y, kernel="precomputed")
    with pytest.warns(UserWarning, match="definite"):
        assert_same(X, y, kernel="poly", degree=1.5)


@pytest.mark.parametrize(("gamma", "cache_size"), [(0.3, None), (0.3, 1), (8.0, None), (8.0, 4)])
def test_conjugate_gradients_reach_the_direct_solution_within_any_budget(gamma, cache_size):
    assert_same(*sample(2000, width=4), ours={"cache_size": cache_size}, kernel="rbf", gamma=gamma, alpha=0.05)


@pytest.mark.parametrize("n", [50, 3000])
def test_the_intercept_is_not_penalised(n):
    X, y = sample(n)
    X, y = X + 1e6, y + 1e4
    model, linear = KernelRidge(2.0, fit_intercept=True).fit(X, y), Ridge(2.0).fit(X, y)
    np.testing.assert_allclose(model.predict(X), linear.predict(X), atol=1e-6, rtol=0)
    np.testing.assert_allclose(model.coef_[0], linear.coef_, atol=1e-7)
    same = KernelRegressor(kernel="linear", lam=2.0 / n).fit(X, y)
    np.testing.assert_allclose(model.predict(X), same.predict(X), atol=1e-5, rtol=0)


def test_no_penalty_interpolates_or_gives_least_squares():
    X, y = sample(30)
    np.testing.assert_allclose(KernelRidge(0, kernel="laplacian").fit(X, y).predict(X), y, atol=1e-9)
    design = np.c_[X, np.ones(30)]
    fitted = KernelRidge(0, fit_intercept=True).fit(X, y).predict(X)
    np.testing.assert_allclose(fitted, design @ np.linalg.lstsq(design, y)[0], atol=1e-9)


@pytest.mark.parametrize("scale", [0.0, 1e-30, 1e30])
@pytest.mark.parametrize("n", [50, 1200])
def test_the_targets_scale_does_not_matter(scale, n):
    X, y = sample(n)
    expected = scale * KernelRidge(kernel="rbf").fit(X, y).predict(X)
    np.testing.assert_allclose(KernelRidge(kernel="rbf").fit(X, scale * y).predict(X), expected, atol=1e-6 * scale)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KernelRidge(-1), "'alpha' parameter"),
        (KernelRidge([1, 2]), "2 values"),
        (KernelRidge(kernel="rbf", kernel_params={"gamma": 1}), "would be ignored"),
        (KernelRidge(0, cache_size=1), "whole Gram"),
    ],
)
def test_bad_choices_name_the_cause(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*sample(1100))


def test_standard_errors_that_would_not_fit_in_memory_are_refused():
    X, y = sample(1100)
    with pytest.raises(ValueError, match="Set cache_size"):
        KernelRidge(cache_size=1).fit(X, y).predict(X, return_std=True)
