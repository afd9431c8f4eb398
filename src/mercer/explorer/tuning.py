"""Choosing the sliders' values from the points."""

import math
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

import mercer
from mercer.explorer.choices import SLIDERS
from mercer.explorer.setting import SLOW_SECONDS, CurveSetting, PlaneSetting

FOLDS = 5
CANDIDATES: dict[str, list[Any]] = {
    "C": [0.1, 0.3, 1, 3, 10, 30, 100, 1000],
    "lam": list(SLIDERS["lam"].stops[::2]),
    "gamma": [0.1, 0.3, 1, 3, 10, 30],
    "degree": [1, 2, 3, 4, 5],
}


def tune(setting: PlaneSetting | CurveSetting) -> dict[str, Any]:
    """The best values of the sliders, and a sentence on how they were found. Time may run out before all are tried."""
    shaping = setting.chosen("kernel").sliders
    shaping = ("degree",) if "degree" in shaping else shaping  # a polynomial's degree matters far more than its γ
    sliders = [setting.strength, *shaping]
    grid = {setting.strength: CANDIDATES[setting.strength]} | {f"kernel__{name}": CANDIDATES[name] for name in shaping}
    if isinstance(setting, PlaneSetting):
        setting = setting.model_copy(update={"C": 1.0})
        setting.estimator()  # this refuses too few points, before their number is divided by
        if setting.loss != "hinge":
            grid = {"lam": [setting.lam(C) for C in grid.pop("C")]} | grid
    found = search(setting, grid)
    tried, total = len(found.cv_results_["params"]), math.prod(map(len, grid.values()))
    if not np.isfinite(found.best_score_):
        why = "no setting could be scored" if found.status_ == "complete" else "time ran out on its first setting"
        raise ValueError(f"Nothing was tuned: {why}.")
    chosen = {
        slider: CANDIDATES[slider][values.index(found.best_params_[name])]
        for slider, (name, values) in zip(sliders, grid.items(), strict=True)
    }
    values = ", ".join(f"{SLIDERS[name].symbol} = {value:g}" for name, value in chosen.items())
    if tried < total:
        opening = f"Tuning ran out of time after {tried} of {total} settings. The best of those is"
    else:
        opening = "Tuned to"
    message = f"{opening} {values}: {_score(setting, found)}."
    return {"chosen": chosen, "isComplete": tried == total, "message": message}


def search(setting: PlaneSetting | CurveSetting, grid: dict[str, list[Any]]) -> mercer.KernelSearchCV:
    """A finished search of the grid: by GCV for least squares, which alone has it, or else by cross-validation."""
    model, X, y = setting.estimator(), setting.X, setting.y
    if isinstance(setting, PlaneSetting):
        if (folds := min(FOLDS, np.unique(y, return_counts=True)[1].min())) < 2:
            raise ValueError("Tuning needs at least two points of each class.")
        how: dict[str, Any] = {"cv": StratifiedKFold(folds, shuffle=True, random_state=0)}
    elif len(np.unique(X)) < FOLDS:
        raise ValueError(f"Judging a fit needs points at {FOLDS} values of x.")
    else:
        how = {"criterion": "gcv"} if setting.loss == "squared" else {"cv": KFold(FOLDS, shuffle=True, random_state=0)}
    return mercer.KernelSearchCV(model, grid, refit=False, max_time=SLOW_SECONDS, **how).fit(X, y)


def _score(setting: PlaneSetting | CurveSetting, found: mercer.KernelSearchCV) -> str:
    if found.criterion == "gcv":
        return f"GCV is {-found.best_score_:.3g}"
    is_accuracy = isinstance(setting, PlaneSetting)
    score = f"{found.best_score_:.1%} right" if is_accuracy else f"a mean loss of {abs(found.best_score_):.3g}"
    return f"{score} in {found.n_splits_}-fold cross-validation"
