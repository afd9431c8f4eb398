"""Dual coordinate descent with shrinking (Hsieh, Chang, Lin, Keerthi and Sundararajan, 2008), for wide rows.

A step minimises over one coefficient, and keeps w = Φᵀc current, so it costs one row's values. Each total is kept by
the method of multipliers: within a sweep, its intercept moves as if it were one more weight. What converges slowly is a
trade between a few rows that are nearly copies, so when only a few violate badly, they get extra sweeps.
"""

import math
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.jit import compiled, subroutine
from mercer.compute.points import Points
from mercer.compute.products import add_point, dot_point, fetch_point
from mercer.problems.conditions import response, slopes
from mercer.problems.dual import DualQP
from mercer.solvers.settings import Settings

_STIFFNESS = 0.03  # the intercept's share of a step's curvature, over that of a typical row
_CALL_VALUES = 3e7  # about 0.1 s, between looks at the clock and at Ctrl-C
_INNER = 0.8  # of the tolerance: w moves a little while a sweep measures the violation
_BAD, _FEW = 0.05, 4  # a bad violator has this share of the last violation; they are few if under one in so many
_AHEAD = 2  # steps by which a row is asked for before it is needed


class _Program(NamedTuple):
    X: Points
    scale: float
    constant: float
    rows: Indices
    terms: Array
    curvatures: Floats
    rho: float


class _State(NamedTuple):
    """All that the method keeps between calls."""

    c: Floats
    w: Floats
    intercepts: Floats
    slips: Floats  # each group's Σc, less its total
    order: Indices  # the active variables come first, and after a sweep the bad violators come first among them
    counters: Indices  # the number of active variables, and the state of a random generator
    edges: Floats  # the largest `grad_up` and the least `grad_low` of the last sweep


def descend_by_coordinates(
    problem: DualQP, c: Floats, passes: float, settings: Settings
) -> tuple[Floats, Floats, Floats, int]:
    """Improve c until it looks solved, or for so many passes over the rows. Returns c, w, the intercepts and those."""
    features, n, rows = problem.gram.features, len(problem), problem.rows
    assert features is not None
    squares, support = problem.lengths**2, np.flatnonzero(c)
    rho = _STIFFNESS * float(np.median(squares) or 1.0) * bool(problem.totals)
    w, (intercepts, slips) = features.sums(rows[support], c[support]), np.zeros((2, max(1, len(problem.totals))))
    state = _State(c, w, intercepts, slips, np.arange(n), np.array([n, 1]), np.array([math.inf, -math.inf]))
    layout = features.points, features.scale, features.constant
    program = _Program(*layout, rows, problem.terms, squares + rho + 1e-300, rho)
    visits, first, most = 0, 0.0, n * min(passes, settings.max_steps)
    while visits < most and not Budget.current().out_of_time():
        goal = _INNER * float(problem.tolerance(settings.tol, intercepts))
        limit = int(min(most - visits, n + _CALL_VALUES / features.values_per_row))
        taken, violation = _sweeps(program, state, goal, limit)
        visits, first = visits + taken, first or violation
        if violation <= goal:
            break
        Budget.current().progress.report(first, violation, goal)
    return problem.feasible(c), w, intercepts[: len(problem.totals)], int(min(-(-visits // n), settings.max_steps))


@compiled
def _sweeps(program: _Program, state: _State, goal: float, limit: int) -> tuple[int, float]:
    """Sweep until one over all the variables finds them within `goal`, or for `limit` visits.

    Returns the visits, and the violation: that of the last sweep if it was a whole one, and otherwise a larger number.
    """
    counters, edges, everyone = state.counters, state.edges, state.c.size
    visits, violation = 0, math.inf
    while visits < limit:
        visits += counters[0] + 1
        active, bad, top, bottom = _sweep(program, state, counters[0], edges[0], edges[1])
        violation = top - bottom
        for group in range(state.slips.size):
            state.intercepts[group] += program.rho * state.slips[group]
            violation += (
                2 * program.rho / _STIFFNESS * abs(state.slips[group])
            )  # what one row would add by taking it up
        if violation <= goal and counters[0] == everyone:
            return visits, violation
        counters[0], edges[0], edges[1] = active, top if top > 0 else math.inf, bottom if bottom < 0 else -math.inf
        if violation <= goal:
            counters[0], edges[0], edges[1] = everyone, math.inf, -math.inf
        elif 0 < bad * _FEW < active:
            for _ in range(active // (2 * bad)):
                visits += bad
                _, _, top, bottom = _sweep(program, state, bad, math.inf, -math.inf)
                if top - bottom < _BAD * violation:
                    break
    return visits, max(violation, 2 * goal)


@subroutine
def _sweep(program: _Program, state: _State, count: int, above: float, below: float) -> tuple[int, int, float, float]:
    """Visit the first variables in a new order, and shrink away those that lie beyond the last sweep's two edges.

    Returns how many are left, how many of those violate badly, and this sweep's edges.
    """
    X, scale, constant, rows, terms, curvatures, rho = program
    c, w, intercepts, slips, order, counters, _ = state
    for place in range(count):
        counters[1] = counters[1] * 48271 % 2147483647  # Park and Miller's generator
        other = place + (counters[1] * (count - place) >> 31)
        order[place], order[other] = order[other], order[place]
    bad, top, bottom, least = 0, 0.0, 0.0, _BAD * (above - below)
    for at in range(count):
        i = order[at]
        term = terms[i]
        fetch_point(X, rows[order[min(at + _AHEAD, count - 1)]])
        f = scale * dot_point(X, rows[i], w) + constant * w[-1] + intercepts[term.group]
        up, down = slopes(term, c[i])
        if up - f < below and down - f > above:
            order[at] = -1 - i
        top, bottom = max(top, up - f), min(bottom, down - f)
        if up > f or down < f:
            moved = response(term, f, c[i], curvatures[i])[0]
            change, c[i] = moved - c[i], moved
            add_point(X, rows[i], scale * change, w)
            w[-1] += constant * change
            intercepts[term.group] += rho * change
            slips[term.group] += change
        if max(up - f, f - down) > least:
            order[at], order[bad] = order[bad], i
            bad += 1
    active = bad
    for later in range(bad, count):
        if order[later] < 0:
            order[later] = -1 - order[later]
        else:
            order[later], order[active] = order[active], order[later]
            active += 1
    return active, bad, top, bottom
