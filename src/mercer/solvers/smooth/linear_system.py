"""The linear system of a Newton step: (W⁻¹ + K)Δc + TΔd = δ with TᵀΔc = 0, by preconditioned conjugate gradients.

W may be 0 on some rows, so it is never inverted: each direction is made as W·e, and e is carried along.
The preconditioner starts at a low rank, and grows whenever the iterations, taken or foreseen, cost more than that.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.budget import Budget, OutOfTime, blas_threads
from mercer.compute.linalg import cholesky, cholesky_solver, inverse_diagonal, lu_solver
from mercer.gram.base import Gram, strips
from mercer.gram.derived import ProjectedGram
from mercer.gram.low_rank import LowRank
from mercer.gram.triangle import Triangle
from mercer.problems.smooth import Curvature, Point, SmoothProblem
from mercer.solvers.settings import Settings, StepCounter
from mercer.solvers.smooth.kalman import Knots, Smoother
from mercer.solvers.smooth.vecchia import BYTES_PER_ROW, Vecchia

_ENOUGH = 0.15  # of the residual in W's norm, which weighs all the rows: Newton's next step will do better than more
_FLOAT32_CONDITION = 1e5  # the trace of WK, up to which float32 keeps enough digits of the normal matrix
_DENSE_ROWS = 700  # up to here a Cholesky factor of everything takes milliseconds
_DENSE_SHARE = 0.35  # of the rows: a factor of that rank costs about what Cholesky does
_FACTOR_BYTES = 800e6  # the most for the low-rank factor; more would only save a few iterations
_LEAST_BYTES = 16e6  # and the least, however small cache_size is
_MODEST_RANK = 2048  # up to here, the work on a factor is shared out among Mercer's threads
_FIRST_COSTS = (0.4, 0.7)  # products that the first factor costs; more where it serves several steps of one output
_LEAST_COST = 16.0  # multiply-adds in BLAS that one kernel value is worth, at least
_LEAST_ITERATIONS = 8  # with one preconditioner
_GROWTH = 2**0.5  # of the rank: it doubles the factor's cost, and saves about a quarter of the iterations
_LARGEST_LEFT = 6.0  # the largest eigenvalue of K - FFᵀ, over its trace per pivot: 2 to 13 on four data sets
_ITERATIONS = 8.0  # for a linear system, over the square root of its condition number
_PATIENCE = 300  # iterations without the residual halving, once the preconditioner cannot grow
_MOSTLY = 0.5  # of the trace
_NEGLIGIBLE = 1.0  # Σ w·(K - FFᵀ)_ii under which the preconditioned matrix has no eigenvalue above 2
_DESCENT = 0.5  # the step goes downhill if the residual is less than the change in f, in W's norm
_BALANCE_FLOOR = 1e-8  # of the largest weight: it keeps the correction of Tᵀc off functions that W cannot see
_ROUGH_ROWS, _ROUGH_RANK = 4000, 300  # past both, neighbours do more for a rough kernel than a higher rank would
_NEIGHBOUR_PRODUCTS = 20  # a quarter of the iterations of one solve, after which Vecchia's factor is given up
_STORED_CONDITION = 3e4  # the largest entry of WK, up to which K in float32 still gives steps that gain
_BAND = 128  # rows of a matrix that one thread fills at a time
_BATCH = 512  # columns of an inverse at a time
_FLOAT32_LIMIT = 0.1  # float32 is not tried if the worst error of a value, times its row's C, is larger

# It solves (W⁻¹ + K̂)z + Tμ = r with Tᵀz = 0, for a K̂ that is K or is near it. It returns e = r - K̂z - Tμ, from which
# z = We, and the multipliers μ.
Preconditioner = Callable[[Floats], tuple[Floats, Floats]]


class LinearSystem(StepCounter):
    """Holds one problem's preconditioner, and counts its products. With `is_newton`, a system may be left unfinished.

    Attributes
    ----------
    float32 : whether products are in float32.
    """

    def __init__(self, problem: SmoothProblem, settings: Settings, is_newton: bool = False) -> None:
        super().__init__(settings)
        self._problem, self._enough = problem, _ENOUGH * is_newton
        n, (gram, rows, T) = len(problem), (problem.gram, problem.rows, problem.basis.T)
        self._k, self._knots = problem.shape[1] if problem.loss.joint else 1, None
        if gram.line is not None and self._k == 1:
            self._knots = Knots.of(gram.line.on(rows), T, problem.C > 0)
        elif gram.needs_null_space:
            gram, rows = ProjectedGram(gram, rows, T), np.arange(n)
        self._gram, self._rows = gram, rows
        self._may_be_dense = self._k == 1 and (8 * n * n <= settings.memory or n <= _DENSE_ROWS)
        self._is_exact = bool(self._knots) or (self._may_be_dense and (n <= _DENSE_ROWS or not problem.definite))
        self._product_cost = n * n * (max(problem.gram.cost / 2, _LEAST_COST) + problem.shape[1] - 1)
        self._factor = None if self._is_exact else LowRank(gram, rows, _largest_rank(n, self._k, settings.memory))
        first_cost = _FIRST_COSTS[self._k == 1 and not problem.loss.quadratic] * self._product_cost
        self._rank = int(math.sqrt(first_cost / n) / self._k) + 1
        self._preconditioner: Preconditioner | None = None
        self._curvature: Curvature | None = None  # that the preconditioner was made for
        error = problem.gram.float32_error
        self.float32 = not self._is_exact and error is not None and error * problem.C.max() < _FLOAT32_LIMIT
        self._spare = settings.memory - n * (BYTES_PER_ROW + 24 * _ROUGH_RANK)  # beside Vecchia's factor
        is_regular = problem.loss.quadratic and problem.definite and bool(problem.C.all())
        self._is_rough = gram.is_rough and is_regular and n > _ROUGH_ROWS and self._spare > 0
        self._vecchia: Vecchia | None = None
        self._is_stored = False  # whether float32 products are with values that Vecchia's factor has kept

    @property
    def is_cheap(self) -> bool:
        """Whether one more product costs little beside a step."""
        return self._is_exact or len(self._problem) <= _DENSE_ROWS

    def solve(self, W: Curvature, wanted: Floats, target: float) -> Point:
        """A step that leaves a violation of about `target`, if the loss's quadratic model holds."""
        shape, size = self._problem.shape, self._problem.basis.T.shape[1]
        step, residual = Point(np.zeros(shape), np.zeros(shape), np.zeros((size, shape[1]))), wanted.copy()
        if not (self._problem.loss.quadratic or W is self._curvature):
            self._preconditioner, self._curvature = None, W
        try:
            while True:
                self._preconditioner = self._preconditioner or self._precondition(W)
                with self._quiet_blas():
                    if self._iterate(W, self._preconditioner, step, residual, target):
                        return step
                self._preconditioner, self._rank = None, int(_GROWTH**2 * self._rank)
        except OutOfTime:  # the step so far is whole, since it changes only between products
            self.stop = "max_time"
            return step

    def sketch(self, W: Curvature, wanted: Floats) -> Point | None:
        """The step if K were its low-rank factor, which takes no kernel values; None if there is no factor."""
        if self._factor is None or self._is_due_dense:
            return None
        precondition = self._precondition(W)
        if self._factor is None or self._explains_little():
            return None
        with self._quiet_blas():
            e, multipliers = precondition(wanted)
            c, F = W.times(e), self._factor.factor
            return Point(c, ((F @ c).T @ F).T + self._factor.left[:, None] * c, multipliers)

    def _quiet_blas(self) -> AbstractContextManager[None]:
        """Beside a factor of modest rank, BLAS gains less from its threads than their spinning costs the products."""
        is_modest = self._factor is not None and self._rank * self._k <= _MODEST_RANK
        return blas_threads(1) if is_modest else nullcontext()

    @property
    def _is_due_dense(self) -> bool:
        return self._may_be_dense and self._rank > _DENSE_SHARE * len(self._rows)

    def _precondition(self, W: Curvature) -> Preconditioner:
        T, factor, sizes = self._problem.basis.T, self._factor, W.row_sizes()
        if self._knots is not None:
            return spline(self._knots, T, W)
        if self._vecchia:  # it has not been enough, so the rank grows after all
            self.float32 &= not self._is_stored
            self._vecchia, self._is_rough, self._is_stored = None, False, False
        while factor is not None and not self._is_due_dense:
            if self._is_rough and self._rank > _ROUGH_RANK:
                return self._with_neighbours(factor, W)
            with self._quiet_blas():
                factor.grow(self._rank, sizes, 0.0 if self.is_cheap else _NEGLIGIBLE, Budget.current().out_of_time)
            condition = 1 + _LARGEST_LEFT * (sizes @ factor.left) / max(1, len(factor.pivots))
            iterations = _ITERATIONS * math.sqrt(condition) * self._problem.loss.quadratic
            if len(factor.pivots) < self._rank or not self._is_worth_growing(iterations / 4):
                is_mild = self.float32 and sizes @ self._gram.lengths[self._rows] ** 2 < _FLOAT32_CONDITION
                with self._quiet_blas():
                    return low_rank(factor.factor, factor.left, T, W, np.float32 if is_mild else np.float64)
            self._rank = int(_GROWTH * self._rank) + 1
        del factor  # the dense one needs its memory
        self._factor, self._is_exact, self.float32 = None, True, False
        return dense(self._gram, self._rows, T, W)

    def _with_neighbours(self, factor: LowRank, W: Curvature) -> Preconditioner:
        """The preconditioner of a rough kernel. Its values are kept too, if they fit and float32 can bear them."""
        n, sizes = len(self._rows), W.row_sizes()
        is_mild = sizes.max() * self._gram.lengths.max() ** 2 < _STORED_CONDITION
        self._is_stored = is_mild and Triangle.bytes_for(n) <= self._spare and not self.float32
        self._rank, self.float32 = _ROUGH_RANK, self.float32 or self._is_stored
        with blas_threads(1):
            factor.grow(_ROUGH_RANK, sizes, 0.0, Budget.current().out_of_time)
            self._vecchia = Vecchia(self._gram, self._rows, factor.factor, 1 / sizes, self._is_stored)
            return neighbourly(self._vecchia, self._problem.basis.T, W)

    def _product(self, coef: Floats) -> Floats:
        if self._vecchia and self._is_stored and self.float32:
            return self._vecchia.product(coef)
        return self._problem.product(coef, self.float32)

    def _iterate(self, W: Curvature, precondition: Preconditioner, step: Point, residual: Floats, goal: float) -> bool:
        """Improve `step` in place. Returns False if a better preconditioner should take over."""
        problem, T = self._problem, self._problem.basis.T
        C = np.where(problem.C > 0, problem.C, 1.0)[:, None]
        axis = None if W.joint else 0
        direction = carried = np.zeros_like(residual)
        last, best, idle, taken = np.full(problem.shape[1], np.inf), math.inf, 0, 0
        first_energy, enough = 0.0, 0.0 if problem.loss.quadratic or self.is_cheap else self._enough
        balance = replace(W, weights=W.weights + _BALANCE_FLOOR * W.weights.max()).normal_solver([T.T], 0)
        while self.may_continue():
            e, multipliers = precondition(residual)
            e = e - T @ balance(T.T @ W.times(e))  # an ill-conditioned factor keeps Tᵀc = 0 to few digits
            residual -= T @ multipliers  # keeping the null space out of the residual keeps its rounding error small
            step.d[...] += multipliers
            left = W.times(residual)
            violation, change = problem.violation(left / C), problem.values(step)
            energy, first_energy = (left * residual).sum(), first_energy if taken else (left * residual).sum()
            is_downhill = energy <= _DESCENT**2 * (change * W.times(change)).sum()
            if violation <= goal and (is_downhill or violation <= goal * 1e-3 or problem.loss.quadratic) and taken:
                return True
            if is_downhill and energy < enough**2 * first_energy:
                return True
            best, idle = (violation, 0) if violation < best / 2 else (best, idle + 1)
            if taken >= _LEAST_ITERATIONS and self._is_worth_growing(taken / 4):
                return False
            if idle > (2 if self._is_exact else _PATIENCE) or not math.isfinite(violation):
                return True
            z = W.times(e)
            size = (z * residual).sum(axis=axis)
            ratio = _quotient(size, last)
            direction, carried, last = z + ratio * direction, e + ratio * carried, size
            effect = self._product(direction)
            length = _quotient(size, (direction * (effect + carried)).sum(axis=axis))
            step.c[...] += length * direction
            step.h[...] += length * effect
            residual -= length * (effect + carried)
            self.steps, taken = self.steps + 1, taken + 1
            if not np.any(length):
                return True
        return True

    def _is_worth_growing(self, products: float) -> bool:
        """Whether the present factor cost less than so many products. One step of growth would cost as much again."""
        if self._vecchia:
            return products > _NEIGHBOUR_PRODUCTS
        if self._factor is None or not (self._factor.can_grow or self._may_be_dense):
            return False
        if self._k > 1 and self._explains_little():  # its cost would soar with the outputs long before it helped
            return False
        cost = len(self._rows) * self._rank**2 * (1 + self._k**2) / 2 + (self._rank * self._k) ** 3 / 6
        return products * self._product_cost > cost

    def _explains_little(self) -> bool:
        """Whether the factor leaves out most of K's trace, as it does under a narrow kernel."""
        assert self._factor is not None
        return bool(self._factor.left.sum() > _MOSTLY * self._gram.diag()[self._rows].sum())


def _largest_rank(n: int, outputs: int, memory: float) -> int:
    """The rank m at which the factor, of 8nm bytes, and the normal matrix with its copies, of 24(m·outputs)², fit."""
    memory, square = max(memory, _LEAST_BYTES), 24 * outputs**2
    return max(1, int(min(_FACTOR_BYTES / (8 * n), (math.sqrt(16 * n * n + square * memory) - 4 * n) / square)))


def _quotient(a: Floats, b: Floats) -> Floats:
    """a/b, or 0 for an output that has nothing left to solve."""
    return np.asarray(a / np.where(b != 0, b, np.inf))


def low_rank(factor: Floats, left: Floats, T: Floats, W: Curvature, dtype: Any) -> Preconditioner:
    """K̂ = FFᵀ + diag(left), by Woodbury's identity. The null space joins F, as functions that have no penalty."""
    m, eased = len(factor), replace(W, weights=W.weights / (1 + left[:, None] * W.weights))  # (W⁻¹ + diag(left))⁻¹
    solve = eased.normal_solver([factor, T.T], m, dtype)

    def precondition(r: Floats) -> tuple[Floats, Floats]:
        weighted = eased.times(r)
        x = solve(np.concatenate((factor @ weighted, T.T @ weighted)))
        rest = r - (x[:m].T @ factor).T - T @ x[m:]
        return rest - left[:, None] * eased.times(rest), x[m:]

    return precondition


def neighbourly(U: Vecchia, T: Floats, W: Curvature) -> Preconditioner:
    """W⁻¹ + K̂ = (UᵀU)⁻¹ + FFᵀ, by Woodbury's identity as above."""
    F, null_part, m = U.whitened, U.times(T), len(U.whitened.T)
    solve = replace(W, weights=np.ones_like(W.weights)).normal_solver([F.T, null_part.T], m)

    def precondition(r: Floats) -> tuple[Floats, Floats]:
        whitened = U.times(r)
        x = solve(np.concatenate((F.T @ whitened, null_part.T @ whitened)))
        return U.transposed_times(whitened - F @ x[:m] - null_part @ x[m:]) / W.weights, x[m:]

    return precondition


def spline(knots: Knots, T: Floats, W: Curvature) -> Preconditioner:
    """K̂ = K, by Kalman's filter. That does not tell Kz from Tμ, but any μ will do that fades with the residual."""
    smoother, null_part = Smoother(knots, W.weights[:, 0]), W.normal_solver([T.T], 0)

    def precondition(r: Floats) -> tuple[Floats, Floats]:
        e = smoother.residuals(r)
        return e, null_part(T.T @ W.times(r - e))

    return precondition


def dense(gram: Gram, rows: Indices, T: Floats, W: Curvature) -> Preconditioner:
    """K̂ = K, from a factor of I + SKS, where S² = W."""
    S = np.sqrt(W.weights)
    solve = Factor(gram, rows, S[:, 0]).solve
    through, inverse = eliminate(solve, S * T)

    def precondition(r: Floats) -> tuple[Floats, Floats]:
        multipliers = inverse @ (through.T @ (S * r))
        return solve(S * (r - T @ multipliers)) / np.where(S > 0, S, np.inf), multipliers

    return precondition


class Factor:
    """A factor of B = I + diag(s) K diag(s), which takes one n × n array. `solve` is the function b ↦ B⁻¹b.

    That of a fused Gram is in `dtype`, unless B is then not definite.
    """

    def __init__(self, gram: Gram, rows: Indices, s: Floats, dtype: Any = np.float64) -> None:
        self._size, self._lower = len(rows), None
        with suppress(np.linalg.LinAlgError):  # K is not definite, or rounding has swamped the identity
            self._lower = cholesky(
                _scaled_triangle(gram, rows, s, dtype) if gram.fused else _scaled_matrix(gram, rows, s)
            )
        self.solve = lu_solver(_scaled_matrix(gram, rows, s)) if self._lower is None else cholesky_solver(self._lower)

    def inverse_diagonal(self) -> Floats:
        if self._lower is not None:
            return inverse_diagonal(self._lower)
        starts = range(0, self._size, _BATCH)
        return np.concatenate([self.solve(np.eye(self._size, _BATCH, -at))[at:].diagonal() for at in starts])


def eliminate(solve: Callable[[Floats], Floats], border: Floats) -> tuple[Floats, Floats]:
    """For a matrix B that is bordered by the null space: B⁻¹·border, and the inverse of the Schur complement."""
    through = solve(border) if border.size else border
    inverse = np.linalg.pinv(border.T @ through, rcond=1e-15, hermitian=True)
    return through, np.asarray(inverse, np.float64)


def _scaled_matrix(gram: Gram, rows: Indices, s: Floats) -> Floats:
    matrix = gram.block(rows, rows)
    for run in strips(len(rows), len(rows)):
        Budget.current().check()
        matrix[run] *= s[run, None] * s
    matrix.flat[:: len(rows) + 1] += 1.0
    return matrix


def _scaled_triangle(gram: Gram, rows: Indices, s: Floats, dtype: Any) -> Array:
    """The upper triangle of the same, for a fused Gram, which threads fill in bands that stay in cache."""
    matrix, budget = np.zeros((len(rows), len(rows)), dtype), Budget.current()

    def fill(start: int) -> None:
        budget.check()
        band, values = slice(start, start + _BAND), gram.block(rows[start : start + _BAND], rows[start:])
        values *= s[start:]
        np.multiply(values, s[band, None], out=matrix[band, start:], casting="same_kind")

    budget.map(fill, range(0, len(rows), _BAND))
    matrix.flat[:: len(rows) + 1] += 1.0
    return matrix
