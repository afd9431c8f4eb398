"""The minimum of a criterion that gives the same value each time, by SciPy's L-BFGS-B, within the active budget."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from mercer.compute.arrays import Floats
from mercer.compute.budget import Budget, OutOfTime

Criterion = Callable[[Floats], tuple[float, Floats]]  # its value and its gradient at a point


class Minimum(NamedTuple):
    """The best point that was met. `stop` is None if that is a minimum, and otherwise "max_time" or "stalled"."""

    x: Floats
    value: float
    stop: str | None


def minimise(criterion: Criterion, start: Floats, bounds: Floats, tol: float | None = None) -> Minimum:
    """Descend from a start. `bounds` has a row for each variable. `tol` is the slope that counts as flat."""
    best = Minimum(np.clip(start, *bounds.T), math.inf, "max_time")

    def watched(x: Floats) -> tuple[float, Floats]:
        nonlocal best
        if Budget.current().out_of_time():
            raise OutOfTime
        value, gradient = criterion(x)
        if value < best.value:
            best = best._replace(x=x.copy(), value=value)
        return value, gradient

    options = {} if tol is None else {"gtol": tol, "ftol": 0.0, "maxcor": 30}
    try:
        result = optimize.minimize(watched, best.x, method="L-BFGS-B", jac=True, bounds=bounds, options=options)
    except OutOfTime:
        return best
    return best._replace(stop=None if result.success else "stalled")
