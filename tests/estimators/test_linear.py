"""`LinearSVC` and `LinearSVR`, against scikit-learn's."""

import numpy as np
import pytest
from samples import classes, numbers, weights
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import KernelSearchCV, LinearSVC, LinearSVR

OPTIONS = [{}, {"C": 0.1, "intercept_scaling": 4}, {"fit_intercept": False}]
forms = pytest.mark.parametrize(("form", "is_weighted"), [(np.asarray, False), (sparse.csr_array, True)])


def assert_same_fit(kind, X, y, sample_weight=None, **settings):
    ours = kind(tol=1e-9, **settings).fit(X, y, sample_weight)
    theirs = getattr(svm, kind.__name__)(tol=1e-9, max_iter=10**6, dual=True, random_state=0, **settings)
    theirs.fit(X, y, sample_weight)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6, strict=True)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6, strict=True)
    method = "decision_function" if kind is LinearSVC else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5, strict=True)
    assert ours.certificate_.status == "optimal"
    return ours, theirs


@forms
@pytest.mark.parametrize("options", [*OPTIONS, {"class_weight": {0: 3, 1: 0.5}}, {"class_weight": "balanced"}], ids=str)
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("k", [2, 3])
def test_the_classifier_is_scikit_learns(k, loss, options, form, is_weighted):
    X, y = classes(60, k)
    ours, theirs = assert_same_fit(
        LinearSVC, form(X), y, 1 + weights(60) if is_weighted else None, loss=loss, **options
    )
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


@forms
@pytest.mark.parametrize("options", [*OPTIONS, {"epsilon": 0.3}], ids=str)
@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
def test_the_regressor_is_scikit_learns(loss, options, form, is_weighted):
    X, y = numbers(60)
    assert_same_fit(LinearSVR, form(X), y + 2, weights(60) if is_weighted else None, loss=loss, **options)


@pytest.mark.parametrize("width", [3, 300], ids=["tall", "wide"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_so_is_a_fit_that_is_too_large_for_one_block(loss, width):
    random = np.random.default_rng(0)
    X = sparse.csr_array(random.normal(size=(450, width)) * (random.random((450, width)) < 10 / width))
    assert_same_fit(LinearSVC, X, X @ random.normal(size=width) + random.normal(size=450) > 0, loss=loss, C=0.1)


@parametrize_with_checks([LinearSVC(), LinearSVR()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [LinearSVC, LinearSVR])
def test_the_defaults_are_scikit_learns(kind):
    assert kind().get_params() == getattr(svm, kind.__name__)().get_params() | {"n_jobs": None, "max_time": None}


@pytest.mark.parametrize(
    ("kind", "data"), [(LinearSVC, classes(60)), (LinearSVC, classes(60, 3)), (LinearSVR, numbers(60))]
)
def test_a_search_scores_as_scikit_learns_does(kind, data):
    folds, grid = KFold(3, shuffle=True, random_state=0), {"C": [0.01, 1]}
    twin = getattr(svm, kind.__name__)(tol=1e-8, max_iter=10**6, random_state=0)
    ours = KernelSearchCV(kind(tol=1e-8), grid, cv=folds).fit(*data)
    theirs = GridSearchCV(twin, grid, cv=folds).fit(*data)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-5)
    free = KernelSearchCV(kind(tol=1e-8), cv=folds).fit(*data)
    best = GridSearchCV(twin, {name: [value] for name, value in free.best_params_.items()}, cv=folds).fit(*data)
    assert free.best_score_ == pytest.approx(best.best_score_, abs=1e-5)
    np.testing.assert_allclose(free.best_estimator_.coef_, best.best_estimator_.coef_, atol=1e-5)


def test_several_outputs_are_fitted_apart():
    X, y = numbers(40)
    both = LinearSVR().fit(X, np.c_[y, X[:, 0] ** 2])
    np.testing.assert_allclose(
        both.coef_, [LinearSVR().fit(X, column).coef_ for column in (y, X[:, 0] ** 2)], atol=1e-8
    )


def test_weights_can_be_assigned_and_stored_sparse():
    X, y = classes(40, 3)
    model = LinearSVC().fit(X, y)
    values = model.decision_function(X)
    assert sparse.issparse(model.sparsify().coef_)
    np.testing.assert_allclose(model.decision_function(X), values)
    model.densify()
    model.coef_, model.intercept_ = 2 * model.coef_, 2 * model.intercept_
    np.testing.assert_allclose(model.decision_function(X), 2 * values)
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0] = 0
    with pytest.raises(ValueError, match="3 rows of 3 weights"):
        model.coef_ = np.ones((2, 3))
    with pytest.raises(NotFittedError):
        LinearSVC().sparsify()


def test_a_fit_that_is_cut_short_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = LinearSVC(loss="hinge", max_iter=1).fit(*classes(450))
    assert model.n_iter_ == 1 and model.certificate_.status == "max_iter"


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LinearSVC(penalty="l1"), "penalty='l1' is not supported.*Use penalty='l2'"),
        (LinearSVC(multi_class="crammer_singer"), "'crammer_singer' is not supported. Use 'ovr'"),
        (LinearSVC(multi_class="ovo"), "'multi_class'"),
        (LinearSVC(loss="logistic"), "'loss'"),
        (LinearSVC(C=np.inf), "'C'"),
        (LinearSVC(intercept_scaling=0), "'intercept_scaling'"),
        (LinearSVR(loss="hinge"), "'loss'"),
        (LinearSVR(epsilon=-1), "'epsilon'"),
        (LinearSVR(dual="yes"), "'dual'"),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_refused_by_name(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*classes(20))
