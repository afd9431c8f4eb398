import numpy as np
import pytest
from samples import classes, numbers
from scipy.stats import loguniform
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.model_selection import RandomizedSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import SVC, SVR, KernelSearchCV

X, Y = classes(60, 3)


@pytest.mark.parametrize("n_iter", [None, 4])
def test_distributions_are_drawn_as_scikit_learn_draws_them(n_iter):
    space = {"C": loguniform(0.1, 100), "gamma": [0.1, 1.0]}
    ours = KernelSearchCV(SVC(), space, cv=3, n_iter=n_iter, random_state=7).fit(X, Y).cv_results_
    theirs = RandomizedSearchCV(SVC(), space, cv=3, n_iter=n_iter or 10, random_state=7).fit(X, Y).cv_results_
    assert ours["params"] == theirs["params"]
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=0.02)


def test_ranges_are_those_of_the_targets_that_the_machine_gets():
    X, y = numbers(60)
    model = TransformedTargetRegressor(make_pipeline(StandardScaler(), SVR()), transformer=StandardScaler())
    small, large = (KernelSearchCV(model, cv=2).fit(unit * X, unit * y) for unit in (1, 1024))
    assert small.best_params_ == large.best_params_ and small.best_score_ > 0.5
    assert set(small.best_params_) == {f"regressor__svr__{name}" for name in ("C", "gamma", "epsilon")}


@pytest.mark.parametrize("wrapper", [OneVsRestClassifier, lambda model: CalibratedClassifierCV(model, cv=2)])
def test_ranges_reach_through_a_classifiers_wrapper(wrapper):
    search = KernelSearchCV(wrapper(SVC()), cv=2).fit(1000 * X, Y)
    assert set(search.best_params_) == {"estimator__C", "estimator__gamma"}
    assert search.best_params_["estimator__gamma"] < 1e-4 and search.best_score_ > 0.6


def test_a_grid_for_other_steps_mixes_with_ranges_for_what_is_left_at_its_default():
    grid = {"pca__n_components": [1, 2]}

    def searched(machine, grid):
        return set(KernelSearchCV(make_pipeline(PCA(), machine), grid, cv=2).fit(X, Y).best_params_)

    assert searched(SVC(), grid) == {"pca__n_components", "svc__C", "svc__gamma"}
    assert searched(SVC(C=3), grid) == {"pca__n_components", "svc__gamma"}
    assert searched(SVC(), [grid, "svc__C"]) == searched(SVC(), grid | {"svc__C": [1]}) == {*grid, "svc__C"}


@pytest.mark.parametrize(
    ("options", "message"), [({"n_iter": 3}, "n_iter counts draws"), ({"param_grid": [{"C": [1]}, "C"]}, "only one")]
)
def test_a_contradiction_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        KernelSearchCV(SVC(), **options).fit(X, Y)
