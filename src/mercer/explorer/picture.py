"""A setting, fitted, as the plain data that the page draws."""

import math
from typing import Any

import contourpy
import numpy as np

from mercer import NotSeparableError, kernels
from mercer.compute.arrays import Floats
from mercer.explorer.setting import FIT_SECONDS, Setting
from mercer.registry import LOSSES

_GRID = (137, 103)  # a node for every six pixels; outlines are interpolated between them
_COARSE_GRID = (97, 73)  # half as many nodes, for the losses under which each costs a kernel value for every point
_FRAME = -1e30  # so low that an outline runs straight along the last nodes
_STRAIGHT = 1e-6  # radians; even summed along a whole outline, such turns stay far within a pixel
_ROUNDING = 1e-6  # of f, for a fit that is exact


def picture(setting: Setting) -> dict[str, Any]:
    """The fit under "model"; or why there is none, under "conflict" or "message"."""
    try:
        model = _fitted(setting, setting.X)
        result: dict[str, Any] = {"model": _summary(model) | _marks(model, setting) | _regions(model, setting)}
    except NotSeparableError as error:
        result = {"conflict": error.rows.tolist()}
    except ValueError as error:
        result = {"message": str(error)}
    return result | ({"lift": _lift(setting)} if setting.lift else {})


def _fitted(setting: Setting, X: Floats) -> Any:
    return setting.estimator().set_params(max_time=FIT_SECONDS).fit(X, setting.y)


def _is_sparse(setting: Setting) -> bool:
    """Whether the loss leaves most coefficients at 0. Under any other every point is a centre, so none is ringed."""
    return LOSSES.make(setting.loss).dual_terms(np.ones(1)) is not None


def _summary(model: Any) -> dict[str, Any]:
    """With several classes: the sums over their pairs, and the narrowest margin."""
    parts, norm = model.certificate_.parts or [model.certificate_], float(np.max(model.function_.norm()))
    return {
        "status": model.certificate_.status,
        "objective": _finite(sum(part.primal for part in parts)),
        "gap": _finite(sum(part.gap for part in parts)),
        "width": 2 / norm if norm > _ROUNDING else None,
    }


def _marks(model: Any, setting: Setting) -> dict[str, Any]:
    """For each point: its α (the largest, with several classes), its margin, its ring and whether it is wrong."""
    X, y, coef = setting.X, setting.y, model.function_.coef
    alpha, margins = np.zeros(len(y)), model.margins(X, y)
    alpha[model.support_] = abs(coef) if coef.ndim == 1 else abs(coef).max(axis=1)
    is_inside = margins < 1 - 2 * model.certificate_.kkt_violation - _ROUNDING
    rings = np.where((alpha > 0) & _is_sparse(setting), np.where(is_inside, "inside", "on"), "")
    marks = {"alpha": alpha, "margin": margins, "ring": rings, "wrong": model.predict(X) != y}
    return {name: values.tolist() for name, values in marks.items()}


def _regions(model: Any, setting: Setting) -> dict[str, Any]:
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
    """Without the vertices at which it does not turn, for a browser spends time on each."""
    steps = np.diff(line, axis=0)
    turns = abs(np.diff(np.arctan2(*steps.T))) > _STRAIGHT
    return np.round(line[np.r_[True, turns, True]], 4).tolist()


def _ticks(low: float, high: float, count: int) -> Floats:
    """`count` values across the window, and two more beyond each end."""
    return low + (high - low) / (count - 1) * np.arange(-2.0, count + 2)


def _lift(setting: Setting) -> dict[str, Any]:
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
    """JSON has no infinity, which is the primal objective of a hard margin that was stopped early."""
    return float(value) if math.isfinite(value) else None
