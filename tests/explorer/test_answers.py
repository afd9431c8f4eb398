import json

import numpy as np
import pytest
from registered import Cauchy, registered
from scipy.optimize import linprog
from sklearn import svm
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_score

from mercer import KernelClassifier
from mercer.explorer import lessons
from mercer.explorer.answers import leave_one_out, picture, tune
from mercer.explorer.scenes import moons
from mercer.explorer.setting import PlaneSetting, kernel_menu, loss_menu

LESSONS = {scene.name: scene.setting for scene in lessons()}
POINTS = moons(40)
MOONS = PlaneSetting(points=moons(60), gamma=2, C=10)


def within_window(lines):
    places = np.concatenate(lines)
    return places[(abs(places) <= (2, 1.5)).all(axis=1)]


def test_the_picture_is_libsvms_model():
    drawn, X, y = picture(MOONS)["model"], MOONS.X, MOONS.y
    oracle = svm.SVC(C=10, gamma=2, tol=1e-9).fit(X, y)
    for region, sign in zip(drawn["regions"], (-1, 1), strict=True):
        assert abs(oracle.decision_function(within_window(region["boundary"]))).max() < 0.01
        assert abs(oracle.decision_function(within_window(region["margin"])) - sign).max() < 0.01
    alpha = np.zeros(len(y))
    alpha[oracle.support_] = abs(oracle.dual_coef_[0])
    margins = (2 * y - 1) * oracle.decision_function(X)
    np.testing.assert_allclose(drawn["alpha"], alpha, atol=1e-3)
    np.testing.assert_allclose(drawn["margin"], margins, atol=1e-4)
    assert drawn["ring"] == np.where(alpha == 10, "inside", np.where(alpha > 0, "on", "")).tolist()
    assert drawn["wrong"] == (margins < 0).tolist()
    assert drawn["objective"] == pytest.approx(2 / drawn["width"] ** 2 + 10 * np.maximum(1 - margins, 0).sum(), 1e-4)
    assert abs(drawn["gap"]) < 1e-8


def test_two_points_have_a_street_as_wide_as_their_distance():
    drawn = picture(PlaneSetting(points=[(0, 0, 0), (0.6, 0.8, 3)], kernel="linear", C=None))["model"]
    assert drawn["width"] == pytest.approx(1)
    assert [region["class"] for region in drawn["regions"]] == [0, 3]


def test_inseparable_points_give_a_conflict_that_no_line_resolves():
    rings = LESSONS["rings"]
    rows = picture(rings)["conflict"]
    signed = (2 * rings.y - 1)[rows, None] * np.c_[rings.X[rows], np.ones(len(rows))]
    assert len(rows) <= 4
    assert linprog(np.zeros(3), -signed, -np.ones(len(rows)), bounds=(None, None)).status == 2


def test_the_lifts_plane_is_the_quadratic_kernels_boundary():
    rings = LESSONS["rings"]
    drawn, (x, z) = picture(rings.model_copy(update={"kernel": "homogeneous"})), rings.X.T
    lifted, plane = np.array(drawn["lift"]["points"]), drawn["lift"]["plane"]
    np.testing.assert_allclose(lifted, np.c_[x * x, 2**0.5 * x * z, z * z], atol=1e-12)
    np.testing.assert_allclose((2 * rings.y - 1) * (lifted @ plane["w"] + plane["b"]), drawn["model"]["margin"], 1e-6)


@pytest.mark.parametrize("loss", loss_menu())
@pytest.mark.parametrize("kernel", kernel_menu())
def test_every_pair_on_the_menus_draws_three_classes(kernel, loss):
    points = [*moons(20), (1.5, 1.2, 2), (1.7, 1.0, 2)]
    drawn = picture(PlaneSetting(points=points, kernel=kernel, loss=loss, C=3))["model"]
    assert drawn["status"] in ("optimal", "stationary")
    assert len(drawn["regions"]) == 3
    assert any(drawn["ring"]) == (loss not in ("logistic", "squared"))
    json.dumps(drawn, allow_nan=False)


def test_the_menu_holds_only_kernels_that_are_valid_on_any_points_of_the_plane():
    assert {"linear", "polynomial", "homogeneous", "gaussian", "laplacian", "cosine"} <= kernel_menu().keys()
    for name in ("chi2", "additive_chi2", "sigmoid", "precomputed"):
        with pytest.raises(ValueError, match="must be one of"):
            PlaneSetting(points=[], kernel=name)


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(("loss", "has_rings"), [("exponential", False), ("wide_hinge", True)])
def test_a_registered_kernel_and_loss_are_offered_drawn_and_copied(loss, has_rings):
    from matplotlib import pyplot

    pyplot.switch_backend("Agg")
    with registered():
        assert kernel_menu()["Cauchy-2"].label == "Cauchy-2: 1/(1 + γ ‖x - z‖²)"
        setting, script = PlaneSetting(points=moons(30), kernel="Cauchy-2", loss=loss, gamma=4), {}
        drawn = picture(setting)["model"]
        exec(setting.python(), script)
    pyplot.close("all")
    assert any(drawn["ring"]) == has_rings
    assert script["model"].kernel_ == Cauchy(4.0)
    assert script["model"].margins(script["X"], script["y"]).tolist() == drawn["margin"]


@pytest.mark.parametrize("points", [[], [(0, 0, 1), (1, 1, 1)]], ids=["none", "one class"])
def test_with_nothing_to_fit_it_says_what_to_do(points):
    drawn = picture(PlaneSetting(points=points, lift=True))
    assert "two classes" in drawn["message"]
    assert drawn["lift"]["plane"] is None


def test_points_on_top_of_each_other():
    twins = [(0.5, 0.5, 0), (0.5, 0.5, 1)]
    assert picture(PlaneSetting(points=twins, C=None))["conflict"] == [0, 1]
    assert picture(PlaneSetting(points=twins))["model"]["width"] is None


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(
    "changes", [{}, {"C": None, "gamma": 30.0}, {"kernel": "polynomial"}, {"loss": "logistic"}], ids=str
)
def test_the_copied_python_reproduces_the_view(changes):
    from matplotlib import pyplot

    pyplot.switch_backend("Agg")
    setting, script = MOONS.model_copy(update=changes), {}
    exec(setting.python(), script)
    pyplot.close("all")
    assert script["model"].margins(script["X"], script["y"]).tolist() == picture(setting)["model"]["margin"]
    assert (*script["ax"].get_xlim(), *script["ax"].get_ylim()) == setting.window


@pytest.mark.parametrize(
    ("loss", "oracle"),
    [("hinge", svm.SVC(C=3, gamma=8)), ("logistic", KernelClassifier(loss="logistic", gamma=8, lam=1 / (2 * 40 * 3)))],
)
def test_leave_one_out_equals_brute_force(loss, oracle):
    setting = PlaneSetting(points=[*POINTS, (0, 1.4, 2)], loss=loss, C=3, gamma=8)
    errors = np.count_nonzero(cross_val_score(oracle, setting.X, setting.y, cv=LeaveOneOut()) == 0)
    assert leave_one_out(setting, lambda: True) == {"errors": errors}


def test_it_gives_up_once_unwanted():
    assert leave_one_out(PlaneSetting(points=POINTS), lambda: False) == {"errors": None}


def test_tuning_reports_the_accuracy_of_what_it_chose():
    setting = PlaneSetting(points=POINTS, C=None, gamma=0.01)
    tuned, folds = tune(setting), StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_score(svm.SVC(**tuned["chosen"]), setting.X, setting.y, cv=folds)
    assert tuned["accuracy"] == pytest.approx(scores.mean())
    assert tuned["accuracy"] > cross_val_score(svm.SVC(gamma=0.01), setting.X, setting.y, cv=folds).mean()


def test_tuning_another_loss_and_kernel():
    assert set(tune(PlaneSetting(points=POINTS, loss="squared", kernel="polynomial"))["chosen"]) == {"C", "degree"}
    with pytest.raises(ValueError, match="two points of each class"):
        tune(PlaneSetting(points=[*POINTS, (0, 0, 2)]))
