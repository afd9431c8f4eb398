"""The anomaly detector, on tables whose anomalies are known."""

import numpy as np
import pandas as pd
import pytest
from model_files import reloaded
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runs import assert_agrees
from scipy import sparse, stats
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from mercer import AnomalyDetector, explain
from mercer.auto import detector
from mercer.io import DataError, DataWarning, to_onnx


def machines(n, seed):
    """Two working points, a heat that follows the load, an amount in large units, and a category."""
    random = np.random.default_rng(seed)
    load = random.choice([20.0, 80.0], n) + 4 * random.normal(size=n)
    columns = {"load": load, "heat": load / 2 + random.normal(size=n), "cost": random.lognormal(12, 0.3, n)}
    return pd.DataFrame(
        columns | {"mode": random.choice(["auto", "manual"], n, p=[0.7, 0.3]), "phases": 3, "state": "on"}
    )


@pytest.fixture(scope="module")
def model():
    return AnomalyDetector().fit(machines(2000, 0))


def draws(kind, n, seed):
    random = np.random.default_rng(seed)
    if kind == "counts":
        return random.poisson(1.5, (n, 4))
    if kind == "related":  # a total of the others, two near copies, and some gaps
        X = random.normal(size=(n, 3))
        X = np.c_[X, X.sum(axis=1), X[:, :2] + 0.02 * random.normal(size=(n, 2))]
        return np.where(random.random(X.shape) < 0.001, np.nan, X)
    return random.standard_t(2, (n, 3)) if kind == "heavy" else random.normal(size=(n, 60 if kind == "wide" else 2))


@pytest.mark.parametrize("share", [0.01, 0.1])
@pytest.mark.parametrize("kind", ["plain", "heavy", "wide", "counts", "related"])
def test_false_alarms_come_at_the_share_that_was_asked(kind, share):
    fitted = AnomalyDetector(share).fit(X := draws(kind, 2000, 0))
    low, high = stats.beta(share * 2000, (1 - share) * 2000).interval(0.999)  # of an order statistic's share
    assert low < np.mean(fitted.predict(draws(kind, 20_000, 1)) < 0) < high
    assert np.mean(fitted.predict(X) < 0) <= share


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("load", 50.0),
        ("heat", 40.0),
        ("cost", 3e6),
        ("mode", "test"),
        ("mode", None),
        ("heat", np.nan),
        ("phases", 2),
        ("state", "off"),
    ],
)
@pytest.mark.filterwarnings("ignore::mercer.io.DataWarning")
def test_each_kind_of_fault_is_flagged_and_blamed_on_its_column(model, column, value):
    rows = pd.DataFrame([{"load": 20.0, "heat": 10.0, "cost": 1.6e5, "mode": "auto", "phases": 3, "state": "on"}] * 2)
    rows.loc[1, column] = value
    assert model.predict(rows).tolist() == [1, -1]
    parts = explain.shapley(model, rows[1:], rows[:1])
    assert parts.to_frame().iloc[0].idxmax() == column
    assert_allclose(parts.predictions, -model.score_samples(rows[1:]))


def test_it_sees_a_broken_relation_better_than_an_isolation_forest():
    X, new = (machines(1000, seed).iloc[:, :3].to_numpy() for seed in (0, 1))
    new = np.r_[new, new[:100] + np.array([0, 6, 0])]  # six of the residual's deviations, and 0.4 of the heat's
    models = AnomalyDetector(), IsolationForest(random_state=0)
    ours, theirs = (roc_auc_score(np.r_[:1100] < 1000, each.fit(X).score_samples(new)) for each in models)
    assert ours > max(theirs, 0.99)


def test_relations_are_exported_and_saved():
    X = draws("related", 600, 0)
    fitted, new = AnomalyDetector().fit(X), np.r_[X, draws("related", 300, 1), X[:9] + np.eye(9, 6) / 2]
    assert len(fitted.scaling_.residual_means) == 3 and (fitted.predict(new[-9:-3]) == -1).all()
    assert_agrees(to_onnx(reloaded(fitted)), fitted, new, atol=1e-8)


def test_no_row_vouches_for_itself():
    X = draws("plain", 1000, 0)
    X[:3] = [[9, 0], [0, -9], [7, 7]]
    assert (AnomalyDetector().fit(X).predict(X[:3]) == -1).all()


def test_units_and_layout_do_not_matter():
    X, new = draws("heavy", 300, 0), draws("heavy", 50, 1)
    scores = AnomalyDetector().fit(X).score_samples(new)
    for change in (lambda rows: rows * [1e-9, 1, 1e12] + [0, 1e3, 0], sparse.csr_array, pd.DataFrame):
        assert_allclose(AnomalyDetector().fit(change(X)).score_samples(change(new)), scores, atol=1e-4)


def test_scores_keep_falling_far_from_the_rows():
    fitted = AnomalyDetector().fit(draws("plain", 300, 0))
    scores = fitted.score_samples([[0, 0], [5, 0], [20, 0], [60, 0], [1e60, 0]])
    assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()


def test_rows_beyond_the_fitted_ones_still_set_the_threshold(monkeypatch):
    monkeypatch.setattr(detector, "_MOST_FITTED", 2000)
    fitted = AnomalyDetector(0.002).fit(draws("plain", 20_000, 0))
    assert fitted.machine_.shape_fit_[0] == 2000
    assert np.mean(fitted.predict(draws("plain", 50_000, 1)) < 0) == pytest.approx(0.002, abs=0.001)


def test_the_share_can_change_after_the_fit():
    X = draws("plain", 500, 0)
    assert_array_equal(
        AnomalyDetector().fit(X).set_params(false_alarms=0.2).predict(X), AnomalyDetector(0.2).fit_predict(X)
    )


def test_dates_and_text_are_left_out_and_too_few_rows_are_told():
    table = machines(200, 0).assign(day=pd.date_range("2024-01-01", periods=200), made="2024-08-01")
    with pytest.warns(DataWarning, match="Left out.*'day'"):
        fitted = AnomalyDetector().fit(table)
    assert_array_equal(
        fitted.predict(table.assign(day=pd.Timestamp("2031-01-01"), made="2031-01-01")), fitted.predict(table)
    )
    with pytest.warns(DataWarning), pytest.raises(DataError, match="nothing to learn"):
        AnomalyDetector().fit(table[["day"]])
    with pytest.warns(DataWarning, match="Expect 1 in 31"):
        AnomalyDetector().fit(draws("plain", 30, 0))


@pytest.mark.parametrize(
    ("share", "X", "message"),
    [(5, np.eye(3), "false_alarms"), (0.1, np.eye(1), "1 sample"), (0.1, np.eye(3, 2001), "at most 2,000")],
)
def test_wrong_input_gets_a_clear_error(share, X, message):
    with pytest.raises(ValueError, match=message):
        AnomalyDetector(share).fit(X)


@parametrize_with_checks([AnomalyDetector(0.1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
