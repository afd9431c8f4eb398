import numpy as np
import pandas as pd
import pytest
from samples import classes, numbers, weights
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import LeaveOneOut, StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import SVC, SVR, KernelClassifier, KernelRegressor, KernelRidge, KernelSearchCV, NuSVC, kernels, validate
from mercer.io import PreparedModel
from mercer.validation import permutations

TOL = {"tol": 1e-8}


class ClassMeans(TransformerMixin, BaseEstimator):
    """It reads y, and its tags do not say so."""

    def fit(self, X, y):
        self.means_ = np.array([np.asarray(X)[y == label].mean(axis=0) for label in np.unique(y)])
        return self

    def transform(self, X):
        return np.asarray(X) @ self.means_.T


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (SVC(class_weight="balanced", **TOL), "accuracy"),
        (NuSVC(nu=0.4, **TOL), "balanced_accuracy"),
        (SVC(kernel=kernels.Laplacian(0.5).on(["x0"]) + kernels.Linear(), **TOL), "accuracy"),
        (KernelClassifier("logistic", lam=0.01, **TOL), "neg_log_loss"),
        (make_pipeline(StandardScaler(), SVC(gamma=0.3, **TOL)), "f1_macro"),
        (make_pipeline(SelectKBest(k=1), SVC(**TOL)), "accuracy"),
        (make_pipeline(ClassMeans(), SVC(**TOL)), "accuracy"),
        (PreparedModel(SVC(**TOL)), "accuracy"),
        (PreparedModel(SVR(**TOL)), "r2"),
        (KernelRidge(kernel="rbf"), "r2"),
        (KernelRegressor(kernel=kernels.ThinPlate(), lam=0.01), "r2"),
        (KernelRegressor(kernel="rbf", null_space=1, lam=0.01), "r2"),
    ],
    ids=str,
)
def test_sharing_changes_no_score(model, scoring, monkeypatch):
    X, y = numbers(45) if scoring == "r2" else classes(45, 3)
    X = pd.DataFrame(X[:, :2]).add_prefix("x")
    shared = validate(model, X, 10 * y, scoring=scoring, n_permutations=4)
    monkeypatch.setattr(permutations, "prepared", lambda *arguments: arguments[:3])
    plain = validate(model, X, 10 * y, scoring=scoring, n_permutations=4)
    np.testing.assert_allclose(shared.permutation_scores, plain.permutation_scores, atol=1e-5)
    assert shared.p_value == plain.p_value and np.ptp(shared.permutation_scores) > 0


@pytest.mark.parametrize("groups", [None, np.sqrt(5 * np.arange(40)).astype(int)])
def test_kernel_values_are_computed_once_for_all_the_permutations(groups):
    calls = []

    def kernel(A, B):
        calls.append(len(A) * len(B))
        return A @ B.T

    totals = []
    for count in (2, 20):
        calls.clear()
        validate(SVC(kernel=kernel), *classes(40), groups=groups, n_permutations=count)
        totals.append(sum(calls))
    assert totals[0] == totals[1] > 0


@pytest.mark.parametrize(
    "options",
    [
        {"cv": LeaveOneOut()},
        {"cv": StratifiedShuffleSplit(3, test_size=0.4, random_state=0)},
        {"groups": np.arange(40) // 4},
        {"time": np.arange(40)},
        {"sample_weight": 1 + weights(40)},
    ],
    ids=lambda options: str(next(iter(options))),
)
def test_a_clear_signal_is_found_under_any_folds(options):
    y = np.random.default_rng(0).permutation(40) % 2
    X = np.random.default_rng(1).normal(size=(40, 2)) + 6 * y[:, None]
    result = validate(SVC(), X, y, n_permutations=19, **options)
    assert result.p_value <= 0.1 and result.permutation_scores.mean() < 0.65


def test_a_search_chooses_again_for_each_permutation():
    result = validate(KernelSearchCV(SVC(), {"C": [1, 10]}), *classes(40), cv=2, n_permutations=9)
    assert result.p_value == 0.1


def null_p_values(make, count):
    random = np.random.default_rng(0)
    return np.array([validate(**make(random), cv=3, n_permutations=9, random_state=k).p_value for k in range(count)])


def test_p_values_are_even_when_patients_repeat():
    def make(random):
        who = np.repeat(np.arange(18), random.integers(1, 6, 18))
        X = random.normal(size=(18, 3))[who] + 0.1 * random.normal(size=(len(who), 3))
        return {"model": SVC(), "X": X, "y": who % 2, "groups": who}

    found = null_p_values(make, 50)
    assert 0.42 < found.mean() < 0.75 and np.mean(found <= 0.1) < 0.22


def test_p_values_are_even_when_both_series_are_smooth():
    def make(random):
        x, y = (np.convolve(random.normal(size=75), np.ones(16), "valid") for _ in range(2))
        return {"model": KernelRidge(), "X": x[:, None], "y": y, "time": np.arange(60)}

    found = null_p_values(make, 50)
    assert 0.42 < found.mean() < 0.7 and np.mean(found <= 0.1) < 0.22


def test_a_model_that_learns_nothing_is_not_significant():
    X, y = np.random.default_rng(0).normal(size=(60, 2)), np.arange(60) % 6 == 0
    assert validate(SVC(C=1e-3), X + 5 * y[:, None], y, n_permutations=19).p_value == 1
