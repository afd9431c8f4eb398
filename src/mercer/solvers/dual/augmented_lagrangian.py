"""The method of multipliers, for a quadratic program with a null space of several dimensions.

Each round solves a program with no constraint, in which ρ‖Tᵀc‖²/2 is added to the objective, and then moves
the multipliers by ρTᵀc. A stiffer ρ needs fewer rounds but slows pair steps, so it grows only as needed.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats
from mercer.compute.budget import MEGABYTE, Budget
from mercer.compute.linalg import singular_vectors
from mercer.gram import Gram
from mercer.gram.derived import ProjectedGram, StiffenedGram
from mercer.problems import Solution
from mercer.problems.basis import ConstrainedProblem, Factored, least_squares_rows
from mercer.problems.dual import DualQP, Iterate
from mercer.solvers.settings import MAX_VARIABLES, Settings, keeping

_ROUNDS = 60
_STIFFNESS = 2.0  # ρ at first: what it adds to the diagonal, over what is there
_PROGRESS = 0.25  # a round must bring Tᵀc down to this share, or ρ grows
_GROWTH = 8.0
_EXPLAINED = 9.0  # tolerances by which a round may leave f off because of Tᵀc; 4 takes a fifth more steps
_STALLS = 4  # rounds in which rounding error prevents any gain. A stiffer ρ would only add to it
_FIRST_TOLERANCE = 0.05  # while the multipliers are far off, a closer solution is wasted
_FADING = 1e-2  # c that is this far from Tᵀc = 0, and yet pulls on f by less than this, is on its way to 0
_EXACT = 1e-13  # a small problem goes on to this imbalance, or until that no longer falls
_BYTES_PER_VALUE = 80  # of T, with the matrices of its size that a `ProjectedGram` makes

Method = Callable[[DualQP, Floats | Iterate | None, Settings], Solution]


def solve_constrained(
    problem: ConstrainedProblem, start: Floats | None, settings: Settings, method: Method
) -> Solution:
    """`method` solves a program that has no constraint."""
    T, terms, variables = problem.basis.T, problem.terms, np.arange(len(problem))
    if not T.shape[1]:
        solution = method(problem.given(np.zeros(0)), start, settings)
        return replace(solution, null_coef=np.zeros(len(problem.basis.mixing)))
    gram, d = _augmented_gram(problem), (terms["target"] * (terms["high"] > terms["low"])) @ T
    rho, known = _first_stiffness(problem, gram, d), None
    gram.stiffen(rho)
    if start is not None:
        known = Iterate.at(gram, variables, np.clip(start, terms["low"], terms["high"]))
        d = _multipliers_of(problem, known, d)
    is_small = len(problem) <= MAX_VARIABLES
    tol, last, steps, stalls = max(settings.tol / 2, _FIRST_TOLERANCE), math.inf, 0, 0
    for rounds_left in reversed(range(_ROUNDS)):
        inner = replace(problem.given(d), gram=gram, rows=variables)
        solution = method(inner, known, replace(settings.after(steps), tol=tol))
        c, steps, status = solution.coef, steps + solution.steps, solution.stop
        slip = c @ T
        size, pull = float(np.linalg.norm(slip)), rho * abs(T @ slip).max() / problem.unit
        stop, is_slow = status if status in ("max_iter", "max_time") else None, size > _PROGRESS * last
        stalls += status == "stalled" and not size < last
        is_last = bool(stop) or not rounds_left or stalls > _STALLS
        if is_small:
            is_near = problem.imbalance(c) <= _EXACT or pull <= _EXACT or (is_slow and pull <= _EXACT**0.5)
        else:
            is_near = tol <= settings.tol / 2
        if is_near or is_last:
            # f = K′c + Td = Kc + T(d - Aᵀc) - A·slip, and the last term must go. Kc is computed afresh, because
            # K′c has the rounding error of ρ.
            multipliers = d + gram.null_part(c)
            with keeping(lambda c=c: (c, None)):  # type: ignore[misc]
                iterate = _balanced(problem, Iterate.at(problem.gram, problem.rows, c.copy()), pull)
                answer = problem.certify(iterate, multipliers, settings.tol, "augmented Lagrangian", steps, stop)
            if answer.converged or is_last:
                break
        # A slip that a loose round can explain says nothing of ρ, and the rounding error grows with ρ.
        is_soft = is_slow and status != "stalled" and (is_small or pull > _EXPLAINED * tol)
        has_room = _GROWTH * inner.rounding_errors(c)[0] < settings.tol * problem.unit / 4
        d, last, tol = d + rho * slip, size, min(tol, max(settings.tol / 2, 0.1 * pull))
        stiffer = rho * (_GROWTH - 1) * (is_soft and has_room)
        if stiffer:
            rho += stiffer
            gram.stiffen(rho)
        known = Iterate(gram, variables, c, solution.h + stiffer * (T @ slip), solution.error)
    return answer


def _augmented_gram(problem: ConstrainedProblem) -> ProjectedGram | StiffenedGram:
    T = problem.basis.T
    if isinstance(T, Factored):
        if not problem.gram.needs_null_space:
            return StiffenedGram(problem.gram, problem.rows, T)
        work = "With a spline kernel, a joint fit of so many rows and classes"
        Budget.current().require(_BYTES_PER_VALUE * math.prod(T.shape), work, ", or use 'ovo'", spare=100 * MEGABYTE)
    return ProjectedGram(problem.gram, problem.rows, T[:])


def _multipliers_of(problem: ConstrainedProblem, iterate: Iterate, d: Floats) -> Floats:
    """d, corrected by least squares so that the free variables meet their conditions."""
    kkt = problem.given(d).kkt(iterate, np.arange(len(problem)))
    free = np.flatnonzero(kkt.grad_up == kkt.grad_low)
    rows = least_squares_rows(problem.basis.T, free, np.ones(len(free)), kkt.grad_up[free])
    return d + np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=1e-3)[0] if len(free) else d


def _first_stiffness(problem: ConstrainedProblem, gram: Gram, d: Floats) -> float:
    """ρTTᵀ is about as large as K, and large enough that the bounds on c let the multipliers move."""
    T, terms = problem.basis.T, problem.terms
    used = terms["high"] > terms["low"]
    diagonal = np.median((abs(gram.diag()) + np.maximum(terms["above"], terms["below"]))[used])
    spread = abs(terms["target"] - T @ d)[used].mean() or problem.unit
    least = spread / (terms["high"] - terms["low"]).sum()
    return float((max(_STIFFNESS * diagonal, 10 * least) or 1.0) * used.sum() / T.shape[1])


def _balanced(problem: ConstrainedProblem, iterate: Iterate, pull: float) -> Iterate:
    """The least change to the free coefficients that makes Tᵀc = 0, if they have the room."""
    c, terms, T = iterate.c, problem.terms, problem.basis.T
    if problem.imbalance(c) > _FADING > pull:  # the null space fits alone, and c vanishes as the multipliers settle
        return Iterate.at(iterate.gram, iterate.rows, np.zeros(len(c)))
    free = np.flatnonzero((c != 0) & (c > terms["low"]) & (c < terms["high"]))
    if not len(free):
        return iterate
    room = np.minimum(abs(c), np.minimum(c - terms["low"], terms["high"] - c))[free]
    sizes, directions = singular_vectors(least_squares_rows(T, free, np.sqrt(room), np.zeros(len(free)))[:, :-1])
    directions, sizes = directions[sizes > 1e-8 * sizes[0]], sizes[sizes > 1e-8 * sizes[0]]
    change = np.zeros(len(c))
    for _ in range(2):  # the second step removes the rounding error of the first, whose conditioning is squared
        change[free] -= room * (T @ (directions.T @ (directions @ ((c + change) @ T) / sizes**2)))[free]
    change = change[free]
    if (abs(change) >= room).any():
        return iterate
    balanced = Iterate(iterate.gram, iterate.rows, c.copy(), iterate.h.copy(), iterate.error.copy())
    balanced.c[free] += change
    balanced.propagate(np.arange(len(c)), free, change, float32=False)
    return balanced
