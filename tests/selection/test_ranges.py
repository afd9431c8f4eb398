import numpy as np
import pytest
from samples import classes, label, numbers
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import SVC, SVR, KernelClassifier, KernelRegressor, KernelRidge, KernelSearchCV, NuSVC, NuSVR, kernels
from mercer.selection.ranges import Axis, Exploration


def tried(search, name):
    return np.unique(search.cv_results_[f"param_{name}"].data.astype(float))


def test_a_range_is_widened_while_the_best_lies_on_its_edge():
    scores = {}

    def evaluate(settings, may_drop):
        points = [(np.log2(setting["a"]), np.log2(setting["b"])) for setting in settings]
        assert not scores.keys() & points
        scores.update({(a, b): -((a - 11) ** 2) - (b + 7) ** 2 for a, b in points})
        return [np.array([scores[point]]) for point in points]

    Exploration([Axis("a", [0, 2, 4]), Axis("b", [-2, 0, 2])], evaluate).from_coarse_grid()
    assert max(scores, key=scores.get) == (11, -7)
    assert len(scores) < 50


def test_gains_far_below_the_folds_noise_are_not_followed():
    asked = []

    def evaluate(settings, may_drop):
        asked.extend(setting["a"] for setting in settings)
        return [np.array([0.8, 0.9]) - 0.01 / setting["a"] for setting in settings]

    Exploration([Axis("a", [0, 2, 4])], evaluate).from_coarse_grid()
    assert asked == [1, 4, 16, 64, 32, 128]


def test_targets_far_larger_than_the_tolerance():
    X, y = numbers(450)
    assert KernelSearchCV(SVR(gamma=0.5), {"C": [1e2, 1e3]}).fit(X, 500 * y).best_score_ > 0.8


def test_the_choice_does_not_depend_on_the_units():
    X, y = numbers(80)
    plain, scaled = (KernelSearchCV(SVR(), cv=3).fit(X * a + 5 * a, y * b) for a, b in ((1, 1), (1024, 1 / 64)))
    factors = {"C": 1 / 64, "epsilon": 1 / 64, "gamma": 2**-20}
    assert scaled.best_params_ == {name: value * factors[name] for name, value in plain.best_params_.items()}
    assert plain.best_score_ > 0.8


def test_fine_structure_is_found():
    X = np.random.default_rng(0).uniform(0, 6, (2500, 2))
    y = X.astype(int).sum(axis=1) % 2
    assert SVC().fit(X[:800], y[:800]).score(X[800:], y[800:]) < 0.65
    assert KernelSearchCV(SVC(), cv=3).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.87


def test_a_linear_kernel_reaches_columns_far_smaller_than_the_others():
    X, y = classes(100)
    X = np.c_[X, 1000 * np.random.default_rng(1).normal(size=100)]
    assert KernelSearchCV(SVC(kernel="linear")).fit(X, y).best_score_ > 0.75


def test_hopeless_settings_are_dropped():
    search = KernelSearchCV(SVC()).fit(*classes(200))
    narrowest = search.cv_results_["param_gamma"] == tried(search, "gamma")[-1]
    assert narrowest.sum() < 6


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (NuSVC(), {"nu", "gamma"}),
        (SVC(kernel="linear"), {"C"}),
        (SVC(kernel="poly"), {"C"}),
        (SVC(kernel=kernels.Gaussian(sigma=1)), {"C", "kernel__sigma"}),
        (SVC(kernel=kernels.Matern()), {"C", "kernel__length_scale"}),
        (SVC(kernel=kernels.Laplacian()), {"C", "kernel__gamma"}),
        (SVC(kernel=kernels.Gaussian().on([0, 1])), {"C", "kernel__kernel__gamma"}),
        (KernelClassifier("logistic"), {"lam", "gamma"}),
        (make_pipeline(StandardScaler(), SVC()), {"svc__C", "svc__gamma"}),
    ],
    ids=label,
)
def test_classifiers_get_their_own_axes(model, names):
    search = KernelSearchCV(model, cv=3, error_score="raise").fit(*classes(90))
    assert set(search.best_params_) == names
    assert search.best_score_ > 0.72


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (NuSVR(), {"C", "nu", "gamma"}),
        (KernelRidge(kernel="rbf"), {"alpha", "gamma"}),
        (KernelRegressor("pinball"), {"lam", "gamma"}),
        (KernelRegressor(n_centers=20), {"lam", "gamma"}),
        (KernelRegressor(kernel=kernels.ThinPlate()), {"lam"}),
    ],
    ids=label,
)
def test_regressors_get_their_own_axes(model, names):
    search = KernelSearchCV(model, cv=3, scoring="r2", error_score="raise").fit(*numbers(90))
    assert set(search.best_params_) == names
    assert search.best_score_ > 0.8


def test_names_restrict_the_search():
    search = KernelSearchCV(SVC(gamma=0.25), ["C"]).fit(*classes(60))
    assert list(search.best_params_) == ["C"] and search.best_estimator_.gamma == 0.25


def test_sparse_and_precomputed_data_get_the_same_ranges():
    X, y = classes(60)
    assert (
        KernelSearchCV(SVC()).fit(sparse.csr_array(X), y).best_params_ == KernelSearchCV(SVC()).fit(X, y).best_params_
    )
    linear, given = (
        KernelSearchCV(SVC(kernel=name)).fit(A, y) for name, A in (("linear", X), ("precomputed", X @ X.T))
    )
    assert tried(linear, "C").tolist() == tried(given, "C").tolist()


def test_identical_rows_give_a_warning_and_no_error():
    with pytest.warns(UserWarning, match="majority"):
        KernelSearchCV(SVC()).fit(np.ones((20, 2)), np.arange(20) % 2)
