"""Shared work must not change any score. The oracle is GridSearchCV, which fits every fold from nothing."""

import warnings

import numpy as np
import pandas as pd
import pytest
from samples import classes, numbers, weights
from scipy import sparse
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import (
    SVC,
    SVR,
    KernelClassifier,
    KernelRegressor,
    KernelRidge,
    KernelSearchCV,
    NuSVC,
    NuSVR,
    OneClassSVM,
    kernels,
    losses,
)
from mercer.solvers import routes
from mercer.solvers.smooth import spectral


def checksum(y, f):
    """A score that any change in f shows in."""
    return np.mean(np.cos(np.arange(len(f))) @ f) / np.sqrt(len(f)) + np.mean(np.square(f))


def compare(estimator, grid, X, y, atol=1e-7, params=None, **options):
    method = "decision_function" if hasattr(estimator, "decision_function") else "predict"
    options = {"scoring": make_scorer(checksum, response_method=method), "cv": 3, "error_score": "raise"} | options
    ours = KernelSearchCV(estimator, grid, **options).fit(X, y, **params or {})
    theirs = GridSearchCV(estimator, grid, **options).fit(X, y, **params or {})
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, wanted in theirs.cv_results_.items():
        if key.startswith("split"):
            np.testing.assert_allclose(ours.cv_results_[key], wanted, atol=atol, rtol=atol, err_msg=key)
    return ours


WIDTHS, PRICES, LAMS = {"gamma": ["scale", 0.2, 0.4]}, {"C": [10, 0.1, 1]}, {"lam": [1e-3, 0.1, 0.01]}
MODELS = [
    (SVC(), PRICES | WIDTHS),
    (SVC(gamma=0.3, class_weight="balanced"), PRICES),
    (SVC(gamma=0.3), {"class_weight": [None, {0: 3}], "C": [1, 2]}),
    (SVC(kernel="linear"), PRICES),
    (SVC(kernel=kernels.Laplacian() + kernels.Linear()), PRICES),
    (NuSVC(), {"nu": [0.3, 0.5], "gamma": ["scale", 0.5]}),
    (SVR(), {"C": [0.1, 3], "epsilon": [0.05, 0.3], "gamma": [0.2, 0.4]}),
    (NuSVR(gamma=0.3), {"C": [0.3, 3], "nu": [0.2, 0.6]}),
    (KernelClassifier(), LAMS | {"gamma": ["scale", 0.3]}),
    (KernelClassifier("squared_hinge", gamma=0.3, null_space=None), LAMS),
    (KernelClassifier("logistic", gamma=0.3, class_weight="balanced"), LAMS),
    (KernelClassifier("squared", gamma=0.3), LAMS),
    (KernelRegressor(), LAMS | {"gamma": ["scale", 0.3]}),
    (KernelRegressor(kernel=kernels.ThinPlate()), LAMS),
    (KernelRegressor(losses.Pinball(0.8), gamma=0.3), LAMS),
    (KernelRegressor("huber", gamma=0.3, null_space="linear"), LAMS),
    (KernelRidge(kernel="rbf"), {"alpha": [0.01, 1, 0.1]}),
]


@pytest.mark.parametrize(("model", "grid"), MODELS, ids=lambda value: repr(value)[:60])
def test_small_problems_score_exactly_as_separate_fits(model, grid):
    X, y = classes(75, 3) if is_classifier(model) else numbers(75)
    compare(model, grid, X, y, params={"sample_weight": None}, return_train_score=True)
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        compare(model, grid, X, y, params={"sample_weight": weights(75) + 0.5 * (np.arange(75) % 2)})


@pytest.mark.parametrize(("model", "grid"), MODELS, ids=lambda value: repr(value)[:60])
def test_large_problems_score_as_separate_fits_to_within_the_tolerance(model, grid):
    X, y = classes(700) if is_classifier(model) else numbers(700)
    compare(model, grid, X, y, atol=5e-3, refit=False)


@pytest.mark.parametrize(
    "model",
    [
        KernelClassifier("logistic", gamma=0.3),
        KernelClassifier("hinge", gamma=0.3, multi_class="joint"),
        KernelClassifier("squared", gamma=0.3, multi_class="joint"),
        KernelClassifier("ramp", gamma=0.3),
    ],
    ids=repr,
)
def test_joint_and_non_convex_fits(model):
    compare(model, LAMS, *classes(60, 3), atol=1e-5)


def test_several_outputs_and_several_alphas():
    X, y = numbers(60)
    Y = np.c_[y, X[:, 0] ** 2]
    compare(KernelRidge(kernel="rbf"), {"alpha": [0.1, 1, [0.1, 2.0], 3]}, X, Y, scoring="r2")
    compare(KernelRidge(kernel="rbf"), {"alpha": [0.1, 1]}, X, Y[:, :1], scoring=None)


def test_fits_on_centres():
    X, y = numbers(80)
    compare(KernelRegressor(n_centers=10), LAMS, X, y)
    compare(KernelRidge(kernel="rbf", centers=X[:8] + 0.1), {"alpha": [0.1, 1]}, X, y)


def test_a_splines_range_is_the_folds_own():
    X, y = numbers(60)
    compare(KernelRegressor(kernel=kernels.CubicSpline()), {"lam": [1e-5, 1e-3]}, np.sort(X[:, :1], axis=0), y)


def test_one_class_needs_no_targets():
    def inliers(model, X):
        return model.decision_function(X).mean()

    compare(OneClassSVM(), {"nu": [0.1, 0.4], "gamma": [0.2, "scale"]}, numbers(80)[0], None, scoring=inliers)


@pytest.mark.parametrize(
    "cv",
    [
        KFold(13),
        TimeSeriesSplit(3),
        ShuffleSplit(3, train_size=0.25, test_size=0.1, random_state=0),
        [(np.r_[0:40, 0:20], np.r_[30:60]), (np.arange(60) % 2 == 0, np.arange(60) % 2 == 1)],
    ],
    ids=["many", "growing", "small", "repeats-and-masks"],
)
@pytest.mark.parametrize(
    ("model", "grid"), [(SVR(gamma=0.3), PRICES), (SVR(), PRICES), (KernelRegressor(gamma=1), LAMS)]
)
def test_any_splitter(model, grid, cv):
    compare(model, grid, *numbers(60), cv=cv)


def test_many_folds_of_a_large_problem_start_from_each_other():
    compare(SVC(gamma=0.3), {"C": [1, 4]}, *classes(600), cv=12, atol=5e-3)


def test_leaving_one_out_by_a_splitter():
    compare(SVC(gamma=0.3), {"C": [1, 4]}, *classes(25), cv=LeaveOneOut(), scoring=None)


def test_a_class_that_a_fold_has_not_seen():
    X, y = classes(60, 3)
    y[:4] = 3
    compare(SVC(gamma=0.3), PRICES, X, y, cv=KFold(3), scoring=None)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, pd.DataFrame, np.ndarray.tolist, np.float32])
def test_any_form_of_data(form):
    X, y = classes(60)
    compare(SVC(), PRICES | WIDTHS, form(X), pd.Series(np.array(["no", "yes"])[y], index=np.arange(60)[::-1]))


@pytest.mark.parametrize("cv", [3, ShuffleSplit(2, train_size=0.3, random_state=0)])
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: Pipeline([("svc", model)])])
def test_precomputed_kernels(cv, wrap):
    X, y = classes(90, 3)
    model = wrap(SVC(kernel="precomputed"))
    grid = {"svc__C" if isinstance(model, Pipeline) else "C": [0.1, 1]}
    K = kernels.Gaussian(0.3)(X)
    compare(model, grid, K, y, cv=cv, return_train_score=True)
    compare(model, grid, K, y, cv=cv, scoring=lambda model, X, y: checksum(y, model.decision_function(X)))


def test_a_costly_kernel_is_evaluated_once_for_all_folds_and_settings():
    calls = []

    def overlap(a, b):
        calls.append(1)
        return len(set(a) & set(b))

    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefgh"), 4)) for _ in range(45)]
    y = ["a" in word or ("b" in word and "c" in word) for word in words]
    model = SVC(kernel=kernels.BlackBox(overlap))
    KernelSearchCV(model, PRICES, cv=KFold(3), refit=False).fit(words, y)
    assert len(calls) <= 45 * 45
    compare(model, PRICES, words, y, cv=KFold(3))


def test_one_decomposition_serves_every_penalty_and_fold(monkeypatch):
    sizes, eigh = [], spectral.eigh
    monkeypatch.setattr(spectral, "eigh", lambda A: sizes.append(len(A)) or eigh(A))
    monkeypatch.delattr(routes, "solve_smooth")
    KernelSearchCV(KernelRegressor(gamma=0.5), {"lam": np.logspace(-6, 0, 7)}, refit=False, error_score="raise").fit(
        *numbers(100)
    )
    assert sizes == [100]


def test_probabilities_are_calibrated_only_if_the_scorer_reads_them():
    X, y = classes(90)
    compare(SVC(probability=True), PRICES, X, y, scoring="neg_log_loss")
    assert compare(SVC(probability=True), PRICES, X, y).predict_proba(X).shape == (90, 2)


def test_scores_agree_with_scikit_learn():
    X, y = classes(900)
    grid = {"C": [0.5, 8], "gamma": [0.1, 2]}
    ours, theirs = KernelSearchCV(SVC(), grid, cv=5).fit(X, y), GridSearchCV(svm.SVC(), grid).fit(X, y)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=0.002)


def test_results_do_not_depend_on_threads():
    X, y = numbers(600)
    grid = {"C": [0.1, 1], "gamma": [0.1, 0.2, 0.4, 0.8, 1.6]}
    one, three = (KernelSearchCV(SVR(), grid, cv=3, n_jobs=jobs).fit(X, y).cv_results_ for jobs in (1, 3))
    assert one["mean_test_score"].tolist() == three["mean_test_score"].tolist()


class Counted(StandardScaler):
    rows = []

    def fit(self, X, y=None):
        self.rows.append(len(X))
        return super().fit(X, y)


def test_transformers_are_fitted_once_for_each_fold_on_its_training_rows():
    Counted.rows.clear()
    KernelSearchCV(make_pipeline(Counted(), SVC()), {"svc__C": [1, 2], "svc__gamma": [1, 2]}, cv=3).fit(*classes(60))
    assert Counted.rows == [40, 40, 40, 60]


def test_pipelines_whose_steps_are_searched_too():
    X, y = classes(75)
    pipeline = Pipeline([("scale", StandardScaler()), ("select", SelectKBest(k=2)), ("model", SVC())])
    grid = [
        {"select__k": [1, 3], "model__C": [0.1, 1], "scale": [StandardScaler(), "passthrough"]},
        {"model": [NuSVC(), SVC(kernel="linear")], "select": [None]},
    ]
    compare(pipeline, grid, X, y, params={"model__sample_weight": weights(75)}, return_train_score=True)


def test_selection_inside_a_pipeline_does_not_leak():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 2000)), np.arange(60) % 2
    search = KernelSearchCV(make_pipeline(SelectKBest(k=10), SVC()), {"svc__C": [1, 10]})
    leaky = KernelSearchCV(SVC(), {"C": [1, 10]}).fit(SelectKBest(k=10).fit_transform(X, y), y)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        assert search.fit(X, y).best_score_ < 0.7 < 0.8 < leaky.best_score_
