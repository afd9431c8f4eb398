"""Newton's method for a smooth loss. With a quadratic loss, its steps are iterative refinement.

Products are in float32 for as long as that makes progress. h then drifts, so it is computed afresh, in
float64, whenever the violation has fallen a long way, and always before the end.
"""

import math
from dataclasses import replace

import numpy as np

from mercer.compute.arrays import Floats
from mercer.compute.budget import Budget
from mercer.problems import Solution
from mercer.problems.smooth import Curvature, Point, SmoothProblem
from mercer.solvers.settings import MAX_VARIABLES, Settings, keeping
from mercer.solvers.smooth.linear_system import LinearSystem

_STEPS = 2000  # under twenty are usual; a loss that is not convex may take hundreds
_PATIENCE = 40  # steps without the violation halving; far fewer once the objective has stopped falling
_FLOAT32_REDUCTION = 1e-4  # as far as float32 products are trusted to lower the violation
_FORCING = 0.1  # each linear system is solved to this share of its residual, or better near the end
_SKETCH_STEPS, _SKETCH_VIOLATION = 12, 0.1  # past this, what the factor leaves out matters more
_STEADY = 1.2  # a curvature within this factor of the true one still cuts the residual fivefold a step
_EXACT = 1e-14
_HALVINGS = 40
_WIDEST = 1e12  # times the first radius: damping is then under rounding error
_SWAMPED = 0.1  # a violation past which a stalled fit is of no use
_RESOLVED_CONDITIONS = (1e13, 1e11)  # of the Newton system: float64 mostly keeps two digits of f, or else surely does


def solve_smooth(problem: SmoothProblem, start: Floats | None, settings: Settings) -> Solution:
    method = _Newton(problem, settings)
    with keeping(lambda: problem.coefficients(method.point)):
        point = method.run(start)
        solution = method.certify(point)
        # The residual is within the tolerance, but the gap is not yet.
        while solution.stop == "stalled" and _violation(solution) <= settings.tol and method.goal > _EXACT:
            method.goal = max(_EXACT, solution.certificate.kkt_violation / 1000)
            closer = method.certify(method.run(solution.coef))
            if closer.stop == "stalled" and not closer.certificate.gap < solution.certificate.gap / 2:
                break
            solution = closer
        is_swamped = solution.stop == "stalled" and solution.certificate.kkt_violation > _SWAMPED
        return _fall_back(problem, point, solution, settings) if is_swamped else solution


def _fall_back(problem: SmoothProblem, point: Point, solution: Solution, settings: Settings) -> Solution:
    """As for the dual, a smaller C gives a function that can be evaluated. It is judged by the C that was asked for."""
    best, steps = point, solution.steps
    for condition in (limit for limit in _RESOLVED_CONDITIONS if limit < problem.condition):
        eased = _Newton(replace(problem, C=problem.C * condition / problem.condition), settings.after(steps))
        other = eased.run(None)
        best = min(best, other, key=lambda each: problem.costs(problem.values(each)).sum())
        steps += eased.system.steps
        if _violation(eased.certify(other)) <= _SWAMPED:
            break
    return solution if best is point else problem.certify(best, settings.tol, "fallback", steps, None)


def _violation(solution: Solution) -> float:
    return float(solution.evidence["violation"].max())


class _Newton:
    """`point` is the latest iterate, whose h may be float32 work."""

    def __init__(self, problem: SmoothProblem, settings: Settings) -> None:
        self.problem, self.settings, self.system = problem, settings, LinearSystem(problem, settings, is_newton=True)
        self.radius, self.point = problem.radius, problem.begin()
        self._curvature: Curvature | None = None
        # Going further costs little for a linear system, and makes weights equal copies on a small problem.
        self.goal = max(_EXACT, settings.linear_share * settings.tol) if problem.loss.quadratic else settings.tol
        self.goal = min(
            self.goal, 0.9 * settings.tol, _EXACT if settings.polish and len(problem) <= MAX_VARIABLES else math.inf
        )

    def certify(self, point: Point) -> Solution:
        return self.problem.certify(point, self.settings.tol, "Newton", self.system.steps, self.system.stop)

    def run(self, start: Floats | None) -> Point:
        problem, system = self.problem, self.system
        sketch = self._sketch() if start is None and not problem.loss.quadratic else None
        # A given start may be the answer already, which float32 would hide.
        fresh = sketch is None or not system.float32
        point = self._begin(start if sketch is None else sketch, float32=not fresh)
        self.point = point
        best, best_point, idle, first, floor = math.inf, problem.begin(), 0.0, 0.0, self.goal
        for _ in range(_STEPS):
            f = problem.values(point)
            residual = problem.residual(point.c, f)
            violation = problem.violation(residual)
            if math.isnan(violation):
                raise ValueError(f"The derivative of {problem.loss!r} is NaN at a point where its value is finite.")
            if not first:
                first, floor = max(violation, 1.0), max(self.goal, _FLOAT32_REDUCTION * violation)
            if fresh:
                floor = max(self.goal, _FLOAT32_REDUCTION * violation * system.float32)
                if violation < best / 2:
                    idle = 0.0
                elif system.float32 and best < math.inf:
                    system.float32, floor = False, self.goal
                if violation < best or violation > self.settings.tol:
                    best_point = point
                best = min(best, violation)
                if violation <= self.goal or idle > _PATIENCE or not system.may_continue():
                    break
            elif violation <= floor or idle > _PATIENCE / 4 or not system.may_continue():
                point, fresh = point._replace(h=problem.product(point.c)), True
                continue
            Budget.current().progress.report(first, violation, self.goal)
            reduction = 0.0 if problem.loss.quadratic else min(_FORCING, math.sqrt(violation / first))
            step = system.solve(*self._model(residual, f), max(reduction * violation, floor / 2))
            point, gained = self._search(point, step, violation)
            self.point = point
            fresh = system.is_cheap
            if fresh:
                point = point._replace(h=problem.product(point.c))
            # A loss that is not convex may gain for a long time before its violation falls.
            idle += _PATIENCE / 3 if not gained else float(problem.loss.convex or violation <= self.settings.tol)
            if not fresh and problem.violation(problem.residual(point.c, problem.values(point))) < violation / 2:
                idle = 0.0
        return best_point

    def _model(self, residual: Floats, f: Floats) -> tuple[Curvature, Floats]:
        """Newton's model; but a curvature that has hardly changed stays as it was, and so keeps its preconditioner."""
        (curvature, wanted), last = self.problem.newton_model(residual, f, self.radius), self._curvature
        if last is not None and not self.system.is_cheap:
            ratios = curvature.weights / last.weights
            if ratios.min() > 1 / _STEADY and ratios.max() < _STEADY:
                return last, wanted * ratios
        self._curvature = curvature
        return curvature, wanted

    def _sketch(self) -> Floats | None:
        """A start from the first steps, taken on the preconditioner's low-rank copy of K."""
        problem, point = self.problem, self.problem.begin()
        for _ in range(_SKETCH_STEPS):
            f = problem.values(point)
            residual = problem.residual(point.c, f)
            violation = problem.violation(residual)
            if not violation > _SKETCH_VIOLATION or not self.system.may_continue():
                break
            if (step := self.system.sketch(*problem.newton_model(residual, f, self.radius))) is None:
                break
            point, _ = self._search(point, step, violation)
        return point.c if point.c.any() else None

    def _begin(self, start: Floats | None, float32: bool) -> Point:
        """The start, with the null space's part fitted to it, unless it is worse than none."""
        problem, cold = self.problem, self.problem.begin()
        if start is None:
            return cold
        point, T = problem.begin(start, float32), problem.basis.T
        for _ in range(_HALVINGS if T.size else 0):
            f = problem.values(point)
            slopes = problem.residual(0 * f, f)
            if not np.isfinite(slopes).all():
                return cold
            curvature = problem.newton_model(slopes, f, self.radius)[0]
            change = curvature.normal_solver([T.T], 0)(-T.T @ (problem.C[:, None] * slopes))
            point, gained = self._search(point, Point(0 * f, 0 * f, change), 0.0)
            if not gained:
                break
        self.radius = problem.radius
        return point if problem.objective(point) <= problem.objective(cold) or not problem.definite else cold

    def _search(self, point: Point, step: Point, violation: float) -> tuple[Point, bool]:
        """Halve the step until it goes downhill. Returns the new point, and whether that is real progress."""
        problem = self.problem
        f, change = problem.values(point), problem.values(step)
        costs = problem.costs(f).sum()
        linear, square = (point.c * step.h).sum(), (step.c * step.h).sum()
        rounding = 1e-13 * (abs(costs) + abs(point.c * step.h).sum())
        for length in 0.5 ** np.arange(_HALVINGS):
            moved = Point(*(a + length * b for a, b in zip(point, step, strict=True)))
            gain = costs - problem.costs(f + length * change).sum() - length * (linear + 0.5 * length * square)
            left = problem.violation(problem.residual(moved.c, f + length * change))
            # An indefinite K leaves the objective no lower bound, and near the end its changes are all rounding.
            downhill = gain >= -rounding if problem.definite else False
            if downhill or left < violation * (1 - length / 2) or (problem.loss.quadratic and math.isfinite(left)):
                self.radius = np.minimum(
                    self.radius * (2.0 if length == 1 else max(length, 0.1)), _WIDEST * problem.radius
                )
                return moved, not problem.loss.quadratic and bool(gain > rounding or left < 0.99 * violation)
        self.radius = self.radius * 0.1
        return point, False
