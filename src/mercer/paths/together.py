"""The folds of one problem, solved side by side.

Folds have nearly the same support vectors, and an earlier solution says which rows those will be. So one stored
block serves the pair steps of every fold, and one pass over the kernel then brings all their gradients up to
date. This only supplies starts: the ordinary solver checks each fold on every row, and does what is left.
"""

from collections.abc import Sequence

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.threads import thread_map
from mercer.paths.block import Block, largest_block
from mercer.paths.starts import as_iterate, stretched
from mercer.problems import Iterate, Problem, Solution
from mercer.solvers import Settings, small, solve

# These were set on grids over four data sets; the time is flat for a factor of two either way.
_RESERVES, _RESERVE_SHARE = 300, 0.25  # rows beside the support vectors: at least this many, and this share of them
_NEAR = 0.5  # later blocks hold the variables that are within this share of the violation from violating
_ROUNDS = 4
_INNER = 0.8  # of the goal, for a block: its float32 gradient is a little off the one that is checked
_ROUGH_LIMIT = 0.1  # as in decomposition: one coefficient's float32 error, as a share of f's size


def solve_together(
    problems: Sequence[Problem], earlier: Sequence[Solution] | Solution | None, settings: Settings, threads: int = 1
) -> list[Solution]:
    """Solve problems on the same rows of one Gram, which differ in their terms and totals.

    `earlier` has each one's solution under another penalty, or one solution of a fold under the same penalty.
    """
    if earlier is None:
        first = solve(problems[0], None, settings)
        return [first, *solve_together(problems[1:], first, settings, threads)] if len(problems) > 1 else [first]
    if isinstance(earlier, Solution):
        guides, starts = [earlier] * len(problems), [as_iterate(problem, earlier) for problem in problems]
    else:
        guides, starts = list(earlier), [stretched(*pair) for pair in zip(problems, earlier, strict=True)]
    if len(problems[0]) > small.MAX_VARIABLES and problems[0].totals:
        _Team(problems, starts, settings, threads).descend(guides)
    at_once = threads if len(problems[0]) > small.MAX_VARIABLES else 1  # small solves are mostly Python
    return thread_map(lambda k: solve(problems[k], starts[k], settings), range(len(problems)), threads, at_once)


class _Team:
    """Replaces the members of `starts` by better ones."""

    def __init__(self, problems: Sequence[Problem], starts: list[Iterate], settings: Settings, threads: int) -> None:
        self._problems, self._starts, self._settings, self._threads = problems, starts, settings, threads
        first = problems[0]
        self._gram, self._rows, error = first.gram, first.rows, first.gram.rough_error
        width = (first.terms["high"] - first.terms["low"]).max()
        self._rough = error is not None and error * width < _ROUGH_LIMIT * (first.unit or 1.0)
        self._largest = largest_block(settings.budget, self._rough)

    def descend(self, guides: Sequence[Solution]) -> None:
        problems, starts = self._problems, self._starts
        feasible = [problem.feasible(start.c) for problem, start in zip(problems, starts, strict=True)]
        support = np.any([c != 0 for c in feasible] + [start.c != 0 for start in starts], axis=0)
        size = (count := int(support.sum())) + max(_RESERVES, int(_RESERVE_SHARE * count))
        are_feasible = all(np.array_equal(c, start.c) for c, start in zip(feasible, starts, strict=True))
        near = self._near_violating() if are_feasible else None
        if near is None or len(near) > size:
            if size > self._largest:
                return
            nearness = np.max([_nearness(*pair) for pair in zip(problems, guides, strict=True)], axis=0)
            near = _highest(np.where(support, np.inf, nearness), size)
        for _ in range(_ROUNDS):
            if not len(near) or self._settings.monitor.out_of_time() or not self._round(near, feasible):
                return
            feasible, near = [start.c for start in starts], self._near_violating(min(size, self._largest))

    def _near_violating(self, most: int | None = None) -> Indices:
        """The variables that the unfinished folds need. With `most`, no more than that many."""
        everything = np.arange(len(self._rows))
        nearness = np.full(len(everything), -np.inf)
        for problem, start in zip(self._problems, self._starts, strict=True):
            survey = problem.survey(start, everything)
            if survey.violation > self._goal(problem, survey.levels):
                np.maximum(nearness, np.maximum(survey.rise, -survey.fall) / survey.violation, out=nearness)
        count = int(np.count_nonzero(nearness >= -_NEAR))
        size = count and count + _RESERVES
        return everything if most is None and size > self._largest else _highest(nearness, min(size, most or size))

    def _round(self, near: Indices, feasible: list[Floats]) -> bool:
        """Solve every fold on these variables, from `feasible`. False if pair steps were too slow."""
        block, failures = Block(self._gram, self._rows[near], self._rough), []

        def improved(k: int) -> Floats:
            problem, start = self._problems[k], self._starts[k]
            c, terms = feasible[k][near], problem.terms.take(near)
            h = start.h[near] + block.product(c - start.c[near])
            part = Problem(self._gram, self._rows[near], terms, problem.totals)
            levels = part.survey(Iterate(self._gram, part.rows, c, h, h), np.arange(len(near))).levels
            goal = _INNER * self._goal(problem, levels)
            if not (failures or self._settings.monitor.out_of_time() or block.descend(terms, c, h, levels, goal)):
                failures.append(k)
            return c

        coef = np.array(thread_map(improved, range(len(feasible)), self._threads))
        changes = coef - [start.c[near] for start in self._starts]
        moved = changes.any(axis=0).nonzero()[0]
        values, errors = self._gram.matmat(self._rows, self._rows[near[moved]], changes[:, moved], self._rough)
        for k, start in enumerate(self._starts):
            c = start.c.copy()
            c[near] = coef[k]
            self._starts[k] = Iterate(self._gram, self._rows, c, start.h + values[k], start.error + errors[k])
        return bool(len(moved)) and not failures

    def _goal(self, problem: Problem, levels: Floats) -> float:
        return 0.9 * problem.tolerance(self._settings.tol, levels)


def _nearness(problem: Problem, solution: Solution) -> Floats:
    """How near each zero coefficient was to moving: 0 on the margin, and negative beyond it."""
    terms = problem.terms
    residual = terms["target"] - solution.h - solution.levels[terms["group"] if len(solution.levels) > 1 else 0]
    pull = np.maximum(np.where(terms["high"] > 0, residual, -np.inf), np.where(terms["low"] < 0, -residual, -np.inf))
    return pull - terms["tube"]


def _highest(values: Floats, count: int) -> Indices:
    return np.sort(np.argpartition(-values, count)[:count]) if count < len(values) else np.arange(len(values))
