"""Each patient's label is a coin flip, so an inner fold that splits a patient sees a signal that is not there."""

import numpy as np
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mercer import SVC, KernelClassifier, KernelRegressor, KernelSearchCV, validate
from mercer.io import PreparedModel

pytestmark = pytest.mark.filterwarnings("ignore:The best setting scores")


def patients(count=60, visits=4, seed=0):
    random = np.random.default_rng(seed)
    who = random.permutation(np.repeat(np.arange(count), visits))
    X = random.normal(size=(count, 12))[who] + 0.1 * random.normal(size=(len(who), 12))
    return X, who % 2, who


X, Y, WHO = patients()
NEW_X, NEW_Y, _ = patients(500, 1, 1)


def test_a_search_keeps_groups_whole_with_no_cv_or_a_number():
    assert KernelSearchCV(SVC(), {}).fit(X, Y).best_score_ > 0.9
    for cv in (None, 4, GroupKFold(3)):
        assert KernelSearchCV(SVC(), {}, cv=cv).fit(X, Y, groups=WHO).best_score_ < 0.65


def test_a_search_of_sorted_rows_interpolates_and_one_in_time_does_not():
    x = np.linspace(0, 20, 200)[:, None]
    search, y = KernelSearchCV(KernelRegressor(gamma=1.0), {"lam": [1e-5]}, scoring="r2"), np.sin(x[:, 0])
    assert search.fit(x, y).best_score_ > 0.99 > 0.7 > search.fit(x, y, time=x).best_score_


def test_groups_reach_a_machines_own_calibration():
    model = SVC(probability=True)
    assert log_loss(NEW_Y, model.fit(X, Y).predict_proba(NEW_X)) > 0.9
    assert log_loss(NEW_Y, model.fit(X, Y, groups=WHO).predict_proba(NEW_X)) < 0.72


@pytest.mark.parametrize(
    "model",
    [
        SVC(probability=True),
        make_pipeline(StandardScaler(), SVC(probability=True)),
        PreparedModel(SVC(probability=True)),
        CalibratedClassifierCV(SVC()),
        StackingClassifier([("svc", SVC())], KernelClassifier("logistic", "linear")),
    ],
    ids=lambda model: type(model).__name__,
)
def test_groups_reach_every_inner_fold(model):
    assert validate(model, X, Y, groups=WHO, scoring="neg_log_loss").score > -0.8
    refitted = KernelSearchCV(model, {}).fit(X, Y, groups=WHO)
    assert log_loss(NEW_Y, refitted.predict_proba(NEW_X)) < 0.75


def test_groups_reach_a_threshold_and_routed_fits():
    tuned = KernelSearchCV(TunedThresholdClassifierCV(SVC(), thresholds=10), {}, cv=2).fit(X, Y, groups=WHO)
    assert tuned.best_estimator_.best_score_ < 0.7
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(StandardScaler(), SVC(probability=True))
        assert validate(model, X, Y, groups=WHO, scoring="neg_log_loss").score > -0.8


def test_a_criterion_that_leaves_out_single_rows_refuses_groups():
    with pytest.raises(ValueError, match="groups"):
        KernelSearchCV(SVC(), criterion="loo").fit(X, Y, groups=WHO)
