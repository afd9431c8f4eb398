"""A search with no grid tries its coarse grid on a sample, if the rows are many."""

import numpy as np
import pytest
from samples import classes, numbers
from sklearn.model_selection import GridSearchCV, KFold

from mercer import SVC, KernelRegressor, KernelSearchCV
from mercer.selection import screening


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(screening, "_LEAST_ROWS", 250)
    monkeypatch.setattr(screening, "_LEAST_OF_CLASS", 20)


@pytest.mark.parametrize(("model", "data"), [(SVC(), classes), (KernelRegressor("pinball"), numbers)])
def test_it_tries_fewer_settings_on_all_the_rows_and_chooses_as_well(model, data, monkeypatch):
    X, y = data(1000)
    screened = KernelSearchCV(model).fit(X, y)
    monkeypatch.setattr(screening, "_MOST_SHARE", 0.0)
    whole = KernelSearchCV(model).fit(X, y)
    assert len(screened.cv_results_["params"]) < len(whole.cv_results_["params"])
    assert screened.best_score_ > whole.best_score_ - whole.cv_results_["std_test_score"][whole.best_index_] / 2


def test_every_score_that_it_reports_is_of_all_the_rows():
    (X, y), folds = classes(1000), KFold(3)
    search = KernelSearchCV(SVC(), cv=folds).fit(X, y)
    grid = [{name: [value] for name, value in setting.items()} for setting in search.cv_results_["params"]]
    expected = GridSearchCV(SVC(), grid, cv=folds).fit(X, y).cv_results_["mean_test_score"]
    assert search.cv_results_["mean_test_score"] == pytest.approx(expected, abs=0.002)


@pytest.mark.filterwarnings("ignore:The best setting")
def test_a_rare_class_is_not_thinned(monkeypatch):
    X, y = classes(1000)
    y[np.flatnonzero(y == 1)[30:]] = 0
    tried = KernelSearchCV(SVC(class_weight="balanced")).fit(X, y).cv_results_["params"]
    monkeypatch.setattr(screening, "_MOST_SHARE", 0.0)
    assert tried == KernelSearchCV(SVC(class_weight="balanced")).fit(X, y).cv_results_["params"]
