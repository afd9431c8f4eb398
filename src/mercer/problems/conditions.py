"""The separable part of the dual, and the optimality conditions and objectives that follow from it, in float64.

Each coefficient has one convex, piecewise quadratic term,

    ψ(c) = -target·c + tube·|c| + ½·q·c²   on  low <= c <= high,

where q is `above` for c > 0 and `below` for c < 0, and low <= 0 <= high.

With h = Kc, raising c_i lowers the objective at the rate `grad_up`, and lowering it does so at the rate -`grad_low`.
Within a group whose sum is fixed, c is optimal when some intercept lies between every `grad_up` and every `grad_low`.
The violation, max grad_up - min grad_low, is LIBSVM's stopping measure.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mercer.compute.arrays import Array, Floats, Indices, Mask
from mercer.compute.first_use import interpretable
from mercer.compute.jit import subroutine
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
def response(term: Any, f: float, anchor: float, mu: float) -> tuple[float, float]:
    """The c that minimises ψ(c) + c·f + μ(c - anchor)²/2, and the rate at which it falls as f rises."""
    pull = term.target - f + mu * anchor
    give, excess = 1 / (mu + choose(pull > 0, term.above, term.below)), abs(pull) - term.tube
    c = math.copysign(max(excess, 0.0) * give, pull)
    return min(max(c, term.low), term.high), choose((excess >= 0) & (c > term.low) & (c < term.high), give, 0.0)


@interpretable
def responses(
    terms: Array, variables: Indices, f: Floats, anchors: Floats, mus: Floats, c: Floats, gives: Floats
) -> None:
    """Write the `response` of each of these variables to its own value of f."""
    for at in range(variables.size):
        i = np.uintp(variables[at])
        c[at], gives[at] = response(terms[i], f[at], anchors[i], mus[i])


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


_INFEASIBLE = 1e-9  # of Σ|c|: an error in a total that rounding cannot explain
THINNEST_MARGIN = 1e3  # rounding errors; the default tolerance could not be met on a thinner one
SENSITIVITY = 2.0  # of a violation to an error in f, which may lower one row and raise another
_SIGMAS = 3.0  # a violation is set by the two rows whose errors are the most extreme


@interpretable
def kkt(
    terms: Array, c: Floats, h: Floats, active: Indices, intercepts: Floats, grad_up: Floats, grad_low: Floats
) -> float:
    """The violation among `active`. Writes each group's intercept, and each variable's rates less that."""
    violation = 0.0
    for group in range(max(1, intercepts.size)):
        top, bottom = -math.inf, math.inf
        for at in range(active.size):
            i = np.uintp(active[at])
            if intercepts.size < 2 or terms[i].group == group:
                up, down = slopes(terms[i], c[i])
                up, down = up - h[i], down - h[i]
                grad_up[at], grad_low[at], top, bottom = up, down, max(top, up), min(bottom, down)
        if intercepts.size == 0:  # no constraint: the intercept is 0
            return max(top, 0.0) - min(bottom, 0.0)
        violation = max(violation, top - bottom)
        if top > -math.inf or bottom < math.inf:
            intercepts[group] = bottom if top == -math.inf else top if bottom == math.inf else (top + bottom) / 2
        intercept = intercepts[group]
        for at in range(active.size):
            if intercepts.size < 2 or terms[active[at]].group == group:
                grad_up[at], grad_low[at] = grad_up[at] - intercept, grad_low[at] - intercept
    return violation


@interpretable
def rounding_errors(
    starts: Indices, terms: Array, c: Floats, lengths: Floats, roundoffs: float, compensated: bool, out: Floats
) -> None:
    """For each program, an estimate of what float64 rounding adds to its violation.

    Copies of a point have errors that line up, so one roundoff counts in full; the rest of the kernel values'
    errors add as squares. So do those of the running total, which is rounded after each tile's run of terms,
    and is large if the rows are sorted by class.
    """
    for number in range(out.size):
        longest = size = linear = square = running = partial = 0.0
        for i in range(starts[number], starts[number + 1]):
            if terms[i].high > terms[i].low:
                longest, size = max(longest, lengths[i]), max(size, abs(terms[i].target))
                linear, square = linear + abs(c[i]) * lengths[i], square + (c[i] * lengths[i]) ** 2
                running += c[i] * lengths[i]
                partial += running * running if c[i] != 0 and not compensated else 0.0
        spread = roundoffs * math.sqrt(square) + math.sqrt(partial / RUN) + abs(running)
        out[number] = 2.0**-53 * (2 * size + longest * (linear + _SIGMAS * spread))


@interpretable
def objectives(
    terms: Array, c: Floats, h: Floats, error: Floats, rounding: float, intercepts: Floats
) -> tuple[float, float, float]:
    """The primal and the dual objective, and how far errors in h could move either of them or their gap."""
    cap = 0.0
    for i in range(c.size):
        cap = max(cap, 2 * abs(c[i]))
    norm = penalty = losses = error_bound = 0.0
    for i in range(c.size):
        term, intercept = terms[i], intercepts[terms[i].group] if intercepts.size else 0.0
        f, spread = h[i] + intercept, error[i] + rounding
        here = loss(term, f, cap)
        # The level's share is 0 unless a constraint's total is not, as in the one-class problem.
        norm, losses = norm + c[i] * h[i], losses + here + c[i] * intercept
        penalty += c[i] * (0.5 * c[i] * (term.above if c[i] > 0 else term.below) - term.target) + term.tube * abs(c[i])
        error_bound += abs(c[i]) * spread + max(loss(term, f - spread, cap), loss(term, f + spread, cap)) - here
    return 0.5 * norm + losses, -0.5 * norm - penalty, error_bound


class Programs(NamedTuple):
    """Quadratic programs that lie end to end, each from its entry in `starts` to the next."""

    starts: Indices
    terms: Array
    totals: Floats  # a row for each program, and a column for each group
    unit: float  # the size of f; 0 stands for the margin


@subroutine
def unit_of(unit: float, intercepts: Floats) -> float:
    """The size of f to which a tolerance is relative."""
    return unit if unit else max(0.0, (intercepts[1] - intercepts[0]) / 2)


@interpretable
def mark_doubtful(grad_up: Floats, grad_low: Floats, error: Floats, marks: Floats) -> int:
    """Write 1 for each row whose error could make it one of the two that set the violation. Returns their number."""
    top, bottom, count = -math.inf, math.inf, 0
    for k in range(error.size):
        top, bottom = max(top, grad_up[k] - error[k]), min(bottom, grad_low[k] + error[k])
    for k in range(error.size):
        is_doubtful = error[k] > 0 and not max(grad_up[k], -grad_low[k]) + error[k] < min(top, -bottom)
        marks[k], count = is_doubtful, count + is_doubtful
    return count


@interpretable
def measure(
    programs: Programs,
    all_c: Floats,
    all_h: Floats,
    all_errors: Floats,
    roundings: Floats,
    tol: float,
    everything: Indices,
    rates: Floats,
    intercepts: Floats,
    evidence: Array,
    unsettled: Mask,
) -> None:
    """Write each program's evidence, and whether an error in h could be hiding a row that sets its violation.

    Its `intercepts` are replaced, unless the conditions fail and they are given.
    """
    for number in range(evidence.size):
        part, own = slice(programs.starts[number], programs.starts[number + 1]), evidence[number]
        terms, c, h = programs.terms[part], all_c[part], all_h[part]
        found, rounding = rates[2, : intercepts.shape[1]], roundings[number]
        for group in range(found.size):
            found[group] = 0.0
        own.violation = kkt(terms, c, h, everything[: c.size], found, rates[0], rates[1])
        unsettled[number] = mark_doubtful(rates[0], rates[1], all_errors[part], rates[0]) > 0
        unit = unit_of(programs.unit, found)
        own.allowed = tol * unit
        holds = own.violation + rounding <= own.allowed
        holds &= programs.unit > 0 or unit > THINNEST_MARGIN * max(rounding, 1e-150)
        for group in range(found.size):  # the solvers keep the totals, but the evidence does not take their word
            total = size = 0.0
            for k in range(c.size):
                total, size = total + c[k] * (terms[k].group == group), size + abs(c[k])
            holds &= abs(total - programs.totals[number, group]) <= _INFEASIBLE * size
        for group in range(found.size):
            if holds or np.isnan(intercepts[number, group]):
                intercepts[number, group] = found[group]
        own.holds = holds
        own.primal, own.dual, own.gap_error = objectives(terms, c, h, all_errors[part], rounding, intercepts[number])


@interpretable
def meet_totals(programs: Programs, all_c: Floats) -> None:
    """Put the coefficients in their boxes, and move as few as possible so that each group sums to its total.

    They move toward zero, and then away from it. Those inside their boxes go first, and the rest in an order that
    spreads them evenly, in case the rows are sorted.
    """
    for number in range(programs.starts.size - 1):
        part = slice(programs.starts[number], programs.starts[number + 1])
        terms, c = programs.terms[part], all_c[part]
        for k in range(c.size):  # rescaling must not lift a coefficient off its bound
            low, high, slack = terms[k].low, terms[k].high, 1e-12 * abs(c[k])
            c[k] = low if c[k] - slack <= low else high if c[k] + slack >= high else c[k]
        stride = int(0.6180339887498949 * c.size) + 1
        while math.gcd(stride, c.size) > 1:
            stride += 1
        for group in range(programs.totals.shape[1]):
            missing, size = programs.totals[number, group], 0.0
            for k in range(c.size):
                if terms[k].group == group:
                    missing, size = missing - c[k], size + abs(c[k])
            least, k = 1e-14 * max(size, abs(missing)), 0
            for visit in range(4 * c.size):
                if abs(missing) <= least:
                    break
                turn, k = visit // c.size, (k + stride) % c.size
                term = terms[k]
                if term.group == group and (turn % 2 or term.low < c[k] < term.high):
                    end = term.high if missing > 0 else term.low
                    end = end if turn > 1 else 0.0 if c[k] * missing < 0 else c[k]
                    moved = end if abs(end - c[k]) <= abs(missing) * (1 + 1e-12) else c[k] + missing
                    missing, c[k] = missing - (moved - c[k]), moved
