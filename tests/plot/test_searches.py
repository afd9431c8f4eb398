import numpy as np
import pytest
from artists import artists, places
from scipy.stats import loguniform, uniform
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV

from mercer import SVC, KernelClassifier, KernelRegressor, KernelSearchCV, plot

X, y = make_moons(90, noise=0.3, random_state=0)
C, GAMMA = [0.01, 1, 100], [0.1, 1, 10, 100]


def test_two_parameters_give_a_heat_map_with_the_best_marked():
    search = GridSearchCV(SVC(), {"C": C, "gamma": GAMMA}, cv=3).fit(X, y)
    ax = plot.search(search)
    scores = search.cv_results_["mean_test_score"].reshape(3, 4)
    np.testing.assert_array_equal(artists(ax, "scores")[0].get_array(), scores.T)
    assert places(ax, "best") == {(C.index(search.best_params_["C"]), GAMMA.index(search.best_params_["gamma"]))}
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("C", "gamma")

    ax = plot.search(search, parameters="gamma")
    np.testing.assert_array_equal(artists(ax, "scores")[0].get_data(), [GAMMA, scores.max(axis=0)])
    assert places(ax, "best") == {(search.best_params_["gamma"], search.best_score_)}
    assert ax.get_xscale() == "log"


def test_untried_cells_are_blank_and_values_need_not_be_numbers():
    grid = [{"kernel": ["linear"], "C": [1]}, {"kernel": ["rbf"], "C": [1, 10]}]
    ax = plot.search(GridSearchCV(SVC(), grid, cv=2).fit(X, y), parameters=["kernel", "C"])
    assert artists(ax, "scores")[0].get_array().mask.tolist() == [[False, False], [True, False]]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["linear", "rbf"]


def test_an_automatic_search_shows_each_setting_that_it_tried():
    search = KernelSearchCV(SVC()).fit(X, y)
    ax = plot.search(search)
    table = artists(ax, "scores")[0].get_array()
    assert sorted(table.compressed()) == sorted(search.cv_results_["mean_test_score"])
    ((across, up),) = places(ax, "best")
    assert table[int(up), int(across)] == search.best_score_
    assert artists(ax, "blank")


def test_drawn_settings_are_points_at_their_own_values():
    search = KernelSearchCV(SVC(), {"C": loguniform(0.01, 100), "gamma": uniform(1, 2)}, cv=2).fit(X, y)
    ax = plot.search(search, parameters=["C", "gamma"])
    assert places(ax, "scores") == {(params["C"], params["gamma"]) for params in search.cv_results_["params"]}
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")
    np.testing.assert_array_equal(artists(ax, "scores")[0].get_array(), search.cv_results_["mean_test_score"])


def test_the_default_axes_are_those_that_matter():
    grid = {"C": [0.01, 10], "cache_size": [50, 100, 200], "gamma": [1, 1000]}
    ax = plot.search(GridSearchCV(SVC(), grid, cv=2).fit(X, y))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("C", "gamma")


def test_bad_arguments():
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="nothing to draw"):
        plot.search(GridSearchCV(SVC(), {"C": C}, cv=2, scoring=lambda *_: np.nan).fit(X, y))
    with pytest.raises(ValueError, match="fitted search"):
        plot.search(SVC().fit(X, y))
    with pytest.raises(ValueError, match="that were searched: C"):
        plot.search(GridSearchCV(SVC(), {"C": C}, cv=2).fit(X, y), parameters="gamma")


@pytest.mark.parametrize(
    ("estimator", "options", "name"),
    [
        (KernelRegressor(), {"criterion": "gcv"}, "GCV"),
        (KernelClassifier(), {"criterion": "gacv"}, "GACV"),
        (KernelClassifier("logistic"), {"criterion": "rangacv"}, "randomized GACV"),
        (KernelClassifier("logistic"), {"criterion": "alo"}, "held-out loss"),
        (KernelRegressor(), {}, "held-out loss"),
        (KernelRegressor(), {"scoring": "neg_mean_absolute_error"}, "mean absolute error"),
    ],
)
def test_a_loss_is_drawn_as_itself_with_the_best_at_the_bottom(estimator, options, name):
    search = KernelSearchCV(estimator, {"gamma": [0.3, 3], "lam": [1e-4, 1e-3, 1e-2, 0.1]}, **options).fit(X, y)
    table = -search.cv_results_["mean_test_score"].reshape(2, 4)
    ax = plot.search(search, parameters="lam")
    np.testing.assert_array_equal(artists(ax, "scores")[0].get_ydata(), table.min(axis=0))
    assert places(ax, "best") == {(search.best_params_["lam"], table.min())} and table.min() > 0
    assert ax.get_ylabel() == f"{name} (lower is better)"

    (image,) = artists(plot.search(search), "scores")
    np.testing.assert_array_equal(image.get_array(), table.T)
    assert sum(image.to_rgba(table.min())) > sum(image.to_rgba(table.max()))
