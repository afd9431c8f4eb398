import json

import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline
from sklearn import svm
from sklearn.model_selection import KFold, cross_val_predict

from mercer.explorer.choices import curve_kernels, curve_losses
from mercer.explorer.curve import held_out, picture
from mercer.explorer.setting import CurveSetting


def smoother(setting, lam):
    """The matrix that takes y to f, from SciPy's spline."""
    x, n = setting.X[:, 0], len(setting.points)
    return np.transpose([make_smoothing_spline(x, unit, lam=n * lam)(x) for unit in np.eye(n)])


def test_the_fit_and_its_band_are_those_of_scipys_spline(lesson):
    setting = lesson("regression")
    drawn, A, y = picture(setting)["model"], smoother(setting, setting.lam), setting.y
    at_points = np.searchsorted(drawn["grid"], setting.X[:, 0])
    errors = np.sqrt(np.diag(A) * np.sum((y - A @ y) ** 2) / (len(y) - A.trace()))  # Wahba's
    assert drawn["df"] == pytest.approx(A.trace())
    np.testing.assert_allclose(np.array(drawn["f"])[at_points], A @ y, atol=1e-4)
    np.testing.assert_allclose(np.array(drawn["band"])[:, at_points], A @ y + [-2 * errors, 2 * errors], atol=1e-4)


def test_the_chart_has_the_training_error_and_gcv(lesson):
    setting = lesson("regression", lam=0.0123)
    answer, y = held_out(setting), setting.y
    path = answer["path"]
    assert answer["estimate"] == path["estimate"][path["lam"].index(0.0123)]
    for step in range(0, len(path["lam"]), 8):
        A = smoother(setting, path["lam"][step])
        assert path["training"][step] == pytest.approx(np.mean((y - A @ y) ** 2), 1e-5)
        assert path["estimate"][step] == pytest.approx(path["training"][step] / (1 - A.trace() / len(y)) ** 2, 1e-5)


def test_the_tube_and_its_cross_validation_are_libsvms(lesson):
    setting = lesson("regression", kernel="gaussian", loss="epsilon_insensitive", lam=0.01)
    drawn, X, y = picture(setting)["model"], setting.X, setting.y
    oracle = svm.SVR(gamma=2, C=1 / (2 * 30 * 0.01), epsilon=0.2, tol=1e-9).fit(X, y)
    f = oracle.predict(np.array(drawn["grid"])[:, None])
    np.testing.assert_allclose(drawn["band"], [f - 0.2, f + 0.2], atol=3e-4)
    assert np.flatnonzero(drawn["ring"]).tolist() == oracle.support_.tolist()
    assert (np.array(drawn["ring"]) == "past").sum() == np.isclose(abs(oracle.dual_coef_), oracle.C).sum()
    folds = KFold(5, shuffle=True, random_state=0)
    residuals = y - cross_val_predict(oracle.set_params(C=1 / (2 * 24 * 0.01)), X, y, cv=folds)
    assert held_out(setting)["estimate"] == pytest.approx(np.maximum(abs(residuals) - 0.2, 0).mean(), 1e-3)


def test_the_quantiles_leave_at_most_a_tenth_of_the_points_on_each_side(lesson):
    setting = lesson("regression", loss="pinball", lam=1e-2)
    drawn = picture(setting)["model"]
    low, high = np.array(drawn["band"])[:, np.searchsorted(drawn["grid"], setting.X[:, 0])]
    for excess in (low - setting.y, setting.y - high):
        assert (excess > 1e-3).sum() <= 3 <= (excess > -1e-3).sum()


@pytest.mark.parametrize("loss", curve_losses())
@pytest.mark.parametrize("kernel", curve_kernels())
@pytest.mark.parametrize("lam", [1e-7, 10])
def test_every_pair_on_the_menus_draws_awkward_points(kernel, loss, lam):
    points = [(0, 1), (0, -1), (0.001, 0), (-1, 0), (1, 0), (2, 1.5)]
    drawn = picture(CurveSetting(points=points, kernel=kernel, loss=loss, lam=lam))["model"]
    assert (drawn["status"], len(drawn["band"])) == ("optimal", 2)
    json.dumps(drawn, allow_nan=False)


def test_too_few_points_have_no_band_no_estimate_or_no_fit():
    two = CurveSetting(points=[(0, 0), (1, 1)], kernel="spline")
    assert picture(two)["model"]["band"] == []
    with pytest.raises(ValueError, match="5 values of x"):
        held_out(two)
    with pytest.raises(ValueError, match="two values of x"):
        picture(CurveSetting(points=[(0, 0), (0, 1)], kernel="spline"))
    assert list(picture(CurveSetting(points=[(0, 1)], bumps=True))["model"]["bumps"]) == [0]
