"""A status is true of the function that `predict` gives, on data whose coefficients cancel to many digits."""

import io
import warnings

import numpy as np
import pytest
from random_cases import LogCosh
from scipy import sparse
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, QuantileRegressor, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures, scale

import mercer
from mercer import SVC, SVR, KernelClassifier, KernelRegressor, KernelRidge, OneClassSVM, kernels


def raw(size, n=200):
    """Two clusters, far apart, in columns of this size."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    y = X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=n)
    X[::2] += 100
    return size * X, y


def reloaded(model):
    file = io.BytesIO()
    mercer.save(model, file)
    return mercer.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("size", [1, 1e2, 1e8])
@pytest.mark.parametrize("n_centers", [None, 20])
@pytest.mark.parametrize(
    ("kernel", "degree"), [("linear", 1), ("linear", 2), (3 * kernels.Linear(), 1), (kernels.Polynomial(2), 2)], ids=str
)
def test_a_null_space_that_holds_the_kernel_gives_least_squares(kernel, degree, n_centers, size):
    X, y = raw(size)
    model = KernelRegressor(kernel=kernel, null_space=degree, n_centers=n_centers).fit(X, y)
    features = PolynomialFeatures(degree).fit_transform(scale(X / size))
    expected = features @ np.linalg.lstsq(features, y)[0]
    assert model.certificate_.status == "optimal"
    np.testing.assert_allclose(reloaded(model).predict(X), expected, atol=1e-6)


def test_it_gives_the_median_regression_with_the_pinball_loss():
    X, y = raw(1e4)
    model, expected = KernelRegressor("pinball", "linear", null_space="linear"), QuantileRegressor(alpha=0)
    np.testing.assert_allclose(model.fit(X, y).predict(X), expected.fit(scale(X), y).predict(scale(X)), atol=1e-5)


@pytest.mark.parametrize("n", [100, 900])
def test_a_far_column_serves_a_linear_model_as_its_intercept(n):
    """The coefficients then all but sum to zero, and what is left of the sum is the column's weight."""
    X, y = raw(0.01, n)
    X, y = np.c_[X, np.full(n, 2e4)], y + 0.1
    model = KernelRidge(tol=1e-3).fit(X, y)
    assert model.certificate_.status == "optimal" and abs(model.dual_coef_.sum()) < 1e-10 * abs(model.dual_coef_).sum()
    for copy in (model, reloaded(model)):
        np.testing.assert_allclose(
            copy.predict(X), Ridge(fit_intercept=False, solver="svd").fit(X, y).predict(X), atol=1e-3
        )


@pytest.mark.parametrize("kind", [SVC, SVR, KernelRegressor])
def test_a_scaled_linear_kernel_measures_from_among_the_points(kind):
    X, y = raw(0.01)
    y = y > 0 if kind is SVC else y
    near, far = (kind(kernel=400 * kernels.Linear(), tol=1e-6).fit(X + offset, y) for offset in (0, 1e6))
    np.testing.assert_allclose(far.function_(X + 1e6), near.function_(X), atol=1e-4)


def test_a_function_that_predict_cannot_reproduce_is_not_optimal():
    X, y = raw(0.01)

    def batch_dependent(A, B):
        return rbf_kernel(A, B, gamma=1 / A.var())

    with pytest.warns(ConvergenceWarning, match="stalled"):
        assert KernelRegressor(kernel=batch_dependent).fit(X[:, :1] * [1, 5], y).certificate_.status == "stalled"
    # The weights meet these columns about the origin, where float64 has no digits left for the tolerance.
    with pytest.warns(ConvergenceWarning, match="stalled"):
        SVC(kernel="linear", tol=1e-6).fit(100 * X + 1e12, y > 0)


def test_each_pair_of_classes_is_audited_on_its_own_outputs():
    X, y = raw(1)
    labels = np.digitize(y, [-1, 0, 1])
    model = KernelClassifier("squared", "linear", null_space="constant", tol=1e-7).fit(X + 1e6, labels)
    assert [part.status for part in model.certificate_.parts] == ["optimal"] * 6
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model.fit(X + 1e11, labels)


@pytest.mark.parametrize("size", [1e4, 1e6, 1e9])
def test_a_least_squares_fit_that_stalls_is_still_of_use(size):
    X, y = raw(size)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = KernelRegressor(kernel="linear").fit(X, y)
    assert model.score(X, y) > LinearRegression().fit(X, y).score(X, y) - 0.01


@pytest.mark.parametrize("size", [1, 1e2, 1e4, 1e6])
def test_a_nearly_straight_loss_has_a_small_gap_and_a_true_one(size):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    y, loss, C = size * (np.sin(X[:, 0]) + 0.3 * rng.normal(size=60)), LogCosh(), 1 / (2 * 60 * 1e-3)
    model = KernelRegressor(loss, lam=1e-3, gamma=0.5).fit(X, y)
    certificate, (values, vectors) = model.certificate_, np.linalg.eigh(rbf_kernel(X, gamma=0.5))
    design = np.c_[vectors * np.sqrt(values.clip(0)), np.ones(60)]

    def objective(x):
        a = np.r_[x[:-1], 0]
        return a @ a / 2 + C * loss.value(y, design @ x).sum(), a + C * loss.derivative(y, design @ x) @ design

    least = minimize(objective, np.r_[np.zeros(60), np.median(y)], jac=True, options={"gtol": 1e-9}).fun
    assert certificate.status == "optimal" and certificate.gap <= 1e-3 * certificate.primal
    assert certificate.dual - certificate.gap_error <= least and certificate.primal <= least * (1 + 1e-6)


def test_a_gaussian_interpolant_that_float64_cannot_hold_is_not_optimal():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(80, 1)), rng.normal(size=80)
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = KernelRidge(0, kernel="rbf", fit_intercept=True).fit(X, y)
    assert model.score(X, y) > 0


@pytest.mark.parametrize("kernel", ["linear", "poly", "laplacian"])
def test_with_no_penalty_a_weight_is_still_a_number_of_copies(kernel):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=(20, 2)).repeat(2, axis=0), rng.normal(size=40), rng.integers(1, 4, 40)
    weighted = KernelRidge(0, kernel=kernel).fit(X, y, weights)
    copied = KernelRidge(0, kernel=kernel).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.predict(X), copied.predict(X), atol=1e-8)


def test_with_no_penalty_a_column_that_float64_loses_is_noticed():
    X, y = raw(1)
    with pytest.warns(ConvergenceWarning, match="stalled"):
        KernelRidge(0, fit_intercept=True).fit(X * [1e-6, 1, 1e6], y)


@pytest.mark.parametrize("nu", [0.01, 0.05, 0.3])
@pytest.mark.parametrize(("kernel", "n"), [("rbf", 300), ("rbf", 1500), ("laplacian", 900), ("poly", 300)])
def test_nu_bounds_the_share_of_outliers_when_rows_repeat(kernel, n, nu):
    rng = np.random.default_rng(n)
    X = rng.exponential(size=(n, 4)).round(2) - (kernel == "poly")
    X[: n // 3], weights = X.min(axis=0), rng.integers(0, 4, n)
    model = OneClassSVM(nu=nu, kernel=kernel).fit(X, sample_weight=weights)
    for rows in (X, sparse.csr_array(X), X.astype(np.float32))[: 2 if kernel == "poly" else 3]:
        assert np.average(reloaded(model).predict(rows) < 0, weights=weights) <= nu


def test_a_large_offset_does_not_hide_the_outliers():
    X = np.random.default_rng(0).normal(size=(100, 2)) + 3e5
    model = OneClassSVM(nu=0.01, kernel="linear", tol=0.1).fit(X)
    lowest = X[model.function_(X).argmin()]
    np.testing.assert_allclose(model.decision_function([lowest - 1e-5]), model.function_([lowest - 1e-5]))
    assert model.predict([lowest - 1e-5]) == -1


@pytest.mark.parametrize("n_centers", [None, 10])
@pytest.mark.parametrize("loss", ["squared", "pinball"])
def test_a_null_space_of_raw_timestamps_gives_the_fit_of_centred_ones(loss, n_centers):
    X, y = raw(1)
    X[::2] -= 100
    near, far = (
        KernelRegressor(
            loss, lam=0.1, null_space=lambda X, at=at: np.c_[np.ones(len(X)), X[:, 0] + at], n_centers=n_centers
        )
        for at in (0, 1e8)
    )
    np.testing.assert_allclose(far.fit(X, y).predict(X), near.fit(X, y).predict(X), atol=1e-3)


@pytest.mark.parametrize("n_centers", [None, 5])
def test_a_polynomial_that_far_rows_make_faint_is_used_or_owned_up_to(n_centers):
    X = np.random.default_rng(0).normal(size=(70, 1))
    y = abs(X[:, 0] + 1) > 0.3  # a parabola separates the classes, at no cost
    X[np.flatnonzero(y)[:3]] = -9999
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        certificate = KernelClassifier(lam=0.01, null_space=2, n_centers=n_centers).fit(X, y).certificate_
    assert certificate.status != "optimal" or certificate.primal < 1e-3


def test_classes_that_the_null_space_separates_leave_a_fit_on_centres_of_a_sane_size():
    X = np.random.default_rng(0).normal(size=(80, 2))
    model = KernelClassifier("squared_hinge", lam=1e-9, null_space="linear", n_centers=5).fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) == 1 and abs(model.decision_function(X)).max() < 1e6


def test_an_indefinite_kernel_under_which_a_fit_diverges_is_named():
    rng = np.random.default_rng(0)
    model = KernelClassifier("squared_hinge", "sigmoid", 1e-10, None, gamma=2.0, coef0=1.0)
    with pytest.raises(ValueError, match="diverges"):
        model.fit(rng.normal(size=(80, 1)), rng.integers(2, size=80))


def test_a_hard_margin_that_only_float64_misses_is_not_called_impossible():
    rng = np.random.default_rng(0)
    with pytest.raises(mercer.NotSeparableError, match=r"was not found.*float64's precision"):
        SVC(C=np.inf, gamma=0.1).fit(rng.uniform(size=(100, 1)), rng.integers(2, size=100))
