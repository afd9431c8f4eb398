"""Thresholds, scorers and distributions in model files."""

import numpy as np
import pytest
from model_files import reloaded
from samples import classes
from scipy import stats
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import SVC, KernelSearchCV
from mercer.io import ModelFileError
from mercer.io.models import values

X, Y = classes(80)
NAMES = np.array(["ill", "well"])[Y]
F2 = make_scorer(fbeta_score, beta=2, pos_label="ill")


@pytest.mark.parametrize(
    "model",
    [
        TunedThresholdClassifierCV(SVC(), store_cv_results=True),
        TunedThresholdClassifierCV(make_pipeline(StandardScaler(), SVC(probability=True)), scoring=F2, cv=0.3),
        make_pipeline(StandardScaler(), TunedThresholdClassifierCV(SVC(), scoring=F2, cv=2)),
        FixedThresholdClassifier(SVC(), threshold=-0.7, pos_label="ill"),
    ],
)
def test_a_threshold_is_kept(model):
    again = reloaded(model.fit(X, NAMES))
    assert (again.predict(X) == model.predict(X)).all()
    np.testing.assert_array_equal(again.decision_function(X), model.decision_function(X))
    assert getattr(again, "best_threshold_", None) == getattr(model, "best_threshold_", None)


def test_a_search_of_distributions_draws_the_same_again():
    space = {"C": stats.loguniform(1, 100), "gamma": stats.expon(scale=0.3), "degree": stats.randint(2, 5)}
    search = KernelSearchCV(SVC(), space, n_iter=3, scoring=F2, cv=2).fit(X, NAMES)
    again = reloaded(search)
    assert again.score(X, NAMES) == search.score(X, NAMES)
    assert again.fit(X, NAMES).cv_results_["params"] == search.cv_results_["params"]


def test_a_users_function_is_refused_even_under_a_known_name():
    def accuracy_score(y, predicted):
        return np.mean(y == predicted)

    with pytest.raises(ModelFileError, match="loading one runs no code"):
        reloaded(TunedThresholdClassifierCV(SVC(), scoring=make_scorer(accuracy_score), cv=2).fit(X, Y))


@pytest.mark.parametrize(
    "node",
    [
        {"type": "scorer", "metric": "get_scorer", "greater_is_better": True, "response_method": "predict"},
        {"type": "distribution", "name": "describe", "arguments": {"type": "tuple", "items": [1]}},
        {"type": "distribution", "name": "norm", "arguments": {"type": "tuple", "items": ["a"]}},
    ],
)
def test_a_file_can_name_nothing_else(node):
    with pytest.raises(ValueError, match=r"unknown|not numbers"):
        values.read(node | {"keywords": {"type": "dict", "keys": [], "values": []}}, None)
