import json

import numpy as np
import pytest
from registered import Cauchy, registered
from scipy.optimize import linprog
from sklearn import svm
from sklearn.model_selection import LeaveOneOut, cross_val_score

from mercer import KernelClassifier
from mercer.compute.budget import Budget, Cancelled
from mercer.explorer.choices import plane_kernels, plane_losses
from mercer.explorer.plane import held_out, picture
from mercer.explorer.scenes import moons
from mercer.explorer.scripts import plane_script
from mercer.explorer.setting import PlaneSetting

POINTS = moons(40)
MOONS = PlaneSetting(points=moons(60), gamma=2, C=10)
FOUR = list("abcd")


def within_window(lines):
    """The places of the vertices that can be seen in the usual window."""
    shares = np.concatenate(lines)
    return (shares[((shares >= 0) & (shares <= 1)).all(axis=1)] - 0.5) * (4, 3)


def test_the_picture_is_libsvms_model():
    drawn, X, y = picture(MOONS)["model"], MOONS.X, MOONS.y
    oracle = svm.SVC(C=10, gamma=2, tol=1e-9).fit(X, y)
    for region, sign in zip(drawn["regions"], (-1, 1), strict=True):
        assert abs(oracle.decision_function(within_window(region["boundary"]))).max() < 0.01
        assert abs(oracle.decision_function(within_window(region["margin"])) - sign).max() < 0.01
    alpha = np.zeros(len(y))
    alpha[oracle.support_] = abs(oracle.dual_coef_[0])
    margins = (2 * y - 1) * oracle.decision_function(X)
    np.testing.assert_allclose(drawn["coef"], alpha, atol=1e-3)
    np.testing.assert_allclose(drawn["margin"], margins, atol=1e-4)
    assert drawn["ring"] == np.where(alpha == 10, "past", np.where(alpha > 0, "on", "")).tolist()
    assert drawn["wrong"] == (margins < 0).tolist()
    assert drawn["objective"] == pytest.approx(2 / drawn["width"] ** 2 + 10 * np.maximum(1 - margins, 0).sum(), 1e-4)
    assert abs(drawn["gap"]) < 1e-8


def test_two_points_have_a_street_as_wide_as_their_distance():
    drawn = picture(PlaneSetting(points=[(0, 0, 0), (0.6, 0.8, 3)], classes=FOUR, kernel="linear", C=None))["model"]
    assert drawn["width"] == pytest.approx(1)
    assert [region["class"] for region in drawn["regions"]] == [0, 3]


def test_inseparable_points_give_a_conflict_that_no_line_resolves(lesson):
    rings = lesson("rings")
    rows = picture(rings)["conflict"]
    signed = (2 * rings.y - 1)[rows, None] * np.c_[rings.X[rows], np.ones(len(rows))]
    assert len(rows) <= 4
    assert linprog(np.zeros(3), -signed, -np.ones(len(rows)), bounds=(None, None)).status == 2


def test_the_lifts_plane_is_the_quadratic_kernels_boundary(lesson):
    rings = lesson("rings")
    drawn, (x, z) = picture(rings.model_copy(update={"kernel": "homogeneous"})), rings.X.T
    lifted, plane = np.array(drawn["lift"]["points"]), drawn["lift"]["plane"]
    np.testing.assert_allclose(lifted, np.c_[x * x, 2**0.5 * x * z, z * z], atol=1e-12)
    np.testing.assert_allclose((2 * rings.y - 1) * (lifted @ plane["w"] + plane["b"]), drawn["model"]["margin"], 1e-6)


@pytest.mark.parametrize("loss", plane_losses())
@pytest.mark.parametrize("kernel", plane_kernels())
def test_every_pair_on_the_menus_draws_three_classes(kernel, loss):
    points = [*moons(20), (1.5, 1.2, 2), (1.7, 1.0, 2)]
    drawn = picture(PlaneSetting(points=points, kernel=kernel, loss=loss, C=3, classes=FOUR))["model"]
    assert drawn["status"] in ("optimal", "stationary")
    assert len(drawn["regions"]) == 3
    assert any(drawn["ring"]) == (loss not in ("logistic", "squared"))
    json.dumps(drawn, allow_nan=False)


def test_the_menu_holds_only_kernels_that_are_valid_on_any_points_of_the_plane():
    assert {"linear", "polynomial", "homogeneous", "gaussian", "laplacian", "cosine"} <= plane_kernels().keys()
    for name in ("chi2", "additive_chi2", "sigmoid", "precomputed"):
        with pytest.raises(ValueError, match="must be one of"):
            PlaneSetting(points=[], kernel=name)


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(("loss", "has_rings"), [("exponential", False), ("wide_hinge", True)])
def test_a_registered_kernel_and_loss_are_offered_drawn_and_copied(loss, has_rings):
    from matplotlib import pyplot

    pyplot.switch_backend("Agg")
    with registered():
        assert plane_kernels()["Cauchy-2"].label == "Cauchy-2: 1/(1 + γ ‖x - z‖²)"
        setting, script = PlaneSetting(points=moons(30), kernel="Cauchy-2", loss=loss, gamma=4), {}
        drawn = picture(setting)["model"]
        exec(plane_script(setting)["python"], script)
    pyplot.close("all")
    assert any(drawn["ring"]) == has_rings
    assert script["model"].kernel_ == Cauchy(4.0)
    assert script["model"].margins(script["X"], script["y"]) == pytest.approx(drawn["margin"], abs=1e-12)


@pytest.mark.parametrize("points", [[], [(0, 0, 1), (1, 1, 1)]], ids=["none", "one class"])
def test_with_nothing_to_fit_it_says_what_to_do(points):
    drawn = picture(PlaneSetting(points=points, lift=True))
    assert "two classes" in drawn["message"]
    assert drawn["lift"]["plane"] is None


def test_points_on_top_of_each_other():
    twins = [(0.5, 0.5, 0), (0.5, 0.5, 1)]
    assert picture(PlaneSetting(points=twins, C=None))["conflict"] == [0, 1]
    assert picture(PlaneSetting(points=twins))["model"]["width"] is None


@pytest.mark.parametrize(
    ("loss", "oracle"),
    [("hinge", svm.SVC(C=3, gamma=8)), ("logistic", KernelClassifier(loss="logistic", gamma=8, lam=1 / (2 * 40 * 3)))],
)
def test_leave_one_out_equals_brute_force(loss, oracle):
    setting = PlaneSetting(points=[*POINTS, (0, 1.4, 2)], loss=loss, C=3, gamma=8, classes=FOUR)
    errors = np.count_nonzero(cross_val_score(oracle, setting.X, setting.y, cv=LeaveOneOut()) == 0)
    assert held_out(setting) == {"errors": errors}


def test_leave_one_out_gives_up_once_it_is_withdrawn_or_out_of_time(monkeypatch):
    (budget := Budget.of()).deadline.cancel()
    with budget.active(), pytest.raises(Cancelled):
        held_out(MOONS)
    monkeypatch.setattr("mercer.explorer.plane.SLOW_SECONDS", -1)
    with pytest.raises(ValueError, match="would take over"):
        held_out(MOONS)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic", "squared"])
def test_a_function_that_is_zero_has_no_lines_and_no_lifted_plane(loss):
    twins = [(x, y, k) for x, y, _ in POINTS[:9] for k in (0, 1)]
    drawn = picture(PlaneSetting(points=twins, loss=loss, lift=True, C=0.1))
    assert drawn["model"]["constant"] == [[1, 0]]
    assert not any(each["boundary"] or each["margin"] for each in drawn["model"]["regions"])
    assert drawn["lift"]["plane"] is None


def test_of_several_functions_only_the_constant_one_has_no_lines(lesson):
    rings = lesson("rings").points
    points = [*((x / 2 - 1, y / 2, k) for x, y, k in rings), (1.5, 0, 2), (1.6, 0.3, 2)]
    drawn = picture(PlaneSetting(points=points, kernel="linear", classes=FOUR, C=10))["model"]
    inner, outer, third = drawn["regions"]
    assert drawn["constant"] == [[0, 1]]
    assert drawn["width"] > 1
    assert not inner["boundary"] and not outer["margin"]
    assert len(outer["boundary"]) == 1 and not len(within_window(outer["boundary"]))  # a straight line has no vertex
    assert third["margin"]


def test_a_model_in_the_users_units_is_that_of_the_standardised_points():
    points = [(1e6 + 50 * x, 1e-4 * y, k) for x, y, k in MOONS.points]
    window, scales = (1e6 - 100, 1e6 + 100, -1.5e-4, 1.5e-4), {"mean": (1e6, 0), "spread": (50, 1e-4)}
    own = picture(PlaneSetting(points=points, window=window, gamma=2, C=10, **scales))["model"]
    plain = picture(MOONS)["model"]
    np.testing.assert_allclose(own["margin"], plain["margin"], atol=1e-6)
    np.testing.assert_allclose(*(within_window(each["regions"][0]["margin"]) for each in (own, plain)), atol=1e-4)
