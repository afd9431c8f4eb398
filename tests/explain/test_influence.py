"""The training rows behind one prediction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from mercer import SVC, SVR, AdditiveRegressor, GaussianProcessRegressor, KernelRidge
from mercer.explain import influential_rows
from mercer.io import PreparedModel

X = np.random.default_rng(0).normal(size=(90, 3))
Y, NEW = np.sin(X[:, 0]) + X[:, 1], np.array([0.3, 1.2, -0.5])
NAMES = np.array(["low", "middle", "high"])[np.digitize(Y, [-0.6, 0.6])]


@pytest.mark.parametrize(
    "model", [KernelRidge(0.1, kernel="rbf", gamma=0.5), GaussianProcessRegressor(alpha=0.1, optimizer=None)]
)
def test_the_terms_are_those_of_the_closed_form(model):
    weights, similarities = np.linalg.solve(rbf_kernel(X, gamma=0.5) + 0.1 * np.eye(90), Y), rbf_kernel(X, [NEW], 0.5)
    found, terms = influential_rows(model.fit(X, Y), NEW, 5), weights * similarities[:, 0]
    assert found.index.tolist() == np.argsort(-abs(terms))[:5].tolist()
    assert_allclose(found, np.c_[weights, similarities, terms][found.index], atol=1e-6)


def test_rows_keep_their_positions_and_terms_their_units_through_a_preparation():
    table, weights = pd.DataFrame(X, index=np.r_[:90] + 7).add_prefix("x"), np.resize([0, 1, 1], 90)
    model = PreparedModel(SVR()).fit(table, 500 * Y + 9000, sample_weight=weights)
    found = [influential_rows(model, table.iloc[k], 90) for k in (1, 2)]
    assert weights[found[0].index].all()
    change = found[1]["contribution"].sum() - found[0]["contribution"].sum()
    assert change == pytest.approx(np.diff(model.predict(table[1:3]))[0])


def test_several_classes_set_the_prediction_against_its_nearest_rival():
    model = SVC().fit(X, NAMES)
    found = influential_rows(model, NEW, 90)
    assert model.predict([NEW]) == "high"
    assert set(NAMES[found.index[found["weight"] > 0]]) == {"high"}
    assert len(set(NAMES[found.index[found["weight"] < 0]])) == 1
    assert set(NAMES[influential_rows(model, NEW, 90, output=("low", "middle")).index]) == {"low", "middle"}


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (SVR(), X[:2], "must be one row"),
        (SVR(), NEW[:2], "2 features"),
        (AdditiveRegressor(), NEW, "keeps no numbered"),
    ],
)
def test_wrong_arguments_get_a_clear_error(model, x, message):
    with pytest.raises(ValueError, match=message):
        influential_rows(model.fit(X, Y), x)
