"""The inner level: solve for a working set, on its stored square block, while the other variables stay put.

A small problem is one such block, in float64, and is solved down to rounding error whatever the tolerance. That is
what makes a weight of k equal k copies of a row, and one kind of Gram equal another.
"""

import math

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices, Mask
from mercer.compute.budget import Budget
from mercer.compute.first_use import MAX_ROWS, can_wait
from mercer.compute.vectors import padded
from mercer.problems import Solution
from mercer.problems.conditions import make_terms
from mercer.problems.dual import DualQP, Iterate
from mercer.solvers.dual import active_set, smo
from mercer.solvers.settings import MAX_VARIABLES, Settings, StepCounter, keeping, small_tol

_ATTEMPTS = 12  # each starts from a freshly computed h; more than three are needed only near the limits of float64
_REFRESH_ERROR = 32  # rounding leaves a fresh h off the solver's running one, by a few times the target
PATIENCE = 30  # pair steps for each variable, after which Newton steps are usually the quicker way
SPARE_STEPS = 100  # added to any limit on steps, for the sake of tiny problems
_SHORT_PATIENCE = 2  # the same, while Newton steps have just proved cheaper, as they do if K has a low rank
_PIVOTS = 20  # active-set steps for each variable; a run that needs more is cycling
_CALL_WORK = 2e8  # multiply-adds, about 0.1 s, between looks at the clock and at Ctrl-C
_INTERPRETER = 300  # times as slow as compiled code
# Where f has no intercept, this variable takes up the sum: it is free, and its row of K is zero.
_SLACK = make_terms(np.zeros(1), -math.inf, math.inf)


class BlockSolver(StepCounter):
    """Holds one problem's block memory, and counts its steps.

    Attributes
    ----------
    effort : the work so far, in multiply-adds or their equal in time. Newton steps end at `most_effort`.
    struggling : whether pair steps failed to reach the last target in reasonable time.
    """

    def __init__(self, problem: DualQP, settings: Settings) -> None:
        super().__init__(settings)
        self._problem = problem
        is_interpreted = can_wait(smo.pair_steps, problem.gram.size <= MAX_ROWS) and len(problem) <= MAX_VARIABLES
        self.struggling, self._patience = False, _SHORT_PATIENCE if is_interpreted else PATIENCE
        self.effort, self.most_effort = 0.0, math.inf

    @property
    def steps_left(self) -> int:
        return int(min(self.settings.max_steps - self.steps, 2**62))

    def load(self, working: Indices, float32: bool) -> None:
        """Compute the working set's block."""
        problem, dtype = self._problem, np.dtype(np.float32 if float32 else np.float64)
        size = len(working) + (not problem.totals)
        stride, spare = padded(size, dtype), smo.scratch_rows(len(problem.totals) or 1)
        self._K = self._scratch = np.empty((0, 0))  # so that the workspace can let go of the last block
        space = Budget.current().workspace.matrix(size + spare, stride, dtype)
        self._K, self._scratch = space[:size], space[size:]
        self._K[:, len(working) :] = self._K[len(working) :] = 0
        self._working, self._terms = working, problem.terms.take(working)
        rows = problem.rows[working]
        problem.gram.fill(rows, rows, self._K)
        self.effort += size * (size + len(problem) / 2)  # with the product that follows

    def improve(self, iterate: Iterate, intercepts: Floats, target: float) -> tuple[Indices, Floats]:
        """Bring the working set's violation down to `target`. Returns who moved, and how far.

        In float32 it also brings h up to date on the working set, since the pair steps have kept track of that.
        """
        working, terms = self._working, self._terms
        before, h = iterate.c[working], iterate.h[working]
        c, steps, travel = self._take_pair_steps(terms, before.copy(), h, intercepts, target)
        if self._K.dtype == np.float32:
            iterate.h[working] += self._scratch[smo.CHANGE, : len(c)]
            iterate.error[working] += smo.change_error(self._scratch, steps, travel, self._problem.gram.float32_error)
        elif self.struggling and self.may_continue():
            K: Array = self._K[: len(c)]
            self._take_newton_steps(
                K, terms, c, h + np.einsum("ij,j->i", K[:, : len(c)], c - before), intercepts, target
            )
        moved = np.flatnonzero(c != before)
        iterate.c[working] = c
        return working[moved], (c - before)[moved]

    def _take_pair_steps(
        self, terms: Array, c: Floats, h: Floats, intercepts: Floats, target: float
    ) -> tuple[Floats, int, float]:
        size = len(c)
        if not len(intercepts):
            terms, c, h, intercepts = np.append(terms, _SLACK), np.append(c, 0.0), np.append(h, 0.0), np.zeros(1)
        limit = min(self._patience * size + SPARE_STEPS, self.steps_left)
        steps, travel = smo.pair_steps(
            self._K, np.arange(len(c)), terms, c, h, intercepts, target, limit, self._scratch
        )
        self.steps, self.struggling = self.steps + steps, steps == limit
        self.effort += steps * size * self._K.itemsize / 8
        return c[:size], steps, travel

    def _take_newton_steps(
        self, K: Floats, terms: Array, c: Floats, h: Floats, intercepts: Floats, target: float
    ) -> None:
        T = (terms["group"] == np.arange(len(intercepts))[:, None]).astype(np.float64)
        state = active_set.State.start(K, T, intercepts)
        state.free_at_once(K, terms, c)
        first, last = self.steps, self.steps + min(_PIVOTS * len(c) + SPARE_STEPS, self.steps_left)
        while not state.done and self.steps < last and self.effort < self.most_effort and self.may_continue():
            work = _CALL_WORK / (_INTERPRETER if can_wait(active_set.pivots, len(c) <= MAX_ROWS) else 1)
            self.steps += active_set.pivots(K, terms, c, h, state, target, last - self.steps, work)
            self.effort += 0.0 if state.done else work
        # A Newton step reads a row of K for each free variable, and a pair step about four.
        free = state.counters[active_set.FREE]
        is_cheaper = (self.steps - first + free) * free < 4 * PATIENCE * len(c)
        self._patience = _SHORT_PATIENCE if is_cheaper else PATIENCE


def is_polished(solution: Solution, settings: Settings) -> Mask:
    """Whether each problem is solved as closely as a small one must be."""
    evidence = solution.evidence
    return np.asarray(
        evidence["violation"] * settings.tol <= _REFRESH_ERROR * small_tol(settings) * evidence["allowed"]
    )


def solve_small(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    everything, solver = np.arange(len(problem)), BlockSolver(problem, settings)
    iterate = problem.begin(start.c if isinstance(start, Iterate) else start, float32=False)
    with keeping(lambda: (iterate.c, None)):
        solver.load(everything, float32=False)
        for attempt in range(_ATTEMPTS):
            kkt, rounding = problem.kkt(iterate, everything), problem.rounding_error(iterate.c)
            target = max(problem.tolerance(small_tol(settings), kkt.intercepts), rounding / 4)
            allowed = problem.tolerance(settings.tol, kkt.intercepts) - rounding
            enough = max(target, min(_REFRESH_ERROR * target, allowed) if attempt < 3 else allowed)
            if kkt.violation <= enough or not solver.may_continue():
                break
            solver.improve(iterate, kkt.intercepts, target)
            iterate.refresh(everything)
        return problem.certify(iterate, settings.tol, "one block", solver.steps, solver.stop)
