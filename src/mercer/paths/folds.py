"""Quick held-out scores for a solved two-class problem, a fold at a time.

Holding rows out moves the solution only through the support vectors and the rows near enough to the margin
to take their place. So the folds are solved on those rows alone, from the full solution, and on one stored
block if it fits. The other rows keep their fitted scores, which are exactly their leave-one-out scores.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.paths.block import Block, largest_block
from mercer.paths.starts import without
from mercer.problems import DualQP, Iterate, Solution, conditions
from mercer.solvers import Settings, solve

_RESERVES = 250  # least rows beside the support vectors; with 100, the log loss on 26 letters is 3% worse
_EXACT_ROWS = 100  # problems this small are solved to rounding error, so that weights equal copies
_TOLERANCE = 0.25  # of the margin; on nine tasks, a tighter one gave no better a log loss after calibration


def held_out_scores(
    problem: DualQP, solution: Solution, folds: Indices, settings: Settings
) -> Iterator[tuple[Indices, Floats]]:
    """Each fold's variables, and f on them when they are left out. It ends early if time runs out."""
    f = solution.h + solution.intercept
    support = int(np.count_nonzero(solution.coef))
    size, near = support + max(_RESERVES, support), np.arange(len(f))
    if size < len(f):
        margins = np.where(solution.coef != 0, -np.inf, problem.terms["target"] * f)
        near = np.sort(np.argpartition(margins, size)[:size])
    reduced = replace(problem, rows=problem.rows[near], terms=problem.terms.take(near))
    start = Iterate(problem.gram, reduced.rows, solution.coef[near], solution.h[near], solution.error[near])
    # Under a small C, all that tells the rows apart is far smaller than the margin.
    tol = 1e-11 if len(f) <= _EXACT_ROWS else _TOLERANCE * min(1.0, float(solution.h.std())) or settings.tol
    error = problem.gram.float32_error
    float32 = error is not None and error * abs(start.c).sum() < tol
    block = Block(problem.gram, reduced.rows, float32) if len(near) <= largest_block(settings.budget, float32) else None
    for fold in range(folds.max() + 1):
        if settings.monitor.out_of_time():
            return
        held = (folds[near] == fold).nonzero()[0]
        if start.c[held].any():
            values = _refit(block, reduced.terms, start, held, solution.intercept, tol) if block else None
            if values is None:
                refit = solve(without(reduced, held), start, replace(settings, tol=max(tol, 1e-6), finish=False))
                if refit.certificate.status == "max_time":
                    return
                values = refit.h[held] + refit.intercept
            f[near[held]] = values
        variables = (folds == fold).nonzero()[0]
        yield variables, f[variables]


def _refit(block: Block, terms: Array, start: Iterate, held: Indices, level: float, tol: float) -> Floats | None:
    """f on the variables that are held out, or None if pair steps are too slow."""
    terms, c, size = terms.copy(), start.c.copy(), len(terms)
    terms["low"][held] = terms["high"][held] = c[held] = 0.0
    # The class that is now heavier gives up its excess, from as few coefficients as possible.
    excess = c.sum()
    room = np.maximum(c if excess > 0 else -c, 0.0)
    c -= np.copysign(np.minimum(room, np.maximum(abs(excess) - room.cumsum() + room, 0.0)), excess)
    h, levels, before = start.h + block.product(c - start.c), np.array([level]), c.copy()
    if not block.descend(terms, c, h, levels, tol):
        return None
    h += block.product(c - before)
    conditions.kkt(terms, c, h, np.arange(size), levels, np.empty(size), np.empty(size))
    return h[held] + levels[0]
