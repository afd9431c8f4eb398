"""The semismooth Newton augmented Lagrangian method (Li, Sun and Toh, 2018), on the weights of a linear function.

A stage adds μ(c - anchor)²/2 to each term of the dual. In the primal that spreads the loss's kink over a band, so that
each coefficient is a continuous function of f at its own row, and Newton's method can find w. Only the rows inside
their bands have any curvature. The anchors then move to the coefficients, and the bands narrow. A loss with no kink,
such as the squared hinge, needs one stage. The steps are a few dozen, whatever the rows, C and the columns' scales.
"""

import math
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget
from mercer.problems import Solution
from mercer.problems.conditions import responses
from mercer.problems.dual import DualQP, Iterate
from mercer.problems.linear import certify_weights, is_resolved
from mercer.solvers.line_search import FLAT_ENOUGH, line_search
from mercer.solvers.linear.newton_system import NewtonSystem
from mercer.solvers.settings import MAX_VARIABLES, Settings, StepCounter, keeping, small_tol

# These were set on a dozen problems; the steps are the same to within a third for a factor of two either way.
_NARROWING = 0.5  # of the bands, from one stage to the next
_STAGE_END = 0.3  # a stage ends once a whole step moves f by this share of a band, as a root mean square
_NARROWEST = 1e-8  # of the first band
_FORCINGS = (0.1, 1e-4)  # by which conjugate gradients shrink the gradient, before and in the last stage
_PATIENCE = 6  # last steps in a row that do not halve the violation, after which rounding error is in the way
_MOST_STEPS = 400  # and two more for each column, which under a huge C may need its own. Under a hundred are usual
_REFINEMENTS = 8  # three are usual
_ROUNDING = 1e-14  # of f
_LAST = 0.5  # of the tolerance, at which the certificate is asked


class _Response(NamedTuple):
    """The coefficients at some values of f, and the rate at which each falls as f rises."""

    c: Floats
    gives: Floats


def solve_by_newton(problem: DualQP, c: Floats, settings: Settings) -> Solution:
    """Solve from these feasible coefficients."""
    tol = small_tol(settings) if len(problem) <= MAX_VARIABLES else settings.tol
    method = _SemismoothNewton(problem, c, tol, settings)
    with keeping(lambda: (method.anchors, None)):
        return method.run()


class _SemismoothNewton(StepCounter):
    """`x` holds the weights and the intercepts, and `f` their function."""

    def __init__(self, problem: DualQP, start: Floats, tol: float, settings: Settings) -> None:
        super().__init__(settings)
        assert problem.gram.features is not None
        self.problem, self.tol, self.system = problem, tol, NewtonSystem(problem, problem.gram.features)
        self.width, self.everything = problem.gram.features.width, np.arange(len(problem))
        starts = (start, problem.feasible()) if start.any() else (start,)  # on raw columns, a start can be far off
        self.anchors, self.x, self.first_violation = min(map(self._start_at, starts), key=itemgetter(2))
        self.f = self.system.times(self.x)
        terms = problem.terms
        self.widths, self.curvatures = terms["high"] - terms["low"], np.minimum(terms["above"], terms["below"])
        self._set_band(self.first_violation or 1.0)

    def run(self) -> Solution:
        now, narrowest = self._respond(self.f), _NARROWEST * self.band
        gradient, best, idle = self._gradient(self.x, now.c), math.inf, 0
        while self.may_continue() and self.steps < _MOST_STEPS + 2 * self.width:
            is_last = self.band <= self._goal() or not self.is_smoothed
            step = self.system.solve(now.gives, -gradient, self._damping(gradient), _FORCINGS[is_last])
            change, slope, before = self.system.times(step), _dot(gradient, step), now
            now, length = self._move(now, step, change, slope)
            moved = np.flatnonzero(now.c != before.c)
            gradient[: self.width] += length * step[: self.width]
            gradient -= self.system.sums(moved, now.c[moved] - before.c[moved])
            self.steps += 1
            foreseen = before.gives * change  # the fall in c
            is_still = not slope < 0 or abs(change).max() <= _ROUNDING * abs(self.f).max() or not length
            is_exact = is_still or (length == 1 and np.array_equal(now.gives, before.gives))
            if not (is_exact or (length == 1 and self._is_near(before, foreseen, slope))):
                continue
            violation = self._violation(now.c)
            Budget.current().progress.report(self.first_violation, violation, self._goal())
            if violation <= self._goal() or self.band <= narrowest:
                # The coefficients that the step foresaw give its w exactly. Those of f have f's rounding error over μ.
                solution = self._certify(before.c - length * foreseen, before.gives)
                found = float(solution.evidence["violation"][0])
                best, idle = (found, 0) if found < best / 2 else (best, idle + (is_exact or solution.converged))
                if (solution.converged and found <= self._goal() / _LAST) or idle > _PATIENCE:
                    return solution
            if violation > self._goal():
                self.anchors = now.c
                self._set_band(max(_NARROWING * self.band, narrowest))
                now = self._respond(self.f)
            gradient = self._gradient(self.x, now.c)
        return self._certify(now.c, None)

    def _is_near(self, before: _Response, foreseen: Floats, slope: float) -> bool:
        """Whether a step moved f by little of a band, and the free coefficients by little of their sizes."""
        near, free = _STAGE_END * self.band if self.is_smoothed else self._goal(), before.c[before.gives > 0]
        return bool(
            -slope <= near**2 * before.gives.sum() and _dot(foreseen, foreseen) <= _STAGE_END**2 * _dot(free, free)
        )

    def _start_at(self, c: Floats) -> tuple[Floats, Floats, float]:
        """These coefficients, their weights and intercepts, and their violation."""
        problem, support = self.problem, np.flatnonzero(c)
        kkt = problem.kkt(Iterate.at(problem.gram, problem.rows, c), self.everything)
        return c, np.concatenate((self.system.sums(support, c[support])[: self.width], kkt.intercepts)), kkt.violation

    def _set_band(self, band: float) -> None:
        """Choose each μ so that f must move by at least `band` to take the coefficient across its box."""
        with np.errstate(divide="ignore"):
            mus = np.maximum(band / self.widths - self.curvatures, 0.0)
        self.band, self.is_smoothed = band, bool(mus[self.widths > 0].any())
        self.mus = np.where(self.widths > 0, mus, 1.0)

    def _move(self, now: _Response, step: Floats, change: Floats, first: float) -> tuple[_Response, float]:
        """Go along a step, whose slope starts at `first`, to its end or its lowest point. Returns also the length."""
        end, length = self._respond(self.f + change), 1.0
        moving = np.flatnonzero(end.c != now.c)  # each is monotone, so the others stay put all the way
        f, along, c = self.f[moving], change[moving], now.c[moving]
        square = _dot(step[: self.width], step[: self.width])

        def slope(length: float) -> float:
            return first + length * square - _dot(self._respond(f + length * along, moving).c - c, along)

        if first < 0 and first + square - _dot(end.c[moving] - c, along) > -FLAT_ENOUGH * first:
            length = line_search(slope, first)
            end = self._respond(self.f + length * change)
        self.x, self.f = self.x + length * step, self.f + length * change
        return end, length

    def _respond(self, f: Floats, variables: Indices | None = None) -> _Response:
        found = _Response(np.empty(len(f)), np.empty(len(f)))
        variables = self.everything if variables is None else variables
        responses(self.problem.terms, variables, f, self.anchors, self.mus, *found)
        return found

    def _gradient(self, x: Floats, c: Floats, exact: bool = False) -> Floats:
        support = np.flatnonzero(c)
        return np.concatenate((x[: self.width], self.problem.totals)) - self.system.sums(support, c[support], exact)

    def _damping(self, gradient: Floats) -> Floats:
        """With no free row an intercept has no curvature. This bounds its step, and vanishes at the optimum."""
        return 0.01 * abs(gradient[self.width :]) / (self.first_violation or 1.0) + 1e-100

    def _goal(self) -> float:
        return _LAST * float(self.problem.tolerance(self.tol, self.x[self.width :]))

    def _violation(self, c: Floats) -> float:
        """That of c beside the present f. It differs from f less the intercepts by a constant in each group."""
        problem = self.problem
        return problem.kkt(Iterate(problem.gram, problem.rows, c, self.f, self.f), self.everything).violation

    def _certify(self, c: Floats, gives: Floats | None) -> Solution:
        problem, x, tol = self.problem, self.x, self.settings.tol
        c = problem.feasible(c)
        if gives is not None and not is_resolved(problem, c, tol, x[self.width :]):
            c, x = self._refined(c, x, gives)
        w, intercepts = np.split(x, [self.width])
        return certify_weights(problem, c, w, tol, "semismooth Newton", self.steps, self.stop, intercepts)

    def _refined(self, c: Floats, x: Floats, gives: Floats) -> tuple[Floats, Floats]:
        """Iterative refinement, which brings Φᵀc as near to w as the last digits of c allow."""
        low, high, last = self.problem.terms["low"], self.problem.terms["high"], math.inf
        for _ in range(_REFINEMENTS):
            gradient, is_bounded = self._gradient(x, c, exact=True), (gives > 0) & ((c == low) | (c == high))
            if not ((size := abs(gradient).max()) < last / 2 or is_bounded.any()):
                break
            gives = gives * ~is_bounded
            step = self.system.solve(gives, -gradient, self._damping(gradient), _FORCINGS[1])
            c, x, last = np.clip(c - gives * self.system.times(step), low, high), x + step, size
        return c, x


def _dot(a: Floats, b: Floats) -> float:
    return float(np.einsum("i,i->", a, b))  # BLAS's sums depend on its number of threads
