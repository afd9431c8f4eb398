import math

import numpy as np
import pandas as pd
import pytest
from samples import classes, numbers, weights
from scipy import sparse, stats
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedStratifiedKFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import (
    SVC,
    SVR,
    KernelClassifier,
    KernelRegressor,
    KernelRidge,
    KernelSearchCV,
    LinearSVC,
    kernels,
    validate,
)
from mercer.io import PreparedModel
from mercer.validation import nesting

X, Y = classes(100)
SHUFFLED = StratifiedKFold(5, shuffle=True, random_state=0)

pytestmark = pytest.mark.filterwarnings("ignore:The best setting scores")


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "f1", "neg_log_loss", "average_precision"])
def test_the_folds_and_predictions_are_scikit_learns(scoring):
    model = KernelClassifier("logistic")
    result = validate(model, X, Y, scoring=scoring)
    np.testing.assert_allclose(result.scores, cross_val_score(model, X, Y, cv=SHUFFLED, scoring=scoring), atol=1e-9)
    for found, method in zip(
        (result.predictions, result.decision_values, result.probabilities),
        ("predict", "decision_function", "predict_proba"),
        strict=True,
    ):
        np.testing.assert_allclose(found, cross_val_predict(model, X, Y, cv=SHUFFLED, method=method), atol=1e-9)
    assert result.interval[0] < result.score < result.interval[1] and result.p_value is None
    assert result.scoring == scoring and not hasattr(model, "function_")


def test_a_regression_is_pooled_and_its_baseline_is_the_mean():
    (X, y), w = numbers(80), 0.5 + weights(80)
    result = validate(make_pipeline(StandardScaler(), SVR()), X, y, sample_weight=w)
    assert result.score == pytest.approx(metrics.r2_score(y, result.predictions, sample_weight=w))
    assert result.baseline == pytest.approx(0) and result.decision_values is None
    train, test = next(KFold(5, shuffle=True, random_state=0).split(X))
    first = make_pipeline(StandardScaler(), SVR()).fit(X[train], y[train], svr__sample_weight=w[train])
    np.testing.assert_allclose(result.predictions[test], first.predict(X[test]))
    errors = validate(KernelRidge(), X, y, scoring="neg_root_mean_squared_error")
    assert errors.baseline == pytest.approx(-y.std()) and errors.interval[1] < 0


def test_an_explicit_cv_means_what_it_does_in_scikit_learn():
    groups = np.arange(100) % 9
    for cv, params in ((3, {}), (GroupKFold(3), {"groups": groups}), (RepeatedStratifiedKFold(random_state=0), {})):
        wanted = cross_val_score(SVC(), X, Y, cv=cv, **params)
        np.testing.assert_allclose(validate(SVC(), X, Y, cv=cv, **params).scores, wanted)


def test_repeating_the_folds_does_not_narrow_the_interval_as_new_rows_would():
    once, often = (validate(SVC(), X, Y, cv=RepeatedStratifiedKFold(n_repeats=k, random_state=0)) for k in (1, 6))
    assert np.ptp(often.interval) > 0.7 * np.ptp(once.interval)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(10, random_state=0),
        GridSearchCV(SVC(), {"C": [0.1, 1]}, cv=3),
        KernelSearchCV(SVC(), {"C": [0.1, 1]}),
        PreparedModel(SVC()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_any_model_or_search_is_refitted_in_each_fold(model):
    frame, y = pd.DataFrame(X).add_prefix("x"), pd.Series(np.where(Y > 0, "yes", "no"), index=np.arange(100)[::-1])
    assert (validate(model, frame, y).predictions == cross_val_predict(model, frame, y, cv=SHUFFLED)).all()


def test_a_precomputed_kernel_is_cut_both_ways():
    kernel = kernels.Gaussian(0.3)
    on_matrix, on_rows = validate(SVC(kernel="precomputed"), kernel(X), Y), validate(SVC(kernel=kernel), X, Y)
    np.testing.assert_allclose(on_matrix.decision_values, on_rows.decision_values, atol=1e-2)


def test_a_search_of_noise_scores_chance():
    found, best = [], []
    for seed in range(12):
        X, y = np.random.default_rng(seed).normal(size=(40, 4)), np.arange(40) % 2
        search = KernelSearchCV(SVC(), {"C": [1, 30], "gamma": [0.03, 0.1, 0.3, 1, 3]})
        found.append(validate(search, X, y).score)
        best.append(search.fit(X, y).best_score_)
    assert np.mean(found) < np.mean(best) - 0.04 and abs(np.mean(found) - 0.5) < 0.06


def test_a_large_search_runs_once_and_each_fold_chooses_by_the_others(monkeypatch):
    monkeypatch.setattr(nesting, "_NESTED_BELOW", 50)
    grid = {"gamma": [0.01, 0.1, 0.3, 1, 3, 30]}
    scores = np.array([cross_val_score(SVC(gamma=gamma), X, Y, cv=SHUFFLED) for gamma in grid["gamma"]])
    wanted = [scores[np.delete(scores, fold, axis=1).mean(axis=1).argmax(), fold] for fold in range(5)]
    np.testing.assert_allclose(validate(KernelSearchCV(SVC(), grid), X, Y).scores, wanted)


class Spy(ClassifierMixin, BaseEstimator):
    """Its one column is a group or a date. It is right only about rows that `is_new` to it."""

    def __init__(self, is_new):
        self.is_new = is_new

    def fit(self, X, y):
        self.seen_, self.classes_ = X[:, 0], np.unique(y)
        return self

    def predict(self, X):
        return np.where([self.is_new(value, self.seen_) for value in X[:, 0]], X[:, 1], 1 - X[:, 1]).astype(int)


def test_groups_reach_the_outer_folds_and_a_foreign_searchs():
    groups, y = np.arange(120) % 20, np.arange(120) % 2
    spy, X = Spy(lambda value, seen: value not in seen), np.c_[groups, y]

    def inner_score(search, X, y):
        return search.best_score_

    assert validate(spy, X, y).score == 0 and validate(spy, X, y, groups=groups).score == 1
    assert validate(GridSearchCV(spy, {}), X, y, groups=groups, scoring=inner_score).score == 1
    assert validate(KernelSearchCV(spy, {}), X, y, groups=groups.astype(str), scoring=inner_score).score == 1


def test_time_trains_on_the_past_and_masks_the_first_period():
    days, y = np.random.default_rng(0).permutation(120) // 2, np.arange(120) % 2
    time = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    result = validate(Spy(lambda value, seen: value > seen.max()), np.c_[days, y], y, time=time)
    assert result.score == 1 and (result.predictions.mask == (days < 10)).all()


def test_a_trend_gets_no_credit_in_time():
    time = np.arange(300.0)
    y = time + np.random.default_rng(0).normal(size=300)
    model = KernelRegressor(lam=1e-4)
    assert validate(model, time[:, None], y).score > 0.99
    assert validate(model, time[:, None], y, time=time).score < 0.5


def test_a_class_that_comes_late_is_an_error_until_it_is_seen():
    X, y = classes(120, 3)
    time = np.where(y == y.max(), 100 + np.arange(120), np.arange(120))
    result = validate(KernelClassifier("logistic"), X, y, time=time, scoring="neg_log_loss")
    assert result.probabilities.shape == (120, 3) and math.isfinite(result.score)
    np.testing.assert_allclose(result.probabilities.sum(axis=1).compressed(), 1)


def test_the_interval_covers_the_score_on_new_rows():
    random, covered = np.random.default_rng(0), 0
    for _ in range(40):
        y = np.arange(60) % 2
        X = random.normal(size=(60, 2)) + np.outer(y, [1.5, 0])
        model = SVC(kernel="linear")
        low, high = validate(model, X, y).interval
        w, b = clone(model).fit(X, y).coef_[0], clone(model).fit(X, y).intercept_[0]
        covered += low <= stats.norm.cdf(np.array([-b, 1.5 * w[0] + b]) / np.hypot(*w)).mean() <= high
        assert high - low < 0.45
    assert covered >= 37


def test_groups_widen_the_interval_and_a_perfect_score_has_one():
    copies = np.repeat(np.arange(100), 5)
    alone, copied = validate(SVC(), X, Y), validate(SVC(C=0.2), X[copies], Y[copies], groups=copies)
    assert np.ptp(copied.interval) == pytest.approx(np.ptp(alone.interval), rel=0.4)
    low, high = validate(SVC(), 10.0 * Y[:, None], Y).interval
    assert 0.85 < low < 0.99 and high == 1


def test_a_scorer_of_the_users_own_gets_each_model():
    result = validate(SVC(), X, Y, scoring=lambda model, X, y: -len(model.support_))
    assert result.interval[0] < result.score == result.scores.mean() < result.interval[1]
    assert math.isnan(result.baseline)


def test_the_result_reads_as_a_sentence():
    text = str(validate(SVC(), 10.0 * Y[:, None], Y, n_permutations=19))
    assert text.startswith("accuracy 1 (95% interval 0.") and text.endswith("p = 0.05")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": np.arange(100) % 3}, "5 folds need as many groups, but there are only 3"),
        ({"groups": np.where(Y > 0, -1, np.arange(100))}, "lies in one group"),
        ({"groups": np.arange(99)}, "X has 100 rows"),
        ({"groups": [None, *range(99)]}, "groups is missing in row 0"),
        ({"time": np.arange(100) % 4}, "need 6 different dates, but there are only 4"),
        ({"time": ["1/2/2024"] * 100}, "pandas.to_datetime"),
        ({"time": np.arange(100), "cv": KFold()}, "later than those it tests"),
        ({"sample_weight": -np.ones(100)}, "negative"),
        ({"sample_weight": np.full(100, np.nan)}, "NaN"),
        ({"n_permutations": -1}, "whole number"),
        ({"scoring": ["accuracy", "f1"]}, "one scorer"),
        ({"scoring": "roc_auc", "cv": LeaveOneOut()}, "no fold tests them all"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(ValueError, match=message):
        validate(SVC(), X, Y, **options)


@pytest.mark.parametrize("k", [2, 3])
def test_a_multi_label_model_is_scored_as_scikit_learn_scores_its_answers(k):
    y = (X + np.random.default_rng(1).normal(size=X.shape) > 0.2)[:, :k].astype(int)
    model, folds = KernelClassifier("logistic", multi_class="ovr"), KFold(2)
    predicted, majority = cross_val_predict(model, X, y, cv=folds), np.tile(y.mean(axis=0) > 0.5, (100, 1))
    result = validate(model, X, sparse.csr_array(y), folds)
    assert (result.predictions == predicted).all() and result.probabilities.shape == y.shape
    assert result.interval[0] < result.score == metrics.accuracy_score(y, predicted) < result.interval[1]
    assert result.baseline == metrics.accuracy_score(y, majority)
    assert validate(model, X, y, folds, scoring="f1_macro").score == metrics.f1_score(y, predicted, average="macro")
    ranked = validate(
        model, X, y, folds, scoring=metrics.make_scorer(metrics.coverage_error, response_method="predict_proba")
    )
    assert ranked.score == pytest.approx(metrics.coverage_error(y, result.probabilities))


def test_a_linear_model_takes_an_area_and_a_permutation_test():
    y = (X > 0.5).astype(int)
    result = validate(LinearSVC(), X, y, KFold(2), scoring="roc_auc", n_permutations=4)
    assert result.score == pytest.approx(cross_val_score(LinearSVC(), X, y, cv=KFold(2), scoring="roc_auc").mean())
    assert result.baseline == 0.5 and result.p_value == 0.2
