"""The separable part of the dual, and the optimality conditions and objectives that follow from it, in float64.

Each coefficient has one convex, piecewise quadratic term,

    ψ(c) = -target·c + tube·|c| + ½·q·c²   on  low <= c <= high,

where q is `above` for c > 0 and `below` for c < 0, and low <= 0 <= high.

With h = Kc, raising c_i lowers the objective at the rate `grad_up`, and lowering it does so at the rate -`grad_low`.
Within a group whose sum is fixed, c is optimal when some intercept lies between every `grad_up` and every `grad_low`.
The violation, max grad_up - min grad_low, is LIBSVM's stopping measure.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.jit import compiled, subroutine
from mercer.compute.panels import RUN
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


INFEASIBLE = 1e-9  # of Σ|c|: an error in a total that rounding cannot explain
SENSITIVITY = 2.0  # of a violation to an error in f, which may lower one row and raise another
_SIGMAS = 3.0  # a violation is set by the two rows whose errors are the most extreme


@compiled
def kkt(
    terms: Array, c: Floats, h: Floats, active: Indices, levels: Floats, grad_up: Floats, grad_low: Floats
) -> float:
    """The violation among `active`. Writes each group's level, and each variable's rates less its level."""
    violation = 0.0
    for group in range(max(1, levels.size)):
        top, bottom = -math.inf, math.inf
        for at in range(active.size):
            i = np.uintp(active[at])
            if levels.size < 2 or terms[i].group == group:
                up, down = slopes(terms[i], c[i])
                up, down = up - h[i], down - h[i]
                grad_up[at], grad_low[at], top, bottom = up, down, max(top, up), min(bottom, down)
        if levels.size == 0:  # no constraint: the level is 0
            return max(top, 0.0) - min(bottom, 0.0)
        violation = max(violation, top - bottom)
        if top > -math.inf or bottom < math.inf:
            levels[group] = bottom if top == -math.inf else top if bottom == math.inf else (top + bottom) / 2
        level = levels[group]
        for at in range(active.size):
            if levels.size < 2 or terms[active[at]].group == group:
                grad_up[at], grad_low[at] = grad_up[at] - level, grad_low[at] - level
    return violation


@compiled
def rounding_error(terms: Array, c: Floats, lengths: Floats, rounding: float, compensated: bool) -> float:
    """An estimate of what float64 rounding adds to a violation.

    Copies of a point have errors that line up, so one roundoff counts in full; the rest of the kernel values'
    errors add as squares. So do those of the running total, which is rounded after each tile's run of terms,
    and is large if the rows are sorted by class.
    """
    longest = size = linear = square = running = partial = 0.0
    for i in range(c.size):
        if terms[i].high > terms[i].low:
            longest, size = max(longest, lengths[i]), max(size, abs(terms[i].target))
            linear, square = linear + abs(c[i]) * lengths[i], square + (c[i] * lengths[i]) ** 2
            running += c[i] * lengths[i]
            partial += running * running if c[i] != 0 and not compensated else 0.0
    spread = rounding * math.sqrt(square) + math.sqrt(partial / RUN) + abs(running)
    return 2.0**-53 * (2 * size + longest * (linear + _SIGMAS * spread))


@compiled
def objectives(
    terms: Array, c: Floats, h: Floats, error: Floats, noise: float, levels: Floats
) -> tuple[float, float, float]:
    """The primal and the dual objective, and how far errors in h could move either of them or their gap."""
    cap = 0.0
    for i in range(c.size):
        cap = max(cap, 2 * abs(c[i]))
    norm = penalty = losses = error_bound = 0.0
    for i in range(c.size):
        term, level = terms[i], levels[terms[i].group] if levels.size else 0.0
        f, spread = h[i] + level, error[i] + noise
        here = loss(term, f, cap)
        # The level's share is 0 unless a constraint's total is not, as in the one-class problem.
        norm, losses = norm + c[i] * h[i], losses + here + c[i] * level
        penalty += c[i] * (0.5 * c[i] * (term.above if c[i] > 0 else term.below) - term.target) + term.tube * abs(c[i])
        error_bound += abs(c[i]) * spread + max(loss(term, f - spread, cap), loss(term, f + spread, cap)) - here
    return 0.5 * norm + losses, -0.5 * norm - penalty, error_bound
