"""Fits on centres, against exact fits, cvxpy and scikit-learn's Nyström features."""

import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from samples import label
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import mercer
from mercer import KernelClassifier, KernelRegressor, KernelRidge, kernels, losses
from mercer.problems.nystroem.basis import NystroemBasis


def data(n=120, d=3, classes=2, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, d))
    y = np.sin(2 * X[:, 0]) + X[:, -1] ** 2 / 2 + 0.3 * random.normal(size=n)
    return X, y, np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)


def features(model, X):
    """Nyström's features on the model's centres, by scikit-learn."""
    centers = model.function_.centers
    return Nystroem(gamma=model.kernel_.gamma, n_components=len(centers)).fit(centers).transform(X)


def assert_equals_exact(exact, X, y, weights=None):
    restricted = clone(exact).set_params(n_centers=len(y)).fit(X, y, weights)
    exact.set_params(tol=1e-9).fit(X, y, weights)
    assert restricted.certificate_.status == "optimal"
    np.testing.assert_allclose(restricted.function_(X), exact.function_(X), atol=2e-5)
    return restricted, exact


@pytest.mark.parametrize(
    "loss", ["squared", "epsilon_insensitive", losses.Pinball(0.8), "expectile", "huber", "poisson"]
)
def test_with_every_row_a_centre_a_regression_is_the_exact_one(loss):
    X, y, _ = data()
    weights = np.random.default_rng(1).uniform(size=len(y)) * (np.arange(len(y)) % 7 > 0)
    restricted, exact = assert_equals_exact(KernelRegressor(loss, lam=1e-3), X, abs(y), weights)
    assert restricted.certificate_.primal == pytest.approx(exact.certificate_.primal, rel=1e-7)


@pytest.mark.parametrize(
    ("loss", "classes", "multi_class"),
    [(loss, k, "ovo") for loss in ("hinge", "squared_hinge", "logistic", "squared") for k in (2, 3)]
    + [(loss, 3, "joint") for loss in ("hinge", "logistic", "squared")],
)
def test_with_every_row_a_centre_a_classifier_is_the_exact_one(loss, classes, multi_class):
    X, _, labels = data(classes=classes)
    model = KernelClassifier(loss, lam=1e-3, multi_class=multi_class, class_weight={0: 2})
    assert_equals_exact(model, X, labels)


@pytest.mark.parametrize(
    "model",
    [
        KernelRegressor(kernel=kernels.ThinPlate(), lam=1e-3),
        KernelRegressor("pinball", kernel=kernels.CubicSpline().on([0]), lam=1e-4),
        KernelRegressor(null_space="linear"),
        KernelRegressor("huber", null_space=None),
        KernelRegressor(kernel="linear"),
        KernelRegressor(kernel="poly", null_space=np.cos),
        KernelRegressor(kernel=rbf_kernel),
    ],
    ids=label,
)
def test_any_kernel_and_null_space_give_the_exact_fit(model):
    assert_equals_exact(model, *data(d=2)[:2])


def test_outputs_may_each_have_their_own_alpha():
    X, y, _ = data()
    assert_equals_exact(KernelRidge([0.1, 2, 0.1], kernel="rbf"), X, np.c_[y, -y, X[:, 0]])
    assert KernelRidge(n_centers=5).fit(X, y[:, None]).predict(X).shape == (len(y), 1)


@pytest.mark.parametrize("multi_class", ["ovo", "joint"])
def test_a_class_of_no_weight_always_loses(multi_class):
    X, _, labels = data(classes=4)
    assert_equals_exact(KernelClassifier("logistic", multi_class=multi_class), X, labels, 1.0 * (labels != 1))


def test_strings_can_be_centres():
    words = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abc"), (40, 9))]
    model = KernelRegressor(kernel=kernels.BlackBox(lambda a, b: 1.5 ** sum(map(str.__eq__, a, b))))
    assert_equals_exact(model, words, [word.count("ab") for word in words])


@pytest.mark.parametrize("tol", [1e-1, 1e-3])
def test_the_certificate_brackets_the_restricted_optimum(tol):
    X, _, labels = data(6000)
    model = KernelClassifier(n_centers=40, gamma=1, tol=tol).fit(X, labels)
    a, b = cp.Variable(40), cp.Variable()
    hinge = cp.sum(cp.pos(1 - cp.multiply(2 * labels - 1, features(model, X) @ a + b)))
    best, certificate = cp.Problem(cp.Minimize(cp.sum_squares(a) / 2 + hinge)).solve(cp.CLARABEL), model.certificate_
    assert certificate.dual <= best <= certificate.primal * (1 + 1e-8)
    assert certificate.gap <= 1.1 * tol * best
    slack = np.maximum(1 - model.margins(X, labels), 0)
    assert certificate.primal == pytest.approx(model.function_.norm() ** 2 / 2 + slack.sum(), rel=1e-10)
    assert "restricted to 40 centres" in str(certificate)


def test_float32_steps_end_at_the_float64_answer():
    X, y, _ = data(30_000, d=10)
    model = KernelRidge(0.1, kernel="rbf", n_centers=400, fit_intercept=True, tol=1e-9).fit(X, y)
    F = features(model, X)
    np.testing.assert_allclose(model.predict(X), Ridge(0.1).fit(F, y).predict(F), atol=1e-6)


def test_softmax_is_logistic_regression_on_the_features():
    X, _, labels = data(6000, classes=4)
    model = KernelClassifier("logistic", n_centers=60, gamma=1, tol=1e-7).fit(X, labels)
    F = features(model, X)
    oracle = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(F, labels)
    np.testing.assert_allclose(model.predict_proba(X), oracle.predict_proba(F), atol=1e-5)


def test_far_apart_clusters_are_solved_apart_with_the_same_answer():
    X, y, _ = data(9000)
    X[:, 1] = X[:, 1] / 10 + 4.5 * (np.arange(len(X)) % 3)
    centers = X[:900].copy()
    X[-300:, 1] = np.linspace(0, 9, 300)  # rows that are near two clusters
    model = KernelRidge(kernel="rbf", gamma=4, centers=centers, fit_intercept=True, tol=1e-9).fit(X, y)
    assert len(NystroemBasis(model.kernel_, centers, model.null_space_, model.null_space_(X)).islands) == 3
    F = features(model, X)
    np.testing.assert_allclose(model.predict(X), Ridge(1).fit(F, y).predict(F), atol=1e-4)


@pytest.mark.parametrize("change", [{"n_jobs": 3}, {"cache_size": 1}])
def test_neither_threads_nor_memory_change_the_fit(change):
    X, _, labels = data(10_000)
    model = KernelClassifier("logistic", n_centers=50, n_jobs=1)
    other = clone(model).set_params(**change).fit(X, labels)
    np.testing.assert_allclose(model.fit(X, labels).decision_function(X), other.decision_function(X), atol=1e-9)


def test_constants_come_from_all_the_rows_and_not_from_a_sample():
    X, y, labels = data(30_000, d=1)
    labels[12_345] = 2
    model = KernelClassifier("squared", n_centers=10, class_weight="balanced").fit(X, labels)
    assert model.kernel_.gamma == pytest.approx(1 / X.var(), rel=1e-12)
    assert model.lam_ == pytest.approx(1 / 60_000, rel=1e-12)
    np.testing.assert_allclose(model.class_weight_, 10_000 / np.bincount(labels))
    spline = KernelRegressor(kernel=kernels.CubicSpline(), n_centers=10).fit(X, y)
    assert spline.kernel_.bounds == (X.min(), X.max())


def test_sparse_rows_and_data_frames_give_the_dense_fit():
    X, y, _ = data(500, d=6)
    X[abs(X) < 0.8] = 0
    model, frame = KernelRegressor(n_centers=30), pd.DataFrame(X).add_prefix("x")
    expected = model.fit(X, y).predict(X)
    np.testing.assert_array_equal(model.function_.centers, X[model.support_])
    np.testing.assert_allclose(model.fit(sparse.csc_array(X), y).predict(X), expected, atol=1e-8)
    np.testing.assert_allclose(model.fit(frame, y).predict(frame), expected, atol=1e-8)
    assert list(model.feature_names_in_) == list(frame)


def test_a_memory_mapped_file_is_never_copied_whole(tmp_path):
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (100_000, 400))
    X[:, :3], y, _ = data(len(X))
    X, model = np.load(tmp_path / "X.npy", mmap_mode="r"), KernelRegressor(n_centers=20, gamma=0.3, n_jobs=1)
    expected = clone(model).fit(np.array(X[:, :3]), y).predict(X[:, :3])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * X.nbytes
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-2)


def test_pivoting_finds_a_small_remote_cluster():
    X, y, _ = data(3000, d=1)
    X[:8, 0], y[:8] = 30 + X[:8, 0] / 100, 5
    for seed in range(5):  # a uniform draw finds it one time in fifteen
        model = KernelRegressor(gamma=1, n_centers=25, centers="pivoted", random_state=seed).fit(X, y)
        assert model.predict([[30]]) > 4


def test_the_seed_decides_the_centres():
    X, y, _ = data()
    first, again, other = (KernelRegressor(n_centers=9, random_state=seed).fit(X, y).support_ for seed in (0, 0, 1))
    assert list(first) == list(again) != list(other)


@pytest.mark.parametrize(("limit", "status"), [({"max_iter": 3}, "max_iter"), ({"max_time": 1e-9}, "max_time")])
def test_a_fit_that_is_cut_short_says_so_and_can_resume(limit, status):
    X, _, labels = data(6000)
    model = KernelClassifier("logistic", n_centers=50, warm_start=True, **limit)
    with pytest.warns(ConvergenceWarning):
        assert model.fit(X, labels).certificate_.status == status
    assert model.set_params(max_iter=-1, max_time=None).fit(X, labels).certificate_.converged
    assert model.fit(X, labels).n_iter_ == 0
    assert model.set_params(n_centers=None).fit(X[:99], labels[:99]).certificate_.centers is None


def test_an_interrupted_fit_leaves_the_model_as_it_was():
    class Interrupting(losses.Logistic):
        def curvature(self, y, f):
            raise KeyboardInterrupt

    X, _, labels = data(9000)
    model = KernelClassifier("logistic", n_centers=20).fit(X, labels)
    before = model.decision_function(X)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(loss=Interrupting(), gamma=9).fit(X, labels)
    np.testing.assert_array_equal(model.decision_function(X), before)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
@pytest.mark.parametrize("loss", ["squared", "pinball"])
def test_the_units_of_y_do_not_matter(loss, scale):
    X, y, _ = data(6000)
    lam = 1e-4 if loss == "squared" else 1e-4 / scale
    expected = KernelRegressor(loss, lam=1e-4, n_centers=40).fit(X, y).predict(X)
    model = KernelRegressor(loss, lam=lam, n_centers=40).fit(X, scale * y)
    assert model.certificate_.converged
    assert np.std(model.predict(X) / scale - expected) < 1e-2


def test_a_model_can_be_saved_and_searched(tmp_path):
    X, _, labels = data(300, classes=3)
    search = mercer.KernelSearchCV(KernelClassifier("logistic", n_centers=15), {"lam": [1e-4, 1]}, cv=3).fit(X, labels)
    model = search.best_estimator_
    mercer.save(model, tmp_path / "model")
    for copy in (mercer.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.certificate_.centers == 15
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    scores = cross_val_score(model, X, labels, cv=3)
    assert search.best_params_ == {"lam": 1e-4} and search.best_score_ == pytest.approx(scores.mean())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KernelRegressor(n_centers=0), "'n_centers' parameter"),
        (KernelRegressor(n_centers=5, centers="best"), "'centers' parameter"),
        (KernelRegressor(centers="pivoted"), "Set n_centers"),
        (KernelRegressor(centers=np.ones((4, 3)), n_centers=5), "centers has 4 points"),
        (KernelRegressor(centers=np.ones((4, 2))), "like those of X"),
        (KernelRegressor("tukey", n_centers=5), "convex loss"),
        (KernelRegressor("poisson", n_centers=5), "0 or more"),
        (KernelRegressor(kernel="precomputed", n_centers=5), "Pass the features"),
        (KernelRegressor(kernel="sigmoid", gamma=2, n_centers=50), "definite kernel"),
        (KernelRegressor(kernel=kernels.ThinPlate(), n_centers=9, centers="pivoted"), "Use 'uniform'"),
        (KernelRidge(0, n_centers=5), "alpha above 0"),
    ],
)
def test_what_cannot_be_done_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data()[:2])


def test_a_bad_value_is_found_in_any_block():
    X, y, _ = data(20_000)
    X[-1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        KernelRegressor(n_centers=5).fit(X, y)


def test_standard_errors_need_an_exact_fit():
    X, y, _ = data()
    with pytest.raises(ValueError, match="exact fit"):
        KernelRegressor(n_centers=5).fit(X, y).predict(X, return_std=True)


@parametrize_with_checks([KernelClassifier("logistic", n_centers=12), KernelRidge(n_centers=12)])
def test_scikit_learns_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (KernelClassifier(lam=1e-11), lambda X, y: (X, X[:, 0] > 0)),
        (KernelClassifier(lam=1e3), lambda X, y: (X, y > 0)),
        (KernelClassifier(), lambda X, y: (0 * X + 1, y > 0)),
        (KernelClassifier(kernel="linear"), lambda X, y: (X * [1, 1e2, 1e4] + 50, y > 0)),
        (KernelRegressor("pinball"), lambda X, y: (X, y + 1e5)),
        (KernelRegressor("pinball"), lambda X, y: (X, 0 * y + 3)),
        (KernelRegressor("poisson"), lambda X, y: (X, 1e4 * np.exp(y))),
        (KernelRegressor(null_space="linear"), lambda X, y: (np.c_[X, X[:, 0], 0 * y], y)),
        (KernelRidge(), lambda X, y: (0 * X, y)),
    ],
    ids=["huge C", "tiny C", "one point", "raw columns", "offset", "constant", "counts", "dependent columns", "zeros"],
)
def test_awkward_problems_are_certified(model, change):
    X, y = change(*data(4000)[:2])
    certificate = model.set_params(n_centers=60).fit(X, y).certificate_
    assert certificate.status == "optimal" and certificate.gap <= 2e-3 * abs(certificate.primal) + 1e-9
    assert np.isfinite(model.function_(X)).all()
