"""The answers to the page's questions about a setting, as plain data.

The page asks for the picture at every change, and for the slower answers only once the pointer is at rest.
"""

import math
import time
from collections.abc import Callable
from typing import Any

import contourpy
import numpy as np
from sklearn.model_selection import StratifiedKFold

import mercer
from mercer import NotSeparableError, kernels
from mercer.compute.arrays import Floats
from mercer.explorer.setting import FIT_SECONDS, Classifier, PlaneSetting
from mercer.registry import LOSSES

_GRID = (137, 103)  # a node for every six pixels; outlines are interpolated between them
_COARSE_GRID = (97, 73)  # half as many nodes, for the losses under which each costs a kernel value for every point
_FRAME = -1e30  # so low that an outline runs straight along the last nodes
_STRAIGHT = 1e-6  # radians; even summed along a whole outline, such turns stay far within a pixel
_ROUNDING = 1e-6  # of f, for a fit that is exact

_SECONDS = 20.0  # for either of the slower answers
_FOLDS = 5
_CANDIDATES: dict[str, list[Any]] = {
    "C": [0.1, 0.3, 1, 3, 10, 30, 100, 1000],
    "gamma": [0.1, 0.3, 1, 3, 10, 30],
    "degree": [1, 2, 3, 4, 5],
}


def picture(setting: PlaneSetting) -> dict[str, Any]:
    """The fit under "model"; or why there is none, under "conflict" or "message"."""
    try:
        model = _fitted(setting, setting.X)
        result: dict[str, Any] = {"model": _summary(model) | _marks(model, setting) | _regions(model, setting)}
    except NotSeparableError as error:
        result = {"conflict": error.rows.tolist()}
    except ValueError as error:
        result = {"message": str(error)}
    return result | ({"lift": _lift(setting)} if setting.lift else {})


def _fitted(setting: PlaneSetting, X: Floats) -> Classifier:
    return setting.estimator().set_params(max_time=FIT_SECONDS).fit(X, setting.y)


def _is_sparse(setting: PlaneSetting) -> bool:
    """Whether the loss leaves most coefficients at 0. Under any other every point is a centre, so none is ringed."""
    return LOSSES.make(setting.loss).dual_terms(np.ones(1)) is not None


def _summary(model: Classifier) -> dict[str, Any]:
    """The panel's figures. With several classes they are the sums over the pairs, and the narrowest margin."""
    parts, norm = model.certificate_.parts or [model.certificate_], float(np.max(model.function_.norm()))
    return {
        "status": model.certificate_.status,
        "objective": _finite(sum(part.primal for part in parts)),
        "gap": _finite(sum(part.gap for part in parts)),
        "width": 2 / norm if norm > _ROUNDING else None,
    }


def _marks(model: Classifier, setting: PlaneSetting) -> dict[str, Any]:
    """For each point: its α (the largest, with several classes), its margin, its ring and whether it is wrong."""
    X, y, coef = setting.X, setting.y, model.function_.coef
    alpha, margins = np.zeros(len(y)), model.margins(X, y)
    alpha[model.support_] = abs(coef) if coef.ndim == 1 else abs(coef).max(axis=1)
    is_inside = margins < 1 - 2 * model.certificate_.kkt_violation - _ROUNDING
    rings = np.where((alpha > 0) & _is_sparse(setting), np.where(is_inside, "inside", "on"), "")
    marks = {"alpha": alpha, "margin": margins, "ring": rings, "wrong": model.predict(X) != y}
    return {name: values.tolist() for name, values in marks.items()}


def _regions(model: Classifier, setting: PlaneSetting) -> dict[str, Any]:
    """For each class, the closed outlines within which its margin is above 0, and above 1."""
    left, right, bottom, top = setting.window
    columns, rows = _GRID if _is_sparse(setting) else _COARSE_GRID
    across, up = _ticks(left, right, columns), _ticks(bottom, top, rows)
    nodes = np.column_stack([axis.ravel() for axis in np.meshgrid(across[1:-1], up[1:-1])])
    if len(model.classes_) == 2:
        f = model.decision_function(nodes)
        margins = [-f, f]
    else:
        margins = [model.margins(nodes, np.full(len(nodes), label)) for label in model.classes_]
    regions = []
    for label, values in zip(model.classes_.tolist(), margins, strict=True):
        # A negative frame, out of sight, closes every outline, so that one path is both filled and stroked.
        framed = np.pad(values.reshape(len(up) - 2, -1), 1, constant_values=_FRAME)
        contours: Any = contourpy.contour_generator(across, up, framed, line_type="Separate")
        boundary, margin = ([_thinned(line) for line in contours.lines(level)] for level in (0, 1))
        regions.append({"class": label, "boundary": boundary, "margin": margin})
    return {"regions": regions}


def _thinned(line: Floats) -> list[Any]:
    """The line without the vertices at which it does not turn, since a browser spends time on each."""
    steps = np.diff(line, axis=0)
    turns = abs(np.diff(np.arctan2(*steps.T))) > _STRAIGHT
    return np.round(line[np.r_[True, turns, True]], 4).tolist()


def _ticks(low: float, high: float, count: int) -> Floats:
    """`count` values across the window, and two more beyond each end."""
    return low + (high - low) / (count - 1) * np.arange(-2.0, count + 2)


def _lift(setting: PlaneSetting) -> dict[str, Any]:
    """The points as (x₁², √2·x₁x₂, x₂²), and the plane w·φ + b = 0 that a linear model puts between them."""
    if not setting.points:
        return {"points": [], "plane": None}
    lifted = kernels.Polynomial(degree=2, gamma=1, coef0=0).feature_map(setting.X)
    result = {"points": lifted.tolist(), "plane": None}
    if len(set(setting.y)) != 2:
        return result
    try:
        f = _fitted(setting.model_copy(update={"kernel": "linear"}), lifted).function_
    except ValueError:  # no plane meets the hard margin
        return result
    return result | {"plane": {"w": f.weights.tolist(), "b": float(f(np.zeros((1, 3)))[0])}}


def _finite(value: float) -> float | None:
    """The value, or None if JSON cannot hold it. A hard margin that was stopped early has an infinite objective."""
    return float(value) if math.isfinite(value) else None


def leave_one_out(setting: PlaneSetting, is_wanted: Callable[[], bool]) -> dict[str, Any]:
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


def tune(setting: PlaneSetting) -> dict[str, Any]:
    """The sliders' values with the best cross-validated accuracy."""
    model, counts = setting.model_copy(update={"C": 1.0}).estimator(), np.bincount(setting.y)
    if (folds := min(_FOLDS, counts[counts > 0].min())) < 2:
        raise ValueError("Tuning needs at least two points of each class.")
    # A polynomial's degree matters far more than its γ.
    sliders = ["degree"] if "degree" in setting.sliders else setting.sliders
    strength = (
        {"C": _CANDIDATES["C"]} if setting.loss == "hinge" else {"lam": [setting.lam(C) for C in _CANDIDATES["C"]]}
    )
    grid = strength | {f"kernel__{name}": _CANDIDATES[name] for name in sliders}
    splitter = StratifiedKFold(folds, shuffle=True, random_state=0)
    search = mercer.KernelSearchCV(model, grid, cv=splitter, refit=False, max_time=_SECONDS).fit(setting.X, setting.y)
    best = search.best_params_
    chosen = {
        slider: _CANDIDATES[slider][values.index(best[name])]
        for slider, (name, values) in zip(["C", *sliders], grid.items(), strict=True)
    }
    return {"chosen": chosen, "accuracy": float(search.best_score_), "folds": int(folds)}
