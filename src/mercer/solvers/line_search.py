"""The search along a step for the lowest point of a convex function, by its slope alone."""

import math
from collections.abc import Callable

_LONGEST = 1e5  # steps; no minimum lies this far beyond a damped Newton step
FLAT_ENOUGH = 0.05  # share of the first slope at which a search ends


def line_search(slope: Callable[[float], float], first: float) -> float:
    """A length at which a convex function's slope, which starts at `first`, is near 0."""
    low, high, at_low, at_high, length = 0.0, math.inf, first, math.inf, 1.0
    for trial in range(60 if first < 0 else 0):
        value = slope(length)
        if abs(value) <= -FLAT_ENOUGH * first:
            return length
        if value < 0:
            low, at_low = length, value
        else:  # or NaN, from an overflow
            high, at_high = length, value if value < math.inf else math.inf
        if high == math.inf:
            if length > _LONGEST:  # the function is flat, and its slope is only rounding error
                return 1.0
            length *= min(4.0, first / (first - value)) if value > first else 4.0
        else:  # the secant, kept away from the ends, where it would creep
            least, most = (0.1, 0.9) if trial < 2 else (0.25, 0.9) if trial < 6 else (0.25, 0.5 if low else 0.25)
            length = low + (high - low) * min(max(at_low / (at_low - at_high), least), most)
    return low
