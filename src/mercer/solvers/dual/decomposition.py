"""Large problems: two-level decomposition with shrinking, first in float32 and then in float64.

A round picks a working set of violators, solves for it on its own block, and updates h for
the coefficients that moved. Variables that cannot violate are shrunk away, and catch up later with one
product over the net change. Float32 only gets close: the finish recomputes, in float64, every support
vector and every other row that its error estimate cannot clear, and descends again from there.

Choosing a set and taking its pair steps use one thread. So a round's product, if it is large, runs on the other threads
during the next round, whose set is then chosen by an h which is one round old. That depends on counts of work and not
on the threads, so neither does the answer.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.budget import Budget
from mercer.compute.threads import in_background
from mercer.problems import Solution
from mercer.problems.dual import KKT, DualQP, Iterate
from mercer.solvers.dual import interior_point
from mercer.solvers.dual.block import BlockSolver
from mercer.solvers.dual.components import descend_on_components, groups_of
from mercer.solvers.dual.row_cache import descend_on_cached_rows, worth_caching_rows
from mercer.solvers.dual.working_set import WorkingSets
from mercer.solvers.settings import Settings, keeping

# These were set on the benchmark's tasks; the time is flat for a factor of two either way.
_KEEP = 0.5  # a variable stays active while it is within this share of the violation from violating
_SHRINK_BELOW = 0.7  # shrinking pays once at most this share of the variables would stay
_FEWEST_TO_SHRINK = 600  # variables; a smaller block costs less than the calls that would shrink it
_LEVEL_REDUCTION = 5e-4  # shrunk variables are looked at again once the violation falls by this factor
_LEVEL_EFFORT = 10  # or once the others have cost this many times the product that would bring them up to date
_CHUNK = 2.0  # violators of each direction in a chunk, for each free variable or place in the working set
_CHUNK_BELOW = 0.45  # a chunk pays if it is at most this share of the active variables
_CHUNK_REDUCTION = 0.4  # as _LEVEL_REDUCTION, but sooner, since a chunk leaves out violators too

_PATIENCE = 30  # sweeps over the support without the violation halving, before the working set grows
_LAST_PATIENCE = 3000  # the same, once it cannot grow, before the fit counts as stalled
_STEPS_PER_VISIT = 4  # a round that takes more pair steps than this for each variable counts as several
_BEFORE_INTERIOR = 0.7  # of the interior-point method's usual work, which is spent on rounds before it is tried
_NEAR_ROUNDING = 10  # a violation that sticks within this many rounding errors will not yield to more work
_SAMPLE = 64  # rows that test a float32 answer which gets no finish: two panels
_FINISHES = 30  # returns to the float64 check; more than three mean that rounding error is in the way
_OVERLAP = 5e7  # multiply-adds, about a millisecond, from which a product gains by running beside the next round
_CYCLE = 0.02  # of the violation: where C is so large that float32 drifts, h is computed afresh after each such fall
_SWAMPED = 2.0  # one coefficient's float32 error, as a share of f's size, from which float32 is of no use
_NOBODY = np.zeros(0, np.intp)


class _Update(NamedTuple):
    """A change in some coefficients that h does not have yet on `targets`, with the call that gives its effect."""

    is_target: Mask  # for each active variable
    targets: Indices
    moved: Indices
    change: Floats
    effect: Callable[[], tuple[Floats, Floats | None]]


def solve_large(problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> Solution:
    with keeping(lambda: (problem.feasible(start.c if isinstance(start, Iterate) else start), None)):
        method = _Decomposition(problem, start, settings)
    with keeping(lambda: (method.iterate.c, None)):
        return method.run()


class _Decomposition:
    def __init__(self, problem: DualQP, start: Floats | Iterate | None, settings: Settings) -> None:
        self.problem, self.settings, self.solver = problem, settings, BlockSolver(problem, settings)
        self.sets = WorkingSets(problem, settings.memory)
        self.float32_share = float(problem.float32_shares()[0])
        self.float32 = self.float32_share < _SWAMPED
        self.pending: _Update | None = None
        self.iterate = problem.begin(start, self.float32)
        self.rounding = problem.rounding_error(self.iterate.c)
        self.first_violation = 0.0
        self.method = "decomposition"
        self.work = 0.0  # visits to a variable, at every level of shrinking
        self.halted = False  # this precision can do no more, or a limit was reached
        self.solver.most_effort = _BEFORE_INTERIOR * interior_point.effort(problem, settings)

    def run(self) -> Solution:
        first = self.iterate.copy() if self.iterate.c[self.iterate.error == 0].any() else None
        if not self.settings.nested and (groups := groups_of(self.problem, self.settings)):
            self.method = "components"
            self.solver.steps = descend_on_components(self.problem, self.iterate, groups, self.settings, solve_large)
            self.float32 = self.float32 and not self.settings.finish  # if so, the islands have had their finish
            self.iterate = self.problem.begin(self.iterate, self.float32)
        if worth_caching_rows(self.problem):
            self.method = "row cache"
            descend_on_cached_rows(self.problem, self.iterate, self.solver, self.settings, self.float32, self._goal)
            if not self.float32:
                self._accumulate_error(self.solver.steps)
        if self.float32 and not self.problem.suits_float32()[0]:
            self._descend_in_cycles()
            self.float32 = self.halted = False
        if self.float32:
            self._descend(np.arange(len(self.problem)), 0.0)
            if not (self.settings.finish or self.halted) and self._float32_held_up():
                tol, steps = self.settings.tol, self.solver.steps
                if (solution := self.problem.certify(self.iterate, tol, self.method, steps, check=False)).converged:
                    return solution
            self.float32 = self.halted = False
        if first is not None:
            self._make_exact_from(first)
        for _ in range(_FINISHES):
            if self.halted and self.solver.effort >= self.solver.most_effort and self.solver.may_continue():
                self._restart_from_the_interior()
            if self.solver.stop or self._finish():
                break
        return self.problem.certify(self.iterate, self.settings.tol, self.method, self.solver.steps, self.solver.stop)

    def _descend_in_cycles(self) -> None:
        """Float32's errors grow with how far c moves, so each fresh h in float64 lets it go further."""
        everything = np.arange(len(self.problem))
        target = self.float32_share * (self.problem.unit or 1.0)
        while True:
            self._descend(everything, target)
            if self.halted or target <= self._goal(self.problem.kkt(self.iterate, everything)):
                return
            self.iterate.refresh(everything)
            violation = self.problem.kkt(self.iterate, everything).violation
            if violation > 4 * target:
                return
            target = _CYCLE * min(violation, target)

    def _make_exact_from(self, first: Iterate) -> None:
        """Where a start's h was exact and few coefficients have moved, float64 need compute only their effect."""
        iterate = self.iterate
        moved = np.flatnonzero(iterate.c != first.c)
        rows = np.flatnonzero((first.error == 0) & (iterate.error > 0) & (iterate.c != 0))
        if len(rows) and 2 * len(moved) < np.count_nonzero(iterate.c):
            iterate.h[rows], iterate.error[rows] = first.h[rows], 0.0
            iterate.propagate(rows, moved, (iterate.c - first.c)[moved], float32=False)
            self._accumulate_error(updates=1)

    def _restart_from_the_interior(self) -> None:
        """Its answer is kept unless it is worse than the one in hand, as it may be if it was cut short."""
        problem, solver = self.problem, self.solver
        self.method = "interior point"
        c, steps = interior_point.follow_central_path(problem, self.settings.after(solver.steps))
        if np.isfinite(c).all():
            self.iterate = min(problem.begin(c, float32=False), self.iterate, key=problem.objective)
        solver.steps, solver.most_effort, self.halted = solver.steps + steps, math.inf, False

    def _finish(self) -> bool:
        """One step toward an answer that float64 vouches for. Returns whether there is no more to do."""
        iterate = self.iterate
        kkt = self.problem.kkt(iterate, np.arange(len(self.problem)))
        self.rounding = self.problem.rounding_error(iterate.c)
        goal, exact = self._goal(kkt), iterate.error == 0
        cleared = (iterate.c == 0) & (np.maximum(kkt.grad_up, -kkt.grad_low) + iterate.error < -goal)
        if (stale := ~exact & ~cleared).any():
            iterate.refresh(np.flatnonzero(stale))
        elif (
            iterate.accumulated_error > goal / 100 or kkt.violation <= goal < kkt.violation + iterate.accumulated_error
        ):
            iterate.refresh(np.flatnonzero(exact))
            iterate.accumulated_error = 0.0
        elif kkt.violation <= goal or (self.halted and self.solver.effort < self.solver.most_effort):
            return True
        else:
            self._descend_apart(np.flatnonzero(exact), np.flatnonzero(~exact), 0.0, float32=True)
        return False

    def _descend(self, active: Indices, target: float, most_effort: float = math.inf) -> None:
        """Bring the violation among `active` down to `target` or the tolerance, unless that takes too much effort."""
        best, since = math.inf, self.work
        while not self.halted and self.solver.effort < most_effort:
            kkt = self.problem.kkt(self.iterate, active)
            violation, goal = kkt.violation, self._goal(kkt)
            if violation <= max(target, goal):
                if self._catch_up():
                    continue
                return
            if violation < best / 2:
                best, since = violation, self.work
            sweeps = (self.work - since) / max(len(active), self.sets.size)
            if sweeps > _PATIENCE and self._change_tactics(sweeps, best):
                since = self.work
            elif (shrunk := self._shrink(kkt)) is not None:
                if not self._catch_up():
                    stay, reduction = shrunk
                    self._descend_apart(active[stay], active[~stay], max(target, reduction * violation), self.float32)
            else:
                self._round(active, kkt, max(target, goal))
        self._catch_up()

    def _run_ahead(self, chosen: Mask) -> Indices:
        """A working set cannot wait for the product that is under way. Returns its places among that one's targets."""
        if (update := self.pending) is None:
            return _NOBODY
        ahead = np.flatnonzero(chosen[update.is_target])
        self.iterate.propagate(update.targets[ahead], update.moved, update.change, self.float32)
        return ahead

    def _catch_up(self, ahead: Indices = _NOBODY) -> bool:
        """Add the product that is under way, if there is one, but for the variables that are `ahead` of it."""
        update, self.pending = self.pending, None
        if update is not None:
            values, errors = update.effect()
            values[ahead] = 0.0
            self.iterate.add(update.targets, values, errors)
        return update is not None

    def _shrink(self, kkt: KKT) -> tuple[Mask, float] | None:
        """Who stays active, and by what factor their violation falls before the others return; None if all stay.

        Late in a fit, most variables are far from violating, and can be left out for long. Early on nearly all
        violate, and a round would update h on every one of them for the sake of a small working set. Then
        only a chunk stays: the free variables and the worst violators, for a shorter while.
        """
        count = len(kkt.grad_up)
        if count <= _FEWEST_TO_SHRINK or not self.settings.shrinking:
            return None
        near = np.maximum(kkt.grad_up, -kkt.grad_low) >= -_KEEP * kkt.violation
        if np.count_nonzero(near) < _SHRINK_BELOW * count:
            return near, _LEVEL_REDUCTION
        if count <= self.sets.size:
            return None
        free = kkt.grad_up == kkt.grad_low
        n_free = int(np.count_nonzero(free))
        each = int(_CHUNK * max(self.sets.size, n_free))
        if 2 * each + n_free <= _CHUNK_BELOW * count:
            return free | self.sets.violators(kkt, 2 * each, free), _CHUNK_REDUCTION
        return None

    def _descend_apart(self, active: Indices, shrunk_away: Indices, target: float, float32: bool) -> None:
        before = self.iterate.c[active]
        # Where c has far to go, the variables that were shrunk away drift, and must not be left for too long.
        catching_up = len(shrunk_away) * max(int(np.count_nonzero(before)), self.sets.size)
        allowed = _LEVEL_EFFORT * catching_up if catching_up and len(active) > self.sets.size else math.inf
        self._descend(active, target, self.solver.effort + allowed)
        change = self.iterate.c[active] - before
        moved = np.flatnonzero(change)
        self.iterate.propagate(shrunk_away, active[moved], change[moved], float32)

    def _round(self, active: Indices, kkt: KKT, target: float) -> None:
        solver = self.solver
        if not solver.may_continue() or solver.effort >= solver.most_effort:
            self.halted = True
            return
        chosen, reduction = self.sets.choose(active, kkt)
        working, target = active[chosen], max(0.5 * target, reduction * kkt.violation) if reduction else 0.9 * target
        before, ahead = solver.steps, self._run_ahead(chosen)
        solver.load(working, self.float32)
        moved, change = solver.improve(self.iterate, kkt.intercepts, target)
        was_stale = self._catch_up(ahead)
        self.sets.note(len(moved))
        visits, steps = self.sets.size if not reduction else len(working), solver.steps - before
        self.work += max(visits, steps / _STEPS_PER_VISIT)
        others = active[~chosen]
        if self.problem.gram.fused and len(others) * len(moved) * self.problem.gram.cost > _OVERLAP:
            effect = partial(self.iterate.effect, others, moved, change, self.float32)
            self.pending = _Update(~chosen, others, moved, change, in_background(effect, Budget.current().threads))
            others = _NOBODY
        self.iterate.propagate(others if self.float32 else np.union1d(others, working), moved, change, self.float32)
        is_too_slow = self.float32 and solver.struggling and not reduction  # Newton steps need float64
        self.halted = not (len(moved) or was_stale) or is_too_slow
        if not self.float32:
            self._accumulate_error(updates=1)

    def _accumulate_error(self, updates: int) -> None:
        """h keeps the rounding errors of the coefficients that it came from, which may have been far larger."""
        before, self.rounding = self.rounding, self.problem.rounding_error(self.iterate.c)
        self.iterate.accumulated_error = math.hypot(
            self.iterate.accumulated_error, max(before, self.rounding) * math.sqrt(updates)
        )

    def _change_tactics(self, sweeps: float, violation: float) -> bool:
        """Progress is slow: widen the working set, or failing that give up on this precision."""
        is_rounding = not self.float32 and violation < _NEAR_ROUNDING * self.rounding
        if not is_rounding and self.sets.grow():
            return True
        self.halted = self.float32 or is_rounding or sweeps > _LAST_PATIENCE
        return self.halted

    def _goal(self, kkt: KKT) -> float:
        """The violation at which this precision's work is done. Progress toward it is reported."""
        allowed = self.problem.tolerance(self.settings.tol, kkt.intercepts)
        self.first_violation = self.first_violation or kkt.violation
        if not self.settings.nested:
            Budget.current().progress.report(self.first_violation, kkt.violation, allowed)
        if self.float32:  # a little under the tolerance, so that the float64 check seldom finds work to do
            return max(0.8 * allowed, 1e-5 * self.first_violation)
        return max(allowed - 2 * self.rounding, self.problem.floor(kkt.intercepts, self.rounding))

    def _float32_held_up(self) -> bool:
        """Whether float64 agrees with h, to within a few tolerances, where the error estimate is largest."""
        iterate = self.iterate
        sample, support = np.argpartition(iterate.error, -_SAMPLE)[-_SAMPLE:], np.flatnonzero(iterate.c)
        exact = iterate.gram.product(iterate.rows[sample], iterate.rows[support], iterate.c[support])
        return bool(abs(exact - iterate.h[sample]).max() <= 5 * self.settings.tol * (self.problem.unit or 0.0))
