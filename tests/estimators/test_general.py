"""KernelClassifier and KernelRegressor against independent solvers."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pytest
from oracles import CONVEX, minimum
from random_cases import LogCosh
from scipy import sparse
from scipy.interpolate import RBFInterpolator, make_smoothing_spline
from scipy.optimize import minimize
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import SVC, SVR, KernelClassifier, KernelRegressor, KernelRidge, OneClassSVM, kernels, losses

pytestmark = pytest.mark.filterwarnings("error")


def repeated(X):
    return np.c_[np.sin(X[:, 0]), X[:, 1], 3 * X[:, 1], np.zeros(len(X))]


NULL_SPACES = {
    None: lambda X: X[:, :0],
    "constant": lambda X: np.ones((len(X), 1)),
    "linear": PolynomialFeatures(1).fit_transform,
    2: PolynomialFeatures(2).fit_transform,
    repeated: repeated,
}


def sample(loss, n, seed=0):
    """An estimator class, points, targets and weights that suit a loss."""
    rng = np.random.default_rng(seed)
    X, weights = rng.uniform(-2, 2, (n, 2)), rng.integers(0, 4, n).astype(float)
    signal = np.sin(2 * X[:, 0]) + X[:, 1] / 2
    if loss.task == "classification":
        return KernelClassifier, X, np.sign(signal + 0.8 * rng.normal(size=n)), weights
    y = rng.poisson(np.exp(signal)) if isinstance(loss, losses.Poisson) else signal + 0.4 * rng.normal(size=n)
    y = np.exp(y) if isinstance(loss, losses.Gamma) else y
    return KernelRegressor, X, y.astype(float), weights


def objective(model, X, y, weights):
    """In the C form, from the model's public parts."""
    C = 1 / (2 * weights.sum() * model.lam_)
    return model.function_.norm() ** 2 / 2 + C * weights @ model.loss_.value(y, model.function_(X))


def assert_optimal(loss, null_space, n, kernel, lam=1e-3):
    estimator, X, y, weights = sample(loss, n)
    model = estimator(loss, kernel, lam, null_space, tol=1e-8).fit(X, y, weights)
    prices = weights / (2 * weights.sum() * lam)
    T = NULL_SPACES["linear" if null_space == "auto" else null_space](X)
    best, _ = minimum(kernel(X), T, lambda f: prices @ CONVEX[loss](y, f))
    assert model.certificate_.status == "optimal"
    for value in (objective(model, X, y, weights), model.certificate_.primal, model.certificate_.dual):
        assert value == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("null_space", NULL_SPACES)
@pytest.mark.parametrize("loss", CONVEX, ids=repr)
def test_every_convex_loss_and_null_space_matches_cvxpy(loss, null_space):
    assert_optimal(loss, null_space, 70, kernels.Gaussian(0.7))


@pytest.mark.parametrize("null_space", [None, "linear"])
@pytest.mark.parametrize("loss", CONVEX, ids=repr)
def test_the_large_solvers_match_cvxpy(loss, null_space):
    assert_optimal(loss, null_space, 1100, kernels.Polynomial(4, 0.3, 1.0))


@pytest.mark.parametrize("loss", CONVEX, ids=repr)
def test_a_kernel_that_needs_its_null_space_matches_cvxpy(loss):
    assert_optimal(loss, "auto", 70, kernels.ThinPlate(), lam=1e-4)


@pytest.mark.parametrize("null_space", ["constant", "linear"])
@pytest.mark.parametrize("loss", CONVEX, ids=repr)
def test_a_loose_certificate_still_brackets_the_optimum(loss, null_space):
    estimator, X, y, weights = sample(loss, 1500)
    loose, tight = (
        estimator(loss, lam=1e-4, null_space=null_space, tol=tol).fit(X, y, weights) for tol in (0.03, 1e-8)
    )
    certificate, best = loose.certificate_, tight.certificate_.primal
    assert (
        certificate.dual - certificate.gap_error
        <= best
        <= certificate.primal + certificate.gap_error + 1e-7 * abs(best)
    )
    assert certificate.primal == pytest.approx(objective(loose, X, y, weights), abs=certificate.gap_error + 1e-6)


def test_the_svms_are_special_cases():
    X, y = load_iris(return_X_y=True)
    ours = KernelClassifier(lam=1e-3, class_weight={0: 2}, decision_function_shape="ovo").fit(X, y)
    svm = SVC(C=1 / (2 * len(y) * 1e-3), class_weight={0: 2}, decision_function_shape="ovo").fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), svm.decision_function(X), atol=1e-9)
    ours = KernelRegressor("epsilon_insensitive").fit(X, y)
    assert ours.lam_ == pytest.approx(1 / 300)
    np.testing.assert_allclose(ours.predict(X), SVR().fit(X, y).predict(X), atol=1e-9)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_a_polynomial_kernel_is_linear_on_its_feature_map(loss):
    _, X, y, _ = sample(losses.Hinge(), 80)
    kernel = kernels.Polynomial(2, 1.0, 1.0)
    lifted = KernelClassifier(loss, "linear").fit(kernel.feature_map(X), y).decision_function(kernel.feature_map(X))
    np.testing.assert_allclose(KernelClassifier(loss, kernel).fit(X, y).decision_function(X), lifted, atol=1e-8)


@pytest.mark.parametrize(("n", "scale"), [(90, 60.0), (90, 1e-3), (1200, 1e4)])
def test_the_cubic_spline_is_scipys(n, scale):
    rng = np.random.default_rng(0)
    x, counts = 5 * scale + scale * np.sort(rng.choice(4 * n, n, replace=False)) / (4 * n), rng.integers(1, 4, n)
    y, lam = np.sin(9 * x / scale) + 0.3 * rng.normal(size=n), 1e-6 * scale**3
    model = KernelRegressor(kernel=kernels.CubicSpline(), lam=lam).fit(
        np.repeat(x, counts)[:, None], np.repeat(y, counts)
    )
    spline, grid = make_smoothing_spline(x, y, counts, counts.sum() * lam), np.linspace(x[0], x[-1], 50)
    np.testing.assert_allclose(model.predict(grid[:, None]), spline(grid), atol=1e-5)
    assert model.predict([[x[-1] + scale]])[0] == pytest.approx(spline(x[-1]) + scale * spline(x[-1], 1), abs=1e-4)


@pytest.mark.parametrize("n", [60, 1500])
def test_the_thin_plate_spline_is_scipys(n):
    _, X, y, _ = sample(losses.Squared(), n)
    model = KernelRegressor(kernel=kernels.ThinPlate(), lam=1e-4, tol=1e-5).fit(X, y)
    expected = RBFInterpolator(X, y, smoothing=8 * np.pi * n * 1e-4)(1.5 * X)
    np.testing.assert_allclose(model.predict(1.5 * X), expected, atol=1e-6)


@pytest.mark.parametrize("kernel", [kernels.Gaussian(0.7), kernels.ThinPlate(), kernels.Linear()], ids=repr)
def test_standard_errors_and_degrees_of_freedom_come_from_the_bordered_system(kernel):
    _, X, y, weights = sample(losses.Squared(), 60)
    null_space = "constant" if kernel == kernels.Linear() else "linear"
    model, Z = KernelRegressor("squared", kernel, 1e-3, null_space).fit(X, y, weights), 1.3 * X[:9]
    X, y = np.repeat(X, weights.astype(int), axis=0), np.repeat(y, weights.astype(int))
    n, T, t = len(y), NULL_SPACES[null_space](X), NULL_SPACES[null_space](Z)
    inverse = np.linalg.inv(np.block([[kernel(X) + n * 1e-3 * np.eye(n), T], [T.T, np.zeros((T.shape[1],) * 2)]]))
    A, v = np.c_[kernel(X), T] @ inverse[:, :n], np.c_[kernel(Z, X), t]
    noise = ((y - A @ y) ** 2).sum() / (n - A.trace())
    assert model.df_ == pytest.approx(A.trace()) and model.sigma_**2 == pytest.approx(noise)
    np.testing.assert_allclose(model.predict(X, return_std=True)[1] ** 2, noise * A.diagonal(), rtol=1e-7)
    expected = noise / (n * 1e-3) * (kernel.diag(Z) - ((v @ inverse) * v).sum(axis=1))
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(model)).predict(Z, return_std=True)[1] ** 2, expected, rtol=1e-7
    )
    assert model.set_params(lam=1.0).fit(X, y).df_ < A.trace()


@pytest.mark.parametrize(("n", "C"), [(150, 1.0), (150, 1e3), (1600, 10.0)])
def test_softmax_is_multinomial_logistic_regression(n, C):
    X, y = make_blobs(n, 3, centers=4, cluster_std=4.0, random_state=0)
    model = KernelClassifier("logistic", "linear", 1 / (2 * n * C), tol=1e-7).fit(X, y)
    expected = LogisticRegression(C=C, tol=1e-12, solver="newton-cg", max_iter=1000).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    np.testing.assert_allclose(model.decision_function(X).sum(axis=1), 0, atol=1e-6)
    assert ((model.margins(X, y) > 0) == (model.predict(X) == y)).all()


@pytest.mark.parametrize("null_space", [None, "constant", "linear"])
@pytest.mark.parametrize(("loss", "n"), [("hinge", 60), ("hinge", 300), ("logistic", 60)])
def test_joint_fits_match_cvxpy(loss, n, null_space):
    X, y = make_blobs(n, centers=3, cluster_std=1.5, random_state=0)
    gamma, lam, own = 0.5 if n < 100 else 0.02, 1e-3, np.eye(3)[y]
    model = KernelClassifier(loss, "rbf", lam, null_space, gamma=gamma, multi_class="joint", tol=1e-8).fit(X, y)
    costs = {
        "hinge": lambda f: cp.sum(cp.multiply(1 - own, cp.pos(f + 0.5))) / (n * lam),
        "logistic": lambda f: (cp.sum(cp.log_sum_exp(f, axis=1)) - cp.sum(cp.multiply(own, f))) / (2 * n * lam),
    }
    best, _ = minimum(rbf_kernel(X, gamma=gamma), NULL_SPACES[null_space](X), costs[loss], outputs=3)
    ours = (model.function_.norm() ** 2).sum() / 2 + costs[loss](model.decision_function(X)).value
    for value in (ours, model.certificate_.primal, model.certificate_.dual):
        assert value == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("seed", range(1, 4))
def test_a_null_space_does_not_keep_a_large_problem_from_a_tight_tolerance(seed):
    model = KernelClassifier("hinge", "rbf", 1e-3, "linear", gamma=0.02, multi_class="joint", tol=1e-8)
    assert model.fit(*make_blobs(300, cluster_std=1.5, random_state=seed)).certificate_.status == "optimal"


@pytest.mark.parametrize("multi_class", ["ovo", "joint"])
@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared"])
def test_a_class_of_no_weight_is_as_good_as_absent(loss, multi_class):
    X, y = make_blobs(120, centers=4, cluster_std=2.0, random_state=0)
    model = KernelClassifier(loss, gamma=0.3, multi_class=multi_class)
    weighted = model.fit(X, y, y != 1).predict(X)
    assert (weighted == model.fit(X[y != 1], y[y != 1]).predict(X)).all()


class Cauchy(losses.Loss):
    def value(self, y, f):
        return np.log1p((y - f) ** 2)

    def derivative(self, y, f):
        return 2 * (f - y) / (1 + (y - f) ** 2)


class Absolute(losses.Loss):
    def dual_terms(self, y):
        return losses.DualTerms(y, -1, 1)


@pytest.mark.parametrize("n", [60, 1200])
@pytest.mark.parametrize("scale", [1.0, 300.0])
@pytest.mark.parametrize("loss", [LogCosh(), Cauchy(), losses.Tukey(2.0)], ids=repr)
def test_a_smooth_loss_ends_where_its_gradient_vanishes(loss, scale, n):
    _, X, y, _ = sample(loss, n)
    y = scale * (y + 5)
    model = KernelRegressor(loss, gamma=0.7, lam=1e-3 / scale, tol=1e-7).fit(X, y)
    c = np.zeros(n)
    c[model.support_] = model.function_.coef
    np.testing.assert_allclose(2 * n * model.lam_ * c, -loss.derivative(y, model.predict(X)), atol=1e-6)
    assert abs(c.sum()) <= 1e-9 * abs(c).sum()
    assert model.certificate_.status == ("optimal" if loss.convex else "stationary")
    assert loss.convex or model.certificate_.dual == -np.inf


def test_a_users_convex_loss_reaches_scipys_minimum():
    _, X, y, _ = sample(LogCosh(), 40)
    model, design = KernelRegressor(LogCosh(), "linear").fit(X, y), np.c_[X, np.ones(40)]
    best = minimize(lambda w: w[:2] @ w[:2] / 2 + LogCosh().value(y, design @ w).sum(), np.zeros(3))
    assert model.certificate_.dual == pytest.approx(best.fun, rel=1e-9)


def test_a_users_dual_terms_give_an_exact_fit():
    _, X, y, _ = sample(Absolute(), 80)
    model = KernelRegressor(Absolute(), lam=2e-3).fit(X, y)
    assert model.certificate_.status == "optimal"
    np.testing.assert_allclose(model.predict(X), KernelRegressor("pinball", lam=1e-3).fit(X, y).predict(X), atol=1e-9)


@pytest.mark.parametrize("n", [200, 1500])
def test_non_convex_losses_ignore_gross_errors(n):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (n, 2))
    wrong, ones = (rng.random(n) < 0.3) & (X[:, 0] > 1), np.ones(n)
    y = np.where(wrong, -1, np.sign(X[:, 0]))
    ramp, hinge = (KernelClassifier(loss, "linear").fit(X, y) for loss in ("ramp", "hinge"))
    assert ramp.certificate_.status == "stationary"
    assert ramp.certificate_.primal == pytest.approx(objective(ramp, X, y, ones), rel=1e-6)
    assert ramp.certificate_.primal < hinge.function_.norm() ** 2 / 2 + losses.Ramp().value(y, hinge.function_(X)).sum()
    assert not wrong[ramp.support_].any()
    y = X[:, 0] + 0.1 * rng.normal(size=n) + 50 * wrong
    assert abs(KernelRegressor(losses.Tukey(0.5), "linear").fit(X, y).predict(X) - X[:, 0]).max() < 0.1


@pytest.mark.parametrize("n", [50, 1200])
@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
def test_a_fit_that_stops_short_says_so_and_resumes(loss, n):
    _, X, y, _ = sample(losses.Poisson(), n)
    model = KernelRegressor(loss, lam=1e-5, null_space="linear", max_iter=0, warm_start=True, tol=1e-6)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert np.isfinite(model.fit(X, y).predict(X)).all()
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_iter=-1, max_time=1e-9).fit(X, y)
    first = model.set_params(max_time=None).fit(X, y).n_iter_
    assert model.fit(X, y).n_iter_ <= first
    np.testing.assert_allclose(
        model.predict(X), KernelRegressor(loss, "rbf", 1e-5, "linear").fit(X, y).predict(X), atol=0.03
    )


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_an_indefinite_kernel_ends_with_a_warning(loss):
    _, X, y, _ = sample(losses.Hinge(), 80)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        model = KernelClassifier(loss, "sigmoid", gamma=2.0, coef0=-1.0).fit(X, y)
    assert model.certificate_.status != "optimal"
    assert len(seen) == 1


def test_sparse_points_and_expansions_carry_the_null_space():
    _, X, y, _ = sample(losses.Squared(), 50)
    f = KernelRegressor(gamma=1.0, null_space=2).fit(sparse.csr_array(X), y).function_
    g = KernelRegressor(gamma=1.0, null_space=repeated).fit(X, y).function_
    np.testing.assert_allclose(f(X), KernelRegressor(gamma=1.0, null_space=2).fit(X, y).predict(X), atol=1e-9)
    np.testing.assert_allclose((2 * f - g + f)(X), 3 * f(X) - g(X), atol=1e-9)


def test_a_losss_parameters_can_be_searched():
    _, X, y, _ = sample(losses.Squared(), 60)
    search = GridSearchCV(KernelRegressor(losses.Pinball()), {"loss__tau": [0.02, 0.5]}, cv=2).fit(X, y)
    assert search.best_params_ == {"loss__tau": 0.5}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KernelRegressor("hinge"), "must be one of"),
        (KernelRegressor(losses.Hinge()), "for regression"),
        (KernelRegressor(losses.Huber), "Pass an instance"),
        (KernelRegressor(losses.Pinball(1.5)), "'tau' parameter"),
        (KernelRegressor(losses.Loss()), "must define value"),
        (KernelRegressor("poisson"), "0 or more"),
        (KernelRegressor("gamma"), "above 0"),
        (KernelRegressor(lam=-1), "'lam' parameter"),
        (KernelRegressor(null_space="quadratic"), "'null_space' parameter"),
        (KernelRegressor(null_space=lambda X: X.T), "null_space returned shape"),
        (KernelRegressor(null_space=lambda X: X * np.nan), "NaN"),
        (KernelRegressor(null_space=200), "too many"),
        (KernelRegressor(kernel=kernels.ThinPlate(), null_space="constant"), "null_space='auto'"),
        (KernelRegressor(kernel=kernels.ThinPlate(), null_space=repeated), "null_space='auto'"),
        (KernelRegressor(kernel=kernels.Gaussian(), gamma=2.0), "kernel__gamma"),
        (KernelClassifier("ramp", multi_class="joint"), "Use 'ovo'"),
        (SVC(kernel=kernels.ThinPlate()), "Use KernelClassifier"),
        (OneClassSVM(kernel=kernels.ThinPlate(1)), "needs a null space"),
        (KernelRidge(kernel=kernels.ThinPlate()), "Use KernelRegressor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_choices_name_the_cause(model, message):
    _, X, y, _ = sample(losses.Hinge(), 30)
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_only_the_squared_loss_has_standard_errors_and_only_the_logistic_has_probabilities():
    _, X, y, _ = sample(losses.Hinge(), 30)
    model = KernelRegressor("huber").fit(X, y)
    assert not hasattr(model, "df_")
    with pytest.raises(ValueError, match="squared loss"):
        model.predict(X, return_std=True)
    assert not hasattr(KernelClassifier(), "predict_proba")


@parametrize_with_checks(
    [
        KernelClassifier(),
        KernelClassifier("logistic"),
        KernelClassifier(multi_class="joint"),
        KernelRegressor(),
        KernelRegressor("pinball", null_space="linear"),
        KernelRidge(),
    ]
)
def test_scikit_learns_conventions(estimator, check):
    warnings.simplefilter("ignore")  # the checks set max_iter, and pass odd inputs on purpose
    check(estimator)


@pytest.mark.parametrize("n", [40, 900])
@pytest.mark.parametrize("loss", ["hinge", "ramp", "logistic"])
def test_classes_that_the_null_space_alone_separates(loss, n):
    X, y = make_blobs(n, centers=[[0, 0], [9, 0], [0, 9]], cluster_std=0.7, random_state=0)
    model = KernelClassifier(loss, kernels.ThinPlate(), lam=0.1).fit(X, y)
    assert model.score(X, y) == 1
    assert model.function_.norm().max() < 1e-2


def test_a_huge_kernel_does_not_leave_a_wide_gap():
    _, X, y, _ = sample(losses.Poisson(), 800)
    certificate = KernelRegressor("poisson", kernels.CubicSpline().on([0]), 1e-5).fit(200 * X, y).certificate_
    assert certificate.gap <= 1e-3 * abs(certificate.primal) + certificate.gap_error


def test_the_interval_of_a_straight_line_is_students():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(12, 1)), rng.normal(size=(12, 2))
    model, T = KernelRegressor(kernel="linear", null_space="linear").fit(x, y), np.c_[np.ones(12), x]
    hat = T @ np.linalg.pinv(T)
    sigma = np.linalg.norm(y - hat @ y, axis=0) / np.sqrt(10)
    half = 2.228138852 * sigma * np.sqrt(1 + hat.diagonal())[:, None]
    np.testing.assert_allclose(model.sigma_, sigma)
    np.testing.assert_allclose(model.predict_interval(x, 0.95), [hat @ y - half, hat @ y + half])
    assert not hasattr(KernelRegressor("huber"), "predict_interval")


@pytest.mark.parametrize("n_centers", [None, 30])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_gamma_loss_has_no_unit(unit, n_centers):
    _, X, y, _ = sample(losses.Gamma(), 500)
    first, second = (KernelRegressor("gamma", n_centers=n_centers, tol=1e-6).fit(X, y * each) for each in (1, unit))
    np.testing.assert_allclose(second.predict(X), unit * first.predict(X), rtol=1e-4)
