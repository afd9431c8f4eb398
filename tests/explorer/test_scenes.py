"""Each lesson's note is true at every stop of its slider. A test quotes the words that it checks."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial import Delaunay

from mercer.explorer import curve, lessons, plane
from mercer.explorer.choices import SLIDERS

NOTES = {scene.name: scene.note for scene in lessons()}
CS = SLIDERS["C"].stops


def says(name, words):
    assert words in NOTES[name]


@pytest.fixture
def sweep(lesson):
    def sweep(name, slider, **changes):
        """The model at each stop, or None where there is none."""
        picture = {"plane": plane.picture, "curve": curve.picture}[lesson(name).kind]
        return {at: picture(lesson(name, **changes, **{slider: at})).get("model") for at in SLIDERS[slider].stops}

    return sweep


def test_every_lesson_is_checked():
    assert all(f"test_{name.replace('-', '_')}" in globals() for name in NOTES)


def test_hard_margin(lesson, sweep):
    says("hard-margin", "the one with the widest street")
    hard, fits = lesson("hard-margin"), sweep("hard-margin", "C")
    angles = np.linspace(0, 2 * np.pi, 20_000)
    along = hard.X @ [np.cos(angles), np.sin(angles)]
    streets = along[hard.y == 1].min(axis=0) - along[hard.y == 0].max(axis=0)
    assert fits[None]["width"] == pytest.approx(streets.max(), 1e-6)

    says("hard-margin", "only the ringed points hold it in place")
    for C, fit in fits.items():
        ringed = [point for point, ring in zip(hard.points, fit["ring"], strict=True) if ring]
        alone = plane.picture(lesson("hard-margin", C=C, points=ringed))["model"]
        assert (alone["objective"], alone["width"]) == pytest.approx((fit["objective"], fit["width"]), 1e-6)


def test_outlier(lesson, sweep):
    says("outlier", "A hard margin must get every point right, so one stray circle swings the line and squeezes")
    fits, apart = sweep("outlier", "C"), lesson("hard-margin")
    wrong = {C: np.flatnonzero(fit["wrong"]).tolist() for C, fit in fits.items()}
    assert not wrong[None]
    assert fits[None]["width"] < plane.picture(apart)["model"]["width"] / 3

    says("outlier", "drag it among the squares, and no hard margin is left")
    squares = apart.X[apart.y == 1]
    for place in squares[Delaunay(squares).simplices].mean(axis=1):
        assert 32 in plane.picture(lesson("outlier", points=[*apart.points, (*place, 0)]))["conflict"]

    says("outlier", "For C from 0.03 to 20 the line gives up on that circle alone")
    assert all(wrong[C] == [32] for C in CS[:-1] if 0.03 <= C <= 20)
    says("outlier", "at the least C mistakes are so cheap that it gives up on many more")
    assert len(wrong[CS[0]]) > 10


def test_soft_margin(sweep):
    *fits, hard = sweep("soft-margin", "C").values()
    says("soft-margin", "pay C for each unit of slack")
    for C, fit in zip(CS, fits, strict=False):
        slacks = np.maximum(1 - np.array(fit["margin"]), 0)
        assert fit["objective"] == pytest.approx(2 / fit["width"] ** 2 + C * slacks.sum(), 1e-6)
    says("soft-margin", "Raising C never widens the street, and takes it from 70 support vectors to 7")
    assert all(later["width"] <= earlier["width"] * (1 + 1e-6) for earlier, later in pairwise(fits))
    assert [np.count_nonzero(fit["coef"]) for fit in (fits[0], fits[-1])] == [70, 7]
    says("soft-margin", "A misclassified point is always one of them, however far it lies")
    assert all(any(fit["wrong"]) and np.array(fit["coef"])[fit["wrong"]].all() for fit in fits)
    says("soft-margin", "at C = ∞ there is no line at all")
    assert hard is None


def test_rings(lesson, sweep):
    says("rings", "at C = ∞ the marked points prove it, and at any other C the best linear f is a constant")
    *answers, hard = (plane.picture(lesson("rings", C=C)) for C in CS)
    assert hard["conflict"]
    for answer in answers:
        assert (answer["model"]["constant"], answer["model"]["width"]) == ([[1, 0]], None)
        assert not any(region["margin"] for region in answer["model"]["regions"])

    says("rings", "a plane does, for any C from 0.1 up")
    says("rings", "Choose the homogeneous kernel (x·z)² to get that plane's boundary")
    quadratic = sweep("rings", "C", kernel="homogeneous", lift=False)
    for C, answer in zip(CS, [*answers, hard], strict=True):
        lift = answer["lift"]
        margins = (2 * lesson("rings").y - 1) * (np.array(lift["points"]) @ lift["plane"]["w"] + lift["plane"]["b"])
        assert margins.min() > 0 or C < 0.1
        np.testing.assert_allclose(margins, quadratic[C]["margin"], atol=1e-6)


def test_degree(lesson, sweep):
    fits = sweep("degree", "degree")
    says("degree", "neither a line (degree 1) nor a conic (degree 2) can follow")
    assert all("conflict" in plane.picture(lesson("degree", degree=degree, C=None)) for degree in (1, 2))
    says("degree", "From degree 3 on, every point is right")
    assert all(any(fit["wrong"]) == (degree < 3) for degree, fit in fits.items())
    says("degree", "The objective still falls with each degree")
    assert all(later["objective"] < earlier["objective"] for earlier, later in pairwise(fits.values()))
    says("degree", "the leave-one-out error is least at 3")
    errors = {degree: plane.held_out(lesson("degree", degree=degree))["errors"] for degree in fits}
    assert errors.pop(3) < min(errors.values())


def test_gamma(lesson, sweep):
    fits = sweep("gamma", "gamma")
    training = [sum(fit["wrong"]) for fit in fits.values()]
    says("gamma", "at the largest every point needs a bump of its own, as a support vector")
    assert all(fits[max(fits)]["coef"])
    says("gamma", "The training error goes from 15% to 0, with a few small rises on the way")
    rises = [rise for rise in np.diff(training) if rise > 0]
    assert (training[0], training[-1], len(fits[max(fits)]["wrong"])) == (15, 0, 100)
    assert 2 <= len(rises) <= 6 and max(rises) == 1
    says("gamma", "The leave-one-out error is least between γ = 1 and 4, and ends higher than it began")
    errors = {gamma: plane.held_out(lesson("gamma", gamma=gamma))["errors"] for gamma in fits}
    assert all(1 <= gamma <= 4 for gamma, count in errors.items() if count == min(errors.values()))
    assert errors[max(fits)] > errors[min(fits)]


def test_regression(lesson, sweep):
    fits, setting = sweep("regression", "lam"), lesson("regression")
    says("regression", "The fit minimises the mean loss plus λ‖h‖²")
    for lam, fit in fits.items():
        assert fit["objective"] == pytest.approx(fit["training"] + lam * fit["norm"] ** 2, 1e-5)
    says("regression", "a small λ chases the noise, and a large one leaves nearly a straight line")
    least, most = fits[min(fits)], fits[max(fits)]
    assert least["df"] > 0.9 * len(setting.points)
    np.testing.assert_allclose(
        most["f"], np.polyval(np.polyfit(setting.X[:, 0], setting.y, 1), most["grid"]), atol=0.02
    )
    says("regression", "The training error only rises with λ")
    assert all(earlier["training"] < later["training"] for earlier, later in pairwise(fits.values()))
    says("regression", "GCV estimates the error on new points, and is least in between")
    gcv = [fit["training"] / (1 - fit["df"] / len(setting.points)) ** 2 for fit in fits.values()]
    assert min(gcv) < min(gcv[0], gcv[-1]) / 2


def test_representer(lesson, sweep):
    fits = sweep("representer", "epsilon")
    for epsilon, fit in fits.items():
        bumps, residuals = fit["bumps"], np.array(fit["residual"])
        says("representer", "is a sum of bumps cᵢ·K(xᵢ, ·), one for each support vector")
        np.testing.assert_allclose(sum(map(np.array, bumps.values())), fit["f"], atol=5e-5 * (len(bumps) + 1))
        assert list(bumps) == [point for point, ring in enumerate(fit["ring"]) if ring]
        says("representer", "upward if that lies above f, and downward if below")
        assert all(sum(bump) * residuals[point] > 0 or abs(residuals[point]) < 1e-6 for point, bump in bumps.items())
        says("representer", "A point inside the tube has none")
        assert all(abs(residuals[point]) > epsilon - 1e-6 for point in bumps)
    says("representer", "widening ε takes f from 12 bumps to none")
    assert [len(fits[end(fits)]["bumps"]) for end in (min, max)] == [12, 0]
