import pickle
import time

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from samples import classes, numbers, weights
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import accuracy_score, make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mercer
from mercer import SVC, SVR, KernelRegressor, KernelRidge, KernelSearchCV, NuSVC, losses

GRID = {"C": [0.1, 1, 10], "gamma": [0.1, 1]}
X, Y = classes(90)


def both(model, grid, X=X, y=Y, params=None, **options):
    options = {"cv": 5} | options
    ours, theirs = (kind(model, grid, **options).fit(X, y, **params or {}) for kind in (KernelSearchCV, GridSearchCV))
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, wanted in theirs.cv_results_.items():
        if "_test_" in key and "rank" not in key:
            np.testing.assert_allclose(ours.cv_results_[key], wanted, atol=1e-9, err_msg=key)
    for name in ("best_index_", "best_params_", "best_score_", "n_splits_", "multimetric_", "n_features_in_"):
        assert getattr(ours, name, None) == pytest.approx(getattr(theirs, name, None)), name
    return ours


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")
@parametrize_with_checks(
    [
        KernelSearchCV(SVC(), {"C": [0.1, 1]}, cv=2, error_score="raise"),
        KernelSearchCV(KernelRegressor(), {"lam": [0.01, 0.1]}, cv=2, error_score="raise"),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_stands_in_for_the_best_model():
    frame = pd.DataFrame(X, columns=list("abc"))
    search = both(SVC(), GRID, frame)
    plain = SVC(**search.best_params_).fit(frame, Y)
    assert search.decision_function(frame).tolist() == plain.decision_function(frame).tolist()
    assert search.score(frame, Y) == plain.score(frame, Y)
    assert (search.status_, list(search.feature_names_in_), list(search.classes_)) == ("complete", list("abc"), [0, 1])
    assert len(pd.DataFrame(search.cv_results_)) == 6


def test_weights_go_to_the_fit_and_the_scorer_and_groups_to_the_splitter():
    both(SVC(), GRID, params={"sample_weight": weights(90), "groups": np.arange(90) % 7}, cv=GroupKFold(3))


@pytest.mark.parametrize("refit", ["roc_auc", False, lambda results: int(results["mean_test_f1"].argmin())])
def test_several_metrics(refit):
    search = both(SVC(), GRID, scoring=["f1", "roc_auc"], refit=refit)
    assert hasattr(search, "best_estimator_") == bool(refit)


def test_a_scoring_function_gets_a_real_model():
    def measures(model, X, y):
        return {"half": model.score(X[::2], y[::2]), "size": -len(model[-1].support_)}

    both(make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.1, 10]}, scoring=measures, refit="size")
    both(make_pipeline(SVC()), {"svc__C": [0.1, 10]}, scoring=measures, refit="size")


def test_other_estimators_are_fitted_plainly():
    both(svm.SVC(), GRID)
    with pytest.raises(ValueError, match="give param_grid"):
        KernelSearchCV(svm.SVC()).fit(X, Y)


def test_a_regressor_is_scored_by_its_own_loss():
    (X, y), model, grid = numbers(80), KernelRegressor(losses.Pinball(0.9)), {"lam": [1e-3, 0.1]}
    pinball = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    ours = KernelSearchCV(model, grid, cv=5).fit(X, y, sample_weight=weights(80))
    theirs = GridSearchCV(model, grid, scoring=pinball).fit(X, y, sample_weight=weights(80))
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    piped = KernelSearchCV(make_pipeline(StandardScaler(), model), {}, return_train_score=True).fit(X, y)
    assert piped.score(X, y) == pytest.approx(pinball(piped, X, y))


def test_nested_grouped_cross_validation_with_routing():
    groups, w = np.arange(90) // 6, 1 + weights(90)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, SVC().set_fit_request(sample_weight=True))
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=True)
        outcomes = [
            cross_validate(
                kind(model, {"svc__C": [0.1, 1, 10]}, cv=GroupKFold(3), scoring=scorer),
                *(X, Y),
                cv=GroupKFold(3),
                params={"groups": groups, "sample_weight": w},
                return_estimator=True,
                error_score="raise",
            )
            for kind in (KernelSearchCV, GridSearchCV)
        ]
    np.testing.assert_allclose(outcomes[0]["test_score"], outcomes[1]["test_score"])
    for ours, theirs in zip(outcomes[0]["estimator"], outcomes[1]["estimator"], strict=True):
        np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("error_score", [np.nan, 0.25])
def test_one_failing_setting_does_not_lose_the_rest(error_score):
    with pytest.warns(FitFailedWarning, match="infeasible"):
        both(NuSVC(), {"nu": [0.95, 0.3, 0.5]}, error_score=error_score)
    with pytest.warns(FitFailedWarning, match="'C' parameter"):
        both(SVC(), {"C": [1, -1, 3, "big"]}, error_score=error_score)


@pytest.mark.filterwarnings("ignore:One or more of the test scores", "ignore:.*majority")
def test_one_failing_fold_does_not_lose_the_others():
    X, y = np.r_[0, np.arange(12.0)][:, None], np.r_[1, np.arange(12) > 5]
    folds = [(np.arange(1, 13), np.arange(3)), (np.arange(13), np.arange(3))]
    with pytest.warns(FitFailedWarning, match="hard margin"):
        both(SVC(kernel="linear"), {"C": [1, np.inf]}, X, y, cv=folds)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (SVC(), {"param_grid": {"C": [-1, 1]}, "error_score": "raise"}, "'C' parameter"),
        (SVC(), {"param_grid": {"C": [-1]}}, "All the 5 fits failed"),
        (SVC(), {"param_grid": {"lam": [1]}}, "Invalid parameter 'lam'"),
        (SVC(), {"param_grid": [{"C": [1]}, {"lam": [1]}]}, "Invalid parameter 'lam'"),
        (SVC(), {"param_grid": []}, "no settings"),
        (SVC(), {"param_grid": ["degree"]}, "only for"),
        (SVC(), {"cv": iter([])}, "no splits"),
        (SVC(), {"max_time": -1}, "'max_time' parameter"),
        (SVC(), {"scoring": ["f1", "recall"]}, "refit must be set"),
        (SVC(n_jobs="all"), {"param_grid": GRID}, "'n_jobs' parameter"),
        (make_pipeline(FunctionTransformer(np.linalg.inv), SVC()), {"param_grid": {}}, "must be square"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(ValueError, match=message):
        KernelSearchCV(model, **options).fit(X, Y)


def test_a_classifier_that_learns_nothing_is_reported():
    with pytest.warns(UserWarning, match="does not beat always predicting the majority class"):
        KernelSearchCV(SVC(), {"C": [1e-4, 1e-3]}).fit(X, Y)
    with pytest.warns(UserWarning, match="majority class"):
        KernelSearchCV(SVC(), {"C": [1e-4, 1e-3]}, criterion="gacv").fit(X, Y)


def test_fits_that_stop_short_are_reported():
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        KernelSearchCV(SVR(max_time=1e-9), {"C": [1]}, refit=False).fit(X, Y)


def scorer_that(act, after):
    calls = []

    def scorer(model, X, y):
        calls.append(1)
        if len(calls) > after:
            act()
        return model.score(X, y)

    return scorer


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("grid", [GRID, None])
def test_ctrl_c_keeps_the_finished_settings(grid):
    with pytest.warns(UserWarning, match="was interrupted. It chose among the 2 settings"):
        search = KernelSearchCV(SVC(), grid, scoring=scorer_that(interrupt, 12)).fit(X, Y)
    assert (search.status_, len(search.cv_results_["params"]), len(search.predict(X))) == ("interrupted", 2, 90)


def test_ctrl_c_before_any_setting_is_finished_is_passed_on():
    with pytest.raises(KeyboardInterrupt):
        KernelSearchCV(SVC(), GRID, scoring=scorer_that(interrupt, 2)).fit(X, Y)


@pytest.mark.filterwarnings("ignore:.*majority")
def test_running_out_of_time_keeps_at_least_one_setting(monkeypatch):
    with pytest.warns(UserWarning, match="ran out of time"):
        search = KernelSearchCV(SVC(), GRID, max_time=1e-9).fit(X, Y)
    assert (search.status_, len(search.cv_results_["params"])) == ("max_time", 1)
    late = scorer_that(lambda: monkeypatch.setattr(time, "time", lambda: 1e12), 14)
    with pytest.warns(UserWarning, match="among the 3 settings"):
        KernelSearchCV(SVC(), GRID, max_time=1000, scoring=late).fit(X, Y)


def test_a_progress_bar_only_when_asked(capsys):
    KernelSearchCV(SVC(), GRID).fit(X, Y)
    assert capsys.readouterr() == ("", "")
    KernelSearchCV(SVC(), GRID, verbose=True).fit(X, Y)
    assert "6/6" in capsys.readouterr().err


def test_a_second_fit_forgets_the_first():
    search = KernelSearchCV(SVC(), GRID).fit(pd.DataFrame(X, columns=list("abc")), Y)
    search.set_params(refit=False).fit(X, Y)
    assert not hasattr(search, "best_estimator_") and not hasattr(search, "feature_names_in_")


@pytest.mark.parametrize(
    ("final", "grid"),
    [(SVC(), {"svc__C": [0.1, 1], "svc__gamma": [0.1, 1]}), (KernelRidge(n_centers=2), {"kernelridge__alpha": [1, 2]})],
)
def test_settings_are_spread_over_a_dask_cluster(final, grid):
    distributed = pytest.importorskip("distributed")
    model = make_pipeline(StandardScaler(), final)
    with distributed.Client(processes=False, n_workers=2, dashboard_address=None) as client:
        with joblib.parallel_config(backend="dask"):
            spread = KernelSearchCV(model, grid).fit(X, Y)
        assert any("_run_remotely" in str(task) for task in client.cluster.scheduler.transition_log)
    here = KernelSearchCV(model, grid).fit(X, Y)
    assert spread.cv_results_["mean_test_score"].tolist() == here.cv_results_["mean_test_score"].tolist()


@pytest.mark.parametrize("search", [KernelSearchCV(SVC(), GRID, cv=KFold(3)), KernelSearchCV(KernelRegressor())])
def test_a_fitted_search_is_saved_and_loaded(search, tmp_path):
    mercer.save(search.fit(X, Y), tmp_path / "search.mercer")
    for loaded in (mercer.load(tmp_path / "search.mercer"), pickle.loads(pickle.dumps(search))):
        assert (loaded.best_params_, loaded.score(X, Y)) == (search.best_params_, search.score(X, Y))
        pd.testing.assert_frame_equal(pd.DataFrame(loaded.cv_results_), pd.DataFrame(search.cv_results_))


class Recorder:
    def __init__(self):
        self.events, self.rows = [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def on_fit_task_begin(self, estimator, context, *, X=None):
        self.events.append(("begin", context.task_name, context.task_id, context.max_subtasks))
        self.rows.append(None if X is None else len(X))

    def on_fit_task_end(self, estimator, context):
        self.events.append(("end", context.task_name, context.task_id))

    def teardown(self, estimator, context):
        self.events.append("teardown")


def test_callbacks_hear_what_they_would_from_a_grid_search():
    ours, theirs = Recorder(), Recorder()
    for kind, recorder in ((KernelSearchCV, ours), (GridSearchCV, theirs)):
        kind(SVC(), {"C": [1, 10]}, cv=3).set_callbacks(recorder).fit(X, Y)
    assert (ours.events, ours.rows) == (theirs.events, theirs.rows)


def test_callbacks_are_torn_down_after_a_failure_and_follow_a_search_with_no_grid():
    recorder = Recorder()
    search = KernelSearchCV(SVC(), ["C"], cv=2).set_callbacks(recorder).fit(X, Y)
    assert len(recorder.events) == 2 + 2 * (3 + 2 * len(search.cv_results_["params"]))
    recorder.events.clear()
    with pytest.raises(ValueError, match="Invalid parameter"):
        search.set_params(param_grid={"misspelt": [1]}).fit(X, Y)
    assert recorder.events[-1] == "teardown"


def test_a_prepared_model_is_tuned_on_the_ranges_of_its_prepared_rows():
    rows, y = numbers(80)
    table, model = pd.DataFrame(1e4 * rows).add_prefix("x"), mercer.io.PreparedModel(KernelRegressor())
    search = KernelSearchCV(model, cv=3, scoring="neg_mean_squared_error").fit(table, 1e3 * y)
    assert set(search.best_params_) == {"estimator__lam", "estimator__gamma"}
    grid = {name: [value] for name, value in search.best_params_.items()}
    expected = GridSearchCV(model, grid, cv=3, scoring="neg_mean_squared_error").fit(table, 1e3 * y)
    assert search.best_score_ == pytest.approx(expected.best_score_) and search.best_score_ > -0.5 * np.var(1e3 * y)
    errors = expected.best_estimator_.predict(table, return_std=True)[1]
    np.testing.assert_allclose(search.predict(table, return_std=True)[1], errors)


def test_a_prepared_quantile_is_tuned_by_its_own_loss():
    rows, y = numbers(80)
    table, model = pd.DataFrame(rows).add_prefix("x"), mercer.io.PreparedModel(KernelRegressor(losses.Pinball(0.9)))
    search = KernelSearchCV(model, {"estimator__lam": [1e-3]}).fit(table, y)
    loss = mean_pinball_loss(y, search.predict(table), alpha=0.9)
    assert search.score(table, y) == pytest.approx(-loss / y.std())
