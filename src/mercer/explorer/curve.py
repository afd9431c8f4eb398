"""The answers to the page's questions about a regression, as plain data."""

from typing import Any

import numpy as np
from sklearn.base import clone

import mercer
from mercer.compute.arrays import Floats
from mercer.compute.budget import Budget
from mercer.explorer.setting import SLOW_SECONDS, CurveSetting, certified, finite, fitted
from mercer.explorer.tuning import CANDIDATES, search

STANDARD_ERRORS = 2
QUANTILES = (0.1, 0.9)

_STEPS = 321  # across the window: four to each σ of the narrowest Gaussian
_LEAST_SPARE = 1e-2  # degrees of freedom; a fit that leaves fewer has no residuals from which to judge the noise


def picture(setting: CurveSetting) -> dict[str, Any]:
    """The fit, under "model". Its objective is (1/n) Σ L + λ‖h‖²."""
    X, y = setting.X, setting.y
    model = fitted(setting.estimator(), X, y)
    f, at_points, coef = model.function_, model.predict(X), np.zeros(len(y))
    residuals = y - at_points
    coef[model.support_] = f.coef
    is_outside = abs(residuals) > setting.epsilon + model.certificate_.resolution
    rings = np.where((coef != 0) & setting.chosen("loss").rings, np.where(is_outside, "past", "on"), "")
    grid = np.union1d(np.linspace(*setting.window[:2], _STEPS), X)[:, None]  # a Laplacian has a corner at each point
    curve = model.predict(grid)
    bumps = model.kernel_(X, grid) * coef[:, None] if setting.bumps else []
    described = {
        "norm": float(f.norm()),
        "df": float(model.df_) if setting.loss == "squared" else None,
        "training": _training_error(model, y, at_points),
        "coef": coef.tolist(),
        "residual": residuals.tolist(),
        "ring": rings.tolist(),
        "grid": _rounded(grid[:, 0]),
        "f": _rounded(curve),
        "band": [_rounded(edge) for edge in _band(model, setting, grid, curve)],
        "bumps": {point: _rounded(bump) for point, bump in enumerate(bumps) if coef[point]},
    }
    return {"model": certified(model.certificate_, 2 * setting.lam) | described}


def _band(model: mercer.KernelRegressor, setting: CurveSetting, grid: Floats, f: Floats) -> list[Floats]:
    """The two edges of the band that the loss's entry on the menu describes, or none if they cannot be had."""
    if setting.loss == "pinball":
        quantiles = (clone(model).set_params(loss__tau=tau) for tau in QUANTILES)
        return [each.fit(setting.X, setting.y).predict(grid) for each in quantiles]
    if setting.loss == "squared":
        if len(setting.points) - model.df_ < _LEAST_SPARE:
            return []
        reach = STANDARD_ERRORS * model.predict(grid, return_std=True)[1]
    else:
        reach = getattr(setting, *setting.chosen("loss").sliders)
    return [f - reach, f + reach]


def _training_error(model: mercer.KernelRegressor, y: Floats, f: Floats) -> float:
    """The mean loss, without the rounding error of a fit that has none."""
    return round(float(model.loss_.value(y, f).mean()), 12)


def _rounded(values: Floats) -> list[float]:
    return np.round(values, 4).tolist()


def held_out(setting: CurveSetting) -> dict[str, Any]:
    """The estimate of the loss on new points. Under "path" are it and the training error, against λ."""
    lams = [setting.lam] if setting.bumps else sorted({setting.lam, *CANDIDATES["lam"]})
    found = search(setting, {"lam": lams})
    if found.status_ != "complete":
        raise ValueError(f"It would take over {SLOW_SECONDS:g} s.")
    estimates, training = [finite(-score) for score in found.cv_results_["mean_test_score"]], []
    X, y = setting.X, setting.y
    for lam in lams:
        Budget.current().check()  # the page may have withdrawn the question
        model = fitted(setting.estimator().set_params(lam=lam), X, y)
        training.append(_training_error(model, y, model.predict(X)))
    path = {"lam": lams, "training": training, "estimate": estimates}
    return {"estimate": estimates[lams.index(setting.lam)], "path": path}
