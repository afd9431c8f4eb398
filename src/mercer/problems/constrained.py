"""The quadratic program with any null space: minimise ½ cᵀKc + Σ ψ_i(c_i) subject to Tᵀc = 0.

For given multipliers d, it is a program with no constraint whose targets are lowered by Td.
"""

from dataclasses import dataclass, replace

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.gram import Gram
from mercer.problems.basis import Basis, balance_factor, is_near_balance
from mercer.problems.dual import DualQP, Iterate, Solution

_BALANCED = 1e-6  # the largest Tᵀc that counts as 0, relative to c, however loose the tolerance


@dataclass(eq=False)
class ConstrainedProblem:
    """A `DualQP` whose solutions' levels are the coefficients of the null space's functions."""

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
        return float(np.linalg.norm(self.basis.T.T @ c) / (np.linalg.norm(c) or 1.0))

    def is_balanced(self, c: Floats, tol: float) -> bool:
        is_small = self.imbalance(c) <= min(max(tol, 1e-13), _BALANCED)
        return is_small and is_near_balance(balance_factor(self.basis.functions, c))

    def certify(self, iterate: Iterate, d: Floats, tol: float, steps: int, stop: str | None) -> Solution:
        """Judge coefficients and multipliers. What is left of Tᵀc counts as error in the dual objective."""
        solution, slip = self.given(d).certify(iterate, tol, steps, stop), self.basis.T.T @ iterate.c
        certificate = solution.certificate
        status = certificate.status if self.is_balanced(iterate.c, tol) else stop or "stalled"
        error = certificate.gap_error + float(abs(d) @ abs(slip))
        certificate = replace(certificate, status=status, gap_error=error)
        certificate = certificate.with_error(self.basis.rounding(d), solution.tolerance, iterate.c)
        return replace(solution, levels=self.basis.mixing @ d, certificate=certificate)
