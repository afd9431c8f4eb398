"""The five SVMs beside scikit-learn's, which wrap LIBSVM."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_selection import RFE
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from svm_examples import KINDS, example, outputs

import mercer
from mercer import SVC, SVR, NuSVC, NuSVR, OneClassSVM

kinds = pytest.mark.parametrize("kind", KINDS)


def infeasible_checks(estimator):
    reason = "Class weights act as sample weights, so a weight of 1000 to 0.0001 leaves no feasible nu."
    return {"check_class_weight_classifiers": reason} if isinstance(estimator, NuSVC) else {}


@parametrize_with_checks(
    [SVC(), SVC(kernel="linear"), NuSVC(nu=0.2), SVR(), NuSVR(), OneClassSVM()],
    expected_failed_checks=infeasible_checks,
)
def test_scikit_learns_checks(estimator, check):
    with warnings.catch_warnings():
        if isinstance(estimator, NuSVC):  # some of the checks' data have no margin at this nu
            warnings.filterwarnings("ignore", ".*no margin")
        check(estimator)


def twins(kind, X, y, sample_weight=None, **settings):
    ours, theirs = kind(tol=1e-7, **settings), getattr(svm, kind.__name__)(tol=1e-7, **settings)
    return ours.fit(X, y, sample_weight), theirs.fit(X, y, sample_weight)


def dense(A):
    return A.toarray() if sparse.issparse(A) else np.asarray(A)


@kinds
def test_parameters_and_defaults_are_scikit_learns(kind):
    ours, theirs = kind().get_params(), getattr(svm, kind.__name__)().get_params()
    theirs.pop("probability", None)  # its default there marks a deprecation
    assert {name: ours[name] for name in theirs} == theirs


@kinds
@pytest.mark.parametrize("n", [90, 700])
@pytest.mark.parametrize("settings", [{}, {"kernel": "poly", "degree": 2, "coef0": 1}, {"kernel": "linear"}], ids=str)
def test_functions_match(kind, n, settings):
    X, y = example(kind, n)
    X = X + 1  # with the origin inside the data, a linear one-class SVM is 0
    ours, theirs = twins(kind, X, y, **settings)
    want = outputs(theirs, X + 0.1)
    np.testing.assert_allclose(outputs(ours, X + 0.1), want, atol=1e-3 * want.std())  # LIBSVM caches K in float32


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kind, classes", [*((kind, 2) for kind in KINDS), (SVC, 4), (NuSVC, 3)])
def test_attributes_match(kind, classes, form):
    X, y = example(kind, 120, classes)
    ours, theirs = twins(kind, form(X), y, gamma=0.5)
    exact = ["support_", "support_vectors_", "n_support_", "shape_fit_", "fit_status_", "n_features_in_"]
    for name in [*exact, "dual_coef_", "intercept_", "class_weight_", "offset_"]:
        if hasattr(theirs, name) and not (name == "class_weight_" and kind not in (SVC, NuSVC)):
            got, want = getattr(ours, name), getattr(theirs, name)
            assert sparse.issparse(got) == sparse.issparse(want), name
            assert (dense(got).shape, dense(got).dtype) == (dense(want).shape, dense(want).dtype), name
            np.testing.assert_allclose(dense(got), dense(want), atol=0 if name in exact else 1e-3, err_msg=name)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert not hasattr(ours, "coef_")


@pytest.mark.parametrize("kind, classes", [(SVC, 2), (SVC, 4), (NuSVC, 3), (SVR, 2), (NuSVR, 2)])
def test_linear_weights_match_and_are_what_predicts(kind, classes):
    X, y = example(kind, 120, classes)
    ours, theirs = twins(kind, X + 5, y, kernel="linear")
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    np.testing.assert_allclose(ours.function_(X).reshape(120, -1), X @ ours.coef_.T + ours.intercept_, atol=1e-11)


@pytest.mark.parametrize("settings", [{}, {"decision_function_shape": "ovo"}, {"break_ties": True}], ids=str)
def test_ten_classes_match(settings):
    X, y = load_digits(return_X_y=True)
    ours, theirs = twins(SVC, X[:600], y[:600].astype(str), gamma=0.001, **settings)
    assert ours.classes_.tolist() == theirs.classes_.tolist()
    assert (ours.predict(X) == theirs.predict(X)).all()
    assert np.quantile(abs(ours.decision_function(X) - theirs.decision_function(X)), 0.999) < 1e-5
    assert len(ours.certificate_.parts) == 45


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0, 2: 0.5}], ids=str)
def test_class_weights_match(class_weight):
    X, y = example(SVC, 150, 3)
    ours, theirs = twins(SVC, X[y > X[:, 2]], y[y > X[:, 2]], class_weight=class_weight, decision_function_shape="ovo")
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@kinds
def test_sample_weights_match(kind):
    X, y = example(kind, 100)
    ours, theirs = twins(kind, X, y, np.random.default_rng(0).uniform(0.5, 2, 100), gamma=0.3)
    np.testing.assert_allclose(outputs(ours, X), outputs(theirs, X), atol=1e-4)


@kinds
@pytest.mark.parametrize("n, atol", [(80, 1e-9), (600, 1e-5)])
def test_every_form_of_input_gives_one_function(kind, n, atol):
    X, y = example(kind, n)
    X = X.astype(np.float32) * (abs(X) > 0.5)
    K, frozen = rbf_kernel(X.astype(float), gamma=0.3), np.asfortranarray(X, float)
    frozen.flags.writeable = False
    halves = sparse.csr_array(X[:, ::-1] / 2)  # each value is stored twice, and in descending columns
    parts = halves.data.repeat(2), (X.shape[1] - 1 - halves.indices.repeat(2)).astype(np.int64), 2 * halves.indptr
    untidy = sparse.csr_array(parts, X.shape)
    forms = [(points, {"gamma": 0.3}) for points in (X, frozen, X.tolist(), sparse.coo_matrix(X), untidy)]
    forms += [
        (pd.DataFrame(X, columns=list("abcd")), {"kernel": mercer.kernels.Gaussian(0.3)}),
        (X.astype(float), {"kernel": lambda A, B: rbf_kernel(A, B, gamma=0.3)}),
        (K, {"kernel": "precomputed"}),
    ]
    want, *others = (outputs(kind(tol=1e-7, **settings).fit(points, y), points) for points, settings in forms)
    for got in others:
        np.testing.assert_allclose(got, want, atol=atol)
    assert untidy.nnz == 2 * halves.nnz


@pytest.mark.parametrize(
    "wrap",
    [
        lambda kind: make_pipeline(StandardScaler(), kind()),
        lambda kind: CalibratedClassifierCV(kind()),
        lambda kind: RFE(kind(kernel="linear"), n_features_to_select=2),
        lambda kind: OneVsRestClassifier(kind()),
    ],
    ids=["pipeline", "calibrated", "rfe", "one against the rest"],
)
def test_inside_meta_estimators(wrap):
    X, y = load_iris(return_X_y=True)
    ours = pickle.loads(pickle.dumps(wrap(SVC).fit(X, y)))
    assert (ours.predict(X) == wrap(svm.SVC).fit(X, y).predict(X)).all()
