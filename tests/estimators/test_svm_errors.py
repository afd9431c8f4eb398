"""Bad input gets an error that names the cause, and costs the estimator nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from svm_examples import KINDS, example, outputs

from mercer import SVC, SVR, NuSVC, NuSVR, kernels

X, Y = example(SVC, 30)


def spoilt(array, value):
    array = np.array(array, float)
    array[3] = value
    return array


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "points, weights, message",
    [
        (spoilt(X, np.nan), None, "NaN"),
        (spoilt(X, np.inf), None, "infinity"),
        (sparse.csr_array(spoilt(X, np.nan)), None, "NaN"),
        (X[:0], None, "0 sample"),
        (X[:, :0], None, "0 feature"),
        (X[:, 0], None, "Reshape"),
        (np.full(X.shape, "text"), None, "string"),
        (X, spoilt(np.ones(30), np.nan), "sample_weight contains NaN"),
        (X, spoilt(np.ones(30), np.inf), "sample_weight contains infinity"),
        (X, np.ones(29), "one weight for each"),
        (X, np.zeros(30), "above zero"),
    ],
)
def test_bad_data_leaves_the_last_model(kind, points, weights, message):
    model = kind().fit(X, Y)
    before = outputs(model, X)
    with pytest.raises(ValueError, match=message):
        model.fit(points, Y[: points.shape[0]], weights)
    np.testing.assert_array_equal(outputs(model, X), before)


@pytest.mark.parametrize(
    "model, y, message",
    [
        (SVC(), np.ones(30), "got 1 class"),
        (SVC(), X[:, 0], "continuous"),
        (SVC(), Y[:29], "X has 30 and y has 29"),
        (SVC(), None, "requires y"),
        (SVR(), spoilt(Y, np.nan), "y contains NaN"),
        (SVC(), np.c_[Y, Y], "1d array"),
        (SVC(C=0), Y, "'?C'?"),
        (SVC(C=np.nan), Y, "'?C'?"),
        (NuSVR(C=np.inf), Y, "'?C'?"),
        (SVC(gamma=-1), Y, "gamma"),
        (SVC(tol=0), Y, "tol"),
        (SVC(n_jobs=0), Y, "n_jobs"),
        (SVC(max_time=-1), Y, "max_time"),
        (SVR(epsilon=-1), Y, "epsilon"),
        (NuSVC(nu=1.5), Y, "nu"),
        (NuSVC(nu=0.5), np.arange(30) < 3, "at most 0.2"),
        (SVC(kernel="gauss"), Y, "rbf"),
        (SVC(kernel=kernels.Gaussian), Y, "instance"),
        (SVC(kernel=kernels.Gaussian(), gamma=2), Y, "kernel__gamma"),
        (SVC(kernel="precomputed"), Y, "square"),
        (SVC(kernel=lambda A, B: np.ones(3)), Y, r"returned shape \(3,\)"),
        (SVC(kernel=lambda A, B: np.full((len(A), len(B)), np.nan)), Y, "NaN"),
        (SVC(kernel="poly", degree=200, gamma=1e3), Y, "overflow"),
        (SVC(class_weight={0: 1, "1": 2}), Y, "not classes"),
        (SVC(class_weight={0: -1}), Y, "not negative"),
        (SVC(class_weight={0: 0}), Y, "same class"),
    ],
)
def test_bad_targets_and_settings(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("kind", KINDS)
def test_bad_points_to_predict(kind):
    model = kind(kernel="poly", coef0=1).fit(X, Y)
    for points, message in [(X[:, :3], "3 features"), (spoilt(X, np.nan), "NaN"), (X * 1e200, "overflow")]:
        with pytest.raises(ValueError, match=message):
            model.predict(points)


def test_columns_in_another_order():
    frame = pd.DataFrame(X, columns=list("abcd"))
    with pytest.raises(ValueError, match="same order"):
        SVC().fit(frame, Y).predict(frame[list("dcba")])


@pytest.mark.filterwarnings("ignore:The fit stalled")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n", [2, 30, 600])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("size", [0.0, 1e-200, 1e-30, 1e30, 1e200])
def test_extreme_sizes_give_a_finite_model_or_an_error(kind, n, kernel, size):
    points, y = example(SVC, n)
    try:
        model = kind(kernel=kernel).fit(size * points, y)
    except ValueError as error:
        assert size > 1 and "cale" in str(error)
    else:
        assert np.isfinite(outputs(model, size * points)).all()
