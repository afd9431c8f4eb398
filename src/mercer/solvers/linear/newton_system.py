"""The linear system of a Newton step in the weights and the intercepts: (J + ZᵀDZ)p = -gradient.

Z is Φ with a column for each group's intercept, J is the identity on Φ's columns, and D is 0 on all but the free rows.
With few columns it is solved by Cholesky's method, which does not mind how they are scaled. With many it is solved by
conjugate gradients, and only the columns that are far larger than the rest are factorised, as the preconditioner.
"""

import math

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.budget import Budget
from mercer.compute.linalg import cholesky_solver, ridged_cholesky
from mercer.gram.features import Features
from mercer.problems.dual import DualQP

_MOST_FACTORED = 2000  # columns: one factorisation then takes 50 ms
_BLAS_GAIN = 30  # multiply-adds in BLAS that take as long as one in a pass over the rows
_MOST_PASSES = 100  # that a normal matrix may cost; conjugate gradients take about so many
_MOST_HEAVY, _HEAVY = 256, 4.0  # a column is heavy if it is this much larger than all but so many, or than half
_STRIP_VALUES = 1 << 17  # of Z at a time, which stay in cache; but BLAS is slow on fewer rows than `_LEAST_STRIP`
_LEAST_STRIP = 512
_MOST_ITERATIONS = 2000


def normal_passes(features: Features, rows: int) -> float:
    """The work of a normal matrix and its factor, in passes over the rows; infinite if that is too much."""
    work = features.width**2 * (1 / 2 + features.width / (6 * rows)) / _BLAS_GAIN / features.values_per_row
    return work if features.width <= _MOST_FACTORED and work <= _MOST_PASSES else np.inf


def heavy_columns(squares: Floats) -> Mask:
    """The few columns whose sums of squares stand out."""
    place = len(squares) - 1 - min(_MOST_HEAVY, len(squares) // 2)
    return np.asarray(squares > _HEAVY * np.partition(squares, place)[place])


class NewtonSystem:
    """A vector holds the weights, and then the intercepts."""

    def __init__(self, problem: DualQP, features: Features) -> None:
        self._features, self._rows, self._width = features, problem.rows, features.width
        self._groups, self._group_count = problem.terms["group"].copy(), len(problem.totals)
        self.is_direct = bool(np.isfinite(normal_passes(features, len(problem))))
        self._gives, self._normal = np.zeros(len(problem)), np.zeros(0)

    def times(self, x: Floats, variables: Indices | slice = slice(None)) -> Floats:
        """Z[variables] x."""
        f = self._features.times(self._rows[variables], x[: self._width])
        if self._group_count:
            f += x[-1] if self._group_count == 1 else x[self._width :][self._groups[variables]]
        return f

    def sums(self, variables: Indices, c: Floats, exact: bool = False) -> Floats:
        """Z[variables]ᵀ c."""
        add, sums = (math.fsum, self._features.exact_sums) if exact else (np.sum, self._features.sums)
        totals = [add(c[self._groups[variables] == group]) for group in range(self._group_count)]
        return np.concatenate((sums(self._rows[variables], c), totals))

    def solve(self, gives: Floats, right: Floats, damping: Floats, accuracy: float) -> Floats:
        """The solution for D = `gives`, with `damping` in J's place on the intercepts."""
        diagonal = np.concatenate((np.ones(self._width), damping))
        if not self.is_direct:
            return self._iterate(gives, right, diagonal, accuracy)
        free, changed, columns = np.flatnonzero(gives), np.flatnonzero(gives != self._gives), np.arange(self._width - 1)
        if 2 * len(changed) >= len(free):
            self._normal = self._normal_matrix(free, gives[free], columns)
        else:
            self._normal += self._normal_matrix(changed, gives[changed] - self._gives[changed], columns)
        self._gives = gives
        return cholesky_solver(ridged_cholesky(self._normal + np.diag(diagonal)))(right[:, None])[:, 0]

    def _iterate(self, gives: Floats, right: Floats, diagonal: Floats, accuracy: float) -> Floats:
        free = np.flatnonzero(gives)
        gives, size = gives[free], len(right)
        squares = self._features.squares(self._rows[free], gives)
        is_heavy = heavy_columns(squares)
        heavy = np.concatenate((np.flatnonzero(is_heavy), np.arange(self._width - 1, size)))
        normal = self._normal_matrix(free, gives, np.flatnonzero(is_heavy)) + np.diag(diagonal[heavy])
        solve, light = cholesky_solver(ridged_cholesky(normal)), 1 + squares[~is_heavy].sum() / max(1, len(free))

        def precondition(residual: Floats) -> Floats:
            out = residual / light  # one scale for them all, since the eigenvalues 1 of J are then still one cluster
            out[heavy] = solve(residual[heavy, None])[:, 0]
            return out

        def product(p: Floats) -> Floats:
            return diagonal * p + self.sums(free, gives * self.times(p, free))

        operator, inverse = (LinearOperator((size, size), each, dtype=np.float64) for each in (product, precondition))
        return np.asarray(cg(operator, right, rtol=accuracy, maxiter=_MOST_ITERATIONS, M=inverse)[0])

    def _normal_matrix(self, variables: Indices, weights: Floats, columns: Indices) -> Floats:
        """Σ weight·zzᵀ over these variables, on these columns of the points and all of Z's other columns."""
        size = len(columns) + 1 + self._group_count
        matrix, step = np.zeros((size, size)), max(_LEAST_STRIP, _STRIP_VALUES // size)
        for sign in (1.0, -1.0):  # a matrix times its own transpose costs half
            chosen = np.flatnonzero(sign * weights > 0)
            for part in (chosen[start : start + step] for start in range(0, len(chosen), step)):
                Budget.current().check()
                own, Z = variables[part], np.empty((len(part), size))
                Z[:, : len(columns)] = self._features.block(self._rows[own], columns)
                Z[:, len(columns)] = self._features.constant
                Z[:, len(columns) + 1 :] = self._groups[own, None] == np.arange(self._group_count)
                Z *= np.sqrt(abs(weights[part, None]))
                matrix += sign * (Z.T @ Z)
        return matrix
