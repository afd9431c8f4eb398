"""Large problems: two-level decomposition with shrinking, first in float32 and then in float64.

A round picks a working set of violators, solves for it on its own block, and updates h for
the coefficients that moved. Variables that cannot violate are parked, and catch up later with one
product over the net change. Float32 only gets close: the finish recomputes, in float64, every support
vector and every other row that its error estimate cannot clear, and descends again from there.
"""

import math

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.problems import Iterate, Problem, Solution
from mercer.problems.quadratic import Survey
from mercer.solvers import interior
from mercer.solvers.block import BlockSolver
from mercer.solvers.islands import descend_on_islands, groups_of
from mercer.solvers.kept_rows import descend_on_kept_rows, worth_keeping_rows
from mercer.solvers.monitor import Settings
from mercer.solvers.working_set import WorkingSets

# These were set on the benchmark's tasks; the time is flat for a factor of two either way.
_KEEP = 0.5  # a variable stays active while it is within this share of the violation from violating
_SHRINK_BELOW = 0.7  # parking pays once at most this share of the variables would stay
_FEWEST_TO_SHRINK = 600  # variables; a smaller block costs less than the calls that would shrink it
_LEVEL_REDUCTION = 5e-4  # parked variables are looked at again once the violation falls by this factor
_CHUNK = 2.0  # violators of each direction in a chunk, for each free variable or place in the working set
_CHUNK_BELOW = 0.45  # a chunk pays if it is at most this share of the active variables
_CHUNK_REDUCTION = 0.4  # as _LEVEL_REDUCTION, but sooner, since a chunk parks violators too

_PATIENCE = 30  # sweeps over the support without the violation halving, before the working set grows
_LAST_PATIENCE = 3000  # the same, once it cannot grow, before the fit counts as stalled
_STEPS_PER_VISIT = 4  # a round that takes more pair steps than this for each variable counts as several
_BEFORE_INTERIOR = 0.7  # of the interior-point method's usual work, which is spent on rounds before it is tried
_NEAR_NOISE = 10  # a violation that sticks within this many rounding errors will not yield to more work
_SAMPLE = 64  # rows that test a float32 answer which gets no finish: two panels
_FINISHES = 30  # returns to the float64 check; more than three mean that rounding error is in the way


def solve_large(problem: Problem, start: Floats | Iterate | None, settings: Settings) -> Solution:
    return _Decomposition(problem, start, settings).run()


class _Decomposition:
    def __init__(self, problem: Problem, start: Floats | Iterate | None, settings: Settings) -> None:
        self.problem, self.settings, self.solver = problem, settings, BlockSolver(problem, settings)
        self.sets = WorkingSets(problem, settings.budget)
        self.rough = bool(problem.suits_float32()[0])
        self.iterate = problem.begin(start, self.rough)
        self.noise = problem.noise(self.iterate.c)
        self.first_violation = 0.0
        self.work = 0.0  # visits to a variable, at every level of shrinking
        self.halted = False  # this precision can do no more, or a limit was reached
        self.solver.most_effort = _BEFORE_INTERIOR * interior.effort(problem, settings)

    def run(self) -> Solution:
        if not self.settings.nested and (groups := groups_of(self.problem, self.settings)):
            self.solver.steps = descend_on_islands(self.problem, self.iterate, groups, self.settings, solve_large)
            self.rough = self.rough and not self.settings.finish  # if so, the islands have had their finish
            self.iterate = self.problem.begin(self.iterate, self.rough)
        if worth_keeping_rows(self.problem):
            descend_on_kept_rows(self.problem, self.iterate, self.solver, self.settings, self.rough, self._goal)
            if not self.rough:
                self._add_drift(self.solver.steps)
        if self.rough:
            self._descend(np.arange(len(self.problem)), 0.0)
            if not (self.settings.finish or self.halted) and self._float32_held_up():
                rough = self.problem.certify(self.iterate, self.settings.tol, self.solver.steps, None, check=False)
                if rough.certificate.converged:
                    return rough
            self.rough = self.halted = False
        for _ in range(_FINISHES):
            if self.halted and self.solver.effort >= self.solver.most_effort and self.solver.may_continue():
                self._restart_from_the_interior()
            if self.solver.stop or self._finish():
                break
        return self.problem.certify(self.iterate, self.settings.tol, self.solver.steps, self.solver.stop)

    def _restart_from_the_interior(self) -> None:
        """Its answer is kept unless it is worse than the one in hand, as it may be if it was cut short."""
        problem, solver = self.problem, self.solver
        c, steps = interior.follow_central_path(problem, self.settings.after(solver.steps))
        if np.isfinite(c).all():
            self.iterate = min(problem.begin(c, rough=False), self.iterate, key=problem.objective)
        solver.steps, solver.most_effort, self.halted = solver.steps + steps, math.inf, False

    def _finish(self) -> bool:
        """One step toward an answer that float64 vouches for. Returns whether there is no more to do."""
        iterate = self.iterate
        survey = self.problem.survey(iterate, np.arange(len(self.problem)))
        self.noise = self.problem.noise(iterate.c)
        goal, exact = self._goal(survey), iterate.error == 0
        cleared = (iterate.c == 0) & (np.maximum(survey.rise, -survey.fall) + iterate.error < -goal)
        if (stale := ~exact & ~cleared).any():
            iterate.refresh(np.flatnonzero(stale))
        elif iterate.drift > goal / 100 or survey.violation <= goal < survey.violation + iterate.drift:
            iterate.refresh(np.flatnonzero(exact))
            iterate.drift = 0.0
        elif survey.violation <= goal or (self.halted and self.solver.effort < self.solver.most_effort):
            return True
        else:
            self._descend_apart(np.flatnonzero(exact), np.flatnonzero(~exact), 0.0, rough=True)
        return False

    def _descend(self, active: Indices, target: float) -> None:
        """Bring the violation among `active` down to `target`, or to the tolerance if that is larger."""
        best, since = math.inf, self.work
        while not self.halted:
            survey = self.problem.survey(self.iterate, active)
            violation, goal = survey.violation, self._goal(survey)
            if violation <= max(target, goal):
                return
            if violation < best / 2:
                best, since = violation, self.work
            sweeps = (self.work - since) / max(len(active), self.sets.size)
            if sweeps > _PATIENCE and self._change_tactics(sweeps, best):
                since = self.work
            elif (shrunk := self._shrink(survey)) is not None:
                stay, reduction = shrunk
                self._descend_apart(active[stay], active[~stay], max(target, reduction * violation), self.rough)
            else:
                self._round(active, survey, max(target, goal))

    def _shrink(self, survey: Survey) -> tuple[Mask, float] | None:
        """Who stays active, and by what factor their violation falls before the others return; None to park no one.

        Late in a fit, most variables are far from violating, and can be parked for long. Early on nearly all
        violate, and a round would update h on every one of them for the sake of a small working set. Then
        only a chunk stays: the free variables and the worst violators, for a shorter while.
        """
        count = len(survey.rise)
        if count <= _FEWEST_TO_SHRINK or not self.settings.shrinking:
            return None
        near = np.maximum(survey.rise, -survey.fall) >= -_KEEP * survey.violation
        if np.count_nonzero(near) < _SHRINK_BELOW * count:
            return near, _LEVEL_REDUCTION
        if count <= self.sets.size:
            return None
        free = survey.rise == survey.fall
        n_free = int(np.count_nonzero(free))
        each = int(_CHUNK * max(self.sets.size, n_free))
        if 2 * each + n_free <= _CHUNK_BELOW * count:
            return free | self.sets.violators(survey, 2 * each, free), _CHUNK_REDUCTION
        return None

    def _descend_apart(self, active: Indices, parked: Indices, target: float, rough: bool) -> None:
        before = self.iterate.c[active]
        self._descend(active, target)
        change = self.iterate.c[active] - before
        moved = np.flatnonzero(change)
        self.iterate.propagate(parked, active[moved], change[moved], rough)

    def _round(self, active: Indices, survey: Survey, target: float) -> None:
        solver = self.solver
        if not solver.may_continue() or solver.effort >= solver.most_effort:
            self.halted = True
            return
        chosen, reduction = self.sets.choose(active, survey)
        working, target = active[chosen], max(0.5 * target, reduction * survey.violation) if reduction else 0.9 * target
        solver.load(working, self.rough)
        before = solver.steps
        moved, change = solver.improve(self.iterate, survey.levels, target)
        self.sets.note(len(moved))
        visits = self.sets.size if not reduction else len(working)
        self.work += max(visits, (solver.steps - before) / _STEPS_PER_VISIT)
        self.iterate.propagate(active[~chosen] if self.rough else active, moved, change, self.rough)
        self.halted = not len(moved) or (self.rough and solver.struggling)
        if not self.rough:
            self._add_drift(updates=1)

    def _add_drift(self, updates: int) -> None:
        """h keeps the rounding errors of the coefficients that it came from, which may have been far larger."""
        before, self.noise = self.noise, self.problem.noise(self.iterate.c)
        self.iterate.drift = math.hypot(self.iterate.drift, max(before, self.noise) * math.sqrt(updates))

    def _change_tactics(self, sweeps: float, violation: float) -> bool:
        """Progress is slow: widen the working set, or failing that give up on this precision."""
        is_rounding = not self.rough and violation < _NEAR_NOISE * self.noise
        if not is_rounding and self.sets.grow():
            return True
        self.halted = self.rough or is_rounding or sweeps > _LAST_PATIENCE
        return self.halted

    def _goal(self, survey: Survey) -> float:
        """The violation at which this precision's work is done. Progress toward it is reported."""
        allowed = self.problem.tolerance(self.settings.tol, survey.levels)
        self.first_violation = self.first_violation or survey.violation
        if not self.settings.nested:
            self.settings.monitor.report(self.first_violation, survey.violation, allowed)
        if self.rough:  # a little under the tolerance, so that the float64 check seldom finds work to do
            return max(0.8 * allowed, 1e-5 * self.first_violation)
        return max(allowed - 2 * self.noise, self.problem.floor(survey.levels, self.noise))

    def _float32_held_up(self) -> bool:
        """Whether float64 agrees with h, to within a few tolerances, where the error estimate is largest."""
        iterate = self.iterate
        sample, support = np.argpartition(iterate.error, -_SAMPLE)[-_SAMPLE:], np.flatnonzero(iterate.c)
        exact = iterate.gram.matvec(iterate.rows[sample], iterate.rows[support], iterate.c[support])
        return bool(abs(exact - iterate.h[sample]).max() <= 5 * self.settings.tol * (self.problem.unit or 0.0))
