import pytest
from sklearn import svm
from sklearn.model_selection import StratifiedKFold, cross_val_score

from mercer.compute.budget import Cancelled
from mercer.explorer.curve import held_out
from mercer.explorer.scenes import moons
from mercer.explorer.setting import PlaneSetting
from mercer.explorer.tuning import tune
from mercer.selection.schedule import Scheduler

POINTS = moons(40)


def test_it_reports_the_accuracy_of_what_it_chose():
    setting = PlaneSetting(points=POINTS, C=None, gamma=0.01)
    tuned, folds = tune(setting), StratifiedKFold(5, shuffle=True, random_state=0)
    accuracy = cross_val_score(svm.SVC(**tuned["chosen"]), setting.X, setting.y, cv=folds).mean()
    assert tuned["isComplete"]
    assert f"{accuracy:.1%} right in 5-fold" in tuned["message"]
    assert accuracy > cross_val_score(svm.SVC(gamma=0.01), setting.X, setting.y, cv=folds).mean()


def test_another_loss_and_kernel():
    assert set(tune(PlaneSetting(points=POINTS, loss="squared", kernel="polynomial"))["chosen"]) == {"C", "degree"}
    with pytest.raises(ValueError, match="two points of each class"):
        tune(PlaneSetting(points=[*POINTS, (0, 0, 2)], classes=list("abc")))


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_a_regression_is_tuned_to_the_lowest_point_of_its_chart(lesson, loss):
    setting = lesson("regression", kernel="gaussian", loss=loss)
    answer = held_out(setting.model_copy(update=tune(setting)["chosen"]))
    assert answer["estimate"] == min(answer["path"]["estimate"])


@pytest.fixture
def time_for(monkeypatch):
    def time_for(count):
        """Let a search's time run out after so many settings, whatever the clock says."""
        run = Scheduler.run

        def cut_short(self, settings, *more):
            if count:
                run(self, settings[:count], *more)
            raise Cancelled

        monkeypatch.setattr(Scheduler, "run", cut_short)

    return time_for


@pytest.mark.filterwarnings("ignore")
def test_it_says_when_time_ran_out(time_for):
    time_for(7)
    tuned = tune(PlaneSetting(points=POINTS))
    assert not tuned["isComplete"]
    assert tuned["message"].startswith("Tuning ran out of time after 7 of 48 settings.")
    time_for(0)
    with pytest.raises(ValueError, match="Nothing was tuned: time ran out"):
        tune(PlaneSetting(points=POINTS))
