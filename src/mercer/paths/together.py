"""The folds of one problem, solved side by side.

Folds have nearly the same support vectors, and an earlier solution says which rows those will be. So one stored
block serves the pair steps of every fold, and one pass over the kernel then brings all their gradients up to
date. This only supplies starts: the ordinary solver checks each fold on every row, and does what is left.
"""

from collections.abc import Sequence

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.threads import thread_map
from mercer.gram import Gram
from mercer.paths.block import Block, largest_block
from mercer.paths.starts import stretched
from mercer.problems import DualQP, Iterate, Solution
from mercer.problems.regularized import Multicategory, Problem
from mercer.solvers import Settings, solve
from mercer.solvers.dual.block import MAX_VARIABLES

# These were set on grids over four data sets; the time is flat for a factor of two either way.
_RESERVES, _RESERVE_SHARE = 200, 0.15  # rows beside the support vectors: at least this many, and this share of them
_NEAR = 0.5  # later blocks hold the variables that are within this share of the violation from violating
_ROUNDS = 4
_NEARLY_EXACT = 1e-9  # of the size of f
_LEAST_SAVING = 100  # terms of a sum, for each fold, that pay for a second sum
_BOUNDED_SHARE = 0.75  # of the support vectors, from which a solution is a good start under another kernel
_REDUCTION = 0.003  # of a block's violation: rows outside it will undo anything finer
_INNER = 0.8  # of the goal, for a block: its float32 gradient is a little off the one that is checked
_FLOAT32_LIMIT = 0.1  # as in decomposition: one coefficient's float32 error, as a share of f's size


def solve_together(
    problems: Sequence[DualQP], earlier: Sequence[Solution] | Solution | None, settings: Settings, threads: int = 1
) -> list[Solution]:
    """Solve problems on the same rows of one Gram, which differ in their terms and totals.

    `earlier` has each one's solution under another penalty, or one solution of a fold under the same penalty.
    """
    if earlier is None:
        first = solve(problems[0], None, settings)
        return [first, *solve_together(problems[1:], first, settings, threads)] if len(problems) > 1 else [first]
    if isinstance(earlier, Solution):
        guides, starts = [earlier] * len(problems), [earlier.as_iterate(problem) for problem in problems]
    else:
        guides, starts = list(earlier), [stretched(*pair) for pair in zip(problems, earlier, strict=True)]
    return _Team(problems, starts, settings, threads).solve([start.c for start in starts], guides)


def solve_from_other_kernel(
    problems: Sequence[DualQP], others: Sequence[Solution], settings: Settings, threads: int = 1
) -> list[Solution]:
    """The same, given each one's solution under another kernel.

    A coefficient on its bound mostly stays there when the kernel's width changes. A free one says little.
    """
    first, c = problems[0], others[0].coef
    bounded = (c != 0) & ((c == first.terms["low"]) | (c == first.terms["high"]))
    if len(first) <= MAX_VARIABLES or bounded.sum() <= _BOUNDED_SHARE * np.count_nonzero(c):
        return solve_together(problems, None, settings, threads)
    nothing = Iterate.at(first.gram, first.rows, np.zeros(len(first)))
    return _Team(problems, [nothing] * len(problems), settings, threads).solve([each.coef for each in others], others)


def as_quadratic(problems: Sequence[DualQP | Problem | Multicategory]) -> list[DualQP]:
    """Convex problems as the programs that `solve_together` takes; or nothing, if they are of another kind."""
    forms = []
    for problem in problems:
        has_terms = isinstance(problem, Problem) and problem.loss.dual_terms(problem.y) is not None
        form = problem.form() if has_terms else problem  # type: ignore[union-attr]
        if not isinstance(form, DualQP):
            return []
        forms.append(form)
    return forms


class _Team:
    """`starts` holds a c and its h for each problem, and is improved in place."""

    def __init__(self, problems: Sequence[DualQP], starts: list[Iterate], settings: Settings, threads: int) -> None:
        self._problems, self._starts, self._settings, self._threads = problems, starts, settings, threads
        first = problems[0]
        self._gram, self._rows, error = first.gram, first.rows, first.gram.float32_error
        width = (first.terms["high"] - first.terms["low"]).max()
        self._rough = error is not None and error * width < _FLOAT32_LIMIT * (first.unit or 1.0)
        self._largest = largest_block(settings.budget, self._rough)

    def solve(self, guesses: list[Floats], guides: Sequence[Solution]) -> list[Solution]:
        """From a guess at each one's coefficients. The guides' f says which other rows may be needed."""
        problems, threads = self._problems, self._threads
        if len(problems[0]) <= MAX_VARIABLES:
            block = Block(self._gram, self._rows, float32=False) if problems[0].totals else None
            return [_solve_small(*pair, block, self._settings) for pair in zip(problems, self._starts, strict=True)]
        self._descend([problem.feasible(c) for problem, c in zip(problems, guesses, strict=True)], guides)
        return thread_map(lambda k: solve(problems[k], self._starts[k], self._settings), range(len(problems)), threads)

    def _descend(self, feasible: list[Floats], guides: Sequence[Solution]) -> None:
        problems, starts = self._problems, self._starts
        support = np.any([c != 0 for c in feasible] + [start.c != 0 for start in starts], axis=0)
        size = (count := int(support.sum())) + max(_RESERVES, int(_RESERVE_SHARE * count))
        are_feasible = all(np.array_equal(c, start.c) for c, start in zip(feasible, starts, strict=True))
        near = self._near_violating() if are_feasible and problems[0].totals else None
        if near is None or len(near) > min(size, self._largest):
            if size > self._largest or not problems[0].totals:  # pair steps need an intercept
                self._move_to(np.array(feasible))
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
            kkt = problem.kkt(start, everything)
            if kkt.violation > self._goal(problem, kkt.levels):
                np.maximum(nearness, np.maximum(kkt.grad_up, -kkt.grad_low) / kkt.violation, out=nearness)
        count = int(np.count_nonzero(nearness >= -_NEAR))
        size = count and count + _RESERVES
        return everything if most is None and size > self._largest else _highest(nearness, min(size, most or size))

    def _round(self, near: Indices, feasible: list[Floats]) -> bool:
        """Solve every fold on these variables, from `feasible`. False if pair steps were too slow."""
        block, failures = Block(self._gram, self._rows[near], self._rough), list[int]()

        def improved(k: int) -> Floats:
            problem, start = self._problems[k], self._starts[k]
            c, terms = feasible[k][near], problem.terms.take(near)
            h = start.h[near] + block.product(c - start.c[near])
            part = DualQP(self._gram, self._rows[near], terms, problem.totals)
            violation, levels, *_ = part.kkt(Iterate(self._gram, part.rows, c, h, h), np.arange(len(near)))
            goal = max(_INNER * self._goal(problem, levels), _REDUCTION * violation)
            if not (failures or self._settings.monitor.out_of_time() or block.descend(terms, c, h, levels, goal)):
                failures.append(k)
            return c

        after = np.array(feasible)
        after[:, near] = thread_map(improved, range(len(feasible)), self._threads)
        self._move_to(after)
        return not failures

    def _move_to(self, after: Floats) -> None:
        """Set the coefficients, and update h by the change or compute it afresh: whichever has fewer terms."""
        changes = after - [start.c for start in self._starts]
        is_fresh = np.count_nonzero(after.any(axis=0)) <= np.count_nonzero(changes.any(axis=0))
        h, errors = _products(self._gram, self._rows, after if is_fresh else changes, self._rough)
        for k, start in enumerate(self._starts):
            if not is_fresh:
                h[k] += start.h
                errors[k] += start.error
            self._starts[k] = Iterate(self._gram, self._rows, after[k], h[k], errors[k])

    def _goal(self, problem: DualQP, levels: Floats) -> float:
        return 0.9 * problem.tolerance(self._settings.tol, levels)


def _solve_small(problem: DualQP, start: Iterate, block: Block | None, settings: Settings) -> Solution:
    """Nearly to rounding error, as a small fit is. Pair steps on the shared block usually get there."""
    if block is not None and problem.unit and not settings.monitor.out_of_time():
        c = problem.feasible(start.c)
        h = start.h if np.array_equal(c, start.c) else block.product(c)
        if block.descend(problem.terms, c, h, np.zeros(len(problem.totals)), _NEARLY_EXACT * problem.unit):
            iterate = Iterate(problem.gram, problem.rows, c, block.product(c), np.zeros(len(c)))
            if (solution := problem.certify(iterate, settings.tol, 0, None)).certificate.converged:
                return solution
    return solve(problem, start, settings)


def _products(gram: Gram, rows: Indices, coef: Floats, float32: bool) -> tuple[Floats, Floats]:
    """K times each row of `coef`, and the errors.

    A bounded variable has one coefficient in all the folds but that which holds it out. Such variables are summed
    once, in a group for that fold, and every other fold then takes the group's sum.
    """
    used = np.flatnonzero(coef.any(axis=0))
    if not len(used):
        return np.zeros(coef.shape), np.zeros(coef.shape)
    coef, k = coef[:, used], len(coef)
    common = coef[abs(coef).argmax(axis=0), np.arange(len(used))]
    grouped = ((coef == common).sum(axis=0) == k - 1) & ((coef == 0).sum(axis=0) == 1)
    if (k - 2) * np.count_nonzero(grouped) < _LEAST_SAVING * k:
        return gram.matmat(rows, rows[used], coef, float32)
    parts = np.r_[np.where(grouped, 0.0, coef), np.where(grouped & (coef == 0), common, 0.0)]
    h, errors = (sums[:k] + (sums[k:].sum(axis=0) - sums[k:]) for sums in gram.matmat(rows, rows[used], parts, float32))
    return h, errors


def _nearness(problem: DualQP, solution: Solution) -> Floats:
    """How near each zero coefficient was to moving: 0 on the margin, and negative beyond it."""
    terms = problem.terms
    residual = terms["target"] - solution.h - solution.levels[terms["group"] if len(solution.levels) > 1 else 0]
    pull = np.maximum(np.where(terms["high"] > 0, residual, -np.inf), np.where(terms["low"] < 0, -residual, -np.inf))
    return pull - terms["tube"]


def _highest(values: Floats, count: int) -> Indices:
    return np.sort(np.argpartition(-values, count)[:count]) if count < len(values) else np.arange(len(values))
