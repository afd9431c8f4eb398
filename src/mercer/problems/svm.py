"""The support vector machines that have ν in place of C or ε, each as a quadratic program.

The other two are a `Risk`: C-classification of the hinge loss, and ε-regression of the ε-insensitive one. A weight of 0
is a box of width 0.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mercer.compute.arrays import Floats
from mercer.losses import EpsilonInsensitive, Hinge
from mercer.problems.certificate import Solution, amended
from mercer.problems.conditions import make_terms, objectives
from mercer.problems.dual import DualQP, Iterate
from mercer.problems.problem import Objective, Problem, Risk, target_unit

_CLEARANCE = 1e-5  # of a one-class offset: it outlasts the rounding of X, or of an exported model, to float32
_CLEARANCE_SHARE = 0.25  # of the tolerance, at most; the solver is held to the rest


@dataclass(frozen=True, eq=False)
class NuObjective(Objective):
    """An objective whose coefficients sum to a share ν of the rows' weight."""

    nu: float


@dataclass(frozen=True, eq=False)
class OneClass(NuObjective):
    """0 <= c <= 1 and Σc = νn."""

    sums_to_zero = False

    def form(self, problem: Problem) -> DualQP:
        total = self.nu * problem.weights.sum()
        # f scales with that total and with K, so a small one tightens the tolerance.
        unit = min(1.0, total * problem.gram.lengths[problem.rows].max() ** 2) or 1.0
        terms = make_terms(np.zeros(len(problem)), 0.0, problem.weights)
        return DualQP(problem.gram, problem.rows, terms, (total,), (1 - _CLEARANCE_SHARE) * unit)

    def restate(self, problem: Problem, form: DualQP, solution: Solution, tol: float) -> Solution:
        """Raise the intercept just enough that every row whose coefficient could rise is an inlier.

        Rows on the boundary would fall on either side of it, and copies of a row would all fall the same way. The
        coefficients of the others are at their weights, and sum to νn at most, so ν bounds the share of outliers.
        """
        intercept, rounding = solution.null_coef[0], form.rounding_error(solution.coef) + solution.accumulated_error
        lowest = (-solution.h[solution.coef < problem.weights]).max(initial=-np.inf)
        clearance = min(_CLEARANCE * abs(intercept), _CLEARANCE_SHARE * solution.evidence["allowed"][0])
        raised = np.array([max(intercept, lowest + max(clearance, 2 * rounding))])
        primal, _, error = objectives(form.terms, solution.coef, solution.h, solution.error, rounding, raised)
        evidence = amended(solution.evidence, primal=primal, gap_error=error)
        return replace(solution, null_coef=raised, evidence=evidence, dual=solution)

    def guess_null_coef(self, problem: Problem, h: Floats) -> Floats:
        return -np.quantile(h, [self.nu], weights=problem.weights, method="inverted_cdf")


@dataclass(frozen=True, eq=False)
class NuClassification(NuObjective):
    """0 <= y·c <= 1, and each class's coefficients sum to ±νn/2."""

    def require_feasible(self, lighter: Any, heavier: Any, when: str = "") -> None:
        """Refuse a ν that two classes of these weights cannot reach."""
        if self.nu > (largest := 2 * lighter / (lighter + heavier)) * (1 + 1e-12):
            raise ValueError(
                f"The specified nu is infeasible{when}: with classes of weight {lighter:g} and {heavier:g}, nu can be "
                f"at most {largest:.4g}, and it is {self.nu}. Lower nu, or use class_weight='balanced'."
            )

    def form(self, problem: Problem) -> DualQP:
        edge, total = problem.y * problem.weights, self.nu * problem.sums(problem.weights) / 2
        terms = make_terms(np.zeros(len(problem)), np.minimum(edge, 0.0), np.maximum(edge, 0.0), group=problem.y < 0)
        return DualQP(problem.gram, problem.rows, terms, (total, -total), None, problem.starts)

    def variables(self, problem: Problem, form: DualQP, coef: Floats) -> Floats:
        sizes = problem.sums(abs(coef))
        return coef * problem.spread(2 * form.totals[0] / np.where(sizes > 0, sizes, 1.0))

    def restate(self, problem: Problem, form: DualQP, solution: Solution, tol: float) -> Solution:
        """Divided by its margin ρ, the solution is that of C = 1/ρ. With no margin it keeps its scale."""
        intercepts = solution.null_coef
        if form.lacks_margin(intercepts, form.rounding_errors(solution.coef)).any() or not solution.converged:
            if problem.starts is not None:  # each goes its own way
                parts = problem.solved_parts(solution)
                return Solution.joined([self.restate(part, self.form(part), own, tol) for part, own in parts])
            if form.lacks_margin(intercepts, form.rounding_error(solution.coef)):
                return self._without_margin(problem, solution)
        C = 2 / (intercepts[1] - intercepts[0])
        equivalent = _HINGE.form(replace(problem, weights=problem.weights * problem.spread(C)))
        assert isinstance(equivalent, DualQP)
        return _measured_again(equivalent, Iterate.of(equivalent, solution, problem.spread(C)), solution, tol, C)

    def at_fixed_c(self, problem: Problem, solution: Solution) -> Problem:
        C = problem.sums(abs(solution.coef)) / (self.nu * problem.sums(problem.weights))
        return replace(problem, weights=problem.weights * problem.spread(C), objective=_HINGE)

    def _without_margin(self, problem: Problem, solution: Solution) -> Solution:
        intercept = solution.null_coef.mean(keepdims=True)
        if solution.stop == "stalled":  # h then tells nothing, and the heavier class is the best guess
            intercept = np.copysign([max(1.0, 2 * abs(solution.h).max())], problem.y @ problem.weights)
        return replace(solution, null_coef=intercept, dual=solution)


@dataclass(frozen=True, eq=False)
class NuRegression(NuObjective):
    """The positive parts of c sum to Cνn/2, and so do the negative ones. Each part is a variable."""

    C: float

    def form(self, problem: Problem) -> DualQP:
        bound, zero, total = (
            self.C * problem.weights,
            np.zeros(len(problem)),
            self.C * self.nu * problem.weights.sum() / 2,
        )
        terms = make_terms(np.tile(problem.y, 2), np.r_[zero, -bound], np.r_[bound, zero], group=np.r_[zero, zero + 1])
        unit = target_unit(problem.y, problem.weights)
        return DualQP(problem.gram, np.tile(problem.rows, 2), terms, (total, -total), unit)

    def variables(self, problem: Problem, form: DualQP, coef: Floats) -> Floats:
        return np.tile(coef, 2)  # clipping to the boxes leaves the positive part in one and the negative in the other

    def coefficients(self, problem: Problem, variables: Floats) -> Floats:
        return variables[: len(problem)] + variables[len(problem) :]

    def restate(self, problem: Problem, form: DualQP, solution: Solution, tol: float) -> Solution:
        """The solution is that of ε-regression, with ε half the distance between the two intercepts."""
        n, c, intercepts = len(problem), self.coefficients(problem, solution.coef), solution.null_coef
        epsilon = max(0.0, (intercepts[0] - intercepts[1]) / 2)
        # Where a row's two parts cancel, Σ|c| falls short of what ν allows. Only a tube of no width is then optimal.
        is_short = abs(c).sum() < 2 * form.totals[0] * (1 - 1e-10)
        if is_short:
            epsilon = min(epsilon, form.tolerance(tol, intercepts) / 2)
        equivalent = Risk(EpsilonInsensitive(epsilon), self.C).form(problem)
        assert isinstance(equivalent, DualQP)
        if is_short:  # h and Σc also carry the rounding errors of parts that may be far larger than their sums
            return _measured_again(equivalent, equivalent.begin(c, float32=False), solution, tol)
        better = np.arange(n) + n * (solution.error[n:] < solution.error[:n])
        return _measured_again(equivalent, Iterate.of(equivalent, replace(solution.on(better), coef=c)), solution, tol)


_HINGE = Risk(Hinge(), 1.0)


def _measured_again(equivalent: DualQP, iterate: Iterate, solution: Solution, tol: float, scale: Any = 1.0) -> Solution:
    intercepts = scale * solution.null_coef.mean(axis=0, keepdims=True)
    again = equivalent.certify(iterate, tol, solution.method, solution.steps, solution.stop, intercepts=intercepts)
    return replace(again, dual=solution)
