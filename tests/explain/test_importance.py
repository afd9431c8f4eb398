"""Permutation importances, beside closed forms and scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.inspection import permutation_importance

from mercer import SVC, AnomalyDetector, KernelRidge
from mercer.explain import importance
from mercer.io import PreparedModel

RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.normal(size=(1000, 3)), np.ones(1000)]
SLOPES = np.array([2.0, -1.0, 0.0, 0.0])
LINE = KernelRidge(1e-9).fit(X, X @ SLOPES)


def test_a_line_loses_twice_each_terms_variance():
    found = importance(LINE, X, X @ SLOPES, scoring="neg_mean_squared_error", n_repeats=40)
    assert_allclose(found["importance"], 2 * SLOPES**2 * X.var(axis=0), rtol=0.02, atol=1e-9)
    assert found.index.tolist() == [0, 1, 2, 3] and found.loc[3].tolist() == [0, 0]


def test_the_mean_and_the_spread_are_those_of_scikit_learn():
    y, weights = X[:, 0] * X[:, 1] + X[:, 0] > 0, RANDOM.uniform(size=500)
    model, options = SVC().fit(X[:500], y[:500]), {"sample_weight": weights, "n_repeats": 100, "random_state": 0}
    ours, theirs = (each(model, X[500:], y[500:], **options) for each in (importance, permutation_importance))
    assert_allclose(ours["importance"], theirs.importances_mean, atol=0.01)
    assert_allclose(ours["std"], theirs.importances_std, rtol=0.3)


def test_sparse_rows_give_the_same_and_no_rows_are_changed():
    rows = X.clip(0)
    found = [importance(LINE, each, rows @ SLOPES) for each in (rows, sparse.csc_array(rows))]
    assert_allclose(*found, atol=1e-9)
    assert (rows == X.clip(0)).all()


def test_a_table_is_ranked_by_its_own_columns():
    table = pd.DataFrame({"idle": X[:, 0], "plan": RANDOM.choice(list("abc"), 1000), "age": X[:, 1]}, 5 * np.r_[:1000])
    y = (table["plan"] == "b") * 3 + table["age"] > 1.5
    found = importance(PreparedModel(SVC()).fit(table[:500], y[:500]), table[500:], y[500:])
    assert found["importance"].sort_values().index.tolist() == ["idle", "age", "plan"]


def test_a_detector_is_judged_by_its_auc():
    rows, y = X[800:, :3].copy(), np.resize([1, 1, 1, -1], 200)
    rows[y < 0, 1] += 6
    found = importance(AnomalyDetector().fit(X[:800, :3]), rows, y)["importance"]
    assert found[1] == pytest.approx(0.5, abs=0.1) and abs(found[[0, 2]]).max() < 0.02


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": None}, "needs two or more rows, and their targets"),
        ({"y": [1, 2]}, "inconsistent numbers"),
        ({"X": X[:0]}, "X is empty"),
        ({"X": X[:, :2]}, "has 2 features"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"model": KernelRidge()}, "not fitted"),
    ],
)
def test_wrong_arguments_get_a_clear_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        importance(**{"model": LINE, "X": X, "y": X[:, 0]} | arguments)
