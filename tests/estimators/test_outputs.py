"""Every regressor takes several outputs, and gives each what it would get alone."""

import numpy as np
import pytest
from model_files import reloaded
from samples import numbers, weights
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from mercer import SVR, KernelRegressor, KernelRidge, KernelSearchCV, NuSVR, kernels

MODELS = [
    SVR(),
    SVR(kernel="linear"),
    NuSVR(),
    KernelRegressor(),
    KernelRegressor("pinball", kernels.ThinPlate()),
    KernelRegressor("poisson"),
    KernelRegressor("tukey"),
    KernelRegressor("huber", n_centers=20),
    KernelRidge(kernel="rbf"),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def data(n=80):
    X, y = numbers(n)
    return X, abs(np.c_[y, X[:, 0] * X[:, 1], np.ones(n)])


@each_model
def test_each_output_is_its_own_fit(model):
    (X, Y), w = data(), weights(80)
    together = clone(model).fit(X, Y, w)
    alone = np.transpose([clone(model).fit(X, y, w).predict(X) for y in Y.T])
    np.testing.assert_allclose(together.predict(X), alone, atol=1e-7)
    np.testing.assert_array_equal(reloaded(together).predict(X), together.predict(X))
    assert together.certificate_.converged and len(together.certificate_.parts) == 3
    np.testing.assert_allclose(together.set_params(warm_start=True).fit(X, Y, w).predict(X), alone, atol=1e-6)


def test_an_svms_attributes_have_a_row_for_each_output():
    X, Y = data()
    model = SVR(kernel="linear").fit(X, Y)
    np.testing.assert_allclose(model.dual_coef_ @ model.support_vectors_, model.coef_, atol=1e-10)
    np.testing.assert_allclose(X @ model.coef_.T + model.intercept_, model.predict(X), atol=1e-10)


@pytest.mark.parametrize(("model", "grid"), [(SVR(), {"C": [0.1, 3]}), (KernelRegressor(), {"lam": [1e-3, 0.1]})])
def test_a_search_scores_them_as_separate_fits_do(model, grid):
    scoring = "neg_mean_squared_error"  # the constant output's R² is 1 or 0, by the last bit of its prediction
    ours, theirs = (kind(model, grid, cv=5, scoring=scoring).fit(*data()) for kind in (KernelSearchCV, GridSearchCV))
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-6)


@pytest.mark.parametrize("criterion", ["cv", "loo", "alo"])
def test_a_search_needs_no_grid(criterion):
    X, Y = data(40)
    assert KernelSearchCV(SVR(), criterion=criterion).fit(X, Y[:, :2]).score(X, Y[:, :2]) > 0.7
