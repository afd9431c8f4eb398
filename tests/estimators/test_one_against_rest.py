"""A function for each class or label, against scikit-learn's `OneVsRestClassifier`."""

import numpy as np
import pandas as pd
import pytest
from samples import classes, weights
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import SVC, KernelClassifier, KernelSearchCV, LinearSVC, NuSVC
from mercer.io import PreparedModel

X, Y = classes(60, 4)
LABELS = (X + np.random.default_rng(1).normal(size=X.shape) > 0.5).astype(int)
targets = pytest.mark.parametrize("y", [Y, LABELS, LABELS[:, :2]], ids=["classes", "labels", "two labels"])


@targets
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (SVC(C=3, multi_class="ovr"), svm.SVC(C=3)),
        (SVC(kernel="linear", multi_class="ovr"), svm.SVC(kernel="linear")),
        (KernelClassifier(lam=1 / 120, multi_class="ovr"), svm.SVC()),
        (KernelClassifier("logistic", "linear", 1 / 120, multi_class="ovr"), LogisticRegression(solver="newton-cg")),
        (LinearSVC(), svm.LinearSVC(dual=True, max_iter=10**5, random_state=0)),
    ],
    ids=["gaussian", "linear", "general", "logistic", "weights"],
)
def test_it_is_scikit_learns_wrapper(ours, theirs, y):
    ours = clone(ours).set_params(tol=1e-9).fit(X, y)
    theirs = OneVsRestClassifier(clone(theirs).set_params(tol=1e-9)).fit(X, y)
    assert ours.multi_class_ == ("ovr" if y.ndim == 1 else "multilabel")
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    np.testing.assert_array_equal(ours.predict(X + 0.1), theirs.predict(X + 0.1), strict=True)
    for method in ("decision_function", "predict_proba") if hasattr(ours, "predict_proba") else ("decision_function",):
        np.testing.assert_allclose(getattr(ours, method)(X + 0.1), getattr(theirs, method)(X + 0.1), atol=1e-4)


def test_a_class_weight_is_that_of_the_classes_rows_in_every_problem():
    own = 1 + weights(60)
    model = SVC(gamma=0.5, multi_class="ovr", class_weight={1: 4}).fit(X, Y, own)
    for k, values in enumerate(model.decision_function(X).T):
        binary = svm.SVC(gamma=0.5, tol=1e-9).fit(X, k == Y, own * np.where(Y == 1, 4, 1))
        np.testing.assert_allclose(values, binary.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("rule", ["balanced", {1: 3}], ids=str)
def test_each_label_has_class_weights_for_0_and_1(rule):
    ours = SVC(multi_class="ovr", class_weight=rule).fit(X, LABELS)
    theirs = OneVsRestClassifier(svm.SVC(class_weight=rule, tol=1e-9)).fit(X, LABELS)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)


@targets
def test_probabilities_are_those_of_each_problem_alone(y):
    """Dates give every fit the same folds, which would otherwise be dealt by its own classes."""
    model, time = SVC(multi_class="ovr", probability=True), np.arange(60) // 20
    columns = y.T if y.ndim == 2 else y == np.unique(y)[:, None]
    alone = np.transpose([clone(model).fit(X, column, time=time).predict_proba(X)[:, 1] for column in columns])
    wanted = alone if y.ndim == 2 else alone / alone.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.fit(X, y, time=time).predict_proba(X), wanted, atol=1e-6)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, pd.DataFrame, np.ndarray.tolist, np.bool_])
@pytest.mark.parametrize("model", [LinearSVC(), PreparedModel(LinearSVC())], ids=["plain", "prepared"])
def test_labels_may_come_in_any_form(model, form):
    model = clone(model).fit(X, form(LABELS))
    np.testing.assert_array_equal(model.decision_function(X), LinearSVC().fit(X, LABELS).decision_function(X))
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X, form(LABELS)) == (model.predict(X) == LABELS).all(axis=1).mean()


@pytest.mark.parametrize("model", [LinearSVC(), SVC(multi_class="ovr", probability=True)], ids=repr)
def test_a_label_that_never_varies_is_a_constant(model):
    predicted = clone(model).fit(X, np.c_[np.zeros(60), LABELS, np.ones(60)]).predict(X)
    np.testing.assert_array_equal(predicted, np.c_[np.zeros(60), clone(model).fit(X, LABELS).predict(X), np.ones(60)])


@targets
@pytest.mark.parametrize("model", [SVC(multi_class="ovr"), LinearSVC()], ids=repr)
def test_a_search_scores_as_scikit_learns_does(model, y):
    settings = {"cv": KFold(3, shuffle=True, random_state=0), "scoring": "f1_micro"}
    ours, theirs = (kind(model, {"C": [0.1, 3]}, **settings).fit(X, y) for kind in (KernelSearchCV, GridSearchCV))
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("y", [Y, LABELS], ids=["classes", "labels"])
def test_a_search_needs_no_grid(y):
    folds = KFold(2, shuffle=True, random_state=0)
    search = KernelSearchCV(SVC(multi_class="ovr"), cv=folds).fit(X, y)
    grid = {f"estimator__{name}": [value] for name, value in search.best_params_.items()}
    assert search.best_score_ == pytest.approx(
        GridSearchCV(OneVsRestClassifier(svm.SVC(tol=1e-9)), grid, cv=folds).fit(X, y).best_score_
    )


@parametrize_with_checks([SVC(multi_class="ovr")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("model", "y", "cause"),
    [
        (SVC(), LABELS, "multi_class='ovr'"),
        (NuSVC(), LABELS, "multi_class='ovr'"),
        (KernelClassifier(multi_class="ovr", n_centers=5), LABELS, "no n_centers"),
        (LinearSVC(), 2 * LABELS, "only 0 and 1, but it has 2"),
        (LinearSVC(), sparse.csr_array(2 * LABELS), "only 0 and 1, but it has 2"),
        (LinearSVC(), np.where(LABELS, np.nan, 0), "only 0 and 1, but it has nan"),
        (LinearSVC(), np.where(LABELS, "a", "b"), "only 0 and 1, but it has '"),
        (LinearSVC(), pd.DataFrame(LABELS, dtype="Int64").mask(LABELS == 1), "only 0 and 1, but it has nan"),
        (LinearSVC(), 0 * LABELS, "No label"),
        (LinearSVC(), LABELS[1:], "inconsistent numbers"),
        (SVC(multi_class="joint"), Y, "'multi_class'"),
        (PreparedModel(LinearSVC(), threshold=0.5), LABELS[:, :2], "multi-label"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_fitted_is_refused_with_the_cause(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)
