"""The separable part of the dual: one convex, piecewise quadratic function for each coefficient.

    ψ(c) = -target·c + tube·|c| + ½·q·c²   on  low <= c <= high,

where q is `above` for c > 0 and `below` for c < 0, and low <= 0 <= high.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mercer.compute.arrays import Array
from mercer.compute.jit import subroutine
from mercer.compute.vectors import choose

TERM = np.dtype([*((name, float) for name in ("target", "low", "high", "tube", "above", "below")), ("group", np.intp)])


def make_terms(target: Array, low: ArrayLike, high: ArrayLike, **others: ArrayLike) -> Array:
    """An array of terms. Fields that are not given are 0."""
    terms = np.zeros(len(target), TERM)
    terms["target"], terms["low"], terms["high"] = target, low, high
    for name, values in others.items():
        terms[name] = values
    return terms


@subroutine
def slopes(term: Any, c: float) -> tuple[float, float]:
    """-ψ′ to the right and to the left of c; infinite where a bound blocks the way.

    At the optimum, f at this point lies between the two.
    """
    centre, tube = term.target - max(c, 0.0) * term.above - min(c, 0.0) * term.below, term.tube
    up, down = centre - choose(c >= 0, tube, -tube), centre - choose(c > 0, tube, -tube)
    return choose(c < term.high, up, -math.inf), choose(c > term.low, down, math.inf)


@subroutine
def piece(term: Any, c: float, rising: bool) -> tuple[float, float, float]:
    """The ends and the curvature of the quadratic piece of ψ that c is in, or enters as it moves."""
    if term.tube == 0 and term.above == term.below:
        return term.low, term.high, term.above
    if c > 0 or (c == 0 and rising):
        return 0.0, term.high, term.above
    return term.low, 0.0, term.below


@subroutine
def advance(c: float, step: float, low: float, high: float) -> float:
    """c + step, exactly on an end of its piece if it lands there but for rounding."""
    end = high if step > 0 else low
    return end if abs(end - c) <= abs(step) * (1 + 1e-13) else c + step


@subroutine
def loss(term: Any, f: float, cap: float) -> float:
    """C·L(y, f) = max_c [-c·f - ψ(c)], the loss whose dual this term is. `cap` stands in for an infinite C."""
    residual = term.target - f
    excess = abs(residual) - term.tube
    bound, curvature = (term.high, term.above) if residual > 0 else (-term.low, term.below)
    if excess <= 0 or bound == 0:
        return 0.0
    c = min(bound, excess / curvature) if curvature > 0 else bound if bound < math.inf else cap
    return c * (excess - 0.5 * curvature * c)
