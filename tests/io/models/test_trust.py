"""Models through skops and MLflow, with the types that Mercer lists as trusted."""

import numpy as np
import pytest
import skops.io
from model_zoo import TABLE, TWO, ZOO, X, fitted, outputs
from numpy.testing import assert_array_equal
from skops.io.exceptions import UntrustedTypesFoundException

import mercer
from mercer.io import PreparedModel, trusted_types


def through_skops(model):
    return skops.io.loads(skops.io.dumps(model), trusted=trusted_types())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(ZOO.keys() - {"kernel_on_names"}))  # its centres are a frame, which skops lacks
def test_every_kind_of_model_comes_back(name):
    model, rows = fitted(name), ZOO[name][1]
    expected = outputs(model, rows)  # first, so that whatever a prediction leaves in the model is saved too
    assert outputs(through_skops(model), rows) == expected


@pytest.mark.filterwarnings("ignore")
def test_an_interaction_keeps_its_name():
    model = fitted("additive_regressor")
    assert any(isinstance(name, tuple) for name in model.term_df_)
    assert through_skops(model).term_df_ == model.term_df_


def test_a_large_updated_model_goes_on():
    rows = np.random.default_rng(0).normal(size=(600, 2))
    y, model = rows.prod(axis=1) > 0, mercer.SVC(gamma=1)
    again = through_skops(model.partial_fit(rows[:590], y[:590]))
    assert_array_equal(*(each.partial_fit(rows[590:], y[590:]).evaluate(rows) for each in (again, model)))


def dot(x, z):
    return x @ z.T


def test_a_users_function_is_not_trusted():
    with pytest.raises(UntrustedTypesFoundException, match="dot"):
        through_skops(mercer.SVC(kernel=dot).fit(X, TWO))


def test_mlflow_saves_and_serves_a_model(tmp_path):
    import mlflow

    model, folder = PreparedModel(mercer.SVC()).fit(TABLE, TWO), tmp_path / "model"
    mlflow.sklearn.save_model(model, folder, skops_trusted_types=trusted_types(), pip_requirements=["numpy"])
    assert (folder / "model.skops").exists()
    assert_array_equal(mlflow.pyfunc.load_model(folder).predict(TABLE), model.predict(TABLE))
    assert np.array_equal(mlflow.sklearn.load_model(folder).decision_function(TABLE), model.decision_function(TABLE))
