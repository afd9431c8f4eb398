"""The slower answers, which the page asks for once the pointer is at rest."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

import mercer
from mercer.explorer.setting import FIT_SECONDS, Setting
from mercer.registry import LOSSES

_SECONDS = 20.0  # for either answer
_FOLDS = 5
_GRID: dict[str, list[Any]] = {
    "C": [0.1, 0.3, 1, 3, 10, 30, 100, 1000],
    "gamma": [0.1, 0.3, 1, 3, 10, 30],
    "degree": [1, 2, 3, 4, 5],
}


def leave_one_out(setting: Setting, is_wanted: Callable[[], bool]) -> dict[str, Any]:
    """How many points are misclassified by a fit to all the others. It gives up between refits once unwanted."""
    X, y, deadline = setting.X, setting.y, time.monotonic() + _SECONDS
    is_convex = LOSSES.make(setting.loss).convex  # or else a warm start would remember the point that is left out
    model = setting.estimator().set_params(max_time=FIT_SECONDS, warm_start=is_convex).fit(X, y)
    # Leaving out a point with no coefficient changes nothing, and a class's only point cannot be got right.
    is_alone = np.bincount(y)[y] == 1
    wrong = (model.predict(X) != y) | is_alone
    if setting.loss != "hinge":  # with one point fewer, this keeps C as it is
        model.set_params(lam=model.lam * len(y) / (len(y) - 1))
    for point in model.support_[~is_alone[model.support_]]:
        if not is_wanted() or time.monotonic() > deadline:
            return {"errors": None}
        wrong[point] = model.fit(X, y, np.arange(len(y)) != point).predict(X[[point]])[0] != y[point]
    return {"errors": int(wrong.sum())}


def tune(setting: Setting) -> dict[str, Any]:
    """The sliders' values with the best cross-validated accuracy."""
    model, counts = setting.model_copy(update={"C": 1.0}).estimator(), np.bincount(setting.y)
    if (folds := min(_FOLDS, counts[counts > 0].min())) < 2:
        raise ValueError("Tuning needs at least two points of each class.")
    # A polynomial's degree matters far more than its γ.
    sliders = ["degree"] if "degree" in setting.sliders else setting.sliders
    strength = {"C": _GRID["C"]} if setting.loss == "hinge" else {"lam": [setting.lam(C) for C in _GRID["C"]]}
    grid = strength | {f"kernel__{name}": _GRID[name] for name in sliders}
    splitter = StratifiedKFold(folds, shuffle=True, random_state=0)
    search = mercer.KernelSearchCV(model, grid, cv=splitter, refit=False, max_time=_SECONDS).fit(setting.X, setting.y)
    best = search.best_params_
    chosen = {
        slider: _GRID[slider][values.index(best[name])]
        for slider, (name, values) in zip(["C", *sliders], grid.items(), strict=True)
    }
    return {"chosen": chosen, "accuracy": float(search.best_score_), "folds": int(folds)}
