"""The quadratic program with any null space: minimise ½ cᵀKc + Σ ψ_i(c_i) subject to Tᵀc = 0.

For given multipliers d, it is a program with no constraint whose targets are lowered by Td.
"""

from dataclasses import dataclass, replace

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.gram import Gram
from mercer.problems.basis import Basis, balance_factor, is_near_balance
from mercer.problems.certificate import Solution, amended, with_error
from mercer.problems.dual import DualQP, Iterate

_BALANCED = 1e-6  # the largest Tᵀc that counts as 0, relative to c, however loose the tolerance


@dataclass(eq=False)
class ConstrainedProblem:
    """A `DualQP` with a constraint for each of the null space's functions."""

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
