"""The answers to the page's questions about classes in the plane, as plain data.

The page asks for the picture at every change, and for the held-out error only once the pointer is at rest.
"""

import time
from typing import Any

import contourpy
import numpy as np

from mercer import NotSeparableError, kernels
from mercer.compute.arrays import Floats, Mask
from mercer.compute.budget import Budget
from mercer.explorer.setting import SLOW_SECONDS, Classifier, PlaneSetting, certified, fitted
from mercer.fitting.coding import OneAgainstOne, class_pairs

_GRID = (137, 103)  # a node for every six pixels; outlines are interpolated between them
_COARSE_GRID = (97, 73)  # half as many nodes, for the losses under which each costs a kernel value for every point
_FRAME = -1e30  # so low that an outline runs straight along the last nodes
_STRAIGHT = 1e-6  # radians; even summed along a whole outline, such turns stay far within a pixel


def picture(setting: PlaneSetting) -> dict[str, Any]:
    """The fit under "model"; or why there is none, under "conflict" or "message"."""
    try:
        result: dict[str, Any] = {"model": _described(_fitted(setting, setting.X), setting)}
    except NotSeparableError as error:
        result = {"conflict": error.rows.tolist()}
    except ValueError as error:
        result = {"message": str(error)}
    return result | ({"lift": _lift(setting)} if setting.lift else {})


def _fitted(setting: PlaneSetting, X: Floats) -> Classifier:
    return fitted(setting.estimator().set_params(decision_function_shape="ovo"), X, setting.y)


def _by_pair(model: Classifier, X: Floats) -> Floats:
    """The function between each pair of classes, in a column each."""
    return model.decision_function(X).reshape(len(X), -1)


def _are_constant(model: Classifier, X: Floats) -> Mask:
    """Which pairs' functions vary over the training rows by no more than the solver's error."""
    return (np.ptp(_by_pair(model, X), axis=0) <= model.certificate_.resolution) & model.certificate_.converged


def _described(model: Classifier, setting: PlaneSetting) -> dict[str, Any]:
    """With several classes, "width" is the narrowest margin's. "constant" has the pairs that no line divides."""
    are_constant = _are_constant(model, setting.X)
    pairs, norm = model.classes_[np.transpose(class_pairs(len(model.classes_)))], np.max(model.function_.norm())
    return {
        **certified(model.certificate_),
        **_marks(model, setting),
        "width": None if are_constant.all() or not norm else 2 / float(norm),
        "constant": pairs[are_constant].tolist(),
        "regions": _regions(model, setting, are_constant),
    }


def _marks(model: Classifier, setting: PlaneSetting) -> dict[str, Any]:
    """For each point: its α (the largest, with several classes), its margin, its ring and whether it is wrong."""
    X, y, coef = setting.X, setting.y, model.function_.coef
    alpha, margins = np.zeros(len(y)), model.margins(X, y)
    alpha[model.support_] = abs(coef) if coef.ndim == 1 else abs(coef).max(axis=1)
    is_inside = margins < 1 - model.certificate_.resolution
    rings = np.where((alpha > 0) & setting.chosen("loss").rings, np.where(is_inside, "past", "on"), "")
    marks = {"coef": alpha, "margin": margins, "ring": rings, "wrong": model.predict(X) != y}
    return {name: values.tolist() for name, values in marks.items()}


def _regions(model: Classifier, setting: PlaneSetting, are_constant: Mask) -> list[dict[str, Any]]:
    """For each class, the closed outlines within which its margin is above 0, and above 1.

    Their vertices are shares of the window, from its left and its bottom, and so as short in any units.
    """
    across, up = map(_ticks, _GRID if setting.chosen("loss").rings else _COARSE_GRID)
    shares = np.column_stack([axis.ravel() for axis in np.meshgrid(across[1:-1], up[1:-1])])
    low, high = np.reshape(setting.window, (2, 2)).T
    values = _by_pair(model, setting.standardised(low + shares * (high - low)))
    if are_constant.any():
        # The constant is often 0 or ±1, where an outline would follow rounding error. So it is moved towards 0.
        levels = _by_pair(model, setting.X)[0, are_constant]
        values[:, are_constant] = np.sign(levels) * np.maximum(abs(levels) - 2 * model.certificate_.resolution, 0)
    coding, regions = OneAgainstOne((True,) * len(model.classes_)), []
    for number, label in enumerate(model.classes_.tolist()):
        margins = coding.margins(values, np.array([number]))
        # A negative frame, out of sight, closes every outline, so that one path is both filled and stroked.
        framed = np.pad(margins.reshape(len(up) - 2, -1), 1, constant_values=_FRAME)
        contours: Any = contourpy.contour_generator(across, up, framed, line_type="Separate")
        boundary, margin = ([_thinned(line) for line in contours.lines(level)] for level in (0, 1))
        regions.append({"class": label, "boundary": boundary, "margin": margin})
    return regions


def _thinned(line: Floats) -> list[Any]:
    """The line without the vertices at which it does not turn, since a browser spends time on each."""
    steps = np.diff(line, axis=0)
    turns = abs(np.diff(np.arctan2(*steps.T))) > _STRAIGHT
    return np.round(line[np.r_[True, turns, True]], 5).tolist()


def _ticks(count: int) -> Floats:
    """`count` values from 0 to 1, and two more beyond each end."""
    return np.arange(-2.0, count + 2) / (count - 1)


def _lift(setting: PlaneSetting) -> dict[str, Any]:
    """The points as (x₁², √2·x₁x₂, x₂²), and the plane w·φ + b = 0 that a linear model puts between them."""
    if not setting.points:
        return {"points": [], "plane": None}
    lifted = kernels.Polynomial(degree=2, gamma=1, coef0=0).feature_map(setting.X)
    result = {"points": lifted.tolist(), "plane": None}
    if len(set(setting.y)) != 2:
        return result
    try:
        model = _fitted(setting.model_copy(update={"kernel": "linear"}), lifted)
    except ValueError:  # no plane meets the hard margin
        return result
    if _are_constant(model, lifted).all():
        return result
    f = model.function_
    return result | {"plane": {"w": f.weights.tolist(), "b": float(f(np.zeros((1, 3)))[0])}}


def held_out(setting: PlaneSetting) -> dict[str, Any]:
    """How many points are misclassified by a fit to all the others."""
    X, y, deadline = setting.X, setting.y, time.monotonic() + SLOW_SECONDS
    is_convex = setting.chosen("loss").prototype.convex  # or else a warm start would remember the point left out
    model = fitted(setting.estimator().set_params(warm_start=is_convex), X, y)
    # Leaving out a point with no coefficient changes nothing, and a class's only point cannot be got right.
    is_alone = np.bincount(y)[y] == 1
    wrong = (model.predict(X) != y) | is_alone
    if setting.loss != "hinge":  # with one point fewer, this keeps C as it is
        model.set_params(lam=model.lam * len(y) / (len(y) - 1))
    for point in model.support_[~is_alone[model.support_]]:
        Budget.current().check()  # the page may have withdrawn the question
        if time.monotonic() > deadline:
            raise ValueError(f"It would take over {SLOW_SECONDS:g} s.")
        wrong[point] = model.fit(X, y, np.arange(len(y)) != point).predict(X[[point]])[0] != y[point]
    return {"errors": int(wrong.sum())}
