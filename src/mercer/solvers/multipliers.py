"""The method of multipliers, for a quadratic program with a null space of several dimensions.

Each round solves a program with no constraint, in which ρ‖Tᵀc‖²/2 is added to the objective, and then moves
the multipliers by ρTᵀc. A stiffer ρ needs fewer rounds but slows pair steps, so it grows only as needed.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats
from mercer.gram.derived import ProjectedGram
from mercer.problems import Iterate, Problem, Solution
from mercer.problems.constrained import ConstrainedProblem
from mercer.solvers.monitor import Settings
from mercer.solvers.small import MAX_VARIABLES

_ROUNDS = 60
_STIFFNESS = 2.0  # ρ at first: what it adds to the diagonal, over what is there
_PROGRESS = 0.25  # a round must bring Tᵀc down to this share, or ρ grows
_GROWTH = 8.0
_FIRST_TOLERANCE = 0.05  # while the multipliers are far off, a closer solution is wasted
_EXACT = 1e-13  # a small problem goes on to this imbalance, or until that no longer falls

Method = Callable[[Problem, Floats | Iterate | None, Settings], Solution]


def solve_constrained(
    problem: ConstrainedProblem, start: Floats | None, settings: Settings, method: Method
) -> Solution:
    T, terms, variables = problem.basis.T, problem.terms, np.arange(len(problem))
    used, is_small = terms["high"] > terms["low"], len(problem) <= MAX_VARIABLES
    if not T.shape[1]:
        return method(problem.given(np.zeros(0)), start, settings).with_levels(np.zeros(len(problem.basis.mixing)))
    gram = ProjectedGram(problem.gram, problem.rows, T)
    d = T[used].T @ terms["target"][used]
    rho, last, steps = _first_stiffness(problem, gram, d), np.inf, 0
    gram.stiffen(rho)
    tol, known = max(settings.tol / 2, _FIRST_TOLERANCE), None
    if start is not None:
        known = Iterate.at(gram, variables, np.clip(start, terms["low"], terms["high"]))
        d = _multipliers_of(problem, known, d)
    for _ in range(_ROUNDS):
        inner = replace(problem.given(d), gram=gram, rows=variables)
        solution = method(inner, known, replace(settings, tol=tol, max_steps=settings.max_steps - steps))
        c, steps, status = solution.coef, steps + solution.steps, solution.certificate.status
        slip = T.T @ c
        # Now f = K′c + Td = Kc + T(d - Aᵀc) - A·slip, and the last term must go.
        true_d, h = d - gram.A.T @ c, solution.h + T @ (gram.A.T @ c) + gram.A @ slip
        iterate = Iterate(problem.gram, problem.rows, c.copy(), h, solution.error.copy())
        if status in ("max_iter", "max_time"):
            break
        size, pull = float(np.linalg.norm(slip)), rho * abs(T @ slip).max() / problem.unit
        is_slow = size > _PROGRESS * last
        if tol <= settings.tol / 2 or is_small:
            balanced = _balanced(problem, iterate)
            if not is_small or is_slow or problem.imbalance(c) <= _EXACT:
                answer = problem.certify(balanced, true_d, settings.tol, steps, None)
                if answer.certificate.converged and (not is_small or problem.imbalance(c) <= 1e-9):
                    return answer
                if not size or (status == "stalled" and is_slow):
                    return answer
        d, last, stiffer = d + rho * slip, size, rho * (_GROWTH - 1) * is_slow
        tol = min(tol, max(settings.tol / 2, 0.1 * pull))
        if stiffer:
            rho += stiffer
            gram.stiffen(rho)
        known = Iterate(gram, variables, c, solution.h + stiffer * (T @ slip), solution.error)
    return problem.certify(iterate, true_d, settings.tol, steps, None if solution.certificate.converged else status)


def _multipliers_of(problem: ConstrainedProblem, iterate: Iterate, d: Floats) -> Floats:
    """d, corrected by least squares so that the free variables meet their conditions."""
    survey = problem.given(d).survey(iterate, np.arange(len(problem)))
    free = survey.rise == survey.fall
    return d + np.linalg.lstsq(problem.basis.T[free], survey.rise[free], rcond=1e-3)[0] if free.any() else d


def _first_stiffness(problem: ConstrainedProblem, gram: ProjectedGram, d: Floats) -> float:
    """ρTTᵀ is about as large as K, and large enough that the bounds on c let the multipliers move."""
    T, terms = problem.basis.T, problem.terms
    used = terms["high"] > terms["low"]
    diagonal = np.median((abs(gram.diag()) + np.maximum(terms["above"], terms["below"]))[used])
    spread = abs(terms["target"] - T @ d)[used].mean() or problem.unit
    least = spread / (terms["high"] - terms["low"]).sum()
    return float((max(_STIFFNESS * diagonal, 10 * least) or 1.0) * used.sum() / T.shape[1])


def _balanced(problem: ConstrainedProblem, iterate: Iterate) -> Iterate:
    """The least change to the free coefficients that makes Tᵀc = 0, if they have the room."""
    c, terms, T = iterate.c, problem.terms, problem.basis.T
    free = np.flatnonzero((c != 0) & (c > terms["low"]) & (c < terms["high"]))
    if not len(free):
        return iterate
    room = np.minimum(abs(c), np.minimum(c - terms["low"], terms["high"] - c))[free]
    change = np.sqrt(room) * np.linalg.lstsq(T[free].T * np.sqrt(room), -T.T @ c, rcond=1e-8)[0]
    if (abs(change) >= room).any():
        return iterate
    balanced = Iterate(iterate.gram, iterate.rows, c.copy(), iterate.h.copy(), iterate.error.copy())
    balanced.c[free] += change
    balanced.propagate(np.arange(len(c)), free, change, rough=False)
    return balanced
