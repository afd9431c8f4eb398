"""The minimum, within bounds and the active budget, of a criterion that gives the same value each time."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from mercer.compute.arrays import Floats
from mercer.compute.budget import Budget, OutOfTime

Criterion = Callable[[Floats], tuple[float, Floats]]  # its value and its gradient at a point
CurvedCriterion = Callable[[Floats], tuple[float, Floats, Floats]]  # the same, and a definite stand-in for its Hessian

_WIDEST = 2.0  # of a Newton step, in any one variable. These are logarithms, in which a quadratic holds no further
_BLIND_GAIN, _BLIND_STEP = 10.0, 0.05  # a last step that promises so few gains, and is so short, needs no check
_SECANT_STEP = 1.0  # a longer one says little of the curvature at its end
_MOST_STEPS = 100


class Minimum(NamedTuple):
    """The best point that was met. `stop` is None if that is a minimum, and otherwise "max_time" or "stalled"."""

    x: Floats
    value: float
    stop: str | None


def quasi_newton(criterion: Criterion, start: Floats, bounds: Floats, flat: float | None = None) -> Minimum:
    """Descend by SciPy's L-BFGS-B. `bounds` has a row for each variable.

    It ends at a slope of `flat`, and its first step is then at most 1 long. With None, it runs as scikit-learn's does.
    """
    best, unit = Minimum(np.clip(start, *bounds.T), math.inf, "max_time"), 1.0

    def watched(x: Floats) -> tuple[float, Floats]:
        nonlocal best, unit
        _wind_up_if_late()
        value, gradient = criterion(x)
        if flat is not None and best.value == math.inf:  # the first step is the gradient, which may reach the bounds
            unit = max(1.0, abs(gradient).max())
        if value < best.value:
            best = best._replace(x=x.copy(), value=value)
        if flat is not None and value == math.inf > best.value:  # SciPy would take an infinity for the end
            value = best.value + unit
        if flat is not None and value == best.value and abs(np.clip(x - gradient, *bounds.T) - x).max() <= flat:
            gradient = 0 * gradient
        return value / unit, gradient / unit

    options = {} if flat is None else {"gtol": 0.0, "ftol": 0.0, "maxcor": 30}
    with contextlib.suppress(OutOfTime):
        result = optimize.minimize(watched, best.x, method="L-BFGS-B", jac=True, bounds=bounds, options=options)
        best = best._replace(stop=None if best.value < math.inf and (result.success or flat is not None) else "stalled")
    return best


def newton(criterion: CurvedCriterion, start: Floats, bounds: Floats, gain: float) -> Minimum:
    """Descend from near a minimum, in few steps, until a further one promises less than `gain`.

    Each step is the best for the quadratic model within a box, which shrinks where the model fails.
    """
    best, radius = Minimum(np.clip(start, *bounds.T), math.inf, "max_time"), _WIDEST
    with contextlib.suppress(OutOfTime):
        _wind_up_if_late()
        value, gradient, hessian = criterion(best.x)
        best = best._replace(value=value)
        for _ in range(_MOST_STEPS if value < math.inf else 0):
            step = _boxed_step(gradient, hessian, np.clip(bounds - best.x[:, None], -radius, radius))
            promised, length = -gradient @ step - step @ hessian @ step / 2, abs(step).max()
            # A step that only its shrunken box keeps short is no sign of the end, unless the last one failed too.
            is_free = length < 0.99 * radius or radius == _WIDEST
            if promised <= gain and (is_free or value > best.value or promised <= gain / 100):
                return best._replace(stop=None)
            if promised <= _BLIND_GAIN * gain and length <= _BLIND_STEP and is_free:
                return Minimum(np.clip(best.x + step, *bounds.T), float(best.value - promised), None)
            _wind_up_if_late()
            value, slopes, curvature = criterion(x := np.clip(best.x + step, *bounds.T))
            radius = min(_WIDEST, 2 * radius) if best.value - value > promised / 4 else length / 3
            if value < best.value:
                hessian = _secant(curvature, step, slopes - gradient) if length < _SECANT_STEP else curvature
                best, gradient = best._replace(x=x, value=value), slopes
        best = best._replace(stop="stalled")
    return best


def _boxed_step(gradient: Floats, hessian: Floats, box: Floats) -> Floats:
    """The lowest point of a quadratic in a box. Each variable is measured in a unit that makes its curvature 1."""
    lengths = np.sqrt(np.maximum(hessian.diagonal(), 1e-30))
    scaled, slopes = hessian / np.outer(lengths, lengths), gradient / lengths

    def quadratic(x: Floats) -> tuple[float, Floats]:
        return float(x @ (slopes + (image := scaled @ x) / 2)), slopes + image

    with Budget.current().without_deadline().active():
        return quasi_newton(quadratic, np.zeros(len(slopes)), box * lengths[:, None], 1e-4).x / lengths


def _secant(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """The BFGS update, by which a Hessian comes to agree with the change in the gradient over the last step."""
    image = hessian @ step
    if not min(step @ change, step @ image) > 0:
        return hessian
    return hessian - np.outer(image, image) / (step @ image) + np.outer(change, change) / (step @ change)


def _wind_up_if_late() -> None:
    if Budget.current().out_of_time():
        raise OutOfTime
