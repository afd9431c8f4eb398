"""Programs on the same rows, such as the folds of one problem, solved side by side.

Folds have nearly the same support vectors, and an earlier solution says which rows those will be. So one stored
block serves the pair steps of every fold, and one pass over the kernel then brings all their gradients up to
date. This only supplies starts: the ordinary solver checks each fold on every row, and does what is left.
"""

import math
from collections.abc import Sequence

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices, aligned
from mercer.compute.budget import Budget
from mercer.compute.vectors import padded
from mercer.gram import Gram
from mercer.problems import Solution
from mercer.problems.dual import DualQP, Iterate
from mercer.solvers.dual import smo
from mercer.solvers.settings import Settings

# These were set on grids over four data sets; the time is flat for a factor of two either way.
_RESERVES, _RESERVE_SHARE = 200, 0.15  # rows beside the support vectors: at least this many, and this share of them
_NEAR = 0.5  # later blocks hold the variables that are within this share of the violation from violating
_ROUNDS = 4
_LARGEST = 3000  # rows of a block; past this, pair steps wait on memory and decomposition is quicker
_PATIENCE = 50  # pair steps for each row, after which the full solver takes over
_BOUNDED_SHARE = 0.75  # of the support vectors, from which a solution is a good start under another kernel
_REDUCTION = 0.003  # of a block's violation: rows outside it will undo anything finer
_INNER = 0.8  # of the goal, for a block: its float32 gradient is a little off the one that is checked


def shared_starts(
    problems: Sequence[DualQP], earlier: Sequence[Solution], settings: Settings, same_kernel: bool
) -> list[Iterate]:
    """An iterate near the optimum of each program, given for each the solution of a related one."""
    first = problems[0]
    if same_kernel:
        starts = [stretched(*pair) for pair in zip(problems, earlier, strict=True)]
        guesses = [start.c for start in starts]
    else:
        starts = [Iterate.at(first.gram, first.rows, np.zeros(len(first)))] * len(problems)
        guesses = [solution.coef for solution in earlier]
    descent = _SharedDescent(problems, starts, settings)
    descent.descend([problem.feasible(c) for problem, c in zip(problems, guesses, strict=True)], earlier)
    return descent.starts


def suits_another_kernel(problem: DualQP, solution: Solution) -> bool:
    """A coefficient on its bound mostly stays there when the kernel's width changes. A free one says little."""
    c = solution.coef
    bounded = (c != 0) & ((c == problem.terms["low"]) | (c == problem.terms["high"]))
    return bool(bounded.sum() > _BOUNDED_SHARE * np.count_nonzero(c))


def stretched(problem: DualQP, solution: Solution) -> Iterate:
    """The best multiple of a solution, for a program on the same rows with other bounds or totals.

    Multiplying c multiplies h, so this costs no kernel values. Where most support vectors are bounded, the
    multiple is the ratio of the two values of C; where none is, it is 1, and there is nothing left to solve.
    """
    c, terms, factor = solution.coef, problem.terms, 1.0
    if any(problem.totals):
        factor = problem.totals[0] / (c[terms["group"] == 0].sum() or problem.totals[0])
    elif c.any():
        support = c.nonzero()[0]  # the sums are not BLAS's, whose idle threads would spin beside ours
        own, a = terms.take(support), c[support]
        slope = (own["target"] * a - own["tube"] * abs(a)).sum()
        curvature = (a * (solution.h[support] + np.where(a > 0, own["above"], own["below"]) * a)).sum()
        rooms = np.where(a > 0, own["high"], own["low"]) / a
        room = rooms.min(where=rooms > 0, initial=np.inf)  # a row that is now held out must go in any case
        factor = min(room, slope / curvature if slope > 0 and curvature > 0 and rooms.all() else 1.0)
    iterate = Iterate.of(problem, solution, factor)
    for bound in (terms["low"], terms["high"]):  # rounding must not lift a coefficient off its bound
        iterate.c = np.where(abs(iterate.c - bound) <= 1e-14 * abs(iterate.c), bound, iterate.c)
    return iterate


class _Block:
    """K among some rows, in float32 if `float32`. It is safe to share between threads."""

    def __init__(self, gram: Gram, rows: Indices, float32: bool) -> None:
        dtype, size = np.dtype(np.float32 if float32 else np.float64), len(rows)
        self._K = aligned(size * padded(size, dtype), dtype).reshape(size, -1)
        self._K[:, size:] = 0
        gram.fill(rows, rows, self._K)

    def descend(self, terms: Array, c: Floats, h: Floats, intercepts: Floats, target: float) -> bool:
        """Move c, where h = Kc on entry, until its violation is at most `target`. False if that takes too long."""
        K, limit = self._K, _PATIENCE * len(c) + 1000
        scratch = aligned(smo.scratch_rows(len(intercepts)) * K.shape[1], K.dtype).reshape(-1, K.shape[1])
        return smo.pair_steps(K, np.arange(len(c)), terms, c, h, intercepts, target, limit, scratch)[0] < limit

    def product(self, change: Floats) -> Array:
        moved = change.nonzero()[0]  # einsum, because BLAS's sums depend on its number of threads
        return np.einsum("i,ij->j", change[moved].astype(self._K.dtype), self._K[moved])[: len(change)]


class _SharedDescent:
    """`starts` holds a c and its h for each program, and is improved by `descend`."""

    def __init__(self, problems: Sequence[DualQP], starts: list[Iterate], settings: Settings) -> None:
        self._problems, self.starts, self._settings = problems, starts, settings
        self._gram, self._rows = problems[0].gram, problems[0].rows
        self._float32 = bool(problems[0].suits_float32()[0])
        self._largest = min(_LARGEST, int(math.sqrt(max(settings.memory, 0.0) / (4 if self._float32 else 8))))

    def descend(self, feasible: list[Floats], guides: Sequence[Solution]) -> None:
        """Descend from these coefficients. The guides' f says which other rows may be needed."""
        problems, starts = self._problems, self.starts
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
            if not len(near) or Budget.current().out_of_time() or not self._round(near, feasible):
                return
            feasible, near = [start.c for start in starts], self._near_violating(min(size, self._largest))

    def _near_violating(self, most: int | None = None) -> Indices:
        """The variables that the unfinished folds need. With `most`, no more than that many."""
        everything = np.arange(len(self._rows))
        nearness = np.full(len(everything), -np.inf)
        for problem, start in zip(self._problems, self.starts, strict=True):
            kkt = problem.kkt(start, everything)
            if kkt.violation > self._goal(problem, kkt.intercepts):
                np.maximum(nearness, np.maximum(kkt.grad_up, -kkt.grad_low) / kkt.violation, out=nearness)
        count = int(np.count_nonzero(nearness >= -_NEAR))
        size = count and count + _RESERVES
        return everything if most is None and size > self._largest else _highest(nearness, min(size, most or size))

    def _round(self, near: Indices, feasible: list[Floats]) -> bool:
        """Solve every fold on these variables, from `feasible`. False if pair steps were too slow."""
        block, failures = _Block(self._gram, self._rows[near], self._float32), list[int]()

        def improved(k: int) -> Floats:
            problem, start = self._problems[k], self.starts[k]
            c, terms = feasible[k][near], problem.terms.take(near)
            h = start.h[near] + block.product(c - start.c[near])
            part = DualQP(self._gram, self._rows[near], terms, problem.totals)
            violation, intercepts, *_ = part.kkt(Iterate(self._gram, part.rows, c, h, h), np.arange(len(near)))
            goal = max(_INNER * self._goal(problem, intercepts), _REDUCTION * violation)
            if not (failures or Budget.current().out_of_time() or block.descend(terms, c, h, intercepts, goal)):
                failures.append(k)
            return c

        after = np.array(feasible)
        after[:, near] = Budget.current().map(improved, range(len(feasible)))
        self._move_to(after)
        return not failures

    def _move_to(self, after: Floats) -> None:
        """Set the coefficients, and update h by the change or compute it afresh: whichever has fewer terms."""
        changes = after - [start.c for start in self.starts]
        is_fresh = np.count_nonzero(after.any(axis=0)) <= np.count_nonzero(changes.any(axis=0))
        coef = after if is_fresh else changes
        used = np.flatnonzero(coef.any(axis=0))
        sums = self._gram.multiply(self._rows, self._rows[used], coef[:, used].T, self._float32)
        h, errors = (np.ascontiguousarray(part.T) for part in sums)
        for k, start in enumerate(self.starts):
            if not is_fresh:
                h[k] += start.h
                errors[k] += start.error
            self.starts[k] = Iterate(self._gram, self._rows, after[k], h[k], errors[k])

    def _goal(self, problem: DualQP, intercepts: Floats) -> float:
        return 0.9 * problem.tolerance(self._settings.tol, intercepts)


def _nearness(problem: DualQP, solution: Solution) -> Floats:
    """How near each zero coefficient was to moving: 0 on the margin, and negative beyond it."""
    terms = problem.terms
    residual = terms["target"] - solution.h - solution.null_coef[terms["group"] if len(solution.null_coef) > 1 else 0]
    pull = np.maximum(np.where(terms["high"] > 0, residual, -np.inf), np.where(terms["low"] < 0, -residual, -np.inf))
    return pull - terms["tube"]


def _highest(values: Floats, count: int) -> Indices:
    return np.sort(np.argpartition(-values, count)[:count]) if count < len(values) else np.arange(len(values))
