"""What every estimator does alike: kernel names, weights, attributes, and being looked at."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import kernel_ridge, svm
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, WhiteKernel
from sklearn.metrics.pairwise import pairwise_kernels
from svm_examples import example, outputs

from mercer import (
    SVC,
    SVR,
    KernelClassifier,
    KernelRegressor,
    KernelRidge,
    KernelSearchCV,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
)
from mercer.estimators import regressor
from mercer.kernels import FeatureMap, Gaussian, Linear

X, Y = example(SVR, 60)
LABELS = 1 * (Y > 0)
KINDS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM, KernelClassifier, KernelRegressor, KernelRidge)


def tanimoto(x, z):
    return x @ z / (x @ x + z @ z - x @ z)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["laplacian", "cosine", "tanimoto", "chi2", "polynomial"])
def test_a_kernel_has_one_name_in_every_estimator(kind, name):
    rows, constants = abs(X + 1), {"gamma": 0.3, "coef0": 1.0}
    K = pairwise_kernels(rows, metric=tanimoto) if name == "tanimoto" else None
    K = pairwise_kernels(rows, metric=name, filter_params=True, **constants) if K is None else K
    y = Y if kind in (SVR, NuSVR) else LABELS
    # Where νn/2 is whole, a class may have no free vector. The margin is then any of an interval, and rounding chooses.
    own = {"nu": 0.47} if kind is NuSVC else {}
    named, given = kind(kernel=name, **own, **constants).fit(rows, y), kind(kernel="precomputed", **own).fit(K, y)
    np.testing.assert_allclose(outputs(named, rows), outputs(given, K), atol=1e-6)


@pytest.mark.parametrize("kernel", [RBF([1.0, 2, 3, 4]), 2 * Matern() + WhiteKernel(), DotProduct() ** 2], ids=str)
def test_gaussian_process_kernels_give_scikit_learns_fit(kernel):
    ours, theirs = (
        kind(0.1, kernel=sklearn.clone(kernel)).fit(X, Y) for kind in (KernelRidge, kernel_ridge.KernelRidge)
    )
    ours.kernel.theta = ours.kernel.theta + 1  # the fitted model has its own copy
    np.testing.assert_allclose(ours.predict(X + 0.1), theirs.predict(X + 0.1), atol=1e-8)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM, KernelRidge])
@pytest.mark.parametrize("kernel", [2 * Linear(), 3 * (2 * Linear()), Linear().on([2, 0]) + 2 * Linear()], ids=str)
def test_a_kernel_that_is_linear_in_x_has_weights(kernel, kind, form):
    model = kind(kernel=kernel).fit(form(X + 1), LABELS)
    weights = model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_
    np.testing.assert_allclose((X @ weights.T + model.intercept_).ravel(), outputs(model, X), atol=1e-8)


def test_a_feature_map_has_the_weights_of_its_features():
    def phi(X):
        return np.c_[X, X**2]

    labels = np.digitize(Y, [-0.5, 0.5])
    model = SVC(kernel=FeatureMap(phi), tol=1e-8).fit(X, labels)
    np.testing.assert_allclose(model.coef_, svm.SVC(kernel="linear", tol=1e-8).fit(phi(X), labels).coef_, atol=1e-5)
    assert not hasattr(SVC(kernel=Linear() + Gaussian()).fit(X, labels), "coef_")


def test_columns_that_are_picked_by_name_have_their_weights_in_their_places():
    table = pd.DataFrame(X, columns=list("abcd"))
    model = SVR(kernel=Linear().on(["d", "b"])).fit(table, Y)
    np.testing.assert_allclose(X @ model.coef_[0] + model.intercept_, model.predict(table), atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        KernelRidge(),
        KernelRegressor(),
        KernelClassifier(),
        KernelRegressor(n_centers=5),
        KernelSearchCV(KernelRidge(), {"alpha": [1]}, error_score="raise", refit=False),
        KernelSearchCV(KernelRidge(), {"alpha": [1]}, criterion="loo", error_score="raise", refit=False),
    ],
    ids=repr,
)
def test_a_negative_weight_is_refused(model):
    with pytest.raises(ValueError, match="negative value, -1"):
        model.fit(X, LABELS, sample_weight=np.r_[-1.0, np.ones(59)])


def test_a_support_vector_machine_drops_a_negative_weight_as_scikit_learns_does():
    dropped = SVC().fit(X, LABELS, np.r_[-1.0, np.ones(59)])
    np.testing.assert_allclose(outputs(dropped, X), outputs(SVC().fit(X[1:], LABELS[1:]), X), atol=1e-9)


@pytest.mark.parametrize("model", [SVC(), KernelClassifier("squared", n_centers=3)], ids=repr)
def test_whole_numbers_that_are_a_regressions_targets_are_noticed(model):
    with pytest.warns(UserWarning, match="22 classes, more than half"):
        model.fit(X[:22], 7 * np.arange(22))
    with pytest.raises(ValueError, match=r"4,097 classes.*use a regressor"):
        model.fit(np.zeros((4097, 1)), np.arange(4097))


@pytest.mark.parametrize(
    "model",
    [
        *(kind() for kind in (*KINDS, LinearSVC, LinearSVR)),
        *(KernelRegressor(loss) for loss in ("pinball", "huber", "poisson")),
        KernelRegressor(n_centers=5),
        KernelRidge(0, kernel="laplacian"),
        SVC(kernel=FeatureMap(np.tanh)),
        KernelSearchCV(KernelRegressor(), {"lam": [0.1]}),
    ],
    ids=repr,
)
def test_looking_at_a_model_raises_nothing_and_starts_no_work(model, monkeypatch):
    for is_fitted in (False, True):
        if is_fitted:
            model.fit(X, LABELS)
            monkeypatch.setattr(regressor, "StandardErrors", lambda *_: pytest.fail("it factorised the Gram"))
            monkeypatch.setattr(FeatureMap, "features", lambda *_: pytest.fail("it mapped the centres"))
        assert "fit" in dict(inspect.getmembers(model)) and "text/html" in model._repr_mimebundle_()


def test_only_a_least_squares_fit_has_degrees_of_freedom():
    assert not hasattr(KernelRegressor(), "df_") and not hasattr(KernelRegressor("huber").fit(X, Y), "df_")


@pytest.mark.parametrize(("interface", "expected"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)])
def test_sparse_attributes_follow_scikit_learns_setting(interface, expected):
    with sklearn.config_context(sparse_interface=interface):
        model = SVC(kernel="linear").fit(sparse.csr_matrix(X), LABELS)
    assert {type(model.support_vectors_), type(model.dual_coef_), type(model.coef_)} == {expected}
