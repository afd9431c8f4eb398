"""The inner level: solve for a working set, on its stored square block, while the other variables stay put.

A small problem is one such block, in float64, and is solved down to rounding error whatever the tolerance. That is
what makes a weight of k equal k copies of a row, and one kind of Gram equal another.
"""

import math

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.vectors import padded
from mercer.problems import Certificate, DualQP, Iterate, Solution
from mercer.problems.conditions import make_terms
from mercer.solvers.dual import active_set, smo
from mercer.solvers.monitor import Settings

PATIENCE = 30  # pair steps for each variable, after which Newton steps are usually the quicker way
SPARE_STEPS = 100  # added to any limit on steps, for the sake of tiny problems
_SHORT_PATIENCE = 2  # the same, while Newton steps have just proved cheaper, as they do if K has a low rank
_PIVOTS = 20  # active-set steps for each variable; a run that needs more is cycling
_CALL_WORK = 2e8  # multiply-adds, about 0.1 s, between looks at the clock and at Ctrl-C
# Where f has no intercept, this variable takes up the sum: it is free, and its row of K is zero.
_SLACK = make_terms(np.zeros(1), -math.inf, math.inf)


class BlockSolver:
    """Holds one problem's block memory, and counts its steps.

    Attributes
    ----------
    stop : why no more steps may be taken, or None.
    effort : the work so far, in multiply-adds or their equal in time. Newton steps end at `most_effort`.
    struggling : whether pair steps failed to reach the last target in reasonable time.
    """

    def __init__(self, problem: DualQP, settings: Settings) -> None:
        self._problem, self._settings = problem, settings
        self.steps, self.struggling, self._patience = 0, False, PATIENCE
        self.stop: str | None = None
        self.effort, self.most_effort = 0.0, math.inf

    @property
    def steps_left(self) -> int:
        return int(min(self._settings.max_steps - self.steps, 2**62))

    def may_continue(self) -> bool:
        self.stop = self._settings.limit_reached(self.steps)
        return self.stop is None

    def load(self, working: Indices, float32: bool) -> None:
        """Compute the working set's block."""
        problem, dtype = self._problem, np.dtype(np.float32 if float32 else np.float64)
        size = len(working) + (not problem.totals)
        stride, spare = padded(size, dtype), smo.scratch_rows(len(problem.totals) or 1)
        self._K = self._scratch = np.empty((0, 0))  # so that the workspace can let go of the last block
        space = self._settings.workspace.matrix(size + spare, stride, dtype)
        self._K, self._scratch = space[:size], space[size:]
        self._K[:, len(working) :] = self._K[len(working) :] = 0
        self._working, self._terms = working, problem.terms.take(working)
        rows = problem.rows[working]
        problem.gram.fill(rows, rows, self._K)
        self.effort += size * (size + len(problem) / 2)  # with the product that follows

    def improve(self, iterate: Iterate, levels: Floats, target: float) -> tuple[Indices, Floats]:
        """Bring the working set's violation down to `target`. Returns who moved, and how far.

        In float32 it also brings h up to date on the working set, since the pair steps have kept track of that.
        """
        working, terms = self._working, self._terms
        before, h = iterate.c[working], iterate.h[working]
        c, steps, travel = self._take_pair_steps(terms, before.copy(), h, levels, target)
        if self._K.dtype == np.float32:
            iterate.h[working] += self._scratch[smo.CHANGE, : len(c)]
            iterate.error[working] += smo.change_error(self._scratch, steps, travel, self._problem.gram.float32_error)
        elif self.struggling and self.may_continue():
            K: Array = self._K[: len(c)]
            self._take_newton_steps(K, terms, c, h + np.einsum("ij,j->i", K[:, : len(c)], c - before), levels, target)
        moved = np.flatnonzero(c != before)
        iterate.c[working] = c
        return working[moved], (c - before)[moved]

    def _take_pair_steps(
        self, terms: Array, c: Floats, h: Floats, levels: Floats, target: float
    ) -> tuple[Floats, int, float]:
        size = len(c)
        if not len(levels):
            terms, c, h, levels = np.append(terms, _SLACK), np.append(c, 0.0), np.append(h, 0.0), np.zeros(1)
        limit = min(self._patience * size + SPARE_STEPS, self.steps_left)
        steps, travel = smo.pair_steps(self._K, np.arange(len(c)), terms, c, h, levels, target, limit, self._scratch)
        self.steps, self.struggling = self.steps + steps, steps == limit
        self.effort += steps * size * self._K.itemsize / 8
        return c[:size], steps, travel

    def _take_newton_steps(self, K: Floats, terms: Array, c: Floats, h: Floats, levels: Floats, target: float) -> None:
        T = (terms["group"] == np.arange(len(levels))[:, None]).astype(np.float64)
        state = active_set.State.start(K, T, levels)
        first, last = self.steps, self.steps + min(_PIVOTS * len(c) + SPARE_STEPS, self.steps_left)
        while not state.done and self.steps < last and self.effort < self.most_effort and self.may_continue():
            self.steps += active_set.pivots(K, terms, c, h, state, target, last - self.steps, _CALL_WORK)
            self.effort += 0.0 if state.done else _CALL_WORK
        # A Newton step reads a row of K for each free variable, and a pair step about four.
        free = state.counters[active_set.FREE]
        is_cheaper = (self.steps - first + free) * free < 4 * PATIENCE * len(c)
        self._patience = _SHORT_PATIENCE if is_cheaper else PATIENCE


MAX_VARIABLES = 400
_ATTEMPTS = 12  # each starts from a freshly computed h; more than three are needed only near the limits of float64
EXACT = 1e-13  # of the size of f
_REFRESH_ERROR = 32  # rounding leaves a fresh h off the solver's running one, by a few times the target


def is_exact(certificate: Certificate, unit: float) -> bool:
    return certificate.kkt_violation <= _REFRESH_ERROR * EXACT * unit


def solve_small(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    everything, solver = np.arange(len(problem)), BlockSolver(problem, settings)
    iterate = problem.begin(start.c if isinstance(start, Iterate) else start, float32=False)
    solver.load(everything, float32=False)
    for attempt in range(_ATTEMPTS):
        kkt, noise = problem.kkt(iterate, everything), problem.noise(iterate.c)
        target = max(problem.tolerance(min(settings.tol / 2, EXACT), kkt.levels), noise / 4)
        allowed = problem.tolerance(settings.tol, kkt.levels) - noise
        if kkt.violation <= (
            max(target, min(_REFRESH_ERROR * target, allowed)) if attempt < 3 else max(target, allowed)
        ):
            break
        if not solver.may_continue():
            break
        solver.improve(iterate, kkt.levels, target)
        iterate.refresh(everything)
    return problem.certify(iterate, settings.tol, solver.steps, solver.stop)
