"""The optimality conditions and the objectives, measured in float64.

With h = Kc, raising c_i lowers the objective at the rate rise_i = up_i - h_i, and lowering it does so
at the rate -fall_i = h_i - down_i. Within a group whose sum is fixed, c is optimal when some level
lies between every rise and every fall. That level is the intercept, and `max rise - min fall` is the
violation: LIBSVM's stopping measure.
"""

import math

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.jit import compiled
from mercer.compute.panels import RUN
from mercer.problems.terms import loss, slopes

INFEASIBLE = 1e-9  # of Σ|c|: an error in a total that rounding cannot explain
SENSITIVITY = 2.0  # of a violation to an error in f, which may lower one row and raise another
_SIGMAS = 3.0  # a violation is set by the two rows whose errors are the most extreme


@compiled
def survey(terms: Array, c: Floats, h: Floats, active: Indices, levels: Floats, rise: Floats, fall: Floats) -> float:
    """The violation among `active`. Writes each group's level, and each variable's rates less its level."""
    violation = 0.0
    for group in range(max(1, levels.size)):
        top, bottom = -math.inf, math.inf
        for at in range(active.size):
            i = np.uintp(active[at])
            if levels.size < 2 or terms[i].group == group:
                up, down = slopes(terms[i], c[i])
                up, down = up - h[i], down - h[i]
                rise[at], fall[at], top, bottom = up, down, max(top, up), min(bottom, down)
        if levels.size == 0:  # no constraint: the level is 0
            return max(top, 0.0) - min(bottom, 0.0)
        violation = max(violation, top - bottom)
        if top > -math.inf or bottom < math.inf:
            levels[group] = bottom if top == -math.inf else top if bottom == math.inf else (top + bottom) / 2
        level = levels[group]
        for at in range(active.size):
            if levels.size < 2 or terms[active[at]].group == group:
                rise[at], fall[at] = rise[at] - level, fall[at] - level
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
    norm = penalty = losses = doubt = 0.0
    for i in range(c.size):
        term, level = terms[i], levels[terms[i].group] if levels.size else 0.0
        f, spread = h[i] + level, error[i] + noise
        here = loss(term, f, cap)
        # The level's share is 0 unless a constraint's total is not, as in the one-class problem.
        norm, losses = norm + c[i] * h[i], losses + here + c[i] * level
        penalty += c[i] * (0.5 * c[i] * (term.above if c[i] > 0 else term.below) - term.target) + term.tube * abs(c[i])
        doubt += abs(c[i]) * spread + max(loss(term, f - spread, cap), loss(term, f + spread, cap)) - here
    return 0.5 * norm + losses, -0.5 * norm - penalty, doubt
