"""The null space at a problem's points, and the constraint Tᵀc = 0 that it puts on the coefficients."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices, Mask, Matrix
from mercer.compute.linalg import condensed, matmul, singular_vectors
from mercer.gram import Gram
from mercer.problems.certificate import Solution, amended, with_error
from mercer.problems.dual import DualQP, Iterate

RANK = 1e-11  # of the largest singular value, once the columns are of one size
_REBALANCING = 0.01  # the relative change in c, as a root mean square, within which Tᵀc = 0 must be


@dataclass(frozen=True, eq=False)
class Factored:
    """A tall matrix, held as a sparse one times a small dense one. It gives products, and rows by their numbers."""

    tall: Matrix
    small: Floats

    __array_ufunc__ = None  # so that an array times this reaches __rmatmul__

    @property
    def shape(self) -> tuple[int, int]:
        return self.tall.shape[0], self.small.shape[1]

    def __getitem__(self, rows: Indices | slice) -> Floats:
        return np.asarray(self.tall[rows] @ self.small)

    def __matmul__(self, right: Floats) -> Floats:
        return np.asarray(self.tall @ (self.small @ right))

    def __rmatmul__(self, left: Floats) -> Floats:
        return np.asarray(left @ self.tall @ self.small)


class Basis(NamedTuple):
    """T = functions @ mixing, whose columns are independent, and orthonormal on the rows that have weight.

    If the functions are `Factored`, so is T.
    """

    T: Any
    mixing: Floats
    functions: Any
    sizes: Floats  # each function's largest value

    @classmethod
    def of(cls, functions: Floats | Factored, used: Mask) -> Self:
        """From the null space's functions, one in each column. Any that the others span are merged with them."""
        rows, width = used.nonzero()[0], functions.shape[1]
        if not len(rows) or not width:
            return cls(np.zeros((len(used), 0)), np.zeros((width, 0)), functions, np.zeros(width))
        if isinstance(functions, Factored):
            sizes = (abs(functions.tall[rows]).max(axis=0).toarray().reshape(-1, 1) * abs(functions.small)).max(axis=0)
        else:
            sizes = abs(functions[rows]).max(axis=0)
        sizes[sizes == 0] = 1.0
        values, directions = singular_vectors(condensed(lambda run: functions[rows[run]] / sizes, len(rows), width))
        kept = values > RANK * values[0]
        mixing = directions[kept].T / values[kept] / sizes[:, None]
        if isinstance(functions, Factored):
            return cls(Factored(functions.tall, functions.small @ mixing), mixing, functions, sizes)
        return cls(matmul(functions, mixing), mixing, functions, sizes)

    def rounding_error(self, d: Floats) -> Floats:
        """How far each output's Td may be from functions @ (mixing @ d), which is how a model computes it."""
        return np.asarray(2.0**-52 * self.sizes @ (abs(self.mixing) @ abs(d)))


def least_squares_rows(matrix: Floats | Factored, rows: Indices, scales: Floats, targets: Floats) -> Floats:
    """A few rows [A, b] that pose the same least-squares problem as scales·[matrix[rows], targets]."""

    def rows_of(run: slice) -> Floats:
        return scales[run, None] * np.c_[matrix[rows[run]], targets[run]]

    return condensed(rows_of, len(rows), matrix.shape[1] + 1)


def balance_factor(functions: Floats | Factored, c: Floats) -> Floats:
    """What `is_near_balance` needs of some rows. The factors of several blocks of rows can be stacked."""
    rows = c.nonzero()[0]
    return np.asarray(np.linalg.qr(least_squares_rows(functions, rows, np.sqrt(abs(c[rows])), np.sign(c[rows])), "r"))


def is_near_balance(*factors: Floats) -> bool:
    """Whether a small relative change in each coefficient would make Tᵀc = 0, given a factor for each output.

    A small Tᵀc is not enough. A function that is huge on a few far rows, whose coefficients are 0, is tiny on all the
    others, and a huge multiple of it may still lower the objective.
    """
    change = size = 0.0
    for factor in factors:
        span, target = Basis.of(factor[:, :-1], np.ones(len(factor), bool)).T, factor[:, -1]
        change, size = change + np.square(span.T @ target).sum(), size + float(target @ target)
    return bool(change <= _REBALANCING**2 * size)


_BALANCED = 1e-6  # the largest Tᵀc that counts as 0, relative to c, however loose the tolerance


@dataclass(eq=False)
class ConstrainedProblem:
    """The quadratic program with any null space: minimise ½ cᵀKc + Σ ψ_i(c_i) subject to Tᵀc = 0.

    For given multipliers d, it is a `DualQP` with no constraint whose targets are lowered by Td.
    """

    gram: Gram
    rows: Indices
    terms: Array
    basis: Basis
    unit: float = 1.0

    def __len__(self) -> int:
        return len(self.rows)

    def given(self, d: Floats) -> DualQP:
        """What is left to solve once the null space's part, Td, is fixed."""
        terms = self.terms.copy()
        terms["target"] -= self.basis.T @ d
        return DualQP(self.gram, self.rows, terms, (), self.unit)

    def imbalance(self, c: Floats) -> float:
        """The size of Tᵀc, relative to that of c."""
        return float(np.linalg.norm(c @ self.basis.T) / (np.linalg.norm(c) or 1.0))

    def is_balanced(self, c: Floats, tol: float) -> bool:
        is_small = self.imbalance(c) <= min(max(tol, 1e-13), _BALANCED)
        return is_small and is_near_balance(balance_factor(self.basis.functions, c))

    def certify(self, iterate: Iterate, d: Floats, tol: float, method: str, steps: int, stop: str | None) -> Solution:
        """Measure coefficients and multipliers. What is left of Tᵀc counts as error in the dual objective."""
        solution, c = self.given(d).certify(iterate, tol, method, steps, stop), iterate.c
        holds, error = solution.converged and self.is_balanced(c, tol), abs(d) @ abs(c @ self.basis.T)
        evidence = amended(solution.evidence, holds=holds, gap_error=solution.evidence["gap_error"] + error)
        evidence = with_error(evidence, self.basis.rounding_error(d), abs(c).sum())
        return replace(solution, null_coef=self.basis.mixing @ d, evidence=evidence)
