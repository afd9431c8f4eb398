import numpy as np
import pytest
from sklearn import svm
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_score

from mercer import KernelClassifier
from mercer.explorer.scenes import moons
from mercer.explorer.setting import Setting
from mercer.explorer.tuning import leave_one_out, tune

POINTS = moons(40)


@pytest.mark.parametrize(
    ("loss", "oracle"),
    [("hinge", svm.SVC(C=3, gamma=8)), ("logistic", KernelClassifier(loss="logistic", gamma=8, lam=1 / (2 * 40 * 3)))],
)
def test_leave_one_out_equals_brute_force(loss, oracle):
    setting = Setting(points=[*POINTS, (0, 1.4, 2)], loss=loss, C=3, gamma=8)
    errors = np.count_nonzero(cross_val_score(oracle, setting.X, setting.y, cv=LeaveOneOut()) == 0)
    assert leave_one_out(setting, lambda: True) == {"errors": errors}


def test_it_gives_up_once_unwanted():
    assert leave_one_out(Setting(points=POINTS), lambda: False) == {"errors": None}


def test_tuning_reports_the_accuracy_of_what_it_chose():
    setting = Setting(points=POINTS, C=None, gamma=0.01)
    tuned, folds = tune(setting), StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_score(svm.SVC(**tuned["chosen"]), setting.X, setting.y, cv=folds)
    assert tuned["accuracy"] == pytest.approx(scores.mean())
    assert tuned["accuracy"] > cross_val_score(svm.SVC(gamma=0.01), setting.X, setting.y, cv=folds).mean()


def test_tuning_another_loss_and_kernel():
    assert set(tune(Setting(points=POINTS, loss="squared", kernel="polynomial"))["chosen"]) == {"C", "degree"}
    with pytest.raises(ValueError, match="two points of each class"):
        tune(Setting(points=[*POINTS, (0, 0, 2)]))
